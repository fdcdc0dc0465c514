"""A point as a tuple, which may mix labels with numbers."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from uvar.errors import InputError
from uvar.solvers.convex.program import Blurred

Row = tuple[Any, ...]


def is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def picked(row: Sequence[Any], axes: Iterable[int]) -> Row:
    return tuple(row[axis] for axis in axes)


def is_vector(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def as_row(value: Any) -> Row:
    """A point as a tuple of Python's own numbers and labels."""
    row = tuple(
        x.item() if isinstance(x, np.generic | np.ndarray) and x.size == 1 else x for x in _items(value)
    )
    try:
        hash(row)
    except TypeError:
        raise InputError(
            f"a value must be a number, a label or a flat list of those, but got {value!r}"
        ) from None
    return row


def _items(value: Any) -> Any:
    return value if is_vector(value) else [value]


def errors_of(value: Any) -> Row | None:
    """Those of a value that doubles cannot stand for."""
    items = _items(value)
    if not any(isinstance(x, np.float32 | np.float16) for x in items):
        return None
    errors = blur(items)
    return errors if any(errors) else None


def blur(row: Sequence[Any]) -> Row:
    return tuple(float(Blurred.of(x).error) if isinstance(x, float | np.floating) else 0.0 for x in row)
