"""From distributions to sets: eq. 11 for one, and the canonical network of theorem 5."""

import math
from collections.abc import Hashable, Mapping
from fractions import Fraction
from typing import Any, overload

import numpy as np

from uvar.distributions.base import share
from uvar.errors import InputError
from uvar.inference import canonical_sets
from uvar.inference.mode_groups import pieces
from uvar.models.maps import Map, Noisy, Relation, Shift
from uvar.models.network import Network
from uvar.models.nodes import Node
from uvar.models.templates import anywhere, redrawn
from uvar.sets.base import Set
from uvar.sets.box import Box
from uvar.sets.finite import Finite
from uvar.sets.union import union
from uvar.solvers.elimination import Factor
from uvar.tape.calculus import derivative
from uvar.tape.conditions import LOWEST, ZERO, Region, Within
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr, fold, lift, where
from uvar.tape.graph import Number, Tape
from uvar.tape.laws import NORMAL, UNIFORM, Choice, Law, Mechanism
from uvar.tape.relations import RelationTracer
from uvar.tape.structure import nonlinear_in

_TILT = 2.0**-36  # of a sigma: how far rounding may move the subspace of a singular covariance


class Canonical(Network):
    """A network of sets. All its nodes' values lie in them with a probability of at least `coverage`.

    `laws` has the original of each node that was a distribution, for the point estimate.
    """

    coverage: float
    laws: dict[Node, Node]

    def __repr__(self) -> str:
        return super().__repr__().replace("\n", f", with a joint coverage of {self.coverage:.6g}\n", 1)


@overload
def canonical(given: Network, coverage: float | Mapping[str, float], *, joint: bool = False) -> Canonical: ...


@overload
def canonical(given: Any, coverage: float) -> Set: ...


def canonical(given: Any, coverage: Any, *, joint: bool = False) -> Any:
    """The set where a distribution's density is highest, which holds at least `coverage` of it.

    For a network, a new one in which each distribution has given way to that set. `coverage` is then each
    node's, or a dict of those by name. With `joint`, it is that of all the nodes together.
    """
    if not isinstance(given, Network):
        if joint:
            raise InputError("joint is for a network; a distribution's coverage is joint already")
        return canonical_sets.set_of(given, _miss(coverage))
    misses = _misses(given, [node for node in given.listed() if _is_random(node)], coverage, joint)
    network, converter = Canonical(), _Converter()
    network.shapes.update(given.shapes)
    network.states.update(given.states)
    network.laws = dict(getattr(given, "laws", {}))
    for node in given.listed():
        own = converter.node(node, misses[node]) if node in misses else node
        network.nodes.update(dict.fromkeys(node.names, own))
        network.laws |= {own: node} if node in misses else {}
    total = max(Fraction(repr(getattr(given, "coverage", 1))) - sum(misses.values()), Fraction(0))
    network.coverage = float(total)
    if Fraction(repr(network.coverage)) > total:
        network.coverage = math.nextafter(network.coverage, 0)
    return network


def _miss(coverage: Any) -> Fraction:
    return 1 - Fraction(repr(share(coverage)))


def _misses(network: Network, nodes: list[Node], coverage: Any, joint: bool) -> dict[Node, Fraction]:
    if not isinstance(coverage, Mapping):
        return dict.fromkeys(nodes, _miss(coverage) / (max(len(nodes), 1) if joint else 1))
    if joint:
        raise InputError("joint shares one coverage among the nodes, so it takes no dict")
    misses = {name: _miss(coverage[name]) for name in network.named(coverage)}
    for node in (node for node in nodes if misses.keys().isdisjoint(node.names)):
        raise InputError(f"the node {node.names[0]!r} has a distribution, so it needs a coverage too")
    return {node: min(misses[name] for name in node.names if name in misses) for node in nodes}


