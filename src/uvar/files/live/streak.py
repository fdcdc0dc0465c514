"""The quickest way in, for a `Shortcut` with one sensor and no input, whose rows each make a step.

Keeping a row for a replay takes Python longer than the step does, so a kernel keeps them, until `settle`.
"""

import itertools
import math
from collections import deque
from typing import Any

import numpy as np

from uvar.compiled import Floats, Ints, bound, kernel
from uvar.files.live.clock import ROW_NUMBERS, float_stamp, read_time
from uvar.files.live.intake import Intake
from uvar.tracking.ahead import RECENT
from uvar.tracking.live.shortcut import SPACING, Shortcut, writer

_COUNT, _ROOM, _LINE = range(3)  # the rows that are kept, the most that may be, and the first one's line
_KEPT, _FULL, _UNUSUAL = range(3)
_NUMBERED, _SECONDS = -math.inf, math.inf  # in place of a stamp's second part, if it is yet to be worked out


class Streak:
    def __init__(self, intake: Intake, replay: Shortcut, period: float) -> None:
        self._intake, self._replay, self._step, self._write_gap = (
            intake,
            replay,
            replay.step,
            replay.write_gap,
        )
        known, self._is_open = replay.known.reshape(-1), False
        given, tally = np.zeros(2 + len(known) // 2), np.zeros(3, np.int64)
        self._kept, self._tally, self._put = (
            np.zeros((2 + len(known), SPACING + 1)),
            tally.data,
            writer(given),
        )
        self._keep = bound(_keep, given, replay.ends.view(float), known, self._kept, tally, period)
        self._batches = deque[tuple[int, Floats]]()  # each with its first line

    def add(self, name: str, row: Any = None, time: Any = None) -> bool:
        if self._is_open and name == (feed := self._feed).name and (values := feed.doubles(row)):
            put, keep, step = self._put, self._keep, self._step
            if isinstance(time, self._usual):
                put(time or 0.0, self._mark, *values)
            else:
                put(*self._stamp(time), *values)
            try:
                if (outcome := keep()) == _KEPT:
                    if self._write_gap:
                        self._write_gap()
                    if step():  # type: ignore[misc]
                        return True
                    self._tally[_COUNT] -= 1
                    self._undo()
                elif outcome == _FULL:
                    self._next_batch()
                    return self.add(name, row, time)
            except BaseException:  # an interrupt
                self._undo()
                raise
        self.settle()
        is_used = self._intake.add(name, row, time)
        self._open(name)
        return is_used

    def settle(self) -> None:
        """Give the replay its rows, and bring its place up to date. Its values always are."""
        self._is_open = False
        self._end_batch()
        while self._batches:
            line, batch = self._batches.popleft()
            whole, rest, *values = batch.tolist()
            stamps, known = zip(whole, rest, strict=True), zip(*values, strict=True)
            self._replay.extend(zip(stamps, itertools.repeat(0), itertools.count(line), known))

    def _end_batch(self) -> None:
        if count := self._tally[_COUNT]:
            self._batches.append((self._feed.count, self._kept[:, :count].copy()))
            self._replay.advance(tuple(self._kept[:2, count - 1].tolist()), count)
            self._feed.count, self._tally[_COUNT] = self._feed.count + count, 0

    def _next_batch(self) -> None:
        self._end_batch()
        self._replay.mark()
        needed = self._replay.place.count - self._replay.checkpoints[0].place.count + RECENT
        while len(self._batches) > 1 and self._batches[1][0] <= self._feed.count - needed:
            self._batches.popleft()
        self._open(self._feed.name)

    def _undo(self) -> None:
        self.settle()
        self._replay.rewind()

    def _open(self, name: str) -> None:
        self._feed = feed = self._intake.feeds[name]
        if (room := self._replay.ready()) >= 0:
            self._tally[_ROOM], self._tally[_LINE], self._is_open = room, feed.count, True
            is_numbered = feed.clock == ROW_NUMBERS
            is_in_seconds = feed.clock == "numbers" and not feed.file.unit
            self._usual: Any = type(None) if is_numbered else float if is_in_seconds else ()
            self._mark = _NUMBERED if is_numbered else _SECONDS

    def _stamp(self, time: Any) -> tuple[float, float]:
        """NaN if it is not on the clock of the rows before."""
        feed = self._feed
        if time is not None:
            stamp, clock = read_time(time, feed.file, feed.name, feed.count + self._tally[_COUNT])
            if clock == feed.clock:
                return stamp
        return math.nan, 0.0


@kernel
def _keep(given: Floats, ends: Floats, known: Floats, kept: Floats, tally: Ints, period: float) -> int:
    """Move a stamp and its values into the block, and keep them. They must make a plain new step."""
    count, whole, rest = tally[_COUNT], given[0], given[1]
    if rest == _NUMBERED:
        whole, rest = 1e3 * (tally[_LINE] + count), 0.0
    elif rest == _SECONDS:
        whole, rest = float_stamp(whole)
    if not (whole > ends[2] or (whole == ends[2] and rest > ends[3])):
        return _UNUSUAL
    gap = (whole - ends[2]) * 1e-3 + (rest - ends[3]) * 1e-18
    # This is stricter than `check_period`, which has the last word.
    if period and given[1] != _NUMBERED and abs(gap - period) > 9e-7 * period + 2e-19 * abs(whole):
        return _UNUSUAL
    for k in range(len(known)):
        known[k] = kept[2 + k, count] = given[2 + k // 2]
        if not math.isfinite(known[k]):
            return _UNUSUAL
    if count == tally[_ROOM]:
        return _FULL
    ends[0], ends[1], ends[2], ends[3] = ends[2], ends[3], whole, rest
    kept[0, count], kept[1, count], tally[_COUNT] = whole, rest, count + 1
    return _KEPT
