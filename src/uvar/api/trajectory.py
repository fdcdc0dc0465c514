"""The verb `trajectory`."""

import contextlib
import copy
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np

from uvar.api import FilePath
from uvar.api.track import read_system, track
from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.files.log import Log
from uvar.files.sources import LogSource
from uvar.models.entries import UNBOUNDED
from uvar.models.system import System
from uvar.solvers.scaling.staged import PRICES
from uvar.tape.evaluation import at_points
from uvar.tape.graph import Variable
from uvar.tracking import stamps as times
from uvar.tracking.blocks import Block
from uvar.tracking.misfits import Misfits, Path
from uvar.tracking.timeline import Timeline

_PARTS, _WORK = 15, 20_000  # the most parts of the start to search, and about the most steps in all of them


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Trajectory:
    """One run of a system. `estimate` is [step, quantity], with the states before the outputs.

    `cost` is the sum of the scales, and the `optimum` is "global" only where that is proved.
    """

    names: list[str]
    time: Floats
    estimate: Floats
    cost: float
    optimum: Literal["global", "local"]

    def __repr__(self) -> str:
        shown = f"{len(self.time)} rows of {', '.join(self.names)}"
        return f"Trajectory({shown}; a {self.optimum} optimum of cost {self.cost:.6g})"


def trajectory(system: System | FilePath, log: LogSource, within: bool = True) -> Trajectory:
    """The one trajectory for which the bounds of the start, each step and each row can shrink the most.

    Args:
        system: A `System` whose noise has bounds, or the path of a model file.
        log: As for `track`.
        within: Keep every noise within its bounds. Without it, contradictory readings have an estimate too.
    """
    system = read_system(system, None, "trajectory")
    if system.is_random:
        raise InputError(
            "trajectory needs bounds on the noise; for distributions, use track with smooth=True"
        )
    for outliers in system.outliers.values():
        raise InputError(f"{outliers.place}: trajectory uses every row, so it cannot go with [outliers]")
    opened = Log(system, log)
    block = Block.join([*Timeline(system, opened.inputs, opened.sensors, opened.notes.skipped)])
    misfits = Misfits(system, opened.curves, block)
    searches = _searches(misfits, system, log, within, min(_PARTS, 1 + _WORK // block.steps))
    if (found := next((path for path in searches if path.cost is not None), None)) is None:
        raise InputError(
            "no trajectory was found that keeps to every bound"
            + ("; within=False lets the bounds grow" if within else " that cannot grow")
        )
    given = {
        Variable("state", name): values if state.angle else values.clip(*state.always)
        for (name, state), values in zip(system.states.items(), found.states, strict=True)
    }
    outputs = at_points(misfits.tape, system.outputs.slots, given)
    estimate = np.column_stack(np.broadcast_arrays(*given.values(), *outputs))
    estimate[:, system.angles] = (estimate[:, system.angles] + np.pi) % (2 * np.pi) - np.pi
    optimum: Literal["global", "local"] = "global" if misfits.is_linear and found.converged else "local"
    return Trajectory(system.names, times.seconds(block.stamps), estimate, found.cost or 0.0, optimum)


def _searches(misfits: Misfits, system: System, log: LogSource, within: bool, parts: int) -> Iterator[Path]:
    """Search from the smoother's estimates, for the whole start and then for ever smaller parts of it."""
    rough = []
    for price in PRICES if misfits.is_linear else ():
        rough.append(misfits.solve(np.zeros(1), UNBOUNDED, within, price))
        if rough[-1].converged:
            yield rough[-1]
    yield from rough
    count, rng, queue = len(system.states), np.random.default_rng(0), [system]
    for k, part in enumerate(itertools.islice(queue, parts)):
        run = track(part, log, smooth=True)
        for conflict in run.conflicts if within and not k else ():
            raise InputError(f"no trajectory fits the readings {conflict}; within=False lets the bounds grow")
        if within and run.conflicts:
            continue
        guess, lo, hi = (values.T[:count] for values in (run.estimate, run.lo, run.hi))
        is_bounded = hi - lo < np.inf
        radii = np.where(is_bounded, hi / 2 - lo / 2, 1 + np.abs(guess))
        near = _changed(part, mean=guess[:, 0], sigma=radii[:, 0] / 2, slot=[None] * count)
        with contextlib.suppress(InputError):  # a noise may have no distribution
            probable = track(near, log, "ekf", smooth=True).estimate.T[:count]
            yield misfits.solve(probable, UNBOUNDED, within, PRICES[0])
            guess = np.where(is_bounded, guess, probable)

        is_free = (np.c_[system.angles[:count]] & (radii > 3.14)) | (not within)
        room = np.where(is_free, np.inf, 0.01 * (radii + np.median(radii, axis=1, keepdims=True)))
        for price in PRICES[:2]:
            # A nudge takes it off a point of symmetry, and across a jump that held it back.
            guess = guess + radii * is_bounded * rng.uniform(-0.1, 0.1, guess.shape)
            guess = guess.clip(lo - room / 2, hi + room / 2)
            yield (path := misfits.solve(guess, (lo - room, hi + room), within, price))
            guess = path.states

        if not k:
            whole = radii[:, 0] * np.where(system.angles[:count], 0.5, 1) + 1e-300
        axis = np.argmax(radii[:, 0] / whole)
        for end in (lo[axis, 0], hi[axis, 0]):
            box = np.column_stack([lo[:, 0], hi[:, 0]])
            box[axis] = sorted([end, run.estimate[0, axis]])
            queue.append(_changed(part, within=map(tuple, box.tolist())))


def _changed(system: System, **fields: Iterable[Any]) -> System:
    """The system with a new value for each state in some fields."""
    other = copy.copy(system)
    other.states = {
        name: dataclasses.replace(state, **dict(zip(fields, values, strict=True)))
        for (name, state), *values in zip(system.states.items(), *fields.values(), strict=True)
    }
    return other
