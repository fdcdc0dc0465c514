"""Systems written in Python: the NumPy code that people write, and what cannot be traced."""

import math
import pickle
import re
from fractions import Fraction

import numpy as np
import pytest

import uvar as uv

A, B, C = np.array([[1, 0.1], [-0.2, 0.9]]), np.array([[0.5, 0], [0.1, 2]]), np.array([[1.0, 0]])
X, U, DT = np.array([0.3, -1.2]), np.array([2.0, 0.7]), 0.25
POINT, UNIT = uv.Box(X, X), uv.Box(-1, 1)
LOG = {"time": [0, DT], "u": [U, U]}


def close(expected):
    return pytest.approx(np.array(expected, dtype=float), abs=1e-9)


@pytest.mark.parametrize("engine", ["box", "sets"])
def test_a_linear_system_holds_its_truth(engine):
    rng, r, w, v = np.random.default_rng(0), np.ones(2), np.full(2, 0.05), np.array([0.1])
    system = uv.System(
        start=uv.Box(-r, r),
        motion=lambda x: A @ x + uv.Box(-w, w),
        sensors={"y": lambda x: C @ x + uv.Box(-v, v)},
    )
    truth = [np.array([0.9, -0.9])]
    for _ in range(59):
        truth.append(A @ truth[-1] + 0.999 * w * rng.choice([-1, 1], 2))
    readings = truth @ C.T + 0.999 * v * rng.choice([-1, 1], (60, 1))
    readings[10:15] = np.nan
    run = uv.track(system, {"y": readings}, engine, truth={"x": truth}, keep=True)
    assert run.names == ["x[0]", "x[1]"] and run.time.tolist() == [*range(60)]
    assert (run.lo <= truth).all() and (truth <= run.hi).all() and run.score.inside == 1
    assert (run.lo <= run.estimate).all() and (run.estimate <= run.hi).all()
    assert all(found.contains(x) for found, x in zip(run.sets, truth, strict=True))
    assert (run.hi - run.lo)[15:, 0].max() < 0.2 + 1e-9
    assert set(run.status) == {"guaranteed"} and run.kind == "outer"


def unpacked(x, u, dt):
    (p, q), (v, omega) = x, u[:2]
    return p + dt * v * np.cos(q), q + dt * omega


def assigned(x, u, dt):
    rate = np.zeros_like(x)
    rate[0] = x[1]
    rate[1:] = -np.sin(x[:1])
    rate[1] -= u[0]
    return x + dt * rate


def in_place(x, u, dt):
    y = x.copy()
    y[0] += dt * u[1]
    x *= 2
    y[:] += x
    total = np.zeros(2)
    total += y
    return total


def aliased(x, u, dt):
    y = np.array([x[1], x[0]])
    alias = y
    y += x * dt
    return alias


def runge_kutta(x, u, dt):
    def rate(s):
        return np.array([s[1], u[0] - 9.81 * np.sin(s[0])])

    return x + dt * rate(x + dt / 2 * rate(x))


def rotated(x, u, dt):
    c, s = np.cos(x[1]), np.sin(x[1])
    return np.array([[c, -s], [s, c]]).T @ x + np.array([[1, dt], [0, 1]]) @ u[:2]


@pytest.mark.parametrize(
    "motion",
    [
        *(unpacked, assigned, in_place, aliased, runge_kutta, rotated),
        lambda x, u, dt: A @ x + B @ u,
        lambda x, u, dt: A.dot(x) + np.dot(B, u) + x @ A,
        lambda x, u, dt: x + dt * u[:2],
        lambda x, u, dt: np.stack([x[1] ** 2, np.arctan2(x[0], x[1])]),
        lambda x, u, dt: np.concatenate([x[1:], [u[0]]]),
        lambda x, u, dt: np.hstack([x[0], 3.0]),
        lambda x, u, dt: np.r_[x[1], x[0]],
        lambda x, u, dt: np.append(x[:1], dt),
        lambda x, u, dt: np.where(x > 0, x, -2 * x),
        lambda x, u, dt: np.where((x[0] > 0) & ~(x[1] > 0), x, 0) + (x > 0) * 1.5,
        lambda x, u, dt: x / np.linalg.norm(x - [1, 2]),
        lambda x, u, dt: np.linalg.norm(A - x, axis=1),
        lambda x, u, dt: [np.linalg.norm([x[0] - 1, x[1]]), np.linalg.norm(x, 1)],
        lambda x, u, dt: [np.sqrt(np.sum(x**2)), sum(x) + x.mean() + x.max() + x @ x],
        lambda x, u, dt: np.clip(x, -1, 0.1) + np.maximum(x, 0) + abs(x) * np.sign(x) + x.clip(0, 1),
        lambda x, u, dt: np.cross(np.append(x, 1), [1, 2, 3])[:2],
        lambda x, u, dt: np.interp(x, [-2, 0, 1], [5, 1, 2]) + np.polyval([1, 2, 3], x),
        lambda x, u, dt: (A @ x.reshape(-1, 1)).flatten() + np.diag(np.outer(x, x)) + x[::-1] + x[[1, 1]],
        lambda x, u, dt: np.cos(np.asarray(x)) + np.exp(np.array([x[0], dt])),
        lambda x, u, dt: np.sin(np.stack([x[0], 1.0])),
        lambda x, u, dt: (5 * x + np.pi) % (2 * np.pi) - np.pi,
        lambda x, u, dt: x.astype(float) + np.full_like(x, dt),
        lambda x, u, dt, gain=3: gain * x,
    ],
)
def test_traced_code_computes_what_numpy_does(motion):
    run = uv.track(uv.System(POINT, motion), LOG, "box")
    assert [run.lo[1], run.hi[1]] == close([motion(X.copy(), U.copy(), DT)] * 2)


