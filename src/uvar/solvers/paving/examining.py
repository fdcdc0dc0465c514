"""Run the machine on the leaves that boxes have not yet decided, and record their forms.

Leaves that differ only in their variables and constants share a template. A column of the machine is one
group of leaves over one box, so a single box with many leaves fills vector registers as many boxes do.
"""

import math
from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints, inlined, internal, kernel
from uvar.interval.arithmetic import add, div, sub
from uvar.interval.circular import TURN, turned
from uvar.interval.rounding import ENTIRE, INF, Interval, centre, down, is_empty, meet, or_entire, up
from uvar.solvers.paving.forms import (
    CONTINUOUS,
    FALSE,
    MAY,
    MUST,
    NEEDED,
    OFFSET,
    OPEN,
    TRUE,
    Leaves,
    States,
    cut,
    line,
    span,
)
from uvar.tape.machine import Machine, backward, forward, get, put

_POOR = 0.25  # a form whose offset is this wide beside its linear part gets help from `backward`


class Groups(NamedTuple):
    """A template's inputs are its variables, its constants, and each leaf's limits and whether they apply."""

    templates: Ints  # [template, (forms' first line, contractor's, end, leaves, constants, start of results)]
    results: Ints  # for each leaf of a template, rows: value, offset, defined, continuous and the slopes
    table: Ints  # [group, (template, first leaf, first constant)], sorted by template
    constants: Floats


class Batch(NamedTuple):
    boxes: Floats
    states: States
    verdicts: States
    forms: Floats


class Bench(NamedTuple):
    """One thread's working space."""

    machine: Machine
    inputs: Floats
    pairs: Ints  # [column, (group, box)]
    known: Floats


@kernel
def examine(
    leaves: Leaves,
    groups: Groups,
    bench: Bench,
    batch: Batch,
    first: int,
    last: int,
    boxes: int,
    narrowing: bool,
) -> int:
    """Update some groups over the first few boxes, which may be narrowed too. Returns the work done."""
    table, pairs, states, verdicts = groups.table, bench.pairs, batch.states, batch.verdicts
    count = work = 0
    for g in range(first, last):
        template, leaf = table[g, 0], table[g, 1]
        size = groups.templates[template, 3]
        final = g + 1 == last or table[g + 1, 0] != template
        for b in range(boxes):
            wanted = states[b, leaf] >= OPEN
            for k in range(1, size):
                wanted |= states[b, leaf + k] >= OPEN
            pairs[count, 0], pairs[count, 1] = g, b
            count += wanted & (verdicts[b] != FALSE)
            if count == len(pairs) or (final and count and b + 1 == boxes):
                work += _run(leaves, groups, bench, batch, count, narrowing)
                count = 0
    return work


@internal
def _run(leaves: Leaves, groups: Groups, bench: Bench, batch: Batch, count: int, narrowing: bool) -> int:
    machine, inputs, pairs, known = bench
    template = groups.templates[groups.table[pairs[0, 0], 0]]
    size, width = template[3], leaves.places[groups.table[pairs[0, 0], 1], 2]
    _gather(leaves, groups, bench, batch, count)
    forward(machine, template[0], template[1], inputs, known, count)
    poor = 0
    for j in range(count):
        g, b, helped = pairs[j, 0], pairs[j, 1], False
        for k in range(size):
            leaf = groups.table[g, 1] + k
            if batch.states[b, leaf] >= OPEN:
                rows = groups.results[template[5] + k * (4 + width) :]
                helped |= _record(leaves, leaf, batch, b, machine.values, rows, j, narrowing)
        pairs[poor, 0], pairs[poor, 1] = g, b
        poor += helped
    work = (count + 12) * (template[1] - template[0] + size * (30 + 8 * width))
    if not poor:
        return int(work)

    _gather(leaves, groups, bench, batch, poor)
    for j in range(poor):
        for k in range(size):
            # A contradiction among several leaves says nothing unless all of them are needed.
            leaf = groups.table[pairs[j, 0], 1] + k
            active = size == 1 or batch.states[pairs[j, 1], leaf] == NEEDED
            limits = (leaves.limits[leaf, 0], leaves.limits[leaf, 3]) if active else ENTIRE
            put(inputs, width + template[4] + 2 * k, j, limits)
            put(inputs, width + template[4] + 2 * k + 1, j, (1.0 * active, 1.0 * active))
    forward(machine, template[1], template[2], inputs, known, poor)
    backward(machine, template[1], template[2], inputs, known, poor)
    for j in range(poor):
        leaf, b = groups.table[pairs[j, 0], 1], pairs[j, 1]
        empty = math.isnan(inputs[0, 0, j])
        if size > 1 or batch.states[b, leaf] == NEEDED:
            for k in range(width):
                axis = leaves.axes[leaves.places[leaf, 1] + k]
                lo, hi = meet(get(inputs, k, j), (batch.boxes[b, axis, 0], batch.boxes[b, axis, 1]))
                empty |= not lo <= hi
                if empty:
                    batch.verdicts[b] = FALSE
                else:
                    batch.boxes[b, axis, 0], batch.boxes[b, axis, 1] = lo, hi
        elif empty:
            batch.states[b, leaf] = FALSE
    return int(work + 15 * poor * (template[2] - template[1]))


