"""The particle engine, against Kalman's answer, quadrature and closed forms."""

import math
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import uvar as uv
from uvar.errors import InputError
from uvar.tracking.particles.draws import Chance
from uvar.tracking.particles.tempering import STEEP, Update

Z = stats.norm.ppf(0.995)


def track(system, log, **options):
    return uv.track(system, log, "particle", **options)


def assert_gaussian(run, means, variances, within=0.25):
    """The estimates, and less tightly the bounds, in standard deviations."""
    means, sigmas = np.reshape(means, run.lo.shape), np.sqrt(np.reshape(variances, run.lo.shape))
    assert abs((run.estimate - means) / sigmas).max() < within
    errors = abs((np.array([run.lo, run.hi]) - means) / sigmas - [[[-Z]], [[Z]]])
    assert errors.mean() < within and errors.max() < 5 * within


def kalman(mean, P, A, Q, C, R, readings):
    means, variances, total = [], [], 0
    for k, y in enumerate(readings):
        mean, P = (A @ mean, A @ P @ A.T + Q) if k else (mean, P)
        if (seen := ~np.isnan(y)).any():
            H, noise = C[seen], R[np.ix_(seen, seen)]
            S = H @ P @ H.T + noise
            K, gap = P @ H.T @ np.linalg.inv(S), y[seen] - H @ mean
            total -= (gap @ np.linalg.solve(S, gap) + np.linalg.slogdet(math.tau * S)[1]) / 2
            rest = np.eye(len(P)) - K @ H
            mean, P = mean + K @ gap, rest @ P @ rest.T + K @ noise @ K.T
        means.append(mean)
        variances.append(np.diag(P))
    return means, variances, total


@pytest.mark.parametrize(
    ("start", "drift", "unit", "offset", "within"),
    [
        (1, 0.1, 1, 0, 0.25),
        (1e8, 0.1, 1, 0, 0.25),
        (100, 0, 1, 0, 0.4),
        (100, 1e-6, 1e-9, 0, 0.4),
        (100, 0.1, 1e9, 0, 0.25),
        (100, 0, 1e-2, 5400123.41, 0.4),
    ],
)
def test_a_linear_model_has_kalmans_answer(start, drift, unit, offset, within):
    rng, A, C = np.random.default_rng(0), np.array([[1, 0.1], [0, 1]]), np.array([[1.0, 0], [1, 1]])
    P, Q, R = (unit**2 * M for M in (start * np.eye(2), drift * np.eye(2), np.array([[1, 0.5], [0.5, 2]])))
    x, y, mean = unit * rng.normal(size=2) + [offset, 0], [], np.array([offset, 0])
    for _ in range(100):
        y.append(np.where(rng.random(2) < 0.2 * bool(y), np.nan, rng.multivariate_normal(C @ x, R)))
        x = rng.multivariate_normal(A @ x, Q)
    system = uv.System(
        uv.Gaussian(mean, P), lambda x: A @ x + uv.Gaussian(0, Q), {"y": lambda x: C @ x + uv.Gaussian(0, R)}
    )
    run, (means, variances, total) = track(system, {"y": np.array(y)}), kalman(mean, P, A, Q, C, R, y)
    assert_gaussian(run, means, variances, within)
    assert run.log_likelihood == pytest.approx(total, abs=3 * within)
    assert run.kind == "approximate" and {*run.status} == {"probable"}


