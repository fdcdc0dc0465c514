"""Draw particles from the start or the motion, and keep them to their bounds."""

from collections.abc import Iterable, Sequence

import numpy as np

from uvar.compiled import Flags, Floats, kernel
from uvar.interval.rounding import MAX
from uvar.models.entries import UNBOUNDED, Bounds
from uvar.models.floor_plans import FloorPlan
from uvar.models.generative import Generative
from uvar.solvers.angles import turns
from uvar.tape.laws import Mechanism
from uvar.tracking.particles.draws import Chance, Formulas

ALL = np.ones(1, bool)  # stands for a true flag for every particle


class Limits:
    """Bounds on each state, and maps. An angle's bounds are an arc."""

    def __init__(
        self, bounds: Sequence[Bounds], angles: Sequence[bool] | Flags, maps: Sequence[FloorPlan] = ()
    ) -> None:
        self._maps = maps
        self._bounds, self._angles = [(max(lo, -MAX), min(hi, MAX)) for lo, hi in bounds], angles

    def hold(self, rows: Iterable[Floats], states: Iterable[int]) -> Flags:
        """Which points have finite values within the bounds."""
        held, given = ALL, dict(zip(states, rows, strict=True))
        for plan in self._maps:
            held = held & plan.holds(given) if given.keys() >= {*plan.axes} else held
        for k, row in given.items():
            lo, hi = self._bounds[k]
            if _strays(row, float(lo), float(hi)):
                if self._angles[k]:
                    row = row - turns(row - (lo + hi) / 2)
                held = held & (lo <= row) & (row <= hi)
        return held


@kernel
def _strays(values: Floats, lo: float, hi: float) -> int:
    inside = 0
    for j in range(len(values)):
        inside += (lo <= values[j]) & (values[j] <= hi)
    return len(values) - inside


class Move:
    """The start or the motion. `limits` has the start's bounds too, for states that keep to them."""

    def __init__(self, model: Generative, mechanism: Mechanism, known: Sequence[int], chance: Chance) -> None:
        states, angles, limits = [*model.system.states.values()], model.system.angles, []
        for state, old, slot in zip(states, model.states, mechanism.values, strict=True):
            keeps = state.sigma is None and (mechanism is model.start or slot == old)
            (a, b), (c, d) = state.always, state.within if keeps else UNBOUNDED
            limits.append(((a, b) if b - a < d - c else (c, d)) if state.angle else (max(a, c), min(b, d)))
        maps = model.system.confines
        self.limits, self._always = (
            Limits(own, angles, maps) for own in (limits, [s.always for s in states])
        )
        self._checked = [
            k
            for k, slot in enumerate(mechanism.values)
            if states[k].always != UNBOUNDED or model.tape.partial[slot]
        ]
        self.formulas, self._chance = Formulas(mechanism, mechanism.values, model.states, known), chance

    def __call__(self, inputs: Floats, points: Floats, out: Floats) -> Flags:
        """Fill `out` from the points and fresh noise. Returns which are possible."""
        self.formulas.draw(points, self._chance)
        self.formulas.fill(inputs, points, out)
        return self._always.hold([out[k] for k in self._checked], self._checked)
