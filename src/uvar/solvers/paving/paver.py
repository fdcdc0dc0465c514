"""Pave a region that has no hidden variable. What to split, and when to stop, is decided here."""

import functools
import itertools
import statistics

import numpy as np

from uvar.compiled import Floats
from uvar.solvers.paving.finishing import finish
from uvar.solvers.paving.paved import Paved, hull_of, is_endless, scale_of, widths_of
from uvar.solvers.paving.peeling import Yield
from uvar.solvers.paving.problem import AMPLE_WORK, DEFAULT_WORK, MEMORY, Problem
from uvar.solvers.paving.rounds import Front, Rounds
from uvar.solvers.paving.sorting import READY
from uvar.solvers.paving.threads import spread

_JOB_PARTS = 1 << 13, 1 << 16  # small jobs stay in the cache, and large ones suit threads
# The grain, by dimension. It makes about as many boxes as would halving until the resolution is met.
_GRAINS = 1.0, 0.25, 0.09, 0.04, 0.07
_MOST_SKEW = 2.0**-4  # of the grain. It makes up to about ten times the boxes
_NEAR_PARTS = 1 << 18  # of an endless boundary, that reach the resolution


class Paver(Rounds):
    def __init__(self, problem: Problem, resolution: Floats | None, budget: int = DEFAULT_WORK) -> None:
        """The `budget` is for the default resolution."""
        scale = scale_of(problem.domain) if resolution is None else resolution
        super().__init__(problem, scale, 0.0 if resolution is None else _GRAINS[: problem.size][-1])
        self.budget, self._power = budget, max(1, problem.size - 1)  # the dimension of the boundary

    def paved(self) -> Paved:
        front = self.start()
        complete = self._to_resolution(front) if self.grain else self._to_taste(front)
        return Paved(self.inner.rows, self.boundary.rows, complete, self.shares.rows)

    def _to_resolution(self, front: Front) -> bool:
        """False if the resolution was not reached everywhere."""
        cost, young, untuned = 0.0, True, True  # the cost is that of a box in the last round
        while len(front):
            if young and self.work > self.budget // 4:
                young, front = False, self._near(front)
                continue
            strain = max(
                (self.work + cost * len(front)) / AMPLE_WORK, 5 * len(front) * self._bytes()[1] / self._free()
            )
            if strain > 1:
                break
            before, resting = self.work, []
            if strain > 0.05:  # work may run out, so the coarsest boxes go first
                chosen = self._lengths(front) >= 0.7 * self._typical(front)
                front, resting = front[chosen], [front[~chosen]]
            count, front = len(front), Front.of([*resting, self.split(front)])
            cost = (self.work - before) / count
            if untuned and any(self.ready):
                untuned, front = False, self._skewed(front)
        self.keep(front)
        complete = bool((widths_of(self.boundary.rows) <= self.scale).all())
        return (not any(self.ready) or self._finish(self._typical(front))) and complete

    def _skewed(self, front: Front) -> Front:
        """One resolution for axes in unlike units may be far coarser for some. A finer grain mends that."""
        if self.problem.size < 3 or np.ptp(self.scale):
            return front
        whole = Front.of([front, *self.ready])
        cells = widths_of(hull_of(whole.boxes)) / self.scale
        usual = statistics.median(cells)
        if usual == np.inf or not len(few := cells[4 * cells < usual]):
            return front
        self.grain *= max(_MOST_SKEW, float((few / usual).prod()))
        self.ready.clear()  # they were so only for the old grain
        whole.fates = np.where(whole.fates == READY, widths_of(whole.boxes).argmax(axis=1), whole.fates)
        return whole

    def _near(self, front: Front) -> Front:
        """An endless boundary can never be finished, so leave all of it but the shortest boxes as it is."""
        if not is_endless(np.concatenate([front.boxes, self.boundary.rows]), self.scale):
            return front
        front = Front.of([front, *self.ready])
        order = np.argsort(lengths := self._lengths(front), kind="stable")
        count = int((np.cumsum(lengths[order] ** self._power) <= _NEAR_PARTS).sum())
        self.keep(front[order[count:]])
        front = front[order[:count]]
        self.ready = [front[front.fates == READY]]
        return front[front.fates != READY]

    def _finish(self, finest: float) -> bool:
        """Slice the boxes that are ready, to `finest` times the resolution, or as memory allows."""
        ready, free = Front.of(self.ready), self._free()
        self.ready.clear()
        coarser, expected = max(1.0, finest), int(ready.parts.sum())
        if 8 * expected * self._bytes()[0] > free:
            coarser, expected = self._affordable(ready, coarser, free), free // self._bytes()[0]
        ready.parts = ready.parts / coarser**self._power + 1
        share = np.clip(ready.parts.sum() / 48, *_JOB_PARTS)
        load = np.cumsum(ready.parts + share / self.problem.batch_size)
        ends = [0, *np.flatnonzero(np.diff(load // share)) + 1, len(ready)]
        jobs = [ready[a:b] for a, b in itertools.pairwise(ends)]
        piles = self.inner, self.boundary, self.shares
        for pile in piles:
            pile.expect(expected)
        for results in spread(functools.partial(self._finished, coarser), jobs):
            for pile, rows in zip(itertools.cycle(piles), results):
                pile.add(rows)
        rounding = 2.0**-48 * np.abs(hull_of(ready.boxes)).max(axis=1) + 2.0**-449
        return coarser == 1 and bool((rounding < self.scale).all())

    def _affordable(self, ready: Front, coarser: float, free: int) -> float:
        """A multiple of the resolution at which a sample fits. The grain gives way first."""
        for _ in range(12):
            sample = ready[np.arange(0, len(ready), 1 + len(ready) // 64)]
            size = sum(rows.nbytes for rows in self._finished(coarser, sample)) * len(ready) / len(sample)
            if size <= free:
                break
            factor = 1.1 * (size / free) ** (1 / self._power)
            if self.grain < 1:
                self.grain = min(1.0, self.grain * factor**self.problem.size)
            else:
                coarser *= factor
        return coarser

    def _bytes(self) -> tuple[int, int]:
        """For a box that is finished, and for one that is not."""
        return 16 * self.problem.size + 16, 16 * self.problem.size + 32 + len(self.problem.conditions)

    def _free(self) -> int:
        finished, waiting = self._bytes()
        ready = sum(map(len, self.ready))
        used = finished * (len(self.inner) + len(self.boundary) + ready) + waiting * ready
        return max(MEMORY * 3 // 4 - 2 * used, MEMORY // 64)

    def _lengths(self, front: Front) -> Floats:
        return np.asarray(functools.reduce(np.maximum, (widths_of(front.boxes) / self.scale).T))

    def _typical(self, front: Front) -> float:
        """The median length, or 0 if they are too far apart for that to mean much, as on an endless set."""
        lengths = self._lengths(front[:: 1 + len(front) // 1000])
        median = float(np.median(lengths)) if len(front) else 0.0
        return median if lengths.max(initial=0) < 1e6 * median else 0.0

    def _to_taste(self, front: Front) -> bool:
        """Split the boxes that leave most in doubt, until the volume is known well or work runs out."""
        sure, fixed, seen = 0.0, hull_of(front.boxes[:0]), (0, 0)
        while len(front) and self.work < self.budget and len(front) < 4 ** (5 + self.problem.size):
            inner, done = self.inner.rows[seen[0] :], self.boundary.rows[seen[1] :]
            fixed = hull_of(np.concatenate([fixed[None], inner, done]))
            sure, seen = sure + _volumes(inner).sum(), (len(self.inner), len(self.boundary))
            whole = hull_of(np.stack([fixed, hull_of(front.boxes)]))
            self.scale = scale_of(whole)
            if len(front) < 256 or not np.isfinite(whole).all():
                front = self.split(front)
                continue
            volumes, lengths = _volumes(front.boxes), self._lengths(front)
            doubts = volumes * (front.shares[:, 1] - front.shares[:, 0])
            if len(front) >= 4096 and doubts.sum() < 1e-3 * (sure + (volumes * front.shares[:, 0]).sum()):
                break
            # Boxes count as well as shares, since they are what is drawn. Flat ones go by their length.
            doubts += 0.05 * volumes
            chosen = ~(doubts < 0.5 * doubts.mean()) | (lengths > 4 * lengths.mean())
            self.work += 150 * len(front)
            front = Front.of([front[~chosen], self.split(front[chosen])])
        self.keep(front)
        return True

    def _finished(self, coarser: float, ready: Front) -> list[Floats]:
        """Inner boxes, boundary boxes and their shares, perhaps several times over."""
        batch, _ = self.problem.examine(ready.boxes, ready.states)
        results, first, size = [], 0, int(1.5 * ready.parts.sum()) + 64
        while first < len(ready):
            found = Yield.sized(2 * size, size, self.problem.size)
            last = finish(
                self.problem.leaves, batch, first, self.scale * coarser, self.grain, self.space(), found
            )
            inner, boundary = found.filled
            results += [found.inner[:inner], found.boundary[:boundary], found.shares[:boundary]]
            first, size = last, size * (4 if last == first else 1)
        return results


def _volumes(boxes: Floats) -> Floats:
    return np.asarray(functools.reduce(np.multiply, widths_of(boxes).T))
