"""The exact Bayes filter and smoother on finite states."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.distributions.discrete import Categorical
from uvar.errors import InputError
from uvar.models.chains import Sensor
from uvar.models.system import System
from uvar.tape.densities import density
from uvar.tape.evaluation import at_points
from uvar.tape.graph import Curve, NamedCurve, Tape, Variable
from uvar.tracking.beliefs import COVERAGE, Memory, Options, middles
from uvar.tracking.blocks import Block, motion_columns, sensor_columns
from uvar.tracking.histogram import passes
from uvar.tracking.histogram.draws import Likelihood, variants
from uvar.tracking.result import Pile

_MAX_ENTRIES = 2**22  # that are worked out at once, over all the steps of a call


class FiniteBelief:
    """`probabilities` is [step, state], for the steps of the last call."""

    def __init__(self, system: System, curves: Mapping[NamedCurve, Curve], options: Options) -> None:
        assert system.chain
        if options.cells is not None:
            raise InputError("cells are for continuous states, but this system's are finite")
        self._chain, self._tape, count = system.chain, system.tape.copy(curves), len(system.chain.states)
        odds, labels = self._chain.motion, self._chain.labels
        self._motion = passes.Motion.of(odds.fixed, odds.rows, odds.columns)
        self._inputs = [Variable("known", name) for name in motion_columns(system)]
        self._needed = [k for k, v in enumerate(self._inputs) if v in self._tape.variables(odds.slots)]
        self._sensors = [
            _Reader(self._tape, name, sensor, sensor_columns(system, name))
            for name, sensor in self._chain.sensors.items()
        ]
        self._span = max(_MAX_ENTRIES // max([len(odds.slots), count, *(s.size for s in self._sensors)]), 1)
        self._values, self._places = (
            np.zeros((len(system.names), count)),
            np.zeros((len(system.names), count), np.int64),
        )
        for q, (name, own) in enumerate(self._chain.values.items()):
            numbers = {label: k for k, label in enumerate(labels.get(name, ()))}
            distinct, self._places[q] = np.unique([numbers.get(x, x) for x in own], return_inverse=True)
            self._values[q, : len(distinct)] = distinct
        with np.errstate(divide="ignore"):
            self._belief = passes.packed(np.log(self._chain.start))
        self._past: list[tuple[Block, Flags]] | None = [] if options.smooth else None
        self._filtered, self.steps_a_call = Pile(), 1 + 2**19 // count
        self.log_likelihood, self.probabilities = 0.0, self._chain.start[None]

    @property
    def kind(self) -> str:
        return "exact" if all(sensor.is_exact for sensor in self._sensors) else "approximate"

    def run(self, block: Block, out: Floats) -> Sequence[int]:
        shape, used = (block.steps, len(self._belief)), np.ones(len(block.lines), bool)
        beliefs = np.empty(shape) if self._past is None else self._filtered.extend(*shape)
        for at in range(0, block.steps, self._span):
            part = block.part(at, stop := min(at + self._span, block.steps))
            own = used[block.first[at] - block.first[0] : block.first[stop] - block.first[0]]
            steps, scales = self._steps(part, own)
            self.log_likelihood += passes.forward(self._motion, steps, self._belief, beliefs[at:stop])
            self.log_likelihood += float(scales[steps.kinds[own]].sum())
            if self._past is not None:
                self._past.append((part, own))
        if self._past is None:
            self._report(beliefs, out)
        return np.flatnonzero(~used).tolist()

    def current(self) -> Categorical:
        return self._distribution(self.probabilities[-1].copy())

    def memory(self) -> Memory:
        own = {"belief": self._belief.copy(), "probabilities": self.probabilities[-1:].copy()}
        return own | {"log_likelihood": self.log_likelihood}

    def recall(self, memory: Memory) -> None:
        self._belief[:], self.probabilities = memory["belief"], memory["probabilities"]
        self.log_likelihood = memory["log_likelihood"]

    def smooth(self, out: Floats) -> Callable[[int], Any]:
        assert self._past is not None
        odds, later, stop = self._chain.motion, np.ones(len(self._belief)), len(out)
        reverse, beliefs = passes.Motion.of(odds.fixed.T, odds.columns, odds.rows), self._filtered.whole()[1]
        while self._past:
            block, used = self._past.pop()
            here, stop = beliefs[stop - block.steps : stop], stop - block.steps
            passes.backward(reverse, self._steps(block, used)[0], later, here)
        self._report(beliefs, out)
        return lambda step: self._distribution(beliefs[step])

    def _distribution(self, weights: Floats) -> Categorical:
        return Categorical.of(self._chain.states, weights).approximate(self.kind != "exact")

    def _report(self, beliefs: Floats, out: Floats) -> None:
        passes.report(
            beliefs, self._values, self._places, (1 - COVERAGE) / 2, np.empty(len(self._belief)), out
        )
        self.probabilities = beliefs

    def _steps(self, block: Block, used: Flags) -> tuple[passes.Steps, Floats]:
        """With the log of the scale that each kind of reading's likelihoods were divided by."""
        moving, moves = ~np.isnan(block.inputs[:, 0, 0]), np.full(block.steps, -1)
        inputs, moves[moving] = _distinct(middles(block.inputs[:, self._needed][moving]))
        known = {self._inputs[k]: column for k, column in zip(self._needed, inputs.T, strict=True)}
        entries = np.ascontiguousarray(self._chain.motion.entries(self._tape, known, len(inputs)))
        kinds, found = np.zeros(len(used), np.int64), [np.zeros((0, len(self._belief)))]
        for k, sensor in enumerate(self._sensors):
            if (own := block.sensors == k).any():
                rows, which = _distinct(middles(block.known[own, : sensor.width]))
                kinds[own] = which + sum(map(len, found))
                found.append(sensor.logs(rows))
        logs = np.concatenate(found)
        scales = np.maximum(logs.max(axis=1), -np.finfo(float).max)
        first = block.first - block.first[0]
        return passes.Steps(moves, entries, first, kinds, passes.packed(logs - scales[:, None]), used), scales


