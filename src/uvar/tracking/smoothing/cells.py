"""The backward pass of `sets`: its own filter, run on the reversed system.

It starts from the filter's last set and uses the readings again. It is held to the filter's bounds at every
step, and to the filter's cells wherever those were kept.
"""

import bisect
from collections.abc import Mapping
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.models.system import System
from uvar.sets.cells import Cells
from uvar.solvers.polygons import SIDES
from uvar.tape.graph import Curve, NamedCurve
from uvar.tracking.blocks import Block
from uvar.tracking.cells.engine import CellEngine
from uvar.tracking.cells.layout import choose_layout
from uvar.tracking.loop import LO, restore, save
from uvar.tracking.narrowing import narrow_steps
from uvar.tracking.program import Builder
from uvar.tracking.smoothing.meeting import SCRATCH, Snapshot, meet_cells
from uvar.tracking.smoothing.reversal import Reversed

MAX_STRIDE = 64  # steps between checkpoints, where the filter's cells do not set them


class CellPass:
    def __init__(self, system: System, curves: Mapping[NamedCurve, Curve], keep: bool) -> None:
        forward = Builder(system, curves)
        layout = choose_layout(forward)  # the same planes, so that the two sets can meet
        self._reversed = Reversed(forward, curves)
        self._engine = CellEngine(self._reversed, layout)
        self._states, self._angles, self._keep = len(system.states), np.array(system.angles), keep
        self._scratch = np.zeros((self._states, 2, SCRATCH)), np.zeros((SCRATCH, len(layout.planes), SIDES))
        # With `keep`, by step: the memory there, and the steps back from there to the next checkpoint.
        self._checkpoints: dict[int, tuple[list[Any], Block]] = {}
        self._replayed: dict[int, Cells] = {}
        self._order: list[int] = []

    def run(
        self, block: Block, out: Floats, start: int, snapshots: dict[int, Snapshot], memory: list[Any] | None
    ) -> int:
        """Narrow `out` from its end. Returns the step that is proved empty, or -1.

        The block begins at step `start` of the log. `memory` is the filter's at its end, if that has cells.
        """
        engine, back, at = self._engine, self._reversed.block(block, out), block.steps - 1
        if memory:
            restore(engine, memory[: len(engine.memory())])  # the cells come first
        else:
            engine.reset(out[at, : self._states, LO:])
        while True:
            snapshot = snapshots.pop(start + at, None)
            if snapshot and not meet_cells(engine.state.store, snapshot, out[at], *self._scratch):
                return at
            low = max(at - MAX_STRIDE, 0)
            stop = next((k for k in range(at - 1, low, -1) if start + k in snapshots), low)
            part = back.part(back.steps - at, back.steps - stop)
            if self._keep:
                self._checkpoints[start + at] = save(engine), part
            if at == 0:
                return -1
            found = np.empty((part.steps, *out.shape[1:]))
            done = narrow_steps(out[:at], found[: engine.run(part, found)], self._angles, self._states)
            if done < part.steps:
                return at - 1 - done
            at = stop

    def set(self, step: int) -> Cells:
        """Once every run is over, the cells at a step of the log. Consecutive ones share a replay."""
        if step not in self._replayed:
            self._order = self._order or sorted(self._checkpoints)
            at = self._order[bisect.bisect_left(self._order, step)]
            memory, part = self._checkpoints[at]
            restore(self._engine, memory)
            # A step that is asked for alone needs no set but its own.
            done = 0 if step - 1 in self._replayed else at - step
            out = np.empty((done + 1, len(self._angles), 3))
            self._engine.run(part.part(0, done), out)
            self._replayed = {at - done: self._engine.current()}
            for k in range(done, at - step):
                self._engine.run(part.part(k, k + 1), out)
                self._replayed[at - 1 - k] = self._engine.current()
        return self._replayed[step]
