"""Predict, update and report, over all cells at once."""

import math

from uvar.compiled import Flags, Floats, Ints, inlined, internal
from uvar.interval.arithmetic import add, sub
from uvar.interval.circular import arc, meet_angle
from uvar.interval.rounding import EPS, INF, TINY, centre, is_empty, least, magnitude, meet, most
from uvar.solvers import frames, polygons, rings
from uvar.solvers.frames import Matrix
from uvar.solvers.gaps import cover
from uvar.solvers.polygons import QUARTER, SIDES
from uvar.tape.machine import get, put
from uvar.tracking.boxes import width, write
from uvar.tracking.cells.islands import extent
from uvar.tracking.cells.state import (
    BEND,
    COUNT,
    IS_IDENTITY,
    MAP,
    OTHERS,
    RING,
    SPAN,
    SWEEPS,
    TURN,
    Store,
    boxes_from_polygons,
    is_dead,
    kill,
    reach,
)
from uvar.tracking.cells.turns import turn
from uvar.tracking.loop import ESTIMATE, HI, LO
from uvar.tracking.program import VALUE


@inlined
def _slopes(values: Floats, entry: Ints, at: int, cell: int) -> tuple[float, float]:
    return values[entry[at], 0, cell], values[entry[at + 1], 0, cell]


@inlined
def _matrix(values: Floats, entry: Ints, cell: int) -> Matrix:
    return _slopes(values, entry, 2, cell) + _slopes(values, entry, 4, cell)


@internal
def _copy_row(values: Floats, row: int, target: Floats, to: int, count: int) -> None:
    for cell in range(count):
        put(target, to, cell, get(values, row, cell))


@internal
def bound_quantities(store: Store, values: Floats, entries: Ints, target: Floats, shift: int) -> None:
    """Leave in `target` each cell's bounds from the VALUE and SPAN entries, less `shift` rows."""
    for entry in entries:
        if entry[0] == VALUE:
            _copy_row(values, entry[2], target, entry[1] - shift, store.tally[COUNT])
        elif entry[0] == SPAN:
            plane, frame = entry[2], frames.load(store.frames[entry[2]])
            for cell in range(store.tally[COUNT]):
                sizes, h = reach(store.boxes[0], store.planes, plane, cell), store.polygons[0, cell, plane]
                span = frames.span(h, frame, _slopes(values, entry, 3, cell), sizes)
                value = add(span, get(values, entry[5], cell))
                if not is_empty(value):
                    put(target, entry[1] - shift, cell, meet(get(target, entry[1] - shift, cell), value))


