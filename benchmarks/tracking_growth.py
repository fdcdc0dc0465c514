"""Time tracking on a small input, a usual one and ten times the usual, and flag what outgrows its job.

    python benchmarks/tracking_growth.py [WORD ...]

Only the lines that have all the words are run. Times are in CPU seconds, with kernels already loaded,
but a command's are those of its whole process.
"""

import functools
import gc
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tomlkit

import uvar as uv

SETS, GAUSSIAN = ["sets", "box", "zonotope", "ellipsoid"], ["ekf", "ukf"]
ENGINES = [*SETS, *GAUSSIAN, "particle"]
SLACK = 2  # for noise in the timing, and for caches
TOO_SHORT = 0.2  # seconds, under which nothing is flagged


def robot(rows=200, landmarks=8, at_once=1, conflicts=0):
    """It wanders among landmarks, and reads the range and bearing of some at every other step."""
    rng, stamps = np.random.default_rng(0), 1.7e9 + np.arange(rows) / 8
    omega = 0.25 + 0.2 * np.sin(np.arange(rows) / 37)
    theta = np.append(0, np.cumsum(omega + rng.uniform(-0.04, 0.04, rows))[:-1] / 8)
    moves = np.exp(1j * theta) * (0.5 + rng.uniform(-0.04, 0.04, rows)) / 8
    place = np.cumsum(moves) - moves
    posts = rng.uniform(15, 30, landmarks) * np.exp(1j * rng.uniform(0, 7, landmarks)) + place.mean()
    at = np.repeat(np.arange(0, rows, 2), at_once)
    gaps = posts[seen := rng.integers(landmarks, size=len(at))] - place[at]
    ranges = abs(gaps) + rng.uniform(-0.3, 0.3, len(at))
    ranges[rng.choice(len(at), conflicts, replace=False)] += 8
    bearings = np.angle(gaps * np.exp(-1j * theta[at])) + rng.uniform(-0.04, 0.04, len(at))
    near = {"within": [-0.5, 0.5], "mean": 0, "sigma": 0.2}
    radii = {"v": 0.05, "w": 0.05, "e": 0.4, "b": 0.05}
    model = {
        "state": {"x": near, "y": near, "theta": near | {"angle": True}},
        "noise": {name: {"within": [-r, r], "shared": name == "v"} for name, r in radii.items()},
        "tables": {"posts": {"key": "post"}},
        "motion": {
            "odometry": {
                "x": "x + dt * (0.5 + v) * cos(theta)",
                "y": "y + dt * (0.5 + v) * sin(theta)",
                "theta": "theta + dt * (omega + w)",
            }
        },
        "sensors": {
            "laser": {
                "range": "hypot(posts.x - x, posts.y - y) + e",
                "bearing": {"is": "atan2(posts.y - y, posts.x - x) - theta + b", "angle": True},
            }
        },
    }
    return model, {
        "odometry": {"time": stamps, "omega": omega},
        "laser": {"time": stamps[at], "post": seen, "range": ranges, "bearing": bearings},
        "posts": {"post": np.arange(landmarks), "x": posts.real, "y": posts.imag},
        "truth": {"time": stamps, "x": place.real, "y": place.imag, "theta": theta},
    }


def rod(rows=200, states=2, sensors=1, at_once=1, conflicts=0):
    """Heat spreads round a ring, and each sensor reads a blend of two places. It is linear."""
    rng, names, heat = np.random.default_rng(0), [f"t{k}" for k in range(states)], np.zeros((rows, states))
    for k in range(1, rows):
        heat[k] = 0.7 * heat[k - 1] + 0.25 * np.roll(heat[k - 1], 1) + rng.uniform(-0.09, 0.09, states)
    model = {
        "state": {name: {"within": [-1, 1], "mean": 0, "sigma": 0.4} for name in names},
        "noise": {name: {"within": [-0.1, 0.1], "shared": False} for name in "we"},
        "motion": {name: f"0.7 * {name} + 0.25 * {names[k - 1]} + w" for k, name in enumerate(names)},
        "sensors": {},
    }
    log = {"truth": {"time": np.arange(rows), **dict(zip(names, heat.T, strict=True))}}
    for k in range(sensors):
        at, (i, j) = np.repeat(np.arange(rows), at_once), rng.choice(states, 2, replace=False)
        share = round(rng.uniform(0.1, 0.9), 2)
        read = heat[at, i] + share * heat[at, j] + rng.uniform(-0.09, 0.09, len(at))
        read[rng.choice(len(at), conflicts, replace=False)] += 3
        model["sensors"][f"probe{k}"] = {"y": f"t{i} + {share} * t{j} + e"}
        log[f"probe{k}"] = {"time": at, "y": read}
    return model, log


def doubted(rows, states=4):
    """The ring, with a budget for its one wrong row in a hundred."""
    model, log = rod(rows, states)
    log["probe0"]["y"][50::100] += 3  # evenly, since rows picked at random can overrun the budget
    return model | {"outliers": {"probe0": {"at_most": 2, "of": 20}}}, log


def written(folder, model, log):
    """The model file, and the log's folder beside it."""
    (folder / "model.toml").write_text(tomlkit.dumps(model))
    (folder / "log").mkdir()
    for name, table in log.items():
        rows = np.column_stack([*table.values()])
        np.savetxt(folder / "log" / f"{name}.csv", rows, "%.15g", ",", header=",".join(table), comments="")


