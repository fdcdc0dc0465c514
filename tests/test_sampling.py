"""Weighted sampling, against conjugate answers, quadrature and the exact engines."""

import math

import numpy as np
import pytest
from nist_fits import Fit
from scipy import integrate, special, stats
from test_linear_gaussian import network

import uvar as uv
from uvar.errors import InputError

N = 30_000


def check(found, mean, std):
    """Within five standard errors."""
    error = 5 / math.sqrt(found.ess)
    assert found.kind == "approximate" and found.ess > N / 20
    assert np.all(abs(found.mean - mean) <= error * std + 1e-15 * np.abs(mean))
    assert found.std == pytest.approx(std, rel=1.5 * error, abs=1e-15 * np.max(np.abs(mean)))


def moments(density, lo, hi, points=None):
    total, first, second = (
        integrate.quad(lambda x, k=k: x**k * density(x), lo, hi, points=points, epsabs=0)[0] for k in range(3)
    )
    return first / total, math.sqrt(second / total - (first / total) ** 2), math.log(total)


def with_rows(net, function, readings):
    for k in range(len(readings)):
        net.add(f"y{k}", function(k))
    return {f"y{k}": y for k, y in enumerate(readings)}


@pytest.mark.parametrize(("vague", "sharp", "offset"), [(1, 1, 0), (1e6, 1e-3, 5400123.41), (1e-9, 1e-15, 0)])
def test_a_vague_prior_with_sharp_readings(vague, sharp, offset):
    net = network(x=uv.Gaussian([offset, 0], vague**2))
    readings = [offset + vague / 3, -vague] + sharp * np.random.default_rng(0).normal(size=(3, 2))
    evidence = with_rows(net, lambda _: lambda x: x + uv.Gaussian(0, sharp**2), readings)
    exact, sampled = uv.infer(net, evidence), uv.infer(net, evidence, samples=N)
    check(sampled.distribution("x"), exact.distribution("x").mean, exact.distribution("x").std)
    assert sampled.kind == "approximate" and sampled.log_evidence == pytest.approx(
        exact.log_evidence, abs=0.05
    )


def test_conjugate_pairs():
    net = network(p=stats.beta(2, 3), rate=stats.gamma(2, scale=50), heads=lambda p: stats.binom(2000, p))
    evidence = with_rows(net, lambda _: lambda rate: stats.poisson(rate), [3, 5, 4]) | {"heads": 600}
    found = uv.infer(net, evidence, samples=N).marginals()
    for name, law in {"p": stats.beta(602, 1403), "rate": stats.gamma(14, scale=1 / 3.02)}.items():
        check(found[name], law.mean(), law.std())


@pytest.mark.parametrize("noise", [uv.Gaussian(0, 1e-6), uv.Box(-1e-3, 1e-3)])
@pytest.mark.parametrize("seed", range(2))
def test_two_beacons_leave_two_equal_islands(noise, seed):
    net = network(
        x=uv.Box([-10, -10], [10, 10]),
        a=lambda x: np.hypot(x[0] - 3, x[1]) + noise,
        b=lambda x: np.hypot(x[0] + 3, x[1]) + noise,
    )
    posterior = uv.infer(net, {"a": 5.0, "b": 5.0}, "probable", samples=N, seed=seed)
    found = posterior.distribution("x")
    assert found.weights @ (found.points[:, 1] > 0) == pytest.approx(0.5, abs=0.02)
    assert found.weights @ abs(found.points[:, 1]) == pytest.approx(4, abs=1e-4)
    assert posterior.log_evidence == pytest.approx(math.log(2 / 400 / 0.96), abs=0.04)


def test_a_curve_fit_equals_quadrature():
    t = np.linspace(80, 760, 14)
    y = 240 * (1 - np.exp(-5.5e-4 * t)) + 0.1 * np.random.default_rng(1).normal(size=14)
    net = network(a=uv.Box(0, 1000), b=uv.Box(0, 0.01))
    evidence = with_rows(net, lambda k: lambda a, b: a * (1 - np.exp(-b * t[k])) + uv.Gaussian(0, 0.01), y)
    b, slope = np.meshgrid(np.linspace(4.8e-4, 6.2e-4, 200), np.linspace(0.129, 0.135, 200))
    curves = (slope / b)[..., None] * (1 - np.exp(-b[..., None] * t))
    weights = stats.norm(curves, 0.1).pdf(y).prod(axis=2) / b
    grid = uv.Samples(np.column_stack([(slope / b).ravel(), b.ravel()]), weights.ravel())
    check(uv.infer(net, evidence, samples=N).distribution("a", "b"), grid.mean, grid.std)


