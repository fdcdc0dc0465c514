"""Time the zonotope and ellipsoid engines beside the textbook loops in NumPy, and print a table.

    OMP_NUM_THREADS=1 python benchmarks/classic.py [--shared DIR] [--repeats 5] [STATES,STEPS,SEED]...

Times are CPU microseconds a step, the least of the repeats, with the two taking turns. Ours is the whole of
`uv.track` on a new system. Widths are the mean ratio to the exact ones, from the whole log so far, at
`--checks` of the first 200 steps. The loops do not bound their rounding.
"""

import argparse
import runpy
import time
from pathlib import Path

import numpy as np
from linear_bounds import rows_of
from linear_tracking import bounds, solver

import uvar as uv

CASES = ["4,1000,0", "12,1000,0", "4,10000,1", "12,10000,1"]


def zonotope(A, C, w, v, Y, order=20):
    """Combastel's filter: the gain of least Frobenius norm, and the shortest generators boxed."""
    n, widths = len(A), []
    c, G, W, V = np.zeros(n), 5 * np.eye(n), np.diag(w), np.diag(v)
    for y in Y:
        H = C @ G
        K = np.linalg.solve(H @ H.T + V * V, H @ G.T).T
        c, G = c + K @ (y - C @ c), np.hstack([G - K @ H, K @ V])
        if G.shape[1] > order * n:
            G = G[:, np.argsort(-(G * G).sum(axis=0))]
            G = np.hstack([G[:, : (order - 1) * n], np.diag(np.abs(G[:, (order - 1) * n :]).sum(axis=1))])
        widths.append(2 * np.abs(G).sum(axis=1))
        c, G = A @ c, np.hstack([A @ G, W])
    return np.array(widths)


def ellipsoid(A, C, w, v, Y):
    """Fogel and Huang's cut of least volume for each reading, and the sum of least trace."""
    n, widths = len(A), []
    c, P, Q = np.zeros(n), 25 * n * np.eye(n), n * np.diag(w * w)
    for y in Y:
        for a, reading, r in zip(C, y, v, strict=True):
            p = P @ a
            g, e = a @ p, reading - a @ c
            b, k = (2 * n - 1) * r * r - g + e * e, r * r * (n * (r * r - e * e) - g)
            if k < 0:
                q = ((b * b - 4 * (n - 1) * k) ** 0.5 - b) / (2 * (n - 1) * g)
                d = r * r / q + g
                c, P = c + p * (e / d), (1 + q - e * e / d) * (P - np.outer(p, p) / d)
        widths.append(2 * np.sqrt(P.diagonal()))
        c, P = A @ c, A @ P @ A.T
        share = (P.trace() / Q.trace()) ** 0.5
        P = (1 + 1 / share) / 2 * (P + P.T) + (1 + share) * Q
    return np.array(widths)


def timed(function, *args):
    begun = time.process_time()
    result = function(*args)
    return time.process_time() - begun, result


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--shared", type=Path, default=Path(__file__).parents[2] / "shared")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--checks", type=int, default=4)
    args = parser.parse_args()
    linear = runpy.run_path(str(args.shared / "referee" / "workloads.py"))["linear"]
    print("| States, steps, seed | Engine | uvar | NumPy | Ratio | uvar's width | NumPy's width |")
    print("|---|---|---|---|---|---|---|")
    for case in args.cases:
        A, C, w, v, _, Y = linear(*map(int, case.split(",")))
        start, steps = (
            np.full(len(A), 5),
            np.linspace(0, min(len(Y), 200) - 1, args.checks + 1, dtype=int)[1:],
        )
        boxes = uv.Box(-start, start), uv.Box(-w, w), uv.Box(-v, v)
        exact = [
            np.diff(bounds(solver(*rows_of(A, C, w, v, Y[: k + 1])), k, len(A)), axis=0)[0] for k in steps
        ]
        for peer in (zonotope, ellipsoid):
            runs = [
                (timed(uv.track, model(A, C, *boxes), {"y": Y}, peer.__name__), timed(peer, A, C, w, v, Y))
                for _ in range(args.repeats)
            ]
            mine, theirs = (1e6 * min(run[k][0] for run in runs) / len(Y) for k in range(2))
            (_, run), (_, widths) = runs[0]
            ratios = [f"{np.mean(each[steps] / exact):.2f}" for each in (run.hi - run.lo, widths)]
            cells = [case, peer.__name__, f"{mine:.1f}", f"{theirs:.0f}", f"{theirs / mine:.1f}", *ratios]
            print(f"| {' | '.join(cells)} |")


def model(A, C, start, process, measurement):
    return uv.System(start, lambda x: A @ x + process, {"y": lambda x: C @ x + measurement})


if __name__ == "__main__":
    main()
