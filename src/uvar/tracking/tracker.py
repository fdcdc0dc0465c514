"""Run an engine over a timeline, and hand out the result piece by piece."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uvar.compiled import Floats
from uvar.interval.circular import ANY_ANGLE
from uvar.models.entries import UNBOUNDED, Bounds, State
from uvar.models.system import System
from uvar.tape.graph import Curve, NamedCurve
from uvar.tracking import stamps as times
from uvar.tracking.blocks import Block
from uvar.tracking.boxes import BoxEngine
from uvar.tracking.classic.engine import ClassicEngine
from uvar.tracking.linear.engine import tightest_engine
from uvar.tracking.loop import Engine
from uvar.tracking.outliers.engine import Hypotheses
from uvar.tracking.program import Builder
from uvar.tracking.recovery import Group, History, Recovery
from uvar.tracking.stamps import Stamps
from uvar.tracking.unread import Unread

ENGINES: dict[str, Callable[[Builder], Engine]] = {
    "sets": tightest_engine,
    "box": BoxEngine,
    "zonotope": lambda builder: ClassicEngine(builder, is_round=False),
    "ellipsoid": lambda builder: ClassicEngine(builder, is_round=True),
}
STATUSES = np.array(["guaranteed", "conflict", "recovered", "probable"])
GUARANTEED, CONFLICT, RECOVERED, PROBABLE = range(4)
# Between two calls of the engine, recovery takes a checkpoint.
STEPS_A_CALL = 1024


@dataclasses.dataclass(frozen=True)
class Conflict:
    """Rows that are proved to contradict the model together. At least one is wrong; all were dropped.

    `rows` maps each file to its lines, counted from 1 (or, for arrays, its rows, counted from 0).
    `history` is "unneeded" if the proof used no earlier reading. Otherwise the earlier readings were
    "dropped" as well, or "kept", or the filter "restarted" without any of them.
    """

    time: float
    rows: Mapping[str, tuple[int, ...]]
    history: History
    minimal: bool
    description: str

    def __str__(self) -> str:
        return self.description


@dataclasses.dataclass(frozen=True)
class Outlier:
    """A row that `[outliers]` excused. `file` is its sensor's name, and `line` counts as in a `Conflict`.

    It is `proved` if every explanation within the budget has it wrong. Otherwise a gate rejected it.
    """

    time: float
    file: str
    line: int
    proved: bool
    description: str

    def __str__(self) -> str:
        return self.description


class Piece(NamedTuple):
    """Consecutive steps of the result."""

    stamps: Stamps
    values: Floats  # [step, quantity, ESTIMATE or LO or HI]
    status: NDArray[np.int8]

    def take(self, which: Any) -> "Piece":
        return Piece(self.stamps[which], self.values[which], self.status[which])


class Tracker:
    def __init__(
        self, system: System, engine: str, curves: Mapping[NamedCurve, Curve], labels: Sequence[str]
    ) -> None:
        self.names = system.names
        self.conflicts: list[Conflict] = []
        self.engine = ENGINES[engine](Builder(system, curves))
        if any(budget.at_most for budget in system.outliers.values()):
            self.engine = Hypotheses(self.engine, system)
        self.current = self.engine.current
        self._sensors, self._labels = [*system.sensors], labels
        self.start, self.free = start, free = [
            np.array([_first_bounds(s, doubt) for s in system.states.values()]) for doubt in (False, True)
        ]
        unread = Unread(lambda: BoxEngine(Builder(system, curves)), start, free, len(self.names))
        self._recovery = Recovery(self.engine, unread, start, len(self.names))
        self.memory, self.recall, self.forget = (
            self._recovery.memory,
            self._recovery.recall,
            self._recovery.forget,
        )
        self.start_from, self.rehearse = self._recovery.start_from, self._recovery.rehearse
        # Then the model is consistent with no readings, so a single contradicting row is minimal.
        self._always_moves = not any(system.tape.partial[slot] for slot in system.motion.slots) and all(
            state.always == UNBOUNDED for state in system.states.values()
        )

    def run(
        self, blocks: Iterable[Block], stride: Callable[[], int] = lambda: STEPS_A_CALL
    ) -> Iterator[Piece]:
        """Pieces of at most `stride()` steps. While one is out, the engine holds the set at its last step."""
        for block in blocks:
            at = 0
            while at < block.steps:
                part = block.part(at, min(at + min(stride(), STEPS_A_CALL), block.steps))
                out = np.empty((part.steps, len(self.names), 3))
                done, groups = self._recovery.run(part, out)
                status = np.full(done, RECOVERED if self.conflicts else GUARANTEED, dtype=np.int8)
                if groups:
                    status[-1], time = CONFLICT, times.seconds(part.stamps[done - 1 : done])[0]
                    self.conflicts += [self._conflict(float(time), group) for group in groups]
                yield Piece(part.stamps[:done], out[:done], status)
                at += done

    @property
    def outliers(self) -> list[Outlier]:
        proofs = sorted(self._recovery.proofs)
        seconds = times.seconds(np.array([proof.stamp for proof in proofs], dtype=complex)).tolist()
        return [
            Outlier(time, self._sensors[k], line, True, f"at time {time}: {self._labels[k]} {line}")
            for time, (_, k, line, _) in zip(seconds, proofs, strict=True)
        ]

    @property
    def findings(self) -> list[list[Any]]:
        """The lists behind `conflicts` and `outliers`, which `memory` leaves to the caller."""
        return [self.conflicts, self._recovery.proofs]

    def _conflict(self, time: float, group: Group) -> Conflict:
        lines = {
            k: tuple(sorted(group.lines[group.sensors == k].tolist()))
            for k in np.unique(group.sensors).tolist()
        }
        places = [f"{self._labels[k]}{'s' * (len(v) > 1)} {', '.join(map(str, v))}" for k, v in lines.items()]
        places += [] if group.history == "unneeded" else ["earlier history"]
        outcome = {
            "unneeded": "",
            "dropped": " (dropped too)",
            "kept": " (still trusted)",
            "restarted": " (tracking started afresh)",
        }[group.history]
        minimal = len(group.lines) == 1 and group.history == "unneeded" and self._always_moves
        description = f"at time {time}: {' with '.join(places)}{outcome}"
        return Conflict(
            time, {self._sensors[k]: v for k, v in lines.items()}, group.history, minimal, description
        )


def _first_bounds(state: State, doubt_start: bool) -> tuple[float, float]:
    within = UNBOUNDED if doubt_start else state.within
    if not state.angle:
        return max(within[0], state.always[0]), min(within[1], state.always[1])
    arcs = sorted([within, state.always, ANY_ANGLE], key=lambda bounds: bounds[1] - bounds[0])
    return _trimmed(arcs[0], arcs[1])


def _trimmed(arc: Bounds, other: Bounds) -> Bounds:
    """The hull of the part of an arc that lies in another, or all of it if that part is empty."""
    slack = 2.0**-48 * (sum(map(abs, arc + other)) + math.tau)
    lo, hi = other[0] - slack, other[1] + slack
    if hi - lo >= math.tau:
        return arc
    first, last = math.ceil((arc[0] - hi) / math.tau), math.floor((arc[1] - lo) / math.tau)
    return (max(arc[0], lo + first * math.tau), min(arc[1], hi + last * math.tau)) if first <= last else arc
