"""A sheet of a spreadsheet, as the CSV that exporting it with every digit would give."""

import contextlib
import csv
import datetime
import io
import itertools
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from uvar.errors import InputError, suggest

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_BYTES = 1_000_000_000  # after unzipping
CHUNK_ROWS = 1 << 14


def is_workbook(path: Path) -> bool:
    """Loggers give the name .xls to tab-separated text too."""
    if path.suffix.casefold() != ".xls" or not os.access(path, os.R_OK) or not path.is_file():
        return path.suffix.casefold() in WORKBOOKS and path.is_file()
    with path.open("rb") as file:
        return file.read(2) in (b"\xd0\xcf", b"PK")


def sheet_names(path: Path) -> list[str]:
    with _opened(path) as book:
        return [*book.sheet_names]


def sheet_pieces(path: Path, name: str) -> list[str]:
    """Of the sheet with this name, or else the only one that is not empty. A line is a row."""
    with _opened(path) as book:
        named = [own for own in book.sheet_names if own.strip().casefold() == name.casefold()]
        sheets = (book.get_sheet_by_name(own, load_merged_cells=False) for own in named or book.sheet_names)
        filled = [*itertools.islice((sheet for sheet in sheets if sheet.height), 2)]
        if filled[1:]:
            raise InputError(f"{path}: no sheet is named {name!r}; {suggest(name, book.sheet_names)}")
        rows, texts = (row for sheet in filled for row in sheet.iter_rows()), []
        while batch := [*itertools.islice(rows, CHUNK_ROWS)]:
            csv.writer(text := io.StringIO()).writerows([*map(_cell, row)] for row in batch)
            texts.append(text.getvalue())
        return texts


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return " ".join(value.split()) if isinstance(value, str) else value


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import python_calamine as calamine

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
                    raise InputError(f"{path}: it unzips to over {MAX_BYTES:,} bytes; save it as CSV")
        with calamine.CalamineWorkbook.from_path(path) as book:
            yield book
    except (calamine.CalamineError, zipfile.BadZipFile, OSError, NotImplementedError, UnicodeError) as error:
        raise InputError(f"{path}: the spreadsheet cannot be read ({error!s:.200}); save it as CSV") from None
