"""Match a model's names to a log's files and columns, and read them as streams of rows."""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError, suggest
from uvar.files.cells import CellReader, as_text, is_blank
from uvar.files.columns import Columns, KeyedTable
from uvar.files.tables import ArrayTable, Chunk, CsvTable, Table
from uvar.models.entries import File
from uvar.models.system import Part, System
from uvar.tape.graph import Curve, NamedCurve
from uvar.tracking import stamps as times
from uvar.tracking.timeline import Rows, Skipped, Stream, motion_columns, sensor_columns

LogSource = str | os.PathLike[str] | Mapping[str, Any]


class Wanted(NamedTuple):
    """One of a stream's values: a column of its file, or of the table row that this column names."""

    name: str
    column: int
    table: KeyedTable | None = None


class Log:
    """A folder, a single file, or a mapping of arrays and tables, opened for one model."""

    def __init__(self, system: System, source: LogSource) -> None:
        self._system, self._source = system, source
        self.skipped = Skipped()
        self._clocks: dict[str, str] = {}
        self._keyed: dict[str, KeyedTable] = {}
        self._tables: list[Table] = []
        self._flat: ArrayTable | None = None
        if not isinstance(source, Mapping | str | os.PathLike):
            raise InputError(f"a log is a path or a dict of arrays, not {type(source).__name__}")
        if not isinstance(source, Mapping) and not Path(source).exists():
            raise InputError(f"{source}: there is no such file or folder")
        self.curves = {n.data: self._curve(n.data) for n in system.tape.nodes if isinstance(n.data, NamedCurve)}
        self.inputs = self._input_streams()
        self.sensors = [self._sensor_stream(name) for name in system.sensors]

    def truth(self, source: LogSource, names: Sequence[str]) -> Stream:
        """A table of true values, with a column for at least one of `names`."""
        file = self._system.files["truth"]
        expected = [file.time, *(file.columns.get(name, name) for name in names)]
        table = ArrayTable("truth", source) if isinstance(source, Mapping) else CsvTable(Path(source), expected)
        columns = Columns(table, file)
        wanted = [Wanted(name, index) for name in names if (index := columns.find(name)) is not None]
        if not wanted:
            raise InputError(f"{table.header_place}: the truth needs a column for one of {', '.join(names)}")
        return self._stream("truth", columns, wanted, self._unchanged)

    def _open(self, name: str, expected: Sequence[str]) -> Columns:
        system, source = self._system, self._source
        file = system.files.get(name, File())
        entry = source.get(name) if isinstance(source, Mapping) else None
        if isinstance(entry, np.ndarray) and entry.dtype.names:
            entry = {key: entry[key] for key in entry.dtype.names}
        if hasattr(entry, "keys") and getattr(entry, "ndim", 2) > 1:
            return Columns(ArrayTable(name, entry), file)  # type: ignore[arg-type]
        if isinstance(source, Mapping) and not isinstance(entry, str | os.PathLike) and not (name in system.tables and system.folder):
            if name in system.tables:
                raise InputError(f"the log has no table {name!r}; give it as a dict of columns")
            arrays = {key: value for key, value in source.items() if isinstance(value, np.ndarray | list | tuple | range) and not getattr(getattr(value, "dtype", None), "names", None) or getattr(value, "ndim", 0) == 1 and hasattr(value, "keys")}
            self._flat = self._flat or ArrayTable("the log", arrays)
            return Columns(self._flat, file)
        expected = [file.time, *(file.columns.get(column, column) for column in expected), *file.columns.values()]
        return Columns(CsvTable(Path(entry) if entry is not None else self._path(name, file), expected), file)

    def _path(self, name: str, file: File) -> Path:
        system, relative = self._system, file.path or f"{name}.csv"
        root = Path(system.folder or "." if isinstance(self._source, Mapping) else self._source)
        if not root.is_dir() and name not in system.tables:
            if len(streams := {*system.inputs, *system.sensors}) > 1:
                raise InputError(f"{root}: the model reads {' and '.join(sorted(streams))}, so give their folder")
            return root
        folders = [root if root.is_dir() else root.parent]
        folders += [Path(system.folder)] if system.folder and name in system.tables else []
        for path in (folder / relative for folder in folders):
            alike = [p for p in path.parent.glob("*") if p.name.casefold() == path.name.casefold()]
            if path.exists() or len(alike) == 1:
                return path if path.exists() else alike[0]
        raise InputError(f"{folders[0] / relative}: there is no such file, and the model needs it for {name!r}")

    def _curve(self, curve: NamedCurve) -> Curve:
        (owner, x), (other, y) = (name.split(".", 1) for name in curve)
        place = self._first_use(curve.xs)
        if owner != other or self._system.tables.get(owner, "") is not None:
            raise InputError(f"{place}: interp needs two columns of one table in [tables] that has no key")
        columns = self._open(owner, [x, y])
        lines, values, _ = columns.whole([columns.require(x, place), columns.require(y, place)])
        if np.isnan(values).any():
            raise InputError(f"{columns.table.label} {lines[np.isnan(values).any(axis=(1, 2))][0]}: a cell is empty")
        try:
            return Curve.through(*values.mean(axis=2).T)
        except InputError as error:
            raise InputError(f"{columns.table.name}: {error}") from None

    def _first_use(self, name: str) -> str:
        parts = (self._system.motion, self._system.outputs, *self._system.sensors.values())
        return next((part.uses[name] for part in parts if name in part.uses), "the model")

    def _expected(self, names: Sequence[str]) -> list[str]:
        keys = [self._system.tables.get(name.partition(".")[0]) for name in names]
        return [key or name.removeprefix("=").rpartition(".")[2] for key, name in zip(keys, names, strict=True)]

    def _resolve(self, name: str, part: Part, files: Mapping[str, Columns]) -> tuple[str, Wanted]:
        """The file that a name in a formula belongs to."""
        system, place = self._system, part.uses[name]
        owner, _, column = name.rpartition(".")
        table = None
        if owner in system.tables:
            if (key := system.tables[owner]) is None:
                raise InputError(f"{place}: the table {owner!r} has no key, so it can be used only in interp")
            if name not in self._keyed:
                self._keyed[name] = KeyedTable(self._open(owner, [key, column]), key, column, place)
            table, column = self._keyed[name], key
        elif owner and owner not in files:
            raise InputError(f"{place}: unknown table or file {owner!r}; {suggest(owner, [*system.tables, *files])}")
        elif owner:
            files = {owner: files[owner]}
        found = {file: index for file, columns in files.items() if (index := columns.find(column)) is not None}
        if len(found) > 1:
            options = " or ".join(f"{file}.{column}" for file in found)
            raise InputError(f"{place}: {column!r} is a column of more than one input file; write {options}")
        if not found and owner and files:
            next(iter(files.values())).require(column, place)
        if not found:
            known = [*system.declared, *(header for columns in files.values() for header in columns.names)]
            where = " or ".join(columns.table.header_place for columns in files.values()) or "any input file"
            raise InputError(
                f"{place}: unknown name {name!r}, which the model does not declare and is not a column of "
                f"{where}; {suggest(name, known)}"
            )
        ((file, index),) = found.items()
        return file, Wanted(name, index, table)

    def _refuse_double_meanings(self, part: Part, columns: Columns, readings: Sequence[str]) -> None:
        for name, place in part.uses.items() if columns.table is not self._flat else ():
            timely = name != "dt" or part is self._system.motion
            if name in self._system.declared and timely and name in columns.names and name not in readings:
                raise InputError(
                    f"{place}: {name!r} is {self._system.declared[name]} and also a column of "
                    f'{columns.table.header_place}; rename one, as with columns = {{ file_{name} = "{name}" }} in [files]'
                )

    def _input_streams(self) -> list[Stream]:
        system, names = self._system, motion_columns(self._system)[1:]
        file_names = system.inputs
        if not file_names and names and isinstance(self._source, Mapping):
            file_names = [*dict.fromkeys(name.partition("[")[0].partition(".")[0] for name in names)]
        files = {name: self._open(name, self._expected(names)) for name in file_names}
        # Plain arrays are all one table.
        files = {name: c for k, (name, c) in enumerate(files.items()) if all(c.table is not o.table for o in [*files.values()][:k])}
        wanted: dict[str, list[Wanted]] = {name: [] for name in files}
        for file, want in (self._resolve(name, system.motion, files) for name in names):
            wanted[file].append(want)
        for name, columns in files.items():
            self._refuse_double_meanings(system.motion, columns, [*system.sensors.get(name, Part({}, {})).equations])
            for column in columns.file.unknown:
                columns.require(column, columns.file.place)
        return [self._stream(name, files[name], wanted[name], None) for name in files]

    def _sensor_stream(self, name: str) -> Stream:
        part, names = self._system.sensors[name], sensor_columns(self._system, name)
        columns = self._open(name, self._expected(names))
        self._refuse_double_meanings(part, columns, [*part.equations])
        wanted = [Wanted(f"={c}", columns.require(c, equation.place)) for c, equation in part.equations.items()]
        if (spare := f"{name}[{len(wanted)}]") in columns.names and f"{name}[0]" in part.equations:
            raise InputError(f"{columns.table.name}: there is a column {spare}, but the sensor gives {len(wanted)} values")
        wanted += [self._resolve(known, part, {name: columns})[1] for known in names[len(wanted) :]]
        needs = [[names.index(v.name) for v in self._system.tape.variables([slot]) if v.kind == "known"] for slot in part.slots]

        def usable(rows: Rows) -> None:
            """A reading whose formula lacks a known value is as good as missing."""
            absent = np.isnan(rows.values[:, :, 0])
            if absent.any():
                lost = np.stack([absent[:, need].any(axis=1) for need in needs], axis=1) & ~absent[:, : len(needs)]
                rows.values[:, : len(needs)][lost] = np.nan
                label = columns.table.label
                self.skipped.note(label, "had an empty cell that a formula needs", rows.lines[lost.any(axis=1)])
                self.skipped.note(label, "had no reading", rows.lines[absent[:, : len(needs)].all(axis=1)])

        return self._stream(name, columns, wanted, usable)

    @staticmethod
    def _unchanged(rows: Rows) -> None:
        pass

    def _stream(self, name: str, columns: Columns, wanted: list[Wanted], check: Callable[[Rows], None] | None) -> Stream:
        """With no `check` the file is an input, and a row that cannot be placed is an error."""
        table, file, cells = columns.table, columns.file, CellReader(columns.table)
        time = columns.find_header(file.time)
        timed = "dt" in self._system.known(self._system.motion)
        if time is None and (timed or file.time != "time" or (isinstance(table, CsvTable) and self._system.motion.equations)):
            raise InputError(
                f"{table.header_place}: there is no column {file.time!r} ({suggest(file.time, filter(None, table.headers))}); "
                f'name the time column in [files.{name}] as time = {{ column = "..." }}'
            )
        count = 0

        def stamps_of(chunk: Chunk) -> times.Stamps:
            nonlocal count
            if time is None:
                count += len(chunk.lines)
                return times.from_integers(1000 * np.arange(count - len(chunk.lines), count), 1)
            return cells.stamps(chunk.columns[time], table.headers[time], chunk.lines, file.unit)

        def read(chunk: Chunk) -> Rows:
            stamps = stamps_of(chunk)
            self._check_clock(table, "row numbers" if time is None else cells.clock)
            values = np.empty((len(stamps), len(wanted), 2))
            for k, (_, index, keyed) in enumerate(wanted):
                column, header = chunk.columns[index], table.headers[index]
                values[:, k] = keyed.look_up(column, table.label, chunk.lines) if keyed else cells.numbers(column, header, chunk.lines)
            rows, timeless = Rows(stamps, chunk.lines, values), np.isnan(stamps)
            blank = timeless & np.isnan(values).all(axis=(1, 2))
            for lines, reason in ((chunk.broken, "had too few cells"), (chunk.lines[timeless & ~blank], "had no time")):
                if check is None and len(lines):
                    raise InputError(f"{table.label} {lines[0]}: the row {reason}, and inputs are never guessed")
                self.skipped.note(table.label, reason, lines)
            rows = rows.take(np.flatnonzero(~timeless)) if timeless.any() else rows
            if check:
                check(rows)
            return rows

        def in_order() -> Iterator[Rows]:
            chunks = table.chunks()
            head = [*itertools.islice(chunks, 2)]
            rows = map(read, itertools.chain(head, chunks))
            if len(head) > 1 and (time is None or _is_sorted(map(stamps_of, table.chunks()))):
                yield from rows
            elif head:
                whole = Rows.join([*rows])
                yield whole if _is_sorted([whole.stamps]) else whole.take(np.argsort(whole.stamps, kind="stable"))

        return Stream(name, table.label, [want.name for want in wanted], in_order())

    def _check_clock(self, table: Table, clock: str | None) -> None:
        if clock:
            self._clocks.setdefault(clock, table.name)
        unclear = {"dates with no time zone", "row numbers"} & self._clocks.keys()
        if unclear and len(self._clocks) > 1:
            listed = ", but ".join(f"{name} has {kind}" for kind, name in self._clocks.items())
            raise InputError(f"the files' times cannot be lined up: {listed}")


def _is_sorted(chunks: Iterator[times.Stamps] | Sequence[times.Stamps]) -> bool:
    last = np.zeros(0, dtype=complex)
    for stamps in chunks:
        last = np.append(last[-1:], stamps[~np.isnan(stamps)])
        if (last[1:] < last[:-1]).any():
            return False
    return True