@inlined
def _next_frame(store: Store, values: Floats, entry: Ints) -> Matrix:
    """A frame that moves with the first island, so that a linear motion loses nothing."""
    plane, outline, island, middle = entry[1], store.work[0], -1, 0
    for cell in range(store.tally[COUNT]):
        h = store.polygons[0, cell, plane]
        if polygons.size(h) < INF and (island < 0 or store.islands[cell] == island):
            for k in range(0, SIDES, QUARTER // 2):
                outline[k] = h[k] if island < 0 else most(h[k], outline[k])
            island, middle = (
                store.islands[cell],
                cell if island < 0 or 2 * cell <= store.tally[COUNT] else middle,
            )
    if island < 0:
        return frames.matrix(store.frames[plane], 0)
    m = frames.rounded(store.frames[plane], outline, 0.002 if entry[IS_IDENTITY] else 0.5)
    moved = m if entry[IS_IDENTITY] else frames.product(m, frames.inverse(_matrix(values, entry, middle)))
    return moved if frames.is_usable(moved) else m


@inlined
def _swept(values: Floats, sweeps: Ints, frame: frames.Frame, cell: int) -> polygons.Shape:
    total = frames.no_segments()
    for sweep in sweeps:
        total = frames.gather(
            total,
            frame,
            get(values, sweep[2], cell),
            get(values, sweep[3], cell),
            get(values, sweep[4], cell),
        )
    return frames.finished(total, frame, len(sweeps))


@internal
def _move_plane(store: Store, values: Floats, entry: Ints, sweeps: Ints) -> None:
    plane, count = entry[1], store.tally[COUNT]
    frame, m = frames.load(store.frames[plane]), _next_frame(store, values, entry)
    if not entry[IS_IDENTITY] or m != frame[:4]:
        for cell in range(count):
            a, sizes = _matrix(values, entry, cell), reach(store.boxes[0], store.planes, plane, cell)
            frames.carry(store.polygons[0, cell, plane], frame, m, a, sizes, store.work)
        frames.set_frame(store.frames[plane], m)
        frame = frames.load(store.frames[plane])
    first, second = sweeps[: entry[SWEEPS]], sweeps[entry[SWEEPS] :][: entry[OTHERS]]
    for cell in range(count if len(first) else 0):
        added = _swept(values, first, frame, cell)
        if len(second):
            added = polygons.either(added, _swept(values, second, frame, cell))
        polygons.add_shape(store.polygons[0, cell, plane], added)


@internal
def move(store: Store, values: Floats, entries: Ints, table: Floats) -> None:
    """Apply the motion's entries."""
    boxes, moved, count = store.boxes[0], store.boxes[1], store.tally[COUNT]
    bound_quantities(store, values, entries, moved, 0)
    for k, entry in enumerate(entries):
        if entry[0] == MAP:
            _move_plane(store, values, entry, entries[k + 1 :])
        elif entry[0] == TURN:
            turn(store, values, entry, entries[k + 1 : k + 1 + entry[5]], table)
    for entry in entries:
        if entry[0] == VALUE:
            _copy_row(moved, entry[1], boxes, entry[1], count)
    for entry in entries:
        if entry[0] == VALUE:
            axis = entry[1]
            for cell in range(count):
                if is_empty(get(moved, axis, cell)):
                    kill(boxes, cell)


@internal
def cut(store: Store, values: Floats, entries: Ints, known: Floats) -> float:
    """Apply the entries of a sensor's row, and return how bent its readings are across the cells."""
    boxes, count, bend, changed = store.boxes[0], store.tally[COUNT], 0.0, 0
    for k, entry in enumerate(entries):
        if entry[0] == BEND:
            total, living = 0.0, 0
            for cell in range(count):
                share = 0.5 * values[entry[2], 1, cell] / values[entry[3], 1, cell]
                if not is_dead(boxes, cell) and values[entry[3], 1, cell] > 1e-100:
                    total, living = total + least(share, 1.0), living + 1
            bend = bend if math.isnan(known[entry[1], 0]) else most(total / living, bend)
            continue
        plane, frame, is_ring = entry[1], frames.load(store.frames[entry[1]]), entry[0] == RING
        (i, j), m, n, row = store.planes[plane], entry[2], entry[3], entry[8 if is_ring else 4]
        for cell in range(count):
            limits = get(values, row, cell)
            if is_dead(boxes, cell) or is_empty(limits):
                continue
            h, a, b = store.polygons[0, cell, plane], get(values, m, cell), get(values, n, cell)
            sizes = magnitude(get(boxes, i, cell)), magnitude(get(boxes, j, cell))
            if is_ring:
                u, error_u = frames.local(frame, (a[0], b[0]), sizes)
                v, error_v = frames.local(frame, _slopes(values, entry, 5, cell), sizes)
                du = add(get(values, entry[4], cell), (-error_u, error_u))
                dv = add(get(values, entry[7], cell), (-error_v, error_v))
                result = rings.cut_ring(h, u, du, v, dv, limits, store.work)
            else:
                slopes = 0.5 * (a[0] + a[1]), 0.5 * (b[0] + b[1])
                doubt = magnitude(sub(a, (slopes[0], slopes[0]))) * sizes[0]
                doubt += magnitude(sub(b, (slopes[1], slopes[1]))) * sizes[1]
                doubt = doubt * (1 + 4 * EPS) + TINY
                result = frames.confine(h, frame, slopes, add(limits, (-doubt, doubt)), sizes)
            changed |= result
            if result < 0:
                kill(boxes, cell)
        if changed and (k + 1 == len(entries) or entries[k + 1, 0] == BEND or entries[k + 1, 1] != plane):
            boxes_from_polygons(store, plane)
            changed = 0
    return bend


@internal
def tighten(
    out: Floats, quantity: int, is_angle: bool, values: Floats, row: int, count: int, work: Floats
) -> bool:
    """Narrow a reported quantity to its hull over the cells. False if nothing is left of it."""
    old, new = (out[quantity, LO], out[quantity, HI]), cover(values, row, count, is_angle, work)
    new = meet_angle(new, old) if is_angle else meet(new, old)
    if is_empty(new):
        return False
    new = arc(new) if is_angle else new
    write(out, quantity, new if width(new) <= width(old) else old)
    return True


@internal
def settle_estimate(store: Store, angles: Flags, out: Floats) -> None:
    """The middle of the bounds may lie between two islands. Move it to the middle of the nearest one."""
    boxes, count = store.boxes[0], store.tally[COUNT]
    nearest, best, several = 0, INF, False
    for cell in range(count):
        several |= store.islands[cell] != store.islands[0]
    for cell in range(count if several else 0):
        distance = 0.0
        for axis in range(len(boxes)):
            away = 0.5 * (boxes[axis, 0, cell] + boxes[axis, 1, cell]) - out[axis, ESTIMATE]
            away = 2 * math.sin(0.5 * away) if angles[axis] else away
            distance += least(abs(away) / (out[axis, HI] - out[axis, LO] + 1e-300), 1.0) ** 2
        nearest, best = (cell, distance) if distance < best else (nearest, best)
    for axis in range(len(boxes) if several else 0):
        bounds, own = (out[axis, LO], out[axis, HI]), extent(store, axis, store.islands[nearest])
        own = meet_angle(bounds, own) if angles[axis] else meet(bounds, own)
        out[axis, ESTIMATE] = out[axis, ESTIMATE] if is_empty(own) else centre(own)
