"""What an engine is given: blocks of steps, and the columns of their values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.models.system import System
from uvar.tracking.stamps import Stamps

DROPPED = -1


class Block(NamedTuple):
    """Steps, and the sensor rows at each. A step whose dt is NaN has no motion before it."""

    stamps: Stamps
    inputs: Floats  # [step, dt and then the motion's known values, lo or hi]
    first: Ints  # the rows of step k are first[k] to first[k + 1]
    sensors: Ints  # of each row, or DROPPED
    lines: Ints
    known: Floats  # [row, the sensor's readings and then its other values, lo or hi]

    @property
    def steps(self) -> int:
        return len(self.stamps)

    def part(self, start: int, stop: int) -> "Block":
        first = self.first[start : stop + 1]
        rows = slice(first[0], first[-1])
        steps = (self.stamps[start:stop], self.inputs[start:stop], first - first[0])
        return Block(*steps, self.sensors[rows], self.lines[rows], self.known[rows])

    @staticmethod
    def join(parts: Sequence["Block"]) -> "Block":
        joined = Block(*map(np.concatenate, zip(*parts, strict=True)))
        return joined._replace(first=np.cumsum(np.concatenate([[0], *(np.diff(p.first) for p in parts)])))


def motion_columns(system: System) -> list[str]:
    return ["dt", *(name for name in system.known(system.motion) if name != "dt")]


def sensor_columns(system: System, name: str) -> list[str]:
    """A reading's name is marked, since a column `x` may read the state `x`."""
    part = system.sensors[name]
    return [*(f"={column}" for column in part.equations), *system.known(part)]


def unknown_range(system: System, file: str, name: str) -> tuple[float, float] | None:
    unknown = system.files[file].unknown if file in system.files else {}
    return unknown.get(name.removeprefix(f"{file}."))
