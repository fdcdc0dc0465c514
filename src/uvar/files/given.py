"""Values that are given by name: of states, of outputs, or of the columns of one row."""

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from uvar.errors import suggest
from uvar.models.entries import Entry
from uvar.models.system import System
from uvar.sets.box import Box


def sorted_out(
    system: System, given: Mapping[str, Any] | None, has_data: bool
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Readings of states and outputs, and a table of one row for each sensor that is given a reading."""
    tables = {"state": [*system.states], "outputs": [*system.outputs.equations]}
    meanings: dict[str, list[tuple[str | None, str]]] = {}  # a sensor or None, and a name
    for table, names in tables.items():
        for name in names:
            meanings[name] = meanings[f"{table}.{name}"] = [(None, name)]
    cells = {sensor: _columns(system, sensor) for sensor in system.sensors}
    for sensor, columns in cells.items():
        for key, column in ((key, c) for c in columns for key in (c, f"{sensor}.{c}")):
            if not (has_data and key in meanings):
                meanings[key] = [*meanings.get(key, []), (sensor, column)]

    values: dict[tuple[str | None, str], Entry] = {}
    for key, entry in Entry(given, ("given",), " ".join).items():
        if key not in meanings:
            choices = [name for name in meanings if "." not in name]
            raise entry.fail(f"there is no such state, output or column; {suggest(str(key), choices)}")
        (owner, name), *others = found = meanings[key]
        if owner is not None and has_data:
            raise entry.fail("this is a column, which can be given only where there is no data")
        if others and any(s is None or name in system.sensors[s].equations for s, _ in found):
            own = "state" if name in system.states else "outputs"
            raise entry.fail(f"write {' or '.join(f'{s or own}.{name}' for s, _ in found)}")
        if any(meaning in values for meaning in found):
            raise entry.fail(f"{name!r} is given twice")
        values |= dict.fromkeys(found, entry)

    rows = {
        sensor: _row(system, sensor, {c: values[sensor, c] for c in columns if (sensor, c) in values})
        for sensor, columns in cells.items()
        if any((sensor, column) in values for column in system.sensors[sensor].equations)
    }
    used = {entry.path for (sensor, _), entry in values.items() if sensor is None or sensor in rows}
    if idle := [entry for entry in values.values() if entry.path not in used]:
        raise idle[0].fail("this column says nothing alone; give a reading of its sensor too")
    return {name: _reading(entry) for (sensor, name), entry in values.items() if sensor is None}, rows


def _columns(system: System, sensor: str) -> list[str]:
    part = system.sensors[sensor]
    return [*part.equations, *(_column(system, name) for name in system.known(part))]


def _column(system: System, known: str) -> str:
    """The column that a formula's name comes from, which for a table's value is its key."""
    owner, _, column = known.rpartition(".")
    return system.tables.get(owner) or column


def _row(system: System, sensor: str, entries: Mapping[str, Entry]) -> dict[str, Any]:
    part, headers = system.sensors[sensor], system.files[sensor].columns
    for column in part.equations.keys() & entries.keys():
        for kind, name in system.tape.variables([part.equations[column].slot]):
            if kind == "known" and _column(system, name) not in entries:
                raise entries[column].fail(f"its formula needs {_column(system, name)!r}; give that too")
    row: dict[str, Any] = {headers.get(c, c): [math.nan] for c in (*_columns(system, sensor), *headers)}
    row.setdefault(system.files[sensor].time, [0])
    for column, entry in entries.items():
        is_key = column in system.tables.values()
        row[headers.get(column, column)] = [str(entry.value) if is_key else entry.number().value]
    return row


def _reading(entry: Entry) -> float | Box:
    """A double stands for its shortest decimal too. Any other decimal needs the doubles around it."""
    if isinstance(entry.value, list | tuple | Box):
        return Box(*entry.bounds())
    value, lo, hi = entry.number()
    is_short = isinstance(entry.value, float) or Decimal(repr(value)) == Decimal(str(entry.value))
    return value if lo == hi or (is_short and math.nextafter(value, hi) == hi) else Box(lo, hi)
