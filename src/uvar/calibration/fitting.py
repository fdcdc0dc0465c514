"""Calibrate against the truth: fit on the log's first part, validate on the rest, then fit on all."""

import contextlib
import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from uvar.calibration import limits, tuning
from uvar.calibration.estimation import Estimate, estimate
from uvar.calibration.recording import Recording
from uvar.calibration.reference import Build, Ekf, family, with_noises
from uvar.calibration.result import FITTED_SHARE, HELD, Calibration, Check, listed
from uvar.compiled import Flags, Floats
from uvar.errors import InputError
from uvar.models.entries import Noise, Outliers
from uvar.models.system import System
from uvar.tracking import stamps as times
from uvar.tracking.loop import HI, LO
from uvar.tracking.tracker import CONFLICT, Tracker

# Windows for the motion's errors and factors on all bounds, tried in turn until tracking holds the truth.
RUNGS = ((limits.WINDOW, 1), (limits.WINDOW // 4, 1.03), (1, 1.1), (1, 1.3), (1, 2))
WINDOWS = 150  # the fewest that a log is cut into, as the largest of fewer says little
SHORTEST = 4  # of a window; a log too short for that cannot tell jitter from the motion's errors
ENOUGH = 0.9998  # the share of steps that a rung must hold, which leaves room for `HELD` on other logs
MARGINS = 1, 6  # the least and the most, as `limits.reach` counts them


class Fit(NamedTuple):
    estimate: Estimate
    constants: dict[str, float]
    noises: dict[str, Noise]
    outliers: dict[str, Outliers]
    rung: int
    window: int


def against_truth(
    build: Build, recording: Recording, constants: Mapping[str, float], forced: Collection[str]
) -> Calibration:
    """Its `system` is still the old one."""
    with np.errstate(all="ignore"):
        fit, held_out, whole = _fit_and_check(build, recording, constants, forced)
    system, block, wild = build({}), fit.estimate.recording.block, fit.estimate.wild
    lines = {name: block.lines[wild & (block.sensors == k)].tolist() for k, name in enumerate(system.sensors)}
    found = fit.constants, fit.noises, fit.outliers, {name: own for name, own in lines.items() if own}
    return Calibration(system, held_out, *found, whole=whole, notes=_notes(system, recording, fit, constants))


def _notes(system: System, recording: Recording, fit: Fit, constants: Collection[str]) -> list[str]:
    found, window, factor = fit.estimate, fit.window, RUNGS[fit.rung][1]
    notes = [f"Kept {name}, as {why}." for name, why in found.reasons.items() if name in constants]
    notes += [
        f"Kept {name}, as the log shows too few of its errors."
        for name in system.noises
        if name == family(name) and name not in fit.noises
    ]
    for (name, state), value in zip(system.states.items(), recording.truth[0], strict=False):
        if not state.angle and (value < state.within[0] or value > state.within[1]):
            notes.append(
                f"The truth starts at {name} = {value:.12g}, which is outside its bounds in [state]."
            )
    if recording.spikes:
        notes.append(f"Spikes in the truth, left out: {listed(recording.spikes)}.")
    if hidden := recording.hidden(system):
        notes.append(f"The truth has no {', '.join(hidden)}: estimated from the log, and not validated.")
    if averaged := [name for name in fit.noises if window > 1 and limits.is_averaged(found, name)]:
        notes.append(
            f"The bounds of {', '.join(averaged)} cover means over {window * recording.spacing:.2g} s, "
            "as the truth does not show single steps cleanly."
        )
    if factor > 1:
        notes.append(
            f"The bounds were widened {factor:g} times more, as tracking lost the truth without that."
        )
    factors = {name: (noise.sigma or 0) / found.guess.sigma(name) for name, noise in fit.noises.items()}
    if tuned := [f"{name} by {float(f'{k:.2g}'):g}" for name, k in factors.items() if not 0.8 < k < 1.25]:
        notes.append(f"For an ekf that is accurate and honest, sigmas were multiplied: {', '.join(tuned)}.")
    return notes


def _fit_and_check(
    build: Build, recording: Recording, constants: Mapping[str, float], forced: Collection[str]
) -> tuple[Fit, Check, Check | None]:
    """The fit to the whole log, and what held out of sample. If not all did, also how the whole fit does."""
    samples = np.flatnonzero(recording.sampled)
    if len(samples) < 2 * limits.FEWEST:
        raise InputError(
            f"the truth has {len(samples)} usable rows within the log's times, but a fit needs "
            f"{2 * limits.FEWEST}; check that both use the same clock and unit"
        )
    start, split, stop = samples[0], samples[int(len(samples) * FITTED_SHARE)], samples[-1] + 1
    early = estimate(build, recording.part(start, split), constants, forced)
    margin = _margin(build, early, recording.part(0, split))
    fit, run = _climb(build, early, recording, slice(start, split), 0, margin)
    held_out = run.check(slice(split, stop))
    guess = early.guess._replace(noises=early.guess.noises | _honest(build, fit).noises)
    covered = recording.part(start, stop)
    whole = estimate(build, covered, constants, forced, early)
    # A budget lets the EKF's gate drop wild rows, and without one it must take them.
    gated = [name in {**build({}).outliers, **fit.outliers} for name in build({}).sensors]
    rows = ~(whole.wild & np.array([*gated, False])[covered.block.sensors])
    with contextlib.suppress(InputError):  # an EKF that cannot follow the log must not cost the bounds
        out = Ekf(build, covered, rows, reads_truth=False).run(guess)
        inside = _inside(build({}), covered.truth, out)[split - start :][covered.covered[split - start :]]
        held_out = held_out._replace(ekf_inside=float(inside.mean()))
    if _holds(held_out) and _holds(run.check(slice(start, split))):
        return _honest(build, _settled(build, whole, fit.rung, margin)), held_out, None
    fit, run = _climb(build, whole, recording, slice(start, stop), fit.rung, margin)
    return _honest(build, fit), held_out, run.check(slice(start, stop))


def fitted_system(system: System, noises: Mapping[str, Noise], outliers: Mapping[str, Outliers]) -> System:
    made = with_noises(system, noises)
    made.outliers = {**system.outliers, **outliers}
    return made


def _margin(build: Build, found: Estimate, recording: Recording) -> float:
    """A broken bound costs some systems a step or two, and others the truth for good.

    So track with bounds that the largest errors just break. Each unit of margin then divides that loss by e.
    """
    check = _Run(build, _settled(build, found, 0, -1), recording).check(slice(None))
    excess = (1 - (check.inside or 0)) / (1 - HELD) + check.conflicts
    return min(MARGINS[0] + math.log(max(excess, 1)), MARGINS[1])


def _settled(build: Build, found: Estimate, rung: int, margin: float) -> Fit:
    (window, factor), guess = RUNGS[rung], found.guess
    window = int(np.clip(found.recording.sampled.sum() // WINDOWS, 1, window))
    window = window if window >= SHORTEST else 1
    noises = {}
    for name, within in limits.bounds(found, window, margin).items():
        noise = guess.noises[name]
        noises[name] = dataclasses.replace(
            noise,
            within=limits.outward(limits.scaled(within, noise.mean, factor)),
            mean=_shortened(noise.mean, guess.sigma(name)) if name in found.units else noise.mean,
        )
    constants = {
        name: _shortened(value, found.units[name])
        for name, value in guess.constants.items()
        if name in found.units
    }
    return Fit(found, constants, noises, limits.budgets(build({}), found), rung, window)


def _honest(build: Build, fit: Fit) -> Fit:
    """With the sigmas for the EKF, which the set engines do not need."""
    sigmas = tuning.sigmas(build, fit.estimate)
    noises = {
        name: dataclasses.replace(noise, sigma=float(f"{sigmas[name]:.3g}"))
        for name, noise in fit.noises.items()
    }
    return fit._replace(noises=noises)


def _shortened(value: float, unit: float) -> float:
    return round(value, 2 - math.floor(math.log10(unit)))


def _climb(
    build: Build, found: Estimate, recording: Recording, steps: slice, first: int, margin: float
) -> tuple[Fit, "_Run"]:
    """The first rung that holds on some steps. If none does, the first that is about as good as any."""
    tried = list[tuple[Fit, _Run]]()
    for rung in range(first, len(RUNGS)):
        fit = _settled(build, found, rung, margin)
        if not tried or fit.noises != tried[-1][0].noises:
            tried.append((fit, _Run(build, fit, recording)))
            if _holds(tried[-1][1].check(steps)):
                return tried[-1]
    checks = [run.check(steps) for _, run in tried]
    faults = [check.conflicts + (1 - (check.inside or 0)) * check.steps for check in checks]
    return next(pair for pair, count in zip(tried, faults, strict=True) if count <= 1.2 * min(faults))


def _holds(check: Check) -> bool:
    return not check.conflicts and (check.inside or 0) >= ENOUGH


def _inside(system: System, truth: Floats, out: Floats) -> Flags:
    lo, hi = out[:, :, LO], out[:, :, HI]
    truth = np.where(system.angles, lo + (truth - lo) % math.tau, truth)
    return np.asarray(~np.any((truth < lo) | (truth > hi), axis=1))


class _Run:
    """The whole log under the default set engine, as the model's `[state]` describes only its start."""

    def __init__(self, build: Build, fit: Fit, recording: Recording) -> None:
        system = fitted_system(build(fit.constants), fit.noises, fit.outliers)
        pieces = [*Tracker(system, "sets", {}, [*system.sensors]).run([recording.block])]
        out, self._recording = np.concatenate([piece.values for piece in pieces]), recording
        self._conflicts = np.concatenate([piece.status for piece in pieces]) == CONFLICT
        self._inside, self._widths = _inside(system, recording.truth, out), out[:, :, HI] - out[:, :, LO]
        self._names = system.names

    def check(self, steps: slice) -> Check:
        start, end = times.seconds(self._recording.block.stamps[steps][[0, -1]]).tolist()
        inside = self._inside[steps][self._recording.covered[steps]]
        widths = dict(zip(self._names, np.median(self._widths[steps], axis=0).tolist(), strict=True))
        return Check(start, end, len(inside), int(self._conflicts[steps].sum()), float(inside.mean()), widths)
