"""Take in a likelihood without collapsing.

If few particles explain it, each tries its noise again. Where that is not enough, the likelihood comes in as
powers that add up to 1. Between them the particles are resampled and take Metropolis-Hastings steps, as in
Del Moral, Doucet and Jasra's sequential samplers.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.tracking.particles.cells import Cells
from uvar.tracking.particles.cloud import FEWEST, UNEVEN, Cloud

# The log-density outside a uniform noise's bounds, for each of its widths. It is as good as a density of
# zero, but its small powers lead the particles towards the bounds.
STEEP = -1e100
RULED_OUT = STEEP * 1e-20  # which no other rows can make up for
_LAST = 1 / 8  # the effective share of the particles that the last stage must leave
_TRIES, _STAGES, _SWEEPS = 256, 200, 12  # at most
_NEGLIGIBLE = 10  # tries whose log-likelihood is this far below the mean have under 1 in 20,000 of the weight
_ROWS_A_CHECK = 3  # for points that are ruled out
_STILL = 0.04  # the share of the particles that a stage may leave unmoved
_REACH = 8  # how many standard deviations a Gaussian tail is trusted beyond the furthest particle

LogDensity = Callable[[Floats], Floats]
Prediction = Callable[[Floats], Flags]  # fills in the points with fresh noise, and says which are possible


class Update(NamedTuple):
    terms: Sequence[LogDensity]  # of the likelihood, one for each row
    height: int  # the rows that it reads. Any after the states are draws, which stay with their particle
    prior: LogDensity | None  # where it is known exactly
    has_gaussian_tails: bool  # so a reading may pull the particles beyond where they were
    again: Prediction | None

    def likelihood(self, points: Floats) -> Floats:
        return functools.reduce(np.add, (term(points) for term in self.terms))

    def above(self, points: Floats, floors: Floats) -> tuple[Ints, Floats]:
        """The points that score over their floors, and their scores. Those ruled out skip later rows."""
        left, logs, limits = np.arange(points.shape[1]), np.zeros(points.shape[1]), floors + RULED_OUT
        for k, term in enumerate(self.terms):
            if k % _ROWS_A_CHECK == 0 and np.count_nonzero(alive := logs > limits) < 0.8 * len(left):
                kept = np.flatnonzero(alive)
                left, logs, limits, points = left[kept], logs[kept], limits[kept], points.take(kept, axis=1)
            logs += term(points)
        kept = np.flatnonzero(logs > floors[left])
        return left[kept], logs[kept]


def take_in(cloud: Cloud, update: Update) -> float:
    """Returns the log of the likelihood's mean, or -inf if the particles collapse."""
    total, ess = cloud.weigh(gains := update.likelihood(cloud.points))
    enough = max(cloud.count / 100, min(cloud.count / 10, 100))
    if ess < enough and update.again and not update.prior:
        total, ess = cloud.weigh(_retried(cloud, update, update.again, gains, enough))
    if ess >= enough or not len(cloud.movable):
        cloud.accept()
        return total if ess >= FEWEST else -math.inf
    before, total = cloud.points[: cloud.size].copy(), _Stages(cloud, update).run()
    offsets = cloud.offsets(before, cloud.points[: cloud.size, [cloud.weights.argmax()]])
    beyond = np.maximum(offsets.min(axis=1), -offsets.max(axis=1))
    reach = _REACH * offsets.std(axis=1) if update.prior or update.has_gaussian_tails else 0
    # An exact prior leads the way by itself, unless the reading may be from a discrete value that none has.
    is_founded = (update.prior and len(cloud.movable) == cloud.size) or (beyond <= reach).all()
    return total if is_founded and _worth(cloud) >= FEWEST else -math.inf


def _retried(cloud: Cloud, update: Update, again: Prediction, gains: Floats, wanted: float) -> Floats:
    """Each particle keeps one of many tries, picked by likelihood, and gains their mean likelihood.

    That is exact, as in Naesseth, Lindsten and Schön's nested sampler. If the effective sample size does
    not grow as it should, nothing changes.
    """
    sums, (total, first), tries = np.fmax(gains, -np.inf), cloud.weigh(gains), 1
    picked, tried = cloud.points[: cloud.size].copy(), np.empty((cloud.size, cloud.count))
    while tries < _TRIES:
        floors = np.full(cloud.count, total - _NEGLIGIBLE)
        for _ in range(tries):
            possible = again(tried)
            some, new = update.above(tried, np.where(possible, floors, np.inf))
            sums[some] = np.logaddexp(sums[some], new)
            some = some[sums[some] - new < cloud.chance.rng.standard_exponential(len(some))]
            picked[:, some] = tried[:, some]
        tries *= 2
        total, ess = cloud.weigh(means := sums - math.log(tries))
        if ess >= wanted:
            cloud.points[: cloud.size] = picked
            return means
        if ess < max(first * math.sqrt(tries) / 2, tries / 8):
            break
    return gains


