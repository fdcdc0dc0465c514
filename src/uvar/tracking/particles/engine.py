"""The `particle` engine: a bootstrap filter."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Flags, Floats
from uvar.distributions.weighted import Samples
from uvar.errors import InputError
from uvar.models.generative import Generative
from uvar.models.system import System
from uvar.solvers.angles import turns
from uvar.tape.densities import Density, density
from uvar.tape.expr import Expr, where
from uvar.tape.graph import Curve, NamedCurve
from uvar.tape.laws import NORMAL
from uvar.tape.runner import aligned
from uvar.tracking import stamps as times
from uvar.tracking.beliefs import (
    COVERAGE,
    Collapse,
    Memory,
    Options,
    input_slots,
    input_values,
    known_slots,
    middles,
    refuse_unbounded_start,
)
from uvar.tracking.blocks import Block, sensor_columns
from uvar.tracking.loop import ESTIMATE
from uvar.tracking.particles.cloud import FEWEST, Cloud
from uvar.tracking.particles.draws import Chance, Formulas
from uvar.tracking.particles.families import written_out
from uvar.tracking.particles.moves import ALL, Move
from uvar.tracking.particles.tempering import RULED_OUT, STEEP, LogDensity, Prediction, Update, take_in

DEFAULT_COUNT = 10_000
_TAIL = (1 - COVERAGE) / 2
_NOTHING = np.zeros(0)


class _LogDensity:
    """Of the known values and the particles."""

    def __init__(self, found: Density, states: Sequence[int], known: Sequence[int] = ()) -> None:
        found = written_out(found)
        outside = Expr(found.mechanism.tape, found.outside)
        formula = outside.at(found.formula)
        if known and outside.tape.exact(outside.slot) != 0:
            formula = where(outside > 0, STEEP * outside, formula)
        self._density, wanted = found, [formula.slot, *found.slots[1:]]
        self.formulas, self._height = Formulas(found.mechanism, wanted, states, known), len(wanted)

    def __call__(self, known: Floats, points: Floats) -> Floats:
        self.formulas.fill(known, points, out := np.empty((self._height, points.shape[1])))
        return self._density.total([*out]) if self._density.others else out[0]


class Particles:
    kind = "approximate"

    def __init__(self, system: System, curves: Mapping[NamedCurve, Curve], options: Options) -> None:
        count = DEFAULT_COUNT if options.particles is None else options.particles
        if not isinstance(count, int | np.integer) or count < 10 * FEWEST:
            raise InputError(f"particles must be a whole number, at least {10 * FEWEST}, but is {count!r}")
        if not (options.seed is None or (isinstance(options.seed, int | np.integer) and options.seed >= 0)):
            raise InputError(f"seed must be a whole number from 0 up, or None, but is {options.seed!r}")
        self._model = model = Generative(system, curves)
        refuse_unbounded_start(model, "particles")
        self.log_likelihood, self._labels, self._chance = 0.0, options.labels, Chance(options.seed)
        self._size, self._angles = len(model.states), np.array(system.angles)
        self._cloud = Cloud(int(count), self._angles[: self._size], _discrete(model), self._chance)
        self._start, self._motion = (
            Move(model, m, input_slots(model), self._chance) for m in (model.start, model.motion)
        )
        self._cloud.reserve(max(self._start.formulas.height, self._motion.formulas.height))
        self._again: Prediction | None = None  # until a reading changes the cloud
        self._outputs = Formulas(model.outputs, model.outputs.values, model.states)
        self._results = aligned(len(model.outputs.values), int(count))
        self._prior = self._first_prior = _start_density(model)
        # With no noise in the motion, it is the readings that shape the tails.
        shapers = [model.motion] if model.motion.draws() else model.sensors.values()
        self._is_normal = all(model.laws[slot].family == NORMAL for part in shapers for slot in part.draws())
        self._readings: dict[tuple[int, bytes], _LogDensity | None] = {}
        self._last: Floats | None = None  # the states' part of the last row of the result

    def run(self, block: Block, out: Floats) -> Sequence[int]:
        inputs, known = input_values(block), middles(block.known)
        present, cloud, angles = ~np.isnan(known), self._cloud, self._angles[: self._size]
        with np.errstate(all="ignore"):
            for k in range(block.steps):
                if not self._predict(inputs[k]):
                    raise self._lost(block, k, "nearly all leave the `always` bounds, or have no value")
                self._update(block, range(block.first[k], block.first[k + 1]), known, present)
                self._last = out[k, : self._size]
                if not cloud.summarise(cloud.points, cloud.weights, angles, _TAIL, self._last):
                    raise self._lost(block, k, "some have no finite value")
                if len(self._results):
                    self._report_outputs(out[k, self._size :])
        return ()

    def current(self) -> Samples:
        """Each angle is within half a turn of its estimate."""
        assert self._last is not None
        points = self._cloud.points[: self._size].T
        shifts = turns(points - self._last[:, ESTIMATE]) * self._angles[: self._size]
        return Samples(points - shifts, self._cloud.weights)

    def memory(self) -> Memory:
        return self._cloud.memory() | {
            "log_likelihood": self.log_likelihood,
            "summary": None if self._last is None else self._last.copy(),
            "is_prior": self._prior is not None,
            "has_moved": self._cloud.limits is self._motion.limits,
        }

    def recall(self, memory: Memory) -> None:
        self._cloud.recall(memory)
        self._cloud.limits = (self._motion if memory["has_moved"] else self._start).limits
        self.log_likelihood, self._last = memory["log_likelihood"], memory["summary"]
        self._prior = self._first_prior if memory["is_prior"] else None

    def start_from(self, memory: Memory) -> None:
        """Before any step: take over from any release, of whose memory only these parts will last."""
        cloud = self._cloud
        cloud.points[: self._size], cloud.limits = memory["points"], self._motion.limits
        with np.errstate(divide="ignore"):
            cloud.weigh(np.log(memory["weights"]))
        cloud.accept()
        self.log_likelihood, self._last, self._prior = memory["log_likelihood"], memory["summary"], None

    def smooth(self, out: Floats) -> Callable[[int], Any]:
        raise NotImplementedError  # the tracker refuses this engine a smoother

    def _predict(self, inputs: Floats) -> bool:
        cloud, self._again = self._cloud, None
        if self._last is not None and math.isnan(inputs[0]):
            return True
        cloud.refresh()
        move = self._start if self._last is None else self._motion
        self._prior, cloud.limits = self._prior if self._last is None else None, move.limits
        again = functools.partial(move, inputs, cloud.turn())
        kept = again(cloud.points)
        if not (is_whole := kept is ALL or kept.all()) and not cloud.keep(kept):
            return False
        if not cloud.revive() and is_whole and move.formulas.laws:
            self._again = again
        return True

    def _update(self, block: Block, rows: range, known: Floats, present: Flags) -> None:
        """A step's rows come in together, but for those with draws of their own."""
        together: dict[int, _LogDensity] = {}
        for row in rows:
            if (reading := self._reading(block.sensors[row], present[row])) is None:
                continue
            if reading.formulas.laws:
                self._cloud.refresh()
                self._cloud.revive()
                self._again = None
                reading.formulas.draw(self._cloud.points, self._chance)
                self._weigh(block, {row: reading}, known, reading.formulas.height)
            else:
                together[row] = reading
        if together:
            self._weigh(block, together, known, self._size)

    def _reading(self, sensor: int, present: Flags) -> _LogDensity | None:
        """The likelihood of a sensor's rows that have these cells."""
        if (key := (sensor, present.tobytes())) not in self._readings:
            model, name = self._model, [*self._model.sensors][sensor]
            mechanism, known = model.sensors[name], known_slots(model, sensor_columns(model.system, name))
            cells = {k: known[k] for k in range(len(mechanism.values)) if present[k]}
            try:
                found = _LogDensity(density(mechanism, cells), model.states, known) if cells else None
            except InputError as error:
                raise InputError(f"the sensor {name!r}: {error}") from None
            self._readings[key] = found
            self._cloud.reserve(found.formulas.height if found else 0)
        return self._readings[key]

    def _weigh(self, block: Block, rows: dict[int, _LogDensity], known: Floats, height: int) -> None:
        cloud, terms = self._cloud, [functools.partial(own, known[row]) for row, own in rows.items()]
        total = take_in(cloud, Update(terms, height, self._prior, self._is_normal, self._again))
        self._prior = None
        if not total > RULED_OUT:
            best = {row: np.fmax.reduce(rows[row](known[row], cloud.points), initial=-np.inf) for row in rows}
            row = min(best, key=best.__getitem__)
            raise Collapse(
                f"{self._labels[block.sensors[row]]} {block.lines[row]}: the particles collapsed, as almost "
                f"none of the {cloud.count:,} can explain this reading; check the row, give the model more "
                "noise, or use more --particles"
            )
        self.log_likelihood += total

    def _report_outputs(self, out: Floats) -> None:
        cloud, angles = self._cloud, self._angles[self._size :]
        self._outputs.fill(_NOTHING, cloud.points, self._results)
        cloud.summarise(self._results, cloud.weights, angles, _TAIL, out)
        for k in np.flatnonzero(np.isnan(out[:, ESTIMATE])):  # only the particles where it is defined count
            kept = np.isfinite(self._results[k]) & (cloud.weights > 0)
            if kept.any():
                weights = cloud.weights[kept] / cloud.weights[kept].sum()
                cloud.summarise(self._results[k, kept][None], weights, angles[k : k + 1], _TAIL, out[k:])

    def _lost(self, block: Block, step: int, cause: str) -> InputError:
        time = times.seconds(block.stamps[step : step + 1])[0]
        return InputError(
            f"at time {time}: the particles collapsed, as {cause}; check the motion and its inputs there"
        )


def _start_density(model: Generative) -> LogDensity | None:
    """None if no one formula gives it, as for a mixture or a singular Gaussian."""
    try:
        found = density(model.start, dict(enumerate(model.states)))
    except InputError:
        return None
    if found.order != sum(not model.laws[slot].is_discrete for slot in model.start.draws()):
        return None
    return (
        None
        if model.start.draws(found.slots)
        else functools.partial(_LogDensity(found, model.states), _NOTHING)
    )


def _discrete(model: Generative) -> Flags:
    """The states that no continuous draw reaches, except through a comparison."""
    tape, pairs = model.tape, [*zip(model.start.values, model.motion.values, strict=True)]
    order = tape.ancestors(slot for pair in pairs for slot in pair)
    reached = {slot for slot, law in model.laws.items() if not law.is_discrete}
    while True:
        for slot in order:
            if tape.nodes[slot].op != "less" and reached.intersection(tape.nodes[slot].args):
                reached.add(slot)
        found = {state for state, pair in zip(model.states, pairs, strict=True) if reached.intersection(pair)}
        if found <= reached:
            return np.array([state not in reached for state in model.states])
        reached |= found
