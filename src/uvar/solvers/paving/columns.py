"""Cover a plane with columns: a grid on all axes but one, and above each cell one box, just tall enough.

For a given count of boxes, that leaves least in doubt. All should have one volume, and each side of a cell
should add as much to the height.
"""

import numpy as np

from uvar.compiled import Floats, Ints, inlined, internal
from uvar.interval.rounding import EPS, INF, TINY, least, most
from uvar.solvers.paving.forms import MAY, MUST, Leaves, States, line, span
from uvar.solvers.paving.peeling import Space, Yield
from uvar.solvers.paving.shares import share_inside
from uvar.solvers.paving.splitting import heaviest

UNFIT, FULL, BUILT = range(3)
_TILT, _STEP, _COUNT, _PLACE = range(4)  # in a grid, for each axis


@inlined
def build(
    leaves: Leaves,
    box: Floats,
    doubted: Ints,
    states: States,
    forms: Floats,
    resolution: Floats,
    grain: float,
    space: Space,
    found: Yield,
) -> int:
    """Finish a box in which just one leaf, a needed one, is in doubt."""
    at, slopes, axes = line(leaves, doubted[0], forms)
    grid, (tall, weight, whole) = space.grid, heaviest(box, slopes, axes)
    reach = span(box, slopes, axes)
    side = int(forms[at + MUST] <= reach[0])
    thin = not (side or reach[1] <= forms[at + MUST + 1])  # both limits are in doubt
    if not 3 * weight > whole:
        return UNFIT  # the plane only cuts off a corner
    # Scale the leaf to turn * x[tall] + tilts . x, so that it must hold up to `low`, and fails past `high`.
    # A thin one fails before `low` too.
    for axis in range(len(box)):
        grid[axis, _TILT] = grid[axis, _PLACE] = 0.0
    for k in range(len(slopes)):
        grid[axes[k], _TILT] = slopes[k]
    unit = (2.0 * side - 1) / abs(grid[tall, _TILT])
    up, grid[tall, _TILT] = int(unit * grid[tall, _TILT] > 0), 0.0
    low, high = unit * forms[at + (MAY + 1 if thin else MUST + side)], unit * forms[at + MAY + side]
    if thin and not high - low < 0.5 * grain * resolution[tall]:
        return UNFIT  # it may have room for inner boxes
    size = abs(low) + abs(high)
    for axis in range(len(box)):
        grid[axis, _TILT] *= unit
        size += (abs(grid[axis, _TILT]) + TINY) * most(-box[axis, 0], box[axis, 1])
    error = (len(box) + 4) * EPS * size + TINY if abs(unit) > TINY else INF
    low, high = low - error, high + error
    cells = _grid(box, tall, high - low, resolution, grain, grid)
    inner, boundary = found.filled[0], found.filled[1]
    if not cells or inner + cells >= len(found.inner) or boundary + cells >= len(found.boundary):
        return FULL if cells else UNFIT

    turn = 2.0 * up - 1
    floor, roof = turn * box[tall, 1 - up], turn * box[tall, up]
    for _ in range(int(cells)):
        cell, slab = found.boundary[boundary], found.inner[inner]
        bottom, top, rise, carry = low, high, 0.0, 1.0
        for axis in range(len(box)):
            start, end = box[axis, 0], box[axis, 1]
            tilt, step, place = grid[axis, _TILT], grid[axis, _STEP], grid[axis, _PLACE]
            last = place + 1 == grid[axis, _COUNT]
            lo, hi = least(start + place * step, end), end if last else least(start + (place + 1) * step, end)
            cell[axis, 0], cell[axis, 1], slab[axis, 0], slab[axis, 1] = lo, hi, lo, hi
            bottom, top = bottom - most(tilt * lo, tilt * hi), top - least(tilt * lo, tilt * hi)
            rise += abs(tilt) * (hi - lo)
            grid[axis, _PLACE], carry = (place - carry * place, carry) if last else (place + carry, 0.0)
        cell[tall, 1 - up] = slab[tall, up] = turn * least(most(bottom, floor), roof)
        cell[tall, up] = turn * least(top, roof)
        inner += bottom > floor and not thin
        if bottom < roof and top >= floor:
            half = rise / (top - bottom) * (0.5 - 64 * EPS)  # of the rise is inside, and half is outside
            shares = half, 1 + EPS - half
            if thin or bottom < floor or top > roof:
                shares = share_inside(leaves, cell, doubted, states, forms, space.scratch)
            found.shares[boundary, 0], found.shares[boundary, 1] = shares
            boundary += 1
    found.filled[0], found.filled[1] = inner, boundary
    return BUILT


@internal
def _grid(box: Floats, tall: int, blur: float, resolution: Floats, grain: float, grid: Floats) -> float:
    """Choose how many cells to have along each axis. Returns their total, or 0 if columns will not do."""
    for axis in range(len(box)):
        lo, hi = box[axis, 0], box[axis, 1]
        longest = resolution[axis] - 8 * EPS * most(-lo, hi)
        if not longest > 0.5 * resolution[axis]:
            return 0.0
        grid[axis, _COUNT] = 1.0 if axis == tall else np.floor((hi - lo) / longest) + 1
    while blur < 0.4 * resolution[tall]:
        cells, base, rise, worst, greatest = 1.0, 1.0, 0.0, tall, 0.0
        for axis in range(len(box)):
            step = grid[axis, _STEP] = (box[axis, 1] - box[axis, 0]) / grid[axis, _COUNT]
            here = abs(grid[axis, _TILT]) * step
            cells, rise = cells * grid[axis, _COUNT], rise + here
            base *= 1.0 if axis == tall else step / resolution[axis]
            if here > greatest:
                worst, greatest = axis, here
        volume = base * (rise + blur) / resolution[tall]
        # The blur is more than rounding could add to a height.
        if rise + 2 * blur < 0.999 * resolution[tall] and (volume < 1.2 * grain or rise < blur):
            return cells
        if volume < 0.3 * grain:
            break  # with many axes, such low columns would be too many
        grid[worst, _COUNT] += 1 + np.floor(grid[worst, _COUNT] / 16)
    return 0.0
