"""A table made of arrays in memory."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvar.errors import InputError
from uvar.files.frames import from_series
from uvar.files.marks import Marks
from uvar.files.tables import Chunk
from uvar.models.entries import indexed, stem


class ArrayTable:
    """Named arrays of one length. An array `y` with several columns gives `y[0]`, `y[1]` and so on."""

    marks = Marks()

    def __init__(self, name: str, arrays: Mapping[str, Any]) -> None:
        self.name, self.label, self.header_place = name, f"{name}, row", name
        columns: dict[str, Any] = {}
        for key in arrays:
            if (series := from_series(arrays[key])) is not None:
                columns |= dict.fromkeys((str(key), f"{key}[0]"), series)
                continue
            array = self._array(key, arrays[key])
            columns |= {indexed(str(key), k): array[:, *k] for k in np.ndindex(array.shape[1:])}
            if array.size == len(array) and array.ndim <= 2:
                columns |= dict.fromkeys((str(key), f"{key}[0]"), array.ravel())
        lengths = {len(column): stem(key) for key, column in columns.items()}
        if len(lengths) > 1:
            listed = " and ".join(f"{key!r} has {length}" for length, key in lengths.items())
            raise InputError(f"{name}: the arrays must have one row a step, but {listed}")
        self.headers, self._columns, self._length = [*columns], [*columns.values()], max(lengths, default=0)

    def chunks(self) -> Iterator[Chunk]:
        yield Chunk(np.arange(self._length), self._columns, [])

    def _array(self, key: str, given: Any) -> NDArray[Any]:
        try:
            masked = np.ma.asarray(given)
        except ValueError:
            raise InputError(f"{self.name}: the rows of {key!r} differ in length") from None
        if not masked.ndim:
            raise InputError(f"{self.name}: {key!r} must be an array with one row a step")
        array, gaps = np.asarray(masked.data), np.ma.getmaskarray(masked)
        if not gaps.any():
            return array
        # Integers become objects, as a double cannot hold a time in nanoseconds.
        array = array.copy() if array.dtype.kind in "fMm" else array.astype(object)
        array[gaps] = None
        return array
