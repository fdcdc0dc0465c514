"""A system's states and formulas as maps for a network. A sensor is traced once, for all of its rows."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.models import linear_rows
from uvar.models.entries import UNBOUNDED, Bounds, Noise, State
from uvar.models.maps import Relation
from uvar.models.parts import Equation
from uvar.solvers.convex.program import Program
from uvar.tape.conditions import ZERO, Region, Within, fresh
from uvar.tape.evaluation import at_points
from uvar.tape.expr import PI, Expr, lift
from uvar.tape.graph import Number, Tape, Variable
from uvar.tape.laws import NORMAL, UNIFORM, Choice, Law, Mechanism
from uvar.tape.relations import RelationTracer
from uvar.tape.simplify import simplified, substituted
from uvar.tape.structure import signed_sum, signed_terms
from uvar.tape.terms import negated
from uvar.tape.tracing import Traced

_MANY_ROWS = 300


def state_map(state: State, is_given: bool) -> Relation:
    """An angle keeps to one turn, unless it is given, which it may be in any."""
    tape = Tape()
    slot, within, always = fresh(tape), state.within, state.always
    if not state.angle:
        both = limits(tape, slot, (max(within[0], always[0]), min(within[1], always[1])))
        return Relation(Region(tape, (*both,), (slot,)), True)
    arcs = [
        limit._replace(angle=True)
        for lo, hi in (within, always)
        if hi - lo <= math.tau + 8 * math.ulp(max(-lo, hi)) < math.inf
        for limit in limits(tape, slot, (lo, hi))
    ]
    if not is_given:
        arcs[:1] = [arcs[0]._replace(angle=False) if arcs else Within(slot, negated(PI), PI)]
    return Relation(Region(tape, (*arcs,), (slot,)), len(arcs) < 2)


def limits(tape: Tape, slot: int, bounds: Bounds) -> list[Within]:
    """The bounds are widened already. Those that were one decimal become one number again."""
    if bounds == UNBOUNDED:
        return []
    lo, hi = bounds
    middle = lo / 2 + hi / 2
    if math.isfinite(middle) and math.nextafter(lo, math.inf) >= math.nextafter(hi, -math.inf):
        number = Number(min(max(middle, lo), hi), lo, hi)
        return [Within(slot, number, number)]
    centre = tape.number(Number(middle, middle, middle)) if math.isfinite(middle) else None
    return [Within(slot, Number(lo, lo, lo), Number(hi, hi, hi), centre)]


def drawn(tracer: RelationTracer, bounds: Bounds) -> int:
    point = tracer.solutions((), lambda w: limits(tracer.tape, w.items.item().slot, bounds), nonempty=True)
    return int(point.items.item().slot)


def filled_in(values: Floats) -> Floats:
    """A log's [row, column, lo or hi] as [row, column, value or lo or hi], widened."""
    with np.errstate(over="ignore"):
        middle = np.where(values[..., 0] == values[..., 1], values[..., 0], (values / 2).sum(axis=2))
        return np.dstack([middle, np.nextafter(values, [-np.inf, np.inf])])


class Template:
    """Formulas as one region, with the `numbers` that each row fills in.

    The region's outputs are the formulas' values, their `states`, and then the places for those numbers.
    """

    def __init__(
        self,
        tape: Tape,
        equations: Sequence[Equation],
        noises: Mapping[str, Noise],
        columns: Mapping[str, Floats],
        blurs: Floats,
    ) -> None:
        """A column is [row, value or lo or hi]. So is each of the `blurs`: a reading, less its double."""
        tracer, slots = RelationTracer(Tape()), tuple(equation.slot for equation in equations)
        used, leaves = tape.variables(slots), dict[int, int]()
        for (kind, name), slot in used.items():
            leaves[slot] = drawn(tracer, noises[name].within if kind == "noise" else UNBOUNDED)
        states, known = ([v for v in used if v.kind == kind] for kind in ("state", "known"))
        self.states = tuple(variable.name for variable in states)
        self.numbers = np.stack([*(columns[variable.name] for variable in known), *blurs], axis=1)

        values = [Expr(tracer.tape, s) for s in Region(tape, (), slots).onto(tracer.tape, leaves).outputs]
        self.angles = tuple(k for k, equation in enumerate(equations) if equation.angle)
        for k in self.angles:
            values[k] = signed_sum(signed_terms(values[k]), lift(tracer.tape, ZERO))
        exact = Relation.of(tracer, values, [leaves[used[v]] for v in states + known], self.angles).region
        moved = {own: Expr(exact.tape, fresh(exact.tape)) for own in exact.outputs[: len(values)]}
        sums = {own: (blur.at(own) + blur).slot for own, blur in moved.items()}
        self.region = exact.having(
            (substituted(exact.tape, condition, sums) for condition in exact.conditions),
            [*exact.outputs, *(blur.slot for blur in moved.values())],
        )
        # A noise that a column scales can move into the limits only once that column has its value.
        self._simplifies = bool(known) and not {*exact.variables()} <= {*exact.outputs}

    def filled(self, row: int) -> Region:
        tape, general = Tape(), self.region
        numbers = [tape.number(Number(*number)) for number in self.numbers[row].tolist()]
        count = len(general.outputs) - len(numbers)
        region = general.onto(tape, dict(zip(general.outputs[count:], numbers, strict=True)))
        region = region.having(region.conditions, region.outputs[:count])
        return simplified(region) if self._simplifies else region

    @functools.cached_property
    def programs(self) -> list[Program] | None:
        """Every row's program, if they can be made together and that is worth compiling for."""
        if len(self.numbers) < _MANY_ROWS or (first := Relation(self.filled(0), True).program) is None:
            return None
        return linear_rows.programs(self.region, self.numbers, first)


