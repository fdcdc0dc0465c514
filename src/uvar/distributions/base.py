"""What every distribution can do."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.sets.values import Uncertain
from uvar.tape.tracing import Random, Traced, Tracer

ROUNDING = 1e-6  # how far probabilities may be from adding up to 1


class Distribution(Random, Uncertain):
    """A random number, vector or label. Its `kind` is "exact", or "approximate" if an engine only nears it.

    In arithmetic each use is an independent draw, in a model's function as well as outside one.
    """

    mean: Any

    @property
    def cov(self) -> Any:
        """The covariance matrix, or the variance of a number."""
        root = self._spread()
        return root @ root.T if self.shape else float(root[0] @ root[0])

    @property
    def std(self) -> Any:
        return np.hypot.reduce(self._spread(), axis=1, initial=0).reshape(self.shape)[()]

    @property
    def corr(self) -> Any:
        """The correlation matrix. A constant has NaN for its correlations."""
        with np.errstate(invalid="ignore"):
            unit = self._spread() / np.reshape(self.std, (-1, 1))
        found = np.clip(unit @ unit.T, -1, 1) + 0 * np.reshape(self.std, (-1, 1))
        return found if self.shape else float(found[0, 0])

    def interval(self, coverage: float = 0.99) -> tuple[Any, Any]:
        """For each axis, the central interval that holds this much probability."""
        miss = (1 - share(coverage)) / 2
        return self._quantile(miss, upper=False), self._quantile(miss, upper=True)

    def approximate(self, is_so: bool = True) -> Self:
        """Label a new result."""
        self.kind = "approximate" if is_so else self.kind
        return self

    def __eq__(self, other: object) -> Any:
        return self.__array_ufunc__(np.equal, "__call__", self, other) if Tracer.active() else self is other

    def __ne__(self, other: object) -> Any:
        return ~(self == other) if Tracer.active() else self is not other

    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(value, Traced) for value in inputs):
            return NotImplemented
        if (tracer := Tracer.active()) is not None:
            return Traced(tracer, []).__array_ufunc__(ufunc, method, *inputs, **options)
        others = [x for x in inputs if hasattr(x, "shape") and not isinstance(x, np.ndarray | np.generic)]
        is_plain = method == "__call__" and options.get("out", [self])[0] is self and len(options) < 2
        found = None
        if is_plain and all(type(x) is type(self) for x in others):
            try:
                found = self._operate(ufunc, inputs)
            except (TypeError, ValueError) as error:
                raise InputError(f"np.{ufunc.__name__} cannot combine these: {error}") from None
        if found is None:
            raise InputError(
                f"np.{ufunc.__name__} has no closed form for this {type(self).__name__}; "
                "write it in a network's node, or apply it to uv.Samples(d.sample(n))"
            )
        return found.approximate(any(x.kind != "exact" for x in others))

    def __array_function__(self, function: Any, kinds: Any, args: Any, options: Any) -> Any:
        if (tracer := Tracer.active()) is None:
            return NotImplemented
        return Traced(tracer, []).__array_function__(function, kinds, args, options)

    # The rest is for subclasses.

    def _spread(self) -> Floats:
        """[axis, anything], a square root of the covariance."""
        raise NotImplementedError

    def _quantile(self, tail: float, upper: bool) -> Any:
        raise NotImplementedError

    def _operate(self, ufunc: np.ufunc, inputs: tuple[Any, ...]) -> "Distribution | None":
        return None

    def _split(self, values: Any) -> tuple[list[int], list[int]]:
        """The axes that have values, and the others."""
        if not isinstance(values, Mapping):
            raise InputError(f"given needs a dict from axis to value, but got {values!r}")
        known = self._axes([*values])
        if not (rest := [axis for axis in range(self.dimension) if axis not in known]):
            raise InputError("given leaves no axis")
        return known, rest


def share(coverage: Any) -> float:
    if not isinstance(coverage, float | np.floating) or not 0 < coverage < 1:
        raise InputError(f"a coverage lies between 0 and 1, as 0.99 does, but got {coverage!r}")
    return float(coverage)


def numbers(value: ArrayLike | Iterable[Any], what: str) -> Floats:
    """A copy as finite doubles."""
    try:
        if np.iscomplexobj(value) or np.asarray(value).dtype.kind in "SU":  # type: ignore[arg-type]
            raise TypeError
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be numbers, but got {value!r:.80}") from None
    if not np.isfinite(array).all():
        raise InputError(f"{what} must be finite, but got {array[~np.isfinite(array)][0]}")
    return array


def rescaled(rows: Floats, tolerance: float = ROUNDING) -> tuple[Floats, tuple[int, ...] | None]:
    """Rows along the last axis, each scaled to add up to 1; and the first that is too far from it, if any."""
    with np.errstate(all="ignore"):
        totals = rows @ np.ones(rows.shape[-1])
    worst = np.maximum.reduce(misses := abs(totals - 1), axis=None)
    if worst <= tolerance and np.minimum.reduce(rows, axis=None) >= 0:
        # Rescaling rows that are right already would only move the last digits of a saved table.
        return rows if worst <= rows.shape[-1] * math.ulp(1) else rows / totals[..., None], None
    return rows, tuple(np.argwhere(~(misses <= tolerance) | (rows < 0).any(axis=-1))[0].tolist())
