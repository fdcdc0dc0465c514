import pickle

import numpy as np
import pytest

import uvar as uv


def below(function, a, b):
    net = uv.Network()
    net.add("a", a)
    net.add("b", b)
    net.add("c", function, parents=["a", "b"])
    return net


ONE_TO_TWO, UP_TO_FIVE = uv.Box(1, 2), uv.Box(0, 5)


@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        (lambda a, b: b / a, ONE_TO_TWO, UP_TO_FIVE),
        (lambda a, b: np.log(a) + b + uv.Box(-1, 1), uv.Box(1e-9, np.inf), UP_TO_FIVE),
        (lambda a, b: np.sqrt(a * b), UP_TO_FIVE, uv.Box(-1e-300, 5)),
        (lambda a, b: np.sqrt(a + uv.Box(-1, 1)), ONE_TO_TWO, uv.Box(0.99, 2)),
        (lambda a, b: np.tan(a), uv.Box(0, 1.5), uv.Box(0, 1.6)),
        (lambda a, b: np.arcsin(a / b), uv.Box(-0.99, 0.99), uv.Box(-1, 1.01)),
        (lambda a, b: uv.Box(abs(a - 2.5), 5 - abs(a - 2.5)), UP_TO_FIVE, uv.Box(0, np.nextafter(5, 6))),
        (lambda a, b: uv.Box(0.9 * a, 1.1 * a), UP_TO_FIVE, uv.Box(-1e-9, 5)),
        (lambda a, b: uv.Box(uv.Box(0, 1) * b, a), uv.Box(2, 3), uv.Box(-1, 3)),
        (lambda a, b: uv.Box(np.log(a), np.inf), ONE_TO_TWO, UP_TO_FIVE),
        (lambda a, b: np.log(a[0]), uv.Ellipsoid([2, 0], np.eye(2)), uv.Ellipsoid([0.5, 0], np.eye(2))),
        (lambda a, b: np.log(a), ONE_TO_TWO | uv.Box(4, 5), ONE_TO_TWO | uv.Box(-5, -4)),
        (lambda a, b: np.log(b + a), uv.Finite([0, 1]), uv.Finite([0, -1])),
    ],
)
def test_a_prior_can_keep_a_map_from_being_empty(function, good, bad):
    net = pickle.loads(pickle.dumps(below(function, good, ONE_TO_TWO)))
    assert net.is_definite()
    assert uv.independent(net, "a", "b").reason == "the graph separates them"
    assert not below(function, bad, ONE_TO_TWO).is_definite()


@pytest.mark.parametrize(("steps", "expected"), [(1500, True), (2100, False)])
def test_ranges_pass_down_a_long_chain(steps, expected):
    net = uv.Network()
    net.add("x0", uv.Box(2000, 2001))
    for k in range(steps):
        net.add(f"x{k + 1}", lambda x: x + uv.Box(-1, 1), parents=[f"x{k}"])
    net.add("y", np.log, parents=[f"x{steps}"])
    assert net.is_definite() is expected


def test_a_read_angle_may_be_in_any_turn():
    net = uv.Network()
    net.add("t", uv.angle(uv.Box(1, 2)))
    net.add("y", lambda t: np.log(t + 4))
    assert not net.is_definite()


def test_a_grown_prior_still_keeps_an_unread_leaf_defined():
    net = below(lambda a, b: np.sqrt(a), uv.Box(1, 21), ONE_TO_TWO)
    net.add("y", lambda a: a + uv.Box(-1, 1))
    estimate = uv.infer(net, {"y": -5}).point_estimate(within=False)
    assert np.isclose(estimate["a"], 0, atol=1e-4) and np.isfinite(estimate["c"])
