"""Read one time stamp, as `TimeReader` reads a column of them."""

import datetime
import math
from typing import Any

import numpy as np

from uvar.compiled import kernel
from uvar.errors import InputError
from uvar.files.array_table import ArrayTable
from uvar.files.time_cells import MAX_PLAIN_SECONDS, TimeReader
from uvar.models.entries import File
from uvar.tracking.live.journal import Stamp

ROW_NUMBERS = "row numbers"
_EPOCH, _MICROSECOND = datetime.datetime(1970, 1, 1), datetime.timedelta(microseconds=1)
_ROUNDER = 1.5 * 2**52  # a sum with this has no fraction
_ATTOSECONDS = 10**15  # in a millisecond


@kernel
def float_stamp(time: float) -> Stamp:
    """Of the shortest decimal of some seconds, by Steele and White's method. NaN for the unusual ones."""
    milliseconds = time * 1e3 + _ROUNDER - _ROUNDER
    if milliseconds / 1e3 == time and 0.0 <= time < MAX_PLAIN_SECONDS:
        return milliseconds, 0.0
    if not 1.0 < time < MAX_PLAIN_SECONDS:
        return math.nan, 0.0
    bits, seconds = 54 - math.frexp(time)[1], int(time)  # the unit is half of the last place
    one, margin, place, found = 1 << bits, 1, 1000 * _ATTOSECONDS, 0
    rest = int((time - seconds) * one)
    while margin <= min(rest, one - rest):
        margin, place, digit, rest = 10 * margin, place // 10, 10 * rest >> bits, 10 * rest & (one - 1)
        found += digit * place
    found += place * (2 * rest + (found // place & 1) > one)  # to the nearest, or else the even one
    return float(1000 * seconds + found // _ATTOSECONDS), float(found % _ATTOSECONDS)


def read_time(time: Any, file: File, name: str, line: int) -> tuple[Stamp, str]:
    """With its kind of clock. The usual kinds are read here, as a column takes a thousand times as long."""
    if isinstance(time, float) and not file.unit and (stamp := float_stamp(float(time)))[0] >= 0:
        return stamp, "numbers"
    whole, _, fraction = str(time).partition(".")
    if len(fraction) <= (places := 18 + (file.unit or 0)) <= 18 and len(whole) < 30 and whole.isdecimal():
        if (digits := whole + fraction.ljust(places, "0")).isdecimal():
            stamp = divmod(int(digits), _ATTOSECONDS)
            if stamp[0] < (1e3 * MAX_PLAIN_SECONDS if file.unit is None else 2**52):
                return stamp, "numbers"
    elif isinstance(time, datetime.datetime) and time == time and time.year > 1970:
        offset = time.utcoffset()
        count = (time.replace(tzinfo=None) - _EPOCH - (offset or 0 * _MICROSECOND)) // _MICROSECOND
        stamp = divmod((1000 * count + getattr(time, "nanosecond", 0)) * 10**9, _ATTOSECONDS)
        return stamp, f"dates with {'no' if offset is None else 'a'} time zone"
    time = np.timedelta64(time) if isinstance(time, datetime.timedelta) else time
    column = np.array([time if isinstance(time, np.datetime64 | np.timedelta64) else str(time)])
    cells = TimeReader(ArrayTable(name, {}), file, file.time)
    found = cells.stamps(column, np.array([line]))[0]
    if np.isnan(found) or not cells.clock:
        raise InputError(f"{name}, row {line}: the time is {time!r}, but a live row needs one")
    return (float(found.real), float(found.imag)), cells.clock
