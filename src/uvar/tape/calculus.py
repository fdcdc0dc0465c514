"""Derivatives and linear enclosures, both recorded as more operations on the same tape.

Evaluating them over a box then needs nothing but interval arithmetic, which takes care of rounding.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from uvar.interval.rounding import TINY
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Node, Number, Variable
from uvar.tape.operations import ANYTHING, OPERATIONS, Line, partials

_SMOOTH = frozenset({"variable", "neg", "add", "sub", "mul", "square", "sin", "cos", "exp", "tanh", "atan"})
_LEVEL = frozenset({"where", "minimum", "maximum", "interp", "less"})  # may be constant over a stretch
_STEEP = frozenset({"sqrt", "power", "asin", "acos"})  # may have a finite value and an infinite slope


def derivative(root: Expr, slot: int) -> Expr:
    """The derivative of `root` with respect to the value in `slot`. It ignores jumps."""
    return gradient(root, [slot])[0]


def gradient(root: Expr, slots: Sequence[int]) -> list[Expr]:
    """The `derivative` for each of some slots, of which none depends on another."""
    tape, links = root.tape, dict[int, list[Expr]]()
    order = [(here, *tape.nodes[here][:2]) for here in tape.ancestors([root.slot], stop={*slots})]
    one, zero, slopes = lift(tape, 1), lift(tape, 0), []
    for slot in slots:
        found, level = {slot: one}, set[int]()
        for here, op, args in order:
            if here == slot or found.keys().isdisjoint(args):
                continue
            if op in _LEVEL or not level.isdisjoint(args):
                level.add(here)
            if op == "where":  # the branch not taken may be undefined
                found[here] = root.at(args[0]).apply("where", found.get(args[1], 0), found.get(args[2], 0))
                continue
            own = links.get(here) or links.setdefault(here, partials(root.at(here)))
            if op in ("minimum", "maximum"):  # and the argument not taken may be infinitely steep
                found[here] = own[0].apply("where", found.get(args[0], 0), found.get(args[1], 0))
                continue
            for link, inner in zip(own, map(found.get, args), strict=True):
                if inner is not None:
                    term = link if inner is one else inner if link.slot == one.slot else link * inner
                    found[here] = found[here] + term if here in found else term
            if op in _STEEP and args[0] in level and found.keys().isdisjoint(args[1:]):
                found[here] = (-abs(found[args[0]])).apply("less", 0).apply("where", found[here], 0)
        slopes.append(found.get(root.slot, zero))
    return slopes


class Form(NamedTuple):
    """At each point of the box where it is defined, a value lies in sum(slope * variable) + offset."""

    slopes: Mapping[int, Expr]
    offset: Expr

    def without(self, kept: Iterable[int]) -> Expr:
        """The range of the offset and of every term but those of the `kept` variables."""
        skipped = set(kept)
        terms = (k * k.at(slot) for slot, k in self.slopes.items() if slot not in skipped)
        return sum(terms, self.offset)


def linearise(roots: Sequence[Expr], variables: Iterable[int]) -> list[Form]:
    """A form for each root, whose slopes are single doubles and whose offset is never empty."""
    return [_settled(form) for form in rough_forms(roots, variables)]


def rough_forms(roots: Sequence[Expr], variables: Iterable[int]) -> list[Form]:
    """Cheaper forms, whose slopes are narrow intervals. One with an empty part says nothing."""
    tape = roots[0].tape
    zero = lift(tape, 0)
    forms = {slot: Form({slot: lift(tape, 1)}, zero) for slot in variables}
    for slot in tape.ancestors((root.slot for root in roots), stop=forms):
        args = tape.nodes[slot].args
        if slot in forms or not any(arg in forms for arg in args):
            continue
        weights, rest = _line(zero.at(slot), [arg in forms for arg in args])
        slopes: dict[int, Expr] = {}
        offset = lift(tape, rest)
        for weight, arg in zip(weights, args, strict=True):
            if tape.exact(lift(tape, weight).slot) != 0:
                form = forms.get(arg, Form({}, zero.at(arg)))
                for variable, slope in form.slopes.items():
                    slopes[variable] = _plus(slopes.get(variable, zero), lift(tape, weight), slope)
                offset = _plus(offset, lift(tape, weight), form.offset)
        forms[slot] = Form(slopes, offset)
    return [forms.get(root.slot, Form({}, root)) for root in roots]


def sag(root: Expr, variable: Expr) -> Expr | None:
    """How far `root` can be from its chord across a variable's range. None unless it is surely smooth."""
    tape = root.tape
    reach = tape.dependence([root.slot], [variable.slot])
    for op, args, _ in (tape.nodes[slot] for slot in reach if reach[slot]):
        if op not in _SMOOTH and (op != "div" or reach[args[1]]):
            return None
    depth = (variable - variable).apply("square") * -0.125
    curvature = derivative(derivative(root, variable.slot), variable.slot)
    if tape.exact(curvature.slot) == 0:  # no chord spans an unbounded range, so its depth must still count
        curvature = lift(tape, Number(0, -TINY, TINY))
    return curvature * depth


