"""Turn a table's cells into numbers and time stamps, however people spell them."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uvar.compiled import Flags, Floats, Ints
from uvar.errors import InputError
from uvar.files.tables import Table
from uvar.tracking import stamps as times
from uvar.tracking.stamps import Stamps

MISSING = ("", "nan", "-nan", "nat", "na", "<na>", "n/a", "#n/a", "null", "none")
# With no unit given, a larger time is surely an epoch in a smaller unit: this is 3,000 years.
MAX_PLAIN_SECONDS = 1e11
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
_ZONE = r":\d\d(\.\d*)?(Z|[+-]\d\d(:?\d\d)?)$"
# Spellings of a date and time that cannot be mistaken, each rewritten towards ISO 8601.
_DATE_SPELLINGS = (
    (r"^(\d\d?)\.(\d\d?)\.(\d{4}),?", r"\3-\2-\1"),
    (r"^(\d{4})[/.](\d\d?)[/.](\d\d?)", r"\1-\2-\3"),
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3T\4:\5:\6"),
    (r"^(\d{4})-(\d)-", r"\1-0\2-"),
    (r"^(\d{4}-\d\d)-(\d)\b", r"\1-0\2"),
    (r"[T ]+(\d):", r"T0\1:"),
    (r"(:\d\d),(\d)", r"\1.\2"),
    (r" ?(UTC|GMT)$", "Z"),
    (r" ([+-]\d\d:?\d\d)$", r"\1"),
)


def as_text(column: Any) -> Any:
    """A column as trimmed Arrow strings. A float becomes its shortest decimal."""
    if isinstance(column, np.ndarray):
        plain = column.dtype.isnative and (column.dtype.kind in "iu" or column.dtype.char in "fd")
        column = pa.array(column).cast(pa.string()) if plain else pa.array([*map(str, column)], pa.string())
    elif isinstance(column, pa.TimestampArray):
        column = column.cast(pa.string()).fill_null("")
    return pc.utf8_trim_whitespace(column)


def is_blank(text: Any) -> Flags:
    blank: Flags = pc.binary_length(text).to_numpy() == 0
    return blank


class CellReader:
    """Reads one table's cells, and refuses a table that mixes spellings so that some are ambiguous."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._marks: dict[str, str] = {}  # each decimal mark seen, with a place where it is
        self.clock: str | None = None  # "numbers", "dates with a time zone" or "dates with no time zone"

    def numbers(self, column: Any, header: str, lines: Ints) -> Floats:
        """[row, lo or hi], with NaN where there is no finite number. The machine widens doubles itself."""
        if isinstance(column, np.ndarray) and column.ndim == 2:  # bounds already
            return column
        if isinstance(column, np.ndarray) and column.dtype.kind in "fiub":
            values = column
        else:
            values = self._parsed(column, header, lines)
        if values.dtype.kind == "f" and values.itemsize < 8:
            with np.errstate(all="ignore"):  # drivers send the largest float32 for "no reading"
                ends = [np.nextafter(values, values.dtype.type(way)) for way in (-np.inf, np.inf)]
        else:
            ends = [values, values]
        result = np.array(ends, dtype=float)
        if (endless := np.isinf(ends[0]) | np.isinf(ends[1])).any():
            result[:, endless] = np.nan
        return result.T

    def stamps(self, column: Any, header: str, lines: Ints, unit: int | None) -> Stamps:
        """NaN where a cell is empty."""
        if isinstance(column, pa.TimestampArray):
            stamps = self._numpy_times(column.to_numpy(zero_copy_only=False), header, lines)
            self.clock = "dates with a time zone"
            return stamps
        if isinstance(column, np.ndarray) and column.dtype.kind in "Mm":
            return self._numpy_times(column, header, lines)
        if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
            column = as_text(column)
        if not isinstance(column, np.ndarray) and self._table.separator == ",":
            stamps = _decimals(column, unit)
            if np.isfinite(stamps).all() and len(stamps) and self.clock in (None, "numbers"):
                self.clock = "numbers"
                return stamps
        text = self._present(as_text(column))
        if self.clock is None and text.null_count < len(text):
            first = text.drop_null()[0].as_py()
            self.clock = "dates" if re.match(r"\d+[-/.]\d+[-/.]\d|\d{8}T", first) else "numbers"
        if self.clock not in (None, "numbers"):
            return self._dates(text, header, lines)
        stamps = _decimals(self._with_points(text, header, lines).fill_null(""), unit)
        unread = np.isnan(stamps) & _flags(text.is_valid())
        self._refuse(unread, text, header, lines, "is neither a number nor an ISO 8601 date")
        cause = f'is too large a time; give its unit, as in time = {{ column = "{header}", unit = "ms" }}'
        self._refuse(np.isinf(stamps), text, header, lines, cause)
        return stamps

    def _numpy_times(self, column: Any, header: str, lines: Ints) -> Stamps:
        self.clock = "numbers" if column.dtype.kind == "m" else "dates with no time zone"
        counts, missing = column.astype(f"{column.dtype.kind}8[ns]"), np.isnat(column)
        if (changed := (counts.astype(column.dtype) != column) & ~missing).any():
            self._refuse(changed, as_text(column), header, lines, "does not fit in 64 bits of nanoseconds")
        return np.where(missing, np.nan, times.from_integers(counts.view(np.int64), 10**6))

    def _parsed(self, column: Any, header: str, lines: Ints) -> Any:
        if isinstance(column, pa.StringArray) and self._table.separator == ",":
            try:
                return column.cast(pa.float64()).to_numpy()
            except pa.ArrowInvalid:
                pass  # there are gaps or odd spellings
        text = self._present(as_text(column))
        plain = self._with_points(text, header, lines)
        for word, value in (("true", "1"), ("false", "0")):
            plain = pc.if_else(pc.equal(pc.utf8_lower(plain), word), value, plain)
        self._refuse(
            _flags(pc.invert(pc.match_substring_regex(plain, _NUMBER))),
            text,
            header,
            lines,
            "is not a number",
        )
        return plain.cast(pa.float64()).to_numpy(zero_copy_only=False)

    @staticmethod
    def _present(text: Any) -> Any:
        return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)), None, text)

    def _with_points(self, text: Any, header: str, lines: Ints) -> Any:
        """Read a comma as a decimal mark, unless it could separate thousands."""
        both = _flags(pc.match_substring_regex(text, r"\d[.,]\d+[.,]\d"))
        self._refuse(both, text, header, lines, "is not a plain number; use no separator for thousands")
        for mark in ".,":
            found = _flags(pc.match_substring(text, mark))
            if found.any() and mark not in self._marks:
                self._marks[mark] = f"{lines[found][0]} has {text[int(found.argmax())].as_py()!r}"
        if len(self._marks) == 2:
            unit = self._table.label.rpartition(" ")[2]
            raise InputError(
                f"{self._table.label} {self._marks[',']}, but {unit} {self._marks['.']}; "
                "use one decimal mark, and no separator for thousands"
            )
        if "," in self._marks and self._table.separator != ";":
            commas = _flags(pc.match_substring(text, ","))
            grouped = _flags(pc.match_substring_regex(text, r"^[+-]?[1-9]\d{0,2}(,\d{3})+$"))
            cause = "has a comma that could mark decimals or thousands; save the file with decimal points"
            self._refuse(commas & (commas == grouped).all(), text, header, lines, cause)
        return pc.replace_substring(pc.replace_substring(text, ",", "."), "\N{MINUS SIGN}", "-")

    def _dates(self, text: Any, header: str, lines: Ints) -> Stamps:
        unclear = _flags(pc.match_substring_regex(text, r"^\d\d?[/-]\d\d?[/-]\d"))
        self._refuse(
            unclear, text, header, lines, "could have its day or its month first; write it as YYYY-MM-DD"
        )
        iso = pc.utf8_upper(text)
        if not pc.all(
            pc.match_substring_regex(iso, r"^\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+(Z|[+-][\d:]+)?$")
        ).as_py():
            for pattern, replacement in _DATE_SPELLINGS:
                iso = pc.replace_substring_regex(iso, pattern, replacement)
        zoned, valid = _flags(pc.match_substring_regex(iso, _ZONE)), _flags(iso.is_valid())
        if self.clock == "dates":
            self.clock = "dates with a time zone" if zoned[valid][0] else "dates with no time zone"
        has_zone = self.clock == "dates with a time zone"
        self._refuse(valid & (zoned != has_zone), text, header, lines, f"is not like the other {self.clock}")
        kind = pa.timestamp("ns", "UTC" if has_zone else None)
        try:
            counts = iso.cast(kind).cast(pa.int64()).fill_null(0).to_numpy()
        except pa.ArrowInvalid:
            bad = np.arange(len(iso)) == _first_failure(iso, kind)
            self._refuse(bad, text, header, lines, "is not an ISO 8601 time with at most 9 decimals")
        return np.where(valid, times.from_integers(counts, 10**6), np.nan)

    def _refuse(self, bad: Flags, text: Any, header: str, lines: Ints, cause: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            raise InputError(
                f"{self._table.label} {lines[row]}: {text[row].as_py()!r:.60} in column {header!r} {cause}"
            )


def _flags(array: Any) -> Flags:
    flags: Flags = array.fill_null(False).to_numpy(zero_copy_only=False)
    return flags


def _decimals(text: Any, unit: int | None) -> Stamps:
    stamps = np.empty(len(text), dtype=complex)
    _, offsets, data = text.buffers()
    # Copies, because Numba would compile again for Arrow's read-only memory.
    starts = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1].copy()
    times.parse(np.frombuffer(data or b"", np.uint8).copy(), starts, unit or 0, stamps)
    if unit is None:
        stamps[np.abs(stamps.real) > 1000 * MAX_PLAIN_SECONDS] = np.inf
    return stamps


def _first_failure(text: Any, kind: Any) -> int:
    good, bad = 0, len(text)
    while bad - good > 1:
        half = (good + bad) // 2
        try:
            text[good:half].cast(kind)
            good = half
        except pa.ArrowInvalid:
            bad = half
    return good
