"""The least sum of scales of any convex program, by Clarabel."""

import numpy as np
from scipy import sparse

from uvar.compiled import Floats
from uvar.solvers.scaling.gauges import Gauges
from uvar.solvers.scaling.matrices import definite_solver, stretched
from uvar.solvers.scaling.units import EQUATION, HARD


def origin(gauges: Gauges) -> Floats:
    """A point near the answer, by least squares. Measuring from it removes large offsets."""
    balls, z = gauges.program.balls, np.zeros(len(gauges.units))
    if not len(z):
        return z
    weights = np.concatenate([np.where(gauges.owners == HARD, 1e-6, 1.0), np.ones(balls.matrix.shape[0])])
    matrix = stretched(sparse.vstack([gauges.matrix, balls.matrix]), weights, gauges.units)
    targets = weights * np.concatenate([gauges.limits, -balls.offset.value])
    normal = matrix.T @ matrix
    if solve := definite_solver(normal, 1e-12 * normal.diagonal() + 1e-30):
        for _ in range(3):
            z += solve(matrix.T @ (targets - matrix @ z))
    return z * gauges.units


def solve(gauges: Gauges, margins: Floats) -> tuple[Floats | None, bool]:
    """The variables, with each row raised by its margin, or None if it finds none; and are they the best?"""
    import clarabel

    start, size, count = origin(gauges), len(gauges.units), len(gauges.owners)
    rows, limits = gauges.inequalities(margins[:count], start)
    # Clarabel's tolerances are relative to the largest limit, so a distant one must not set them.
    shrink = 1 / np.maximum(limits / max(100.0, -limits.min(initial=0)), 1)
    equations = np.zeros(len(limits), dtype=bool)
    equations[:count] = gauges.owners == EQUATION
    order = np.argsort(~equations, kind="stable")
    ball_rows, ball_limits = _cones(gauges, margins[count:], start)
    stretch = np.concatenate([gauges.units, np.ones(gauges.count)])
    matrix = sparse.vstack([stretched(rows, shrink)[order], ball_rows]) * stretch
    cones = [clarabel.ZeroConeT(int(equations.sum())), clarabel.NonnegativeConeT(int((~equations).sum()))]
    cones += [clarabel.SecondOrderConeT(int(k) + 2) for k in np.diff(gauges.program.ball_starts)]

    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-13
    settings.reduced_tol_gap_abs = settings.reduced_tol_gap_rel = settings.reduced_tol_feas = 1e-8
    solution = clarabel.DefaultSolver(
        sparse.csc_array((len(stretch), len(stretch))),
        np.concatenate([np.zeros(size), np.ones(gauges.count)]),
        sparse.csc_array(matrix),
        np.concatenate([(limits * shrink)[order], ball_limits]),
        cones,
        settings,
    ).solve()
    z = start + np.array(solution.x[:size]) * gauges.units
    status = str(solution.status)
    return (z, "Solved" in status) if "Infeasible" not in status and np.isfinite(z).all() else (None, False)


def _cones(gauges: Gauges, margins: Floats, start: Floats) -> tuple[sparse.csr_array, Floats]:
    """|r|^2 <= s as the cone |(s / k - k, 2 r)| <= s / k + k, which is best conditioned where k is |r|."""
    radii, count = gauges.radii(start), len(gauges.ball_owners)
    k = np.ones(count) if gauges.within else np.sqrt(np.maximum(gauges.by_ball(radii**2), 1))
    scales = sparse.csr_array((-1 / k, (np.arange(count), gauges.ball_owners)), shape=(count, gauges.count))
    matrix = sparse.block_array([[None, scales], [None, scales], [-2 * gauges.program.balls.matrix, None]])
    limits = np.concatenate([k - margins / k, -k - margins / k, 2 * radii])
    order = np.argsort(
        np.concatenate([np.arange(count), np.arange(count), gauges.ball_of_row]), kind="stable"
    )
    return sparse.csr_array(matrix)[order], limits[order]
