"""A first guess at a deep network, such as a trajectory, found one stretch at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.inference.problem import Problem
from uvar.models.maps import Map
from uvar.models.nodes import Node
from uvar.tape.evaluation import at_points

_FIRST, _LATER = 16, 100  # generations in a stretch. The first has no start, so its search is dear

Solve = Callable[[Problem, list[Node], dict[str, Any]], dict[str, Any] | None]


@np.errstate(all="ignore")
def walked(
    problem: Problem, nodes: Sequence[Node], states: Mapping[str, int], solve: Solve
) -> dict[str, Any]:
    """Each stretch starts from its noises' middles, with the earlier ones fixed. Empty if that is no help."""
    depths, stretches = dict[str, int](), dict[int, list[Node]]()
    for node in nodes:
        own = [name for name in node.values if name not in problem.values]
        depths |= dict.fromkeys(own, 1 + max((depths.get(name, 0) for name in node.inputs), default=0))
    if max(depths.values(), default=0) < 2 * _FIRST:
        return {}
    wanted: dict[str, int] = {}  # a root waits for its first child
    for node in reversed(nodes):
        depth = max((depths.get(name, 0) for name in (*node.values, *node.inputs)), default=0)
        if not node.inputs:
            depth = min((wanted.get(name, depth) for name in node.values), default=0)
        wanted |= {name: min(wanted.get(name, depth), depth) for name in node.inputs}
        stretches.setdefault((depth - _FIRST + _LATER) // _LATER, []).append(node)
    found: dict[str, Any] = {}
    for _, stretch in sorted(stretches.items()):
        fixed, start = problem.fixing(found), dict[str, Any]()
        for node in reversed(stretch if found else []):
            given = [fixed.values.get(name, start.get(name)) for name in node.inputs]
            if len(node.values) == 1 and node.values[0] in depths and all(x is not None for x in given):
                if (middle := _middle(node.case(states), given)) is not None:
                    start[node.values[0]] = middle.reshape(problem.shapes[node.values[0]])
        if (values := solve(fixed, stretch[::-1], start)) is None:
            return {}
        found |= values
    return found


def _middle(case: Map | None, parents: Sequence[Any]) -> Floats | None:
    if case is None:
        return None
    try:
        mechanism = case.mechanism
    except InputError:
        return case.centre(parents)
    tape, items = mechanism.tape, np.concatenate([[], *parents], axis=None)
    values = {tape.nodes[slot].data: item for slot, item in zip(mechanism.arguments, items, strict=True)}
    for slot in mechanism.draws():
        ends = at_points(tape, mechanism.laws[slot].parameters, values)
        values[tape.nodes[slot].data] = sum(ends) / max(len(ends), 1)
    return np.array(at_points(tape, mechanism.values, values))
