"""Compare answers with feasible points, and count.

One check is one distinct point against one answer that could have left it out. It is sharp if the point is so
near the answer's edge that it must be next to the true boundary too.
"""

import itertools
from collections import Counter, defaultdict
from decimal import Decimal

import numpy as np

import uvar as uv
from hunts.exact import above, area, below, decimals, floats, hull, pick, turned

WHOLE = ("contains", "cells", "pave", "components")  # the questions that test a set, and not a hull of it
_ROUNDING = 2.0**-48  # of this file's own floats


def is_sharp(gaps, widths, sizes):
    return gaps <= 1e-6 * np.where(widths < np.inf, widths, 0) + 4 * _ROUNDING * sizes


class Points:
    """Exact points as rows, and the nearest floats. Those that round alike count once."""

    def __init__(self, exact, near=None):
        self.exact, self.near = exact, np.asfortranarray(floats(exact) if near is None else near)
        bits = (self.near + 0.0).view(np.uint64)  # a clash of their hashes can only lower the count
        keys = (bits ^ (bits >> 31)) @ (3 ** np.arange(20, 20 + bits.shape[1], dtype=np.uint64))
        self.distinct = np.unique(keys, return_index=True)[1]
        self.count = len(self.distinct)

    def take(self, rows):
        return Points(self.exact[rows], self.near[rows])

    def outermost(self, rng, count):
        """The rows of a few points that are extreme along random directions."""
        near = np.nan_to_num(self.near - self.near[0])
        directions = rng.normal(size=(near.shape[1], count)) / (np.ptp(near, axis=0) + 1e-100)[:, None]
        return np.unique((near @ directions).argmax(axis=0))

    def outside(self, lo, hi, read=Decimal):
        """By point and axis. Rounding keeps order, so only ties need exact values. `read` gives a bound's."""
        out = (self.near < lo) | (self.near > hi) | np.isnan(lo) | np.isnan(hi)
        for sign, ends in ((-1, lo), (1, hi)):
            for axis in np.flatnonzero((ties := self.near == ends).any(axis=0)):
                limit = max(sign * Decimal(ends[axis]), sign * read(ends[axis]))
                values = self.exact[ties[:, axis], axis].astype(object)
                out[ties[:, axis], axis] |= values > limit if sign > 0 else values < limit.copy_negate()
        return out


