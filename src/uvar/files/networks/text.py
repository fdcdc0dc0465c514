"""A file's text, however it was saved, with a place in it from which to read on."""

import re
from collections.abc import Sequence

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.files.decoding import whole

MAX_BYTES = 100_000_000  # after unzipping
_DECLARED = re.compile(r"""\s*<\?xml[^>]{0,100}?encoding\s*=\s*["']([\w.-]+)""")
_NEXT = re.compile(r"\s*+(.{0,30})")


class Text:
    """Every line ends in a plain newline. A place is an offset into `text`."""

    def __init__(self, path: str) -> None:
        self.path, self.at = path, 0
        self.text = whole(path, MAX_BYTES)
        if (declared := _DECLARED.match(self.text)) and not declared[1].lower().startswith("utf"):
            self.text = whole(path, MAX_BYTES, declared[1])
        if "\r" in self.text:
            self.text = self.text.replace("\r\n", "\n").replace("\r", "\n")

    def fail(self, at: int, cause: str) -> InputError:
        line = self.text.count("\n", 0, self._next(at).start(1)) + 1
        return InputError(f"{self.path}, line {line}: {cause}")

    def drop_comments(self, pattern: re.Pattern[str]) -> None:
        """What the pattern's first group matches is kept, such as a string that looks like a comment."""
        self.text = pattern.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), self.text)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def need(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        if match := self.take(pattern):
            return match
        found = self._next(self.at)[1]
        raise self.fail(
            self.at, f"expected {what}, but " + (f"found {found!r}" if found else "the file ends")
        )

    def _next(self, at: int) -> re.Match[str]:
        return _NEXT.match(self.text, at)  # type: ignore[return-value]


def numbers(words: Sequence[str]) -> Floats:
    try:
        return np.fromiter(map(float, words), float, len(words))
    except ValueError as error:
        raise InputError(f"{str(error).partition(': ')[2]:.40} is not a number") from None
