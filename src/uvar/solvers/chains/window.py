"""The linear program over some stages of a chain.

The solver sees each stage as a map of the first one and the noises since, in plain floating point. So only
its multipliers are used, in `certificates.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints, inlined, internal
from uvar.interval.rounding import INF, TINY, centre, least, most
from uvar.solvers.chains.rows import (
    FAR,
    Chain,
    dot,
    is_present,
    reach,
    widened,
)
from uvar.solvers.chains.simplex import (
    COLUMNS,
    HI,
    LO,
    ROWS,
    WEIGHT,
    Simplex,
    add_lanes,
)
from uvar.solvers.lanes import WIDTH
from uvar.tape.runner import aligned

FIRST, FOCUS, LAST, TERMS, STARRED = range(5)  # in `marks`
FIXED, CUT = -1, -2  # for a noise too narrow to be a variable; for a motion that says nothing
_ONE = 0  # the variable that is fixed at 1
_ROUGH = 2.0**-45  # about what a stage's rounding adds to a value, as a share of its size
_BLUR = 1e-4  # this share of a size counts as width, so that rounding stays under the solver's tolerance
_THINNEST = 1e-6  # of a summary's slabs, over the box. About a flat set, thinner ones are all but parallel
_FADE = 1.7  # violations count less by e to this power at the window's far end, which saves many steps


class Window(NamedTuple):
    lp: Simplex
    marks: Ints
    maps: Floats  # [stage, variable, the program's variable]
    drifts: Floats  # [stage, variable, lo or hi]: the widened limits of the motion
    noises: Ints  # [stage, variable]: the program's variable for that drift, or FIXED or CUT
    normals: Floats  # [row, variable]
    limits: Floats  # [row, lo or hi]
    stages: Ints  # of each row
    sums: Floats  # [stage, variable]: what a certificate has left of the cost
    fades: Floats  # of each stage
    mean: Floats  # the sum of the maximisers so far

    @staticmethod
    def sized(stages: int, n: int, rows: int) -> "Window":
        columns, rows = (1 + n * stages + WIDTH) & -WIDTH, (rows + WIDTH) & -WIDTH
        return Window(
            Simplex.sized(rows, columns),
            np.zeros(STARRED + 1, np.int64),
            aligned(stages, n, columns),
            np.zeros((stages, n, 2)),
            np.zeros((stages, n), np.int64),
            np.zeros((rows, n)),
            np.zeros((rows, 2)),
            np.zeros(rows, np.int64),
            np.zeros((stages, n)),
            np.zeros(stages),
            np.zeros(columns),
        )


@internal
def build(w: Window, chain: Chain, behind: Floats, ahead: Floats) -> None:
    """Set up the program for the marked stages, with more rows on the first and on the last."""
    lp, first, stages, n = w.lp, w.marks[FIRST], w.marks[LAST] + 1 - w.marks[FIRST], chain.boxes.shape[1]
    columns, room, focus = 1, (n * stages + WIDTH) & -WIDTH, w.marks[FOCUS] - first
    rate = _FADE / max(focus, stages - 1 - focus, 1)
    w.marks[TERMS] = 1 + chain.rows.shape[1] + len(behind) + len(ahead)
    _limit(lp, _ONE, 1.0, 1.0, 0.0)
    for j in range(stages):
        box, w.fades[j] = chain.boxes[first + j], math.exp(-rate * abs(j - focus))
        for i in range(n):
            row, line, (lo, hi, size) = chain.rows[first + j, i], w.maps[j, i], (-INF, INF, 0.0)
            for s in range(room):
                line[s] = 0.0
            if j:
                lo, hi, size = _drift(w, row, chain.boxes[first + j - 1], box[i, 0], box[i, 1])
            w.drifts[j, i, 0], w.drifts[j, i, 1], w.noises[j, i] = lo, hi, columns
            if hi - lo < INF:
                for k in range(n):
                    if row[k] != 0:
                        add_lanes(line, row[k], w.maps[j - 1, k], columns)
            else:
                lo, hi = (box[i, 0], box[i, 1]) if reach(box, i) < INF else (0.0, 0.0)
                w.noises[j, i], size = CUT, 0.0
            size += most(-lo, hi)
            if w.noises[j, i] != CUT and hi - lo < _ROUGH * size:
                w.noises[j, i] = FIXED
                line[_ONE] += centre((lo, hi))
            else:
                line[columns] = 1.0
                _limit(lp, columns, lo, hi, w.fades[j] / (hi - lo + _BLUR * size + TINY))
                columns += 1
    while columns % WIDTH:
        _limit(lp, columns, 0.0, 0.0, 0.0)
        columns += 1
    lp.counts[COLUMNS], lp.counts[ROWS] = columns, 0
    for s in range(columns):
        w.mean[s] = 0.0
    for j in range(-1, stages + 1):
        at = min(max(j, 0), stages - 1)
        rows = behind if j < 0 else ahead if j == stages else chain.rows[first + j, n:]
        for r in range(len(rows)):
            if is_present(rows[r]):
                _add_row(w, rows[r], chain.boxes[first + at], at, 0.0 if j == at else _THINNEST)
    while lp.counts[ROWS] % WIDTH:
        _limit(lp, columns + lp.counts[ROWS], 0.0, 0.0, 0.0)
        lp.counts[ROWS] += 1


@inlined
def _limits(w: Window, row: Floats, box: Floats) -> tuple[float, float, float]:
    lo, hi, size = widened(row, box, w.marks[TERMS])
    if w.marks[STARRED]:  # the limits as they would be with 0 between them
        slack = most(row[-2] - lo, most(hi - row[-1], 0.0)) * 2
        return least(lo, -slack), most(hi, slack), size
    return lo, hi, size


@inlined
def _drift(w: Window, row: Floats, before: Floats, lo: float, hi: float) -> tuple[float, float, float]:
    """A huge noise is cut down to what the two boxes allow, or its size would drown the rest."""
    least_drift, most_drift, size = _limits(w, row, before)
    if most_drift - least_drift > 1e3 * (size + most(-lo, hi)):
        far = 2 * (size + most(-lo, hi)) + TINY
        return most(least_drift, -far), least(most_drift, far), size
    return least_drift, most_drift, size


@inlined
def _limit(lp: Simplex, item: int, lo: float, hi: float, weight: float) -> None:
    lp.items[LO, item], lp.items[HI, item], lp.items[WEIGHT, item] = lo, hi, weight


@inlined
def _add_row(w: Window, row: Floats, box: Floats, stage: int, thinnest: float) -> None:
    lp, n, (lo, hi, size) = w.lp, len(box), _limits(w, row, box)
    if lo == -INF and hi == INF:
        return
    columns, r = lp.counts[COLUMNS], lp.counts[ROWS]
    line, width = lp.matrix[r], 0.0
    for s in range(columns):
        line[s] = 0.0
    for i in range(n):
        w.normals[r, i] = row[i]
        if row[i] != 0:
            add_lanes(line, row[i], w.maps[stage, i], columns)
            width += abs(row[i]) * (box[i, 1] - box[i, 0])
    for s in range(columns):
        lp.transposed[s, r] = line[s]
    w.limits[r, 0], w.limits[r, 1], w.stages[r], lp.counts[ROWS] = lo, hi, stage, r + 1
    rough = (stage + 2) * _ROUGH * size  # or the solver would not see what a huge multiplier costs
    rough = most(thinnest * width - (hi - lo), rough)
    weight = w.fades[stage] / ((hi - lo if hi - lo < INF else width) + _BLUR * size + TINY)
    _limit(lp, columns + r, most(lo - rough, -FAR), least(hi + rough, FAR), weight)


@internal
def find_centres(w: Window, chain: Chain) -> None:
    """The mean of the maximisers since `build`, at each stage."""
    for j in range(w.marks[LAST] + 1 - w.marks[FIRST] if w.mean[_ONE] else 0):
        for i in range(chain.boxes.shape[1]):
            total = dot(w.maps[j, i], w.mean, w.lp.counts[COLUMNS])
            chain.centres[w.marks[FIRST] + j, i] = total / w.mean[_ONE]
