"""The point estimate of a convex program."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from uvar.compiled import Floats
from uvar.solvers.scaling import conic, linear
from uvar.solvers.scaling.costs import Costs
from uvar.solvers.scaling.descent import Descent
from uvar.solvers.scaling.gauges import Gauges
from uvar.solvers.scaling.units import EQUATION, HARD, TOLERANCE

_MARGIN = 5e-10  # of a row's reach: how far inside its limit the answer is put


class Solution(NamedTuple):
    z: Floats
    converged: bool


def estimate(gauges: Gauges, costs: Costs) -> Solution | None:
    """The best variables. Limits are drawn in, to land surely inside; a flat set then needs them let out."""
    margins = _MARGIN * gauges.reach
    first = _solved(gauges, costs, margins)
    noise = gauges.noise(first.z if first else conic.origin(gauges))
    loose = TOLERANCE * gauges.reach + 3 * noise
    strict = np.where(gauges.all_owners == EQUATION, loose, -noise)

    def meeting(found: Solution | None, allowed: Floats) -> Solution | None:
        return found if found and (gauges.excess(found.z) <= allowed).all() else None

    return (
        meeting(first, strict)
        or (first and meeting(_solved(gauges, costs, 8 * margins + 2 * noise), strict))
        or meeting(_solved(gauges, costs, 0 * margins), loose)
        or meeting(_solved(gauges, costs, -noise - margins / 4), loose)
        or meeting(first, loose)
    )


def _solved(gauges: Gauges, costs: Costs, margins: Floats) -> Solution | None:
    if not gauges.program.variables or not len(margins):
        return Solution(np.zeros(gauges.program.variables), True)
    owners = gauges.all_owners
    margins = np.where((owners == HARD) | ((owners >= 0) & gauges.within), margins, 0)
    z, solved = conic.solve(gauges, margins) if (z := linear.solve(gauges, margins)) is None else (z, True)
    if z is None and gauges.within:
        return None
    if z is not None and solved and costs.linear and not len(gauges.ball_owners):
        return Solution(z, True)
    # A conic solver finds a point on a curved surface to half the digits, and takes vast scales for infinite.
    z, solved = conic.origin(gauges) if z is None else z, solved and costs.linear
    rows = _Shifted(gauges, margins, z)
    descent = Descent(rows, rows.owners, costs, 0 * z, gauges.units, 1e-6 if solved else None)
    *_, step = descent.path()
    allowed = np.maximum(gauges.excess(z), 0) + TOLERANCE * gauges.reach + gauges.noise(z)
    if (gauges.excess(z + step) <= allowed).all() and (descent.converged or not solved):
        return Solution(z + step, descent.converged)
    return Solution(z, solved)


class _Shifted:
    """The rows as functions of a step from an origin, and after them those that cap a scale."""

    def __init__(self, gauges: Gauges, margins: Floats, origin: Floats) -> None:
        self._gauges, self._radii = gauges, gauges.radii(origin)
        owners = gauges.all_owners
        caps = np.flatnonzero((owners >= 0) & gauges.within)
        self._order = np.concatenate([np.arange(len(owners)), caps])
        self.owners = np.concatenate([owners, np.full(len(caps), HARD)])
        linear = np.concatenate([gauges.matrix @ origin - gauges.limits, 0.0 * gauges.ball_owners])
        self._constants = np.concatenate([linear + margins * (owners < 0), (linear + margins - 1)[caps]])

    def values(self, z: Floats, blur: float) -> Floats:
        gauges = self._gauges
        squares = gauges.by_ball((gauges.program.balls.matrix @ z + self._radii) ** 2)
        return np.asarray(np.concatenate([gauges.matrix @ z, squares])[self._order] + self._constants)

    def slopes(self, z: Floats, blur: float) -> tuple[sparse.csr_array, Callable[[Floats], sparse.csr_array]]:
        gauges, balls = self._gauges, self._gauges.program.balls.matrix
        radii = balls @ z + self._radii
        sums = (2 * radii, np.arange(len(radii)), gauges.program.ball_starts)
        tangents = sparse.csr_array(sums, shape=(len(gauges.ball_owners), len(radii))) @ balls

        def hessian(weights: Floats) -> sparse.csr_array:
            own = np.bincount(self._order, weights)[len(gauges.owners) :]
            return (balls.T * (2 * own[gauges.ball_of_row])) @ balls

        return sparse.vstack([gauges.matrix, tangents], "csr")[self._order], hessian
