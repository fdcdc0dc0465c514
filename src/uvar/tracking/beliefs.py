"""Run a probabilistic engine over a timeline."""

import dataclasses
import functools
import importlib
import math
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.models.entries import stem
from uvar.models.generative import HALF, Generative
from uvar.models.system import System
from uvar.tape.graph import Curve, NamedCurve, Variable
from uvar.tracking import stamps as times
from uvar.tracking.blocks import Block, motion_columns
from uvar.tracking.tracker import CONFLICT, PROBABLE, STEPS_A_CALL, Conflict, Outlier, Piece

COVERAGE = 0.99  # of each state's interval
# Each is made from a system, its curves and the options. It is imported only when it is used.
BELIEFS = {
    "kalman": "uvar.tracking.gaussian.engine:Kalman",
    "ekf": "uvar.tracking.gaussian.engine:Extended",
    "ukf": "uvar.tracking.gaussian.engine:Unscented",
    "particle": "uvar.tracking.particles.engine:Particles",
    "histogram": "uvar.tracking.histogram.engine:Histogram",
}
GAUSSIAN = ("kalman", "ekf", "ukf")
SMOOTHERS = (*GAUSSIAN, "histogram")
_defaults = weakref.WeakKeyDictionary[System, str]()
Memory = dict[str, Any]


class Collapse(InputError):
    """An engine cannot take in a reading, and must `recall` before it goes on."""


@dataclasses.dataclass(frozen=True)
class Options:
    labels: Sequence[str]  # of each sensor's file, as in "log/gnss.csv, line"
    smooth: bool = False
    keep: bool = False  # the smoothed distributions will be asked for
    seed: int | None = 0
    particles: int | None = None
    cells: Any = None


class Belief(Protocol):
    """A quick one may also have `steps_a_call`, to be given longer blocks, and a `stepper`."""

    @property
    def kind(self) -> str:
        """Either "exact" or "approximate"."""

    @property
    def log_likelihood(self) -> float:
        """Of all the readings so far."""

    def run(self, block: Block, out: Floats) -> Sequence[int]:
        """Fill `out`, which is [step, quantity, ESTIMATE or LO or HI].

        Returns the block's rows that were left out, because the model gives them no probability.
        One that the gate rejected is given as `~row`.
        """

    def current(self) -> Any:
        """The distribution of the states after the last step."""

    def memory(self) -> Memory:
        """All that a filter remembers, as plain data that will not change.

        Saved filters hold this, so `recall`, or else a `start_from`, must accept what any release gave.
        """

    def recall(self, memory: Memory) -> None:
        """Turn time back."""

    def smooth(self, out: Floats) -> Callable[[int], Any]:
        """Fill `out` for all the steps so far, from all the readings. Returns each one's distribution."""


def default_engine(system: System, curves: Mapping[NamedCurve, Curve]) -> str:
    """The first that suits the model, of histogram (for finite states), sets, kalman, ekf and particle."""
    if system.chain:
        return "histogram"
    if not system.is_random:
        return "sets"
    if system not in _defaults:
        model = Generative(system, curves)
        _defaults[system] = "particle" if not model.is_gaussian else "kalman" if model.is_linear else "ekf"
    return _defaults[system]


def known_slots(model: Generative, columns: Iterable[str]) -> list[int]:
    return [model.tape.variable(Variable("known", name)) for name in columns]


def input_slots(model: Generative) -> list[int]:
    """Of the columns that `input_values` gives."""
    return known_slots(model, [mark + name for mark in ("", HALF) for name in motion_columns(model.system)])


def input_values(block: Block) -> Floats:
    """For each step, the middle of every input and then half the width of each."""
    return np.hstack([middles(block.inputs), block.inputs[..., 1] / 2 - block.inputs[..., 0] / 2])


def middles(ranges: Floats) -> Floats:
    return np.asarray(ranges[..., 0] / 2 + ranges[..., 1] / 2)


