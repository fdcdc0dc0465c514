import itertools

import numpy as np
import pytest
from simulated_networks import FRAMES, readings_of, simulated_network

import uvar as uv


def holds(values, point, slack):
    if isinstance(point, str):
        return values.contains(point)
    box = values.bounds()
    return bool(np.all((box.lo - slack <= point) & (point <= box.hi + slack)))


def check(seed, size):
    rng, (scale, offset) = np.random.default_rng(seed), FRAMES[seed % len(FRAMES)]
    net, truth = simulated_network(rng, size, (scale, offset))
    evidence, wrong = readings_of(rng, net, truth, scale, wrong=int(seed % 3 == 0))
    posterior = uv.infer(net, evidence, outliers=len(wrong))
    assert posterior.conflict() is None
    assert {*posterior.wrong()} <= {*wrong}
    marginals = posterior.marginals()
    for name, values in marginals.items():
        assert holds(values, truth[name], 0), name
    pair = [*truth][-2:]
    assert posterior.set(*pair).contains([x for name in pair for x in np.ravel(truth[name]).tolist()])
    estimate = posterior.point_estimate()
    assert max(estimate.scales.values()) <= 1 + 1e-6
    for name, values in marginals.items():
        assert holds(values, estimate[name], 1e-6 * (1 if name[0] == "t" else scale)), name
    if wrong and (conflict := uv.infer(net, evidence).conflict()):
        assert wrong[0] in conflict


@pytest.mark.parametrize("seed", range(24))
def test_the_truth_is_in_every_answer(seed):
    check(seed, size=5)


def switched_network(rng, count, scale, offset):
    """Sensors of x whose modes shift and widen them. A mode limits the next one, and may have a reading."""
    net, rules, sensors = uv.Network(), [], []
    net.add("x", uv.Box(offset - 8 * scale, offset + 8 * scale))
    for k in range(count):
        follows = {m: [m, 1 - m][: 1 + (k == 0 or rng.random() < 0.85)] for m in (0, 1)}
        net.add(f"m{k}", lambda m=0, follows=follows: {*follows[m]}, parents=[f"m{k - 1}"] * (k > 0))
        rules.append(follows)
    for k, mode in enumerate([*range(count), *rng.integers(count, size=2)]):
        shifts, widths = rng.uniform(-2, 2, 2), rng.uniform(1, 2.5, 2)
        net.add(
            f"y{k}",
            lambda x, m, a=scale * (shifts - widths), b=scale * (shifts + widths): x + uv.Box(a[m], b[m]),
            parents=["x", f"m{mode}"],
        )
        sensors.append((mode, shifts, widths, rng.uniform(-2.5, 2.5)))
    paths = [
        path
        for path in itertools.product((0, 1), repeat=count)
        if all(b in rule[a] for a, b, rule in zip(path, path[1:], rules[1:], strict=False))
    ]
    return net, np.array(paths), sensors


def check_modes(seed, count):
    rng, (scale, offset) = np.random.default_rng(seed), FRAMES[seed % len(FRAMES)]
    net, paths, sensors = switched_network(rng, count, scale, offset)
    evidence = {f"y{k}": offset + scale * y for k, (*_, y) in enumerate(sensors)} | {"m1": 0}
    centres = np.array([y - shifts[paths[:, m]] for m, shifts, _, y in sensors])
    widths = np.array([own[paths[:, m]] for m, _, own, _ in sensors])
    # Between two neighbouring ends, every x misses the same readings. Arrays are [reading, path, x].
    ends = np.unique([centres - widths, centres + widths])
    ends, wrong = np.r_[-8, ends, 8], int(seed % 3 == 0)
    xs = ends[:-1] / 2 + ends[1:] / 2
    misses = np.abs(xs - centres[..., None]) > widths[..., None]
    misses = np.concatenate([misses, np.broadcast_to(paths[:, 1, None] != 0, misses[:1].shape)])
    allowed = misses.sum(axis=0) <= wrong
    posterior = uv.infer(net, evidence, outliers=wrong)
    assert (posterior.conflict() is None) == allowed.any()
    if not allowed.any():
        named = [name in posterior.conflict() for name in evidence]
        assert (misses[named].sum(axis=0) > wrong).all()
        if posterior.conflict().minimal:
            assert all((misses[named].sum(axis=0) - own <= wrong).any() for own in misses[named])
        return
    values = posterior.set("x")
    assert [values.contains(offset + scale * x) for x in xs] == allowed.any(axis=0).tolist()
    assert {*posterior.set("m0", "m2")} == {(a, b) for a, _, b, *_ in paths[allowed.any(axis=1)].tolist()}
    assert posterior.wrong() == [
        name for name, own in zip(evidence, misses, strict=True) if own[allowed].all()
    ]
    estimate = posterior.point_estimate()
    assert values.contains(estimate["x"])
    if estimate.optimum == "global" and not wrong:
        costs = (np.abs(xs - centres[..., None]) / widths[..., None]).sum(axis=0) + np.abs(xs) / 8
        assert estimate.cost <= costs[allowed].min() + 1e-3


@pytest.mark.parametrize(("seed", "count"), [(0, 3), (1, 4), (2, 4), (3, 4), (4, 9), (5, 9)])
def test_chained_modes_equal_enumeration(seed, count):
    check_modes(seed, count)
