"""What sets and distributions share."""

import math
import operator
from typing import Any

import numpy as np

from uvar.errors import InputError

Shape = tuple[int, ...]


class Uncertain(np.lib.mixins.NDArrayOperatorsMixin):
    """A value that is not known. `shape` is that of one of its points."""

    shape: Shape
    kind = "exact"

    @property
    def dimension(self) -> int:
        return math.prod(self.shape)

    def sample(self, n: int, rng: np.random.Generator | int | None = None) -> Any:
        """`n` rows: a distribution's draws, or a set's proved members, which are rounded to floats."""
        return self._sample(sample_size(n), generator(rng))

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), vars(self)

    def _sample(self, n: int, rng: np.random.Generator) -> Any:
        raise NotImplementedError

    def _axes(self, axes: Any) -> list[int]:
        count = self.dimension
        try:
            chosen = [range(count)[operator.index(axis)] for axis in (axes if np.iterable(axes) else [axes])]
        except (TypeError, IndexError):
            raise InputError(f"the axes are 0 to {count - 1}, but got {axes!r}") from None
        if not chosen or len(set(chosen)) < len(chosen):
            raise InputError(f"expected one axis or more, each named once, but got {axes!r}")
        return chosen


def sample_size(n: Any) -> int:
    if not isinstance(n, int | np.integer) or n < 0:
        raise InputError(f"sample needs a count of zero or more, but got {n!r}")
    return int(n)


def generator(rng: np.random.Generator | int | None) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(
            f"rng must be a Generator, a seed of zero or more or None, but got {rng!r}"
        ) from None
