"""The path that the system really took, from a Kalman smoother with the truth as one more sensor.

That bridges the truth's gaps, takes out its jitter, and fills in the states that it lacks.
"""

import copy
import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from uvar.calibration.recording import Recording
from uvar.compiled import Flags, Floats
from uvar.errors import InputError
from uvar.models.entries import UNBOUNDED, Noise, State
from uvar.models.parts import Equation, Part
from uvar.models.system import System
from uvar.tape.calculus import derivative
from uvar.tape.expr import Expr
from uvar.tape.graph import Variable
from uvar.tracking.beliefs import Options
from uvar.tracking.blocks import Block
from uvar.tracking.gaussian.engine import Extended

Build = Callable[[Mapping[str, float]], System]  # the model with these constants, and its curves filled in
TRUTH = "#truth"
HALF_WIDTH = 2.5758  # of a 99% interval, in sigmas


class Guess(NamedTuple):
    """A Gaussian model. The noises go by `family`, and the truth's jitter is among them."""

    constants: dict[str, float]
    noises: dict[str, Noise]
    states: dict[str, State]

    def having(self, key: str, values: Mapping[str, float]) -> "Guess":
        """With other constants, or with another `key` of some noises."""
        constants = {name: values.get(name, value) for name, value in self.constants.items()}
        noises = {
            name: dataclasses.replace(noise, **{key: values[name]}) if name in values else noise  # type: ignore[arg-type]
            for name, noise in self.noises.items()
        }
        return Guess(constants, noises, self.states)

    def sigma(self, name: str) -> float:
        return self.noises[name].sigma or 0.0


def jitter(name: str) -> str:
    return f"{TRUTH} {name}"


def family(noise: str) -> str:
    """The name in the model, of which a noise that is not shared has numbered copies."""
    return noise[0] + noise[1:].partition("#")[0]


def with_noises(system: System, noises: Mapping[str, Noise]) -> System:
    made = copy.copy(system)
    made.noises = {name: noises.get(family(name), noise) for name, noise in system.noises.items()}
    return made


class Ekf:
    """Runs the EKF over the truth, if it is to be read, and some of a recording's rows."""

    def __init__(self, build: Build, recording: Recording, rows: Flags, reads_truth: bool = True) -> None:
        self._build, self._known = build, recording.known & reads_truth
        block, count = recording.block, self._known.sum()
        at = np.flatnonzero(recording.sampled & reads_truth)
        steps = np.concatenate([at, recording.row_steps[rows]])
        values = np.zeros((len(steps), max(block.known.shape[1], count), 2))
        values[: len(at), :count] = recording.truth[at][:, self._known, None]
        values[len(at) :, : block.known.shape[1]] = block.known[rows]
        sensors = np.append(np.full(len(at), len(build({}).sensors)), block.sensors[rows])
        first = np.append(0, np.cumsum(np.bincount(steps, minlength=block.steps)))
        order = np.argsort(steps, kind="stable")
        self._block = Block(block.stamps, block.inputs, first, sensors[order], order, values[order])

    def run(self, guess: Guess, smooth: bool = False) -> Floats:
        """[step, state or output, ESTIMATE or LO or HI]"""
        engine, out = self._engine(guess, smooth)
        engine.run(self._block, out)
        if smooth:
            engine.smooth(out)
        return out

    def likelihoods(self, guess: Guess, spans: int = 1) -> Floats:
        """The log-likelihood of each of some equal spans. A guess that cannot run gets minus infinity."""
        ends, totals = np.linspace(0, self._block.steps, spans + 1).astype(int), [0.0]
        try:
            engine, out = self._engine(guess, False)
            for k in range(spans):
                if engine.run(self._block.part(ends[k], ends[k + 1]), out[ends[k] : ends[k + 1]]):
                    return np.full(spans, -math.inf)
                totals.append(engine.log_likelihood)
        except InputError:
            return np.full(spans, -math.inf)
        return np.diff(totals)

    def _engine(self, guess: Guess, smooth: bool) -> tuple[Extended, Floats]:
        system = with_noises(self._build(guess.constants), guess.noises)
        system.tape, system.states, system.outliers = system.tape.copy(), guess.states, {}
        tape, equations = system.tape, {}
        slots = [*(tape.variable(Variable("state", name)) for name in system.states), *system.outputs.slots]
        for k in np.flatnonzero(self._known):
            name = jitter(system.names[k])
            system.noises[name] = guess.noises[name]
            value = Expr(tape, slots[k]) + Expr(tape, tape.variable(Variable("noise", name)))
            equations[system.names[k]] = Equation(value.slot, system.angles[k], "the truth")
        if equations:
            system.sensors, system.outputs = {**system.sensors, TRUTH: Part(equations)}, Part()
        return Extended(system, {}, Options([], smooth)), np.empty((self._block.steps, len(system.names), 3))


def first_guess(system: System, constants: Mapping[str, float], recording: Recording) -> Guess:
    """What the model says, where the truth does not say more."""
    moving = {
        family(variable.name): slot for variable, slot in system.tape.variables(system.motion.slots).items()
    }
    sensing = {family(v.name) for part in system.sensors.values() for v in system.tape.variables(part.slots)}
    noises, states = {}, {}
    for name, noise in system.noises.items():
        if name in moving or name in sensing:
            width, over = noise.within[1] - noise.within[0], noise.over
            if over is None and name in moving and "dt" in system.known(system.motion):
                over = 1.0 if name not in sensing and _is_rate(system, moving[name]) else "step"
            sigma = noise.sigma or (width / math.sqrt(12) if 0 < width < math.inf else 1.0)
            is_inside = noise.sigma is not None or noise.within[0] <= noise.mean <= noise.within[1]
            mean = noise.mean if is_inside else sum(noise.within) / 2 if width < math.inf else 1.0
            noises[name] = dataclasses.replace(noise, mean=mean, sigma=sigma, over=over, law=None)
    for name, state in system.states.items():
        lo, hi = state.first
        middle, spread = state.mean, state.sigma
        if state.angle and hi - lo >= math.tau:
            lo, hi = -math.pi, math.pi
        if middle is None or spread is None:
            middle, spread = (lo / 2 + hi / 2, abs(hi - lo) / 2) if hi - lo < math.inf else (None, None)
        states[name] = State(UNBOUNDED, UNBOUNDED, state.angle, middle, spread)
    for k in np.flatnonzero(recording.known):
        name, values = system.names[k], recording.truth[recording.sampled, k]
        values = values[~np.isnan(values)]
        values = np.unwrap(values) if system.angles[k] else values
        size = float(np.std(values) + 1e-5 * np.abs(values).max()) or 1.0
        # Third differences leave little of a smooth path, and 20 times the variance of the jitter.
        rough = math.sqrt(np.sum(np.diff(values, 3) ** 2) / len(values) / 20)
        noises[jitter(name)] = Noise(UNBOUNDED, sigma=max(rough, 1e-6 * size))
        if name in states:
            # A filter that was told the value of a constant state would have no use for its readings.
            size = size if np.ptp(values) else states[name].sigma or size
            states[name] = dataclasses.replace(states[name], mean=float(values[0]), sigma=size)
    return Guess(dict(constants), noises, states)


def _is_rate(system: System, noise: int) -> bool:
    """Does the noise's effect on the motion depend on dt?"""
    tape = system.tape.copy()
    slopes = [derivative(Expr(tape, slot), noise).slot for slot in system.motion.slots]
    return Variable("known", "dt") in tape.variables(slopes)
