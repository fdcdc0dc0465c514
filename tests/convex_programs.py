"""Programs from dense arrays, and their exact answers in rational arithmetic."""

import itertools
from fractions import Fraction

import numpy as np
from scipy import sparse

from uvar.solvers.convex.program import Affine, Blurred, Program


def affine(matrix, offset=0.0):
    matrix = sparse.csr_array(matrix, dtype=float)
    return Affine(matrix, Blurred.of(matrix.data).error, Blurred.of(np.zeros(matrix.shape[0]) + offset))


def program(rows, lo=-np.inf, hi=np.inf, balls=(), outputs=None, offset=0.0):
    """`balls` are pairs (M, m), for |M z + m| <= 1."""
    rows = affine(rows)
    height, width = rows.matrix.shape
    return Program(
        rows,
        Blurred.of(np.zeros(height) + lo),
        Blurred.of(np.zeros(height) + hi),
        np.full(height, np.nan),
        affine(
            np.vstack([np.zeros((0, width)), *(M for M, _ in balls)]), np.hstack([[], *(m for _, m in balls)])
        ),
        np.cumsum([0, *(len(m) for _, m in balls)]),
        affine(sparse.eye_array(width) if outputs is None else outputs, offset),
    )


def rational_solution(rows):
    """The one solution of a square system whose last column is its right side, or None."""
    for k in range(len(rows)):
        rows[k:] = sorted(rows[k:], key=lambda row: row[k] == 0)
        if rows[k][k] == 0:
            return None
        pivot = [a / rows[k][k] for a in rows[k]]
        rows = [
            pivot if i == k else [a - row[k] * p for a, p in zip(row, pivot, strict=True)]
            for i, row in enumerate(rows)
        ]
    return [row[-1] for row in rows]


def dot(row, point):
    return sum(Fraction(a) * Fraction(x) for a, x in zip(row, point, strict=True))


def vertices(A, b):
    """Those of A z <= b."""
    rows = [[*map(Fraction, row), Fraction(limit)] for row, limit in zip(A, b, strict=True)]
    points = (rational_solution(list(chosen)) for chosen in itertools.combinations(rows, len(A[0])))
    return [p for p in points if p and all(dot(row[:-1], p) <= row[-1] for row in rows)]


def trajectory(rng, A, C, drift, steps):
    """(matrix, lo, hi): x[0] within 5, x[k + 1] within `drift` of A x[k], readings within 0.5 of C x[k]."""
    states, eye = [rng.uniform(-5, 5, len(A))], sparse.eye_array
    for _ in range(steps - 1):
        states.append(A @ states[-1] + drift * rng.uniform(-1, 1, len(A)))
    readings = np.array(states) @ C.T + rng.uniform(-0.5, 0.5, (steps, len(C)))
    motion = sparse.kron(eye(steps - 1, steps, k=1), eye(len(A))) - sparse.kron(eye(steps - 1, steps), A)
    matrix = sparse.vstack([eye(len(A), len(A) * steps), motion, sparse.kron(eye(steps), C)], format="csr")
    middle = np.append(np.zeros(len(A) * steps), readings)
    radius = np.concatenate([np.full(len(A), 5), np.tile(drift, steps - 1), np.full(readings.size, 0.5)])
    return matrix, middle - radius, middle + radius
