"""Settle what an input is over each step."""

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.errors import InputError
from uvar.models.system import System
from uvar.tracking import stamps as times
from uvar.tracking.blocks import unknown_range
from uvar.tracking.rows import Rows, Stream
from uvar.tracking.stamps import Stamps


class HeldInput:
    """An input file, whose rows each hold from their stamp to the next. No value is ever guessed."""

    def __init__(self, system: System, stream: Stream) -> None:
        self.stream = stream
        ranges = [unknown_range(system, stream.name, name) or (np.nan, np.nan) for name in stream.columns]
        self._unknown = np.array(ranges, dtype=float).reshape(-1, 2)
        max_age = system.files[stream.name].max_age if stream.name in system.files else None
        self._max_age = None if max_age is None or max_age > 2**60 else times.from_decimal(max_age)
        # A row from the beginning of time stands for "before the first row".
        self._rows = Rows(np.array([-(2.0**60) + 0j]), np.array([-1]), self._unknown[None])
        self.has_begun = False

    def receive(self, rows: Rows) -> None:
        if len(rows.stamps):
            # The last row so far holds until the first of these.
            self._rows = Rows.join([self._rows.take(slice(-1, None)), self._one_a_stamp(rows)])

    def is_known(self, stamps: Stamps) -> Flags:
        known: Flags = ~np.any(np.isnan(self._values(stamps, stamps)[0]), axis=(1, 2))
        self.has_begun |= bool(known.any())
        return known

    def forget_before(self, start: Stamps) -> Ints:
        """Drop the rows that no longer hold at the start, or all but the last if there is none yet."""
        rows = self._rows
        count = np.searchsorted(rows.stamps, start[0], side="right") if len(start) else len(rows.stamps)
        self._rows, lines = rows.take(slice(count - 1, None)), rows.lines[: count - 1]
        return lines[lines >= 0]

    def over(self, start: Stamps, stop: Stamps) -> Floats:
        values, index = self._values(start, stop)
        if np.isnan(values).any():
            step, column = np.argwhere(np.isnan(values[:, :, 0]))[0]
            empty = np.isnan(self._rows.values[index[step], column, 0])
            at = times.seconds(stop[step : step + 1])[0]
            raise self._hole(
                self._rows.lines[index[step]],
                column,
                "is empty" if empty else f"is past max_age by time {at}",
            )
        return values

    def _values(self, start: Stamps, stop: Stamps) -> tuple[Floats, Ints]:
        index = np.searchsorted(self._rows.stamps, start, side="right") - 1
        values = self._rows.values.take(index, axis=0)
        if self._max_age is not None:
            since = self._rows.stamps[index]
            expires = times.elapsed(since, stop) > self._max_age
            values[expires] = self._widened(values[expires])
            values[(times.elapsed(since, start) >= self._max_age) & (start != stop)] = self._unknown
        return values, index

    def _widened(self, values: Floats) -> Floats:
        """Values that hold for only a part of a step, or that another row disputes."""
        lo, hi = (
            np.minimum(values[..., 0], self._unknown[:, 0]),
            np.maximum(values[..., 1], self._unknown[:, 1]),
        )
        return np.stack([lo, hi], axis=-1)

    def _one_a_stamp(self, rows: Rows) -> Rows:
        starts = np.flatnonzero(np.append(True, rows.stamps[1:] != rows.stamps[:-1]))
        if len(starts) < len(rows.stamps):
            lo, hi = np.fmin.reduceat(rows.values, starts), np.fmax.reduceat(rows.values, starts)
            disputed = (lo < hi).any(axis=2)
            values = np.stack([lo[..., 0], hi[..., 1]], axis=-1)
            values[disputed] = self._widened(values)[disputed]
            for step, column in np.argwhere(disputed & np.isnan(values[..., 0]))[:1]:
                here = rows.take(np.flatnonzero(rows.stamps == rows.stamps[starts[step]]))
                given = here.values[:, column, 0]
                first, second = sorted(here.lines[[np.nanargmin(given), np.nanargmax(given)]])
                raise self._hole(second, column, f"has two values at one time stamp (see {first} too)")
            rows = Rows(rows.stamps[starts], rows.lines[starts], values)
        return rows._replace(values=np.where(np.isnan(rows.values), self._unknown, rows.values))

    def _hole(self, line: int, column: int, cause: str) -> InputError:
        name = self.stream.columns[column].removeprefix(f"{self.stream.name}.")
        return InputError(
            f"{self.stream.label} {line}: the input {name!r} {cause}, and inputs are never guessed; "
            f"give its range in [files.{self.stream.name}] as unknown = {{ {name} = [lo, hi] }}"
        )