COIN = uv.Categorical({0: 0.8, 1: 0.2})
# A sensor's formula, and the density of a reading.
SENSORS = {
    "square": (lambda x: x * x / 4 + uv.Gaussian(0, 0.25), lambda y, x: stats.norm.pdf(y, x * x / 4, 0.5)),
    "student": (lambda x: x + stats.t(3), lambda y, x: stats.t.pdf(y - x, 3)),
    "cauchy": (lambda x: stats.cauchy(x, 0.5), lambda y, x: stats.cauchy.pdf(y, x, 0.5)),
    "laplace": (lambda x: stats.laplace(x, 2), lambda y, x: stats.laplace.pdf(y, x, 2)),
    "logistic": (lambda x: stats.logistic(x), lambda y, x: stats.logistic.pdf(y, x)),
    "counts": (lambda x: stats.poisson(x * x), lambda y, x: stats.poisson.pmf(y, x * x)),
    "uniform": (lambda x: x + uv.Box(-2, 2), lambda y, x: stats.uniform.pdf(y - x, -2, 4)),
    "volatility": (
        lambda x: np.exp(x / 2) * uv.Gaussian(0, 1),
        lambda y, x: stats.norm.pdf(y, 0, np.exp(x / 2)),
    ),
    "mixture": (
        lambda x: x + np.where(COIN, uv.Gaussian(0, 25), uv.Gaussian(0, 0.25)),
        lambda y, x: 0.2 * stats.norm.pdf(y, x, 5) + 0.8 * stats.norm.pdf(y, x, 0.5),
    ),
}


@pytest.mark.parametrize("name", SENSORS)
def test_a_nonlinear_model_has_the_answer_of_quadrature(name):
    (sensor, density), y = SENSORS[name], [1.0, 2, 0, 1, 3, 2, 2, 1]
    system = uv.System(uv.Box(-4, 4), lambda x: 0.5 * x + np.sin(x) + stats.laplace(0, 0.7), {"y": sensor})
    run, grid = track(system, {"y": y}, particles=40_000), np.arange(-11.995, 12, 0.01)
    moves = stats.laplace.pdf(grid[:, None], 0.5 * grid + np.sin(grid), 0.7) * 0.01
    p, total = (abs(grid) < 4) / 800, 0
    for k, reading in enumerate(y):
        p = (moves @ p if k else p) * density(reading, grid)
        p, total = p / p.sum(), total + math.log(p.sum())
        assert run.estimate[k, 0] == pytest.approx(p @ grid, abs=0.1)
        assert (p[grid < run.lo[k, 0]].sum(), p[grid > run.hi[k, 0]].sum()) == pytest.approx(
            [0.005] * 2, abs=0.003
        )
    assert run.log_likelihood == pytest.approx(total, abs=0.08)


def test_normal_draws_are_normal_into_the_tails():
    draws = Chance(0).normals(np.empty(4_000_000))
    edges = np.r_[-np.inf, np.linspace(-4.5, 4.5, 91), np.inf]
    expected = len(draws) * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(draws, edges)[0], expected).pvalue > 1e-3
    assert abs(np.corrcoef(draws[1:] ** 2, draws[:-1] ** 2)[0, 1]) < 2e-3


@pytest.mark.parametrize("start", [uv.Gaussian(0, 1), uv.Box(-1, 1), stats.cauchy(), stats.poisson(2)])
def test_the_bounds_are_the_samples_own_quantiles(start):
    system = uv.System(start, lambda x: x, {"y": lambda x: x + stats.t(2)}, outputs={"far": lambda x: x * x})
    run = track(system, {"y": [np.nan, 1.5]}, keep=True, particles=3001)
    for k, cloud in enumerate(run.distributions):
        values = np.hstack([cloud.points, cloud.points**2])
        ends = np.quantile(values, [0.005, 0.995], 0, method="inverted_cdf", weights=cloud.weights)
        np.testing.assert_allclose([run.lo[k], run.hi[k]], ends, 1e-14)
        assert run.estimate[k] == pytest.approx(np.clip(cloud.weights @ values, *ends))


