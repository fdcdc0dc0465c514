"""Read one row of an input or sensor, by the rules for a row of a log."""

import math
import numbers
import operator
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from uvar.errors import InputError, suggest
from uvar.files.array_table import ArrayTable
from uvar.files.cells import MISSING, CellReader
from uvar.files.labels import places
from uvar.files.live.clock import ROW_NUMBERS, read_time
from uvar.files.live.tables import Lookup, Ranges
from uvar.files.tables import Chunk
from uvar.models.entries import File, stem
from uvar.models.system import System
from uvar.tracking.blocks import motion_columns, sensor_columns
from uvar.tracking.live.journal import Row

_ARRAY, _DOUBLE, _EMPTY = np.ndarray, np.dtype(float), (math.nan, math.nan)


def input_columns(system: System) -> dict[str, list[str]]:
    """The motion's values that each input is known to give. Only a first row can settle the others."""
    names = motion_columns(system)[1:]
    if not system.inputs:  # each array that the motion reads is an input of its own
        owners = {name: stem(name).partition(".")[0] for name in names}
        found = {own: [name for name in names if owners[name] == own] for own in owners.values()}
        return found or ({} if system.sensors else {"time": []})

    def gives(file: str, name: str) -> bool:
        listed = name in {*(own := system.files[file]).unknown, *own.columns, *own.fields}
        return len(system.inputs) == 1 or name.startswith(f"{file}.") or listed

    owners = {name: next((file for file in system.inputs if gives(file, name)), "") for name in names}
    return {file: [name for name in names if owners[name] == file] for file in system.inputs}