class Filled(Relation):
    """One row of a template.

    It counts as definite even if its formulas may be undefined. A row that is wrong may hold anything,
    and an output only reports, so neither may restrict the states unless it is read.
    """

    def __init__(self, template: Template, row: int) -> None:
        self.template, self.row, self.is_definite, self.angles = template, row, True, template.angles

    @functools.cached_property
    def region(self) -> Region:  # type: ignore[override]
        return self.template.filled(self.row)

    @functools.cached_property
    def program(self) -> Program | None:
        return super().program if self.template.programs is None else self.template.programs[self.row]


class Drawn(Relation):
    """A mechanism whose last arguments are `known`. Its set is all that it can give."""

    is_definite, proviso = True, None

    def __init__(self, general: Mechanism, known: list[Any]) -> None:
        self.general, self.known, self.angles = general, known, general.angles

    @functools.cached_property
    def mechanism(self) -> Mechanism:
        general, tape = self.general, Tape()
        states = [fresh(tape) for _ in general.arguments[len(self.known) :]]
        given = zip(general.arguments, [*states, *map(tape.number, self.known)], strict=True)
        return dataclasses.replace(copied(general, tape, dict(given)), arguments=(*states,))

    @functools.cached_property
    def region(self) -> Region:  # type: ignore[override]
        return redrawn(self.mechanism, lambda tracer, _, law: anywhere(tracer, law)).region


class Stack(Drawn):
    """Many rows that were read, with an array for each known argument. It has no map of its own."""


def copied(
    mechanism: Mechanism, tape: Tape, given: Mapping[int, int], draw: Callable[[int, Law], int] | None = None
) -> Mechanism:
    """A copy with no arguments, on a tape where some slots are `given`. `draw` makes each draw's new slot."""
    slots, laws = dict(given), dict[int, Law]()

    def moved(roots: tuple[int, ...]) -> tuple[int, ...]:
        return Region(mechanism.tape, (), roots).onto(tape, slots).outputs if roots else ()

    for slot in mechanism.draws():
        law = Law(mechanism.laws[slot].family, moved(mechanism.laws[slot].parameters))
        slots[slot] = draw(slot, law) if draw else tape.variable(Variable("noise", str(slot)))
        laws[slots[slot]] = law
    return Mechanism(tape, moved(mechanism.values), (), laws, mechanism.angles)


def redrawn(mechanism: Mechanism, draw: Callable[[RelationTracer, int, Law], Expr]) -> Relation:
    """A mechanism's formulas as a set. `draw` gives the point of a set for each draw, by its old slot."""
    tracer = RelationTracer(Tape())
    parents = [item.slot for item in tracer.variables((len(mechanism.arguments),)).items]
    given = dict(zip(mechanism.arguments, parents, strict=True))
    values = copied(mechanism, tracer.tape, given, lambda slot, law: draw(tracer, slot, law).slot).values
    return Relation.of(tracer, [Expr(tracer.tape, slot) for slot in values], parents, mechanism.angles)


def anywhere(tracer: RelationTracer, law: Law) -> Expr:
    """A point that may be wherever a draw can."""
    family, tape = law.family, tracer.tape
    if family == UNIFORM:
        point: Expr = tracer.between(
            *(Traced(tracer, Expr(tape, end)) for end in law.parameters)
        ).items.item()
        return point
    if isinstance(family, Choice):
        return tracer.chance(law, (min(family.values), max(family.values)), exact=False)
    if family == NORMAL or tape.variables(law.parameters):
        return tracer.chance(law, UNBOUNDED, exact=family == NORMAL)
    lo, hi = map(float, family.support(*at_points(tape, law.parameters, {})))
    blur = 16 * bool(law.parameters)  # the ends were computed from those
    return tracer.chance(
        law, (lo - blur * math.ulp(lo) * (lo != 0), hi + blur * math.ulp(hi) * (hi != 0)), not law.is_discrete
    )
