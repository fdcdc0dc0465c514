"""The exact posterior of a network whose nodes are all finite tables."""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.distributions.discrete import Categorical, Table, as_array
from uvar.errors import InputError
from uvar.inference.contradictions import Contradiction, is_impossible, shrunk
from uvar.inference.discrete_plan import Evidence, Plan, TooLarge, check_size
from uvar.inference.estimates import Estimate
from uvar.inference.possible import some_states
from uvar.inference.probable import Probable
from uvar.inference.readings import Readings
from uvar.models.network import Names, Network
from uvar.models.nodes import plain
from uvar.sets.base import Set
from uvar.sets.values import generator, sample_size
from uvar.solvers.junction.semirings import COSTS, SUMS, WIDE

_NO_WEIGHTS = np.zeros((1, 0))
_SHARED = 2**24  # entries of a tree that is worth sweeping for all names, once several are asked for


class Discrete(Probable):
    """Each answer comes from a junction tree of the nodes that it needs."""

    def __init__(self, network: Network, evidence: Mapping[str, Any], plan: Plan) -> None:
        if type(evidence) is not dict and not isinstance(evidence, Mapping):
            Readings(network, evidence)  # which refuses it
        self._plan, self._singles = plan, 0
        self._known: dict[int, int] = {}
        self._soft: dict[int, Floats] = {}
        possible = {}
        for name, value in evidence.items():
            try:
                v = plan.numbers[name]
                self._known[v], possible[name] = plan.codes[v][value], value
            except (KeyError, TypeError):
                if (weights := likelihood(network, name, value)) is not None:
                    possible[name] = {*itertools.compress(plan.states[name], weights)}
                    if len(possible[name]) == 1 and weights.dtype == bool:
                        self._known[v] = int(weights.argmax())
                    else:
                        self._soft[v] = weights.astype(float)
        self._given = self._evidence_of(self._known, self._soft)
        super().__init__(network, possible)

    @property
    def names(self) -> list[str]:
        return [name for v, name in enumerate(self._plan.names) if v not in self._known]

    @functools.cached_property
    def log_evidence(self) -> float:
        """The natural log of the evidence's probability, which is -inf if it is impossible."""
        return self._log_chance(self._given)

    def marginals(self) -> dict[str, Categorical]:
        found, of = {}, Categorical.of
        for tree, places in (covers := self._plan.covers(self._given.pattern, None)):
            totals, answers = self._plan.chances(tree, self._given)
            self._check(totals[0])
            row = answers[0]
            found.update({name: of(states, row[place]) for name, states, place in places})
        return found if len(covers) == 1 else {name: found[name] for name in self.names}

    def point_estimate(
        self,
        within: bool = True,
        start: Mapping[str, Any] | None = None,
        psi: Callable[[Any], Any] | None = None,
    ) -> Estimate:
        """The most probable explanation. Its `cost` is -log P(these states and the evidence).

        The `scales` are each node's share of that. No `start` is needed.
        """
        self._refuse_scales(within, psi)
        plan = self._plan
        totals, _, scratch = plan.sweep(
            tree := plan.tree(self._given.pattern, None, True), COSTS, self._given
        )
        self._check(totals[0])
        tree.cheapest(plan.tables(COSTS), scratch, states := self._given.states[0].copy())
        codes, cost = states.tolist(), 0.0 - float(totals[0])
        for k in plan.followers(self._given.pattern):
            *parents, v = plan.families[k]
            row = plan.factors[k].table[tuple([codes[parent] for parent in parents])].tolist()
            states[v] = codes[v] = row.index(top := max(row))
            cost -= math.log(top)
        found = Estimate(
            {
                n: plain(own[codes[v]])
                for v, (n, own) in enumerate(plan.states.items())
                if v not in self._known
            }
        )
        shares = plan.tables(COSTS)[plan.entries(states)][plan.owners]
        found.scales = dict(zip(plan.names, shares.tolist(), strict=True))
        found.cost, found.optimum = cost, "global"
        return found

    def sample(self, n: int, rng: np.random.Generator | int | None = None) -> dict[str, Any]:
        """Independent draws from the posterior: for each unread name, an array of `n` states."""
        n = sample_size(n)
        plan, given, random = self._plan, self._given, generator(rng)
        tree = plan.tree(given.pattern, ())
        for semiring in (SUMS, WIDE):
            totals, _, scratch = plan.sweep(tree, semiring, given)
            if not math.isnan(totals[0]):
                break
        self._check(totals[0])
        codes: dict[int, Any] = dict(enumerate(given.states[0]))
        with np.errstate(under="ignore"):
            for v, (step,) in tree.choices(semiring, plan.tables(semiring), scratch):
                codes[v] = _drawn(np.exp(-step.costs(codes)), random.random(n))
        for k in sorted(
            {*range(len(plan.nodes))} - plan.needed(given.pattern, ())
        ):  # these follow their parents
            family, table, cut = plan.families[k], plan.factors[k].table, -len(plan.nodes[k].names)
            rows = table.reshape(*table.shape[:cut], -1)[tuple(codes[v] for v in family[:cut])]
            picks = np.unravel_index(_drawn(rows, random.random(n)), table.shape[cut:])
            codes.update(zip(family[cut:], picks, strict=True))
        return {
            name: as_array(plan.states[name])[np.broadcast_to(codes[plan.numbers[name]], n)]
            for name in self.names
        }

    def _listed(self, names: Sequence[Names]) -> list[str]:
        """The usual question needs none of the work that sets do on the evidence."""
        if len(names) == 1 and isinstance(name := names[0], str) and name in self._plan.numbers:
            return [name]
        return super()._listed(names)

    def _distribution(self, names: list[str]) -> Categorical:
        plan = self._plan
        self._singles += len(names) == 1
        if len(names) == 1 and self._singles > 2 and names[0] in self._all:
            return Categorical.of(plan.states[names[0]], self._all[names[0]].weights.copy())
        shape = [len(plan.states[name]) for name in names]
        check_size(entries := math.prod(shape), 16 * entries)
        tree = plan.tree(self._given.pattern, tuple(plan.numbers[name] for name in names))
        totals, answers = plan.chances(tree, self._given)
        self._check(totals[0])
        if len(names) == 1:
            return Categorical.of(plan.states[names[0]], answers[0])
        return Table.of({name: plan.states[name] for name in names}, answers.reshape(shape))

    @functools.cached_property
    def _all(self) -> dict[str, Categorical]:
        """All the marginals, if they are cheap."""
        return self.marginals() if self._plan.tree(self._given.pattern, None).entries < _SHARED else {}

    def _joint(self, names: Sequence[str]) -> Set:
        """Only an impossible state has no probability. Sets take over where tables are too large."""
        try:
            if len(names) == 1 and not self._is_impossible:
                return some_states(self._problem, names[0], self._distribution([*names]).weights.nonzero()[0])
        except TooLarge:
            pass
        return super()._joint(names)

    @property
    def _is_impossible(self) -> bool:
        return self.log_evidence == -math.inf

    @functools.cached_property
    def _conflict(self) -> Contradiction | None:
        try:
            if not self._is_impossible:
                return None
        except TooLarge:
            if not super()._is_impossible:
                return None
        return shrunk([*self._evidence], self._cannot_hold)

    def _cannot_hold(self, names: Collection[str]) -> bool | None:
        kept = {*map(self._plan.numbers.__getitem__, names)}
        known = {v: code for v, code in self._known.items() if v in kept}
        soft = {v: weights for v, weights in self._soft.items() if v in kept}
        try:
            return self._log_chance(self._evidence_of(known, soft)) == -math.inf
        except TooLarge:
            return is_impossible(self._problem, names)

    def _log_chance(self, given: Evidence) -> float:
        return float(self._plan.chances(self._plan.tree(given.pattern, ()), given)[0][0])

    def _check(self, total: float) -> None:
        if total == -math.inf:
            raise InputError(f"the evidence is impossible, so there is no posterior: {self.conflict()}")

    def _evidence_of(self, known: dict[int, int], soft: dict[int, Floats]) -> Evidence:
        states = np.zeros((1, len(self._plan.names)), np.int64)
        for v, code in known.items():
            states[0, v] = code
        weights = np.concatenate([soft[v] for v in sorted(soft)])[None] if soft else _NO_WEIGHTS
        return Evidence((frozenset(known), frozenset(soft)), states, weights)


def likelihood(network: Network, name: str, value: Any) -> Any:
    """A finite name's reading as a flag for each state, or if it is soft a number. None for a gap."""
    if not isinstance(value, Mapping | Categorical):
        return Readings(network, {name: value}).masks.get(name)
    given = value.probabilities if isinstance(value, Categorical) else value
    Readings(network, {name: {*given}})  # which checks the name and the states
    try:
        weights = np.array([given.get(state, 0.0) for state in network.states[name]]).astype(float)
    except (TypeError, ValueError):
        weights = np.array(math.nan)
    if weights.ndim != 1 or not np.all((weights >= 0) & (weights < math.inf)):
        raise InputError(
            f"the reading of {name!r}: a likelihood is a finite number, 0 or more, but got {given!r}"
        )
    return weights


def _drawn(weights: Floats, uniforms: Floats) -> Ints:
    """A place in each row, or several in one. A weight of zero is never drawn."""
    totals = weights.cumsum(axis=-1)
    return (totals / totals[..., -1:] <= uniforms[:, None]).sum(axis=1)  # type: ignore[no-any-return]
