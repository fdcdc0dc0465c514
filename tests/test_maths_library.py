"""The accuracy that `interval/rounding.py` assumes, checked on this platform from compiled code."""

import math

import numba
import numpy as np
import pytest
from exact_maths import mp

from uvar.interval.circular import _SERIES, _SERIES_ERROR, HALF_PI, PI, TURN, sin_pi
from uvar.linking import KernelCompiler

COUNT = 1500
EXACT = {
    "exp": mp.exp,
    "log": mp.log,
    "tan": mp.tan,
    "tanh": mp.tanh,
    "atanh": mp.atanh,
    "asin": mp.asin,
    "acos": mp.acos,
    "atan": mp.atan,
    "sqrt": mp.sqrt,
    "atan2": mp.atan2,
    "pow": mp.power,
    "sin_pi": mp.sinpi,
}


@numba.njit(error_model="numpy", pipeline_class=KernelCompiler)
def _everything(xs, ys, out):
    for j in range(len(xs)):
        x, y = xs[j], ys[j]
        out[0, j], out[1, j], out[2, j], out[3, j] = math.exp(x), math.log(x), math.tan(x), math.tanh(x)
        out[4, j], out[5, j], out[6, j], out[7, j] = math.atanh(x), math.asin(x), math.acos(x), math.atan(x)
        out[8, j], out[9, j], out[10, j] = math.sqrt(x), math.atan2(x, y), math.pow(x, y)
        out[11, j] = sin_pi(x)


def compiled(name, *args):
    xs, ys = np.array(args[0], dtype=float), np.array(args[-1], dtype=float)
    out = np.empty((len(EXACT), len(xs)))
    _everything(xs, ys, out)
    return out[[*EXACT].index(name)].tolist()


def arguments(name, rng):
    def sizes(lo, hi):
        return 10 ** rng.uniform(lo, hi, COUNT)

    def signed(*parts):
        return np.concatenate(parts) * rng.choice([-1, 1], len(parts) * COUNT)

    if name == "pow":
        bases = np.concatenate([sizes(-300, 300), sizes(-1, 1), 1 + signed(sizes(-15, -1))])
        exponents = rng.uniform(-740, 700, len(bases)) / np.log(bases)
        return np.append(bases, sizes(-3, 3)), np.append(exponents, rng.integers(-20, 20, COUNT))
    if name == "atan2":
        return [signed(sizes(-300, 300), sizes(-1, 1)) for _ in range(2)]
    if name in ("log", "sqrt"):
        return [np.concatenate([sizes(-323, 308), sizes(-1, 1), 1 + signed(sizes(-16, -1))])]
    if name in ("atanh", "asin", "acos"):
        return [signed(sizes(-300, 0), rng.random(COUNT), 1 - sizes(-15.9, 0))]
    if name == "exp":
        return [np.append(signed(sizes(-20, 1)), rng.uniform(-750, 709, COUNT))]
    near_poles = np.rint(sizes(0, 15)) * (math.pi / 2)
    return [signed(sizes(-300, 300), sizes(-2, 1.5), *([near_poles] if name == "tan" else []))]


@pytest.mark.parametrize("name", [name for name in EXACT if name != "sin_pi"])
def test_the_library_is_as_accurate_as_assumed(name):
    args = arguments(name, np.random.default_rng(1))
    for found, *point in zip(compiled(name, *args), *args, strict=True):
        exact = EXACT[name](*map(mp.mpf, point))
        assert abs(found - exact) <= (0.5 if name == "sqrt" else 4) * mp.mpf(math.ulp(float(exact))), point


@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        ("exp", [-math.inf], 0),
        ("exp", [710], math.inf),
        ("log", [math.inf], math.inf),
        ("tanh", [-math.inf], -1),
        ("atanh", [1], math.inf),
        ("atanh", [-1], -math.inf),
        ("atan", [math.inf], math.pi / 2),
        ("atan2", [0, 0], 0),
        ("atan2", [0, -1], math.pi),
        ("atan2", [-1, -math.inf], -math.pi),
        ("pow", [0, 0], 1),
        ("pow", [0, -1], math.inf),
        ("pow", [math.inf, 0], 1),
        ("pow", [1, math.inf], 1),
        ("pow", [0.5, -math.inf], math.inf),
        ("sqrt", [-1], math.nan),
        ("asin", [math.nan], math.nan),
    ],
)
def test_the_limits_that_the_rules_rely_on(name, args, expected):
    np.testing.assert_equal(compiled(name, *([a] for a in args))[0], float(expected))


def test_the_sine_series_keeps_well_within_its_error_bound():
    rng = np.random.default_rng(2)
    nudges = rng.choice([-1, 1], COUNT) * 10 ** rng.uniform(-17, 0, COUNT)
    near_halves = rng.integers(-9, 9, COUNT) / 2 + nudges
    ts = np.concatenate([rng.uniform(-2, 2, 4 * COUNT), near_halves, 10 ** rng.uniform(-160, 20, COUNT)])
    for t, found in zip(ts.tolist(), compiled("sin_pi", ts), strict=True):
        exact = mp.sinpi(t)
        assert abs(found - exact) <= _SERIES_ERROR / 4 * abs(exact), t


def test_the_sine_series_bound_covers_the_worst_rounding():
    """Horner's rule rounds term k at most 3k + 2 times. Every part of the error peaks at r = 1/2."""
    half = mp.mpf(0.5)
    error = abs(mp.pi * half) ** (2 * len(_SERIES) + 1) / mp.factorial(2 * len(_SERIES) + 1)
    for k, stored in enumerate(reversed(_SERIES)):
        exact = (-1) ** k * mp.pi ** (2 * k + 1) / mp.factorial(2 * k + 1)
        error += (abs(stored - exact) + abs(stored) * (3 * k + 2) * 2.0**-53) * half ** (2 * k + 1)
    assert error < _SERIES_ERROR / 2


def test_the_constants_hold_pi():
    for (lo, hi), exact in ((PI, mp.pi), (HALF_PI, mp.pi / 2), (TURN, 2 * mp.pi)):
        assert lo < exact < hi == math.nextafter(lo, math.inf)