def test_an_input_named_in_inputs_is_still_a_vector():
    run = uv.track(uv.System(POINT, lambda x, u: B @ u + u[0], inputs=["u"]), LOG, "box")
    assert run.hi[1] == close(B @ U + U[0])


def branching(x):
    if x[0] > 0:
        return x
    return -x


def into_floats(x):
    out = np.zeros(2)
    out[0] = x[1]
    return out


def unpacking_an_input(x, u):
    v, omega = u
    return x + v * omega


@pytest.mark.parametrize(
    ("motion", "line", "remedy"),
    [
        (branching, "if x[0] > 0:", "use np.where"),
        (into_floats, "out[0] = x[1]", "np.zeros_like(x)"),
        (unpacking_an_input, "v, omega = u", "u[:3]"),
        (lambda x: [math.sin(x[0]), x[1]], "math.sin", "use NumPy's functions"),
        (lambda x: [max(x[0], 0), x[1]], "max(", "np.minimum"),
        (lambda x: np.sin(np.array([x[0], 1.0])), "np.sin", "np.stack"),
        (lambda x: np.linalg.solve(np.eye(5), x), "solve", "must be square, with up to 4 rows"),
        (lambda x: np.linalg.inv(np.array([x, x])), "inv", "build the array with np.stack or np.block"),
        (lambda x: np.floor(x), "np.floor", "np.floor is not supported"),
        (lambda x: np.nan_to_num(np.sqrt(x)), "np.nan_to_num", "np.nan_to_num is not supported"),
    ],
)
def test_untraceable_code_is_named(motion, line, remedy):
    with pytest.raises(uv.InputError) as caught:
        uv.System(POINT, motion)
    number = int(re.search(r"test_python_models\.py, line (\d+)", str(caught.value))[1])
    with open(__file__, encoding="utf-8") as source:
        assert line in source.readlines()[number - 1]
    assert remedy in str(caught.value)


def test_a_result_written_to_a_float_array_is_not_lost_in_silence():
    def motion(x):
        out = np.zeros(2)
        np.add(x, 1, out=out)
        return out

    with pytest.raises(uv.InputError):
        uv.System(POINT, motion)


@pytest.mark.parametrize(
    "motion",
    [
        lambda x: x + UNIT,
        lambda x: UNIT + x,
        lambda x: x - 0.5 * uv.Box(-2, 2),
        lambda x: [x[0] + UNIT, x[1] + UNIT],
        lambda x: np.array([x[0], x[1]]) + UNIT,
        lambda x: np.array([x[0], x[1]]) + 0.5 * uv.Box(-2, 2),
        lambda x: x + np.where(x < 5, UNIT, 0),
        lambda x: x + np.eye(2) @ UNIT,
        lambda x: x + uv.Box(x[0] - 1, x[0] + 1),
        lambda x: UNIT,
    ],
)
def test_a_scalar_box_acts_on_each_component_independently(motion):
    """One draw for both components could not move them apart."""
    system = uv.System(uv.Box([0, 0], [0, 0]), motion, {"y": lambda x: x})
    run = uv.track(system, {"y": [[0, 0], [1, -1]]}, "sets")
    assert not run.conflicts and [run.lo[1], run.hi[1]] == close([[1, -1]] * 2)


