"""One node of a network, traced from a set or from a function of its parents."""

import functools
import inspect
import itertools
import math
import types
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.distributions.discrete import States
from uvar.errors import InputError
from uvar.models.deferred import NodeTracer
from uvar.models.maps import Map, lawful
from uvar.models.outcomes import MAX_ROWS, Outcome
from uvar.models.repeats import Repeats
from uvar.sets.mixed import Mixed
from uvar.sets.values import Shape
from uvar.solvers.elimination import Factor
from uvar.tape.laws import Mechanism

Key = tuple[int, ...]


class Node:
    """A table ties the finite names to the finite parents. Maps tie the continuous ones together.

    `values` and `inputs` are the continuous names and parents. `cases` holds their map for each choice of
    states for the `switches`, by number. A finite node that has continuous parents is among its own switches.

    For probabilities, `chances` is a finite node's table, unless all that is possible is equally likely.
    With continuous parents it has `choosers` instead: for each choice of its finite parents' states,
    a mechanism whose values are the probabilities of its own.
    """

    __slots__ = ("cases", "chances", "choosers", "inputs", "names", "parents", "switches", "table", "values")

    def __init__(
        self,
        names: tuple[str, ...],
        parents: tuple[str, ...],
        values: tuple[str, ...],
        inputs: tuple[str, ...],
        cases: dict[Key, Map | None],
        switches: tuple[str, ...] = (),
        table: Factor | None = None,
        chances: Factor | None = None,
        choosers: dict[Key, Mechanism] | None = None,
    ) -> None:
        self.names, self.parents, self.values, self.inputs = names, parents, values, inputs
        self.cases, self.switches, self.table = cases, switches, table
        self.chances, self.choosers = chances, choosers

    def case(self, states: Mapping[str, int]) -> Map | None:
        return self.cases.get(tuple(states[name] for name in self.switches))

    @property
    def mechanisms(self) -> dict[Key, Mechanism]:
        """For each choice of the finite parents' states: the node's values, or else its `choosers`."""
        try:
            if self.table is None:
                return {key: case.mechanism for key, case in self.cases.items() if case}
            return {key: lawful((self.choosers or {}).get(key)) for key in self.choosers or [()]}
        except InputError as error:
            raise InputError(f"node {', '.join(map(repr, self.names))}: {error}") from None

    @property
    def is_definite(self) -> bool:
        """Is it plain that the node has a possible value, whatever its parents' values?"""
        return all(case is None or case.is_definite for case in self.cases.values())


def are_convex(nodes: Iterable[Node]) -> bool:
    return all(not (node.table or node.switches) and node.cases[()].is_convex for node in nodes)  # type: ignore[union-attr]


