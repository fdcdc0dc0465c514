"""What the sets that are given by arrays have in common."""

from typing import Any

import numpy as np

from uvar.compiled import Flags, Ints
from uvar.errors import InputError
from uvar.sets.base import Set, is_traced
from uvar.sets.box import Box
from uvar.sets.near import Near
from uvar.solvers.convex.program import Affine, Program
from uvar.tape.relations import RelationTracer
from uvar.tape.tracing import Traced, Tracer


def tracer_of(*values: Any) -> Tracer | None:
    """The active tracer, if any of these parameters depends on its function's arguments."""
    return tracer if (tracer := Tracer.active()) and is_traced(*values) else None


def traced(tracer: Tracer, value: Any) -> Any:
    return Traced(tracer, tracer.exprs(value))


def relating(tracer: Tracer, name: str) -> RelationTracer:
    if not isinstance(tracer, RelationTracer):
        raise InputError(f"a System's noise must be a Box, but got a {name}")
    return tracer


def finite(a: Near, b: Near) -> tuple[Near, Near]:
    if not (np.isfinite(a.error).all() and np.isfinite(b.error).all()):
        raise InputError("the set's numbers are too large for floats; use larger units")
    return a, b


def side_by_side(a: Near, b: Near) -> Near:
    """The matrix with these two blocks on its diagonal."""
    gaps = (Near.exact(np.zeros((p.shape[0], q.shape[1]))) for p, q in ((a, b), (b, a)))
    return Near.joined([Near.joined([a, next(gaps)], axis=1), Near.joined([next(gaps), b], axis=1)])


def program(rows: Near, lo: Near, hi: Near, outputs: Affine) -> Program:
    """One with no balls."""
    unscaled = np.full(lo.shape, np.nan)
    return Program(rows.affine(), lo, hi, unscaled, rows[:0].affine(), np.zeros(1, dtype=np.int64), outputs)


def holds_with_fixed_axes(values: Set, points: Near, centre: Near, moving: Flags) -> Ints:
    """An axis that never leaves the centre is compared as in a box, which can prove a decimal equal."""
    fixed, axes = centre[~moving], np.flatnonzero(moving).tolist()
    votes = Box._between(fixed, fixed, fixed.shape)._holds(points[:, ~moving])
    return np.minimum(votes, values._projected(axes, (len(axes),))._holds(points[:, axes])) if axes else votes
