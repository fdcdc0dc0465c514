"""Find the conditions that have the same shape, and record the code for each shape once."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

from uvar.tape.calculus import linearise
from uvar.tape.conditions import Within
from uvar.tape.expr import PI, Expr, _and_defined, lift
from uvar.tape.graph import Node, Number, Tape, Variable
from uvar.tape.operations import OPERATIONS
from uvar.tape.structure import signed_sum, signed_terms

# Steps whose arguments are earlier steps. Then each leaf's step, and whether it is an angle and is partial.
Shape = tuple[tuple[tuple[str, tuple[int, ...], Any], ...], tuple[tuple[int, bool, bool], ...]]
_SMALL = 30  # steps


@dataclasses.dataclass
class Group:
    """Leaves that are evaluated together, and what they feed into their shape."""

    leaves: list[int]
    variables: list[int]
    constants: list[Number]


@dataclasses.dataclass
class Template:
    """Slots on a tape whose variables are named by their place among the inputs."""

    results: list[int]
    constraints: list[int]
    curved: list[bool]


def grouped(tape: Tape, leaves: Sequence[Within]) -> dict[Shape, list[Group]]:
    """Each leaf is a group, unless long formulas share most of their work, as in a simulation."""
    allowance = 2 * len(tape.ancestors(leaf.slot for leaf in leaves)) + 300
    found: dict[Shape, list[Group]] = {}
    for limit in (math.inf, _SMALL):
        found, together = {}, []
        for k in range(len(leaves)):
            if (shaped := _shaped(tape, leaves, [k], limit)) is None:
                together.append(k)
                continue
            allowance -= 0 if shaped[0] in found else len(shaped[0][0])
            found.setdefault(shaped[0], []).append(shaped[1])
            if allowance < 0 and limit > _SMALL:
                break
        else:
            if together and (shaped := _shaped(tape, leaves, together, math.inf)):
                found[shaped[0]] = [shaped[1]]
            break
    return found


def _shaped(
    tape: Tape, leaves: Sequence[Within], chosen: list[int], limit: float
) -> tuple[Shape, Group] | None:
    group, steps = Group(chosen, [], []), list[tuple[str, tuple[int, ...], Any]]()
    places: dict[int, int] = {}

    def place(slot: int, exponent: bool = False) -> int:
        op, _, number = tape.nodes[slot]
        if op != "number":
            return places[slot]
        steps.append(("number", (), number) if exponent else ("constant", (), len(group.constants)))
        group.constants += [] if exponent else [number]  # an exponent decides which rules apply
        return len(steps) - 1

    stack = [leaves[k].slot for k in reversed(chosen)]
    while stack:
        op, args, data = tape.nodes[slot := stack[-1]]
        if len(steps) + len(stack) > limit:
            return None
        if waiting := [a for a in reversed(args) if a not in places and tape.nodes[a].op != "number"]:
            stack += waiting
            continue
        stack.pop()
        if slot not in places and op != "number":
            if op == "variable":
                data = len(group.variables)
                group.variables.append(slot)
            steps.append((op, tuple([place(a, op == "power" and k == 1) for k, a in enumerate(args)]), data))
            places[slot] = len(steps) - 1
    roots = tuple((place(leaves[k].slot), leaves[k].angle, tape.partial[leaves[k].slot]) for k in chosen)
    return (tuple(steps), roots), group


def recorded(tape: Tape, shape: Shape, width: int, constants: int, continuity: bool) -> Template:
    """Each leaf's value, form and tests, and its constraint. Without `continuity`, that test always fails."""
    steps, angles, partial = zip(*shape[1], strict=True)
    inputs = [tape.variable(Variable("state", str(k))) for k in range(width + constants + 2 * len(steps))]
    moving, extras = inputs[:width], inputs[width + constants :]
    plain = slots = _replayed(tape, shape, moving, inputs[width:])
    if any(angles):
        # Take the forms in copies of the variables, so that `_uncut` can use the originals as constants.
        moving = [tape.record(Node("or_entire", (slot,))) for slot in moving]
        slots = _replayed(tape, shape, moving, inputs[width:])
    originals, given = dict(zip(slots, plain, strict=True)), [Expr(tape, slots[step]) for step in steps]
    roots = [_uncut(root, originals) if angle else root for root, angle in zip(given, angles, strict=True)]
    zero, one = lift(tape, 0), lift(tape, 1)
    defined = _defined(one, [*itertools.compress(given, partial)])
    continuous = _continuous(one, roots) if continuity else zero
    results, constraints = list[int](), []
    for k, form in enumerate(linearise(roots, moving)):
        slopes = (form.slopes.get(slot, zero) for slot in moving)
        results += [
            x.slot for x in (roots[k], form.offset, defined if partial[k] else one, continuous, *slopes)
        ]
        # A leaf that is switched off may be undefined without the others minding.
        value = (
            tape.apply("where", extras[2 * k + 1], plain[steps[k]], zero.slot)
            if len(steps) > 1
            else plain[steps[k]]
        )
        op = "congruent" if angles[k] else "equal"
        constraints.append(tape.record(Node(op, (value, extras[2 * k]), Variable("known", ""))))
    return Template(results, constraints, _curved(shape))