class Tally:
    """`checks` has [all, sharp, on the whole set] by (subject, question, stress, kind)."""

    def __init__(self):
        self.models, self.lost, self.findings, self.case = Counter(), Counter(), [], None
        self.checks = defaultdict(lambda: np.zeros(3, int))

    def found(self, subject, what):
        start = "{} {} ({}): ".format(*self.case) + subject
        if not any(finding.startswith(f"{start}:") for finding in self.findings):
            self.findings.append(f"{start}: {what}")
            self.lost[self.case[0]] += 1

    def check(self, subject, question, count, is_held, what="", sharp=0):
        self.checks[subject, question, self.case[2], self.case[0]] += (
            count,
            sharp,
            count * (question in WHOLE),
        )
        if not is_held:
            self.found(subject, f"lost by {question} {what}")

    @np.errstate(all="ignore")
    def bounds(self, subject, points, lo, hi, angles=False, read=Decimal, where=""):
        out, near = points.outside(lo, hi, read), np.asfortranarray(_turned_into(points.near, lo, angles))
        gaps, is_free = np.minimum(near - lo, hi - near), angles & (hi - lo > 6.2832)
        sharp = is_sharp(gaps, hi - lo, abs(points.near) + 7 * np.asarray(angles)) & ~is_free
        out &= ~is_free
        for k in np.flatnonzero(angles & ~is_free & ~np.isnan(hi - lo)):
            rows, width = out[:, k] & sharp[:, k], Decimal(hi[k]) - Decimal(lo[k])
            out[:, k] = rows
            out[rows, k] = turned(points.exact[rows, k] - Decimal(lo[k])) > width
        lost = [
            f"{where}axis {k}: {points.exact[j, k]:.25} in {lo[k]}, {hi[k]}"
            for j, k in (np.argwhere(out)[:1] if out.any() else ())
        ]
        count = points.count * ((np.isfinite(lo) | np.isfinite(hi)) & ~is_free).any()
        self.check(subject, "bounds", count, not lost, lost, sharp.any(axis=1)[points.distinct].sum())

    def kept(self, subject, points, held, rng, where="", asked=0.3):
        """A tracker's set. All points meet its cells' sides, and the shallowest may be asked about."""
        if held.is_empty():
            return self.check(subject, "is_empty", 1, False, where)
        near = points.near[points.distinct, : held.dimension]
        depths, is_box = _depths(held, np.ascontiguousarray(near.T), rng)
        worst, sharp = near[depths.argmin()], (depths <= 1e-6).sum()
        if not is_box:
            self.check(subject, "cells", len(near), depths.min() >= 0, f"{where}{worst.tolist()}", sharp)
        if rng.random() < asked:
            for point, is_near in ((worst, sharp > 0), (points.near[points.outermost(rng, 1)[0]], 0)):
                point = point[: held.dimension]
                self.check(subject, "contains", 1, held.contains(point), f"{where}{point.tolist()}", is_near)
            self.check(subject, "components", 1, any(p.contains(worst) for p in held.components()), where)

    def questions(self, subject, points, held, rng, slow=0.3):
        """Ask a set everything, in any order, since it keeps work from one question to the next."""
        asked = [self._hull, self._support, self._contains, self._emptiness]
        asked += [
            q
            for q in (self._volume, self._components, self._pave)
            if held.dimension < 4 and rng.random() < slow
        ]
        for k in rng.permutation(len(asked)):
            asked[k](subject, points, held, rng)

    def _hull(self, subject, points, held, rng):
        box = held.bounds()  # a Box, whose floats stand for their decimals too
        self.bounds(subject, points, np.ravel(box.lo), np.ravel(box.hi), read=decimals)

    def _support(self, subject, points, held, rng):
        sizes = np.ptp(points.near, axis=0)
        units = np.round(np.log10(np.where(sizes > 0, sizes, 1))) * pick(rng, 0, 1, 1)
        directions = floats([[f"{rng.integers(-9, 10)}e{-u:.0f}" for u in units] for _ in range(6)])
        for d, limit in zip(directions, held.support(directions), strict=True):
            heights, sizes = points.near @ d, abs(points.near) @ abs(d)
            sharp = is_sharp(limit - heights, np.ptp(heights), sizes) | np.isnan(limit)
            is_held = all(points.exact[sharp] @ decimals(d) <= Decimal(limit))
            count = points.count * (d.any() and limit < np.inf)
            self.check(subject, "support", count, is_held, (d, limit), count and sharp[points.distinct].sum())

    def _contains(self, subject, points, held, rng):
        for point in points.exact[points.outermost(rng, pick(rng, 1, 2, 2, 2, 12))]:
            self.check(subject, "contains", 1, _may_hold(held, point), point)
        rows = points.distinct[: 3 if isinstance(held, uv.Implicit | uv.Convex | uv.Union) else 500]
        near = points.near[rows][(decimals(points.near[rows]) == points.exact[rows]).all(axis=1)]
        if len(near):
            many = uv.Finite(near.reshape(-1, *held.shape))
            self.check(subject, "contains", len(many), len(many & held) == len(many), "in a finite set")

    def _emptiness(self, subject, points, held, rng):
        self.check(subject, "is_empty", 1, not held.is_empty())

    def _volume(self, subject, points, held, rng):
        least, most = held.volume()
        spanned = 0
        if held.dimension < 3 and isinstance(
            held, uv.Box | uv.Polytope | uv.Zonotope | uv.Ellipsoid | uv.Convex
        ):
            some = points.exact[points.outermost(rng, 30)]
            spanned = area(hull(some)) if held.dimension == 2 else np.ptp(some)
        self.check(subject, "volume", 1, least <= most and spanned <= Decimal(most), (least, spanned, most))

    def _components(self, subject, points, held, rng):
        parts = held.components()
        for point in points.exact[points.outermost(rng, 3)] if len(parts) < 20 else ():
            self.check(subject, "components", 1, any(_may_hold(part, point) for part in parts), point)

    def _pave(self, subject, points, held, rng):
        box = held.bounds()
        widths = np.ravel(box.hi - box.lo) / pick(rng, 2, 7, 30)
        boxes = held.pave(widths if np.all((widths > 0) & (widths < np.inf)) else None).outer
        boxes = boxes[((boxes[..., 0] <= points.near.max(0)) & (points.near.min(0) <= boxes[..., 1])).all(1)]
        some = points.take(rng.permutation(len(points.near))[: 1 + 10**6 // (1 + len(boxes))])
        near = some.near[:, None]
        is_held = ((boxes[..., 0] < near) & (near < boxes[..., 1])).all(axis=2).any(axis=1)
        for j in np.flatnonzero(~is_held):
            around = boxes[((boxes[..., 0] <= near[j]) & (near[j] <= boxes[..., 1])).all(axis=1)]
            is_held[j] = any(not some.take([j]).outside(*box.T, decimals).any() for box in around)
        self.check(subject, "pave", some.count, is_held.all(), some.exact[~is_held][:1])


def _may_hold(held, point):
    lo, hi = (ends.reshape(held.shape) for ends in (below(point), above(point)))
    return held.contains(lo) if np.array_equal(lo, hi) else not (held & uv.Box(lo, hi)).is_empty()


def _turned_into(near, lo, angles):
    """Move the angles by whole turns to the first at `lo`, to within rounding."""
    if not np.any(angles):
        return near
    turns = np.ceil((lo - near - _ROUNDING * (abs(lo) + abs(near) + 7)) / np.pi / 2)
    return near + np.where(angles & np.isfinite(turns), 2 * np.pi * turns, 0)


@np.errstate(all="ignore")
def _depths(held, near, rng):
    """How far inside its best cell each point is, as a share of the set's width, and whether it is one box.

    A cell is its box and its sides over each of its planes. A convex set has sides over any pair of states.
    """
    (lo, hi), sizes = held.boxes.T, abs(near).max(axis=1)
    sizes, free = sizes + held.angles * (2 * sizes + 200), held.angles[:, None] & (hi - lo > 6.283)
    widths = np.where((hi - lo < np.inf).all(axis=1), hi.max(axis=1) - lo.min(axis=1), np.ptp(near, axis=1))
    inside = True
    for x, a, b, size, is_angle in zip(near, lo[..., None], hi[..., None], sizes, held.angles, strict=True):
        x = _turned_into(x, a, is_angle)
        is_between = (a - _ROUNDING * size <= x) & (x <= b + _ROUNDING * size)
        inside = inside & (is_between | (is_angle & (b - a == np.inf)))  # an endless range has every angle
    cells, rows = np.nonzero(inside)
    x = _turned_into(near.take(rows, axis=1), lo.take(cells, axis=1), held.angles[:, None])

    def depth(axes, normals, heights):
        """`heights` is by side and cell. A point has several places in an angle that is over a turn wide."""
        slack = _ROUNDING * abs(normals) @ sizes[axes]
        unit = (abs(normals) @ widths[axes] + 4e6 * slack + 1e-300)[:, None]
        limits = np.where(np.isnan(heights), np.inf, (heights + slack[:, None]) / unit)
        limits = np.where(free[axes].any(axis=0), np.inf, limits)
        return (limits.take(cells, axis=1) - normals / unit @ x[axes]).min(axis=0)

    found = [depth([k], np.array([[-1.0], [1]]), np.array([-lo[k], hi[k]])) for k in range(len(near))]
    pairs = [*itertools.combinations(range(len(near)), 2)]
    for pair in held.planes.tolist() or rng.permutation(pairs)[:1].tolist():
        normals, heights = held._sides(pair)
        found += [depth(pair, normals, heights.T)] if np.isfinite(heights).any() else []
    best = np.full(near.shape[1], -np.inf)
    np.maximum.at(best, rows, np.fmin.reduce(found, initial=np.inf))
    return best, len(found) == len(near) and len(held.boxes) == 1
