"""The density of a mechanism's values at given readings, as more formulas on its tape."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.tape.calculus import derivative
from uvar.tape.expr import Expr, lift, where
from uvar.tape.laws import NORMAL, UNIFORM, Law, Mechanism
from uvar.tape.structure import nonlinear_in, signed_sum, signed_terms

# For an operation's result `z` and its other argument `b`: the first argument, and then the second.
_INVERSES: dict[str, Any] = {
    "neg": [lambda z, _: -z],
    "add": [lambda z, b: z - b] * 2,
    "sub": [lambda z, b: z + b, lambda z, b: b - z],
    "mul": [lambda z, b: z / b] * 2,
    "div": [lambda z, b: z * b, lambda z, b: b / z],
    "exp": [lambda z, _: z.apply("log")],
    "log": [lambda z, _: z.apply("exp")],
    "sqrt": [lambda z, _: z.apply("sqrt") ** 4],
}


@dataclasses.dataclass(frozen=True)
class Density:
    """The log-density is `rest`, less half the squares of the `residuals`, plus a term for each of `others`.

    Those are laws that formulas cannot express, each with the slot to evaluate it at. NaN stands for a
    density of zero. Where draws remain in these slots, the density is the mean over them. `order` counts
    the readings that have a density, as against a probability. `outside` says by how many of their
    widths the readings miss uniform noises.
    """

    mechanism: Mechanism
    rest: int
    residuals: tuple[int, ...]
    others: tuple[tuple[Law, int], ...]
    order: int
    outside: int
    solved: Mapping[int, int]  # the draws that the readings fix
    basis: Sequence[tuple[Mapping[int, Expr], Expr]]  # directions of normal draws, with their readings

    def given(self, slots: Iterable[int]) -> list[int]:
        """Formulas of fresh draws, which are distributed as some slots are once the readings are known."""
        tape, moved = self.mechanism.tape, dict[int, Expr]()
        for unit, whitened in self.basis:
            step = whitened - sum(weight * weight.at(slot) for slot, weight in unit.items())
            moved |= {slot: moved.get(slot, step.at(slot)) + weight * step for slot, weight in unit.items()}
        draws = {**self.solved, **{slot: value.slot for slot, value in moved.items()}}
        return [tape.substitute(slot, draws) for slot in slots]

    @property
    def formula(self) -> int:
        """All of the log-density but the `others`."""
        rest = Expr(self.mechanism.tape, self.rest)
        return (rest - 0.5 * sum((rest.at(slot) ** 2 for slot in self.residuals), lift(rest.tape, 0))).slot

    @property
    def slots(self) -> list[int]:
        """What `total` needs."""
        return [self.formula, *(slot for law, at in self.others for slot in (at, *law.parameters))]

    def total(self, values: list[Floats]) -> Floats:
        """The log-density, from the values of `slots`."""
        rest = iter(values)
        found = next(rest)
        for law, _ in self.others:
            found = found + law.log_density(next(rest), [next(rest) for _ in law.parameters])
        return np.where(np.isnan(found), -np.inf, found)


def density(mechanism: Mechanism, readings: Mapping[int, int]) -> Density:
    """`readings` has a slot for each value that was read, by its place. The other values are summed out."""
    tape, laws = mechanism.tape, mechanism.laws
    zero = lift(tape, 0)
    fixed = {s: laws[s].parameters[0] for s in mechanism.draws() if laws[s].is_constant}
    values, angles = {k: zero.at(tape.substitute(mechanism.values[k], fixed)) for k in readings}, set[int]()
    for k, value in values.items():
        if k in mechanism.angles or tape.nodes[value.slot].op == "wrap":
            values[k] = signed_sum(signed_terms(value), zero)
            angles.add(k)
    roots = [value.slot for value in values.values()]
    draws = mechanism.draws(roots)
    taken = {*mechanism.draws(p for slot in draws for p in laws[slot].parameters)}
    normals = [slot for slot in draws if laws[slot].family == NORMAL and slot not in taken]
    linear = {*normals} - nonlinear_in(tape, roots, normals, branches=True)
    gaussian = [k for k, value in values.items() if linear & {*mechanism.draws([value.slot])}]

    rest, residuals, others, order = zero, list[Expr](), list[tuple[Law, int]](), len(gaussian)
    solved, outside = dict[int, int](), zero
    for k in filter((values.keys() - gaussian).__contains__, values):
        value, seen = zero.at(tape.substitute(values[k].slot, solved)), zero.at(readings[k])
        own = [slot for slot in mechanism.draws([value.slot]) if slot not in taken]
        taken |= {*own}
        for slot in sorted(own, key=lambda slot: (laws[slot].is_discrete, -slot)):
            law = laws[slot]
            found = _solve(value, _nearest(value, seen, slot, law) if k in angles else seen, slot)
            if found is not None:
                break
        else:
            if any(not laws[slot].is_discrete for slot in own):
                raise InputError(
                    "its density is not known, as its formula cannot be solved for its noise; add a noise "
                    "to the result, or put the noise in one place, inside +, -, *, /, exp and log only"
                )
            gap = (seen - value).apply("wrap") if k in angles else seen - value
            rest += where(abs(gap) <= 2**-48 * abs(seen), 0, -math.inf)
            continue
        solved[slot] = found.slot
        if not law.is_discrete:
            slope = zero.at(tape.substitute(derivative(value, slot).slot, solved))
            rest, order = rest - abs(slope).apply("log"), order + 1
        if law.family == NORMAL:
            residuals.append(found)
        elif law.family == UNIFORM:
            lo, hi = map(zero.at, law.parameters)
            rest += _uniform(found, lo, hi)
            beyond = (lo - found).apply("maximum", found - hi).apply("maximum", 0)
            outside += beyond / where(hi - lo < math.inf, hi - lo, 1)
        elif type(law.family).__name__ == "laplace_gen":
            # SciPy's underflows in the tails, and a search can round off the corner of a formula.
            rest -= abs(found) + math.log(2)
        else:
            others.append((law, found.slot))

    # Gram and Schmidt's method on the noises' weights never forms a covariance, so no small one is lost.
    basis: list[tuple[dict[int, Expr], Expr]] = []
    first = dict[int, int]()  # for each draw, the first direction that has it
    for k in gaussian:
        value = zero.at(tape.substitute(values[k].slot, solved))
        row = {slot: derivative(value, slot) for slot in mechanism.draws([value.slot]) if slot in linear}
        gap = zero.at(readings[k]) - zero.at(tape.substitute(value.slot, dict.fromkeys(row, zero.slot)))
        gap = gap.apply("wrap") if k in angles else gap
        start = min((first.setdefault(slot, len(basis)) for slot in row), default=len(basis))
        for unit, whitened in basis[start:]:
            if shared := [weight * unit[slot] for slot, weight in row.items() if slot in unit]:
                overlap = sum(shared, zero)
                row = {s: row.get(s, zero) - overlap * unit.get(s, zero) for s in row | unit}
                gap -= overlap * whitened
        sigma = abs(sum((weight**2 for weight in row.values()), zero).apply("sqrt"))
        basis.append(({slot: weight / sigma for slot, weight in row.items()}, gap / sigma))
        rest -= sigma.apply("log")
    residuals += [whitened for _, whitened in basis]
    rest -= len(residuals) * math.log(math.tau) / 2
    slots = tuple(r.slot for r in residuals)
    return Density(mechanism, rest.slot, slots, (*others,), order, outside.slot, solved, basis)


def _uniform(value: Expr, lo: Expr, hi: Expr) -> Expr:
    """A flat law has the density 1."""
    height = where(hi - lo < math.inf, -(hi - lo).apply("log"), 0)
    return where((lo <= value) & (value <= hi), height, -math.inf)


def _nearest(value: Expr, seen: Expr, slot: int, law: Law) -> Expr:
    """The turn of an angle's reading that is closest to the middle of its noise."""
    middle = sum(map(value.at, law.parameters)) / 2 if law.family == UNIFORM else 0
    centre = value.at(value.tape.substitute(value.slot, {slot: lift(value.tape, middle).slot}))
    return centre + (seen - centre).apply("wrap")


