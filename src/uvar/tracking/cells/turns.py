"""Move a plane by M (cos a, sin a), where only the angle a depends on the cell, as a vehicle moves.

M is affine in the noises, so along each direction the step is a sum of sinusoids, whose weights all cells
share. A cell needs only the sums at the two ends of its arc. They bound what lies between in three ways:
an arc is within its chord and the tangents at its ends; a sinusoid peaks at most half the arc from an end;
and it never exceeds its amplitude.
"""

import math

import numpy as np

from uvar.compiled import Floats, Ints, inlined, internal
from uvar.interval.arithmetic import add
from uvar.interval.circular import half_turns, sin_pi
from uvar.interval.rounding import EPS, INF, TINY, magnitude, meet
from uvar.solvers import frames, lanes, polygons
from uvar.solvers.frames import Frame, Matrix
from uvar.solvers.lanes import Lanes
from uvar.solvers.polygons import SIDES, Shape
from uvar.tape.machine import get, put
from uvar.tracking.cells.state import COUNT, Store

_HALF = SIDES // 2
_LONGEST = 0.9  # half turns. The tangents of a longer arc meet too far away
_MAGNIFIED = 128  # up to that length, this covers all that they can do to an error in a sum or a sine
# A row of the table is for half the polygon's directions, and then for the two axes.
_ROW = _HALF + 4
_AHEAD, _BEHIND, _AMPLITUDE, _WEIGHTS = range(0, 4 * _ROW, _ROW)  # where its rows start
# The cosine and sine at each end, then the factors for the apex of the tangents and for a peak.
Arc = tuple[float, ...]


def scratch_size(terms: int, cells: int) -> int:
    return _WEIGHTS + 2 * _ROW * terms + 12 * cells


@internal
def _weigh(table: Floats, term: int, frame: Frame, m: Matrix) -> None:
    """Note the weights of the cosine and the sine along each direction, for one term of M."""
    at, local = _WEIGHTS + 2 * _ROW * term, frames.product((frame[0], frame[1], frame[2], frame[3]), m)
    for k in range(2):
        lanes.store(table, at + k * _ROW, polygons.along_directions(local[k], local[2 + k]))
        table[at + k * _ROW + _HALF], table[at + k * _ROW + _HALF + 1] = m[k], m[2 + k]
    for k in range(0, _ROW, 4):
        p, q = lanes.load4(table, at + k), lanes.load4(table, at + _ROW + k)
        size = lanes.root(lanes.fused(p, p, lanes.fused(q, q, TINY * TINY)))
        lanes.store(table, _AMPLITUDE + k, lanes.add(size, lanes.load4(table, _AMPLITUDE + k)))


@inlined
def _tabulate(table: Floats, frame: Frame, values: Floats, entry: Ints, terms: Ints) -> None:
    """The first term's place is taken by the middle of M. Errors go with the drift, ahead and behind."""
    for k in range(_ROW):
        table[_AMPLITUDE + k] = 0.0
    a = b = c = d = size_x = size_y = doubt_x = doubt_y = 0.0
    for k in range(len(terms) - 1, -1, -1):
        p, q = get(values, terms[k, 1], 0), get(values, terms[k, 2], 0)
        r, s, along = get(values, terms[k, 3], 0), get(values, terms[k, 4], 0), get(values, terms[k, 5], 0)
        m = 0.5 * (p[0] + p[1]), 0.5 * (q[0] + q[1]), 0.5 * (r[0] + r[1]), 0.5 * (s[0] + s[1])
        middle, radius = 0.5 * (along[0] + along[1]), 0.5 * (along[1] - along[0])
        a, b, c, d = a + m[0] * middle, b + m[1] * middle, c + m[2] * middle, d + m[3] * middle
        reach = magnitude(along) + TINY
        size_x += (abs(m[0]) + abs(m[1]) + TINY) * reach
        size_y += (abs(m[2]) + abs(m[3]) + TINY) * reach
        doubt_x += ((p[1] - p[0]) + (q[1] - q[0])) * reach
        doubt_y += ((r[1] - r[0]) + (s[1] - s[0])) * reach
        scaled = m[0] * radius, m[1] * radius, m[2] * radius, m[3] * radius
        _weigh(table, k, frame, scaled if k else (a, b, c, d))
    x, y = get(values, entry[3], 0), get(values, entry[4], 0)
    spread, u, v, sizes, doubts = frames.box(frame, x, y)
    sizes = sizes[0] + _MAGNIFIED * size_x, sizes[1] + _MAGNIFIED * size_y
    total = spread, u, v, sizes, (doubts[0] + doubt_x, doubts[1] + doubt_y)
    ahead, behind = frames.finished(total, frame, len(terms) + 2)
    lanes.store(table, _AHEAD, ahead)
    lanes.store(table, _BEHIND, behind)
    ex, ey = frames.errors(total, len(terms) + 2)
    table[_AHEAD + _HALF], table[_BEHIND + _HALF] = x[1] + ex, ex - x[0]
    table[_AHEAD + _HALF + 1], table[_BEHIND + _HALF + 1] = y[1] + ey, ey - y[0]


