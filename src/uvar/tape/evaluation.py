"""Evaluate a tape from Python, on a batch of points or of boxes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Floats, kernel
from uvar.tape.assembly import Assembler
from uvar.tape.graph import Tape, Variable
from uvar.tape.machine import Machine, forward
from uvar.tape.operations import OPERATIONS


def at_points(tape: Tape, roots: Sequence[int], values: Mapping[Variable, ArrayLike]) -> list[Floats]:
    """The roots' values in plain floating point, which is NaN where they are undefined."""
    found: dict[int, Any] = {}
    with np.errstate(all="ignore"):
        for slot in tape.ancestors(roots):
            op, args, data = tape.nodes[slot]
            if not args:
                found[slot] = np.asarray(data.value if op == "number" else values[data], dtype=float)
            elif rule := OPERATIONS[op].point:
                found[slot] = rule(*(found[arg] for arg in args), *(data.operands if data else ()))
    return [found[root] for root in roots]


def over_boxes(tape: Tape, roots: Sequence[int], names: Sequence[str], boxes: Floats) -> Floats:
    """The roots' ranges over boxes of the named states. Both arrays are [k, lo or hi, box]."""
    assembler = Assembler(tape, names, {})
    routine = assembler.add(roots)
    machine = assembler.machine(boxes.shape[2])
    boxes = np.asarray(boxes, dtype=float)
    # Reversed bounds become NaN, or arithmetic could bring them back to life.
    _run(machine, np.where(boxes[:, :1] <= boxes[:, 1:], boxes, np.nan).copy("C"), np.zeros((1, 2)))
    return machine.values[[routine.rows[root] for root in roots]]


@kernel
def _run(machine: Machine, boxes: Floats, known: Floats) -> None:
    forward(machine, 0, len(machine.code), boxes, known, boxes.shape[2])
