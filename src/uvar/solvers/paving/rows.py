"""Arrays that have one row for each box, and are picked from and joined together."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from uvar.compiled import Flags, Floats, Ints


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
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class Pile:
    """An array that rows are added to. Room that is never written takes no memory."""

    def __init__(self, *shape: int) -> None:
        self._room, self._count = np.empty((1024, *shape)), 0

    def __len__(self) -> int:
        return self._count

    @property
    def rows(self) -> Floats:
        return self._room[: self._count]

    def expect(self, more: int) -> None:
        if self._count + more > len(self._room):
            rows, self._room = self.rows, np.empty((2 * (self._count + more), *self._room.shape[1:]))
            self._room[: self._count] = rows

    def add(self, rows: Floats) -> None:
        self.expect(len(rows))
        self._room[self._count : self._count + len(rows)] = rows
        self._count += len(rows)