def _solve(value: Expr, seen: Expr, slot: int) -> Expr | None:
    """The draw that makes a value equal its reading, if one formula gives it."""
    tape = value.tape
    reach = tape.dependence([value.slot], [slot])
    while reach[value.slot] and value.slot != slot:
        if not nonlinear_in(tape, [value.slot], [slot], branches=True):
            offset = value.at(tape.substitute(value.slot, {slot: tape.number(0)}))
            is_switched = any(tape.nodes[s].op == "where" and reach[s] for s in tape.ancestors([value.slot]))
            slope = derivative(value, slot)
            return None if is_switched and _can_vanish(slope) else (seen - offset) / slope
        op, args, _ = tape.nodes[value.slot]
        inside = [k for k, arg in enumerate(args) if reach[arg]]
        if op not in _INVERSES or len(inside) > 1:
            return None
        seen, value = (
            _INVERSES[op][inside[0]](seen, value.at(args[-1 - inside[0]])),
            value.at(args[inside[0]]),
        )
    return seen if value.slot == slot else None


def _can_vanish(slope: Expr) -> bool:
    """A draw that is in only one branch cannot explain a reading from the other."""
    tape = slope.tape
    nodes = map(tape.nodes.__getitem__, tape.ancestors([slope.slot]))
    return any(op == "where" and 0 in map(tape.exact, args[1:]) for op, args, _ in nodes)
