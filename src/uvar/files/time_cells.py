"""Turn a table's column of times into stamps."""

import contextlib
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uvar.compiled import Flags, Ints
from uvar.files import dates
from uvar.files.arrow import EMPTY, as_numpy, holds, matches
from uvar.files.cells import CellReader, as_text, present
from uvar.files.disguised_times import may_be_clocks, may_be_days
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


class TimeReader:
    def __init__(self, table: Table, file: File, header: str) -> None:
        self._table, self._file, self._header = table, file, header
        self._cells, self._is_text = CellReader(table, file.decimal), True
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
            column, self._is_text = as_text(column), False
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
        valid = as_numpy(text.is_valid())
        if self._are_dates:
            return np.where(valid, times.from_integers(self._dates(text, valid, lines), 10**6), np.nan)
        if not self._file.unit and holds(text, "s"):  # as MATLAB writes a timetable
            text = pc.replace_substring_regex(text, r"(\d) ?s(ec)?$", r"\1")
        stamps = _decimals(
            self._cells.with_points(text, self._header, lines).fill_null(EMPTY), self._file.unit
        )
        self._refuse(np.isnan(stamps) & valid, text, lines, "is neither a number nor a date")
        if (huge := np.isinf(stamps)).any():
            digits = len(re.split(r"[.,]", text[int(huge.argmax())].as_py())[0])
            unit = "ns" if digits > 17 else "us" if digits > 14 else "ms"
            self._refuse(
                huge, text, lines, f"is too large a time; give its unit, {self._as_in('unit', unit)}"
            )
        return self._numbers(stamps, text, lines)

    def _numbers(self, stamps: Stamps, text: Any, lines: Ints) -> Stamps:
        if self.clock is None and len(stamps) > 1 and (cause := self._doubt(stamps, text)):
            self._refuse(~np.isnan(stamps), text, lines, cause)
        self.clock, self._are_dates = "numbers", False
        return stamps

    def _doubt(self, stamps: Stamps, text: Any) -> str | None:
        """The first rows may show that the numbers are not what they seem."""
        first, or_unit = text[0].as_py() or "", f"or give its unit, {self._as_in('unit', 's')}"
        if re.fullmatch(r"\d[.,]\d{1,5}[eE]\+0?(09|1\d)", first) and (stamps[:100] == stamps[0]).all():
            return "was rounded when it was saved, and so were the next; save the times with every digit"
        if self._file.unit is not None:
            return None
        if re.fullmatch(_PACKED, first) and matches(text, f"^{_PACKED}$").all():
            return f"looks like a date; write it as YYYY-MM-DD, {or_unit}"
        if may_be_clocks(seconds := times.seconds(stamps[~np.isnan(stamps)])):
            return f"looks like HHMMSS; write it as HH:MM:SS, {or_unit}"
        if may_be_days(seconds, self._is_text):
            return f'looks like a count of days; say "days" or "s", {self._as_in("unit", "days")}'
        return None

    def _numpy_times(self, column: Any, lines: Ints) -> Stamps:
        self.clock = "numbers" if column.dtype.kind == "m" else LOCAL
        counts, missing = column.astype(f"{column.dtype.kind}8[ns]"), np.isnat(column)
        if (changed := (counts.astype(column.dtype) != column) & ~missing).any():
            self._refuse(changed, as_text(column), lines, "does not fit in 64 bits of nanoseconds")
        return np.where(missing, np.nan, times.from_integers(counts.view(np.int64), 10**6))

    def _dates(self, text: Any, valid: Flags, lines: Ints) -> Ints:
        counts = self._iso_dates(text, valid)
        counts = self._other_dates(text, valid, lines) if counts is None else counts
        if self.clock in (LOCAL, OF_DAY):
            self._refuse_turning_back(counts[valid], text.drop_null(), lines[valid])
        return counts

    def _iso_dates(self, text: Any, valid: Flags) -> Ints | None:
        for clock, zone in ((ZONED, dates.ZONE), (LOCAL, "")):
            if self.clock in (None, clock) and (matches(text, f"{dates.ISO}{zone}$") == valid).all():
                with contextlib.suppress(pa.ArrowInvalid):  # the other way finds the row
                    read = text.cast(pa.timestamp("ns", "UTC" if zone else None)).cast(pa.int64())
                    self.clock = clock
                    return np.asarray(as_numpy(read))
        return None

    def _other_dates(self, text: Any, valid: Flags, lines: Ints) -> Ints:
        parts = dates.split(text)
        days, which = parts.dates.dictionary.to_pylist(), as_numpy(parts.dates.indices)
        starts = self._midnights(days, which, text, lines)
        wrong = parts.wrong | np.array([start is None for start in starts])[which]
        for pattern, cause in dates.FAULTS if wrong.any() else ():
            self._refuse(wrong & matches(text, pattern), text, lines, cause)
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

    def _refuse_turning_back(self, counts: Ints, text: Any, lines: Ints) -> None:
        """Where the clock was put back, sorting would put later rows among earlier ones."""
        before = self._last[1] if 0 < self._last[0] < lines[0] else counts[0]
        self._last, steps = (lines[-1], counts[-1]), np.diff(counts, prepend=before)
        if not (back := steps < -60 * 10**9).any():
            return
        if self.clock == OF_DAY:
            cause = "goes back by over a minute, as it would after midnight; give each row its date"
            self._refuse(back, text, lines, cause)
        if back.sum() <= 1 + len(steps) / 50:  # or else the file is just not sorted
            (days, hours), gone = np.divmod(counts / 3.6e12, 24), steps / -3.6e12
            is_sunday_night = (days % 7 == 3) & (hours < 4)
            cause = "goes back as when summer time ends; give each row its offset, as in +01:00"
            self._refuse(is_sunday_night & (gone > 0.49) & (gone <= 1), text, lines, cause)
            cause = "follows 12 o'clock, as on a 12-hour clock; give each row its AM or PM"
            self._refuse((hours // 1 == 1) & ((hours + gone) // 1 == 12), text, lines, cause)

    def _as_in(self, key: str, value: str) -> str:
        return f'as in time = {{ column = "{self._header}", {key} = "{value}" }}'

    def _refuse(self, bad: Flags, text: Any, lines: Ints, cause: str) -> None:
        self._cells.refuse(bad, text, self._header, lines, cause)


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
