"""Pave a region that has no hidden variable. Each round splits the undecided boxes once."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.solvers.paving.forms import States
from uvar.solvers.paving.paved import Paved, hull_of, is_endless, scale_of, widths_of
from uvar.solvers.paving.peeling import DEPTH, GONE, READY, Space, Yield, finish, sort_out
from uvar.solvers.paving.problem import AMPLE_WORK, DEFAULT_WORK, MEMORY, Problem
from uvar.solvers.paving.rows import Pile, Rows
from uvar.solvers.paving.shares import SCRATCH
from uvar.solvers.paving.splitting import halved
from uvar.solvers.paving.threads import runs, spread

_JOB_PARTS = 1 << 13, 1 << 16  # small jobs stay in the cache, and large ones suit threads
_FEW = 96  # boxes
_NEAR_PARTS = 1 << 18  # of an endless boundary, that reach the resolution


@dataclasses.dataclass
class _Front(Rows):
    """Undecided boxes, and what `sort_out` found of each."""

    boxes: Floats
    states: States
    shares: Floats
    fates: Ints
    parts: Floats


class _Sorted(NamedTuple):
    inner: Floats
    front: _Front  # to be split
    resting: _Front | None  # done or ready
    work: int


class Paver:
    def __init__(self, problem: Problem, resolution: Floats | None, budget: int = DEFAULT_WORK) -> None:
        """The `budget` is for the default resolution."""
        self.budget = budget
        self.problem, self.strict = problem, resolution is not None
        self.scale = scale_of(problem.domain) if resolution is None else resolution
        self.inner, self.boundary, self.shares = Pile(problem.size, 2), Pile(problem.size, 2), Pile(2)
        self.ready: list[_Front] = []
        self.work, self._power = 0, max(1, problem.size - 1)  # the dimension of the boundary

    def paved(self) -> Paved:
        boxes, states = self.problem.start()
        boxes = _cored(boxes, self.problem.core)
        front = self._gathered([self._sorted(boxes, states.repeat(len(boxes), axis=0))])
        complete = self._to_resolution(front) if self.strict else self._to_taste(front)
        return Paved(self.inner.rows, self.boundary.rows, complete, self.shares.rows)

    def _to_resolution(self, front: _Front) -> bool:
        """False if the resolution was not reached everywhere."""
        cost, young = 0.0, True  # the cost is that of a box in the last round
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
            count, front = len(front), _Front.of([*resting, self._split(front)])
            cost = (self.work - before) / count
        self._keep(front)
        complete = bool((widths_of(self.boundary.rows) <= self.scale).all())
        return (not any(self.ready) or self._finish(self._typical(front))) and complete

    def _near(self, front: _Front) -> _Front:
        """An endless boundary can never be finished, so leave all of it but the shortest boxes as it is."""
        if not is_endless(np.concatenate([front.boxes, self.boundary.rows]), self.scale):
            return front
        front = _Front.of([front, *self.ready])
        order = np.argsort(lengths := self._lengths(front), kind="stable")
        count = int((np.cumsum(lengths[order] ** self._power) <= _NEAR_PARTS).sum())
        self._keep(front[order[count:]])
        front = front[order[:count]]
        self.ready = [front[front.fates == READY]]
        return front[front.fates != READY]

    def _finish(self, finest: float) -> bool:
        """Slice the boxes that are ready, to `finest` times the resolution, or as memory allows."""
        ready, free = _Front.of(self.ready), self._free()
        self.ready.clear()
        coarser, expected = max(1.0, finest), int(ready.parts.sum())
        if 8 * expected * self._bytes()[0] > free:
            coarser, expected = self._affordable(ready, coarser, free), free // self._bytes()[0]
        ready.parts = ready.parts / coarser**self._power + 1
        share = np.clip(ready.parts.sum() / 48, *_JOB_PARTS)
        load = np.cumsum(ready.parts + share / self.problem.batch_size)
        ends = [0, *np.flatnonzero(np.diff(load // share)) + 1, len(ready)]
        jobs, piles = (
            [ready[a:b] for a, b in itertools.pairwise(ends)],
            (self.inner, self.boundary, self.shares),
        )
        for pile in piles:
            pile.expect(expected)
        for results in spread(functools.partial(self._finished, coarser), jobs):
            for pile, rows in zip(itertools.cycle(piles), results):
                pile.add(rows)
        rounding = 2.0**-48 * np.abs(hull_of(ready.boxes)).max(axis=1) + 2.0**-449
        return coarser == 1 and bool((rounding < self.scale).all())

    def _affordable(self, ready: _Front, coarser: float, free: int) -> float:
        """A multiple of the resolution that fits. The count of parts is rough, so a sample is sliced."""
        for _ in range(8):
            sample = ready[np.arange(0, len(ready), 1 + len(ready) // 64)]
            size = sum(rows.nbytes for rows in self._finished(coarser, sample)) * len(ready) / len(sample)
            if size <= free:
                break
            coarser *= 1.1 * (size / free) ** (1 / self._power)
        return coarser

    def _bytes(self) -> tuple[int, int]:
        """For a box that is finished, and for one that is not."""
        return 16 * self.problem.size + 16, 16 * self.problem.size + 32 + len(self.problem.conditions)

    def _free(self) -> int:
        finished, waiting = self._bytes()
        ready = sum(map(len, self.ready))
        used = finished * (len(self.inner) + len(self.boundary) + ready) + waiting * ready
        return max(MEMORY * 3 // 4 - 2 * used, MEMORY // 64)

    def _lengths(self, front: _Front) -> Floats:
        return np.asarray(functools.reduce(np.maximum, (widths_of(front.boxes) / self.scale).T))

    def _typical(self, front: _Front) -> float:
        """The median length, or 0 if they are too far apart for that to mean much, as on an endless set."""
        lengths = self._lengths(front[:: 1 + len(front) // 1000])
        median = float(np.median(lengths)) if len(front) else 0.0
        return median if lengths.max(initial=0) < 1e6 * median else 0.0

    def _to_taste(self, front: _Front) -> bool:
        """Split the boxes that leave most in doubt, until the volume is known well or work runs out."""
        sure, fixed, seen = 0.0, hull_of(front.boxes[:0]), (0, 0)
        while len(front) and self.work < self.budget and len(front) < 4 ** (5 + self.problem.size):
            inner, done = self.inner.rows[seen[0] :], self.boundary.rows[seen[1] :]
            fixed = hull_of(np.concatenate([fixed[None], inner, done]))
            sure, seen = sure + _volumes(inner).sum(), (len(self.inner), len(self.boundary))
            whole = hull_of(np.stack([fixed, hull_of(front.boxes)]))
            self.scale = scale_of(whole)
            if len(front) < 256 or not np.isfinite(whole).all():
                front = self._split(front)
                continue
            volumes, lengths = _volumes(front.boxes), self._lengths(front)
            doubts = volumes * (front.shares[:, 1] - front.shares[:, 0])
            if len(front) >= 4096 and doubts.sum() < 1e-3 * (sure + (volumes * front.shares[:, 0]).sum()):
                break
            # Boxes count as well as shares, since they are what is drawn. Flat ones go by their length.
            doubts += 0.05 * volumes
            chosen = ~(doubts < 0.5 * doubts.mean()) | (lengths > 4 * lengths.mean())
            self.work += 150 * len(front)
            front = _Front.of([front[~chosen], self._split(front[chosen])])
        self._keep(front)
        return True

    def _keep(self, front: _Front) -> None:
        self.boundary.add(front.boxes)
        self.shares.add(front.shares)

    def _split(self, front: _Front) -> _Front:
        def job(run: slice) -> _Sorted:
            boxes, states = halved(front.boxes[run], front.fates[run]), front.states[run].repeat(2, axis=0)
            # A round of few boxes is all overhead, so make those splits now that must come anyway.
            while self.strict and len(boxes) < _FEW:
                sizes = widths_of(boxes) / self.scale
                if not 2 < sizes.max(axis=1).min() <= sizes.max() < 2.0**40:
                    break
                boxes, states = halved(boxes, sizes.argmax(axis=1)), states.repeat(2, axis=0)
            return self._sorted(boxes, states)

        return self._gathered(spread(job, runs(len(front), self.problem.batch_size // 2)))

    def _sorted(self, boxes: Floats, states: States) -> _Sorted:
        batch, work = self.problem.examine(boxes, states)
        count = len(boxes)
        found = self._room(count * self.problem.size, count)
        fates, parts = np.empty(count, np.int64), np.empty(count)
        sort_out(self.problem.leaves, batch, self.scale, self.strict, self._space(), found, fates, parts)
        front, resting = _Front(boxes, states, found.shares, fates, parts), fates < GONE
        return _Sorted(
            found.inner[: found.filled[0]],
            front[fates > GONE],
            front[resting] if resting.any() else None,
            2 * work,
        )

    def _gathered(self, results: Iterable[_Sorted]) -> _Front:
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
                    self._keep(resting[~ready])
        return _Front.of(fronts)

    def _finished(self, coarser: float, ready: _Front) -> list[Floats]:
        """Inner boxes, boundary boxes and their shares, perhaps several times over."""
        batch, _ = self.problem.examine(ready.boxes, ready.states)
        results, first, size = [], 0, int(1.5 * ready.parts.sum()) + 64
        while first < len(ready):
            found = self._room(2 * size, size)
            last = finish(self.problem.leaves, batch, first, self.scale * coarser, self._space(), found)
            inner, boundary = found.filled
            results += [found.inner[:inner], found.boundary[:boundary], found.shares[:boundary]]
            first, size = last, size * (4 if last == first else 1)
        return results

    def _room(self, inner: int, boundary: int) -> Yield:
        boxes = np.empty((inner + boundary, self.problem.size, 2))
        return Yield(boxes[:inner], boxes[inner:], np.empty((boundary, 2)), np.zeros(2, np.int64))

    def _space(self) -> Space:
        n, listed = self.problem.size, np.empty(len(self.problem.conditions) + 1, np.int64)
        return Space(
            np.empty((DEPTH, n, 2)), np.empty((DEPTH, 2), np.int64), listed, np.empty(n), np.empty(SCRATCH)
        )


def _volumes(boxes: Floats) -> Floats:
    return np.asarray(functools.reduce(np.multiply, widths_of(boxes).T))


def _cored(boxes: Floats, core: Floats) -> Floats:
    """Cut off the faces that decimal limits leave in doubt, so that they do not hold back the rest."""
    pieces = [boxes]
    for axis, side in np.argwhere((boxes[0] != core) & (core[:, :1] < core[:, 1:])) if len(boxes) else ():
        pieces.append(boxes.copy())
        pieces[-1][0, axis, 1 - side] = boxes[0, axis, side] = core[axis, side]
    return np.concatenate(pieces)
