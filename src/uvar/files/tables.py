"""What every table of cells offers, whether it comes from a file or from arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from uvar.compiled import Ints
from uvar.files.marks import Marks


@dataclass(frozen=True)
class Chunk:
    lines: Ints
    columns: Sequence[Any]  # by header: Arrow strings or zoned times, NumPy arrays, or [row, lo or hi]
    broken: list[int]  # lines that were left out for having too few cells
    joins: Sequence[int] = ()  # lines on which the header is repeated


class Table(Protocol):
    name: str  # the file
    label: str  # the file and how it counts, as in "log/gnss.csv, line"
    header_place: str
    headers: list[str]
    marks: Marks

    def chunks(self) -> Iterator[Chunk]: ...
