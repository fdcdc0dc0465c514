"""Find a model's columns in a table, and look values up by key."""

from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.errors import InputError, suggest
from uvar.files.arrow import as_arrow, as_numpy, matches
from uvar.files.cells import MISSING, CellReader, as_text
from uvar.files.csv_header import unquoted
from uvar.files.decoding import if_garbled
from uvar.files.tables import Table
from uvar.models.entries import File, stem


class Columns:
    """A table under the model's names for its columns. Letter case matters only where it tells two apart."""

    def __init__(self, table: Table, file: File, vocabulary: Collection[str]) -> None:
        """A header in the model's `vocabulary` never stands for a name in another case."""
        self.table, self.file, self._vocabulary = table, file, vocabulary
        self._renamed = {name: self._header(header, file.place) for name, header in file.columns.items()}
        taken = self._renamed.values()
        self.names = [*self._renamed, *(h for k, h in enumerate(table.headers) if h and k not in taken)]

    def find(self, name: str) -> int | None:
        if name in self._renamed:
            return self._renamed[name]
        index = self.find_header(name)
        return None if index in self._renamed.values() else index

    def width(self, name: str) -> int:
        """How many columns `name[0]`, `name[1]` and so on there are."""
        return sum(other != name and stem(other) == name for other in self.names)

    def require(self, name: str, needed_by: str) -> int:
        if (index := self.find(name)) is None and (width := self.width(name)):
            raise InputError(
                f"{self.table.header_place}: {name!r} has {width} columns, but {needed_by} takes it for one "
                f"number; a function takes a vector from the log as {name}[:{width}]"
            )
        if index is None:
            raise self._missing(name, self.names, needed_by)
        return index

    def find_header(self, header: str) -> int | None:
        headers = self.table.headers
        found = [k for k, h in enumerate(headers) if h == header]
        found = found or [
            k
            for k, h in enumerate(headers)
            if h.casefold() == header.casefold() and h not in self._vocabulary
        ]
        if len(found) > 1:
            raise InputError(f"{self.table.header_place}: there are {len(found)} columns named {header!r}")
        return found[0] if found else None

    def whole(self, numbers: Sequence[int], key: int | None = None) -> tuple[Ints, Floats, list[str]]:
        """All rows that are not blank: their lines, some columns' numbers, and one column's text."""
        cells, table = CellReader(self.table, self.file.decimal), self.table
        lines, values, keys = [np.zeros(0, np.int64)], [np.zeros((0, len(numbers), 2))], []
        for chunk in table.chunks():
            if chunk.broken:
                raise InputError(f"{table.label} {chunk.broken[0]}: the row has too few cells")
            read = np.stack(
                [cells.numbers(chunk.columns[k], table.headers[k], chunk.lines) for k in numbers], 1
            )
            used = ~np.isnan(read).all(axis=(1, 2))
            if key is not None:
                used = matches(text := as_text(chunk.columns[key]), ".")
                keys += text.filter(as_arrow(used)).to_pylist()
            lines.append(chunk.lines[used])
            values.append(read[used])
        return np.concatenate(lines), np.concatenate(values), keys

    def _header(self, header: str, needed_by: str) -> int:
        if (index := self.find_header(header)) is None:
            raise self._missing(header, self.table.headers, needed_by)
        return index

    def _missing(self, name: str, choices: Sequence[str], needed_by: str) -> InputError:
        return InputError(
            f"{self.table.header_place}: there is no column {name!r}, which is needed by {needed_by}; "
            f"{suggest(name, filter(None, choices))}{if_garbled(*choices)}"
        )


class KeyedTable:
    """One column of a table such as `landmarks`, by key."""

    def __init__(self, columns: Columns, key: str, column: str, needed_by: str) -> None:
        self._name, self._key = columns.table.name, key
        lines, values, keys = columns.whole(
            [columns.require(column, needed_by)], columns.require(key, needed_by)
        )
        self._values = np.concatenate([values[:, 0], [[np.nan, np.nan]]])
        self._rows: dict[str, int] = {}
        self._alike: dict[Any, set[int]] = {}
        for row, text in enumerate(keys):
            first = self._rows.setdefault(text, row)
            if not np.array_equal(values[first], values[row], equal_nan=True):
                raise InputError(
                    f"{columns.table.label} {lines[row]}: {key} {text!r} is also at {lines[first]}"
                )
            self._alike.setdefault(loosely(text), set()).add(first)

    def by_key(self) -> dict[str, float]:
        return {key: float(self._values[row].mean()) for key, row in self._rows.items()}

    def ranges(self) -> dict[str, list[float]]:
        return {key: self._values[row].tolist() for key, row in self._rows.items()}

    def look_up(self, column: Any, label: str, lines: Ints) -> Floats:
        """The value for each of a column's keys, or NaN where the key is empty."""
        encoded = as_text(column).dictionary_encode()
        which, rows = as_numpy(encoded.indices), []
        for k, text in enumerate(encoded.dictionary.to_pylist()):
            found = {self._rows[text]} if text in self._rows else self._alike.get(loosely(text), set())
            if len(found) != 1 and text.casefold() not in MISSING:
                raise InputError(
                    f"{label} {lines[which == k][0]}: {self._key} {text!r:.60} is not in {self._name}"
                    + if_garbled(text)
                )
            rows.append(min(found) if len(found) == 1 else -1)
        values: Floats = self._values[np.array(rows, dtype=np.int64)][which]
        return values


def loosely(key: str) -> Any:
    """Spreadsheets and data frames turn 7 into 7.0, and people change letter case and quotes."""
    key = unquoted(key)
    try:
        number = Decimal(key.replace(",", "."))
    except ArithmeticError:
        return key.casefold()
    return number if number.is_finite() else key.casefold()
