"""The engines' contract, and what they report."""

from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Floats, inlined, kernel
from uvar.interval.arithmetic import add
from uvar.interval.circular import arc, meet_angle
from uvar.interval.rounding import Interval, is_empty, meet, up
from uvar.sets.cells import Cells
from uvar.solvers.shapes import zonotopes
from uvar.solvers.shapes.shape import STRIDE, USED, blank
from uvar.tape.machine import get, put
from uvar.tracking import boxes
from uvar.tracking.blocks import Block
from uvar.tracking.boxes import BoxEngine, BoxState, width, write
from uvar.tracking.calls import Pace
from uvar.tracking.classic import steps
from uvar.tracking.classic.kept import Enclosure
from uvar.tracking.classic.lines import Lineariser, refresh
from uvar.tracking.loop import HI, LO, run_steps
from uvar.tracking.program import OUTPUTS, Builder

# Past this many lines of code, a linear model's box costs more by its formulas than the shape does.
_LONG = 200


class Pair(NamedTuple):
    classic: steps.Classic
    plain: BoxState  # the `box` engine, untouched, unless the filter is alone
    bounds: Floats  # that it reports


class ClassicEngine:
    def __init__(self, builder: Builder, is_round: bool) -> None:
        made, n = Lineariser(builder), len(builder.states)
        plain, columns = BoxEngine(builder).state, made.lines.slopes.shape[1]
        shape = blank(n, columns if is_round else zonotopes.room(n, columns - n))
        is_alone = made.is_linear and bool(plain.program.spans[len(made.lines.first) - 2, 1] > _LONG)
        self._classic = steps.Classic(
            plain._replace(boxes=plain.boxes.copy()),
            made.lines,
            shape,
            np.zeros(1, dtype=bool),
            np.zeros((n, columns)),
            np.zeros((steps.WORK_ROWS, n)),
            is_round,
            made.is_linear,
            is_alone,
        )
        self._pair = Pair(self._classic, plain, np.zeros((len(builder.system.names), 3)))
        self._pace = Pace()

    def reset(self, box: Floats) -> None:
        self._classic.own.boxes[:, :, 0] = self._pair.plain.boxes[:, :, 0] = box
        self._classic.alive[0] = False

    def run(self, block: Block, out: Floats) -> int:
        return self._pace.run(_run, self._pair, block, out)

    def memory(self) -> list[Any]:
        classic = self._classic
        return [classic.own.boxes, self._pair.plain.boxes, classic.alive, classic.work, *classic.shape[:-1]]

    def current(self) -> Cells:
        own, _, shape, alive, _, _, is_round, _, is_alone = self._classic
        n = len(own.boxes)
        cells = Cells(own.boxes[None, :, :, 0].copy(), own.program.angles[:n])
        if alive[0]:
            body = shape.body.reshape(-1, shape.sizes[STRIDE])[:n, : shape.sizes[USED]]
            cells = Enclosure.of(cells, shape.centre, body, shape.slack, is_round)
        return cells if is_alone else cells.within(self._pair.plain.boxes[:, :, 0])


@inlined
def _predict(pair: Pair, inputs: Floats) -> bool:
    return (pair.classic.is_alone or boxes.predict(pair.plain, inputs)) and steps.predict(
        pair.classic, inputs
    )


@inlined
def _update(pair: Pair, block: Block, first: int, last: int) -> bool:
    own, plain = pair.classic.own, pair.plain
    if not pair.classic.is_alone:
        if not boxes.update(plain, block, first, last):
            return False
        for axis in range(len(own.boxes)):
            if not own.program.angles[axis]:
                both = meet(get(own.boxes, axis, 0), get(plain.boxes, axis, 0))
                if is_empty(both):
                    return False
                put(own.boxes, axis, 0, both)
    return steps.update(pair.classic, block, first, last)


@inlined
def _common(a: Interval, b: Interval, is_angle: bool) -> Interval:
    """Their intersection, and never wider than `a`."""
    if not is_angle:
        return meet(a, b)
    both = meet_angle(b, a) if width(b) < width(a) else meet_angle(a, b)
    both = both if is_empty(both) else arc(both)
    return a if width(both) >= width(a) else both


@inlined
def _report(pair: Pair, out: Floats) -> bool:
    state = pair.classic
    own, lines, shape, n = state.own, state.lines, state.shape, len(state.own.boxes)
    if not (steps.trim(state) and boxes.report(own, out)):
        return False
    if state.alive[0] and len(out) > n:
        refresh(lines, own.program, OUTPUTS, own.boxes, out)
        for k in range(n, len(out)):
            value, error, _ = steps.span(shape, state.work, lines.slopes[k], lines.doubts[k])
            linear = steps.around(value, up(error + steps.extent(shape, state.is_round, lines.slopes[k])))
            linear = add(linear, (lines.offsets[k, 0], lines.offsets[k, 1]))
            both = _common((out[k, LO], out[k, HI]), linear, own.program.angles[k])
            if not is_empty(both):  # an undefined output says nothing of the state
                write(out, k, both)
    if not state.is_alone and boxes.report(pair.plain, pair.bounds):
        for k in range(len(out)):
            plain = pair.bounds[k, LO], pair.bounds[k, HI]
            both = _common(plain, (out[k, LO], out[k, HI]), own.program.angles[k])
            if k < n and is_empty(both):
                return False
            write(out, k, plain if is_empty(both) else both)
    return True


@kernel
def _run(pair: Pair, block: Block, out: Floats) -> int:
    state = pair.classic
    refresh(state.lines, state.own.program, len(state.lines.first) - 1, state.own.boxes, state.work)
    if not state.alive[0]:
        steps.agree(state.shape, state.is_round, state.work, state.own.boxes, state.alive)
    return run_steps(_predict, _update, _report, pair, block, out)
