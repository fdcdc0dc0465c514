"""The backward pass that suits any engine: contract each step's box to what can reach the next one."""

import math
from collections.abc import Mapping

import numpy as np

from uvar.compiled import Floats, kernel
from uvar.models.system import Equation, System
from uvar.tape.graph import Curve, NamedCurve
from uvar.tape.machine import put
from uvar.tracking import boxes
from uvar.tracking.blocks import Block, motion_columns
from uvar.tracking.boxes import BoxEngine, BoxState
from uvar.tracking.loop import ESTIMATE, HI, LO
from uvar.tracking.narrowing import narrow_step
from uvar.tracking.program import Builder


class BoxPass:
    """The motion acts as one more sensor, whose readings are the next step's bounds."""

    def __init__(self, system: System, curves: Mapping[NamedCurve, Curve]) -> None:
        builder = Builder(system, curves)
        roots = [
            builder.constraint(Equation(value.slot, state.angle, ""), name)
            for (name, state), value in zip(system.states.items(), builder.moved, strict=True)
        ]
        columns = [*(f"={name}" for name in system.states), *motion_columns(system)]
        builder.add([], columns, constraints=roots)
        self._state = BoxEngine(builder).state
        self._states, self._columns, self._sensor = len(roots), len(columns), len(system.sensors)

    def run(self, block: Block, out: Floats) -> int:
        """Narrow `out` from its end. Returns the step that is proved empty, or -1."""
        first = block.first + np.arange(block.steps + 1)
        added, is_read = first[:-1], np.ones(first[-1], dtype=bool)
        is_read[added] = False
        sensors = np.full(first[-1], self._sensor)
        known = np.zeros((first[-1], max(self._columns, block.known.shape[1]), 2))
        sensors[is_read], known[is_read, : block.known.shape[1]] = block.sensors, block.known
        known[added[:-1], self._states : self._columns] = block.inputs[1:]
        longer = block._replace(first=first, sensors=sensors, known=known)
        return _run(self._state, longer, out, np.empty(out.shape[1:]))


@kernel
def _run(state: BoxState, block: Block, out: Floats, found: Floats) -> int:
    states = len(state.boxes)
    for k in range(len(out) - 2, -1, -1):
        row = block.first[k]
        for axis in range(states):
            put(state.boxes, axis, 0, (out[k, axis, LO], out[k, axis, HI]))
            block.known[row, axis, 0], block.known[row, axis, 1] = out[k + 1, axis, LO], out[k + 1, axis, HI]
        if not boxes.update(state, block, row, block.first[k + 1]):
            return k
        boxes.report(state, found)
        for quantity in range(len(found)):  # the filter's estimate may be on an island, and not between two
            is_same = found[quantity, HI] - found[quantity, LO] >= out[k, quantity, HI] - out[k, quantity, LO]
            found[quantity, ESTIMATE] = out[k, quantity, ESTIMATE] if is_same else math.nan
        if not narrow_step(out[k], found, state.program.angles, states):
            return k
    return -1
