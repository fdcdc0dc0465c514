"""What a CSV file's header says of its times: their column, their unit, and where their dates are."""

import dataclasses
import re

from uvar.errors import InputError
from uvar.files.csv_header import Header
from uvar.models.entries import TIME_UNITS, File

_SPELLINGS = {
    "s": r"s|secs?|seconds?|sek|sekunden?",
    "ms": r"ms|msecs?|millis|milliseconds?",
    "us": "[u\N{GREEK SMALL LETTER MU}]s(ecs?)?|micros|microseconds?",
    "ns": r"ns|nsecs?|nanos|nanoseconds?",
    "min": r"mins?|minutes?",
    "h": r"h|hrs?|hours?",
    "days": r"d|days?",
}
_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]$")
_DATE = re.compile(r"(date|datum|data|fecha)\b", re.IGNORECASE)


def as_timed(file: File, header: Header, place: str) -> File:
    """`time` may be spelled "Time (s)", or as PlotJuggler does. If the model gives no unit, the file may."""
    names = [name.casefold() for name in header.names]
    found = [k for k, name in enumerate(names) if name == file.time.casefold()]
    if not (is_named := bool(found)) and file.time == "time" and file.stamp not in header.names:
        found = [k for k, name in enumerate(names) if _BRACKETED.sub("", name).strip() in ("time", "__time")]
        file = dataclasses.replace(file, time=header.names[found[0]]) if len(found) == 1 else file
    if len(found) != 1 or file.unit is not None or not _has(header, found[0], r"[-+.,\d][-+.,\deE]*"):
        return file
    below = header.units[found[0]].strip("()[]-= ").casefold()
    stated = below or "".join(_BRACKETED.findall(names[found[0]]))
    if found == [0] and "field" in {name.partition(".")[0] for name in names} and _has(header, 0, r"\d{19}"):
        stated = "ns"  # from rostopic
    unit = next((own for own, spelled in _SPELLINGS.items() if re.fullmatch(spelled, stated)), None)
    # A model that names the column "t (ms)" may allow for that unit in its formulas.
    is_named &= not below and stated in names[found[0]]
    is_unclear = unit not in (None, "s") if is_named else stated and not unit
    if is_unclear and not _has(header, found[0], r"\d+[-.]\d+[-.]\d+"):
        raise InputError(
            f"{place}: the times are marked {stated!r}; give their unit under [files], "
            f'as in time = {{ column = "{file.time}", unit = "{unit or "s"}" }}'
        )
    return dataclasses.replace(file, unit=TIME_UNITS[unit]) if unit else file


def date_and_time(file: File, header: Header) -> tuple[int, int] | None:
    """The columns of dates and of times of day, if a row's time is split between two."""
    names = [*enumerate(header.names)]
    dates = [k for k, name in names if _DATE.match(name) and _has(header, k, r"[^:]*\d[-/. ][^:]+|\d{8}")]
    times = [k for k, name in names if name.casefold() == file.time.casefold()]
    is_split = len(dates) == len(times) == 1 and _has(header, times[0], r"\d\d?:\d\d[^/]*")
    return (dates[0], times[0]) if is_split else None


def _has(header: Header, column: int, pattern: str) -> bool:
    return any(re.fullmatch(pattern, row[column][:50]) for row in header.sample)
