"""A belief in pieces, each of which knows its own probability, mean and covariance."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Flags, Floats, kernel
from uvar.distributions.weighted import Samples
from uvar.solvers.angles import wrapped
from uvar.tracking.histogram.draws import hermite

_LEAST_LOG = -690.0


class Pieces(NamedTuple):
    """Each piece is taken for a Gaussian. Pieces are on the last axis of every array."""

    logs: Floats  # of the probabilities
    means: Floats  # [axis, piece]
    roots: Floats  # [axis, anything, piece], with covariance = root @ root.T

    def take(self, which: Any) -> "Pieces":
        return Pieces(*(array[..., which] for array in self))

    @property
    def sigmas(self) -> Floats:
        return np.asarray(np.sqrt(np.einsum("icn,icn->in", self.roots, self.roots)))

    def merged(self, angles: Flags) -> "Pieces":
        """As one piece."""
        weights = np.exp(self.logs)
        mean, offsets = map(
            np.array, zip(*map(centred, [weights] * len(angles), self.means, angles), strict=True)
        )
        covariance = (offsets * weights) @ offsets.T + squared(self.roots) @ weights
        return Pieces(np.zeros(1), mean[:, None], triangular(covariance[..., None]))

    def samples(self) -> Samples:
        """Points with the same mean and covariance: a small lattice in each piece, or two on each axis."""
        size = len(self.means)
        nodes, shares = math.sqrt(size) * np.hstack([np.eye(size), -np.eye(size)]), np.ones(2 * size)
        if size < 3:
            line, weights = hermite(8 // size)
            nodes = np.reshape(np.meshgrid(*[line] * size), (size, -1))
            shares = np.prod(np.meshgrid(*[weights] * size), axis=0)
        points = self.means[:, None] + np.einsum("icn,ck->ikn", self.roots, nodes)
        return Samples(points.reshape(size, -1).T, np.outer(shares, np.exp(self.logs)).ravel())

    def within(self, axis: int, lo: float, hi: float, is_angle: bool) -> "Pieces":
        """Each piece's part that lies between two bounds."""
        from scipy.special import log_ndtr

        mean, sigma, middle = self.means[axis], self.sigmas[axis], lo / 2 + hi / 2
        mean = middle + wrapped(mean - middle) if is_angle else mean
        # A piece with no width is inside or outside, and the mirror image keeps the digits of a far tail.
        a, b = (
            np.nan_to_num((end - mean) / sigma, nan=far).clip(-1e3, 1e3) for end, far in ((lo, -40), (hi, 40))
        )
        near, far = log_ndtr(np.minimum(b, -a)), log_ndtr(np.minimum(a, -b))
        share = near + np.log1p(-np.exp(far - near))
        at_a, at_b = (np.exp(-(end**2) / 2 - share) / math.sqrt(math.tau) for end in (a, b))
        shrink = 1 - np.sqrt(np.clip(1 + a * at_a - b * at_b - (at_a - at_b) ** 2, 0, 1))
        unit = np.nan_to_num(self.roots[axis] / sigma)
        gain = np.einsum("icn,cn->in", self.roots, unit)
        return Pieces(
            self.logs + share, self.means + gain * (at_a - at_b), self.roots - shrink * gain[:, None] * unit
        )


def rescaled(parts: Sequence[Pieces]) -> tuple[list[Pieces], float]:
    """With probabilities that add up to 1 over all the parts, and the log of what they added up to."""
    top = max(np.fmax.reduce(part.logs, initial=-np.inf) for part in parts)
    if top == -math.inf:
        return [], top
    kept = [part if (own := part.logs > top + _LEAST_LOG).all() else part.take(own) for part in parts]
    kept = [part._replace(logs=part.logs - top) for part in kept if len(part.logs)]
    total = math.log(sum(np.exp(part.logs).sum() for part in kept))
    return [part._replace(logs=part.logs - total) for part in kept], float(top + total)


def squared(roots: Floats) -> Floats:
    return np.asarray(np.einsum("icn,jcn->ijn", roots, roots))


def triangular(covariances: Floats) -> Floats:
    """Cholesky's root of each, from its lower half. A direction with no variance gets a column of zeros."""
    roots = np.zeros(covariances.shape)
    for j in range(len(roots)):
        rest = covariances[j:, j] - (np.einsum("icn,cn->in", roots[j:, :j], roots[j, :j]) if j else 0)
        roots[j:, j] = rest / np.sqrt(np.where(rest[0] > 2**-46 * covariances[j, j], rest[0], np.inf))
    return roots


def whitened(roots: Floats, offsets: Floats) -> Floats:
    """Solve triangular roots for some [axis, anything, piece] offsets, with 0 where they have no variance."""
    found = np.empty(offsets.shape)
    for j in range(len(roots)):
        rest = offsets[j] - np.einsum("cn,ckn->kn", roots[j, :j], found[:j])
        found[j] = rest / np.where(roots[j, j] > 0, roots[j, j], np.inf)
    return found


def centred(weights: Floats, means: Floats, is_angle: bool) -> tuple[float, Floats]:
    """One axis as its mean and the offsets from that, which keep the digits that a map coordinate takes."""
    centre = (
        math.atan2(weights @ np.sin(means), weights @ np.cos(means)) if is_angle else means[weights.argmax()]
    )
    offsets = wrapped(means - centre) if is_angle else means - centre
    shift = float(weights @ offsets)
    return float(centre + shift), offsets - shift


def interval(weights: Floats, offsets: Floats, sigmas: Floats, tail: float) -> tuple[float, float]:
    """The central interval that leaves so much probability out on each side."""
    return _quantile(weights, offsets, sigmas, tail), -_quantile(weights, -offsets, sigmas, tail)


@kernel
def _quantile(weights: Floats, offsets: Floats, sigmas: Floats, tail: float) -> float:
    """Newton's method on the log of the tail, kept within a bracket."""
    lo, hi, variance, least = 0.0, 0.0, 0.0, 1e-4 * tail / len(weights)
    for k in range(len(weights)):
        if weights[k] > least:
            lo, hi = min(lo, offsets[k] - 6 * sigmas[k]), max(hi, offsets[k] + 6 * sigmas[k])
            variance += weights[k] * (offsets[k] ** 2 + sigmas[k] ** 2)
    x = max(-0.8 * math.sqrt(-2 * math.log(tail) * variance), lo)
    for _ in range(60):
        below, slope = 0.0, 0.0
        for k in range(len(weights)):
            gap = x - offsets[k]
            if gap >= 6 * sigmas[k]:
                below += weights[k]
            elif gap > -6 * sigmas[k] and weights[k] > least:
                z = gap / sigmas[k]
                below += weights[k] * math.erfc(-z / math.sqrt(2)) / 2
                slope += weights[k] * math.exp(-z * z / 2) / (sigmas[k] * math.sqrt(2 * math.pi))
        lo, hi = (x, hi) if below < tail else (lo, x)
        x = x - math.log(below / tail) * below / slope
        if not lo <= x <= hi:
            x = lo / 2 + hi / 2
        elif abs(below / tail - 1) < 0.01:
            return x
    return lo
