"""Numbers as text, for reprs and tables."""

import decimal
import math
from decimal import Decimal

from uvar.compiled import Floats

_WIDTH_DIGITS, _MOST_DIGITS = 5, 15


def brief(array: Floats) -> str:
    """An array's numbers if they are few, or else its shape."""
    return str(array.tolist()) if array.size <= 12 else f"<{' x '.join(map(str, array.shape))} numbers>"


def extent(ends: Floats | None) -> str:
    """Bounds as [axis, lo or hi], or None for an empty set."""
    if ends is None:
        return "empty"
    return "within " + " x ".join("[{1}, {2}]".format(*rounded(lo, lo, hi)) for lo, hi in ends.tolist())


def rounded(estimate: float, lo: float, hi: float) -> list[str]:
    """Enough digits to show the width, however far from zero it is. The bounds are rounded outward."""
    size = max([abs(value) for value in (estimate, lo, hi) if math.isfinite(value)], default=0)
    width = hi - lo if 0 < hi - lo < math.inf else size / 1e5
    last = max(Decimal(width).adjusted() - _WIDTH_DIGITS, Decimal(size).adjusted() - _MOST_DIGITS) + 1
    ways = decimal.ROUND_HALF_EVEN, decimal.ROUND_FLOOR, decimal.ROUND_CEILING
    return [_text(value, last, way) for value, way in zip((estimate, lo, hi), ways, strict=True)]


def _text(value: float, last: int, rounding: str) -> str:
    """A number whose last digit is worth 10 ** `last`."""
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else str(value)
    context = decimal.Context(prec=2 * _MOST_DIGITS, rounding=rounding)
    number = context.quantize(Decimal(value), Decimal((0, (1,), last))).normalize(context)
    return format(number, "f" if -6 < number.adjusted() < _MOST_DIGITS else "e") if number else "0"
