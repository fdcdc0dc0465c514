"""The normal equations G' D G of a sparse matrix, with each row stored from its first entry to the diagonal.

A chain then costs its band, and many owners about a few variables cost one long row for each variable.
Indices are unsigned, which spares compiled code its test for negative ones.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import uint64
from numpy.typing import NDArray
from scipy import sparse

from uvar.compiled import Floats, Ints, inlined, internal, kernel

Indices = NDArray[np.uint64]

# The work of factoring, over that of forming the equations.
_GOOD_WORK, _MAX_WORK = 10, 300
_ONE = np.uint64(1)


class Skyline(NamedTuple):
    starts: Indices  # G, as compressed rows
    columns: Indices
    entries: Floats
    first: Indices  # each row's first stored column
    bases: Indices  # the entry (i, j) is at bases[i] + j
    factor: Floats  # L of L D L', with 1 / D on its diagonal


def arranged(matrix: sparse.csr_array, variables: int) -> tuple[Skyline, Ints] | None:
    """The matrix with its columns reordered, and each one's new place. None if the fill is too large.

    Each row holds at most one column after the `variables`, its owner's scale.
    """
    size, lengths = matrix.shape[1], np.diff(matrix.indptr)
    rows, columns, forming = (
        np.repeat(np.arange(len(lengths)), lengths),
        matrix.indices,
        float(lengths @ lengths),
    )

    def least(rank: Ints) -> Ints:
        """For each column, the least rank among those that share a row with it."""
        by_row, found = np.full(len(lengths), size), rank.copy()
        np.minimum.at(by_row, rows, rank[columns])
        np.minimum.at(found, columns, by_row[rows])
        return found

    def profile(order: Ints) -> tuple[float, Ints, Ints]:
        place = np.empty(size, dtype=np.int64)
        place[order] = np.arange(size)
        first = least(place)[order]
        heights = np.cumsum(np.bincount(first, minlength=size) - 1.0)
        return float(heights @ heights), place, first

    # Try the variables as they come, with each scale eliminated just before its first one.
    given = np.arange(size)
    keys = np.where(given < variables, 2 * given + 1, 2 * least(given))
    work, place, first = profile(np.argsort(keys, kind="stable"))
    if work > _GOOD_WORK * forming:
        work, place, first = min((work, place, first), profile(_banded(matrix)), key=lambda found: found[0])
    if work > _MAX_WORK * forming:
        return None
    return _stored(matrix, place, first), place


def _stored(matrix: sparse.csr_array, place: Ints, first: Ints) -> Skyline:
    given = np.arange(len(first))
    ends = np.cumsum(given - first + 1)
    starts, moved, tops, bases = (
        a.astype(np.uint64) for a in (matrix.indptr, place[matrix.indices], first, ends - 1 - given)
    )
    return Skyline(starts, moved, matrix.data, tops, bases, np.empty(ends[-1]))


class Saddle:
    """G' D G plus a symmetric matrix with entries at some `pairs`, eliminated in a given order.

    The sum may be indefinite. A row of G has at most two entries.
    """

    def __init__(self, matrix: sparse.csr_array, pairs: Ints, order: Ints) -> None:
        self._order, self._place, first = order, np.argsort(order), np.arange(len(order))
        ends = matrix.indices[matrix.indptr[:-1]], matrix.indices[matrix.indptr[1:] - 1]
        columns, rows = np.sort(self._place[np.hstack([pairs, ends])], axis=0)
        np.minimum.at(first, rows, columns)
        self._skyline = _stored(matrix, self._place, first)
        self._spots = (self._skyline.bases.astype(np.int64)[rows] + columns)[: pairs.shape[1]]

    def factor(self, weights: Floats, entries: Floats) -> int:
        """Returns how many pivots are negative."""
        return _factor_saddle(self._skyline, weights, self._spots, entries)

    def solve(self, right: Floats) -> Floats:
        _solve_saddle(self._skyline, x := right[self._order])
        return x[self._place]


def _banded(matrix: sparse.csr_array) -> Ints:
    """The reverse Cuthill-McKee order, with columns that meet very many others kept for last."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    pattern = sparse.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), shape=matrix.shape)
    graph = sparse.csr_array(pattern.T @ pattern)
    degrees = np.diff(graph.indptr)
    is_hub = degrees > 10 * max(np.median(degrees), 1)
    rest = np.flatnonzero(~is_hub)
    return np.concatenate([rest[reverse_cuthill_mckee(graph[rest][:, rest], True)], np.flatnonzero(is_hub)])


