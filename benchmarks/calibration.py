"""Calibrate on half of each real log, from bounds and sigmas ten times too wide, and track the other half.

    python benchmarks/calibration.py [--shared ../shared] [--swap] [LOG]...

The plain EKF has the sigmas of the log's own model file. Both filters start from the truth.
"""

import argparse
import runpy
import tempfile
import time
from pathlib import Path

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


def halves(log, folder):
    times = np.loadtxt(log / "odometry.csv", delimiter=",", skiprows=1, usecols=0)
    middle, parts = (times[0] + times[-1]) / 2, [folder / "first", folder / "second"]
    for is_late, part in enumerate(parts):
        part.mkdir()
        (part / "landmarks.csv").write_bytes((log / "landmarks.csv").read_bytes())
        for name in ("odometry.csv", "readings.csv", "truth.csv"):
            header, *rows = (log / name).read_text().splitlines(keepends=True)
            kept = [row for row in rows if (float(row.partition(",")[0]) >= middle) == is_late]
            (part / name).write_text("".join([header, *kept]))
    return parts


def ekf(model, log, heading):
    """The share of steps inside, and the rms error of the position."""
    truth, states = np.genfromtxt(log / "truth.csv", delimiter=",", names=True), uv.load(model).states
    begins = np.loadtxt(log / "odometry.csv", delimiter=",", skiprows=1, usecols=0)[0]
    first = truth[np.searchsorted(truth["time"], begins)]
    start = {f"state.{name}.mean": heading if np.isnan(first[name]) else first[name] for name in states}
    start |= {f"state.{name}.sigma": 0.3 if np.isnan(first[name]) else 0.05 for name in states}
    score = uv.track(uv.load(model, set=start), log, "ekf", truth=log / "truth.csv").score
    return score.inside, np.hypot(score.rms_error["x"], score.rms_error.get("y", 0))


def main(shared, swap, logs):
    referee = runpy.run_path(shared / "referee" / "score.py")["score"]
    print(
        "| Log | Truth inside | Median width, m | Under its file | `ekf` inside | Error over plain | CPU s |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in logs or MODELS:
        model = shared / "models" / f"{MODELS[name]}.toml"
        wide = {}
        for key, noise in uv.load(model).noises.items():
            wide |= {
                f"noise.{key}.within": 10 * np.array(noise.within),
                f"noise.{key}.sigma": 10 * noise.sigma,
            }
        with tempfile.TemporaryDirectory() as folder:
            seen, unseen = halves(shared / "logs" / name, Path(folder))[:: -1 if swap else 1]
            fitted, rows, start = Path(folder) / "fitted.toml", Path(folder) / "rows.csv", time.process_time()
            uv.calibrate(uv.load(model, set=wide), seen, seen / "truth.csv", output=fitted)
            seconds, scores = time.process_time() - start, []
            for path in (fitted, model):
                run = uv.track(path, unseen, output=rows, truth=unseen / "truth.csv")
                on_a_line = {"inside": run.score.inside, "width": np.median(run.hi - run.lo)}
                scores.append(referee(rows, unseen) if "y" in run.names else on_a_line)
            # Where the truth has no heading, both get the one that suits the plain filter best.
            plain, heading = min((ekf(model, unseen, turn)[1], turn) for turn in np.arange(-3, 3, 0.5))
            inside, error = ekf(fitted, unseen, heading)
        print(
            f"| {name} | {scores[0]['inside']:.2%} | {scores[0]['width']:.3f} | {scores[1]['width']:.3f} "
            f"| {inside:.1%} | {error / plain:.2f} | {seconds:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("logs", nargs="*", metavar="LOG")
    parser.add_argument("--shared", type=Path, default=Path(__file__).parents[2] / "shared")
    parser.add_argument("--swap", action="store_true", help="Calibrate on the second half.")
    main(**vars(parser.parse_args()))
