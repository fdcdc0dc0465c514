"""Whole formulas: simplification, derivatives, linear forms and structure, against exact values."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from contracting import contract
from exact_maths import (
    ARITY,
    BINARY,
    RECORD,
    UNARY,
    around,
    bracket,
    exactly,
    holds,
    kept,
    mp,
    numbers,
    states,
)

from uvar.tape.calculus import derivative, linearise
from uvar.tape.evaluation import at_points, over_boxes
from uvar.tape.expr import lift
from uvar.tape.formulas import Formula
from uvar.tape.graph import Number, Variable
from uvar.tape.structure import nonlinear_in, signed_sum, signed_terms, winding

CONSTANTS = [0, 1, -1, 2, 3, -2, 0.5, 0.1, -1.5, 5400123.41]
NAMES = [*ARITY, *BINARY, *["add", "subtract", "multiply", "divide", "where", "sqrt", "log"] * 2]


class Program:
    """Random steps, each of which may use any earlier value."""

    def __init__(self, rng, size, names=NAMES):
        self.constants = [CONSTANTS[k] for k in rng.integers(len(CONSTANTS), size=2)]
        self.steps = []
        for known in range(5, 5 + size):
            name = names[rng.integers(len(names))]
            recent = known - rng.geometric(0.5, ARITY[name])
            anywhere = rng.integers(known, size=ARITY[name])
            self.steps.append((name, np.where(rng.random(ARITY[name]) < 0.5, recent.clip(0), anywhere)))
        *self.states, self.result = states("xyzr")
        self.tape = self.result.tape
        values = [lift(self.tape, constant) for constant in self.constants] + self.states
        for name, args in self.steps:
            values.append(RECORD[name](*(values[k] for k in args)))
        self.roots = values[5:]

    def __repr__(self):
        return f"{self.constants}, x, y, z, then {[(name, args.tolist()) for name, args in self.steps]}"

    def at(self, point):
        """Each step's exact value, up to the first that is too extreme for mpmath to go on with."""
        values = [mp.mpf(str(constant)) for constant in self.constants] + [mp.mpf(x) for x in point]
        for name, args in self.steps:
            value = exactly(name, *(values[k] for k in args))
            if value and abs(mp.mag(value)) > 130:
                break
            values.append(value)
        return values[5:]


def sample(rng, count):
    """Points, often on a pole, a corner or the edge of a domain, and boxes that hold them."""
    shape = (3, count)
    kinds = [rng.uniform(-1, 1, shape), rng.uniform(-4, 4, shape), rng.integers(-4, 5, shape) / 2]
    points = np.choose(rng.integers(3, size=shape), kinds) + 5400123 * (rng.random(shape) < 0.05)
    reach = rng.random((2, *shape)) * rng.choice([1e-9, 1e-3, 0.1, 0.5, 2, 6], count)
    reach = np.choose(rng.choice(3, reach.shape, p=[0.68, 0.3, 0.02]), [reach, 0, np.inf])
    return points, np.stack([points - reach[0], points + reach[1]], axis=1)


def roughly_holds(interval, value):
    """Allows for the reference's own rounding, which is far below that of doubles."""
    slack = (1 + abs(value)) * 1e-45
    return float(interval[0]) - slack <= value <= float(interval[1]) + slack


def forms_over(roots, variables, boxes):
    """[root, each slope and then the offset, lo or hi, box]"""
    tape = roots[0].tape
    forms = linearise(roots, [v.slot for v in variables])
    parts = [[*(f.slopes.get(v.slot, lift(tape, 0)) for v in variables), f.offset] for f in forms]
    found = over_boxes(tape, [p.slot for part in parts for p in part], "xyz"[: len(boxes)], boxes)
    return found.reshape(len(roots), -1, 2, boxes.shape[2])


def less_slopes(value, form, point):
    for slope, x in zip(form[:-1, 0].tolist(), point.tolist(), strict=False):
        value = mp.fsub(value, mp.fmul(slope, x), prec=4400)  # enough for any two products of doubles
    return value


@pytest.mark.parametrize("seed", range(8))
def test_random_formulas_lie_in_their_ranges_and_their_linear_forms(seed):
    rng = np.random.default_rng([1, seed])
    for _ in range(30):
        program, (points, boxes) = Program(rng, 8), sample(rng, 24)
        ranges = over_boxes(program.tape, [root.slot for root in program.roots], "xyz", boxes)
        forms = forms_over(program.roots, program.states[: rng.choice([1, 2, 3, 3])], boxes)
        assert np.isfinite(forms[:, :-1]).all() and (forms[:, :-1, 0] == forms[:, :-1, 1]).all()
        assert (forms[:, -1, 0] <= forms[:, -1, 1]).all()
        for j, point in enumerate(points.T):
            for k, value in enumerate(program.at(point.tolist())):
                if value is not None:
                    form, case = forms[k, ..., j], (program, k, point, boxes[..., j])
                    assert roughly_holds(ranges[k, :, j], value), case
                    assert roughly_holds(form[-1], less_slopes(value, form, point)), case


