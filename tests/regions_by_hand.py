"""Short ways to write regions, and to check a paving against points."""

import math

import numpy as np

from uvar.tape.conditions import Region, Within, fresh
from uvar.tape.expr import Expr
from uvar.tape.graph import Number, Tape


def unknowns(count):
    tape = Tape()
    return [Expr(tape, fresh(tape)) for _ in range(count)]


def within(value, lo=-math.inf, hi=math.inf, angle=False):
    return Within(value.slot, Number.of(lo), Number.of(hi), None, angle)


def region(conditions, *outputs):
    return Region(outputs[0].tape, tuple(conditions), tuple(output.slot for output in outputs))


def hypot(a, b):
    return a.apply("hypot", b)


def held(boxes, points):
    """For each point, whether some box holds it."""
    lo, hi = np.ascontiguousarray(boxes.transpose(2, 1, 0))
    return np.array([((lo <= p[:, None]) & (p[:, None] <= hi)).all(axis=0).any() for p in points], bool)


def covered(paved, points):
    return held(np.concatenate([paved.inner, paved.boundary]), points)


def points_in(boxes, count, rng):
    """Corners and other points of some of the boxes."""
    chosen = boxes[rng.integers(len(boxes), size=count)] if len(boxes) else boxes
    lo, hi = np.clip(chosen, -1e300, 1e300).transpose(2, 0, 1)
    share = np.clip(rng.uniform(-0.5, 1.5, lo.shape), 0, 1)
    return np.clip(lo * (1 - share) + hi * share, lo, hi)


def overlap(paved, rng):
    """Whether any of some boxes shares interior points with another."""
    boxes = np.concatenate([paved.inner, paved.boundary])
    lo, hi = np.ascontiguousarray(boxes.transpose(2, 1, 0))
    for box in boxes[rng.integers(len(boxes), size=20)] if len(boxes) else ():
        if (np.maximum(lo, box[:, :1]) < np.minimum(hi, box[:, 1:])).all(axis=0).sum() > 1:
            return True
    return False


def assert_encloses(ends, truth, tolerance):
    """The ends are outside the true ones, which are given to rounding, and by at most the tolerance."""
    ends, truth = np.asarray(ends, float), np.asarray(truth, float)
    beyond = (ends - truth) * [-1, 1]
    assert (beyond >= -4e-16 * np.abs(truth)).all(), (ends, truth)
    assert (beyond <= tolerance).all(), (ends, truth)
