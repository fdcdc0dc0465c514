"""A system that runs backwards in time, so that a filter can run on it.

Each formula is split as x' = a x + rest, and solved as x = (x' - rest) / a. Where `a` and `rest` need the
earlier state, they get its bounds from the log at first, and then the solutions so far. The true earlier
state satisfies every round of that, so it is sound whether or not the motion has an inverse.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.models.system import Equation, Part, System
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Curve, NamedCurve, Number, Variable
from uvar.tracking.blocks import Block, motion_columns
from uvar.tracking.loop import LO
from uvar.tracking.program import VALUE, Builder, Entry

ROUNDS = 3


class Reversed(Builder):
    """Builds the program of the reversed system, which holds each state to its bounds at every step."""

    def __init__(self, forward: Builder, curves: Mapping[NamedCurve, Curve]) -> None:
        system = copy.copy(forward.system)
        system.tape = tape = forward.tape
        self._limits = [tape.variable(Variable("known", f"#{name}")) for name in system.states]
        solved = zip(system.states.items(), _earlier(forward, self._limits), strict=True)
        equations = {name: Equation(slot, state.angle, "") for (name, state), slot in solved}
        # The bounds must be columns even where no formula needs them.
        equations |= {f"#{k}": Equation(slot, False, "") for k, slot in enumerate(self._limits)}
        system.motion = Part(equations)
        columns = [*motion_columns(forward.system), *(f"#{name}" for name in system.states)]
        self._columns = [columns.index(name) for name in motion_columns(system)]
        super().__init__(system, curves)

    def next_states(self, values: Sequence[Expr]) -> list[Entry]:
        return [
            (VALUE, k, value.apply("meet_angle" if self.system.angles[k] else "meet", value.at(limits)))
            for k, (value, limits) in enumerate(zip(self.confined(values), self._limits, strict=True))
        ]

    def block(self, block: Block, out: Floats) -> Block:
        """The steps from the last but one back to the first, within their bounds in `out`."""
        inputs = np.concatenate([block.inputs[1:], out[:-1, : len(self.states), LO:]], axis=1)
        rows = block.first[-2]
        parts: tuple[Any, ...] = (
            block.stamps[:-1],
            inputs[:, self._columns],
            rows - block.first[:-1],
            *(array[:rows] for array in (block.sensors, block.lines, block.known)),
        )
        return Block(*(array[::-1].copy() for array in parts))


def _earlier(forward: Builder, limits: list[int]) -> list[int]:
    """Each earlier state, as a formula of the later ones."""
    system: System = forward.system
    tape, slots = forward.tape, [x.slot for x in forward.states]
    splits = [_split(value, x.slot) for value, x in zip(forward.moved, forward.states, strict=True)]
    found = dict(zip(slots, limits, strict=True))
    # Where an angle steers others, its noise is a plain range: as a variable, it triples their work.
    # The first field only tells ranges apart. From 0, it would take a symmetric one for its own negative.
    ranges = {
        tape.variable(Variable("noise", name)): tape.number(Number(k, *noise.within))
        for k, (name, noise) in enumerate(system.noises.items(), 1)
        if noise.within[0] < noise.within[1]
    }
    plain: dict[int, int] = {}
    # A formula that needs few states goes first, so that a chain of them is solved in one round.
    order = sorted(
        range(len(slots)), key=lambda k: len({*tape.ancestors([forward.moved[k].slot])} & {*slots})
    )
    for k in order * ROUNDS:
        x = forward.states[k]
        a, rest = (x.at(tape.substitute(part.slot, found | plain)) for part in splits[k])
        if (factor := tape.exact(a.slot)) == 0 or (system.angles[k] and factor not in (1, -1)):
            continue
        solved = (x - rest) / a
        if tape.partial[(1 / a).slot]:  # a may be 0
            solved = (-abs(a)).apply("less", 0).apply("where", solved, x.at(limits[k]))
        found[x.slot] = solved.slot
        if system.angles[k]:
            plain[x.slot] = tape.substitute(solved.slot, ranges)
    return [found[slot] for slot in slots]


def _split(root: Expr, state: int) -> tuple[Expr, Expr]:
    """`root` as a * state + rest, where `a` is free of the state and takes all that it plainly can."""
    tape, zero = root.tape, lift(root.tape, 0)
    found = {state: (lift(tape, 1), zero)}
    reach = tape.dependence([root.slot], [state])
    for slot in reach:
        op, args, _ = tape.nodes[slot]
        if found.keys().isdisjoint(args):
            continue
        parts = [found.get(arg, (zero, root.at(arg))) for arg in args]
        if op in ("add", "sub", "neg"):
            a, rest = (first.apply(op, *others) for first, *others in zip(*parts, strict=True))
        elif op in ("mul", "div") and not reach[args[1]]:
            a, rest = (part.apply(op, root.at(args[1])) for part in parts[0])
        elif op == "mul" and not reach[args[0]]:
            a, rest = (root.at(args[0]) * part for part in parts[1])
        else:
            continue
        found[slot] = a, rest
    return found.get(root.slot, (zero, root))
