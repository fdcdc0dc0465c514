"""Find each of a model's files in a log: a folder, a single file, or a dict of arrays and tables."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from uvar.errors import InputError
from uvar.files.columns import Columns
from uvar.files.tables import ArrayTable, CsvTable
from uvar.models.entries import File
from uvar.models.system import System

LogSource = str | os.PathLike[str] | Mapping[str, Any]


class Sources:
    def __init__(self, system: System, log: LogSource) -> None:
        self._system, self._log = system, log
        self.paths = [Path(system.path)] if system.path else []  # every file that the run reads
        self.arrays: ArrayTable | None = None  # a dict's plain arrays, which are one table for all files
        if isinstance(log, Mapping):
            self.arrays = ArrayTable(
                "the log", {key: value for key, value in log.items() if not _is_file(value)}
            )
        elif not isinstance(log, str | os.PathLike):
            raise InputError(f"a log is a path or a dict of arrays, not a {type(log).__name__}")
        elif not os.path.exists(log):
            raise InputError(f"{log}: there is no such file or folder")

    def open(self, name: str, expected: Sequence[str], given: Any = None) -> Columns:
        """`expected` columns help to find the header."""
        file = self._system.files.get(name, File())
        if given is None and isinstance(self._log, Mapping):
            given = self._log.get(name)
            if not _is_file(given) and self.arrays and name not in self._system.tables:
                return Columns(self.arrays, file)
        if _is_file(given) and not isinstance(given, str | os.PathLike):
            return Columns(ArrayTable(name, {key: given[key] for key in _keys(given)}), file)
        self.paths.append(Path(given) if _is_file(given) else self._find(name, file))
        return Columns(CsvTable(self.paths[-1], [file.time, *expected, *file.columns.values()]), file)

    def _find(self, name: str, file: File) -> Path:
        system, relative = self._system, file.path or f"{name}.csv"
        folders = [Path(system.path).parent] if system.path and name in system.tables else []
        if not isinstance(self._log, Mapping):
            root = Path(self._log)
            if not root.is_dir() and name not in system.tables:
                if len(streams := {*system.inputs, *system.sensors}) > 1:
                    raise InputError(
                        f"{root}: the model reads {' and '.join(sorted(streams))}, so give their folder"
                    )
                return root
            folders.insert(0, root if root.is_dir() else root.parent)
        for path in (folder / relative for folder in folders):
            alike = [
                other for other in path.parent.glob("*") if other.name.casefold() == path.name.casefold()
            ]
            if os.path.exists(path) or len(alike) == 1:
                return path if os.path.exists(path) else alike[0]
        if isinstance(self._log, Mapping):
            raise InputError(f"the log has no table {name!r}; give it as a dict of columns")
        raise InputError(
            f"{folders[0] / relative}: there is no such file, and the model needs it for {name!r}"
        )


def _keys(value: Any) -> Sequence[str]:
    if isinstance(value, np.ndarray):
        return value.dtype.names or ()
    return [*value.keys()] if hasattr(value, "keys") and getattr(value, "ndim", 2) > 1 else ()


def _is_file(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | Mapping) or bool(_keys(value))
