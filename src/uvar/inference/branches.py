"""Settle the finite nodes by elimination, which leaves a few continuous problems.

A switch is a finite name that picks a continuous node's map. Switches are enumerated while there are few
combinations. Otherwise they go to the continuous solver, as a choice of maps or as numbered variables.
"""

import collections
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from uvar.errors import InputError
from uvar.inference.problem import Problem, linked
from uvar.models.nodes import Node
from uvar.solvers.elimination import Factor, affordable

MAX_BRANCHES = 64
MAX_JOINT = 1_000_000


class Branch(NamedTuple):
    states: dict[str, int]
    options: dict[str, list[int]]  # switches that nothing else depends on, with their possible states
    coded: list[Factor]  # tables whose names are left as numbered variables; a cost of 1 is a wrong reading
    spent: int  # wrong readings among the other finite nodes
    exact: bool


def tables(problem: Problem, nodes: Sequence[Node]) -> list[Factor]:
    """The nodes' tables and readings as costs, with known states filled in."""
    found = [node.table.given(problem.chosen) for node in nodes if node.table]
    for name in (name for node in nodes for name in node.names):
        if name in problem.masks and name not in problem.chosen:
            found.append(
                Factor((name,), np.where(problem.masks[name], 0, 1 if name in problem.suspects else np.inf))
            )
    return found


def finite_budget(problem: Problem) -> int | None:
    """The number of the one budget that holds finite readings."""
    return next((problem.suspects[name][0] for name in problem.masks if name in problem.suspects), None)


def branches(
    problem: Problem, nodes: Sequence[Node], wanted: Collection[str], choices: bool = True
) -> Iterator[Branch]:
    """Every way for the finite nodes to be, as far as the `wanted` names and the switches tell them apart."""
    factors, which = tables(problem, nodes), finite_budget(problem)
    budget = 0 if which is None else problem.budgets[which].wrong
    users = collections.Counter(name for node in nodes for name in node.switches)
    options, coded, exact = dict[str, list[int]](), list[Factor](), True
    lists: list[list[tuple[dict[str, int], int]]] = []
    room = MAX_BRANCHES
    for group in linked([factor.scope for factor in factors]):
        cluster = [factors[k] for k in group]
        names: list[Any] = [*dict.fromkeys(name for factor in cluster for name in factor.scope)]
        asked = [name for name in names if name in wanted]
        switches = [name for name in names if name in users and name not in wanted]
        is_choice = choices and not asked and [users[name] for name in switches] == [1]
        is_choice &= not any(name in problem.suspects for name in names)
        found = affordable(
            cluster, asked + switches, budget, room if switches and not is_choice else MAX_JOINT
        )
        spends = found is not None
        if found is None and switches:
            coded += cluster
            found = affordable(cluster, asked, budget, MAX_JOINT)
        if found is None:
            raise _too_large(asked)
        exact &= found.exact or not spends
        columns: dict[Any, list[int]] = {name: states.tolist() for name, states in found.states.items()}
        if is_choice and len(found.costs):
            options |= columns
            continue
        rows = (
            dict(zip(columns, row[1:], strict=True))
            for row in zip(found.costs, *columns.values(), strict=True)
        )
        lists.append([*zip(rows, (found.costs * spends).astype(int).tolist(), strict=True)])
        room //= max(1, len(found.costs)) if switches and spends else 1
    if math.prod(map(len, lists)) > MAX_JOINT:
        raise _too_large([name for name in wanted if name in problem.states])
    for picks in itertools.product(*lists):
        if (spent := sum(cost for _, cost in picks)) <= budget:
            states = problem.chosen | {name: state for own, _ in picks for name, state in own.items()}
            yield Branch(states, options, coded, spent, exact)


def _too_large(names: Sequence[str]) -> InputError:
    return InputError(
        f"the joint set of {', '.join(names[:8])}{', ...' * (len(names) > 8)} has over {MAX_JOINT:,} points, "
        "which is the limit; ask for fewer names at once"
    )
