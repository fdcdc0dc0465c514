"""Each operation's forward and backward rule, against exact values."""

import math
from fractions import Fraction
from math import e, inf, nan, pi

import numpy as np
import pytest
from contracting import constrain, contract
from exact_maths import (
    ARITY,
    COMPARISONS,
    RECORD,
    around,
    bracket,
    curve,
    exactly,
    holds,
    kept,
    mp,
    numbers,
    states,
    wrap,
)

from uvar.tape.evaluation import over_boxes
from uvar.tape.expr import interp, lift
from uvar.tape.formulas import Formula

COUNT = 1500
ALL, EMPTY = (-inf, inf), (nan, nan)
# These are exact in the reference, so their results can be demanded to the last bit.
EXACT = {"negative", "absolute", "square", "add", "subtract", "multiply", "minimum", "maximum", "clip"}
EXACT |= {"sign", "where", "logical_not", "logical_and", "logical_or", *COMPARISONS}


def check_rules(rng, z, points, values, exact):
    """The range of `z` holds each value, and demanding that value keeps its point."""
    defined = [j for j, value in enumerate(values) if value is not None]
    assert len(defined) > len(values) / 5
    points, values = points[:, defined], [values[j] for j in defined]
    names, boxes = "abc"[: len(points)], around(rng, points, points)

    (ranges,) = over_boxes(z.tape, [z.slot], names, boxes)
    assert (ranges[0] < inf).all() and (ranges[1] > -inf).all()
    for j, value in enumerate(values):
        assert holds(ranges[:, j], value), (points[:, j], boxes[..., j], ranges[:, j])

    wanted = np.array([bracket(value) for value in values]).T
    if not exact:
        slack = [sorted([value * (1 - mp.eps * 2**20), value * (1 + mp.eps * 2**20)]) for value in values]
        wanted = np.array([(bracket(lo)[0], bracket(hi)[1]) for lo, hi in slack]).T
    boxes = np.concatenate([boxes, around(rng, *wanted)[None]])
    result = next(slot for slot, node in enumerate(z.tape.nodes) if node.data == ("state", "z"))
    after = contract(z.tape, z.slot, result, names + "z", boxes)
    assert kept(after[:-1], points).all(), boxes[..., ~kept(after[:-1], points)][..., 0]
    assert (after[:, 0] >= boxes[:, 0]).all() and (after[:, 1] <= boxes[:, 1]).all()
    assert all(holds(after[-1, :, j], value) for j, value in enumerate(values))


