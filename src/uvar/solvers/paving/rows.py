"""Arrays that have one row for each box, and are picked from and joined together."""

from collections.abc import Sequence
from typing import Self

from uvar.compiled import Flags, Floats, Ints
from uvar.solvers.paving.threads import joined


class Rows:
    """A base for dataclasses of such arrays."""

    boxes: Floats

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: Flags | Ints | slice) -> Self:
        if isinstance(index, slice):
            return type(self)(*(array[index] for array in vars(self).values()))
        places = index.nonzero()[0] if index.dtype == bool else index
        return type(self)(*(array.take(places, axis=0) for array in vars(self).values()))

    @classmethod
    def of(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(joined, zip(*(vars(part).values() for part in parts), strict=True)))
