import itertools
import pickle

import numpy as np
import pytest

import uvar as uv

GAIN = 1.0


def gained(x):
    return GAIN * x


def test_a_repeated_function_sees_every_change(monkeypatch):
    net, matrix, turns, tally = uv.Network(), np.ones(1), itertools.count(1), np.zeros(())

    def counting(x):
        np.add(tally, 1, tally)
        return x * tally

    net.add("x", uv.Box(1, 1))
    for k in (1, 2, 2, 3):
        matrix[0] = k
        monkeypatch.setitem(globals(), "GAIN", float(k))
        for function in (
            lambda x: k * x,  # noqa: B023
            lambda x, k=k: np.sqrt(x) * k,
            lambda x: matrix[0] * x,
            lambda x: gained(x),
            lambda x: x * next(turns),
            counting,
        ):
            net.add(f"y{len(net)}", function)
    found = [*uv.infer(pickle.loads(pickle.dumps(net)), {"x": 1.0}).point_estimate().values()]
    assert found == pytest.approx([v for n, k in enumerate((1, 2, 2, 3), 1) for v in (k, k, k, k, n, n)])


def test_alike_nodes_share_a_map_only_where_their_parents_are_alike():
    net = uv.Network()
    net.add("a", uv.Box(0, 1))
    net.add("b", uv.Box([0, 0], [1, 2]))
    for name, parent in zip("cde", "aab", strict=True):
        net.add(name, lambda x: np.exp(x) + uv.Box(-1, 1), [parent])
    assert net.nodes["c"].cases[()] is net.nodes["d"].cases[()]
    assert net.shapes["e"] == (2,)


def test_a_deep_nonlinear_chain_with_no_known_heading():
    rng, net, x, read, truth = np.random.default_rng(1), uv.Network(), np.array([1, -2, 2.3]), {}, []

    def moved(x, v, w):
        return np.array([x[0] + 0.1 * v * np.cos(x[2]), x[1] + 0.1 * v * np.sin(x[2]), x[2] + 0.1 * w])

    def ranges(x):
        return np.array([np.hypot(x[0], x[1] - 9), np.hypot(x[0] - 8, x[1]), np.hypot(x[0] + 7, x[1] + 4)])

    net.add("x0", uv.Box([-9, -9, -np.pi], [9, 9, np.pi]))
    for k in range(1, 41):
        net.add(f"x{k}", lambda x: moved(x, uv.Box(0.9, 1.1), uv.Box(0.3, 0.5)), [f"x{k - 1}"])
        truth.append(x := moved(x, rng.uniform(0.9, 1.1), rng.uniform(0.3, 0.5)))
    for k, x in enumerate(truth, 1):
        net.add(f"y{k}", lambda x: ranges(x) + uv.Box(-0.1, 0.1), [f"x{k}"])
        read[f"y{k}"] = ranges(x) + rng.uniform(-0.1, 0.1, 3)
    found = uv.infer(net, read).point_estimate()
    assert max(abs(ranges(found[f"x{k}"]) - read[f"y{k}"]).max() for k in range(1, 41)) <= 0.1
    assert max(abs(found[f"x{k}"] - x)[:2].max() for k, x in enumerate(truth, 1)) < 0.1


@pytest.mark.parametrize("seed", range(8))
def test_an_explanation_with_nodes_that_only_follow(seed):
    rng, net, tables = np.random.default_rng(seed), uv.Network(), []
    for k in range(7):
        parents = rng.permutation(k)[:2].tolist()
        rows = rng.dirichlet(np.ones(3), 3 ** len(parents))
        if rng.random() < 0.7:
            rows = rng.permuted(np.broadcast_to(rows[0], rows.shape), axis=1)
        tables.append((parents, table := rows.reshape([3] * (len(parents) + 1))))
        net.add_table(str(k), range(3), [*map(str, parents)], table)

    def cost(states):
        return -sum(np.log(t[(*(states[p] for p in own), states[k])]) for k, (own, t) in enumerate(tables))

    found = uv.infer(net, {"2": 1}).point_estimate()
    least = min(cost(states) for states in itertools.product(range(3), repeat=7) if states[2] == 1)
    assert [found.cost, cost([found.get(str(k), 1) for k in range(7)])] == pytest.approx([least] * 2)


def test_a_long_chain_of_rotations_does_not_crash_highs():
    rng = np.random.default_rng(5)
    rng.integers(3, size=3)
    turn, noise = np.linalg.qr(rng.normal(size=(3, 3)))[0] * 0.99, uv.Box([-0.05] * 3, [0.05] * 3)
    net = uv.Network()
    net.add("x0", uv.Box([-1] * 3, [1] * 3))
    for k in range(1, 1200):
        net.add(f"x{k}", lambda x: turn @ x + noise, [f"x{k - 1}"])
    net.add("y", lambda x: x[0] + uv.Box(-2000, 2000), ["x1199"])
    reach = [np.abs(np.linalg.matrix_power(turn, k)).sum(axis=1) for k in range(1200)]
    found = uv.infer(net, {"y": 0}).set("x1199").bounds()
    assert found.hi == pytest.approx(0.05 * sum(reach[:-1]) + reach[-1])
