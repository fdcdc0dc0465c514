"""Steps after the log's last stamp, which have no readings."""

import itertools
import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np

from uvar.errors import InputError
from uvar.models.system import System
from uvar.tracking import stamps as times
from uvar.tracking.blocks import Block
from uvar.tracking.stamps import DIGITS, Stamps
from uvar.tracking.timeline import Timeline

RECENT = 1000  # the usual spacing is the median of this many last gaps
MAX_STEPS = 10_000_000
_A_BLOCK = 4096
_NEAR = 0.001  # a step this share of the spacing from a wanted time gives way to it


class Ahead:
    """A number of seconds past the last stamp, or a list of times on the log's clock."""

    def __init__(self, system: System, ahead: Any) -> None:
        try:
            given = np.asarray(ahead)
        except ValueError:
            given = np.asarray(None)
        self._is_span = given.ndim == 0
        is_numbers = given.dtype.kind in "iuf" and given.ndim < 2 and np.all(np.abs(given) < 2.0**42)
        if not is_numbers or (self._is_span and given < 0):
            raise InputError(
                f"ahead must be a number of seconds, 0 or more, or a list of times, but is {ahead!r}"
            )
        self._times = [Decimal(str(time)) for time in np.unique(given)]
        self._system = system

    def blocks(self, timeline: Timeline) -> Iterator[Block]:
        recent = np.zeros(0, complex)
        for block in timeline:
            recent = np.append(recent, block.stamps[-RECENT - 1 :])[-RECENT - 1 :]
            yield block
        stamps = map(times.from_decimal, self._after(recent))
        while len(some := np.array([*itertools.islice(stamps, _A_BLOCK)], dtype=complex)):
            yield timeline.unread(some)

    def _after(self, recent: Stamps) -> Iterator[Decimal]:
        last = times.to_decimal(recent[-1])
        wanted = [DIGITS.add(last, span) for span in self._times if span] if self._is_span else self._times
        if not wanted:
            return
        if wanted[0] <= last and not self._is_span:
            raise InputError(
                f"the times ahead must be after the log's last, {float(last)}, but one is {wanted[0]}"
            )
        yield from spaced(self._system, recent, wanted)


def spaced(system: System, recent: Stamps, wanted: list[Decimal]) -> Iterator[Decimal]:
    """Steps with the usual spacing of the `recent` stamps, on to each of some later times."""
    # A motion that takes no account of time cannot make a part of a step.
    whole_steps, last = "dt" not in system.motion.uses, times.to_decimal(recent[-1])
    gaps = np.sort(times.seconds(times.elapsed(recent[:-1], recent[1:])))
    if not len(gaps):
        raise InputError("ahead needs a log of two stamps or more, to learn their spacing")
    spacing = Decimal(f"{gaps[(len(gaps) - 1) // 2]:.9g}")  # the digits after those are rounding
    if wanted[-1] > DIGITS.fma(MAX_STEPS, spacing, last):
        raise InputError(f"ahead would take over {MAX_STEPS:,} steps of {spacing} s; ask for less")
    done = 0
    for time in wanted:
        steps = float(DIGITS.divide(DIGITS.subtract(time, last), spacing))
        reached = math.ceil(steps - _NEAR)
        yield from (DIGITS.fma(k, spacing, last) for k in range(done + 1, reached))
        if not whole_steps or reached > done:
            yield DIGITS.fma(reached, spacing, last) if whole_steps and reached > steps + _NEAR else time
        done = max(done, reached if whole_steps else math.floor(steps + _NEAR))
