"""Tell decimal marks from separators for thousands. A cell such as 1,234 needs other cells to settle it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow.compute as pc

from uvar.compiled import Flags
from uvar.files.arrow import as_arrow, holds, matches, strings

OTHER = {".": ",", ",": "."}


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
    return bool(twice.any() and grouped(text.filter(as_arrow(twice)), mark).any())


@dataclass(frozen=True)
class Marks:
    """What a table shows of how it writes numbers."""

    separator: str = ","
    decimals: set[str] = field(default_factory=set)
    groups: set[str] = field(default_factory=set)  # the marks that are, or may be, between thousands

    @staticmethod
    def shown_by(columns: Sequence[Any], separator: str, has_returns: bool, text: Iterable[str]) -> "Marks":
        """By its first `columns`. Its whole `text` is searched only if they leave a mark in doubt.

        Spreadsheets with decimal commas put semicolons between cells, or tabs and carriage returns. Theirs
        are the files in which a point needs proof, and so are those with 12 beside 1.234 in one column.
        """

        def is_numeric(cells: Any) -> bool:
            return bool(2 * matches(cells, r"^[-+.,\deE]*$").sum() > len(cells))

        def is_mixed(mark: str, whole: str) -> bool:
            return any(grouped(cells, mark).any() and matches(cells, whole).any() for cells in numeric)

        marks = Marks(separator)
        if separator not in ";\t" and not any(holds(column, ",") for column in columns):
            return marks
        numeric = [*filter(is_numeric, (pc.utf8_trim_whitespace(column[:2000]) for column in columns))]
        for cells, mark in ((cells, mark) for cells in numeric for mark in OTHER if holds(cells, mark)):
            marks.decimals.update([mark] if decimal(cells, mark).any() else [])
            marks.groups.update([mark] if is_grouping(cells, mark) else [])
        if separator == ";" and marks.decimals == {","} and is_mixed(".", r"^-?\d{3}$"):
            marks.groups.add(".")
        if separator in ";\t" and not marks.decimals:
            doubted = {mark for mark in OTHER if is_mixed(mark, r"^-?\d{1,3}$")}
            doubted |= {"."} if separator == ";" or has_returns else set()
            marks.decimals.update(_first_decimal(text) if doubted else [])
            marks.groups.update(doubted - marks.decimals)
        return marks


def _first_decimal(text: Iterable[str]) -> list[str]:
    """The mark of a cell that can only have decimals, such as 0.125, 1234.125, 1.5 or 10:00:00.125."""
    number = r"([+-]?(0?{0}\d+|\d{{4,}}{0}\d+|\d+{0}(\d\d?|\d{{4,}}|\d+[eE][+-]?\d+))|\d+:\d\d{0}\d+\S*)"
    for block in text:
        for mark in filter(block.__contains__, OTHER):
            cell = rf'(?m)((^|[;\t\r])[ "]*|:){number.format(f"[{mark}]")}[ "]*([;\t\r]|$)'
            if matches(strings([block]), cell)[0]:
                return [mark]
    return []
