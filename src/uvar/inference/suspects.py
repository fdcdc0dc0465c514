"""Bounds for a convex network in which there are too many ways for the readings to be wrong to list them."""

import math
from collections.abc import Sequence

import numpy as np

from uvar.compiled import Floats
from uvar.inference.branches import Branch
from uvar.inference.problem import Problem
from uvar.inference.programs import program_of
from uvar.models.nodes import Node, are_convex
from uvar.sets.lazy import Implicit
from uvar.solvers.convex.bridge import MAX_PIECES
from uvar.solvers.convex.doubts import Doubted, reaches
from uvar.solvers.paving.problem import FEW
from uvar.tape.conditions import Region


def are_many_leaves(problem: Problem) -> bool:
    """Whether this is such a network, and a wrong reading does no more than take its node away."""
    if math.prod(math.comb(len(names), wrong) for names, wrong in problem.budgets) <= MAX_PIECES:
        return False
    nodes = problem.network.listed()
    return are_convex(nodes) and all(
        problem.suspects.keys().isdisjoint(node.parents)
        and (not problem.budgets_of(node) or (len(node.names) == 1 and node.is_definite))
        for node in nodes
    )


def doubted_of(
    problem: Problem, nodes: Sequence[Node], branch: Branch, outputs: Sequence[str]
) -> Doubted | None:
    """None where the paver must do, or does better."""
    if not (outputs and are_many_leaves(problem) and problem.suspects.keys().isdisjoint(outputs)):
        return None
    readings = {*problem.readings}
    owned = program_of(problem.keeping(readings, readings), nodes, branch, outputs)
    if owned is None or owned.program.variables <= FEW:
        return None
    members = np.zeros((len(problem.budgets), len(nodes)), bool)
    for k, node in enumerate(nodes):
        members[problem.budgets_of(node), k] = True
    return Doubted(*owned, members, np.array([budget.wrong for budget in problem.budgets]))


def hull(doubted: Doubted, region: Region) -> Floats | None:
    """The bounds of the region, which says the same. The paver takes over where the programs give none."""
    if (found := reaches(doubted)) is None or not (found < np.inf).all():
        return Implicit(region, (len(region.outputs),))._hull
    ends = found.reshape(2, -1).T * [-1, 1] + 0.0
    return None if (ends[:, 0] > ends[:, 1]).any() else ends
