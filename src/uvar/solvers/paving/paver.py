"""Pave a region that has no hidden variable. Each round splits the undecided boxes once."""

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.solvers.paving.forms import States
from uvar.solvers.paving.paved import Paved, hull_of, scale_of, widths_of
from uvar.solvers.paving.peeling import DEPTH, DONE, GONE, READY, Space, Yield, finish, sort_out
from uvar.solvers.paving.problem import AMPLE_WORK, DEFAULT_WORK, MEMORY, Problem
from uvar.solvers.paving.rows import Rows
from uvar.solvers.paving.shares import SCRATCH
from uvar.solvers.paving.splitting import halved
from uvar.solvers.paving.threads import joined, runs, spread

_JOB_PARTS = 1 << 15


@dataclasses.dataclass
class _Front(Rows):
    """Undecided boxes, and what `sort_out` found of each."""

    boxes: Floats
    states: States
    shares: Floats
    fates: Ints
    parts: Floats


class Paver:
    def __init__(self, problem: Problem, resolution: Floats | None) -> None:
        self.problem, self.strict = problem, resolution is not None
        self.scale = scale_of(problem.domain) if resolution is None else resolution
        self.inner: list[Floats] = []
        self.done: list[_Front] = []
        self.ready: list[_Front] = []
        self.work = self.stored = 0

    def paved(self) -> Paved:
        boxes, states = self.problem.start()
        boxes = _cored(boxes, self.problem.core)
        front = self._gathered([self._sorted(boxes, states.repeat(len(boxes), axis=0))])
        return self._to_resolution(front) if self.strict else self._to_taste(front)

    def _to_resolution(self, front: _Front) -> Paved:
        n = self.problem.size
        room = MEMORY // (2 * (16 * n + 32))  # boxes, each of which is copied once
        crowding = 2 * n + len(self.problem.conditions) / (8 * n + 16)
        cost = 0.0  # of a box in the last round
        while (
            len(front)
            and self.work + cost * len(front) < AMPLE_WORK
            and self.stored + crowding * len(front) < room
        ):
            before, count = self.work, len(front)
            front = self._split(front)
            cost = (self.work - before) / count
        results, coarser = [], 1.0
        if self.ready:
            ready = _Front.of(self.ready)
            # Each part comes with inner boxes too. If they cannot all be had, all get fewer.
            excess = ready.parts.sum() * 3 / max(room - self.stored - len(front), room / 8)
            coarser = max(1.0, excess ** (1 / max(1, n - 1)))
            if len(front):
                coarser = max(coarser, np.median((widths_of(front.boxes) / self.scale).max(axis=1)))
            load = np.cumsum(ready.parts / coarser ** (n - 1) + _JOB_PARTS / self.problem.batch_size)
            ends = [0, *np.flatnonzero(np.diff(load // _JOB_PARTS)) + 1, len(ready)]
            jobs = [ready[a:b] for a, b in itertools.pairwise(ends)]
            results = [*itertools.chain(*spread(functools.partial(self._finished, coarser), jobs))]
        reached = (
            not len(front)
            and coarser == 1
            and all((widths_of(f.boxes) <= self.scale).all() for f in self.done)
        )
        return self._result(front, results, bool(reached))

    def _to_taste(self, front: _Front) -> Paved:
        """Split the boxes that leave most in doubt, until the volume is known well or work runs out."""
        n, sure, fixed = self.problem.size, np.zeros(2), np.empty((0, self.problem.size, 2))
        seen = [0, 0]
        while len(front) and self.work < DEFAULT_WORK and len(front) < 4 ** (5 + n):
            inner = joined([fixed[:0], *self.inner[seen[0] :]])
            fixed = hull_of(joined([fixed, inner, *(f.boxes for f in self.done[seen[1] :])]))[None]
            seen, sure = [len(self.inner), len(self.done)], sure + _volumes(widths_of(inner)).sum()
            whole = hull_of(np.concatenate([fixed, hull_of(front.boxes)[None]]))
            self.scale = scale_of(whole)
            if len(front) < 256 or not np.isfinite(whole).all():
                front = self._split(front)
                continue
            sides = widths_of(front.boxes)
            volumes = _volumes(sides)
            doubts = volumes * (front.shares[:, 1] - front.shares[:, 0])
            if len(front) >= 4096 and doubts.sum() < 1e-3 * (sure[0] + volumes @ front.shares[:, 0]):
                break
            # Boxes count as well as shares, since they are what is drawn. Flat ones go by their length.
            doubts += 0.05 * volumes
            lengths = functools.reduce(np.maximum, (sides / self.scale).T)
            chosen = ~(doubts < 0.5 * doubts.mean()) | (lengths > 4 * lengths.mean())
            self.work += 150 * len(front)
            front = _Front.of([front[~chosen], self._split(front[chosen])])
        return self._result(front, [], True)

    def _result(self, front: _Front, finished: list[tuple[Floats, Floats, Floats]], complete: bool) -> Paved:
        inner = joined([*self.inner, *(part[0] for part in finished)])
        boundary = joined([front.boxes, *(f.boxes for f in self.done), *(part[1] for part in finished)])
        shares = joined([front.shares, *(f.shares for f in self.done), *(part[2] for part in finished)])
        return Paved(inner, boundary, complete, shares)

    def _split(self, front: _Front) -> _Front:
        def job(run: slice) -> tuple[Floats, list[_Front], int]:
            return self._sorted(
                halved(front.boxes[run], front.fates[run]), front.states[run].repeat(2, axis=0)
            )

        return self._gathered(spread(job, runs(len(front), self.problem.batch_size // 2)))

    def _sorted(self, boxes: Floats, states: States) -> tuple[Floats, list[_Front], int]:
        """The inner boxes; the boxes to split, those that are done and those that are ready; and the work."""
        batch, work = self.problem.examine(boxes, states)
        count = len(boxes)
        found = self._room(count * max(1, self.problem.size), count)
        front = _Front(boxes, states, found.shares, np.empty(count, np.int64), np.empty(count))
        sort_out(
            self.problem.leaves,
            batch,
            self.scale,
            self.strict,
            self._space(),
            found,
            front.fates,
            front.parts,
        )
        kinds = [front.fates > GONE, front.fates == DONE, front.fates == READY]
        fronts = [front[kind] if k == 0 or kind.any() else _NONE for k, kind in enumerate(kinds)]
        return found.inner[: found.filled[0]].copy(), fronts, work * 2

    def _gathered(self, results: list[tuple[Floats, list[_Front], int]]) -> _Front:
        for inner, (_, done, ready), work in results:
            self.inner.append(inner)
            self.done += [done] if len(done) else []
            self.ready += [ready] if len(ready) else []
            self.work, self.stored = self.work + work, self.stored + len(inner) + len(done) + len(ready)
        return _Front.of([fronts[0] for _, fronts, _ in results])

    def _finished(self, coarser: float, ready: _Front) -> list[tuple[Floats, Floats, Floats]]:
        batch, _ = self.problem.examine(ready.boxes, ready.states)
        size = int(1.5 * ready.parts.sum() / coarser ** (self.problem.size - 1)) + len(ready) + 64
        results, first = [], 0
        while first < len(ready):
            found = self._room(3 * size, size)
            last = finish(self.problem.leaves, batch, first, self.scale * coarser, self._space(), found)
            inner, boundary = found.filled
            results.append((found.inner[:inner], found.boundary[:boundary], found.shares[:boundary]))
            first, size = last, size * (4 if last == first else 1)
        return results

    def _room(self, inner: int, boundary: int) -> Yield:
        n = self.problem.size
        return Yield(
            np.empty((inner, n, 2)),
            np.empty((boundary, n, 2)),
            np.empty((boundary, 2)),
            np.zeros(2, np.int64),
        )

    def _space(self) -> Space:
        n, listed = self.problem.size, np.empty(len(self.problem.conditions) + 1, np.int64)
        return Space(np.empty((DEPTH, n, 2)), listed, np.empty(n), np.empty(SCRATCH))


_EMPTY: Any = np.empty(0)
_NONE = _Front(*[_EMPTY] * 5)


def _volumes(sides: Floats) -> Floats:
    return functools.reduce(np.multiply, sides.T, np.ones(len(sides)))


def _cored(boxes: Floats, core: Floats) -> Floats:
    """Cut off the faces that decimal limits leave in doubt, so that they do not hold back the rest."""
    pieces = [boxes]
    for axis, side in np.argwhere((boxes[0] != core) & (core[:, :1] < core[:, 1:])) if len(boxes) else ():
        pieces.append(boxes.copy())
        pieces[-1][0, axis, 1 - side] = boxes[0, axis, side] = core[axis, side]
    return np.concatenate(pieces)
