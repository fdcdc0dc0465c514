"""The plain entries of a model (states, noises, tables and files), checked as they are read.

Python and model files give them in the same form, so both get the same checks and messages.
"""

import keyword
import math
import re
import reprlib
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np

from uvar.errors import InputError, suggest
from uvar.sets.box import Box
from uvar.tape.graph import Number
from uvar.tape.laws import Law

Bounds = tuple[float, float]
Path = tuple[str, ...]

MAX_KEYS = 1000  # in one table
UNBOUNDED = (-math.inf, math.inf)
# Up to a second, as powers of ten; above it, in seconds.
TIME_UNITS = {
    "s": 0,
    "ms": -3,
    "us": -6,
    "\N{MICRO SIGN}s": -6,
    "ns": -9,
    "min": 60,
    "h": 3600,
    "days": 86400,
}
DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class Entry:
    """A value from a model's description, which knows where it came from."""

    value: Any
    path: Path = ()
    locate: Callable[[Path], str] = ".".join

    @property
    def place(self) -> str:
        return self.locate(self.path)

    def fail(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")

    def __getitem__(self, key: str) -> "Entry":
        return self.child(key, (self.value or {}).get(key))

    def child(self, key: str, value: Any) -> "Entry":
        return Entry(value, (*self.path, key), self.locate)

    def having(self, value: Any) -> "Entry":
        return Entry(value, self.path, self.locate)

    def items(self) -> Iterator[tuple[str, "Entry"]]:
        if not isinstance(self.value, Mapping | None):
            raise self.fail(f"expected a table of keys and values, but got {self._shown()}")
        if len(self.value or ()) > MAX_KEYS:
            raise self.fail(f"a table may have at most {MAX_KEYS:,} keys")
        return ((key, self[key]) for key in self.value or ())

    def only(self, *keys: str) -> "Entry":
        for key, item in self.items():
            if key not in keys:
                raise item.fail(f"unknown key {key!r}; {suggest(str(key), keys)}")
        return self

    def names(self) -> Iterator[tuple[str, "Entry"]]:
        """The items, whose keys must be usable in a formula."""
        for key, item in self.items():
            if not (isinstance(key, str) and key.isidentifier()) or keyword.iskeyword(key):
                raise item.fail(f"{key!r} cannot be a name in a formula; use letters, digits and _")
            if (plain := unicodedata.normalize("NFKC", key)) != key:
                raise item.fail(f"a formula reads {key!a} as {plain!a}; write it as {plain}")
            yield key, item

    def number(self, finite: bool = True) -> Number:
        numeric = isinstance(self.value, int | float | Decimal | np.integer | np.floating)
        number = Number.of(self.value) if numeric and not isinstance(self.value, bool) else None
        if number is None or math.isnan(number.value) or (finite and math.isinf(number.value)):
            raise self.fail(f"expected a {'finite ' * finite}number, but got {self._shown()}")
        return number

    def size(self) -> float | None:
        """An optional number that is not negative."""
        if self.value is not None and self.number().value < 0:
            raise self.fail(f"expected zero or more, but got {self._shown()}")
        return None if self.value is None else self.number().value

    def count(self, least: int) -> int:
        if not isinstance(self.value, int | np.integer) or isinstance(self.value, bool) or self.value < least:
            raise self.fail(f"expected a whole number, {least} or more, but got {self._shown()}")
        return int(self.value)

    def bounds(self) -> Bounds:
        if self.value is None:
            return UNBOUNDED
        pair = [b[()] for b in self.value.noise_bounds()] if isinstance(self.value, Box) else self.value
        if not isinstance(pair, list | tuple | np.ndarray) or len(pair) != 2:
            raise self.fail(f"expected [lo, hi], but got {self._shown()}")
        lo, hi = (self.having(end).number(finite=False) for end in pair)
        if lo.value > hi.value:
            raise self.fail(f"the bounds are reversed: {pair[0]} is above {pair[1]}")
        if lo.value == math.inf or hi.value == -math.inf:
            raise self.fail("the bounds hold no finite number")
        return lo.lo, hi.hi

    def flag(self) -> bool | None:
        if not isinstance(self.value, bool | None):
            raise self.fail(f"expected true or false, but got {self._shown()}")
        return self.value

    def text(self, choices: Collection[str] = ()) -> str | None:
        if not isinstance(self.value, str | None):
            raise self.fail(f"expected text in quotes, but got {self._shown()}")
        if choices and self.value is not None and self.value not in choices:
            raise self.fail(f"{self.value!r} is not allowed here; the choices are {', '.join(choices)}")
        return self.value

    def _shown(self) -> str:
        if isinstance(self.value, Decimal | int) and not isinstance(self.value, bool):
            return f"{Decimal(self.value)!s:.60}"
        return re.sub(r"Decimal\('(.*?)'\)", r"\1", reprlib.repr(self.value))


@dataclass(frozen=True)
class State:
    within: Bounds
    always: Bounds
    angle: bool
    mean: float | None
    sigma: float | None
    slot: int | None = None  # the formula of its first value, if a distribution was given for that

    @property
    def first(self) -> Bounds:
        """What both bounds leave of the start. It takes no account of an angle's turns."""
        return max(self.within[0], self.always[0]), min(self.within[1], self.always[1])

    @staticmethod
    def read(entry: Entry) -> "State":
        entry.only("within", "always", "angle", "mean", "sigma")
        within, always, angle = (
            entry["within"].bounds(),
            entry["always"].bounds(),
            bool(entry["angle"].flag()),
        )
        if not angle and (within[0] > always[1] or always[0] > within[1]):
            raise entry.fail("`within` and `always` have no value in common")
        mean = None if entry["mean"].value is None else entry["mean"].number().value
        return State(within, always, angle, mean, entry["sigma"].size())


@dataclass(frozen=True)
class Noise:
    within: Bounds
    mean: float = 0.0
    sigma: float | None = None
    over: float | str | None = None
    shared: bool | None = None
    law: Law | None = None  # of a draw from a distribution, whose support `within` is

    @staticmethod
    def read(entry: Entry) -> "Noise":
        entry.only("within", "mean", "sigma", "over", "shared")
        over = entry["over"]
        if over.value == 0:
            raise over.fail('expected a number of seconds above zero, or "step"')
        return Noise(
            entry["within"].bounds(),
            0.0 if entry["mean"].value is None else entry["mean"].number().value,
            entry["sigma"].size(),
            over.text(["step"]) if isinstance(over.value, str) else over.size(),
            entry["shared"].flag(),
        )


@dataclass(frozen=True)
class File:
    """How to read one file of a log. `columns` maps the model's names to the file's headers.

    A `topic` has `fields` and a `stamp` in place of `columns` and `time`, which keep their defaults. So the
    model also reads the same values from any other table, under its own names.
    """

    path: str | None = None
    time: str = "time"
    unit: int | None = None  # seconds, unless the stamps are too large for that
    columns: Mapping[str, str] = field(default_factory=dict)
    max_age: Decimal | None = None
    unknown: Mapping[str, Bounds] = field(default_factory=dict)
    place: str = ""
    topic: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    stamp: str | None = None
    where: Mapping[str, str | int] = field(default_factory=dict)
    order: str | None = None  # of the numbers in a date
    encoding: str | None = None
    decimal: str | None = None  # the mark, where the cells leave it in doubt

    @staticmethod
    def read(entry: Entry, is_input: bool) -> "File":
        entry.only("path", "topic", "time", "columns", "where", "max_age", "unknown", "encoding", "decimal")
        topic = entry["topic"].text()
        if entry["where"].value is not None and not topic:
            raise entry["where"].fail("where picks the messages of a bag, so it needs a topic")
        for key in ("max_age", "unknown"):
            if entry[key].value is not None and not is_input:
                raise entry[key].fail(f"{key} applies only to the motion's input files")
        time = entry["time"]
        time = time.having({"column": time.value}) if isinstance(time.value, str) else time
        time.only("column", "unit", "order")
        headers = {name: header.text() or name for name, header in entry["columns"].items()}
        return File(
            entry["path"].text(),
            "time" if topic else time["column"].text() or "time",
            TIME_UNITS.get(time["unit"].text(TIME_UNITS) or ""),
            {} if topic else headers,
            None if entry["max_age"].size() is None else Decimal(str(entry["max_age"].value)),
            {name: bounds.bounds() for name, bounds in entry["unknown"].items()},
            entry.place,
            topic,
            headers if topic else {},
            time["column"].text() if topic else None,
            dict(_conditions(entry["where"])),
            time["order"].text(DATE_ORDERS),
            entry["encoding"].text(),
            entry["decimal"].text((".", ",")),
        )


def _conditions(entry: Entry, prefix: str = "") -> Iterator[tuple[str, str | int]]:
    """TOML reads the key `header.frame_id` as a table in a table."""
    for key, item in entry.items():
        if isinstance(item.value, Mapping):
            yield from _conditions(item, f"{prefix}{key}.")
        elif isinstance(item.value, str | int):
            yield f"{prefix}{key}", item.value
        else:
            raise item.fail("expected text in quotes, a whole number, true or false")


@dataclass(frozen=True)
class Outliers:
    """`at_most` so many rows are wrong, `of` any so many in succession or else of all."""

    at_most: int
    of: int | None
    place: str

    @staticmethod
    def read(entry: Entry) -> "Outliers":
        if not isinstance(entry.value, Mapping) or entry.only("at_most", "of")["at_most"].value is None:
            raise entry.fail("expected a table, as in { at_most = 4 } or { at_most = 4, of = 20 }")
        at_most, of = entry["at_most"].count(0), entry["of"]
        return Outliers(at_most, None if of.value is None else of.count(at_most + 1), entry.place)


def indexed(name: str, index: tuple[int, ...]) -> str:
    return name + "".join(f"[{k}]" for k in index)


def stem(name: str) -> str:
    """The vector that a name such as `x[0]` belongs to, or else the name itself."""
    return name.partition("[")[0]
