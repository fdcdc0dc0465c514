"""A dense dual simplex method with long steps, for many bounded variables and few binding rows.

It starts at the corner of the box that the cost prefers, and one step may cross many edges of the box.
The tableau is kept only for the variables that a row holds away from their bounds. Its answers are hints.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from uvar.compiled import Floats, Ints, inlined, internal
from uvar.interval.rounding import MAX
from uvar.solvers import lanes
from uvar.solvers.lanes import WIDTH, fused, load, store
from uvar.tape.runner import aligned

COLUMNS, ROWS, BASIC = range(3)  # in `counts`
LO, HI, WEIGHT, VALUE, PRICE = range(5)  # in `items`
COST, PIVOT, AT, FLOOR, CEILING, ROOM, KEY, MOVE, FACTOR = range(9)  # in `slots`
_TOLERANCE = 1e-10  # on a violation times its weight


class Simplex(NamedTuple):
    """The items are the variables and then the rows. Slot j holds variable j, or else a binding row.

    Idle variables and rows make up each count to a multiple of WIDTH.
    """

    counts: Ints
    matrix: Floats  # [row, variable]
    transposed: Floats
    items: Floats
    slots: Floats
    holders: Ints  # the item in each slot
    basic: Ints  # the variables in no slot, and then working space
    tableau: Floats  # each of those in terms of the slots
    chosen: Ints  # the slots that a step moves
    patience: int  # the most steps of a climb

    @staticmethod
    def sized(rows: int, columns: int) -> "Simplex":
        shapes = (rows, columns), (columns, rows), (PRICE + 1, rows + columns), (FACTOR + 1, columns)
        holders, basic, chosen = np.zeros((3, columns), np.int64)
        matrix, transposed, items, slots = (aligned(*shape) for shape in shapes)
        counts, tableau, patience = np.zeros(3, np.int64), aligned(columns, columns), 2 * (rows + columns)
        return Simplex(counts, matrix, transposed, items, slots, holders, basic, tableau, chosen, patience)


@inlined
def add_lanes(total: Floats, factor: float, terms: Floats, count: int) -> None:
    for k in range(0, count, WIDTH):
        store(total, k, fused(factor, load(terms, k), load(total, k)))


@internal
def _add_rows(total: Floats, width: int, matrix: Floats, which: Ints, factors: Floats, count: int) -> None:
    """Add multiples of some rows of a matrix."""
    for k in range(0, width, WIDTH):
        part = load(total, k)
        for c in range(count):
            part = fused(factors[c], load(matrix[uint64(which[c])], k), part)
        store(total, k, part)


@internal
def start(lp: Simplex) -> None:
    """Go to the best corner of the box for the cost in `slots[COST]`."""
    items, slots, columns, rows = lp.items, lp.slots, lp.counts[COLUMNS], lp.counts[ROWS]
    lp.counts[BASIC] = 0
    for k in range(columns + rows):  # an item in a slot has no price, or underflow could give it a second one
        items[VALUE, k], items[PRICE, k] = 0.0, items[WEIGHT, k] if k >= columns else 0.0
    for j in range(columns):
        lo, hi, cost = items[LO, j], items[HI, j], slots[COST, j]
        at = hi if cost > 0 else lo if cost < 0 else 0.5 * lo + 0.5 * hi
        slots[FLOOR, j], slots[CEILING, j], slots[AT, j], items[VALUE, j], lp.holders[j] = lo, hi, at, at, j
        lp.chosen[j] = j
    _add_rows(items[VALUE, columns:], rows, lp.transposed, lp.chosen, slots[AT], columns)


@internal
def climb(lp: Simplex) -> tuple[int, float]:
    """Make `slots[COST]` the multipliers of the maximum, and return (-1, 0).

    Or return an item that cannot be brought back to its upper (1) or lower (-1) limit, as `slots[PIVOT]`
    shows. That item is ignored from then on, so the climb can go on if the proof fails.
    """
    items, columns = lp.items, lp.counts[COLUMNS]
    count = columns + lp.counts[ROWS]
    for _ in range(lp.patience):
        worst = lanes.spread(MAX)
        for k in range(0, count, WIDTH):
            value = load(items[VALUE], k)
            below = lanes.subtract(value, load(items[LO], k))
            above = lanes.subtract(load(items[HI], k), value)
            margin = lanes.multiply(lanes.least(below, above), load(items[PRICE], k))
            worst = lanes.least(lanes.placed(margin, k), worst)
        item = min(lanes.place_of_least(worst), count - 1)
        excess = max(items[LO, item] - items[VALUE, item], items[VALUE, item] - items[HI, item])
        if not excess * items[PRICE, item] > _TOLERANCE:
            break
        sign = 1.0 if items[VALUE, item] > items[HI, item] else -1.0
        limit = items[HI if sign > 0 else LO, item]
        _express(lp, item)
        slot, crossed = _cross(lp, sign, excess)
        if slot < 0:
            items[PRICE, item] = 0.0
            return item, sign
        _move(lp, crossed)
        _exchange(lp, item, slot, limit)
    return -1, 0.0


@inlined
def _express(lp: Simplex, item: int) -> None:
    """Write an item in terms of the slots."""
    columns, pivot = lp.counts[COLUMNS], lp.slots[PIVOT]
    source = lp.tableau[item] if item < columns else lp.matrix[item - columns]
    for s in range(0, columns, WIDTH):
        store(pivot, s, load(source, s))
    if item >= columns:
        for b in range(lp.counts[BASIC]):
            j = uint64(lp.basic[b])
            pivot[j], lp.slots[FACTOR, b] = 0.0, source[j]
        _add_rows(pivot, columns, lp.tableau, lp.basic, lp.slots[FACTOR], lp.counts[BASIC])


@inlined
def _cross(lp: Simplex, sign: float, excess: float) -> tuple[int, int]:
    """Move the cheapest slots to their other bounds, until one need go only part of the way."""
    slots, keys, columns = lp.slots, lp.slots[KEY], lp.counts[COLUMNS]
    for s in range(0, columns, WIDTH):
        slope = lanes.multiply(sign, load(slots[PIVOT], s))
        end = lanes.if_positive(slope, load(slots[FLOOR], s), load(slots[CEILING], s))
        room = lanes.multiply(lanes.subtract(load(slots[AT], s), end), slope)
        ratio = lanes.least(lanes.add_size(0.0, lanes.divide(load(slots[COST], s), slope)), MAX / 4)
        store(slots[ROOM], s, room)
        store(keys, s, lanes.placed(lanes.if_positive(room, ratio, MAX), s))
    slack = 1e-12 * excess
    for crossed in range(columns):
        cheapest = load(keys, 0)
        for s in range(WIDTH, columns, WIDTH):
            cheapest = lanes.least(load(keys, s), cheapest)
        s = lanes.place_of_least(cheapest)
        if not (s < columns and keys[s] < MAX / 2):
            break
        lp.chosen[crossed], keys[s] = s, MAX
        slots[MOVE, crossed] = -sign * min(slots[ROOM, s], excess) / slots[PIVOT, s]
        excess -= slots[ROOM, s]
        if excess <= slack:
            return s, crossed + 1
    return -1, 0


@inlined
def _move(lp: Simplex, crossed: int) -> None:
    slots, values, chosen, moved = lp.slots, lp.items[VALUE], lp.chosen, 0
    moves, factors, basic = slots[MOVE], slots[FACTOR], lp.counts[BASIC]
    for b in range(basic):
        row, move = lp.tableau[uint64(lp.basic[b])], 0.0
        for c in range(crossed):
            move += row[uint64(chosen[c])] * moves[c]
        factors[b] = move
        values[uint64(lp.basic[b])] += move
    for c in range(crossed):
        s, move = chosen[c], moves[c]
        slots[AT, s] = slots[CEILING if move > 0 else FLOOR, s]
        if lp.holders[s] == s:
            values[s] += move
            lp.basic[basic + moved], factors[basic + moved] = s, move
            moved += 1
    _add_rows(values[lp.counts[COLUMNS] :], lp.counts[ROWS], lp.transposed, lp.basic, factors, basic + moved)


@inlined
def _exchange(lp: Simplex, item: int, slot: int, limit: float) -> None:
    """Put the item in the slot, at its limit."""
    items, slots, tableau, columns = lp.items, lp.slots, lp.tableau, lp.counts[COLUMNS]
    pivot, count, leaving = slots[PIVOT], lp.counts[BASIC], lp.holders[slot]
    inverse = 1 / pivot[slot]
    if leaving == slot:
        for s in range(0, columns, WIDTH):
            store(tableau[slot], s, lanes.spread(0.0))
        tableau[slot, slot], lp.basic[count] = 1.0, slot
        count += 1
    for b in range(count + 1):
        row = tableau[lp.basic[b]] if b < count else slots[COST]
        factor = row[slot] * inverse
        if factor != 0:
            add_lanes(row, -factor, pivot, columns)
            row[slot] = factor
    items[PRICE, leaving], items[PRICE, item] = items[WEIGHT, leaving], 0.0
    if item < columns:  # a variable goes back to its own slot, and the row that was there takes this one
        for b in range(count + 1):
            row = tableau[lp.basic[b]] if b < count else slots[COST]
            row[slot], row[item] = row[item], row[slot]
        count -= 1
        for b in range(count):
            lp.basic[b] = lp.basic[count] if lp.basic[b] == item else lp.basic[b]
        for k in range(AT, CEILING + 1):
            slots[k, slot] = slots[k, item]
        lp.holders[slot], slot = lp.holders[item], item
    slots[AT, slot], slots[FLOOR, slot], slots[CEILING, slot] = limit, items[LO, item], items[HI, item]
    lp.holders[slot], lp.counts[BASIC] = item, count
