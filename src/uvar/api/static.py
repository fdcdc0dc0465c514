"""Infer on a system that has no motion."""

import contextlib
import copy
import functools
import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.distributions.base import Distribution
from uvar.errors import InputError
from uvar.files.given import sorted_out
from uvar.files.model_file import load
from uvar.inference import engines
from uvar.inference.contradictions import Contradiction
from uvar.inference.estimates import Estimate, Settings, checked_start, estimate
from uvar.inference.modes import most_probable
from uvar.inference.posterior import Posterior
from uvar.inference.probable import Probable
from uvar.inference.problem import Problem
from uvar.models.entries import UNBOUNDED, Bounds
from uvar.models.nodes import are_convex
from uvar.models.static import RandomStatic, Static
from uvar.models.system import System
from uvar.tape.evaluation import at_points
from uvar.tape.graph import Curve, NamedCurve, Variable
from uvar.views.report import COVERAGE, ProbableReport, Report, turned

if TYPE_CHECKING:
    from uvar.files.log import Log
    from uvar.files.sources import LogSource

MAX_CONFLICTS = 5  # a report drops so many groups of readings, and then all that are left
_FEW_ROWS = 100  # up to which the estimate is sought from many starts
_Either = TypeVar("_Either", "StaticPosterior", "ProbableStatic")


def static_posterior(
    model: Any,
    data: "LogSource | None",
    engine: str | None,
    given: Mapping[str, Any] | None,
    **options: Any,
) -> "StaticPosterior | ProbableStatic":
    """The `options` are `infer`'s outliers, samples and seed."""
    if not isinstance(model, System | str | os.PathLike):
        raise InputError(
            f"infer needs a Network, a System or the path of a model file, not a {type(model).__name__}"
        )
    system = model if isinstance(model, System) else load(model)
    if system.chain:
        raise InputError("a system with finite states is for track; for infer, unroll it or write a Network")
    if system.motion.equations or system.inputs:
        place = next((equation.place for equation in system.motion.equations.values()), system.path)
        raise InputError(f"{place or 'motion'}: infer is for a model with no motion; use track for this one")
    if data is not None and not system.sensors:
        raise InputError(f"{system.path or 'sensors'}: the model has no sensors, so it cannot read data")
    if not isinstance(outliers := options.pop("outliers"), int | np.integer):
        raise InputError(f"outliers: expected how many rows may be wrong, but got {outliers!r}")
    is_random = system.is_random or options["samples"] is not None
    is_probable = engines.checked_engine(engine or ("probable" if is_random else "sets")) == "probable"
    if is_probable and (outliers or any(own.at_most for own in system.outliers.values())):
        raise InputError(
            f"{system.path or 'outliers'}: a budget of outliers has no probability, so it needs the sets "
            "engine; use that, or leave the outliers out"
        )
    if options["samples"] is not None and not is_probable:
        raise InputError('samples are for engine="probable"')
    readings, tables = sorted_out(system, given, data is not None)
    sensors = [*(tables if data is None else system.sensors)]
    unused = [f"the sensor {name} has no data" for name in system.sensors if name not in sensors]
    curves: Mapping[NamedCurve, Curve] = {}
    rows: list[_Rows] = []
    if sensors or any(isinstance(node.data, NamedCurve) for node in system.tape.nodes):
        from uvar.files.log import Log  # Arrow is slow to import

        log = Log(system, tables if data is None else data, static=sensors)
        curves, rows = log.curves, _rows_of(log)
        unused += log.notes.skipped.messages()
    if is_probable:
        return ProbableStatic(_Networks(system, curves, readings, rows), None, unused, options)
    static = _with_rows(Static(system, curves, readings), rows)
    if outliers:
        static.budgets.clear()
        static.allow(static.rows, int(outliers))
    return StaticPosterior(Problem(static.network, static.evidence, static.budgets), static, unused)


