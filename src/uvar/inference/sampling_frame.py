"""Draws of roots about the mode, for those with no distribution to draw from, or with one far too wide."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.inference.observed import Observed
from uvar.inference.sampling_batches import Batch
from uvar.inference.sampling_mixture import Piece, inverse, triangular
from uvar.models.nodes import Node
from uvar.tape.evaluation import at_points
from uvar.tape.laws import UNIFORM

_STRETCH = 4  # so that three sigmas of a normal reach 80,000 widths
_SETTLED, _OUTRUN = 4, 1e6  # the factors by which a width may be off at the end, and on the way


def roots_of(observed: Observed) -> dict[str, Floats]:
    """The continuous roots that were not read, each with its [lo or hi, item] if it is a Box."""
    roots = (node for node in observed.nodes if not (node.parents or node.table or node.names[1:]))
    return {node.names[0]: _ends(node) for node in roots if node.names[0] not in observed.whole}


def _ends(node: Node) -> Floats:
    mechanism = node.mechanisms[()]
    laws = [mechanism.laws.get(slot) for slot in dict.fromkeys(mechanism.values)]
    slots = [slot for law in laws if law and law.family == UNIFORM for slot in law.parameters]
    if len(slots) < 2 * len(mechanism.values) or mechanism.tape.variables(slots):
        return np.full((2, len(mechanism.values)), np.nan)
    return np.reshape(at_points(mechanism.tape, slots, {}), (-1, 2)).T


class Frame:
    """The free items are centre + axes @ (width * sinh(4 z)): even near the centre, and of many sizes beyond.

    The axes follow the mode's curvature, or the stretch would bend a narrow ridge. The weights undo all of
    this, so the frame bears only on how well the posterior is covered.
    """

    def __init__(
        self,
        observed: Observed,
        ends: Mapping[str, Floats],
        starts: Sequence[Mapping[str, Any]],
        states: Mapping[str, int] | None = None,
    ) -> None:
        """The `peaks` are sought from the `starts`, with finite nodes in some `states`.

        Failing that, the first start is the centre.
        """
        from uvar.inference.mode_peaks import peaks_in

        self.names, self._cuts = [*ends], np.cumsum([own.shape[1] for own in ends.values()])[:-1]
        lo, hi = np.hstack([*ends.values()])
        self._free = np.flatnonzero(np.isnan(np.hstack([*map(observed.point, ends)])) & (lo != hi))
        self._centre, self.normals = np.hstack([np.ravel(starts[0][name]) for name in ends]), len(self._free)
        self.peaks = peaks_in(observed, starts, self.names, self._free, states)
        if self.peaks:
            self._centre[self._free], self._axes = self.peaks[0].z, triangular(self.peaks[0].root)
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
        batch.logs += logs.sum(axis=0)
        batch.values.update(zip(self.names, np.split(values, self._cuts), strict=True))

    def pieces(self, size: int) -> Iterator[Piece]:
        """A piece of a proposal at each mode, for so many normals, of which the frame takes the first."""
        for peak in self.peaks if size else ():
            mean, root, own = np.zeros(size), np.eye(size), slice(self.normals)
            gap = self._gaps(peak.z[:, None])
            mean[own] = np.arcsinh(gap / self._width).ravel() / _STRETCH
            slopes = _STRETCH * np.hypot(gap, self._width)
            root[own, own] = triangular(inverse(self._axes) @ peak.root / slopes)
            yield Piece(0.9 / len(self.peaks), mean, root)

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