def refuse_unbounded_start(model: Generative, cover: str) -> None:
    for name in model.vague:
        state, key = model.system.states[name], f"state.{stem(name)}"
        lo, hi = state.first
        if not (state.angle or math.isfinite(hi - lo)):
            raise InputError(
                f"{cover} cannot cover the unbounded start of {name!r}; add --set "
                f"'{key}.within=[LO, HI]', or --set {key}.mean=VALUE --set {key}.sigma=VALUE"
            )


class BeliefTracker:
    def __init__(
        self, system: System, engine: str, curves: Mapping[NamedCurve, Curve], options: Options
    ) -> None:
        if options.smooth and engine not in SMOOTHERS:
            raise InputError(f"the {engine} engine has no smoother; every other engine has")
        module, name = BELIEFS[engine].split(":")
        make = functools.partial(getattr(importlib.import_module(module), name), system, curves)
        self.engine: Belief = make(options)
        if engine in ("particle", "histogram") and any(own.at_most for own in system.outliers.values()):
            from uvar.tracking.gated import Gated

            judge = make(dataclasses.replace(options, smooth=False)) if options.smooth else self.engine
            self.engine = Gated(judge, self.engine if options.smooth else None, system, curves)
        self.conflicts: list[Conflict] = []
        self.outliers: list[Outlier] = []
        self.current: Callable[[], Any] = self.engine.current
        self.memory, self.recall = self.engine.memory, self.engine.recall
        self.findings: list[list[Any]] = [self.conflicts, self.outliers]
        self._width, self._sensors, self._options = len(system.names), [*system.sensors], options
        self._out = slice(None)  # the engine's latest steps that are in the piece that is out

    def probabilities(self) -> Floats:
        """[step, state] for the piece that is out, if the states are finite."""
        found: Floats = self.engine.probabilities[self._out]  # type: ignore[attr-defined]
        return found

    def run(self, blocks: Iterable[Block], stride: Callable[[], int]) -> Iterator[Piece]:
        """Pieces of at most `stride()` steps. While one is out, `current()` is of its last step."""
        if not self._options.smooth:
            yield from self._filtered(blocks, stride)
            return
        pieces = ((piece.stamps, piece.status) for piece in self._filtered(blocks, lambda: sys.maxsize))
        stamps, status = map(np.concatenate, zip(*pieces, strict=True))
        whole, at = Piece(stamps, np.empty((len(stamps), self._width, 3)), status), 0
        distribution = self.engine.smooth(whole.values)
        self.current = lambda: distribution(at - 1)
        while at < len(whole.stamps):
            self._out = slice(at, at + stride())
            piece = whole.take(self._out)
            at += len(piece.stamps)
            yield piece

    def _filtered(self, blocks: Iterable[Block], stride: Callable[[], int]) -> Iterator[Piece]:
        most = getattr(self.engine, "steps_a_call", STEPS_A_CALL)
        for block in blocks:
            at = 0
            while at < block.steps:
                part = block.part(at, min(at + min(stride(), most), block.steps))
                out, status = np.empty((part.steps, self._width, 3)), np.full(part.steps, PROBABLE, np.int8)
                for row in self.engine.run(part, out):
                    self._note(part, max(row, ~row), row < 0, status)
                yield Piece(part.stamps, out, status)
                at += part.steps

    def _note(self, block: Block, row: int, is_outlier: bool, status: Any) -> None:
        step = np.searchsorted(block.first, row, "right") - 1
        time = float(times.seconds(block.stamps[step : step + 1])[0])
        name, line = self._sensors[block.sensors[row]], int(block.lines[row])
        text = f"at time {time}: {self._options.labels[block.sensors[row]]} {line}"
        if is_outlier:
            self.outliers.append(Outlier(time, name, line, False, text))
        else:
            status[step], text = CONFLICT, f"{text} with earlier history (still trusted)"
            self.conflicts.append(Conflict(time, {name: (line,)}, "kept", False, text))