class _Rows(NamedTuple):
    """A row is named after its file and line, and its sensor too if several read that file."""

    sensor: str
    label: str
    suffix: str
    lines: Ints
    values: Floats

    def names(self) -> list[str]:
        names, seen = [], dict[int, int]()  # a message may have several rows
        for line in self.lines.tolist():
            seen[line] = seen.get(line, 0) + 1
            names.append(self._named(line, seen[line]))
        return names

    def name(self, row: int) -> str:
        return self._named(self.lines[row], int(np.sum(self.lines[: row + 1] == self.lines[row])))

    def _named(self, line: int, count: int) -> str:
        return f"{self.label} {line}{f', row {count}' * (count > 1)}{self.suffix}"


def _rows_of(log: "Log") -> list[_Rows]:
    labels, found = Counter(stream.label for stream in log.sensors), []
    for sensor, label, _, chunks, _ in log.sensors:
        if parts := [(part.lines, part.values) for part in chunks]:
            lines, values = map(np.concatenate, zip(*parts, strict=True))
            found.append(_Rows(sensor, label, f" ({sensor})" * (labels[label] > 1), lines, values))
    return found


def _with_rows(static: Static, rows: list[_Rows]) -> Static:
    for own in rows:
        static.add_rows(own.sensor, own.names(), own.values)
    return static


class _Networks:
    """A fit takes its rows as arrays. A node for each is made only when another question needs that."""

    def __init__(
        self, system: System, curves: Mapping[NamedCurve, Curve], given: Mapping[str, Any], rows: list[_Rows]
    ) -> None:
        self._model, self._rows = (system, curves, given), rows
        self.stacked = stacked = RandomStatic(*self._model)
        for own in rows:
            stacked.add_stacks(own.sensor, own.name, own.values)

    @functools.cached_property
    def whole(self) -> Static:
        return _with_rows(RandomStatic(*self._model), self._rows)


class StaticPosterior(Posterior):
    """The posterior of a system's states and outputs. `unused` says which of the data had no say."""

    def __init__(self, problem: Problem, static: Static, unused: list[str]) -> None:
        super().__init__(problem)
        self._static, self.unused = static, unused

    def _angles(self, name: str) -> list[int]:
        state = self._static.system.states.get(name)
        return [0] if state and state.angle else super()._angles(name)

    def _estimated(self, problem: Problem, settings: Settings) -> Estimate | None:
        return _with_outputs(self._static, problem, lambda core: estimate(core, settings))

    def report(self) -> Report:
        """Bounds and an estimate for each state and output.

        Readings that are proved unable to hold together are dropped, and the report names them.
        """
        rest, conflicts = _consistent(self)
        bounds, wrong = rest._bounds(), rest.wrong()
        point, optimum = rest._point(bounds)
        system, centres = self._static.system, dict[str, float]()
        for name in (name for name, is_angle in zip(system.names, system.angles, strict=True) if is_angle):
            lo, hi = rest._arc(name, bounds[name])
            if (lo, hi) != bounds[name]:
                bounds[name], centres[name] = (lo, hi), _middle(lo, hi)
            if math.isfinite(turns := (_middle(lo, hi) - point[name]) / math.tau):
                point[name] += math.tau * round(turns)
        point = {name: float(np.clip(point[name], *bounds[name])) for name in bounds}
        return Report(bounds, point, optimum, **_common(rest, conflicts), wrong=wrong, centres=centres)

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
        box = turned(self.set(name), {0: _middle(*bounds) + math.pi}).bounds()
        lo, hi = box.lo.item(), box.hi.item()
        return (lo, hi) if 0 <= hi - lo < 0.99 * (bounds[1] - bounds[0]) else bounds

    def _point(self, bounds: Mapping[str, Bounds]) -> tuple[dict[str, float], str | None]:
        """The middle of the bounds starts a costly search, and has to do if no possible point is found."""
        middle = {name: _middle(*ends) for name, ends in bounds.items()}
        try:
            found = self.point_estimate(start=middle if len(self._problem.readings) > _FEW_ROWS else None)
        except InputError:
            return middle, None
        return {name: float((self._problem.points | found)[name]) for name in bounds}, found.optimum


