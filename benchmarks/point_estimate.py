"""Time the point estimate of eq. 41 beside vectorised cvxpy with Clarabel, and print a table.

    python benchmarks/point_estimate.py [--shared ../shared] [--repeats 7]

Each side runs in a process of its own, on one thread. Times are the least CPU time of the repeats, with
building the model included and kernels already loaded.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

COUNT = 1000


def uvar_squares(readings, within):
    import uvar as uv

    net, square = uv.Network(), uv.Box([-1, -1], [1, 1])
    net.add("x", uv.Box([-np.inf, -np.inf], [np.inf, np.inf]))
    for k in range(len(readings)):
        net.add(f"y{k}", lambda x: x + square)
    return uv.infer(net, {f"y{k}": y for k, y in enumerate(readings)}).point_estimate(within=within).cost


def uvar_trajectory(model, within):
    import uvar as uv

    A, C, w, v, _, readings = model
    net, drift, error = uv.Network(), uv.Box(-w, w), uv.Box(-v, v)
    net.add("x0", uv.Box(np.full(len(A), -5), np.full(len(A), 5)))
    for k in range(len(readings)):
        if k:
            net.add(f"x{k}", lambda x: A @ x + drift, parents=[f"x{k - 1}"])
        net.add(f"y{k}", lambda x: C @ x + error, parents=[f"x{k}"])
    return uv.infer(net, {f"y{k}": y for k, y in enumerate(readings)}).point_estimate(within=within).cost


def least_sum(blocks, within):
    """Each block is (errors, widths), with a row of errors for each node."""
    import cvxpy as cp

    scales, constraints = [cp.Variable((errors.shape[0], 1)) for errors, _ in blocks], []
    for (errors, widths), scale in zip(blocks, scales, strict=True):
        room = scale @ widths[None]
        constraints += [errors <= room, -errors <= room, *[scale <= 1] * within]
    return cp.Problem(cp.Minimize(sum(map(cp.sum, scales))), constraints).solve(cp.CLARABEL)


def cvxpy_squares(readings, within):
    import cvxpy as cp

    return least_sum([(np.ones((len(readings), 1)) @ cp.Variable((1, 2)) - readings, np.ones(2))], within)


def cvxpy_trajectory(model, within):
    import cvxpy as cp

    A, C, w, v, _, readings = model
    x = cp.Variable((len(readings), len(A)))
    return least_sum(
        [(x[:1], np.full(len(A), 5)), (x[1:] - x[:-1] @ A.T, w), (x @ C.T - readings, v)], within
    )


def measure(side, shared, repeats):
    """A row of (workload, within, cost, seconds) for each case."""
    linear = runpy.run_path(str(shared / "referee" / "workloads.py"))["linear"]
    readings = np.array([1.0, 2.0]) + np.random.default_rng(0).uniform(-1, 1, (COUNT, 2))
    solvers = {"uvar": (uvar_squares, uvar_trajectory), "cvxpy": (cvxpy_squares, cvxpy_trajectory)}[side]
    inputs = {"1,000 squares": readings, "1,000 steps": linear(4, COUNT)}
    for (name, given), solve in zip(inputs.items(), solvers, strict=True):
        for within in (False, True):
            times = []
            for _ in range(repeats + 1):
                start = time.process_time()
                cost = solve(given, within)
                times.append(time.process_time() - start)
            yield name, within, cost, min(times)


def main(shared, repeats):
    def rows(side):
        command = [sys.executable, __file__, "--shared", shared, "--repeats", str(repeats), "--side", side]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout)

    print("| Workload | Scales | Cost | cvxpy's cost | CPU, ms | cvxpy's CPU, ms | Times cvxpy's speed |")
    print("|---|---|---|---|---|---|---|")
    for (name, within, cost, own), (*_, peer_cost, peer) in zip(rows("uvar"), rows("cvxpy"), strict=True):
        print(
            f"| {name} | {'capped' if within else 'as printed'} | {cost:.6f} | {peer_cost:.6f} "
            f"| {1e3 * own:.1f} | {1e3 * peer:.1f} | {peer / own:.1f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, default=Path(__file__).resolve().parents[2] / "shared")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--side", choices=["uvar", "cvxpy"], help="time one side only, and print JSON")
    arguments = parser.parse_args()
    if not (arguments.shared / "referee").is_dir():
        sys.exit(f"skipped: the workloads are not at {arguments.shared}")
    if arguments.side:
        print(json.dumps([*measure(arguments.side, arguments.shared, arguments.repeats)]))
    else:
        main(arguments.shared, arguments.repeats)
