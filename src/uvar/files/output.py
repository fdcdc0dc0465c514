"""Write results."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from uvar.errors import InputError
from uvar.files.labels import as_cells
from uvar.stopping import tidying
from uvar.tracking import stamps as times
from uvar.tracking.stamps import Stamps
from uvar.tracking.tracker import STATUSES, Piece


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block ends well."""
    target = Path(os.path.realpath(path))
    refuse_input(path, inputs)
    in_place = os.path.exists(path) and not os.path.isfile(path)  # a pipe or a device
    draft = Path(path) if in_place else target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}")

    def discard() -> None:
        if not in_place and os.path.exists(draft):
            draft.unlink()

    with tidying(discard):
        try:
            file = draft.open("wb")
        except OSError as error:
            raise InputError(f"{path}: cannot write it: {error.strerror}") from None
        with file:
            yield file
        if not in_place:
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def refuse_input(path: str | os.PathLike[str], inputs: Iterable[Path]) -> None:
    if os.path.exists(path) and any(source.exists() and source.samefile(path) for source in inputs):
        raise InputError(f"{path}: this run reads that file, so it will not write over it")


class TrackWriter:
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
            self._file.write((",".join(self._header) + "\n").encode())
            self._started = True
        numbers = piece.values.reshape(len(piece.stamps), len(self._header) - 2).T
        columns = [_exactly(piece.stamps), *numbers, pa.array(STATUSES).take(piece.status)]
        if self._labels:  # Arrow would quote all text or none
            for k, cells in self._labels.items():
                columns[k] = cells.take(columns[k].astype(int))
            rows = pc.binary_join_element_wise(*(pc.cast(column, pa.string()) for column in columns), ",")
            self._file.write("".join(f"{row}\n" for row in rows.to_pylist()).encode())
            return
        options = pa.csv.WriteOptions(include_header=False, quoting_style="none")
        text = pa.BufferOutputStream()
        pa.csv.write_csv(pa.table(columns, names=self._header), text, options)
        self._file.write(text.getvalue())


def _exactly(stamps: Stamps) -> pa.Array:
    """Seconds, with every digit of the stamp."""
    whole, milliseconds = np.divmod(np.abs(stamps.real).astype(np.int64), 1000)
    attoseconds = milliseconds * 10**15 + np.abs(stamps.imag).astype(np.int64)
    fraction = pc.utf8_lpad(pa.array(attoseconds).cast(pa.string()), 18, "0")
    text = pc.binary_join_element_wise(pa.array(whole).cast(pa.string()), fraction, ".")
    text = pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), ".")
    text = pc.if_else(stamps < 0, pc.binary_join_element_wise("-", text, ""), text)
    finer = stamps.imag % 1 != 0  # than an attosecond, as only a double's digits are
    return pc.if_else(finer, pa.array(times.seconds(stamps)).cast(pa.string()), text) if finer.any() else text
