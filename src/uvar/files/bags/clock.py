"""Which time a topic's rows have: a stamp in the message, or when the recorder received it."""

from typing import Any

import numpy as np

from uvar.compiled import Ints
from uvar.errors import InputError
from uvar.files.bags.fields import TIME, Finder
from uvar.files.bags.rows import MessageRows
from uvar.models.entries import File

RECEIVED = "received"
MAX_LAG = 10.0  # seconds from stamping to receiving, past which the two are on different clocks
_DATE = 10**17  # nanoseconds: a later stamp is a date, so its clock did not start from zero


class Clock:
    def __init__(
        self, finder: Finder, file: File, topic: str, lags: dict[str, float], is_input: bool
    ) -> None:
        """`lags` is shared by a bag's topics, and has the seconds from stamping to receiving."""
        self._file, self._topic, self._lags, self._is_input = file, topic, lags, is_input
        if file.stamp:
            self.fields = [] if file.stamp == RECEIVED else [finder.find(file.stamp, "time")]
        else:  # best first
            found = (
                finder.schema.field(t, own) for t in ("header.stamp", "stamp") for own in finder.owners(t)
            )
            self.fields = [field for field in found if field.kind == TIME]
        if self.fields and self.fields[0].angle:
            raise finder.fail("time", "an angle is not a time")
        self._firsts: dict[int, int] = {}  # each field's first stamp above zero

    def candidates(self, rows: MessageRows, kept: Ints, received: Ints) -> list[Any]:
        """Each field's times, and then those of receiving. Only the whole topic tells which are set."""
        stamps, received = [rows.column(field, kept) for field in self.fields], received[rows.message[kept]]
        for k, own in enumerate(stamps):
            if self.fields[k].kind == TIME and k not in self._firsts:
                if (is_set := (counts := own.view(np.int64)) > 0).any():
                    self._firsts[k] = counts[is_set][0]
                    self._lags.setdefault(self._topic, np.median(received[is_set] - counts[is_set]) / 1e9)
        return [*stamps, received.view("m8[ns]")]

    def pick(self, candidates: list[Any], lines: Ints) -> Any:
        if self._firsts:
            stamps = candidates[best := min(self._firsts)]
            is_unset = (stamps.view(np.int64) == 0) & (self._firsts[best] > _DATE)
            if self._is_input and is_unset.any():
                raise self._refusal(f"{self._topic}, message {lines[is_unset][0]} has a stamp of zero")
            return np.where(is_unset, np.timedelta64("NaT", "ns"), stamps)
        if self._file.stamp:
            if self.fields and self.fields[0].kind == TIME and lines[-1] > 1:
                raise self._refusal(f"every {self._file.stamp} in {self._topic} is zero")
            return candidates[0]
        for other, lag in self._lags.items():
            if abs(lag) > MAX_LAG:
                raise InputError(
                    f"{self._file.place}: {self._topic} has no stamps, and its times of receiving cannot be "
                    f"lined up with the stamps of {other}, which are {abs(lag):,.0f} s off; give every "
                    f'topic time = "{RECEIVED}"'
                )
        return candidates[-1]

    def _refusal(self, cause: str) -> InputError:
        return InputError(
            f'{self._file.place}: {cause}; for the recorder\'s times, write time = "{RECEIVED}"'
        )
