"""A proposal for standard normal draws: a mixture of Student's t, fitted to weighted points."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uvar.compiled import Flags, Floats

_DEPTH, _SEARCHED = 40, 6  # cuts in a row, and the most axes that are each tried for one
_HOPELESS = -0.12  # a cut's gain in mean log-density. Halving a Gaussian gains -0.19, and a uniform 0.


class Piece(NamedTuple):
    share: float
    mean: Floats
    root: Floats  # lower triangular

    @property
    def score(self) -> float:
        """Its part in the points' mean log-density, but for a constant."""
        return self.share * (math.log(self.share) - float(np.log(abs(np.diag(self.root))).sum()))


class Mixture:
    """The prior is one of its pieces. With their heavy tails, that keeps every weight bounded."""

    def __init__(self, size: int, fitted: Sequence[Piece], spots: Sequence[Piece]) -> None:
        pieces = [*fitted, *(spot._replace(share=0.2 / len(spots)) for spot in spots)]
        pieces.append(Piece(0.1 if fitted else 1, np.zeros(size), np.eye(size)))
        total, self._size, self._freedom = sum(piece.share for piece in pieces), size, 6 + 2 * size
        self._pieces = [piece._replace(share=piece.share / total) for piece in pieces]
        self._inverses = [inverse(piece.root) for piece in pieces]

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """[axis, point]"""
        freedom = self._freedom
        points = rng.standard_normal((self._size, count)) / np.sqrt(rng.chisquare(freedom, count) / freedom)
        ends = rng.multinomial(count, [piece.share for piece in self._pieces]).cumsum()
        for (_, mean, root), part in zip(self._pieces, np.split(points, ends, axis=1), strict=False):
            part[:] = mean[:, None] + root @ part
        return rng.permutation(points, axis=1)

    def ratios(self, points: Floats) -> Floats:
        """The log of the prior's density over this one's."""
        size, freedom, logs = self._size, self._freedom, np.empty((len(self._pieces), points.shape[1]))
        for row, piece, own in zip(logs, self._pieces, self._inverses, strict=True):
            squares = np.square(own @ (points - piece.mean[:, None])).sum(axis=0)
            row[:] = piece.score / piece.share - (freedom + size) / 2 * np.log1p(squares / freedom)
        height = (
            math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2) - size / 2 * math.log(freedom / 2)
        )
        own = (top := logs.max(axis=0)) + np.log(np.exp(logs - top).sum(axis=0)) + height
        return np.asarray(-np.square(points).sum(axis=0) / 2 - own)


def fitted(points: Floats, weights: Floats) -> list[Piece]:
    """Pieces for [axis, point], and a wide one over them all. There are none if the points are too few."""
    size, kept = len(points), weights > 1e-5 * weights.max()
    points, weights = points[:, kept], weights[kept] / weights[kept].sum()
    if (whole := _fit(points, weights, size + 5)) is None:
        return []
    pieces = _cut(points, weights, whole, (size + 1) * (size + 2) * float(weights @ weights), _DEPTH)
    # A weak mode gets more than its share, so that it is not lost by chance.
    even = [piece._replace(share=0.75 * piece.share + 0.15 / len(pieces)) for piece in pieces]
    return [*even, Piece(0.05, whole.mean, whole.root * (1 + 2 / size))]


def scaled(logs: Floats) -> Floats:
    """Weights from their logs, with 1 for the largest."""
    top = logs.max()
    return np.exp(logs - top) if top > -np.inf else np.zeros(len(logs))


def effective(weights: Floats) -> float:
    """How many equal weights these are worth."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def triangular(root: Floats) -> Floats:
    """A lower triangular root of the same covariance."""
    return np.transpose(np.linalg.qr(root.T, mode="r"))


def inverse(lower: Floats) -> Floats:
    """By substitution, as pivoting can round a thin root to a singular one."""
    from scipy.linalg import lapack

    return np.asarray(lapack.dtrtri(lower, lower=True)[0])


def _fit(points: Floats, weights: Floats, least: int) -> Piece | None:
    if effective(weights) < least:
        return None
    mean = points @ weights / (share := float(weights.sum()))
    root = triangular((points - mean[:, None]) * np.sqrt(weights / share))
    return Piece(share, mean, root) if np.diag(root).all() else None


def _cut(points: Floats, weights: Floats, whole: Piece, price: float, depth: int) -> list[Piece]:
    """Cut the points in two again and again, and keep the pieces that fit better by more than their price."""
    least = 4 * len(points) + 12
    if not depth or effective(weights) < 2 * least + 2 or price > whole.share:
        return [whole]
    white = inverse(whole.root) @ (points - whole.mean[:, None])
    # A gap shows along an axis, or where the tails are light or heavy. A bend needs the longest axis halved.
    tails = np.linalg.eigh((white * (weights * np.square(white).sum(axis=0))) @ white.T)[1].T
    axes = whole.root / np.hypot.reduce(whole.root, axis=1, keepdims=True)
    directions = np.vstack([axes, tails]) if len(points) <= _SEARCHED else tails[[0, -1]]
    best, halves = whole.score + _HOPELESS * whole.share, []
    for low in (np.linalg.svd(whole.root)[2][0] @ white < 0, _lower(directions @ white, weights, least)):
        fits = [(side, fit) for side in (low, ~low) if (fit := _fit(points[:, side], weights[side], least))]
        if len(fits) == 2 and (score := sum(fit.score for _, fit in fits)) > best:
            best, halves = score, fits
    pieces = [p for side, fit in halves for p in _cut(points[:, side], weights[side], fit, price, depth - 1)]
    return pieces if pieces and sum(p.score - price for p in pieces) > whole.score - price else [whole]


def _lower(lines: Floats, weights: Floats, least: int) -> Flags:
    """One side of the cut, across any of the [line, point], after which two Gaussians fit it best."""
    ranked, own = np.sort(lines), (weights / weights.sum())[np.argsort(lines)]
    terms, scores = np.array([own, own * ranked, own * ranked**2]), np.zeros((len(lines), len(weights) - 1))
    for share, first, second in (
        terms.cumsum(axis=2)[..., :-1],
        terms[..., ::-1].cumsum(axis=2)[..., -2::-1],
    ):
        scores += share * np.log(share / np.sqrt(np.maximum(second / share - (first / share) ** 2, 1e-12)))
    line, place = divmod(int(scores[:, least:-least].argmax()), scores.shape[1] - 2 * least)
    return np.asarray(lines[line] <= ranked[line, least + place])
