"""A system that has no motion, with its rows of data, as a network with evidence."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.models.entries import UNBOUNDED
from uvar.models.generative import Generative
from uvar.models.maps import Relation
from uvar.models.network import Network
from uvar.models.nodes import Node
from uvar.models.system import System
from uvar.models.templates import Drawn, Filled, Stack, Template, filled_in, state_map
from uvar.sets.box import Box
from uvar.tape.conditions import fresh
from uvar.tape.graph import Curve, NamedCurve
from uvar.tape.laws import Mechanism


class Static:
    """The states are roots. Each output is a node below them, and so is each row."""

    def __init__(self, system: System, curves: Mapping[NamedCurve, Curve], given: Mapping[str, Any]) -> None:
        """`given` has readings of states and outputs."""
        self.system, self.tape, self.network = system, system.tape.copy(curves), Network()
        self.evidence, self.rows = dict(given), list[str]()
        self.budgets: dict[tuple[str, ...], int] = {}  # how many rows of each group may be wrong
        self._add_unknowns()

    def add_rows(self, sensor: str, names: Sequence[str], values: Floats) -> None:
        """`values` is [row, readings and then known columns, lo or hi], with NaN for an empty cell."""
        made: dict[int, tuple[Floats, tuple[str, ...], Relation]] = {}
        for rows, present, readings, columns, blurs in self._alike(sensor, values):
            states, maps = self._maps(sensor, present, columns, blurs)
            points = readings if len(present) > 1 else readings[:, 0]
            made |= zip(rows.tolist(), zip(points, itertools.repeat(states), maps), strict=True)
        for row in sorted(made):
            self.evidence[name := names[row]], states, case = made[row]
            self._add(name, self.evidence[name].size, states, case)
            self.rows.append(name)
        if outliers := self.system.outliers.get(sensor):
            span = outliers.of or len(names)
            for start in range(max(len(names) - span, 0) + 1):
                self.allow(names[start : start + span], outliers.at_most)

    def allow(self, rows: Collection[str], wrong: int) -> None:
        """So many of these rows may be wrong."""
        self.budgets[tuple(row for row in rows if row in self.evidence)] = wrong

    def _alike(
        self, sensor: str, values: Floats
    ) -> Iterator[tuple[Ints, list[int], Floats, dict[str, Floats], Floats]]:
        """Rows that have the same readings: their numbers, which readings, those, columns and blurs."""
        part, numbers = self.system.sensors[sensor], filled_in(values)
        count, names = len(part.equations), self.system.known(part)
        left, has = np.ones(len(values), bool), ~np.isnan(numbers[:, :count, 0])
        while left.any():
            rows = np.flatnonzero((has == (pattern := has[left.argmax()])).all(axis=1))
            left[rows], own = False, numbers[rows].swapaxes(0, 1)
            if present := np.flatnonzero(pattern).tolist():
                columns, read = dict(zip(names, own[count:], strict=True)), own[present]
                yield rows, present, read[..., 0].T, columns, read - read[..., :1]

    def _add_unknowns(self) -> None:
        names = [*self.system.states]
        for k, (name, state) in enumerate(self.system.states.items()):
            case, parents = state_map(state, name in self.evidence), []
            if plans := [plan for plan in self.system.confines if max(plan.axes) == k]:
                # The later of a map's two states is a child of the earlier.
                region, parents = case.region, sorted({min(plan.axes) for plan in plans})
                slots = {k: region.outputs[0]} | {j: fresh(region.tape) for j in parents}
                kept = (plan.condition(region.tape, slots) for plan in plans)
                case = Relation(region.having([*region.conditions, *kept], [*slots.values()]), False)
            self._add(name, 1, tuple(names[j] for j in parents), case)
        for name, equation in self.system.outputs.equations.items():
            template = Template(self.tape, [equation], {}, {}, np.zeros((1, 1, 3)))
            self._add(name, 1, template.states, Filled(template, 0))

    def _maps(
        self, sensor: str, present: Sequence[int], columns: Mapping[str, Floats], blurs: Floats
    ) -> tuple[tuple[str, ...], list[Relation]]:
        """For rows that have these of a sensor's readings: the states that they read, and each one's map."""
        equations = [*self.system.sensors[sensor].equations.values()]
        template = Template(self.tape, [equations[k] for k in present], self.system.noises, columns, blurs)
        return template.states, [Filled(template, row) for row in range(blurs.shape[1])]

    def _add(self, name: str, size: int, parents: tuple[str, ...], relation: Relation) -> None:
        self.network.nodes[name] = Node((name,), parents, (name,), parents, {(): relation})
        self.network.shapes[name] = (size,) if size > 1 else ()


class RandomStatic(Static):
    """Its maps are distributions. A floor plan is a reading, as is `always` on a state that has a sigma."""

    def __init__(self, system: System, curves: Mapping[NamedCurve, Curve], given: Mapping[str, Any]) -> None:
        self._model = Generative(system, curves)
        super().__init__(system, curves, given)
        self.network.is_random = True

    def add_stacks(self, sensor: str, name: Callable[[int], str], values: Floats) -> None:
        """As `add_rows`, with one node for all the rows that are alike. It has the name of the first."""
        for rows, present, readings, columns, _ in self._alike(sensor, values):
            mechanism, states, known = self._part(self._model.sensors[sensor], present)
            case = Stack(mechanism, [columns[own][:, 0] for own in known])
            self._add(first := name(rows[0]), 1, states, case)
            self.evidence[first], self.network.shapes[first] = readings, readings.shape

    def _add_unknowns(self) -> None:
        start, names = self._model.start, [*self.system.states]
        groups: list[tuple[list[int], set[int]]] = []  # states that share a draw make one node
        for k, slot in enumerate(start.values):
            places, draws = [k], {*start.draws([slot])}
            for group in [group for group in groups if group[1] & draws]:
                groups.remove(group)
                places, draws = group[0] + places, group[1] | draws
            groups.append((sorted(places), draws))
        for places, _ in sorted(groups, key=lambda group: group[0]):
            self.network.adopt({names[k]: () for k in places}, (), Drawn(self._part(start, places)[0], []))
        for name, state in self.system.states.items():
            if state.always != UNBOUNDED and name not in self._model.vague:
                own = self.evidence.get(name, always := Box(*state.always))
                if isinstance(own, Box) or not always.contains(own):
                    self.evidence[name] = always & (own if isinstance(own, Box) else Box(own, own))
        for k, plan in enumerate(self.system.confines, 1):
            overstep = plan.condition(self._model.tape, self._model.states).slot
            mechanism, states, _ = self._part(Mechanism(self._model.tape, (overstep,), (), {}), [0])
            self._add(name := f"always in map {k}", 1, states, Drawn(mechanism, []))
            self.evidence[name] = Box(-np.inf, 0)
        for k, name in enumerate(self.system.outputs.equations):
            mechanism, states, _ = self._part(self._model.outputs, [k])
            self._add(name, 1, states, Drawn(mechanism, []))

    def _maps(
        self, sensor: str, present: Sequence[int], columns: Mapping[str, Floats], blurs: Floats
    ) -> tuple[tuple[str, ...], list[Relation]]:
        mechanism, states, known = self._part(self._model.sensors[sensor], present)
        rows = np.reshape([columns[name][:, 0] for name in known], (len(known), blurs.shape[1])).T
        return states, [Drawn(mechanism, row) for row in rows.tolist()]

    @staticmethod
    def _part(whole: Mechanism, places: Sequence[int]) -> tuple[Mechanism, tuple[str, ...], list[str]]:
        """Some of a mechanism's values, with the names of their arguments: states, and then columns."""
        values, nodes = tuple(whole.values[k] for k in places), whole.tape.nodes
        used = [slot for slot in whole.leaves(values) if slot not in whole.laws]
        states, known = (
            {s: nodes[s].data.name for s in used if nodes[s].data.kind == k} for k in ("state", "known")
        )
        angles = tuple(k for k, place in enumerate(places) if place in whole.angles)
        return (
            Mechanism(whole.tape, values, (*states, *known), whole.laws, angles),
            (*states.values(),),
            [*known.values()],
        )
