"""The errors that bad input raises."""

import difflib
import importlib
from collections.abc import Iterable
from typing import Any


class InputError(ValueError):
    """A model, log or option that cannot be used. The message names the place and the cause."""


class MissingExtra(InputError, ImportError):
    """An optional library is not installed."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: its likely spelling, or else the choices."""
    spelled = {choice.casefold(): choice for choice in choices}
    if close := difflib.get_close_matches(word.casefold(), spelled, n=1):
        return f"did you mean {spelled[close[0]]!r}?"
    if not spelled:
        return "there are none"
    listed = list(spelled.values())
    return "the choices are " + ", ".join(listed[:30]) + (", ..." if len(listed) > 30 else "")


def extra(name: str, module: str, needed_for: str) -> Any:
    """A module that comes with one of uvar's optional extras."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise MissingExtra(
            f"{needed_for} needs {module.partition('.')[0]}; in uvar's source folder, run "
            f'pip install ".[{name}]"'
        ) from None
