"""The `sets` engine, as the loop sees it.

A `box` filter runs beside the cells, unaffected by them, and the report is the intersection of the two.
That costs little, and makes this engine never wider than that one.
"""

from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints, inlined, kernel
from uvar.interval.rounding import most
from uvar.sets.cells import Cells
from uvar.solvers.frames import FRAME_SIZE
from uvar.solvers.polygons import SCRATCH_ROWS, SIDES
from uvar.tracking import boxes
from uvar.tracking.blocks import DROPPED, Block
from uvar.tracking.boxes import BoxEngine, BoxState
from uvar.tracking.calls import Pace
from uvar.tracking.cells import steps
from uvar.tracking.cells.grid import COUNTER_ROWS, is_due, regrid
from uvar.tracking.cells.islands import MAX_ISLANDS, split_off_infinity
from uvar.tracking.cells.layout import Layout, choose_layout
from uvar.tracking.cells.routines import Routines
from uvar.tracking.cells.state import (
    AFTER_GRID,
    ANGLE,
    BEFORE,
    BENT,
    BENT_RUN,
    BUDGET,
    COUNT,
    GRIDDED,
    GROWTH,
    IDLE,
    IS_IDENTITY,
    LEVEL,
    MAP,
    SLICED,
    STEPS,
    Store,
    align,
    align_all,
    bury,
    mean_width,
)
from uvar.tracking.cells.steering import budgets
from uvar.tracking.cells.turns import scratch_size
from uvar.tracking.cells.union import add_cells
from uvar.tracking.loop import run_steps
from uvar.tracking.program import SENSORS, Builder, evaluate

MAX_ROUNDS = 6
MAX_IDLE = 32  # so many steps in a row with readings end the full budget


class Tuning(NamedTuple):
    """These trade time for width. None of them can make a bound wrong."""

    cells: int
    fewer_cells: int  # these do as well through a gap in the readings, or while most steps have some
    max_level: int
    too_bent: float  # divide the bent states further above this, and less under a third of it
    patience: int  # updates in a row that must be too bent first
    moving_growth: float = 4.0  # regrid once the cells have grown this many times ...
    reading_growth: float = 2.5  # ... or this many, when a reading is about to use them
    shrink: float = 0.4  # apply readings again if they left under this share of a width, or of the cells


class CellState(NamedTuple):
    box: BoxState
    store: Store
    outputs: Floats  # [output, lo or hi, cell]
    table: Floats  # scratch for `turn`
    own: int  # the first of this engine's routines
    tuning: Tuning


class CellEngine:
    def __init__(self, builder: Builder, layout: Layout | None = None) -> None:
        layout = layout or choose_layout(builder)
        (routines := Routines(builder, layout)).add()
        room, states, planes = 2 * max(layout.cells, MAX_ISLANDS) + 8, len(builder.states), len(layout.planes)
        self._box = BoxEngine(builder, room)
        angles = self._box.state.program.angles
        roles = [
            SLICED * (k in layout.sliced) + BENT * (k in layout.bent) + ANGLE * angles[k]
            for k in range(states)
        ]
        store = Store(
            boxes=np.zeros((2, states, 2, room)),
            polygons=np.zeros((2, room, planes, SIDES)),
            frames=np.zeros((planes, FRAME_SIZE)),
            islands=np.zeros(room, dtype=np.int64),
            tally=np.zeros(IDLE + 1, dtype=np.int64),
            widths=np.zeros((BEFORE + 1, states)),
            planes=np.array(layout.planes, dtype=np.int64).reshape(-1, 2),
            roles=np.array(roles, dtype=np.int64),
            work=np.zeros((SCRATCH_ROWS, max(SIDES, states))),
            counters=np.zeros((COUNTER_ROWS + 1, max(MAX_ISLANDS, states)), dtype=np.int64),
            touched=np.zeros(room, dtype=np.uint64),
        )
        cells, levels = layout.cells, layout.cells.bit_length() - 1
        if layout.sliced:
            cells, fewer = budgets(builder, layout, bool(routines.steered))
            tuning = Tuning(cells, fewer, max_level=levels - 2, too_bent=0.9, patience=4)
        else:  # the bent states may have every cell, and can afford to take them early
            tuning = Tuning(cells, cells, max_level=levels, too_bent=0.2, patience=1)
        outputs = np.zeros((len(builder.outputs), 2, room))
        table = np.zeros(scratch_size(len(self._box.state.program.entries), room))
        self.state = CellState(self._box.state, store, outputs, table, SENSORS + len(builder.sensors), tuning)
        self._pace = Pace()

    def reset(self, box: Floats) -> None:
        self._box.reset(box)
        store = self.state.store
        store.boxes[0, :, :, 0], store.polygons[0, 0] = box, np.inf
        store.frames[:] = [1, 0, 0, 1, 1, 0, 0, 1, 0, 0]
        store.islands[0], store.widths[GRIDDED], store.widths[GROWTH] = 0, np.inf, 0
        store.tally[[COUNT, LEVEL, BENT_RUN, AFTER_GRID, STEPS]] = 1, 0, self.state.tuning.patience, 0, 0
        store.tally[IDLE] = MAX_IDLE

    def run(self, block: Block, out: Floats) -> int:
        return self._pace.run(_run, self.state, block, out)

    def memory(self) -> list[Any]:
        s = self.state.store
        return [*self._box.memory(), s.boxes[0], s.polygons[0], s.frames, s.islands, s.tally, s.widths]

    def absorb(self, memories: list[list[Any]], box: Floats) -> bool:
        """Hold the sets of these memories too, all within a box. False if that proves to be nothing."""
        self._box.reset(box)
        store, budget = self.state.store, self.state.tuning.cells
        for _, cells, polygons, frames, _, tally, _ in memories:
            add_cells(store, cells, polygons[: tally[COUNT]], frames, budget)
        return bool(store.tally[COUNT])

    def current(self) -> Cells:
        s, count = self.state.store, self.state.store.tally[COUNT]
        cells = Cells(
            s.boxes[0, :, :, :count].transpose(2, 0, 1).copy(),
            (s.roles & ANGLE) > 0,
            s.planes,
            s.frames[:, :4].reshape(-1, 2, 2).copy(),
            s.polygons[0, :count].copy(),
        )
        return cells.within(self._box.box())


