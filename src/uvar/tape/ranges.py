"""Ranges of a few formulas, by one pass forward.

The machine's intervals always round outward. These stay exact where the arithmetic is, so they can prove
that a width which reaches 0 never falls below it.
"""

import functools
import math
from collections.abc import Iterable, Mapping

from uvar.tape.conditions import AtLeast, Condition, Within, flattened
from uvar.tape.graph import Number
from uvar.tape.terms import Terms, evaluated, negated, plus, reciprocal, times

ANY = Number(0.0, -math.inf, math.inf)
Ranges = dict[int, Number]  # by variable; one that is left out may be any number


def between(lo: float, hi: float) -> Number:
    return Number(min(max(0.0, lo), hi), lo, hi)


def hull(ranges: Iterable[Number]) -> Number:
    _, los, his = zip(*ranges, strict=True)
    return between(min(los), max(his))


def range_of(terms: Terms, root: int, ranges: Mapping[int, Number]) -> Number | None:
    """None unless the formula is surely defined all over the variables' ranges."""
    weights, total = terms.of(root)
    found: dict[int, Number | None] = {}
    for slot in terms.tape.ancestors(weights):
        op, args, _ = node = terms.tape.nodes[slot]
        found[slot] = ranges.get(slot, ANY) if op == "variable" else evaluated(node, [*map(found.get, args)])
    parts = [times(weight, value) for slot, weight in weights.items() if (value := found[slot])]
    return functools.reduce(plus, parts, total) if len(parts) == len(weights) else None


def narrowed(terms: Terms, conditions: Iterable[Condition], given: Ranges) -> Ranges:
    """Each condition in turn bounds its newest variable, if that is only added in and is not `given`."""
    ranges = dict(given)
    for condition in flattened(conditions):
        if isinstance(condition, AtLeast):
            options = [narrowed(terms, [part], ranges) for part in condition.parts]
            found = {v: hull(own.get(v, ANY) for own in options) for first in options[:1] for v in first}
        else:
            found = _solved(terms, condition, ranges)
        for variable in found.keys() - given.keys():
            new, old = found[variable], ranges.get(variable, ANY)
            if (lo := max(new.lo, old.lo)) <= (hi := min(new.hi, old.hi)):
                ranges[variable] = between(lo, hi)
    return ranges


def _solved(terms: Terms, condition: Within, ranges: Ranges) -> Ranges:
    tape, weights = terms.tape, terms.of(condition.slot).weights
    variable = max(tape.variables(weights).values(), default=-1)
    if condition.angle or variable not in weights or variable in tape.ancestors(weights.keys() - {variable}):
        return {}
    rest = range_of(terms, condition.slot, ranges | {variable: between(0.0, 0.0)})
    if rest is None or (factor := reciprocal(weights[variable])) is None:
        return {}
    return {variable: times(plus(between(condition.lo.lo, condition.hi.hi), negated(rest)), factor)}