def _replayed(tape: Tape, shape: Shape, variables: Sequence[int], constants: Sequence[int]) -> list[int]:
    slots: list[int] = []
    for op, args, data in shape[0]:
        given = variables if op == "variable" else constants if op == "constant" else None
        slots.append(given[data] if given else tape.record(Node(op, tuple(slots[a] for a in args), data)))
    return slots


def _uncut(angle: Expr, originals: dict[int, int]) -> Expr:
    """The same angle modulo 2 pi, without `wrap`, and with the cut of each atan2 turned away from the box."""
    terms = []
    for count, term in signed_terms(angle):
        op, args, _ = angle.tape.nodes[term.slot]
        if op == "atan2":
            behind = angle.at(originals[args[1]]).apply("upper_end").apply("less", 0)
            y, x = (angle.at(arg) * behind.apply("where", -1, 1) for arg in args)
            term = y.apply("atan2", x) + behind.apply("where", PI, 0)
        terms.append((count, term))
    return signed_sum(terms, lift(angle.tape, 0))


def _defined(test: Expr, roots: list[Expr]) -> Expr:
    """A test that holds over a box only if the formulas are defined all over it."""
    tape, test = test.tape, _and_defined(test, *roots)
    for slot in tape.ancestors(root.slot for root in roots):
        if tape.nodes[slot].op == "tan":  # no double is a pole, but a box may hold one
            test = abs(test.at(slot)).apply("less", 1e300).apply("where", test, 0)
    return test


def _continuous(test: Expr, roots: list[Expr]) -> Expr:
    """A test that holds over a box only if nothing in the formulas jumps there."""
    tape = test.tape
    for z in map(test.at, tape.ancestors(root.slot for root in roots)):
        op, args, _ = tape.nodes[z.slot]
        if op == "less":
            test = z.apply("lower_end").apply("less", z.apply("upper_end")).apply("where", 0, test)
        elif args and (rule := OPERATIONS[op].smooth) and (smooth := rule(z, *map(z.at, args))) is not None:
            test = smooth.apply("where", test, 0)
    return test


def _curved(shape: Shape) -> list[bool]:
    """For each variable, whether it goes through anything but sums and constant factors."""
    steps, varies = shape[0], list[bool]()
    for op, args, _ in steps:
        varies.append(op == "variable" or any(varies[a] for a in args))
    bent = [False] * len(steps)
    for k in reversed(range(len(steps))):
        op, args, _ = steps[k]
        scaled = (op == "mul" and not all(varies[a] for a in args)) or (op == "div" and not varies[args[1]])
        for a in args:
            bent[a] |= bent[k] or not (scaled or op in ("add", "sub", "neg"))
    return [flag for flag, step in zip(bent, steps, strict=True) if step[0] == "variable"]
