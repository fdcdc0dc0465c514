"""A mechanism made ready for sampling: once for all the nodes that differ only in their numbers."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.tape.conditions import fresh
from uvar.tape.densities import density
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Tape
from uvar.tape.laws import NORMAL, UNIFORM, Choice, Law, Mechanism
from uvar.tape.runner import Routines, Runner, fill

FAR = 1e30  # the miss of a reading that is impossible, where no distance says by how much
_MAX_VARIANTS = 16
_GROUP = 16  # draws whose rows are added up in one call


class Outline:
    """A mechanism's `numbers`, and a `key` for all else about it."""

    def __init__(self, mechanism: Mechanism) -> None:
        self.mechanism, self.draws = mechanism, mechanism.draws()
        laws, nodes = [mechanism.laws[slot] for slot in self.draws], mechanism.tape.nodes
        roots = [*mechanism.values, *(slot for law in laws for slot in law.parameters)]
        self.slots = [*dict.fromkeys([*mechanism.arguments, *mechanism.tape.ancestors(roots)])]
        place = {slot: k for k, slot in enumerate(self.slots)}.__getitem__
        self.constants = [slot for slot in self.slots if nodes[slot].op == "number"]
        self.numbers = tuple(nodes[slot].data.value for slot in self.constants)
        self.key = (
            tuple(
                (op, *map(place, args), data if args else 0)
                for op, args, data in map(nodes.__getitem__, self.slots)
            ),
            tuple((law.kind, len(law.parameters)) for law in laws),
            tuple(map(place, roots)),
            mechanism.angles,
        )

    def variants(self, varying: Collection[int], places: Sequence[int]) -> list["Formula"]:
        """Where all values are read, a choice among a few options is summed over, not drawn."""
        laws = self.mechanism.laws
        options = {s: laws[s].family.values for s in self.draws if isinstance(laws[s].family, Choice)}
        if len(places) < len(self.mechanism.values) or math.prod(map(len, options.values())) > _MAX_VARIANTS:
            options = {}
        picks = itertools.product(*(range(len(own)) for own in options.values()))
        return [Formula(self._copy(varying, dict(zip(options, pick, strict=True))), places) for pick in picks]

    def _copy(self, varying: Collection[int], picked: Mapping[int, int]) -> Mechanism:
        """The `varying` numbers become more arguments, and the chance of the options one more value."""
        old, tape, new = self.mechanism, Tape(), dict[int, int]()
        opened = dict.fromkeys(self.constants[k] for k in varying)
        for slot in self.slots:
            op, args, data = old.tape.nodes[slot]
            inputs = [new[arg] for arg in args]
            if slot in picked:
                new[slot] = tape.number(old.laws[slot].family.values[picked[slot]])
            elif op == "variable" or slot in opened:
                new[slot] = fresh(tape)
            elif op == "where" and not tape.variables(inputs[:1]):
                new[slot] = inputs[1 if at_points(tape, inputs[:1], {})[0] > 0 else 2]
            else:
                new[slot] = tape.apply(op, *inputs, data=data)
        laws = {s: Law(old.laws[s].family, tuple(new[p] for p in old.laws[s].parameters)) for s in self.draws}
        chance = lift(tape, 1)
        for slot, k in picked.items():
            law = laws.pop(slot)
            chance *= Expr(tape, law.parameters[k]) if law.parameters else law.family.weights[k]
        values, arguments = (
            tuple(new[s] for s in group) for group in (old.values, [*old.arguments, *opened])
        )
        return Mechanism(tape, (*values, chance.slot), arguments, {new[s]: laws[s] for s in laws}, old.angles)


