"""Where a static model's states must be."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from uvar.api.static.reports import common, consistent, midpoint, with_outputs
from uvar.errors import InputError
from uvar.inference.estimates import Estimate, Settings, estimate
from uvar.inference.posterior import Posterior
from uvar.inference.problem import Problem
from uvar.models.entries import UNBOUNDED, Bounds
from uvar.models.nodes import are_convex
from uvar.models.static import Static
from uvar.views.report import Report, turned

_FEW_ROWS = 100  # up to which the estimate is sought from many starts


class StaticPosterior(Posterior):
    """The posterior of a system's states and outputs. `unused` says which of the data had no say."""

    def __init__(self, problem: Problem, static: Static, unused: list[str]) -> None:
        super().__init__(problem)
        self._static, self.unused = static, unused

    def _angles(self, name: str) -> list[int]:
        state = self._static.system.states.get(name)
        return [0] if state and state.angle else super()._angles(name)

    def _estimated(self, problem: Problem, settings: Settings) -> Estimate | None:
        return with_outputs(self._static, problem, lambda core: estimate(core, settings))

    def report(self) -> Report:
        """Bounds and an estimate for each state and output.

        Readings that are proved unable to hold together are dropped, and the report names them.
        """
        rest, conflicts = consistent(self)
        bounds, wrong = rest._bounds(), rest.wrong()
        point, optimum = rest._point(bounds)
        system, centres = self._static.system, dict[str, float]()
        for name in (name for name, is_angle in zip(system.names, system.angles, strict=True) if is_angle):
            lo, hi = rest._arc(name, bounds[name])
            if (lo, hi) != bounds[name]:
                bounds[name], centres[name] = (lo, hi), midpoint(lo, hi)
            if math.isfinite(turns := (midpoint(lo, hi) - point[name]) / math.tau):
                point[name] += math.tau * round(turns)
        point = {name: float(np.clip(point[name], *bounds[name])) for name in bounds}
        return Report(bounds, point, optimum, **common(rest, conflicts), wrong=wrong, centres=centres)

    def _without(self, readings: Collection[str]) -> "StaticPosterior":
        problem = self._problem
        return StaticPosterior(problem.keeping({*problem.readings} - {*readings}), self._static, self.unused)

    def _bounds(self) -> dict[str, Bounds]:
        """One joint query, but for outputs that would spoil it: by a hole in their domain, or by a curve."""
        system, nodes = self._static.system, self._problem.network.nodes
        is_linear = are_convex(nodes[name] for name in self._problem.readings)
        groups: dict[str | bool, list[str]] = {False: [*system.states]}
        for name, equation in system.outputs.equations.items():
            is_partial = self._static.tape.partial[equation.slot]
            groups.setdefault(name if is_partial else is_linear and not are_convex([nodes[name]]), []).append(
                name
            )
        found: dict[str, Bounds] = {}
        for names in groups.values():
            box = self.set(*names).bounds()
            ends = zip(box.lo.ravel().tolist(), box.hi.ravel().tolist(), strict=True)
            found.update(dict.fromkeys(names, UNBOUNDED) if box.is_empty() else zip(names, ends, strict=True))
        return {name: found[name] for name in system.names}

    def _arc(self, name: str, bounds: Bounds) -> Bounds:
        """An angle's bounds again, with the circle cut in the middle of them if that is narrower."""
        if bounds[1] - bounds[0] <= math.pi:
            return bounds
        box = turned(self.set(name), {0: midpoint(*bounds) + math.pi}).bounds()
        lo, hi = box.lo.item(), box.hi.item()
        return (lo, hi) if 0 <= hi - lo < 0.99 * (bounds[1] - bounds[0]) else bounds

    def _point(self, bounds: Mapping[str, Bounds]) -> tuple[dict[str, float], str | None]:
        """The middle of the bounds starts a costly search, and has to do if no possible point is found."""
        middle = {name: midpoint(*ends) for name, ends in bounds.items()}
        try:
            found = self.point_estimate(start=middle if len(self._problem.readings) > _FEW_ROWS else None)
        except InputError:
            return middle, None
        return {name: float((self._problem.points | found)[name]) for name in bounds}, found.optimum
