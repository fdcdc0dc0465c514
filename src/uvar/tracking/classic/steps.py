"""One step of a filter that holds a zonotope or an ellipsoid, cut down by a box.

The shape and the box agree on each angle's count of turns: some one copy of the true state lies in both.
"""

import math
from typing import NamedTuple

import numpy as np

from uvar.compiled import Flags, Floats, inlined, internal, multiply_add
from uvar.interval.arithmetic import add, div, neg, sub
from uvar.interval.circular import TURN, meet_angle, turned
from uvar.interval.rounding import (
    ENTIRE,
    INF,
    TINY,
    Interval,
    centre,
    down,
    is_empty,
    least,
    meet,
    most,
    up,
)
from uvar.solvers.shapes import ellipsoids, zonotopes
from uvar.solvers.shapes.shape import ROOM, USED, Shape, clear, rounding, transform
from uvar.tape.machine import get, put
from uvar.tracking import boxes
from uvar.tracking.blocks import DROPPED, Block
from uvar.tracking.boxes import MAX_PASSES, WIDE_ANGLE, BoxState, width
from uvar.tracking.classic.lines import Lines, refresh
from uvar.tracking.program import MOTION, SENSORS

_LARGEST = 1e100  # a wider box is left alone, as an ellipsoid holds squares
_WORTH_CUTTING = 2.0  # the shape is cut to the box on an axis where it is this many times as wide
_USELESS = 8.0  # and starts again if it is so many times as wide on all as it would then be
# The rows of `Classic.work`: the box, the next shape, and a unit vector.
_MIDDLE, _RADIUS, _CENTRE, _SLACK, _UNIT, _NO_DOUBT, WORK_ROWS = range(7)


class Classic(NamedTuple):
    own: BoxState  # the box that the shape narrows
    lines: Lines
    shape: Shape
    alive: Flags  # [0]: the shape holds the state. Otherwise the box carries on alone
    matrix: Floats  # of the motion
    work: Floats
    is_round: bool
    is_linear: bool  # then the lines stand in for the formulas, while the shape is alive
    is_alone: bool  # no `box` engine runs beside it, so it must narrow its box as far as one would


@inlined
def around(middle: float, radius: float) -> Interval:
    return (down(middle - radius), up(middle + radius)) if abs(middle) + radius < INF else ENTIRE


@inlined
def _halves(a: Interval) -> tuple[float, float]:
    middle = centre(a)
    return middle, up(most(a[1] - middle, middle - a[0]))


@inlined
def span(shape: Shape, work: Floats, a: Floats, doubt: Floats) -> tuple[float, float, Interval]:
    """For true slopes near `a`: a @ centre, all that the body leaves out of the rest, and the box's range."""
    n, share = len(shape.centre), rounding(len(a))
    value = error = slack = middle = radius = 0.0
    for k in range(n):
        weight, size = abs(a[k]), abs(shape.centre[k]) + shape.reach[k] + shape.slack[k]
        size = most(abs(work[_MIDDLE, k]) + work[_RADIUS, k], size)
        value, slack = multiply_add(a[k], shape.centre[k], value), multiply_add(weight, shape.slack[k], slack)
        middle = multiply_add(a[k], work[_MIDDLE, k], middle)
        radius = multiply_add(weight, work[_RADIUS, k], radius)
        error = multiply_add(multiply_add(share, weight, doubt[k]), size, error)
    for k in range(n, len(a)):
        radius, error = radius + abs(a[k]), error + doubt[k] + share * abs(a[k])
    error = error * (1 + share) + TINY
    return value, up(error + slack) if abs(value) < INF else INF, around(middle, up(radius + error))


@inlined
def extent(shape: Shape, is_round: bool, a: Floats) -> float:
    return ellipsoids.extent(shape, a) if is_round else zonotopes.extent(shape, a)


@inlined
def _widen(shape: Shape, is_round: bool, segments: Floats) -> None:
    if is_round:
        ellipsoids.widen(shape, segments)
    else:
        zonotopes.widen(shape, segments)


