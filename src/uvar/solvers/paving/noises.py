"""Take out a hidden variable that has limits of its own and is used just once, however it enters.

Interval arithmetic is exact in such variables. Done on formulas, it gives the least and the greatest value
of a condition as formulas of the other variables. By continuity, it takes every value in between too.
"""

import collections
import math
from collections.abc import Iterable, Mapping

from uvar.tape.conditions import (
    HIGHEST,
    LOWEST,
    AtLeast,
    Condition,
    Region,
    Within,
    all_of,
    flattened,
    leaves,
)
from uvar.tape.expr import Expr, fold, lift
from uvar.tape.graph import Tape
from uvar.tape.terms import Terms

Range = tuple[Expr, Expr]
_RISING = ("add", "exp", "tanh", "atan", "minimum", "maximum", "sqrt", "log")
_EVEN = ("square", "abs", "hypot")
_KNOWN = {*_RISING, *_EVEN, "neg", "sub", "mul", "div", "power"}


def without_private_noise(region: Region) -> Region:
    tape, terms = region.tape, Terms(region.tape)
    # A condition may be repeated, as a row is in each window of a budget of outliers.
    distinct = {*leaves(region.conditions)}
    uses = collections.Counter(v for c in distinct for v in tape.variables([c.slot]).values())
    private = {v for v, count in uses.items() if count == 2} - {*region.outputs}
    gone: set[int] = set()

    def conjunction(conditions: Iterable[Condition], outer: Mapping[int, Within]) -> list[Condition]:
        listed = [*flattened(conditions)]
        own = {c.slot: c for c in listed if isinstance(c, Within) and c.slot in private and _is_range(c)}
        noises = {**outer, **own} if own else outer
        changed = [visit(c, noises) for c in listed]
        return [c for c in changed if not (isinstance(c, Within) and own.get(c.slot) is c and c.slot in gone)]

    def visit(c: Condition, noises: Mapping[int, Within]) -> Condition:
        if isinstance(c, AtLeast):
            return AtLeast(c.needed, tuple(all_of(conjunction([part], noises)) for part in c.parts))
        if c.slot in noises or c.angle or not (c.lo == c.hi or c.lo.hi <= c.hi.lo):
            return c
        if not (found := {v: noises[v] for v in _used_once(tape, c.slot) if v in noises}):
            return c
        if (ends := _range(terms, c.slot, found)) is None:
            return c
        gone.update(found)
        lo, hi = (end.slot for end in ends)
        return (
            c._replace(slot=lo) if lo == hi else all_of([Within(lo, LOWEST, c.hi), Within(hi, c.lo, HIGHEST)])
        )

    if not private:
        return region
    reduced = region.having(conjunction(region.conditions, {}))
    return reduced if gone.isdisjoint(reduced.variables()) else region  # a repeat may be out of reach


def _is_range(c: Within) -> bool:
    return not c.angle and math.isfinite(c.hi.hi - c.lo.lo) and (c.lo == c.hi or c.lo.hi <= c.hi.lo)


def _used_once(tape: Tape, root: int) -> list[int]:
    """The variables that reach the root by one path, of operations whose exact range we can write."""
    paths = collections.Counter({root: 1})
    for slot in reversed(tape.ancestors([root])):
        op, args, _ = tape.nodes[slot]
        for arg in args:
            paths[arg] += min(2, paths[slot]) if op in _KNOWN else 2
    return [slot for slot, count in paths.items() if count == 1 and tape.nodes[slot].op == "variable"]


def _range(terms: Terms, root: int, noises: Mapping[int, Within]) -> Range | None:
    tape = terms.tape
    found = {v: (lift(tape, c.lo), lift(tape, c.hi)) for v, c in noises.items()}
    for slot in tape.ancestors([root]):
        op, args, _ = tape.nodes[slot]
        if any(arg in found for arg in args):
            ranges = [found.get(arg, (Expr(tape, arg),) * 2) for arg in args]
            # These have a pole or an edge at zero, which the noise must not be able to reach.
            edgy = {"div": 1, "sqrt": 0, "log": 0, "power": 0}.get(op)
            if edgy is not None and (op == "power" or args[edgy] in found):
                least = terms.constant(ranges[edgy][0].slot)
                if least is None or least.lo <= 0:
                    return None
            found[slot] = _rule(op, ranges)
    return found[root]


def _rule(op: str, args: list[Range]) -> Range:
    if op in ("neg", "sub"):
        flipped = -args[-1][1], -args[-1][0]
        return flipped if op == "neg" else _rule("add", [args[0], flipped])
    if op in _EVEN:
        args = [
            (fold("maximum", lo, -hi).apply("maximum", 0), fold("maximum", -lo, hi))
            if lo.slot != hi.slot
            else (lo, hi)
            for lo, hi in args
        ]
    if op in _RISING or op in _EVEN:
        lo, hi = (ends[0].apply(op, *ends[1:]) for ends in zip(*args, strict=True))
        return lo, hi
    corners = {(corner := a.apply(op, b)).slot: corner for a in args[0] for b in args[1]}
    return fold("minimum", *corners.values()), fold("maximum", *corners.values())
