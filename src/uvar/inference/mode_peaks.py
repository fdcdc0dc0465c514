"""The modes of a network whose unknowns are all continuous, each with the Gaussian of its curvature."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.errors import InputError
from uvar.inference.mode_joint import Joint
from uvar.inference.mode_rows import Rows
from uvar.inference.mode_starts import FAR, best_mode, drawn, started
from uvar.inference.observed import Observed
from uvar.solvers.modes.axes import tops_along_axes
from uvar.solvers.modes.barrier import Mode, mode_from
from uvar.solvers.modes.newton import spread

_STARTS, _WORK = (12, 64), 5000  # the fewest and most searches, and searches times variables
_STEPS = 1500  # for one set of searches
_DEPTH = 25  # how much more a mode must cost to be of no account
_SCANNED, _TOPS = 16_000, 24  # points on all the axes through a peak, and searches from the best of those
_CELLS = 2**18  # of rows times points, in one block


class Peak(NamedTuple):
    z: Floats
    root: Floats  # of the covariance
    cost: float

    def holds(self, z: Floats) -> bool:
        return bool(np.linalg.norm(np.linalg.solve(self.root, z - self.z)) < 1)


def rows_of(observed: Observed) -> Rows | None:
    """None unless the posterior has a density in the rows' variables."""
    problem = observed.problem
    if any(name in problem.states and name not in problem.chosen for n in observed.nodes for name in n.names):
        return None
    try:
        rows = Rows(joint := Joint(problem, observed.nodes, problem.chosen, None, of_draws=True))
    except InputError:  # sampling may still manage
        return None
    is_dense = joint.variables and not (joint.steps or len(rows.equations.rows) or len(rows.means))
    return rows if is_dense and rows.constant < math.inf else None


@np.errstate(all="ignore")
def peaks_in(
    observed: Observed, starts: Sequence[Mapping[str, Any]], names: Sequence[str], kept: Ints
) -> list[Peak]:
    """The peaks that are found from some starts and from seeded ones, in some items of some roots."""
    if (rows := rows_of(observed)) is None:
        return []
    joint, items = rows.joint, [item for name in names for item in rows.joint.items[name]]
    numbers = {slot: k for k, slot in enumerate(joint.variables)}
    places: Any = [numbers.get(joint.slots[item]) for k in kept if type(item := items[k]) is int]
    if None in places or len(places) < len(kept):  # they are tied
        return []
    modes = _descents(rows, (started(rows, start) for start in starts[1:]))
    if modes and not any(mode and mode.converged for mode in modes):
        return []
    modes += _from_prior(rows, 0)
    modes.append(best_mode(rows, starts[0], True, modes.append))
    if found := _peaks(rows, modes):
        found = _peaks(rows, [*modes, *_beside(rows, found[0])])
    return [peak._replace(z=peak.z[places], root=peak.root[places]) for peak in found]


def only_peak(rows: Rows) -> Peak | None:
    """The highest, if most searches from the prior end there, and all that end elsewhere are far lower."""
    if not (found := _peaks(rows, tried := _from_prior(rows, _STARTS[0]))):
        return None
    modes = [*filter(None, tried)]
    costs = [mode.cost for mode in modes if not found[0].holds(mode.z)]
    if len(modes) - len(costs) <= len(tried) / 2:
        return None
    costs += [mode.cost for mode in _beside(rows, found[0]) if not found[0].holds(mode.z)]
    return found[0] if min(costs, default=math.inf) > found[0].cost + _DEPTH else None


def _descents(rows: Rows, starts: Iterable[Floats], least: int = 3) -> list[Mode | None]:
    """From the first few starts, and from more while steps are left. A hierarchy's funnel takes many."""
    modes, end = list[Mode | None](), rows.linearised + _STEPS
    for z in starts:
        if len(modes) >= least and rows.linearised > end:
            break
        modes.append(mode_from(rows, z, FAR))
    return modes


def _from_prior(rows: Rows, least: int) -> list[Mode | None]:
    count = int(np.clip(_WORK // len(rows.joint.variables), *_STARTS))
    return _descents(rows, drawn(rows.joint, {}, count), least)


def _beside(rows: Rows, peak: Peak) -> list[Mode]:
    """The modes that are reached from the other tops on a peak's axes."""
    draws = drawn(rows.joint, {}, count := min(max(_SCANNED // 2 // len(peak.z), 24), 1000))
    even = draws.min(axis=0) + np.outer(np.linspace(-0.4, 1.4, count), np.ptp(draws, axis=0))  # for the tails
    grid = np.sort(np.vstack([draws, even]).T)
    tops, _ = tops_along_axes(lambda z: rows.log_densities(z)[1], peak.z, grid, _CELLS // rows.count + 16)
    return [*filter(None, _descents(rows, tops.T[:_TOPS]))]


def _peaks(rows: Rows, modes: Iterable[Mode | None]) -> list[Peak]:
    """The distinct ones that are high enough, highest first. None, if the highest has a flat direction."""
    found = list[Peak]()
    for z, cost, _ in sorted(filter(None, modes), key=lambda mode: mode.cost):
        if not any(cost > peak.cost + _DEPTH or peak.holds(z) for peak in found):
            if (root := spread(rows, z)) is not None:
                found.append(Peak(z, root, cost))
            elif not found:
                break
    return found
