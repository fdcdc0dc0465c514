"""Small problems whose exact answers are known."""

import numpy as np
import pytest

import uvar as uv
from uvar.tracking.cells.engine import CellEngine
from uvar.tracking.cells.state import TURN
from uvar.tracking.program import Builder

both = pytest.mark.parametrize("engine", ["sets", "cells", "box", "zonotope", "ellipsoid"])
linked = pytest.mark.parametrize("engine", ["sets", "cells"])


def assert_hugs(lo, hi, exact_lo, exact_hi, slack=1e-9):
    assert np.all((np.subtract(exact_lo, slack) <= lo) & (lo <= exact_lo)), lo
    assert np.all((exact_hi <= hi) & (hi <= np.add(exact_hi, slack))), hi


@both
def test_a_drifting_state_keeps_its_exact_interval(engine):
    system = uv.System(uv.Box(-5, 5), lambda x: x + uv.Box(-0.1, 0.1), {"y": lambda x: x + uv.Box(-1, 1)})
    run = uv.track(system, {"y": [0.2, 0.2, 0.9, -0.9]}, engine)
    assert_hugs(run.lo[-1], run.hi[-1], -0.2, 0.1)


@both
def test_decimals_that_add_up_are_consistent(engine):
    start = {"x": uv.Box(0.1, 0.1), "y": uv.Box(0.2, 0.2)}
    assert not uv.track(uv.System(start, sensors={"sum": "x + y"}), {"sum": [0.3]}, engine).conflicts


@both
@pytest.mark.parametrize("heading", [3.1, -3.1, np.pi, 0.0])
def test_a_compass_finds_the_heading_across_the_cut(engine, heading):
    system = uv.System(
        {"theta": uv.angle()}, sensors={"y": lambda theta: uv.angle(theta + uv.Box(-0.2, 0.2))}
    )
    run = uv.track(system, {"y": [heading]}, engine)
    lo = (heading - 0.2 + np.pi) % (2 * np.pi) - np.pi
    np.testing.assert_allclose([run.lo[0, 0], run.hi[0, 0]], [lo, lo + 0.4], atol=1e-9)


@both
def test_a_bearing_along_the_cut_of_atan2_still_narrows(engine):
    system = uv.System(
        {"x": uv.Box(-5, 5), "y": uv.Box(-5, 5)},
        sensors={"b": lambda x, y: uv.angle(np.arctan2(y, x) + uv.Box(-0.1, 0.1))},
    )
    run = uv.track(system, {"b": [np.pi]}, engine)
    assert_hugs(run.lo[0], run.hi[0], [-5, -5 * np.tan(0.1)], [0, 5 * np.tan(0.1)])


@both
def test_always_holds_at_every_step(engine):
    system = uv.System(uv.Box(0.5, 0.5), lambda x: x + uv.Box(-1, 1) * 0.4, {"y": "x"}, always=uv.Box(0, 1))
    run = uv.track(system, {"y": [np.nan] * 3}, engine)
    assert_hugs(run.lo[:, 0], run.hi[:, 0], [0.5, 0.1, 0], [0.5, 0.9, 1])


def test_two_ranges_leave_two_islands_and_a_third_picks_one():
    system = uv.System(
        uv.Box([-10, -10], [10, 10]),
        sensors={"range": lambda p, bx, by: np.hypot(p[0] - bx, p[1] - by) + uv.Box(-0.1, 0.1)},
    )
    log = {"range": [5, 5, 6], "bx": [3, -3, 0], "by": [0, 0, 10]}
    run = uv.track(system, log, keep=True)
    below, above = sorted(run.sets[1].components(), key=lambda part: part.bounds().lo[1])
    assert below.contains([0, -4]) and above.contains([0, 4])
    assert not run.sets[1].contains([0, 0])
    assert np.all(above.bounds().hi - above.bounds().lo < 0.6)
    assert abs(run.estimate[1, 1]) == pytest.approx(4, abs=0.2)
    assert len(run.sets[2].components()) == 1 and run.lo[2, 1] > 3.8