def _worth(cloud: Cloud) -> float:
    """The effective sample size, with exact copies counted as one."""
    kinds = (np.unique(row, return_inverse=True)[1] for row in cloud.points[cloud.movable])
    return max(1 / float(np.square(np.bincount(kind, cloud.weights)).sum()) for kind in kinds)


class _Stages:
    """With no exact prior, the cloud is renewed once, and each particle's prior is the law of its step."""

    def __init__(self, cloud: Cloud, update: Update) -> None:
        self._cloud, self._update, self._step = cloud, update, 1.0
        cloud.resample(update.height)
        cloud.unwrap()
        self._kernels = None if update.prior else cloud.renew()
        cloud.part()
        self._origins = np.arange(cloud.count)
        self._gains = update.likelihood(cloud.points)

    def run(self) -> float:
        cloud, total, done = self._cloud, 0.0, 0.0
        for _ in range(_STAGES):
            rest, ess = cloud.weigh(self._gains, 1 - done)
            if ess >= _LAST * cloud.count:
                cloud.accept()
                return total + rest
            gained, ess = cloud.weigh(self._gains, power := self._power(1 - done))
            if ess < FEWEST:
                break
            cloud.accept()
            total, done = total + gained, done + power
            self._move(cloud.resample(self._update.height), done)
        return -math.inf

    def _power(self, most: float) -> float:
        """One that about halves the effective sample size, by bisection of its logarithm."""
        lo, hi, drop = -700.0, math.log(most), 2.0
        wanted = UNEVEN * self._cloud.weigh(self._gains, math.exp(lo))[1]
        while hi - lo > 0.3:
            middle = max((lo + hi) / 2, hi - drop)
            is_mild = self._cloud.weigh(self._gains, math.exp(middle))[1] >= wanted
            lo, hi, drop = (middle, hi, drop) if is_mild else (lo, middle, 2 * drop)
        return math.exp(lo)

    def _prior(self, points: Floats) -> Floats:
        if self._kernels is None:
            assert self._update.prior
            return self._update.prior(points)
        cells, centres, step = self._kernels
        offsets = points[self._cloud.movable] - centres.take(self._origins, 1)
        return cells.log_density(offsets, cells.homes[self._origins]) / step**2

    def _move(self, parents: Ints, power: float) -> None:
        """A proposal a little wider than the cloud refills its tails. Those in cells suit any shape."""
        self._origins, self._gains = self._origins[parents], self._gains[parents]
        whole = self._cloud.cells(cut=False).widened(1 + 0.3 / math.sqrt(len(self._cloud.movable)))
        still = 1 - self._sweep(whole, 1.0, power)
        cells = self._cloud.cells() if still > _STILL else None
        for _ in range(_SWEEPS):
            if cells is None or still < _STILL:
                break
            still *= 1 - (rate := self._sweep(cells, self._step, power))
            self._step = min(1.0, self._step * (0.4 if rate < 0.2 else 1.5 if rate > 0.5 else 1))
        self._cloud.part()

    def _sweep(self, cells: Cells, step: float, power: float) -> float:
        """Returns the share that moved. Only steps within a cell are reversible, so none leaves its own."""
        cloud = self._cloud

        def score(points: Floats) -> Floats:
            return self._prior(points) - cells.log_density(points[cloud.movable] - cells.means, cells.homes)

        tried = (points := cloud.points[: self._update.height]).copy()
        tried[cloud.movable] = moved = cloud.stepped(cells, step)[0]
        loss = score(points) - score(tried) - cloud.chance.rng.standard_exponential(cloud.count)
        floors = np.where(cells.holds(moved) & cloud.allows(moved), self._gains + loss / power, np.inf)
        taken, gains = self._update.above(tried, floors)
        points[:, taken], self._gains[taken] = tried[:, taken], gains
        return len(taken) / cloud.count
