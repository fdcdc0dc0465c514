"""Find the header of a CSV file, and with it the separator."""

import csv
import itertools
import re
import statistics
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from uvar.errors import InputError

HEADER_WITHIN = 100  # lines
MAX_LINE = 100_000  # characters, of each of those lines
_SEPARATORS = ",;\t| "
_NUMERIC = re.compile(r"[-+.]*\d[-+.,:\deETZ ]*")


@dataclass(frozen=True)
class Header:
    line: int
    end: int  # the byte at which the rows start
    separator: str
    names: list[str]
    quoted: bool  # whether the file has any quote, without which no cell can hold a line break


def find_header(path: Path, expected: Collection[str]) -> Header:
    """The header is the first line that has the most of the `expected` columns."""
    (lines, quoted), wanted = scan(path), {name.casefold() for name in expected}

    def fit(candidate: tuple[int, str]) -> tuple[int, bool, bool]:
        k, separator = candidate
        cells = _cells(lines[k], separator)
        below = next(filter(str.strip, lines[k + 1 :]), lines[k])
        found = len(wanted & {cell.casefold() for cell in cells})
        return found, len(cells) > 1 and separator in below, separator != " "

    candidates = [
        (k, separator)
        for k, line in enumerate(lines[:HEADER_WITHIN])
        for separator in _SEPARATORS
        if line.strip() and (separator in line or separator == ",")
    ]
    if not candidates:
        raise InputError(f"{path}: the file is empty")
    likely = {k for k, line in enumerate(map(str.casefold, lines)) if any(name in line for name in wanted)}
    at, separator = max([c for c in candidates if c[0] in likely] or candidates, key=fit)
    names = _cells(lines[at], separator)
    for number, line in enumerate(lines[:at], 1):
        cells = _cells(line, separator)
        if len(cells) == len(names) > 1 and line[0] != "#" and all(map(_NUMERIC.fullmatch, cells)):
            raise InputError(f"{path}, line {number}: a row of numbers is above the header on line {at + 1}")

    rows = [_cells(line, separator) for line in lines[at + 1 :] if not line.startswith("#")]
    end = len("".join(lines[: at + 1]).encode())
    return Header(at + 1, end, separator, _as_wide_as_rows(names, rows), quoted)


def _as_wide_as_rows(names: list[str], rows: list[list[str]]) -> list[str]:
    """Some programs end the header, or each row but the header, with a separator."""
    width = statistics.mode([len(row) for row in rows if any(row)] or [len(names)])
    if any(names[width:]) or any(cell for row in rows for cell in row[len(names) :]):
        return names
    return [*names, *[""] * width][:width]


def scan(path: Path) -> tuple[list[str], bool]:
    """A file's first lines, and whether it has any quote."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: expected a plain file, not a folder, a pipe or a device")
    try:
        with path.open(encoding="utf-8", newline="") as file:
            lines = [*itertools.islice(iter(lambda: file.readline(MAX_LINE), ""), HEADER_WITHIN + 1)]
            # All of it is decoded here, since Arrow prints a traceback for a bad byte in a ragged row.
            pieces = itertools.chain(lines, iter(lambda: file.read(1 << 16), ""))
            quoted = sum('"' in piece for piece in pieces) > 0
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise _not_utf8(path, _first_undecodable(path)) from None
    for number, line in enumerate(lines, 1):
        if len(line) == MAX_LINE:
            raise InputError(f"{path}, line {number}: a line must be under {MAX_LINE:,} characters")
        if "\0" in line.rstrip("\0"):  # a logger that loses power leaves zeros at the end
            raise _not_utf8(path, number)
    return lines, quoted


def _first_undecodable(path: Path) -> int:
    with path.open(encoding="utf-8", errors="replace") as file:
        return next(number for number, line in enumerate(file, 1) if "\N{REPLACEMENT CHARACTER}" in line)


def _not_utf8(path: Path, line: int) -> InputError:
    return InputError(f"{path}, line {line}: this is not UTF-8 text; save it as CSV in UTF-8")


def _cells(line: str, separator: str) -> list[str]:
    """Excel may start a header with a byte-order mark, NumPy with # and rostopic with %."""
    text = line.lstrip("\ufeff")
    text = text.lstrip("#% ") if text.startswith(("#", "%")) else text
    return [cell.strip().strip('"') for cell in next(csv.reader([text], delimiter=separator), [])]