def test_islands_stay_apart_while_they_move():
    system = uv.System(
        uv.Box(-9, 9), lambda x: x + 0.5 + uv.Box(-0.01, 0.01), {"y": lambda x: x**2 + uv.Box(-0.1, 0.1)}
    )
    run = uv.track(system, {"y": [4, *[np.nan] * 5, 25]}, keep=True)
    assert [len(cells.components()) for cells in run.sets] == [2] * 6 + [1]
    assert not run.sets[5].contains([2.5])
    assert_hugs(run.lo[-1], run.hi[-1], np.sqrt(24.9), np.sqrt(25.1))


def glide(start, **options):
    return uv.System(
        start,
        lambda x: np.array([[1, 0.25], [0, 1]]) @ x,
        {"y": lambda x: x[0] + uv.Box(-0.5, 0.5)},
        **options,
    )


@linked
@pytest.mark.parametrize("limit", [10, np.inf])
def test_positions_alone_bound_the_speed(limit, engine):
    readings = np.full(41, np.nan)
    readings[[0, 40]] = 0, 20
    run = uv.track(glide(uv.Box([-limit] * 2, [limit] * 2)), {"y": readings}, engine)
    assert_hugs(run.lo[-1], run.hi[-1], [19.5, 1.9], [20.5, 2.1], slack=0.02)


@linked
def test_an_output_uses_the_link_between_states(engine):
    system = glide(uv.Box([0, -1], [0, 1]), outputs={"origin": lambda x: x[0] - 2 * x[1]})
    run = uv.track(system, {"y": [np.nan] * 9}, engine)
    assert_hugs(run.lo[-1], run.hi[-1], [-2, -1, 0], [2, 1, 0], slack=0.02)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 5_400_000)])
def test_units_and_origin_do_not_matter(scale, offset):
    def widths(scale, offset):
        system = uv.System(
            {"x": uv.Box(offset - 9 * scale, offset + 9 * scale), "y": uv.Box(-9, 9), "theta": uv.angle()},
            lambda x, y, theta: (
                x + scale * 0.2 * np.cos(theta),
                y + 0.2 * np.sin(theta),
                theta + uv.Box(-0.01, 0.01),
            ),
            {"r": lambda x, y, bx, by: np.hypot((x - offset) / scale - bx, y - by) + uv.Box(-0.2, 0.2)},
        )
        beacons = np.tile([8, 8j, -8 - 3j], 10)
        place = 0.2 * np.arange(30) * np.exp(0.7j) - 2
        run = uv.track(system, {"r": abs(place - beacons), "bx": beacons.real, "by": beacons.imag})
        return (run.hi - run.lo)[-1] / [scale, 1, 1]

    np.testing.assert_allclose(widths(scale, offset), widths(1, 0), rtol=0.03)


def test_the_number_of_cells_is_capped():
    system = uv.System(
        uv.Box([-99, -99], [99, 99]),
        lambda x: x + uv.Box(-0.1, 0.1),
        {"y": lambda x: np.sin(x) + uv.Box(-0.1, 0.1)},
    )
    run = uv.track(system, {"y": np.zeros((200, 2))}, keep=True)
    assert max(len(cells.boxes) for cells in run.sets) <= 48
    assert all(
        run.sets[-1].contains([np.pi * i, np.pi * j]) for i in range(-30, 31, 3) for j in range(-30, 31, 5)
    )


def test_an_unknown_engine_is_named():
    with pytest.raises(uv.InputError, match="unknown engine 'boxes'; did you mean 'box'"):
        uv.track(uv.System(uv.Box(0, 1), sensors={"y": "x"}), {"y": [0.5]}, "boxes")


def test_slopes_near_overflow_do_not_cause_a_conflict():
    system = uv.System(uv.Box([0, -1], [1, 0]), sensors={"y": lambda x: 3e307 * x[0] + 3e307 * x[1]})
    run = uv.track(system, {"y": [1.5e307]}, keep=True)
    assert not run.conflicts and run.sets[0].contains([0.75, -0.25])


