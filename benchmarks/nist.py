"""Fit NIST's 27 nonlinear regressions beside scipy.optimize.least_squares, and then one long curve.

    OMP_NUM_THREADS=1 python benchmarks/nist.py [--shared ../shared] [--rows 10000]

Digits are those of the worst parameter. Times are the least CPU time of three runs, from building the model
to `uv.infer(...).point_estimate(start=...)`. SciPy has tolerances of 1e-15, and complex-step derivatives.
"""

import argparse
import runpy
import time
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

Fit = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "nist_fits.py"))["Fit"]
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "max_nfev": 20_000}


def with_scipy(fit, start):
    f = fit.curve()
    return lambda: least_squares(lambda b: f(b) - fit.y, start, "cs", x_scale="jac", **TIGHT).x


WAYS = {
    "System": Fit.as_system,
    "node a row": Fit.as_scalars,
    "one vector": Fit.as_vectors,
    "SciPy": with_scipy,
}


def timed(fit, way, start):
    """The digits, and the milliseconds in all and for building."""
    runs = []
    for _ in range(3):
        began = time.process_time()
        run, built = way(fit, start), time.process_time()
        with np.errstate(all="ignore"):
            found = run()
        runs.append((1e3 * (time.process_time() - began), 1e3 * (built - began)))
    return fit.digits(found), *min(runs)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--rows", type=int, default=10_000)
    options = parser.parse_args()
    fits = [Fit.read(path) for path in sorted((options.shared / "fits" / "nist").glob("*.dat"))]
    found = [[[timed(fit, way, start) for way in WAYS.values()] for start in fit.starts] for fit in fits]
    print("| Written as | Fits with 6 digits, from each start | Fewest digits | Median ms | For building |")
    print("|---|---|---|---|---|")
    for name, (digits, *times) in zip(WAYS, np.transpose(found, (2, 3, 1, 0)), strict=True):
        medians = " | ".join(f"{np.median(own):.1f}" for own in times)
        print(f"| {name} | {(digits >= 6).sum(axis=1)} | {digits.min():.1f} | {medians} |", flush=True)

    x, truth = np.linspace(1, 800, options.rows), np.array([240, 5.5e-4])
    y = truth[0] * (1 - np.exp(-truth[1] * x)) + np.random.default_rng(0).normal(0, 0.1, len(x))
    fit = Fit("b1 * (1 - exp(-b2 * x))", ["b1", "b2"], np.array([[500, 1e-4]]), truth, 0.1, y, {"x": x})
    for name, way in WAYS.items():
        _, total, built = timed(fit, way, fit.starts[0])
        print(f"{options.rows:,} rows, {name}: {total:.1f} ms, with {built:.1f} for building", flush=True)


if __name__ == "__main__":
    main()
