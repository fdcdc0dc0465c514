"""The blurred arithmetic under the closed forms, against exact rationals."""

import operator
from fractions import Fraction

import numpy as np
import pytest

from uvar.sets.near import Near


def drawn(rng, *shape):
    """Numbers of all sizes, and one way to read each: as a double or as its decimal."""
    values = (
        rng.integers(1, 10**4, shape)
        * rng.choice([-1, 1], shape)
        * rng.choice([0.25, 1e-3, 1e-12, 1e9], shape)
    )
    readings = [Fraction(str(x) if rng.random() < 0.5 else x) for x in values.ravel().tolist()]
    return Near.read(values, "numbers"), np.reshape(readings, shape)


def encloses(near, exact):
    return (near.lo.astype(object) <= exact).all() and (exact <= near.hi.astype(object)).all()


@pytest.mark.parametrize("op", [operator.add, operator.sub, operator.mul, operator.truediv, operator.matmul])
def test_operators(op):
    rng = np.random.default_rng(0)
    (a, p), (b, q) = drawn(rng, 12, 12), drawn(rng, 12, 12)
    assert encloses(op(a, b), op(p, q)) and encloses(op(op(a, b), a), op(op(p, q), p))


def test_a_large_product():
    rng = np.random.default_rng(1)
    (a, p), (b, q) = drawn(rng, 60, 60), drawn(rng, 60, 60)
    assert encloses((a @ b)[:2], p[:2] @ q)


def test_roots_and_maxima():
    rng = np.random.default_rng(2)
    (a, p), (b, q) = drawn(rng, 200), drawn(rng, 200)
    root = abs(a * b).root()
    for lo, hi, square in zip(root.lo, root.hi, abs(p * q), strict=True):
        assert Fraction(lo) ** 2 <= square <= Fraction(hi) ** 2
    assert encloses((a + b).greater(b), np.maximum(p + q, q))


def test_inverses():
    rng = np.random.default_rng(3)
    cases = [(matrix.inverse(), exact) for matrix, exact in (drawn(rng, 2, 2) for _ in range(60))]
    assert sum(inverse is not None for inverse, _ in cases) > 30
    for inverse, ((a, b), (c, d)) in cases:
        assert inverse is None or encloses(inverse, np.array([[d, -b], [-c, a]]) / (a * d - b * c))