@pytest.mark.parametrize("seed", range(8))
def test_contracting_a_random_formula_keeps_its_solutions(seed):
    rng = np.random.default_rng([2, seed])
    for _ in range(40):
        program, (points, boxes) = Program(rng, 7), sample(rng, 24)
        rows = [program.at(point) for point in points.T.tolist()]
        # A sum of two steps, so that they pull on what they share.
        values = {
            j: row[-1] + row[-2] for j, row in enumerate(rows) if len(row) == 7 and None not in row[-2:]
        }
        if values:
            wanted = [(bracket(v - 1e-40)[0], bracket(v + 1e-40)[1]) for v in values.values()]
            boxes = np.concatenate([boxes[..., [*values]], np.array(wanted).T[None]])
            root = program.roots[-1] + program.roots[-2]
            good = kept(
                contract(root.tape, root.slot, program.result.slot, "xyzr", boxes)[:3], points[:, [*values]]
            )
            assert good.all(), (program, boxes[..., ~good][..., 0], points[:, [*values]][:, ~good][:, 0])


@pytest.mark.parametrize("name", ARITY)
def test_each_linear_form_holds_across_poles_jumps_and_edges(name):
    rng, arity = np.random.default_rng([*name.encode()]), ARITY[name]
    (points, boxes), args = sample(rng, 300), states("xyz")[:arity]
    extreme = numbers(rng, (3, 200))
    if name in ("exp", "expm1", "sinh", "cosh", "tanh"):
        extreme = extreme.clip(-1e22, 1e22)  # mpmath is slow beyond
    points, boxes = np.hstack([points, extreme]), np.dstack([boxes, around(rng, extreme, extreme)])
    values = [exactly(name, *map(mp.mpf, point[:arity])) for point in points.T.tolist()]
    for order in {(*range(arity),), *((k,) for k in range(arity))}:
        (forms,) = forms_over([RECORD[name](*args)], [args[k] for k in order], boxes)
        for j, value in enumerate(values):
            if value is not None:
                rest = less_slopes(value, forms[..., j], points[order, j])
                assert roughly_holds(forms[-1, :, j], rest), (order, points[:, j], boxes[..., j])


@pytest.mark.parametrize("name", [*UNARY, *BINARY, "clip", "where"])
def test_the_offset_of_a_smooth_form_shrinks_with_the_square_of_the_box(name):
    args, centre = states("xyz")[: ARITY[name]], np.array([0.6, 0.4, 0.9])
    boxes = np.stack([centre - 1e-4, centre + 1e-4], axis=1)[..., None]
    lo, hi = forms_over([RECORD[name](*args)], args, boxes)[0, -1, :, 0]
    assert hi - lo < 1e-6


def record(text):
    x, y, z = states("xyz")
    return Formula(text).record(x.tape, {"x": x, "y": y, "z": z}.__getitem__), x, y, z


def point_value(root, *point):
    values = {Variable("state", name): x for name, x in zip("xyz", point, strict=False)}
    return at_points(root.tape, [root.slot], values)[0]


def point_range(root, *point):
    boxes = np.array([point, point], dtype=float).T[..., None]
    return over_boxes(root.tape, [root.slot], "xyz"[: len(point)], boxes)[0, :, 0]


def test_a_form_cancels_what_plain_ranges_cannot_even_far_from_zero():
    root, x, y, _ = record("hypot(x - 5400000, y) - x + 0.5 * x")
    (form,) = forms_over([root], [x, y], np.array([(5400099, 5400101), (-1, 1)], dtype=float)[..., None])
    assert form[0, 0, 0] == pytest.approx(0.5) and form[2, 1, 0] - form[2, 0, 0] < 0.006


def test_a_form_is_not_carried_across_the_cut_of_atan2():
    root, x, y, _ = record("atan2(y, x)")
    (form,) = forms_over([root], [x, y], np.array([(-1.1, -0.9), (-0.1, 0.2)])[..., None])[..., 0]
    for point in np.array([(-1, -0.05), (-1, 0), (-1, 0.2)]):
        assert holds(form[-1], less_slopes(mp.atan2(point[1], point[0]), form, point))


def check_derivative(root, variable, function, point):
    """False where the function is undefined or not smooth."""
    step = mp.mpf(2) ** -70
    values = [function([mp.mpf(point[0]) + k * step, *point[1:]]) for k in (-1, 0, 1)]
    if None in values or abs(values[0] + values[2] - 2 * values[1]) > step * 1e-15:
        return False
    exact, slope = (values[2] - values[0]) / (2 * step), derivative(root, variable.slot)
    lo, hi = point_range(slope, *point)
    assert lo - 1e-14 <= exact <= hi + 1e-14
    assert point_value(slope, *point) == pytest.approx(float(exact), rel=1e-9, abs=1e-12)
    return True


