"""Keep what the page shows of a run, in memory that does not grow with the log."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.models.system import System
from uvar.solvers.angles import turns
from uvar.tape.graph import Curve, NamedCurve
from uvar.tracking import stamps as times
from uvar.tracking.beliefs import BeliefTracker
from uvar.tracking.blocks import Block
from uvar.tracking.collectors import Collector
from uvar.tracking.loop import ESTIMATE
from uvar.tracking.residuals import Residuals
from uvar.tracking.result import Gatherer
from uvar.tracking.rows import Rows
from uvar.tracking.tracker import CONFLICT, Piece, Tracker
from uvar.views.page.envelope import Envelope
from uvar.views.page.frames import NOTHING, Frame, Frames, bars_of, cells_of
from uvar.views.scenery import map_axes

LAG = 2**15  # steps wait this long to be thinned, as a row may be found wrong well after its time
MAX_RUNS, MIN_RUNS, ALL_RUNS = 2048, 128, 2**14  # of a series, and of all of them together
MAX_PATH = 8192  # points on the map
MAX_STRIP = 64  # labels whose probabilities are drawn over time
BOUNDS = "lo", "hi", "estimate", "truth", "below", "above", "error", "escaped"
RESIDUALS = "residual", "lo", "hi", "outside"


class Readings:
    """One sensor's residuals, at the estimate and at the truth. Rows found wrong are never thinned."""

    def __init__(self, runs: int, columns: int) -> None:
        self.waiting: list[Rows] = []
        self.envelope = Envelope(runs, 2, columns, len(RESIDUALS))
        self.counts = np.zeros((2, columns, len(RESIDUALS)), int)
        self.wrong_times, self.wrong = np.zeros(0), np.zeros((0, 2, columns))

    def add(self, time: Floats, found: Floats, is_wrong: Any) -> None:
        """`found` is [row, estimate or truth, column, residual or lo or hi]."""
        self.wrong_times = np.append(self.wrong_times, time[is_wrong])
        self.wrong = np.concatenate([self.wrong, found[is_wrong, ..., 0]])
        residual, lo, hi = np.moveaxis(found[~is_wrong], -1, 0)
        series = np.stack([residual, lo, hi, _outside(residual, lo, hi)], axis=-1)
        self.envelope.add(time[~is_wrong], series)
        self.counts += (~np.isnan(series)).sum(axis=0)


