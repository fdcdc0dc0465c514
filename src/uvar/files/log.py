"""Match the names in a model's formulas to the columns of a log."""

from collections.abc import Mapping, Sequence

import numpy as np

from uvar.errors import InputError, suggest
from uvar.files.array_table import ArrayTable
from uvar.files.columns import Columns, KeyedTable
from uvar.files.decoding import if_garbled
from uvar.files.sources import LogSource, Sources
from uvar.files.streams import Notes, RowReader, Wanted
from uvar.models.entries import stem
from uvar.models.system import Part, System
from uvar.tape.graph import Curve, NamedCurve
from uvar.tracking.blocks import motion_columns, sensor_columns
from uvar.tracking.rows import Stream


class Log:
    """A log, opened for one model. Every name is checked before any row is read."""

    def __init__(self, system: System, source: LogSource, static: Sequence[str] | None = None) -> None:
        """`static` names the sensors to read for a model with no motion, whose files need not line up."""
        self._is_static = static is not None
        self._system, self.sources, self.notes = system, Sources(system, source), Notes()
        self.keyed: dict[str, KeyedTable] = {}
        self.curves = {
            n.data: self._curve(n.data) for n in system.tape.nodes if isinstance(n.data, NamedCurve)
        }
        self.inputs = [] if self._is_static else self._input_streams()
        self.sensors = [self._sensor_stream(name) for name in (system.sensors if static is None else static)]

    def truth(self, source: LogSource, names: Sequence[str], pose: Mapping[str, str] | None = None) -> Stream:
        """A table of true values, with a column for at least one of `names`. `pose` is as for `track`."""
        columns = self.sources.open("truth", names, source, pose)
        labels = self._system.chain.labels if self._system.chain else {}
        found = {name: index for name in names if (index := columns.find(name)) is not None}
        wanted = [Wanted(name, index, None, labels.get(name, ())) for name, index in found.items()]
        if not wanted:
            raise InputError(
                f"{columns.table.header_place}: the truth needs a column for one of {', '.join(names)}"
            )
        notes = Notes(self.notes.skipped, self.notes.clocks)
        return RowReader(columns, self._time("truth", columns), wanted, [], notes).stream("truth")

    def _input_streams(self) -> list[Stream]:
        system, names = self._system, motion_columns(self._system)[1:]
        file_names = system.inputs
        if not file_names and self.sources.in_memory:
            # Each array that the motion reads is then an input of its own.
            file_names = [*dict.fromkeys(stem(name).partition(".")[0] for name in names)]
            file_names = file_names or ([] if system.sensors else ["time"])
        files = {name: self.sources.open(name, self._expected(names)) for name in file_names}
        wanted: dict[str, list[Wanted]] = {name: [] for name in files}
        for file, want in (self._resolve(name, system.motion, files) for name in names):
            wanted[file].append(want)
        for columns in files.values():
            self._refuse_double_meanings(system.motion, columns)
            for column in columns.file.unknown:
                columns.require(column, columns.file.place)
        return [
            RowReader(c, self._time(n, c), wanted[n], None, self.notes).stream(n) for n, c in files.items()
        ]

    def _sensor_stream(self, name: str) -> Stream:
        part, names = self._system.sensors[name], sensor_columns(self._system, name)
        columns = self.sources.open(name, self._expected(names))
        self._refuse_double_meanings(part, columns)
        tables = self._system.chain.sensors[name].tables if self._system.chain else {}
        wanted = [
            Wanted(
                f"={c}", columns.require(c, equation.place), None, tables[c].options if c in tables else ()
            )
            for c, equation in part.equations.items()
        ]
        if (spare := f"{name}[{len(wanted)}]") in columns.names and f"{name}[0]" in part.equations:
            raise InputError(
                f"{columns.table.name}: there is a column {spare}, but the sensor gives {len(wanted)} values"
            )
        wanted += [self._resolve(known, part, {name: columns})[1] for known in names[len(wanted) :]]
        uses = (self._system.tape.variables([s]) if self._system.known(part) else () for s in part.slots)
        needs = [[names.index(v.name) for v in used if v.kind == "known"] for used in uses]
        notes = Notes(self.notes.skipped) if self._is_static else self.notes
        return RowReader(columns, self._time(name, columns), wanted, needs, notes).stream(name)

    def _time(self, name: str, columns: Columns) -> int | None:
        """Rows may go without times where their order is all that matters."""
        outliers = self._system.outliers.get(name)
        if self._is_static and not (outliers and outliers.of):
            return None
        table, header, motion = columns.table, columns.file.time, self._system.motion
        index = columns.find_header(header)
        is_file = not isinstance(table, ArrayTable)
        needed = "dt" in motion.uses or header != "time" or (is_file and motion.equations)
        if index is None and needed:
            raise InputError(
                f"{table.header_place}: there is no column {header!r} "
                f"({suggest(header, filter(None, table.headers))}); "
                f'name another in [files.{name}] as time = {{ column = "..." }}{if_garbled(*table.headers)}'
            )
        return index

    def _expected(self, names: Sequence[str]) -> list[str]:
        keys = [self._system.tables.get(name.partition(".")[0]) for name in names]
        return [
            key or name.removeprefix("=").rpartition(".")[2] for key, name in zip(keys, names, strict=True)
        ]

    def _resolve(self, name: str, part: Part, files: Mapping[str, Columns]) -> tuple[str, Wanted]:
        """The file and column that a name in a formula stands for."""
        system, place = self._system, part.uses[name]
        owner, _, column = name.rpartition(".")
        if owner in system.tables:
            if (key := system.tables[owner]) is None:
                raise InputError(f"{place}: the table {owner!r} has no key, so it can be used only in interp")
            if name not in self.keyed:
                self.keyed[name] = KeyedTable(self.sources.open(owner, [key, column]), key, column, place)
            column = key
        elif owner and owner not in files:
            raise InputError(
                f"{place}: unknown table or file {owner!r}; {suggest(owner, [*system.tables, *files])}"
            )
        elif owner:
            files = {owner: files[owner]}
        found = {
            file: index for file, columns in files.items() if (index := columns.find(column)) is not None
        }
        if stem(column) in found and all(files[file].table is self.sources.arrays for file in found):
            found = {stem(column): found[stem(column)]}
        if len(found) > 1:
            options = " or ".join(f"{file}.{column}" for file in found)
            raise InputError(f"{place}: {column!r} is a column of more than one input file; write {options}")
        if not found:
            for columns in files.values():
                if owner or columns.width(column):
                    columns.require(column, place)
            raise self._unknown(name, place, files)
        ((file, index),) = found.items()
        return file, Wanted(name, index, self.keyed.get(name))

    def _unknown(self, name: str, place: str, files: Mapping[str, Columns]) -> InputError:
        known = {*self._system.declared, *(header for columns in files.values() for header in columns.names)}
        headers = " or ".join(dict.fromkeys(columns.table.header_place for columns in files.values()))
        where = f"it is not a column of {headers}" if files else "the motion lists no inputs"
        return InputError(
            f"{place}: unknown name {name!r}: the model does not declare it, and {where}; "
            f"{suggest(name, sorted(known - {name}))}{if_garbled(*known)}"
        )

    def _refuse_double_meanings(self, part: Part, columns: Columns) -> None:
        """A name in a formula may also be a column only if a sensor reads that column."""
        system, declared = self._system, self._system.declared
        readings = {stem(column) for sensor in self._sensors_of(columns) for column in sensor.equations}
        for name, place in part.uses.items():
            in_scope = name in declared and (name != "dt" or part is system.motion)
            if in_scope and name in map(stem, columns.names) and name not in readings:
                raise InputError(
                    f"{place}: {name!r} is {declared[name]} and also a column of "
                    f"{columns.table.header_place}; "
                    f'rename one, as with columns = {{ logged_{name} = "{name}" }} under [files]'
                )

    def _sensors_of(self, columns: Columns) -> list[Part]:
        """The sensors that read this table."""
        system, file = self._system, columns.file
        return [
            part
            for name, part in system.sensors.items()
            if columns.table is self.sources.arrays
            or system.files[name].place == file.place
            or (file.path and (file.path, file.topic) == (system.files[name].path, system.files[name].topic))
        ]

    def _curve(self, curve: NamedCurve) -> Curve:
        system, ((owner, x), (other, y)) = self._system, (name.split(".", 1) for name in curve)
        place = next((part.uses[curve.xs] for part in system.parts if curve.xs in part.uses), "the model")
        if owner != other or system.tables.get(owner, "") is not None:
            raise InputError(f"{place}: interp needs two columns of one table in [tables] that has no key")
        columns = self.sources.open(owner, [x, y])
        lines, values, _ = columns.whole([columns.require(x, place), columns.require(y, place)])
        if (empty := np.isnan(values).any(axis=(1, 2))).any():
            raise InputError(f"{columns.table.label} {lines[empty][0]}: a curve needs a number in every cell")
        if (values[..., 0] != values[..., 1]).any():
            raise InputError(f"{columns.table.name}: a curve needs float64, as it cannot be widened further")
        try:
            return Curve.through(*values[..., 0].T)
        except InputError as error:
            raise InputError(f"{columns.table.name}: {error}") from None
