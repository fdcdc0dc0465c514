"""Fill in a group's stages from a block of the log.

A step is one stage, and one more with no motion each time that a sensor has another row at its stamp.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints, inlined, internal, kernel
from uvar.interval.rounding import centre, most, or_entire, up
from uvar.solvers.chains.rows import copy
from uvar.tape.machine import get
from uvar.tracking.blocks import DROPPED, Block, motion_columns, sensor_columns
from uvar.tracking.linear.structure import Group, Line
from uvar.tracking.program import SENSORS, Builder, Entry, Program, evaluate


class Routines(NamedTuple):
    """A group's routines, whose entries are (row, variable, value). Variable n is the offset."""

    fixed: int  # a stage with no motion and no readings, followed by the outputs
    motion: int
    sensors: Ints  # -1 for one that does not read the group
    rows: int  # in a stage


def add_routines(builder: Builder, group: Group, number: int) -> Routines:
    """`number` is that of the builder's next routine."""
    system, n, states = builder.system, len(group.variables), len(group.states)

    def entries(lines: Sequence[Line], first: int, sign: int = 1) -> list[Entry]:
        found: list[Entry] = []
        for row, line in enumerate(lines, first):
            found += [(row, group.variables.index(key), slope) for key, slope in line.slopes.items()]
            found.append((row, n, sign * line.offset))
        return found

    rows = n + len(group.always)
    starts = np.cumsum([rows, *map(len, group.readings)]).tolist()
    fixed = entries(group.motion[states:], states) + entries(group.always, n, -1)
    builder.add(fixed + entries([*group.outputs.values()], starts[-1]))
    builder.add(entries(group.motion[:states], 0), motion_columns(system))
    for name, lines, first in zip(system.sensors, group.readings, starts, strict=False):
        builder.add(entries(lines, first, -1), sensor_columns(system, name))
    sensors = [number + SENSORS + k if lines else -1 for k, lines in enumerate(group.readings)]
    return Routines(number, number + 1, np.array(sensors, dtype=np.int64), starts[-1])


def fixed_rows(program: Program, routines: Routines, group: Group) -> Floats:
    """A stage with no motion and no readings, and then the outputs."""
    states, n = len(group.states), len(group.variables)
    blank = np.eye(routines.rows + len(group.outputs), 2 * n + 2)
    blank[states:], blank[states:, -2:] = 0, (-np.inf, np.inf)
    rows, none = np.empty((1, *blank.shape)), np.zeros(0, np.int64)
    step = Block(
        np.zeros(1, complex), np.zeros((1, 1, 2)), np.zeros(2, np.int64), none, none, np.zeros((0, 0, 2))
    )
    fill_stages(
        program, routines._replace(motion=routines.fixed), blank, step, rows, np.zeros(1, np.int64), none
    )
    return rows.reshape(blank.shape)


@internal
def _fill(program: Program, routine: int, known: Floats, rows: Floats) -> None:
    """A value that is missing or undefined could be anything."""
    n, values, last = rows.shape[1] // 2 - 1, program.machine.values, -1
    for entry in evaluate(program, routine, values, known, 1):
        r, i, source = program.entries[entry, 0], program.entries[entry, 1], program.entries[entry, 2]
        lo, hi = or_entire(get(values, source, 0))
        for k in range(2 * n if r != last else 0):
            rows[r, k] = 0.0
        if i == n:
            rows[r, -2], rows[r, -1] = lo, hi
        else:
            slope = centre((lo, hi))
            rows[r, i], rows[r, n + i] = slope, up(most(hi - slope, slope - lo))
        last = r


@kernel
def fill_stages(
    program: Program, routines: Routines, blank: Floats, block: Block, rows: Floats, steps: Ints, seen: Ints
) -> int:
    """Write each stage's rows and its step, and return their number. `seen` has room for each sensor."""
    stage = -1
    for sensor in range(len(seen)):
        seen[sensor] = -1
    for step in range(len(block.stamps)):
        stage = _open(blank, rows, steps, stage, step)
        if not math.isnan(block.inputs[step, 0, 0]):
            _fill(program, routines.motion, block.inputs[step], rows[stage])
        for row in range(block.first[step], block.first[step + 1]):
            sensor = block.sensors[row]
            if sensor > DROPPED and routines.sensors[sensor] >= 0:
                if seen[sensor] == stage:
                    stage = _open(blank, rows, steps, stage, step)
                seen[sensor] = stage
                _fill(program, routines.sensors[sensor], block.known[row], rows[stage])
    return stage + 1


@inlined
def _open(blank: Floats, rows: Floats, steps: Ints, stage: int, step: int) -> int:
    for r in range(len(blank)):
        copy(rows[stage + 1, r], blank[r])
    steps[stage + 1] = step
    return stage + 1
