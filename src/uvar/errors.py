"""The error that bad input raises."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A model, log or option that cannot be used. The message names the place and the cause."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: its likely spelling, or else the choices."""
    spelled = {choice.casefold(): choice for choice in choices}
    if close := difflib.get_close_matches(word.casefold(), spelled, n=1):
        return f"did you mean {spelled[close[0]]!r}?"
    if not spelled:
        return "there are none"
    listed = list(spelled.values())
    return "the choices are " + ", ".join(listed[:30]) + (", ..." if len(listed) > 30 else "")
