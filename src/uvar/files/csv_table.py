"""A CSV file or a sheet as a table of text cells, read a chunk at a time, with each row's line number."""

import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from uvar.compiled import Ints
from uvar.errors import InputError
from uvar.files import csv_asides, decoding, workbook
from uvar.files.arrow import as_numpy, string, strings
from uvar.files.csv_header import COMMENTS, find_header, one_zero
from uvar.files.csv_times import as_timed, date_and_time
from uvar.files.marks import Marks
from uvar.files.tables import Chunk
from uvar.models.entries import File

CHUNK_BYTES = 1 << 20
WHOLE_UP_TO = 4  # chunks: a file this short is read as one, which saves checking its order first
MAX_ROW = 1 << 22  # characters
_BREAK = r"\r\n|\r|\n"
_OPEN_QUOTE = "a quote opens here and swallows the next rows"
_TOTAL = re.compile(
    r'(?i)"?((grand )?totals?|sum|summe|gesamt|mean|average|mittelwert|moyenne|median|std|(min|max)(imum)?)'
)


class CsvTable:
    def __init__(
        self, path: Path, expected: Collection[str], file: File, sheet: str, has_labels: bool
    ) -> None:
        """The `expected` columns help to find the header."""
        self._path, self.file, self._has_labels = path, file, has_labels
        self._sheet = workbook.sheet_pieces(path, sheet) if workbook.is_workbook(path) else None
        self.name = str(path)
        self.label = f"{path}, line" if self._sheet is None else f"{path}, {sheet}, row"
        self._header = find_header(self.name, self.text(), expected, has_labels)
        self.headers = self._header.names
        self._separator, self.marks = self._header.separator, Marks(self._header.separator)
        self.header_place = f"{self.label} {self._header.line}"
        self.file = as_timed(file, self._header, self.header_place)

    def text(self, size: int = 1 << 14) -> Iterable[str]:
        return decoding.pieces(self._path, size, self.file.encoding) if self._sheet is None else self._sheet

    def chunks(self) -> Iterator[Chunk]:
        offset, dated = len(self._header.above), date_and_time(self.file, self._header)
        for text in self._blocks():
            text, joins = csv_asides.without_headers(text, self._header)
            text = csv_asides.without_comments(text, self._header)
            chunk, last = self._parsed(self._unpadded(text) if self._separator == " " else text, offset)
            if offset == len(self._header.above):
                self.marks = Marks.shown_by(chunk.columns, self._separator, "\r" in text, self._blocks())
            columns = _with_dates([*chunk.columns], *dated) if dated else chunk.columns
            yield Chunk(chunk.lines, columns, chunk.broken, [offset + k for k in joins])
            offset = last

    def _blocks(self) -> Iterator[str]:
        """The text below the header, cut between rows."""
        is_short = os.path.getsize(self._path) <= WHOLE_UP_TO * CHUNK_BYTES
        pieces, rest = iter(self.text(CHUNK_BYTES * (WHOLE_UP_TO if is_short else 1))), ""
        end, above = len(self._header.above), list[str]()
        while len(above) <= end and (piece := next(pieces, "")):
            above = [*itertools.islice(decoding.lines_of(rest := rest + piece), end + 1)]
        rest = rest[sum(map(len, above[:end])) :]
        for piece in pieces:
            if cut := self._last_break(rest):
                yield rest[:cut]
            elif len(rest := one_zero(rest)) > MAX_ROW:
                raise InputError(
                    f"{self.name}: a row is longer than {MAX_ROW:,} characters, or a quote is never closed"
                )
            rest = rest[cut:] + piece
        rest = one_zero(rest)
        rest = rest[:-1] if ("\n" + rest[-2:]).endswith(("\n\0", "\n\x1a")) else rest  # DOS ends a file so
        if rest := rest if self._has_labels else csv_asides.without_footer(rest, self._header):
            yield csv_asides.without_cut_cell(rest, self._separator)

    def _last_break(self, text: str) -> int:
        """The end of the last row that is whole. A quote that does not start a cell is plain text."""
        cut = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
        if '"' in text and text.count('"', 0, cut) % 2:
            cell = rf'"(?:[^"]++|"")*+"|(?<=[^{self._separator}\r\n])"'
            return re.compile(rf'(?:(?:[^"\r\n]++|{cell})*+[\r\n])*+').match(text, 0, cut).end()  # type: ignore[union-attr]
        return cut

    @staticmethod
    def _unpadded(text: str) -> str:
        """Columns that were lined up, with one space between them."""
        lines = strings([text])
        for pattern, plain in ((r"[ \t][ \t]+|\t", " "), (r"(?m)^ ?#[^\r\n]*|^ | (\r|$)", r"\1")):
            lines = pc.replace_substring_regex(lines, pattern, plain)
        return str(lines[0].as_py())

    def _parsed(self, text: str, offset: int) -> tuple[Chunk, int]:
        """With the last line's number. Arrow counts records, ragged ones too, but not breaks inside cells."""
        ragged: list[Any] = []

        def set_aside(row: Any) -> str:
            ragged.append(row)
            return "skip"

        names, data = [str(k) for k in range(len(self.headers))], text.encode() or b"\n"
        reading = pa.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names)
        parsing = pa.csv.ParseOptions(
            delimiter=self._separator, ignore_empty_lines=False, invalid_row_handler=set_aside
        )
        converting = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
        try:
            table = pa.csv.read_csv(pa.BufferReader(data), reading, parsing, converting)
        except pa.ArrowInvalid as error:
            raise InputError(f"{self.name}: {error}") from None
        # Where the last cell may be empty, a separator at the end may have been pushed there.
        if (trimmed := self._trimmed(ragged)) and all(row[-1] for row in self._header.sample):
            lines = (trimmed.get(line.rstrip("\r\n"), line) for line in decoding.lines_of(text))
            if (again := "".join(lines)) != text:
                return self._parsed(again, offset)
        columns = [own.chunk(0) if own.num_chunks == 1 else own.combine_chunks() for own in table.columns]
        gaps = np.array([row.number for row in ragged], dtype=np.int64)
        records = np.arange(1, 1 + len(table))
        if ragged:
            records += np.searchsorted(gaps - np.arange(len(gaps)), records, side="right")
        offsets = np.full(len(table) + 1, offset)
        if '"' in text:
            offsets[1:] += np.cumsum(self._line_breaks(columns, records + offset))
        broken = self._too_short(ragged, gaps + offsets[records.searchsorted(gaps)])
        self._refuse_totals(columns[0], records + offsets[:-1])
        return Chunk(records + offsets[:-1], columns, broken), int(offsets[-1]) + len(table) + len(ragged)

    def _trimmed(self, ragged: list[Any]) -> dict[str, str]:
        """The rows that are too long only by separators at their ends, each without those."""
        spare = {row.text: self._separator * (row.actual_columns - row.expected_columns) for row in ragged}
        return {
            text: text.removesuffix(end) + "\n" for text, end in spare.items() if end and text.endswith(end)
        }

    def _line_breaks(self, columns: list[Any], lines: Ints) -> Ints:
        """How many each row has inside its cells."""
        total = np.zeros(len(lines), dtype=np.int64)
        for column in columns:
            text = bytes(column.buffers()[2] or b"")
            if b"\n" in text or b"\r" in text:
                breaks = as_numpy(pc.count_substring_regex(column, _BREAK))
                separators = as_numpy(pc.count_substring(column, self._separator))
                swallowing = (breaks > 0) & (separators >= len(self.headers) - 1)
                if swallowing.any():
                    raise InputError(f"{self.label} {lines[swallowing][0]}: {_OPEN_QUOTE}")
                total += breaks
        return total

    def _too_short(self, ragged: list[Any], lines: Ints) -> list[int]:
        """The lines of the ragged rows that lack cells. Blank rows and comments are passed over."""
        short = []
        for row, line in zip(ragged, lines.tolist(), strict=True):
            if re.search(_BREAK, row.text.rstrip()):
                raise InputError(f"{self.label} {line}: {_OPEN_QUOTE}")
            if row.text.lstrip().startswith(COMMENTS) or not row.text.strip(' \t\xa0"' + self._separator):
                continue
            if row.actual_columns > row.expected_columns:
                raise InputError(
                    f"{self.label} {line}: the row has {row.actual_columns} cells, "
                    f"but the header has {row.expected_columns}"
                    + "; where spaces separate cells, none may hold one"
                    * (self._separator == " ")
                )
            short.append(line)
        return short

    def _refuse_totals(self, first: Any, lines: Ints) -> None:
        """They would pass for a row of data where the first column is not used."""
        if self._header.starts_with_number and self._header.sample[2:]:
            for cell, line in zip(first[-5:].to_pylist(), lines[-5:], strict=True):
                if _TOTAL.fullmatch(cell.strip(" :")) and not self._has_labels:
                    raise InputError(f"{self.label} {line}: the row {cell!r} sums up the others; remove it")


def _with_dates(columns: list[Any], date: int, time: int) -> list[Any]:
    clocks = pc.utf8_trim_whitespace(columns[time])
    whole = pc.binary_join_element_wise(columns[date], clocks, string(" "))
    columns[time] = pc.if_else(pc.match_substring(clocks, ":"), whole, clocks)
    return columns
