"""A Parquet file as a table, read a batch at a time."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from uvar.errors import InputError
from uvar.files.frames import from_arrow
from uvar.files.marks import Marks
from uvar.files.tables import Chunk

CHUNK_ROWS = 1 << 16


class ParquetTable:
    marks = Marks()

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        """Only the `expected` columns are read. A struct `a` gives the columns `a.x`, `a.y` and so on."""
        self.name, self.label, self.header_place = str(path), f"{path}, row", str(path)
        with self._opened() as file:
            schema = file.schema_arrow
        flat = _flattened(schema.empty_table()).schema
        self.headers, self._stored = flat.names, flat.names
        index = (schema.pandas_metadata or {}).get("index_columns", ())
        times = [field.name for field in flat if field.name in index and pa.types.is_temporal(field.type)]
        if len(times) == 1 and "time" not in map(str.casefold, flat.names):  # as in a frame
            self.headers, self._stored = [*flat.names, "time"], [*flat.names, *times]
        ends = {_end(name) for name in expected}
        self._read = {
            own for header, own in zip(self.headers, self._stored, strict=True) if _end(header) in ends
        }

    def chunks(self) -> Iterator[Chunk]:
        start = 0
        with self._opened() as file:
            for batch in file.iter_batches(CHUNK_ROWS, columns=[*self._read], use_threads=False):
                table = _flattened(pa.table(batch))
                found = {name: from_arrow(table[name]) for name in self._read}
                yield Chunk(
                    np.arange(start, start := start + len(batch)), [*map(found.get, self._stored)], []
                )

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:

        from pyarrow import parquet  # slow to import

        try:
            with pa.OSFile(self.name) as source:
                yield parquet.ParquetFile(source, pre_buffer=False, buffer_size=1 << 20)
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{self.name}: this is not one whole Parquet file ({error!s:.200}); copy or write it again"
            ) from None


def _flattened(table: Any) -> Any:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _end(name: str) -> str:
    """A formula may put the file's name before a column's."""
    return name.rpartition(".")[2].casefold()