def test_an_angle_crosses_the_cut():
    system = uv.System(
        {"h": uv.angle()},
        lambda h: {"h": h + 0.05 + uv.Gaussian(0, 1e-4)},
        {"y": lambda h: uv.angle(h + uv.Gaussian(0, 0.01))},
    )
    y = np.r_[np.nan, 2.5 + 0.05 * np.arange(25) + 0.1 * np.random.default_rng(0).normal(size=25)]
    run = track(system, {"y": (y + math.pi) % math.tau - math.pi}, keep=True)
    assert run.hi[0, 0] - run.lo[0, 0] == pytest.approx(0.99 * math.tau, abs=0.03)
    assert (
        (-math.pi <= run.lo) & (run.lo < math.pi) & (run.lo < run.estimate) & (run.estimate < run.hi)
    ).all()
    one = np.eye(1)
    means, variances, _ = kalman(
        np.zeros(1), 1e6 * one, one, 1e-4 * one, one, 0.01 * one, y[:, None] - 0.05 * np.arange(26)[:, None]
    )
    gaps = (run.estimate[:, 0] - np.ravel(means) - 0.05 * np.arange(26) + math.pi) % math.tau - math.pi
    assert abs(gaps[1:]).max() < 0.01 and run.hi.max() > math.pi
    np.testing.assert_allclose((run.hi - run.lo)[1:], 2 * Z * np.sqrt(variances[1:]), 0.1)
    assert [cloud.mean[0] for cloud in run.distributions[1:]] == pytest.approx(run.estimate[1:, 0])


@pytest.mark.parametrize("noise", [uv.Gaussian(0, 1e-10), uv.Box(-1e-5, 1e-5)])
def test_a_sharp_reading_finds_both_islands_from_anywhere(noise):
    def ranges(x):
        return np.array([np.hypot(x[0] - 3, x[1]), np.hypot(x[0] + 3, x[1])]) + noise

    run = track(
        uv.System(uv.Box([-10, -10], [10, 10]), lambda x: x, {"y": ranges}), {"y": [[5, 5]]}, keep=True
    )
    cloud = run.distributions[0]
    assert cloud.weights @ abs(abs(cloud.points) - [0, 4]).max(axis=1) < 2e-5
    assert cloud.expect(lambda x: x[1] > 0) == pytest.approx(0.5, abs=0.15)
    assert run.log_likelihood == pytest.approx(math.log(2 / 400 / 0.96), abs=0.5)


def test_a_constant_keeps_its_spread_and_its_bounds():
    y = np.random.default_rng(0).normal(size=2000)
    system = uv.System(uv.Box(0, 5), lambda p: p, {"y": lambda p: p + uv.Gaussian(0, 1)})
    run, sigma = track(system, {"y": y}, particles=4000), len(y) ** -0.5
    exact = stats.truncnorm(-y.mean() / sigma, np.inf, y.mean(), sigma)
    found = run.lo[-1, 0], run.estimate[-1, 0], run.hi[-1, 0]
    assert found == pytest.approx((exact.ppf(0.005), exact.mean(), exact.ppf(0.995)), abs=0.6 * exact.std())
    assert run.lo.min() >= 0


def test_a_reading_far_in_the_starts_tail_is_followed():
    system = uv.System(uv.Gaussian(0, 1), lambda x: x, {"y": lambda x: x + uv.Gaussian(0, 1)})
    run = track(system, {"y": [60.0]})
    assert_gaussian(run, 30, 0.5)
    assert run.log_likelihood == pytest.approx(stats.norm.logpdf(60, 0, 2**0.5), abs=0.3)


def test_a_singular_start_stays_on_its_line():
    start = uv.Gaussian([0, 0], [[0.1, 0.3], [0.3, 0.9]])
    run = track(uv.System(start, lambda x: x, {"y": lambda x: x[0] + uv.Gaussian(0, 1e-8)}), {"y": [0.2]})
    assert_gaussian(run, [0.2, 0.6], [1e-8, 9e-8])


def test_renewal_leaves_a_discrete_state_discrete():
    system = uv.System(
        {"mode": COIN, "x": uv.Box(-100, 100)},
        {"x": "x"},
        {"y": lambda mode, x: x + 10 * mode + uv.Gaussian(0, 1e-4)},
    )
    cloud = track(system, {"y": [3.0]}, keep=True).distributions[0]
    assert {*cloud.points[:, 0]} == {0, 1} and cloud.mean[0] == pytest.approx(0.2, abs=0.07)
    assert cloud.weights @ (cloud.points @ [10, 1] - 3) ** 2 == pytest.approx(1e-4, rel=0.2)