class Formula:
    """The likelihood of the values at some `places`, and draws of all the values given those.

    `order` counts the readings that have a density. Those that have no noise depend on the `bare` arguments.
    """

    def __init__(self, mechanism: Mechanism, places: Sequence[int]) -> None:
        self.mechanism, tape, values = mechanism, mechanism.tape, mechanism.values
        readings = {k: fresh(tape) for k in places}
        self._inputs = [*mechanism.arguments, *readings.values()]
        self._density = found = density(mechanism, readings)
        self.order, self._slots = found.order, found.slots
        wanted = values[-1:] if len(places) == len(values) - 1 else values
        self._roots = [*self._slots, found.outside, *found.given(wanted)]
        self.draws = mechanism.draws(self._roots)
        self.is_plain = not (self.draws or found.others)  # its log-likelihood is one formula
        self._runner: Runner | None = None
        used = mechanism.leaves(values[k] for k in places if not mechanism.draws([values[k]]))
        self.bare = [k for k, slot in enumerate(mechanism.arguments) if slot in used]

    def run(self, inputs: Sequence[Any], normals: Floats, rng: np.random.Generator) -> list[Any]:
        """From the arguments and then the readings: the log-likelihood, the miss, and any unread values."""
        tape, known = self.mechanism.tape, dict[Any, Any]()
        known.update(zip((tape.nodes[slot].data for slot in self._inputs), inputs, strict=True))
        for slot, z in zip(self.draws, normals, strict=False):
            law = self.mechanism.laws[slot]
            known[tape.nodes[slot].data] = _drawn(law, at_points(tape, law.parameters, known), z, rng)
        found = at_points(tape, self._roots, known)
        outside, *values, chance = found[len(self._slots) :]
        logs = self._density.total(found) + np.log(chance)
        for value in values:
            logs = np.where(np.isfinite(value), logs, -np.inf)
        return [*_judged(logs, outside), *values]

    def summed(self, inputs: Sequence[Floats], count: int) -> tuple[Floats, Any]:
        """As `run`, for so many draws and in total over the rows, if it `is_plain`."""
        is_row = np.array([own.ndim == 2 for own in inputs])
        is_soft = self.mechanism.tape.exact(self._density.outside) == 0
        roots = [self._density.formula] + [self._density.outside] * (not is_soft)
        if self._runner is None:
            routines, slots = Routines(self.mechanism.tape), np.array(self._inputs)
            routines.add(roots, slots[~is_row].tolist(), slots[is_row].tolist())
            self._runner = routines.finish()
        columns = np.array([own.ravel() for own in inputs if own.ndim == 2])
        draws = np.reshape([own for own in inputs if own.ndim == 1], (-1, count)).T.copy()
        out, totals = np.empty((_GROUP, len(roots), columns.shape[1])), np.zeros((count, 2))
        for start in range(0, count, _GROUP):
            for draw, own in zip(group := draws[start : start + _GROUP], out, strict=False):
                fill(self._runner, 0, draw, columns, own, columns.shape[1])
            totals[start : start + _GROUP, : len(roots)] = out[: len(group)].sum(axis=2)
        return _judged(*totals.T)


def _judged(logs: Floats, outside: Floats) -> tuple[Floats, Any]:
    """Log-likelihoods that are never NaN, and the misses."""
    if (logs == np.inf).any():
        raise InputError("its density is infinite at the reading; give a small Box as the evidence")
    if (is_possible := logs > -np.inf).all():
        return logs, 0.0
    misses = np.where(is_possible, 0, np.where((outside > 0) & (outside < FAR), outside, FAR))
    return np.where(is_possible, logs, -np.inf), misses


def _drawn(law: Law, parameters: list[Floats], z: Floats, rng: np.random.Generator) -> Any:
    """The quantile of a law that matches a standard normal's."""
    from scipy.special import ndtr

    if (family := law.family) == NORMAL:
        return z
    if family == UNIFORM:
        lo, hi = parameters
        if np.isinf(lo).any() or np.isinf(hi).any():
            raise InputError(
                "an unbounded Box can be sampled only as a whole root with readings below it; "
                "give it bounds or use a wide Gaussian, or ask for point_estimate()"
            )
        step = (hi - lo) * ndtr(-abs(z))
        return np.where(lo <= hi, np.where(z < 0, lo + step, hi - step), np.nan)
    if isinstance(family, Choice):
        if family.weights is not None:
            return np.array(family.values, dtype=float)[
                np.searchsorted(family.weights.cumsum()[:-1], ndtr(z))
            ]
        totals = np.cumsum(np.broadcast_arrays(*parameters, z)[:-1], axis=0)
        picked = np.array(family.values, dtype=float)[(totals[:-1] <= ndtr(z)).sum(axis=0)]
        return np.where(abs(totals[-1] - 1) < 1e-6, picked, np.nan)
    z, *given = np.broadcast_arrays(z, *parameters)
    if type(family)._ppf.__module__.endswith("infrastructure"):  # it would search for each quantile
        return law.sample([p.ravel() for p in given], z.size, rng).reshape(z.shape)
    found, far = family.ppf(ndtr(z), *given), z > 4
    found[far] = family.isf(ndtr(-z[far]), *(p[far] for p in given))
    return found
