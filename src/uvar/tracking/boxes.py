"""The `box` engine: one interval for each state."""

import math
from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Floats, inlined, internal, kernel
from uvar.interval.arithmetic import add
from uvar.interval.circular import ANY_ANGLE, TURN, arc
from uvar.interval.rounding import ENTIRE, Interval, centre, is_empty, magnitude, meet
from uvar.sets.cells import Cells
from uvar.tape.machine import backward, get, put
from uvar.tracking.loop import ESTIMATE, HI, LO, run_steps
from uvar.tracking.program import MOTION, OUTPUTS, SENSORS, Builder, Program, evaluate
from uvar.tracking.timeline import DROPPED, Block

MAX_PASSES = 12
WORTH_REPEATING = 0.9  # a pass that leaves some state under this share of its width earns another
# The box is column 0. Column 1 is the same box with its angles cut open at the far side of the circle.
_BOX, _TURNED, _BEFORE = 0, 1, 2


class BoxState(NamedTuple):
    program: Program
    boxes: Floats


class BoxEngine:
    def __init__(self, builder: Builder, columns: int = 2) -> None:
        self.state = BoxState(builder.finish(columns), np.zeros((len(builder.states), 2, 3)))

    def reset(self, box: Floats) -> None:
        self.state.boxes[:, :, _BOX] = box

    def run(self, block: Block, out: Floats) -> int:
        return _run(self.state, block, out)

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
    program, boxes = state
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
    program, boxes = state
    for _ in range(MAX_PASSES):
        count = 1
        for axis in range(len(boxes)):
            value = get(boxes, axis, _BOX)
            put(boxes, axis, _BEFORE, value)
            if program.angles[axis] and width(value) > math.pi:
                # A reading may keep both ends of so wide an angle, and their hull is no narrower.
                value, count = add(ANY_ANGLE, (centre(value) + math.pi, centre(value) + math.pi)), 2
            put(boxes, axis, _TURNED, value)
        for row in range(first, last):
            if block.sensors[row] != DROPPED:
                narrow(program, block.sensors[row], boxes, block.known[row], count)
                if math.isnan(boxes[0, 0, _BOX]) or math.isnan(boxes[0, 0, count - 1]):
                    return False
        repeat = False
        for axis in range(len(boxes)):
            value, other = get(boxes, axis, _BOX), get(boxes, axis, count - 1)
            if not program.angles[axis]:
                value = meet(value, other)
            elif width(other) < width(value):
                value = other
            if is_empty(value):
                return False
            put(boxes, axis, _BOX, value)
            repeat |= width(value) < WORTH_REPEATING * width(get(boxes, axis, _BEFORE))
        if not repeat:
            break
    return True


@inlined
def write(out: Floats, quantity: int, value: Interval) -> None:
    out[quantity, ESTIMATE], out[quantity, LO], out[quantity, HI] = centre(value), value[0], value[1]


@internal
def report(state: BoxState, out: Floats) -> bool:
    program, boxes = state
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
