"""Without truth: the least common scaling of the noises' bounds that a log does not contradict."""

import dataclasses
import functools
import math
from collections.abc import Callable

from uvar.calibration.fitting import FITTED_SHARE
from uvar.calibration.limits import outward, scaled
from uvar.calibration.reference import family, with_noises
from uvar.calibration.result import Calibration, Check
from uvar.errors import InputError
from uvar.models.entries import Noise
from uvar.models.system import System
from uvar.tracking import stamps as times
from uvar.tracking.timeline import Block
from uvar.tracking.tracker import Conflict, Tracker

PRECISION = 1.03
LEAST, MOST = 1e-6, 1e6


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

    @functools.cache
    def first_conflict(factor: float) -> tuple[int, Conflict | None]:
        """How many steps come before it."""
        trial = system if factor == 1 else with_noises(system, noises(factor))
        tracker, steps = Tracker(trial, "sets", {}, labels), 0
        for piece in tracker.run([block]):
            steps += len(piece.stamps)
            if tracker.conflicts:
                return steps - 1, tracker.conflicts[0]
        return steps, None

    below, scaling = _bracket(lambda factor: not first_conflict(factor)[1])
    if scaling > MOST:
        raise InputError(
            f"the log contradicts the model even with bounds {MOST:,.0f} times as wide, "
            f"{first_conflict(below)[1]}; check the start, and that each formula has a noise"
        )
    split, early = int(block.steps * FITTED_SHARE), 1.0
    if first_conflict(1)[0] < split:
        early = _bracket(lambda factor: first_conflict(factor)[0] >= split)[1]
    start, end = times.seconds(block.stamps[[split, -1]]).tolist()
    held_out = Check(start, end, block.steps - split, int(first_conflict(early)[1] is not None))
    widened = noises(scaling) if scaling > 1 else {}
    notes = [f"Any less is contradicted {first_conflict(below)[1]}."] if below else []
    return Calibration(system, held_out, noises=widened, scaling=scaling if below else 0, notes=notes)


def _bracket(fits: Callable[[float], bool]) -> tuple[float, float]:
    """A factor that does not fit, or 0, and one just above it that does, or infinity."""
    below, above = (0.0, 1.0) if fits(1) else (1.0, math.inf)
    while above > below * PRECISION and above > LEAST and below < MOST:
        trial = float(f"{math.sqrt(below * min(above, 16 * below)) or above / 4:.3g}")
        below, above = (below, trial) if fits(trial) else (trial, above)
    return below, above
