"""The point estimate of eq. 41: the least sum of the scales that make every set hold one point.

Each condition belongs to an owner, and is scaled about its centre by that owner's one scale.
With `within`, no scale may exceed 1. With `psi`, an owner costs psi(scale * level) / psi(level): eq. 45.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.solvers.convex.program import Program
from uvar.solvers.scaling import programs, regions
from uvar.solvers.scaling.costs import Costs
from uvar.solvers.scaling.gauges import Gauges
from uvar.solvers.scaling.local import Landscape
from uvar.solvers.scaling.sides import Sides
from uvar.tape.conditions import Region


class Scaled(NamedTuple):
    point: Floats  # the outputs
    scales: Floats  # by owner; 0 for one with nothing to scale
    cost: float
    is_global: bool


@np.errstate(all="ignore")
def of_program(
    program: Program,
    row_owners: Ints,
    ball_owners: Ints,
    levels: Floats,
    *,
    within: bool,
    psi: Callable[[Any], Any] | None = None,
) -> Scaled | None:
    """The estimate for a convex set with `len(levels)` owners, or None if no feasible point was found."""
    costs = Costs(levels, psi)
    gauges = Gauges(
        program, np.asarray(row_owners, np.int64), np.asarray(ball_owners, np.int64), len(levels), within
    )
    if (found := programs.estimate(gauges, costs)) is None:
        return None
    point, scales = program.outputs.matrix @ found.z + program.outputs.offset.value, gauges.scales(found.z)
    return Scaled(point, scales, float(costs.total(scales)), costs.convex and found.converged)


@np.errstate(all="ignore")
def of_region(
    region: Region,
    levels: Floats,
    *,
    within: bool,
    psi: Callable[[Any], Any] | None = None,
    starts: Floats | None = None,
) -> Scaled | None:
    """The estimate where owner k has `region.conditions[k]`, or None if no feasible point was found.

    `starts` are guesses at the outputs, [guess, output], with NaN for no guess. The answer is then the best
    optimum near one of them, and other places are searched only if none leads to a feasible point.
    """
    landscape = Landscape(Sides(region), Costs(levels, psi), within)
    guesses = np.empty((0, 0)) if starts is None else np.atleast_2d(np.asarray(starts, dtype=float))
    found, is_global = regions.search(landscape, guesses[np.isfinite(guesses).any(axis=1)])
    return None if found is None else Scaled(landscape.outputs(found.z), found.scales, found.cost, is_global)
