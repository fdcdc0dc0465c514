"""Turn a system into the matrices and routines of a Gaussian filter."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.models.entries import UNBOUNDED, stem
from uvar.models.generative import HALF, Generative
from uvar.models.system import System
from uvar.tape.calculus import derivative
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Curve, NamedCurve, Tape, Variable
from uvar.tape.laws import UNIFORM, Mechanism
from uvar.tape.runner import Routines
from uvar.tape.structure import signed_sum, signed_terms
from uvar.tracking.blocks import motion_columns, sensor_columns
from uvar.tracking.gaussian.layout import IS_ANGLE, NEEDS, NONE


def padded(count: int) -> int:
    return (count + 3) & -4


class Plan:
    """All that is the same for every log. `start` is the mean, `flats` flat sources, and then normal ones."""

    def __init__(self, system: System, curves: Mapping[NamedCurve, Curve], engine: str) -> None:
        model = Generative(system, curves, gaussian=True)
        _refuse_mixtures(model)
        builder = _Builder(model, unscented=engine == "ukf")
        nonlinear = {k: builder.bent([slot]) for k, slot in enumerate(builder.dynamics)}
        equations = [(name, e) for part in system.parts for name, e in part.equations.items()]
        places = {name: e.place for name, e in system.motion.equations.items()}
        self.labels = [f"{places.get(name, 'motion')}: the formula for {name!r}" for name in system.states]
        self.labels += [f"{e.place}: the formula for {name!r}" for name, e in equations[len(places) :]]
        if engine == "kalman" and (curved := [k for k, bent in nonlinear.items() if bent]):
            first = curved[0] + len(model.outputs.values) * (curved[0] >= len(model.states))
            raise InputError(f"{self.labels[first]} is not linear, so kalman cannot run; use ekf or ukf")
        _refuse_vague(model, set().union(*nonlinear.values()))
        self.start, self.flats = builder.start()

        builder.add(model.motion, motion_columns(system))
        builder.add(model.outputs, [])
        for name, sensor in model.sensors.items():
            builder.add(sensor, sensor_columns(system, name))
        self.parts, self.matrices = np.array(builder.parts), np.concatenate(builder.matrices)
        self.runner, self.known = builder.routines.finish(), builder.most_known

        self.formulas = np.array(builder.formulas)
        limits = [state.always for state in system.states.values()]
        self.limits = np.ravel(limits + [UNBOUNDED] * len(model.outputs.values))
        is_plain = np.isinf(self.limits).all() and not self.formulas[:, IS_ANGLE].any()
        is_linear = not (any(nonlinear.values()) or self.formulas[:, NEEDS:].any())
        self.kind = "exact" if model.is_gaussian and is_plain and is_linear else "approximate"


class _Builder:
    def __init__(self, model: Generative, unscented: bool) -> None:
        self._model, self._tape, self._unscented = model, model.tape, unscented
        self._zero = lift(model.tape, 0)
        self._terms = functools.cache(lambda slot: _terms(Expr(model.tape, slot)))
        self.dynamics = [
            slot for part in (model.motion, *model.sensors.values()) for slot in model.unwrapped(part)
        ]
        self.routines, self.parts, self.matrices = Routines(model.tape), list[list[int]](), list[Floats]()
        self.formulas, self.most_known = list[list[int]](), 0

    def bent(self, roots: Sequence[int]) -> set[int]:
        """The states and draws that enter other than linearly."""
        curved = _curved(self._tape, roots, [*self._model.states, *self._model.laws])
        return set[int]().union(*curved.values())

    def start(self) -> tuple[Floats, int]:
        model, values = self._model, self._model.start.values
        draws = sorted(model.start.draws(), key=lambda slot: model.laws[slot].family != UNIFORM)
        slots = [*values, *self._slopes(values, draws)]
        found = at_points(self._tape, slots, {self._tape.nodes[slot].data: 0 for slot in draws})
        rows = np.reshape(found, (-1, len(values)))
        flats = sum(model.laws[slot].family == UNIFORM for slot in draws)
        rows[1 : 1 + flats, [*model.start.angles]] *= math.tau  # any heading has a density
        return rows, flats

    def add(self, part: Mechanism, columns: Sequence[str]) -> None:
        tape, states, values = self._tape, self._model.states, self._model.unwrapped(part)
        names = [mark + name for name in columns for mark in ("", HALF)]
        known = [tape.variable(Variable("known", name)) for name in names]
        bent = [draw for draw in part.draws(values) if self._unscented and _curved(tape, values, [draw])]
        plain = [draw for draw in part.draws(values) if draw not in bent]
        # The tangent at the mean stands for a formula or, with sigma points, only for its linear terms.
        straight, rest, varying = self._at_zero(values, plain), NONE, [*states, *bent]
        curved = _curved(tape, straight, varying)
        if curved and self._unscented:
            terms = self._at_zero(straight, varying, spared=curved)
            rest = self.routines.add(terms, known, varying)
            straight = self._at_zero(straight, curved)
            offsets = [self._zero.slot] * len(values)
        else:
            offsets = straight if curved else self._at_zero(straight, states)
        first = len(self.formulas)
        drawn, noises = self._noises(part, values, bent)
        along_states = self._slopes(straight, states) + [self._zero.slot] * (len(values) * (-len(states) % 4))
        slots = self._at_zero([*offsets, *along_states, *self._slopes(straight, bent), *noises], drawn)

        grid = np.full((2 + padded(len(states)) + len(drawn), padded(len(values))), self._zero.slot)
        grid[:, : len(values)] = np.reshape(slots, (len(grid), -1))
        wanted, slopes = grid.ravel().tolist(), NONE
        if tape.variables(wanted):
            slopes = self.routines.add(wanted, [*states, *known])
        at, is_offset = sum(map(len, self.matrices)), self._unscented or not curved
        self.parts.append([first, len(values), at, len(drawn), slopes, is_offset, rest, len(bent)])
        self.matrices.append(
            np.array(at_points(tape, wanted, {})) if slopes == NONE else np.zeros(len(wanted))
        )
        self.most_known = max(self.most_known, len(states) + len(known))

    def _noises(self, part: Mechanism, values: list[int], bent: list[int]) -> tuple[list[int], list[int]]:
        """Enter the formulas. Returns the draws in order, and the matrix's rows after those of the bent."""
        used = [{*part.draws([value])} - {*bent} for value in values]
        drawn, rows, sizes = [*bent], list[int](), []
        for k, value in enumerate(values):
            own = sorted(used[k].difference(drawn))
            is_shared = any(later.intersection(own) for later in used[k + 1 :])
            needs = np.isin(self._model.states, [*self.bent([value])] if part is self._model.outputs else [])
            self.formulas.append([k in part.angles, len(drawn), len(own), is_shared, *needs])
            new = self._slopes(values, own)
            sizes.append(sum((abs(self._zero.at(slot)) for slot in new[k :: len(values)]), self._zero).slot)
            rows, drawn = rows + new, drawn + own
        return drawn, rows + sizes

    def _slopes(self, values: Sequence[int], variables: Sequence[int]) -> list[int]:
        """A row for each variable."""
        zero, terms = self._zero, [*map(self._terms, values)]
        return [
            signed_sum(((count, derivative(term, slot)) for count, term in own[slot]), zero).slot
            for slot in variables
            for own in terms
        ]

    def _at_zero(self, roots: Sequence[int], slots: Iterable[int], spared: Iterable[int] = ()) -> list[int]:
        """The roots with some slots set to zero, except inside the `spared` ones."""
        changes = dict.fromkeys(slots, self._zero.slot) | {slot: slot for slot in spared}
        return [self._tape.substitute(root, changes) for root in roots]


