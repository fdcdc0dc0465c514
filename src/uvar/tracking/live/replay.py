"""Run a tracker on rows as they come. A row that belongs earlier turns time back to a checkpoint."""

import bisect
import contextlib
import dataclasses
import itertools
import math
import operator
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.tracking import stamps as times
from uvar.tracking.ahead import RECENT
from uvar.tracking.beliefs import BeliefTracker
from uvar.tracking.live.journal import AFTER, BEFORE, Journal, Place, Row, Stamp, Step
from uvar.tracking.tracker import STEPS_A_CALL, Tracker

LISTED = 1000  # of the conflicts, and of the outliers; earlier ones are only counted
SPACING = 16  # steps between the checkpoints that are kept
CROWD = 4  # rows at one stamp, after which a belief tries each new one by itself
WAITING = -1  # the status before the first step
STAMP = operator.itemgetter(0)  # of a row


@dataclasses.dataclass(slots=True)
class Checkpoint:
    place: Place
    memory: dict[str, Any]  # the tracker's
    values: Floats
    findings: list[list[Any]]  # the tracker's latest
    unlisted: list[int]


class Replay:
    """`values` and `status` are of the newest stamp, unless it `is_behind`.

    `rows` are all those since the first of the `checkpoints`, which is older than the window.
    """

    def __init__(self, tracker: Tracker | BeliefTracker, journal: Journal, window: float, width: int) -> None:
        self.tracker, self.journal, self.place = tracker, journal, journal.beginning()
        self.values, self.status = np.tile([np.nan, -np.inf, np.inf], (width, 1)), WAITING
        self.rows: list[Row] = []
        self.earlier: deque[Stamp] = deque(maxlen=RECENT)  # the latest stamps of the rows that are gone
        self.newest, self.is_behind, self.unlisted = BEFORE, False, [0, 0]
        self.checkpoints = [self._checkpoint()]
        span = times.from_decimal(Decimal(str(window)))
        self._window = span.real, span.imag
        # A set engine refuses no row, so it can wait for all the rows of a stamp.
        self._can_wait = isinstance(tracker, Tracker)
        self._tried: list[Sequence[Row]] = []  # rows that the tracker has taken in only one at a time
        self.on_dropping: Callable[[Row], None] = lambda row: None  # one of those
        self._rehearse()

    def add(self, rows: Sequence[Row]) -> bool:
        """They share a stamp. False if that is too late. If this raises, nothing has changed."""
        stamp = rows[0][0]
        if self._try(rows):
            return True
        if stamp > self.newest or self._tried:
            self.catch_up()
        if stamp < self.newest and self.is_too_late(stamp):
            return False
        try:
            for row in rows:
                bisect.insort(self.rows, row)
            if stamp <= self.place.stamp:
                self.rewind(stamp)
            self.is_behind = True
            if not self._can_wait:
                self.catch_up()
            elif stamp != self.newest or rows[0][1] < len(self.place.held):
                self._pending()  # for its errors, which only a new step or an input can cause
        except BaseException:
            self.rows = [row for row in self.rows if row not in rows]
            self.rewind(stamp)
            raise
        self.newest = max(self.newest, stamp)
        return True

    def take(self, row: Row) -> bool:
        """A quicker `add`, which declines any row that is not simple. Here that is all of them."""
        return False

    def catch_up(self) -> None:
        while self._tried:
            self.rewind()
            try:
                self._run_pending()
                self._tried = []
            except InputError:
                last = self._tried.pop()
                self.rows = [row for row in self.rows if row not in last]
                self.on_dropping(last[0])
        if self.is_behind:
            self._run_pending()

    def _try(self, rows: Sequence[Row]) -> bool:
        """Accept readings that a belief can take on top of a crowded step, and leave the step for later.

        To run it again for each would take quadratic time.
        """
        place, (stamp, source, _, _) = self.place, rows[0]
        is_crowded = len(self.rows) >= CROWD and self.rows[-CROWD][0] == stamp == place.stamp == self.newest
        if self._can_wait or source < len(place.held) or not (is_crowded and place.has_started):
            return False
        self.is_behind = True
        try:
            self._run([self.journal.still(place, [*rows])])
        except BaseException as error:
            self.rewind()
            if isinstance(error, InputError):  # the whole step has the last word
                return False
            raise
        self._tried.append(rows)
        self.status = WAITING
        for row in rows:
            bisect.insort(self.rows, row)
        return True

    def _run_pending(self) -> None:
        steps = self._pending()
        # The last step is run by itself, as more rows are likely to join it.
        cuts = [*range(0, len(steps) - 1, SPACING), len(steps) - 1, len(steps)] if steps else []
        try:
            for start, stop in itertools.pairwise(cuts):
                self._keep_checkpoint()
                self._run(steps[start:stop])
        except BaseException:
            self.rewind()
            raise
        self.is_behind = False

    def rewind(self, stamp: Stamp = AFTER) -> None:
        """To the last checkpoint before a stamp, and before the newest, which more rows may yet join."""
        while len(self.checkpoints) > 1 and self.checkpoints[-1].place.stamp >= min(stamp, self.newest):
            self.checkpoints.pop()
        self.is_behind = True
        self._recall(self.checkpoints[-1])

    def recent(self) -> list[Stamp]:
        """Of the last steps, that set the usual spacing. As for `look_ahead`, it must have caught up."""
        stamps = [*self.earlier, *dict.fromkeys(map(STAMP, self.rows))]
        return stamps[-min(RECENT + 1, self.place.count - self.place.waited) :]

    def look_ahead(self, stamps: Iterable[Stamp]) -> tuple[Stamp, Floats, int, Any]:
        """The stamp, values, status, and set or distribution after some steps with no rows."""
        present, status, groups = self._checkpoint(), self.status, ((stamp, ()) for stamp in stamps)
        try:
            while steps := self.journal.steps(self.place, itertools.islice(groups, STEPS_A_CALL)):
                self._run(steps)
            return self.place.stamp, self.values.copy(), self.status, self.tracker.current()
        finally:
            self._recall(present)
            self.status = status

    def _rehearse(self) -> None:
        """Compile or load the kernels now, and not while a robot is moving."""
        place = dataclasses.replace(self.place, stamp=(0.0, 0.0), count=1)
        still = [self.journal.still(place, [])]
        if isinstance(self.tracker, Tracker):
            self.tracker.rehearse(self.journal.block(still))
            self.tracker.memory()
        with contextlib.suppress(InputError):  # the first readings may yet put that right
            self._run(still)
        self._recall(self.checkpoints[0])

    def is_too_late(self, stamp: Stamp) -> bool:
        carry, rest = divmod(self.newest[1] - stamp[1], 1e15)
        return (self.newest[0] - stamp[0] + carry, rest) > self._window

    def edge(self) -> int:
        """Which of the checkpoints is the last from before the window."""
        return (
            bisect.bisect(self.checkpoints, False, 1, key=lambda own: not self.is_too_late(own.place.stamp))
            - 1
        )

    def has_step(self, stamp: Stamp) -> bool:
        """As far back as is remembered."""
        after = self._first_after(stamp)
        return self.rows[after - 1][0] == stamp if after else stamp in self.earlier

    def _pending(self) -> list[Step]:
        rows = self.rows[self._first_after(self.place.stamp) :]
        return self.journal.steps(self.place, itertools.groupby(rows, STAMP))

    def _first_after(self, stamp: Stamp) -> int:
        return bisect.bisect(self.rows, (stamp, math.inf))

    def _run(self, steps: Sequence[Step]) -> None:
        if started := [step for step in steps if step.place.has_started]:
            *_, piece = self.tracker.run([self.journal.block(started)], lambda: sys.maxsize)
            self.values[:], self.status = piece.values[-1], int(piece.status[-1])
        self.place = steps[-1].place

    def _checkpoint(self) -> Checkpoint:
        findings = self.tracker.findings
        for k, found in enumerate(findings):
            if len(found) > LISTED:
                self.unlisted[k] += len(found) - LISTED
                del found[:-LISTED]
        own = [found.copy() for found in findings], self.unlisted.copy()
        return Checkpoint(self.place.copy(), self.tracker.memory(), self.values.copy(), *own)

    def _recall(self, checkpoint: Checkpoint) -> None:
        """The status is WAITING until a step is run."""
        self.tracker.recall(checkpoint.memory)
        for found, saved in zip(self.tracker.findings, checkpoint.findings, strict=True):
            found[:] = saved
        self.place, self.unlisted = checkpoint.place.copy(), checkpoint.unlisted.copy()
        self.values[:], self.status = checkpoint.values, WAITING

    def _keep_checkpoint(self) -> None:
        kept = self.checkpoints
        if kept[-1].place.stamp == self.place.stamp:
            return
        if len(kept) > 1 and kept[-1].place.count < kept[-2].place.count + SPACING:
            kept.pop()
        kept.append(self._checkpoint())
        self._prune()

    def _prune(self) -> None:
        del self.checkpoints[: self.edge()]
        self._drop_rows()

    def _drop_rows(self) -> None:
        if count := self._first_after(self.checkpoints[0].place.stamp):
            self.earlier += [stamp for stamp, _ in itertools.groupby(self.rows[:count], STAMP)]
            del self.rows[:count]
