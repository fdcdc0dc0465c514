"""One piece of a joint density, sorted into the kinds of terms that the search for a mode takes."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from uvar.errors import InputError
from uvar.tape.calculus import derivative
from uvar.tape.densities import density
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr, fold, is_truth, lift, where
from uvar.tape.graph import Tape
from uvar.tape.laws import NORMAL, UNIFORM, Law, Mechanism
from uvar.tape.structure import nonlinear_in

FLAT, BELOW = "flat", "below"  # a uniform law that `density` leaves alone; the normal distribution function
SUMMED = (
    "the most probable values need its density, but its noises cannot be summed out; give one its own node"
)


@dataclasses.dataclass
class Formulas:
    """The log-density is the sum of the `logs` and the `others`, less half the squares of the `squares`.

    Each of the `walls` is a value with its constant limits. Where draws remain, there is only a `mean`:
    a mechanism whose value is the log of what must be averaged over them.
    """

    squares: list[Expr] = dataclasses.field(default_factory=list)
    logs: list[Expr] = dataclasses.field(default_factory=list)
    others: list[tuple[Law, list[Expr]]] = dataclasses.field(default_factory=list)
    walls: list[tuple[Expr, Expr, Expr]] = dataclasses.field(default_factory=list)
    mean: Mechanism | None = None

    def bound(self, value: Expr, lo: Any, hi: Any) -> None:
        lo, hi, endless = lift(value.tape, lo), lift(value.tape, hi), lift(value.tape, math.inf)
        if any(v.kind == "state" for v in value.tape.variables([lo.slot, hi.slot])):
            gaps = [value - lo] * (constant(lo) != -math.inf) + [hi - value] * (constant(hi) != math.inf)
            self.walls += [(gap, lift(value.tape, 0), endless) for gap in gaps]
        else:
            self.walls.append((value, lo, hi))


def constant(value: Expr) -> float | None:
    return None if value.tape.variables([value.slot]) else float(at_points(value.tape, [value.slot], {})[0])


def of_values(mechanism: Mechanism, readings: Sequence[int]) -> Formulas:
    """For a mechanism's values at some slots."""
    tape, found = mechanism.tape, Formulas()
    whole = density(flattened(mechanism), dict(enumerate(readings)))
    if mechanism.draws(whole.slots):
        if whole.others or not whole.order:
            raise InputError(SUMMED)
        return Formulas(mean=dataclasses.replace(whole.mechanism, values=(whole.formula,)))
    found.squares, found.logs = [Expr(tape, slot) for slot in whole.residuals], [Expr(tape, whole.rest)]
    for law, slot in whole.others:
        value, parameters = Expr(tape, slot), [Expr(tape, p) for p in law.parameters]
        if law.family == FLAT:
            lo, hi = parameters
            found.logs.append(where(hi - lo < math.inf, -(hi - lo).apply("log"), 0))
            found.bound(value, lo, hi)
        else:
            found.others.append((law, [value, *parameters]))
            if not law.is_discrete:
                found.bound(value, *support(law, tape))
    return found