@internal
def _gather(leaves: Leaves, groups: Groups, bench: Bench, batch: Batch, count: int) -> None:
    table, pairs, inputs = groups.table, bench.pairs, bench.inputs
    width, constants = leaves.places[table[pairs[0, 0], 1], 2], groups.templates[table[pairs[0, 0], 0], 4]
    for j in range(count):
        g, box = pairs[j, 0], batch.boxes[pairs[j, 1]]
        axes, numbers = leaves.axes[leaves.places[table[g, 1], 1] :], groups.constants[table[g, 2] :]
        for k in range(width):
            put(inputs, k, j, (box[axes[k], 0], box[axes[k], 1]))
        for k in range(constants):
            put(inputs[width:], k, j, (numbers[k, 0], numbers[k, 1]))


@inlined
def _record(
    leaves: Leaves, leaf: int, batch: Batch, b: int, values: Floats, rows: Ints, j: int, narrowing: bool
) -> bool:
    """Store a leaf's form and state from column `j`. True if `backward` might do better."""
    box, forms, limits = batch.boxes[b], batch.forms[b], leaves.limits[leaf]
    at, slopes, axes = line(leaves, leaf, forms)
    for k in range(len(slopes)):
        slopes[k] = values[rows[4 + k], 0, j]
    offset, reach = get(values, rows[1], j), span(box, slopes, axes)
    value = meet(get(values, rows[0], j), add(reach, offset))
    if leaves.angles[leaf]:
        value, offset = _unwound(value, offset, limits)
    defined, above, below = values[rows[2], 0, j] > 0, value[0] >= limits[1], value[1] <= limits[2]
    may = or_entire(sub((limits[0], limits[3]), offset))
    forms[at + OFFSET], forms[at + OFFSET + 1] = offset
    forms[at + MAY], forms[at + MAY + 1] = may
    forms[at + MUST] = INF if not defined else -INF if above else up(limits[1] - offset[0])
    forms[at + MUST + 1] = -INF if not defined else INF if below else down(limits[2] - offset[1])
    forms[at + CONTINUOUS] = defined and values[rows[3], 0, j] > 0

    state = batch.states[b, leaf]
    if is_empty(meet(value, (limits[0], limits[3]))):
        batch.states[b, leaf] = FALSE
        if state == NEEDED:
            batch.verdicts[b] = FALSE
    elif defined and above and below:
        batch.states[b, leaf] = TRUE
    elif narrowing:
        if state == NEEDED and not cut(box, slopes, axes, reach, may):
            batch.verdicts[b] = FALSE
        return len(slopes) > 0 and not offset[1] - offset[0] < _POOR * (reach[1] - reach[0]) < INF
    return False


@internal
def _unwound(value: Interval, offset: Interval, limits: Floats) -> tuple[Interval, Interval]:
    """An angle and its form's offset, less the whole turns that bring it nearest to its limits."""
    outer = limits[0], limits[3]
    if down(limits[2] - limits[1]) >= TURN[1] and not is_empty(value):
        return (limits[1], limits[2]), ENTIRE
    turns = div(sub(value, outer), TURN)
    first, last = np.ceil(turns[0]), np.floor(turns[1])
    if first < last:
        return ENTIRE, ENTIRE
    nearest = first if first == last else np.rint(centre(turns))
    return turned(value, -nearest), turned(offset, -nearest)
