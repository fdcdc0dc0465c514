"""Time stamps whose differences are exact.

A double cannot hold an epoch time to the nanosecond. A stamp is therefore a complex number: whole
milliseconds in the real part, and the remaining attoseconds, of the same sign, in the imaginary part.
NumPy sorts and compares complex numbers part by part, which is the order of time.
"""

import math
from collections.abc import Callable
from decimal import ROUND_HALF_EVEN, Context, Decimal

import numpy as np
from numpy.typing import NDArray

from uvar.compiled import Floats, Ints, bound, inlined, kernel
from uvar.interval.rounding import EPS

Stamps = NDArray[np.complex128]

# For all arithmetic on decimal times. The caller's own context may keep too few digits for an epoch time.
DIGITS = Context(40, ROUND_HALF_EVEN, -999_999, 999_999, traps=[])

_POWERS = 10.0 ** np.arange(16)
_MINUS, _PLUS, _POINT, _ZERO, _E = b"-+.0e"


def from_integers(counts: Ints, per_millisecond: int) -> Stamps:
    whole, rest = np.divmod(np.abs(counts), per_millisecond)
    stamps: Stamps = np.sign(counts) * (whole + 1j * (rest * (10**15 // per_millisecond)))
    return stamps


def from_decimal(seconds: Decimal) -> complex:
    whole, rest = DIGITS.divmod(DIGITS.scaleb(seconds, 3), 1)
    return complex(int(whole), float(DIGITS.scaleb(rest, 15)) + 0.0)


def to_decimal(stamp: complex) -> Decimal:
    return DIGITS.scaleb(DIGITS.fma(Decimal(stamp.real), 10**15, Decimal(stamp.imag)), -18)


def elapsed(start: Stamps, stop: Stamps) -> Stamps:
    """stop - start, as a stamp, where that is not negative."""
    difference = stop - start
    carry = np.floor(difference.imag / 1e15)
    result: Stamps = difference + carry * (1 - 1e15j)
    return result


def gaps(start: Stamps, stop: Stamps) -> Floats:
    """Bounds on stop - start in seconds, as [gap, lo or hi]."""
    result = np.empty((len(start), 2))
    _gaps(np.ascontiguousarray(start), np.ascontiguousarray(stop), result)
    return result


def gap_writer(ends: Stamps, result: Floats) -> Callable[[], None]:
    """A quick call that writes the gap between two stamps, whatever they are by then."""
    return bound(_gaps, ends[:1], ends[1:], result)


def seconds(stamps: Stamps) -> Floats:
    """The nearest doubles."""
    result = np.empty(len(stamps))
    _to_seconds(np.require(stamps, requirements=["C", "W"]), result)
    return result


@kernel
def _gaps(start: Stamps, stop: Stamps, result: Floats) -> None:
    for k in range(len(start)):
        whole, rest = (stop[k].real - start[k].real) * 1e-3, (stop[k].imag - start[k].imag) * 1e-18
        error = 4 * EPS * (abs(whole) + (abs(start[k].imag) + abs(stop[k].imag)) * 1e-18)
        result[k, 0], result[k, 1] = whole + rest - error, whole + rest + error


@inlined
def _exact_product(a: float, b: float) -> tuple[float, float]:
    """Dekker's: the rounded product, and what rounding lost."""
    a_hi, b_hi = a * 134217729.0 - (a * 134217729.0 - a), b * 134217729.0 - (b * 134217729.0 - b)
    a_lo, b_lo = a - a_hi, b - b_hi
    return a * b, ((a_hi * b_hi - a * b) + a_hi * b_lo + a_lo * b_hi) + a_lo * b_lo


@kernel
def _to_seconds(stamps: Stamps, result: Floats) -> None:
    for k in range(len(stamps)):
        whole, lost = _exact_product(stamps[k].real, 1e15)
        total = whole + stamps[k].imag
        lost += (whole - total) + stamps[k].imag
        back, rest = _exact_product(total / 1e18, 1e18)
        result[k] = total / 1e18 + ((total - back) - rest + lost) / 1e18


@kernel
def parse(text: NDArray[np.uint8], offsets: NDArray[np.int32], unit: int, stamps: Stamps) -> None:
    """Read decimals in units of 10 ** unit seconds. Other text gives NaN, and too large a time infinity."""
    for k in range(len(stamps)):
        at, end = int(offsets[k]), int(offsets[k + 1])
        sign = -1.0 if at < end and text[at] == _MINUS else 1.0
        at += at < end and (text[at] == _MINUS or text[at] == _PLUS)
        stop, point = at, -1
        while stop < end and (_ZERO <= text[stop] <= _ZERO + 9 or (text[stop] == _POINT and point < 0)):
            point = stop if text[stop] == _POINT else point
            stop += 1
        exponent = _exponent(text, stop, end)
        if stop - at == (point >= 0) or math.isnan(exponent):
            stamps[k] = math.nan
            continue
        power = (stop if point < 0 else point) - at + int(exponent) + unit + 3
        whole = rest = beyond = 0.0
        for place in range(at, stop):
            power -= place != point
            digit = 0 if place == point else text[place] - _ZERO
            if digit and power >= 0:
                whole += digit * _POWERS[power] if power < 16 else math.inf
            elif digit and power >= -15:
                rest += digit * _POWERS[power + 15]
            elif digit:
                beyond += digit * math.pow(10.0, power + 15.0)
        stamps[k] = complex(sign * whole if whole < 2.0**52 else math.inf, sign * (rest + beyond))


@inlined
def _exponent(text: NDArray[np.uint8], at: int, end: int) -> float:
    if at == end:
        return 0.0
    first = at + 1 + (at + 1 < end and (text[at + 1] == _MINUS or text[at + 1] == _PLUS))
    value = 0.0 if text[at] | 32 == _E and first < end <= first + 4 else math.nan
    for place in range(first, end):
        value = 10 * value + (text[place] - _ZERO) if _ZERO <= text[place] <= _ZERO + 9 else math.nan
    return -value if text[first - 1] == _MINUS else value