class Recorder(Collector):
    def __init__(
        self,
        system: System,
        tracker: Tracker | BeliefTracker,
        curves: Mapping[NamedCurve, Curve],
        engine: str,
    ) -> None:
        self.system, self._tracker, self._residuals = system, tracker, Residuals(system, curves, engine)
        self._angles, self.columns = np.array(system.angles), self._residuals.columns
        pair, count = map_axes(system), len(system.states)
        self.axes = [*pair] if pair and max(pair) < count else [0, min(1, count - 1)]  # a set has no outputs
        panels = len(system.names) + sum(map(len, self.columns.values()))
        runs = min(max(ALL_RUNS // panels, MIN_RUNS), MAX_RUNS)
        self.frames, self.bounds = Frames(), Envelope(runs, len(system.names), len(BOUNDS))
        self.path = Gatherer(MAX_PATH)
        self.readings = {name: Readings(runs // 2, len(own)) for name, own in self.columns.items() if own}
        # For each quantity with a few labels, which finite states have each of them.
        self.strips: dict[str, Any] = {}
        for name, labels in system.chain.labels.items() if system.chain else ():
            if system.chain and len(labels) <= MAX_STRIP:
                self.strips[name] = np.eye(len(labels))[[*map(labels.index, system.chain.values[name])]]
        self.shares = {name: Envelope(runs // 2, own.shape[1]) for name, own in self.strips.items()}
        self._waiting: list[list[Any]] = []  # stamps, values with the truth, states, and each strip's shares
        self._steps = self._thinned = 0
        self._headings = np.zeros((0, len(system.names)))  # the last estimate, with no jumps so far

    def watching(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """The blocks, on their way to the tracker."""
        for block in blocks:
            self.frames.expect(block.steps)
            rows = Rows(np.repeat(block.stamps, np.diff(block.first)), block.lines, block.known)
            for k, name in enumerate(self.system.sensors):
                if name in self.readings:
                    self.readings[name].waiting.append(rows.take(np.flatnonzero(block.sensors == k)))
            yield block

    def stride(self) -> int:
        return self.frames.next_after(self._steps - 1) - self._steps + 1

    def see(self, piece: Piece, truth: Floats) -> None:
        values = np.full((*piece.values.shape[:2], 4), np.nan)
        values[..., :3], values[:, : truth.shape[1], 3] = piece.values, truth
        states = [values[..., ESTIMATE]]
        if self.system.chain:
            shares = self._probabilities()
            states = [shares.argmax(axis=1)[:, None], *(shares @ own for own in self.strips.values())]
        self._waiting.append([piece.stamps, values, *states])
        self.path.add(piece._replace(values=values[:, self.axes]), truth[:, :0])
        self._steps += len(values)
        if self.frames.wants(self._steps - 1, is_conflict := piece.status[-1] == CONFLICT):
            (self.frames.pin if is_conflict else self.frames.add)(self._steps - 1, self._last_frame())
        if self._steps - self._thinned >= 2 * LAG:
            self._thin(self._steps - self._thinned - LAG)

    def finish(self) -> None:
        self.frames.pin(self._steps - 1, self._last_frame())
        self._thin(self._steps - self._thinned)

    def _probabilities(self) -> Floats:
        assert isinstance(self._tracker, BeliefTracker)
        return self._tracker.probabilities()

    def _last_frame(self) -> Frame:
        stamps, values = (array[-1:].copy() for array in self._waiting[-1][:2])
        if self.system.chain:
            cells = bars_of(self._probabilities()[-1])
        else:
            cells = cells_of(self._tracker.current(), self.axes, values[0], self._angles)
        return Frame(times.seconds(stamps)[0], values[0], cells)

    def _thin(self, count: int) -> None:
        """The oldest steps that wait."""
        joined = [*map(np.concatenate, zip(*self._waiting, strict=True))]
        self._waiting = [[array[count:] for array in joined]]
        stamps, values, states, *shares = (array[:count] for array in joined)
        time, conflicts, outliers = times.seconds(stamps), self._tracker.conflicts, self._tracker.outliers
        found = np.array([finding.time for findings in (conflicts, outliers) for finding in findings])
        for k in np.flatnonzero(np.isin(time, found)).tolist():
            self.frames.pin(self._thinned + k, Frame(time[k], values[k].copy(), NOTHING))
        self._thinned += count
        self.bounds.add(time, self._series(values))
        for envelope, own in zip(self.shares.values(), shares, strict=True):
            envelope.add(time, own)
        for name, readings in self.readings.items():
            rows = Rows.join(readings.waiting)
            end = int(np.searchsorted(rows.stamps, stamps[-1], side="right"))
            rows, readings.waiting = rows.take(slice(end)), [rows.take(slice(end, None))]
            steps = np.searchsorted(stamps, rows.stamps)
            residuals = np.full((end, 2, len(self.columns[name]), 3), np.nan)
            residuals[:, 0] = self._residuals.at(name, rows.values, states[steps])
            if not (self.system.chain or np.isnan(values[..., 3]).all()):
                residuals[:, 1] = self._residuals.at(name, rows.values, values[steps, :, 3])
            wrong = [line for conflict in conflicts for line in conflict.rows.get(name, ())]
            wrong += [outlier.line for outlier in outliers if outlier.file == name]
            readings.add(time[steps], residuals, np.isin(rows.lines, wrong))

    @np.errstate(all="ignore")
    def _series(self, values: Floats) -> Floats:
        """[step, quantity, each of BOUNDS]. An angle loses its jumps."""
        estimate, lo, hi, truth = np.moveaxis(values, -1, 0)
        plain = np.where(self._angles & np.isfinite(estimate), estimate, 0)
        unwrapped = np.unwrap(np.concatenate([self._headings, plain]), axis=0)[-len(plain) :]
        self._headings, unwinding = unwrapped[-1:], turns(unwrapped - plain)
        series = [line + unwinding for line in (lo, hi, estimate, truth)]
        series += [line - estimate for line in (lo, hi, truth, _outside(truth, lo, hi))]
        return np.stack(series, axis=-1)


def _outside(values: Floats, lo: Floats, hi: Floats) -> Floats:
    return np.where((values < lo) | (values > hi), values, np.nan)
