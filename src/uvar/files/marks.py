"""Tell decimal marks from separators for thousands. A cell such as 1,234 needs other cells to settle it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow.compute as pc

from uvar.compiled import Flags

OTHER = {".": ",", ",": "."}


def matches(text: Any, pattern: str) -> Flags:
    flags: Flags = pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)
    return flags


def holds(text: Any, mark: str) -> bool:
    """Quickly. It may also be true because of cells that were cut off or made null."""
    return mark.encode() in bytes(text.buffers()[2] or b"")


def _whole(mark: str) -> str:
    """Digits in groups of three, or as in India."""
    return rf"[+-]?[1-9](\d{{0,2}}([{mark}]\d{{3}})+|\d?([{mark}]\d\d)+[{mark}]\d{{3}})"


def grouped(text: Any, mark: str) -> Flags:
    """The cells in which `mark` could separate thousands."""
    return matches(text, rf"^{_whole(mark)}([{OTHER[mark]}]\d*)?$")


def decimal(text: Any, mark: str) -> Flags:
    """The cells in which `mark` can only be the decimal mark."""
    flags = matches(text, rf"^([+-]?\d*|{_whole(OTHER[mark])})[{mark}]\d+([eE][+-]?\d+)?$")
    return flags & ~matches(text, rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$") if flags.any() else flags


def is_grouping(text: Any, mark: str) -> bool:
    """Whether some cell can only have `mark` between thousands."""
    twice = matches(text, rf"[{mark}]\d+[.,]")
    return bool(twice.any() and grouped(text.filter(twice), mark).any())


@dataclass(frozen=True)
class Marks:
    """What a table shows of how it writes numbers. Only commas and semicolons give cause to look."""

    separator: str = ","
    decimals: set[str] = field(default_factory=set)
    groups: set[str] = field(default_factory=set)

    @staticmethod
    def shown_by(columns: Sequence[Any], separator: str) -> "Marks":
        def is_numeric(text: Any) -> bool:
            return bool(2 * matches(text, r"^[-+.,\deE]*$").sum() > len(text))

        marks = Marks(separator)
        if separator == ";" or any(holds(column, ",") for column in columns):
            numeric = [*filter(is_numeric, (pc.utf8_trim_whitespace(column[:2000]) for column in columns))]
            for text, mark in ((text, mark) for text in numeric for mark in OTHER if holds(text, mark)):
                marks.decimals.update([mark] if decimal(text, mark).any() else [])
                marks.groups.update([mark] if is_grouping(text, mark) else [])
            if separator == ";" and "." not in marks.decimals:  # 999 beside 1.000 puts the point in doubt
                is_mixed = (matches(t, r"^-?\d{3}$").any() and grouped(t, ".").any() for t in numeric)
                marks.groups.update(["."] if any(is_mixed) else [])
        return marks
