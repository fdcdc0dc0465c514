"""Counts, lists and tables as text. It imports nothing heavy, so a fleet's table costs no time."""

import math
from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    """Rounded down, so that 100% means every step."""
    return f"{math.floor(share * 1e4) / 100:g}%"


def listed(items: Sequence[object], most: int, start: str = "  ") -> list[str]:
    """A line for each of the first few, and one that counts the rest."""
    more = len(items) - most
    return [f"{start}{item}" for item in items[:most]] + [f"{start}and {more:,} more"] * (more > 0)


def aligned(rows: Sequence[Sequence[str]], sides: str, gap: str = "   ") -> list[str]:
    """A line for each row. `sides` has < or > for each column."""
    rows = [[text if text.isprintable() else repr(text) for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [gap.join(map("{:{}{}}".format, row, sides, widths)).rstrip() for row in rows]
