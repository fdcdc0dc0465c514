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
_UNIT = "|".join(_SPELLINGS[unit] for unit in ("s", "ms", "us", "ns"))
_MARKED = re.compile(rf"[(\[](?P<any>[^()\[\]]*)[)\]]$|(?:[_/] ?|^(?=millis$|micros$))(?P<known>{_UNIT})$")
_DATE = re.compile(r"(date|datum|data|fecha)\b", re.IGNORECASE)


def as_timed(file: File, header: Header, place: str) -> File:
    """`time` may be spelled "Time (s)", or as PlotJuggler does. If the model gives no unit, the file may."""
    names = [name.casefold() for name in header.names]
    found = [k for k, name in enumerate(names) if name == file.time.casefold()]
    if not (is_named := bool(found)) and file.time == "time" and file.stamp not in header.names:
        found = [k for k, name in enumerate(names) if _MARKED.sub("", name).strip() in ("time", "__time")]
        found = [k for k in found if names[k].endswith((")", "]", "time"))] or found
        file = dataclasses.replace(file, time=header.names[found[0]]) if len(found) == 1 else file
    if len(found) != 1 or file.unit is not None or not _has(header, found[0], r"[-+.,\d][-+.,\deE]*"):
        return file
    below = header.units[found[0]].strip("()[]-= ").casefold()
    marked = _MARKED.search(names[found[0]])
    stated = below or (marked["any"] or marked["known"] or "" if marked else "")
    if _is_from_rostopic(header, found[0]):
        return dataclasses.replace(file, unit=TIME_UNITS["ns"])
    if _is_from_px4(header, found[0], place):
        raise InputError(
            f"{place}: the times look like PX4's, in microseconds; give their unit under [files], "
            'as in time = { column = "timestamp", unit = "us" }'
        )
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


def _is_from_rostopic(header: Header, column: int) -> bool:
    names = [name.casefold() for name in header.names]
    is_stamp = column == 0 or names[column].endswith(".stamp")
    is_whole = all(row[column].isdecimal() for row in header.sample)
    is_long = _has(header, column, r"\d{19}") or (header.above[header.line - 1][:1] == "%" and is_whole)
    return is_stamp and is_long and "field" in {name.partition(".")[0] for name in names}


def _is_from_px4(header: Header, column: int, place: str) -> bool:
    """ulog2csv ends each file's name with the instance of its topic. Ten digits may be an epoch's seconds."""
    if column or header.names[0] != "timestamp" or not _has(header, 0, r"\d{6,}"):
        return False
    is_epoch = all(re.fullmatch(r"1\d{9}", row[0]) for row in header.sample)
    return "timestamp_sample" in header.names or (bool(re.search(r"_\d\.csv, ", place)) and not is_epoch)


def date_and_time(file: File, header: Header) -> tuple[int, int] | None:
    """The columns of dates and of times of day, if a row's time is split between two."""
    names = [*enumerate(header.names)]
    dates = [k for k, name in names if _DATE.match(name) and _has(header, k, r"[^:]*\d[-/. ][^:]+|\d{8}")]
    times = [k for k, name in names if name.casefold() == file.time.casefold()]
    is_split = len(dates) == len(times) == 1 and _has(header, times[0], r"\d\d?:\d\d[^/]*")
    return (dates[0], times[0]) if is_split else None


def _has(header: Header, column: int, pattern: str) -> bool:
    return any(re.fullmatch(pattern, row[column][:50]) for row in header.sample)
