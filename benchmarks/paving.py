"""Pave four workloads through the public interface, beside codac, and print two tables.

    python benchmarks/paving.py [--shared ../shared] [--repeats 3] [--codac1 PYTHON] [--codac2 PYTHON]

The first run installs both versions of codac into environments of their own, unless they are given. Times are
the least of the repeats, with kernels already loaded. Ours include building the network and the volume.
"""

import argparse
import hashlib
import importlib
import math
import os
import sys
import time
import venv
from pathlib import Path

import numba
import numpy as np
from track import HERE, output_of

import uvar as uv

# The peer's version and resolution, and then resolutions of ours. We run at the peer's too.
WORKLOADS = {
    "rings": (1, 1e-4, (2e-3,)),
    "wrong": (1, 1e-4, (2e-3,)),
    "pose": (1, 0.01, (0.0125, 0.05)),
    "exponentials": (2, 0.05, (0.025, None)),
}
FINE = [("rings", 1e-6), ("pose", 1e-3), ("pose", 4e-4), ("exponentials", 0.05), ("exponentials", 0.025)]


def posterior(name, workloads):
    net, evidence = uv.Network(), {}

    def read(function, reading):
        value, bound = reading
        net.add(key := f"y{len(evidence)}", lambda x: function(x) + uv.Box(-bound, bound))
        evidence[key] = value

    if name == "exponentials":
        net.add("x", uv.Box([2, 0, -30, 0], [60, 1, -1, 0.5]))
        for t, reading in workloads.exponentials():
            read(lambda x, t=t: x[0] * np.exp(-x[1] * t) + x[2] * np.exp(-x[3] * t), reading)
    elif name == "pose":
        net.add("x", uv.Box([-10, -10, -math.pi], [10, 10, math.pi]))
        for b, distance, bearing in workloads.pose():
            read(lambda x, b=b: np.hypot(b[0] - x[0], b[1] - x[1]), distance)
            read(lambda x, b=b: np.arctan2(b[1] - x[1], b[0] - x[0]) - x[2], bearing)
    else:
        net.add("x", uv.Box([-10, -10], [10, 10]))
        for b, distance in workloads.rings() if name == "rings" else workloads.rings(6, wrong=4):
            read(lambda x, b=b: np.hypot(x[0] - b[0], x[1] - b[1]), distance)
    return uv.infer(net, evidence, outliers=int(name == "wrong"))


def timed(name, workloads, resolution, threads=1):
    numba.config.NUMBA_NUM_THREADS = threads
    cpu, wall = time.process_time(), time.perf_counter()
    paving = posterior(name, workloads).set("x").pave(resolution)
    volume = paving.volume()
    return time.process_time() - cpu, time.perf_counter() - wall, paving, volume


def peer_python(version):
    folder = HERE.parent / f".venv-codac{version}"
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not folder.exists():
        venv.create(folder, with_pip=True)
    output_of(python, "-m", "pip", "install", "--quiet", f"codac=={('1.5.7', '2.1.2')[version - 1]}", "numpy")
    return python


def against_codac(shared, workloads, pythons, repeats):
    print(
        "| Workload | Paver | Resolution | CPU, ms | Inner | Outer | Gap | Boxes' outer | Boxes' gap "
        "| Times codac's speed |"
    )
    print("|---" * 10 + "|")
    for name, (version, theirs, ours) in WORKLOADS.items():
        command = (
            pythons[version] or peer_python(version),
            HERE / "codac_paving.py",
            shared,
            name,
            str(theirs),
        )
        peer, rows = [], {resolution: [] for resolution in (theirs, *ours)}
        for _ in range(repeats):
            peer.append([*map(float, output_of(*command).split())])
            for resolution, runs in rows.items():
                runs += [timed(name, workloads, resolution)[0] for _ in range(3)]
        seconds, lo, hi = min(peer)
        lines = [(f"codac {version}", theirs, seconds, lo, hi, hi, hi - lo)]
        for resolution, runs in rows.items():
            *_, paving, volume = timed(name, workloads, resolution)
            inner, gap = (np.diff(boxes).prod(axis=1).sum() for boxes in (paving.inner, paving.boundary))
            lines.append(("uvar", resolution or "default", min(runs), *volume, inner + gap, gap))
        for who, resolution, cpu, lo, hi, outer, gap in lines:
            print(
                f"| {name} | {who} | {resolution} | {1e3 * cpu:.1f} | {lo:.6g} | {hi:.6g} | {hi - lo:.3g} "
                f"| {outer:.6g} | {gap:.3g} | {seconds / cpu:.3g} |",
                flush=True,
            )


def on_two_cores(workloads, repeats):
    print("\n| Workload | Resolution | One core, s | Two cores, s | Ratio | Same result |")
    print("|---|---|---|---|---|---|")
    for name, resolution in FINE:
        walls, results = {1: [], 2: []}, set()
        for threads in [*walls] * repeats:
            _, wall, paving, volume = timed(name, workloads, resolution, threads)
            walls[threads].append(wall)
            results.add((volume, *(hashlib.sha256(b).digest() for b in (paving.inner, paving.boundary))))
            del paving
        one, two = map(min, walls.values())
        print(f"| {name} | {resolution} | {one:.3f} | {two:.3f} | {one / two:.2f} | {len(results) == 1} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, default=HERE.parents[1] / "shared")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--codac1", type=Path)
    parser.add_argument("--codac2", type=Path)
    arguments = parser.parse_args()
    if not (arguments.shared / "referee").is_dir():
        sys.exit(f"skipped: the workloads are not at {arguments.shared}")
    sys.path.insert(0, str(arguments.shared / "referee"))
    inputs = importlib.import_module("workloads")
    timed("rings", inputs, 1e-3)
    against_codac(arguments.shared, inputs, {1: arguments.codac1, 2: arguments.codac2}, arguments.repeats)
    on_two_cores(inputs, arguments.repeats)
