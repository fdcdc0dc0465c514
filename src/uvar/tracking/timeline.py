"""Merge a log's files into blocks of steps: one step for each distinct time stamp."""

from collections.abc import Iterator

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.errors import InputError
from uvar.models.system import System
from uvar.tracking import stamps as times
from uvar.tracking.blocks import Block, motion_columns
from uvar.tracking.inputs import HeldInput
from uvar.tracking.rows import Rows, Skipped, Stream, in_step, no_rows
from uvar.tracking.stamps import Stamps

EARLY = "came before every input had a value"


def check_period(period: float, start: Stamps, stop: Stamps) -> None:
    """Steps must last a model's period, but for the rounding of stamps that were floating-point numbers."""
    gaps, ends = times.gaps(start, stop)[:, 0], times.seconds(stop)
    for k in np.flatnonzero(np.abs(gaps - period) > 1e-6 * period + 2 * np.spacing(np.abs(ends)))[:1]:
        raise InputError(
            f"the model's dt is {period:g} s, but the step to time {ends[k]} lasts {gaps[k]:.9g} s; give "
            "every step a row, empty if it has no reading, or leave the times out to take one step a row"
        )


class Timeline:
    def __init__(self, system: System, inputs: list[Stream], sensors: list[Stream], skipped: Skipped) -> None:
        self._system, self._inputs, self._sensors, self._skipped = system, inputs, sensors, skipped
        self._held = [HeldInput(system, stream) for stream in inputs]
        self._columns = motion_columns(system)
        self._previous: complex | None = None

    def __iter__(self) -> Iterator[Block]:
        for parts in in_step([*self._inputs, *self._sensors]):
            stamps = parts[0].stamps
            if others := [rows.stamps for rows in parts[1:] if not _same(rows.stamps, stamps)]:
                stamps = np.sort(np.concatenate([stamps, *others]), kind="stable")
            if not (is_new := stamps[1:] != stamps[:-1]).all():
                stamps = stamps[np.append(True, is_new)]
            for held, rows in zip(self._held, parts, strict=False):
                held.receive(rows)
            readings = parts[len(self._inputs) :]
            if self._previous is None:
                stamps, readings = self._from_start(stamps, readings)
            if len(stamps):
                yield Block(stamps, self._motion(stamps), *self._readings(stamps, readings))
        if self._previous is None:
            waiting = [h.stream.label.rpartition(",")[0] for h in self._held if not h.has_begun]
            cause = f"{waiting[0]} never gives every input a value" if waiting else "the log has no rows"
            raise InputError(f"there is nothing to track: {cause}")

    def unread(self, stamps: Stamps) -> Block:
        """More steps after the last, with no rows."""
        return Block(stamps, self._motion(stamps), *self._readings(stamps, [*map(no_rows, self._sensors)]))

    def _from_start(self, stamps: Stamps, readings: list[Rows]) -> tuple[Stamps, list[Rows]]:
        """Tracking starts once every input has a value."""
        for some in (stamps[:100], stamps):  # it is nearly always among the first
            ready = np.all([np.ones(len(some), bool), *(held.is_known(some) for held in self._held)], axis=0)
            if ready.any():
                break
        stamps = stamps[np.argmax(ready) if ready.any() else len(stamps) :]
        unused = {held.stream.label: held.forget_before(stamps[:1]) for held in self._held}
        for label, lines in unused.items():
            if all(label != stream.label for stream in self._sensors):  # or its rows would count twice
                self._skipped.note(label, EARLY, lines)
        kept = []
        for stream, rows in zip(self._sensors, readings, strict=True):
            early = np.searchsorted(rows.stamps, stamps[0]) if len(stamps) else len(rows.stamps)
            self._skipped.note(stream.label, EARLY, rows.lines[:early])
            kept.append(rows.take(slice(early, None)))
        return stamps, kept

    def _motion(self, stamps: Stamps) -> Floats:
        moving = slice(int(self._previous is None), None)
        start, stop = np.append(self._previous or 0, stamps[:-1])[moving], stamps[moving]
        if self._system.period and any(stream.is_timed for stream in (*self._inputs, *self._sensors)):
            check_period(self._system.period, start, stop)
        inputs = np.full((len(stamps), len(self._columns), 2), np.nan)
        inputs[moving, 0, 0], inputs[moving, 0, 1] = times.gaps(start, stop).T
        for held in self._held:
            inputs[moving, [self._columns.index(name) for name in held.stream.columns]] = held.over(
                start, stop
            )
        self._previous = stamps[-1]
        return inputs

    def _readings(self, stamps: Stamps, readings: list[Rows]) -> tuple[Ints, Ints, Ints, Floats]:
        if len(readings) == 1 and _same(readings[0].stamps, stamps):  # one row a step, so nothing moves
            _, lines, known = readings[0]
            return np.arange(len(lines) + 1), np.zeros_like(lines), lines, known
        sizes = [len(rows.lines) for rows in readings]
        known = np.zeros((sum(sizes), max((len(s.columns) for s in self._sensors), default=0), 2))
        steps, lines = np.zeros((2, sum(sizes)), dtype=np.int64)
        for rows, end in zip(readings, np.cumsum(sizes), strict=True):
            here = slice(end - len(rows.lines), end)
            known[here, : rows.values.shape[1]] = rows.values
            steps[here], lines[here] = np.searchsorted(stamps, rows.stamps), rows.lines
        order = np.argsort(steps, kind="stable") if len(readings) > 1 else slice(None)
        first = np.append(0, np.cumsum(np.bincount(steps, minlength=len(stamps))))
        return first, np.repeat(np.arange(len(sizes)), sizes)[order], lines[order], known[order]


def _same(a: Stamps, b: Stamps) -> bool:
    return len(a) == len(b) and bool((a == b).all())
