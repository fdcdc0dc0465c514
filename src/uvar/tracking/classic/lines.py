"""Each formula of a system as a row of slopes and an offset, which enclose it over the present bounds."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uvar.compiled import Flags, Floats, Ints, internal
from uvar.interval.rounding import centre, most, or_entire
from uvar.models.entries import UNBOUNDED
from uvar.tape.calculus import rough_forms
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Number, Variable
from uvar.tape.machine import get
from uvar.tape.structure import nonlinear_in, signed_sum
from uvar.tape.terms import ONE, negated
from uvar.tracking.blocks import motion_columns, sensor_columns, unknown_range
from uvar.tracking.program import Builder, Entry, Program, evaluate

_OFFSET = -1  # an entry is (row, column or this, value)


class Lines(NamedTuple):
    """Rows for the motion, the outputs, and each sensor's misfits, which are 0.

    A column is a state, or else a noise of the motion that several states share, scaled to [-1, 1].
    """

    slopes: Floats  # [row, column]
    doubts: Floats  # how far the true slopes may be from those
    offsets: Floats  # [row, lo or hi]
    modular: Flags  # a misfit that is 0 only modulo 2 pi
    first: Ints  # the first row of each of those parts, and the end


@internal
def refresh(lines: Lines, program: Program, part: int, boxes: Floats, known: Floats) -> None:
    """Evaluate one part. The one after the last is the entries that need that only once."""
    for entry in evaluate(program, len(lines.first) - 1 + part, boxes, known, 1):
        row, column = program.entries[entry, 0], program.entries[entry, 1]
        lo, hi = or_entire(get(program.machine.values, program.entries[entry, 2], 0))
        if column == _OFFSET:
            lines.offsets[row, 0], lines.offsets[row, 1] = lo, hi
        else:
            lines.slopes[row, column] = slope = centre((lo, hi))
            lines.doubts[row, column] = most(hi - slope, slope - lo)


class Lineariser:
    """Adds a routine for each part to a builder, and then one for the entries that never change."""

    def __init__(self, builder: Builder) -> None:
        system, tape = builder.system, builder.tape
        self._builder, self._tape, self._zero = builder, tape, lift(tape, 0)
        self._axes = {x.slot: k for k, x in enumerate(builder.states)}
        leaves = {slot: node.data for slot, node in enumerate(tape.nodes) if node.op == "variable"}
        self._changing = {slot for slot, leaf in leaves.items() if leaf.kind != "noise"}
        # Whatever may be wide must be a variable of the forms, or their slopes would be wide too.
        self._ranges = {slot: found for slot, leaf in leaves.items() if (found := self._range(leaf))}

        roots = [root for own in builder.constraints for root in own]
        values = [*builder.moved, *builder.outputs, *map(self._misfit, roots)]
        self._numbers: list[dict[int, Number]] = [{} for _ in values]
        rests = [self._peel(value, own) for value, own in zip(values, self._numbers, strict=True)]
        n, operations = len(self._axes), [tape.nodes[root.slot].op for root in roots]
        used = [[slot for slot in tape.ancestors([rest.slot]) if slot in self._ranges] for rest in rests]
        uses = Counter(slot for slots in used[:n] for slot in slots if slot not in self._axes)
        shared = [s for s, count in uses.items() if count > 1 and all(map(math.isfinite, self._ranges[s]))]
        # A rest with no column in it is just an offset.
        varying = {
            slot for slots in used if any(s in self._axes or s in shared for s in slots) for slot in slots
        }
        self._forms = rough_forms(rests, sorted(varying))
        self._shared = {slot: k for k, slot in enumerate(shared, n)}

        first = np.cumsum([0, n, len(builder.outputs), *map(len, builder.constraints)])
        columns = [motion_columns(system), [], *(sensor_columns(system, name) for name in system.sensors)]
        self._fixed: list[Entry] = []
        for start, stop, known in zip(first[:-1].tolist(), first[1:].tolist(), columns, strict=True):
            builder.add([entry for row in range(start, stop) for entry in self._entries(row)], known)
        builder.add(self._fixed)

        slopes, doubts = np.zeros((2, len(values), n + len(shared)))
        for row, numbers in enumerate(self._numbers):
            for column, (value, lo, hi) in numbers.items():
                slopes[row, column] = value
                if lo < hi:
                    doubts[row, column] = max(hi - value, value - lo)
        modular = np.array([False] * first[2] + [op == "congruent" for op in operations])
        self.lines = Lines(slopes, doubts, np.zeros((len(values), 2)), modular, first)
        # Then the rows say all that the formulas do.
        slots = [rest.slot for rest in rests[:n] + rests[first[2] :]]
        self.is_linear = (
            all(op == "equal" for op in operations)
            and not any(state.angle or state.always != UNBOUNDED for state in system.states.values())
            and not any(tape.partial[slot] for slot in slots)
            and not nonlinear_in(tape, slots, self._ranges)
        )

    def _range(self, leaf: Variable) -> tuple[float, float] | None:
        system = self._builder.system
        if leaf.kind == "known":
            return next(
                filter(None, (unknown_range(system, file, leaf.name) for file in system.inputs)), None
            )
        return system.noises[leaf.name].within if leaf.name in system.noises else UNBOUNDED

    def _misfit(self, root: Expr) -> Expr:
        op, slots, _ = self._tape.nodes[root.slot]
        a, b, *angle = map(root.at, slots)
        # A bearing puts (b, a) on a ray. The ray's line, unlike atan2, has no cut.
        return a * angle[0].apply("cos") - b * angle[0].apply("sin") if op == "bearing" else a - b

    def _peel(self, value: Expr, numbers: dict[int, Number]) -> Expr:
        """Move a sum's plain multiples of states into `numbers`, and return the rest.

        A form of a dense matrix would take longer to record than a thousand steps take to run.
        """
        nodes, axes = self._tape.nodes, self._axes
        stack, opened, rest = [(1, value.slot)], set(), []
        while stack:
            sign, slot = stack.pop()
            op, args, _ = nodes[slot]
            if op in ("add", "sub") and slot not in opened:
                opened.add(slot)
                stack += (sign if op == "add" else -sign, args[1]), (sign, args[0])
                continue
            factor, state = ONE, slot
            if op == "mul":
                other, state = args if args[1] in axes else args[::-1]
                factor = nodes[other].data
            if state in axes and isinstance(factor, Number) and axes[state] not in numbers:
                numbers[axes[state]] = factor if sign > 0 else negated(factor)
            else:
                rest.append((sign, value.at(slot)))
        return signed_sum(rest[1:], rest[0][1]) if rest and rest[0][0] > 0 else signed_sum(rest, self._zero)

    def _entries(self, row: int) -> Sequence[Entry]:
        form, numbers = self._forms[row], self._numbers[row]
        shared = self._shared if row < len(self._axes) else {}
        offset, found = form.without([*self._axes, *shared]), dict[int, Expr]()
        for slot, slope in form.slopes.items():
            if slot in shared:
                column, middle = shared[slot], slope.at(slot).apply("middle")
                offset += slope * middle
                slope *= abs(slope.at(slot) - middle).apply("upper_end")
            elif slot in self._axes:
                column = self._axes[slot]
                slope += numbers.pop(column, 0)
            else:
                continue
            found[column] = slope
        entries = list[Entry]()
        for column, value in (found | {_OFFSET: offset}).items():
            changes = not self._changing.isdisjoint(self._tape.ancestors([value.slot]))
            (entries if changes else self._fixed).append((row, column, value))
        return entries
