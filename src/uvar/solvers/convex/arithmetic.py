"""Arithmetic on arrays of blurred numbers. A result that needs no rounding keeps an error of zero.

A blurred sparse matrix is *packed* as value + error * 1j, so that SciPy slices and stacks both at once.
Overflow gives NaN, which `upper` and `lower` turn into no bound at all.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from uvar.compiled import Flags, Floats, Ints
from uvar.interval.rounding import EPS, TINY
from uvar.solvers.convex.program import Affine, Blurred

Packed: TypeAlias = sparse.csr_array
UNDERFLOW = 2.0**-1022


def exactly(values: ArrayLike) -> Blurred:
    array = np.asarray(values, float)
    return Blurred(array, np.zeros(array.shape))


def part(a: Blurred, index: Ints | Flags | slice) -> Blurred:
    return Blurred(a.value[..., index], a.error[..., index])


def joined(*parts: Blurred) -> Blurred:
    return Blurred(np.concatenate([a.value for a in parts]), np.concatenate([a.error for a in parts]))


def negated(a: Blurred) -> Blurred:
    return Blurred(-a.value, a.error)


def upper(a: Blurred) -> Floats:
    end = np.where(a.error == 0, a.value, np.nextafter(a.value + a.error, np.inf))
    return np.where(np.isnan(end), np.inf, end)


def lower(a: Blurred) -> Floats:
    return 0.0 - upper(negated(a))


def inflated(size: Floats, steps: int | Ints) -> Floats:
    """An upper bound on a result that took so many roundings, of terms that are not negative."""
    return size * (1 + (steps + 2) * EPS)


def plus(a: Blurred, b: Blurred) -> Blurred:
    value = a.value + b.value
    back = value - a.value
    lost = np.abs((a.value - (value - back)) + (b.value - back))
    infinite = np.isinf(a.value) | np.isinf(b.value)
    return Blurred(value, inflated(a.error + b.error + np.where(infinite, 0.0, lost), 2))


def times(a: Blurred, b: Blurred) -> tuple[Blurred, Floats]:
    """The product, and what must be added to it to undo its rounding (Dekker's method)."""
    (a1, a2), (b1, b2), value = _halves(a.value), _halves(b.value), a.value * b.value
    size_a, size_b = np.abs(a.value), np.abs(b.value) + b.error
    lost = a2 * b2 - (((value - a1 * b1) - a2 * b1) - a1 * b2)
    overflowed = ~np.isfinite(lost)
    error = size_a * b.error + a.error * size_b + np.where(overflowed, EPS * np.abs(value), 0.0)
    inexact = (a.error + b.error > 0) | (np.abs(value) < 2.0**-900) | overflowed
    error += UNDERFLOW * (inexact & (size_a + a.error > 0) & (size_b > 0))
    return Blurred(value, inflated(error, 4)), np.where(overflowed, 0.0, lost)


def _halves(a: Floats) -> tuple[Floats, Floats]:
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high


def quotient(a: Blurred, b: Blurred) -> Blurred:
    """The error is infinite where `b` may be zero."""
    guess = exactly(a.value / b.value)
    back, lost = times(guess, b)
    rest = plus(plus(a, negated(back)), exactly(-lost))
    miss, least = np.abs(rest.value) + rest.error, np.abs(b.value) - b.error
    error = np.where(least > 0, inflated(miss / least, 3) + UNDERFLOW * (miss > 0), np.inf)
    return Blurred(guess.value, np.where(np.isinf(a.value) & (least > 0), 0.0, error))


def sums(groups: Ints, terms: Floats, count: int) -> Floats:
    return np.bincount(groups, terms, count).astype(float, copy=False)


def dots(groups: Ints, a: Blurred, b: Blurred, count: int) -> Blurred:
    """The sum of a * b over each group, as if in twice the precision."""
    terms, lost = times(a, b)
    # Rounded to the grid of a power of two above their sum, the terms add up exactly (Rump, Ogita, Oishi).
    mass = sums(groups, np.abs(terms.value), count)
    grid = np.where(np.isfinite(mass), 8 * power_of_two(mass), np.nan)[groups]
    high = (grid + terms.value) - grid
    low, steps = terms.value - high, np.bincount(groups, minlength=count) + 2
    error = sums(groups, terms.error + steps[groups] * EPS * (np.abs(low) + np.abs(lost)), count)
    rest = Blurred(sums(groups, low + lost, count), inflated(error, steps))
    return plus(exactly(sums(groups, high, count)), rest)


def norms(groups: Ints, sizes: Floats, count: int) -> Floats:
    """An upper bound on each group's Euclidean norm."""
    top = maxima(groups, sizes, count)
    squares = sums(groups, (sizes / np.where(top > 0, top, 1.0)[groups]) ** 2, count)
    terms = sums(groups, (sizes != 0) * 1.0, count).astype(np.int64)
    return np.where(terms > 1, inflated(top * np.sqrt(squares), terms + 2) + UNDERFLOW, top)


def maxima(groups: Ints, terms: Floats, count: int, start: float = 0.0) -> Floats:
    top = np.full(count, start)
    np.maximum.at(top, groups, terms)
    return top


def power_of_two(size: Floats) -> Floats:
    """The greatest one that is at most `size`, or 1 if there is none."""
    return np.where((size > 0) & (size < np.inf), np.ldexp(0.5, np.frexp(size)[1]), 1.0)


def owners(starts: Ints) -> Ints:
    """For each item, the number of the range that it lies in."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def with_data(matrix: sparse.csr_array, data: ArrayLike) -> sparse.csr_array:
    return sparse.csr_array((data, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)


def packed(affine: Affine) -> Packed:
    data = affine.matrix.data.astype(complex)
    data.imag = affine.error
    matrix = with_data(affine.matrix, data)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix


def unpacked(matrix: Packed, offset: Blurred) -> Affine:
    return Affine(values(matrix), matrix.data.imag.copy(), offset)


def picked(affine: Affine, rows: Ints) -> Affine:
    """Some rows, in a time that does not grow with the others."""
    matrix = affine.matrix
    counts = matrix.indptr[rows + 1] - matrix.indptr[rows]
    starts = np.append(0, np.cumsum(counts))
    at = np.repeat(matrix.indptr[rows] - starts[:-1], counts) + np.arange(starts[-1])
    chosen = sparse.csr_array(
        (matrix.data[at], matrix.indices[at], starts), shape=(len(rows), matrix.shape[1])
    )
    return Affine(chosen, affine.error[at], part(affine.offset, rows))


def stacked(a: Affine, b: Affine) -> Affine:
    return unpacked(sparse.vstack([packed(a), packed(b)], format="csr"), joined(a.offset, b.offset))


def entries(matrix: Packed) -> Blurred:
    return Blurred(matrix.data.real.copy(), matrix.data.imag.copy())


def values(matrix: Packed) -> sparse.csr_array:
    return with_data(matrix, matrix.data.real.copy())


def allowances(matrix: Packed, steps: int) -> sparse.csr_array:
    """Each entry's error, and its share of the rounding in a plain sum of so many products."""
    return with_data(
        matrix, inflated(matrix.data.imag + (steps + 2) * EPS * np.abs(matrix.data.real) + TINY, steps)
    )


def rescaled(a: Blurred, factors: Floats) -> Blurred:
    """Times powers of two, which only underflow and overflow can spoil."""
    value, error = a.value * factors, a.error * factors
    spoilt = (value / factors != a.value) | (error / factors != a.error)
    lost = UNDERFLOW * np.where(factors == 0, 1 + np.abs(a.value) + a.error, 1)  # a factor may underflow too
    return Blurred(value, np.where(spoilt, np.where(np.isinf(value), np.inf, error + lost), error))


def repacked(matrix: sparse.csr_array, data: Blurred) -> Packed:
    return with_data(matrix, np.column_stack([data.value, data.error]).view(complex).ravel())


def scaled(matrix: Packed, rows: Floats, columns: Floats) -> Packed:
    """With each row and column times a power of two."""
    return repacked(matrix, rescaled(entries(matrix), rows[owners(matrix.indptr)] * columns[matrix.indices]))


def applied(matrix: Packed, points: Blurred) -> Blurred:
    """matrix @ point, for one point or for each row of `points`."""
    shape, height = points.value.shape[:-1], matrix.shape[0]
    count, taken = int(np.prod(shape)), part(points, matrix.indices)
    groups = (np.arange(count)[:, None] * height + owners(matrix.indptr)).ravel()
    left = Blurred(np.tile(matrix.data.real, count), np.tile(matrix.data.imag, count))
    total = dots(groups, left, Blurred(taken.value.ravel(), taken.error.ravel()), count * height)
    return Blurred(total.value.reshape(*shape, height), total.error.reshape(*shape, height))


def product(left: Packed, right: Packed) -> Packed:
    spread, width = right[left.indices], max(right.shape[1], 1)
    source = owners(spread.indptr)
    keys, groups = np.unique(owners(left.indptr)[source] * width + spread.indices, return_inverse=True)
    total = dots(groups, part(entries(left), source), entries(spread), len(keys))
    starts = np.searchsorted(keys, np.arange(left.shape[0] + 1) * width)
    shape = left.shape[0], right.shape[1]
    matrix = repacked(sparse.csr_array((total.value, keys % width, starts), shape=shape), total)
    matrix.eliminate_zeros()
    return matrix
