"""A branch of a network as a region on one tape."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from uvar.inference.branches import Branch, finite_budget
from uvar.inference.problem import Problem
from uvar.models.maps import Map
from uvar.models.nodes import Node
from uvar.solvers.elimination import Factor
from uvar.tape.conditions import AtLeast, Condition, Region, Within, all_of, any_of, fresh
from uvar.tape.expr import PI
from uvar.tape.graph import Number, Tape
from uvar.tape.terms import negated

_MAX_CODED_ROWS = 4096


def region_of(problem: Problem, nodes: Sequence[Node], branch: Branch, outputs: Sequence[str]) -> Region:
    """Its first conditions are the nodes', one each."""
    used = {*outputs, *(parent for node in nodes for parent in node.inputs)}
    writer = _Writer(problem, branch)
    conditions = [writer.node(node, used) for node in nodes]
    conditions += [writer.table(factor) for factor in branch.coded]
    for k, (names, wrong) in enumerate(problem.budgets):
        parts = tuple(writer.suspects[name] for name in names if name in writer.suspects)
        conditions.append(AtLeast(len(parts) - wrong + branch.spent * (k == finite_budget(problem)), parts))
    slots = tuple(slot for name in outputs for slot in writer.slots(name))
    return Region(writer.tape, tuple(conditions), slots, writer.exact)


class _Writer:
    def __init__(self, problem: Problem, branch: Branch) -> None:
        self.problem, self.branch, self.tape, self.exact = problem, branch, Tape(), branch.exact
        self.suspects: dict[str, Condition] = {}  # what each reading that may be wrong says
        self._slots: dict[str, list[int]] = {}
        self._readings: dict[int, Condition] = {}  # by slot, where a reading picks an angle's turn

    def slots(self, name: str) -> list[int]:
        if name not in self._slots:
            size = math.prod(self.problem.shapes.get(name, ()))
            is_known = name in self.problem.values
            self._slots[name] = self._reading(name) if is_known else [fresh(self.tape) for _ in range(size)]
        return self._slots[name]

    def node(self, node: Node, used: Collection[str]) -> Condition:
        problem, parts = self.problem, list[Condition]()
        (first, *others) = node.names
        if first in problem.suspects and first in problem.points and not others and first not in used:
            # Nothing else needs the true value, so the reading can take its place.
            self.suspects[first] = self._cases(node, self._reading(first))
            return all_of([]) if node.is_definite else self._cases(node, self.slots(first))
        for name in node.values:
            if name in problem.limits:
                said = self._cases(problem.limits[name], self.slots(name))
            elif name in problem.points and name in problem.suspects:
                pairs = zip(self.slots(name), self._reading(name), strict=True)
                said = all_of(Within(slot, *[self.tape.nodes[value].data] * 2) for slot, value in pairs)
            else:
                continue
            if name in problem.suspects:
                self.suspects[name] = said
            else:
                parts.append(said)
            bounded = itertools.compress(self.slots(name), problem.bounded(name))
            self._readings |= dict.fromkeys(bounded, self.suspects.get(name, all_of([])))
        own = [slot for name in node.values for slot in self.slots(name)]
        return all_of([self._cases(node, own), *parts] if node.cases else [])

    def table(self, factor: Factor) -> Condition:
        if np.count_nonzero(factor.table == 0) > _MAX_CODED_ROWS:
            self.exact = False
            return all_of([])
        names = [*map(str, factor.scope)]
        rows = any_of(all_of(map(self._is, names, row)) for row in np.argwhere(factor.table == 0).tolist())
        if not np.any(factor.table == 1):
            return rows
        self.suspects[names[0]] = rows
        return all_of([])

    def _reading(self, name: str) -> list[int]:
        point = self.problem.values[name] if name in self.problem.values else self.problem.points[name]
        return [self.tape.number(value) for value in point.ravel().tolist()]

    def _is(self, name: str, state: int) -> Condition:
        if name in self.branch.states or name in self.branch.options:
            return all_of([]) if self._may_be(name, state) else any_of([])
        return Within(self.slots(name)[0], Number.of(state), Number.of(state))

    def _may_be(self, name: str, state: int) -> bool:
        return self.branch.states.get(name, state) == state and state in self.branch.options.get(
            name, [state]
        )

    def _cases(self, node: Node, own: list[int]) -> Condition:
        slots = [*own, *(slot for name in node.inputs for slot in self.slots(name))]
        cases = [
            all_of([*map(self._is, node.switches, key), *self._map(case, slots)])
            for key, case in _possible(node, self.branch.states).items()
            if all(map(self._may_be, node.switches, key))
        ]
        return cases[0] if len(cases) == 1 else any_of(cases)

    def _map(self, case: Map | None, slots: list[int]) -> list[Condition]:
        if case is None:
            return []
        region = case.region.onto(self.tape, dict(zip(case.region.outputs, slots, strict=True)))
        self.exact &= region.exact
        return [*region.conditions, *(self._in_turn(slots[k]) for k in case.angles)]

    def _in_turn(self, slot: int) -> Condition:
        """An angle keeps to one turn, unless a reading that is right puts it in another."""
        turn, said = Within(slot, negated(PI), PI), self._readings.get(slot)
        if not self.tape.variables([slot]) or said == all_of([]):
            return all_of([])
        return turn if said is None else any_of([turn, said])


def _possible(node: Node, states: Mapping[str, int]) -> Mapping[tuple[int, ...], Map | None]:
    if not all(name in states for name in node.switches):
        return node.cases
    key = tuple(states[name] for name in node.switches)
    return {key: node.cases[key]} if key in node.cases else {}
