"""The programs of many rows at once, where a template is linear for any values of its columns."""

import dataclasses
import math

import numpy as np
from scipy import sparse

from uvar.compiled import Floats
from uvar.solvers.convex.program import Affine, Blurred, Program
from uvar.tape.calculus import derivative
from uvar.tape.conditions import ZERO, Region, Within
from uvar.tape.evaluation import at_points, over_boxes
from uvar.tape.expr import Expr
from uvar.tape.structure import nonlinear_in


def programs(region: Region, numbers: Floats, first: Program) -> list[Program] | None:
    """A program for each row of `numbers`, which fill in the region's last outputs, or None if we cannot.

    They take their limits from the program of the `first` row.
    """
    tape, count = region.tape, len(region.outputs) - numbers.shape[1]
    unknowns, filled = region.outputs[:count], [tape.nodes[slot].data for slot in region.outputs[count:]]
    roots = [condition.slot for condition in region.conditions if isinstance(condition, Within)]
    is_plain = len(roots) == len(region.conditions) and {*region.variables()} <= {*region.outputs}
    if not is_plain or nonlinear_in(tape, roots, unknowns):
        return None
    offsets = [tape.substitute(root, dict.fromkeys(unknowns, tape.number(ZERO))) for root in roots]
    slopes = [[derivative(Expr(tape, root), slot).slot for slot in unknowns] for root in roots]
    is_used = np.array([[tape.exact(slope) != 0 for slope in row] for row in slopes])
    slots = [*np.array(slopes)[is_used].tolist(), *offsets]
    tests = [(Expr(tape, offset) < math.inf).slot for offset in offsets]  # 1 where it is defined

    ends = over_boxes(tape, slots + tests, [v.name for v in filled], numbers[..., 1:].transpose(1, 2, 0))
    if not np.isfinite(ends).all() or (ends[len(slots) :] != 1).any():
        return None
    lo, hi = ends[: len(slots)].transpose(1, 2, 0)
    found = at_points(tape, slots, dict(zip(filled, numbers[..., 0].T, strict=True)))
    values = np.clip(np.column_stack(np.broadcast_arrays(*found)), lo, hi)
    with np.errstate(over="ignore"):
        errors = np.where(lo == hi, 0, np.nextafter(np.maximum(hi - values, values - lo), np.inf))
    if not np.isfinite(errors).all():
        return None

    pattern = sparse.csr_array(is_used)
    size, layout = pattern.nnz, (pattern.indices, pattern.indptr)
    matrices = (sparse.csr_array((value[:size], *layout), shape=pattern.shape) for value in values)
    return [
        dataclasses.replace(first, rows=Affine(matrix, error[:size], Blurred(value[size:], error[size:])))
        for matrix, value, error in zip(matrices, values, errors, strict=True)
    ]
