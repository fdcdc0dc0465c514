"""A convex set: the affine image of the points that meet some linear rows and lie in some balls."""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from uvar.compiled import Flags, Floats, Ints


@dataclasses.dataclass(frozen=True, eq=False)
class Blurred:
    """Numbers that are each known to within an error. An infinite one has none."""

    value: Floats
    error: Floats

    @staticmethod
    def of(given: ArrayLike) -> "Blurred":
        """As `Number.of`, for arrays: a float stands for its shortest decimal too."""
        array = np.asarray(given)
        value = array.astype(float)
        own = array if array.dtype.kind == "f" and array.itemsize < 8 else value
        digits, size = np.finfo(own.dtype).precision, np.abs(value)
        with np.errstate(over="ignore", invalid="ignore"):
            # A multiple of 2^-k has k decimals, and is its own shortest decimal if it has few digits in all.
            short = np.isinf(value) | ((value == np.rint(value)) & (size < 10.0**digits))
            for k in (3, 10):
                short |= (value * 2**k == np.rint(value * 2**k)) & (size < 10.0 ** (digits - k))
            place = np.maximum(
                np.abs(own) - np.nextafter(np.abs(own), 0), np.finfo(own.dtype).smallest_subnormal
            )
            return Blurred(value, np.where(short & (value == array), 0.0, place) * 2.0)

    def is_written(self) -> Flags:
        """Which errors come only from reading: that of `of`, or a tape's one place about a short decimal."""
        own, digits = Blurred.of(self.value).error, [float(f"{x:.12g}") for x in self.value.tolist()]
        with np.errstate(invalid="ignore", over="ignore"):
            one_place = self.error == np.nextafter(np.spacing(np.abs(self.value)), np.inf)
        return np.asarray((own > 0) & ((self.error == own) | (one_place & (self.value == digits))))


class Affine(NamedTuple):
    """The map z -> matrix @ z + offset. `error` bounds that of each stored entry, as in `matrix.data`."""

    matrix: sparse.csr_array
    error: Floats
    offset: Blurred


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    """The values of `outputs` over all z with lo <= rows(z) <= hi, and each ball's norm at most 1.

    A ball is the rows of `balls` from one of `ball_starts` up to the next. A row whose limits have the same
    value is an equation. An outer answer holds for every choice of the blurred numbers, and so does an inner.
    A program that is not `exact` only encloses the set that it stands for, so it proves no point a member.

    `centres` matters to point estimates alone: see `Within`. It is NaN for a row that is never scaled.
    A ball's scale is its squared norm.
    """

    rows: Affine
    lo: Blurred
    hi: Blurred
    centres: Floats
    balls: Affine
    ball_starts: Ints  # one more than there are balls
    outputs: Affine
    exact: bool = True

    @property
    def variables(self) -> int:
        return int(self.rows.matrix.shape[1])

    @property
    def dimension(self) -> int:
        return int(self.outputs.matrix.shape[0])

    @property
    def is_direct(self) -> bool:
        """Whether the outputs are the variables, in order."""
        matrix, error, offset = self.outputs
        identity = self.variables == self.dimension == matrix.nnz and (matrix.diagonal() == 1).all()
        return bool(identity) and not (error.any() or offset.value.any() or offset.error.any())
