"""Draws of the roots that are unbounded Boxes, which have no distribution to draw from."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.inference.observed import Observed
from uvar.inference.sampling_batches import Batch
from uvar.inference.sampling_formulas import FAR
from uvar.inference.sampling_mixture import Piece, inverse, triangular
from uvar.models.nodes import Node
from uvar.tape.evaluation import at_points
from uvar.tape.laws import UNIFORM

_STRETCH = 4  # so that three sigmas of a normal reach 80,000 widths
_SETTLED, _OUTRUN = 4, 1e6  # the factors by which a width may be off at the end, and on the way


def flat_roots(observed: Observed) -> dict[str, Floats]:
    """Each one's [lo or hi, item]."""
    roots = (node for node in observed.nodes if not (node.parents or node.table or node.names[1:]))
    found = {node.names[0]: _ends(node) for node in roots if node.names[0] not in observed.whole}
    return {name: ends for name, ends in found.items() if np.isinf(ends).any()}


def _ends(node: Node) -> Floats:
    mechanism = node.mechanisms[()]
    laws = [mechanism.laws.get(slot) for slot in dict.fromkeys(mechanism.values)]
    slots = [slot for law in laws if law and law.family == UNIFORM for slot in law.parameters]
    if len(slots) < 2 * len(mechanism.values) or mechanism.tape.variables(slots):
        return np.zeros((2, 0))
    return np.reshape(at_points(mechanism.tape, slots, {}), (-1, 2)).T


class Frame:
    """The free items are centre + axes @ (width * sinh(4 z)): even near the centre, and of many sizes beyond.

    The axes follow the mode's curvature, or the stretch would bend a narrow ridge. The weights undo all of
    this, so the frame bears only on how well the posterior is covered.
    """

    def __init__(self, observed: Observed, ends: Mapping[str, Floats], mode: Mapping[str, Any]) -> None:
        from uvar.inference.mode_peaks import peaks_in

        self.names, self._cuts = [*ends], np.cumsum([own.shape[1] for own in ends.values()])[:-1]
        lo, hi = np.hstack([*ends.values()])
        self._free = np.flatnonzero(np.isnan(np.hstack([*map(observed.point, ends)])) & (lo < hi))
        self._centre, self.normals = np.hstack([np.ravel(mode[name]) for name in ends]), len(self._free)
        self._lo, self._hi = lo[:, None], hi[:, None]
        self._height = -np.log((hi - lo)[(lo < hi) & (hi - lo < math.inf)]).sum()
        self._peaks = peaks_in(observed, mode, self.names, self._free)
        if self._peaks:
            self._centre[self._free], self._axes = self._peaks[0].z, triangular(self._peaks[0].root)
            self._width = np.full((self.normals, 1), 4.0)
        else:
            centre, self._axes = self._centre[self._free, None], np.eye(self.normals)
            self._width = np.where(centre == 0, 1, abs(centre) / 100)

    @property
    def has_run_away(self) -> bool:
        return not (self._width < 1e200).all()

    def run(self, batch: Batch) -> None:
        turn = _STRETCH * (z := batch.take(self.normals))
        values = np.repeat(self._centre[:, None], batch.size, axis=1)
        values[self._free] += self._axes @ (self._width * np.sinh(turn))
        slopes = np.log(abs(np.diag(self._axes))[:, None] * self._width * _STRETCH / 2)
        logs = slopes + np.logaddexp(turn, -turn) + (z**2 + math.log(math.tau)) / 2
        batch.logs += self._height + logs.sum(axis=0)
        beyond = np.maximum(0, np.maximum(self._lo - values, values - self._hi))[self._free]
        batch.misses += np.fmin((beyond / (abs(self._axes) @ self._width)).sum(axis=0), FAR)
        batch.values.update(zip(self.names, np.split(values, self._cuts), strict=True))

    def pieces(self, size: int) -> Iterator[Piece]:
        """A piece of a proposal at each mode, for so many normals, of which the frame takes the first."""
        for peak in self._peaks if size else ():
            mean, root, own = np.zeros(size), np.eye(size), slice(self.normals)
            gap = self._gaps(peak.z[:, None])
            mean[own] = np.arcsinh(gap / self._width).ravel() / _STRETCH
            slopes = _STRETCH * np.hypot(gap, self._width)
            root[own, own] = triangular(inverse(self._axes) @ peak.root / slopes)
            yield Piece(0.9 / len(self._peaks), mean, root)

    def refit(self, batch: Batch, weights: Floats, is_final: bool) -> bool:
        """Take the widths from weighted draws, if they are far off. Did they change?"""
        kept = weights > 0
        values = np.vstack([batch.values[name] for name in self.names])[self._free][:, kept]
        gaps = abs(self._gaps(values))
        reach = np.quantile(gaps, 0.95, axis=1, method="inverted_cdf", weights=weights[kept])[:, None]
        growth = (width := np.where(reach > 0, 2 * reach, self._width)) / self._width
        is_off = np.maximum(growth, 1 / growth) > _SETTLED if is_final else growth > _OUTRUN
        if not is_final:  # the centre said nothing of the size, as with one of 0
            width = np.where(is_off, np.maximum(width, 1), self._width)
        self._width = width if is_off.any() else self._width
        return bool(is_off.any())

    def _gaps(self, free: Floats) -> Floats:
        return np.asarray(inverse(self._axes) @ (free - self._centre[self._free, None]))
