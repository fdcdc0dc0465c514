"""Dates and times of day, however people spell them, as nanoseconds since 1970."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uvar.compiled import Flags, Ints
from uvar.files.arrow import EMPTY, as_numpy, matches, string
from uvar.models.entries import DATE_ORDERS

ISO = r"^\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+"
ZONE = r"(Z|[+-][\d:]+)"
FAULTS = (  # why a cell cannot be read
    (
        r":\d\d\S* ([AP]M )?[A-Z]{2,3}T\b",
        "names its zone, which is not unique; write an offset, as in +01:00",
    ),
    (r"^\d\d:\d\d[.,]\d+$", "has lost its hour, as in Excel's usual format; save it as hh:mm:ss.000"),
    ("", "is not an ISO 8601 time with at most 9 decimals, or another usual one"),
)
_DAY = 86_400 * 10**9
_SPAN = 106_750  # days either side of 1970 that 64 bits of nanoseconds hold
# In English, German, French, Spanish, Italian, Dutch and Portuguese. A name may be cut to three letters.
_MONTHS = """JANUARY JÄNNER JANVIER ENERO GENNAIO JANUARI JANEIRO
    FEBRUARY FÉVRIER FEBRERO FEBBRAIO FEBRUARI FEVEREIRO
    MARCH MÄRZ MRZ MARS MARZO MAART MRT MARÇO
    APRILE AVRIL ABRIL
    MAYO MAGGIO MEI MAIO
    JUNE JUIN JUNIO GIUGNO JUNHO
    JULY JUILLET JULIO LUGLIO JULHO
    AUGUSTUS AOÛT AGOSTO
    SEPTEMBER SEPTEMBRE SEPTIEMBRE SETTEMBRE SETEMBRO
    OCTOBER OKTOBER OCTOBRE OCTUBRE OTTOBRE OUTUBRO
    NOVEMBER NOVEMBRE NOVIEMBRE NOVEMBRO
    DECEMBER DEZEMBER DÉCEMBRE DICIEMBRE DICEMBRE DEZEMBRO""".splitlines()
_WEEKDAY = re.compile(r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*")
_REWRITTEN = (
    (r"^(\d{8})[T_]?(\d\d)(\d\d)(\d\d)", r"\1T\2:\3:\4"),
    (r" (\d+:\d\d:[\d.]+(?: UTC| GMT)?) (\d{4})$", r" \2 \1"),  # as C's ctime gives it
    (r"(:\d\d:\d\d):(\d{3})$", r"\1.\2"),
    (r"[\s\p{Zs}]{2,}|[^ \P{Zs}]", " "),
)
_RARE = (  # each takes time, so it is tried only if the first rows need it
    (r"\p{Cf}|^['\[]|'$", ""),
    (r"([+-]\d\d:?\d\d) ?(?:\[.*\]|\(.*\)|[A-Z]{3,5})$|\]$", r"\1"),  # a zone's name after its offset
    (r"^(\d{4}):(\d\d):(\d\d) ", r"\1-\2-\3 "),  # as in photographs
    (r"^([-./\d]{8,10}[ T_]\d\d?)[-.](\d\d)[-.](\d\d)", r"\1:\2:\3"),
    (r"(:\d\d:\d\d):(\d{6})$", r"\1.\2"),
    (r"^(\d\d?:[\d:.]+(?: ?[AP]M)?),? (\d+[-/.]\d+[-/.]\d+)$", r"\2 \1"),
)
_PARTS = (
    r"^(?:(?P<date>[^:]*?[^:])(?:[-T_]|,? )(?:AT )?)??"
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{0,9}))?)?"
    r" ?(?:(?P<half>[AP])\.? ?M\.?)?"
    r" ?(?P<zone>(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?)?)$"
)


@dataclass(frozen=True)
class Times:
    """Of each cell."""

    dates: Any  # Arrow's dictionary of texts, with "" for a time of day
    nanoseconds: Ints  # since the date began in UTC
    zoned: Flags
    has_seconds: Flags
    wrong: Flags


def split(text: Any) -> Times:
    """What has no time of day is left as a date."""
    text = pc.utf8_upper(text.fill_null(EMPTY))
    for pattern, replacement in (*_RARE, *_REWRITTEN):
        if (pattern, replacement) in _REWRITTEN or matches(text[:100], pattern).any():
            text = pc.replace_substring_regex(text, pattern, replacement)
    parts = pc.extract_regex(text, _PARTS)

    def part(name: str) -> Any:
        return pc.struct_field(parts, name).fill_null(EMPTY)

    def number(digits: Any) -> Ints:
        return np.asarray(as_numpy(pc.utf8_lpad(digits, 1, "0").cast(pa.int64())))

    def equals(name: str, value: str) -> Flags:
        return np.asarray(as_numpy(pc.equal(part(name), string(value))))

    hour, in_halves = number(part("hour")), ~equals("half", "")
    has_date = ~equals("date", "")
    wrong = np.where(in_halves, (hour > 12) | (hour < 1), has_date & (hour > 23))
    hour = np.where(in_halves, hour % 12 + 12 * equals("half", "P"), hour)
    ahead = (60 * number(part("hours")) + number(part("minutes"))) * np.where(equals("sign", "-"), -1, 1)
    seconds = 60 * (60 * hour + number(part("minute")) - ahead) + number(part("second"))
    return Times(
        pc.if_else(parts.is_valid(), part("date"), text).dictionary_encode(),
        10**9 * seconds + number(pc.utf8_rpad(part("fraction"), 9, "0")),
        ~equals("zone", ""),
        ~equals("second", ""),
        wrong,
    )


def midnight(date: str, order: str) -> int | None:
    """None if it is no date. The `order` is used only as far as the date does not show its own."""
    if elapsed := re.fullmatch(r"(?:(\d{1,5}) DAYS?)?", date):  # as pandas writes a duration
        return int(elapsed[1] or 0) * _DAY
    if len(date) > 50 or not re.fullmatch(r"[-\w/., ]+", date):
        return None
    date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", _WEEKDAY.sub("", date))
    words = re.findall(r"[0-9]+|[^\W\d]+", re.sub(r"(?<=\d)(ST|ND|RD|TH)\b|\bDE\b|[年月日]", " ", date))
    if len(words) != 3:
        return None
    if len(words[0]) == 4 and words[0].isdecimal():
        order = "ymd"
    elif words[0].isalpha():
        order = "mdy"
    elif words[1].isalpha() and (order == "mdy" or len(words[2]) == 4):
        order = "dmy"
    year, month, day = (words[order.index(letter)] for letter in "ymd")
    named = [k for k, names in enumerate(_MONTHS, 1) if len(month) > 2 and f" {month}" in f" {names}"]
    month = str(named[0]) if len(named) == 1 else month
    try:
        full = int(year) + (len(year) == 2) * (2000 if year < "69" else 1900)  # as POSIX has it
        days = (datetime.date(full, int(month), int(day)) - datetime.date(1970, 1, 1)).days
    except (ValueError, OverflowError):
        return None
    return days * _DAY if abs(days) < _SPAN else None


def usual_orders(date: str) -> tuple[str, ...]:
    """Of dates that look like this. 05.03.2024, 05-Mar-24 and 5/3/24 never start with the year."""
    if re.fullmatch(r"\d+\. ?\d+\. ?\d{4}|\d+[-. ]+[^\W\d]+[-. ]+\d+", date):
        return DATE_ORDERS[:1]
    return DATE_ORDERS if re.fullmatch(r"\d\d\D\d\d?\D\d\d?", date) else DATE_ORDERS[:2]


def possible_orders(dates: Iterable[str], orders: Iterable[str]) -> list[str]:
    """Those that every date fits. A text that fits none is left for its row to refuse."""
    kept = [*orders]
    for date in dates:
        kept = [order for order in kept if midnight(date, order) is not None] or kept
    return kept
