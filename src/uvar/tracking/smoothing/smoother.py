"""Run a set engine over a whole log, and then back."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.models.system import System
from uvar.sets.box import Box
from uvar.sets.cells import Cells
from uvar.tape.graph import Curve, NamedCurve
from uvar.tracking import stamps as times
from uvar.tracking.blocks import DROPPED, Block
from uvar.tracking.cells.engine import CellEngine
from uvar.tracking.loop import LO, save
from uvar.tracking.outliers.engine import set_aside
from uvar.tracking.recovery import Group
from uvar.tracking.smoothing.boxes import BoxPass
from uvar.tracking.smoothing.cells import CellPass
from uvar.tracking.smoothing.meeting import Snapshot
from uvar.tracking.tracker import CONFLICT, GUARANTEED, RECOVERED, STEPS_A_CALL, Conflict, Piece, Tracker

# The filter's cells are kept at every step of a short log, and at every 32nd of a long one, up to a limit.
FEW_SNAPSHOTS, SPACING, MAX_SNAPSHOTS = 32, 32, 4096


@dataclasses.dataclass(frozen=True)
class Span:
    """Steps with one history, which begins with a box. Nothing is smoothed across two spans."""

    start: int
    stop: int
    box: Floats


class Smoother(Tracker):
    def __init__(
        self,
        system: System,
        engine: str,
        curves: Mapping[NamedCurve, Curve],
        labels: Sequence[str],
        keep: bool,
    ) -> None:
        super().__init__(system, engine, curves, labels)
        self._system, self._groups = system, list[Group]()
        self._doubted = [
            k
            for k, name in enumerate(system.sensors)
            if name in system.outliers and system.outliers[name].at_most
        ]
        self._own = getattr(self.engine, "smooth", None)
        self._boxes = BoxPass(system, curves)
        self._cells = CellPass(system, curves, keep) if engine == "sets" and not self._own else None
        self._store = self.engine.state.store if isinstance(self.engine, CellEngine) else None
        self._snapshots: dict[int, Snapshot] = {}
        self._spans: list[Span] = []
        self._replayed = 0  # steps that the engine has run again, for their sets

    def run(
        self, blocks: Iterable[Block], stride: Callable[[], int] = lambda: sys.maxsize
    ) -> Iterator[Piece]:
        """Pieces of at most `stride()` steps. While one is out, `current()` is of its last step."""
        self._block = block = Block.join([*blocks])
        shape = block.steps, len(self.names), 3
        self._whole = whole = Piece(block.stamps, np.empty(shape), np.full(block.steps, GUARANTEED, np.int8))
        span = Span(0, block.steps, self.start)
        # Most logs have no conflict, and need not pay for being able to recover.
        if not self._doubted and self._filter(span) == block.steps:
            self._smooth(span)
        else:
            for span in self._recovered():
                self._smooth(self._filtered_again(span) if self._groups else span)
        at = 0
        while at < block.steps:
            piece = whole.take(slice(at, at + min(stride(), STEPS_A_CALL)))
            at += len(piece.stamps)
            self.current = functools.partial(self._set, at - 1)
            yield piece

    def _conflict(self, time: float, group: Group) -> Conflict:
        self._groups.append(group)
        return super()._conflict(time, group)

    def _filter(self, span: Span) -> int:
        """Returns the step at which the set goes empty, or the span's end."""
        block, steps, spacing = self._block, self._block.steps, STEPS_A_CALL
        if self._store:
            spacing = max(min(steps // FEW_SNAPSHOTS, SPACING), steps // MAX_SNAPSHOTS + 1)
        self.engine.reset(span.box)
        for at in range(span.start, span.stop, spacing):
            stop = min(at + spacing, span.stop)
            if (done := at + self.engine.run(block.part(at, stop), self._whole.values[at:stop])) < stop:
                return done
            if self._store:
                self._snapshots[stop - 1] = Snapshot.of(self._store)
        return span.stop

    def _recovered(self) -> list[Span]:
        """Filter with recovery. Then drop the rows that it dropped, and cut the log where it began anew."""
        block, whole, at = self._block, self._whole, 0
        self._snapshots.clear()
        self.engine.reset(self.start)
        for piece in super().run([block._replace(sensors=block.sensors.copy())]):
            here = slice(at, at := at + len(piece.stamps))
            whole.values[here], whole.status[here] = piece.values, piece.status
        boxes = {0: self.start}
        for group in self._groups:
            if group.box is not None:
                boxes[step := int(np.searchsorted(block.stamps, group.since))] = group.box
                block.inputs[step] = np.nan if group.history == "restarted" else block.inputs[step]
        if self._groups:
            dropped = np.concatenate([group.sensors + 1j * group.lines for group in self._groups])
            self._drop(np.isin(block.sensors + 1j * block.lines, dropped))
        starts = sorted(boxes)
        return [Span(a, b, boxes[a]) for a, b in zip(starts, [*starts[1:], block.steps], strict=True)]

    def _drop(self, rows: Any) -> None:
        sensors = self._block.sensors
        sensors[rows] = set_aside(sensors[rows]) if self._doubted else DROPPED

    def _filtered_again(self, span: Span) -> Span:
        """With only the rows that were kept. If even those conflict, what is left after the last conflict."""
        block = self._block
        while (step := self._filter(span)) < span.stop:
            if step > span.start:
                self._filter(before := Span(span.start, step, span.box))
                self._smooth(before)
            rows = np.arange(*block.first[step : step + 2])
            rows = rows[block.sensors[rows] > DROPPED]
            group = Group(block.sensors[rows], block.lines[rows], "restarted", block.stamps[step], self.free)
            self._note(step, super()._conflict(self._time(step), group))
            self._drop(rows)
            block.inputs[step] = np.nan
            span = Span(step, span.stop, self.free)
        return span

    def _smooth(self, span: Span) -> None:
        """The engine must hold the set at the span's end. A contradiction makes it start back afresh."""
        self._spans.append(span)
        stop, memory = span.stop, save(self.engine) if self._store else None
        while True:
            block, out = self._block.part(span.start, stop), self._whole.values[span.start : stop]
            filtered = out.copy()
            empty = self._back(span, block, out, memory)
            out[: empty + 1] = filtered[: empty + 1]
            self._hold_constants(out[empty + 1 :])
            if empty < 0:
                return
            time = self._time(span.start + empty)
            text = f"at time {time}: later readings with earlier history (not smoothed across)"
            self._note(span.start + empty, Conflict(time, {}, "kept", False, text))
            stop, memory = span.start + empty + 1, None

    def _back(self, span: Span, block: Block, out: Floats, memory: list[Any] | None) -> int:
        """Returns the step that is proved empty, or -1. Those after it are smoothed."""
        is_doubted = np.isin(block.sensors, self._doubted) | (block.sensors < DROPPED)
        block = block._replace(sensors=np.where(is_doubted, DROPPED, block.sensors))
        empty = self._boxes.run(block, out)
        if self._cells:
            at = empty + 1
            part = block.part(at, block.steps)
            return at + self._cells.run(part, out[at:], span.start + at, self._snapshots, memory)
        if self._own:
            self.engine.reset(span.box)
            empty = max(empty, min(self._own(block, out), block.steps - 2))
        return empty

    def _hold_constants(self, out: Floats) -> None:
        """What never changes has its best bounds at every step."""
        system = self._system
        fixed = [name not in system.motion.equations for name in system.states]
        for slot in system.outputs.slots:
            fixed.append(all(v.name not in system.motion.equations for v in system.tape.variables([slot])))
        for k in np.flatnonzero(fixed) if len(out) else ():
            estimates, los, his = out[:, k].T
            best, lo, hi = np.argmin(his / 2 - los / 2), los.max(), his.min()
            is_plain = lo <= hi and not system.angles[k]
            out[:, k] = (np.clip(estimates[best], lo, hi), lo, hi) if is_plain else out[best, k].copy()

    def _time(self, step: int) -> float:
        return float(times.seconds(self._block.stamps[step : step + 1])[0])

    def _note(self, step: int, conflict: Conflict) -> None:
        status = self._whole.status[step:]
        status[status == GUARANTEED], status[0] = RECOVERED, CONFLICT
        self.conflicts.append(conflict)
        self.conflicts.sort(key=lambda conflict: conflict.time)

    def _set(self, step: int) -> Any:
        """Steps must be asked for in order."""
        box = self._whole.values[step, : len(self.start), LO:]
        found = self._cells.set(step) if self._cells else self._filter_set(step)
        if not isinstance(found, Cells):
            return found & Box(*box.T)
        is_box = type(found) is Cells and len(found.boxes) == 1 and not len(found.planes)
        return Cells(box[None].copy(), found.angles) if is_box else found.within(box)

    def _filter_set(self, step: int) -> Any:
        span = next(span for span in self._spans if step < span.stop)
        if self._replayed <= span.start:
            self.engine.reset(span.box)
        part = self._block.part(max(self._replayed, span.start), step + 1)
        self.engine.run(part, np.empty((part.steps, len(self.names), 3)))
        self._replayed = step + 1
        return self.engine.current()
