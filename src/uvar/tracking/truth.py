"""Compare a track with ground truth."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uvar.compiled import Flags, Floats
from uvar.solvers.angles import turns, wrapped
from uvar.tracking import stamps as times
from uvar.tracking.loop import ESTIMATE, HI, LO
from uvar.tracking.rows import Rows, Stream, no_rows
from uvar.tracking.tracker import Piece

# The truth is not interpolated across a gap of more than this many times its usual spacing.
MAX_GAP = 3.5


class Score(NamedTuple):
    """Over the steps at which the truth is known. The errors are those of the estimate."""

    steps: int
    inside: float  # the share of them at which every true value is within its bounds
    rms_error: dict[str, float]
    max_error: dict[str, float]


class Judge:
    def __init__(self, truth: Stream, names: Sequence[str], angles: Flags) -> None:
        self._truth, self._rows, self._names, self._angles = truth, no_rows(truth), names, angles
        self._columns = [names.index(name) for name in truth.columns]
        self._spacing = math.nan
        self._steps = self._inside = 0
        self._counts, self._squares, self._largest = np.zeros((3, len(names)))

    def see(self, piece: Piece) -> Floats:
        """Score a piece, and return the truth at its steps: NaN if unknown, an angle near its bounds."""
        truth = np.full(piece.values.shape[:2], np.nan)
        truth[:, self._columns] = self._at(piece)
        estimate, lo, hi = (piece.values[:, :, k] for k in (ESTIMATE, LO, HI))
        middle = (lo[:, self._angles] + hi[:, self._angles]) / 2
        truth[:, self._angles] -= turns(truth[:, self._angles] - middle)
        error, known = (
            np.abs(np.where(self._angles, wrapped(truth - estimate), truth - estimate)),
            ~np.isnan(truth),
        )
        self._steps += int(known.any(axis=1).sum())
        self._inside += int((known.any(axis=1) & ~((truth < lo) | (truth > hi)).any(axis=1)).sum())
        self._counts += known.sum(axis=0)
        self._squares += np.nansum(error**2, axis=0)
        self._largest = np.fmax(self._largest, np.fmax.reduce(error, axis=0))
        return truth

    def score(self) -> Score:
        seen = [(k, name) for k, name in enumerate(self._names) if self._counts[k]]
        return Score(
            self._steps,
            self._inside / self._steps if self._steps else math.nan,
            {name: math.sqrt(self._squares[k] / self._counts[k]) for k, name in seen},
            {name: float(self._largest[k]) for k, name in seen},
        )

    def _at(self, piece: Piece) -> Floats:
        rows, stamps = self._rows, piece.stamps
        while not (len(rows.stamps) and rows.stamps[-1] >= stamps[-1]) and (
            more := next(self._truth.chunks, None)
        ):
            rows = Rows.join(
                [rows.take(slice(max(int(np.searchsorted(rows.stamps, stamps[0])) - 1, 0), None)), more]
            )
            if math.isnan(self._spacing) and len(distinct := np.unique(rows.stamps)) > 1:
                self._spacing = float(np.median(times.seconds(np.diff(distinct))))
        self._rows = rows
        if not len(rows.stamps):
            return np.full((len(stamps), len(self._columns)), np.nan)
        after = np.searchsorted(rows.stamps, stamps).clip(max=len(rows.stamps) - 1)
        exact = rows.stamps[after] == stamps
        before = np.where(exact, after, (after - 1).clip(min=0))
        gap, into = (
            times.seconds(rows.stamps[after] - rows.stamps[before]),
            times.seconds(stamps - rows.stamps[before]),
        )
        usable = exact | ((into > 0) & (into < gap) & (gap <= MAX_GAP * self._spacing))
        start = rows.values[before].mean(axis=2)
        change = rows.values[after].mean(axis=2) - start
        change = np.where(self._angles[self._columns], wrapped(change), change)
        share = np.where(usable, into / np.where(gap > 0, gap, 1), np.nan)
        values: Floats = start + share[:, None] * change
        return values
