"""The filter and the smoother for one group of states."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.solvers.chains.passes import Sizes, Trail, backwards
from uvar.solvers.chains.rows import Chain
from uvar.tracking.blocks import Block
from uvar.tracking.calls import Pace, call
from uvar.tracking.linear.filtering import Filter, Memory, Run, advance, report
from uvar.tracking.linear.hidden import pinned_and_hidden
from uvar.tracking.linear.polytopes import Shadow
from uvar.tracking.linear.stages import Routines, fixed_rows
from uvar.tracking.linear.structure import Group
from uvar.tracking.linear.union import enclosing
from uvar.tracking.loop import restore, save
from uvar.tracking.program import Program

_ENTRIES_AT_ONCE = 2**22  # in the summaries that the smoother holds. It filters a longer log twice
_ABSENT = -np.inf, np.inf


class Strand:
    def __init__(self, program: Program, group: Group, routines: Routines) -> None:
        self._group, self._states, self._pace = group, group.states, Pace()
        n, states = len(group.variables), len(group.states)
        places = [[*group.states, *group.outputs], [*range(states), *range(n, n + len(group.outputs))]]
        self._blank, self._goals = np.split(fixed_rows(program, routines, group), [routines.rows])
        self._sizes = sizes = Sizes.of(states, n)
        self._summary, hidden = np.zeros((sizes.slabs, 2 * n + 2)), np.zeros(len(places[0]), bool)
        self._memory = Memory(np.zeros(1, np.int64), *self._room(0).chain[:3], self._summary, hidden)
        self._own = Filter(
            program,
            routines,
            self._blank,
            np.zeros_like(routines.sensors),
            sizes.work(n, routines.rows - n, self._goals, sides=1),
            sizes,
            np.array(places, np.int64).T.copy(),
            self._memory,
            self._room(0),
        )

    def reset(self, box: Floats) -> None:
        box, self._memory.hidden[:] = box[self._states], False
        if (is_free := np.isinf(box).all(axis=1)).any():
            pinned, self._memory.hidden[:] = pinned_and_hidden(self._group, np.ravel(is_free))
            box[pinned] = 0
        self._start(box)

    def run(self, block: Block, out: Floats) -> int:
        """As `advance`."""
        stages = int(self._memory.stages[0]) + block.steps + len(block.sensors)
        if stages + self._sizes.longest + 1 > len(self._own.run.steps):
            self._own = self._own._replace(run=self._room(stages + self._sizes.longest))
        if len(out) <= self._pace.size:
            return call(advance, self._own, block, out)
        chain, trail, steps, marks = self._own.run
        start = end = int(self._memory.stages[0])
        for at, stop in self._pace.parts(len(out)):
            # Each part begins with the last window, so laid over that they make one run for the smoother.
            skip = end - int(self._memory.stages[0])
            shifted = Chain(chain.rows[skip:], chain.boxes[skip:], chain.centres[skip:], chain.states)
            run = Run(shifted, Trail._make(array[skip:] for array in trail), steps[skip:], marks)
            done = at + call(advance, self._own._replace(run=run), block.part(at, stop), out[at:stop])
            first, end = (marks + skip).tolist()
            trail.firsts[first - 1 : end] += skip
            steps[first:end] += at
            if done < stop:
                break
        marks[:] = start, end
        return done

    def smooth(self, block: Block, out: Floats) -> int:
        """As `LinearEngine.smooth`."""
        stride = max(_ENTRIES_AT_ONCE // (self._summary.size + self._blank.size) * len(out), 1)
        stride = stride // max(len(out), len(block.sensors)) + 1
        parts = [(at, min(at + stride, len(out))) for at in range(0, len(out), stride)]
        memories = [save(self)]
        for at, stop in parts[:-1]:
            if (done := at + self.run(block.part(at, stop), out[at:stop])) < stop:
                return done
            memories.append(save(self))
        n, slabs = self._memory.boxes.shape[1], self._sizes.slabs
        work, pace = self._sizes.work(n, len(self._blank) - n, self._goals, sides=2), Pace()
        ahead = np.eye(slabs + len(self._states), 2 * n + 2, -slabs)
        ahead[:, -2:], later = _ABSENT, list[Any]()
        for at, stop in parts[::-1]:
            restore(self, memories.pop())
            if (done := at + self.run(block.part(at, stop), out[at:stop])) < stop:
                return done
            chain, trail, steps, (start, end) = run = self._own.run
            arrays, last = (*chain[:3], trail.firsts), end - 1 + (len(later[0]) if later else 0)
            for array, stages in zip(arrays, later, strict=False):
                array[end : last + 1] = stages
            trail.firsts[end : last + 1] += end
            empty = start - 1
            for back, further in pace.parts(int(end - start)):
                empty, last = backwards(
                    work, chain, trail, steps[:end], ahead, end - further, end - back, last
                )
                if empty >= end - further:
                    break
            step = int(steps[empty]) if empty >= start else -1
            report(run, self._own.places, self._memory.hidden, out[at:stop], step + 1, stop - at)
            if step >= 0:
                return at + step
            trail.firsts[:] -= start
            later = [array[start : last + 1].copy() for array in arrays]
        return -1

    def memory(self) -> list[Any]:
        return [*self._memory]

    def absorb(self, memories: Sequence[list[Any]], box: Floats) -> bool:
        """As `LinearEngine.absorb`."""
        shadows, box = [self._shadow(*memory) for memory in (self._memory, *memories)], box[self._states]
        if (found := enclosing(shadows, self._own.work)) is None:
            return False
        if (hidden := np.flatnonzero(shadows[0].hidden)).size:  # they stay as they were shifted
            ends = np.array([shadow.chain.boxes[-1, hidden] for shadow in shadows])
            box[hidden, 0], box[hidden, 1] = ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)
        self._start(box)
        slabs, n = len(self._summary), self._memory.boxes.shape[1]
        self._summary[:], self._memory.rows[0, n:] = found[:slabs], found[slabs:]
        return True

    def current(self) -> Shadow:
        count, *window, summary, hidden = self._memory
        return self._shadow(count, *(a[: count[0]].copy() for a in window), summary.copy(), hidden.copy())

    def _shadow(self, *memory: Any) -> Shadow:
        (count,), rows, boxes, centres, summary, hidden = memory
        chain = Chain(rows[:count], boxes[:count], centres[:count], len(self._states))
        return Shadow(self._states, chain, summary, hidden[: chain.states])

    def _start(self, box: Floats) -> None:
        count, rows, boxes, centres, summary, _ = self._memory
        count[0], rows[0], centres[0], summary[:], summary[:, -2:] = 1, self._blank, 0, 0, _ABSENT
        boxes[0, : len(box)], boxes[0, len(box) :] = box, self._blank[len(box) : boxes.shape[1], -2:]

    def _room(self, stages: int) -> Run:
        n, room = self._blank.shape[1] // 2 - 1, stages + self._sizes.longest + 1
        rows, boxes = np.zeros((room, *self._blank.shape)), np.zeros((room, n, 2))
        found, summaries = (
            np.zeros((stages, n + len(self._goals), 2)),
            np.zeros((stages, *self._summary.shape)),
        )
        return Run(
            Chain(rows, boxes, np.zeros((room, n)), len(self._states)),
            Trail(found, np.zeros(room, np.int64), summaries),
            np.zeros(room, np.int64),
            np.zeros(2, np.int64),
        )