def test_a_vector_noise_can_say_shared():
    def build(noise):
        return uv.System(POINT, lambda x, w: x + B @ w, noise={"w": noise})

    box = uv.Box([-1, -2], [1, 2])
    with pytest.raises(uv.InputError, match="must say shared"):
        build(box)
    run = uv.track(build({"within": box, "shared": True}), {"time": [0, 1]}, "box")
    assert run.hi[1] == close(X + B @ [1, 2])


def test_named_states_tables_and_files():
    system = uv.System(
        start={"p": uv.Box([0, 0], [0, 0]), "theta": uv.angle(), "gain": {"within": [1, 2]}},
        inputs=["wheels"],
        noise={"e": uv.Box(-0.125, 0.125)},
        constants={"east": np.array([1, 0])},
        tables={"posts": {"key": "post"}},
        define={"offset": lambda posts, p: np.stack([posts.x, posts["y"]]) - p},
        motion=lambda p, wheels, dt, east: {"p": p + dt * wheels.v * east},
        sensors={
            "camera": lambda offset, theta, e: {
                "bearing": uv.angle(np.arctan2(offset[1], offset[0]) - theta + e)
            },
            "meter": lambda gain, accuracy: {"level": gain + uv.Box(-accuracy, accuracy)},
        },
        outputs={"reach": lambda p: np.linalg.norm(p)},
    )
    log = {
        "wheels": {"time": [0], "v": [1.5]},
        "camera": {"time": [2], "post": ["b"], "bearing": [1]},
        "meter": {"time": [1], "level": [2], "accuracy": [0.25]},
        "posts": {"post": ["a", "b"], "x": [9, 3], "y": [9, 4]},
    }
    run = uv.track(system, log, "box")
    assert run.names == ["p[0]", "p[1]", "theta", "gain", "reach"]
    assert run.lo[-1] == close([3, 0, math.pi / 2 - 1.125, 1.75, 3])
    assert run.hi[-1] == close([3, 0, math.pi / 2 - 0.875, 2, 3])


def test_angles_and_always_for_a_vector():
    system = uv.System(
        uv.Box([0, 3], [1, 3]), lambda x: x + 1, angles=[1], always=uv.Box([0, -np.inf], [1.5, np.inf])
    )
    run = uv.track(system, {"time": [0, 1]}, "box")
    assert [run.lo[1], run.hi[1]] == close([[1, 4 - 2 * math.pi], [1.5, 4 - 2 * math.pi]])
    with pytest.raises(uv.InputError, match="not periodic"):
        uv.System(POINT, lambda x: A @ x, angles=[1])


def test_an_argument_named_as_the_state_is_the_state():
    system = uv.System(uv.Box(-9, 9), lambda x: x, {"y": lambda offset, x: x + offset})
    assert uv.track(system, {"y": [5], "offset": [2]}, "box").lo == close([[3]])


def test_tracing_happens_at_once_and_the_result_pickles():
    gain = np.array([2.0, 3.0])
    system = uv.System(POINT, lambda x: gain * x + UNIT)
    gain[:] = 0
    run = uv.track(pickle.loads(pickle.dumps(system)), {"time": [0, 1]}, keep=True)
    assert pickle.loads(pickle.dumps(run)).hi[1] == close([1.6, -2.6])


def test_float32_is_widened_by_its_own_last_place():
    north = 5400123.41
    run = uv.track(uv.System(uv.Box(0, 1e7), sensors={"y": lambda x: x}), {"y": np.float32([north])}, "box")
    assert run.lo[0, 0] <= north <= run.hi[0, 0] <= run.lo[0, 0] + 1.01


def test_a_float32_curve_is_refused():
    system = uv.System({"x": UNIT}, sensors={"y": "interp(x, c.a, c.b)"}, tables={"c": {}})
    with pytest.raises(uv.InputError, match="needs float64"):
        uv.track(system, {"y": [0], "c": {"a": [0, 1], "b": np.float32([0.1, 0.2])}})


