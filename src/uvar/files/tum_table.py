"""A trajectory in TUM format as a table: on each line a time, a position and a quaternion."""

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from uvar.errors import InputError
from uvar.files.arrow import strings
from uvar.files.cells import CellReader
from uvar.files.csv_header import HEADER_WITHIN, whole_lines
from uvar.files.decoding import pieces
from uvar.files.marks import Marks
from uvar.files.poses import ANGLES, AXES, euler
from uvar.files.tables import Chunk

CHUNK_LINES = 1 << 14
_COLUMNS = ("time", "x", "y", "z", "qx", "qy", "qz", "qw")


def is_tum(path: Path, time: str) -> bool:
    """By its suffix, or if it is text that starts with 8 numbers and has no header with the `time` column."""
    if path.suffix.casefold() != ".txt":
        return path.suffix.casefold() == ".tum"
    for line in itertools.islice(_lines(str(path)), HEADER_WITHIN):
        if cells := _cells(line):
            return len(cells) == 8 and all(re.fullmatch(r"[-+.]*\d[-+.\deE]*", cell) for cell in cells)
        if len(names := line.lstrip("# ").casefold().split()) == 8 and time.casefold() in names:
            break
    return False


class TumTable:
    marks = Marks()

    def __init__(self, path: Path, pose: Mapping[str, str]) -> None:
        """`pose` has the model's names for x, yaw and so on."""
        self.name, self.label, self.header_place = str(path), f"{path}, line", str(path)
        plain = {name: name for name in (*_COLUMNS, *ANGLES) if name not in AXES or name not in pose.values()}
        self._sources = plain | {name: axis for axis, name in pose.items()}
        self.headers = [*self._sources]

    def chunks(self) -> Iterator[Chunk]:
        numbers = CellReader(self)
        cells = map(_cells, _lines(self.name))
        rows = ((line, row) for line, row in enumerate(cells, 1) if row)
        while batch := [*itertools.islice(rows, CHUNK_LINES)]:
            for line, row in (own for own in batch if len(own[1]) != 8):
                raise InputError(
                    f"{self.label} {line}: the row has {len(row)} values, but TUM format has 8, "
                    f"with spaces between them: {' '.join(_COLUMNS)}"
                )
            lines, texts = np.array([own[0] for own in batch]), [own[1] for own in batch]
            columns = dict(zip(_COLUMNS, map(strings, zip(*texts, strict=True)), strict=True))
            turn = [numbers.numbers(columns[name], name, lines)[:, 0] for name in _COLUMNS[4:]]
            columns |= {angle: euler(angle, turn) for angle in ANGLES}
            yield Chunk(lines, [columns[source] for source in self._sources.values()], [])


def _lines(name: str) -> Iterator[str]:
    return whole_lines(name, pieces(name, 1 << 14))


def _cells(line: str) -> list[str]:
    return line.partition("#")[0].split()