def test_partial_readings_and_joint_nodes():
    net = uv.Network()
    net.add({"p": 2, "q": ()}, uv.Gaussian([1, 2, 3], [[2, 1, 0.5], [1, 2, 0], [0.5, 0, 1]]))
    net.add("y", lambda p, q: p * 2 + q + uv.Gaussian(0, [[1, 0.9], [0.9, 1]]))
    evidence = {"q": 4, "p": [np.nan, 0], "y": [9, np.nan]}
    exact, sampled = uv.infer(net, evidence), uv.infer(net, evidence, samples=N)
    check(sampled.distribution("p", "q", "y"), (joint := exact.distribution("p", "q", "y")).mean, joint.std)
    assert sampled.log_evidence == pytest.approx(exact.log_evidence, abs=0.03)


def test_evidence_that_is_a_set():
    posterior, law = (
        uv.infer(network(x=uv.Gaussian(0, 1)), {"x": uv.Box(6, np.inf)}, samples=N),
        stats.truncnorm(6, 99),
    )
    check(posterior.distribution("x"), law.mean(), law.std())
    assert posterior.log_evidence == pytest.approx(stats.norm.logsf(6), abs=0.03)
    posterior = uv.infer(
        network(x=uv.Gaussian([0, 0], 1)), {"x": uv.Ellipsoid([0, 0], np.eye(2) / 1e4)}, samples=N
    )
    assert posterior.log_evidence == pytest.approx(stats.chi2(2).logcdf(1e-4), abs=0.04)


def test_a_finite_node_with_a_continuous_parent():
    def switch(x):
        return uv.Categorical({"on": 1 / (1 + np.exp(-3 * x)), "off": 1 / (1 + np.exp(3 * x))})

    net = network(x=uv.Gaussian(-1, 1), s=switch, y=lambda s: uv.Gaussian(s == "on", 1), big=lambda x: x > 0)
    on, off = stats.norm.pdf([1, 2])

    def density(x):
        return stats.norm.pdf(x + 1) * (on * special.expit(3 * x) + off * special.expit(-3 * x))

    (mean, std, total), posterior = moments(density, -9, 9), uv.infer(net, {"y": 2}, samples=N)
    check(posterior.distribution("x"), mean, std)
    assert posterior.log_evidence == pytest.approx(total, abs=0.02)
    assert posterior.distribution("big")[True] == pytest.approx(
        math.exp(moments(density, 0, 9)[2] - total), abs=0.015
    )
    with pytest.raises(InputError, match="labels"):
        posterior.distribution("s", "x")


def test_an_angle_is_averaged_across_its_cut():
    net = network(h=uv.angle(uv.Box(-np.pi, np.pi)), y=lambda h: uv.angle(h + uv.Gaussian(0, 0.04)))
    check(uv.infer(net, {"y": 3.1 - 4 * np.pi}, samples=N).distribution("h"), 3.1, 0.2)


def test_a_rare_fault_is_found():
    net = network(fault=uv.Categorical({False: 1 - 1e-9, True: 1e-9}), x=uv.Gaussian(0, 1))
    net.add("y", lambda fault, x: x + uv.Gaussian(0, 1e4 if fault else 1))
    exact, sampled = uv.infer(net, {"y": 10}), uv.infer(net, {"y": 10}, samples=N)
    assert sampled.distribution("fault")[True] == pytest.approx(exact.distribution("fault")[True], abs=0.03)
    assert sampled.log_evidence == pytest.approx(exact.log_evidence, abs=0.06)


def test_a_probability_outweighs_a_density():
    stuck = uv.Categorical({False: 0.999, True: 0.001})
    net = network(x=uv.Box(1, 2), stuck=stuck, y=lambda stuck, x: 1.5 if stuck else x + uv.Gaussian(0, 1))
    net.add("z", lambda x: np.where(stuck, 1.5, x + uv.Gaussian(0, 1)))
    assert uv.infer(net, {"y": 1.5}, samples=N).distribution("stuck")[True] == 1
    assert uv.infer(net, {"y": 1.4}, samples=N).distribution("stuck")[True] == 0
    for name in "yz":
        assert uv.infer(net, {name: 1.5}, samples=N).log_evidence == pytest.approx(math.log(0.001), abs=0.05)


