"""The joint density of some nodes, once their switches are settled: its variables, and its pieces."""

import dataclasses
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.inference.mode_groups import Group, Item, Piece, pieces
from uvar.inference.problem import Problem
from uvar.models.maps import Map, Shift
from uvar.models.nodes import Node
from uvar.models.rowwise import Stacked
from uvar.models.templates import Drawn, Stack
from uvar.tape.calculus import derivative
from uvar.tape.conditions import Condition, Region, Within, flattened, fresh
from uvar.tape.expr import Expr, fold, lift
from uvar.tape.graph import Number, Tape
from uvar.tape.laws import UNIFORM, Law, Mechanism

Laws = Mapping[Node, Node] | None
# The forms of a uniform draw between two leaves.
_UNIFORM = (None, None, (UNIFORM, 0, 1), (2, False)), ((UNIFORM, 1, 2), None, None, (0, False))
_CUSPS = {"sqrt", "power", "hypot", "atan2"}  # which have no slope at zero


class Source(NamedTuple):
    """Where some variables come from: each is one slot of a mechanism, whose arguments have these items."""

    mechanism: Mechanism
    arguments: Mapping[int, Item]
    variables: dict[int, int]


class Joint:
    """Each item that varies has one of the `slots`: a variable, or a formula of the `variables`.

    A value that has a density of its own is a variable. Where values are tied together, as by a singular
    covariance, or can only jump, the draws behind them are. `steps` has the laws of those that jump.
    `limits` are an item's place and its two limits. `atoms` counts readings that had a probability.
    """

    def __init__(
        self,
        problem: Problem,
        nodes: Sequence[Node],
        states: Mapping[str, int],
        laws: Laws,
        of_draws: bool = False,
    ) -> None:
        """With `of_draws`, the density of tied values is that of their draws, and not along their surface."""
        self._of_draws = of_draws
        self.problem, self.tape, self._takes_sets = problem, Tape(), laws is not None
        self.slots, self.variables, self.sources = list[int](), list[int](), list[Source]()
        self.groups: dict[Hashable, Group] = {}
        self.steps: dict[int, Law] = {}
        self.limits: list[tuple[int, float, float]] = []
        self.items: dict[str, list[Item]] = {}
        self.constant, self.atoms = 0.0, 0
        self.is_split = False  # some values keep to a set that has several parts
        self._pieces: dict[Mechanism, list[Piece]] = {}
        for node in nodes:
            self._label = f"node {', '.join(map(repr, node.names))}"
            given = [item for name in node.inputs for item in self._of(name)]
            law, fence = (laws or {}).get(node, node), node.case(states)
            if law.table is not None and law.cases and not (self._takes_sets and law.values):
                self._add_choice(law, states, given)
            elif isinstance(case := law.case(states), Stack):
                self._add_stack(case, given, problem.values[node.names[0]])
            elif isinstance(case, Stacked) and case.stack and {*node.names} <= problem.values.keys():
                readings = np.concatenate([problem.values[name] for name in node.names], axis=None)
                self._add_stack(case.stack, given, readings[:, None])
            elif case is not None:
                self._add_values(law, case, given)
            if law is not node and fence is not None:
                self._confine(
                    fence.region, [item for name in node.values for item in self.items[name]] + given
                )

    def _confine(self, region: Region, items: Sequence[Item]) -> None:
        """Keep some items in a region, as its outputs. Its other variables become ours, at no cost."""
        given = dict(zip(region.outputs, map(self._slot, items), strict=True))
        hidden = [slot for slot in region.variables() if slot not in given]
        given |= zip(hidden, map(self._slot, self._free(len(hidden))), strict=True)
        for condition in flattened(region.onto(self.tape, given).conditions):
            if isinstance(condition, Within) and not condition.angle:
                self._limit(self._item(condition.slot), condition.lo.value, condition.hi.value)
            else:
                self._limit(self._item(_depth(self.tape, condition).slot), 0, math.inf)
                self.is_split = True

    def _free(self, count: int) -> list[int]:
        """Variables that nothing is known of."""
        tape = Tape()
        anywhere = Law(UNIFORM, (tape.number(-math.inf), tape.number(math.inf)))
        slots = [fresh(tape) for _ in range(count)]
        return self._sourced(Mechanism(tape, (*slots,), (), dict.fromkeys(slots, anywhere)), {}, slots)

    def _of(self, name: str) -> list[Item]:
        if name not in self.items:
            self.items[name] = self.problem.values[name].ravel().tolist()
        return self.items[name]

    def _add_choice(self, node: Node, states: Mapping[str, int], given: list[Item]) -> None:
        key = tuple(states[name] for name in node.switches)
        mechanism = node.mechanisms[key[:-1]]
        chance = dataclasses.replace(mechanism, values=(mechanism.values[key[-1]],))
        self._add(pieces(chance)[0], dict(zip(chance.arguments, given, strict=True)), [])

    def _add_values(self, node: Node, case: Map, given: list[Item]) -> None:
        own: list[Any] = [item for name in node.values for item in self._read(name)]
        try:
            mechanism, known = (case.general, case.known) if isinstance(case, Drawn) else (case.mechanism, [])
        except InputError as error:
            if not self._takes_sets:
                raise InputError(f"{self._label}: {error}") from None
            free = iter(self._free(own.count(None)))
            own = [next(free) if item is None else item for item in own]
            self._confine(case.region, own + given)
        else:
            self._add_draws(mechanism, dict(zip(mechanism.arguments, given + known, strict=True)), own)
        for name in node.values:
            size = math.prod(self.problem.shapes[name])
            self.items[name], own = own[:size], own[size:]
            if name in self.problem.limits:
                self._add_limits(self.problem.limits[name].cases[()], self.items[name])

    def _add_stack(self, case: Stack, given: list[Item], readings: Floats) -> None:
        mechanism = case.general
        if all(len(piece.draws) >= len(piece.places) for piece in pieces(mechanism)):
            rows = _parted(case, readings)
        else:  # a row has equations, and perhaps variables, of its own
            rows = np.column_stack([*case.known, readings]).tolist()
        for row in rows:
            arguments = dict(zip(mechanism.arguments, given + row, strict=False))
            self._add_draws(mechanism, arguments, row[len(case.known) :], np.size(row[-1]))

    def _add_draws(
        self, mechanism: Mechanism, arguments: dict[int, Item], own: list[Any], rows: int = 1
    ) -> None:
        """Fills in the items that `own` lacks. With several `rows`, it lacks none."""
        if mechanism not in self._pieces:
            self._pieces[mechanism] = pieces(mechanism)
        for piece in self._pieces[mechanism]:
            free = [k for k in piece.places if own[k] is None]
            dense = sum(not mechanism.laws[slot].is_discrete for slot in piece.draws)
            if dense >= len(piece.places) or (not free and len(piece.draws) >= len(piece.places)):
                if free:
                    places = self._sourced(mechanism, arguments, [mechanism.values[k] for k in free])
                    for k, place in zip(free, places, strict=True):
                        own[k] = place
                self._add(piece, arguments, [own[k] for k in piece.places])
                self.atoms += rows * max(len(piece.places) - dense, 0)
            else:
                self._add_tied(piece, arguments, own)

    def _read(self, name: str) -> list[Any]:
        """A name's items, with None for each that is not known."""
        problem = self.problem
        if name in problem.values:
            return problem.values[name].ravel().tolist()
        size = math.prod(problem.shapes[name])
        if name not in problem.limits or (ends := _ends(problem.limits[name].cases[()], size)) is None:
            return [None] * size
        return [lo if lo == hi else None for lo, hi in ends.T.tolist()]

    def _add_limits(self, case: Any, items: list[Item]) -> None:
        if (ends := _ends(case, len(items))) is None:
            self._confine(case.region, items)
            return
        for item, (lo, hi) in zip(items, ends.T.tolist(), strict=True):
            if lo < hi:
                self._limit(item, lo, hi)

    def _add_tied(self, piece: Piece, arguments: dict[int, Item], own: list[Any]) -> None:
        mechanism, tape, laws = piece.mechanism, piece.mechanism.tape, piece.mechanism.laws
        drawn = dict(zip(piece.draws, self._sourced(mechanism, arguments, piece.draws), strict=True))
        for slot, place in drawn.items():
            alone = Mechanism(tape, (slot,), (), {slot: laws[slot]})
            self._add(pieces(alone)[0], arguments | drawn, [place])
            if laws[slot].is_discrete:
                self.steps[self.variables.index(self.slots[place])] = laws[slot]
        roots = [mechanism.values[k] for k in piece.places]
        fixed = {slot: laws[slot].parameters[0] for slot in mechanism.draws(roots) if slot not in drawn}
        values = [Expr(tape, tape.substitute(root, fixed)) for root in roots]
        given = {slot: self._slot(item) for slot, item in (arguments | drawn).items()}
        copies = Region(tape, (), tuple(value.slot for value in values)).onto(self.tape, given).outputs
        for k, slot in zip(piece.places, copies, strict=True):
            if own[k] is None:
                own[k] = self._item(slot)
                continue
            self.atoms += not self.tape.variables([slot])
            if k in mechanism.angles:
                self._limit(self._item((Expr(self.tape, slot) - own[k]).apply("wrap").slot), 0, 0)
            else:
                self._limit(self._item(slot), own[k], own[k])
        if dense := [slot for slot in drawn if not (self._of_draws or laws[slot].is_discrete)]:
            thinning = Mechanism(tape, ((1 / _volume(values, dense)).slot,), (), {})
            self._add(pieces(thinning)[0], arguments | drawn, [])

    def _limit(self, item: Item, lo: float, hi: float) -> None:
        if type(item) is int:
            self.limits.append((item, lo, hi))
        elif not lo <= item <= hi:
            self.constant = math.inf

    def _add(self, piece: Piece, arguments: Mapping[int, Item], values: list[Item]) -> None:
        nodes = piece.mechanism.tape.nodes
        items = [
            arguments[s] if s in arguments else float(nodes[s].data.value) for s in piece.leaves
        ] + values
        if piece.form in _UNIFORM and values and items[:2] == [-math.inf, math.inf]:  # which costs nothing
            return
        if (group := self.groups.get(key := (piece.form, *map(type, items)))) is None:
            group = self.groups[key] = Group(piece, self._label)
        group.members.append(items)

    def _sourced(self, mechanism: Mechanism, arguments: Mapping[int, Item], slots: list[int]) -> list[int]:
        """New variables for some slots of a mechanism. Returns their places among the items."""
        start = len(self.variables)
        self.variables += [fresh(self.tape) for _ in slots]
        self.sources.append(Source(mechanism, arguments, dict(enumerate(slots, start))))
        return [*map(self._item, self.variables[start:])]

    def _item(self, slot: int) -> int:
        self.slots.append(slot)
        return len(self.slots) - 1

    def _slot(self, item: Item) -> int:
        return self.slots[item] if type(item) is int else self.tape.number(Number(item, item, item))


