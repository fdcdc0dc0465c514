"""Proofs that blurred linear equations have a solution near a given point."""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.arithmetic import Packed
from uvar.solvers.convex.program import Blurred

DENSE_ENTRIES = 40_000
RATIONAL_STEPS = 100_000


class Inverse(NamedTuple):
    """For every choice of a blurred matrix, matrix @ x = r has a solution with |x| <= gain * |r|.

    So |y| <= gain * |y @ matrix| too. `solve` comes near that solution, for each column of its argument.
    """

    gain: float
    solve: Callable[[Floats], Floats]


def right_inverse(matrix: Packed) -> Inverse | None:
    """None unless the rows are proved independent."""
    height, width = matrix.shape
    if height > width or not np.isfinite(matrix.data).all():
        return None
    return _dense_inverse(matrix) if height * width <= DENSE_ENTRIES else _sparse_inverse(matrix)


def _norm(sizes: Floats | sparse.csr_array) -> float:
    """An upper bound on the spectral norm of any matrix whose entries are at most these in size."""
    square = sizes.sum(axis=0).max(initial=0) * sizes.sum(axis=1).max(initial=0)
    return float(ar.inflated(np.sqrt(square + ar.UNDERFLOW), sum(sizes.shape)))


def _dense_inverse(matrix: Packed) -> Inverse | None:
    dense = matrix.toarray().real
    inverse = np.linalg.pinv(dense)
    miss = np.abs(dense @ inverse - np.eye(len(dense))) + ar.allowances(matrix, dense.shape[1]) @ np.abs(
        inverse
    )
    return Inverse(2.001 * _norm(np.abs(inverse)), lambda r: inverse @ r) if _norm(miss) < 0.5 else None


def _sparse_inverse(matrix: Packed) -> Inverse | None:
    """If M M' - s I is within d of some L L', no eigenvalue of M M' is below s - d."""
    from scipy.sparse.linalg import splu

    value = ar.values(matrix)
    gram, identity = (value @ value.T).tocsc(), sparse.eye_array(matrix.shape[0], format="csc")
    symmetric = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0.0, "options": {"SymmetricMode": True}}
    try:
        whole = splu(gram, **symmetric)
        probe = np.cos(np.arange(matrix.shape[0]) ** 2.0)
        for _ in range(5):  # inverse iteration, towards the least eigenvalue
            probe = whole.solve(probe / np.linalg.norm(probe))
        shift = 0.125 / np.linalg.norm(probe)
        factors = splu(gram - shift * identity, **symmetric)
    except RuntimeError:  # singular
        return None
    if not (factors.U.diagonal() > 0).all():
        return None
    root = (factors.L @ sparse.diags_array(np.sqrt(factors.U.diagonal()))).tocsr()[factors.perm_r]
    rounding = sum(
        _norm(ar.allowances(ar.with_data(m, m.data), int(np.diff(m.indptr).max()))) * _norm(abs(m))
        for m in (value, root)
    )
    miss = _norm(abs(gram - root @ root.T - shift * identity)) + rounding
    blur = _norm(ar.with_data(matrix, matrix.data.imag.copy()))
    if not (miss < shift / 2 and blur < np.sqrt(shift) / 5):
        return None
    return Inverse(2 / np.sqrt(shift), lambda r: value.T @ whole.solve(r))


class Equations(NamedTuple):
    """Independent equations, which imply all those that they were chosen from."""

    rows: Ints
    matrix: Packed
    targets: Blurred
    scale: Floats  # of the unknowns
    unit: Floats  # of the rows
    inverse: Inverse

    def solutions(self, points: Floats) -> Blurred:
        """An enclosure of an exact solution near each point."""
        for _ in range(2):
            points = points - self.scale * self.inverse.solve(self._misses(points).value.T).T
        miss = self._misses(points)
        size = ar.inflated((np.abs(miss.value) + miss.error).sum(axis=1), len(self.rows))
        radius = ar.inflated(self.inverse.gain * size, 1)[:, None] * self.scale + ar.UNDERFLOW
        used = np.bincount(self.matrix.indices, minlength=len(self.scale)) > 0
        return Blurred(points, np.where(used & (size != 0)[:, None], radius, 0.0))

    def _misses(self, points: Floats) -> Blurred:
        miss = ar.plus(ar.applied(self.matrix, ar.exactly(points)), ar.negated(self.targets))
        return ar.rescaled(miss, 1 / self.unit)


def solvable(matrix: Packed, targets: Blurred, scale: Floats) -> Equations | None:
    """matrix @ x = targets, if it is proved to have solutions. `scale` is a power of two for each unknown."""

    def among(rows: Ints) -> Equations | None:
        chosen = matrix[rows]
        sizes = np.abs(chosen.data.real) * scale[chosen.indices]
        unit = ar.power_of_two(ar.maxima(ar.owners(chosen.indptr), sizes, len(rows)))
        inverse = right_inverse(ar.scaled(chosen, 1 / unit, scale))
        return inverse and Equations(rows, chosen, ar.part(targets, rows), scale, unit, inverse)

    return among(np.arange(matrix.shape[0])) or among(_needed(matrix, targets))


def _needed(matrix: Packed, targets: Blurred) -> Ints:
    """The equations, less those that rational elimination shows to follow from others."""
    blurred = ar.sums(ar.owners(matrix.indptr), matrix.data.imag, matrix.shape[0]) + targets.error != 0
    pivots: dict[int, dict[int, Fraction]] = {}
    needed, last, steps = np.ones(len(blurred), bool), matrix.shape[1], 0
    for i in np.flatnonzero(~blurred & np.isfinite(targets.value)):
        span = slice(*matrix.indptr[i : i + 2])
        terms = zip(
            [*matrix.indices[span].tolist(), last], [*matrix.data[span].real, targets.value[i]], strict=True
        )
        row = {j: Fraction(a) for j, a in terms if a}
        while row and (first := min(row)) in pivots and steps < RATIONAL_STEPS:
            factor = row[first] / pivots[first][first]
            steps += len(pivots[first]) * (1 + factor.denominator.bit_length() // 256)
            for j, a in pivots[first].items():
                if rest := row.pop(j, 0) - factor * a:
                    row[j] = rest
        if row:
            pivots.setdefault(min(row), row)
        needed[i] = bool(row)
    return np.flatnonzero(needed)
