"""What the two engines' reports share."""

import copy
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from uvar.errors import InputError
from uvar.inference.contradictions import Contradiction
from uvar.inference.estimates import Estimate
from uvar.inference.problem import Problem
from uvar.models.static import Static
from uvar.tape.evaluation import at_points
from uvar.tape.graph import Variable

if TYPE_CHECKING:
    from uvar.api.static.possible import StaticPosterior
    from uvar.api.static.probable import ProbableStatic

MAX_CONFLICTS = 5  # a report drops so many groups of readings, and then all that are left
_Either = TypeVar("_Either", "StaticPosterior", "ProbableStatic")


def consistent(posterior: _Either) -> tuple[_Either, list[Contradiction]]:
    """The posterior without the groups of readings that cannot hold together, and those groups."""
    conflicts = []
    while (conflict := posterior.conflict()) is not None:
        if not conflict.readings:
            raise InputError(f"{posterior._static.system.path or 'state'}: {conflict}")
        conflicts.append(conflict)
        dropped = conflict if len(conflicts) <= MAX_CONFLICTS else posterior._problem.readings
        posterior = posterior._without(dropped)
    return posterior, conflicts


def common(posterior: _Either, conflicts: list[Contradiction]) -> dict[str, Any]:
    """What a report has under either engine."""
    static: Static = posterior._static
    return {
        "rows": len({*static.rows} & {*posterior._problem.readings}),
        "unused": posterior.unused,
        "states": [name for name in posterior.names if name in static.system.states],
        "posterior": posterior,
        "conflicts": conflicts,
        "gave_up": len(conflicts) > MAX_CONFLICTS,
        "maps": [([static.system.names[k] for k in plan.axes], plan.rings) for plan in static.system.maps],
    }


def with_outputs(
    static: Static, problem: Problem, search: Callable[[Problem], Estimate | None]
) -> Estimate | None:
    """The search has only the states and the readings. Other outputs follow, and may be undefined."""
    system, read = static.system, {*problem.readings}
    core = problem.keeping(read)
    core.network = copy.copy(problem.network)
    core.network.nodes = {
        n: node for n, node in core.network.nodes.items() if n in system.states or n in read
    }
    if (found := search(core)) is not None:
        outputs = {name: value.slot for name, value in system.outputs.equations.items() if name not in read}
        states = {Variable("state", name): value for name, value in (problem.points | found).items()}
        values = at_points(static.tape, [*outputs.values()], states)
        found.update(zip(outputs, map(float, values), strict=True))
    return found


def midpoint(lo: float, hi: float) -> float:
    return lo / 2 + hi / 2 if math.isfinite(lo) and math.isfinite(hi) else min(max(0.0, lo), hi)
