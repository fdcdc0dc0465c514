"""Questions about tables of costs over named variables. With costs of 0 and infinity they are about sets."""

import collections
import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uvar.solvers.junction.layout import PROBE, TABLE
from uvar.solvers.junction.semirings import COSTS
from uvar.solvers.junction.tree import Scopes, Swept, Tree

MAX_ENTRIES = 2**23  # in a clique
_MAX_NUMBERS = 2**28  # in memory at once


class Factor(NamedTuple):
    scope: tuple[Hashable, ...]
    table: NDArray[Any]

    def given(self, states: Mapping[Any, int]) -> "Factor":
        """The table over its other variables, where these have known states."""
        index = tuple(states.get(variable, slice(None)) for variable in self.scope)
        return Factor(tuple(v for v in self.scope if v not in states), np.asarray(self.table[index]))


class Assignments(NamedTuple):
    states: dict[Hashable, NDArray[np.intp]]  # by variable, and then by assignment
    costs: NDArray[np.float64]  # the least that each can be completed for
    exact: bool  # if not, tables were split to fit, so more is possible, or cheaper, than it should be


class _Costs:
    """Some factors, with their variables numbered, and their tree."""

    def __init__(
        self, factors: Iterable[Factor], last: Sequence[Hashable] = (), probed: bool = False
    ) -> None:
        listed = [*factors]
        self.sizes = {v: n for scope, table in listed for v, n in zip(scope, table.shape, strict=True)}
        self.numbers = {v: k for k, v in enumerate(self.sizes)}
        self.tables = np.concatenate([np.zeros(0), *(table for _, table in listed)], axis=None)
        probes = [[k] for k in self.numbers.values()] if probed else []
        scopes = [[self.numbers[v] for v in scope] for scope, _ in listed] + probes
        kinds = [TABLE] * len(listed) + [PROBE] * len(probes)
        known, late = np.zeros((2, len(self.sizes)), bool)
        late[[self.numbers[v] for v in last]] = True
        numbered, split = Scopes.of([*self.sizes.values()], scopes, kinds), MAX_ENTRIES
        self.tree = Tree(numbered, known, split, late, split)
        while self.tree.numbers > _MAX_NUMBERS and (split := split // 16):
            self.tree = Tree(numbered, known, split, late, split)
        self.states = np.zeros((1, len(self.sizes)), np.int64)

    def sweep(self) -> Swept:
        return self.tree.sweep(COSTS, self.tables, self.states, np.zeros((1, 0)))


def affordable(
    factors: Iterable[Factor], keep: Sequence[Hashable], budget: float, limit: int
) -> Assignments | None:
    """All states of `keep` that can be completed within a budget, or None if there are over `limit`."""
    listed = [*factors]
    if len({v for scope, _ in listed for v in scope}) < 2:  # a lone switch or reading needs no tree
        each = np.atleast_1d(sum(table for _, table in listed))
        each = each if keep else each.min(keepdims=True)
        (picked,) = np.nonzero(each <= budget)
        return (
            None
            if keep and len(picked) > limit
            else Assignments(dict.fromkeys(keep, picked), each[picked], True)
        )
    own = _Costs(listed, keep)
    totals, _, scratch = own.sweep()
    costs = 0.0 - totals[-totals <= budget]
    states: dict[int, Any] = {}
    count = sum(own.sizes[v] > 1 for v in keep)
    for variable, steps in itertools.islice(own.tree.choices(COSTS, own.tables, scratch), count):
        if not len(costs):
            break
        known = collections.defaultdict(int, states)
        with np.errstate(invalid="ignore"):  # a split table may leave an assignment no state
            options = sum((step.costs(known) for step in steps), costs[:, None])
        rows, picked = np.nonzero(options <= budget)
        if len(rows) > limit:
            return None
        states, costs = {v: column[rows] for v, column in states.items()}, options[rows, picked]
        states[variable] = picked
    columns = {v: states.get(own.numbers[v], np.zeros(len(costs), np.intp)) for v in keep}
    return Assignments(columns, costs, not own.tree.is_split)


def possible_states(
    factors: Sequence[Factor], budget: float, exact: bool = True
) -> dict[Hashable, NDArray[np.intp]] | None:
    """Each variable's states that can be completed within a budget.

    If tables must be split, that is more states than the truth, or None if the answer must be `exact`.
    """
    own = _Costs(factors, probed=True)
    if own.tree.is_split and exact:
        return None
    totals, answers, _ = own.sweep()
    allowed, ends = answers[0] - totals[0] <= budget, itertools.accumulate(own.sizes.values())
    return {
        v: allowed[end - n : end].nonzero()[0] for (v, n), end in zip(own.sizes.items(), ends, strict=True)
    }


def is_too_wide(factors: Iterable[Factor]) -> bool:
    """Whether even a single question needs tables to be split."""
    return _Costs(factors).tree.is_split


def cheapest(factors: Iterable[Factor]) -> dict[Hashable, int] | None:
    """States of least total cost, the earliest where they tie. None if none of finite cost is found."""
    own = _Costs(factors)
    totals, _, scratch = own.sweep()
    if totals[0] > -math.inf and own.tree.cheapest(own.tables, scratch, own.states[0]):
        return dict(zip(own.sizes, own.states[0].tolist(), strict=True))
    return None
