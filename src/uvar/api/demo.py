"""The verb `demo`: a simulated robot that starts lost, and hears its range to one beacon at a time."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from uvar.api import FilePath
from uvar.api.fleet.processes import python
from uvar.api.track import track
from uvar.compiled import on_compiling
from uvar.models.system import System
from uvar.stopping import tidying
from uvar.tracking.result import Track

BEACONS = np.array([[-9.0, -7.0], [9.0, -7.0], [9.0, 7.0], [-9.0, 7.0]])
DV, SLIP, DOMEGA, RANGE_ERROR = 0.1, 0.05, 0.04, 0.4
STEP, STEPS, READING_EVERY = 0.1, 600, 8


def demo(
    plot: FilePath | None = "uvar-demo.png",
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> Track:
    """Simulate the robot, track it with sets and with an extended Kalman filter, and write the picture."""
    system, log, truth = _robot(seed)
    # On a first run, another core compiles the sets into the cache while this one compiles the Kalman filter.
    with contextlib.ExitStack() as stack:

        def share() -> None:
            child = python("from uvar.api.demo import _robot, track; track(*_robot(0)[:2])")
            stack.enter_context(tidying(stack.enter_context(child).kill))

        with on_compiling(share):
            return track(system, log, truth=truth, plot=plot, overlay="ekf", progress=progress)


def _robot(seed: int) -> tuple[System, dict[str, Any], dict[str, Any]]:
    log, truth = _simulate(np.random.default_rng(seed))
    start: dict[str, Any] = {"x": {"within": [-12, 12]}, "y": {"within": [-10, 10]}, "theta": {"angle": True}}
    system = System(
        # The Kalman filter cannot start lost, so it alone is told where the robot is.
        start={name: keys | {"mean": truth[name][0], "sigma": 0.1} for name, keys in start.items()},
        noise={
            "dv": _noise(DV) | {"shared": True, "over": "step"},
            "slip": _noise(SLIP) | {"shared": True, "over": "step"},
            "domega": _noise(DOMEGA) | {"over": "step"},
            "error": _noise(RANGE_ERROR),
        },
        tables={"beacons": {"key": "beacon"}},
        inputs=["odometry"],
        motion={
            "x": "x + dt * ((v + dv) * cos(theta) - slip * sin(theta))",
            "y": "y + dt * ((v + dv) * sin(theta) + slip * cos(theta))",
            "theta": "theta + dt * (omega + domega)",
        },
        sensors={"radio": {"range": "hypot(beacons.x - x, beacons.y - y) + error"}},
    )
    return system, log, truth


def _noise(bound: float) -> dict[str, Any]:
    """The sigma is that of errors spread evenly over the bounds, a little above their true size."""
    return {"within": [-bound, bound], "sigma": bound / np.sqrt(3)}


def _simulate(rng: np.random.Generator) -> tuple[dict[str, Any], dict[str, Any]]:
    """A figure of eight. The errors are biased, as real ones are."""
    time = np.round(STEP * np.arange(STEPS), 1)
    phase = 2 * np.pi * time / (STEP * STEPS) + 0.9
    east, north = 7 * np.cos(phase), 8 * np.cos(2 * phase)
    speed, theta = np.hypot(east, north) * 2 * np.pi / (STEP * STEPS), np.unwrap(np.arctan2(north, east))
    slip = SLIP * rng.uniform(-0.9, 0.9, STEPS)
    moves = STEP * (speed + 1j * slip) * np.exp(1j * theta)
    place = 7 * np.sin(0.9) + 4j * np.sin(1.8) + np.cumsum(moves) - moves
    omega = np.diff(theta, append=theta[-1]) / STEP
    heard = np.arange(0, STEPS, READING_EVERY)
    beacon = np.arange(len(heard)) % len(BEACONS)
    ranges = np.abs(BEACONS[beacon] @ [1, 1j] - place[heard]) + RANGE_ERROR * rng.uniform(-0.7, 1, len(heard))
    log = {
        "odometry": {
            "time": time,
            "v": speed + DV * rng.uniform(-0.3, 0.9, STEPS),
            "omega": omega + DOMEGA * rng.uniform(-0.9, 0.3, STEPS),
        },
        "radio": {"time": time[heard], "beacon": beacon, "range": ranges},
        "beacons": {"beacon": np.arange(len(BEACONS)), "x": BEACONS[:, 0], "y": BEACONS[:, 1]},
    }
    return log, {"time": time, "x": place.real, "y": place.imag, "theta": theta}