def test_a_missing_cell_keeps_the_rest_of_its_row():
    system = uv.System(
        uv.Gaussian([0, 0], [[2, 1], [1, 2]]), lambda x: x, {"y": lambda x: x + uv.Gaussian(0, 1)}
    )
    run = track(system, {"y": [[3, np.nan]]})
    assert_gaussian(run, [2, 1], [2 / 3, 5 / 3], 0.1)
    assert run.log_likelihood == pytest.approx(-2.9682447, abs=0.06)


WALK = uv.System(
    {"x": {"mean": 0, "sigma": 1}},
    {"x": "x + dt * w"},
    {"a": {"y": "x + e"}, "b": {"y": "x + f"}},
    noise={"w": {"sigma": 1, "over": 1}, "e": {"sigma": 1}, "f": {"sigma": 1}},
)


@pytest.mark.parametrize(
    ("a", "b", "mean", "variance"),
    [
        ({0: np.nan, 1: 3}, {5: 8}, 118 / 17, 14 / 17),
        ({0: np.nan, 1: 3, 2: np.nan, 3: np.nan, 4: np.nan}, {5: 8}, 118 / 17, 14 / 17),
        ({2: 8, 1: 3}, {0: np.nan}, 5.75, 0.625),
        ({0: 3}, {0: 3}, 2, 1 / 3),
        ({0: 12}, {0: np.nan}, 6, 0.5),
    ],
)
def test_uneven_late_simultaneous_and_surprising_rows(a, b, mean, variance):
    run = track(
        WALK,
        {name: {"time": [*rows], "y": [*rows.values()]} for name, rows in zip("ab", (a, b), strict=True)},
    )
    assert run.estimate[-1, 0] == pytest.approx(mean, abs=0.3 * variance**0.5)
    assert run.hi[-1, 0] - run.lo[-1, 0] == pytest.approx(2 * Z * variance**0.5, rel=0.15)


def test_an_unknown_input_is_uniform_and_always_cuts_it():
    system = uv.System(
        {"x": {"mean": 0, "sigma": 0, "always": [-10, 3]}},
        {"x": "x + dt * v"},
        inputs=["wheels"],
        outputs={"root": "sqrt(x)"},
        files={"wheels": {"unknown": {"v": [-3, 5]}}},
    )
    run = track(system, {"wheels": {"time": [0, 1, 2], "v": [1, np.nan, 0]}}, particles=50_000)
    assert run.lo[1] == pytest.approx([1, 1]) and run.hi[1] == pytest.approx([1, 1])
    assert (run.lo[2, 0], run.hi[2, 0]) == pytest.approx((-1.975, 2.975), abs=0.02)
    assert run.estimate[2] == pytest.approx([0.5, 2 / 3**0.5], abs=0.05)


def test_the_seed_alone_decides_the_result():
    rng = np.random.default_rng(0)
    log = {name: {"time": np.arange(1100), "y": rng.normal(size=1100)} for name in "ab"}
    first, kept, thinned, other = (
        track(WALK, log, particles=200, **options)
        for options in ({}, {"keep": True}, {"every": 7}, {"seed": 1})
    )
    assert (first.hi == kept.hi).all() and (first.hi[::7] == thinned.hi).all()
    assert first.log_likelihood == kept.log_likelihood != other.log_likelihood


def test_memory_does_not_grow_with_the_log():
    peaks = []
    for steps in (30, 30, 300):
        tracemalloc.start()
        track(WALK, {name: {"time": np.arange(steps), "y": np.zeros(steps)} for name in "ab"})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize(
    ("drift", "noise", "wild"),
    [
        (uv.Gaussian(0, 1), uv.Gaussian(0, 1), 100),
        (uv.Gaussian(0, 1), uv.Gaussian(0, 1), 1e9),
        (uv.Box(-1, 1), uv.Box(-1, 1), 3.2),
        (uv.Box(-1, 1), uv.Gaussian(0, 0.01), 3.2),
        (0, uv.Box(-1, 1), 2.5),
    ],
)
def test_a_collapse_is_an_error_that_names_the_row(drift, noise, wild, tmp_path):
    (tmp_path / "gauge.csv").write_text(f"time,y\n0,0\n1,{wild}\n2,0\n")
    system = uv.System(uv.Box(-5, 5), lambda x: x + drift, {"gauge": lambda x: {"y": x + noise}})
    with pytest.raises(InputError, match=r"gauge.csv, line 3: the particles collapsed.*--particles"):
        track(system, tmp_path, particles=2000)


