"""The little linear algebra that Newton's method needs, on matrices that are dense or sparse."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from uvar.compiled import Floats

Matrix = Any  # an array, or compressed rows
Solver = Callable[[Floats], Floats]


def stretched(matrix: Matrix, rows: Floats, columns: Floats | None = None) -> Matrix:
    """The matrix with each row, and perhaps each column, times a factor."""
    if isinstance(matrix, np.ndarray):
        return matrix * rows[:, None] if columns is None else matrix * rows[:, None] * columns
    matrix = matrix.tocsr()
    data = (
        matrix.data
        * rows.repeat(np.diff(matrix.indptr))
        * (1 if columns is None else columns[matrix.indices])
    )
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def definite_solver(matrix: Matrix, diagonal: Floats | float) -> Solver | None:
    """A solver for a symmetric matrix plus a diagonal, or None unless their sum is positive definite."""
    if isinstance(matrix, np.ndarray):
        (shifted := matrix.copy()).ravel()[:: len(matrix) + 1] += diagonal
        factor, failed = lapack.dpotrf(shifted)
        return None if failed else lambda right: lapack.dpotrs(factor, right)[0]
    from scipy.sparse.linalg import splu

    diagonal = np.full(matrix.shape[0], diagonal)
    steps = np.arange(len(diagonal) + 1)
    total = matrix.tocsc() + sparse.csc_array((diagonal, steps[:-1], steps))
    try:  # minimum degree would take quadratic time where many rows share a variable
        lu = splu(total, "COLAMD", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:  # it is singular
        return None
    return lu.solve if (lu.U.diagonal() > 0).all() and (lu.perm_r == lu.perm_c).all() else None