@pytest.mark.parametrize("seed", range(24))
def test_a_vehicle_keeps_every_trajectory_on_arcs_of_any_length(seed):
    """Noise in the angle sets each cell's arc, from a point to over a turn. One step is bounded closely."""
    rng = np.random.default_rng(seed)
    scale, offset = [(1.0, 0), (1.0, 5_400_000), (2.0**-30, 0), (2.0**30, 0)][seed % 4]
    (a, b, c, d), heading = rng.integers(-8, 9, 4) / 4, float(rng.integers(-40, 40))
    limits = np.sort(rng.integers(-8, 9, (4, 2)) / 16)
    limits[3] = 0, [0, 0.25, 1, 2.75, 3, 7][seed // 4]

    def motion(x, y, s, dv, slip, wind, veer):
        cos, sin = np.cos(s + veer), np.sin(s + veer)
        return (
            x + scale * ((a + dv) * cos + (b - slip) * sin),
            y + scale * ((c + dv) * sin + (d + slip) * cos + wind),
            s + 0.5,
        )

    start = {"x": uv.Box(offset, offset), "y": uv.Box(0, 0), "s": uv.Box(heading, heading)}
    names = "dv", "slip", "wind", "veer"
    noise = {name: {"within": pair, "shared": True} for name, pair in zip(names, limits, strict=True)}
    system = uv.System(start, motion, {"r": "x"}, noise=noise)
    assert CellEngine(Builder(system, {})).state.box.program.entries[:, 0].tolist().count(TURN) == 1
    run = uv.track(system, {"r": [np.nan] * 4}, keep=True)
    corners = limits[np.arange(3)[:, None], rng.integers(0, 2, (3, 4000))]
    cloud, veer = np.tile([[offset], [0], [heading]], 4000), np.linspace(*limits[3], 4000)
    for step, cells in enumerate(run.sets):
        assert all(cells.contains(point) for point in cloud.T[::37])
        assert np.all((run.lo[step] <= cloud.T) & (cloud.T <= run.hi[step]))
        if step == 1 and limits[3, 1] <= 0.25:
            assert np.all(run.hi[1, :2] - run.lo[1, :2] <= np.ptp(cloud[:2], axis=1) + 0.05 * scale)
        cloud = np.stack(motion(*cloud, *corners, veer))


@pytest.mark.parametrize("seed", range(12))
def test_a_plane_steered_by_one_state_holds_every_trajectory(seed):
    """Coarse slices, a sharply curved motion and noise at its corners all press on the polygons."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.integers(1, 6, 3).tolist()
    offset, limits = rng.choice([0, 5_400_000]), np.sort(rng.integers(-8, 9, (3, 2)) / 16)

    def motion(x, y, s, dv, slip, turn):
        return (
            x + (1 + dv) * np.cos(a * s) - slip * np.sin(b * s),
            y + (1 + dv) * np.sin(c * s) + slip * np.tanh(s) ** 2 + turn,
            s + turn,
        )

    start = {"x": uv.Box(offset, offset), "y": uv.Box(0, 0), "s": uv.Box(-3, 3)}
    noise = {
        name: {"within": pair, "shared": True}
        for name, pair in zip(("dv", "slip", "turn"), limits, strict=True)
    }
    run = uv.track(uv.System(start, motion, {"r": "x"}, noise=noise), {"r": [np.nan] * 5}, keep=True)
    cloud = np.stack([np.full(300, offset), np.zeros(300), np.linspace(-3, 3, 300)])
    corners = limits[np.arange(3)[:, None], rng.integers(0, 2, (3, 300))]
    for cells in run.sets:
        assert all(cells.contains(point) for point in cloud.T)
        cloud = np.stack(motion(*cloud, *corners))
    assert not run.sets[1].contains([offset + 3, 0, 0])
