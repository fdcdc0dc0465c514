"""The `sets` engine for a linear model, as the loop sees it.

Another engine runs first, unaffected by this one, and its bounds are then narrowed. It is `box`, or the cells
where those have something to add: on what is unbounded, and on outputs that are not linear.
"""

from typing import Any

import numpy as np

from uvar.compiled import Floats, kernel
from uvar.interval.rounding import INF, least, most
from uvar.tracking.blocks import Block
from uvar.tracking.boxes import BoxEngine
from uvar.tracking.cells.engine import CellEngine
from uvar.tracking.cells.linked import nonlinear_engine
from uvar.tracking.linear.filtering import Memory
from uvar.tracking.linear.polytopes import Polytopes
from uvar.tracking.linear.stages import add_routines
from uvar.tracking.linear.strand import Strand
from uvar.tracking.linear.structure import Group, linear_groups
from uvar.tracking.loop import ESTIMATE, HI, LO, Engine
from uvar.tracking.program import SENSORS, Builder


def tightest_engine(builder: Builder) -> Engine:
    groups = linear_groups(builder)
    return nonlinear_engine(builder) if groups is None else LinearEngine(builder, groups)


class LinearEngine:
    def __init__(self, builder: Builder, groups: list[Group]) -> None:
        system, each = builder.system, SENSORS + len(builder.sensors)
        ranges = [noise.within for noise in system.noises.values()]
        ranges += [state.first for state in system.states.values()]
        plain = np.isfinite(ranges).all() and sum(len(g.outputs) for g in groups) == len(builder.outputs)
        self._first: Engine = (BoxEngine if plain else CellEngine)(Builder(system, builder.curves))
        routines = [add_routines(builder, group, each * k) for k, group in enumerate(groups, 1)]
        program = builder.finish(1)
        self._strands = [Strand(program, *both) for both in zip(groups, routines, strict=True)]
        self._box = np.zeros((len(builder.states), 2))

    def reset(self, box: Floats) -> None:
        self._box[:] = box
        self._first.reset(box)
        for strand in self._strands:
            strand.reset(box)

    def run(self, block: Block, out: Floats) -> int:
        done = self._first.run(block, out)
        for strand in self._strands:
            done = strand.run(block, out[:done])
        _centre_estimates(out[:done])
        if done:
            self._box[:] = out[done - 1, : len(self._box), LO:]
        return done

    def smooth(self, block: Block, out: Floats) -> int:
        """After a reset, narrow the filter's bounds for a block by the later readings too.

        Returns -1, or a step at which that proves the set empty. Only the steps after it are then of use.
        """
        empty = max(strand.smooth(block, out) for strand in self._strands)
        _centre_estimates(out)
        return empty

    def memory(self) -> list[Any]:
        return [self._box, *self._first.memory(), *(array for s in self._strands for array in s.memory())]

    def absorb(self, memories: list[list[Any]], box: Floats) -> bool:
        """Hold the sets of these memories too, all within a box. False if that proves to be nothing."""
        self._box[:] = box
        self._first.reset(box)
        size = len(Memory._fields)
        places = range(len(memories[0]) - size * len(self._strands), len(memories[0]), size)
        return all(
            strand.absorb([memory[at : at + size] for memory in memories], box)
            for strand, at in zip(self._strands, places, strict=True)
        )

    def current(self) -> Polytopes:
        shadows = tuple(strand.current() for strand in self._strands)
        return Polytopes(self._box[None].copy(), np.zeros(len(self._box), bool), shadows=shadows)


@kernel
def _centre_estimates(out: Floats) -> None:
    """The middle of the bounds, or where there is none, the nearest point to the estimate so far."""
    for step in range(len(out)):
        for k in range(out.shape[1]):
            lo, hi = out[step, k, LO], out[step, k, HI]
            middle = 0.5 * lo + 0.5 * hi
            chosen = middle if abs(middle) < INF else out[step, k, ESTIMATE]
            out[step, k, ESTIMATE] = least(most(chosen, lo), hi)