def _is_random(node: Node) -> bool:
    """A uniform law is its own canonical set."""
    if node.choosers:
        return any(m.draws() or not _is_sharp(m) for m in node.choosers.values())
    return node.chances is not None or any(map(_is_uneven, node.cases.values()))


def _is_sharp(chooser: Mechanism) -> bool:
    """Are its probabilities only picked, by comparisons, among 0 and one other number?"""
    nodes, stack, found = chooser.tape.nodes, [*chooser.values], set[float]()
    for slot in stack:
        op, args, data = nodes[slot]
        stack += [arg for arg in args[1:] if op == "where" and arg not in stack]
        found |= (
            set() if op == "where" else {data.value if op == "number" else 1 if op == "less" else math.nan}
        )
    return len(found - {0}) < 2 and not math.isnan(sum(found))


def _is_uneven(case: Map | None) -> bool:
    if case is None or isinstance(case, Shift | Noisy):
        return isinstance(case, Noisy)
    try:
        mechanism = case.mechanism
    except InputError:  # it has a set with no law, perhaps beside a distribution
        if (own := case.traced) is None:
            return False
        mechanism = own
    families = [mechanism.laws[slot].family for slot in mechanism.draws()]
    return any(
        f != UNIFORM and not (isinstance(f, Choice) and f.weights is not None and not np.ptp(f.weights))
        for f in families
    )


