"""Where the search for a mode starts, and the best that it finds from there."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.inference.mode_corners import polished
from uvar.inference.mode_joint import Joint
from uvar.inference.mode_rows import Rows
from uvar.solvers.modes.barrier import Mode, mode_from, sigmas
from uvar.solvers.modes.terms import Cost
from uvar.tape.evaluation import at_points
from uvar.tape.laws import NORMAL, UNIFORM, Choice, Law

_SAMPLES, _STARTS = 256, 8
_WORK = 2_000_000  # rows times samples
_DECADES = 6  # on each side of 1, over which a flat law is sampled
_SCANNED, _SIZES = 20, np.outer([1, -1], 10.0 ** np.arange(-20, 21)).ravel()
FAR = 1e300  # a bar that any point passes, which keeps a search short


@np.errstate(all="ignore")
def best_mode(
    rows: Rows, guesses: Mapping[str, Any], is_thorough: bool, note: Callable[[Mode], Any] = bool
) -> Mode | None:
    """From the guesses, and from seeded starts too if those lead nowhere or the search is to be thorough.

    `note` is shown each mode on the way.
    """
    if not rows.constant < math.inf:
        return None
    joint, size = rows.joint, len(rows.joint.variables)
    start = started(rows, guesses)
    best = _stepped(rows, mode_from(rows, start, FAR if is_thorough else math.inf))
    if best:
        note(best)
    if not size or (best and best.converged and rows.is_convex):
        return best

    def tried(z: Floats) -> Mode | None:
        found = _stepped(rows, mode_from(rows, z, best.cost if best and not joint.steps else FAR))
        if found:
            note(found)
        return found if found and (best is None or beats(found.cost, best.cost)) else best

    count = max(16, min(_SAMPLES, _WORK // rows.count))
    if is_thorough or best is None:
        for z in _varied(rows, drawn(joint, {}, count), _STARTS if size <= 50 else 2):
            best = tried(z)
        for _ in range(0 if joint.steps or len(rows.equations.rows) or size > _SCANNED else 3):
            if best is None or (better := _scanned(rows, best)) is None:
                break
            best = tried(better)
    elif (still := (best.z == start) & [k not in joint.steps for k in range(size)]).any():
        # Symmetry may hold the search on a ridge.
        best = tried(best.z + 1e-3 * still * np.cos(np.arange(size)) * sigmas(rows, best.z))
    if best and not best.converged and is_thorough:
        best = mode_from(rows, best.z) or best
    return polished(rows, best) if best and not best.converged else best


def started(rows: Rows, guesses: Mapping[str, Any]) -> Floats:
    """A guess at a value that follows from others moves those, by Gauss-Newton steps."""
    joint, wanted = rows.joint, dict[int, float]()
    for name in guesses.keys() & joint.items.keys():
        pairs = zip(joint.items[name], np.ravel(guesses[name]).tolist(), strict=True)
        wanted |= {item: value for item, value in pairs if type(item) is int and math.isfinite(value)}
    places = {slot: k for k, slot in enumerate(joint.variables)}
    given = {places[joint.slots[k]]: value for k, value in wanted.items() if joint.slots[k] in places}
    z, free = drawn(joint, given, 1)[0], [k for k in places.values() if k not in given]
    derived = [k for k in wanted if joint.slots[k] not in places]
    for _ in range(8 if derived and len(free) else 0):
        from scipy.sparse.linalg import lsqr

        misses = np.nan_to_num([wanted[k] for k in derived] - rows.items(z)[derived])
        z[free] += lsqr(rows.jacobian(z)[derived][:, free], misses)[0]
    return np.asarray(z)


def beats(cost: float, other: float) -> bool:
    """Rounding never settles a tie."""
    return cost < other - 1e-9 * abs(cost)


def _scanned(rows: Rows, best: Mode) -> Floats | None:
    """A better point, with one variable of quite another size. Far from its own size, it has no slope."""
    found, least = None, best.cost
    for k, value in itertools.product(range(len(best.z)), _SIZES):
        z = np.where(np.arange(len(best.z)) == k, value, best.z)
        cost = Cost(rows).terms(rows.values(z)).sum()
        # At a huge angle, rounding alone may seem to fit.
        if beats(cost, least) and not 0 < sigmas(rows, z)[k] < 1e-10 * abs(value):
            found, least = z, cost
    return found


def _stepped(rows: Rows, best: Mode | None) -> Mode | None:
    """Move each variable that can only jump, for as long as that pays."""
    before = None
    while best is not None and best is not before:
        before = best
        for k, law in rows.joint.steps.items():
            is_listed = isinstance(law.family, Choice)
            for move in law.family.values if is_listed else (1, -1):
                for stride in 2.0 ** np.arange(1 if is_listed else 60):
                    z = best.z.copy()
                    z[k] = move if is_listed else z[k] + move * stride
                    if (found := mode_from(rows, z, best.cost)) is None or not beats(found.cost, best.cost):
                        break
                    best = found
    return best


def drawn(joint: Joint, given: Mapping[int, float], n: int) -> Floats:
    """Draws of the variables, parents first. A single one has every noise in its middle."""
    if len(given) == len(joint.variables):
        return np.tile([given[k] for k in range(len(given))], (n, 1))
    rng, found = np.random.default_rng(0), dict[Any, Any]()
    names = [joint.tape.nodes[slot].data for slot in joint.variables]
    for mechanism, arguments, variables in joint.sources:
        tape, roots = mechanism.tape, [*variables.values()]
        if not variables.keys() <= given.keys():
            values = dict[Any, Any]()
            for slot in mechanism.leaves(roots):
                if slot in mechanism.laws:
                    law = mechanism.laws[slot]
                    value = _draws(law, at_points(tape, law.parameters, values), n, rng)
                elif type(value := arguments[slot]) is int:
                    value = _item(joint, value, found)
                values[tape.nodes[slot].data] = value
            found.update(zip((names[k] for k in variables), at_points(tape, roots, values), strict=True))
        found.update({names[k]: given[k] for k in variables if k in given})
    return np.array([np.broadcast_to(found[name], n) for name in names]).reshape(-1, n).T


def _item(joint: Joint, place: int, found: dict[Any, Any]) -> Any:
    return at_points(joint.tape, [joint.slots[place]], found)[0]


def _draws(law: Law, parameters: list[Floats], n: int, rng: np.random.Generator) -> Any:
    """A vague law says nothing of the size of its value, so half of the draws are spread over many sizes."""
    if isinstance(law.family, Choice):
        return law.sample(parameters, n, rng)
    if law.family not in (NORMAL, UNIFORM):
        return law.family.ppf(rng.uniform(0.001, 0.999, n) if n > 1 else 0.5, *parameters)
    shrunk = np.where(rng.random(n) < 0.5, 1, 10 ** rng.uniform(-2 * _DECADES, 0, n))
    if law.family == NORMAL:
        return rng.standard_normal(n) * shrunk if n > 1 else 0.0
    lo, hi = parameters
    size: Any = 1.0
    if n > 1:
        size = 10 ** (_DECADES * rng.uniform(-1, 1, n) * rng.random(n))
    sign = np.where(lo >= 0, 1, np.where(hi <= 0, -1, rng.choice([-1, 1, 1], n) if n > 1 else 1))
    near = np.clip(0, lo, hi) + sign * size
    wide = lo + (hi - lo) * (rng.random(n) if n > 1 else 0.5)
    return np.where(np.isfinite(wide) & ((shrunk == 1) | (n == 1) | (near <= lo) | (near >= hi)), wide, near)


def _varied(rows: Rows, samples: Floats, count: int) -> list[Floats]:
    """The best samples that are not near a better one. Those beyond a wall rank after the others."""
    cost, scores = Cost(rows), []
    for z in samples:
        terms = cost.terms(values := rows.values(z))
        is_defined = np.isfinite(values).all()
        scores.append((not is_defined, np.sum(~np.isfinite(terms)), terms[np.isfinite(terms)].sum()))
    left, chosen = samples[sorted(range(len(samples)), key=scores.__getitem__)], list[Floats]()
    apart = 0.2 * np.subtract(*np.quantile(np.nan_to_num(samples), [0.75, 0.25], axis=0))
    while len(left) and len(chosen) < count:
        chosen.append(left[0])
        left = left[(np.abs(left - left[0]) > apart).any(axis=1)]
    return chosen