def argument_names(function: Callable[..., Any]) -> tuple[tuple[str, ...], int]:
    """The arguments that have no default, and how many of them go by position."""
    if (
        type(function) is types.FunctionType
        and not function.__dict__
        and not function.__code__.co_kwonlyargcount
    ):
        count = function.__code__.co_argcount - len(function.__defaults__ or ())
        return function.__code__.co_varnames[:count], count
    try:
        listed = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise InputError("cannot see this function's arguments; name them with parents=[...]") from None
    needed = [p for p in listed if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return tuple(p.name for p in needed), sum(p.kind != p.KEYWORD_ONLY for p in needed)


class Builder:
    """Traces nodes, and notes the shape or the states of each name."""

    def __init__(self) -> None:
        self.shapes: dict[str, Shape] = {}
        self.states: dict[str, States] = {}
        self.is_random = False  # some node has a distribution

    def node(
        self, sizes: Mapping[str, Shape | None], function: Callable[..., Any], parents: tuple[str, ...]
    ) -> Node:
        """`sizes` has the node's names, each with its shape if that was given."""
        names = (*sizes,)
        if self.states and (switches := tuple([parent for parent in parents if parent in self.states])):
            if math.prod([len(self.states[switch]) for switch in switches]) > MAX_ROWS:
                raise InputError(
                    f"its finite parents have over {MAX_ROWS:,} combinations, which is the limit"
                )
            keys = itertools.product(*[range(len(self.states[switch])) for switch in switches])
            outcomes = {
                key: self._outcome(function, parents, dict(zip(switches, key, strict=True))) for key in keys
            }
            return self._general(sizes, parents, switches, outcomes)
        # Large networks spend their time here.
        shapes = tuple(map(self.shapes.__getitem__, parents))
        held: list[Any] = []
        is_plain = len(names) == 1 and sizes[names[0]] is None
        key = self._repeats.key(function, held) if is_plain else None, shapes
        if known := self._repeats.get(key):
            self.shapes[names[0]], cases = known[0]
            return Node(names, parents, names, parents, cases)
        tracer = NodeTracer(shapes)
        result = tracer.call(function, *tracer.arguments)
        if is_plain and (shift := tracer.shift(result)):
            self.shapes[names[0]] = shift.shape
            self.is_random |= tracer.is_random
            node = Node(names, parents, names, parents, {(): shift})
        else:
            node = self._general(sizes, parents, (), {(): Outcome(tracer, result)})
        if key[0] and not node.table:
            self._repeats.keep(key, function, held, (self.shapes[names[0]], node.cases))
        return node

    @functools.cached_property
    def _repeats(self) -> Repeats:
        return Repeats()

    def _general(
        self,
        sizes: Mapping[str, Shape | None],
        parents: tuple[str, ...],
        switches: tuple[str, ...],
        outcomes: Mapping[Key, Outcome],
    ) -> Node:
        names, inputs = (*sizes,), tuple(parent for parent in parents if parent not in switches)
        first = next(iter(outcomes.values())).result
        is_mixed = isinstance(first, Mixed)
        labels, numbers = _divided(sizes, first) if is_mixed else (sizes, {})
        rows: dict[Key, Mapping[Hashable, Map | None]] = {}
        for key, outcome in outcomes.items():
            if (states := outcome.parts(first) if is_mixed else outcome.states()) is None:
                break
            if not states:
                raise InputError(f"its set is empty{self.case(switches, key)}, but needs a possible value")
            rows[key] = {**states}
        else:
            table, chances, guards = self._table(labels, switches, rows, outcomes)
            self.shapes.update(numbers)
            self.is_random |= any(outcome.tracer.is_random for outcome in outcomes.values())
            if not any(guards.values()):
                return Node(names, parents, (), (), {}, (), table, chances)
            is_plain = len(names) == 1 and not is_mixed
            choosers = {k: o.chooser(self.states[names[0]]) for k, o in outcomes.items() if is_plain}
            return Node(
                names, parents, (*numbers,), inputs, guards, (*switches, *labels), table, None, choosers
            )
        cases: dict[Key, Map | None] = {}
        shapes = {}
        for key, outcome in outcomes.items():
            try:
                shape, cases[key] = outcome.map()
            except InputError as error:
                raise InputError(f"{error}{self.case(switches, key)}") from None
            shapes[shape] = key
        if len({math.prod(shape) for shape in shapes}) > 1:
            listed = (f"{shape}{self.case(switches, key)}" for shape, key in shapes.items())
            raise InputError(f"its shape is {' but '.join(listed)}")
        self.shapes.update(_split(sizes, next(iter(shapes))))
        self.is_random |= any(outcome.tracer.is_random for outcome in outcomes.values())
        return Node(names, parents, names, inputs, cases, switches)

    def tabled(
        self, name: str, states: States, parents: tuple[str, ...], array: Floats, costs: Floats
    ) -> Node:
        """A node from its probabilities, which have been checked, and their `barred`."""
        self.states[name], self.is_random, scope = states, True, (*parents, name)
        return Node((name,), parents, (), (), {}, (), Factor(scope, costs), Factor(scope, array))

    def _outcome(
        self, function: Callable[..., Any], parents: Sequence[str], chosen: Mapping[str, int]
    ) -> Outcome:
        tracer = NodeTracer(tuple(self.shapes[parent] for parent in parents if parent not in chosen))
        stand_ins = iter(tracer.arguments)
        args = [plain(self.states[p][chosen[p]]) if p in chosen else next(stand_ins) for p in parents]
        return Outcome(tracer, tracer.call(function, *args))

    def _table(
        self,
        sizes: Mapping[str, Shape | None],
        switches: tuple[str, ...],
        rows: Mapping[Key, Mapping[Hashable, Map | None]],
        outcomes: Mapping[Key, Outcome],
    ) -> tuple[Factor, Factor | None, dict[Key, Map | None]]:
        """Some finite names' table of what is possible, that of probabilities, and each entry's map."""
        names = (*sizes,)
        parts = {state: _parts(sizes, state) for row in rows.values() for state in row}
        numbers = [
            {s: k for k, s in enumerate(dict.fromkeys(column))}
            for column in zip(*parts.values(), strict=True)
        ]
        shape = [*(len(self.states[switch]) for switch in switches), *map(len, numbers)]
        if math.prod(shape) > 100 * MAX_ROWS:
            raise InputError(f"its table has over {100 * MAX_ROWS:,} entries, which is the limit")
        costs, cases = np.full(shape, np.inf), dict[Key, Map | None]()
        chances = np.zeros(shape) if any(outcome.odds for outcome in outcomes.values()) else None
        for key, row in rows.items():
            odds = outcomes[key].odds
            for state, guard in row.items():
                index = (*key, *(own[part] for own, part in zip(numbers, parts[state], strict=True)))
                chance = odds[state] if odds and not guard else 1 / len(row)
                if chance:
                    costs[index], cases[index] = 0, guard
                if chances is not None:
                    chances[index] = chance
        self.states.update(zip(names, map(tuple, numbers), strict=True))
        scope = (*switches, *names)
        return Factor(scope, costs), None if chances is None else Factor(scope, chances), cases

    def case(self, switches: Sequence[str], key: Key) -> str:
        listed = (f"{switch} = {self.states[switch][k]!r}" for switch, k in zip(switches, key, strict=True))
        return f" where {', '.join(listed)}" if switches else ""


def barred(chances: Floats) -> Floats:
    """The cost of each entry to a set engine: 0 where it is possible, or else infinite."""
    return np.where(chances > 0, 0, np.inf)


def plain(state: Hashable) -> Any:
    """A state as users get it. A vector is an array, so that arithmetic on it is not concatenation."""
    is_vector = isinstance(state, tuple) and all(isinstance(item, int | float) for item in state)
    return np.array(state) if is_vector else state


def _split(sizes: Mapping[str, Shape | None], shape: Shape) -> dict[str, Shape]:
    """Each name's share of a value. One name takes it all, and several take a number each unless told."""
    if len(sizes) == 1 and None in sizes.values():
        return dict.fromkeys(sizes, shape)
    shapes = {name: size or () for name, size in sizes.items()}
    if (needed := sum(map(math.prod, shapes.values()))) != math.prod(shape):
        raise InputError(
            f"its names take {needed} numbers, but its set has {math.prod(shape)}; "
            'give each name\'s size, as in {"position": 2, "heading": ()}'
        )
    return shapes


def _divided(sizes: Mapping[str, Shape | None], joint: Mixed) -> tuple[dict[str, Shape], dict[str, Shape]]:
    """The names that take a joint set's labels, and those that take its numbers."""
    labels, numbers, axes = dict[str, Shape](), dict[str, Shape](), iter(range(joint.dimension))
    for name, shape in _split(sizes, joint.shape).items():
        kinds = {axis in joint.labelled for axis in itertools.islice(axes, math.prod(shape))}
        if len(kinds) > 1:
            raise InputError('labels and numbers need names of their own, as in ("mode", "level")')
        (labels if True in kinds else numbers)[name] = shape
    return labels, numbers


def _parts(sizes: Mapping[str, Shape | None], state: Hashable) -> list[Hashable]:
    if len(sizes) == 1:
        return [state]
    items = iter(whole := state if isinstance(state, tuple) else (state,))
    shapes = _split(sizes, (len(whole),)).values()
    return [tuple(itertools.islice(items, math.prod(shape))) if shape else next(items) for shape in shapes]