def test_outliers_inside_many_rows_are_summed_over():
    y = np.random.default_rng(0).normal(2, [10, 0.1, 0.1, 0.1, 0.1] * 12)
    net, wild = network(x=uv.Gaussian(0, 100)), uv.Categorical({0: 0.8, 1: 0.2})
    evidence = with_rows(net, lambda _: lambda x: x + np.where(wild, 10, 0.1) * uv.Gaussian(0, 1), y)

    def density(x):
        return (
            stats.norm.pdf(x, 0, 10)
            * (0.8 * stats.norm.pdf(y, x, 0.1) + 0.2 * stats.norm.pdf(y, x, 10)).prod()
        )

    check(uv.infer(net, evidence, samples=N).distribution("x"), *moments(density, 1.8, 2.2)[:2])


@pytest.mark.parametrize("seed", range(4))
def test_finite_networks_near_the_junction_tree(seed):
    rng, net = np.random.default_rng(seed), uv.Network()
    for k in range(40):
        parents = [f"n{p}" for p in rng.permutation(k)[:2]]
        net.add_table(f"n{k}", "a b c".split(), parents, rng.dirichlet([0.4] * 3, [3] * len(parents)))
    evidence = {f"n{k}": "a" for k in range(25, 40)} | {"n3": {"a": 0.1, "c": 7}, "n9": {"a", "b"}}
    exact, sampled = uv.infer(net, evidence), uv.infer(net, evidence, samples=N)
    error = 2.5 / math.sqrt(sampled.ess)
    assert sampled.log_evidence == pytest.approx(exact.log_evidence, abs=2 * error)
    for name, found in sampled.marginals().items():
        assert found.kind == "approximate"
        assert found.weights == pytest.approx(exact.distribution(name).weights, abs=error)
    assert sampled.distribution("n5", "n1").array == pytest.approx(
        exact.distribution("n5", "n1").array, abs=error
    )


def test_a_seed_fixes_the_draws_for_every_query():
    net = network(x=uv.Box(-1, 1), root=lambda x: np.sqrt(x), y=lambda x: x + stats.laplace())
    first, again, other = (uv.infer(net, samples=1000, seed=seed) for seed in (1, 1, 2))
    assert (first.distribution("y").points == again.marginals()["y"].points).all()
    assert first.distribution("y").mean != other.distribution("y").mean and first.ess == 1000
    assert first.distribution("root").mean == pytest.approx(2 / 3, abs=0.05)


def test_what_cannot_be_answered_is_refused():
    net = network(x=uv.Box(0, 1), exact=lambda x: x**2, y=lambda x: x + uv.Box(0, 1), flat=uv.Box(0, np.inf))
    for evidence, samples, name, message in [
        ({"exact": 0.3}, N, "x", "effective sample size is 0 of 30,000"),
        ({"y": 3}, N, "x", "impossible.*reading of y"),
        ({}, N, "flat", "'flat'.*unbounded"),
        ({"y": 1}, 10**12, "x", "GiB"),
        ({}, 0, "x", "count of one or more"),
    ]:
        with pytest.raises(InputError, match=message):
            uv.infer(net, evidence, samples=samples).distribution(name)


def test_a_mode_far_narrower_than_another_is_kept():
    net = network(x=uv.Box(-10, 10), y=lambda x: uv.Gaussian(abs(x), np.where(x > 0, 1, 1e-10)))
    found = uv.infer(net, {"y": 5}, samples=N).distribution("x")
    assert found.weights @ (found.points > 0) == pytest.approx(0.5, abs=0.02)


def test_the_point_estimate_heeds_soft_evidence():
    net = network(
        s=uv.Categorical({0: 0.5, 1: 0.5}), x=lambda s: uv.Gaussian(s, 1), y=lambda x: x + uv.Gaussian(0, 1)
    )
    assert uv.infer(net, {"y": 1}).point_estimate() == pytest.approx({"s": 1, "x": 1})
    assert uv.infer(net, {"y": 1, "s": {0: 9, 1: 1}}).point_estimate() == pytest.approx({"s": 0, "x": 0.5})


