"""Carry pieces through a system's formulas: the motion, the outputs, and each sensor's readings."""

import dataclasses
import functools
import math
import statistics
from collections.abc import Sequence

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.solvers.angles import wrapped
from uvar.tape.densities import density
from uvar.tape.expr import lift
from uvar.tape.graph import Tape
from uvar.tape.laws import NORMAL, UNIFORM, Mechanism
from uvar.tape.runner import Routines, evaluate
from uvar.tape.structure import nonlinear_in, signed_sum, signed_terms
from uvar.tracking.histogram.draws import Likelihood, mixture
from uvar.tracking.histogram.pieces import Pieces, squared, triangular, whitened

_PROBE = math.sqrt(3)  # in sigmas, which gives a square the right variance
_NODES = 32  # in a piece, for a sensor that is not Gaussian
_POINTS = 2**15  # at a time, so that they stay in the cache


class Transform:
    """Some formulas, to second order over each piece. It takes differences, so a jump in a piece counts.

    Draws that are not normal are mixtures with `parts` Gaussians in all. With none, each is one Gaussian
    that covers the bulk of it.
    """

    def __init__(self, mechanism: Mechanism, states: Sequence[int], known: Sequence[int], parts: int) -> None:
        tape, draws, zero = mechanism.tape, mechanism.draws(), lift(mechanism.tape, 0)
        self.angles = [
            k for k, s in enumerate(mechanism.values) if k in mechanism.angles or tape.nodes[s].op == "wrap"
        ]
        values = [
            signed_sum(signed_terms(zero.at(slot)), zero).slot if k in mechanism.angles else slot
            for k, slot in enumerate(mechanism.values)
        ]
        others = sum(mechanism.laws[slot].family != NORMAL for slot in draws)
        is_linear = not nonlinear_in(tape, values, draws, branches=True)
        self.is_gaussian = is_linear and not others
        # Noise that only adds to an angle may be wider than the circle.
        self._periodic = len(states) + len(draws) * (not is_linear)
        if parts:
            weights, self._means, self._sigmas = mixture(
                mechanism, draws, int(parts ** (1 / max(others, 1)) + 1e-9), True
            )
        else:
            ends = np.array([mixture(mechanism, [slot], 2, False)[1] for slot in draws]).reshape(-1, 1, 2)
            weights, self._means, self._sigmas = np.ones(1), ends.mean(axis=2), ends.std(axis=2)
        self._logs, routines = np.log(weights), Routines(tape)
        routines.add(values, known, [*states, *draws])
        self._runner = routines.finish()

    def __call__(self, pieces: Pieces, known: Floats) -> Pieces:
        """The values, for each part of the mixture in turn. The pieces' own columns are first in a root."""
        count, parts = len(pieces.logs), len(self._logs)
        if count <= (most := _POINTS // ((1 + 2 * (len(pieces.means) + len(self._means))) * parts) + 1):
            return self._carried(pieces, known)
        found = [self._carried(pieces.take(slice(k, k + most)), known) for k in range(0, count, most)]
        whole = _joined([Pieces(*(a.reshape(*a.shape[:-1], parts, -1) for a in own)) for own in found])
        return Pieces(*(a.reshape(*a.shape[:-2], -1) for a in whole))

    def _carried(self, pieces: Pieces, known: Floats) -> Pieces:
        (size, count), draws = pieces.means.shape, len(self._means)
        inputs = size + draws
        points = np.empty((inputs, 1 + 2 * inputs, len(self._logs), count))
        points[:size], points[size:] = pieces.means[:, None, None], self._means[:, None, :, None]
        for sign, side in ((_PROBE, points[:, 1::2]), (-_PROBE, points[:, 2::2])):
            side[:size, :size] += sign * pieces.roots[:, :, None]
            for k in range(draws):
                side[size + k, size + k] += sign * self._sigmas[k, :, None]
        found = evaluate(self._runner, 0, known, points.reshape(inputs, -1))
        found = found.reshape(len(found), 1 + 2 * inputs, -1)
        middle, changes = found[:, 0], found[:, 1:] - found[:, :1]
        for k in self.angles:
            changes[k, : 2 * self._periodic] = wrapped(changes[k, : 2 * self._periodic])
        logs = (self._logs[:, None] + pieces.logs).ravel()
        if not np.isfinite(
            changes.sum() + middle.sum()
        ):  # a piece is where its middle is, in a domain or not
            changes[~np.isfinite(changes)], logs[~np.isfinite(middle).all(axis=0)] = 0, -np.inf
        slopes, bends = changes[:, ::2] - changes[:, 1::2], changes[:, ::2] + changes[:, 1::2]
        roots = np.concatenate([slopes / (2 * _PROBE), bends * (math.sqrt(2) / 6)], axis=1)
        return Pieces(logs, middle + bends.sum(axis=1) / 6, roots)


class Update:
    """Condition each piece on some of a sensor's readings, which are the first of the `known` values.

    A Kalman update is right for Gaussian noise, however sharp. For other noise it only says where in the
    piece to look, and the density is then summed over points there and over the whole piece.
    """

    def __init__(
        self, mechanism: Mechanism, read: Sequence[int], states: Sequence[int], known: Sequence[int]
    ) -> None:
        tape, varying = mechanism.tape, {*states, *mechanism.laws}
        self._smooth = [k for k in read if _is_sloped(tape, mechanism.values[k], varying)]
        self.order = len(self._smooth)  # the readings that have a density, as against a probability
        values = tuple(mechanism.values[k] for k in self._smooth)
        angles = tuple(j for j, k in enumerate(self._smooth) if k in mechanism.angles)
        own = dataclasses.replace(mechanism, values=values, angles=angles)
        is_fixed = not tape.variables(p for slot in own.draws() for p in own.laws[slot].parameters)
        self._transform = Transform(own, states, known, 0) if values and is_fixed else None
        self._likelihood = None
        if self.order < len(read) or not (self._transform and self._transform.is_gaussian):
            self._likelihood = Likelihood(density(mechanism, {k: known[k] for k in read})).compiled(
                known, states
            )
        has_tails = any(mechanism.laws[slot].family not in (NORMAL, UNIFORM) for slot in own.draws())
        self._scales = (1, 4, 16) if has_tails else (1,)  # of the noise, in the Kalman updates

    def __call__(self, pieces: Pieces, known: Floats) -> Pieces:
        # In the guesses, each piece started as a standard normal.
        size, guesses = len(pieces.means), []
        if self._transform:
            seen = self._transform(pieces, known)
            for scale in self._scales:
                guesses.append(_conditioned(size, seen, scale, known[self._smooth], self._transform.angles))
        if self._likelihood:
            return self._summed(pieces, guesses, known)
        return _inside(pieces, guesses[0])

    def _summed(self, pieces: Pieces, guesses: list[Pieces], known: Floats) -> Pieces:
        def summed(which: slice | Ints) -> tuple[Pieces, Floats, Floats]:
            return self._quadrature(pieces.take(which), [guess.take(which) for guess in guesses], known)

        (size, count), most = pieces.means.shape, _POINTS // (_NODES * (1 + len(guesses)))
        whole = _joined([summed(slice(k, k + most))[0] for k in range(0, count, most)])
        # A piece that is left with much of the belief stays as points, a little blurred, to keep its shape.
        shares = np.nan_to_num(np.exp(whole.logs - np.fmax.reduce(whole.logs)))
        is_heavy, blur = shares > shares.sum() / 8, min(0.15 * size**1.5, 0.6)
        if not is_heavy.any():
            return _inside(pieces, whole)
        own, logs, points = summed(heavy := np.flatnonzero(is_heavy))
        point, k = np.nonzero(np.exp(logs - own.logs) > 0)
        offsets = math.sqrt(1 - blur**2) * points[:, point, k]
        dots = Pieces(logs[point, k], own.means[:, k] + offsets, blur * own.roots[..., k])
        found = _joined([whole.take(~is_heavy), dots])
        return _inside(pieces.take(np.append(np.flatnonzero(~is_heavy), heavy[k])), found)

    def _quadrature(
        self, pieces: Pieces, guesses: list[Pieces], known: Floats
    ) -> tuple[Pieces, Floats, Floats]:
        """On the points of each guess and of the piece, weighted by the balance heuristic.

        Returns the pieces, and each point's log and its offset from its piece's mean.
        """
        assert self._likelihood
        size, count = pieces.means.shape
        nodes, eye = _nodes(size), np.eye(size)[..., None]
        shapes = [(np.zeros((size, 1, count)), eye + np.zeros(count))]
        for logs, means, roots in guesses:
            is_found = np.isfinite(logs)
            shapes.append(
                (np.where(is_found, means, 0)[:, None], np.where(is_found, roots + 1e-13 * eye, eye))
            )
        points = np.hstack([means + np.einsum("icn,ck->ikn", roots, nodes) for means, roots in shapes])
        heights = [
            np.exp(-(whitened(roots, points - means) ** 2).sum(axis=0) / 2)
            / np.einsum("iin->in", roots).prod(axis=0)
            for means, roots in shapes
        ]
        places = pieces.means[:, None] + np.einsum("icn,ckn->ikn", pieces.roots, points)
        logs = self._likelihood(known, places)
        # A piece's far tails are no part of the belief, which may have an edge.
        logs = pieces.logs + np.where(
            heights[0] > 1e-11, logs + np.log(heights[0] / sum(heights) / _NODES), -np.inf
        )
        weights = np.exp(logs - (top := logs.max(axis=0)))
        weights /= (total := weights.sum(axis=0))
        points -= (means := np.einsum("ikn,kn->in", points, weights))[:, None]
        whole = Pieces(
            top + np.log(total), means, triangular(np.einsum("ikn,jkn->ijn", points * weights, points))
        )
        return whole, logs, points


def _joined(parts: Sequence[Pieces]) -> Pieces:
    return Pieces(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def _inside(pieces: Pieces, standard: Pieces) -> Pieces:
    """Back from the coordinates in which each piece is a standard normal."""
    means = pieces.means + np.einsum("icn,cn->in", pieces.roots, standard.means)
    return Pieces(standard.logs, means, np.einsum("icn,cjn->ijn", pieces.roots, standard.roots))


def _conditioned(size: int, seen: Pieces, scale: float, readings: Floats, angles: Sequence[int]) -> Pieces:
    """The standard normals in the first columns of some values' roots, given those values.

    The other columns are noise, which is scaled.
    """
    rows = np.concatenate([np.zeros((size, *seen.roots.shape[1:])), seen.roots])
    rows[range(size), range(size)] = 1
    rows[size:, size:] *= scale
    gaps, logs = readings[:, None] - seen.means, seen.logs
    gaps[angles] = wrapped(gaps[angles])
    means = np.concatenate([np.zeros((size, len(logs))), -gaps])
    for k in reversed(range(size, len(rows))):
        sigma, blur = np.sqrt(np.einsum("cn,cn->n", rows[k], rows[k])), 2**-50 * abs(readings[k - size])
        is_sure = sigma <= blur  # an exact reading of what is known already
        sigma[is_sure] = np.inf
        unit, z = rows[k] / sigma, -means[k] / sigma
        gains = np.einsum("icn,cn->in", rows[:k], unit)
        rows[:k] -= gains[:, None] * unit
        means[:k] += gains * z
        logs = logs + np.where(
            is_sure,
            np.log(abs(means[k]) <= 16 * blur, dtype=float),
            -z * z / 2 - np.log(sigma * math.sqrt(math.tau)),
        )
    return Pieces(logs, means[:size], triangular(squared(rows[:size])))


def _is_sloped(tape: Tape, root: int, varying: set[int]) -> bool:
    """Does a value depend on these other than through comparisons?"""
    sloped = {*varying}
    for slot in tape.ancestors([root]):
        op, args, _ = tape.nodes[slot]
        if op != "less" and sloped.intersection(args[op == "where" :]):
            sloped.add(slot)
    return root in sloped


@functools.cache
def _nodes(size: int) -> Floats:
    """[axis, node]: evenly spread points of equal weight, with a standard normal's mean and covariance."""
    half = np.arange(_NODES // 2) + 0.5
    shares = [half / _NODES, *(half * 2 ** (k / size) % 1 for k in range(1, size))]
    points = np.vectorize(statistics.NormalDist().inv_cdf)(shares)
    points = np.hstack([points, -points])
    return np.asarray(np.linalg.solve(np.linalg.cholesky(points @ points.T / _NODES), points))
