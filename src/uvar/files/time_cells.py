"""Turn a table's column of times into stamps."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from uvar.compiled import Flags, Ints
from uvar.files import dates
from uvar.files.cells import CellReader, as_text, present
from uvar.files.marks import matches
from uvar.files.tables import Table
from uvar.models.entries import File, stem
from uvar.tracking import stamps as times
from uvar.tracking.stamps import Stamps

# With no unit given, a larger time is surely an epoch in a smaller unit: this is 3,000 years.
MAX_PLAIN_SECONDS = 1e11
ZONED, LOCAL, OF_DAY = "dates with a time zone", "dates with no time zone", "times of day"
_DATE = re.compile(r"\d+[-/.] ?\d+[-/.] ?\d|\d{8}[T_]|\d年|\d:\d\d|\d.*[^\W\d]{3}.*\d|[^\W\d]{3}.*\d\D+\d")
_DAY = re.compile(r"(date|datum|fecha|day)\b", re.IGNORECASE)
_PACKED = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"  # a date with nothing between its numbers
_SERIALS = ((36526, 55000), (730486, 749000))  # the years 2000 to 2050, in spreadsheets and in MATLAB


class TimeReader:
    def __init__(self, table: Table, file: File, header: str) -> None:
        self._table, self._file, self._header, self._cells = table, file, header, CellReader(table)
        self.clock: str | None = None  # "numbers", ZONED, LOCAL or OF_DAY
        self._are_dates: bool | None = None
        self._orders = [file.order] if file.order else []
        self._last = (0, 0)  # the line and nanoseconds of a time of day

    def stamps(self, column: Any, lines: Ints) -> Stamps:
        """NaN where a cell is empty."""
        if isinstance(column, pa.TimestampArray):
            stamps = self._numpy_times(column.to_numpy(zero_copy_only=False), lines)
            self.clock = ZONED
            return stamps
        if isinstance(column, np.ndarray) and column.dtype.kind in "Mm":
            return self._numpy_times(column, lines)
        if isinstance(column, np.ndarray):
            column = as_text(column)
        if not self._are_dates and len(column) and self._cells.is_plain(column, self._header, lines):
            if np.isfinite(stamps := _decimals(column, self._file.unit)).all():
                return self._numbers(stamps, column, lines)
        text = present(column)
        if text.null_count == len(text):
            return np.full(len(text), np.nan, complex)
        if self._are_dates is None:
            first = text.drop_null()[0].as_py()[:60]
            is_packed = self._file.unit is None and re.fullmatch(rf"{_PACKED}\d{{6}}(\.\d+)?", first)
            is_grouped = re.fullmatch(r"\d{1,3}(\.\d{3})+(,\d*)?", first)
            self._are_dates = bool((_DATE.search(first) and not is_grouped) or is_packed)
        valid = np.asarray(text.is_valid())
        if self._are_dates:
            return np.where(valid, times.from_integers(self._dates(text, valid, lines), 10**6), np.nan)
        stamps = _decimals(self._cells.with_points(text, self._header, lines).fill_null(""), self._file.unit)
        self._refuse(np.isnan(stamps) & valid, text, lines, "is neither a number nor a date")
        if (huge := np.isinf(stamps)).any():
            digits = len(re.split(r"[.,]", text[int(huge.argmax())].as_py())[0])
            unit = "ns" if digits > 17 else "us" if digits > 14 else "ms"
            self._refuse(
                huge, text, lines, f"is too large a time; give its unit, {self._as_in('unit', unit)}"
            )
        return self._numbers(stamps, text, lines)

    def _numbers(self, stamps: Stamps, text: Any, lines: Ints) -> Stamps:
        """The first rows show what a spreadsheet has done to the times."""
        if self.clock is None and len(stamps) > 1:
            first, head = np.arange(len(stamps)) == 0, stamps[:100]
            rounded = re.fullmatch(r"\d[.,]\d{1,5}[eE]\+0?(09|1\d)", text[0].as_py() or "")
            if rounded and (head == head[0]).all():
                cause = "was rounded when it was saved, and so were the next; save the times with every digit"
                self._refuse(first, text, lines, cause)
            is_packed = re.fullmatch(_PACKED, text[0].as_py() or "") and matches(text, f"^{_PACKED}$").all()
            if self._file.unit is None and is_packed:
                cause = (
                    f"looks like a date; write it as YYYY-MM-DD, or give its unit, {self._as_in('unit', 's')}"
                )
                self._refuse(first, text, lines, cause)
            if self._file.unit is None and _are_days(head[~np.isnan(head)]):
                cause = f'looks like a count of days; say "days" or "s", {self._as_in("unit", "days")}'
                self._refuse(first, text, lines, cause)
        self.clock, self._are_dates = "numbers", False
        return stamps

    def _numpy_times(self, column: Any, lines: Ints) -> Stamps:
        self.clock = "numbers" if column.dtype.kind == "m" else LOCAL
        counts, missing = column.astype(f"{column.dtype.kind}8[ns]"), np.isnat(column)
        if (changed := (counts.astype(column.dtype) != column) & ~missing).any():
            self._refuse(changed, as_text(column), lines, "does not fit in 64 bits of nanoseconds")
        return np.where(missing, np.nan, times.from_integers(counts.view(np.int64), 10**6))

    def _dates(self, text: Any, valid: Flags, lines: Ints) -> Ints:
        for clock, zone in ((ZONED, dates.ZONE), (LOCAL, "")):
            if self.clock in (None, clock) and (matches(text, f"{dates.ISO}{zone}$") == valid).all():
                try:
                    read = text.cast(pa.timestamp("ns", "UTC" if zone else None)).cast(pa.int64())
                except pa.ArrowInvalid:
                    break  # what follows finds the row
                self.clock = clock
                return np.asarray(read.fill_null(0))
        parts = dates.split(text)
        days, which = parts.dates.dictionary.to_pylist(), np.asarray(parts.dates.indices)
        starts = self._midnights(days, which, text, lines)
        wrong = parts.wrong | np.array([start is None for start in starts])[which]
        self._refuse(
            wrong, text, lines, "is not an ISO 8601 time with at most 9 decimals, or another usual one"
        )
        clocks = [ZONED, LOCAL, OF_DAY, "numbers"]
        kinds = np.array([2 if not day else 3 if day.endswith(("DAY", "DAYS")) else 1 for day in days])[which]
        kinds[parts.zoned & (kinds == 1)] = 0
        self.clock = self.clock or clocks[kinds[valid][0]]
        self._refuse(
            valid & (kinds != clocks.index(self.clock)), text, lines, f"is not like the other {self.clock}"
        )
        counts: Ints = np.array(starts, np.int64)[which] + parts.nanoseconds
        if self.clock == OF_DAY:
            for name in filter(_DAY.match, (h for h in self._table.headers if stem(h) != stem(self._header))):
                self._refuse(valid, text, lines, f"lacks its date; join it with the column {name!r}")
            cause = "could be hours and minutes, or minutes and seconds; write it as HH:MM:SS"
            self._refuse(valid & ~parts.has_seconds, text, lines, cause)
            self._refuse_midnight(counts[valid], text.drop_null(), lines[valid])
        return counts

    def _midnights(self, days: list[str], which: Ints, text: Any, lines: Ints) -> list[int | None]:
        """If these dates do not settle which of their numbers is the day, the table's others may."""

        def readings() -> list[list[int | None]]:
            return [[dates.midnight(day, order) for day in days] for order in self._orders]

        usual = dates.usual_orders(next(filter(None, days), ""))
        self._orders = dates.possible_orders(days, self._orders or usual)
        chunks = self._table.chunks() if self._header in self._table.headers else iter(())
        while (unclear := np.array([len({*own}) > 1 for own in zip(*readings(), strict=True)])).any():
            if (chunk := next(chunks, None)) is None:
                cause = "could have its day or its month first" + ", or its year" * ("ymd" in self._orders)
                remedy = f"write it as YYYY-MM-DD, or say which, {self._as_in('order', self._orders[0])}"
                self._refuse(unclear[which], text, lines, f"{cause}; {remedy}")
            else:
                others = dates.split(present(chunk.columns[self._table.headers.index(self._header)])).dates
                self._orders = dates.possible_orders(others.dictionary.to_pylist(), self._orders)
        return readings()[0]

    def _refuse_midnight(self, counts: Ints, text: Any, lines: Ints) -> None:
        """Sorting would put the next day's rows among this one's."""
        before = self._last[1] if 0 < self._last[0] < lines[0] else counts[0]
        cause = "goes back by over a minute, as it would after midnight; give each row its date"
        self._refuse(np.diff(counts, prepend=before) < -60 * 10**9, text, lines, cause)
        self._last = (lines[-1], counts[-1])

    def _as_in(self, key: str, value: str) -> str:
        return f'as in time = {{ column = "{self._header}", {key} = "{value}" }}'

    def _refuse(self, bad: Flags, text: Any, lines: Ints, cause: str) -> None:
        self._cells.refuse(bad, text, self._header, lines, cause)


