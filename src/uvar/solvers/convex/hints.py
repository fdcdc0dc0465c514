"""What HiGHS and Clarabel say about a frame. Nothing here is trusted.

A row's multiplier is positive where its upper limit binds, so that cost = multipliers @ matrix.
"""

import copy
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from uvar.compiled import Floats
from uvar.solvers.convex.frame import Frame
from uvar.solvers.convex.tails import Tail

# Limits are drawn in to these distances. A solution that goes so far shows that the frame is too small.
FAR_FOR_SIMPLEX, FAR_FOR_CONES = 2.0**24, 2.0**13
LARGE = 3000  # variables. From cold, the simplex method takes a time that grows with their square
LONG_TAIL = 200  # variables


class Hint(NamedTuple):
    point: Floats
    multipliers: Floats


Solver = Callable[[Floats], Hint | None]


def maximiser(frame: Frame, has_few_costs: bool) -> Solver:
    """A function from a cost to its maximum, if one is found."""
    if len(frame.radii):
        return _from_inside(frame)
    whole = functools.cache(lambda: _linear(frame, has_few_costs))
    if len(frame.centre) < LONG_TAIL:
        return whole()
    tail = Tail(frame.matrix, *near(frame.lo, frame.hi, FAR_FOR_SIMPLEX))
    if len(tail.rows) < max(LONG_TAIL, len(frame.centre) / 4):
        return whole()
    core, rows, columns = copy.copy(frame), tail.core_rows, tail.core_columns
    core.matrix, core.centre = frame.matrix[rows][:, columns], frame.centre[columns]
    core.lo, core.hi, core.linear = frame.lo[rows], frame.hi[rows], len(rows)
    in_core = _linear(core, has_few_costs) if len(rows) and len(columns) else lambda cost: None
    centre = Hint(np.zeros(len(columns)), np.zeros(len(rows)))

    def solve(cost: Floats) -> Hint | None:
        y = np.zeros(len(frame.lo))
        y[tail.rows], rest = tail.multipliers(cost)
        # The tail may shrink or magnify the cost, and the solvers' tolerances are absolute.
        size = np.abs(rest).max(initial=0)
        found = in_core(rest / size) if 0 < size < np.inf else None if size else centre
        if found:
            y[rows] = found.multipliers * size
            found = _checked(tail.point(y[tail.rows], found.point), y)
        return found or whole()(cost)

    return solve


def _linear(frame: Frame, has_few_costs: bool) -> Solver:
    lo, hi = near(frame.lo, frame.hi, FAR_FOR_SIMPLEX)
    whole = simplex(frame.matrix, lo, hi)
    if not has_few_costs or len(frame.centre) < LARGE:
        return whole
    inside = _from_inside(frame)

    def solve(cost: Floats) -> Hint | None:
        """An interior point shows which rows bind. The simplex method on those gives sharp multipliers."""
        if hint := inside(cost):
            rows = np.flatnonzero(np.abs(hint.multipliers) > 1e-10)
            columns, y = np.unique(frame.matrix[rows].indices), np.zeros(len(lo))
            if sharp := simplex(frame.matrix[rows][:, columns], lo[rows], hi[rows])(cost[columns]):
                y[rows], value = sharp.multipliers, cost[columns] @ sharp.point
                if abs(value - cost @ hint.point) < 2e-9 * (1 + abs(value)):
                    return Hint(hint.point, y)
        return whole(cost)

    return solve


def _from_inside(frame: Frame) -> Solver:
    choice, limits, sizes = _cones(frame, equations=True)
    solve = interior_point(choice @ frame.matrix, limits, sizes)
    return lambda cost: (hint := solve(cost)) and Hint(hint.point, choice.T @ hint.multipliers)


def deepest(frame: Frame, vertex: bool) -> tuple[float, Hint] | None:
    """The most slack, up to 1, that all constraints can have at once. If negative, the multipliers say why.

    A `vertex` uses few constraints. The other kind of answer is well inside the set, even a flat one.
    """
    choice, limits, (_, count, *balls) = _cones(frame, equations=False)
    share = np.zeros(len(limits))
    share[:count] = share[count + np.cumsum([0, *balls], dtype=int)[:-1]] = 1
    cost = np.append(np.zeros(len(frame.centre)), 1.0)
    rows = sparse.hstack([choice @ frame.matrix, sparse.csr_array(share[:, None])], format="csr")
    matrix, limits = sparse.vstack([sparse.csr_array(cost[None]), rows], format="csr"), np.append(1.0, limits)
    if vertex:
        hint = simplex(matrix, np.full(len(limits), -np.inf), limits)(cost)
    else:
        hint = interior_point(matrix, limits, [0, count + 1, *balls])(cost)
    return hint and (hint.point[-1], Hint(hint.point[:-1], choice.T @ hint.multipliers[1:]))


