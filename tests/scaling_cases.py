"""Small builders of programs and regions, for the tests of the point estimate."""

import numpy as np
from scipy import sparse

from uvar.solvers.convex.program import Affine, Blurred, Program
from uvar.tape.conditions import Region, Within, fresh
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Number, Tape
from uvar.tape.tracing import Traced, Tracer


def affine(matrix, offset=0.0):
    matrix = sparse.csr_array(matrix, dtype=float)
    return Affine(matrix, Blurred.of(matrix.data).error, Blurred.of(offset + np.zeros(matrix.shape[0])))


def program(rows, lo, hi, centres=None, balls=()):
    """Rows are centred unless told otherwise. Each ball is (matrix, offset)."""
    rows, lo, hi = affine(rows), np.asarray(lo, dtype=float), np.asarray(hi, dtype=float)
    size = rows.matrix.shape[1]
    return Program(
        rows,
        Blurred.of(lo),
        Blurred.of(hi),
        lo / 2 + hi / 2 if centres is None else np.asarray(centres, dtype=float),
        affine(
            np.vstack([np.empty((0, size)), *(m for m, _ in balls)]), np.hstack([[], *(c for _, c in balls)])
        ),
        np.cumsum([0, *(len(m) for m, _ in balls)]),
        affine(sparse.eye_array(size)),
    )


def squares(readings, width=1.0):
    """A point within `width` of each reading on every axis. Returns the arguments of `of_program`."""
    readings = np.asarray(readings, dtype=float)
    count, size = readings.shape
    rows = sparse.vstack([sparse.eye_array(size)] * count)
    found = program(rows, readings.ravel() - width, readings.ravel() + width, readings.ravel())
    return found, np.arange(count).repeat(size), [], np.ones(count)


def trajectory(A, C, w, v, ys):
    """The first state within 5, each next within w of A x, and each reading within v of C x."""
    steps, n = len(ys), len(A)
    motion = sparse.eye_array(steps * n) - sparse.kron(sparse.eye_array(steps, k=-1), sparse.csr_array(A))
    rows = sparse.vstack([motion, sparse.kron(sparse.eye_array(steps), sparse.csr_array(C))], "csr")
    rows.eliminate_zeros()
    centres = np.concatenate([np.zeros(steps * n), ys.ravel()])
    widths = np.concatenate([np.full(n, 5), np.tile(w, steps - 1), np.tile(v, steps)])
    owners = np.concatenate([np.arange(steps).repeat(n), steps + np.arange(steps).repeat(len(C))])
    return program(rows, centres - widths, centres + widths, centres), owners, [], np.ones(2 * steps)


def between(value, lo, hi, centre=None, angle=False):
    value = value.items.item()
    centre = centre.items.item() if isinstance(centre, Traced) else centre
    slot = None if centre is None else lift(value.tape, centre).slot
    return Within(value.slot, Number.of(float(lo)), Number.of(float(hi)), slot, angle)


def near(value, centre, width, angle=False):
    return between(value, centre - width, centre + width, float(centre), angle)


def region(size, conditions, outputs=lambda x: x):
    """`conditions` maps the variables to a condition for each owner. Returns the arguments of `of_region`."""
    tape = Tape()
    x = Traced(Tracer(tape), np.array([Expr(tape, fresh(tape)) for _ in range(size)], dtype=object))
    found = tuple(conditions(x))
    return Region(tape, found, tuple(item.slot for item in outputs(x).items.ravel())), np.ones(len(found))