def _terms(value: Expr) -> dict[int, list[tuple[int, Expr]]]:
    """For each variable, the terms that have it. Without this, a dense matrix would take cubic time."""
    found = defaultdict(list)
    for count, term in signed_terms(value):
        for slot in value.tape.variables([term.slot]).values():
            found[slot].append((count, term))
    return found


def _curved(tape: Tape, roots: Sequence[int], variables: Iterable[int]) -> dict[int, frozenset[int]]:
    """The operations that are not linear in the variables, and the variables behind each."""
    reach, found = tape.dependence(roots, variables), {}
    for slot, behind in reach.items():
        op, args, _ = tape.nodes[slot]
        deciding = {"mul": args, "div": args[1:], "where": args[:1]}.get(op, [slot])
        if op not in ("add", "sub", "neg", "variable") and all(reach[arg] for arg in deciding):
            found[slot] = behind
    return found


def _refuse_mixtures(model: Generative) -> None:
    """A draw that picks among noises would stay at its mean, and the rarer ones would be lost."""
    values = [slot for part in (model.start, model.motion, *model.sensors.values()) for slot in part.values]
    curved = _curved(model.tape, values, [*model.states, *model.laws]) if model.stand_ins else {}
    if any(behind & model.stand_ins and behind.isdisjoint(model.states) for behind in curved.values()):
        raise InputError(
            "a discrete draw picks or scales another noise, which a Gaussian filter cannot follow; "
            "use the particle or histogram engine, or give the mean and variance as one uv.Gaussian"
        )


def _refuse_vague(model: Generative, bent: set[int]) -> None:
    """A tangent or a sigma point needs a place to start. A flat state spreads to all that it moves."""
    tape, names = model.tape, [*model.system.states]
    sources = tape.dependence(model.motion.values, model.states)
    moves = {x: sources[value] for x, value in zip(model.states, model.motion.values, strict=True)}
    upstream = set(bent)
    while more := set[int]().union(*(moves.get(slot, ()) for slot in upstream)) - upstream:
        upstream |= more
    lost = [
        name
        for name, x, first in zip(names, model.states, model.start.values, strict=True)
        for draw in model.start.draws([first])
        if name in model.vague and x in (upstream if model.laws[draw].family == UNIFORM else bent)
    ]
    if groups := [*dict.fromkeys(map(stem, lost))]:
        flags = " ".join(f"--set state.{name}.{key}=..." for name in groups for key in ("mean", "sigma"))
        raise InputError(
            f"the model is not linear in {', '.join(groups)}, so ekf and ukf need a mean and sigma to start "
            f"from; add {flags}, or use the particle engine"
        )
