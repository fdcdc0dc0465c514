"""The natural size of each variable and row, so that no tolerance depends on the user's units."""

import numpy as np
from scipy import sparse

from uvar.compiled import Flags, Floats

# A row belongs to an owner, numbered from 0, whose scale it may not exceed. Or else it is at most 0, or is 0.
HARD, EQUATION = -1, -2
DOMAIN = -3  # a hard row beyond which others are undefined
TOLERANCE = 1e-9  # of a row's reach: how far it may fail where a set has no interior
ROUNDING = float(np.finfo(float).eps)
_PASSES = 8


def measure(
    matrix: sparse.csr_array, widths: Floats, equations: Flags, fallback: Floats
) -> tuple[Floats, Floats]:
    """Each variable's unit, and each row's reach: the most that one unit of a variable moves it.

    A unit is the least change that moves some row by its width. Rows with an infinite width pass units on
    from one variable to another, and one that none reaches takes its `fallback` as its width.
    """
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    columns, entries = matrix.indices, np.abs(matrix.data)
    if not (used := (entries > 0) & (entries < np.inf)).all():
        rows, columns, entries = rows[used], columns[used], entries[used]

    def largest(values: Floats) -> Floats:
        found = np.zeros(len(widths))
        np.maximum.at(found, rows, values)
        return found

    units, sizes = np.full(matrix.shape[1], np.inf), widths
    for remaining in range(_PASSES, -1, -1):
        np.minimum.at(units, columns, sizes[rows] / entries)
        moves = entries * units[columns]
        known = np.isfinite(moves)
        reach = largest(np.where(known, moves, 0))
        if known.all() and (remaining < _PASSES - 1 or not equations.any()):
            break
        # In an equation, no variable moves further than the others can make up for.
        top = moves >= reach[rows]
        second = np.where(np.bincount(rows, top, len(widths)) > 1, 0, largest(np.where(top, 0, moves)))
        passed = np.where(equations & (second > 0), second, reach)
        if remaining == 1:
            typical = np.median(units[np.isfinite(units)]) * largest(entries) if known.any() else fallback
            passed = np.where(passed > 0, passed, typical)
        sizes = np.minimum(widths, np.where(passed > 0, passed, np.inf))
    return np.where(np.isfinite(units), units, 1.0), np.where(reach > 0, reach, fallback)
