"""The rules for rays and for a map's inside, against exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
import shapely
from contracting import contract
from floor_plans import edges, first_hit, floor, rings
from set_cases import FRAMES

import uvar as uv
from uvar.tape.calculus import derivative, linearise
from uvar.tape.evaluation import over_boxes
from uvar.tape.expr import Expr
from uvar.tape.graph import Number, Tape, Variable
from uvar.tape.operations import OPERATIONS

NAMES = ["x", "y", "angle"]


def recorded(polygon, op):
    tape = Tape()
    args = [Expr(tape, tape.variable(Variable("state", name))) for name in NAMES[: OPERATIONS[op].arity]]
    return args[0].apply(op, *args[1:], data=polygon.walls), args


def awkward_poses(given, scale, offset, count, rng):
    """Starts anywhere, on walls and at corners. Rays go anywhere, at corners and along walls."""
    starts, ends = np.concatenate(given), np.concatenate([np.roll(ring, -1, axis=0) for ring in given])
    own, kind = rng.integers(len(starts), size=(2, count)), rng.integers(6, size=(2, count))
    points = rng.uniform(-1, [13, 10], (count, 2)) * scale + offset
    steps = (ends - starts)[own[0]]
    on_line = starts[own[0]] + steps * rng.choice([0, 0.3, 0.5, -0.4, 1.2], (count, 1))
    points = np.where(kind[0, :, None] < 2, on_line, points)
    aims = [np.arctan2(*way.T[::-1]) for way in (starts[own[1]] - points, steps)]
    others = [rng.integers(-4, 4, count) * np.pi / 2, *rng.uniform(-9, 9, (3, count))]
    return np.column_stack([points, np.choose(kind[1], aims + others)]).T


def boxes_round(poses, scale, rng):
    widths = (
        rng.choice([0, 1e-12, 1e-3, 0.03, 0.2, 1, 5], (3, 1, poses.shape[1]))
        * np.c_[[scale, scale, 1]][..., None]
    )
    return poses[:, None] + widths * rng.choice([0, 0.4, 1], (3, 2, poses.shape[1])) * np.c_[[-1, 1]]


def in_form(form, ranges, point):
    (lo, hi), slopes = ranges[0], ranges[1:, 0]
    total = sum(Fraction(k) * Fraction(x) for k, x in zip(slopes, point, strict=True))
    return lo <= form - total <= hi


def check_rays(given, scale, offset, count, seed):
    rng, walls = np.random.default_rng(seed), edges(given)
    ray, args = recorded(uv.Polygon(given[0], given[1:]), "ray")
    poses = awkward_poses(given, scale, offset, count, rng)
    boxes, tape = boxes_round(poses, scale, rng), ray.tape
    (form,) = linearise([ray], [a.slot for a in args])
    roots = [ray, form.offset, *(form.slopes[a.slot] for a in args)]
    ranges = over_boxes(tape, [root.slot for root in roots], NAMES, boxes)
    exact = [first_hit(walls, *pose) for pose in poses.T]
    slack = rng.choice([0, 0.01, 1], (2, count)) * scale
    limits = [
        np.nextafter(np.array(exact, float) + sign * own, sign * np.inf)
        for sign, own in zip((-1, 1), slack, strict=True)
    ]
    reading = tape.variable(Variable("state", "z"))
    cut = contract(tape, ray.slot, reading, [*NAMES, "z"], np.concatenate([boxes, [limits]]))[:3]
    for k, t in enumerate(exact):
        assert ranges[0, 0, k] <= t <= ranges[0, 1, k], boxes[..., k]
        assert t == math.inf or in_form(t, ranges[1:, :, k], poses[:, k]), boxes[..., k]
        assert (cut[:, 0, k] <= poses[:, k]).all() and (poses[:, k] <= cut[:, 1, k]).all(), boxes[..., k]


@pytest.mark.parametrize("frame", FRAMES)
def test_range_form_and_backward_rule_hold_the_exact_ray(frame):
    check_rays(rings(*FRAMES[frame]), *FRAMES[frame], 400, 0)


def test_so_they_do_among_many_jagged_edges():
    turns = np.linspace(0, math.tau, 150, endpoint=False)
    radii = np.random.default_rng(1).uniform(4, 5, (150, 1))
    check_rays([radii * np.c_[np.cos(turns), np.sin(turns)] + 5], 1, 0, 120, 1)


def test_rays_at_points_are_exact_up_to_rounding():
    poses, walls = np.random.default_rng(2).uniform(-1, [13, 10, 7], (200, 3)), edges(rings())
    np.testing.assert_allclose(floor().ray(*poses.T), [float(first_hit(walls, *p)) for p in poses], 1e-11)
    assert floor().ray(1, 1, 0) == 11 and floor().ray(1, 0, 0) == 0 and floor().ray(-1, 1, 3) == math.inf
    assert floor().ray(1, 1, math.pi / 4) == pytest.approx(math.sqrt(2))  # no ray slips through a corner


def test_a_plain_wall_gives_tight_rules_and_hides_what_is_behind_it():
    ray, _ = recorded(floor(), "ray")
    box = np.array([[7.5, 8], [3, 4], [math.pi / 2] * 2])[..., None]
    assert over_boxes(ray.tape, [ray.slot], NAMES, box).ravel() == pytest.approx([1, 2])
    cut = contract(ray.tape, ray.slot, ray.tape.number(Number(1.5, 1.4, 1.6)), NAMES, box)
    assert cut[1, :, 0] == pytest.approx([3.4, 3.6])


def test_no_derivative_bound_crosses_a_jump():
    ray, args = recorded(floor(), "ray")
    roots = [OPERATIONS["ray"].smooth(ray, *args).slot, *(derivative(ray, a.slot).slot for a in args)]
    boxes = np.transpose([[[1, 1.1], [y, y + 0.2], [0, 0.01]] for y in (1.9, 2.4)], (1, 2, 0))
    smooth, *slopes = over_boxes(ray.tape, roots, NAMES, boxes)
    assert smooth[0].tolist() == [0, 1]
    assert np.array(slopes)[..., 1] == pytest.approx(np.array([[-1, -1], [0, 0], [0, 0.01]]), abs=1e-4)


@pytest.mark.parametrize("frame", FRAMES)
def test_the_rules_for_the_inside_hold_the_exact_distance(frame):
    (scale, offset), rng = FRAMES[frame], np.random.default_rng(3)
    overstep, args = recorded(floor(scale, offset), "overstep")
    poses, walls = awkward_poses(rings(scale, offset), scale, offset, 300, rng), edges(rings(scale, offset))
    boxes, tape = boxes_round(poses, scale, rng)[:2], overstep.tape
    (form,) = linearise([overstep], [a.slot for a in args])
    roots = [overstep, form.offset, *(form.slopes[a.slot] for a in args)]
    ranges = over_boxes(tape, [root.slot for root in roots], NAMES, boxes)
    sides = [
        contract(tape, overstep.slot, tape.number(Number(0, *ends)), NAMES, boxes)
        for ends in ((0, np.inf), (-np.inf, 0))
    ]
    for k, point in enumerate(poses[:2].T):
        (x, y), squares, is_inside = map(Fraction, point), [], False
        for (a, b), (c, d) in walls:
            s = min(max(((x - a) * (c - a) + (y - b) * (d - b)) / ((c - a) ** 2 + (d - b) ** 2), 0), 1)
            squares.append((a + s * (c - a) - x) ** 2 + (b + s * (d - b) - y) ** 2)
            is_inside ^= (b <= y) != (d <= y) and a + (y - b) / (d - b) * (c - a) > x
        exact = Fraction(math.sqrt(min(squares))) * (-1 if is_inside else 1)
        assert ranges[0, 0, k] <= exact <= ranges[0, 1, k] and in_form(exact, ranges[1:, :, k], point)
        assert (sides[is_inside][:, 0, k] <= point).all() and (point <= sides[is_inside][:, 1, k]).all()


def test_a_box_is_cut_to_the_hull_of_its_part_inside():
    overstep, _ = recorded(floor(), "overstep")
    boxes = np.sort(np.random.default_rng(4).uniform(-2, 13, (2, 2, 200)), axis=1)
    cut = contract(overstep.tape, overstep.slot, overstep.tape.number(Number(0, -np.inf, 0)), NAMES, boxes)
    parts = shapely.intersection(floor().to_shapely(), shapely.box(*boxes.swapaxes(0, 1).reshape(4, -1)))
    np.testing.assert_allclose(cut.swapaxes(0, 1).reshape(4, -1).T, shapely.bounds(parts), atol=1e-9)
