"""Cases of evidence in a CSV file."""

import difflib
import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from uvar.errors import InputError, suggest
from uvar.files.arrow import as_numpy
from uvar.files.cells import MISSING, as_text
from uvar.files.columns import Columns, loosely
from uvar.files.csv_table import CsvTable
from uvar.files.decoding import is_garbled, lines_of
from uvar.files.networks.cases import Cases, no_state
from uvar.models.entries import File

_GAPS = {*MISSING, "?", "*"}
_UNKNOWN = object()


def read_table(path: Path, states: Mapping[str, Sequence[Any] | None]) -> Cases:
    table = CsvTable(path, states, File(), "cases", has_labels=True)
    if any(map(is_garbled, table.headers)):  # a node's column might be passed over
        raise InputError(f"{table.header_place}: this is not UTF-8 text; save it as CSV in UTF-8")
    headers = Columns(table, File(), states)
    found = {name: k for name in states if (k := headers.find_header(name)) is not None}
    if not found:
        first = next(filter(None, table.headers), "")
        raise InputError(
            f"{table.header_place}: no column is a node's name; for {first!r}, {suggest(first, states)}"
        )
    for name, k in found.items():
        if (twin := next(other for other in found if found[other] == k)) != name:
            raise InputError(f"{table.header_place}: {table.headers[k]!r} could be {twin!r} or {name!r}")
    rest = [k for k, header in enumerate(table.headers) if header and k not in found.values()]
    is_header_a_case = all(table.headers[k] in map(str, states[name] or ()) for name, k in found.items())
    lines, cells = _rows(table, bool(rest), () if is_header_a_case else (*table.headers,))
    columns = {}
    for name, k in found.items():
        columns[name] = column = _states(cells[k], states[name])
        if _UNKNOWN in column:
            row = column.index(_UNKNOWN)
            raise InputError(
                f"{table.label} {lines[row]}: {no_state(name, cells[k][row], states[name] or ())}"
            )
    unread = {name.casefold(): name for name in states if name not in found}
    for k in rest:  # a column that is passed over for a slip in its name would change every answer
        for close in difflib.get_close_matches(table.headers[k].casefold(), unread, n=1):
            if any(cells[k]) and _UNKNOWN not in _states(cells[k], states[unread[close]]):
                raise InputError(
                    f"{table.header_place}: there is no node {table.headers[k]!r}; "
                    f"did you mean {unread[close]!r}? If not, rename or remove the column"
                )
    return Cases("line", lines, columns, [(table.headers[k], cells[k]) for k in rest])


def _rows(table: CsvTable, has_others: bool, header: tuple[str, ...]) -> tuple[list[int], list[list[str]]]:
    """Lines, and each column's cells. Amid columns of nodes alone, a row of separators is a case of gaps."""
    lines: list[int] = []
    columns: list[list[str]] = [[] for _ in table.headers]
    for chunk in table.chunks():
        if chunk.broken:
            raise InputError(f"{table.label} {chunk.broken[0]}: the row has too few cells")
        lines += chunk.lines.tolist()
        for cells, column in zip(columns, chunk.columns, strict=True):
            encoded = as_text(column).dictionary_encode()  # so that equal cells share one string
            texts, which = encoded.dictionary.to_pylist(), as_numpy(encoded.indices).tolist()
            for k in (k for k, text in enumerate(texts) if is_garbled(text)):
                line = chunk.lines[which.index(k)]
                raise InputError(f"{table.label} {line}: this is not UTF-8 text; save it as CSV in UTF-8")
            cells += map(texts.__getitem__, which)
    kept = [*map(any, zip(*columns, strict=True))]
    if not has_others and not all(kept):
        last = max(itertools.compress(lines, kept), default=0)
        blank = {number for number, line in enumerate(lines_of("".join(table.text())), 1) if line.isspace()}
        kept = [line <= last and line not in blank for line in lines]
    if header and header[-1] in columns[-1]:  # files were joined
        kept = [own and row != header for own, row in zip(kept, zip(*columns, strict=True), strict=True)]
    return [*itertools.compress(lines, kept)], [[*itertools.compress(cells, kept)] for cells in columns]


def _states(cells: Sequence[str], states: Sequence[Any] | None) -> list[Any]:
    """A cell is a state as it is spelled, or the only one that is spelled much like it, or else a gap."""
    meanings = {str(state): state for state in states or ()}
    alike: dict[Any, list[Any]] = {}
    for text, state in meanings.items():
        alike.setdefault(loosely(text.strip()), []).append(state)
    for cell in {*cells} - meanings.keys():
        if len(near := alike.get(loosely(cell), [])) == 1:
            meanings[cell] = near[0]
        elif not near and cell.casefold() in _GAPS:
            meanings[cell] = math.nan
        else:
            meanings[cell] = cell if states is None else _UNKNOWN
    meanings[""] = math.nan
    return [*map(meanings.__getitem__, cells)]