def test_copies_of_one_particle_are_no_answer():
    system = uv.System(
        {"fault": stats.bernoulli(1e-4), "x": uv.Gaussian(0, 1)},
        {"x": "x"},
        {"y": lambda fault, x: 50 * fault + x + uv.Gaussian(0, 1)},
    )
    for seed in range(4):
        try:
            run = track(system, {"y": [50.0]}, seed=seed)
        except InputError as error:
            assert "collapsed" in str(error)
        else:
            assert run.estimate[0] == pytest.approx([1, 0], abs=0.2) and run.hi[0, 1] - run.lo[0, 1] > 3


def test_what_it_cannot_do_is_refused():
    def sensor(x):
        return x + uv.Gaussian(0, 1)

    log = {"y": [1.0, 2]}
    with pytest.raises(InputError, match=r"unbounded start of 'x'.*--set"):
        track(uv.System({"x": {}}, {"x": "x"}, {"y": sensor}), log)
    with pytest.raises(InputError, match=r"at time 1.0: .*`always`"):
        track(uv.System(uv.Box(0, 1), lambda x: x + 2, {"y": sensor}, always=uv.Box(0, 1)), log)
    for options in ({"particles": 5}, {"particles": 1e4 + 0.5}, {"seed": -1}):
        with pytest.raises(InputError, match="whole number"):
            track(uv.System(uv.Box(0, 1), lambda x: x, {"y": sensor}), log, **options)


@pytest.mark.parametrize(
    ("model", "name", "seconds", "error"),
    [("woods", "woods", 30, 0.1), ("labyrinth", "labyrinth", 60, 0.2), ("mrclam", "mrclam6-robot2", 90, 0.4)],
)
def test_a_lost_robot_finds_itself_on_a_real_log(shared, model, name, seconds, error):
    files = {
        file: np.genfromtxt(shared / "logs" / name / f"{file}.csv", delimiter=",", names=True, max_rows=4000)
        for file in ("odometry", "readings", "truth")
    }
    end = files["odometry"]["time"][0] + seconds
    log = {file: files[file][files[file]["time"] < end] for file in ("odometry", "readings")}
    run = track(
        shared / "models" / f"{model}.toml", log | {"landmarks": shared / "logs" / name / "landmarks.csv"}
    )
    true = [np.interp(run.time[-1], files["truth"]["time"], files["truth"][axis]) for axis in "xy"]
    assert math.dist(true, run.estimate[-1, :2]) < error


def test_a_surprise_between_modes_keeps_their_odds():
    """The reading leaves about 10 effective particles of the first try."""
    system = uv.System(
        uv.Box(-1, 3), lambda x: x + uv.Gaussian(0, 1), {"y": lambda x: x * x + uv.Gaussian(0, 1e-4)}
    )
    heights = [(stats.norm.cdf(x + 1) - stats.norm.cdf(x - 3)) / 4 for x in (-1.5, 1.5)]
    runs = [track(system, {"y": [np.nan, 2.25]}, keep=True, seed=seed) for seed in range(8)]
    left = np.mean([run.distributions[1].expect(lambda x: x[0] < 0) for run in runs])
    assert left == pytest.approx(heights[0] / sum(heights), abs=0.04)
    assert np.mean([run.log_likelihood for run in runs]) == pytest.approx(math.log(sum(heights) / 3), abs=0.1)


def test_moves_keep_an_angle_on_its_arc():
    system = uv.System(
        {"h": {"within": [2.5, 3.5], "angle": True}},
        {"h": "h"},
        {"y": lambda h: uv.angle(h + uv.Gaussian(0, 1))},
    )
    run = track(system, {"y": np.full(600, -2.0)}, particles=2000)
    assert run.hi[-1, 0] % math.tau <= 3.5 + 1e-12
    assert 3.5 - run.estimate[-1, 0] % math.tau == pytest.approx(1 / (600 * (math.tau - 5.5)), rel=0.5)


