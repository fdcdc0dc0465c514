"""Time `uv.Filter` one step at a time, with the result read back at each, and print the figures.

    python benchmarks/live.py [JOB ...] [--shared ../shared] [--steps 1000000]

`kalman` and `robot` time a step, and the first needs filterpy. `linear`, `circling`, `troubled-kalman`,
`troubled-box` and `troubled-sets` show that time and memory are flat over a long run.
Times are CPU time on one thread.
"""

import argparse
import csv
import gc
import itertools
import resource
import runpy
import sys
import time
import types
from pathlib import Path

import numba
import numpy as np

import uvar as uv

HERE = Path(__file__).resolve().parent
CODE = type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, numba.core.dispatcher.Dispatcher


def kalman(args):
    from filterpy.kalman import KalmanFilter

    A, C, w, v, _, Y = runpy.run_path(args.shared / "referee/workloads.py")["linear"](4, 5000)
    p, q, r, rows = 25 / 3, w**2 / 3, v**2 / 3, [*Y]
    system = uv.System(
        uv.Gaussian(np.zeros(4), p),
        lambda x: A @ x + uv.Gaussian(0, q),
        {"y": lambda x: C @ x + uv.Gaussian(0, r)},
    )

    def peer():
        own = KalmanFilter(4, 2)
        own.x, own.P, own.F, own.H, own.Q, own.R = np.zeros(4), p * np.eye(4), A, C, np.diag(q), np.diag(r)
        start = time.process_time()
        for y in rows:
            own.predict()
            own.update(y)
            found = own.x
        return time.process_time() - start, found

    def ours(stamps):
        live, start = uv.Filter(system), time.process_time()
        for y, stamp in zip(rows, stamps, strict=True):
            live.add("y", y, stamp)
            found = live.estimate
        return time.process_time() - start, found

    steps = np.arange(len(rows))
    clocks = {
        "no times": [None] * len(rows),
        "times in whole milliseconds": (steps / 100).tolist(),
        "times of 17 digits": (1.7e9 + steps * 0.0100003).tolist(),
    }
    for name, stamps in clocks.items():
        pairs = [(peer(), ours(stamps)) for _ in range(21)]
        assert np.allclose(pairs[0][0][1], pairs[0][1][1])
        theirs, own = (min(pair[k][0] for pair in pairs) / len(rows) * 1e6 for k in (0, 1))
        print(f"kalman, {name}: {own:.2f} us a step; filterpy {theirs:.1f} us; {theirs / own:.1f} times")


def robot(args):
    log, rows = args.shared / "logs/woods", []
    for name in ("odometry", "readings"):
        with open(log / f"{name}.csv", encoding="utf-8") as file:
            rows += [(name, {key: float(cell) for key, cell in row.items()}) for row in csv.DictReader(file)]
    rows.sort(key=lambda pair: pair[1]["time"])
    runs = [[], [], []]
    for spent in runs:
        live = uv.Filter(args.shared / "models/woods.toml", tables=log)
        for _, step in itertools.groupby(rows, lambda pair: pair[1]["time"]):
            start = time.thread_time()
            for name, row in step:
                live.add(name, row)
            found = live.estimate, live.lo, live.hi, live.status
            spent.append(time.thread_time() - start)
    assert (found[1] == uv.track(live.system, log).lo[-1]).all()
    # The last line leaves out most of what other processes cost, by emptying the caches.
    for name, spent in zip(("run 1", "run 2", "run 3", "least"), [*runs, np.min(runs, axis=0)], strict=True):
        middle, high, most = 1e3 * np.percentile(spent, [50, 99, 100])
        print(f"woods, sets, {name}: median {middle:.2f} ms, 99% {high:.2f} ms, most {most:.1f} ms")


def troubled(engine):
    """One reading in 100 is wild: an outlier or a conflict. One in 200 is late, and one is too late."""
    noise = {"within": [-1, 1], "sigma": 0.4}
    system = uv.System(
        {"x": noise | {"mean": 0}},
        {"x": "x + dt * (100 * w - 50 * x)"},
        {"y": {"y": "x + e"}},
        noise={"w": noise | {"over": "step"}, "e": noise},
        outliers=None if engine == "box" else {"y": {"at_most": 1, "of": 20}},
    )
    yield (live := uv.Filter(system, engine, window=0.1))
    for k in itertools.count():
        live.add("y", 50.0 if k % 100 == 99 else 0.1, k / 100)
        if k % 100 == 50:
            live.add("y", 0.2, (k - (5 if k % 200 == 50 else 20)) / 100)
        yield [0.0]


