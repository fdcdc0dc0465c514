"""Tables of cells, from a CSV file or from arrays, read a chunk at a time."""

import csv
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from uvar.compiled import Ints
from uvar.errors import InputError
from uvar.models.entries import indexed

CHUNK_BYTES = 4 << 20  # which also limits the length of a row
HEADER_WITHIN = 100  # lines
_SEPARATORS = ",;\t| "


class Chunk(NamedTuple):
    lines: Ints
    columns: Sequence[Any]  # Arrow strings or NumPy arrays, in the order of the headers
    broken: list[int]  # lines that were left out for having too few cells


class Table(Protocol):
    name: str  # the file
    label: str  # the file and how it counts, as in "log/gnss.csv, line"
    header_place: str
    headers: list[str]
    separator: str

    def chunks(self) -> Iterator[Chunk]: ...


class CsvTable:
    def __init__(self, path: Path, expected: Collection[str]) -> None:
        """The header is the first line that has the most of the `expected` columns."""
        self.name, self.label = str(path), f"{path}, line"
        try:
            with path.open(encoding="utf-8-sig") as file:
                lines = [
                    *itertools.islice(iter(lambda: file.readline(CHUNK_BYTES // 32), ""), HEADER_WITHIN + 1)
                ]
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(f"{path}: this is not UTF-8 text; save it as CSV in UTF-8") from None
        wanted = {name.casefold() for name in expected}
        candidates = [
            (k, separator, _cells(line, separator))
            for k, line in enumerate(lines[:HEADER_WITHIN])
            for separator in _SEPARATORS
            if line.strip() and (separator in line or separator == ",")
        ]
        if not candidates:
            raise InputError(f"{path}: the file is empty")

        def fit(candidate: tuple[int, str, list[str]]) -> tuple[int, bool, bool]:
            k, separator, cells = candidate
            found = len(wanted & {cell.casefold() for cell in cells})
            below = next(filter(str.strip, lines[k + 1 :]), lines[k])
            return found, len(cells) > 1 and separator in below, separator != " "

        self._skip, self.separator, self.headers = max(candidates, key=fit)
        self.header_place = f"{self.label} {self._skip + 1}"
        # Some programs end the header, or each row but the header, with a separator.
        rows = (_cells(line, self.separator) for line in lines[self._skip + 1 :] if not line.startswith("#"))
        first = next(filter(any, rows), self.headers)
        if not any(first[len(self.headers) :]) and not any(self.headers[len(first) :]):
            self.headers = [*self.headers, *[""] * len(first)][: len(first)]

    def chunks(self) -> Iterator[Chunk]:
        names, ragged = [str(k) for k in range(len(self.headers))], []

        def note(row: Any) -> str:
            ragged.append(row)
            return "skip"

        reading = pa.csv.ReadOptions(
            use_threads=False, block_size=CHUNK_BYTES, skip_rows=self._skip + 1, column_names=names
        )
        parsing = pa.csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=note,
        )
        converting = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        record, extra = self._skip + 2, 0
        try:
            with pa.OSFile(self.name) as file:
                for batch in pa.csv.open_csv(file, reading, parsing, converting):
                    # Arrow numbers its records, ragged ones too. A cell may hold line breaks besides.
                    gone = np.array([row.number for row in ragged], dtype=np.int64)
                    records = np.arange(record, record + len(batch))
                    records += np.searchsorted(gone - np.arange(len(gone)), records, side="right")
                    breaks = self._line_breaks(batch, records + extra)
                    record = records[-1] + 1 if len(batch) else record
                    passed, ragged[: np.searchsorted(gone, record)] = (
                        ragged[: np.searchsorted(gone, record)],
                        [],
                    )
                    yield Chunk(
                        records + extra + np.cumsum(breaks) - breaks,
                        batch.columns,
                        self._short(passed, extra),
                    )
                    extra += int(breaks.sum())
        except pa.ArrowInvalid as error:
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise InputError(f"{self.name}: cannot read it as CSV in UTF-8: {error}") from None
        if ragged:
            yield Chunk(
                np.zeros(0, np.int64), [pa.array([], pa.string())] * len(names), self._short(ragged, extra)
            )

    def _line_breaks(self, batch: Any, lines: Ints) -> Ints:
        total = np.zeros(len(batch), dtype=np.int64)
        for column in batch.columns:
            if column.buffers()[2] and b"\n" in column.buffers()[2].to_pybytes():
                breaks = pc.count_substring(column, "\n").to_numpy()
                rows = (breaks > 0) & (
                    pc.count_substring(column, self.separator).to_numpy() >= len(self.headers) - 1
                )
                if rows.any():
                    raise InputError(
                        f"{self.label} {lines[rows][0]}: a quote opens here and swallows the next rows"
                    )
                total += breaks
        return total

    def _short(self, ragged: Sequence[Any], extra: int) -> list[int]:
        rows = [
            row for row in ragged if row.text.strip(' \t"' + self.separator) and not row.text.startswith("#")
        ]
        for row in rows:
            if "\n" in row.text.rstrip():
                raise InputError(
                    f"{self.label} {row.number + extra}: a quote opens here and swallows the next rows"
                )
            if row.actual_columns > row.expected_columns:
                raise InputError(
                    f"{self.label} {row.number + extra}: the row has {row.actual_columns} cells, "
                    f"but the header has {row.expected_columns}"
                )
        return [row.number + extra for row in rows]


def _cells(line: str, separator: str) -> list[str]:
    """A line's cells. NumPy and rostopic start their headers with # and %."""
    cells = next(csv.reader([line.lstrip("#%")[: csv.field_size_limit()]], delimiter=separator), [])
    return [cell.strip().strip('"') for cell in cells]


class ArrayTable:
    """Named arrays of one length. An array `y` with several columns gives `y[0]`, `y[1]` and so on."""

    def __init__(self, name: str, arrays: Mapping[str, Any]) -> None:
        self.name, self.label, self.header_place = name, f"{name}, row", name
        self.separator = ","
        columns: dict[str, Any] = {}
        for key in arrays:
            try:
                masked = np.ma.asarray(arrays[key])
            except ValueError:
                raise InputError(f"{name}: the rows of {key!r} differ in length") from None
            gap: Any = np.nan if masked.dtype.kind in "fiub" else None
            array = np.where(masked.mask, gap, masked) if masked.mask.any() else masked.data
            if not array.ndim:
                raise InputError(f"{name}: {key!r} must be an array with one row a step")
            columns |= {indexed(str(key), k): array[:, *k] for k in np.ndindex(array.shape[1:])}
            if array.size == len(array) and array.ndim <= 2:
                columns |= dict.fromkeys((str(key), f"{key}[0]"), array.ravel())
        if len(lengths := {len(column): key for key, column in columns.items()}) > 1:
            listed = " and ".join(f"{key!r} has {length}" for length, key in lengths.items())
            raise InputError(f"{name}: the arrays must have one row a step, but {listed}")
        self.headers, self._columns, self._length = [*columns], [*columns.values()], max(lengths, default=0)

    def chunks(self) -> Iterator[Chunk]:
        yield Chunk(np.arange(self._length), self._columns, [])