def test_each_array_input_keeps_its_own_settings():
    system = uv.System(
        uv.Box(0, 0),
        lambda x, a, b: x + a + b,
        inputs=["a", "b"],
        files={"b": {"unknown": {"b": [-5, 5]}}},
    )
    run = uv.track(system, {"a": [1, 1], "b": [np.nan, 0]}, "box")
    assert [run.lo[1], run.hi[1]] == close([[-4], [6]])


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (
            {"u": [1, np.nan, 1], "y": [0, 0, 0]},
            "row 1: the input 'u' is empty, and inputs are never guessed",
        ),
        ({"u": [[1, 2]], "y": [0]}, "takes a vector from the log as u[:2]"),
        ({"u": [1], "y": [0, 0]}, "'u' has 1 and 'y' has 2"),
        ({"u": [1], "y": [0], "k": [5]}, "'k' is a constant and also a column"),
        ({"u": [1], "Y1": [0]}, "there is no column 'y'"),
        ({"u": [1], "y": ["far"]}, "row 0: 'far' in column 'y' is not a number"),
        ({"u": 1, "y": [0]}, "'u' must be an array"),
        ({"u": {"u": [1]}, "yy": {"y": [0]}}, "the log has no table 'y'; did you mean 'yy'"),
        ([1, 2], "a log is a path or a dict of arrays"),
    ],
)
def test_bad_arrays(log, message):
    system = uv.System(UNIT, lambda x, u, k: k * x + u, {"y": lambda x: x + UNIT}, constants={"k": 1})
    with pytest.raises(uv.InputError, match=re.escape(message)):
        uv.track(system, log, "box")


def test_the_truth_must_name_its_columns():
    with pytest.raises(uv.InputError, match="truth is a path or a dict of arrays"):
        uv.track(uv.System(POINT), {"time": [0]}, "box", truth=np.array([X]))


@pytest.mark.parametrize(
    "log",
    [
        {"y": [1, None, 3]},
        {"y": np.ma.array([1, 99, 3], mask=[0, 1, 0])},
        {"y": np.array([1, np.inf, 3], dtype=">f8")},
        np.array([(0, 1), (1, np.nan), (2, 3)], dtype=[("time", ">i4"), ("y", float)]),
    ],
)
def test_ways_to_give_a_missing_reading(log):
    run = uv.track(uv.System(uv.Box(-9, 9), lambda x: x + 1, {"y": lambda x: x + UNIT}), log, "box")
    assert run.hi[:, 0] == close([2, 3, 4]) and run.skipped == ["the log, row 1 had no reading"]


@pytest.mark.parametrize(
    "bounds", [(1, 0), (np.nan, 1), (np.inf, np.inf), ([0, 0], [1, 1, 1]), ("0", "1"), (0, Fraction(1, 2))]
)
def test_a_box_needs_ordered_numbers(bounds):
    with pytest.raises(uv.InputError, match="Box needs"):
        uv.Box(*bounds)


def test_a_box_as_a_set():
    box = uv.Box(0, [1, 2])
    assert box.contains([1, 2]) and not box.contains([1.5, 0]) and not box.contains([np.nan, 0])
    assert box.project([1]) == uv.Box([0], [2]) != box.bounds() == pickle.loads(pickle.dumps(box))


@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_small_matrices_are_inverted(n):
    rng = np.random.default_rng(n)
    base, point = rng.integers(-9, 9, (n, n)) / 4, rng.integers(1, 9, n) / 8
    base[0, 0] = -(point[0] ** 2) if n > 1 else 1  # a first pivot of 0

    def motion(x):
        matrix = base + np.outer(x, x)
        return np.linalg.solve(matrix, x) + np.linalg.inv(matrix)[0] * np.linalg.det(
            np.block([[x[0], 1], [2, 3]])
        )

    system = uv.System(
        start=uv.Box(point, point), motion=motion, sensors={"y": lambda x: x[0] + uv.Box(-1, 1)}
    )
    run = uv.track(system, {"y": [np.nan, np.nan]}, "box")
    np.testing.assert_allclose([run.lo[1], run.hi[1]], [motion(point)] * 2, rtol=1e-9)


def test_a_constant_matrix_that_is_nearly_singular_keeps_its_digits():
    matrix, answer = 0.75 + np.diag([1, 2, 3, 4]) / 2**20, np.arange(1.0, 5)
    point = matrix @ answer  # exactly

    def after_a_step(start, noise, engine):
        system = uv.System(start, lambda x: np.linalg.solve(matrix, x), {"y": lambda x: x[0] + noise})
        return uv.track(system, {"y": [np.nan, np.nan]}, engine)

    run = after_a_step(uv.Box(point, point), uv.Box(-1, 1), "box")
    assert np.all((run.lo[1] <= answer) & (answer <= run.hi[1]) & (run.hi[1] - run.lo[1] < 1e-6))
    run = after_a_step(uv.Gaussian(point, np.eye(4)), uv.Gaussian(0, 1), "kalman")
    np.testing.assert_allclose(run.estimate[1], answer, atol=1e-7)
