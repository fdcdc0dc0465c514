"""Find the conditions that have the same shape, and record the code for each shape once."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from uvar.tape.calculus import linearise
from uvar.tape.conditions import Within
from uvar.tape.expr import PI, Expr, _and_defined, lift
from uvar.tape.graph import Node, Number, Tape, Variable
from uvar.tape.operations import OPERATIONS
from uvar.tape.structure import signed_sum, signed_terms

# Steps whose arguments are earlier steps, and then each leaf's step and whether it is an angle.
Shape = tuple[tuple[tuple[str, tuple[int, ...], Any], ...], tuple[tuple[int, bool], ...]]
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
    found: dict[Shape, list[Group]] = {}
    allowance = 2 * len(tape.ancestors(leaf.slot for leaf in leaves)) + 300
    together: list[int] = []
    for k in range(len(leaves)):
        shaped = _shaped(tape, leaves, [k], _SMALL if allowance < 0 else math.inf)
        if shaped is None:
            together.append(k)
        else:
            allowance -= 0 if shaped[0] in found else len(shaped[0][0])
            found.setdefault(shaped[0], []).append(shaped[1])
    if together and (shaped := _shaped(tape, leaves, together, math.inf)):
        found.setdefault(shaped[0], []).append(shaped[1])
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
    roots = tuple((place(leaves[k].slot), leaves[k].angle) for k in chosen)
    return (tuple(steps), roots), group


def recorded(tape: Tape, shape: Shape, width: int, constants: int, continuity: bool) -> Template:
    """Each leaf's value, form and tests, and its constraint. Without `continuity`, that test always fails."""
    inputs = [tape.variable(Variable("state", str(k))) for k in range(width + constants + len(shape[1]))]
    angles = any(angle for _, angle in shape[1])
    # The forms are in copies of the variables, so that what is worked out from the originals is a constant.
    moving = (
        [tape.record(Node("or_entire", (slot,))) for slot in inputs[:width]] if angles else inputs[:width]
    )
    plain, slots = (_replayed(tape, shape, v, inputs[width:]) for v in (inputs[:width], moving))
    originals = dict(zip(slots, plain, strict=True))
    given = [Expr(tape, slots[step]) for step, _ in shape[1]]
    roots = [_uncut(r, originals) if angle else r for r, (_, angle) in zip(given, shape[1], strict=True)]
    zero, results = lift(tape, 0), list[int]()
    for whole, root, form in zip(given, roots, linearise(roots, moving), strict=True):
        tests = _defined(whole), _continuous(root) if continuity else zero
        results += [x.slot for x in (root, form.offset, *tests, *(form.slopes.get(v, zero) for v in moving))]
    constraints = [
        tape.record(Node("congruent" if angle else "equal", (plain[step], limits), Variable("known", "")))
        for (step, angle), limits in zip(shape[1], inputs[width + constants :], strict=True)
    ]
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


def _defined(root: Expr) -> Expr:
    tape = root.tape
    test = _and_defined(lift(tape, 1), root)
    for slot in tape.ancestors([root.slot]) if tape.partial[root.slot] else ():
        if tape.nodes[slot].op == "tan":  # no double is a pole, but a box may hold one
            test = abs(root.at(slot)).apply("less", 1e300).apply("where", test, 0)
    return test


def _continuous(root: Expr) -> Expr:
    """A test that holds over a box only if nothing in the formula jumps there."""
    tape, test = root.tape, lift(root.tape, 1)
    for z in map(root.at, tape.ancestors([root.slot])):
        op, args, _ = tape.nodes[z.slot]
        if op == "less":
            test = z.apply("lower_end").apply("less", z.apply("upper_end")).apply("where", 0, test)
        elif (
            args and (rule := OPERATIONS[op].smooth) and (smooth := rule(z, *map(root.at, args))) is not None
        ):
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
