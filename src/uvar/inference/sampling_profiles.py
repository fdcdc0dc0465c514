"""A proposal about one mode. Along each axis of its curvature, it has the shape that the posterior has there.

So it follows a skew, and the modes that differ in one unknown each, in all their combinations.
"""

import numpy as np

from uvar.compiled import Floats
from uvar.inference.mode_peaks import DEPTH, Peak, grid_of
from uvar.inference.mode_rows import Rows
from uvar.inference.sampling_mixture import inverse, triangular
from uvar.solvers.modes.axes import heights_on_axes, tops_along_axes

_SIDE = np.concatenate([np.arange(0.5, 8, 0.5), 8 * 1.5 ** np.arange(4), 40 * 3.0 ** np.arange(10)])
_KNOTS = np.concatenate([-_SIDE, [0], _SIDE])  # in widths of the mode
_BESIDE = np.append(np.outer([-1, 1], 2 ** np.arange(-6, 6, 0.5)), 0)  # about another, of unknown width
_ROUNDS, _TRIAL, _MAX_HUBS = 20, 4000, 4
_BULK, _SETTLED = 6, 0.12  # in widths; and a misfit, which is the variance of the weights' logs


class Profile:
    """A density on a line, whose log is straight between the knots."""

    def __init__(self, knots: Floats, logs: Floats) -> None:
        self.knots, logs = knots, np.maximum(logs - logs.max(), -300)
        self._gaps, rises = np.diff(knots), np.diff(logs)
        self._rises = np.where(abs(rises) < 1e-9, 1e-9, rises)
        self._growths = np.expm1(self._rises)
        masses = np.exp(logs[:-1]) * self._gaps * self._growths / self._rises
        self.shares, self.logs = masses / masses.sum(), logs - np.log(masses.sum())

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Points, and the log-density at each."""
        cells = rng.permutation(np.arange(len(self.shares)).repeat(rng.multinomial(count, self.shares)))
        rises = np.log1p(rng.random(count) * self._growths[cells])
        return self.knots[cells] + rises * (self._gaps / self._rises)[cells], self.logs[cells] + rises

    def at(self, points: Floats) -> Floats:
        return np.asarray(np.interp(points, self.knots, self.logs, -np.inf, -np.inf))

    def bulk(self) -> tuple[float, float]:
        """Its middle and its width."""
        lo, hi = np.interp([0.16, 0.84], np.append(0, self.shares.cumsum()), self.knots)
        return (lo + hi) / 2, (hi - lo) / 2

    def guarded(self, middle: float, width: float, share: float) -> "Profile":
        """With a `share` of a law whose heavy tails keep the weights bounded."""
        wide = Profile(self.knots, -1.5 * np.log1p(((self.knots - middle) / (2.5 * width)) ** 2))
        return Profile(self.knots, np.logaddexp(self.logs, wide.logs + np.log(share)))


class Profiles:
    """The variables are the peak's, plus a root of its covariance times independent draws.

    The first few draws are of hubs, which many variables depend on. They shift and stretch the others' bulk.
    """

    def __init__(self, rows: Rows, peak: Peak, rng: np.random.Generator) -> None:
        self._rows, self._centre, size = rows, peak.z, len(peak.z)
        # With the hubs first, each of the others is alone on its axis.
        white = np.linalg.inv(peak.root)
        white /= np.hypot.reduce(white, axis=0)
        links = (abs(white.T @ white) > 1e-6).sum(axis=0)
        order = np.argsort(-links, kind="stable")
        lower, back = triangular(peak.root[order]), np.argsort(order)
        self._root, self._inverse = lower[back], inverse(lower)[:, back]
        self._volume = np.log(abs(lower.diagonal())).sum()
        self._hubs = hubs = min(int((links > 2 * np.median(links)).sum()), _MAX_HUBS)
        self._warps = np.zeros((2, size, 1 + 2 * hubs))  # [shift or log of stretch, axis, power of a hub]
        grid = (grid_of(rows) - peak.z[:, None])[order] / lower.diagonal()[:, None]
        tops, heights = tops_along_axes(self._heights, np.zeros(size), np.sort(grid))
        heights -= self._heights(np.zeros((size, 1)))
        tops, heights = tops[:, heights > -DEPTH], heights[heights > -DEPTH]
        self._profiles = own = self._measured(tops)
        is_confined = all(profile.shares[[0, -1]].sum() < 1e-4 for profile in own)
        self.total, misfit = self._fit(rng)
        # Warps that have not settled spoil a hub's tails, which the effective size does not show.
        self.is_sound = is_confined and misfit < (4 * _SETTLED if hubs else np.inf)
        for k, share in enumerate(0.1 / size + 0.1 * links[order] ** 2 / (links @ links)):
            own[k] = own[k].guarded(*own[k].bulk(), share)
        for k, top in np.argwhere(tops):  # another mode moves with the hubs in a way of its own
            share = min(30 * np.exp(heights[top]), 0.1, 0.5 / len(heights))
            own[k] = own[k].guarded(tops[k, top], 2, share)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """[variable, point], and the log-density at each."""
        points, logs = self._warped(*self._drawn(count, rng))
        return self._centre[:, None] + self._root @ points, logs

    def at(self, z: Floats) -> Floats:
        points, logs = self._inverse @ (z - self._centre[:, None]), -self._volume
        if self._hubs:
            shifts, growths = self._warps @ self._powers(points)
            bulk = np.clip((points := points - shifts) / np.exp(growths), -_BULK, _BULK)
            points -= np.expm1(growths) * bulk
            logs -= (growths * (abs(bulk) < _BULK)).sum(axis=0)
        return np.asarray(sum(map(Profile.at, self._profiles, points)) + logs)

    def covers(self, z: Floats) -> bool:
        """Would a draw there weigh little more than most do, or than one at the peak?"""
        both = np.column_stack([z, self._centre])
        there, here = self._rows.log_densities(both)[1] - self.at(both)
        return bool(there < max(here, self.total) + 3)

    def explains(self, z: Floats) -> bool:
        """Is a point about as far below the peak as its steps along the axes add up to?"""
        steps = self._inverse @ (z - self._centre)
        heights = self._heights(np.column_stack([0 * steps, steps, np.diag(steps)]))
        whole, *parts = heights[0] - heights[1:]
        return bool(abs(whole - sum(parts)) < 3 + 0.1 * abs(whole))

    def _heights(self, points: Floats) -> Floats:
        return self._rows.log_densities(self._centre[:, None] + self._root @ points)[1]

    def _measured(self, tops: Floats) -> list[Profile]:
        centre = np.zeros(len(tops))
        knots = [np.union1d(_KNOTS, np.add.outer(own[own != 0], _BESIDE)) for own in tops]
        counts = [*map(len, knots)]
        found = heights_on_axes(self._heights, centre, np.arange(len(tops)).repeat(counts), np.hstack(knots))
        shapes = []
        for own, logs in zip(knots, np.split(found, np.cumsum(counts)), strict=False):
            # A wall lies somewhere in a gap, all of which must be covered.
            beside = np.maximum(np.append(logs[1:], -np.inf), np.append(-np.inf, logs[:-1]))
            shapes.append(Profile(own, np.where(logs > -np.inf, logs, beside)))
        return shapes

    def _drawn(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        points, logs = np.empty((len(self._centre), count)), np.full(count, -self._volume)
        for row, profile in zip(points, self._profiles, strict=True):
            row[:], own = profile.draw(count, rng)
            logs += own
        return points, logs

    def _powers(self, points: Floats) -> Floats:
        hubs = np.clip(points[: self._hubs], -2 * _BULK, 2 * _BULK)
        return np.vstack([np.ones(points.shape[1]), hubs, hubs**2])

    def _warped(self, points: Floats, logs: Floats) -> tuple[Floats, Floats]:
        if not self._hubs:
            return points, logs
        shifts, growths = self._warps @ self._powers(points)
        moved = points + shifts + np.expm1(growths) * np.clip(points, -_BULK, _BULK)
        return moved, logs - (growths * (abs(points) < _BULK)).sum(axis=0)

    def _fit(self, rng: np.random.Generator) -> tuple[float, float]:
        """Adapt to the bulk, which lies off the peak. Gives the log of its mass, and the misfit."""
        count = max(_TRIAL, (48 if self._hubs else 16) * len(self._centre))
        for left in reversed(range(_ROUNDS if self._hubs else _ROUNDS // 4)):
            points, own = self._drawn(count, rng)
            moved, own = self._warped(points, own)
            kept = np.isfinite(logs := self._heights(moved) - own)
            is_near = (abs(points[self._hubs :]) < 2 * _BULK).all(axis=0)
            if self._hubs and is_near.mean() > 0.5:  # the warps are not meant for other modes
                kept &= is_near
            if kept.sum() < count / 10:
                return -np.inf, np.inf
            lo, hi = np.quantile(logs[kept], [0.05, 0.95])
            gains = np.clip(logs[kept], 2 * lo - hi, 2 * hi - lo)
            if not left or gains.var() < _SETTLED:
                break
            self._learn(points[:, kept], gains)
        return float(np.logaddexp.reduce(logs) - np.log(count)), float(gains.var())

    def _learn(self, points: Floats, gains: Floats) -> None:
        """Fit a parabola in each axis, whose terms vary with the hubs. It is level beyond the bulk."""
        powers = self._powers(points)
        means = np.append(0, powers[1:].mean(axis=1))
        powers -= means[:, None]
        for k, profile in enumerate(self._profiles):
            middle, width = profile.bulk()
            drawn, knots = (np.clip((own - middle) / width, -5, 5) for own in (points[k], profile.knots))
            given = powers[: 1 if k < self._hubs else None]
            terms = np.vstack([given, given * drawn, given * (drawn**2 - 1)])
            _, slopes, bends = np.linalg.lstsq(terms @ terms.T, terms @ gains)[0].reshape(3, -1)
            tilt = np.clip(slopes[0], -2, 2) * knots + min(bends[0], 0.2) * knots**2
            self._profiles[k] = Profile(profile.knots, profile.logs + tilt)
            if len(given) > 1:
                moves = np.array([slopes[1:] * width, bends[1:]])
                self._warps[:, k] += np.column_stack([-moves @ means[1:], moves])
