"""The point estimate of a network: the values at which its nodes' sets can shrink the most."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from uvar.errors import InputError
from uvar.inference.branches import Branch, branches, tables
from uvar.inference.estimate_starts import walked
from uvar.inference.problem import Problem
from uvar.inference.programs import program_of
from uvar.inference.regions import region_of
from uvar.models.nodes import Node, are_convex, plain
from uvar.sets.lazy import set_of
from uvar.solvers.elimination import Factor, cheapest
from uvar.solvers.scaling.proof import GAP
from uvar.solvers.scaling.queries import Scaled, of_program, of_region
from uvar.tape.conditions import LOWEST, leaves

_MAX_ROUNDS = 20
_NOTHING = 1e-9  # no cost is negative, so one below this cannot be beaten
_UNFIT = 1e9  # the cost of a switch's state that the present values do not allow


class Estimate(dict[str, Any]):
    """A value for each name that was not read exactly.

    `scales` says by name how far each node's set must be scaled to hold the values, and `cost` is what
    was minimised. The `optimum` is "global" only where that is proved. The `dropped` readings had no say.
    """

    scales: dict[str, float]
    cost: float
    optimum: Literal["global", "local"]
    dropped: tuple[str, ...] = ()

    def __repr__(self) -> str:
        with np.printoptions(threshold=12, linewidth=10**6):
            shown = [f"{name}={value}" for name, value in itertools.islice(self.items(), 12)]
        listed = ", ".join(shown) + ", ..." * (len(self) > 12)
        return f"Estimate({listed}; a {self.optimum} optimum of cost {self.cost:.6g})"


class Settings(NamedTuple):
    within: bool
    psi: Callable[[Any], Any] | None
    start: Mapping[str, Any]


def estimate(problem: Problem, settings: Settings) -> Estimate | None:
    """None if no possible point is found. The problem must have no outliers."""
    if (laws := getattr(problem.network, "laws", None)) and settings.psi is None:
        from uvar.inference.canonical_estimates import canonical_estimate  # which builds on this module

        return canonical_estimate(problem, laws, settings, _scaled)
    return _scaled(problem, settings)


def _scaled(problem: Problem, settings: Settings) -> Estimate | None:
    nodes = problem.network.listed()
    if are_convex(nodes):
        result = _blank()
        return result if _extend(result, problem, nodes, settings) else None
    # A map that is never empty within its parents' sets may be so once those have grown.
    binding = {node for part in problem.parts for node in part}
    if (found := _staged(problem, nodes, binding, settings)) is None:
        more = {*problem.binding(lambda node: node.is_definite)}
        return None if more == binding else _staged(problem, nodes, more, settings)
    return found


def _blank() -> Estimate:
    result = Estimate()
    result.scales, result.cost, result.optimum = {}, 0.0, "global"
    return result


def _staged(problem: Problem, nodes: list[Node], binding: set[Node], settings: Settings) -> Estimate | None:
    """Nodes that restrict nothing can sit at their centres afterwards. In a search they are in the way."""
    result = _blank()
    for stage in ([n for n in nodes if n in binding], [n for n in nodes if n not in binding]):
        if settings.psi is None and stage and stage[0] not in binding:
            stage = _centred(result, problem, stage)
            problem = problem.fixing(result)
        convex, others = list[Node](), []
        for part in problem.separate(stage):
            if are_convex(part):
                convex += part
            else:
                others.append(part)  # a search does better on each part alone
        for part in [convex] * bool(convex) + others:
            if not _extend(result, problem, part, settings):
                return None
        problem = problem.fixing(result)
    # One that cannot, such as a sub-level set that is nowhere 0, might have cost less under other parents.
    if any(n.parents and result.scales[n.names[0]] > GAP for n in nodes if n not in binding):
        result.optimum = "local"
    result.update({name: result.pop(name) for name in problem.network.nodes if name in result})
    result.scales = {name: result.scales[name] for name in problem.network.nodes}
    return result


@np.errstate(all="ignore")
def _centred(result: Estimate, problem: Problem, nodes: Sequence[Node]) -> list[Node]:
    """Put at its centre each node that has a plain one, parents first. Returns the others."""
    values, others = dict(problem.values), []
    for node in nodes:
        is_ready = not node.table and len(node.names) == 1 and all(name in values for name in node.inputs)
        case = node.case(problem.chosen) if is_ready and problem.chosen.keys() >= {*node.switches} else None
        centre = None if case is None else case.centre([values[name] for name in node.inputs])
        if centre is None or not np.isfinite(centre).all():
            others.append(node)
            continue
        (name,) = node.names
        values[name] = centre.reshape(shape := problem.shapes[name])
        result[name], result.scales[name] = values[name] if shape else centre.item(), 0.0
    return others


def _extend(result: Estimate, problem: Problem, nodes: Sequence[Node], settings: Settings) -> bool:
    search = _Search(problem, nodes, settings)
    if (found := search.best()) is None:
        return False
    states, scaled = found
    result.update(search.values(scaled))
    result.update({n: plain(problem.states[n][k]) for n, k in states.items() if n not in problem.chosen})
    scales = zip(nodes, scaled.scales.tolist(), strict=True)
    result.scales.update({name: scale for node, scale in scales for name in node.names})
    result.cost += scaled.cost
    result.optimum = result.optimum if scaled.is_global or scaled.cost < _NOTHING else "local"
    return True


class _Search:
    def __init__(
        self, problem: Problem, nodes: Sequence[Node], settings: Settings, may_walk: bool = True
    ) -> None:
        self.problem, self.nodes, self.settings, self.may_walk = problem, nodes, settings, may_walk
        self.names = [name for node in nodes for name in node.values if name not in problem.values]
        self.has_doubts = False  # some search found no point, where there may be one

    def best(self) -> tuple[dict[Any, int], Scaled] | None:
        """The best of all the combinations of switches, if they are few."""
        if not self.problem.states:
            scaled = self.solved(Branch({}, {}, [], 0, True))
            return ({}, scaled) if scaled else None
        best, is_global = None, True
        for branch in branches(self.problem, self.nodes, (), choices=False):
            if branch.coded:
                return self._alternated()
            if (scaled := self.solved(branch)) is not None:
                is_global &= scaled.is_global
                best = (branch, scaled) if best is None or scaled.cost < best[1].cost else best
        if best is None or (states := self._completed(best[0].states, [])) is None:
            return None
        return states, best[1]._replace(is_global=is_global and not self.has_doubts)

    def solved(self, branch: Branch) -> Scaled | None:
        within, psi, start = self.settings
        if not any(node.cases for node in self.nodes):
            return Scaled(np.zeros(0), np.zeros(len(self.nodes)), 0.0, True)
        levels = np.array([_level(node, branch) for node in self.nodes]) if psi else np.ones(len(self.nodes))
        if owned := program_of(self.problem, self.nodes, branch, self.names):
            return of_program(*owned, levels, within=within, psi=psi)
        region = region_of(self.problem, self.nodes, branch, self.names)

        def searched(start: Mapping[str, Any]) -> Scaled | None:
            guess = [
                np.broadcast_to(start.get(name, np.nan), self.problem.shapes[name]) for name in self.names
            ]
            starts = np.concatenate([np.zeros(0), *guess], axis=None)[None]
            return of_region(region, levels, within=within, psi=psi, starts=starts)

        def stretch(problem: Problem, nodes: list[Node], start: dict[str, Any]) -> dict[str, Any] | None:
            search = _Search(problem, nodes, Settings(within and not start, None, start), may_walk=False)
            return None if (scaled := search.solved(branch)) is None else search.values(scaled)

        guess = {}
        if self.may_walk and not branch.options and start.keys().isdisjoint(self.names):
            guess = walked(self.problem, self.nodes, branch.states, stretch)
        found = searched(guess or start)
        # Sets that must grow on average hint at a wrong valley.
        if guess and found and found.scales.mean() > 1 and (other := searched({})):
            found = min(found, other, key=lambda own: own.cost)
        if found is None:
            self.has_doubts = self.has_doubts or not (
                within and set_of(region, (len(region.outputs),)).is_empty()
            )
        return found

    def values(self, scaled: Scaled) -> dict[str, Any]:
        found, at = {}, 0
        for name in self.names:
            size = math.prod(shape := self.problem.shapes[name])
            found[name] = scaled.point[at : at + size].reshape(shape) if shape else float(scaled.point[at])
            at += size
        return found

    def _completed(self, states: Mapping[str, int], costs: Sequence[Factor]) -> dict[Any, int] | None:
        """States for all the finite names that agree with some, at the least cost."""
        factors = [*tables(self.problem, self.nodes), *costs]
        for name in states.keys() - self.problem.chosen.keys():
            factors.append(
                Factor(
                    (name,), np.where(np.arange(len(self.problem.states[name])) == states[name], 0, np.inf)
                )
            )
        return cheapest(factors)

    def _alternated(self) -> tuple[dict[Any, int], Scaled] | None:
        """Let each node pick its own map at first. Then take the best states and the best values in turn."""
        problem, best = self.problem, None
        options = {name: [*range(len(problem.states[name]))] for node in self.nodes for name in node.switches}
        scaled = self.solved(Branch(problem.chosen, options, [], 0, True))
        for _ in range(_MAX_ROUNDS):
            if scaled is None or (states := self._completed({}, self._costs(scaled))) is None:
                break
            scaled = self.solved(Branch(problem.chosen | states, {}, [], 0, True))
            if scaled is None or (best is not None and scaled.cost >= best[1].cost):
                break
            best = states, scaled._replace(is_global=False)
        return best

    def _costs(self, scaled: Scaled) -> list[Factor]:
        """What each switched node would cost at these values, in each of its cases."""
        fixed = self.problem.fixing(self.values(scaled))
        factors = []
        for node in (node for node in self.nodes if node.switches):
            costs = np.full([len(fixed.states[name]) for name in node.switches], _UNFIT)
            search = _Search(fixed, [node], self.settings._replace(within=False))
            for key in node.cases:
                if own := search.solved(Branch(dict(zip(node.switches, key, strict=True)), {}, [], 0, True)):
                    costs[key] = own.cost * (1e3 if self.settings.within and own.scales[0] > 1 + 1e-9 else 1)
            factors.append(Factor(node.switches, costs).given(fixed.chosen))
        return factors


def _level(node: Node, branch: Branch) -> float:
    """The level of an ellipsoid or a sub-level set. A gauge's is 1."""
    case = node.cases.get(tuple(branch.states.get(name, 0) for name in node.switches))
    scaled = [leaf for leaf in leaves(case.region.conditions) if leaf.centre is not None] if case else []
    return scaled[0].hi.value if len(scaled) == 1 and scaled[0].lo == LOWEST else 1.0


def checked_start(problem: Problem, start: Mapping[str, Any] | None) -> dict[str, Any]:
    """A guess at a finite node is not needed, so a whole earlier estimate will do."""
    if not isinstance(start := {} if start is None else start, Mapping):
        raise InputError(f"start is a dict from names to guesses, not a {type(start).__name__}")
    guesses = {}
    for name in (name for name in problem.network.named(start) if name in problem.shapes):
        try:
            guesses[name] = np.array(start[name], dtype=float).reshape(problem.shapes[name])
        except (TypeError, ValueError):
            raise InputError(f"the start of {name!r} must be {problem.network.describe(name)}") from None
    return guesses
