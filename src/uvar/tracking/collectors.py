"""Run a tracker over a log, and show each piece to whatever keeps a part of it."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Flags, Floats
from uvar.errors import InputError
from uvar.models.system import System
from uvar.tracking import stamps as times
from uvar.tracking.beliefs import BeliefTracker
from uvar.tracking.blocks import Block
from uvar.tracking.loop import ESTIMATE, HI, LO
from uvar.tracking.result import OVERVIEW_ROWS, Gatherer, Pile, Track
from uvar.tracking.tracker import CONFLICT, STATUSES, Piece, Tracker
from uvar.tracking.truth import Judge


class Collector:
    def stride(self) -> int:
        """The most steps that the next piece may have. The tracker's set is that of a piece's last."""
        return sys.maxsize

    def see(self, piece: Piece, truth: Floats) -> None:
        """`truth` is [step, quantity], with no quantities if none was given."""
        raise NotImplementedError


def collect(
    tracker: Tracker | BeliefTracker,
    blocks: Iterable[Block],
    judge: Judge | None,
    collectors: Sequence[Collector],
) -> None:
    for piece in tracker.run(blocks, lambda: min(collector.stride() for collector in collectors)):
        truth = judge.see(piece) if judge else np.zeros((len(piece.stamps), 0))
        for collector in collectors:
            collector.see(piece, truth)


class Results(Collector):
    """The rows of a `Track`, which also go to `write` as they come."""

    def __init__(
        self,
        system: System,
        tracker: Tracker | BeliefTracker,
        every: float | None,
        keep: bool,
        overview: bool,
    ) -> None:
        self._system, self._tracker, self._keep = system, tracker, keep
        self._thinner = None if every is None else Thinner(every)
        self._rows = Gatherer(OVERVIEW_ROWS if overview else np.inf)
        self._shares = Gatherer(OVERVIEW_ROWS) if overview else Pile()
        self._steps, self._sets = 0, list[Any]()
        self.labels = system.chain.labels if system.chain else {}
        self.write: Callable[[Piece], None] | None = None

    def stride(self) -> int:
        return 1 if self._keep else sys.maxsize

    def see(self, piece: Piece, truth: Floats) -> None:
        self._steps += len(piece.stamps)
        kept = self._thinner(piece) if self._thinner else slice(None)
        piece = piece.take(kept)
        self._rows.add(piece, truth[kept])
        if self._system.chain and isinstance(self._tracker, BeliefTracker):
            self._shares.add(piece, self._tracker.probabilities()[kept])
        if self._keep and len(piece.stamps):
            self._sets.append(self._tracker.current())
        if self.write:
            self.write(piece)

    def track(self, judge: Judge | None, **fields: Any) -> Track:
        """`fields` are those that neither the tracker nor the judge knows."""
        system, tracker, (whole, truth) = self._system, self._tracker, self._rows.whole()
        if isinstance(tracker, BeliefTracker):
            fields |= {"kind": tracker.engine.kind, "log_likelihood": tracker.engine.log_likelihood}
        if chain := system.chain:
            fields |= {
                "states": chain.states,
                "probabilities": self._shares.whole()[1],
                "values": chain.values,
            }
        return Track(
            names=system.names,
            angles=np.array(system.angles),
            steps=self._steps,
            time=times.seconds(whole.stamps),
            estimate=whole.values[:, :, ESTIMATE],
            lo=whole.values[:, :, LO],
            hi=whole.values[:, :, HI],
            status=STATUSES.take(whole.status),
            sets=self._sets,
            conflicts=tracker.conflicts,
            outliers=tracker.outliers,
            truth=truth if judge else None,
            score=judge.score() if judge else None,
            labels=self.labels,
            **fields,
        )


class Snapshots(Collector):
    """Between `limit` / 2 and `limit` sets, evenly spaced over a log of unknown length."""

    def __init__(self, tracker: Tracker | BeliefTracker, limit: int = 48) -> None:
        self._tracker, self._limit, self._spacing, self._steps = tracker, limit, 1, 0
        self.sets: dict[float, Any] = {}

    def stride(self) -> int:
        return -self._steps % self._spacing + 1

    def see(self, piece: Piece, truth: Floats) -> None:
        self._steps += len(piece.stamps)
        if (self._steps - 1) % self._spacing == 0:
            self.sets[_end_of(piece)] = self._tracker.current()
        if len(self.sets) > self._limit:
            self.sets, self._spacing = dict([*self.sets.items()][::2]), 2 * self._spacing


class Progress(Collector):
    """Tells the share of the log's time that is done. `end` gives its last time, as far as that is known."""

    def __init__(self, tell: Callable[[float], None], end: Callable[[], float]) -> None:
        self._tell, self._end = tell, end
        self._start: float | None = None

    def see(self, piece: Piece, truth: Floats) -> None:
        self._start = start = _end_of(piece.take(slice(1))) if self._start is None else self._start
        end = max(self._end(), now := _end_of(piece))
        self._tell((now - start) / (end - start) if end > start else 1.0)


def _end_of(piece: Piece) -> float:
    return float(times.seconds(piece.stamps[-1:])[0])


class Thinner:
    """Keeps the first step in each span of some seconds, counted from the first step, and every conflict."""

    def __init__(self, every: float) -> None:
        if not (isinstance(every, int | float | np.number) and 0 < every < np.inf):
            raise InputError(f"every must be a number of seconds above zero, but is {every!r}")
        self._span = every
        self._origin: complex | None = None
        self._last = -1.0

    def __call__(self, piece: Piece) -> Flags:
        self._origin = piece.stamps[0] if self._origin is None else self._origin
        # The nudge keeps 0.3 / 0.1 from falling just short of 3.
        spans = np.floor(times.seconds(piece.stamps - self._origin) / self._span * (1 + 1e-15))
        keep: Flags = (np.diff(spans, prepend=self._last) > 0) | (piece.status == CONFLICT)
        self._last = spans[-1]
        return keep
