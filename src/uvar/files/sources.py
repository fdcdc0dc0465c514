"""Find each of a model's files in a log: a folder, a file, a bag, a frame, or a dict of those."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from uvar.errors import InputError, suggest
from uvar.files.array_table import ArrayTable
from uvar.files.bags.bag import Bag, find_bag, is_bag
from uvar.files.bags.clock import RECEIVED
from uvar.files.bags.topic_table import TopicTable
from uvar.files.columns import Columns
from uvar.files.csv_table import CsvTable
from uvar.files.decoding import ZIPPED
from uvar.files.frames import by_name, column_names
from uvar.files.parquet_table import ParquetTable
from uvar.files.poses import pose_names
from uvar.files.tables import Table
from uvar.files.tum_table import TumTable, is_tum
from uvar.files.workbook import WORKBOOKS, is_workbook, sheet_names
from uvar.models.entries import File
from uvar.models.system import System

LogSource = str | os.PathLike[str] | Mapping[str, Any]
_SUFFIXES = (".csv", ".parquet", *(f".csv{z}" for z in ZIPPED), ".tsv", ".tsv.gz", *WORKBOOKS, ".txt", ".dat")


class Sources:
    def __init__(self, system: System, log: LogSource) -> None:
        self._system = system
        self._root = Path(log) if isinstance(log, str | os.PathLike) else None
        if not _is_table(log):
            many = "; track_many takes several" * isinstance(log, list | tuple)
            raise InputError(f"a log is a path or a dict of arrays, not a {type(log).__name__}{many}")
        if self._root and not os.path.exists(self._root):
            raise InputError(f"{log}: there is no such file or folder")
        given = by_name(log)
        self._tables = {
            k: value for k, value in given.items() if isinstance(log, Mapping) and _is_table(value)
        }
        plain = {name: value for name, value in given.items() if name not in self._tables}
        self.arrays = ArrayTable("the log", plain) if plain else None  # they are one table for all files
        self.paths = [Path(p) for p in (system.path, *system.map_paths) if p]  # every file that the run reads
        self._bags: dict[str, Bag] = {}

    @property
    def in_memory(self) -> bool:
        return self._root is None

    def open(
        self, name: str, expected: Sequence[str], given: Any = None, pose: Mapping[str, str] | None = None
    ) -> Columns:
        """`expected` columns help to find the header. A table that is `given` is not looked for."""
        system, file, table = (
            self._system,
            self._file(name),
            self._tables.get(name) if given is None else given,
        )
        pose = pose_names(system.names, system.angles, pose) if name == "truth" else {}
        opened: Table
        if table is None and self.arrays and name not in system.tables:
            opened = self.arrays
        elif table is None or isinstance(table, str | os.PathLike):
            path = None if table is None else Path(table)
            if path and self._is_topic(path):
                file, path = dataclasses.replace(file, topic=path.as_posix()), None
            if bag := self._bag(name, file, path):
                file = dataclasses.replace(file, stamp=RECEIVED) if name in system.tables else file
                opened = TopicTable(bag, file, expected, pose, name in system.inputs)
                return Columns(opened, file, system.vocabulary)
            self.paths.append(path or self._find(name))
            opened, file = _open_file(self.paths[-1], name, file, expected, pose, bool(system.chain))
        elif _is_table(table):
            opened = ArrayTable(name, by_name(table))
        else:
            raise InputError(f"{name} is a path or a dict of arrays, not a {type(table).__name__}")
        return Columns(opened, _as_exported(file, opened), system.vocabulary)

    def _file(self, name: str) -> File:
        return self._system.files.get(name, File())

    def _is_topic(self, path: Path) -> bool:
        """Whether a path such as /ground_truth is meant for a topic of the log."""
        is_file = path.suffix or os.path.isfile(path) or is_bag(path)
        return not is_file and bool(self._root and find_bag(self._root))

    def _bag(self, name: str, file: File, path: Path | None) -> Bag | None:
        """The bag to read `name` from, if any."""
        if path is None and file.topic and self._root:
            path = self._find(name) if file.path else self._root
        if path is None or not os.path.exists(path) or not (file.topic or is_bag(path)):
            return None
        if not (parts := find_bag(path)):
            return None
        if (key := os.path.realpath(parts[0])) not in self._bags:
            self._bags[key] = Bag(parts)
            self.paths += self._bags[key].paths
        if not file.topic:
            raise InputError(
                f"{path}: the model does not say which topic is {name!r}; under [files.{name}], "
                f'write topic = "..." with one of these: {self._bags[key].topics()}'
            )
        return self._bags[key]

    def _relative(self, name: str) -> str:
        return self._file(name).path or f"{name}.csv"

    def _find(self, name: str) -> Path:
        system, root, is_table = self._system, self._root, name in self._system.tables
        file, relative, beside_bag = self._file(name), self._relative(name), bool(root and is_bag(root))
        if root and is_workbook(root) and name.casefold() in map(str.casefold, sheet_names(root)):
            return root
        if root and not root.is_dir() and not is_table and not beside_bag:
            needed = sorted({*map(self._relative, [*system.inputs, *system.sensors])})
            if len(needed) > 1:
                nor = f", or name a sheet {name!r}" * is_workbook(root)
                raise InputError(f"{root}: the model reads {' and '.join(needed)}, so give their folder{nor}")
            return root
        folders = [root] if root and root.is_dir() else []
        folders += [root.parent] if root and (beside_bag or not folders) else []
        folders += [Path(system.path).parent] if system.path and is_table else []
        for folder in folders:
            for own in file_names(name, file):
                if path := in_any_case(folder / own):
                    return path
        if root is None:
            raise InputError(f"the log has no table {name!r}; {suggest(name, map(str, self._tables))}")
        if beside_bag and not (is_table or file.path):
            self._bag(name, file, root)  # which lists the topics
        nor = f", nor a bag with the topic {file.topic}" * bool(file.topic and not file.path)
        raise InputError(
            f"{folders[0] / relative}: there is no such file{nor}, and the model needs it for {name!r}"
        )


def _open_file(
    path: Path, name: str, file: File, expected: Sequence[str], pose: Mapping[str, str], has_labels: bool
) -> tuple[Table, File]:
    if is_tum(path, file.time):
        return TumTable(path, pose), file
    headers = [
        file.time,
        *expected,
        *file.columns.values(),
        *file.fields.values(),
        *filter(None, [file.stamp]),
    ]
    if path.suffix.casefold() in (".parquet", ".pq"):
        return ParquetTable(path, headers), file
    table = CsvTable(path, headers, file, name, has_labels)
    return table, table.file


def file_names(name: str, file: File) -> list[str]:
    """In order of choice."""
    return [file.path] if file.path else [name + end for end in _SUFFIXES]


def in_any_case(path: Path) -> Path | None:
    if os.path.exists(path):
        return path
    others = path.parent.glob("*") if os.path.isdir(path.parent) else ()
    alike = [other for other in others if other.name.casefold() == path.name.casefold()]
    return alike[0] if len(alike) == 1 else None


def _as_exported(file: File, table: Table) -> File:
    """A topic's entry, for another table. Its headers may be the topic's fields, or the model's names."""
    columns = {name: text for name, text in file.fields.items() if text in table.headers}
    time = file.stamp if file.stamp in table.headers else file.time
    return dataclasses.replace(file, time=time, columns={**file.columns, **columns})


def _is_table(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | Mapping) or bool(column_names(value))
