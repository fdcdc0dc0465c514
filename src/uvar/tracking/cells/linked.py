"""Cells with a zonotope beside them, for a model that links more than two states.

Polygons keep such links only in pairs, and can diverge where a zonotope holds. Neither affects the other:
passing bounds between them at each step gains under 3%.
"""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Flags, Floats, kernel
from uvar.interval.rounding import centre
from uvar.sets.cells import Cells
from uvar.tracking.blocks import Block
from uvar.tracking.cells.engine import CellEngine
from uvar.tracking.cells.layout import Layout, choose_layout
from uvar.tracking.classic.engine import ClassicEngine
from uvar.tracking.loop import ESTIMATE, HI, LO
from uvar.tracking.narrowing import narrow_step
from uvar.tracking.program import Builder

MAX_STATES = 64  # a zonotope's step is cubic in them


def nonlinear_engine(builder: Builder) -> CellEngine:
    layout = choose_layout(builder)
    planes_overlap = len(set().union(*layout.planes)) < 2 * len(layout.planes)
    return (LinkedEngine if planes_overlap and len(builder.states) <= MAX_STATES else CellEngine)(
        builder, layout
    )


class LinkedEngine(CellEngine):
    def __init__(self, builder: Builder, layout: Layout) -> None:
        super().__init__(builder, layout)
        self._zonotope = ClassicEngine(Builder(builder.system, builder.curves), is_round=False)

    def reset(self, box: Floats) -> None:
        super().reset(box)
        self._zonotope.reset(box)

    def run(self, block: Block, out: Floats) -> int:
        found = np.empty_like(out)
        done = min(super().run(block, out), self._zonotope.run(block, found))
        return _meet(out[:done], found, self.state.box.program.angles, len(self.state.store.roles))

    def memory(self) -> list[Any]:
        return super().memory() + self._zonotope.memory()

    def absorb(self, memories: list[list[Any]], box: Floats) -> bool:
        self._zonotope.reset(box)
        return super().absorb([memory[: len(CellEngine.memory(self))] for memory in memories], box)

    def current(self) -> Cells:
        convex = self._zonotope.current()
        if convex.is_empty():
            return convex
        return LinkedCells(**vars(super().current().within(convex.boxes[0])), convex=convex)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinkedCells(Cells):
    """The part of some cells that is in another set."""

    convex: Cells

    def contains(self, point: ArrayLike) -> bool:
        return super().contains(point) and self.convex.contains(point)


@kernel
def _meet(out: Floats, found: Floats, angles: Flags, states: int) -> int:
    """Narrow `out`, and return how many steps have anything left."""
    for step in range(len(out)):
        for k in range(len(angles)):  # an estimate off the middle is on an island, so it stays if it can
            estimate = out[step, k, ESTIMATE]
            is_middle = estimate == centre((out[step, k, LO], out[step, k, HI]))
            found[step, k, ESTIMATE] = math.nan if is_middle else estimate
        if not narrow_step(out[step], found[step], angles, states):
            return step
    return len(out)