class _Reader:
    """One sensor's likelihoods."""

    def __init__(self, tape: Tape, name: str, sensor: Sensor, columns: list[str]) -> None:
        self._tape, self._name, self._sensor, self.width = tape, name, sensor, len(columns)
        self._columns = [Variable("known", column) for column in columns]
        self._terms: dict[bytes, list[tuple[int, int, int, Likelihood]]] = {}
        self.size, self.is_exact = sum(len(odds.slots) for odds in sensor.tables.values()), True

    def logs(self, rows: Floats) -> Floats:
        """[row, state]"""
        tables, logs = self._sensor.tables, np.zeros((len(rows), len(self._sensor.mechanisms)))
        for column, odds in zip(rows.T, tables.values(), strict=False):
            read = ~np.isnan(column)
            options = column[read].astype(int)
            chances = odds.fixed.T[options]
            entries = odds.entries(
                self._tape, dict(zip(self._columns, rows[read].T, strict=True)), len(options)
            )
            row, entry = np.nonzero(options[:, None] == odds.columns)
            chances[row, odds.rows[entry]] = entries[row, entry]
            with np.errstate(divide="ignore"):
                logs[read] += np.log(chances)
        present = ~np.isnan(rows[:, len(tables) : len(tables) + len(self._sensor.numbers)])
        for pattern in np.unique(present[present.any(axis=1)], axis=0) if present.size else ():
            own = (present == pattern).all(axis=1)
            logs[own] += self._numbers(pattern, rows[own])
        return logs

    def _numbers(self, pattern: Flags, rows: Floats) -> Floats:
        if (key := pattern.tobytes()) not in self._terms:
            try:
                self._terms[key] = [*self._derived(pattern)]
            except InputError as error:
                raise InputError(f"sensor {self._name!r}: {error}") from None
        known = dict(zip(self._columns, np.ascontiguousarray(rows.T), strict=True))
        orders = sorted({order for _, order, _, _ in self._terms[key]})
        found = np.full((len(orders), len(self._sensor.mechanisms), len(rows)), -np.inf)
        with np.errstate(all="ignore"):
            for state, order, weight, likelihood in self._terms[key]:
                logs = np.log(at_points(self._tape, [weight], known)[0]) + likelihood.logs(known)
                own = found[orders.index(order), state]
                np.logaddexp(own, np.where(np.isnan(logs), -np.inf, np.minimum(logs, 1e300)), out=own)
        # A value that has a probability, as a stuck sensor's does, outweighs any density.
        return np.asarray(found[(found > -np.inf).any(axis=1).argmax(axis=0), :, np.arange(len(rows))])

    def _derived(self, pattern: Flags) -> Iterator[tuple[int, int, int, Likelihood]]:
        columns = self._columns[len(self._sensor.tables) :]
        readings = {k: self._tape.variable(columns[k]) for k in np.flatnonzero(pattern).tolist()}
        for state, mechanism in enumerate(self._sensor.mechanisms):
            for weight, variant in variants(dataclasses.replace(mechanism, tape=self._tape)):
                likelihood = Likelihood(found := density(variant, readings))
                self.is_exact &= likelihood.is_exact
                yield state, found.order, weight.slot, likelihood


def _distinct(rows: Floats) -> tuple[Floats, Ints]:
    """The rows that differ, and each row's place among them."""
    if not rows.shape[1]:
        return rows[:1], np.zeros(len(rows), np.int64)
    keys = (
        np.ascontiguousarray(rows).view(np.int64 if rows.shape[1] == 1 else f"V{8 * rows.shape[1]}").ravel()
    )
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct.view(float).reshape(-1, rows.shape[1]), places