@inlined
def _evaluate(state: CellState, routine: int, known: Floats) -> slice:
    program, store = state.box.program, state.store
    # Whole vectors are faster than a ragged end, and the spare columns do no harm.
    count = store.tally[COUNT] if store.tally[COUNT] < 3 else (store.tally[COUNT] + 3) & -4
    span = evaluate(program, state.own + routine, store.boxes[0], known, count)
    return slice(span.start, span.stop)


@inlined
def _refresh(store: Store, growth: float, budget: int) -> bool:
    if store.tally[AFTER_GRID] == 0:  # there may be no polygons yet
        align_all(store)
        return bury(store) and regrid(store, budget)
    return not (budget > store.tally[BUDGET] or is_due(store, growth)) or regrid(store, budget)


@inlined
def _predict(state: CellState, inputs: Floats) -> bool:
    store, tuning = state.store, state.tuning
    if not (boxes.predict(state.box, inputs) and _refresh(store, tuning.moving_growth, tuning.fewer_cells)):
        return False
    program, start = state.box.program, _evaluate(state, 0, inputs).start
    entries = program.entries[start : evaluate(program, state.own + 1, store.boxes[0], inputs, 1).stop]
    steps.move(store, program.machine.values, entries, state.table)
    for entry in entries:
        if entry[0] == MAP and not entry[IS_IDENTITY]:
            align(store, entry[1])
    store.tally[STEPS] += 1
    store.tally[IDLE] = min(store.tally[IDLE] + 1, MAX_IDLE)
    return bury(store)


@inlined
def _apply_rows(state: CellState, block: Block, first: int, last: int) -> float:
    """Returns how bent the readings are, or -1 if no cell is left."""
    program, store, bend = state.box.program, state.store, 0.0
    for row in range(first, last):
        if block.sensors[row] == DROPPED:
            continue
        boxes.narrow(program, block.sensors[row], store.boxes[0], block.known[row], store.tally[COUNT])
        entries = program.entries[_evaluate(state, 3 + block.sensors[row], block.known[row])]
        bend = most(steps.cut(store, program.machine.values, entries, block.known[row]), bend)
        align_all(store)  # passes each cut on to the planes that share a state
        if not bury(store):
            return -1.0
    return bend


@inlined
def _update(state: CellState, block: Block, first: int, last: int) -> bool:
    store, tuning, tally = state.store, state.tuning, state.store.tally
    if not boxes.update(state.box, block, first, last):
        return False
    tally[IDLE] = max(tally[IDLE] - 2, 0)
    budget = tuning.cells if tally[IDLE] else tuning.fewer_cells
    for _ in range(MAX_ROUNDS):
        if not _refresh(store, tuning.reading_growth, budget):
            return False
        for axis in range(len(store.roles)):
            store.widths[BEFORE, axis] = mean_width(store.boxes[0], axis, tally[COUNT])
        bend = _apply_rows(state, block, first, last)
        if bend < 0:
            return False
        again = tally[COUNT] < tuning.shrink * tally[AFTER_GRID]
        for axis in range(len(store.roles)):
            now, before = mean_width(store.boxes[0], axis, tally[COUNT]), store.widths[BEFORE, axis]
            again |= not store.roles[axis] & SLICED and (now < tuning.shrink * before or before == 0 < now)
        if not again and not _adapt_level(tally, tuning, bend):
            break
    if split_off_infinity(store):
        tally[AFTER_GRID] = 0
        return _refresh(store, 0.0, budget)
    return True


@inlined
def _adapt_level(tally: Ints, tuning: Tuning, bend: float) -> bool:
    """Divide the bent states more or less finely. True if the readings deserve another try."""
    if bend > 0:
        tally[BENT_RUN] = tally[BENT_RUN] + 1 if bend > tuning.too_bent else 0
    if 0 < bend < tuning.too_bent / 3 and tally[LEVEL] > 0:
        tally[LEVEL] -= 1
    if bend <= tuning.too_bent or tally[BENT_RUN] < tuning.patience or tally[LEVEL] == tuning.max_level:
        return False
    tally[LEVEL], tally[AFTER_GRID] = min(tally[LEVEL] + 2, tuning.max_level), 0
    return True


@inlined
def _report(state: CellState, out: Floats) -> bool:
    store, angles = state.store, state.box.program.angles
    boxes.report(state.box, out)
    states, count = len(store.roles), store.tally[COUNT]
    for axis in range(states):
        if not steps.tighten(out, axis, angles[axis], store.boxes[0], axis, count, store.work):
            return False
    steps.settle_estimate(store, angles, out)
    if len(state.outputs):
        entries = state.box.program.entries[_evaluate(state, 2, out)]
        steps.bound_quantities(store, state.box.program.machine.values, entries, state.outputs, states)
        for k in range(len(state.outputs)):
            steps.tighten(out, states + k, angles[states + k], state.outputs, k, count, store.work)
    return True


@kernel
def _run(state: CellState, block: Block, out: Floats) -> int:
    return run_steps(_predict, _update, _report, state, block, out)
