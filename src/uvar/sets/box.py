"""The axis-aligned box."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.tape.tracing import Traced, Tracer


class Box(np.lib.mixins.NDArrayOperatorsMixin):
    """All points between `lo` and `hi`, which may be numbers or arrays, and may be infinite.

    Inside a model's function, each use of a box is a fresh noise. There its bounds may depend on the
    function's arguments, as in `Box(-accuracy, accuracy)`.
    """

    lo: Floats
    hi: Floats

    def __new__(cls, lo: Any = None, hi: Any = None) -> Any:
        tracer = Tracer.active()
        if tracer is None or not (_is_traced(lo) or _is_traced(hi)):
            return super().__new__(cls)
        lo, hi = (Traced(tracer, tracer.exprs(bound)) for bound in (lo, hi))
        return (lo + hi) * 0.5 + (hi - lo) * 0.5 * Box(-1, 1)

    def __init__(self, lo: ArrayLike, hi: ArrayLike) -> None:
        try:
            self._given = tuple(map(np.array, np.broadcast_arrays(lo, hi)))
            self.lo, self.hi = (bound.astype(float, casting="same_kind") for bound in self._given)
        except (TypeError, ValueError) as error:
            raise InputError(f"Box needs two numbers, or two arrays of one shape: {error}") from None
        if not np.all((self.lo <= self.hi) & (self.lo < np.inf) & (self.hi > -np.inf)):
            raise InputError(f"Box needs lo <= hi, but got lo = {self.lo} and hi = {self.hi}")

    def __repr__(self) -> str:
        return f"Box({self.lo.tolist()}, {self.hi.tolist()})"

    def __eq__(self, other: object) -> Any:
        return isinstance(other, Box) and all(map(np.array_equal, (self.lo, self.hi), (other.lo, other.hi)))

    def __ne__(self, other: object) -> Any:
        return not self == other

    def __array_ufunc__(self, ufunc: Callable[..., Any], method: str, *inputs: Any, **options: Any) -> Any:
        tracer = Tracer.active()
        if tracer is None:
            raise InputError("arithmetic on a Box works only inside a model's function")
        return Traced(tracer, []).__array_ufunc__(ufunc, method, *inputs, **options)  # type: ignore[arg-type]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.lo.shape

    def noise_bounds(self) -> tuple[Any, ...]:
        """The bounds in their own number type, which sets how far the tracer widens them."""
        return self._given

    def bounds(self) -> "Box":
        return self

    def is_empty(self) -> bool:
        return False

    def contains(self, point: ArrayLike) -> bool:
        return bool(np.all((self.lo <= np.asarray(point)) & (np.asarray(point) <= self.hi)))

    def components(self) -> list["Box"]:
        return [self]

    def project(self, axes: Sequence[int]) -> "Box":
        return Box(self.lo[list(axes)], self.hi[list(axes)])


def _is_traced(bound: Any) -> bool:
    if isinstance(bound, list | tuple) or (isinstance(bound, np.ndarray) and bound.dtype == object):
        return any(map(_is_traced, bound))
    return isinstance(bound, Traced)
