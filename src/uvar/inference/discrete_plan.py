"""A discrete network as arrays, with a junction tree for each kind of query and pattern of evidence."""

import functools
import math
import weakref
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.distributions.discrete import States
from uvar.errors import InputError
from uvar.models.network import Network
from uvar.models.nodes import Node
from uvar.solvers.junction.layout import AT, FIRST, PROBE, SIZE, TABLE, WEIGHTS
from uvar.solvers.junction.ordering import HOPELESS
from uvar.solvers.junction.semirings import SUMS, WIDE, Semiring, narrowed
from uvar.solvers.junction.tree import Scopes, Swept, Tree

MAX_BYTES = 3 * 2**30
_HOPE = 1e9  # entries of a tree that may still fit
_CHEAP = 2e5  # entries that are swept in the time that it takes to plan a small tree

Pattern = tuple[frozenset[int], frozenset[int]]  # the variables with known states, and those with weights


class TooLarge(InputError):
    """An exact answer would not fit in memory."""


class Evidence(NamedTuple):
    pattern: Pattern
    states: Ints  # by row and variable; 0 where not known
    weights: Floats  # by row, the likelihoods end to end, in the variables' order


class Cover(NamedTuple):
    """A tree, and where its answers hold each name's marginal."""

    tree: Tree
    places: list[tuple[str, States, slice]]


