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
from uvar.solvers.modes.newton import descend, spread
from uvar.solvers.modes.terms import Cost

_STARTS, _WORK = (12, 64), 5000  # the fewest and most searches, and searches times variables
_STEPS = 600  # for one set of searches
DEPTH = 25  # how much more a mode must cost to be of no account
_SCANNED, _TOPS = 16_000, 24  # points on all the axes through a peak, and searches from the best of those
_PROBED, _SHRUNK = 25, 7  # the steps in which a funnel shows, and the log of how far it narrows in those


class Peak(NamedTuple):
    z: Floats
    root: Floats  # of the covariance
    cost: float

    def holds(self, z: Floats) -> bool:
        return bool(np.linalg.norm(np.linalg.solve(self.root, z - self.z)) < 1)


def rows_of(observed: Observed, states: Mapping[str, int] | None = None) -> Rows | None:
    """None unless the posterior has a density in the rows' variables, given the `states` of finite nodes."""
    problem, chosen = observed.problem, {**(states or {}), **observed.problem.chosen}
    if any(name in problem.states and name not in chosen for n in observed.nodes for name in n.names):
        return None
    try:
        rows = Rows(joint := Joint(problem, observed.nodes, chosen, None, of_draws=True))
    except InputError:  # sampling may still manage
        return None
    is_dense = joint.variables and not (joint.steps or len(rows.equations.rows) or len(rows.means))
    return rows if is_dense and rows.constant < math.inf else None


@np.errstate(all="ignore")
def peaks_in(
    observed: Observed,
    starts: Sequence[Mapping[str, Any]],
    names: Sequence[str],
    kept: Ints,
    states: Mapping[str, int] | None,
) -> list[Peak]:
    """The peaks that are found from some starts and from seeded ones, in some items of some roots."""
    if (rows := rows_of(observed, states)) is None:
        return []
    joint, items = rows.joint, [item for name in names for item in rows.joint.items[name]]
    numbers = {slot: k for k, slot in enumerate(joint.variables)}
    places: Any = [numbers.get(joint.slots[item]) for k in kept if type(item := items[k]) is int]
    if None in places or len(places) < len(kept):  # they are tied
        return []
    if starts[1:] and _is_in_funnel(rows, started(rows, starts[0])):
        return []
    modes = _descents(rows, (started(rows, start) for start in starts))
    if starts[1:] and not _peaks(rows, modes):
        return []
    modes += _from_prior(rows, 0)
    if not starts[1:]:
        modes.append(best_mode(rows, starts[0], True, modes.append))
    if found := _peaks(rows, modes):
        found = _peaks(rows, [*modes, *_beside(rows, found[0])])
    return [peak._replace(z=peak.z[places], root=peak.root[places]) for peak in found]


def surveyed(rows: Rows) -> tuple[list[Peak], list[Mode | None]]:
    """The peaks, and where each search from the prior has ended."""
    if all(_is_in_funnel(rows, z) for z in drawn(rows.joint, {}, 2)):
        return [], []
    if not (found := _peaks(rows, ends := _from_prior(rows, _STARTS[0]))):
        return [], ends
    return _peaks(rows, [*ends, *_beside(rows, found[0])]), ends


def grid_of(rows: Rows) -> Floats:
    """[variable, value], all over the prior and in rising order."""
    count = min(max(_SCANNED // 2 // len(rows.joint.variables), 24), 1000)
    draws = drawn(rows.joint, {}, count)
    even = draws.min(axis=0) + np.outer(np.linspace(-0.4, 1.4, count), np.ptp(draws, axis=0))  # for the tails
    return np.sort(np.vstack([draws, even]).T)


def _is_in_funnel(rows: Rows, start: Floats) -> bool:
    """Does a scale shrink without end, as a hierarchy's can? Then each search is long and vain."""
    if not len(rows.logs):
        return False
    z, converged = descend(Cost(rows, 0.1), start, _PROBED)
    growth = (rows.values(z) - rows.values(start))[rows.logs].max()
    return not converged and growth > _SHRUNK and spread(rows, z) is None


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
    tops, _ = tops_along_axes(lambda z: rows.log_densities(z)[1], peak.z, grid_of(rows))
    return [*filter(None, _descents(rows, tops.T[:_TOPS]))]


def _peaks(rows: Rows, modes: Iterable[Mode | None]) -> list[Peak]:
    """The distinct ones that are high enough, highest first. None, if the highest has a flat direction."""
    found = list[Peak]()
    for z, cost, _ in sorted(filter(None, modes), key=lambda mode: mode.cost):
        if not any(cost > peak.cost + DEPTH or peak.holds(z) for peak in found):
            if (root := spread(rows, z)) is not None:
                found.append(Peak(z, root, cost))
            elif not found:
                break
    return found
