"""Predict and update, for all the Gaussian filters."""

import math
from typing import Any

from uvar.compiled import Floats, Ints, inlined, internal, kernel, unpack
from uvar.solvers.lanes import add_size, four, load4, most, store
from uvar.solvers.square_roots import (
    FLAT,
    NEGLIGIBLE,
    NO_VARIANCE,
    NORMAL,
    Sheet,
    cell,
    gather,
    gather_flat,
    move,
    settle,
)
from uvar.tracking import gate
from uvar.tracking.blocks import Block
from uvar.tracking.gaussian.intervals import write
from uvar.tracking.gaussian.layout import (
    BENT,
    COUNT,
    CURVED,
    DRAWS,
    FAULT,
    FIRST,
    FROM,
    IS_ANGLE,
    IS_SHARED,
    LEFT_OUT,
    LOGS,
    MATRIX,
    MOTION,
    NONE,
    OWN,
    PRODUCT,
    REACH,
    SENSORS,
    State,
)
from uvar.tracking.gaussian.parts import add_noises, apply, middle, slopes, wrapped
from uvar.tracking.gaussian.smoother import merge, record
from uvar.tracking.loop import run_steps

_LOG_TAU = math.log(math.tau)
_ROUNDING = 2.0**-46  # of the numbers in an exact reading; a smaller spread is none
_DRIFT = 2.0**-36  # and a smaller disagreement could be the rounding of many steps
_arrive, _reject = inlined(gate.arrive), inlined(gate.reject)


@inlined
def _apply(state: State, part: int, known: Floats) -> int:
    merge(state, state.parts[part, CURVED] != NONE)
    return apply(state, state.sigma, part, known, state.sheet.ends[NORMAL])


@inlined
def predict(state: State, inputs: Floats) -> bool:
    sheet, base, sizes, bent = state.sheet, state.base, state.known, state.parts[MOTION, BENT]
    cells, image = sheet.cells, _apply(state, MOTION, inputs)
    add_noises(state, MOTION, image, bent, state.parts[MOTION, DRAWS] - bent)
    block = 0
    while image + block < base:
        row, end, total = 0, sheet.ends[NORMAL], four(0.0)
        while row < end:
            entries = load4(cells, row + image + block)
            store(cells, row + base + block, entries)
            row, total = row + sheet.stride, add_size(total, entries)
        store(sizes, block, total)
        reach = load4(state.totals, REACH + block)
        store(state.totals, REACH + block, most(add_size(0.0, load4(cells, base + block)), reach))
        block += 4
    for k in range(state.states):
        if not cell(sizes, k) < 1e150:
            state.counters[FAULT] = k
            return False
        if state.formulas[k, IS_ANGLE]:
            cells[base + k] = wrapped(cell(cells, base + k))
    return True


@inlined
def update(state: State, block: Block, first: int, last: int) -> bool:
    for row in range(first, last):
        part, known, k = SENSORS + block.sensors[row], block.known[row], 0
        ledger, cells = state.gate.ledgers[block.sensors[row]], 0
        while k < state.parts[part, COUNT]:
            k, cells = k + 1, cells + (not math.isnan(known[k, 0]))
        is_gated = _arrive(ledger)
        if cells == 0 or _read(state, part, known, state.gate.limits[cells if is_gated else 0]):
            continue
        if state.counters[FAULT] != NONE:
            return False
        if is_gated:
            _reject(ledger)
        state.left_out[state.counters[LEFT_OUT]] = ~row if is_gated else row
        state.counters[LEFT_OUT] += 1
    return True


@inlined
def _read(state: State, part: int, known: Floats, limit: float) -> bool:
    """Condition on a row, one cell after another. If it is impossible or past the gate, nothing changes."""
    sheet, parts, formulas, image = state.sheet, state.parts, state.formulas, _apply(state, part, known)
    (cells, ends, stride), logs, product = sheet, state.totals[LOGS], state.totals[PRODUCT]
    count, noises, k = parts[part, COUNT], slopes(state, part, image, parts[part, DRAWS]), 0
    while k < count and not cell(state.matrices, noises + k) < NEGLIGIBLE:
        k += 1
    if k < count or limit < math.inf:
        move(sheet, 0, 1)
    for k in range(count):
        formula, column, value = parts[part, FIRST] + k, image + k, middle(known, k)
        if formulas[formula, IS_SHARED] or not math.isnan(value):
            add_noises(state, part, image, formulas[formula, FROM], formulas[formula, OWN])
        if math.isnan(value):
            continue
        gap = value - cell(cells, column)
        gap = wrapped(gap) if formulas[formula, IS_ANGLE] else gap
        size, floor, slack = gather_flat(sheet, column) if ends[FLAT] > stride else 0.0, NO_VARIANCE, 0.0
        if size == 0:
            if cell(state.matrices, noises + k) < NEGLIGIBLE:
                weights = state.matrices[parts[part, MATRIX] + k : noises : state.base - image][1:]
                floor, slack = _tolerances(
                    sheet, state.base, weights, state.matrices, state.totals[REACH:], abs(value)
                )
            size = gather(sheet, ends[FLAT], column, floor)
            if size:
                surprise = gap / size * (gap / size)
                logs, limit = logs - (surprise + _LOG_TAU) / 2, limit - surprise
        if not math.isfinite(size + gap):
            state.counters[FAULT] = formula
            return False
        if limit < 0 or (size == 0 and abs(gap) > slack):
            move(sheet, 1, 0)
            return False
        if size:
            settle(sheet, column, gap / size)
            product *= abs(size)
            if not 1e-100 < product < 1e100:
                logs, product = logs - math.log(product), 1.0
    state.totals[LOGS], state.totals[PRODUCT] = logs, product
    return True


@internal
def _tolerances(
    sheet: Sheet, base: int, weights: Floats, motion: Floats, largest: Floats, size: float
) -> tuple[float, float]:
    """For a reading with no noise of its own: the variance, and the error, that could be only rounding.

    `weights` are its slopes. A mean near zero may hold the rounding of the `largest` that it came from.
    """
    n, reach = len(largest), 0.0
    for i in range(len(weights)):
        row, total, history = sheet.ends[FLAT], 1.0, 0.0
        if i < n:
            total = abs(cell(sheet.cells, base + i))
            largest[i] = history = total if total > largest[i] else largest[i]
            while row < sheet.ends[NORMAL]:
                row, total = row + sheet.stride, total + abs(cell(sheet.cells, row + base + i))
            for j in range(n):
                history += abs(motion[(1 + j) * n + i]) * largest[j]
        size, reach = size + abs(weights[i]) * total, reach + abs(weights[i]) * history
    return (_ROUNDING * size) * (_ROUNDING * size) + NO_VARIANCE, _DRIFT * (size + reach)


@inlined
def report(state: State, out: Floats) -> bool:
    if len(state.records):
        record(state)
        return True
    return write(state, out)


@kernel
def forward(state: State, block: Block, out: Floats) -> int:
    return run_steps(predict, update, report, state, block, out)


@kernel
def forward_packed(space: Ints, kind: Any) -> bool:
    """False if anything went amiss."""
    state, block, out = unpack(space, kind)
    state.counters[FAULT], state.counters[LEFT_OUT] = NONE, 0
    return forward(state, block, out) == len(out) and state.counters[LEFT_OUT] == 0