class Feed:
    """The rows of one name, which may be an input, a sensor or both. `count` is the next one's line."""

    def __init__(
        self, system: System, name: str, inputs: Mapping[str, list[str]], keyed: Mapping[str, Ranges]
    ) -> None:
        self.name, self.count, self.file, self._system = name, 0, system.files.get(name, File()), system
        self.clock = ""  # of the last row
        self._needs_time = "dt" in system.motion.uses or self.file.time != "time"
        self._sources = {k: own for k, (file, own) in enumerate(inputs.items()) if file == name}
        self._needs: list[list[int]] = []  # for each reading, the values that its formula uses
        self._labels: dict[str, Sequence[Hashable]] = {}
        if part := system.sensors.get(name):
            self._sources[len(inputs) + [*system.sensors].index(name)] = names = sensor_columns(system, name)
            variables = (system.tape.variables([slot]) for slot in part.slots)
            self._needs = [[names.index(v.name) for v in own if v.kind == "known"] for own in variables]
            tables = system.chain.sensors[name].tables if system.chain else {}
            self._labels = {f"={column}": odds.options for column, odds in tables.items()}
        names = [each for own in self._sources.values() for each in own]
        self._lookups = {each: Lookup(keyed[each]) for each in names if each in keyed}
        self._headers = {each: self.header(each) for each in names}
        headers = [*dict.fromkeys(self._headers.values())]
        # A bare row is one number or vector, or else a sensor's readings in the model's order.
        self._vector = stem(headers[0]) if len({*map(stem, headers)}) == 1 else None
        self._listed = headers if len(headers) == len(self._needs) else []
        is_whole = self._listed or headers in (
            [self._vector],
            [f"{self._vector}[{k}]" for k in range(len(names))],
        )
        self._numbers = {
            each: self._headers[each] for each in names if each not in {*self._lookups, *self._labels}
        }
        is_plain = (
            is_whole and len(self._sources) == 1 and 0 < len(headers) == len(names) == len(self._numbers)
        )
        self._shape, self._source = (len(names),) if is_plain else None, min(self._sources)
        self._twice: Callable[[Any], Sequence[float]] = operator.itemgetter(
            *(k // 2 for k in range(2 * len(names) or 2))
        )

    def header(self, name: str) -> str:
        """The cell that a name in a formula comes from, which for a table's value is its key."""
        owner, _, column = ("", "", name[1:]) if name.startswith("=") else name.rpartition(".")
        if owner and owner != self.name and owner not in self._system.tables:
            raise InputError(
                f"{self.name} cannot give {name!r}, as {owner!r} is neither that file nor a table"
            )
        column = self._system.tables.get(owner) or column
        return self.file.columns.get(column, column)

    def doubles(self, row: Any) -> Any:
        """The values of a row that is just the doubles that are needed, or None."""
        if type(row) is _ARRAY and row.shape == self._shape and row.dtype is _DOUBLE:
            return row.tolist()
        if isinstance(row, float) and self._shape == (1,):
            return [float(row)]
        is_plain = type(row) in (list, tuple) and (len(row),) == self._shape and {*map(type, row)} == {float}
        return row if is_plain else None

    def plain(self, row: Any, time: Any) -> Row | None:
        """A quick `read`, of `doubles` on the same clock as the row before."""
        if not (row := self.doubles(row)):
            return None
        if time is None:
            stamp, clock = (1e3 * self.count, 0.0), ROW_NUMBERS
        else:
            stamp, clock = read_time(time, self.file, self.name, self.count)
        if clock == self.clock and math.isfinite(sum(row, 0.0)):
            twice = self._twice  # Python is slow to call an attribute that is not a method
            return stamp, self._source, self.count, twice(row)
        return None

    def read(self, row: Any, time: Any) -> tuple[Sequence[Row], str, Sequence[str]]:
        """A `Row` for each of its roles; its kind of clock; and the reasons why it is not all of use."""
        cells, rows, values = self.cells(row), list[Row](), list[float]()
        if (time := cells.get(self.file.time) if time is None else time) is not None:
            stamp, clock = read_time(time, self.file, self.name, self.count)
        elif self._needs_time:
            raise self.fail(f"the model needs its time; give time=, or a cell {self.file.time!r}")
        else:
            stamp, clock = (1e3 * self.count, 0.0), ROW_NUMBERS
        for source, names in self._sources.items():
            values = []
            for name in names:
                cell = cells.get(self._numbers[name]) if name in self._numbers else None
                values += (
                    (cell, cell) if type(cell) is float and math.isfinite(cell) else self._ends(cells, name)
                )
            rows.append((stamp, source, self.count, values))
        return rows, clock, self._blank(values) if self._needs and math.isnan(sum(values)) else ()

    def cells(self, row: Any) -> Mapping[str, Any]:
        if isinstance(row, (dict, Mapping)):
            return row
        if isinstance(row, np.void) and row.dtype.names:
            return {name: row[name] for name in row.dtype.names}
        if hasattr(row, "_asdict") or hasattr(row, "keys"):  # a named tuple, or a row of a data frame
            return row._asdict() if hasattr(row, "_asdict") else dict(row)
        if self._vector or not self._headers:
            return {self._vector or "": row}
        if self._listed and isinstance(row, list | tuple | np.ndarray) and _length(row) == len(self._listed):
            return dict(zip(self._listed, row, strict=True))
        raise self.fail(f"expected a dict with {', '.join(dict.fromkeys(self._headers.values()))}")

    def fail(self, cause: str) -> InputError:
        return InputError(f"{self.name}, row {self.count}: {cause}")

    def _ends(self, cells: Mapping[str, Any], name: str) -> Sequence[float]:
        header = self._headers[name]
        cell = cells[header] if header in cells else self._element(cells, header)
        if name in self._lookups:
            if (found := self._lookups[name].find(str(cell))) is None:
                raise self.fail(f"{header} {str(cell)!r:.60} is not in {name.partition('.')[0]}")
            return found
        if name in self._labels:
            table, column = ArrayTable(self.name, {header: [0]}), np.empty(1, object)
            column[0] = cell
            chunk = Chunk(
                np.array([self.count]), [np.array([cell]) if isinstance(cell, np.generic) else column], []
            )
            return [float(places(self._labels[name], table, 0, chunk, CellReader(table))[0])] * 2
        return self._number(cell, header)

    def _number(self, cell: Any, header: str) -> Sequence[float]:
        if isinstance(cell, float):
            return (float(cell),) * 2 if math.isfinite(cell) else _EMPTY
        if cell is None or cell is np.ma.masked or str(cell).strip().casefold() in MISSING:
            return _EMPTY
        if isinstance(cell, list | tuple | np.ndarray) and _length(cell) in (None, 1):
            return self._number(cell[0] if _length(cell) else np.asarray(cell)[()], header)
        if isinstance(cell, np.floating) and cell.itemsize < 8 and math.isfinite(cell):
            with np.errstate(over="ignore"):
                return [float(np.nextafter(cell, type(cell)(way))) for way in (-np.inf, np.inf)]
        try:
            if isinstance(cell, numbers.Real | Decimal | str | np.bool_):
                return self._number(float(cell), header)
        except (ValueError, OverflowError):
            pass
        raise self.fail(f"{cell!r:.60} in {header!r} is not a number")

    def _element(self, cells: Mapping[str, Any], header: str) -> Any:
        """Of a vector, such as `y[1]` of `y`. None stands for a whole vector of empty cells."""
        if (name := stem(header)) not in cells:
            raise self.fail(
                f"there is no cell {name!r} ({suggest(name, map(str, cells))}); an empty one is None or NaN"
            )
        cell, index = cells[name], [*map(int, re.findall(r"\[(\d+)\]", header))]
        if cell is None:
            return None
        count = sum(stem(other) == name for other in self._headers.values())
        is_reading = f"={header}" in self._headers and len(index) == 1
        for k in index:
            length = _length(cell) if isinstance(cell, list | tuple | np.ndarray) else None
            if (length or 1) <= k or length == 0 or (is_reading and (length or 1) != count):
                raise self.fail(
                    f"{name!r} has {1 if length is None else length} values, but needs {max(count, k + 1)}"
                )
            cell = cell[k] if length else cell
        return cell

    def _blank(self, values: list[float]) -> list[str]:
        """A reading whose formula lacks a value is as good as missing."""
        absent = [*map(math.isnan, values[::2])]
        lost = [k for k, need in enumerate(self._needs) if not absent[k] and any(absent[j] for j in need)]
        for k in lost:
            values[2 * k : 2 * k + 2] = _EMPTY
        is_unread = all(absent[: len(self._needs)])
        return ["had an empty cell that a formula needs"] * bool(lost) + ["had no reading"] * is_unread


def _length(values: Any) -> int | None:
    return None if isinstance(values, np.ndarray) and not values.ndim else len(values)
