"""Without truth: the least common scaling of the noises' bounds that a log does not contradict."""

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np

from uvar.calibration.limits import outward, scaled
from uvar.calibration.reference import family, with_noises
from uvar.calibration.result import FITTED_SHARE, Calibration, Check
from uvar.errors import InputError
from uvar.inference.contradictions import is_impossible
from uvar.inference.problem import Problem
from uvar.models.entries import Noise
from uvar.models.static import Static
from uvar.models.system import System
from uvar.tracking import stamps as times
from uvar.tracking.blocks import Block, sensor_columns
from uvar.tracking.tracker import Conflict, Tracker

PRECISION = 1.03
LEAST, MOST = 1e-6, 1e6
STATIC_STEPS = 1000  # the most that are also judged all at once


def least_scaling(system: System, block: Block, labels: list[str]) -> Calibration:
    """Bounds that the log contradicts are widened. It cannot show that any are too wide."""
    bounded = {
        name: noise
        for name, noise in system.noises.items()
        if name == family(name) and 0 < noise.within[1] - noise.within[0] < math.inf
    }
    if not bounded:
        raise InputError("no noise has bounds to scale; give a noise its `within`, or give the truth")

    def noises(factor: float) -> dict[str, Noise]:
        return {
            name: dataclasses.replace(noise, within=outward(scaled(noise.within, noise.mean, factor)))
            for name, noise in bounded.items()
        }

    def widened(factor: float) -> System:
        return system if factor == 1 else with_noises(system, noises(factor))

    @functools.cache
    def first_conflict(factor: float) -> tuple[int, Conflict | None]:
        """How many steps come before it."""
        tracker, steps = Tracker(widened(factor), "sets", {}, labels), 0
        for piece in tracker.run([block]):
            steps += len(piece.stamps)
            if tracker.conflicts:
                return steps - 1, tracker.conflicts[0]
        return steps, None

    @functools.cache
    def fits(steps: int, factor: float) -> bool:
        return first_conflict(factor)[0] >= steps and not (
            is_static and _is_impossible(widened(factor), block.part(0, min(steps, STATIC_STEPS)))
        )

    is_static = not system.motion.equations
    below, scaling = _bracket(functools.partial(fits, block.steps))
    where = f" {conflict}" if below and (conflict := first_conflict(below)[1]) else ""
    if scaling > MOST:
        raise InputError(
            f"even with bounds {MOST:,.0f} times as wide, the log contradicts the model{where}; "
            "check the start, and that each formula has a noise"
        )
    split = int(block.steps * FITTED_SHARE)
    early = 1.0 if scaling <= 1 or fits(split, 1) else _bracket(functools.partial(fits, split))[1]
    start, end = times.seconds(block.stamps[[split, -1]]).tolist()
    held_out = Check(start, end, block.steps - split, int(not fits(block.steps, early)))
    notes = [f"A scaling of {below:g} is contradicted{where}."] if below else []
    changed = noises(scaling) if scaling > 1 else {}
    return Calibration(system, held_out, noises=changed, scaling=scaling if below else 0, notes=notes)


def _is_impossible(system: System, block: Block) -> bool:
    """As `infer` judges a model with no motion. Taking all rows at once, it proves more than a filter."""
    static = Static(system, {}, {})
    for k, name in enumerate(system.sensors):
        if len(rows := np.flatnonzero(block.sensors == k)):
            values = block.known[rows, : len(sensor_columns(system, name))]
            static.add_rows(name, [f"row {row}" for row in rows], values)
    problem = Problem(static.network, static.evidence, static.budgets)
    return bool(is_impossible(problem, problem.readings))


def _bracket(fits: Callable[[float], bool]) -> tuple[float, float]:
    """A factor that does not fit, or 0, and one just above it that does, or infinity."""
    below, above = (0.0, 1.0) if fits(1) else (1.0, math.inf)
    while above > below * PRECISION and above > LEAST and below < MOST:
        trial = float(f"{math.sqrt(below * min(above, 16 * below)) or above / 4:.3g}")
        below, above = (below, trial) if fits(trial) else (trial, above)
    return below, above
