"""Calibrate on half of each real log, from bounds and sigmas ten times too wide, and track the other half.

    python benchmarks/calibration.py [--shared ../shared] [--swap] [LOG]...

The sets start from the file's `[state]`, and the EKFs from the truth. One plain EKF has the sigmas of the
log's own model file. The other has the standard deviations of the residuals on the calibrated half.
"""

import argparse
import runpy
import tempfile
import time
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import uvar as uv

MODELS = {
    "woods": "woods",
    "milk": "milk",
    "labyrinth": "labyrinth",
    "plaza1": "plaza",
    "mrclam6-robot2": "mrclam",
    "mrclam6-robot3": "mrclam-outliers",
    "mrclam6-robot5": "mrclam-outliers",
}


def read(path):
    return np.atleast_1d(np.genfromtxt(path, delimiter=",", names=True))


def cut(log, part, start, stop):
    """Copy the stretch between two shares of a log's time."""
    times = np.loadtxt(log / "odometry.csv", delimiter=",", skiprows=1, usecols=0)
    start, stop = np.interp([start, stop], [0, 1], times[[0, -1]]) + np.array([0, stop == 1])
    part.mkdir()
    (part / "landmarks.csv").write_bytes((log / "landmarks.csv").read_bytes())
    for name in ("odometry.csv", "readings.csv", "truth.csv"):
        header, *rows = (log / name).read_text().splitlines(keepends=True)
        kept = [row for row in rows if start <= float(row.partition(",")[0]) < stop]
        (part / name).write_text("".join([header, *kept]))
    return part


def too_wide(model):
    wide = {}
    for key, noise in uv.load(model).noises.items():
        wide |= {f"noise.{key}.within": 10 * np.array(noise.within), f"noise.{key}.sigma": 10 * noise.sigma}
    return wide


def residual_sigmas(model, log):
    """As settings. With no heading in the truth, the noises that need one keep the file's sigmas."""
    entries = tomllib.loads(model.read_text())
    truth, odometry, rows, marks = (
        read(log / f"{name}.csv") for name in ("truth", "odometry", "readings", "landmarks")
    )
    times, dt = truth["time"], np.diff(truth["time"])
    pose = {name: truth[name] if name in entries["state"] else 0 * times for name in ("x", "y", "theta")}
    pose["theta"], whole = np.unwrap(pose["theta"]), dt < 3.5 * np.median(dt)

    def held(name):
        """An input's mean between two rows of the truth."""
        sums = np.append(0, np.cumsum(odometry[name][:-1] * np.diff(odometry["time"])))
        return np.diff(np.interp(times, odometry["time"], sums)) / dt

    moves = np.diff(pose["x"] + 1j * pose["y"]) / dt
    ahead = moves * np.exp(-1j * pose["theta"][:-1])
    errors = {"dv": np.where(np.isnan(ahead), abs(moves) - abs(held("v")), ahead.real - held("v"))[whole]}
    if "theta" in entries["state"]:
        errors |= {"slip": ahead.imag[whole], "domega": (np.diff(pose["theta"]) / dt - held("omega"))[whole]}
    found = {f"noise.{name}.sigma": np.std(e) * np.sqrt(np.median(dt)) for name, e in errors.items()}

    rows = rows[whole[(np.searchsorted(times, rows["time"]) - 1).clip(0, len(dt) - 1)]]
    marks = np.sort(marks, order="landmark")
    marks = marks[np.searchsorted(marks["landmark"], rows["landmark"])]
    names = vars(np) | entries.get("constants", {}) | dict.fromkeys(entries["noise"], 0)
    names |= {name: np.interp(rows["time"], times, values) for name, values in pose.items()}
    names["landmarks"] = SimpleNamespace(**{name: marks[name] for name in marks.dtype.names})
    names |= {name: eval(formula, names) for name, formula in entries.get("define", {}).items()}
    for name, formula in entries["sensors"]["readings"].items():
        misses = rows[name] - eval(formula["is"] if name == "bearing" else formula, names)
        found[f"noise.e_{name}.sigma"] = np.std(
            np.angle(np.exp(1j * misses)) if name == "bearing" else misses
        )
    return {key: float(sigma) for key, sigma in found.items() if np.isfinite(sigma)}


def ekf(model, log, heading, settings=()):
    """The share of steps inside, and the rms error of the position."""
    truth, states = read(log / "truth.csv"), uv.load(model).states
    first = truth[np.searchsorted(truth["time"], read(log / "odometry.csv")["time"][0])]
    start = {f"state.{name}.mean": heading if np.isnan(first[name]) else first[name] for name in states}
    start |= {f"state.{name}.sigma": 0.3 if np.isnan(first[name]) else 0.05 for name in states}
    score = uv.track(uv.load(model, set=start | dict(settings)), log, "ekf", truth=log / "truth.csv").score
    return score.inside, np.hypot(score.rms_error["x"], score.rms_error.get("y", 0))


def best_heading(model, log):
    """Where the truth has no heading, all filters get the one that suits the file's own best."""
    is_lacking = "theta" in uv.load(model).states and np.isnan(read(log / "truth.csv")["theta"][0])
    return min(np.arange(-3, 3, 0.5), key=lambda turn: ekf(model, log, turn)[1]) if is_lacking else 0


def bounds(shared, model, log):
    """The share of steps inside, and the median width. The referee judges only a plane."""
    run = uv.track(model, log, output=log.parent / "rows.csv", truth=log / "truth.csv")
    if "y" not in run.names:
        return run.score.inside, np.median(run.hi - run.lo)
    score = runpy.run_path(shared / "referee" / "score.py")["score"](log.parent / "rows.csv", log)
    return score["inside"], score["width"]


def main(shared, swap, logs):
    print("| Log | Truth inside | Median width, m | Under its file | `ekf` inside ", end="")
    print("| Error over the file's sigmas | Over the residuals' | CPU s |\n" + "|---" * 8 + "|")
    for name in logs or MODELS:
        model = shared / "models" / f"{MODELS[name]}.toml"
        with tempfile.TemporaryDirectory() as folder:
            halves = [cut(shared / "logs" / name, Path(folder) / str(k), k / 2, k / 2 + 0.5) for k in (0, 1)]
            (seen, unseen), fitted = halves[:: -1 if swap else 1], Path(folder) / "fitted.toml"
            start = time.process_time()
            uv.calibrate(uv.load(model, set=too_wide(model)), seen, seen / "truth.csv", output=fitted)
            seconds = time.process_time() - start
            (held, width), (_, given) = (bounds(shared, path, unseen) for path in (fitted, model))
            heading = best_heading(model, unseen)
            inside, error = ekf(fitted, unseen, heading)
            plain = [ekf(model, unseen, heading, sigmas)[1] for sigmas in ({}, residual_sigmas(model, seen))]
        print(
            f"| {name} | {held:.2%} | {width:.3f} | {given:.3f} | {inside:.1%} "
            f"| {error / plain[0]:.2f} | {error / plain[1]:.2f} | {seconds:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("logs", nargs="*", metavar="LOG")
    parser.add_argument("--shared", type=Path, default=Path(__file__).parents[2] / "shared")
    parser.add_argument("--swap", action="store_true", help="Calibrate on the second half.")
    main(**vars(parser.parse_args()))
