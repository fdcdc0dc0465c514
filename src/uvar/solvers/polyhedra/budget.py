"""A limit on exact work. It counts operations and not time, so every run stops at the same place."""

import contextlib
import contextvars
from collections.abc import Iterator

WORK = 2_000_000  # a unit takes about a microsecond

_left: contextvars.ContextVar[list[float]] = contextvars.ContextVar("work left")


class TooLarge(Exception):
    """An exact answer needs more work than the budget allows."""


@contextlib.contextmanager
def budget() -> Iterator[None]:
    """Everything inside shares one budget: that of the outermost such block."""
    token = _left.set(_left.get([WORK]))
    try:
        yield
    finally:
        _left.reset(token)


def spend(operations: float, bits: int = 0) -> None:
    """Pay ahead for arithmetic on integers of about this size."""
    left = _left.get()
    left[0] -= operations * (0.2 + bits / 1500 + (bits / 1000) ** 2)
    if left[0] < 0:
        raise TooLarge("the polyhedron has too many faces, or too long numbers, for exact arithmetic")