def test_a_particle_with_no_value_is_dropped():
    run = track(
        uv.System(uv.Box(-1, 1), np.sqrt, {"y": lambda x: x + uv.Gaussian(0, 1)}), {"y": [np.nan] * 2}
    )
    assert run.estimate[1, 0] == pytest.approx(2 / 3, abs=0.02)


COUNTER = {"count": lambda x, exposure: stats.poisson(exposure * x)}
COUNTS = {"count": [3.0, 0, 11], "exposure": [1.0, 0.5, 3]}


@pytest.mark.parametrize("engine", [None, "histogram"])
def test_counts_have_the_conjugate_answer(engine):
    run, exact = (
        uv.track(uv.System(stats.gamma(2), lambda x: x, COUNTER), COUNTS, engine),
        stats.gamma(16, 0, 1 / 5.5),
    )
    found = run.lo[-1, 0], run.estimate[-1, 0], run.hi[-1, 0]
    assert found == pytest.approx((exact.ppf(0.005), exact.mean(), exact.ppf(0.995)), rel=0.05)
    total = math.log(3**11 / 5.5**16) + math.lgamma(16) - math.lgamma(4) - math.lgamma(12)
    assert run.log_likelihood == pytest.approx(total, abs=0.05)


@pytest.mark.parametrize(
    ("count", "rate"), [(0, 0), (0, 2), (1, 1e-9), (7, 3), (10**6, 10**6), (1, 0), (1.5, 2), (-1, 2), (2, -1)]
)
def test_a_count_has_scipys_probability(count, rate):
    system = uv.System(uv.Gaussian(rate, 0), lambda x: x, {"y": lambda x: stats.poisson(x)})
    if (exact := stats.poisson.logpmf(count, rate)) > -np.inf:
        assert track(system, {"y": [count]}).log_likelihood == pytest.approx(exact, abs=1e-7)
    else:
        with pytest.raises(InputError, match="collapsed"):
            track(system, {"y": [count]})


def test_counts_in_a_network_and_in_the_other_engines():
    system = uv.System(uv.Box(1, 9), lambda x: x, COUNTER)
    posterior = uv.infer(system.unroll(2, {"exposure": [2, 3]}), {"count_0": 9, "count_1": 10})
    assert posterior.distribution("x_1").mean == pytest.approx(4, abs=0.1)
    run = uv.track(system, COUNTS, "sets")
    assert (run.lo <= 1).all() and (run.hi >= 9).all()
    for engine in ("kalman", "ekf", "ukf"):
        with pytest.raises(InputError, match="shape varies needs the particle"):
            uv.track(system, COUNTS, engine)
    with pytest.raises(InputError, match="in the motion, only"):
        uv.System(uv.Box(1, 9), lambda x: x + stats.poisson(x))
    with pytest.raises(InputError, match="may not depend on a noise"):
        uv.System(uv.Box(1, 9), lambda x: x, {"y": lambda x: stats.poisson(x + uv.Box(0, 1))})
    with pytest.raises(InputError, match="not periodic"):
        uv.System({"h": uv.angle()}, {"h": "h"}, {"y": lambda h: stats.poisson(h + 9)})


def test_tries_that_are_ruled_out_early_score_as_with_every_row():
    points = np.random.default_rng(0).normal(size=(6, 500))
    terms = [lambda x, k=k: np.where(abs(x[k]) < 1, 3 * x[k], STEEP * abs(x[k])) for k in range(6)]
    whole = sum(term(points) for term in terms)
    for floor in (-np.inf, 2 * STEEP, -1, 100, np.resize([np.inf, STEEP, 0], 500)):
        left, logs = Update(terms, 6, None, False, None).above(points, floor + np.zeros(500))
        assert np.array_equal(left, np.flatnonzero(whole > floor)) and np.array_equal(logs, whole[left])
