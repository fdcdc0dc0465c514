"""The engines `kalman`, `ekf` and `ukf`."""

import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats, packed
from uvar.distributions.gaussian import Gaussian
from uvar.errors import InputError
from uvar.models.system import System
from uvar.solvers.square_roots import FLAT, NORMAL, Sheet
from uvar.tape.graph import Curve, NamedCurve
from uvar.tape.runner import aligned
from uvar.tracking import stamps as times
from uvar.tracking.beliefs import Memory, Options
from uvar.tracking.blocks import Block
from uvar.tracking.gate import Gate, open_gate
from uvar.tracking.gaussian.layout import (
    BENT,
    COUNT,
    CURVED,
    DRAWS,
    FAULT,
    IS_ANGLE,
    LEFT_OUT,
    LOGS,
    NONE,
    OUTPUTS,
    PRODUCT,
    REACH,
    RECORDED,
    Sigma,
    State,
)
from uvar.tracking.gaussian.plan import Plan, padded
from uvar.tracking.gaussian.smoother import backward
from uvar.tracking.gaussian.steps import forward, forward_packed
from uvar.tracking.stamps import Stamps

_plans = weakref.WeakKeyDictionary[System, dict[str, Plan]]()


class Kalman:
    name = "kalman"

    def __init__(self, system: System, curves: Mapping[NamedCurve, Curve], options: Options) -> None:
        plans = {} if curves else _plans.setdefault(system, {})
        if self.name not in plans:
            plans[self.name] = Plan(system, curves, self.name)
        self._plan, self._options = plans[self.name], options
        self.kind, self._state = self._plan.kind, _first_state(self._plan, options.smooth, open_gate(system))
        self.steps_a_call = 1 + 2**25 // len(self._state.sheet.cells)  # a fraction of a second
        self._history: list[tuple[Stamps, Floats]] = []

    @property
    def log_likelihood(self) -> float:
        return float(self._state.totals[LOGS] - math.log(self._state.totals[PRODUCT]))

    def run(self, block: Block, out: Floats) -> Sequence[int]:
        state = self._state
        retiring = len(block.sensors) * (2 * int(state.parts[:, DRAWS].max()) + state.states + 1)
        room = self._options.smooth * (block.steps * len(state.sheet.cells) // 2 + retiring * state.base)
        state = state._replace(left_out=np.empty(len(block.sensors), np.int64), records=np.empty(room))
        state.counters[LEFT_OUT] = state.counters[RECORDED] = 0
        if (done := forward(state, block, out)) < block.steps:
            raise self._fault(state, block.stamps[done : done + 1])
        if room:
            state.records.resize(state.counters[RECORDED], refcheck=False)
            self._history.append((block.stamps, state.records))
        return state.left_out[: state.counters[LEFT_OUT]].tolist()  # type: ignore[no-any-return]

    def current(self) -> Gaussian:
        return self._distribution(self._state.sheet)

    def memory(self) -> Memory:
        """`sources` has the mean, then so many `flats`, and then the normal sources."""
        (cells, ends, stride), state = self._state.sheet, self._state
        sources = cells[: ends[NORMAL]].reshape(-1, stride)[:, state.base : state.base + state.states]
        return {
            "sources": sources.copy(),
            "flats": int(ends[FLAT]) // stride - 1,
            "totals": state.totals[: REACH + state.states].copy(),
            "gate": state.gate.ledgers.copy(),
        }

    def recall(self, memory: Memory) -> None:
        (cells, ends, stride), state, sources = self._state.sheet, self._state, memory["sources"]
        cells[:], state.totals[:], state.counters[FAULT] = 0, 0, NONE
        cells.reshape(-1, stride)[: len(sources), state.base : state.base + state.states] = sources
        ends[FLAT], ends[NORMAL] = (1 + memory["flats"]) * stride, len(sources) * stride
        state.totals[: REACH + state.states], state.gate.ledgers[:] = memory["totals"], memory["gate"]

    def stepper(self, block: Block, out: Floats) -> Callable[[], bool] | None:
        """A quick `run` of a step with at most one row, which the caller rewrites in place.

        After it returns False, for a fault or a row left out, the engine must `recall`. There is none where a
        report changes the sheet, as a step could not then be taken row by row.
        """
        if self._state.parts[OUTPUTS, CURVED] != NONE:
            return None
        return packed(forward_packed, self._state._replace(left_out=np.zeros(1, np.int64)), block, out)

    def smooth(self, out: Floats) -> Callable[[int], Any]:
        cells, ends, stride = self._state.sheet
        cells, ends = cells.copy(), ends.copy()
        state, end, kept = self._state._replace(sheet=Sheet(cells, ends, stride)), len(out), []
        for stamps, records in reversed(self._history):
            state, start = state._replace(records=records), end - len(stamps)
            state.counters[RECORDED], size = len(records), 1 if self._options.keep else len(stamps)
            for at in range(end - size, start - 1, -size):
                if left := backward(state, out[at : at + size]):
                    raise self._fault(state, stamps[at - start + left - 1 :])
                kept.append(self._distribution(Sheet(cells[len(cells) // 2 :], ends[3:], stride)))
            end = start
        return kept[::-1].__getitem__

    def _distribution(self, sheet: Sheet) -> Gaussian:
        (cells, ends, stride), state = sheet, self._state
        rows = cells[: ends[NORMAL]].reshape(-1, stride)[:, state.base : state.base + state.states]
        first = ends[FLAT] // stride
        mean, flat, root = rows[0].copy(), rows[1:first], rows[first:].T.copy()
        mean -= state.formulas[: len(mean), IS_ANGLE] * math.tau * np.floor(mean / math.tau + 0.5)
        if not (unknown := flat.any(axis=0)).any():
            return Gaussian.of(mean, root).approximate(self.kind != "exact")
        # A state that is not known yet gets an infinite variance, and no covariance with any other.
        root[unknown], endless = 0, np.diag(np.where(unknown, np.inf, 0))
        found = Gaussian.of(mean, np.hstack([root, endless[:, unknown]])).approximate()
        found._given_cov = root @ root.T + endless
        return found

    def _fault(self, state: State, stamps: Stamps) -> InputError:
        where = "at a sigma point" if self.name == "ukf" else "or slope at the estimate"
        return InputError(
            f"{self._plan.labels[state.counters[FAULT]]} has no finite value {where}, at time "
            f"{times.seconds(stamps[:1])[0]}; check the start and the noise, or guard the formula with clip"
        )


class Extended(Kalman):
    name = "ekf"


class Unscented(Kalman):
    name = "ukf"


def _first_state(plan: Plan, smooth: bool, gate: Gate) -> State:
    n, parts = plan.start.shape[1], plan.parts
    past = padded(n + plan.flats) if smooth else 0
    base = max(padded(int(parts[:, COUNT].max())), past)
    stride, pairs = base + padded(n) + past, n + int(parts[:, BENT].max())
    # Room for the noises and sigma points of a part and of the outputs, and for the smoother's way back.
    height = len(plan.start) + n + int(parts[:, DRAWS].max()) + 2 * (pairs + 1) + 3 * past + 12
    cells = aligned(2 * height, stride)
    cells[: len(plan.start), base : base + n] = plan.start
    ends = np.array([(1 + plan.flats) * stride, len(plan.start) * stride, base + padded(n)] * 2)
    totals = np.zeros(REACH + padded(n))
    totals[PRODUCT], totals[REACH : REACH + n] = 1, abs(plan.start[0])
    runner = plan.runner._replace(cells=aligned(len(plan.runner.cells)))
    runner.cells[:] = plan.runner.cells
    sigma = Sigma(np.zeros((pairs, 2 * pairs + 1)), np.zeros((base, 2 * pairs + 1)))
    return State(
        sheet=Sheet(cells.ravel(), ends, stride),
        states=n,
        base=base,
        parts=parts,
        formulas=plan.formulas,
        limits=plan.limits,
        matrices=plan.matrices.copy(),
        runner=runner,
        known=np.zeros(2 * plan.known + 4),
        sigma=sigma if (parts[:, CURVED] != NONE).any() else None,
        counters=np.array([NONE, 0, 0, 0]),
        totals=totals,
        gate=gate,
        left_out=np.zeros(0, np.int64),
        records=np.zeros(0),
    )
