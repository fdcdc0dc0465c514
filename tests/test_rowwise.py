"""Arithmetic on long arrays is traced as one row. It must mean what the same items mean one by one."""

import pickle

import numpy as np
import pytest
from scipy import stats
from test_linear_gaussian import network

import uvar as uv

X = np.linspace(0, 2, 14)
Y = 1.5 * np.exp(0.4 * X) + 0.08 * np.cos(7 * X)
VARIANCES = np.linspace(0.01, 0.04, 14)
FORMULAS = {
    "curve": lambda b, x, v: b[0] * np.exp(b[1] * x) + uv.Gaussian(0, 0.01),
    "a variance for each row": lambda b, x, v: uv.Gaussian(b[0] * np.exp(b[1] * x), v),
    "an unknown variance": lambda b, x, v: uv.Gaussian(b[0] + x, b[1] ** 2),
    "an unknown scale": lambda b, x, v: b[0] + x - b[1] * stats.t(4),
    "a factor of noise": lambda b, x, v: (b[0] + b[1] * x) * stats.lognorm(0.2),
    "a box": lambda b, x, v: b[0] * np.exp(b[1] * x) + uv.Box(-0.3, 0.3),
    "a root at zero": lambda b, x, v: b[0] + np.sqrt(b[0] * x) * b[1] + uv.Gaussian(0, 0.04),
}


def both(formula, prior):
    """The network with one vector, and that with the same vector built item by item."""
    return (
        network(b=prior, y=lambda b: formula(b, X, VARIANCES)),
        network(b=prior, y=lambda b: np.stack([formula(b, *row) for row in zip(X, VARIANCES, strict=True)])),
    )


@pytest.mark.parametrize("name", FORMULAS)
def test_rows_give_the_posterior_of_their_items(name):
    rows, items = (uv.infer(n, {"y": Y}, samples=8000) for n in both(FORMULAS[name], uv.Box([1, 0], [2, 2])))
    assert rows.point_estimate().cost == pytest.approx(items.point_estimate().cost, abs=1e-6)
    assert rows.log_evidence == pytest.approx(items.log_evidence, abs=0.06)


@pytest.mark.parametrize("readings", [Y, np.where(X > 1, np.nan, Y)])
def test_linear_rows_are_exact(readings):
    net = both(lambda b, x, v: uv.Gaussian(b[0] + b[1] * x**2 - x, v), uv.Gaussian([0, 0], 4))[0]
    posterior, read = uv.infer(pickle.loads(pickle.dumps(net)), {"y": readings}), readings == readings
    design = np.vander(X[read] ** 2, 2, increasing=True)
    cov = 4 * design @ design.T + np.diag(VARIANCES[read])
    assert posterior.kind == "exact"
    assert posterior.distribution("b").mean == pytest.approx(
        4 * design.T @ np.linalg.solve(cov, (Y + X)[read])
    )
    assert posterior.log_evidence == pytest.approx(stats.multivariate_normal(-X[read], cov).logpdf(Y[read]))


def test_rows_give_the_set_of_their_items():
    nets = both(lambda b, x, v: b[0] + b[1] * x + uv.Box(-0.3, 0.3), uv.Box([0, 0], [3, 3]))
    rows, items = (uv.infer(net, {"y": Y}).set("b").bounds() for net in nets)
    assert np.array([rows.lo, rows.hi]) == pytest.approx(np.array([items.lo, items.hi]), abs=1e-9)


def test_which_draws_the_rows_share():
    def spread(function):
        return uv.infer(network(a=uv.Gaussian(0, 1), y=function)).distribution("y").cov - np.outer(X, X)

    def reused(a):
        y = a * X + uv.Gaussian(0, 1)
        return 2 * y - np.stack([*y])

    assert spread(reused) == pytest.approx(np.eye(14))
    assert spread(lambda a: a * X + (0 * a + uv.Gaussian(0, 1))) == pytest.approx(np.eye(14))
    assert spread(lambda a: (a + uv.Gaussian(0, 1)) * X) == pytest.approx(np.outer(X, X))


def test_arrays_that_change_are_taken_as_they_were():
    def function(a):
        x = X.copy()
        y = a * x
        x[:], before = 0, y + 0
        y[3] = 10 * a
        return y + before

    found = uv.infer(network(a=uv.Gaussian(1, 1), y=function)).distribution("y")
    assert found.mean == pytest.approx(X + np.where(np.arange(14) == 3, 10, X))


def test_a_long_fit_is_not_limited_by_the_size_of_a_tape():
    x = np.linspace(0, 2, 300_000)
    net = network(b=uv.Box([0, 0], [3, 3]), y=lambda b: b[0] * np.exp(b[1] * x) + uv.Gaussian(0, 0.01))
    found = uv.infer(net, {"y": 1.5 * np.exp(0.4 * x)}).point_estimate(start={"b": [1, 0.5]})
    assert found["b"] == pytest.approx([1.5, 0.4])


def test_rows_whose_column_is_switched_off_all_count():
    net = network(
        b=uv.Gaussian([0, 0], 4),
        on=uv.Categorical({0: 0.5, 1: 0.5}),
        y=lambda b, on: b[0] + on * b[1] * X + uv.Gaussian(0, 1),
    )
    posterior = uv.infer(net, {"y": Y, "on": 0})
    assert posterior.kind == "exact"
    assert posterior.distribution("b").mean == pytest.approx([Y.sum() / 14.25, 0])


def test_a_row_whose_noise_is_times_zero_is_an_equation():
    net = network(b=uv.Box(0.1, 9), y=lambda b: b * X + b * X * uv.Gaussian(0, 0.01))
    # The likelihood of the other 13 rows peaks where 0.01 b**2 = (2 - b) * 2.
    assert uv.infer(net, {"y": 2 * X}).point_estimate()["b"] == pytest.approx(100 * (1.04**0.5 - 1), rel=1e-5)


def test_times_zero_keeps_the_domain_of_a_noisy_term():
    net = network(a=uv.Box(-9, 9), y=lambda a: a * X + 0 * (X + np.sqrt(a + uv.Box(-1, 1))))
    assert uv.infer(net).set("a").bounds().lo == pytest.approx(-1, abs=0.01)