@pytest.mark.parametrize("prior", ["flat", "bounded"])
def test_a_narrow_ridge_keeps_its_ends(shared, prior):
    fit = Fit.read(shared / "fits" / "nist" / "Kirby2.dat")
    curve, best, rng = fit.curve(), fit.certified, np.random.default_rng(0)
    slopes = np.array([curve(best + 1e-30j * e).imag * 1e30 for e in np.eye(5)]).T / fit.sigma
    steps = np.linalg.inv(np.linalg.qr(slopes, mode="r"))
    points, heights, chain = np.tile(best[:, None], 200), -np.inf, []
    for _ in range(1500):
        tried = points + steps @ rng.standard_normal(points.shape)
        own = -(((curve(tried[..., None]) - fit.y) / fit.sigma) ** 2).sum(axis=1) / 2
        moves = own > heights - rng.exponential(size=200)
        points, heights = np.where(moves, tried, points), np.where(moves, own, heights)
        chain.append(points)
    ends = np.sort([0 * best, 100 * best], axis=0) if prior == "bounded" else np.outer([-1, 1], [np.inf] * 5)
    net = network(b=uv.Box(*ends))
    for k in range(len(fit.y)):
        net.add(f"y{k}", lambda b, k=k: curve(b, k) + uv.Gaussian(0, fit.sigma**2))
    found = uv.infer(net, {f"y{k}": y for k, y in enumerate(fit.y)}, samples=30_000).distribution("b")
    assert found.std == pytest.approx(np.hstack(chain[200:]).std(axis=1), rel=0.03)


def chain_on_a_grid(sense, steps):
    """A nonlinear chain with its readings; and the last state's mean and the evidence, by quadrature."""
    rng, grid, x = np.random.default_rng(0), np.linspace(-6, 6, 801), 0.3
    net, evidence, log_evidence = network(x0=uv.Gaussian(0, 1)), {}, 0
    moves = stats.norm.pdf(grid[:, None], 0.9 * grid + 0.5 * np.sin(grid), 0.3) * 0.015
    belief = stats.norm.pdf(grid) * 0.015
    for k in range(steps):
        if k:
            net.add(f"x{k}", lambda x: 0.9 * x + 0.5 * np.sin(x) + uv.Gaussian(0, 0.09), [f"x{k - 1}"])
            x, belief = 0.9 * x + 0.5 * np.sin(x) + 0.3 * rng.normal(), moves @ belief
        net.add(f"y{k}", lambda x: sense(x) + uv.Gaussian(0, 0.09), [f"x{k}"])
        evidence[f"y{k}"] = y = sense(x) + 0.3 * rng.normal()
        belief = belief * stats.norm.pdf(y, sense(grid), 0.3)
        log_evidence, belief = log_evidence + math.log(belief.sum()), belief / belief.sum()
    return uv.infer(net, evidence, samples=10_000), belief @ grid, log_evidence


def test_a_long_nonlinear_chain_equals_quadrature():
    posterior, mean, log_evidence = chain_on_a_grid(lambda x: x + 0.1 * x**3, 150)
    assert posterior.distribution("x149").mean == pytest.approx(mean, abs=0.01)
    assert posterior.log_evidence == pytest.approx(log_evidence, abs=0.06)


def test_a_long_chain_with_a_mirror_image_has_both():
    posterior, _, log_evidence = chain_on_a_grid(lambda x: x**2, 150)
    assert posterior.distribution("x149").expect(lambda x: x > 0) == pytest.approx(0.5, abs=0.025)
    assert posterior.log_evidence == pytest.approx(log_evidence, abs=0.06)


def test_a_long_chain_with_a_value_that_has_no_noise_of_its_own():
    net, evidence = network(s0=uv.Gaussian([0, 0], 1)), {f"y{k}": math.sin(k / 9) for k in range(1, 131)}
    for k in range(1, 131):
        net.add(
            f"s{k}",
            lambda s: s + np.array([0.5, 1]) * (uv.Gaussian(0, 0.01) + 0 * s[0]) + [s[1], 0],
            f"s{k - 1}",
        )
        net.add(f"y{k}", lambda s: s[0] + uv.Gaussian(0, 0.01), f"s{k}")
    exact, sampled = uv.infer(net, evidence), uv.infer(net, evidence, samples=5000)
    assert exact.kind == "exact"
    assert sampled.distribution("s70").mean == pytest.approx(exact.distribution("s70").mean, abs=0.01)
    assert sampled.log_evidence == pytest.approx(exact.log_evidence, abs=0.05)