def near(lo: Floats, hi: Floats, far: float) -> tuple[Floats, Floats]:
    return np.where(np.isinf(lo), lo, np.maximum(lo, -far)), np.where(np.isinf(hi), hi, np.minimum(hi, far))


def _cones(frame: Frame, equations: bool) -> tuple[sparse.csr_array, Floats, list[int]]:
    """(choice, limits, sizes), where limits - choice @ matrix @ u is zero, then positive, then in cones."""
    lo, hi = near(frame.lo[: frame.linear], frame.hi[: frame.linear], FAR_FOR_CONES)
    flat = (hi - lo < 1e-11) & equations
    fixed, tops, floors = (np.flatnonzero(k) for k in (flat, ~flat & (hi < np.inf), ~flat & (lo > -np.inf)))
    rows = np.concatenate([fixed, tops, floors, frame.linear + np.arange(len(frame.shift))])
    count, lengths = len(rows) - len(frame.shift), np.bincount(frame.ball_of, minlength=len(frame.radii))
    places = np.arange(len(rows))
    places[count:] += frame.ball_of + 1  # each ball's radius comes before its rows
    signs = np.where(places < len(fixed) + len(tops), 1.0, -1.0)
    choice = sparse.csr_array((signs, (places, rows)), shape=(len(rows) + len(lengths), len(frame.lo)))
    # A vast ball is drawn in about the frame's centre too.
    shrink = np.minimum(1, FAR_FOR_CONES / np.maximum(frame.ball_slacks(np.zeros(len(frame.centre))), 1))
    balls = np.insert(frame.shift * shrink[frame.ball_of], np.cumsum(lengths) - lengths, frame.radii * shrink)
    limits = np.concatenate([(lo[fixed] + hi[fixed]) / 2, hi[tops], -lo[floors], balls])
    return choice, limits, [len(fixed), count - len(fixed), *(lengths + 1).tolist()]


def _checked(point: object, multipliers: object) -> Hint | None:
    hint = Hint(np.array(point, float), np.array(multipliers, float))
    return hint if np.isfinite(hint.point).all() and np.isfinite(hint.multipliers).all() else None


def simplex(matrix: sparse.csr_array, lo: Floats, hi: Floats) -> Solver:
    """HiGHS on lo <= matrix @ u <= hi, warm from one cost to the next."""
    import highspy

    highs, (height, width), status = highspy.Highs(), matrix.shape, highspy.HighsModelStatus
    options = {"output_flag": False, "presolve": "off", "small_matrix_value": 1e-12}
    options |= {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    # On a long chain the edge weights overflow, and HiGHS crashes.
    options |= {"simplex_dual_edge_weight_strategy": 0}
    for name, value in options.items():
        highs.setOptionValue(name, value)
    highs.addVars(width, np.full(width, -np.inf), np.full(width, np.inf))
    highs.addRows(height, lo, hi, matrix.nnz, matrix.indptr, matrix.indices, matrix.data)
    highs.setOptionValue("simplex_iteration_limit", 1000 + 50 * (height + width))
    columns = np.arange(width, dtype=np.int32)

    def solve(cost: Floats) -> Hint | None:
        highs.changeColsCost(width, columns, -cost)
        for strategy in (4, 1):  # primal, which suits a new cost; then dual, from cold
            highs.setOptionValue("simplex_strategy", strategy)
            highs.run()
            if highs.getModelStatus() == status.kOptimal:
                solution = highs.getSolution()
                return _checked(solution.col_value, np.negative(solution.row_dual))
            highs.clearSolver()
        return None

    return solve


def interior_point(matrix: sparse.csr_array, limits: Floats, sizes: list[int]) -> Solver:
    """Clarabel on a problem in the form that `_cones` gives."""
    import clarabel

    settings, width = clarabel.DefaultSettings(), matrix.shape[1]
    settings.verbose = settings.presolve_enable = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    settings.max_threads = 1
    cones = [clarabel.ZeroConeT(sizes[0]), clarabel.NonnegativeConeT(sizes[1])]
    cones += map(clarabel.SecondOrderConeT, sizes[2:])
    if not (np.isfinite(limits).all() and np.isfinite(matrix.data).all()):
        return lambda cost: None
    square, columns = sparse.csc_array((width, width)), matrix.tocsc()
    solver = clarabel.DefaultSolver(square, np.zeros(width), columns, limits, cones, settings)

    def solve(cost: Floats) -> Hint | None:
        solver.update(q=-cost)
        solution = solver.solve()
        return None if "Infeasible" in str(solution.status) else _checked(solution.x, solution.z)

    return solve