class Plan:
    """It holds nothing that a query changes, so posteriors and threads share it."""

    def __init__(self, nodes: Sequence[Node], states: dict[str, States]) -> None:
        self.nodes, self.states = nodes, states
        self.names = [*states]
        self.numbers = {name: v for v, name in enumerate(states)}
        self.codes = [{state: k for k, state in enumerate(own)} for own in states.values()]
        self.factors = factors = [Network.chances(node) for node in nodes]
        self.families = [[self.numbers[name] for name in scope] for scope, _ in factors]  # type: ignore[index]
        self.owners = [k for k, node in enumerate(nodes) for _ in node.names]
        singles = [[v] for v in range(len(states))]
        kinds = [TABLE] * len(nodes) + [WEIGHTS] * len(states) + [PROBE] * len(states)
        self.scopes = Scopes.of([*map(len, self.codes)], self.families + singles + singles, kinds)
        chances = np.concatenate([np.zeros(0), *(table for _, table in factors)], axis=None)
        starts = self.scopes.items[: len(nodes), AT]
        self.scopes.lows[: len(nodes)] = np.minimum.reduceat(np.where(chances > 0, chances, 1), starts)
        self.tables = functools.cache(lambda semiring: semiring.encode(chances))
        keep = functools.lru_cache(min(256, 3 + 20_000 // (1 + len(nodes))))  # fewer, the larger they are
        self.tree, self.covers, self.followers = keep(self._tree), keep(self._covers), keep(self._followers)

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self.nodes, self.states)

    def needed(self, pattern: Pattern, variables: Iterable[int]) -> set[int]:
        """The nodes of the evidence, of these variables, and of their ancestors. The others sum to one."""
        found, stack = set(), [*pattern[0], *pattern[1], *variables]
        while stack:
            if (node := self.owners[stack.pop()]) not in found:
                found.add(node)
                stack += self.families[node]
        return found

    def entries(self, states: Ints) -> Ints:
        """Where each node's table has its entry for these states."""
        items, strides = self.scopes.items[: len(self.nodes)], self._strides
        return items[:, AT] + np.add.reduceat(
            states[self.scopes.members[: len(strides)]] * strides, items[:, FIRST]
        )

    @functools.cached_property
    def _strides(self) -> Ints:
        return np.array(
            [math.prod(t.shape[k + 1 :]) for _, t in self.factors for k in range(t.ndim)], np.int64
        )

    def sweep(self, tree: Tree, semiring: Semiring, evidence: Evidence) -> Swept:
        check_size(tree.entries, tree.numbers * semiring.dtype.itemsize)
        return tree.sweep(semiring, self.tables(semiring), evidence.states, semiring.encode(evidence.weights))

    def chances(self, tree: Tree, evidence: Evidence) -> tuple[Floats, Floats]:
        """By row, the log-probability of the evidence and the answers to the tree's probes."""
        totals, answers = self.sweep(tree, SUMS, evidence)[:2]
        if math.isnan(sum(totals.tolist())):
            rows = np.isnan(totals)
            again = Evidence(evidence.pattern, evidence.states[rows], evidence.weights[rows])
            totals[rows], wide = self.sweep(tree, WIDE, again)[:2]
            answers[rows] = narrowed(wide)
        return totals, answers

    def _tree(self, pattern: Pattern, joint: tuple[int, ...] | None, explains: bool = False) -> Tree:
        """The tree for a joint distribution, which may be of nothing; or with None, for all the nodes.

        One that `explains` leaves out the followers.
        """
        wanted = self._uneven if explains else range(len(self.names)) if joint is None else joint
        scopes = self._scopes(pattern, self.needed(pattern, wanted), ())
        return Tree(scopes.probing(joint) if joint else scopes, self._known(pattern), _HOPE)

    @functools.cached_property
    def _uneven(self) -> list[int]:
        """A variable of each node but those whose best state is as probable under any parents."""
        items, chances = self.scopes.items[: len(self.nodes)], self.tables(SUMS)
        sizes = self.scopes.sizes[[family[-1] for family in self.families]]
        rows = np.repeat(sizes, counts := items[:, SIZE] // sizes)
        tops, firsts = np.maximum.reduceat(chances, rows.cumsum() - rows), counts.cumsum() - counts
        is_even = np.maximum.reduceat(tops, firsts) == np.minimum.reduceat(tops, firsts)
        listed = zip(self.nodes, self.families, is_even.tolist(), strict=True)
        return [family[-1] for node, family, even in listed if node.names[1:] or not even]

    def _followers(self, pattern: Pattern) -> list[int]:
        """The nodes that have no say in an explanation. Each takes its best state, once its parents have."""
        return sorted({*range(len(self.nodes))} - self.needed(pattern, self._uneven))

    def _covers(self, pattern: Pattern, wanted: tuple[int, ...] | None) -> list[Cover]:
        """Trees that between them give these variables' marginals, by default those of all unknown ones.

        A node with no evidence below it ties its parents together only for its own sake. So a group of the
        lowest such nodes is divided while its tree costs more than a tree for each of them would.
        """
        left = {*range(len(self.names))} - pattern[0] if wanted is None else {*wanted}
        free = self.needed(pattern, left) - self.needed(pattern, ())
        above = {self.owners[v] for k in free for v in self.families[k][: -len(self.nodes[k].names)]}
        stack, found = [[self.families[k][-1] for k in sorted(free - above)]], []
        while stack:
            nodes = self.needed(pattern, group := stack.pop())
            asked = sorted(left.intersection(v for k in nodes for v in self.families[k]))
            hope = min(_CHEAP * len(group), _HOPE) if group[1:] else _HOPE
            tree = Tree(self._scopes(pattern, nodes, asked), self._known(pattern), hope)
            if group[1:] and (tree.entries > hope or 8 * tree.numbers > MAX_BYTES):
                one = self._tree(pattern, (group[-1],))
                check_size(one.entries, 8 * one.numbers)
                if tree.entries > len(group) * (one.entries + _CHEAP) or 8 * tree.numbers > MAX_BYTES:
                    size = math.ceil(len(group) / (2 if tree.entries < 1e3 * hope else 8))
                    stack += [group[k : k + size] for k in range(0, len(group), size)]
                    continue
            check_size(tree.entries, 8 * tree.numbers)
            left.difference_update(asked)
            places, at = [], 0
            for name in map(self.names.__getitem__, asked):
                places.append((name, self.states[name], slice(at, at := at + len(self.states[name]))))
            found.append(Cover(tree, places))
        return found

    def _scopes(self, pattern: Pattern, nodes: Collection[int], probed: Collection[int]) -> Scopes:
        chosen = np.zeros(len(self.scopes.items), bool)
        chosen[[*nodes]] = True
        chosen[len(self.nodes) :][[*pattern[1]]] = True
        chosen[len(self.nodes) + len(self.names) :][[*probed]] = True
        return self.scopes.only(chosen)

    def _known(self, pattern: Pattern) -> Flags:
        known = np.zeros(len(self.names), bool)
        known[[*pattern[0]]] = True
        return known


_PLANS: "weakref.WeakKeyDictionary[Network, Plan]" = weakref.WeakKeyDictionary()


def plan_of(network: Network) -> Plan | None:
    """None unless all the nodes are finite tables. A network only grows, so its length tells a stale plan."""
    if network.shapes:
        return None
    if (plan := _PLANS.get(network)) is None or len(plan.names) != len(network.nodes):
        if any(node.cases for node in network.nodes.values()):  # a continuous noise picks its state
            return None
        plan = _PLANS[network] = Plan(
            network.listed(), {name: network.states[name] for name in network.nodes}
        )
    return plan


def check_size(entries: float, size: float) -> None:
    if size > MAX_BYTES:
        needs = (
            f"{entries:.2g} entries and {size / 2**30:,.1f} GiB"
            if entries < HOPELESS
            else f"over {HOPELESS:g} entries"
        )
        raise TooLarge(
            f"an exact answer needs tables of {needs}, but the limit is {MAX_BYTES / 2**30:g} GiB; "
            "ask about fewer names, or get an approximate answer from uv.infer(..., samples=100_000)"
        )
