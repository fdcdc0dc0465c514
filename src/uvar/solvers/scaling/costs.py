"""What each owner's scale costs: the scale itself, or eq. 45's function of it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.errors import InputError
from uvar.tape.calculus import derivative
from uvar.tape.curvature import Curvatures
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr
from uvar.tape.graph import Tape, Variable
from uvar.tape.tracing import Traced, Tracer

_ARGUMENT = Variable("state", "h")
_TESTED = np.union1d(np.linspace(0, 4, 257), np.geomspace(1e-6, 1e6, 97))


class Costs:
    """psi(scale * level) / psi(level), clipped at 0. A scale under its owner's `floors` saves nothing."""

    def __init__(self, levels: Floats, psi: Callable[[Any], Any] | None) -> None:
        self.levels = np.asarray(levels, dtype=float)
        self.floors = np.zeros(len(self.levels))
        self.linear = self.convex = psi is None
        if psi is None:
            return
        tracer = Tracer(Tape())
        h = Expr(tracer.tape, tracer.tape.variable(_ARGUMENT))
        result = tracer.exprs(tracer.call(psi, Traced(tracer, h)))
        if result.size != 1 or tracer.noises:
            raise InputError("psi must turn one number into one number, as np.square does")
        slope = derivative(result.item(), h.slot)
        self._tape, self._roots = h.tape, [result.item().slot, slope.slot, derivative(slope, h.slot).slot]
        self._check()
        self.convex = Curvatures(h.tape, self._roots[:1], positive=[h.slot]).convex(self._roots[0])
        self._at_levels = self._psi(self.levels)
        if self._psi(np.zeros(1))[0] < 0:
            for bit in 0.5 ** np.arange(1, 60):
                self.floors += bit * (self._psi((self.floors + bit) * self.levels) <= 0)

    def total(self, scales: Floats) -> Floats:
        """The cost of some scales, whose last axis runs over the owners."""
        terms = scales if self.linear else np.maximum(self._psi(scales * self.levels) / self._at_levels, 0)
        return np.asarray(terms.sum(axis=-1))

    def expansion(self, scales: Floats, owners: Ints) -> tuple[Floats, Floats, Floats]:
        """Some owners' costs above their floors, with the first and second derivatives."""
        if self.linear:
            return scales, np.ones(len(scales)), np.zeros(len(scales))
        levels, divisor = self.levels[owners], self._at_levels[owners]
        value, slope, bend = at_points(self._tape, self._roots, {_ARGUMENT: scales * levels})
        return value / divisor, slope * levels / divisor, bend * levels * levels / divisor

    def _psi(self, h: Floats) -> Floats:
        return np.broadcast_to(at_points(self._tape, self._roots[:1], {_ARGUMENT: h})[0], h.shape)

    def _check(self) -> None:
        for level in np.unique(self.levels):
            values, own = self._psi(level * _TESTED), self._psi(np.array(level))
            # Overflow and saturation may level a function off, but not before the level itself.
            values = values[: np.argmax(values == math.inf) or None]
            falls = values[1:] < values[:-1] - 1e-12 * np.abs(values[:-1])
            if np.isnan(values).any() or falls.any() or not values[0] < own:
                raise InputError("psi must be defined and increasing from 0 upwards, as np.square is")
            if not 0 < own < math.inf:
                raise InputError(
                    f"psi({level:g}) is {own:g}, but eq. 45 divides by it, so it must be positive and "
                    "finite; use a function such as np.log1p or np.square"
                )
