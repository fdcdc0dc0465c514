"""A system over a log, as equations in its states and noises. Each formula runs on all its rows at once."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints
from uvar.models.entries import UNBOUNDED
from uvar.models.system import System
from uvar.solvers.scaling.staged import Search
from uvar.solvers.scaling.units import measure
from uvar.tape.calculus import derivative
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr
from uvar.tape.graph import Curve, NamedCurve, Variable
from uvar.tape.structure import nonlinear_in
from uvar.tracking.blocks import Block, motion_columns, sensor_columns

Limits = tuple[Any, Any]  # numbers, or one for each place


@dataclasses.dataclass
class Path:
    """Where a search ended. It has a cost only if it meets every equation."""

    states: Floats  # [state, step]
    cost: float | None
    converged: bool


class _Part:
    """Formulas that are 0 at each of some places. An array has a last axis of places."""

    def __init__(
        self, roots: Sequence[Expr], rows: Ints, unknowns: dict[Variable, Ints], known: dict[Variable, Floats]
    ) -> None:
        self.tape, self.rows, self._unknowns, self.known = roots[0].tape, rows, unknowns, known
        slots = {self.tape.variable(variable): columns for variable, columns in unknowns.items()}
        self.values = [root.slot for root in roots]
        self.is_linear = not nonlinear_in(self.tape, self.values, slots, branches=True)
        first = [(k, v, derivative(root, v)) for k, root in enumerate(roots) for v in slots]
        first = [(k, v, slope) for k, v, slope in first if self.tape.exact(slope.slot) != 0]
        pairs = itertools.product(() if self.is_linear else first, slots)
        second = [(k, v, w, derivative(slope, w)) for (k, v, slope), w in pairs if w <= v]
        second = [entry for entry in second if self.tape.exact(entry[3].slot) != 0]
        self.slopes, self.bends = ([entry[-1].slot for entry in entries] for entries in (first, second))
        self.slope_places = [(rows[k], slots[v]) for k, v, _ in first]
        self.bend_places = [(rows[k], slots[v], slots[w]) for k, v, w, _ in second]

    def at(self, roots: list[int], point: Floats) -> list[Floats]:
        given = self.known | {variable: point[columns] for variable, columns in self._unknowns.items()}
        return [np.broadcast_to(x, self.rows.shape[1]) for x in at_points(self.tape, roots, given)]


class Misfits:
    """The `Equations` of the start, each step and each row, whose noises share a scale, and of `always`."""

    def __init__(self, system: System, curves: Mapping[NamedCurve, Curve], block: Block) -> None:
        self.tape, self._system, self._parts = system.tape.copy(curves), system, list[_Part]()
        self._table = np.zeros((0, 5))  # each number's time, kind, two bounds and owner
        self._readings, self._tests = list[Floats](), list[tuple[_Part, Variable, int]]()
        steps = np.arange(block.steps)
        self._states = self._reserve(steps + 0.25, [UNBOUNDED] * len(system.states), False)
        self._add_bounds(steps)
        self._starts = self._states.size + 1 + np.arange(len(system.states))
        self._add_motion(block.inputs[1:], steps[:-1])
        for sensor, (name, part) in enumerate(system.sensors.items()):
            rows = np.flatnonzero(block.sensors == sensor)
            known = _known(sensor_columns(system, name), block.known[rows])
            formulas = [(e.slot, y, e.angle) for e, y in zip(part.equations.values(), known, strict=False)]
            self._add(formulas, np.searchsorted(block.first, rows, "right") - 1, known, {})

        parts, readings = self._parts, np.concatenate(self._readings)
        self.times, (self._kinds, self.owners) = self._table[:, 0], self._table.T[[1, 4]].astype(np.int64)
        self.is_linear = all(part.is_linear for part in parts) and not self._tests
        self._is_missing, self.sizes = np.isnan(readings), np.abs(np.nan_to_num(readings))
        self.rows = np.concatenate([part.rows for part in parts], axis=None)
        self.slope_places = np.hstack([x for part in parts for x in part.slope_places])
        self.bend_places = np.hstack(
            [np.zeros((3, 0), int), *(x for part in parts for x in part.bend_places)]
        )

    def values(self, point: Floats) -> Floats:
        found = np.concatenate([x for part in self._parts for x in part.at(part.values, point)])
        return np.where(self._is_missing, 0, found)

    def derivatives(self, point: Floats) -> Floats:
        """One that is undefined or infinite counts as 0."""
        parts = [(part.at(part.slopes + part.bends, point), len(part.slopes)) for part in self._parts]
        found = np.concatenate(
            [x for own, k in parts for x in own[:k]] + [x for own, k in parts for x in own[k:]]
        )
        found[~np.isfinite(found)] = 0
        return found

    @np.errstate(all="ignore")
    def solve(self, guess: Floats, limits: Limits, within: bool, price: float) -> Path:
        """Search from a guess at the states, inside some limits on them."""
        lo, hi = bounds = self._table[:, 2:4].T.copy()
        lo[self._states], hi[self._states] = limits
        # Bounds that were one decimal are one number again.
        radii = np.where(np.nextafter(lo, np.inf) >= np.nextafter(hi, -np.inf), 0, hi / 2 - lo / 2)
        point = np.select([radii < np.inf, lo > -np.inf, hi < np.inf], [lo / 2 + hi / 2, lo, hi])
        point[self._states] = np.where(radii[self._states] > 0, guess, point[self._states])
        radii[self._states] = np.where(radii[self._states] > 0, np.inf, 0)
        # A start that is known stays exact, as a formula may be infinitely steep there.
        starts = self._starts
        known = radii[starts] == 0
        radii[self._states[known, 0]], point[self._states[known, 0]] = 0, point[starts[known]]
        for part, flag, test in self._tests:
            part.known[flag] = part.at([test], point)[0]
        search = Search(self, point, bounds, self._units(point, radii), within)
        point, cost, converged = search.run(price, self.is_linear) or (search.point, None, False)
        return Path(point[self._states], cost, converged)

    def _units(self, point: Floats, radii: Floats) -> Floats:
        """A noise's radius, and the natural size of a state or an equation, which all steps share."""
        kinds, count, (rows, columns) = self._kinds, self._kinds[-1] + 1, self.slope_places
        slopes = np.abs(self.derivatives(point)[: len(rows)]) * (radii[columns] > 0)
        typical = _typical(kinds[rows] * count + kinds[columns], slopes, count**2).reshape(count, count)
        widths = _typical(kinds, radii, count)
        # An equation with no noise is measured by its readings.
        blurs = (typical * widths).max(axis=1)
        sizes = _typical(kinds[self.rows], self.sizes, count) * (blurs == 0)
        units, reach = measure(
            sparse.csr_array(np.vstack([typical, np.diag(widths > 0)])),
            np.where((own := np.append(sizes, widths)) > 0, own, np.inf),
            np.arange(2 * count) < count,
            np.ones(2 * count),
        )
        found, reach = np.where(radii < np.inf, radii, units[kinds]), np.maximum(reach[:count], blurs)
        found[self.rows] = np.where(self._is_missing, np.inf, reach[kinds[self.rows]])
        return found

    def _add_bounds(self, steps: Ints) -> None:
        """A state, or how far it oversteps a map, equals a noise that has its bounds."""
        for is_start in (True, False):
            formulas, bounds = [], dict[Variable, Limits]()
            for name, state in self._system.states.items():
                lo, hi = state.within if is_start else state.always
                if not state.angle:
                    lo, hi = max(lo, state.always[0]), min(hi, state.always[1])
                is_free = hi - lo > math.tau + 1e-14 if state.angle else (lo, hi) == UNBOUNDED
                if is_start or not is_free:
                    bounds[own := Variable("noise", f"={name}")] = UNBOUNDED if is_free else (lo, hi)
                    formulas.append((self._slot(name), own, state.angle and not is_free))
            for k, plan in enumerate(() if is_start else self._system.confines):
                bounds[own := Variable("noise", f"={k}")] = (-math.inf, 0)
                inside = plan.condition(self.tape, [*map(self._slot, self._system.states)])
                formulas.append((inside.slot, own, False))
            self._add(formulas, steps[:1] if is_start else steps, {}, bounds, is_scaled=is_start)

    def _add_motion(self, inputs: Floats, steps: Ints) -> None:
        """An input that has only a range at some step is one more noise."""
        system, moved, columns = self._system, self._system.motion.equations, motion_columns(self._system)
        formulas = [
            (
                moved[name].slot if name in moved else self._slot(name),
                Variable("state", f"{name}'"),
                state.angle,
            )
            for name, state in system.states.items()
        ]
        ranges = {
            Variable("known", name): (lo, hi)
            for name, (lo, hi) in zip(columns, inputs.transpose(1, 2, 0), strict=True)
            if (whole := system.unknown(name)) and ((lo <= whole[0]) & (whole[1] <= hi)).any()
        }
        self._add(formulas, steps + 0.5, _known(columns, inputs), ranges)

    def _add(
        self,
        formulas: Sequence[tuple[int, Variable, bool]],
        times: Any,
        known: dict[Variable, Floats],
        bounds: dict[Variable, Limits],
        is_scaled: bool = True,
    ) -> None:
        """Each formula equals a variable, perhaps as an angle, at some steps or half way between two."""
        if not formulas or not len(times):
            return
        tape, noises = self.tape, self._system.noises
        gaps = [(Expr(tape, slot) - Expr(tape, tape.variable(v)), angle) for slot, v, angle in formulas]
        roots = [gap.apply("wrap") if angle else gap for gap, angle in gaps]
        used = tape.variables(root.slot for root in roots)
        bounds = {v: noises[v.name].within for v in used if v.kind == "noise" and v not in bounds} | bounds
        # A jump has no slope to follow. So a search keeps each test's answer, and pays for going against it.
        reach = tape.dependence(
            (r.slot for r in roots), (s for v, s in used.items() if v in bounds or v not in known)
        )
        tests = {s: Variable("known", f"?{s}") for s in reach if reach[s] and tape.nodes[s].op == "less"}
        for slot in tests:
            (a, b), margin = (Expr(tape, arg) for arg in tape.nodes[slot].args), Variable("noise", f"?{slot}")
            lead = a.at(slot).apply("where", b - a, a - b) - a.at(tape.variable(margin))
            roots.append((-lead).apply("less", -1e300).apply("where", 0, lead))  # a ray may be endless
            bounds[margin] = (0, math.inf)
        answers = {slot: tape.variable(flag) for slot, flag in tests.items()}
        roots = [root.at(tape.substitute(root.slot, answers)) for root in roots]

        own = self._reserve(times, [UNBOUNDED, *bounds.values(), *[UNBOUNDED] * len(roots)], is_scaled)
        unknowns = dict(zip(bounds, own[1:], strict=False))
        for name, columns in zip(self._system.states, self._states, strict=True):
            for variable, at in ((name, np.floor(times)), (f"{name}'", np.ceil(times))):
                if Variable("state", variable) in used:
                    unknowns[Variable("state", variable)] = columns[at.astype(int)]
        self._parts.append(part := _Part(roots, own[-len(roots) :], unknowns, known))
        self._tests += [(part, flag, slot) for slot, flag in tests.items()]
        self._readings += [known.get(v, 0 * times) for _, v, _ in formulas] + [0 * times] * len(tests)

    def _reserve(self, times: Any, bounds: Sequence[Limits], is_scaled: bool) -> Ints:
        """New numbers, as [kind, place]. At each place, the first may be the scale of the others."""
        table, kind = np.empty((len(times), len(bounds), 5)), self._table[-1:, 1].sum() + 1
        own = len(self._table) + np.arange(len(times) * len(bounds)).reshape(table.shape[:2]).T
        for k, (lo, hi) in enumerate(bounds):
            table[:, k].T[:] = np.broadcast_arrays(times, kind + k, lo, hi, own[0] if is_scaled else -1)
        self._table = np.vstack([self._table, table.reshape(-1, 5)])
        return own

    def _slot(self, state: str) -> int:
        return self.tape.variable(Variable("state", state))


def _known(names: Sequence[str], values: Floats) -> dict[Variable, Floats]:
    """From a log's [row, column, lo or hi]."""
    return {Variable("known", name): (values[:, k] / 2).sum(axis=1) for k, name in enumerate(names)}


def _typical(groups: Ints, values: Floats, count: int) -> Floats:
    """The geometric mean of each group's positive, finite values, or 0."""
    used = (values > 0) & (values < np.inf)
    sizes, logs = (
        np.bincount(groups[used], minlength=count),
        np.bincount(groups[used], np.log(values[used]), count),
    )
    return np.where(sizes > 0, np.exp(logs / sizes), 0)