@internal
def _cut(
    shape: Shape, is_round: bool, work: Floats, a: Floats, doubt: Floats, limits: Interval, modular: bool
) -> bool:
    """Keep the points where a @ x is within limits. False if there are none."""
    if not is_round and shape.sizes[USED] == shape.sizes[ROOM]:
        zonotopes.widen(shape, work[:, :0])
    value, error, boxed = span(shape, work, a, doubt)
    whole = extent(shape, is_round, a)
    if not error + whole < INF:
        return True
    if modular:
        turns = div(sub(meet(boxed, around(value, up(error + whole))), limits), TURN)
        if not np.ceil(turns[0]) == np.floor(turns[1]):
            return bool(np.ceil(turns[0]) < np.floor(turns[1]))
        limits = turned(limits, np.ceil(turns[0]))
    strip = meet(sub(meet(limits, boxed), around(value, error)), (-whole, whole))
    if is_empty(strip):
        return False
    middle, radius = _halves(strip)
    if is_round:
        ellipsoids.cut(shape, whole, middle, radius)
    elif radius < whole:
        zonotopes.cut(shape, whole, middle, radius)
    return True


@internal
def agree(shape: Shape, is_round: bool, work: Floats, box: Floats, alive: Flags) -> bool:
    """Cut the box down to the shape, or start the shape from the box. False if they do not meet."""
    n, is_bounded, is_useful = len(shape.centre), True, False
    for i in range(n):
        alive[0] &= abs(shape.centre[i]) + shape.reach[i] + shape.slack[i] < INF
    for i in range(n):
        side = get(box, i, 0)
        if alive[0]:
            side = meet(side, around(shape.centre[i], up(shape.reach[i] + shape.slack[i])))
            if is_empty(side):
                return False
            put(box, i, 0, side)
        work[_MIDDLE, i], work[_RADIUS, i] = _halves(side)
        is_bounded &= work[_RADIUS, i] < _LARGEST
        is_useful |= shape.reach[i] < _USELESS * math.sqrt(n) * work[_RADIUS, i]
    if is_bounded and not (alive[0] and is_useful):
        clear(shape)
        for i in range(n):
            shape.centre[i], shape.slack[i] = work[_MIDDLE, i], work[_RADIUS, i]
        _widen(shape, is_round, work[:, :0])
    alive[0] = is_bounded
    return True


@inlined
def _settle(state: Classic) -> bool:
    """After some cuts."""
    if state.alive[0] and not state.is_round:
        zonotopes.measure(state.shape)
    return agree(state.shape, state.is_round, state.work, state.own.boxes, state.alive)


@inlined
def predict(state: Classic, inputs: Floats) -> bool:
    own, lines, shape, work, matrix = state.own, state.lines, state.shape, state.work, state.matrix
    n, is_lean = len(shape.centre), state.is_linear and state.alive[0]
    if state.alive[0]:
        refresh(lines, own.program, MOTION, own.boxes, inputs)
    if not (is_lean or boxes.predict(own, inputs)):
        return False
    if state.alive[0]:
        for i in range(n):
            offset, is_angle = (lines.offsets[i, 0], lines.offsets[i, 1]), own.program.angles[i]
            value, error, boxed = span(shape, work, lines.slopes[i], lines.doubts[i])
            linear = add(boxed, offset)
            side = linear if is_lean else get(own.boxes, i, 0)
            # Where the line's remainder is as wide as the whole box, the state starts again from the box.
            follows = width(offset) + 2 * error < width(side) and not (is_angle and width(side) >= TURN[0])
            if follows:
                side = meet_angle(linear, side) if is_angle else meet(linear, side)
            if is_empty(side):
                return False
            put(own.boxes, i, 0, side)
            work[_CENTRE, i], work[_SLACK, i] = _halves(
                add(around(value, error), offset) if follows else side
            )
            for k in range(matrix.shape[1]):
                matrix[i, k] = lines.slopes[i, k] if follows else 0.0
        if state.is_round:
            ellipsoids.move(shape, matrix)
        else:
            transform(shape, matrix)
        for i in range(n):
            shape.centre[i], shape.slack[i] = work[_CENTRE, i], work[_SLACK, i]
        _widen(shape, state.is_round, matrix[:, n:])
    return agree(shape, state.is_round, work, own.boxes, state.alive)


