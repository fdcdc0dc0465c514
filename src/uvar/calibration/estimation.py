"""Fit a Gaussian model to a log with truth, and find the errors that it leaves."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from uvar.calibration.constants import SILENT, refit, shapes_the_path
from uvar.calibration.recording import Recording
from uvar.calibration.reference import HALF_WIDTH, TRUTH, Build, Ekf, Guess, first_guess, jitter
from uvar.calibration.residuals import MOTION, Errors, errors_along, wild_rows, without
from uvar.compiled import Flags, Floats
from uvar.solvers.angles import wrapped
from uvar.tracking.loop import ESTIMATE, HI, LO

ROUNDS = 6
FACTORS = (10, 3, 1.7, 1.3, 1.1)  # by which the search changes a sigma
WORTHWHILE = 1  # gain in log-likelihood, so a sigma that the log hardly shows stays on the wide side


class Estimate(NamedTuple):
    recording: Recording
    guess: Guess
    errors: dict[str, list[Errors]]  # without the wild rows
    wild: Flags
    units: dict[str, float]  # of the constants and means that were fitted: a change that just matters
    reasons: dict[str, str]  # why some others could not be


def estimate(
    build: Build,
    recording: Recording,
    constants: Mapping[str, float],
    forced: Collection[str],
    earlier: Estimate | None = None,
) -> Estimate:
    """The `forced` constants are fitted even if they seem right. An `earlier` fit is a place to start."""
    system, count = build({}), len(recording.block.sensors)
    vague = first_guess(system, constants, recording)
    hidden = recording.hidden(system)
    guess, free = vague, dict[str, float]()
    if earlier:
        guess, free = earlier.guess._replace(noises=vague.noises | earlier.guess.noises), earlier.units
    useful = [name for name in constants if shapes_the_path(build, vague.constants, name)]
    reasons, is_settled = dict[str, str](), False
    # Where the truth has every state, the readings have no say in the path that they are judged against.
    ekf = Ekf(build, recording, np.full(count, bool(hidden)))
    for turn in range(ROUNDS + 1):
        guess = _started(ekf, guess, vague, hidden, search=not earlier and turn < 2)
        guess = guess if turn or earlier else _wide_enough(ekf, guess)
        path = ekf.run(guess, smooth=True)[:, :, ESTIMATE]
        errors = errors_along(build(guess.constants), guess, recording, path)
        wild = wild_rows(errors, recording)
        errors = without(errors, wild)
        seen = [name for name, parts in errors.items() if any(np.isfinite(own.values).any() for own in parts)]
        aside = [n for n in seen if not hidden and all(own.sensor != MOTION for own in errors[n])]
        sizes = {name: _size(guess, name, errors[name]) for name in seen}
        guess = guess.having("sigma", {name: sizes[name] for name in aside})
        if turn == ROUNDS or is_settled:
            break
        for k in np.flatnonzero(recording.known[: path.shape[1]]):
            misses = (recording.truth[:, k] - path[:, k])[recording.sampled]
            sizes[jitter(system.names[k])] = math.sqrt(
                np.nanmean((wrapped(misses) if system.angles[k] else misses) ** 2)
            )
        guess = guess.having("sigma", {name: max(size, guess.sigma(name)) for name, size in sizes.items()})
        ekf = Ekf(build, recording, ~wild & bool(hidden))
        varied = [n for n in guess.noises if n.startswith(TRUTH) or (n in seen and n not in aside)]
        guess = _likeliest(ekf, guess, varied, FACTORS[2 * bool(turn or earlier) :])

        whole = Ekf(build, recording, ~wild)
        before = whole.likelihoods(guess)[0]
        guess, units, reasons = refit(whole, guess, [*useful, *seen], [*free, *forced])
        # What has moved once stays fitted, as the errors are measured with its new value.
        free = free | units
        gain = whole.likelihoods(guess)[0] - before
        is_settled = bool(turn or earlier) and not gain > 0.01 * recording.sampled.sum()
    reasons = {name: SILENT for name in constants if name not in useful} | reasons
    return Estimate(recording, guess, errors, wild, free, {n: reasons[n] for n in reasons if n not in free})


def _size(guess: Guess, name: str, parts: list[Errors]) -> float:
    """The sigma that errors along a known path have. Zero would leave nothing to measure in."""
    squares = sum(np.nansum((own.values - guess.noises[name].mean) ** 2 / own.variances) for own in parts)
    shares = sum(own.shares[~np.isnan(own.values)].sum() for own in parts)
    return guess.sigma(name) * (math.sqrt(squares / shares) or 1)


def _wide_enough(ekf: Ekf, guess: Guess) -> Guess:
    """From sigmas that are far too small, a search would put every error down to the truth's jitter."""
    names = [name for name in guess.noises if not name.startswith(TRUTH)]
    for group in (names, *([name] for name in names)):
        trials = [
            guess.having("sigma", {name: guess.sigma(name) * 100.0**k for name in group}) for k in range(7)
        ]
        levels = np.array([ekf.likelihoods(trial)[0] for trial in trials])
        guess = trials[np.argmax(levels >= levels.max() - WORTHWHILE)]
    return guess


def _likeliest(ekf: Ekf, guess: Guess, names: list[str], factors: tuple[float, ...]) -> Guess:
    """A compass search, which needs no scale and minds no flat stretch."""
    best = ekf.likelihoods(guess)[0]
    for factor in factors:
        moving = names
        for _ in range(8):
            moved = []
            for name in moving:
                for change in (1 / factor, factor):
                    trial = guess.having("sigma", {name: guess.sigma(name) * change})
                    if (level := ekf.likelihoods(trial)[0]) > best + WORTHWHILE:
                        guess, best = trial, level
                        moved.append(name)
                        break
            moving = moved
    return guess


def _started(ekf: Ekf, guess: Guess, vague: Guess, hidden: list[str], search: bool) -> Guess:
    """A tangent needs a good start, so the states that the truth lacks take theirs from the smoother."""

    def at(name: str, mean: float, sigma: float) -> Guess:
        state = dataclasses.replace(guess.states[name], mean=float(mean), sigma=float(sigma))
        return guess._replace(states={**guess.states, name: state})

    for name in hidden if search else ():
        state = vague.states[name]
        if state.mean is not None and state.sigma:
            means = state.mean + state.sigma * np.linspace(-7 / 8, 7 / 8, 8)
            trials = [at(name, mean, state.sigma / 8) for mean in means] + [guess] * (not state.angle)
            guess = max(trials, key=lambda trial: ekf.likelihoods(trial)[0])
    for _ in range(1 + search if hidden else 0):
        first: Floats = ekf.run(guess, smooth=True)[0]
        for row, (name, state) in zip(first, vague.states.items(), strict=True):
            if name in hidden and np.isfinite(row).all():
                widest = math.inf if state.sigma is None else state.sigma / (8 if state.angle else 1)
                guess = at(name, row[ESTIMATE], min(5 * (row[HI] - row[LO]) / HALF_WIDTH, widest))
    return guess
