"""The values that the noises took along a path, and the rows that are wild."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from uvar.calibration.recording import Recording
from uvar.calibration.reference import Guess, family
from uvar.compiled import Flags, Floats, Ints
from uvar.models.parts import Part
from uvar.models.system import System
from uvar.solvers.angles import wrapped
from uvar.tape.calculus import derivative
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr
from uvar.tape.graph import Variable
from uvar.tracking.blocks import motion_columns, sensor_columns

MOTION = -1
# Wild rows are at most this share of a sensor's. The largest error of the rest is the unit for the others.
WILD_SHARE = 0.1
GAP = 2.5  # errors are wild beyond a gap of this ratio
FAR, NEAR = 15, 3  # and with no gap, if any is FAR then so are all that are not NEAR
HEAVY = 7  # otherwise, beyond this: a tail that gets there has records that no margin would cover


class Errors(NamedTuple):
    """One noise in one part. It is NaN where it had no effect, or the truth is not known."""

    sensor: int  # or MOTION
    places: Ints  # rows, or for the motion the steps that it leads to
    values: Floats
    variances: Floats  # that the guess gives it
    shares: Floats  # of that variance, which a known path would reveal


def errors_along(system: System, guess: Guess, recording: Recording, path: Floats) -> dict[str, list[Errors]]:
    """For each family of noises. `path` is [step, state]."""
    block, covered, found = recording.block, recording.covered, defaultdict(list)
    names, truth = [*system.states], recording.truth[:, : len(system.states)]
    raw = np.where(np.isnan(truth), path, truth)  # so that the readings' bounds cover the truth's jitter
    for sensor, (name, part) in enumerate([("", system.motion), *system.sensors.items()], MOTION):
        if sensor == MOTION:
            places = np.arange(1, block.steps)
            ranges, columns, steps = block.inputs[1:], motion_columns(system), places - 1
            targets = path[1:, [names.index(state) for state in part.equations]]
            is_exact = np.isclose(ranges[:, 1:, 0], ranges[:, 1:, 1], rtol=1e-5, atol=1e-300).all(axis=1)
            usable = covered[1:] & covered[:-1] & is_exact  # an input with no value would pass for noise
        else:
            places = np.flatnonzero(block.sensors == sensor)
            ranges, columns, steps = (
                block.known[places],
                sensor_columns(system, name),
                recording.row_steps[places],
            )
            targets, usable = ranges[:, : len(part.equations)].mean(axis=2), covered[steps]
        given = {Variable("known", column): ranges[:, k].mean(axis=1) for k, column in enumerate(columns)}
        given |= {
            Variable("state", state): (path if sensor == MOTION else raw)[steps, k]
            for k, state in enumerate(names)
        }
        targets = np.where(usable[:, None], targets, np.nan)
        for noise, *solution in _solve(system, part, guess, given, targets):
            found[family(noise)].append(Errors(sensor, places, *solution))
    return found


def _solve(
    system: System, part: Part, guess: Guess, given: Mapping[Variable, Floats], targets: Floats
) -> list[tuple[str, Floats, Floats, Floats]]:
    """The least noises, in sigmas, that give the targets: by Gauss and Newton, for all rows at once."""
    tape, count = system.tape.copy(), len(targets)
    noises = {v: slot for v, slot in tape.variables(part.slots).items() if v.kind == "noise"}
    if not noises or not count:
        return []
    slopes = [derivative(Expr(tape, root), slot).slot for root in part.slots for slot in noises.values()]
    own = [guess.noises[family(noise.name)] for noise in noises]
    means, sigmas = np.array([noise.mean for noise in own]), np.tile([n.sigma or 0 for n in own], (count, 1))
    for k, noise in enumerate(own):
        if isinstance(noise.over, float):
            sigmas[:, k] *= np.sqrt(noise.over / given[Variable("known", "dt")])
    angles, draws = [equation.angle for equation in part.equations.values()], np.zeros_like(sigmas)
    for _ in range(40 if noises.keys() & tape.variables(slopes) else 1):
        point = {**given, **dict(zip(noises, (means + sigmas * draws).T, strict=True))}
        table = np.array([np.broadcast_to(v, count) for v in at_points(tape, part.slots + slopes, point)]).T
        misses = targets - table[:, : len(angles)]
        misses = np.where(angles, wrapped(misses), misses)
        matrix = table[:, len(angles) :].reshape(count, len(angles), -1) * sigmas[:, None]
        lacking = ~(np.isfinite(misses) & np.isfinite(matrix).all(axis=2))
        matrix[lacking], misses[lacking] = 0, 0
        units = np.sqrt((matrix**2).sum(axis=2).mean(axis=0))
        units[units == 0] = 1
        matrix /= units[:, None]
        inverse = np.linalg.pinv(matrix, 1e-9)
        last, draws = draws, (inverse @ ((misses / units)[..., None] + matrix @ draws[..., None]))[..., 0]
        if np.abs(draws - last).max() < 1e-6:
            break
    shares = np.einsum("kij,kji->ki", inverse, matrix)
    values = np.where(shares > 1e-12, means + sigmas * draws, np.nan)
    return [(v.name, values[:, k], sigmas[:, k] ** 2, shares[:, k]) for k, v in enumerate(noises)]


def wild_rows(errors: Mapping[str, list[Errors]], recording: Recording) -> Flags:
    """The few rows whose errors stand far apart from all others."""
    sizes, sensors = np.zeros(len(recording.block.sensors)), recording.block.sensors
    for own in (own for parts in errors.values() for own in parts if own.sensor != MOTION):
        if (seen := ~np.isnan(own.values)).any():
            distances = np.abs(own.values[seen] - np.median(own.values[seen]))
            if unit := np.quantile(distances, 1 - WILD_SHARE):
                sizes[own.places[seen]] = np.maximum(sizes[own.places[seen]], distances / unit)
    wild = np.zeros(len(sizes), bool)
    for sensor in np.unique(sensors):
        ranked = np.sort(sizes[(sensors == sensor) & (sizes >= 1)])
        gaps = ranked[:-1][ranked[1:] > GAP * ranked[:-1]]
        limit = gaps.min(initial=np.inf)
        limit = min(limit, HEAVY) if min(limit, ranked.max(initial=0)) < FAR else NEAR
        wild |= (sensors == sensor) & (sizes > limit)
    return wild


def without(errors: Mapping[str, list[Errors]], rows: Flags) -> dict[str, list[Errors]]:
    return {
        name: [
            own
            if own.sensor == MOTION
            else own._replace(values=np.where(rows[own.places], np.nan, own.values))
            for own in parts
        ]
        for name, parts in errors.items()
    }
