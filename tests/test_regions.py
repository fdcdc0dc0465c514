"""Rewriting a region, or turning it into programs, keeps its points. The judge is exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

from uvar.solvers.convex.bridge import pieces, region_of
from uvar.solvers.convex.program import Blurred
from uvar.tape.conditions import HIGHEST, LOWEST, ZERO, AtLeast, Region, Within, fresh
from uvar.tape.expr import Expr
from uvar.tape.graph import Number, Tape
from uvar.tape.simplify import simplified
from uvar.tape.terms import Terms, plus, times

RULES = {
    "add": Fraction.__add__,
    "sub": Fraction.__sub__,
    "mul": Fraction.__mul__,
    "div": Fraction.__truediv__,
    "neg": Fraction.__neg__,
    "square": lambda a: a * a,
    "abs": abs,
    "minimum": min,
    "maximum": max,
}


def value_of(tape, slot, point):
    op, args, data = tape.nodes[slot]
    if op in ("number", "variable"):
        return Fraction(repr(data.value)) if op == "number" else point[slot]
    return RULES[op](*(value_of(tape, arg, point) for arg in args))


def holds(tape, condition, point):
    if isinstance(condition, AtLeast):
        return sum(holds(tape, part, point) for part in condition.parts) >= condition.needed
    return condition.lo.value <= value_of(tape, condition.slot, point) <= condition.hi.value


def member(region, values):
    point = dict(zip(region.outputs, map(Fraction, values), strict=True))
    return all(holds(region.tape, condition, point) for condition in region.conditions)


def variables(count):
    tape = Tape()
    return tape, [Expr(tape, fresh(tape)) for _ in range(count)]


def formula(rng, leaves, depth, corners):
    if not depth:
        return leaves[rng.integers(len(leaves))]
    a, b = (formula(rng, leaves, depth - 1, corners) for _ in "ab")
    c = round(rng.uniform(0.1, 3), 2)
    options = [a + b, a - b * c, a / c + c, -a, abs(a), a.apply("minimum", b), a.apply("maximum", b)]
    return options[rng.integers(7 if corners else 4)]


def test_sums_and_products_hold_the_exact_result():
    rng = np.random.default_rng(0)
    for a, b in (rng.normal(size=(500, 2)) * 10.0 ** rng.integers(-170, 170, (500, 2))).tolist():
        for rule, exact in ((plus, Fraction(a) + Fraction(b)), (times, Fraction(a) * Fraction(b))):
            found = rule(Number(a, a, a), Number(b, b, b))
            assert found.lo <= exact <= found.hi


def test_blurred_numbers_hold_their_decimals():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.integers(1, 2**20, 500) * 2.0 ** rng.integers(-14, 45, 500), [0.1, 5e-324]])
    for array in (values, values.astype(np.float32)):
        blurred = Blurred.of(array)
        for given, value, error in zip(array, blurred.value, blurred.error, strict=True):
            assert abs(Fraction(str(given)) - Fraction(value)) <= error


@pytest.mark.parametrize("seed", range(20))
def test_weights_hold_the_exact_slopes(seed):
    rng, (tape, leaves) = np.random.default_rng(seed), variables(3)
    root = formula(rng, leaves, 5, corners=False).slot
    weights, constant = Terms(tape).of(root)
    origin = dict.fromkeys((x.slot for x in leaves), Fraction(0))
    assert constant.lo <= (base := value_of(tape, root, origin)) <= constant.hi
    for slot in origin:
        weight = weights.get(slot, ZERO)
        assert weight.lo <= value_of(tape, root, origin | {slot: Fraction(1)}) - base <= weight.hi


@pytest.mark.parametrize("seed", range(30))
def test_pieces_have_the_points_of_their_region(seed):
    rng, (tape, leaves) = np.random.default_rng(seed), variables(2)
    parts = [Within(formula(rng, leaves, 2, True).slot, Number.of(-1), Number.of(1.5)) for _ in range(3)]
    region = Region(tape, (AtLeast(2, (*parts,)),), tuple(x.slot for x in leaves))
    if (programs := pieces(region)) is None:
        region = region.having(parts[:1])
        programs = pieces(region)
    again = [*map(region_of, programs)]
    for point in rng.uniform(-3, 3, (12, 2)).tolist():
        assert member(region, point) == any(member(piece, point) for piece in again)


@pytest.mark.parametrize("weight", [1, -1, 2.5, -0.3])
@pytest.mark.parametrize("limits", [(-1, 2), (0.5, 0.5), (0, np.inf), (-np.inf, np.inf)])
def test_added_noise_moves_into_the_limits(weight, limits):
    tape, (x, w, v) = variables(3)
    conditions = (
        Within((x * x + weight * w - v).slot, ZERO, ZERO),
        Within(w.slot, *map(Number.of, limits)),
        Within(v.slot, Number.of(2), Number.of(3)),
    )
    found = simplified(Region(tape, conditions, (x.slot,)))
    assert found.variables() == [x.slot]
    lo, hi = sorted(weight * end for end in limits)
    for value in np.linspace(0.01, 3, 23).tolist():
        assert member(found, [value]) == (2 - hi <= value**2 <= 3 - lo)


def test_simplifying_keeps_an_empty_range_and_a_domain():
    tape, (x, w) = variables(2)
    sum_holds = Within((x + w).slot, Number.of(-9), Number.of(9))
    reversed_range = Within(w.slot, Number.of(1), Number.of(0))
    assert reversed_range in simplified(Region(tape, (sum_holds, reversed_range), (x.slot,))).conditions
    defines = Within((w - x.apply("log")).slot, ZERO, ZERO)
    (left,) = simplified(Region(tape, (defines,), (x.slot,))).conditions
    assert (left.lo, left.hi) == (LOWEST, HIGHEST) and tape.partial[left.slot]
