"""The `box` engine: one interval for each state."""

import math
from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Flags, Floats, inlined, internal, kernel
from uvar.interval.circular import TURN, arc
from uvar.interval.rounding import ENTIRE, Interval, centre, is_empty, magnitude
from uvar.sets.cells import Cells
from uvar.solvers.gaps import BINS, cover
from uvar.tape.machine import backward, get, put
from uvar.tracking.blocks import DROPPED, Block
from uvar.tracking.calls import Pace
from uvar.tracking.loop import ESTIMATE, HI, LO, run_steps
from uvar.tracking.program import MOTION, OUTPUTS, SENSORS, Builder, Program, evaluate

MAX_PASSES = 12
WORTH_REPEATING = 0.8  # a pass that leaves some state under this share of its width earns another
# Readings cut little from a box with a wide angle, so they are applied to slices of it.
WIDE_ANGLE, SLICES = math.pi, 8
_BOX = 0  # the box's own column; the slices borrow it and the next ones


class BoxState(NamedTuple):
    program: Program
    boxes: Floats
    sensed: Flags  # the angles that a sensor depends on
    work: Floats


class BoxEngine:
    def __init__(self, builder: Builder, columns: int = SLICES) -> None:
        program, states = builder.finish(columns), len(builder.states)
        sensed = program.angles[:states].copy()
        if sensed.any():
            read = builder.tape.ancestors(root.slot for roots in builder.constraints for root in roots)
            sensed &= np.isin([state.slot for state in builder.states], read)
        self.state = BoxState(
            program, np.zeros((states, 2, SLICES)), sensed, np.zeros((3, max(BINS, states)))
        )
        self._pace = Pace()

    def reset(self, box: Floats) -> None:
        self.state.boxes[:, :, _BOX] = box

    def run(self, block: Block, out: Floats) -> int:
        return self._pace.run(_run, self.state, block, out)

    def memory(self) -> list[Any]:
        return [self.state.boxes]

    def box(self) -> Floats:
        return self.state.boxes[:, :, _BOX].copy()

    def current(self) -> Cells:
        return Cells(self.box()[None], self.state.program.angles[: len(self.state.boxes)])


@inlined
def width(a: Interval) -> float:
    return a[1] - a[0]


@internal
def predict(state: BoxState, inputs: Floats) -> bool:
    program, boxes = state.program, state.boxes
    for entry in evaluate(program, MOTION, boxes, inputs, 1):
        axis, value = program.entries[entry, 1], get(program.machine.values, program.entries[entry, 2], 0)
        if is_empty(value):
            return False
        if program.angles[axis] and (width(value) > TURN[0] or magnitude(value) > 2 * TURN[0]):
            value = arc(value)
        put(boxes, axis, _BOX, value)
    return True


@internal
def narrow(program: Program, sensor: int, boxes: Floats, known: Floats, count: int) -> None:
    """Cut boxes down to one row of a sensor."""
    evaluate(program, SENSORS + sensor, boxes, known, count)
    start, stop = program.spans[SENSORS + sensor, 0], program.spans[SENSORS + sensor, 1]
    backward(program.machine, start, stop, boxes, known, count)


@internal
def update(state: BoxState, block: Block, first: int, last: int) -> bool:
    boxes, sliced = state.boxes, False
    for angle in range(len(boxes)):
        lo, hi = get(boxes, angle, _BOX)
        if not (state.sensed[angle] and hi - lo > WIDE_ANGLE):
            continue
        for k in range(SLICES - 1, -1, -1):
            for axis in range(len(boxes)):
                put(boxes, axis, k, get(boxes, axis, _BOX))
            edge = lo + (hi - lo) * k / SLICES
            put(boxes, angle, k, (edge, hi if k == SLICES - 1 else boxes[angle, 0, k + 1]))
        count, sliced = _contract(state, block, first, last, SLICES), True
        if count == 0:
            return False
        for axis in range(len(boxes)):
            put(boxes, axis, _BOX, cover(boxes, axis, count, axis == angle, state.work))
    return sliced or _contract(state, block, first, last, 1) > 0


@internal
def _contract(state: BoxState, block: Block, first: int, last: int, count: int) -> int:
    """Apply rows to some boxes for as long as that pays. Returns how many boxes are left."""
    boxes, before = state.boxes, state.work[2]
    for attempt in range(MAX_PASSES):
        repeat = attempt == 0
        for axis in range(len(boxes)):
            now = width(cover(boxes, axis, count, False, state.work))
            repeat |= now < WORTH_REPEATING * before[axis]
            before[axis] = now
        if not repeat:
            break
        for row in range(first, last):
            if block.sensors[row] != DROPPED:
                narrow(state.program, block.sensors[row], boxes, block.known[row], count)
        for k in range(count - 1, -1, -1):
            if math.isnan(boxes[0, 0, k]):
                count -= 1
                for axis in range(len(boxes)):
                    put(boxes, axis, k, get(boxes, axis, count))
        if count == 0:
            break
    return count


@inlined
def write(out: Floats, quantity: int, value: Interval) -> None:
    out[quantity, ESTIMATE], out[quantity, LO], out[quantity, HI] = centre(value), value[0], value[1]


@internal
def report(state: BoxState, out: Floats) -> bool:
    program, boxes = state.program, state.boxes
    for axis in range(len(boxes)):
        write(out, axis, arc(get(boxes, axis, _BOX)) if program.angles[axis] else get(boxes, axis, _BOX))
    if len(out) > len(boxes):
        for entry in evaluate(program, OUTPUTS, boxes, out, 1):
            quantity, value = (
                program.entries[entry, 1],
                get(program.machine.values, program.entries[entry, 2], 0),
            )
            value = ENTIRE if is_empty(value) else value  # an undefined output says nothing of the state
            write(out, quantity, arc(value) if program.angles[quantity] else value)
    return True


@kernel
def _run(state: BoxState, block: Block, out: Floats) -> int:
    return run_steps(predict, update, report, state, block, out)
