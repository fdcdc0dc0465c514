"""Find the header of a CSV file, and with it the separator and the units."""

import csv
import functools
import itertools
import os
import re
import statistics
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from uvar.errors import InputError
from uvar.files.decoding import lines_of

HEADER_WITHIN = 100  # lines
MAX_LINE = 100_000  # characters, of each of those lines
_SAMPLE = 20  # lines past the last place for a header
_SEPARATORS = ",;\t| "
_NUMERIC = re.compile(r"[-+.\N{MINUS SIGN}]*\d[-+.,:/\deETZ ]*")
COMMENTS = ("#", "%", "//")
_QUOTED = re.compile("^[\"'\u2018\u201c\u201e](.*)[\"'\u2019\u201c\u201d]$")
_OPEN = re.compile(r'(^|[,;\t])"[^",;\t]*+$')
_PADDED = re.compile(r'(?:"[^"]*+"|[^ \t])[^ \t]*+')


@dataclass(frozen=True)
class Header:
    line: int
    separator: str  # a space stands for any run of spaces and tabs
    names: list[str]
    units: list[str]  # each column's, or ""
    sample: list[list[str]]  # the first full rows
    above: list[str]  # all the lines before the rows

    @functools.cached_property
    def has_numbers(self) -> bool:
        return any(_NUMERIC.fullmatch(cell) for row in self.sample for cell in row)

    @functools.cached_property
    def starts_with_number(self) -> bool:
        """Whether most rows do."""
        return 2 * sum(bool(_NUMERIC.match(row[0])) for row in self.sample) > len(self.sample)


def find_header(name: str, pieces: Iterable[str], expected: Collection[str], has_labels: bool) -> Header:
    """The header is the first line that has the most of the `expected` columns.

    Where the table `has_labels`, a row of words below it may be data, and so is not taken for units.
    """
    lines = [*itertools.islice(whole_lines(name, pieces), HEADER_WITHIN + _SAMPLE)]
    wrapped = _unwrapped(lines)
    wanted = {name.casefold() for name in expected}

    def fit(candidate: tuple[int, str]) -> tuple[int, bool, bool]:
        k, separator = candidate
        cells = _names(lines[k], separator)
        below = next(filter(str.strip, lines[k + 1 :]), lines[k])
        found = len(wanted & {cell.casefold() for cell in cells})
        is_split = len(cells) > 1 and separator in below
        # "time (s),speed (m/s)" and "time, v" would give the same names if split at spaces.
        is_other = separator == " " and any(s in lines[k] and s in below for s in ",;|")
        is_other |= separator == " " and 0 < lines[k].count("\t") == below.count("\t") and " " not in below
        return found * (not is_other), is_split, separator != " "

    likely = {k for k, line in enumerate(map(str.casefold, lines)) if any(name in line for name in wanted)}
    filled = [k for k, line in enumerate(lines[:HEADER_WITHIN]) if line.strip()]
    if not filled:
        raise InputError(f"{name}: the file is empty")
    places = [k for k in filled if k in likely] or filled
    at, separator = max(((k, s) for k in places for s in _SEPARATORS if s in lines[k] or s == ","), key=fit)
    names = _names(lines[at], separator)
    if not likely & {*filled} and all(map(_NUMERIC.fullmatch, names)):
        raise InputError(f"{name}, line {at + 1}: there is no header; add a line that names the columns")
    separator = _between_cells(lines[at + 1 :], separator, len(names))
    for number, line in enumerate(lines[:at], 1):
        cells = _cells(line, separator)
        if len(cells) == len(names) > 1 and line[0] not in "#%" and all(map(_NUMERIC.fullmatch, cells)):
            raise InputError(f"{name}, line {number}: a row of numbers is above the header on line {at + 1}")

    below = (k for k in range(at + 1, len(lines)) if not lines[k].lstrip().startswith(COMMENTS))
    rows = {k + 1: row for k in below if any(row := _cells(lines[k], separator))}
    notes = [] if has_labels else _above_the_numbers(rows)
    units = [rows.pop(k) for k in notes]
    has_points = any("." in cell for row in rows.values() for cell in row)  # or a comma may be for decimals
    if (separator != "," or has_points) and _has_row_numbers(
        lines[at], len(names), {lines[k - 1]: row for k, row in rows.items() if row[0][:1] != "["}
    ):
        names = ["", *names]
    names = _as_wide_as_rows(lines[at], separator, names, [*rows.values()])
    if units and separator == " " and len(units[0]) != len(names):  # it is not known whose each is
        units = [["?"] * len(names)] if any(map(str.isalpha, "".join(units[0]))) else []
    padded = [*next(iter(units), []), *[""] * len(names)][: len(names)]
    sample = [row for row in rows.values() if len(row) == len(names)]
    above = [line.rstrip("\r\n") for line in lines[: max([at + 1 + (at in wrapped), *notes])]]
    return Header(at + 1, separator, names, padded, sample, above)


