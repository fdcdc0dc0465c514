"""Random formulas in random trees of conditions, checked point by point in 200-bit arithmetic."""

import numpy as np
import pytest
from exact_maths import ARITY, RECORD, exactly, mp, wrap
from regions_by_hand import covered, overlap, points_in, region, unknowns, within

from uvar.solvers.paving import queries
from uvar.tape.conditions import AtLeast
from uvar.tape.expr import lift

NAMES = [*ARITY, *["add", "subtract", "multiply"] * 8, *["hypot", "arctan2", "sin", "square"] * 2]


def formula(rng, count, depth):
    if not depth or rng.random() < 0.1:
        return int(rng.integers(count)) if rng.random() < 0.75 else rng.integers(-12, 13) / 4
    name = NAMES[rng.integers(len(NAMES))]
    return (name, *(formula(rng, count, depth - 1) for _ in range(ARITY[name])))


def value(tree, point):
    if isinstance(tree, tuple):
        return exactly(tree[0], *(value(part, point) for part in tree[1:]))
    return mp.mpf(point[tree] if isinstance(tree, int) else float(tree))


def recorded(tree, variables):
    if isinstance(tree, tuple):
        return RECORD[tree[0]](*(recorded(part, variables) for part in tree[1:]))
    return variables[tree] if isinstance(tree, int) else lift(variables[0].tape, tree)


def condition(rng, variables, near, depth):
    """One that often holds at the point `near`, and its exact test."""
    if depth and rng.random() < 0.4:
        parts = [condition(rng, variables, near, depth - 1) for _ in range(rng.integers(1, 5))]
        needed = int(rng.integers(1, len(parts) + 1))
        return AtLeast(needed, tuple(c for c, _ in parts)), lambda p: sum(t(p) for _, t in parts) >= needed
    tree, angle = formula(rng, len(variables), rng.integers(1, 4)), rng.random() < 0.2
    middle = round(float(np.clip(float(value(tree, near) or 0), -100, 100)) * 64) / 64
    lo, hi = middle - rng.integers(1, 64) / 64, middle + rng.integers(1, 64) / 64
    lo = -np.inf if not angle and rng.random() < 0.3 else lo

    def test(point):
        found = value(tree, point)
        if found is None:
            return False
        return abs(wrap(found - (lo + hi) / 2)) <= (hi - lo) / 2 if angle else lo <= found <= hi

    return within(recorded(tree, variables), lo, hi, angle), test


def random_region(rng, count):
    variables, near = unknowns(count), rng.uniform(-3, 3, count)
    parts = [condition(rng, variables, near, 2) for _ in range(rng.integers(1, 4))]
    conditions = [*(within(v, -3, 3) for v in variables), *(c for c, _ in parts)]
    points = np.clip([*rng.uniform(-3, 3, (100, count)), *rng.normal(near, 0.2, (40, count))], -3, 3)
    points = np.concatenate([points, np.round(points[:30])])

    def test(point):
        return (np.abs(point) <= 3).all() and all(t(point) for _, t in parts)

    return variables, conditions, test, points, np.array([*map(test, points)], dtype=bool)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_region(seed):
    rng = np.random.default_rng(seed)
    variables, conditions, test, points, inside = random_region(rng, 1 + seed % 3)
    whole = region(conditions, *variables)
    resolution = [1e-4, 0.01, 0.2][seed % 3]
    paved, coarse = queries.pave(whole, resolution), queries.pave(whole, 1.0)
    assert paved.complete
    assert (np.diff(paved.boundary) <= resolution).all()
    assert covered(paved, points[inside]).all()
    assert all(map(test, points_in(paved.inner, 60, rng)))
    assert not overlap(paved, rng)
    assert paved.volume()[0] <= coarse.volume()[1]
    assert coarse.volume()[0] <= paved.volume()[1]
    assert all(map(test, queries.members(whole, 10, rng)))
    for point, truth in zip(points[98:102], inside[98:102], strict=True):
        assert queries.contains(whole, point) in (truth, None)
    if inside.any():
        ends = queries.bounds(whole)
        assert ((ends[:, 0] <= points[inside]) & (points[inside] <= ends[:, 1])).all()
        assert not queries.is_empty(whole)


@pytest.mark.parametrize("seed", range(8))
def test_a_random_projection(seed):
    rng = np.random.default_rng(1000 + seed)
    variables, conditions, _, points, inside = random_region(rng, 2 + seed % 2)
    shadow = region(conditions, *variables[:-1])
    paved = queries.pave(shadow, [0.01, 0.2][seed % 2])
    assert covered(paved, points[inside, :-1]).all()
    assert not overlap(paved, rng)
    # Above each inner point, the paving with nothing hidden must have a box.
    whole = queries.pave(region(conditions, *variables), [0.01, 0.2][seed % 2])
    boxes = np.concatenate([whole.inner, whole.boundary])[:, :-1]
    assert covered(queries.Paved(boxes, boxes[:0]), points_in(paved.inner, 60, rng)).all()
