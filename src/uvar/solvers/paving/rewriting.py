"""Rewrite a region, without changing its set, into the forms that the kernels do best with."""

import functools
import itertools
from collections.abc import Callable, Iterator

from uvar.solvers.paving.noises import without_private_noise
from uvar.solvers.paving.problem import FEW
from uvar.tape.conditions import (
    HIGHEST,
    ZERO,
    AtLeast,
    Condition,
    Region,
    Within,
    all_of,
    any_of,
    flattened,
    fresh,
    leaves,
)
from uvar.tape.expr import PI
from uvar.tape.graph import Number, Tape
from uvar.tape.simplify import simplified
from uvar.tape.structure import winding
from uvar.tape.terms import ONE, Terms, negated, plus, reciprocal, times

_MOST_BRANCHES = 16
_PAST_PI = Number.of(3.25)


def branches(region: Region) -> list[Region]:
    """Regions whose union is this one. Each has the same outputs, which are distinct variables."""
    if not is_plain(region):
        region = _reduced(_lifted(region.onto(Tape())))
        if not is_plain(region) and len(cases := _cases(all_of(region.conditions))) > 1:
            parts = [_reduced(region.having(case)) for case in cases]
            if not all(map(is_plain, parts)):
                return [*map(_guided, parts)]
            region = region.having([any_of(all_of(part.conditions) for part in parts)])
    return [_guided(region)]


def is_plain(region: Region) -> bool:
    """Its variables are its outputs."""
    return sorted(region.outputs) == sorted(region.variables())


def with_one_turn(region: Region) -> Region:
    """Confine each free hidden variable that matters only modulo 2 pi. Outputs must be variables."""
    tape, listed = region.tape, {*leaves(region.conditions)}
    free = {*region.variables()} - {*region.outputs} - {leaf.slot for leaf in listed if not leaf.angle}

    def repeats(leaf: Within, variable: int) -> bool:
        turns = winding(tape, leaf.slot, variable)
        return turns == 0 or (leaf.angle and turns is not None and turns.denominator == 1)

    angles = [v for v in sorted(free) if len(free) <= FEW and all(repeats(leaf, v) for leaf in listed)]
    return region.having([*region.conditions, *(Within(v, negated(_PAST_PI), _PAST_PI) for v in angles)])


def _lifted(region: Region) -> Region:
    """A variable for each output that is a formula or a repeat."""
    tape, outputs, equations = region.tape, dict[int, None](), []
    for slot in region.outputs:
        if tape.nodes[slot].op != "variable" or slot in outputs:
            formula, slot = slot, fresh(tape)
            equations.append(Within(tape.apply("sub", slot, formula), ZERO, ZERO))
        outputs[slot] = None
    return region.having([*region.conditions, *equations], [*outputs])


def _reduced(region: Region) -> Region:
    region = simplified(_mapped(region, lambda leaf: leaf._replace(centre=None)))
    return without_private_noise(with_one_turn(region))


def _cases(condition: Condition) -> list[list[Condition]]:
    """Conjunctions of which one must hold. Each "or" is opened for as long as they stay few."""
    if isinstance(condition, AtLeast) and condition.needed == len(condition.parts):
        found: list[list[Condition]] = [[]]
        for part in condition.parts:
            options = _cases(part)
            if 1 < len(options) <= _MOST_BRANCHES // len(found):
                found = [[*case, *option] for case in found for option in options]
            else:
                for case in found:
                    case.append(part)
        return found
    if isinstance(condition, AtLeast) and condition.needed == 1:
        found = [*itertools.chain(*map(_cases, condition.parts))]
        if 0 < len(found) <= _MOST_BRANCHES:
            return found
    return [[condition]]


def _mapped(region: Region, change: Callable[[Within], Condition]) -> Region:
    @functools.cache
    def visit(c: Condition) -> Condition:
        return change(c) if isinstance(c, Within) else AtLeast(c.needed, tuple(map(visit, c.parts)))

    return region.having(dict.fromkeys(flattened(map(visit, region.conditions))))


def _guided(region: Region) -> Region:
    """Say outright where a formula is defined, and that a limit on a wrapped angle is one on the angle."""
    tape, terms = region.tape, Terms(region.tape)
    used = tape.ancestors(leaf.slot for leaf in leaves(region.conditions))
    turning = any(tape.nodes[slot].op in ("wrap", "atan2") for slot in used)
    # A heading is kept to one turn, and then its limits modulo 2 pi would only spoil the forms at the ends.
    plain = {c[:3] for c in flattened(region.conditions) if isinstance(c, Within) and not c.angle}

    def change(leaf: Within) -> Condition:
        if leaf.angle and leaf[:3] in plain:
            return all_of([])
        leaf = _as_angle(terms, leaf) if turning and not leaf.angle and terms.varies(leaf.slot) else leaf
        return all_of([*domain, leaf]) if (domain := [*_domain(terms, leaf.slot)]) else leaf

    return _mapped(region, change)


def _as_angle(terms: Terms, leaf: Within) -> Within:
    weights, constant = terms.of(leaf.slot)
    if len(weights) != 1:
        return leaf
    ((slot, weight),) = weights.items()
    if terms.tape.nodes[slot].op not in ("wrap", "atan2") or (factor := reciprocal(weight)) is None:
        return leaf
    ends = [times(plus(end, negated(constant)), factor) for end in (leaf.lo, leaf.hi)]
    lo, hi = ends if factor.lo > 0 else ends[::-1]
    if lo.lo <= -PI.lo and hi.hi >= PI.lo:
        return leaf
    lo, hi = Number(*map(max, lo, negated(PI))), Number(*map(min, hi, PI))  # the value stops at the cut
    return Within(slot, lo, hi, None, True) if (lo == hi) == (leaf.lo == leaf.hi) else leaf


def _domain(terms: Terms, root: int) -> Iterator[Within]:
    """Limits on arguments that hold wherever the formula is defined. Unlike that edge, they have forms."""
    tape, stack, seen = terms.tape, [root], set()
    while stack:
        op, args, _ = tape.nodes[slot := stack.pop()]
        if slot in seen or not tape.partial[slot] or op == "where" or not terms.varies(slot):
            continue
        seen.add(slot)
        stack += args
        exponent = (
            tape.nodes[args[-1]].data if op == "power" and tape.nodes[args[-1]].op == "number" else ZERO
        )
        if op in ("asin", "acos"):
            yield Within(args[0], negated(ONE), ONE)
        elif op in ("sqrt", "log") or (
            exponent.lo // 1 < exponent.lo and exponent.lo // 1 == exponent.hi // 1
        ):
            yield Within(args[0], ZERO, HIGHEST)
