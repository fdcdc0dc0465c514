"""A system's states and formulas as maps for a network. A sensor is traced once, for all of its rows."""

import functools
import math
from collections.abc import Mapping, Sequence

from uvar.models.entries import UNBOUNDED, Bounds, Noise, State
from uvar.models.maps import Relation
from uvar.models.parts import Equation
from uvar.tape.conditions import ZERO, Region, Within, fresh
from uvar.tape.expr import PI, Expr, lift
from uvar.tape.graph import Number, Tape
from uvar.tape.relations import RelationTracer
from uvar.tape.simplify import simplified
from uvar.tape.structure import signed_sum, signed_terms
from uvar.tape.terms import negated


def state_map(state: State, is_given: bool) -> Relation:
    """An angle keeps to one turn, unless it is given, which it may be in any."""
    tape = Tape()
    slot, within, always = fresh(tape), state.within, state.always
    if not state.angle:
        both = _limits(tape, slot, (max(within[0], always[0]), min(within[1], always[1])))
        return Relation(Region(tape, (*both,), (slot,)), True)
    arcs = [
        limit._replace(angle=True)
        for lo, hi in (within, always)
        if hi - lo <= math.tau + 8 * math.ulp(max(-lo, hi)) < math.inf
        for limit in _limits(tape, slot, (lo, hi))
    ]
    if not is_given:
        arcs[:1] = [arcs[0]._replace(angle=False) if arcs else Within(slot, negated(PI), PI)]
    return Relation(Region(tape, (*arcs,), (slot,)), len(arcs) < 2)


def _limits(tape: Tape, slot: int, bounds: Bounds) -> list[Within]:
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


def _drawn(tracer: RelationTracer, bounds: Bounds) -> int:
    point = tracer.solutions((), lambda w: _limits(tracer.tape, w.items.item().slot, bounds), nonempty=True)
    return int(point.items.item().slot)


class Template:
    """Formulas as one region, whose outputs are their values, their `states` and their `known` columns."""

    def __init__(self, tape: Tape, equations: Sequence[Equation], noises: Mapping[str, Noise]) -> None:
        tracer, slots = RelationTracer(Tape()), tuple(equation.slot for equation in equations)
        used, leaves = tape.variables(slots), dict[int, int]()
        for (kind, name), slot in used.items():
            leaves[slot] = _drawn(tracer, noises[name].within if kind == "noise" else UNBOUNDED)
        states, known = ([v for v in used if v.kind == kind] for kind in ("state", "known"))
        self.states, self.known = tuple(v.name for v in states), [v.name for v in known]

        values = [Expr(tracer.tape, s) for s in Region(tape, (), slots).onto(tracer.tape, leaves).outputs]
        angles = [k for k, equation in enumerate(equations) if equation.angle]
        for k in angles:
            values[k] = signed_sum(signed_terms(values[k]), lift(tracer.tape, ZERO))
        self.relation = Relation.of(tracer, values, [leaves[used[v]] for v in states + known], angles)
        region = self.relation.region
        # A noise that a column scales can move into the limits only once that column has its value.
        self.simplifies = bool(known) and not {*region.variables()} <= {*region.outputs}


class Filled(Relation):
    """A template with one row's `known` values. `blurs` say how far each reading may be from its double.

    It counts as definite even if its formulas may be undefined. A row that is wrong may hold anything,
    and an output only reports, so neither may restrict the states unless it is read.
    """

    def __init__(
        self, template: Template, known: Sequence[Number] = (), blurs: Sequence[Number] = ()
    ) -> None:
        self.template, self.known, self.blurs = template, known, blurs
        self.is_definite, self.angles = True, template.relation.angles

    @functools.cached_property
    def region(self) -> Region:  # type: ignore[override]
        tape, general = Tape(), self.template.relation.region
        outputs = [fresh(tape) for _ in range(len(general.outputs) - len(self.known))]
        slots = [*outputs, *map(tape.number, self.known)]
        for k, blur in enumerate(self.blurs):
            slots[k] = tape.apply("add", slots[k], tape.number(blur))
        region = general.onto(tape, dict(zip(general.outputs, slots, strict=True)))
        region = region.having(region.conditions, outputs)
        return simplified(region) if self.template.simplifies else region