@pytest.mark.parametrize("name", ARITY)
def test_derivatives_match_exact_differences(name):
    x, y, z = states("xyz")
    rng, arity, checked = np.random.default_rng(3), ARITY[name], 0
    # Every argument moves with x, each at its own rate.
    root = RECORD[name](*[x * x - y, 0.5 * x + z, y - x][:arity])

    def function(point):
        x, y, z = map(mp.mpf, point)
        return exactly(name, *[x * x - y, x / 2 + z, y - x][:arity])

    for point in rng.uniform(-1.5, 1.5, (20, 3)).tolist():
        checked += check_derivative(root, x, function, point)
    assert checked >= 5


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("x ** 3", -2, 12),
        ("x ** 3", 0, 0),
        ("x ** 0", 0, 0),
        ("x ** -2", -1, 2),
        ("where(x > 0, sqrt(x), 3 * x)", -1, 3),
        ("max(sqrt(x), 1 + x)", 0, 1),
    ],
)
def test_derivatives_at_awkward_points(text, x, expected):
    root, variable, *_ = record(text)
    slope = derivative(root, variable.slot)
    assert point_value(slope, x) == expected and holds(point_range(slope, x), expected)


@pytest.mark.parametrize("seed", range(3))
def test_plain_values_match_exact_ones(seed):
    rng = np.random.default_rng([4, seed])
    for name, arity in ARITY.items():
        root, points = RECORD[name](*states("xyz")[:arity]), rng.uniform(-3, 3, (arity, 10))
        exact = [exactly(name, *map(mp.mpf, point)) for point in points.T.tolist()]
        expected = [math.nan if value is None else float(value) for value in exact]
        np.testing.assert_allclose(point_value(root, *points), expected, rtol=1e-11, err_msg=name)


@pytest.mark.parametrize(
    ("text", "point", "expected"),
    [
        # Simplifying must keep the domain.
        ("sqrt(x) ** 2", [-1], None),
        ("sqrt(x) * sqrt(x)", [-1], None),
        ("0 * log(x)", [-1], None),
        ("0 * x ** 1.5", [-1], None),
        ("asin(x) - asin(x)", [2], None),
        ("x / x", [0], None),
        ("0 / x", [0], None),
        ("x + 0 * (0 / 0)", [1], None),
        ("x ** 0.5", [-1], None),
        ("sqrt(log(x) ** 2 + y ** 2)", [-1, 1], None),
        # It must keep the values.
        ("0 - x * 1 + 0", [3], -3),
        ("--x / 1 * -1", [3], -3),
        ("x ** 1 + x ** 2.0", [-3], 6),
        ("sqrt(x ** 2)", [-3], 3),
        ("sqrt(x * x + y * y + z ** 2)", [-2, 3, 6], 7),
        ("sqrt(x * x + x * x + y * y)", [2, 1], 3),
        ("sqrt(x * x + y)", [2, 5], 3),
        ("atan2(sin(x), cos(x))", [7], 7 - 2 * mp.pi),
        ("atan2(sin(x), cos(y))", [0, 3], mp.pi),
        ("x + 1 / 3", [0], mp.mpf(1) / 3),
        ("x + (9007199254740992 + 1)", [0], 2**53 + 1),
        # Zero has no sign.
        ("atan2(-y, x)", [-1, 0], mp.pi),
        ("atan2(y, -x)", [0, 0], 0),
        # A comparison with an undefined value is false, and an undefined test is true.
        ("sqrt(x) <= 1", [-1], 0),
        ("sqrt(x) != 1", [-1], 1),
        ("x ** 1.5 >= 0", [-1], 0),
        ("x ** y > 0.5", [-1, 2], 1),
        ("where(x / y < 1, 2, 3)", [0, 0], 3),
        ("where(log(x) > 1, 2, 3)", [0], 3),
        ("where(x ** -1 < 1, 2, 3)", [0], 3),
        ("where(sign(sqrt(x)) < 2, 2, 3)", [-1], 3),
        ("where(sqrt(x), 2, 3)", [-1], 2),
    ],
)
def test_values_and_domains(text, point, expected):
    root = record(text)[0]
    if expected is None:
        assert np.isnan(point_range(root, *point)).all() and np.isnan(point_value(root, *point))
    else:
        assert holds(point_range(root, *point), expected)
        assert point_value(root, *point) == pytest.approx(float(expected))


def test_nested_comparisons_of_partial_values_keep_the_tape_small():
    value, y = states("xy")
    for _ in range(12):
        value = RECORD["where"](value / y > 1, value**0.5, value + 1)
    assert len(y.tape.ancestors([value.slot])) < 400


