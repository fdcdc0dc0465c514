"""Where a static model's states probably are."""

import contextlib
import functools
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from uvar.api.static.reports import common, consistent, midpoint, with_outputs
from uvar.api.static.rows import Networks
from uvar.distributions.base import Distribution
from uvar.errors import InputError
from uvar.inference import engines
from uvar.inference.contradictions import Contradiction
from uvar.inference.estimates import Estimate, checked_start
from uvar.inference.modes import most_probable
from uvar.inference.probable import Probable
from uvar.inference.problem import Problem
from uvar.models.entries import UNBOUNDED, Bounds
from uvar.models.static import Static
from uvar.views.report import COVERAGE, ProbableReport


class ProbableStatic(Probable):
    """The distribution of a system's states and outputs. `unused` says which of the data had no say."""

    def __init__(
        self, networks: Networks, kept: Mapping[str, Any] | None, unused: list[str], options: Any
    ) -> None:
        """`kept` is the evidence, if some was dropped."""
        self._networks, self._kept, self.unused, self._options = networks, kept, unused, options
        self._was_asked, self._emptiness = False, {}

    @property
    def _static(self) -> Static:
        return self._networks.whole

    @property
    def _evidence(self) -> Mapping[str, Any]:  # type: ignore[override]
        return self._static.evidence if self._kept is None else self._kept

    @functools.cached_property
    def _problem(self) -> Problem:  # type: ignore[override]
        return Problem(self._static.network, self._evidence, 0)

    @functools.cached_property
    def _inner(self) -> Any:
        return engines.infer(self._static.network, self._evidence, "probable", **self._options)

    @property
    def kind(self) -> str:  # type: ignore[override]
        return str(self._inner.kind)

    @property
    def ess(self) -> float:
        """The effective sample size."""
        return float(self._inner.ess)

    @property
    def log_evidence(self) -> float:
        """The natural log of the readings' density."""
        return float(self._inner.log_evidence)

    def _without(self, readings: Collection[str]) -> "ProbableStatic":
        dropped = {*readings}
        evidence = {name: value for name, value in self._evidence.items() if name not in dropped}
        return ProbableStatic(self._networks, evidence, self.unused, self._options)

    def marginals(self) -> dict[str, Any]:
        return {**self._inner.marginals()}

    def _distribution(self, names: list[str]) -> Distribution:
        found: Distribution = self._inner.distribution(names)
        return found

    def point_estimate(
        self,
        within: bool = True,
        start: Mapping[str, Any] | None = None,
        psi: Callable[[Any], Any] | None = None,
    ) -> Estimate:
        """The most probable states, and the outputs that follow. With a `start`, the mode near there."""
        self._refuse_scales(within, psi)
        static = self._networks.stacked
        problem = Problem(static.network, static.evidence, 0) if self._kept is None else self._problem
        guesses = {n: x for n, x in checked_start(problem, start).items() if n in static.system.states}
        found = with_outputs(static, problem, lambda core: most_probable(core, guesses))
        assert found is not None
        return found

    def report(self) -> ProbableReport:
        """The most probable value of each state and output, and its central 99% interval.

        Readings that are proved unable to hold together are dropped, and the report names them.
        """
        try:
            return self._report([])
        except InputError:
            rest, conflicts = consistent(self)
            if not conflicts:
                raise
        try:
            return rest._report(conflicts)
        except InputError:  # such as a flat prior with too few readings left
            names = self._static.system.names
            bounds, point = dict.fromkeys(names, UNBOUNDED), dict.fromkeys(names, math.nan)
            return ProbableReport(bounds, point, None, **common(rest, conflicts), kind="approximate")

    def _report(self, conflicts: list[Contradiction]) -> ProbableReport:
        system, points, found = self._static.system, self._problem.points, self.point_estimate()
        point, bounds = {name: float((points | found)[name]) for name in system.names}, dict[str, Bounds]()
        for name, is_angle in zip(system.names, system.angles, strict=True):
            bounds[name] = (point[name],) * 2
            if name not in points:
                bounds[name] = self._interval(name, math.isnan(point[name]))
            if is_angle and math.isfinite(turns := (midpoint(*bounds[name]) - point[name]) / math.tau):
                point[name] += math.tau * round(turns)
        log_evidence = None
        with contextlib.suppress(InputError):  # a flat prior has none
            log_evidence = self.log_evidence
        return ProbableReport(
            bounds,
            point,
            found.optimum,
            **common(self, conflicts),
            kind=self.kind,
            ess=None if self.kind == "exact" else self.ess,
            log_evidence=log_evidence,
        )

    def _interval(self, name: str, may_be_undefined: bool) -> Bounds:
        try:
            lo, hi = self.distribution(name).interval(COVERAGE)
        except InputError:
            if may_be_undefined:
                return UNBOUNDED
            raise
        return float(lo), float(hi)