def _unwrapped(lines: list[str]) -> list[int]:
    """Join each line whose last quoted cell goes on in the next, and return their places."""
    found = []
    for k in range(len(lines) - 1):
        if lines[k].count('"') % 2 and lines[k + 1].count('"') % 2 and _OPEN.search(lines[k]):
            lines[k : k + 2] = f"{lines[k].rstrip()} {lines[k + 1]}", "\n"
            found.append(k)
    return found


def _between_cells(lines: list[str], separator: str, width: int) -> str:
    """A header that was typed by hand, as for `savetxt`, may have another separator than its rows."""
    rows = [line for line in lines if _NUMERIC.match(line.lstrip())]
    if width == 1 or not rows or any(len(_cells(row, separator)) >= width for row in rows):
        return separator
    others = (own for own in ";,| " if own != separator and (separator != ";" or own != ","))
    return next((own for own in others if all(_is_full(_cells(row, own), width) for row in rows)), separator)


def _is_full(cells: list[str], width: int) -> bool:
    return len(cells) == width and all(cell and not {*cell} & {*",;| "} for cell in cells)


def _above_the_numbers(rows: dict[int, list[str]]) -> list[int]:
    """The lines of units, descriptions or dashes: no number is in them, and numbers are below their words."""

    def has_no_number(k: int) -> bool:
        return not any(_NUMERIC.fullmatch(cell) or re.search(r"\d\d", cell) for cell in rows[k])

    notes = [*itertools.takewhile(has_no_number, itertools.islice(rows, 4))]
    first = next((row for k, row in rows.items() if k not in notes), [])

    def heads_a_number(k: int) -> bool:
        pairs = zip(rows[k], first, strict=False)
        words = [word for word, cell in pairs if word and _NUMERIC.fullmatch(cell)]
        if len(first) == 1:  # a lone word may as well be a reading that failed
            return any(word[0] in "([" for word in words)
        return any(word.casefold() not in ("nan", "na", "n/a", "null", "true", "false") for word in words)

    return [*itertools.takewhile(heads_a_number, notes)]


def _as_wide_as_rows(line: str, separator: str, names: list[str], rows: list[list[str]]) -> list[str]:
    """Some programs end the header, or each row but the header, with a separator."""
    width = statistics.mode([*map(len, rows)] or [len(names)])
    if separator == " " and width < len(names):  # some names hold spaces
        text = line.lstrip("#% ").strip()
        splits = (re.split(gap, text) for gap in (r"\s+(?![\s(\[])", r"\s\s+|\t"))
        return next((own for own in splits if len(own) == width), names)
    if any(len(row) == len(names) for row in rows[:-1]):  # only some rows end so
        width = min(width, len(names))
    if any(names[width:]) or any(cell for row in rows for cell in row[len(names) :]):
        return names
    return [*names, *[""] * width][:width]


def _has_row_numbers(header: str, width: int, rows: dict[str, list[str]]) -> bool:
    """With no name above them. R puts them in quotes, and pandas to the left of the header."""
    return bool(rows) and all(
        len(row) == width + 1
        and row[-1]
        and row[0].isdecimal()
        and (header[0] == line[0] == '"' or header[: line.find(row[0]) + len(row[0]) + 1].isspace())
        for line, row in rows.items()
    )


def whole_lines(name: str, pieces: Iterable[str]) -> Iterator[str]:
    """Of a file that must be text. A logger that loses power leaves zeros at the end."""
    if os.path.exists(name) and not os.path.isfile(name):
        raise InputError(f"{name}: expected a plain file, not a folder, a pipe or a device")
    number, rest = 1, ""
    for piece in itertools.chain(pieces, [""]):
        lines = [*lines_of(rest + piece)]
        rest = one_zero(lines.pop()) if piece else ""
        for k, line in enumerate([*lines, rest], number):
            if "\0" in line.rstrip("\0"):
                raise InputError(f"{name}, line {k}: this is not UTF-8 text; save it as CSV in UTF-8")
            if len(line) >= MAX_LINE:
                raise InputError(f"{name}, line {k}: a line must be under {MAX_LINE:,} characters")
            if k < number + len(lines) and line != "\0":
                yield line
        number += len(lines)


def one_zero(text: str) -> str:
    """For any number at the end. It stays, so that a number that was cut short is not read."""
    return text[: len(text.rstrip("\0")) + 1]


def unquoted(cell: str) -> str:
    return _QUOTED.sub(r"\1", cell)


def _names(line: str, separator: str) -> list[str]:
    return [unquoted(cell) for cell in _cells(line, separator)]


def _cells(line: str, separator: str) -> list[str]:
    """NumPy starts a header with #, and rostopic with %."""
    text = line.lstrip("#% ") if line.startswith(("#", "%")) else line
    if separator == " ":
        cells = _PADDED.findall(text.strip())
    else:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    return [cell.replace("\N{NO-BREAK SPACE}", " ").strip().strip('"\ufeff') for cell in cells]