@pytest.mark.parametrize("noise", [{"sigma": 0.3}, {"within": [-1, 1]}])
def test_many_rows_equal_quadrature(noise):
    x, rng = np.linspace(0, 2, 600), np.random.default_rng(0)
    y = np.exp(0.7 * x) + (rng.normal(0, 0.3, 600) if "sigma" in noise else rng.uniform(-1, 1, 600))
    system = uv.System({"a": {"within": [0, 2]}}, noise={"e": noise}, sensors={"s": {"y": "exp(a * x) + e"}})
    posterior = uv.infer(system, {"s": {"x": x, "y": y}}, "probable", samples=20_000)
    grid, law = (
        np.linspace(0.67, 0.73, 6001),
        stats.norm(0, 0.3) if "sigma" in noise else stats.uniform(-1, 2),
    )
    logs = law.logpdf(y - np.exp(np.outer(grid, x))).sum(axis=1)
    assert posterior.distribution("a").mean == pytest.approx(special.softmax(logs) @ grid, abs=1e-4)
    assert posterior.log_evidence == pytest.approx(special.logsumexp(logs) + math.log(1e-5 / 2), abs=0.04)


def test_every_alias_of_a_frequency_has_its_share():
    t = np.arange(20.0)
    y = np.sin(1.1 * t) + np.random.default_rng(3).normal(0, 0.05, 20)
    net = network(a=uv.Box(0, 3), w=uv.Box(0, 40), y=lambda a, w: a * np.sin(w * t) + uv.Gaussian(0, 0.05**2))
    found = uv.infer(net, {"y": y}, samples=30_000).distribution("w")
    shares = np.bincount((found.points.ravel() / math.tau).astype(int), found.weights)
    assert shares == pytest.approx(np.full(7, 1 / 7), abs=0.015)


@pytest.mark.parametrize(
    ("size", "others", "has_fault"),
    [(1, 15, False), (2, 15, False), (2, 15, True), (1, 130, False), (2, 130, False)],
)
def test_a_light_mirror_image_among_many_unknowns_is_found(size, others, has_fault):
    net, evidence = network(a=uv.Gaussian(np.full(size, 1.5 / size), 1)), {"y": [1, 0]}
    net.add("y", lambda a: np.stack([a[0] * a[-1], a[0] - a[-1]]) + uv.Gaussian(0, 1e-4))
    for k in range(others):
        net.add(f"h{k}", uv.Gaussian(0, 1))
        net.add(f"z{k}", lambda h: h + 0.05 * h**3 + uv.Gaussian(0, 0.01), f"h{k}")
        evidence[f"z{k}"] = 0.5
    if has_fault:
        net.add("fault", uv.Categorical({False: 0.9, True: 0.1}))
        net.add("q", lambda fault, h0: h0 + uv.Gaussian(0, 4 if fault else 1))
        evidence["q"] = 1
    posterior = uv.infer(net, evidence, samples=10_000)
    assert posterior.distribution("a").expect(lambda a: a[0] < 0) == pytest.approx(special.expit(-3), rel=0.1)


@pytest.mark.parametrize(
    ("sense", "prior", "sigma", "level"),
    [(np.exp, (0, 1), 0.2, 2), (np.square, (1, 0.3), 0.05, 0.25)],
    ids=["skewed", "mirrored"],
)
def test_many_sharply_read_unknowns_with_a_shared_offset_equal_quadrature(sense, prior, sigma, level):
    y, net = np.random.default_rng(3).normal(level, sigma, 60), network(m=uv.Gaussian(0, 0.01))
    for k in range(60):
        net.add(f"h{k}", uv.Gaussian(prior[0], prior[1] ** 2))
        net.add(f"y{k}", lambda h, m: sense(h) + m + uv.Gaussian(0, sigma**2), [f"h{k}", "m"])
    posterior = uv.infer(net, {f"y{k}": own for k, own in enumerate(y)}, samples=20_000)
    h, m = np.arange(-5, 3, 0.01)[:, None], np.arange(-0.7, 1.3, 0.02)
    weights, logs = stats.norm.pdf(h.ravel(), *prior) * 0.01, stats.norm.logpdf(m, 0, 0.1)
    logs += sum(np.log(weights @ stats.norm.pdf(own, sense(h) + m, sigma) + 1e-300) for own in y)
    mean, found = special.softmax(logs) @ m, posterior.distribution("m")
    assert found.mean == pytest.approx(mean, abs=0.005)
    assert found.std == pytest.approx(math.sqrt(special.softmax(logs) @ (m - mean) ** 2), rel=0.04)
    assert posterior.log_evidence == pytest.approx(special.logsumexp(logs) + math.log(0.02), abs=0.04)