def _are_days(stamps: Stamps) -> bool:
    """Whether the steps are round as days, but not as seconds, from a count of days that is about now."""
    if len(stamps) < 5 or not any(lo <= stamps[0].real / 1e3 <= hi for lo, hi in _SERIALS):
        return False
    steps = abs(np.diff(stamps.real) * 1e-3 + np.diff(stamps.imag) * 1e-18)

    def are_whole(counts: Any, within: float) -> bool:
        return bool((abs(counts - counts.round()) < within).all())

    is_round = are_whole(steps * 86_400_000, 0.03) or steps.max() < 2e-5
    return bool(np.median(steps) < 0.011 and is_round and not are_whole(steps * 1e7, 1e-4))


def _decimals(text: Any, unit: int | None) -> Stamps:
    stamps = np.empty(len(text), dtype=complex)
    _, offsets, data = text.buffers()
    # Copies, because Numba would compile again for Arrow's read-only memory.
    starts = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1].copy()
    times.parse(np.frombuffer(data or b"", np.uint8).copy(), starts, min(unit or 0, 0), stamps)
    if unit is None:
        stamps[np.abs(stamps.real) > 1000 * MAX_PLAIN_SECONDS] = np.inf
    elif unit > 0:
        stamps[np.abs(stamps.real) >= 2**52 // unit - 1] = np.inf
        finite = np.isfinite(stamps)
        stamps[finite] = _multiplied(stamps[finite], unit)
    return stamps


def _multiplied(stamps: Stamps, factor: int) -> Stamps:
    """By a multiple of 60, in two parts, so that no product passes 64 bits."""
    sign, whole, (beyond, rest) = (
        np.sign(stamps.real + stamps.imag),
        abs(stamps.real),
        np.modf(abs(stamps.imag)),
    )
    for part in (60, factor // 60):
        beyond, more = np.modf(beyond * part)
        carry, rest = np.divmod(rest.astype(np.int64) * part + more.astype(np.int64), 10**15)
        whole = whole * part + carry
    result: Stamps = sign * (whole + 1j * (rest + beyond))
    return result
