"""A gate for the engines that have no predicted covariance: try each row, and take it back if it is wild."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.models.generative import Generative
from uvar.models.system import System
from uvar.solvers.angles import wrapped
from uvar.tape.graph import Curve, NamedCurve, Variable
from uvar.tape.laws import Mechanism
from uvar.tracking.beliefs import Belief, Collapse, Memory, middles
from uvar.tracking.blocks import Block, sensor_columns
from uvar.tracking.gate import arrive, has_budget, open_gate, reject

_CASES = 200  # simulated readings. Only the logarithm of their spread counts, so few will do


class Gated:
    """A `Belief`. The `judge` filters; a `smoother` is then given the rows that it let through.

    A row's surprise is -2 log(its predicted density), less that of the peak of a Gaussian with the predicted
    spreads. For a Gaussian that is the squared Mahalanobis distance. A heavy tail or a second mode lowers it.
    """

    def __init__(
        self, judge: Belief, smoother: Belief | None, system: System, curves: Mapping[NamedCurve, Curve]
    ) -> None:
        self._judge, self._smoother, self._system, self._gate = judge, smoother, system, open_gate(system)
        self._model = None if system.chain else Generative(system, curves)
        self._tape = self._model.tape if self._model else system.tape.copy(curves)
        self._names = [*system.sensors]
        self._readings = [len(part.equations) for part in system.sensors.values()]
        self.probabilities = np.zeros((0, 0))

    @property
    def kind(self) -> str:
        return self._judge.kind

    @property
    def log_likelihood(self) -> float:
        return self._judge.log_likelihood

    def run(self, block: Block, out: Floats) -> Sequence[int]:
        chain, left_out, at = self._system.chain, list[int](), 0
        self.probabilities = np.empty((block.steps, len(chain.states) if chain else 0))
        doubted = np.flatnonzero(has_budget(self._gate)[block.sensors])
        for step in np.unique(np.searchsorted(block.first, doubted, "right") - 1).tolist():
            if not has_budget(self._gate)[block.sensors[block.first[step] : block.first[step + 1]]].any():
                continue
            before = block.part(at, step + 1)
            before.first[-1] = before.first[-2]
            before = before.part(0, before.steps)  # without the last step's rows
            left_out += [block.first[at] + row for row in self._pass(before, out, at)]
            for row in range(block.first[step], block.first[step + 1]):
                left_out += self._try(block, step, row, out)
            at = step + 1
        if at < block.steps:
            left_out += [block.first[at] + row for row in self._pass(block.part(at, block.steps), out, at)]
        if self._smoother:
            known = block.known.copy()
            for row in (~row for row in left_out if row < 0):
                known[row, : self._readings[block.sensors[row]]] = np.nan
            self._smoother.run(block._replace(known=known), out)
        return left_out

    def current(self) -> Any:
        return self._judge.current()

    def smooth(self, out: Floats) -> Callable[[int], Any]:
        assert self._smoother
        found = self._smoother.smooth(out)
        self.probabilities = getattr(self._smoother, "probabilities", self.probabilities)
        return found

    def memory(self) -> Memory:
        return self._judge.memory() | {"gate": self._gate.ledgers.copy()}

    def recall(self, memory: Memory) -> None:
        self._judge.recall(memory)
        self._gate.ledgers[:] = memory["gate"]

    def start_from(self, memory: Memory) -> None:
        getattr(self._judge, "start_from", self._judge.recall)(memory)
        self._gate.ledgers[:] = memory["gate"]

    def _pass(self, block: Block, out: Floats, at: int) -> Sequence[int]:
        left_out = self._judge.run(block, out[at : at + block.steps])
        self.probabilities[at : at + block.steps] = getattr(self._judge, "probabilities", 0)
        return left_out

    def _try(self, block: Block, step: int, row: int, out: Floats) -> list[int]:
        """Returns the row as `run` would, if it is left out."""
        alone = _still(block, step, slice(row, row + 1))
        sensor, known = block.sensors[row], middles(block.known[row])
        present = ~np.isnan(known[: self._readings[sensor]])
        if not (arrive(self._gate.ledgers[sensor]) and present.any()):
            return [row] * len(self._pass(alone, out, step))
        memory = self._judge.memory()
        least = self.log_likelihood - self._gate.limits[present.sum()] / 2
        with np.errstate(all="ignore"):
            spreads = self._spreads(self._names[sensor], known)[present]
        least -= np.log(math.sqrt(math.tau) * spreads[spreads > 0]).sum()
        try:
            if not self._pass(alone, out, step) and self.log_likelihood >= least:
                return []
        except Collapse:
            pass
        self._judge.recall(memory)
        self._pass(_still(block, step, slice(0, 0)), out, step)
        reject(self._gate.ledgers[sensor])
        return [~row]

    def _spreads(self, name: str, row: Floats) -> Floats:
        """Of each cell's predicted reading, or 0 for a label. The draws are the same each time."""
        rng, columns = np.random.default_rng(0), sensor_columns(self._system, name)
        known = {self._tape.variable(Variable("known", c)): x for c, x in zip(columns, row, strict=False)}
        cases: list[tuple[Mechanism, dict[int, Any], int]]
        if self._model:
            belief = self.current()
            points = np.reshape(belief.points[_picks(belief.weights)], (_CASES, -1))
            states = dict(zip(self._model.states, points.T, strict=True))
            cases = [(self._model.sensors[name], known | states, _CASES)]
        else:
            assert self._system.chain
            picks = np.unique(_picks(self._judge.memory()["probabilities"][-1]), return_counts=True)
            own = self._system.chain.sensors[name].mechanisms
            cases = [
                (dataclasses.replace(own[k], tape=self._tape), known, n) for k, n in zip(*picks, strict=True)
            ]
        drawn = np.hstack([np.reshape(m.evaluate(m.values, given, n, rng), (-1, n)) for m, given, n in cases])
        for k in cases[0][0].angles:
            drawn[k] = wrapped(drawn[k] - np.angle(np.nansum(np.exp(1j * drawn[k]))))
        spreads = [own[np.isfinite(own)].std() if np.isfinite(own).any() else 0.0 for own in drawn]
        return np.append(np.zeros(len(self._system.sensors[name].equations) - len(spreads)), spreads)


def _still(block: Block, step: int, rows: slice) -> Block:
    """Some rows of a step, with no motion."""
    first, inputs = np.array([0, rows.stop - rows.start]), np.full_like(block.inputs[:1], np.nan)
    own = block.sensors[rows], block.lines[rows], block.known[rows]
    return Block(block.stamps[step : step + 1], inputs, first, *own)


def _picks(weights: Floats) -> Any:
    """A systematic sample."""
    totals = np.cumsum(weights)
    return np.searchsorted(totals, (np.arange(_CASES) + 0.5) * (totals[-1] / _CASES))
