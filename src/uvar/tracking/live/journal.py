"""Turn single rows into steps, as `Timeline` does for whole files, but with no arrays until the end."""

import dataclasses
import math
from collections.abc import Iterable, Sequence

import numpy as np

from uvar.models.system import System
from uvar.tracking import stamps as times
from uvar.tracking.blocks import Block, motion_columns, sensor_columns
from uvar.tracking.inputs import HeldInput
from uvar.tracking.rows import Rows, Stream

Stamp = tuple[float, float]  # the two parts of a stamp, which Python orders only as a tuple
# A stamp; a source, which counts the inputs and then the sensors; a line; and lo and hi of each value.
# Rows sort in the order in which they are used.
Row = tuple[Stamp, int, int, Sequence[float]]
Held = tuple[Row, ...]  # an input's rows at its latest stamp
BEFORE, AFTER = (-math.inf, 0.0), (math.inf, 0.0)


@dataclasses.dataclass(slots=True)
class Place:
    """What the rows up to a stamp have settled."""

    stamp: Stamp
    count: int  # of the stamps so far
    waited: int  # through so many of those, before tracking started
    held: list[Held]
    early: dict[int, tuple[int, int]]  # each source's rows from before the start: how many, and the first

    @property
    def has_started(self) -> bool:
        return self.count > self.waited

    def copy(self) -> "Place":
        return Place(self.stamp, self.count, self.waited, [*self.held], self.early)


@dataclasses.dataclass(slots=True)
class Step:
    place: Place  # after it
    start: Stamp | None  # of its motion, if it has one
    inputs: Sequence[float]
    readings: list[Row]


class Journal:
    def __init__(self, system: System, inputs: dict[str, list[str]]) -> None:
        self._system, self.columns = system, motion_columns(system)[1:]
        self.uses_dt = "dt" in system.known(system.motion)
        self.widths = [len(sensor_columns(system, name)) for name in system.sensors]
        ages = (system.files[name].max_age if name in system.files else None for name in inputs)
        # In milliseconds, and a little short, so that a close call goes to exact arithmetic.
        self._max_ages = [math.inf if age is None else float(age) * 999.999999 for age in ages]
        self.assign(inputs)

    def assign(self, inputs: dict[str, list[str]]) -> None:
        """Say which of the motion's values each input gives. Tracking waits until all are given."""
        self.inputs, given = inputs, [name for columns in inputs.values() for name in columns]
        self._is_assigned = len(given) == len(self.columns)
        self._order = [
            2 * given.index(name) + end for name in self.columns if name in given for end in (0, 1)
        ]

    def beginning(self) -> Place:
        return Place(BEFORE, 0, 0, [()] * len(self.inputs), {})

    def steps(self, place: Place, groups: Iterable[tuple[Stamp, Iterable[Row]]]) -> list[Step]:
        """From the rows at each of some later stamps. Raises if an input would have to be guessed."""
        steps, count = [], len(self.inputs)
        for stamp, rows in groups:
            start, place = place.stamp if place.has_started else None, place.copy()
            inputs = self.over(place, stamp) if start else [math.nan] * len(self._order)
            readings, unused = list[Row](), list[Row]()
            for row in rows:
                if row[1] >= count:
                    readings.append(row)
                    continue
                unused += [old for old in place.held[row[1]] if old[0] != stamp]
                place.held[row[1]] = self.hold(place, row)
            place.stamp, place.count = stamp, place.count + 1
            if not start:
                self._try_start(place, unused, readings)
            steps.append(Step(place, start, inputs, readings))
        return steps

    def still(self, place: Place, readings: list[Row]) -> Step:
        return Step(place, None, [math.nan] * 2 * len(self.columns), readings)

    def hold(self, place: Place, row: Row) -> Held:
        """An input's rows once this one has come. One that would stop every later step is refused now."""
        held = place.held[row[1]]
        held = (*held, row) if held and held[0][0] == row[0] else (row,)
        if len(held) > 1 or math.isnan(sum(row[3])):
            checked = self._input(row[1], held)
            if place.has_started:
                checked.over(*_arrays(row[0], row[0]))
        return held

    def over(self, place: Place, stop: Stamp) -> list[float]:
        """The motion's values over the next step."""
        found: list[float] = []
        for k, held in enumerate(place.held):
            if len(held) == 1:
                since, _, _, values = held[0]
                age = stop[0] - since[0] + (stop[1] - since[1]) * 1e-15
                if age < self._max_ages[k] and not math.isnan(sum(values)):
                    found += values
                    continue
            found += self._input(k, held).over(*_arrays(place.stamp, stop)).ravel().tolist()
        return [found[k] for k in self._order]

    def block(self, steps: Sequence[Step]) -> Block:
        stamps = np.array([complex(*step.place.stamp) for step in steps])
        inputs = np.empty((len(steps), 1 + len(self.columns), 2))
        starts = np.array([complex(*step.start) if step.start else math.nan for step in steps], complex)
        inputs[:, 0] = times.gaps(starts, stamps)
        inputs.reshape(len(steps), -1)[:, 2:] = [step.inputs for step in steps]
        rows, first = list[Row](), [0]
        for step in steps:
            rows += step.readings
            first.append(len(rows))
        width = max(self.widths, default=0)
        known = np.array([[*row[3], *[0.0] * (2 * width - len(row[3]))] for row in rows], float)
        sensors = np.array([row[1] - len(self.inputs) for row in rows], np.int64)
        lines = np.array([row[2] for row in rows], np.int64)
        return Block(stamps, inputs, np.array(first), sensors, lines, known.reshape(len(rows), width, 2))

    def _try_start(self, place: Place, unused: list[Row], readings: list[Row]) -> None:
        now = _arrays(place.stamp)[0]
        known = (self._input(k, held).is_known(now)[0] for k, held in enumerate(place.held))
        place.waited += not (self._is_assigned and all(known))
        place.early = dict(place.early)
        for _, source, line, _ in unused + ([] if place.has_started else readings):
            count, first = place.early.get(source, (0, line))
            place.early[source] = count + 1, min(first, line)

    def _input(self, source: int, held: Held) -> HeldInput:
        name, columns = [*self.inputs.items()][source]
        found = HeldInput(self._system, Stream(name, f"{name}, row", columns, iter(())))
        stamps, lines = np.array([complex(*row[0]) for row in held]), np.array([row[2] for row in held])
        found.receive(Rows(stamps, lines, np.reshape([row[3] for row in held], (len(held), len(columns), 2))))
        return found


def seconds(stamp: Stamp) -> float:
    return float(times.seconds(*_arrays(stamp))[0])


def _arrays(*stamps: Stamp) -> list[times.Stamps]:
    return [np.array([complex(*stamp)]) for stamp in stamps]