def _parted(case: Stack, readings: Floats) -> list[list[Any]]:
    """The known arguments and the readings, as arrays over some of the rows.

    Under a root, a column's zeros are kept apart as constants, so that `sqrt(a * 0)` gets a slope.
    """
    tape = case.general.tape
    if _CUSPS.isdisjoint(tape.nodes[slot].op for slot in tape.ancestors(case.general.values)) or np.all(
        case.known
    ):
        return [[*case.known, *readings.T]]
    patterns, parts = np.unique(np.equal(case.known, 0).T, axis=0, return_inverse=True)
    return [
        [0.0 if is_zero else own[parts == k] for own, is_zero in zip(case.known, pattern, strict=True)]
        + [*readings[parts == k].T]
        for k, pattern in enumerate(patterns)
    ]


def _ends(case: Any, size: int) -> Floats | None:
    """[lo or hi, item], if a reading is a box."""
    if not isinstance(case, Shift):
        return None
    return np.array([np.resize(end, size) for end in case.limits], dtype=float)


def _volume(values: Sequence[Expr], draws: Sequence[int]) -> Expr:
    """What a unit cube of draws grows to among the values, by Gram and Schmidt's method."""
    volume, basis = lift(values[0].tape, 1), list[list[Expr]]()
    for slot in draws:
        column = [derivative(value, slot) for value in values]
        for unit in basis:
            overlap = fold("add", *map(Expr.__mul__, column, unit))
            column = [entry - overlap * own for entry, own in zip(column, unit, strict=True)]
        volume *= (length := abs(fold("hypot", *column)))
        basis.append([entry / length for entry in column])
    return volume


def _depth(tape: Tape, condition: Condition) -> Expr:
    """A formula that is positive inside a union, or inside an arc."""
    if isinstance(condition, Within):
        value, lo, hi = Expr(tape, condition.slot), condition.lo.value, condition.hi.value
        if condition.angle:
            return (hi - lo) / 2 - abs((value - (lo + hi) / 2).apply("wrap"))
        return (value - lo).apply("minimum", hi - value)
    depths = [_depth(tape, part) for part in condition.parts]
    if condition.needed == len(depths):
        return fold("minimum", *depths) if depths else lift(tape, 1)
    return fold("maximum", *depths) if depths else lift(tape, -1)
