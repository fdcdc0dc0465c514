"""Read one file of a log as rows in order of time."""

import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from uvar.compiled import Ints
from uvar.errors import InputError
from uvar.files.cells import CellReader
from uvar.files.columns import Columns, KeyedTable
from uvar.files.labels import places
from uvar.files.tables import Chunk
from uvar.files.time_cells import LOCAL, OF_DAY, TimeReader
from uvar.tracking import stamps as times
from uvar.tracking.rows import Rows, Skipped, Stream
from uvar.tracking.stamps import Stamps


class Wanted(NamedTuple):
    """One of a stream's values: a column of its file, or of the table row that this column names."""

    name: str
    column: int
    table: KeyedTable | None = None
    labels: Sequence[Hashable] = ()  # if there are any, the value is the cell's place among them


@dataclass
class Notes:
    """What reading has found out about a whole log."""

    skipped: Skipped = field(default_factory=Skipped)
    clocks: dict[str, str] = field(default_factory=dict)  # each way of telling time, and a file that uses it
    end: float = -np.inf  # the last time, in seconds

    def check_clock(self, clock: str, file: str) -> None:
        self.clocks.setdefault(clock, file)
        if len(self.clocks) > 1 and {LOCAL, OF_DAY, "row numbers"} & self.clocks.keys():
            listed = ", but ".join(f"{name} has {kind}" for kind, name in self.clocks.items())
            raise InputError(f"the files' times cannot be lined up: {listed}")


class RowReader:
    """With no `time` column, a row's number is its time.

    A sensor's `needs` list, for each reading, the values that its formula uses. An input has none, and
    there a row that cannot be placed in time is an error.
    """

    def __init__(
        self,
        columns: Columns,
        time: int | None,
        wanted: list[Wanted],
        needs: list[list[int]] | None,
        notes: Notes,
    ) -> None:
        self._table, self._cells = columns.table, CellReader(columns.table, columns.file.decimal)
        self._times = TimeReader(self._table, columns.file, "" if time is None else self._table.headers[time])
        self._time, self._wanted, self._needs, self._notes = time, wanted, needs, notes
        self._count, self._joins = 0, list[int]()

    def stream(self, name: str) -> Stream:
        columns = [want.name for want in self._wanted]
        return Stream(name, self._table.label, columns, self._in_order(), self._time is not None)

    def _in_order(self) -> Iterator[Rows]:
        """A long file is read twice: first to see if it is sorted, as it can then stream through."""
        chunks = self._table.chunks()
        head = [*itertools.islice(chunks, 2)]
        rows = map(self._rows, itertools.chain(head, chunks))
        if len(head) > 1 and (self._time is None or self._is_sorted(map(self._stamps, self._table.chunks()))):
            yield from rows
        elif head:
            whole = Rows.join([*rows])
            if not self._is_sorted([whole.stamps]):
                self._refuse_restart(whole)
                whole = whole.take(np.argsort(whole.stamps, kind="stable"))
                self._note_end(whole.stamps)
            yield whole

    def _is_sorted(self, chunks: Iterable[Stamps]) -> bool:
        """If so, it also notes the last time."""
        last = np.zeros(0, dtype=complex)
        for stamps in chunks:
            last = np.append(last[-1:], stamps[~np.isnan(stamps)])
            if (last[1:] < last[:-1]).any():
                return False
        self._note_end(last)
        return True

    def _refuse_restart(self, rows: Rows) -> None:
        """Sorting would mix two runs that were joined. Parts that do not overlap may come in any order."""
        parts = [np.sort(own) for own in np.split(rows.stamps, rows.lines.searchsorted(self._joins))]
        spans = [(own[0], own[-1]) for own in parts if len(own)]
        if spans and not self._is_sorted([np.array(spans)[np.argsort(np.array(spans)[:, 0])].ravel()]):
            raise InputError(
                f"{self._table.label} {self._joins[0]}: the header is repeated, and the times of the parts "
                "overlap, as if the clock began again; track each part on its own"
            )

    def _note_end(self, stamps: Stamps) -> None:
        self._notes.end = max([self._notes.end, *times.seconds(stamps[-1:])])

    def _stamps(self, chunk: Chunk) -> Stamps:
        if self._time is None:
            self._count += len(chunk.lines)
            return np.arange(1e3 * (self._count - len(chunk.lines)), 1e3 * self._count, 1e3).astype(complex)
        return self._times.stamps(chunk.columns[self._time], chunk.lines)

    def _rows(self, chunk: Chunk) -> Rows:
        table, stamps = self._table, self._stamps(chunk)
        self._joins += chunk.joins
        if clock := "row numbers" if self._time is None else self._times.clock:
            self._notes.check_clock(clock, table.name)
        values = np.empty((len(stamps), len(self._wanted), 2))
        for k, (_, index, keyed, labels) in enumerate(self._wanted):
            if keyed:
                found = keyed.look_up(chunk.columns[index], table.label, chunk.lines)
            elif labels:
                found = places(labels, table, index, chunk, self._cells)[:, None]
            else:
                found = self._cells.numbers(chunk.columns[index], table.headers[index], chunk.lines)
            values[:, k, 0], values[:, k, 1] = found[:, 0], found[:, -1]  # NumPy is slow along a short axis
        rows = Rows(stamps, chunk.lines, values)
        self._skip(chunk.broken, "had too few cells")
        if (timeless := np.isnan(stamps)).any():
            self._skip(chunk.lines[timeless & ~np.isnan(values).all(axis=(1, 2))], "had no time")
            rows = rows.take(np.flatnonzero(~timeless))
        if self._needs and (absent := np.isnan(rows.values[:, :, 0].T, order="C")).any():
            # A reading whose formula lacks a value is as good as missing.
            unread = absent[: len(self._needs)]
            lost = np.stack([absent[need].any(axis=0) for need in self._needs]) & ~unread
            if lost.any():
                rows.values[:, : len(unread)][lost.T] = np.nan
                self._skip(rows.lines[lost.any(axis=0)], "had an empty cell that a formula needs")
            self._skip(rows.lines.compress(unread.all(axis=0)), "had no reading")
        return rows

    def _skip(self, lines: Sequence[int] | Ints, reason: str) -> None:
        if self._needs is None and len(lines):
            raise InputError(
                f"{self._table.label} {lines[0]}: the row {reason}, and inputs are never guessed"
            )
        self._notes.skipped.note(self._table.label, reason, lines)
