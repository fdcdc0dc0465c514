"""How far each reading is from what the model gives at a state, and how far its noise allows."""

import math
import statistics
from collections.abc import Mapping
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.models.generative import Generative
from uvar.models.system import System
from uvar.solvers.angles import wrapped
from uvar.tape.evaluation import at_points, over_boxes
from uvar.tape.graph import Curve, NamedCurve, Variable
from uvar.tape.laws import NORMAL, UNIFORM, Choice, Law, Mechanism
from uvar.tracking.beliefs import BELIEFS, COVERAGE, GAUSSIAN
from uvar.tracking.blocks import sensor_columns

_TAILS = (1 - COVERAGE) / 2, (1 + COVERAGE) / 2


class Residuals:
    """A residual is a reading less its formula, with each noise at 0, or at its middle if it is never 0.

    Under a set engine its limits hold all that the noises can add. Under any other they are each draw's 99%
    interval, added in squares, which is exact for one draw or for a sum of Gaussians.
    """

    def __init__(self, system: System, curves: Mapping[NamedCurve, Curve], engine: str) -> None:
        self._system, self._is_random = system, engine in BELIEFS
        self.columns = {name: [*part.equations] for name, part in system.sensors.items()}
        self._mechanisms: dict[str, list[Mechanism]]  # for each finite state, or one for all
        if system.chain:  # whose labels have no residuals
            self._tape = system.tape.copy(curves)
            self._mechanisms = {name: own.mechanisms for name, own in system.chain.sensors.items()}
            self.columns = {name: own.numbers for name, own in system.chain.sensors.items()}
        elif self._is_random:
            model = Generative(system, curves, engine in GAUSSIAN)
            self._tape, self._mechanisms = model.tape, {name: [own] for name, own in model.sensors.items()}
        else:
            self._tape = system.tape.copy(curves)
            self._mechanisms = {
                name: [Mechanism(self._tape, (*part.slots,), (), {})] for name, part in system.sensors.items()
            }

    @np.errstate(all="ignore")
    def at(self, sensor: str, known: Floats, states: Floats) -> Floats:
        """[row, column, residual or lo or hi], from a block's known values and each row's states.

        A finite state is given by its number. A column is NaN where it lacks a value that it needs.
        """
        system, names = self._system, sensor_columns(self._system, sensor)
        given = {Variable("known", c): x for c, x in zip(names, (known / 2).sum(axis=2).T, strict=False)}
        given |= {Variable("state", name): x for name, x in zip(system.states, states.T, strict=False)}
        cases = states[:, 0].astype(int) if system.chain else np.zeros(len(states), int)
        found = np.empty((len(states), len(self.columns[sensor]), 3))
        for k, column in enumerate(self.columns[sensor]):
            for case in np.unique(cases):
                rows = np.flatnonzero(cases == case)
                own = {variable: values[rows] for variable, values in given.items()}
                found[rows, k] = self._expected(self._mechanisms[sensor][case], k, own, len(rows)).T
            found[:, k, 0] = given[Variable("known", f"={column}")] - found[:, k, 0]
            if system.sensors[sensor].equations[column].angle:
                found[:, k] = np.c_[wrapped(found[:, k, 0]), found[:, k, 1:].clip(-math.pi, math.pi)]
        found[np.isnan(found).any(axis=2)] = np.nan
        return found

    def _expected(self, mechanism: Mechanism, column: int, given: dict[Variable, Any], rows: int) -> Floats:
        """A column's plain value, and how far the noises move it down and up."""
        tape, root = self._tape, mechanism.values[column]
        leaves, ranges = mechanism.leaves([root]), {}
        for k, slot in enumerate(leaves):
            variable, law = tape.nodes[slot].data, mechanism.laws.get(slot)
            if law or variable.kind == "noise":
                lo, hi = ranges[k] = (
                    [_quantile(law, at_points(tape, law.parameters, given), tail) for tail in _TAILS]
                    if law
                    else self._system.noises[variable.name].within
                )
                given[variable] = np.where(
                    (lo * hi > 0) & np.isfinite(hi - lo), (lo + hi) / 2, np.clip(0, lo, hi)
                )
        # Only states can differ from one box to the next.
        names = [f"slot {slot}" for slot in leaves]
        stand_ins = {
            slot: tape.variable(Variable("state", name)) for slot, name in zip(leaves, names, strict=True)
        }
        groups = [[], *([[k] for k in ranges] if self._is_random and ranges else [[*ranges]])]
        boxes = np.empty((len(leaves), 2, len(groups), rows))
        for k, slot in enumerate(leaves):
            boxes[k] = given[tape.nodes[slot].data]
        for case, group in enumerate(groups):
            for k in group:
                boxes[k, 0, case], boxes[k, 1, case] = ranges[k]
        flat = boxes.reshape(len(leaves), 2, len(groups) * rows)
        values = over_boxes(tape, [tape.substitute(root, stand_ins)], names, flat).reshape(2, -1, rows)
        plain = (values[:, 0] / 2).sum(axis=0)
        down, up = np.hypot.reduce(values[:, 1:] - plain, axis=1, initial=0)
        return np.array([plain, -down, up])


def _quantile(law: Law, parameters: list[Floats], share: float) -> Any:
    """Of a list of values, the nearer end."""
    if law.family == NORMAL:
        return statistics.NormalDist().inv_cdf(share)
    if law.family == UNIFORM:
        return (1 - share) * parameters[0] + share * parameters[1]
    if isinstance(law.family, Choice):
        return (min if share < 0.5 else max)(law.family.values)
    return law.family.ppf(share, *parameters)
