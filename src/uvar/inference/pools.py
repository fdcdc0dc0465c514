"""Answer many small queries on one long network from a single joint set."""

import itertools
import math
from collections.abc import Callable, Sequence

from uvar.inference.problem import Problem
from uvar.models.nodes import are_convex
from uvar.sets.base import Set
from uvar.sets.lazy import Convex, Implicit
from uvar.sets.marginals import Marginals
from uvar.sets.union import Union, union

_FEW = 16  # names. Fewer are quick to ask about one by one


class Pool:
    """Names whose joint set is worth keeping."""

    def __init__(self, names: Sequence[str], problem: Problem) -> None:
        self.names, self.shapes = names, problem.shapes
        ends = itertools.accumulate((math.prod(self.shapes[name]) for name in names), initial=0)
        self.axes = dict(zip(names, itertools.starmap(range, itertools.pairwise(ends)), strict=True))
        self._marginals: list[Marginals] | None = None  # one for each way that the switches may be

    def set(self, name: str, joint: Callable[[Sequence[str]], Set]) -> Set | None:
        if self._marginals is None:
            whole = joint(self.names)
            parts = whole.parts if isinstance(whole, Union) else (whole,)
            convex = [Marginals(part) for part in parts if isinstance(part, Convex)]
            self._marginals = [Marginals(whole)] if isinstance(whole, Implicit) else []
            self._marginals += convex if len(convex) == len(parts) else []
        found = [part.of([*self.axes[name]], self.shapes[name]) for part in self._marginals]
        return union(found, self.shapes[name]) if found else None


def pools_of(problem: Problem) -> dict[str, Pool]:
    """By name. Unread leaves join a pool only if that leaves it convex."""
    groups = [nodes for nodes in problem.separate(problem.network.listed()) if are_convex(nodes)]
    found: dict[str, Pool] = {}
    for nodes in [*groups, *problem.parts]:
        names = [name for node in nodes for name in node.values if not problem.is_known(name)]
        if len(names) > _FEW and names[0] not in found:
            found |= dict.fromkeys(names, Pool(names, problem))
    return found
