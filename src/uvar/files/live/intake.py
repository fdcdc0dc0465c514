"""Hand each row that a live filter is given to its replay, and keep count of those that could not be used."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from uvar.errors import InputError, suggest
from uvar.files.live.clock import ROW_NUMBERS, float_stamp, read_time
from uvar.files.live.feeds import Feed
from uvar.files.live.tables import Ranges
from uvar.files.streams import Notes
from uvar.models.entries import File, stem
from uvar.models.system import System
from uvar.tracking import stamps as times
from uvar.tracking.ahead import spaced
from uvar.tracking.live.journal import BEFORE, Row, Stamp, seconds
from uvar.tracking.live.replay import Replay
from uvar.tracking.rows import Skipped
from uvar.tracking.timeline import EARLY, check_period


class Intake:
    def __init__(self, system: System, replay: Replay, keyed: Mapping[str, Ranges], window: float) -> None:
        self._system, self._replay, self._keyed, self._window = system, replay, keyed, window
        self.feeds: dict[str, Feed] = {}
        self._clocks: dict[str, str] = {}  # as in `Notes`
        self._skipped, self.late, self.has_lost_input = Skipped(), 0, False
        formulas = system.motion.equations.items()
        moves = any(system.tape.nodes[own.slot].data != ("state", name) for name, own in formulas)
        self._counts_steps = not replay.journal.uses_dt and (bool(system.chain) or moves)
        self._assign(replay.journal.inputs)
        replay.on_dropping = self._note_dropped
        float_stamp(0.0)  # to load it now

    def add(self, name: str, row: Any = None, time: Any = None) -> bool:
        try:
            feed = self.feeds[name]
        except (KeyError, TypeError):
            hint = suggest(str(name), self.feeds)
            raise InputError(f"there is no input or sensor {name!r:.60}; {hint}") from None
        # The quick way does not check a step's length.
        if (
            (time is None or not self._system.period)
            and (plain := feed.plain(row, time))
            and self._replay.take(plain)
        ):
            feed.count += 1
            return True
        if not feed.count and self._unassigned and name in self._replay.journal.inputs:
            return self._add_first(feed, row, time)
        return self._add(feed, row, time)

    def stamps_until(self, time: Any) -> Iterable[Stamp]:
        """Of the steps from now to a later time. It is in seconds if the files differ in their units."""
        units, now = {feed.file.unit for feed in self.feeds.values()}, self._replay.newest
        has_times = ROW_NUMBERS not in self._clocks
        stamp, clock = read_time(
            time, File(unit=units.pop() if len(units) == has_times else None), "predict", 0
        )
        if has_times:
            Notes(clocks=dict(self._clocks)).check_clock(clock, "predict")
        elif stamp[0] % 1000 or stamp[1] or clock != "numbers":
            raise InputError(f"with no times, predict takes the number of a step, but got {time!r}")
        if stamp < now:
            raise InputError(f"predict cannot go back from time {seconds(now)} to {seconds(stamp)}")
        recent = self._replay.recent() if has_times else [(now[0] - 1e3, 0.0), now]
        if stamp == now or len(recent) < 2:
            self._check_period(stamp)
            return [stamp] * (stamp > now)
        found = spaced(
            self._system, np.array([complex(*own) for own in recent]), [times.to_decimal(complex(*stamp))]
        )
        return ((own.real, own.imag) for own in map(times.from_decimal, found))

    def messages(self) -> list[str]:
        skipped = Skipped(self._skipped.counts.copy(), dict(self._skipped.first))
        names = [*self._replay.journal.inputs, *self._system.sensors]
        for source, (count, first) in self._replay.place.early.items():
            if names[source] not in names[source + 1 :]:  # or its rows would count twice
                key = f"{names[source]}, row", EARLY
                skipped.counts[key], skipped.first[key] = count, first
        return skipped.messages()

    def memory(self) -> dict[str, Any]:
        return {
            "inputs": self._replay.journal.inputs,
            "counts": {name: feed.count for name, feed in self.feeds.items()},
            "clocks": self._clocks,
            "skipped": [dict(self._skipped.counts), self._skipped.first],
            "late": self.late,
            "has_lost_input": self.has_lost_input,
        }

    def recall(self, memory: Mapping[str, Any]) -> None:
        self._assign(memory["inputs"])
        for name, feed in self.feeds.items():
            feed.count = memory["counts"][name]
        self._skipped = Skipped(Counter(memory["skipped"][0]), memory["skipped"][1])
        self._clocks, self.late, self.has_lost_input = (
            memory["clocks"],
            memory["late"],
            memory["has_lost_input"],
        )

    def _add(self, feed: Feed, row: Any, time: Any) -> bool:
        replay, (rows, clock, reasons) = self._replay, feed.read(row, time)
        if clock not in self._clocks:
            Notes(clocks=dict(self._clocks)).check_clock(clock, feed.name)
        if clock == ROW_NUMBERS and rows[0][0] < replay.newest:
            raise feed.fail(
                f"with no times this is for step {feed.count}, but the filter is at step "
                f"{seconds(replay.newest):.0f}; give every name a row at each step, with None for no "
                "reading, or give every row a time"
            )
        if clock != ROW_NUMBERS:
            self._check_period(rows[0][0])
        if not (is_used := (len(rows) == 1 and replay.take(rows[0])) or replay.add(rows)):
            reasons = [f"came more than {self._window:g} s late, and could not be used"]
            self.late += 1
            # A motion with no dt counts the stamps, so to it each is an input.
            is_step = self._counts_steps and not replay.has_step(rows[0][0])
            self.has_lost_input |= is_step or feed.name in replay.journal.inputs
        for reason in reasons:
            self._skipped.note(f"{feed.name}, row", reason, [feed.count])
        self._clocks.setdefault(clock, feed.name)
        feed.count, feed.clock = feed.count + 1, clock
        return is_used

    def _note_dropped(self, row: Row) -> None:
        name = [*self._replay.journal.inputs, *self._system.sensors][row[1]]
        self._skipped.note(f"{name}, row", "could not be used with the other rows at its time", [row[2]])

    def _check_period(self, stamp: Stamp) -> None:
        """A new stamp must be one period from its neighbour. One that is too late to use makes no step."""
        replay, period = self._replay, self._system.period
        if not period or replay.newest == BEFORE or replay.is_too_late(stamp):
            return
        stamps = [replay.newest] if stamp >= replay.newest else [row[0] for row in replay.rows]
        if stamp not in stamps:
            neighbour = min(stamps, key=lambda other: abs(seconds(other) - seconds(stamp)))
            check_period(period, *(np.array([complex(*end)]) for end in sorted([neighbour, stamp])))

    def _add_first(self, feed: Feed, row: Any, time: Any) -> bool:
        """With several inputs, each one's first row shows which of the motion's values it gives."""
        inputs, cells = self._replay.journal.inputs, feed.cells(row)
        own = [name for name in self._unassigned if {feed.header(name), stem(feed.header(name))} & {*cells}]
        rest = [name for name in self._unassigned if name not in own]
        if rest and all(self.feeds[other].count for other in inputs if other != feed.name):
            raise feed.fail(f"the motion needs {rest[0]!r}, which is in the first row of no input")
        try:
            self._assign(inputs | {feed.name: inputs[feed.name] + own})
            return self._add(self.feeds[feed.name], row, time)
        except BaseException:
            self._assign(inputs)
            raise

    def _assign(self, inputs: dict[str, list[str]]) -> None:
        self._replay.journal.assign(inputs)
        for name in dict.fromkeys([*inputs, *self._system.sensors]):
            feed = Feed(self._system, name, inputs, self._keyed)
            feed.count = self.feeds[name].count if name in self.feeds else 0
            self.feeds[name] = feed
        given = {column for own in inputs.values() for column in own}
        self._unassigned = [column for column in self._replay.journal.columns if column not in given]
