"""Between NumPy and Arrow. Arrow's own conversions, even of a scalar, import pandas where it is installed."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uvar.compiled import Flags


def as_arrow(array: Any) -> Any:
    """Of numbers or flags."""
    if array.dtype == bool:
        return as_arrow(array.view(np.uint8)).cast(pa.bool_())
    data = pa.py_buffer(np.ascontiguousarray(array))
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, data])


def as_numpy(array: Any, null: float = 0) -> Any:
    if array.type == pa.bool_():
        return as_numpy(array.cast(pa.uint8())).view(bool)
    if array.null_count:
        array = pc.coalesce(array, as_arrow(np.array([null]))[0].cast(array.type))
    return np.from_dlpack(array)


def strings(texts: Iterable[str]) -> Any:
    encoded = [text.encode() for text in texts]
    offsets = np.array([0, *itertools.accumulate(map(len, encoded))], np.int32)
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def string(text: str) -> Any:
    return strings([text])[0]


EMPTY, NULL = string(""), pa.nulls(1, pa.string())[0]


def matches(text: Any, pattern: str) -> Flags:
    flags: Flags = as_numpy(pc.match_substring_regex(text, pattern))
    return flags


def holds(text: Any, mark: str) -> bool:
    """Quickly. It may also be true because of cells that were cut off or made null."""
    return mark.encode() in bytes(text.buffers()[2] or b"")
