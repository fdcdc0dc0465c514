"""Variable elimination over a semiring, on tables of finite variables."""

import collections
import heapq
import math
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_ENTRIES = 2**23


class Semiring(NamedTuple):
    add: np.ufunc  # over a variable's states
    multiply: np.ufunc  # of tables
    one: Any


CHEAPEST = Semiring(np.minimum, np.add, 0.0)  # with costs of 0 and infinity, this is "or" and "and"


class Factor(NamedTuple):
    scope: tuple[Hashable, ...]
    table: NDArray[Any]

    def given(self, states: Mapping[Any, int]) -> "Factor":
        """The table over its other variables, where these have known states."""
        index = tuple(states.get(variable, slice(None)) for variable in self.scope)
        return Factor(tuple(v for v in self.scope if v not in states), np.asarray(self.table[index]))


class Eliminated(NamedTuple):
    """If it is not `exact`, tables were split to fit, so more is possible, or cheaper, than it should be."""

    total: Any
    exact: bool
    buckets: list[
        tuple[Hashable, list[list[Factor]]]
    ]  # each variable, with the tables that it was summed out of


def product(factors: Iterable[Factor], scope: Sequence[Hashable], semiring: Semiring) -> NDArray[Any]:
    result = np.full((1,) * len(scope), semiring.one)
    for own, table in factors:
        places = [scope.index(variable) for variable in own]
        shape = [table.shape[places.index(k)] if k in places else 1 for k in range(len(scope))]
        result = semiring.multiply(result, table.transpose(np.argsort(places)).reshape(shape))
    return result


def eliminate(factors: Iterable[Factor], semiring: Semiring, last: Container[Hashable] = ()) -> Eliminated:
    """Sum every variable out of the factors' product, each time taking the one with least work."""
    live = dict(enumerate(factors))
    sizes = {v: n for scope, table in live.values() for v, n in zip(scope, table.shape, strict=True)}
    users: dict[Hashable, set[int]] = {variable: set() for variable in sizes}
    # For each variable, how many tables it shares with each other, and the log size of their product.
    links = {variable: collections.Counter[Hashable]() for variable in sizes}
    work, rank = dict.fromkeys(sizes, 0.0), {variable: k for k, variable in enumerate(sizes)}

    def count(key: int, step: int) -> None:
        for variable in (scope := live[key].scope):
            users[variable] ^= {key}
            for other in scope:
                before = links[variable][other]
                links[variable][other] += step
                work[variable] += math.log(sizes[other]) * ((before + step > 0) - (before > 0))

    for key in live:
        count(key, 1)
    left = set(sizes)
    heap = sorted((variable in last, work[variable], rank[variable], variable) for variable in left)
    exact, buckets, next_key = True, [], len(live)
    while heap:
        _, queued, _, variable = heapq.heappop(heap)
        if variable not in left or queued != work[variable]:
            continue
        left.remove(variable)
        keys = sorted(users[variable])
        for key in keys:
            count(key, -1)
        groups = _groups([live.pop(key) for key in keys], sizes)
        buckets.append((variable, [group for _, group in groups]))
        exact &= len(groups) == 1
        for scope, group in groups:
            rest = tuple(other for other in scope if other != variable)
            live[next_key] = Factor(rest, semiring.add.reduce(product(group, (variable, *rest), semiring)))
            count(next_key, 1)
            next_key += 1
        for other in left.intersection(other for scope, _ in groups for other in scope):
            heapq.heappush(heap, (other in last, work[other], rank[other], other))
    return Eliminated(product(live.values(), (), semiring)[()], exact, buckets)


def _groups(
    bucket: list[Factor], sizes: dict[Hashable, int]
) -> list[tuple[dict[Hashable, None], list[Factor]]]:
    """The tables in as few groups as fit in memory."""
    groups: list[tuple[dict[Hashable, None], list[Factor]]] = []
    for factor in bucket:
        for scope, group in groups:
            joined = {*scope, *factor.scope}
            if len(joined) <= 32 and math.prod(sizes[variable] for variable in joined) <= MAX_ENTRIES:
                scope.update(dict.fromkeys(factor.scope))
                group.append(factor)
                break
        else:
            groups.append((dict.fromkeys(factor.scope), [factor]))
    return groups


class Assignments(NamedTuple):
    states: dict[Hashable, NDArray[np.intp]]  # by variable, and then by assignment
    costs: NDArray[np.float64]  # the least that each can be completed for
    exact: bool


def affordable(
    factors: Iterable[Factor], keep: Sequence[Hashable], budget: float, limit: int
) -> Assignments | None:
    """All states of `keep` that can be completed within a budget, or None if there are over `limit`."""
    total, exact, buckets = eliminate(factors, CHEAPEST, set(keep))
    states: dict[Hashable, NDArray[np.intp]] = {}
    costs = np.array([total] if total <= budget else [], dtype=float)
    for variable, groups in buckets[::-1][: len(keep) if len(costs) else 0]:
        parts = [_costs(variable, group, states) for group in groups]
        options = sum((part - part.min(axis=1, keepdims=True) for part in parts), costs[:, None])
        rows, own = np.nonzero(options <= budget)
        if len(rows) > limit:
            return None
        states, costs = (
            {v: column[rows] for v, column in states.items()} | {variable: own},
            options[rows, own],
        )
        if not len(rows):
            break
    return Assignments({v: states.get(v, np.zeros(0, dtype=np.intp)) for v in keep}, costs, exact)


def possible_states(factors: Iterable[Factor]) -> dict[Hashable, NDArray[np.intp]] | None:
    """Each variable's states that can be completed at a finite cost. None if tables had to be split."""
    total, exact, buckets = eliminate(factors, CHEAPEST)
    if not exact:
        return None
    places = {variable: k for k, (variable, _) in enumerate(buckets)}
    beliefs: dict[Hashable, Factor] = {}  # which states of each bucket's variables are possible together
    for variable, (group,) in reversed(buckets):
        rest = tuple(dict.fromkeys(v for factor in group for v in factor.scope if v != variable))
        allowed = np.isfinite(product(group, (variable, *rest), CHEAPEST) + total)
        if rest:  # the next of them to be eliminated has all the others in its bucket
            scope, table = beliefs[min(rest, key=places.__getitem__)]
            allowed &= np.einsum(table, range(len(scope)), [*map(scope.index, rest)])
        beliefs[variable] = Factor((variable, *rest), allowed)
    return {v: np.flatnonzero(table.reshape(len(table), -1).any(axis=1)) for v, (_, table) in beliefs.items()}


def cheapest(factors: Iterable[Factor]) -> dict[Hashable, int] | None:
    """States of least total cost, the earliest where they tie. None if none of finite cost is found."""
    states: dict[Hashable, Any] = {}
    total, _, buckets = eliminate(factors, CHEAPEST)
    for variable, groups in reversed(buckets):
        costs = _costs(variable, [factor for group in groups for factor in group], states)[0]
        states[variable], total = int(np.argmin(costs)), max(total, costs.min())
    return states if total < math.inf else None


def _costs(variable: Hashable, group: list[Factor], states: dict[Hashable, Any]) -> NDArray[np.float64]:
    """The tables' sum, by assignment of the other variables and then by state of this one."""
    total = np.zeros((1, 1))
    for scope, table in group:
        total = (
            total
            + np.moveaxis(table, scope.index(variable), -1)[(*(states[v] for v in scope if v != variable),)]
        )
    return total
