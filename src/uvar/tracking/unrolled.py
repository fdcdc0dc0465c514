"""A system over the steps of a log, as a network with evidence. Each formula is traced only once."""

import copy
import functools
import math
from collections.abc import Mapping

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.models.entries import Noise
from uvar.models.maps import Relation
from uvar.models.network import Network
from uvar.models.parts import Equation
from uvar.models.system import System
from uvar.models.templates import Filled, Template, filled_in, limits, state_map
from uvar.solvers.convex.program import Program
from uvar.tape.conditions import ZERO, Region, Within, fresh
from uvar.tape.graph import Curve, NamedCurve, Tape, Variable
from uvar.tracking.timeline import Block, motion_columns


class _Template(Template):
    @functools.cached_property
    def programs(self) -> list[Program] | None:
        """A noise that a column scales, as `dt` does, stays a variable, so that all rows have one shape."""
        region, other = self.region, copy.copy(self)
        count = len(region.outputs) - self.numbers.shape[1]
        hidden = [slot for slot in region.variables() if slot not in region.outputs]
        outputs = [*region.outputs[:count], *hidden, *region.outputs[count:]]
        other.region, other._simplifies = region.having(region.conditions, outputs), False
        return super(_Template, other).programs


class Unrolled:
    """The nodes are those of `System.unroll`, but with a name for each number, and a node for each row."""

    def __init__(self, system: System, curves: Mapping[NamedCurve, Curve], block: Block) -> None:
        self._system, self.tape, self._block = system, system.tape.copy(curves), block
        self.network, self.evidence = Network(), dict[str, Floats]()
        self.names = [[f"{name} at step {k}" for name in system.states] for k in range(block.steps)]
        self._axes = {name: axis for axis, name in enumerate(system.states)}
        self._add_start()
        self._add_motion()
        for sensor, name in enumerate(system.sensors):
            self._add_rows(name, np.flatnonzero(block.sensors == sensor))

    def _add_start(self) -> None:
        tape = Tape()
        regions = [state_map(state, state.angle).region.onto(tape) for state in self._system.states.values()]
        conditions = tuple(condition for region in regions for condition in region.conditions)
        whole = Region(tape, conditions, tuple(region.outputs[0] for region in regions))
        self.network.adopt(dict.fromkeys(self.names[0], ()), (), Relation(whole, False))

    def _add_motion(self) -> None:
        """Where the log has no value for an input, it is one more noise."""
        system, tape, inputs = self._system, self.tape, self._block.inputs[1:]
        columns, maps = motion_columns(system), dict[int, Filled]()
        ranges = [system.unknown(name) or (math.nan, math.nan) for name in columns]
        lo, hi = np.transpose(ranges)
        for missing, steps in _alike((inputs[..., 0] <= lo) & (hi <= inputs[..., 1])):
            noises, swaps = dict(system.noises), {}
            for name, within in ((columns[j], ranges[j]) for j in missing):
                noises[name] = Noise(within)
                swaps[tape.variable(Variable("known", name))] = tape.variable(Variable("noise", name))
            equations = []
            for name, state in system.states.items():
                moved = system.motion.equations.get(name)
                slot = moved.slot if moved else tape.variable(Variable("state", name))
                equations.append(Equation(tape.substitute(slot, swaps), state.angle, ""))
            known = dict(zip(columns, _numbers(inputs[steps]), strict=True))
            template = _Template(tape, equations, noises, known, np.zeros((len(equations), len(steps), 3)))
            maps |= {step: Filled(template, row) for row, step in enumerate(steps.tolist())}
        always = self._always()
        for step, case in sorted(maps.items()):
            case.is_definite, case.proviso = False, None
            self.network.adopt(dict.fromkeys(self.names[step + 1], ()), self._parents(case, step), case)
            if always:
                self.network.adopt({f"always at step {step + 1}": ()}, (*self.names[step + 1],), always)

    def _always(self) -> Relation | None:
        """A node that is 0, and holds its parents to their `always` bounds. Those are never scaled."""
        tape, states = Tape(), self._system.states.values()
        own, *slots = (fresh(tape) for _ in range(len(states) + 1))
        kept = [
            limit._replace(centre=None, angle=state.angle)
            for slot, state in zip(slots, states, strict=True)
            if not (state.angle and state.always[1] - state.always[0] >= math.tau)
            for limit in limits(tape, slot, state.always)
        ]
        kept += [plan.condition(tape, slots) for plan in self._system.confines]
        return (
            Relation(Region(tape, (Within(own, ZERO, ZERO), *kept), (own, *slots)), False) if kept else None
        )

    def _add_rows(self, sensor: str, rows: Ints) -> None:
        system, block, part = self._system, self._block, self._system.sensors[sensor]
        equations, columns = [*part.equations.values()], system.known(part)
        numbers = _numbers(block.known[rows, : len(equations) + len(columns)])
        steps, lines = np.searchsorted(block.first, rows, "right") - 1, block.lines[rows]
        for present, some in _alike(~np.isnan(numbers[: len(equations), :, 0].T)):
            if not present:
                continue
            readings, known = numbers[present][:, some], numbers[len(equations) :, some]
            template = _Template(
                self.tape,
                [equations[k] for k in present],
                system.noises,
                dict(zip(columns, known, strict=True)),
                readings - readings[..., :1],
            )
            shape = (len(present),) if len(present) > 1 else ()
            for row, (step, line) in enumerate(zip(steps[some].tolist(), lines[some].tolist(), strict=True)):
                case, name = Filled(template, row), f"{sensor} row {line}"
                if name in self.evidence:  # a message may have several rows
                    name += f" ({rows[some][row]})"
                self.network.adopt({name: shape}, self._parents(case, step), case)
                self.evidence[name] = readings[:, row, 0].reshape(shape)

    def _parents(self, case: Filled, step: int) -> tuple[str, ...]:
        return tuple(self.names[step][self._axes[name]] for name in case.template.states)


def _alike(flags: Flags) -> list[tuple[list[int], Ints]]:
    """The rows that have each pattern of flags, and the columns that it flags."""
    patterns, kinds = np.unique(flags, axis=0, return_inverse=True)
    return [(np.flatnonzero(p).tolist(), np.flatnonzero(kinds.ravel() == k)) for k, p in enumerate(patterns)]


def _numbers(values: Floats) -> Floats:
    """From [row, column, lo or hi] to [column, row, value or lo or hi]."""
    return filled_in(values).swapaxes(0, 1)
