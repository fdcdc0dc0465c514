"""Branch and bound: for a region's extent, for one of its points, and for many."""

import itertools

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.solvers.paving.contact import touching
from uvar.solvers.paving.paved import hull_of, scale_of, widths_of
from uvar.solvers.paving.problem import DEFAULT_WORK, FEW
from uvar.solvers.paving.survey import Found, Survey
from uvar.solvers.paving.threads import runs

_TOLERANCE = 1e-7  # of an output's width
_OUTWARD = np.array([-1.0, 1.0])


def extent(survey: Survey) -> Floats:
    """The outputs' bounds, reversed if there is no point. The boxes that reach furthest are split first."""
    found, m, budget = survey.start(), survey.problem.outputs, 1.5 * DEFAULT_WORK
    pool = found[:0]
    # The hull of the points that we have, and of the boxes that we are done with.
    known = reached = result = hull_of(found.boxes[:0, :m])
    seen = hull_of(found.boxes[:0])
    for turn in itertools.count():
        final = found.stuck()
        reached = _hull(reached, hull_of(found.boxes[final, :m]))
        found = found[~final]
        if len(found) and turn % 3 == 0:
            rows, faces = _furthest(found, reached, 2)
            for run in runs(len(rows), 16):  # with many outputs, all at once could take minutes
                tips = found.tips[rows[run], faces[run] % found.tips.shape[1]]
                proved, points = survey.prove(found[rows[run]], tips)
                seen = _hull(seen, hull_of(points[proved, :, None].repeat(2, axis=2)))
                if survey.work > budget:
                    break
            known = seen[:m]
            reached = _hull(reached, known)
        pool = Found.of([pool, found])
        width = np.nan_to_num(widths_of(reached), posinf=0, neginf=0)
        slack = _TOLERANCE * width[:, None] + 2.0**-47 * np.abs(np.nan_to_num(reached)) + 2.0**-450
        goal = _hull(reached, known + slack * _OUTWARD)
        near = _beyond(pool.boxes, goal).sum(axis=1) == 0
        result = _hull(result, hull_of(pool.boxes[near, :m]))
        pool = pool[~near]
        if not len(pool) or survey.work > budget:
            break
        survey.scale = scale_of(_hull(seen, hull_of(pool.boxes)))
        survey.charge(150_000 + 100 * len(pool) * survey.problem.size)
        chosen = np.zeros(len(pool), dtype=bool)
        chosen[_furthest(pool, goal, max(survey.batch, len(pool) // (4 * m)))[0]] = True
        found, pool = survey.split(_clipped(pool[chosen], reached), goal), pool[~chosen]
    return _hull(_hull(result, reached), hull_of(pool.boxes[:, :m]))


def has_point(survey: Survey) -> bool | None:
    found, settled, problem = survey.start(), True, survey.problem
    # A fit to many rows needs as many splits as one to few, and each costs more.
    budget = DEFAULT_WORK * min(2, 0.25 + len(problem.conditions) / 400 * (problem.size <= FEW))
    for turn in itertools.count():
        if not len(found):
            break
        if found.inside.any():
            return True
        stuck = found.stuck()
        if turn % 2 == 0 or stuck.any():
            tried = found[:: 1 + len(found) // survey.batch]
            if survey.prove(tried, tried.amid())[0].any():
                return True
        if survey.work > budget:
            return None
        settled &= not stuck.any()
        if stuck.all():
            break
        found = survey.split(found[~stuck])
    return False if settled else None


def points_of(survey: Survey, n: int, rng: np.random.Generator) -> Floats:
    """Up to `n` points. Each island gives one, and the rest are spread by volume."""
    found, m = survey.start(), survey.problem.outputs
    kept = [found[:0]]
    while len(found) and sum(map(len, kept)) + len(found) < 3000 and survey.work < DEFAULT_WORK // 16:
        final = found.stuck()
        kept.append(found[final])
        survey.scale = scale_of(hull_of(Found.of([*kept, found]).boxes))
        found = survey.split(found[~final])
    found, points = Found.of([*kept, found]), np.empty((0, m))
    if not len(found):
        return points
    islands, middles = touching(found.boxes[:, :m]), found.amid()
    # An endless side is sampled near its start.
    boxes = np.where(
        np.isfinite(found.boxes),
        found.boxes,
        middles[..., None] + (1 + np.abs(middles[..., None])) * _OUTWARD,
    )
    sizes = np.log(widths_of(boxes[:, :m]) + 2.0**-500).sum(axis=1)
    weights = np.nan_to_num(np.exp(sizes - sizes.max())) * np.where(found.inside, 1, 0.5) + 1e-300
    unseen, work = np.ones(islands.max() + 1, dtype=bool), survey.work
    for _ in range(8 * n if survey.batch == 1 else 8):
        # One box from each island that has no point yet, best of all one that is inside.
        order = np.argsort(rng.random(len(found)) - found.inside)
        firsts = order[np.unique(islands[order], return_index=True)[1]][unseen][:n]
        count = 1 if survey.batch == 1 else 2 * max(0, n - len(points))
        rows = np.concatenate([firsts, rng.choice(len(found), count, p=weights / weights.sum())])
        share = rng.random((len(rows), survey.problem.size))
        lo, hi = boxes[rows, :, 0], boxes[rows, :, 1]
        proved, tried = survey.prove(found[rows], np.clip(lo * (1 - share) + hi * share, lo, hi))
        proved[proved] = survey.prover.is_close(tried[proved])
        unseen[islands[rows[proved]]] = False
        first = np.arange(len(rows)) < len(firsts)
        points = np.concatenate([tried[proved & first, :m], points, tried[proved & ~first, :m]])[:n]
        fruitless = survey.work - work > DEFAULT_WORK * (1 + len(points) / 8)
        if fruitless or (len(points) == n and (not unseen.any() or len(unseen) > n or survey.batch == 1)):
            break
    return points


def _hull(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.maximum(a * _OUTWARD, b * _OUTWARD) * _OUTWARD)


def _beyond(boxes: Floats, hull: Floats) -> Flags:
    """[box, face]: whether a box sticks out of the hull there."""
    return np.reshape(boxes[:, : len(hull)] * _OUTWARD > hull * _OUTWARD, (len(boxes), hull.size))


def _furthest(found: Found, hull: Floats, count: int) -> tuple[Ints, Ints]:
    """For each face, up to `count` boxes that stick out of it most. Returns the boxes and their faces."""
    reach = (found.boxes[:, : len(hull)] * _OUTWARD).reshape(len(found), -1)
    rows = np.argpartition(-reach, min(count, len(found)) - 1, axis=0)[:count]
    faces = np.broadcast_to(np.arange(hull.size), rows.shape)
    out = reach[rows, faces] > (hull * _OUTWARD).ravel()
    return rows[out], faces[out]


def _clipped(found: Found, hull: Floats) -> Found:
    """Of a box that sticks out of just one face, only that part matters."""
    beyond = _beyond(found.boxes, hull)
    rows, faces = np.nonzero(beyond & (beyond.sum(axis=1) == 1)[:, None])
    axes, sides = faces // 2, faces % 2
    found.boxes[rows, axes, 1 - sides] = np.clip(hull[axes, sides], *found.boxes[rows, axes].T)
    return found
