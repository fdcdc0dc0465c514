"""A quicker way for rows that come in order, for an engine whose step is quicker than making a block."""

import bisect
import functools
import math
import struct
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from uvar.tracking import stamps as times
from uvar.tracking.beliefs import BeliefTracker
from uvar.tracking.blocks import Block
from uvar.tracking.live.journal import Journal, Row, Stamp
from uvar.tracking.live.replay import Replay
from uvar.tracking.tracker import PROBABLE

SPACING = 256  # steps between checkpoints, which is about as many as a late row must run again


class Shortcut(Replay):
    """One block is rewritten in place, for the engine's `stepper`. Anything unusual goes the long way."""

    def __init__(self, tracker: BeliefTracker, journal: Journal, window: float, width: int) -> None:
        super().__init__(tracker, journal, window, width)
        self._inputs, values = len(journal.inputs), len(journal.columns)
        ends, first, sensor = np.zeros(2, complex), np.zeros(2, np.int64), np.zeros(1, np.int64)
        motion, known = np.zeros((1, 1 + values, 2)), np.zeros((1, max(journal.widths, default=0), 2))
        block = Block(ends[1:], motion, first, sensor, np.zeros(1, np.int64), known)
        self.step: Callable[[], bool] | None = tracker.engine.stepper(block, self.values[None])  # type: ignore[attr-defined]
        self.write_gap = times.gap_writer(ends, motion[0, :1]) if journal.uses_dt else None
        self.ends, self.known, self._first, self._sensor = ends, known, first.data, sensor.data
        self._motion: Any = motion.reshape(-1).data
        self._put_ends, self._put_inputs = writer(ends), writer(motion[0, 1:])
        self._put_known = [writer(known[0, :count]) for count in journal.widths]
        self._due, self._set_for = SPACING, -1  # the count at the next checkpoint, and the block's sensor

    def take(self, row: Row) -> bool:
        stamp, source, _, values = row
        place, step = self.place, self.step
        if self.status != PROBABLE or step is None:
            return False
        sensor = source - self._inputs
        # It may raise, so it comes before any checkpoint.
        held = self.journal.hold(place, row) if sensor < 0 and stamp >= place.stamp else None
        if is_new := stamp > place.stamp:
            if self._inputs:
                self._put_inputs(*self.journal.over(place, stamp))
            if self.write_gap:
                self._put_ends(*place.stamp, *stamp)
                self.write_gap()
            else:
                self._motion[0] = 1.0
            if place.count >= self._due:
                self.mark()
        elif stamp == place.stamp and (sensor < 0 or row > self.rows[-1]):
            self._motion[0] = math.nan
        else:
            return False
        if sensor < 0:
            self._first[1], self._set_for = 0, sensor
        else:
            if sensor != self._set_for:
                self._first[1], self._sensor[0], self._set_for = 1, sensor, sensor
            self._put_known[sensor](*values)
        is_done = False
        try:
            is_done = step()
        finally:  # after an interrupt too
            if not is_done:
                self.rewind()
        if not is_done:
            return False
        if is_new:
            self.newest = place.stamp = stamp
            place.count += 1
        if held:
            place.held[source] = held
            bisect.insort(self.rows, row)
        else:
            self.rows.append(row)
        return True

    def ready(self) -> int:
        """Set the block for a row of the first sensor at a new stamp. Returns how many may `step`, or -1."""
        if self.status != PROBABLE:
            return -1
        self._first[1], self._sensor[0], self._set_for, self._motion[0] = 1, 0, 0, 1.0
        self._put_ends(0.0, 0.0, *self.place.stamp)
        return min(self._due - self.place.count, SPACING)

    def advance(self, stamp: Stamp, steps: int) -> None:
        """Past some such steps. Their rows must `extend` it before anything but a `mark`."""
        self.newest = self.place.stamp = stamp
        self.place.count += steps

    def extend(self, rows: Iterable[Row]) -> None:
        self.rows += rows
        self._drop_rows()

    def mark(self) -> None:
        """Keep a checkpoint. The next row must make a new step, or else `rewind`."""
        self._keep_checkpoint()
        self._due = self.place.count + SPACING


def writer(array: Any) -> Callable[..., None]:
    """Fills an array from doubles, in less time than NumPy takes to index it."""
    return functools.partial(struct.Struct(f"{array.nbytes // 8}d").pack_into, array.data, 0)
