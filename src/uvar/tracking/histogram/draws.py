"""Sum over a mechanism's draws, with no sampling."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.tape.densities import Density
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Variable
from uvar.tape.laws import NORMAL, UNIFORM, Choice, Law, Mechanism
from uvar.tape.runner import Routines, evaluate

MAX_VARIANTS = 1024
_NODES = 64  # in all, for the draws that a density leaves over


def variants(mechanism: Mechanism) -> list[tuple[Expr, Mechanism]]:
    """The mechanism for each outcome of its draws from lists, with that outcome's probability."""
    tape, laws = mechanism.tape, mechanism.laws
    listed = {slot: laws[slot] for slot in mechanism.draws() if isinstance(laws[slot].family, Choice)}
    if math.prod(len(law.family.values) for law in listed.values()) > MAX_VARIANTS:
        raise InputError(f"its finite draws have over {MAX_VARIANTS:,} outcomes; use the particle engine")
    options = [
        [*zip(law.family.values, [Expr(tape, p) for p in law.parameters] or law.family.weights, strict=True)]
        for law in listed.values()
    ]
    found = []
    for chosen in itertools.product(*options):
        fixed = {slot: lift(tape, value).slot for slot, (value, _) in zip(listed, chosen, strict=True)}
        weight = math.prod((p for _, p in chosen), start=lift(tape, 1))
        values = tuple(tape.substitute(slot, fixed) for slot in mechanism.values)
        own = {
            slot: Law(laws[slot].family, tuple(tape.substitute(p, fixed) for p in laws[slot].parameters))
            for slot in mechanism.draws()
        }
        variant = dataclasses.replace(mechanism, values=values, laws=own)
        found.append((weight.at(tape.substitute(weight.slot, fixed)), variant))
    return found


def mixture(mechanism: Mechanism, slots: list[int], each: int, smooth: bool) -> tuple[Floats, Floats, Floats]:
    """Some draws as one mixture of Gaussians: its weights, and its [draw, part] means and sigmas.

    Each draw has so many parts. If they are `smooth` they overlap, and otherwise only their means count.
    """
    parts = []
    for law in map(mechanism.laws.__getitem__, slots):
        if mechanism.tape.variables(law.parameters):
            raise InputError("a sum of noises needs laws with fixed parameters; leave one noise in it")
        parts.append(
            _parts(law.family, [*map(float, at_points(mechanism.tape, law.parameters, {}))], each, smooth)
        )
    chosen = np.array([*itertools.product(*(range(part.shape[1]) for part in parts))], dtype=int).T
    table = np.array([part[:, k] for part, k in zip(parts, chosen, strict=True)]).reshape(
        -1, 3, chosen.shape[1]
    )
    return table[:, 0].prod(axis=0), table[:, 1], table[:, 2]


def _parts(family: Any, parameters: list[float], count: int, smooth: bool) -> Floats:
    """[weight, mean or sigma; part]. The mixture keeps the law's mean and variance."""
    if family == NORMAL and smooth:
        return np.array([[1.0], [0.0], [1.0]])
    if family == UNIFORM:
        (lo, hi), places = parameters, np.arange(count) - (count - 1) / 2
        sigma = 0.6 * smooth
        scale = (hi - lo) / math.sqrt(12 * (places.var() + sigma**2)) if smooth else (hi - lo) / count
        return np.array(
            [np.full(count, 1 / count), lo / 2 + hi / 2 + scale * places, np.full(count, scale * sigma)]
        )
    from scipy.special import ndtr

    # A normal score is a coarse one plus a fine one, and the law's quantiles carry each part across.
    (coarse, weights), (fine, shares) = hermite(min(count, 100)), hermite(15)
    blur = smooth / (1 + (len(coarse) - 1) / 3)
    z = math.sqrt(1 - blur) * coarse[:, None] + math.sqrt(blur) * fine
    if family != NORMAL:
        tails = ndtr(-np.minimum(abs(z), 7.5))
        z = np.where(z < 0, family.ppf(tails, *parameters), family.isf(tails, *parameters))
    means = z @ shares
    return np.array([weights, means, np.sqrt((z - means[:, None]) ** 2 @ shares)])


@functools.cache
def hermite(count: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


class Likelihood:
    """A density at points. Where draws remain in it, the mean over them is by quadrature, and not exact."""

    def __init__(self, density: Density) -> None:
        self._density, self._slots, mechanism = density, density.slots, density.mechanism
        left = mechanism.draws(self._slots)
        self.is_exact = not left
        weights, nodes, _ = mixture(mechanism, left, max(round(_NODES ** (1 / max(len(left), 1))), 3), False)
        draws = [mechanism.tape.nodes[slot].data for slot in left]
        self._nodes = [
            (math.log(w), dict(zip(draws, x, strict=True))) for w, x in zip(weights, nodes.T, strict=True)
        ]

    def compiled(self, known: Sequence[int], states: Sequence[int]) -> Callable[[Floats, Floats], Floats]:
        """As `logs`, from one row of known values and [state, ...] points. It is quicker for many."""
        routines = Routines(tape := self._density.mechanism.tape)
        routines.add(self._slots, [*known, *map(tape.variable, self._nodes[0][1])], states)
        runner = routines.finish()

        def logs(row: Floats, points: Floats) -> Floats:
            flat = points.reshape(len(points), -1)
            found = self._mean(lambda draws: [*evaluate(runner, 0, [*row, *draws.values()], flat)])
            return found.reshape(points.shape[1:])

        return logs

    def logs(self, values: Mapping[Variable, Any]) -> Floats:
        tape = self._density.mechanism.tape
        return self._mean(lambda draws: at_points(tape, self._slots, {**values, **draws}))

    def _mean(self, slots: Callable[[dict[Variable, float]], list[Floats]]) -> Floats:
        with np.errstate(all="ignore"):
            terms = (weight + self._density.total(slots(draws)) for weight, draws in self._nodes)
            return functools.reduce(np.logaddexp, terms)
