"""A static model's data, as the nodes of its network."""

import functools
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.models.static import RandomStatic, Static
from uvar.models.system import System
from uvar.tape.graph import Curve, NamedCurve

if TYPE_CHECKING:
    from uvar.files.log import Log


class Rows(NamedTuple):
    """A row is named after its file and line, and its sensor too if several read that file."""

    sensor: str
    label: str
    suffix: str
    lines: Ints
    values: Floats

    def names(self) -> list[str]:
        names, seen = [], dict[int, int]()  # a message may have several rows
        for line in self.lines.tolist():
            seen[line] = seen.get(line, 0) + 1
            names.append(self._named(line, seen[line]))
        return names

    def name(self, row: int) -> str:
        return self._named(self.lines[row], int(np.sum(self.lines[: row + 1] == self.lines[row])))

    def _named(self, line: int, count: int) -> str:
        return f"{self.label} {line}{f', row {count}' * (count > 1)}{self.suffix}"


def rows_of(log: "Log") -> list[Rows]:
    labels, found = Counter(stream.label for stream in log.sensors), []
    for sensor, label, _, chunks, _ in log.sensors:
        if parts := [(part.lines, part.values) for part in chunks]:
            lines, values = map(np.concatenate, zip(*parts, strict=True))
            found.append(Rows(sensor, label, f" ({sensor})" * (labels[label] > 1), lines, values))
    return found


def with_rows(static: Static, rows: list[Rows]) -> Static:
    for own in rows:
        static.add_rows(own.sensor, own.names(), own.values)
    return static


class Networks:
    """A fit takes its rows as arrays. A node for each is made only when another question needs that."""

    def __init__(
        self, system: System, curves: Mapping[NamedCurve, Curve], given: Mapping[str, Any], rows: list[Rows]
    ) -> None:
        self._model, self._rows = (system, curves, given), rows
        self.stacked = stacked = RandomStatic(*self._model)
        for own in rows:
            stacked.add_stacks(own.sensor, own.name, own.values)

    @functools.cached_property
    def whole(self) -> Static:
        return with_rows(RandomStatic(*self._model), self._rows)
