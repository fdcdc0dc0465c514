"""What a zonotope and an ellipsoid share: a centre, a wide matrix, and the products with that matrix."""

from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints, inlined, internal
from uvar.interval.rounding import EPS
from uvar.solvers.lanes import WIDTH, Lanes, fused, load, spread, store
from uvar.tape.runner import aligned


class Shape(NamedTuple):
    """The points centre + z + e, with z in the body and |e| <= slack. Rounding goes into the slack."""

    centre: Floats
    slack: Floats
    reach: Floats  # at least the body's radius on each axis
    units: Floats  # 1 over the reach when it last grew, so that no choice depends on the model's units
    body: Floats  # a row for each axis, and a spare one. All are 0 past the columns in use
    sizes: Ints  # USED, STRIDE, ROOM and OWED
    work: Floats  # two rows, and then WIDTH numbers for each axis


USED, STRIDE, ROOM = range(3)  # columns: in use, from one row to the next, and at most
OWED = 3  # 1 while a zonotope's last cut is still in the work, and not in the body


def blank(axes: int, room: int) -> Shape:
    stride = -(-room // WIDTH) * WIDTH
    return Shape(
        np.zeros(axes),
        np.zeros(axes),
        np.zeros(axes),
        np.zeros(axes),
        aligned((axes + 1) * stride),
        np.array([0, stride, room, 0]),
        aligned(2 * stride + axes * WIDTH),
    )


@inlined
def clear(shape: Shape) -> None:
    """Make the body a point."""
    for k in range(len(shape.body)):
        shape.body[k] = 0.0
    for i in range(len(shape.centre)):
        shape.reach[i] = 0.0
    shape.sizes[USED] = shape.sizes[OWED] = 0


@inlined
def rounding(terms: int) -> float:
    """Twice the relative error of a sum of so many products, with a few more operations on top."""
    return (terms + 8) * EPS


@inlined
def combine(shape: Shape, a: Floats, column: int) -> Lanes:
    """Some columns of a @ body."""
    result, stride = spread(0.0), shape.sizes[STRIDE]
    for i in range(len(shape.centre)):
        result = fused(a[i], load(shape.body, i * stride + column), result)
    return result


@internal
def transform(shape: Shape, matrix: Floats) -> None:
    """body = matrix @ body. Rows go in pairs, which halves the loads."""
    n, body, work, stride = len(shape.centre), shape.body, shape.work, shape.sizes[STRIDE]
    for column in range(0, shape.sizes[USED], WIDTH):
        for k in range(n):
            store(work, k * WIDTH, load(body, k * stride + column))
        for i in range(0, n, 2):
            j, first, second = min(i + 1, n - 1), spread(0.0), spread(0.0)
            a, b = matrix[i], matrix[j]
            for k in range(n):
                old = load(work, k * WIDTH)
                first, second = fused(a[k], old, first), fused(b[k], old, second)
            store(body, i * stride + column, first)
            store(body, j * stride + column, second)
