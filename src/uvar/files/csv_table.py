"""A CSV file as a table of text cells, read a chunk at a time, with each row's line number."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from uvar.compiled import Ints
from uvar.errors import InputError
from uvar.files.csv_header import find_header
from uvar.files.tables import Chunk

CHUNK_BYTES = 1 << 19  # Arrow reads some 32 chunks ahead. It also limits the length of a row
WHOLE_UP_TO = 8  # chunks: a file this short is read as one, which saves checking its order first
_BREAK = r"\r\n|\r|\n"
_OPEN_QUOTE = "a quote opens here and swallows the next rows"


class CsvTable:
    def __init__(self, path: Path, expected: Collection[str]) -> None:
        """The `expected` columns help to find the header."""
        self._header = find_header(path, expected)
        self.name, self.label = str(path), f"{path}, line"
        self.headers, self.separator = self._header.names, self._header.separator
        self.header_place = f"{self.label} {self._header.line}"

    def chunks(self) -> Iterator[Chunk]:
        """Arrow counts records, ragged ones too. Lines differ by the header, and by breaks inside cells."""
        ragged: list[Any] = []
        record, offset = 1, self._header.line
        for batch in self._batches(ragged):
            gaps = np.array([row.number for row in ragged], dtype=np.int64)
            records = np.arange(record, record + len(batch))
            records += np.searchsorted(gaps - np.arange(len(gaps)), records, side="right")
            offsets = offset + np.append(0, np.cumsum(self._line_breaks(batch, records + offset)))
            lines = records + offsets[:-1]
            if self.separator == " ":
                self._refuse_padding(batch, lines)

            # Arrow reads ahead, so some ragged rows may belong to a later batch.
            record, offset = (records[-1] + 1 if len(batch) else record), offsets[-1]
            passed = gaps[gaps < record]
            broken = self._too_short(ragged[: len(passed)], passed + offsets[records.searchsorted(passed)])
            del ragged[: len(passed)]
            yield Chunk(lines, batch.columns, broken)
        if ragged:
            broken = self._too_short(ragged, offset + np.array([row.number for row in ragged]))
            yield Chunk(np.zeros(0, np.int64), [pa.array([], pa.string())] * len(self.headers), broken)

    def _batches(self, ragged: list[Any]) -> Iterator[Any]:
        """The rows that have as many cells as the header. The others are added to `ragged`."""

        def set_aside(row: Any) -> str:
            ragged.append(row)
            return "skip"

        names = [str(k) for k in range(len(self.headers))]
        size = os.path.getsize(self.name)
        block = size if size <= WHOLE_UP_TO * CHUNK_BYTES else CHUNK_BYTES
        reading = pa.csv.ReadOptions(use_threads=False, block_size=block, column_names=names)
        parsing = pa.csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=self._header.quoted,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        )
        converting = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        try:
            with pa.OSFile(self.name) as file:
                if size > self._header.end:
                    file.seek(self._header.end)
                    yield from pa.csv.open_csv(file, reading, parsing, converting)
        except pa.ArrowInvalid as error:
            too_long = f"a row is longer than {CHUNK_BYTES:,} bytes, or a quote is never closed"
            raise InputError(f"{self.name}: {too_long if 'straddl' in str(error) else error}") from None

    def _line_breaks(self, batch: Any, lines: Ints) -> Ints:
        """How many each row has inside its cells."""
        total = np.zeros(len(batch), dtype=np.int64)
        for column in batch.columns if self._header.quoted else ():
            text = bytes(column.buffers()[2] or b"")
            if b"\n" in text or b"\r" in text:
                breaks = pc.count_substring_regex(column, _BREAK).to_numpy()
                separators = pc.count_substring(column, self.separator).to_numpy()
                swallowing = (breaks > 0) & (separators >= len(self.headers) - 1)
                if swallowing.any():
                    raise InputError(f"{self.label} {lines[swallowing][0]}: {_OPEN_QUOTE}")
                total += breaks
        return total

    def _refuse_padding(self, batch: Any, lines: Ints) -> None:
        """A run of spaces would move values into the wrong columns."""
        filled = np.stack([pc.binary_length(column).to_numpy() > 0 for column in batch.columns], axis=1)
        shifted = filled.any(axis=1) & (filled != [bool(header) for header in self.headers]).any(axis=1)
        if shifted.any():
            raise InputError(
                f"{self.label} {lines[shifted][0]}: spaces cannot both separate and pad cells; use commas"
            )

    def _too_short(self, ragged: list[Any], lines: Ints) -> list[int]:
        """The lines of the ragged rows that lack cells. Blank rows and comments are passed over."""
        short = []
        for row, line in zip(ragged, lines.tolist(), strict=True):
            if re.search(_BREAK, row.text.rstrip()):
                raise InputError(f"{self.label} {line}: {_OPEN_QUOTE}")
            if row.text.startswith("#") or not row.text.strip(' \t"' + self.separator):
                continue
            if row.actual_columns > row.expected_columns:
                raise InputError(
                    f"{self.label} {line}: the row has {row.actual_columns} cells, "
                    f"but the header has {row.expected_columns}"
                )
            short.append(line)
        return short