@pytest.mark.parametrize("name", ARITY)
def test_no_rule_loses_a_value_or_a_point(name):
    rng = np.random.default_rng([*name.encode()])
    points = numbers(rng, (ARITY[name], COUNT))
    points[:, : COUNT // 20] = points[0, : COUNT // 20]  # ties
    if name in ("exp", "expm1", "sinh", "cosh", "tanh"):
        points = points.clip(-1e22, 1e22)  # mpmath is slow beyond
    values = [exactly(name, *map(mp.mpf, point)) for point in points.T.tolist()]
    check_rules(rng, RECORD[name](*states("abcz")[: ARITY[name]]), points, values, name in EXACT)


@pytest.mark.parametrize("exponent", [0, 1, 2.0, 3, 4, 7.0, -1, -2, -3.0, 0.5, -0.5, 1.5, 0.1, 1 / 3, 1001])
def test_no_constant_power_loses_a_value_or_a_point(exponent):
    rng = np.random.default_rng(3)
    points = numbers(rng, (1, COUNT // 3))
    values = [exactly("power", mp.mpf(a), mp.mpf(str(exponent))) for a in points[0].tolist()]
    check_rules(rng, states("az")[0] ** exponent, points, values, False)


@pytest.mark.parametrize(
    ("xs", "ys"),
    [
        ("0", "0.1"),
        ("5400123.41 5400123.42 5400123.47", "0.1 -1000.3 7"),
        ("-0.3 0.1 0.1000000000000001 1e9", "1e-9 0.7 -0.7 -0.7"),
    ],
)
def test_a_curve_holds_its_decimals_however_steep_or_far_off(xs, ys):
    rng, (xs, ys) = np.random.default_rng(8), ([*map(Fraction, column.split())] for column in (xs, ys))
    knots = rng.choice(np.array(xs, dtype=float), 400)
    points = knots + rng.choice([0, 0, 1, 3, 1e6, 1e15], 400) * rng.normal(size=400) * np.spacing(knots)
    values = [mp.mpf(v.numerator) / v.denominator for v in (curve(Fraction(x), xs, ys) for x in points)]
    check_rules(rng, interp(states("az")[0], xs, ys), points[None], values, False)


@pytest.mark.parametrize("op", ["congruent", "bearing"])
def test_no_constraint_on_angles_loses_a_point(op):
    rng = np.random.default_rng(4)
    points = numbers(rng, (1 if op == "congruent" else 2, 3 * COUNT))
    turns = rng.choice([0, 0, 0, 1, -1, 2, -7, 10**6, -(10**15), 10**18], points.shape[1]).tolist()
    angles = [
        (wrap(mp.mpf(point[0])) if op == "congruent" else mp.atan2(*point)) + 2 * mp.pi * k
        for point, k in zip(points.T.tolist(), turns, strict=True)
    ]
    ends = np.array([bracket(angle) for angle in angles]).T
    boxes = np.concatenate([around(rng, points, points), around(rng, *ends)[None]])
    names = "abc"[: len(boxes)]
    args = states(names)
    after = constrain(args[0].tape, op, [a.slot for a in args], names, boxes)
    assert kept(after[:-1], points).all(), boxes[..., ~kept(after[:-1], points)][..., 0]
    assert all(holds(after[-1, :, j], angle) for j, angle in enumerate(angles))


@pytest.mark.parametrize("name", ARITY)
def test_a_point_gives_little_more_than_a_point(name):
    points = np.random.default_rng(5).uniform(-3, 3, (ARITY[name], 100))
    z = RECORD[name](*states("abc")[: ARITY[name]])
    (ranges,) = over_boxes(z.tape, [z.slot], "abc"[: len(points)], np.stack([points, points], axis=1))
    for point, (lo, hi) in zip(points.T.tolist(), ranges.T, strict=True):
        value = exactly(name, *map(mp.mpf, point))
        assert np.isnan([lo, hi]).all() if value is None else hi - lo < 1e-13 * (1 + value**2), point


@pytest.mark.parametrize(
    "name", [name for name in ARITY if name not in ("where", "logical_and", "logical_or")]
)
def test_an_empty_argument_gives_an_empty_result(name):
    z = RECORD[name](*states("abc")[: ARITY[name]])
    for k in range(ARITY[name]):
        points = numbers(np.random.default_rng(6), (ARITY[name], 300))
        boxes = around(np.random.default_rng(7), points, points)
        boxes[k] = nan
        assert np.isnan(over_boxes(z.tape, [z.slot], "abc"[: len(boxes)], boxes)).all()


def record(*texts):
    x, y, z = states("xyz")
    names = {"x": x, "y": y, "z": z, "pi": lift(x.tape, pi)}
    return x.tape, [Formula(text).record(x.tape, names.__getitem__).slot for text in texts]


def range_of(text, *box):
    tape, roots = record(text)
    return over_boxes(tape, roots, "xyz"[: len(box)], np.array(box, dtype=float)[..., None])[0, :, 0]


def narrowed(op, texts, *box):
    tape, args = record(*texts)
    return constrain(tape, op, args, "xyz"[: len(box)], np.array(box, dtype=float)[..., None])[..., 0]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


CURVE = "interp(x, [0, 1, 2, 4], [0, 2, 2, -2])"


@pytest.mark.parametrize(
    ("text", "box", "expected"),
    [
        ("-x", [(1, inf)], (-inf, -1)),
        ("x + y", [(1, 2), (-inf, 5)], (-inf, 7)),
        ("x - y", [(1, 2), (3, 5)], (-4, -1)),
        ("x * y", [(-1, 2), (-3, 5)], (-6, 10)),
        ("x * y", [(0, 0), ALL], (0, 0)),
        ("x * y", [(-0.0, 1), (2, inf)], (0, inf)),
        ("x / y", [(1, 2), (-4, -2)], (-1, -0.25)),
        ("x / y", [(1, 2), (-0.0, 4)], (0.25, inf)),
        ("x / y", [(1, 2), (-4, 0)], (-inf, -0.25)),
        ("x / y", [(1, 2), (-1, 1)], ALL),
        ("x / y", [(1, 2), (-0.0, 0)], EMPTY),
        ("x ** 2.0", [(-3, 2)], (0, 9)),
        ("x ** 3.0", [(-3, 2)], (-27, 8)),
        ("x ** 0", [ALL], (1, 1)),
        ("x ** -1", [(-4, -2)], (-0.5, -0.25)),
        ("x ** -2", [(-4, 2)], (1 / 16, inf)),
        ("x ** 1.5", [(-4, 4)], (0, 8)),
        ("x ** 1.5", [(-4, -1)], EMPTY),
        ("x ** y", [(0.5, 2), (-1, 3)], (0.125, 8)),
        ("x ** y", [(-2, -2), (3, 3)], (-8, -8)),
        ("sqrt(x)", [(-4, 9)], (0, 3)),
        ("sqrt(x)", [(-4, -0.0)], (0, 0)),
        ("sqrt(x)", [(-4, -5e-324)], EMPTY),
        ("exp(x)", [(-inf, 1)], (0, e)),
        ("log(x)", [(-3, e)], (-inf, 1)),
        ("log(x)", [(-3, 0)], EMPTY),
        ("tanh(x)", [(0, inf)], (0, 1)),
        ("sin(x)", [(0, 3)], (0, 1)),
        ("sin(x)", [(2, 4)], (math.sin(4), math.sin(2))),
        ("cos(x)", [(2, 4)], (-1, math.cos(2))),
        ("cos(x)", [ALL], (-1, 1)),
        ("tan(x)", [(2, 4)], (math.tan(2), math.tan(4))),
        ("tan(x)", [(1, 2)], ALL),
        ("asin(x)", [(0, 7)], (0, pi / 2)),
        ("acos(x)", [(-7, 0)], (pi / 2, pi)),
        ("acos(x)", [(1.5, 7)], EMPTY),
        ("atan(x)", [(-inf, 1)], (-pi / 2, pi / 4)),
        ("atan2(y, x)", [(0, 0), (2, 3)], (pi / 2, pi / 2)),
        ("atan2(y, x)", [ALL, (2, 3)], (0, pi)),
        ("atan2(y, x)", [(-3, 2), (-1, 0)], (-pi, pi)),
        ("atan2(y, x)", [(-2, -1), (-0.0, 1)], (3 * pi / 4, pi)),
        ("atan2(y, x)", [(-1, 1), (-2, -1)], (-3 * pi / 4, -pi / 4)),
        ("atan2(y, x)", [(1, 2), (-1, 1)], (-pi / 4, pi / 4)),
        ("atan2(y, x)", [(-0.0, 0), (-0.0, 0)], (0, 0)),
        ("hypot(x, y)", [(-3, 1), (-4, -2)], (2, 5)),
        ("abs(x)", [(-3, 1)], (0, 3)),
        ("min(x, y)", [(0, 5), (1, 2)], (0, 2)),
        ("max(x, y)", [(0, 5), (1, 2)], (1, 5)),
        ("clip(x, -1, 2)", [(0, inf)], (0, 2)),
        ("x < y", [(1, 2), (0, 1)], (0, 0)),
        ("x <= y", [(0, 1), (1, 2)], (1, 1)),
        ("x < y", [(0, 1), (1, 2)], (0, 1)),
        ("where(x > 0, y, 7)", [(-1, 1), (2, 3)], (2, 7)),
        ("where(x > 0, sqrt(x), 7)", [(-2, -1)], (7, 7)),
        ("log(x) <= 0", [(-3, -1)], (0, 0)),
        ("log(x) <= 0", [(-3, 0.5)], (0, 1)),
        ("log(x) <= 0", [(0, 0.5)], (0, 1)),
        ("log(x) <= 0", [(1e-9, 0.5)], (1, 1)),
        (CURVE, [(0.5, 2.5)], (1, 2)),
        (CURVE, [ALL], (-2, 2)),
        ("wrap(x)", [(7, 8)], (7 - 2 * pi, 8 - 2 * pi)),
        ("wrap(x)", [(3, 4)], (-pi, pi)),
        ("x % (2 * pi)", [(-2, -1)], (2 * pi - 2, 2 * pi - 1)),
    ],
)
def test_ranges_are_tight(text, box, expected):
    assert_close(range_of(text, *box), expected)


@pytest.mark.parametrize(
    ("text", "wanted", "box", "expected"),
    [
        ("-x", (1, 2), [ALL], [(-2, -1)]),
        ("x + y", (0, 1), [ALL, (2, 3)], [(-3, -1), (2, 3)]),
        ("x - y", (0, 1), [(2, 3), ALL], [(2, 3), (1, 3)]),
        ("x * y", (4, 6), [(-1, 9), (-1, 2)], [(2, 9), (4 / 9, 2)]),
        ("x * y", (0, 0), [(1, 2), ALL], [(1, 2), (0, 0)]),
        ("x * y", (1, 2), [(0, 0), ALL], None),
        ("x / y", (1, 2), [(2, 4), ALL], [(2, 4), (1, 4)]),
        ("x / y", (1, 2), [ALL, (2, 4)], [(2, 8), (2, 4)]),
        ("x ** 2", (4, 9), [(-5, 5)], [(-3, 3)]),
        ("x ** 2.0", (4, 9), [(-5, 1)], [(-3, -2)]),
        ("x ** 3", (-8, 1), [ALL], [(-2, 1)]),
        ("x ** 4", (1, 16), [(-5, 0)], [(-2, -1)]),
        ("x ** -1", (-2, -1), [ALL], [(-1, -0.5)]),
        ("x ** 1.5", (-1, 8), [ALL], [(0, 4)]),
        ("2 ** x", (1, 8), [ALL], [(0, 3)]),
        ("sqrt(x - 2)", (0, 0), [(-6, 9)], [(2, 2)]),
        ("sqrt(x - 2)", (-3, -1), [(-6, 9)], None),
        ("exp(x)", (-1, e), [ALL], [(-inf, 1)]),
        ("log(x)", (-inf, 0), [(-3, 3)], [(0, 1)]),
        ("log(x) <= 0", (1, 1), [(-3, 3)], [(0, 1)]),
        ("tanh(x)", (0.5, 2), [ALL], [(math.atanh(0.5), inf)]),
        ("sin(x)", (0.5, 2), [(-1, 6)], [(pi / 6, 5 * pi / 6)]),
        ("cos(x)", (0.5, 2), [(2, 9)], [(5 * pi / 3, 7 * pi / 3)]),
        ("tan(x)", (0, 1), [(1, 5)], [(pi, 5 * pi / 4)]),
        ("asin(x)", (pi / 6, 9), [ALL], [(0.5, 1)]),
        ("acos(x)", (pi / 3, 9), [ALL], [(-1, 0.5)]),
        ("atan(x)", (pi / 4, 9), [ALL], [(1, inf)]),
        ("atan2(y, x)", (0, pi / 4), [(-2, 2), (1, 5)], [(1, 2), (1, 2)]),
        ("atan2(y, x)", (-3.13, -3), [(-1, -1), (-1, 1)], [(-1, -1), (math.tan(3), math.tan(3.13))]),
        ("atan2(y, x)", (1, 2), [(-2, -1), (-1, 1)], None),
        ("hypot(x, y)", (5, 5), [(0, 9), (3, 4)], [(3, 4), (3, 4)]),
        ("abs(x)", (1, 2), [(-5, 0.5)], [(-2, -1)]),
        ("min(x, y)", (1, 2), [ALL, (3, 4)], [(1, 2), (3, 4)]),
        ("max(x, y)", (1, 2), [ALL, (0, 4)], [(-inf, 2), (0, 2)]),
        ("clip(x, -1, 2)", (0, 2), [ALL], [(0, inf)]),
        ("x < y", (1, 1), [(0, 5), (-1, 2)], [(0, 2), (0, 2)]),
        ("x < y", (0, 0), [(0, 5), (1, 9)], [(1, 5), (1, 5)]),
        ("where(x > 0, y, 7)", (1, 2), [(-1, 1), ALL], [(0, 1), (1, 2)]),
        ("where(x > 0, sqrt(x), 1)", (1, 1), [(-4, 4)], [(-4, 4)]),
        ("where(x > 0, x, log(y))", (-9, 2), [(-4, 4), (-2, -1)], [(0, 2), (-2, -1)]),
        (CURVE, (2, 3), [ALL], [(1, 2)]),
        (CURVE, (-3, -1), [ALL], [(3.5, inf)]),
        ("wrap(x)", (-3, -2), [(0, 7)], [(2 * pi - 3, 2 * pi - 2)]),
    ],
)
def test_contractions_are_tight(text, wanted, box, expected):
    after = narrowed("equal", [text, "z"], *[*box, ALL][:2], wanted)
    assert_close(after[: len(box)], expected or [EMPTY] * len(box))


def test_angles_are_compared_modulo_a_turn():
    assert_close(narrowed("congruent", "xy", (3, 4), (-3, 0)), [(2 * pi - 3, 4), (-3, 4 - 2 * pi)])
    assert np.isnan(narrowed("congruent", "xy", (0, 1), (8, 9))).all()


def test_a_bearing_is_tight_across_the_cut():
    slope = math.tan(0.1)
    after = narrowed("bearing", "yxz", (-2, -1), (-5, 5), (3 * pi - 0.1, 3 * pi + 0.1))
    assert_close(after[:2], [(-2, -1), (-2 * slope, 2 * slope)])
    after = narrowed("bearing", "yxz", (-2, -1), (-slope, slope), (0, 6))
    assert_close(after[2], (pi - 0.1, pi + 0.1))
    assert np.isnan(narrowed("bearing", "yxz", (-2, -1), (-1, 1), (-1, 1))).all()


def test_atan2_holds_the_true_pi_and_not_only_its_double():
    assert holds(range_of("atan2(y, x)", (0, 0), (2, 3)), mp.pi / 2)
    assert all(holds(range_of("atan2(y, x)", (-3, 2), (-1, 0)), end) for end in (-mp.pi, mp.pi))


def test_a_solution_beside_the_cut_of_atan2_is_kept():
    after = narrowed("equal", ["atan2(y, x)", "z"], (-1.1, -0.9), (-0.1, 0.2), (-3.13, -3))
    assert holds(after[0], -1) and holds(after[1], -0.05) and after[1, 1] < 0


def test_an_empty_interval_does_not_come_back_to_life():
    x, y, z = states("xyz")
    boxes = np.array([(0, 1), (4, 5), (10, 20)], dtype=float)[..., None]
    assert np.isnan(over_boxes(x.tape, [(x.apply("meet", y) + z).slot], "xyz", boxes)).all()
    assert np.isnan(range_of("x + y", (4, 1), (10, 20))).all()


def test_a_contradiction_between_decimals_is_not_made_up():
    assert not np.isnan(narrowed("equal", ["0.1 + 0.2 + x", "0.3"], (0, 0))).any()
