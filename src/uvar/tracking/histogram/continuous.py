"""The histogram filter for continuous states, on a grid that follows the belief."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.distributions.weighted import Samples
from uvar.errors import InputError, suggest
from uvar.models.entries import UNBOUNDED, stem
from uvar.models.generative import Generative
from uvar.models.system import System
from uvar.solvers.angles import wrapped
from uvar.tape.evaluation import at_points
from uvar.tape.graph import Curve, NamedCurve
from uvar.tape.laws import Mechanism
from uvar.tracking import stamps as times
from uvar.tracking.beliefs import (
    COVERAGE,
    Memory,
    Options,
    input_slots,
    input_values,
    known_slots,
    middles,
    refuse_unbounded_start,
)
from uvar.tracking.blocks import Block, sensor_columns
from uvar.tracking.histogram.draws import variants
from uvar.tracking.histogram.grid import Grid, reach_of
from uvar.tracking.histogram.history import History
from uvar.tracking.histogram.pieces import Pieces, centred, interval, rescaled, whitened
from uvar.tracking.histogram.transforms import Transform, Update

DEFAULT_CELLS = {1: 200, 2: 48, 3: 20, 4: 10}  # on each axis, by the number of states
MIN_CELLS, MAX_CELLS = 4, 250_000  # on an axis, and in all
_MAX_PIECES = 50_000  # that noise which is not Gaussian may make of the cells in one step


class GridBelief:
    kind = "approximate"

    def __init__(self, system: System, curves: Mapping[NamedCurve, Curve], options: Options) -> None:
        self._counts, model = _counts([*system.states], options.cells), Generative(system, curves)
        refuse_unbounded_start(model, "a grid")
        self._system, self._model, self._angles = system, model, np.array(system.angles[: len(system.states)])
        self._always = [
            (axis, *state.always, state.angle)
            for axis, state in enumerate(system.states.values())
            if state.always != UNBOUNDED and not (state.angle and np.ptp(state.always) >= math.tau)
        ]
        self._inputs, cells = input_slots(model), int(self._counts.prod())
        self._motion = self._transforms(model.motion, model.states, min(max(_MAX_PIECES // cells, 1), 256))
        self._outputs = [
            Transform(
                Mechanism(model.tape, (slot,), model.states, {}, (0,) * (k in model.outputs.angles)),
                model.states,
                [],
                1,
            )
            for k, slot in enumerate(model.outputs.values)
        ]
        self._sensors = [(name, known_slots(model, sensor_columns(system, name))) for name in system.sensors]
        self._updates: dict[tuple[int, bytes], list[tuple[float, Update]]] = {}
        self._history = History() if options.smooth else None
        self._keep, self.log_likelihood = options.keep, 0.0
        with np.errstate(all="ignore"):
            nothing = Pieces(np.zeros(1), np.zeros((1, 1)), np.zeros((1, 1, 1)))
            parts = [
                _weighted(first(nothing, np.zeros(len(self._inputs))), log)
                for log, first in self._transforms(model.start, model.states[:1], cells)
            ]
            self._pieces = self._shared(rescaled(parts)[0])[0]
            self._hold("at the start")
        self.log_likelihood = 0.0

    def run(self, block: Block, out: Floats) -> Sequence[int]:
        inputs, known, seconds, unused = (
            input_values(block),
            middles(block.known),
            times.seconds(block.stamps),
            [],
        )
        with np.errstate(all="ignore"):
            for k in range(block.steps):
                if not math.isnan(inputs[k, 0]):
                    self._predict(inputs[k], f"at time {seconds[k]}")
                rows = range(block.first[k], block.first[k + 1])
                unused += [row for row in rows if not self._update(block.sensors[row], known[row])]
                if not self._history:
                    self._report(self._pieces, out[k])
        return unused

    def current(self) -> Samples:
        return self._pieces.samples()

    def memory(self) -> Memory:
        return self._pieces._asdict() | {"log_likelihood": self.log_likelihood}

    def recall(self, memory: Memory) -> None:
        self._pieces = Pieces(*(memory[name] for name in Pieces._fields))
        self.log_likelihood = memory["log_likelihood"]

    def smooth(self, out: Floats) -> Callable[[int], Any]:
        assert self._history
        kept = []
        with np.errstate(all="ignore"):
            for row, pieces in zip(out[::-1], self._history.smoothed(self._pieces), strict=True):
                self._report(pieces, row)
                kept += [pieces] * self._keep
        return lambda step: kept[-1 - step].samples()

    def _variants(self, mechanism: Mechanism) -> list[tuple[float, Mechanism]]:
        return [(float(np.log(at_points(p.tape, [p.slot], {})[0])), own) for p, own in variants(mechanism)]

    def _transforms(
        self, mechanism: Mechanism, states: Sequence[int], parts: int
    ) -> list[tuple[float, Transform]]:
        found = self._variants(mechanism)
        return [
            (log, Transform(own, states, self._inputs, max(parts // len(found), 1))) for log, own in found
        ]

    def _shared(self, parts: Sequence[Pieces]) -> tuple[Pieces, Ints, Grid]:
        grid = Grid.over(parts, self._counts, self._angles)
        return *grid.share(parts), grid

    def _predict(self, inputs: Floats, when: str) -> None:
        parts = [_weighted(move(self._pieces, inputs), log) for log, move in self._motion]
        parts, kept = rescaled(
            [History.paired(part, self._pieces) for part in parts] if self._history else parts
        )
        if kept < math.log(COVERAGE):
            raise InputError(
                f"{when}: the motion has no value for {-math.expm1(kept):.0%} of the probability; "
                "keep the states in its domain with `always` or clip"
            )
        self.log_likelihood += kept
        pieces, cells, grid = self._shared(parts)
        self._pieces = self._history.add(grid, cells, pieces) if self._history else pieces
        self._hold(when)

    def _hold(self, when: str) -> None:
        """That the states keep to `always` is evidence, as a reading is."""
        for bounds in self._always:
            parts, kept = rescaled([self._pieces.within(*bounds)])
            if kept < math.log(1e-12):
                raise InputError(
                    f"{when}: the belief about {self._system.names[bounds[0]]!r} has left its `always` "
                    "bounds; check them and the motion"
                )
            self._pieces, self.log_likelihood = parts[0], self.log_likelihood + kept
        for plan in self._system.confines:  # each piece is judged by its middle
            logs = np.where(plan.holds(self._pieces.means), self._pieces.logs, -np.inf)
            parts, kept = rescaled([self._pieces._replace(logs=logs)])
            if kept < math.log(1e-12):
                raise InputError(
                    f"{when}: the belief has left the map; check the motion, or use more --cells"
                )
            self._pieces, self.log_likelihood = parts[0], self.log_likelihood + kept

    def _update(self, sensor: int, row: Floats) -> bool:
        name, slots = self._sensors[sensor]
        mechanism = self._model.sensors[name]
        if not (present := ~np.isnan(row[: len(mechanism.values)])).any():
            return True
        if (key := (sensor, present.tobytes())) not in self._updates:
            read, states = np.flatnonzero(present).tolist(), self._model.states
            try:
                self._updates[key] = [
                    (log, Update(own, read, states, slots)) for log, own in self._variants(mechanism)
                ]
            except InputError as error:
                raise InputError(f"sensor {name!r}: {error}") from None
        parts, gain = _given(self._pieces, self._updates[key], row := row[: len(slots)])
        if not parts:
            return False
        # No grid reaches a wild reading. A tail that goes on to the grid's edge is extended as a Gaussian's.
        whole, best = self._pieces.merged(self._angles), max(parts, key=lambda part: part.logs.max())
        shift = best.means[:, [best.logs.argmax()]] - whole.means
        shift[self._angles] = wrapped(shift[self._angles])
        if (whitened(whole.roots, shift[:, None]) ** 2).sum() > (0.7 * reach_of(self._counts)) ** 2:
            parts, gain = max((parts, gain), _given(whole, self._updates[key], row), key=lambda pair: pair[1])
        is_more = len(parts) > 1 or len(parts[0].logs) > len(self._pieces.logs)
        self._pieces = self._shared(parts)[0] if is_more else parts[0]
        self.log_likelihood += gain
        return True

    def _report(self, pieces: Pieces, out: Floats) -> None:
        columns: list[Any] = [
            (np.exp(pieces.logs), *own) for own in zip(pieces.means, pieces.sigmas, strict=True)
        ]
        for output in self._outputs:
            found = rescaled([output(pieces, np.zeros(0))])[0]
            columns.append(found and (np.exp(found[0].logs), found[0].means[0], found[0].sigmas[0]))
        for row, column, is_angle in zip(out, columns, self._system.angles, strict=True):
            if not column:  # an output that has no value
                row[:] = np.nan
                continue
            weights, means, sigmas = column
            mean, offsets = centred(weights, means, is_angle)
            lo, hi = interval(weights, offsets, sigmas, (1 - COVERAGE) / 2)
            row[:] = mean, mean + min(lo, 0), mean + max(hi, 0)
            if is_angle:
                row -= math.tau * math.floor(row[1] / math.tau + 0.5)
        for axis, lo, hi, is_angle in self._always:
            out[axis] = out[axis] if is_angle else out[axis].clip(lo, hi)


def _given(
    pieces: Pieces, updates: Sequence[tuple[float, Update]], row: Floats
) -> tuple[list[Pieces], float]:
    """A value that has a probability, as a stuck sensor's does, outweighs any density."""
    for order in sorted({update.order for _, update in updates}):
        parts, gain = rescaled(
            [_weighted(own(pieces, row), log) for log, own in updates if own.order == order]
        )
        if parts:
            break
    return parts, gain


def _weighted(pieces: Pieces, log: float) -> Pieces:
    return pieces._replace(logs=pieces.logs + log)


def _counts(names: Sequence[str], cells: Any) -> Ints:
    """The cells on each axis. A dict may name a vector, or leave states out."""
    given = cells if isinstance(cells, Mapping) else {} if cells is None else dict.fromkeys(names, cells)
    for name, count in given.items():
        if name not in (*names, *map(stem, names)):
            raise InputError(f"cells: there is no state {name!r}; {suggest(str(name), names)}")
        if not isinstance(count, int | np.integer) or count < MIN_CELLS:
            raise InputError(f"cells must be a whole number, {MIN_CELLS} or more, but got {count!r}")
    default = DEFAULT_CELLS.get(len(names), 10)
    counts = [int(given.get(name, given.get(stem(name), default))) for name in names]
    if math.prod(counts) > (limit := min(MAX_CELLS, 9 * MAX_CELLS // len(names) ** 2)):
        raise InputError(
            f"a grid of {' x '.join(map(str, counts))!s:.60} cells is over the limit of {limit:,}; "
            "use fewer cells, or the particle engine"
        )
    return np.array(counts)
