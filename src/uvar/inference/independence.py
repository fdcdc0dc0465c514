"""Independence, and whether a joint set factorises over a graph (definitions 6 to 11 and theorem 4)."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.errors import InputError
from uvar.inference.independence_proofs import Verdict
from uvar.inference.independence_subjects import on_network, on_set, spans
from uvar.models.network import Independence, Network
from uvar.sets.base import Set
from uvar.sets.finite import Finite
from uvar.sets.mixed import Mixed
from uvar.sets.rows import as_row, picked

__all__ = ["Verdict", "factorises", "independent"]

Group = str | int | Iterable[str] | Iterable[int]
_Test = tuple[Sequence[Any], ...]  # two groups, and what is given
_FACTORISES = "every local independence holds"


def independent(
    subject: Network | Set, a: Group, b: Group, *more: Group, given: Group | None = (), pairwise: bool = False
) -> Verdict:
    """Are the groups independent, at every value of those `given`?

    A group is one or more of a network's names, or of a set's axes. More than two groups are tested all
    together, unless `pairwise`. A counterexample is a dict for a network. For a set it is a point on the
    axes that were tested, in rising order.
    """
    _check_subject(subject)
    *groups, known = (_members(subject, group) for group in (a, b, *more, () if given is None else given))
    if not all(groups):
        raise InputError("independent needs a name or an axis in every group")
    if repeated := [key for key, n in Counter(itertools.chain(*groups, known)).items() if n > 1]:
        raise InputError(
            f"independent needs groups with nothing in common, but {repeated[0]!r} is there twice"
        )
    if not more:
        verdict = _tested(subject, *groups, known)
    elif pairwise:
        tests = [(*pair, known) for pair in itertools.combinations(groups, 2)]
        verdict = _all(tests, lambda test: _tested(subject, *test), "they are independent in pairs")
    else:  # each must be independent of the rest, and the last is if the others are
        tests = [
            (own, [key for group in groups if group is not own for key in group], known) for own in groups
        ]
        verdict = _all(tests[:-1], lambda test: _tested(subject, *test), "they are independent all together")
    if isinstance(subject, Network) or verdict.counterexample is None:
        return verdict
    values = (*verdict.counterexample.values(),)
    return dataclasses.replace(
        verdict, counterexample=values if isinstance(subject, Finite | Mixed) else np.array(values)
    )


def factorises(
    joint: Network | Set, graph: Any, names: Sequence[Any] | Mapping[Any, int] | None = None
) -> Verdict:
    """Is the joint set that of a network on this graph? It is if it has the graph's local independences.

    `graph` is a Network, a networkx DiGraph, or a dict from each node to its parents. A set's axes belong to
    the graph's nodes in order, or else to `names`: a list, or a dict from name to number of axes.
    A counterexample is a dict by name.
    """
    _check_subject(joint)
    sizes, statements = _read_graph(graph)
    if isinstance(joint, Set):
        axes = _axes_of(joint, sizes, names)
        return _all(statements, lambda test: _on_named_axes(joint, axes, test), _FACTORISES)
    if names is not None:
        raise InputError("factorises takes names only for a set; a network has its own")
    joint.named(sizes)
    return _all(statements, lambda test: on_network(joint, *test), _FACTORISES)


def _check_subject(subject: object) -> None:
    if not isinstance(subject, Network | Set):
        raise InputError(
            f"independence is a question about a Network or a joint set, not a {type(subject).__name__}"
        )


def _members(subject: Network | Set, group: Any) -> list[Any]:
    if isinstance(subject, Network):
        return [*subject.named(group)]
    listed = [*group] if np.iterable(group) and not isinstance(group, str) else [group]
    return subject._axes(listed) if listed else []


def _tested(subject: Network | Set, *groups: Sequence[Any]) -> Verdict:
    return on_network(subject, *groups) if isinstance(subject, Network) else on_set(subject, *groups)


def _all(tests: Iterable[_Test], decide: Callable[[_Test], Verdict], reason: str) -> Verdict:
    """The first no, or else the first that is undecided, or else yes for this reason."""
    doubts = []
    for test in tests:
        verdict, statement = decide(test), Independence(*(tuple(map(str, group)) for group in test))
        if verdict.holds is False:
            return dataclasses.replace(verdict, reason=f'"{statement}" fails')
        if verdict.holds is None:
            doubts.append(Verdict(None, f'"{statement}" is in doubt, as {verdict.reason}'))
    return doubts[0] if doubts else Verdict(True, reason)


def _read_graph(graph: Any) -> tuple[dict[Any, int], list[Independence]]:
    """Each node's number of axes, and the local independences."""
    if isinstance(graph, Network):
        sizes = {name: math.prod(shape) for name, shape in graph.shapes.items()}
        sizes |= {name: len(as_row(states[0])) for name, states in graph.states.items()}
        return {name: sizes[name] for name in graph.nodes}, graph.local_independences()
    import networkx

    if isinstance(graph, Mapping):
        parents, graph = graph, networkx.DiGraph()
        graph.add_nodes_from(parents)
        for node, listed in parents.items():
            for parent in listed if np.iterable(listed) and not isinstance(listed, str) else [listed]:
                if parent not in parents:
                    raise InputError(
                        f"{parent!r} is a parent of {node!r}, but not a key of the graph; a root has []"
                    )
                graph.add_edge(parent, node)
    if not isinstance(graph, networkx.DiGraph):
        raise InputError(
            f"a graph is a Network, a DiGraph or a dict from node to parents, not a {type(graph).__name__}"
        )
    if not networkx.is_directed_acyclic_graph(graph):
        raise InputError(
            f"the graph has a cycle through {networkx.find_cycle(graph)[0][0]!r}, and must have none"
        )
    statements = []
    for node in graph:
        near = {node, *graph.pred[node], *networkx.descendants(graph, node)}
        if others := tuple(other for other in graph if other not in near):
            statements.append(Independence((node,), others, (*graph.pred[node],)))
    return dict.fromkeys(graph, 1), statements


def _axes_of(joint: Set, sizes: dict[Any, int], names: Any) -> dict[Any, range]:
    if names is not None:
        if (
            not isinstance(names, Sequence | Mapping)
            or len({*names}) < len(names)
            or not {*names} >= sizes.keys()
        ):
            raise InputError(f"names must list each of the graph's nodes once, but got {names!r}")
        sizes = dict(names) if isinstance(names, Mapping) else {name: sizes.get(name, 1) for name in names}
    if (
        not all(isinstance(size, int) and size > 0 for size in sizes.values())
        or sum(sizes.values()) != joint.dimension
    ):
        raise InputError(
            f"the set has {joint.dimension} axes, but the names take {sizes}; "
            'say how many each has, as in names={"position": 2, "heading": 1}'
        )
    return spans(sizes)


def _on_named_axes(joint: Set, axes: Mapping[Any, range], test: _Test) -> Verdict:
    verdict = on_set(joint, *([axis for name in group for axis in axes[name]] for group in test))
    if (point := verdict.counterexample) is None:
        return verdict
    values = {name: picked(point, span) for name, span in axes.items() if span[0] in point}
    return dataclasses.replace(
        verdict, counterexample={name: v if v[1:] else v[0] for name, v in values.items()}
    )
