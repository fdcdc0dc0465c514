"""Long linear networks against HiGHS: far past the last reading, and with outliers."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import uvar as uv

A, B = np.array([[0.97, 0.1], [-0.08, 0.95]]), np.array([[0.02, 0], [0.01, 0]])


def strip(steps, read, rng, sense):
    """The network, the true states, the readings, and the rows and half-widths of the motion."""
    net, truth, readings = uv.Network(), [], {}
    net.add("x0", uv.Box([-1, -1], [1, 1]))
    drift, error = uv.Box([-0.05, -0.05], [0.05, 0.05]), uv.Box(-0.3, 0.3)
    for k in range(steps):
        if k > 3:
            net.add(f"x{k}", lambda x, z: A @ x + B @ z + drift, [f"x{k - 1}", f"x{k - 4}"])
        elif k:
            net.add(f"x{k}", lambda x: A @ x + drift, [f"x{k - 1}"])
        mean = A @ truth[-1] + (B @ truth[-4] if k > 3 else 0) if k else 0.5
        truth.append(mean + rng.uniform(-0.05, 0.05, 2))
        if k < read:
            net.add(f"y{k}", lambda x: sense @ x + error, [f"x{k}"])
            readings[f"y{k}"] = sense @ truth[k] + rng.uniform(-0.3, 0.3)
    rows = sum(sparse.kron(sparse.eye(steps, k=-k), m) for k, m in ((0, np.eye(2)), (1, -A), (4, -B)))
    return net, truth, readings, (rows, np.repeat([1] + [0.05] * (steps - 1), 2))


def highs(motion, sense, readings, step):
    """The state's upper bounds along -x, -y, x and y."""
    (rows, widths), read = motion, [int(name[1:]) for name in readings]
    rows = sparse.vstack([rows, sparse.kron(sparse.eye(len(widths) // 2, format="csr")[read], [sense])])
    centres, widths = np.r_[0 * widths, [*readings.values()]], np.r_[widths, [0.3] * len(read)]
    rows, limits, found = sparse.vstack([rows, -rows]), np.r_[widths + centres, widths - centres], []
    for sign, axis in itertools.product((1, -1), (0, 1)):
        answer = linprog(
            sign * np.eye(1, rows.shape[1], 2 * step + axis)[0], rows, limits, bounds=(None, None)
        )
        if answer.status == 2:
            return np.full(4, -np.inf)
        found.append(-answer.fun)
    return np.array(found)


def check(found, expected, truth):
    box = found.bounds()
    excess = np.r_[-box.lo, box.hi] - expected
    assert excess.min() > -1e-7 and excess.max() < 1e-6
    assert box.contains(truth)


@pytest.mark.parametrize("read", [0, 30])
def test_a_state_far_past_the_last_reading(read):
    net, truth, readings, motion = strip(700, read, np.random.default_rng(read), sense := np.array([1, 0.3]))
    check(uv.infer(net, readings).set("x699"), highs(motion, sense, readings, 699), truth[-1])


@pytest.mark.parametrize(("sense", "shift"), [([1, 0.3], 0), ([1, 0.3], 0.5), ([1, 0], -9)])
def test_outliers_among_many_readings(sense, shift):
    net, truth, readings, motion = strip(34, 34, np.random.default_rng(5), sense := np.array(sense, float))
    readings["y3"] += 9
    readings["y32"] += shift
    early, late = [*readings][:17], [*readings][17:]
    posterior = uv.infer(net, readings, outliers={(*early,): 1, (*late,): 1})
    # Of the early readings, only the one that is far off can be the wrong one.
    expected = [
        highs(motion, sense, {n: y for n, y in readings.items() if n not in (k, "y3")}, 33) for k in late
    ]
    posterior.set("x0")
    check(pickle.loads(pickle.dumps(posterior.set("x33"))), np.max(expected, axis=0), truth[-1])


def test_more_wrong_readings_than_the_budget():
    net, _, readings, _ = strip(30, 30, np.random.default_rng(2), np.array([1, 0.3]))
    readings |= {name: readings[name] + 9 for name in ("y2", "y14", "y27")}
    assert uv.infer(net, readings, outliers=2).set("x29").bounds().is_empty()


@pytest.mark.parametrize("shift", [1e5, 1e9])
def test_a_wild_reading_that_only_small_multipliers_refute(shift):
    net, drift, error = uv.Network(), uv.Box([-0.05, -0.05], [0.05, 0.05]), uv.Box([-0.3, -0.3], [0.3, 0.3])
    net.add("x0", uv.Box([-np.inf] * 2, [np.inf] * 2))
    for k in range(24):
        net.add(f"y{k}", lambda x: x + error, [f"x{k}"])
        net.add(f"x{k + 1}", lambda x: x + drift, [f"x{k}"])
    good = {f"y{k}": 1e7 + 0.3 * np.array([np.sin(k), np.cos(k)]) for k in range(24)}
    wild = good.pop("y20") + shift
    box = uv.infer(net, good | {"y20": uv.Box(wild - 0.05, wild + 0.05)}, outliers=2).set("x23").bounds()
    # Each reading bounds the last state, and any one of the good ones may be wrong too.
    values, reach = np.array([*good.values()]), np.array([[0.3 + 0.05 * (23 - int(n[1:]))] for n in good])
    assert np.abs(box.lo - np.sort(values - reach, axis=0)[-2]).max() < 1e-6
    assert np.abs(box.hi - np.sort(values + reach, axis=0)[1]).max() < 1e-6
