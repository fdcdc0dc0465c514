"""A system as code for the machine: the routines that every set engine runs."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from uvar.compiled import Flags, Floats, Ints, inlined
from uvar.models.entries import UNBOUNDED
from uvar.models.system import Equation, System
from uvar.tape.assembly import Assembler, Routine
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Curve, NamedCurve, Node, Number, Variable
from uvar.tape.machine import Machine, forward
from uvar.tape.structure import signed_sum, signed_terms
from uvar.tracking.blocks import motion_columns, sensor_columns

# Routines 0 and 1. Then comes one for each sensor, and then any that an engine adds.
MOTION, OUTPUTS, SENSORS = 0, 1, 2
ENTRY_SIZE = 10
# The plainest entry, (VALUE, quantity, row): a state or output lies within the value in that row.
VALUE = 0

# An entry is its kind, some plain numbers, and expressions, which stand for their rows.
Entry = Sequence[int | Expr]


class Program(NamedTuple):
    machine: Machine
    spans: Ints  # of each routine: its lines of code from and to, then its entries from and to
    entries: Ints  # what to do with a routine's results
    angles: Flags  # for each state, and then each output


@inlined
def evaluate(program: Program, routine: int, boxes: Floats, known: Floats, count: int) -> range:
    """Run a routine, and return its entries' numbers."""
    spans = program.spans
    forward(program.machine, spans[routine, 0], spans[routine, 1], boxes, known, count)
    return range(spans[routine, 2], spans[routine, 3])


class Builder:
    """Builds a `Program`. An engine may add routines of its own before it calls `finish`."""

    def __init__(self, system: System, curves: Mapping[NamedCurve, Curve]) -> None:
        self.system, self.curves, self.tape = system, curves, system.tape.copy(curves)
        self.states = [Expr(self.tape, self.tape.variable(Variable("state", name))) for name in system.states]
        self._assembler = Assembler(
            self.tape, [*system.states], {k: n.within for k, n in system.noises.items()}
        )
        self._spans: list[tuple[int, int, int, int]] = []
        self._entries: list[list[int]] = []

        equations = system.motion.equations
        self.moved = [
            self._value(equations[n]) if n in equations else x
            for n, x in zip(system.states, self.states, strict=True)
        ]
        self.outputs = [self._value(equation) for equation in system.outputs.equations.values()]
        self.constraints = [
            [self.constraint(equation, column) for column, equation in part.equations.items()]
            for part in system.sensors.values()
        ]
        self.add(self.next_states(self.moved), motion_columns(system))
        self.add([(VALUE, k, value) for k, value in enumerate(self.outputs, len(self.states))])
        self.sensors = [
            self.add([], sensor_columns(system, name), constraints=[*roots, *self._in_maps(roots)])
            for name, roots in zip(system.sensors, self.constraints, strict=True)
        ]

    def next_states(self, values: Sequence[Expr]) -> list[Entry]:
        """Entries for the states that move, each held to its `always` bounds and maps."""
        entries: list[Entry] = []
        values, confined = self.confined(values), {k for plan in self.system.confines for k in plan.axes}
        for k, (name, state) in enumerate(self.system.states.items()):
            value = values[k]
            if state.always != UNBOUNDED:
                value = value.apply("meet_angle" if state.angle else "meet", Number(0, *state.always))
            entries += [(VALUE, k, value)] if name in self.system.motion.equations or k in confined else []
        return entries

    def confined(self, values: Sequence[Expr]) -> list[Expr]:
        """A value for each state, cut down to the maps."""
        found = [*values]
        for plan in self.system.confines:
            i, j = plan.axes
            found[i], found[j] = [
                found[i].apply(op, found[j], data=plan.walls) for op in ("inside_x", "inside_y")
            ]
        return found

    def _in_maps(self, roots: Sequence[Expr]) -> Iterator[Expr]:
        """Constraints that keep the states in the maps whenever one of these has a reading."""
        for plan, root in itertools.product(self.system.confines, roots):
            overstep = plan.condition(self.tape, [x.slot for x in self.states]).slot
            args = overstep, self.tape.number(Number(0, -math.inf, 0))
            yield root.at(self.tape.record(Node("equal", args, self.tape.nodes[root.slot].data)))

    def add(
        self,
        entries: Sequence[Entry],
        known: Sequence[str] = (),
        constraints: Iterable[Expr] = (),
        after: Routine | None = None,
    ) -> Routine:
        roots = [root.slot for root in constraints]
        wanted = roots + [item.slot for entry in entries for item in entry if isinstance(item, Expr)]
        routine = self._assembler.add(wanted, known, reversible=bool(roots), after=after)
        self._spans.append(
            (routine.start, routine.stop, len(self._entries), len(self._entries) + len(entries))
        )
        for entry in entries:
            numbers = [routine.rows[item.slot] if isinstance(item, Expr) else item for item in entry]
            self._entries.append(numbers + [0] * (ENTRY_SIZE - len(numbers)))
        return routine

    def finish(self, columns: int) -> Program:
        return Program(
            self._assembler.machine(columns),
            np.array(self._spans, dtype=np.int64),
            np.array(self._entries, dtype=np.int64).reshape(-1, ENTRY_SIZE),
            np.array(self.system.angles),
        )

    def _value(self, equation: Equation) -> Expr:
        value = Expr(self.tape, equation.slot)
        return signed_sum(signed_terms(value), lift(self.tape, 0)) if equation.angle else value

    def constraint(self, equation: Equation, column: str) -> Expr:
        reading = Variable("known", f"={column}")
        value, seen = self._value(equation), Expr(self.tape, self.tape.variable(reading))
        op, args = "congruent" if equation.angle else "equal", (value.slot, seen.slot)
        terms = signed_terms(value) if equation.angle else []
        for k, (sign, term) in enumerate(terms):
            # Solve for an atan2, so that it is compared modulo 2 pi and its cut does no harm.
            if abs(sign) == 1 and self.tape.nodes[term.slot].op == "atan2":
                rest = signed_sum(
                    ((-sign * count, t) for count, t in terms[:k] + terms[k + 1 :]), sign * seen
                )
                op, args = "bearing", (*self.tape.nodes[term.slot].args, rest.slot)  # type: ignore[assignment]
        return value.at(self.tape.record(Node(op, args, reading)))
