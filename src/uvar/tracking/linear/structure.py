"""Write a linear system as chains of stages: one for each group of states that bear on one another.

A noise in one formula only widens that formula's limits. One in several is a variable of the chain, as is an
input whose range may be unknown.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from uvar.models.entries import UNBOUNDED
from uvar.solvers.chains.passes import MAX_READINGS, MAX_VARIABLES
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Variable
from uvar.tape.ranges import between
from uvar.tape.structure import nonlinear_in
from uvar.tracking.program import Builder

Key = tuple[int, int]  # a variable: (-1, the state's number), or (the part's number, the noise's slot)


class Line(NamedTuple):
    """The value sum(slope * variable) + offset."""

    slopes: dict[Key, Expr]
    offset: Expr


class Group(NamedTuple):
    states: list[int]
    variables: list[Key]  # the states first
    motion: list[Line]  # the next value of each variable
    readings: list[list[Line]]  # for each sensor, values that are 0
    always: list[Line]  # these are 0 too
    outputs: dict[int, Line]  # by their place in a result


def linear_groups(builder: Builder) -> list[Group] | None:
    """None unless the system is linear, and small enough. Outputs that are not linear are left out."""
    system, tape = builder.system, builder.tape
    states = {x.slot: (-1, k) for k, x in enumerate(builder.states)}
    if (
        system.confines
        or any(system.angles[: len(states)])
        or any(equation.angle for part in system.sensors.values() for equation in part.equations.values())
    ):
        return None
    moved, fresh = _with_unknown_inputs(builder)
    sides = [[tape.nodes[root.slot].args for root in roots] for roots in builder.constraints]
    misfits = [[Expr(tape, value) - Expr(tape, reading) for value, reading in pairs] for pairs in sides]
    parts: list[list[Line]] = []
    noises: dict[Key, Line] = {}
    for k, values in enumerate([moved, *misfits]):
        if (lines := _lines(values, states, k, fresh)) is None:
            return None
        parts.append(lines)
        for key in (key for line in lines for key in line.slopes if key[0] == k):
            noises[key] = Line({}, lift(tape, between(-1, 1)) if key[1] in fresh else Expr(tape, key[1]))
    outputs = {
        k: lines[0]
        for k, value in enumerate(builder.outputs, len(states))
        if not system.angles[k] and (lines := _lines([value], states, len(parts), set())) and lines[0].slopes
    }
    always = [
        Line({(-1, k): lift(tape, -1)}, lift(tape, between(*state.always)))
        for k, state in enumerate(system.states.values())
        if state.always != UNBOUNDED
    ]
    motion = dict(zip(states.values(), parts[0], strict=True)) | noises
    links = [{key, *line.slopes} for key, line in motion.items()]
    links += [{*line.slopes} for lines in (*parts[1:], outputs.values()) for line in lines]
    groups = []
    for members in _connected(links):
        variables, own = sorted(members), sorted(k for part, k in members if part < 0)
        *readings, held = (
            [line for line in lines if members & {*line.slopes}] for lines in (*parts[1:], always)
        )
        if len(variables) > MAX_VARIABLES or sum(map(len, readings)) > MAX_READINGS:
            return None
        reported = {k: line for k, line in outputs.items() if members & {*line.slopes}}
        groups += [Group(own, variables, [motion[v] for v in variables], readings, held, reported)] * bool(
            own
        )
    return groups


def _with_unknown_inputs(builder: Builder) -> tuple[list[Expr], set[int]]:
    """The motion, with each such input as its middle plus its radius times a new variable in [-1, 1]."""
    tape, spread, fresh = builder.tape, {}, set()
    uses = Counter(slot for value in builder.moved for slot in tape.variables([value.slot]).values())
    for variable, slot in tape.variables(uses).items():
        bounds = builder.system.unknown(variable.name) if variable.kind == "known" else None
        if bounds and math.isfinite(bounds[1] - bounds[0]):
            given, unit = Expr(tape, slot), Expr(tape, tape.variable(Variable("noise", f"#{variable.name}")))
            middle = given.apply("middle")
            spread[slot] = (middle + abs(given - middle).apply("upper_end") * unit).slot
            fresh.add(unit.slot)
    return [value.at(tape.substitute(value.slot, spread)) for value in builder.moved], fresh


def _lines(values: Sequence[Expr], states: dict[int, Key], part: int, fresh: set[int]) -> list[Line] | None:
    if not values:
        return []
    tape = values[0].tape
    leaves = [[s for v, s in tape.variables([x.slot]).items() if v.kind != "known"] for x in values]
    uses = Counter(slot for slots in leaves for slot in slots)
    if nonlinear_in(tape, [value.slot for value in values], uses, branches=True):
        return None
    lines = []
    for value, slots in zip(values, leaves, strict=True):
        slopes, offset = _slopes(value, slots)
        for slot in (slot for slot in slots if slot not in states and uses[slot] == 1):
            offset += slopes.pop(slot) * (lift(tape, between(-1, 1)) if slot in fresh else value.at(slot))
        lines.append(
            Line({states.get(s, (part, s)): a for s, a in slopes.items() if tape.exact(a.slot) != 0}, offset)
        )
    return lines


def _slopes(value: Expr, slots: list[int]) -> tuple[dict[int, Expr], Expr]:
    """Of a linear value, with what it is where all the variables are 0."""
    tape, zero = value.tape, value.tape.number(0)
    found: dict[int, dict[int, int]] = {slot: {slot: tape.number(1)} for slot in slots}
    for slot in tape.ancestors([value.slot]):
        op, args, _ = tape.nodes[slot]
        if not (moving := [found[arg] for arg in args if arg in found]):
            continue
        # The slope has the same operation, and the same factor, divisor or test.
        fixed = [
            arg not in found and (op in ("mul", "div") or (op, k) == ("where", 0))
            for k, arg in enumerate(args)
        ]
        found[slot] = {
            v: tape.apply(
                op,
                *(a if same else found.get(a, {}).get(v, zero) for a, same in zip(args, fixed, strict=True)),
            )
            for v in sorted(set().union(*moving))
        }
    slopes = {v: value.at(slope) for v, slope in found.get(value.slot, {}).items()}
    return slopes, value.at(tape.substitute(value.slot, dict.fromkeys(slots, zero)))


def _connected(links: list[set[Key]]) -> list[set[Key]]:
    groups: list[set[Key]] = []
    for link in filter(None, links):
        joined = link.union(*(group for group in groups if group & link))
        groups = [group for group in groups if not group & link] + [joined]
    return groups
