"""A proposal that follows the posterior as the readings are phased in."""

import math
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.inference.observed import Observed
from uvar.inference.sampling_batches import Batch
from uvar.inference.sampling_formulas import FAR
from uvar.inference.sampling_frame import Frame
from uvar.inference.sampling_mixture import Mixture, Piece, effective, fitted, scaled
from uvar.inference.sampling_scouts import scanned, scouted
from uvar.inference.sampling_steps import Labels, naming, steps_of

_BLOCK, _SMALL_TRIAL = 2**13, 2**14
_MAX_STAGES, _MAX_IDLE = 300, 5
_MAX_FRAMES, _MAX_FRAMED = 6, 200  # for flat roots: frames, and stages over all of them
_TRIAL, _MAX_TRIAL = 4000, 40_000
_SCOUTS, _SCOUTED = (400, 1600, 3200, 3200), 12  # chains in each search, and the most normals for one
_KEPT = 0.3  # of the effective size, from one stage to the next
_FEW, _MANY = 64, 120  # normals up to which the proposal covers those of the readings too, and any at all


class _ReframedError(Exception):
    """A frame has changed, so the proposal must start again."""


class Sampler:
    def __init__(
        self, observed: Observed, rng: np.random.Generator, frame: Frame | None, has_chains: bool = True
    ) -> None:
        """The chains that look for modes can be spared if the `frame` has those that they found before."""
        self._observed, self._rng, self._has_chains = observed, rng, has_chains
        labels = [
            node for node in observed.nodes if node.table and node.names[0] not in observed.problem.chosen
        ]
        self._steps = steps_of(observed.nodes, observed, 1 / (len(labels) + 3), frame.names if frame else ())
        self._frame, self._stages, framed = frame, 0, frame.normals if frame else 0
        unread = (step for step in self._steps if not observed.whole.issuperset(step.node.names))
        self.unknowns = hidden = framed + sum(step.normals for step in unread)
        total = framed + sum(step.normals for step in self._steps)
        self._size = total if total <= _FEW else hidden if hidden <= _MANY else 0
        self._trial = min(
            max(_TRIAL, 4 * self._size**2, 400 * len(labels)),
            _MAX_TRIAL if self._size > _SCOUTED else _SMALL_TRIAL,
        )
        self._can_learn = bool(self._size or labels)
        self._restart()
        self._order = math.inf  # the least that any possible draw has had

    @property
    def is_fitted(self) -> bool:
        """Does the proposal cover the continuous unknowns?"""
        return self._size > 0

    def trial(self) -> tuple[Floats, dict[str, Any]]:
        """As `sample`, for a few draws from the proposal as it stands."""
        return self._last(_TRIAL)

    def centres(self) -> dict[str, Any]:
        """The values of the unread names in the middle of each of the proposal's pieces."""
        means = [np.zeros(self._size), *(piece.mean for piece in (*self._fitted, *self._spots))]
        return self._run(np.transpose(means)).values

    def sample(self, count: int) -> tuple[Floats, dict[str, Any]]:
        """The logs of the draws' weights, and the values of the unread names. `prepare` comes first."""
        found = self._last(count)
        if effective(scaled(found[0])) > count / 20 or 2 * self._trial > _MAX_TRIAL or not self._can_learn:
            return found
        self._trial = _MAX_TRIAL
        self.prepare()
        return self._last(count)

    def _restart(self) -> None:
        """A frame's modes are always in the proposal. If it has all the normals, they start it too."""
        self._spots = [*self._frame.pieces(self._size)] if self._frame else []
        self._fitted = [*self._spots] if self._frame and self._frame.normals == self._size else []

    def prepare(self) -> None:
        """Fit the proposal, and anew whenever the frame turns out to need other widths."""
        if not self._can_learn:
            return None
        for _ in range(_MAX_FRAMES):
            try:
                batch = self._scout(self._adapt(self._batch(self._trial), math.inf, 0.0))
                return self._refit(batch, scaled(self._logs(batch)), is_final=True)
            except _ReframedError:
                self._restart()
        raise self._unsettled()

    def _refit(self, batch: Batch, weights: Floats, is_final: bool) -> None:
        self._stages += 1
        if self._frame and (self._stages > _MAX_FRAMED or self._frame.has_run_away):
            raise self._unsettled()
        if self._frame and weights.any() and self._frame.refit(batch, weights, is_final):
            raise _ReframedError

    def _unsettled(self) -> InputError:
        names = self._frame.names if self._frame else []
        return InputError(
            f"the posterior of {', '.join(map(repr, names))} does not settle, so it may be improper: "
            "an unbounded Box is a flat prior, which the readings must confine; give it bounds, or ask for "
            "point_estimate()"
        )

    def _adapt(self, batch: Batch, level: float, power: float) -> Batch:
        """Each stage aims at the draws that miss by a `level` at most, or at a `power` of the likelihood."""
        idle, best = 0, 0.0
        for stage in range(_MAX_STAGES):
            misses, before = self._misses(batch), (level, power)
            share = effective(scaled(self._logs(batch))) / batch.size
            if (share > 0.4 and (power == 1 or not stage)) or idle == _MAX_IDLE:
                break
            level = level and self._level(batch.ratios, misses, level)
            logs = np.where(misses > level, -np.inf, batch.ratios)
            if not level:
                likelihood = np.where(misses > 0, 0, batch.logs)
                # A proposal that lags behind gets a few stages to catch up, or it would lose modes.
                if not power or idle > 1 or effective(scaled(logs + power * likelihood)) > batch.size / 8:
                    power = self._power(logs, likelihood, power)
                logs = logs + power * likelihood
            has_moved = level < before[0] or power > 1.01 * before[1] or (power == 1 and share > 1.2 * best)
            idle, best = 0 if has_moved else idle + 1, max(best, share)
            self._refit(batch, weights := scaled(logs), is_final=False)
            self._learn(batch, weights)
            batch = self._batch(self._trial)
        return batch

    def _scout(self, batch: Batch) -> Batch:
        """Where chains from the prior find a mode that was missed, more chains may find another."""
        for count in _SCOUTS if self._has_chains and 0 < self._size <= _SCOUTED else ():
            starts = self._rng.standard_normal((self._size, count))
            spots, is_weighty = scouted(self._heights, starts, self._mixture, self._total(batch), self._rng)
            batch = self._widened(batch, spots)
            if not is_weighty:
                break
        if not self._fitted:
            return batch
        main = max(self._fitted, key=lambda piece: piece.share)
        return self._widened(batch, scanned(self._heights, main, self._mixture, self._total(batch)))

    def _widened(self, batch: Batch, spots: list[Piece]) -> Batch:
        self._spots += spots
        is_refitted = spots and self._size <= _SCOUTED  # with more normals, a fit would merge them again
        return self._adapt(self._batch(self._trial), 0.0, 1.0) if is_refitted else batch

    def _total(self, batch: Batch) -> float:
        return float(np.logaddexp.reduce(self._logs(batch))) - math.log(batch.size)

    def _heights(self, normals: Floats) -> tuple[Floats, Floats]:
        batch = self._run(normals)
        return self._logs(batch) - np.square(normals).sum(axis=0) / 2, self._misses(batch)

    def _level(self, ratios: Floats, misses: Floats, last: float) -> float:
        """The least miss that enough draws are within."""
        order = np.argsort(misses)
        weights, ranked = scaled(ratios[order]), misses[order]
        sizes = weights.cumsum() ** 2 / np.square(weights).cumsum()
        reached = np.flatnonzero(
            sizes >= self._wanted(sizes[max(0, np.searchsorted(ranked, last, "right") - 1)])
        )
        level = min(last, ranked[reached[0]] if len(reached) else last)
        closer = ranked[ranked < last]
        return float(closer[-1] if level == last and len(closer) else level)

    def _power(self, logs: Floats, likelihood: Floats, last: float) -> float:
        """The highest power of the likelihood that leaves enough effective draws."""
        wanted = self._wanted(effective(scaled(logs + last * likelihood)))
        if effective(scaled(logs + likelihood)) >= wanted:
            return 1.0
        lo, hi = math.log(max(last, 1e-300)), 0.0
        for _ in range(20):
            middle = (lo + hi) / 2
            is_enough = effective(scaled(logs + math.exp(middle) * likelihood)) >= wanted
            lo, hi = (middle, hi) if is_enough else (lo, middle)
        return max(last, math.exp(lo) if lo > -690 else 0.0)

    def _wanted(self, present: float) -> float:
        return max(_KEPT * present, min(0.8 * present, self._size**2), 100)

    def _learn(self, batch: Batch, weights: Floats) -> None:
        if not weights.any():
            return
        # A few huge weights would shrink the proposal onto their own points.
        least = min(int(np.count_nonzero(weights)), 400 + 5 * self._size)
        if effective(weights) < least:
            weights = np.minimum(weights / np.partition(weights, -least)[-least], 1)
        if self._size:
            self._fitted = fitted(batch.normals, weights) or self._fitted
        counts = weights * effective(weights) / weights.sum()
        for step in self._steps:
            if isinstance(step, Labels):
                step.learn(batch, counts)

    def _last(self, count: int) -> tuple[Floats, dict[str, Any]]:
        logs, orders, values = np.empty(count), np.empty(count), dict[str, Any]()
        for start in range(0, count, _BLOCK):
            batch, part = self._batch(min(_BLOCK, count - start)), slice(start, start + _BLOCK)
            logs[part], orders[part] = self._logs(batch), batch.orders
            for name, own in batch.values.items():
                if name not in values:
                    values[name] = np.empty((*own.shape[:-1], count), own.dtype)
                values[name][..., part] = own
        return np.where(orders > self._order, -np.inf, logs), values

    @property
    def _mixture(self) -> Mixture:
        return Mixture(self._size, self._fitted, self._spots)

    def _batch(self, count: int) -> Batch:
        if not (self._fitted or self._spots):
            return self._run(self._rng.standard_normal((self._size, count)))
        batch = self._run((mixture := self._mixture).draw(count, self._rng))
        batch.ratios += mixture.ratios(batch.normals)
        return batch

    def _run(self, normals: Floats) -> Batch:
        known = {
            name: np.array([k], np.min_scalar_type(k)) for name, k in self._observed.problem.chosen.items()
        }
        batch = Batch(normals, known, self._rng)
        if self._frame:
            self._frame.run(batch)
        for step in self._steps:
            with naming(step.node):
                step.run(batch)
        return batch

    def _logs(self, batch: Batch) -> Floats:
        return np.where(self._misses(batch) > 0, -np.inf, batch.ratios + batch.logs)

    def _misses(self, batch: Batch) -> Floats:
        """Where one draw gives a reading a probability, those that give it only a density miss it."""
        self._order = min(self._order, batch.orders.min(initial=math.inf, where=batch.misses == 0))
        return np.asarray(batch.misses + FAR * np.maximum(batch.orders - self._order, 0))