class ProbableStatic(Probable):
    """The distribution of a system's states and outputs. `unused` says which of the data had no say."""

    def __init__(
        self, networks: _Networks, kept: Mapping[str, Any] | None, unused: list[str], options: Any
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
        found = _with_outputs(static, problem, lambda core: most_probable(core, guesses))
        assert found is not None
        return found

    def report(self) -> ProbableReport:
        """The most probable value of each state and output, and its central 99% interval.

        Readings that are proved unable to hold together are dropped, and the report names them.
        """
        try:
            return self._report([])
        except InputError:
            rest, conflicts = _consistent(self)
            if not conflicts:
                raise
        try:
            return rest._report(conflicts)
        except InputError:  # such as a flat prior with too few readings left
            names = self._static.system.names
            bounds, point = dict.fromkeys(names, UNBOUNDED), dict.fromkeys(names, math.nan)
            return ProbableReport(bounds, point, None, **_common(rest, conflicts), kind="approximate")

    def _report(self, conflicts: list[Contradiction]) -> ProbableReport:
        system, points, found = self._static.system, self._problem.points, self.point_estimate()
        point, bounds = {name: float((points | found)[name]) for name in system.names}, dict[str, Bounds]()
        for name, is_angle in zip(system.names, system.angles, strict=True):
            bounds[name] = (point[name],) * 2
            if name not in points:
                bounds[name] = self._interval(name, math.isnan(point[name]))
            if is_angle and math.isfinite(turns := (_middle(*bounds[name]) - point[name]) / math.tau):
                point[name] += math.tau * round(turns)
        log_evidence = None
        with contextlib.suppress(InputError):  # a flat prior has none
            log_evidence = self.log_evidence
        return ProbableReport(
            bounds,
            point,
            found.optimum,
            **_common(self, conflicts),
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


def _consistent(posterior: _Either) -> tuple[_Either, list[Contradiction]]:
    """The posterior without the groups of readings that cannot hold together, and those groups."""
    conflicts = []
    while (conflict := posterior.conflict()) is not None:
        if not conflict.readings:
            raise InputError(f"{posterior._static.system.path or 'state'}: {conflict}")
        conflicts.append(conflict)
        dropped = conflict if len(conflicts) <= MAX_CONFLICTS else posterior._problem.readings
        posterior = posterior._without(dropped)
    return posterior, conflicts


def _common(posterior: _Either, conflicts: list[Contradiction]) -> dict[str, Any]:
    """What a report has under either engine."""
    static: Static = posterior._static
    return {
        "rows": len({*static.rows} & {*posterior._problem.readings}),
        "unused": posterior.unused,
        "states": [name for name in posterior.names if name in static.system.states],
        "posterior": posterior,
        "conflicts": conflicts,
        "gave_up": len(conflicts) > MAX_CONFLICTS,
        "maps": [([static.system.names[k] for k in plan.axes], plan.rings) for plan in static.system.maps],
    }


def _with_outputs(
    static: Static, problem: Problem, search: Callable[[Problem], Estimate | None]
) -> Estimate | None:
    """The search has only the states and the readings. Other outputs follow, and may be undefined."""
    system, read = static.system, {*problem.readings}
    core = problem.keeping(read)
    core.network = copy.copy(problem.network)
    core.network.nodes = {
        n: node for n, node in core.network.nodes.items() if n in system.states or n in read
    }
    if (found := search(core)) is not None:
        outputs = {name: value.slot for name, value in system.outputs.equations.items() if name not in read}
        states = {Variable("state", name): value for name, value in (problem.points | found).items()}
        values = at_points(static.tape, [*outputs.values()], states)
        found.update(zip(outputs, map(float, values), strict=True))
    return found


def _middle(lo: float, hi: float) -> float:
    return lo / 2 + hi / 2 if math.isfinite(lo) and math.isfinite(hi) else min(max(0.0, lo), hi)
