"""Find each of a model's files in a log: a folder, a single file, or a dict of arrays and tables."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from uvar.errors import InputError, suggest
from uvar.files.array_table import ArrayTable, column_names
from uvar.files.columns import Columns
from uvar.files.csv_table import CsvTable
from uvar.files.tables import Table
from uvar.models.entries import File
from uvar.models.system import System

LogSource = str | os.PathLike[str] | Mapping[str, Any]


class Sources:
    def __init__(self, system: System, log: LogSource) -> None:
        self._system = system
        self._root = Path(log) if isinstance(log, str | os.PathLike) else None
        if not _is_table(log):
            many = "; track_many takes several" * isinstance(log, list | tuple)
            raise InputError(f"a log is a path or a dict of arrays, not a {type(log).__name__}{many}")
        if self._root and not os.path.exists(self._root):
            raise InputError(f"{log}: there is no such file or folder")
        given = _by_name(log)
        self._tables = {name: value for name, value in given.items() if _is_table(value)}
        plain = {name: value for name, value in given.items() if name not in self._tables}
        self.arrays = ArrayTable("the log", plain) if plain else None  # they are one table for all files
        self.paths = [Path(system.path)] if system.path else []  # every file that the run reads

    @property
    def in_memory(self) -> bool:
        return self._root is None

    def open(self, name: str, expected: Sequence[str], given: Any = None) -> Columns:
        """`expected` columns help to find the header. A table that is `given` is not looked for."""
        file, table = self._file(name), self._tables.get(name) if given is None else given
        opened: Table
        if table is None and self.arrays and name not in self._system.tables:
            opened = self.arrays
        elif table is None or isinstance(table, str | os.PathLike):
            self.paths.append(self._find(name) if table is None else Path(table))
            opened = CsvTable(self.paths[-1], [file.time, *expected, *file.columns.values()])
        elif _is_table(table):
            opened = ArrayTable(name, _by_name(table))
        else:
            raise InputError(f"{name} is a path or a dict of arrays, not a {type(table).__name__}")
        return Columns(opened, file, self._system.vocabulary)

    def _file(self, name: str) -> File:
        return self._system.files.get(name, File())

    def _relative(self, name: str) -> str:
        return self._file(name).path or f"{name}.csv"

    def _find(self, name: str) -> Path:
        system, root, is_table = self._system, self._root, name in self._system.tables
        if root and not root.is_dir() and not is_table:
            needed = sorted({*map(self._relative, [*system.inputs, *system.sensors])})
            if len(needed) > 1:
                raise InputError(f"{root}: the model reads {' and '.join(needed)}, so give their folder")
            return root
        folders = [root if root.is_dir() else root.parent] if root else []
        folders += [Path(system.path).parent] if system.path and is_table else []
        for folder in folders:
            if path := _in_any_case(folder / self._relative(name)):
                return path
        if root is None:
            raise InputError(f"the log has no table {name!r}; {suggest(name, map(str, self._tables))}")
        raise InputError(
            f"{folders[0] / self._relative(name)}: there is no such file, and the model needs it for {name!r}"
        )


def _in_any_case(path: Path) -> Path | None:
    if os.path.exists(path):
        return path
    others = path.parent.glob("*") if os.path.isdir(path.parent) else ()
    alike = [other for other in others if other.name.casefold() == path.name.casefold()]
    return alike[0] if len(alike) == 1 else None


def _by_name(table: Any) -> dict[str, Any]:
    return {name: table[name] for name in column_names(table)}


def _is_table(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | Mapping) or bool(column_names(value))
