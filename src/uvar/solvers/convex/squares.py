"""Stacks of small square matrices whose entries are blurred. Each answer holds for every choice of them."""

import numpy as np

from uvar.interval.rounding import EPS, TINY
from uvar.solvers.convex.arithmetic import exactly, inflated
from uvar.solvers.convex.program import Blurred


def product(a: Blurred, b: Blurred) -> Blurred:
    """a @ b in plain precision, leaving out underflow."""
    size, count = np.abs(a.value), a.value.shape[-1]
    error = size @ b.error + (a.error + (count + 2) * EPS * size) @ (np.abs(b.value) + b.error)
    return Blurred(a.value @ b.value, inflated(error, count + 4))


class Squares:
    """Matrices of entries near 1 in size, each made nearly orthogonal by a triangular one on its right."""

    def __init__(self, matrices: Blurred) -> None:
        self.size = size = matrices.value.shape[-1]
        triangles = np.linalg.qr(matrices.value, mode="r")
        regular = (np.abs(np.diagonal(triangles, axis1=1, axis2=2)) > EPS).all(axis=1)
        self._right = np.triu(np.linalg.inv(np.where(regular[:, None, None], triangles, np.eye(size))))
        self._turned = product(matrices, exactly(self._right))
        gram = product(_transposed(self._turned), self._turned)
        miss = inflated((np.abs(gram.value - np.eye(size)) + gram.error).sum(axis=2).max(axis=1), size) + TINY
        # By Gershgorin, the eigenvalues of the Gram matrix are within this of 1.
        self._miss = np.where(size * miss < 0.25, miss, np.inf)

    def determinants(self) -> Blurred:
        """Without their signs. The error is infinite for a matrix that may be singular."""
        value = np.abs(1 / np.diagonal(self._right, axis1=1, axis2=2).prod(axis=1))
        error = inflated(value * self.size * (self._miss + 2 * EPS), 2)
        return Blurred(value, np.where((value > TINY) & (value < 1 / TINY), error, np.inf))

    def solutions(self, targets: Blurred) -> Blurred:
        """The x with matrix @ x = target. Both are columns."""
        turned = self._through_gram(product(_transposed(self._turned), targets))
        return _padded(product(exactly(self._right), turned))

    def weights(self, targets: Blurred) -> Blurred:
        """The multiples of a matrix's rows that sum to a target. Both are columns."""
        turned = self._through_gram(product(exactly(self._right.swapaxes(1, 2)), targets))
        return _padded(product(self._turned, turned))

    def _through_gram(self, columns: Blurred) -> Blurred:
        """Times the inverse of the Gram matrix."""
        largest = (np.abs(columns.value) + columns.error).max(axis=1, keepdims=True) + TINY
        return Blurred(
            columns.value, inflated(columns.error + 2 * self._miss[:, None, None] * largest, 2) + TINY
        )


def _transposed(a: Blurred) -> Blurred:
    return Blurred(a.value.swapaxes(1, 2), a.error.swapaxes(1, 2))


def _padded(a: Blurred) -> Blurred:
    return Blurred(a.value, a.error + TINY)
