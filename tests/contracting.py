"""The backward rules, one constraint at a time. The product calls them only from within its engines."""

import numpy as np

from uvar.compiled import kernel
from uvar.tape.assembly import Assembler
from uvar.tape.graph import Node, Variable
from uvar.tape.machine import backward, forward


def contract(tape, a, b, names, boxes):
    """The boxes, less points where slots `a` and `b` differ. One proved empty is all NaN."""
    return constrain(tape, "equal", (a, b), names, boxes)


def constrain(tape, op, args, names, boxes):
    """As `contract`, for any constraint: "equal", "congruent" or "bearing"."""
    assembler = Assembler(tape, names, {})
    assembler.add([tape.record(Node(op, tuple(args), Variable("known", "")))], [""], reversible=True)
    boxes = np.asarray(boxes, dtype=float)
    boxes = np.where(boxes[:, :1] <= boxes[:, 1:], boxes, np.nan).copy("C")
    _both_ways(assembler.machine(boxes.shape[2]), boxes, np.zeros((1, 2)))
    boxes[:, :, np.isnan(boxes).any(axis=(0, 1))] = np.nan
    return boxes


@kernel
def _both_ways(machine, boxes, known):
    forward(machine, 0, len(machine.code), boxes, known, boxes.shape[2])
    backward(machine, 0, len(machine.code), boxes, known, boxes.shape[2])