@inlined
def _at_ends(like: Lanes, table: Floats, at: int, arc: Arc) -> Shape:
    p, q = lanes.load_like(like, table, at), lanes.load_like(like, table, at + _ROW)
    first = lanes.fused(p, arc[0], lanes.multiply(q, arc[1]))
    return first, lanes.fused(p, arc[2], lanes.multiply(q, arc[3]))


@inlined
def _between(first: Lanes, last: Lanes, amplitude: Lanes, arc: Arc) -> Lanes:
    """The most that a sum can be along an arc. For an arc of NaN, that is the amplitude."""
    larger = lanes.most(first, last)
    apex, peak = lanes.multiply(lanes.add(first, last), arc[4]), lanes.multiply(larger, arc[5])
    return lanes.most(larger, lanes.least(lanes.least(apex, peak), amplitude))


@inlined
def _step(zero: Lanes, table: Floats, at: int, terms: int, arc: Arc) -> Shape:
    """How far a cell can move along some directions, and against them."""
    first = last = zero
    for term in range(1, terms):
        p, q = _at_ends(zero, table, at + _WEIGHTS + 2 * _ROW * term, arc)
        first, last = lanes.add_size(first, p), lanes.add_size(last, q)
    p, q = _at_ends(zero, table, at + _WEIGHTS, arc)
    amplitude = lanes.load_like(zero, table, at + _AMPLITUDE)
    ahead = _between(lanes.add(first, p), lanes.add(last, q), amplitude, arc)
    behind = _between(lanes.subtract(first, p), lanes.subtract(last, q), amplitude, arc)
    return (
        lanes.add(ahead, lanes.load_like(zero, table, at + _AHEAD)),
        lanes.add(behind, lanes.load_like(zero, table, at + _BEHIND)),
    )


@internal
def turn(store: Store, values: Floats, entry: Ints, terms: Ints, table: Floats) -> None:
    """Apply a TURN entry to the polygons, and narrow the moved boxes to it."""
    plane, count, boxes, moved = entry[1], store.tally[COUNT], store.boxes[0], store.boxes[1]
    _tabulate(table, frames.load(store.frames[plane]), values, entry, terms)
    waves, angle = table[_WEIGHTS + 2 * _ROW * len(terms) :], entry[2]
    arcs = waves[4 * count :]  # each cell's factors, and later its steps along the axes
    for cell in range(count):
        lo, hi = half_turns(get(values, angle, cell))
        whole = 2 * np.rint(0.5 * lo) if hi - lo < _LONGEST else math.nan
        lo, hi = lo - whole, hi - whole
        waves[4 * cell], waves[4 * cell + 1] = 0.5 - abs(lo), lo
        waves[4 * cell + 2], waves[4 * cell + 3] = 0.5 - abs(hi), hi
    for k in range(4 * count):
        waves[k] = sin_pi(waves[k])
    for cell in range(count):
        at = 4 * cell
        apex = 1 / (1 - 128 * EPS + waves[at] * waves[at + 2] + waves[at + 1] * waves[at + 3])
        arcs[2 * at], arcs[2 * at + 1] = apex, math.sqrt(2 * apex)
    for cell in range(count):
        at = 4 * cell
        arc = waves[at], waves[at + 1], waves[at + 2], waves[at + 3], arcs[2 * at], arcs[2 * at + 1]
        h = store.polygons[0, cell, plane]
        polygons.add_shape(h, _step(lanes.spread(0.0), table, 0, len(terms), arc))
        ahead, behind = _step(lanes.four(0.0), table, _HALF, len(terms), arc)
        lanes.store(arcs, 2 * at, lanes.least(ahead, INF))
        lanes.store(arcs, 2 * at + 4, lanes.least(behind, INF))
    for k in range(2):
        axis = store.planes[plane, k]
        for cell in range(count):
            reached = add(get(boxes, axis, cell), (-arcs[8 * cell + 4 + k], arcs[8 * cell + k]))
            put(moved, axis, cell, meet(get(moved, axis, cell), reached))