@internal
def multiply(skyline: Skyline, x: Floats, out: Floats) -> None:
    """out = G x."""
    starts, columns, entries = skyline.starts, skyline.columns, skyline.entries
    for i in range(len(out)):
        total = 0.0
        for e in range(starts[i], starts[i + 1]):
            total += entries[e] * x[columns[e]]
        out[i] = total


@internal
def gather(skyline: Skyline, y: Floats, out: Floats) -> None:
    """out += G' y."""
    starts, columns, entries = skyline.starts, skyline.columns, skyline.entries
    for i in range(len(y)):
        weight = y[i]
        for e in range(starts[i], starts[i + 1]):
            out[columns[e]] += entries[e] * weight


@internal
def factorise(skyline: Skyline, weights: Floats) -> None:
    """Form and factor G' D G. A pivot that is lost in rounding pins its variable, which is free to stay."""
    _form(skyline, weights)
    _eliminate(skyline, False)


@kernel
def _factor_saddle(skyline: Skyline, weights: Floats, places: Ints, more: Floats) -> int:
    _form(skyline, weights)
    for k in range(len(places)):
        skyline.factor[places[k]] += more[k]
    return _eliminate(skyline, True)


@kernel
def _solve_saddle(skyline: Skyline, x: Floats) -> None:
    substitute(skyline, x)


@inlined
def _form(skyline: Skyline, weights: Floats) -> None:
    starts, columns, entries, _, bases, factor = skyline
    for k in range(len(factor)):
        factor[k] = 0.0
    for row in range(len(weights)):
        for e in range(starts[row], starts[row + 1]):
            i, weighted = columns[e], weights[row] * entries[e]
            for f in range(starts[row], e + _ONE):
                j = columns[f]
                factor[bases[max(i, j)] + min(i, j)] += weighted * entries[f]


@inlined
def _eliminate(skyline: Skyline, is_signed: bool) -> int:
    first, bases, factor, negatives = skyline.first, skyline.bases, skyline.factor, 0
    for i in range(uint64(len(first))):
        own = bases[i]
        for j in range(first[i] + _ONE, i):
            factor[own + j] -= _dot(factor, own, factor, bases[j], max(first[i], first[j]), j)
        pivot = whole = factor[own + i]
        terms = abs(whole)
        for j in range(first[i], i):
            entry = factor[own + j]
            factor[own + j] = ratio = entry * factor[bases[j] + j]
            pivot, terms = pivot - entry * ratio, terms + abs(entry * ratio)
        if is_signed and abs(pivot) < 1e-14 * terms:  # it was lost in rounding
            pivot = math.copysign(1e-14 * terms, whole)
        factor[own + i] = 1 / pivot if is_signed or pivot > 1e-15 * whole else 0.0
        negatives += pivot < 0
    return negatives


@internal
def substitute(skyline: Skyline, x: Floats) -> None:
    """Solve the factored equations in place."""
    first, bases, factor, size = skyline.first, skyline.bases, skyline.factor, uint64(len(x))
    for i in range(size):
        x[i] -= _dot(factor, bases[i], x, uint64(0), first[i], i)
    for i in range(size):
        x[i] *= factor[bases[i] + i]
    for k in range(size):
        i = size - _ONE - k
        own, value = bases[i], x[i]
        for j in range(first[i], i):
            x[j] -= factor[own + j] * value


@inlined
def _dot(a: Floats, p: Any, b: Floats, q: Any, start: Any, stop: Any) -> float:
    total = 0.0
    for k in range(start, stop):
        total += a[p + k] * b[q + k]
    return total
