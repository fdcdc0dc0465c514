"""What a reader finds in a file, in any order, and the network that it makes."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Floats
from uvar.distributions.base import rescaled
from uvar.errors import InputError, suggest
from uvar.models.network import TABLE_ROUNDING, Network
from uvar.models.nodes import barred
from uvar.models.ordering import CycleError, parents_first

MAX_ENTRIES = 20_000_000  # of all tables together
MAX_PARENTS = 60  # NumPy's arrays have at most 64 axes
# States in a file are text, even "1". uvar gives this property to a node whose states were not.
NUMBERED = "uvar_numbered"
PLAIN = "uvar reads only plain Bayesian networks, of finite chance nodes with tables"
BY_AGRUM = (
    "aGrUM wrote this file, and may put a table's parents in the wrong order; save it as XMLBIF instead"
)
_FACTOR = (
    "a row of zeros marks a factor that is no conditional table, such as one with evidence multiplied in"
)

Shape = tuple[int, ...]
Fail = Callable[[int, str], InputError]  # from a place in the file and a cause


class _Table(NamedTuple):
    at: int
    parents: Sequence[str]
    values: Callable[[Shape], Floats]


class PlacedError(InputError):
    """A fault in a table at a place of its own, such as one row."""

    def __init__(self, at: int, cause: str) -> None:
        super().__init__(cause)
        self.at = at


class Draft:
    def __init__(self, fail: Fail) -> None:
        self.states: dict[str, Sequence[Any]] = {}
        self._fail = fail
        self._declared: dict[str, tuple[int, bool]] = {}
        self._tables: dict[str, _Table] = {}

    def declare(self, at: int, name: str, states: Sequence[Hashable], numbered: bool = False) -> None:
        if not name or name in self.states:
            raise self._fail(at, f"node {name!r} is declared twice" if name else "a node has no name")
        if not states:
            raise self._fail(at, f"node {name!r} has no states")
        self.states[name], self._declared[name] = states, (at, numbered)

    def define(self, at: int, name: str, parents: Sequence[str], values: Callable[[Shape], Floats]) -> None:
        """Once every node is declared, `values` gets the table's shape: the parents, then the node."""
        if name in self._tables:
            raise self._fail(at, f"node {name!r} has a second table")
        if len(parents) > MAX_PARENTS:
            raise self._fail(at, f"node {name!r} has over {MAX_PARENTS} parents, which is the limit")
        self._tables[name] = _Table(at, parents, values)

    def network(self) -> Network:
        shapes, network = self._shapes(), Network()
        try:
            order = parents_first({name: self._tables[name].parents for name in self.states})
        except CycleError as error:
            raise self._fail(self._tables[error.names[0]].at, str(error)) from None
        tables = {name: self._values(name, shapes[name]) for name in order}
        checked = _checked(tables, shapes)
        for name, table in tables.items():
            (at, parents, _), states = self._tables[name], self.states[name]
            states = [_number(str(state)) for state in states] if self._declared[name][1] else states
            if name in checked and len({*states}) == len(states) and len({*parents}) == len(parents):
                network.adopt_table(name, (*states,), (*parents,), *checked[name])
                continue
            try:  # which finds the fault
                network.add_table(name, states, parents, table := table.reshape(shapes[name]))
            except InputError as error:
                is_factor = not table.any(axis=-1).all()
                raise self._fail(at, str(error) + f"; {_FACTOR}; {PLAIN}" * is_factor) from None
        return network

    def _values(self, name: str, shape: Shape) -> Floats:
        at, _, values = self._tables[name]
        try:
            if (table := values(shape)).size != math.prod(shape):
                raise wrong_size(table.size, shape)
        except InputError as error:
            raise self._fail(getattr(error, "at", at), f"node {name!r}: {error}") from None
        return table

    def _shapes(self) -> dict[str, Shape]:
        shapes, entries = {}, 0
        for name, (at, parents, _) in self._tables.items():
            try:
                shapes[name] = tuple([len(self.states[other]) for other in (*parents, name)])
            except KeyError as error:
                (other,) = error.args
                raise self._fail(
                    at, f"no node {other!r} is declared; {suggest(other, self.states)}"
                ) from None
            if (entries := entries + math.prod(shapes[name])) > MAX_ENTRIES:
                raise self._fail(at, f"the tables have over {MAX_ENTRIES:,} entries, which is the limit")
        for name, (at, _) in self._declared.items():
            if name not in shapes:
                raise self._fail(at, f"node {name!r} has no table of probabilities")
        if not shapes:
            raise self._fail(0, "the file has no nodes")
        return shapes


def _checked(tables: dict[str, Floats], shapes: dict[str, Shape]) -> dict[str, tuple[Floats, Floats]]:
    """Probabilities and costs. Tables of one width go together, as NumPy's calls cost more than its work."""
    groups, found = dict[int, list[str]](), {}
    for name in tables:
        groups.setdefault(shapes[name][-1], []).append(name)
    for width, names in groups.items():
        joined = np.concatenate([tables[name] for name in names], axis=None)
        rows, bad = rescaled(joined.reshape(-1, width), TABLE_ROUNDING)
        at, costs = 0, barred(rows := rows.ravel())
        for name in names if bad is None else ():
            span = slice(at, at := at + tables[name].size)
            found[name] = rows[span].reshape(shapes[name]), costs[span].reshape(shapes[name])
    return found


def wrong_size(size: int, shape: Shape) -> InputError:
    needed = " x ".join(map(str, shape)) + f" = {math.prod(shape)}" * (len(shape) > 1)
    return InputError(f"its table has {size} entries, but needs {needed}")


def _number(state: str) -> Hashable:
    """Text stays text, as another tool may have renamed a state."""
    for kind in (int, float):
        try:
            return number if (number := kind(state)) == number else state
        except ValueError:
            pass
    return {"True": True, "False": False}.get(state, state)