def linear(args):
    """The 4 states of the workload, on a path that keeps near the origin."""
    A, C, w, v, *_ = runpy.run_path(args.shared / "referee/workloads.py")["linear"](4, 1)
    system = uv.System(
        uv.Box(np.full(4, -5), 5), lambda x: A @ x + uv.Box(-w, w), {"y": lambda x: C @ x + uv.Box(-v, v)}
    )
    rng, x = np.random.default_rng(0), np.zeros(4)
    yield (live := uv.Filter(system))
    while True:
        x = A @ x + w * np.clip(rng.uniform(-1, 1, 4) - 0.01 * x[[0, 1, 0, 1]] - 0.2 * x[[2, 3, 2, 3]], -1, 1)
        live.add("y", C @ x + v * rng.uniform(-1, 1, 2))
        yield x


def circling(args):
    """The woods robot drives round among its posts, and reads three of them at each step."""
    log, rng, pose = args.shared / "logs/woods", np.random.default_rng(0), np.array([4.0, -2, 0])
    posts = np.loadtxt(log / "landmarks.csv", delimiter=",", skiprows=1)
    yield (live := uv.Filter(args.shared / "models/woods.toml", tables=log))
    for k in itertools.count():
        heading = np.array([np.cos(pose[2]), np.sin(pose[2])])
        live.add("odometry", {"v": rng.uniform(0.4, 0.6), "omega": rng.uniform(0.15, 0.35)}, k / 10)
        for post in posts[rng.choice(len(posts), 3, replace=False)]:
            (dx, dy), error = post[1:] - pose[:2] - 0.208 * heading, rng.uniform(-0.1, 0.1, 2)
            found = np.array([1.012 * np.hypot(dx, dy) - 0.036, np.arctan2(dy, dx) - pose[2]]) + error
            live.add("readings", {"landmark": int(post[0]), "range": found[0], "bearing": found[1]}, k / 10)
        yield pose[:2]
        pose += 0.1 * np.append(0.5 * heading, 0.25)


def retained(live):
    """How many objects a filter holds, and their bytes. Code is left out."""
    seen, waiting, size = {}, [live], 0
    while waiting:
        if id(own := waiting.pop()) not in seen and not isinstance(own, CODE):
            seen[id(own)], size = own, size + sys.getsizeof(own)
            waiting += [own.base] if isinstance(own, np.ndarray) else gc.get_referents(own)
    return len(seen), size


def flat(name, steps, count):
    """`steps` gives a filter, and then the truth after each step. Making the rows is timed too."""
    live, size, missed = next(steps), count // 5, 0
    print(f"{name}, by fifths of {count:,} steps:")
    for _ in range(5):
        start = time.process_time()
        for truth in itertools.islice(steps, size):
            missed += not all(lo <= x <= hi for lo, x, hi in zip(live.lo, truth, live.hi, strict=False))
        spent, (objects, held) = (time.process_time() - start) / size * 1e6, retained(live)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"  {spent:.1f} us a step; {objects:,} objects of {held / 1e6:.2f} MB; peak {peak:.0f} MB",
            flush=True,
        )
    found = f"{live.outlier_count:,} outliers, {live.conflict_count:,} conflicts, {live.late:,} too late"
    print(f"  {live.status}; the truth outside at {missed:,} steps; {found}")


LONG = {"linear": linear, "circling": circling} | {
    f"troubled-{engine}": lambda _, engine=engine: troubled(engine) for engine in ("kalman", "box", "sets")
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["kalman", "robot", *LONG])
    parser.add_argument("--shared", type=Path, default=HERE.parents[1] / "shared")
    parser.add_argument("--steps", type=int, default=1_000_000)
    arguments = parser.parse_args()
    for job in arguments.jobs:
        if job in LONG:
            flat(job, LONG[job](arguments), arguments.steps)
        else:
            {"kalman": kalman, "robot": robot}[job](arguments)
