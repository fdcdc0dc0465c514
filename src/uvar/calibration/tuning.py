"""From the errors seen to sigmas under which the EKF is accurate, and its bounds hold on another log."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy import special

from uvar.calibration.estimation import Estimate
from uvar.calibration.limits import BLOCKS, WINDOW, averaged, fitted_noises, reach
from uvar.calibration.reference import HALF_WIDTH, Build, Ekf, first_guess
from uvar.calibration.residuals import MOTION
from uvar.calibration.result import HONEST
from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.solvers.angles import wrapped
from uvar.tracking.beliefs import COVERAGE
from uvar.tracking.loop import ESTIMATE, HI, LO

WHITE = 1.4  # sigmas that must be raised by more than this do not describe white noise
BETTER = 0.04  # the share by which other sigmas must cut the EKF's error
RAISE = 2.5  # the factor that is tried on a single sigma
NEARLY = 1.05  # a shortfall that is left alone

Sigmas = dict[str, float]


class _Trial(NamedTuple):
    sigmas: Sigmas
    error: float  # its logarithm
    ratios: Floats  # each step's error over its bounds

    @property
    def shortfall(self) -> float:
        return float(np.quantile(self.ratios, COVERAGE)) if len(self.ratios) else math.inf


def sigmas(build: Build, fit: Estimate) -> Sigmas:
    """First their ratios, for accuracy, and then their scale."""
    recording, system = fit.recording, build({})
    ekf = Ekf(build, recording, ~fit.wild, reads_truth=False)
    steps = np.flatnonzero(recording.covered)
    if not recording.known[: len(system.states)].all():
        steps = steps[len(steps) // 4 :]  # the start is then a guess, for which no sigma is to blame

    def tried(own: Sigmas, factor: float = 1, only: str | None = None) -> _Trial:
        own = {name: sigma * (factor if only in (None, name) else 1) for name, sigma in own.items()}
        try:
            out = ekf.run(fit.guess.having("sigma", own))[steps]
        except InputError:  # it strayed to where a formula has no value, such as outside a map
            return _Trial(own, math.inf, np.zeros(0))
        misses = recording.truth[steps] - out[:, :, ESTIMATE]
        misses = np.abs(np.where(system.angles, wrapped(misses), misses))
        ratios = np.fmax.reduce(2 * misses / (out[:, :, HI] - out[:, :, LO]), axis=1)
        error = np.log(np.nansum(misses[:, recording.known] ** 2, axis=0) + 1e-300).mean() / 2
        return _Trial(own, error, np.append(ratios[np.isfinite(ratios)], 1))

    plain, *others = _candidates(build, fit)
    best = tried(plain)
    for found in map(tried, others):
        best = found if found.error < best.error - BETTER else best
    for name in [*plain, *plain]:
        found = tried(best.sigmas, RAISE, name)
        best = found if found.error < best.error - 2 * BETTER else best  # of so many, one gains by chance
    if best.error == math.inf:
        return plain

    blocks = np.array_split(best.ratios, min(BLOCKS, len(best.ratios)))
    least, factor = _for_chance(blocks, len(system.states)), max(1, best.shortfall)
    if any(factor * best.sigmas[name] > WHITE * plain[name] for name in plain):
        # Then a log holds few independent errors, so even a stretch worse than any of its own must hold.
        factor = max(factor, reach(np.array([np.quantile(block, HONEST) for block in blocks]), 2))
    scaled = tried(best.sigmas, max(factor, least))
    if scaled.shortfall <= NEARLY:
        return scaled.sigmas
    # An input with no value has an error that no sigma scales. A noise of the motion must stand in for it.
    base, holding = {name: least * sigma for name, sigma in best.sigmas.items()}, list[_Trial]()
    for name in (name for name in plain if fit.errors[name][0].sensor == MOTION):
        trials = (tried(base, RAISE**k, name) for k in range(1, 7))
        holding += itertools.islice((trial for trial in trials if trial.shortfall <= NEARLY), 1)
    return min(holding, key=lambda trial: trial.error, default=scaled).sigmas


def _candidates(build: Build, fit: Estimate) -> list[Sigmas]:
    """The likeliest; those for errors that are correlated, and so add up faster than white ones, in the
    motion or in the sensors too; and the model's own, on the scale of the likeliest for the sensors.
    """
    noises, given = fitted_noises(fit), first_guess(build({}), {}, fit.recording)
    plain, moving, both = ({name: fit.guess.sigma(name) for name in noises} for _ in range(3))
    for name, (own, *_) in noises.items():
        values, variance = averaged(fit, own, WINDOW)
        both[name] *= math.sqrt(max(1, values.var() / variance)) if variance else 1
        moving[name] = (both if own.sensor == MOTION else plain)[name]
    scales = [plain[name] / given.sigma(name) for name, (own, *_) in noises.items() if own.sensor != MOTION]
    return [plain, moving, both, {name: max(scales, default=1) * given.sigma(name) for name in noises}]


def _for_chance(blocks: list[Floats], states: int) -> float:
    """Even true sigmas let some state out, and a slow filter's misses come in long runs.

    So all states together must hold, with room for the standard error of the mean square of a log's errors.
    """
    squares = np.array([np.mean(block**2) for block in blocks])
    together = special.ndtri(1 - (1 - COVERAGE) / 2 / states) / HALF_WIDTH
    return float(together * math.sqrt(1 + squares.std() / squares.mean() / math.sqrt(len(blocks))))