def test_two_powers_of_a_negative_base_are_defined_separately():
    root = record("(x ** y > 0) + 2 * (x ** z > 0)")[0]
    boxes = np.array([(-2, -2), (2, 2), (2, 2.5)], dtype=float)[..., None]
    after = contract(root.tape, root.slot, lift(root.tape, 1).slot, "xyz", boxes)
    assert kept(after, np.array([[-2], [2], [2.5]])).all()


@pytest.mark.parametrize(
    "given",
    [0.1, 1e23, 2**53 + 1, -(10**400), Decimal("1e-400"), Decimal("0.50000000000000000001"), np.float32(0.1)],
    ids=range(7),
)
def test_a_constant_holds_what_was_written(given):
    value, lo, hi = Number.of(given)
    assert Decimal(lo) < Decimal(str(given)) < Decimal(hi) and lo <= value <= hi


@pytest.mark.parametrize(
    ("text", "turns"),
    [
        ("y * y", 0),
        ("y - x", -1),
        ("-(3 * x) + x / 2", Fraction(-5, 2)),
        ("y * sin(2 * x + y) + wrap(x)", 0),
        ("tan(x / 2)", 0),
        ("x + cos(x)", 1),
        ("where(sin(x) > 0, x, x + 1)", 1),
        ("sin(x / 2)", None),
        ("tan(x / 4)", None),
        ("sin(1.0000000000000001 * x)", None),
        ("sin(x * y)", None),
        ("2 / x", None),
        ("abs(x)", None),
        ("where(x > 0, 1, 2)", None),
        ("where(y > 0, x, 2 * x)", None),
    ],
)
def test_winding(text, turns):
    root, x, *_ = record(text)
    assert winding(root.tape, root.slot, x.slot) == turns


ANGULAR = [*["add", "subtract", "multiply"] * 2, "negative", "divide", "wrap", "sin", "cos", "tan", "where"]


def test_random_formulas_gain_the_turns_that_winding_says():
    rng, checked = np.random.default_rng(5), 0
    for _ in range(300):
        program, (x, y, z) = Program(rng, 5, ANGULAR), rng.uniform(-3, 3, 3).tolist()
        rows = program.at([x, y, z]), program.at([x + 2 * mp.pi, y, z])
        for root, before, after in zip(program.roots, *rows, strict=False):
            turns = winding(root.tape, root.slot, program.states[0].slot)
            if turns is not None and before is not None:
                assert abs(after - before - 2 * mp.pi * turns.numerator / turns.denominator) < 1e-20, program
                checked += turns != 0
    assert checked > 50


def test_signed_terms_merge_repeats_and_see_through_wrap():
    root, x, y, z = record("x - (wrap(y - x) - sin(wrap(z))) + z - z")
    expected = [(2, x.slot), (-1, y.slot), (1, z.apply("wrap").apply("sin").slot)]
    assert [(count, term.slot) for count, term in signed_terms(root)] == expected


def test_signed_terms_add_up_to_the_same_angle():
    rng = np.random.default_rng(6)
    for _ in range(300):
        program = Program(rng, 7, ["add", "subtract", "negative", "wrap", "sin", "absolute"])
        point = rng.uniform(-9, 9, 3).tolist()
        total = signed_sum(signed_terms(program.roots[-1]), lift(program.tape, 0))
        for exact in program.at(point)[6:]:
            assert abs(mp.sin((float(point_value(total, *point)) - exact) / 2)) < 1e-6, program


@pytest.mark.parametrize(
    ("text", "expected"),
    [("2 * x - y / 3", ""), ("x * cos(z) + y * sin(z)", "z"), ("x * y + x * z", "x"), ("x / y + z", "y")],
)
def test_nonlinear_in_picks_few_variables(text, expected):
    root, *variables = record(text)
    chosen = nonlinear_in(root.tape, [root.slot], [v.slot for v in variables])
    assert "".join(name for name, v in zip("xyz", variables, strict=True) if v.slot in chosen) == expected


def test_random_formulas_are_linear_in_what_nonlinear_in_leaves():
    rng, checked = np.random.default_rng(7), 0
    for _ in range(300):
        program = Program(rng, 4, [*ANGULAR, "maximum", "power"])
        chosen = nonlinear_in(program.tape, [r.slot for r in program.roots], [v.slot for v in program.states])
        step = rng.integers(1, 9, 3) / 4 * [v.slot not in chosen for v in program.states]
        middle = rng.integers(-300, 300, 3) / 128
        for a, b, c in zip(*(program.at((middle + k * step).tolist()) for k in (-1, 0, 1)), strict=False):
            if step.any() and None not in (a, b, c):
                assert abs(a + c - 2 * b) <= 1e-40 * (1 + abs(a)), program
                checked += a != b
    assert checked > 100
