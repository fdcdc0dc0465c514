"""Split undecided boxes in rounds, and collect what is decided of their halves."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.solvers.paving.forms import States
from uvar.solvers.paving.paved import widths_of
from uvar.solvers.paving.peeling import Space, Yield
from uvar.solvers.paving.problem import Problem
from uvar.solvers.paving.rows import Pile, Rows
from uvar.solvers.paving.sorting import GONE, READY, sort_out
from uvar.solvers.paving.splitting import halved
from uvar.solvers.paving.threads import runs, spread

_FEW = 96  # boxes


@dataclasses.dataclass
class Front(Rows):
    """Undecided boxes, and what `sort_out` found of each."""

    boxes: Floats
    states: States
    shares: Floats
    fates: Ints
    parts: Floats


class _Sorted(NamedTuple):
    inner: Floats
    front: Front  # to be split
    resting: Front | None  # done or ready
    work: int


class Rounds:
    """With a `grain`, the scale is a resolution. Otherwise it only compares the axes."""

    def __init__(self, problem: Problem, scale: Floats, grain: float) -> None:
        self.problem, self.scale, self.grain, self.work = problem, scale, grain, 0
        self.inner, self.boundary, self.shares = Pile(problem.size, 2), Pile(problem.size, 2), Pile(2)
        self.ready: list[Front] = []

    def start(self) -> Front:
        boxes, states = self.problem.start()
        boxes = _cored(boxes, self.problem.core)
        return self._gathered([self._sorted(boxes, states.repeat(len(boxes), axis=0))])

    def keep(self, front: Front) -> None:
        self.boundary.add(front.boxes)
        self.shares.add(front.shares)

    def split(self, front: Front) -> Front:
        def job(run: slice) -> _Sorted:
            boxes, states = halved(front.boxes[run], front.fates[run]), front.states[run].repeat(2, axis=0)
            # A round of few boxes is all overhead, so make those splits now that must come anyway.
            while self.grain and len(boxes) < _FEW:
                sizes = widths_of(boxes) / self.scale
                if not 2 < sizes.max(axis=1).min() <= sizes.max() < 2.0**40:
                    break
                boxes, states = halved(boxes, sizes.argmax(axis=1)), states.repeat(2, axis=0)
            return self._sorted(boxes, states)

        return self._gathered(spread(job, runs(len(front), self.problem.batch_size // 2)))

    def _sorted(self, boxes: Floats, states: States) -> _Sorted:
        batch, work = self.problem.examine(boxes, states)
        count = len(boxes)
        found = Yield.sized(count * self.problem.size, count, self.problem.size)
        fates, parts = np.empty(count, np.int64), np.empty(count)
        sort_out(self.problem.leaves, batch, self.scale, self.grain, self.space(), found, fates, parts)
        front, resting = Front(boxes, states, found.shares, fates, parts), fates < GONE
        return _Sorted(
            found.inner[: found.filled[0]],
            front[fates > GONE],
            front[resting] if resting.any() else None,
            2 * work,
        )

    def _gathered(self, results: Iterable[_Sorted]) -> Front:
        fronts = []
        for inner, front, resting, work in results:
            self.inner.add(inner)
            self.work += work
            fronts.append(front)
            if resting is not None:
                ready = resting.fates == READY
                if ready.any():
                    self.ready.append(resting if ready.all() else resting[ready])
                if not ready.all():
                    self.keep(resting[~ready])
        return Front.of(fronts)

    def space(self) -> Space:
        return Space.sized(len(self.problem.conditions), self.problem.size)


def _cored(boxes: Floats, core: Floats) -> Floats:
    """Cut off the faces that decimal limits leave in doubt, so that they do not hold back the rest."""
    pieces = [boxes]
    for axis, side in np.argwhere((boxes[0] != core) & (core[:, :1] < core[:, 1:])) if len(boxes) else ():
        pieces.append(boxes.copy())
        pieces[-1][0, axis, 1 - side] = boxes[0, axis, side] = core[axis, side]
    return np.concatenate(pieces)