def of_chance(mechanism: Mechanism) -> Formulas:
    """For a mechanism whose one value is a probability."""
    found, (gaps, rest) = Formulas(), _guards(Expr(mechanism.tape, mechanism.values[0]))
    if mechanism.draws([rest.slot]):
        if gaps or any(rest.tape.nodes[slot].op == "less" for slot in rest.tape.ancestors([rest.slot])):
            raise InputError(SUMMED)
        return Formulas(mean=dataclasses.replace(mechanism, values=(rest.apply("log").slot,)))
    found.logs, taken = [rest.apply("log")], set[int]()
    for gap in gaps:
        if not (draws := mechanism.draws([gap.slot])):
            found.bound(gap, 0, math.inf)
            continue
        families = [mechanism.laws[slot].family for slot in draws]
        if (
            (families != [UNIFORM] and {*families} != {NORMAL})
            or taken & {*draws}
            or nonlinear_in(gap.tape, [gap.slot], draws)
        ):
            raise InputError(SUMMED)
        taken |= {*draws}
        middle = gap.at(gap.tape.substitute(gap.slot, dict.fromkeys(draws, gap.tape.number(0))))
        sigma = abs(fold("hypot", *(derivative(gap, slot) for slot in draws)))
        if families == [UNIFORM]:
            lo, hi = map(gap.at, mechanism.laws[draws[0]].parameters)
            chance = (middle + derivative(gap, draws[0]) * (lo + hi) / 2) / (sigma * (hi - lo)) + 0.5
            found.bound(chance, 0, math.inf)
            found.logs.append(chance.apply("minimum", 1).apply("maximum", 1e-300).apply("log"))
        else:
            found.others.append((Law(BELOW), [middle / sigma]))
    return found


def flattened(mechanism: Mechanism) -> Mechanism:
    """The mechanism with FLAT laws, which `density` solves for. An angle's are moved to lie about zero."""
    tape, laws, moved = mechanism.tape, dict(mechanism.laws), dict[int, int]()
    turns = mechanism.angles or any(tape.nodes[slot].op == "wrap" for slot in mechanism.values)
    for slot in mechanism.draws():
        if laws[slot].family == UNIFORM and len({*laws[slot].parameters}) > 1:
            lo, hi = (Expr(tape, end) for end in laws[slot].parameters)
            middle = where(hi - lo < math.inf, (lo + hi) / 2, 0) if turns else lift(tape, 0)
            moved[slot] = (middle + middle.at(slot)).slot
            laws[slot] = Law(FLAT, ((lo - middle).slot, (hi - middle).slot))
    values = tuple(tape.substitute(slot, moved) for slot in mechanism.values)
    return dataclasses.replace(mechanism, values=values, laws=laws)


def support(law: Law, tape: Tape) -> tuple[float, float]:
    """Of a family of scipy's. Where that depends on a formula, these are the widest limits."""
    given = [constant(Expr(tape, slot)) for slot in law.parameters]
    lo, hi = (law.family.a, law.family.b) if None in given else law.family.support(*given)
    return float(lo), float(hi)


def _guards(chance: Expr) -> tuple[list[Expr], Expr]:
    """Values that must be positive for a probability to be so, and what it then is."""
    tape, (op, args, _) = chance.tape, chance.tape.nodes[chance.slot]
    if op == "less":
        return [chance.at(args[1]) - chance.at(args[0])], lift(tape, 1)
    if op == "where" and 0 in map(tape.exact, args[1:]):
        is_true = tape.exact(args[2]) == 0
        test = tape.nodes[args[0]]
        if not is_true and test.op == "less":
            gaps, holds = [chance.at(test.args[0]) - chance.at(test.args[1])], lift(tape, 1)
        elif not is_true and test.op == "where" and [*map(tape.exact, test.args[1:])] == [0, 1]:
            gaps, holds = _guards(chance.at(test.args[0]))
        else:
            gaps, holds = (
                _guards(chance.at(args[0])) if is_true else ([-_depth(chance.at(args[0]))], lift(tape, 1))
            )
        more, rest = _guards(chance.at(args[2 - is_true]))
        return gaps + more, holds * rest
    return ([_depth(chance)], lift(tape, 1)) if op == "where" and is_truth(chance) else ([], chance)


def _depth(truth: Expr) -> Expr:
    """A formula that is positive where a test holds, and negative where it fails."""
    op, args, data = truth.tape.nodes[truth.slot]
    if op != "where":
        return (
            truth.at(args[1]) - truth.at(args[0]) if args else lift(truth.tape, (data.value - 0.5) * math.inf)
        )
    test, a, b = (_depth(truth.at(arg)) for arg in args)
    return test.apply("minimum", a).apply("maximum", (-test).apply("minimum", b))
