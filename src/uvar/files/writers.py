"""Write a track as CSV, TUM or Parquet."""

import contextlib
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from uvar.errors import InputError
from uvar.files.arrow import EMPTY, as_arrow, string, strings
from uvar.files.labels import as_cells
from uvar.files.output import replacing
from uvar.files.poses import AXES, pose_names, quaternion
from uvar.files.spreadsheet import cell
from uvar.models.chains import label_text
from uvar.models.system import System
from uvar.tracking import stamps as times
from uvar.tracking.loop import ESTIMATE
from uvar.tracking.result import as_columns
from uvar.tracking.stamps import Stamps
from uvar.tracking.tracker import STATUSES, Piece

GROUP_ROWS = 1 << 16  # of a Parquet file
_STATUSES = strings(STATUSES)

Write = Callable[[Piece], None]


@contextlib.contextmanager
def track_writer(
    output: str | os.PathLike[str] | BinaryIO,
    system: System,
    pose: Mapping[str, str] | None,
    inputs: Sequence[Path],
) -> Iterator[Write]:
    """A path's suffix picks the format."""
    labels = system.chain.labels if system.chain else {}
    if not isinstance(output, str | os.PathLike):
        yield CsvWriter(output, system.names, labels).write
        return
    suffix = Path(output).suffix.casefold()
    with replacing(output, inputs) as file:
        if suffix == ".parquet":
            yield from _parquet(file, system.names, labels)
        else:
            yield (
                _tum(file, system, pose) if suffix == ".tum" else CsvWriter(file, system.names, labels).write
            )


def _tum(file: BinaryIO, system: System, given: Mapping[str, str] | None) -> Write:
    names, pose = system.names, pose_names(system.names, system.angles, given)
    turns = [name for name, is_angle in zip(names, system.angles, strict=True) if is_angle]
    if not given and ({"x", "y"} - pose.keys() or ("yaw" not in pose and {*turns} - {*pose.values()})):
        raise InputError(
            f"TUM format needs to know which of {', '.join(names[:30])} are x, y, z and yaw; say so as in "
            '--pose x=east,y=north,yaw=heading, or in Python pose={"x": "east", "y": "north"}'
        )

    def write(piece: Piece) -> None:
        estimate, zeros = piece.values[:, :, ESTIMATE], np.zeros(len(piece.stamps))
        x, y, z, *angles = (estimate[:, names.index(pose[axis])] if axis in pose else zeros for axis in AXES)
        file.write(_joined([_exactly(piece.stamps), *map(as_arrow, (x, y, z, *quaternion(*angles)))], " "))

    return write


def _parquet(
    file: BinaryIO, names: Sequence[str], labels: Mapping[str, Sequence[Hashable]]
) -> Iterator[Write]:

    from pyarrow import parquet  # slow to import

    texts = {name: [*map(label_text, own)] for name, own in labels.items()}
    held = [Piece(np.zeros(0, complex), np.zeros((0, len(names), 3)), np.zeros(0, np.int8))]
    count = 0

    def emptied() -> pa.Table:
        whole = Piece(*map(np.concatenate, zip(*held, strict=True)))
        del held[1:]
        values = whole.values.transpose(2, 0, 1)
        columns = as_columns(names, times.seconds(whole.stamps), values, STATUSES[whole.status], texts)
        return pa.table(
            {k: pa.array(v, pa.string() if v.dtype == object else None) for k, v in columns.items()}
        )

    def write(piece: Piece) -> None:
        nonlocal count
        held.append(Piece(*map(np.array, piece)))
        if (count := count + len(piece.stamps)) >= GROUP_ROWS:
            count = 0
            writer.write_table(emptied())

    with parquet.ParquetWriter(file, emptied().schema) as writer:
        yield write
        if count:
            writer.write_table(emptied())


class CsvWriter:
    """A track as CSV, in which every number reads back as the same double."""

    def __init__(
        self, file: BinaryIO, names: Sequence[str], labels: Mapping[str, Sequence[Hashable]]
    ) -> None:
        self._file = file
        self._labels = {
            1 + 3 * k + end: as_cells(labels[name])
            for k, name in enumerate(names)
            if name in labels
            for end in range(3)
        }
        self._header = ["time", *(name + end for name in names for end in ("", "_lo", "_hi")), "status"]
        self._started = False

    def write(self, piece: Piece) -> None:
        if not self._started:
            self._file.write((",".join(map(cell, self._header)) + "\n").encode())
            self._started = True
        numbers = piece.values.reshape(len(piece.stamps), len(self._header) - 2).T
        columns = [_exactly(piece.stamps), *map(as_arrow, numbers), _STATUSES.take(as_arrow(piece.status))]
        if self._labels:  # Arrow would quote all text or none
            for k, cells in self._labels.items():
                columns[k] = cells.take(columns[k].cast(pa.int64()))
            rows = pc.binary_join_element_wise(
                *(pc.cast(column, pa.string()) for column in columns), string(",")
            )
            self._file.write("".join(f"{row}\n" for row in rows.to_pylist()).encode())
            return
        self._file.write(_joined(columns, ","))


def _joined(columns: Sequence[Any], separator: str) -> Any:
    options = pa.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
    text = pa.BufferOutputStream()
    pa.csv.write_csv(pa.table(columns, names=[""] * len(columns)), text, options)
    return text.getvalue()


def _exactly(stamps: Stamps) -> pa.Array:
    """Seconds, with every digit of the stamp."""
    whole, milliseconds = np.divmod(np.abs(stamps.real).astype(np.int64), 1000)
    attoseconds = milliseconds * 10**15 + np.abs(stamps.imag).astype(np.int64)
    fraction = pc.utf8_lpad(as_arrow(attoseconds).cast(pa.string()), 18, "0")
    text = pc.binary_join_element_wise(as_arrow(whole).cast(pa.string()), fraction, string("."))
    text = pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), ".")
    text = pc.if_else(as_arrow(stamps < 0), pc.binary_join_element_wise(string("-"), text, EMPTY), text)
    finer = stamps.imag % 1 != 0  # than an attosecond, as only a double's digits are
    return (
        pc.if_else(as_arrow(finer), as_arrow(times.seconds(stamps)).cast(pa.string()), text)
        if finer.any()
        else text
    )
