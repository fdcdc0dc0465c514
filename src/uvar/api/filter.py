"""`Filter`: tracking, one row at a time."""

import dataclasses
from typing import Any

import numpy as np

from uvar.api import FilePath
from uvar.api.track import make_tracker, read_system
from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.files.live.feeds import input_columns
from uvar.files.live.intake import Intake
from uvar.files.live.streak import Streak
from uvar.files.live.tables import read_tables
from uvar.files.sources import LogSource
from uvar.models.system import System
from uvar.tape.graph import Curve, NamedCurve
from uvar.tracking.beliefs import BeliefTracker, Options, default_engine
from uvar.tracking.live.journal import Journal, seconds
from uvar.tracking.live.replay import LISTED, WAITING, Replay
from uvar.tracking.live.shortcut import Shortcut
from uvar.tracking.live.spacing import Spacing
from uvar.tracking.loop import ESTIMATE, HI, LO
from uvar.tracking.tracker import GUARANTEED, RECOVERED, STATUSES, Conflict, Outlier, Tracker


@dataclasses.dataclass(frozen=True, eq=False)
class Prediction:
    """What a `Filter` would say at a later time, if no row came before it."""

    time: float
    estimate: Floats
    lo: Floats
    hi: Floats
    status: str
    set: Any

    @property
    def distribution(self) -> Any:
        return self.set


class Filter:
    """Estimate a system's state from rows as they arrive. The results are those of `track` on the same rows.

    Args:
        system: A `System`, or the path of a model file.
        engine: As for `track`, and so are `seed`, `particles` and `cells`.
        tables: The model's tables and curves: their folder, or a dict as in a log.
        window: A row may be this many seconds older than the newest, and still be used in its place.
    """

    def __init__(
        self,
        system: System | FilePath,
        engine: str | None = None,
        *,
        tables: LogSource | None = None,
        window: float = 1.0,
        seed: int | None = 0,
        particles: int | None = None,
        cells: Any = None,
    ) -> None:
        system = read_system(system, engine, "Filter")
        if not (isinstance(window, int | float | np.integer | np.floating) and 0 <= window <= 1e9):
            raise InputError(f"window must be a number of seconds from 0 to 1e9, but is {window!r}")
        options = {"seed": seed, "particles": particles, "cells": cells}
        self._open(system, engine, read_tables(system, tables), float(window), options)

    def add(self, name: str, row: Any = None, time: Any = None) -> bool:
        """Take a row of an input or sensor. False if it is too late to use. An error changes nothing.

        `row` is a dict by column, or just the number or vector. The `time` may be in the dict instead.
        With no time, each name's first row is at step 0, its second at step 1, and so on.
        """
        return (self._streak or self._intake).add(name, row, time)

    def predict(self, time: Any) -> Prediction:
        """Look ahead to a time, or with no times to a step, with the inputs as they are. Nothing changes."""
        replay = self._settled()
        if replay.status == WAITING:
            raise InputError(
                "there is nothing to predict from until a row has come, and every input has a value"
            )
        stamp, values, status, found = replay.look_ahead(self._intake.stamps_until(time))
        estimate, lo, hi = values.T
        return Prediction(seconds(stamp), estimate, lo, hi, self._status(status), found)

    @property
    def time(self) -> float | None:
        """Of the newest row, in seconds. The results are for this time. It is None until tracking starts."""
        return None if self._settled().status == WAITING else seconds(self._replay.newest)

    @property
    def estimate(self) -> Floats:
        """Of each of the `names`."""
        if self._replay.is_behind:
            self._replay.catch_up()
        return self._estimate.copy()

    @property
    def lo(self) -> Floats:
        return self._caught_up().values[:, LO].copy()

    @property
    def hi(self) -> Floats:
        return self._caught_up().values[:, HI].copy()

    @property
    def status(self) -> str:
        """As in a track, or "waiting" until every input has a value."""
        return self._status(self._caught_up().status)

    @property
    def set(self) -> Any:
        """The whole set or distribution of the states."""
        return None if self._caught_up().status == WAITING else self._replay.tracker.current()

    distribution = set

    @property
    def log_likelihood(self) -> float | None:
        tracker = self._caught_up().tracker
        return tracker.engine.log_likelihood if isinstance(tracker, BeliefTracker) else None

    @property
    def conflicts(self) -> list[Conflict]:
        """The last thousand."""
        return self._caught_up().tracker.conflicts[-LISTED:]

    @property
    def outliers(self) -> list[Outlier]:
        """The last thousand."""
        return self._caught_up().tracker.outliers[-LISTED:]

    @property
    def conflict_count(self) -> int:
        return len(self._caught_up().tracker.findings[0]) + self._replay.unlisted[0]

    @property
    def outlier_count(self) -> int:
        return len(self._caught_up().tracker.findings[1]) + self._replay.unlisted[1]

    @property
    def skipped(self) -> list[str]:
        """The rows that could not be used, and why."""
        self._caught_up()
        return self._intake.messages()

    @property
    def late(self) -> int:
        """How many rows came too late to use."""
        return self._intake.late

    def __repr__(self) -> str:
        return f"Filter({', '.join(self.names)}; {self.engine}; {self.status} at time {self.time})"

    def __reduce__(self) -> tuple[Any, ...]:
        from uvar.api import resume

        return resume.from_bytes, (resume.to_bytes(self), self.system, "the pickle")

    def _open(
        self,
        system: System,
        engine: str | None,
        tables: dict[str, Any],
        window: float,
        options: dict[str, Any],
    ) -> None:
        self._curves = {NamedCurve(x, y): Curve(xs, ys) for x, y, xs, ys in tables["curves"]}
        self.system, self.names, self.window = system, system.names, window
        self.engine = engine or default_engine(system, self._curves)
        self.resumed: str | None = None  # "exactly", "from bounds" or "from distribution"
        self._tables, self._options = tables, options
        labels = [f"{name}, row" for name in system.sensors]
        tracker = make_tracker(system, self.engine, self._curves, Options(labels, **options))
        self._replay = replay = _make_replay(system, tracker, window)
        self._estimate = self._replay.values[:, ESTIMATE]
        self._intake = Intake(system, self._replay, tables["keyed"], window)
        self._streak = None
        if (
            isinstance(replay, Shortcut)
            and replay.step
            and not replay.journal.inputs
            and len(system.sensors) == 1
        ):
            self._streak = Streak(self._intake, replay, float(system.period or 0))
        if type(self).add is Filter.add:  # one call fewer, which counts in a Kalman step
            self.add = (self._streak or self._intake).add  # type: ignore[method-assign]

    def _settled(self) -> Replay:
        """For its rows and stamps, which a streak keeps back."""
        if self._streak:
            self._streak.settle()
        return self._caught_up()

    def _caught_up(self) -> Replay:
        if self._replay.is_behind:
            self._replay.catch_up()
        return self._replay

    def _status(self, code: int) -> str:
        code = RECOVERED if code == GUARANTEED and self._intake.has_lost_input else code
        return "waiting" if code == WAITING else str(STATUSES[code])


def _make_replay(system: System, tracker: Tracker | BeliefTracker, window: float) -> Replay:
    journal = Journal(system, input_columns(system))
    given = journal, window, len(system.names)
    if isinstance(tracker, BeliefTracker):
        return (Shortcut if hasattr(tracker.engine, "stepper") else Replay)(tracker, *given)
    budgets = enumerate(map(system.outliers.get, system.sensors), len(journal.inputs))
    sources = [source for source, own in budgets if own and own.at_most and own.of]
    return Spacing(tracker, *given, sources) if sources else Replay(tracker, *given)