@inlined
def _narrow_box(state: Classic, block: Block, first: int, last: int) -> bool:
    """Apply rows to the box through their formulas."""
    own, work = state.own, state.work
    for _ in range(MAX_PASSES if state.is_alone else 1):
        if not boxes.update(own, block, first, last):
            return False
        has_shrunk = False
        for i in range(len(own.boxes)):
            before, side = around(work[_MIDDLE, i], work[_RADIUS, i]), get(own.boxes, i, 0)
            has_shrunk |= width(side) < (1 - 1e-9) * width(before)
            if state.alive[0] and own.sensed[i] and width(before) > WIDE_ANGLE:  # it may have gained a turn
                same = meet_angle(before, side)
                state.alive[0] = width(same) < width(side) + 1e-6
                put(own.boxes, i, 0, same if state.alive[0] else side)
        if not agree(state.shape, state.is_round, work, own.boxes, state.alive):
            return False
        if not has_shrunk:
            break
    return True


@inlined
def _may_narrow(state: Classic, row: int, limits: Interval) -> bool:
    """Could a linear reading cut the box?"""
    a, work, middle, radius, longest = state.lines.slopes[row], state.work, 0.0, 0.0, 0.0
    for k in range(len(state.shape.centre)):
        side = abs(a[k]) * work[_RADIUS, k]
        middle, radius, longest = middle + a[k] * work[_MIDDLE, k], radius + side, most(side, longest)
    return bool(least(limits[1] - middle, middle - limits[0]) + radius < 2 * longest)


@inlined
def update(state: Classic, block: Block, first: int, last: int) -> bool:
    own, lines, is_lean, is_due = state.own, state.lines, state.is_linear and state.alive[0], False
    # Formulas are linearised over the box, so it is narrowed first.
    if not (is_lean or _narrow_box(state, block, first, last)):
        return False
    for row in range(first, last):
        if block.sensors[row] == DROPPED or not state.alive[0]:
            continue
        part, known = SENSORS + block.sensors[row], block.known[row]
        refresh(lines, own.program, part, own.boxes, known)
        for line in range(lines.first[part], lines.first[part + 1]):
            if math.isnan(known[line - lines.first[part], 0]):
                continue
            a, doubt = lines.slopes[line], lines.doubts[line]
            limits = neg((lines.offsets[line, 0], lines.offsets[line, 1]))
            is_due = is_due or (state.is_alone and _may_narrow(state, line, limits))
            if not _cut(state.shape, state.is_round, state.work, a, doubt, limits, lines.modular[line]):
                return False
        if not (is_lean or _settle(state)):
            return False
    return not is_lean or (_settle(state) and (not is_due or _narrow_box(state, block, first, last)))


@inlined
def trim(state: Classic) -> bool:
    """Tell the shape what only the box knows, such as `always` and sharply bent readings."""
    shape, work, has_cut = state.shape, state.work, False
    # A wider strip would not make an ellipsoid smaller.
    ratio = most(math.sqrt(len(shape.centre)) * state.is_round, _WORTH_CUTTING)
    for i in range(len(shape.centre) if state.alive[0] else 0):
        if shape.reach[i] > ratio * work[_RADIUS, i]:
            work[_UNIT, i], has_cut = 1.0, True
            is_left = _cut(shape, state.is_round, work, work[_UNIT], work[_NO_DOUBT], ENTIRE, False)
            work[_UNIT, i] = 0.0
            if not is_left:
                return False
    return not has_cut or _settle(state)
