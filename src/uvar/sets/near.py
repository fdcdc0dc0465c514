"""Arrays of numbers that are each known to within an error, for the sets that have closed forms."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from uvar.compiled import Flags, Floats
from uvar.errors import InputError
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.bridge import numbers
from uvar.solvers.convex.program import Affine, Blurred
from uvar.solvers.convex.squares import product
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Number, Tape

_MAX_EXACT_TERMS = 200_000  # a larger matrix product is worked out in plain precision
quiet = np.errstate(all="ignore")


@dataclasses.dataclass(frozen=True, eq=False)
class Near(Blurred):
    """A `given` number's only error is that it stands for its shortest decimal too.

    Floats are in the same order as their decimals, so given numbers compare without any slack.
    """

    given: Flags

    @staticmethod
    def read(value: Any, name: str, infinite: bool = False, missing: bool = False) -> "Near":
        """A copy of a user's numbers. `name` says what they are, for the error."""
        try:
            array = np.asarray(value.toarray() if sparse.issparse(value) else value)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must be an array of numbers: {error}") from None
        if array.dtype.kind not in "biuf":
            raise InputError(f"{name} must hold only ints and floats, but got {value!r:.80}")
        if not missing and (np.isnan(array) if infinite else ~np.isfinite(array)).any():
            raise InputError(f"{name} must not hold NaN{'' if infinite else ' or infinity'}, but got {array}")
        blurred = Blurred.of(array)
        whole = array.dtype.kind != "f"
        given = np.abs(blurred.value) < 2**53 if whole else (blurred.error == 0) | (array.itemsize == 8)
        return Near(blurred.value, np.asarray(blurred.error), np.asarray(given))

    @staticmethod
    def made(result: Blurred) -> "Near":
        """One that overflowed may be any number."""
        lost = ~np.isfinite(result.error) | np.isnan(result.value)
        error = np.where(lost, np.inf, np.where(np.isinf(result.value), 0.0, result.error))
        return Near(np.where(lost, 0.0, result.value), error, np.asarray(error == 0))

    @staticmethod
    def exact(value: ArrayLike) -> "Near":
        return Near.made(ar.exactly(value))

    @staticmethod
    @quiet
    def between(lo: Floats, hi: Floats) -> "Near":
        middle = np.where(lo == hi, lo, lo / 2 + hi / 2)
        reach = np.nextafter(np.maximum(hi - middle, middle - lo), np.inf)
        return Near.made(Blurred(middle, np.where(lo == hi, 0.0, reach)))

    @staticmethod
    def joined(parts: Iterable["Near"], axis: int = 0) -> "Near":
        return Near(*(np.concatenate(a, axis) for a in zip(*(p._arrays() for p in parts), strict=True)))

    def _arrays(self) -> tuple[Any, Any, Any]:
        return self.value, self.error, self.given

    def __getitem__(self, index: Any) -> "Near":
        return Near(*(np.asarray(array[index]) for array in self._arrays()))

    def reshape(self, *shape: int) -> "Near":
        return Near(*(array.reshape(shape) for array in self._arrays()))

    def spread(self, *shape: int) -> "Near":
        return Near(*(np.broadcast_to(array, shape) for array in self._arrays()))

    def where(self, chosen: ArrayLike, other: "Near") -> "Near":
        return Near(*(np.where(chosen, a, b) for a, b in zip(self._arrays(), other._arrays(), strict=True)))

    def diagonal(self) -> "Near":
        """A matrix's diagonal, or the matrix with a vector on its diagonal."""
        error = np.diag(self.error)
        return Near(np.diag(self.value), error, np.diag(self.given) | (error == 0))

    @property
    def T(self) -> "Near":
        return Near(*(array.T for array in self._arrays()))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def zero(self) -> Flags:
        return np.asarray((self.value == 0) & (self.error == 0))

    @property
    @quiet
    def hi(self) -> Floats:
        return ar.upper(self)

    @property
    def lo(self) -> Floats:
        return np.asarray(0.0 - (-self).hi)

    @property
    def most(self) -> Floats:
        """As `hi`, for a reader who also takes a float to stand for its decimal."""
        return np.where(self.given, self.value, self.hi)

    @property
    def least(self) -> Floats:
        return np.where(self.given, self.value, self.lo)

    def __neg__(self) -> "Near":
        return Near(np.asarray(0.0 - self.value), self.error, self.given)

    def __abs__(self) -> "Near":
        return Near(np.asarray(np.abs(self.value)), self.error, self.given)

    @quiet
    def __add__(self, other: "Near") -> "Near":
        total = Near.made(ar.plus(self, other))
        return self.where(other.zero, other.where(self.zero, total))

    def __sub__(self, other: "Near") -> "Near":
        return self + -other

    @quiet
    def __mul__(self, other: "Near") -> "Near":
        """Only the left factor may be infinite."""
        rounded, lost = ar.times(self, other)
        result = Near.made(ar.plus(rounded, ar.exactly(lost)))
        result = Near.exact(rounded.value).where(np.isinf(self.value) & (abs(other).lo > 0), result)
        unit = (np.abs(other.value) == 1) & (other.error == 0)
        result = self.where(other.value > 0, -self).where(unit, result)
        return Near.exact(0).where(self.zero | other.zero, result)

    @quiet
    def __truediv__(self, other: "Near") -> "Near":
        return Near.made(ar.quotient(self, other))

    @quiet
    def __matmul__(self, other: "Near") -> "Near":
        """A matrix times a matrix or a vector."""
        if len(other.shape) == 1:
            return (self @ other[:, None])[:, 0]
        (n, k), m = self.shape, other.shape[1]
        if n * k * m > _MAX_EXACT_TERMS:
            plain, terms = product(self, other), (1.0 - self.zero) @ (1.0 - other.zero)
            return Near.made(Blurred(plain.value, plain.error + ar.UNDERFLOW * terms))
        left, right = (x.spread(n, m, k).reshape(-1) for x in (self[:, None], other.T))
        return Near.made(ar.dots(np.repeat(np.arange(n * m), k), left, right, n * m)).reshape(n, m)

    def sum(self) -> "Near":
        """Along the last axis. The items must be finite."""
        *shape, count = self.shape
        return (self.reshape(math.prod(shape), count) @ Near.exact(np.ones(count))).reshape(*shape)

    @quiet
    def root(self) -> "Near":
        """The square root of the part that is not negative."""
        lo, hi = np.sqrt(np.maximum(self.lo, 0)), np.sqrt(np.maximum(self.hi, 0))
        guess = Near.exact(hi)
        exact = (guess * guess - self).zero | (hi == 0)
        return guess.where(exact, Near.between(np.nextafter(lo, 0), np.nextafter(hi, np.inf)))

    def greater(self, other: "Near") -> "Near":
        """The greater of each pair."""
        either = Near.between(np.maximum(self.lo, other.lo), np.maximum(self.hi, other.hi))
        return self.where(self.least >= other.most, other.where(other.least >= self.most, either))

    @quiet
    def inverse(self) -> "Near | None":
        """The inverse of a matrix, if it is square and far from singular."""
        size = self.shape[0]
        if self.shape != (size, size):
            return None
        if self.zero[~np.eye(size, dtype=bool)].all():
            return None if self.diagonal().zero.any() else (Near.exact(1) / self.diagonal()).diagonal()
        units = Near.exact(1 / ar.power_of_two(np.abs(self.value).max(axis=0)))
        scaled = self * units
        try:
            guess = np.linalg.inv(scaled.value).astype(float)
        except np.linalg.LinAlgError:
            return None
        # The inverse is guess + miss @ inverse, and no row of miss sums to more than a half.
        miss = abs(Near.exact(np.eye(size)) - Near.exact(guess) @ scaled).sum().hi
        error = ar.inflated(2 * np.outer(miss, np.abs(guess).max(axis=0)), 1)
        return Near.made(Blurred(guess, error)) * units[:, None] if miss.max() < 1e-9 else None

    def numbers(self) -> list[Number]:
        """Flattened, for a tape."""
        pairs = zip(numbers(self), self.given.flat, self.error.flat, strict=True)
        return [Number.of(number.value) if given and error else number for number, given, error in pairs]

    def applied(self, tape: Tape, slots: Iterable[int], offset: "Near | None" = None) -> list[int]:
        """The slots of matrix @ values + offset."""
        values, used = [Expr(tape, slot) for slot in slots], ~self.zero
        rows = [lift(tape, 0)] * self.shape[0]
        for (i, j), weight in zip(np.argwhere(used).tolist(), self[used].numbers(), strict=True):
            rows[i] += values[j] * weight
        if offset is not None:
            rows = [row + number for row, number in zip(rows, offset.numbers(), strict=True)]
        return [row.slot for row in rows]

    def affine(self, offset: "Near | None" = None) -> Affine:
        """The map of this matrix, for a program."""
        used = ~self.zero
        starts = np.concatenate([[0], np.cumsum(used.sum(axis=1))])
        matrix = sparse.csr_array((self.value[used], np.nonzero(used)[1], starts), shape=self.shape)
        return Affine(matrix, self.error[used], offset or ar.exactly(np.zeros(self.shape[0])))