def live(engine, folder, log):
    """Each row in turn, and the bounds after each stamp."""
    tracker = uv.Filter(folder / "model.toml", engine, tables=folder / "log")
    rows = [
        (name, dict(zip(table, row, strict=True)))
        for name, table in log.items()
        if name not in ("truth", "posts")
        for row in zip(*(column.tolist() for column in table.values()), strict=True)
    ]
    stamps = itertools.groupby(sorted(rows, key=lambda own: own[1]["time"]), lambda own: own[1]["time"])
    return [([tracker.add(*own) for own in some], tracker.lo) for _, some in stamps]


def command(text, folder):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    arguments = [sys.executable, "-m", "uvar", "track", "model.toml", "log", *text.split()]
    done = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr


def run(job, folder, log):
    """A job is an engine and its options, or a verb, or a command's arguments."""
    (first, *words), model, rows = job.split(), folder / "model.toml", folder / "log"
    options = {
        "smooth": True,
        "keep": True,
        "plot": folder / "plot.png",
        "report": folder / "report.html",
        "truth": rows / "truth.csv",
        "every": 1,
        "ahead": np.ptp(log["truth"]["time"]),
    }
    if first == "command":
        command(" ".join(words), folder)
    elif first == "trajectory":
        uv.trajectory(model, rows)
    elif first == "calibrate":
        uv.calibrate(model, rows, options["truth"])
    elif first == "Filter":
        live(*words, folder, log)
    else:
        uv.track(model, rows, first, **{word: options[word] for word in words})


def each(engines, *options):
    return [f"{engine} {option}" for option in options for engine in engines]


VIEWS = each(["sets", "ekf"], "plot", "report")
WHOLE = [*each([*SETS, "ekf"], "smooth"), *each(["Filter"], "sets", "ekf")]
COMMANDS = each(["command"], "-o out.csv", "-o fleet --workers 1", "--plot p.png --report r.html")
# A maker, what grows, its usual size, the power of it that the job grows as, and the jobs.
CASES = [
    (robot, "rows", 500, 1, [*ENGINES, *WHOLE, *VIEWS, "trajectory", "Filter particle"]),
    (robot, "rows", 500, 1, each(["sets", "ekf"], "keep", "truth", "every", "ahead", "smooth keep")),
    (robot, "rows", 2000, 1, COMMANDS),
    (robot, "rows", 5, 1, ["histogram", "histogram smooth"]),
    (rod, "rows", 30, 1, ["histogram"]),
    (rod, "rows", 500, 1, [*SETS, "kalman", *WHOLE, "sets keep", "sets report", "trajectory"]),
    (functools.partial(rod, 50), "states", 4, 3, [*ENGINES, "kalman", *WHOLE, *VIEWS, "trajectory"]),
    (functools.partial(rod, 50, 4), "sensors", 10, 1, [*ENGINES, *WHOLE, *VIEWS, "trajectory"]),
    (functools.partial(robot, 20), "at_once", 50, 1, [*ENGINES, *WHOLE, "sets report", "trajectory"]),
    (functools.partial(robot, 10), "at_once", 20, 1, ["Filter particle"]),
    (functools.partial(robot, 2), "at_once", 5, 1, ["Filter histogram"]),
    (functools.partial(rod, 10, 4), "at_once", 100, 1, [*SETS, "kalman", *WHOLE, "trajectory"]),
    (robot, "landmarks", 2000, 1, ["sets", "ekf", *VIEWS, "Filter sets"]),
    (functools.partial(robot, 4000), "conflicts", 10, 1, [*SETS, *WHOLE[:2], "sets report", "Filter sets"]),
    (doubted, "rows", 100, 1, [*SETS, "kalman", "particle", "sets smooth", "Filter sets"]),
    (functools.partial(doubted, 50), "states", 2, 3, ["sets"]),
    (robot, "rows", 600, 1, ["calibrate"]),
    (doubted, "rows", 600, 1, ["calibrate"]),
    (functools.partial(rod, 2000, 4), "conflicts", 10, 1, [*SETS, *WHOLE[:2]]),
]


def timed(job, model, log):
    with tempfile.TemporaryDirectory() as name:
        written(folder := Path(name), model, log)
        gc.freeze()  # or a collection of all that is loaded would fall on some short run
        start = time.process_time() + sum(os.times()[2:4])
        run(job, folder, log)
        return time.process_time() + sum(os.times()[2:4]) - start


def main(words):
    print("| Model | What grows | Usual size | Job | Small, s | Usual, s | Ten times, s | |")
    print("|---|---|---|---|---|---|---|---|")
    for make, axis, usual, power, jobs in CASES:
        small = max(usual // 10, 2)
        for job in jobs:
            cells = [getattr(make, "func", make).__name__, axis, f"{usual:,}", job]
            if {*words} <= {*" ".join(cells).split()}:
                _, *times = (timed(job, *make(**{axis: n})) for n in (small, small, usual, 10 * usual))
                is_steep = times[2] > max(SLACK * 10**power * times[1], TOO_SHORT)
                cells += [*(f"{own:.3f}" for own in times), "outgrows its job" * is_steep]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
