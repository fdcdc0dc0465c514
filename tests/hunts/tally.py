"""Compare answers with feasible points, and count. One check is one distinct point against one answer."""

from collections import Counter
from decimal import Decimal

import numpy as np

import uvar as uv
from hunts.exact import TURN, above, below, decimals, floats, pick, turned


class Points:
    """Exact points as rows, and the nearest floats. Those that round alike count once."""

    def __init__(self, exact, near=None):
        self.exact, self.near = exact, floats(exact) if near is None else near
        bits = (self.near + 0.0).view(np.uint64)  # a clash of their hashes can only lower the count
        keys = (bits ^ (bits >> 31)) @ (3 ** np.arange(20, 20 + bits.shape[1], dtype=np.uint64))
        self.count = np.count_nonzero(np.diff(np.sort(keys))) + 1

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
    def __init__(self):
        self.models, self.checks, self.findings, self.case = Counter(), Counter(), [], None

    def found(self, subject, what):
        start = "{} {} ({}): ".format(*self.case) + subject
        if not any(finding.startswith(f"{start}:") for finding in self.findings):
            self.findings.append(f"{start}: {what}")

    def check(self, subject, question, count, is_held, what=""):
        self.checks[subject, question, self.case[2], self.case[0]] += int(count)
        if not is_held:
            self.found(subject, f"lost by {question} {what}")

    def bounds(self, subject, points, lo, hi, angles=(), read=Decimal, where=""):
        out = points.outside(lo, hi, read)
        for k in np.flatnonzero(angles):
            if out[:, k].any() and hi[k] - lo[k] < 7:
                width = Decimal(hi[k]) - Decimal(lo[k])
                out[:, k] &= (width < TURN) & (turned(points.exact[:, k] - Decimal(lo[k])) > width)
            else:
                out[:, k] = np.isnan(hi[k] - lo[k])
        lost = [
            f"{where}axis {k}: {points.exact[j, k]:.25} in {lo[k]}, {hi[k]}"
            for j, k in (np.argwhere(out)[:1] if out.any() else ())
        ]
        self.check(subject, "bounds", points.count, not lost, lost)

    def kept(self, subject, points, held, rng, where=""):
        """A tracker's set, which takes floats."""
        for point in points.near[points.outermost(rng, 2), : held.dimension]:
            self.check(subject, "contains", 1, held.contains(point), f"{where}{point.tolist()}")
        self.check(subject, "is_empty", 1, not held.is_empty() and len(held.components()) > 0, where)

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
        directions = floats([[f"{rng.integers(-9, 10)}e{-u:.0f}" for u in units] for _ in range(3)])
        heights = (points.exact @ decimals(directions).T).max(axis=0)
        for d, height, limit in zip(directions, heights, held.support(directions), strict=True):
            self.check(
                subject, "support", points.count, height <= Decimal(limit), f"{d}: {height:.25} > {limit}"
            )

    def _contains(self, subject, points, held, rng):
        for point in points.exact[points.outermost(rng, pick(rng, 2, 2, 12))]:
            self.check(subject, "contains", 1, _may_hold(held, point), point)

    def _emptiness(self, subject, points, held, rng):
        self.check(subject, "is_empty", 1, not held.is_empty())

    def _volume(self, subject, points, held, rng):
        least, most = held.volume()
        spanned = 0
        if held.dimension < 3 and isinstance(
            held, uv.Box | uv.Polytope | uv.Zonotope | uv.Ellipsoid | uv.Convex
        ):
            spanned = _spanned(points.exact)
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


def _spanned(points):
    """The length or area of the hull."""
    if points.shape[1] == 1:
        return points.max() - points.min()
    ordered, area = sorted(map(tuple, points)), 0
    for side in (ordered, ordered[::-1]):
        chain = []
        for x, y in side:
            while len(chain) > 1 and (chain[-1][0] - x) * (chain[-2][1] - y) >= (chain[-1][1] - y) * (
                chain[-2][0] - x
            ):
                chain.pop()
            chain.append((x, y))
        area += sum(a[0] * b[1] - a[1] * b[0] for a, b in zip(chain, chain[1:], strict=False))  # noqa: RUF007
    return abs(Decimal(area)) / 2