class _Converter:
    """Nodes that are alike share the work."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}

    def node(self, node: Node, miss: Fraction) -> Node:
        table, cases = node.table, dict(node.cases)
        if node.chances is not None and not cases:
            scope, chances = node.chances
            kept = canonical_sets.likeliest(chances.reshape(*chances.shape[: -len(node.names)], -1), miss)
            table = Factor(scope, np.where(kept.reshape(chances.shape), 0, np.inf))
        for key, case in node.cases.items():
            if isinstance(case, Noisy):
                if (case, miss) not in self._known:
                    self._known[case, miss] = self._shifted(case, miss)
                cases[key] = self._known[case, miss]
            elif table is not None:
                chooser = node.mechanisms[key[:-1]]
                cases[key] = case if chooser.draws() else _guard(chooser, key[-1], miss)
            elif case is not None and _is_uneven(case):
                if (case, miss) not in self._known:
                    self._known[case, miss] = self._redrawn(node.mechanisms[key], miss)
                cases[key] = self._known[case, miss]
        return Node(node.names, node.parents, node.values, node.inputs, cases, node.switches, table)

    def _shifted(self, case: Noisy, miss: Fraction) -> Map:
        shift, noise = case.shift, case.noise._over(case.shape)
        if (key := (noise._key, miss)) not in self._known:
            self._known[key] = canonical_sets.set_of(noise, miss)
        if isinstance(found := self._known[key], Box) and found.plain_limits:
            return Shift(shift.shape, shift.parents, shift.terms, shift.offset, found.plain_limits)
        return shift.plus(found) if len(shift.shape) < 2 else self._redrawn(case.mechanism, miss)

    def _redrawn(self, mechanism: Mechanism, miss: Fraction) -> Relation:
        """The normal draws keep to one ball, and each other draw to its own set. They share the miss."""
        laws, draws = mechanism.laws, mechanism.draws()
        normals = [slot for slot in draws if laws[slot].family == NORMAL]
        miss /= bool(normals) + sum(laws[slot].family not in (NORMAL, UNIFORM) for slot in draws)
        height, points = canonical_sets.level(_rank(mechanism, normals), miss), dict[int, Expr]()

        def draw(tracer: RelationTracer, slot: int, law: Law) -> Expr:
            if law.family == NORMAL:
                points.update(
                    {} if points else zip(normals, _ball(tracer, len(normals), height), strict=True)
                )
                return points[slot]
            if law.family == UNIFORM or tracer.tape.variables(law.parameters):
                return anywhere(tracer, law)
            tracer.exact &= isinstance(law.family, Choice) or not law.is_discrete
            point: Expr = tracer.draw(self._set(law, tracer.tape, miss), ()).item()
            return point

        return redrawn(_thickened(mechanism, normals, math.sqrt(height)), draw)

    def _set(self, law: Law, tape: Tape, miss: Fraction) -> Set:
        family, given = law.family, [float(x) for x in at_points(tape, law.parameters, {})]
        if (key := (law.kind, *given, miss)) not in self._known:
            if isinstance(family, Choice):
                kept = canonical_sets.likeliest(np.array(given or family.weights), miss)
                self._known[key] = Finite(np.array(family.values)[kept].tolist())
            else:
                parts = canonical_sets.intervals(family, given, miss).tolist()
                self._known[key] = union([Box(lo, hi) for lo, hi in parts], ())
        found: Set = self._known[key]
        return found


def _rank(mechanism: Mechanism, normals: list[int]) -> int:
    """Values that are linear in normal draws depend on no more combinations of them than there are values."""
    parameters = [slot for draw in mechanism.draws() for slot in mechanism.laws[draw].parameters]
    if nonlinear_in(mechanism.tape, mechanism.values, normals, branches=True) or {*normals} & {
        *mechanism.draws(parameters)
    }:
        return len(normals)
    laws = mechanism.laws
    return sum(min(len(p.places), sum(laws[s].family == NORMAL for s in p.draws)) for p in pieces(mechanism))


def _ball(tracer: RelationTracer, size: int, height: float) -> list[Expr]:
    if size == 1:
        return [tracer.draw(Box(-math.sqrt(height), math.sqrt(height)), ()).item()]

    def conditions(point: Any) -> list[Within]:
        total = fold("add", *(item.apply("square") for item in point.items))
        return [Within(total.slot, LOWEST, Number.of(height), tracer.tape.number(ZERO))]

    return [*tracer.solutions((size,), conditions, nonempty=True).items]


def _thickened(mechanism: Mechanism, normals: list[int], radius: float) -> Mechanism:
    """A draw of no width marks a covariance that may be singular. It gets the width that rounding needs."""
    tape, laws, values = mechanism.tape, dict(mechanism.laws), [*mechanism.values]
    for piece in pieces(mechanism):
        for k in piece.places:
            value, own = Expr(tape, values[k]), mechanism.draws([values[k]])
            for slot in (
                s for s in own if laws[s].family == UNIFORM and laws[s].parameters == (tape.number(0),) * 2
            ):
                if not piece.places[1:]:
                    values[k] = tape.substitute(values[k], {slot: tape.number(0)})
                    continue
                reach = sum((abs(derivative(value, s)) for s in own if s in normals), lift(tape, 0))
                wide = value.at(slot) * reach * (radius * _TILT)
                values[k] = tape.substitute(values[k], {slot: wide.slot})
                laws[slot] = Law(UNIFORM, (tape.number(-1), tape.number(1)))
    return Mechanism(tape, (*values,), mechanism.arguments, laws, mechanism.angles)


def _guard(chooser: Mechanism, state: int, miss: Fraction) -> Relation:
    """A state is kept wherever those that are more probable fall short of the coverage."""
    tracer = RelationTracer(Tape())
    parents = [item.slot for item in tracer.variables((len(chooser.arguments),)).items]
    copy = Region(chooser.tape, (), chooser.values).onto(
        tracer.tape, dict(zip(chooser.arguments, parents, strict=True))
    )
    chances = [Expr(tracer.tape, slot) for slot in copy.outputs]
    own = chances.pop(state)
    if len(chances) == 1:  # the same, with no jump to hinder a search
        return Relation.where(tracer, (own >= float(min(miss, Fraction(1, 2))) * (1 - 1e-12)).slot, parents)
    above = sum((where(own < chance, chance, 0) for chance in chances), lift(tracer.tape, 0))
    return Relation.where(tracer, (above <= float(1 - miss) + 1e-15).slot, parents)
