"""Laws that every kind of set obeys, alone and with every other kind, at every scale."""

import functools
import itertools
import pickle

import numpy as np
import pytest
from scipy.spatial import KDTree
from set_cases import CASES, FRAMES, GRID, POINTS, STEP, inside, outside, some

import uvar as uv

DIRECTIONS = np.array([[1, 0.3], [-0.4, -1]])
EACH = pytest.mark.parametrize(("name", "frame"), [*itertools.product(CASES, FRAMES)])
# Each kind meets each other kind once, and takes the frames in turn.
PAIRS = pytest.mark.parametrize(
    ("first", "second", "frame"),
    [
        (*pair[:: 1 if k % 3 else -1], [*FRAMES][k % len(FRAMES)])
        for k, pair in enumerate(itertools.combinations_with_replacement(CASES, 2))
    ],
)


@functools.cache
def made(name, frame):
    return CASES[name].make(*FRAMES[frame])


def holds_exactly(values, members, others):
    assert all(values.contains(point) for point in members)
    assert not any(values.contains(point) for point in others)


@EACH
def test_members_are_held_and_others_proved_out(name, frame):
    case, values, (s, o) = CASES[name], made(name, frame), FRAMES[frame]
    assert values.shape == (2,) and values.emptiness() is False and not values.is_empty()
    assert all(values.membership(point * s + o) is True for point in some(inside(case), 4))
    nearest = outside(case)[np.argsort(case.height(outside(case)))[:300]]
    assert all(values.membership(point * s + o) is False for point in some(nearest, 4))


@EACH
def test_bounds_and_support_are_tight_enclosures(name, frame):
    points, values, (s, o) = inside(CASES[name]), made(name, frame), FRAMES[frame]
    box = values.bounds()
    slack = [(points * s + o).min(axis=0) - box.lo, box.hi - (points * s + o).max(axis=0)]
    slack += [values.support(DIRECTIONS) - ((points * s + o) @ DIRECTIONS.T).max(axis=0)]
    assert np.min(slack) >= 0 and np.max(slack) < 3 * STEP * s


@EACH
def test_samples_are_members(name, frame):
    (s, o), values = FRAMES[frame], made(name, frame)
    points = values.sample(30, 1)
    assert points.shape == (30, 2) and CASES[name].height((points - o) / s).max() < 1e-8
    assert len(np.unique(points, axis=0)) >= 3 and np.array_equal(points, values.sample(30, 1))


@EACH
def test_volume_brackets_the_area(name, frame):
    least, most = np.array(made(name, frame).volume()) / FRAMES[frame][0] ** 2
    area, rounding = CASES[name].area, 1e-7 if frame == "far" else 1e-13
    assert least - rounding <= area <= most + rounding
    assert most - least <= {"paving": 1.5, "sublevel": 0.02, "convex": 0.02}.get(name, 10 * rounding)


@EACH
def test_components_share_out_the_members(name, frame):
    (s, o), parts = FRAMES[frame], made(name, frame).components()
    assert len(parts) == CASES[name].pieces
    for point in some(inside(CASES[name]), 3) * s + o:
        assert sum(part.contains(point) for part in parts) == 1


@EACH
def test_a_paving_lies_on_both_sides_of_the_boundary(name, frame):
    case, (s, o) = CASES[name], FRAMES[frame]
    paving = made(name, frame).pave(0.2 * s)

    def covered(boxes, points):
        points = (points * s + o)[:, None]
        return ((boxes[..., 0] <= points) & (points <= boxes[..., 1])).all(axis=2).any(axis=1)

    assert covered(paving.outer, some(inside(case), 200)).all()
    assert not covered(paving.inner, some(outside(case), 500)).any()
    assert paving.complete and np.diff(paving.boundary).max(initial=0) <= 0.2 * s
    assert len(paving.inner) or not case.area


@EACH
def test_maps_projections_and_slices(name, frame):
    case, values, (s, o) = CASES[name], made(name, frame), FRAMES[frame]
    members, others = some(inside(case), 2) * s + o, some(outside(case), 2) * s + o
    M, shift = np.array([[0.6, -0.7], [0.9, 0.5]]), np.array([0.3, -0.1]) * s
    for move in (lambda x: M @ x, lambda x: -x, lambda x: shift - 0.3 * x, lambda x: x / [3, -7] + shift):
        holds_exactly(move(values), map(move, members), map(move, others))
    ys = inside(case)[:, 1]
    holds_exactly(values.project(1), members[:, 1], [(ys.max() + 0.1) * s + o])
    holds_exactly(values.project([1, 0]), members[:, ::-1], others[:, ::-1])
    x, y = some(inside(case), 1)[0]
    line = np.column_stack([np.full(9, x), np.linspace(-1.6, 1.6, 9)])
    missed = some(line[case.height(line) > 1e-2, 1], 2)
    holds_exactly(values.given({0: x * s + o}), [y * s + o], missed * s + o)


@pytest.mark.parametrize("name", CASES)
def test_a_set_pickles_and_prints(name):
    values = made(name, "unit")
    copy = pickle.loads(pickle.dumps(values))
    assert copy.bounds() == values.bounds() and repr(copy) == repr(values)
    assert repr(values).startswith(type(values).__name__) and len(repr(values)) < 150


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("empty", [uv.Box.empty(2), uv.Finite.empty((2,))], ids=repr)
def test_an_empty_set_stays_empty(name, empty):
    values = made(name, "unit")
    for result in (values & empty, empty & values, values + empty, empty - values, uv.product(values, empty)):
        assert result.is_empty() and result.bounds().is_empty() and result.volume() == (0, 0)
        assert not result.components() and result.support(np.ones(result.shape)) == -np.inf
    assert (values | empty).bounds() == (empty | values).bounds() == values.bounds()


@PAIRS
def test_intersection_union_and_product(first, second, frame):
    a, b, (s, o) = made(first, frame), made(second, frame), FRAMES[frame]
    points = np.concatenate([POINTS, some(GRID, 3000)])
    p, q = CASES[first].height(points), CASES[second].height(points)
    for values, heights in ((a & b, np.maximum(p, q)), (a | b, np.minimum(p, q))):
        nearest = points[heights > 1e-2][np.argsort(heights[heights > 1e-2])]
        holds_exactly(values, points[heights <= 0][:3] * s + o, nearest[:30:10] * s + o)
    (x, y), miss = (some(inside(CASES[name]), 1)[0] for name in (first, second)), outside(CASES[first])[0]
    holds_exactly(uv.product(a, b), [np.append(x, y) * s + o], [np.append(miss, y) * s + o])


@PAIRS
def test_sums_and_differences(first, second, frame):
    a, b, (s, o) = made(first, frame), made(second, frame), FRAMES[frame]
    sign = 1 if len(first + second) % 2 else -1
    values, origin = (a + b, 2 * o) if sign > 0 else (a - b, 0)
    xs, ys = inside(CASES[first]), sign * inside(CASES[second])
    farthest = xs[(xs @ [1, 0.3]).argmax()], ys[(ys @ [1, 0.3]).argmax()]
    tree, tries = KDTree(xs), some(GRID, 12) * 1.5
    gaps = np.array(
        [tree.query(point - ys[:: len(ys) // 1000 + 1], distance_upper_bound=0.2)[0].min() for point in tries]
    )
    others = np.array([np.add(sum(farthest), [0.15, 0]), *tries[gaps > 0.2][:2]])
    members = [(x * s + o) + (y * s + sign * o) for x, y in (farthest, (xs[0], ys[-1]))]
    holds_exactly(values, members, others * s + origin)
