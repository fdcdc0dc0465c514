"""Polygons that hold a convex set in the plane. A window is [axis, lo or hi], like a box."""

import numpy as np

from uvar.compiled import Floats
from uvar.sets.base import Set
from uvar.sets.box import Box

HUGE = 1e290  # as good as endless: Matplotlib overflows near the largest floats
_TOLERANCE = 5e-4  # of a set's extent
_MAX_ROUNDS = 24


def corners(boxes: Floats) -> Floats:
    """[box, corner, axis], anticlockwise."""
    return np.stack([boxes[:, 0, [0, 1, 1, 0]], boxes[:, 1, [0, 0, 1, 1]]], axis=-1)


def ends_of(values: Set) -> Floats:
    box = values.bounds()
    return np.column_stack([box.lo.ravel(), box.hi.ravel()])


@np.errstate(all="ignore")
def outline(values: Set, window: Floats) -> Floats:
    """An outer polygon of a convex set in the plane, anticlockwise. Only an endless set needs the window."""
    if not (np.abs(ends := ends_of(values)) < HUGE).all():
        ends = ends_of(values := values & Box(*window.T))
    centre, units = ends.mean(axis=1), np.diff(ends)[:, 0]
    if (units < 0).any():
        return np.zeros((0, 2))
    if isinstance(values, Box) or not units.all():
        return np.asarray(corners(ends[None])[0])
    # Each side is a line of support. Where two meet, a third is tried between them, until no corner is loose.
    angles = np.arange(4) * np.pi / 2
    heights = ((ends - centre[:, None]) / units[:, None] * [-1, 1])[[0, 1, 0, 1], [1, 1, 0, 0]]
    polygon = (corners(ends[None])[0] - centre) / units
    for _ in range(_MAX_ROUNDS):
        turns = np.diff(angles, append=2 * np.pi)
        across = (np.roll(heights, -1) - heights * np.cos(turns)) / np.sin(turns)
        meets = (heights + 1j * across) * np.exp(1j * angles)
        sides = np.abs(meets - np.roll(meets, 1))
        slack = np.minimum(sides, np.roll(sides, -1)) * np.sin(turns)
        if not len(loose := np.flatnonzero(slack > _TOLERANCE)):
            break
        new = angles[loose] + turns[loose] / 2
        normals = np.column_stack([np.cos(new), np.sin(new)])
        directions = normals * (units.min() / units)
        rounding = 1e-15 * np.abs(directions) @ np.abs(centre)
        found = (values.support(directions) - directions @ centre + rounding) / units.min()
        found = np.minimum(found, (normals @ polygon.T).max(axis=1))
        if np.isneginf(found).any():
            return np.zeros((0, 2))
        for normal, height in zip(normals, found, strict=True):
            polygon = cut(polygon, normal, height + _TOLERANCE / 1e3)
        angles, heights = np.insert(angles, loose + 1, new), np.insert(heights, loose + 1, found)
    return np.asarray(centre + polygon * units)


def cut(polygon: Floats, normal: Floats, height: float) -> Floats:
    over = polygon @ normal - height
    following, next_over = np.roll(polygon, -1, axis=0), np.roll(over, -1)
    crossings = polygon + (following - polygon) * (over / (over - next_over))[:, None]
    kept = np.stack([polygon, crossings], axis=1)[np.column_stack([over <= 0, over * next_over < 0])]
    return kept if len(kept) else polygon  # a set as thin as its rounding keeps the looser outline


@np.errstate(all="ignore")
def cut_box(ends: Floats, normals: Floats, heights: Floats) -> Floats:
    """The corners of the part of a box where normals @ x <= heights, to within their own rounding."""
    origin, polygon = ends[:, 0], corners(ends[None] - ends[:, :1])[0]
    limits = heights - normals @ origin + np.abs(normals) @ (1e-14 * np.abs(ends).max(axis=1))
    for normal, limit in zip(normals[np.isfinite(limits)], limits[np.isfinite(limits)], strict=True):
        polygon = cut(polygon, normal, limit)
    return np.asarray(origin + polygon)


@np.errstate(all="ignore")
def circumscribed(normals: Floats, heights: Floats) -> Floats:
    """[polygon, corner, axis], where each line of support meets the next. The normals go once round."""
    (a, b), (c, d), following = normals.T, np.roll(normals, -1, axis=0).T, np.roll(heights, -1, axis=-1)
    meets = np.stack([heights * d - following * b, following * a - heights * c], axis=-1)
    return np.asarray(meets / (a * d - b * c)[:, None])


@np.errstate(all="ignore")
def pressed(polygon: Floats, box: Floats) -> Floats:
    """Moved into a box. A side first gets a corner where it crosses the box's, lest it cut inside."""
    sides = np.roll(polygon, -1, axis=0) - polygon
    crossings = ((box - polygon[..., None]) / sides[..., None]).reshape(-1, 4)
    shares = np.sort(np.c_[np.zeros(len(sides)), np.where(crossings > 0, crossings, 1)])
    return np.asarray(np.clip((polygon[:, None] + shares[..., None] * sides[:, None])[shares < 1], *box.T))