def _plus(total: Expr, weight: Expr, term: Expr) -> Expr:
    if total.tape.exact(term.slot) == 0:
        return total
    return total - term if total.tape.exact(weight.slot) == -1 else total + weight * term


def _settled(form: Form) -> Form:
    """Move the slopes' widths into the offset."""
    slopes, offset = dict(form.slopes), form.offset
    for slot, slope in form.slopes.items():
        if slope.tape.exact(slope.slot) is None and slope.tape.nodes[slope.slot].op != "middle":
            slopes[slot] = slope.apply("middle")
            offset += (slope - slopes[slot]) * slope.at(slot)
    return Form(slopes, offset.apply("or_entire"))


def _line(z: Expr, varies: Sequence[bool]) -> Line:
    op, slots, _ = z.tape.nodes[z.slot]
    args = [z.at(slot) for slot in slots]
    if op in ("neg", "add", "sub"):
        return partials(z), 0
    if (op == "mul" and not all(varies)) or (op == "div" and not varies[1]):
        return [slope if moves else 0 for slope, moves in zip(partials(z), varies, strict=True)], 0
    rule = OPERATIONS[op].line
    return rule(z, *args) if rule else _taylor(z, args, varies)


def _taylor(z: Expr, args: Sequence[Expr], varies: Sequence[bool]) -> Line:
    """Expand about the middle: to second order in one argument, or to first order in several."""
    op, _, data = z.tape.nodes[z.slot]
    centres = [a.apply("middle") if moves else a for a, moves in zip(args, varies, strict=True)]

    value = z.at(z.tape.record(Node(op, tuple(c.slot for c in centres), data)))
    at_centre, over_box = partials(value), partials(z)
    offset = value
    for k in (k for k, moves in enumerate(varies) if moves):
        step = args[k] - centres[k]
        offset -= at_centre[k] * centres[k]
        if sum(varies) == 1:
            offset += 0.5 * _second_derivative(z, k) * step.apply("square")
        else:
            offset += (over_box[k] - at_centre[k]) * step
    test = OPERATIONS[op].smooth
    if test and (smooth := test(z, *args)) is not None:
        offset = smooth.apply("where", offset, ANYTHING)
    return [slope if moves else 0 for slope, moves in zip(at_centre, varies, strict=True)], offset


def _second_derivative(z: Expr, k: int) -> Expr:
    # Use a stand-in for the argument: the tape could simplify the real one out of the first derivative.
    op, args, data = z.tape.nodes[z.slot]
    stand_in = z.tape.variable(Variable("known", "#argument"))
    copy = z.at(z.tape.record(Node(op, (*args[:k], stand_in, *args[k + 1 :]), data)))
    second = derivative(partials(copy)[k], stand_in)
    return z.at(z.tape.substitute(second.slot, {copy.slot: z.slot, stand_in: args[k]}))
