"""A convex set as cvxpy constraints."""

import itertools
from typing import Any

import numpy as np

from uvar.errors import InputError, extra
from uvar.sets.base import Set


def constraints(values: Set, variable: Any) -> list[Any]:
    cp = extra("cvxpy", "cvxpy", "to_cvxpy")
    if not isinstance(variable, cp.Expression) or variable.size != values.dimension:
        raise InputError(f"to_cvxpy needs a cvxpy expression of shape {values.shape}, but got {variable!r}")
    programs, x = values.programs(), cp.vec(variable, order="C")
    if programs is None or len(programs) > 1:
        raise InputError(f"to_cvxpy needs a set that is known to be convex, but this is {values}")
    if not programs:
        return [x >= 1, x <= 0]
    (program,) = programs
    outputs, offset = program.outputs.matrix, program.outputs.offset.value
    if program.variables == x.size == outputs.nnz and (outputs.diagonal() == 1).all():
        z, found = x - offset, []
    else:
        z = cp.Variable(program.variables) if program.variables else np.zeros(0)
        found = [x == outputs @ z + offset]
    lo, hi = (limit.value - program.rows.offset.value for limit in (program.lo, program.hi))
    sides = (("__eq__", lo, lo == hi), ("__ge__", lo, lo != hi), ("__le__", hi, lo != hi))
    for relation, limit, wanted in sides:
        if len(rows := np.flatnonzero(wanted & np.isfinite(limit))):
            found.append(getattr(cp.Constant(0) + program.rows.matrix[rows] @ z, relation)(limit[rows]))
    for start, stop in itertools.pairwise(program.ball_starts):
        found.append(
            cp.norm(program.balls.matrix[start:stop] @ z + program.balls.offset.value[start:stop]) <= 1
        )
    return found
