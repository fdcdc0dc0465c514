"""A Bayesian uncertainty network: a directed acyclic graph with a map at each node."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Floats
from uvar.distributions.base import numbers, rescaled
from uvar.distributions.discrete import States, Table, checked_states
from uvar.errors import InputError, suggest
from uvar.models.definite import Definiteness
from uvar.models.maps import Map
from uvar.models.nodes import Builder, Node, argument_names, barred
from uvar.sets.values import Shape
from uvar.solvers.elimination import Factor
from uvar.tape.arrays import is_frozen

if TYPE_CHECKING:
    import networkx

Names = str | Iterable[str]
TABLE_ROUNDING = 1.001e-3


class Independence(NamedTuple):
    """The names in `node` are independent of the `others`, given those in `given`."""

    node: tuple[str, ...]
    others: tuple[str, ...]
    given: tuple[str, ...]

    def __str__(self) -> str:
        node, others, given = map(", ".join, self)
        return f"{node} is independent of {others}" + (f" given {given}" if given else "")


class Network:
    """Nodes are traced as they are added, so a network holds no closures and can be pickled."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}  # parents first; a joint node is here under each of its names
        self._builder = Builder()
        self.shapes, self.states = self._builder.shapes, self._builder.states
        self.is_never_empty = Definiteness(self.nodes, self.shapes)

    def add(self, name: Names | Mapping[str, int | Shape], value: Any, parents: Names | None = None) -> None:
        """Add a set or a distribution, or a function from the parents, which its arguments name, to one.

        Several names share one joint value, a number each. A dict gives each name's size.
        """
        sizes = {name: None} if type(name) is str and name else _sizes(name)
        try:
            function, listed = (
                _rows_of(value, sizes, parents) if type(value) is Table else _function(value, parents)
            )
            self._check(sizes, listed)
            node = self._builder.node(sizes, function, listed)
        except InputError as error:
            raise InputError(f"node {', '.join(map(repr, sizes))}: {error}") from error.__cause__
        for own in sizes:
            self.nodes[own] = node

    def add_table(self, name: str, states: Iterable[Any], parents: Names, array: ArrayLike) -> None:
        """Add a finite node from its probabilities, with an axis for each parent and then one for itself.

        Each row must add up to 1 within 1e-3, as three decimals do, and is rescaled.
        """
        try:
            own, listed = checked_states(states), _function(None, parents)[1]
            self._check([name] if type(name) is str and name else _sizes([name]), listed)
            for parent in listed:
                if parent not in self.states:
                    raise InputError(f"a table needs finite parents, but {parent!r} is continuous")
            is_plain = type(array) is np.ndarray and array.dtype == float
            rows = np.array(array) if is_plain else numbers(array, "a table")
            shape = (*[len(self.states[parent]) for parent in listed], len(own))
            if rows.shape != shape:
                raise InputError(f"expected a table of shape {shape}, but got one of shape {rows.shape}")
            rows, bad = rescaled(rows, TABLE_ROUNDING)
            if bad is not None:
                raise InputError(
                    "probabilities must add up to 1, each finite and none negative, but got "
                    f"{rows[bad].tolist()!s:.200}" + self._builder.case(listed, bad)
                )
        except InputError as error:
            raise InputError(f"node {name!r}: {error}") from None
        self.adopt_table(name, own, listed, rows, barred(rows))

    def adopt_table(
        self, name: str, states: States, parents: tuple[str, ...], rows: Floats, costs: Floats
    ) -> None:
        """Add a finite node that is checked already, as a file's are, all at once."""
        self.nodes[name] = self._builder.tabled(name, states, parents, rows, costs)

    def adopt(self, shapes: Mapping[str, Shape], parents: tuple[str, ...], case: Map) -> None:
        """Add a node of numbers whose map is traced already."""
        names = (*shapes,)
        self.nodes.update(dict.fromkeys(names, Node(names, parents, names, parents, {(): case})))
        self.shapes.update(shapes)

    def _check(self, names: Iterable[str], parents: tuple[str, ...]) -> None:
        for own in names:
            if own in self.nodes:
                raise InputError(f"the network already has a node {own!r}")
        for parent in parents:
            if parent not in self.nodes:
                raise InputError(
                    f"there is no parent {parent!r} yet; {suggest(parent, self.nodes)}. "
                    "Add parents first, and give an argument that is a constant a default"
                )

    @property
    def is_random(self) -> bool:
        """Does any node have a distribution?"""
        return self._builder.is_random

    @is_random.setter
    def is_random(self, value: bool) -> None:
        self._builder.is_random = value

    @staticmethod
    def chances(node: Node) -> Factor:
        """The probabilities of a node that is only a table. The states in a set are equally likely."""
        if node.chances is not None:
            return node.chances
        assert node.table is not None
        possible, own = node.table.table == 0, tuple(range(-len(node.names), 0))
        return Factor(node.table.scope, possible / possible.sum(axis=own, keepdims=True))

    def __len__(self) -> int:
        return len(self.nodes)

    def __contains__(self, name: object) -> bool:
        return name in self.nodes

    def __repr__(self) -> str:
        nodes = self.listed()
        lines = [f"Network of {len(nodes)} node{'s' * (len(nodes) != 1)}"]
        for node in nodes[:20]:
            own = ", ".join(f"{name} ({self.describe(name)})" for name in node.names)
            lines.append(f"  {own}" + (f" <- {', '.join(node.parents)}" if node.parents else ""))
        return "\n".join(lines + ["  ..."] * (len(nodes) > 20))

    def describe(self, name: str) -> str:
        """The kind of value that a name takes, in a few words."""
        if name in self.states:
            return " | ".join(map(str, self.states[name][:5])) + " | ..." * (len(self.states[name]) > 5)
        return " x ".join(map(str, self.shapes[name])) + " numbers" if self.shapes[name] else "a number"

    def listed(self) -> list[Node]:
        """Each node once, parents first."""
        return [*dict.fromkeys(self.nodes.values())]

    def named(self, names: Names) -> tuple[str, ...]:
        """One name or several, as a tuple. They must all be in the network."""
        for name in (listed := _listed(names)):
            if not isinstance(name, str) or name not in self.nodes:
                raise InputError(f"the network has no node {name!r}; {suggest(str(name), self.nodes)}")
        return listed

    def ancestors(self, names: Names) -> list[Node]:
        """The nodes of these names and of all their ancestors, parents first."""
        seen, stack = set(), [*self.named(names)]
        while stack:
            if (node := self.nodes[stack.pop()]) not in seen:
                seen.add(node)
                stack += node.parents
        return [node for node in self.listed() if node in seen]

    def is_definite(self, names: Names | None = None) -> bool:
        """Is it proved that no map is ever empty, of all nodes or of these and their ancestors?"""
        return all(map(self.is_never_empty, self.ancestors(self.nodes if names is None else names)))

    def to_networkx(self) -> "networkx.DiGraph":
        """The names, with an edge from each parent. A finite one has its `states` as an attribute."""
        import networkx

        graph = networkx.DiGraph()
        graph.add_nodes_from((n, {"states": self.states[n]} if n in self.states else {}) for n in self.nodes)
        graph.add_edges_from((parent, name) for name, node in self.nodes.items() for parent in node.parents)
        return graph

    graph = to_networkx

    def d_separated(self, a: Names, b: Names, given: Names | None = ()) -> bool:
        """Does `given` block every path between `a` and `b`? A joint node's names are never separated."""
        import networkx

        groups = [set(self.named(names)) for names in (a, b, () if given is None else given)]
        if shared := (groups[0] & groups[1]) | (groups[2] & (groups[0] | groups[1])):
            raise InputError(
                f"d_separated needs three groups with no node in common, but {min(shared)!r} is in two"
            )
        graph = self.to_networkx()
        graph.add_edges_from((n.names, name) for name, n in self.nodes.items() if len(n.names) > 1)
        return bool(networkx.is_d_separator(graph, *groups))

    def local_independences(self) -> list[Independence]:
        """Each node is independent of the nodes that do not descend from it, given its parents."""
        found = []
        for node in (nodes := self.listed()):
            below = set(node.names)
            for other in nodes:
                below.update(other.names if below.intersection(other.parents) else ())
            if others := tuple(name for name in self.nodes if name not in below and name not in node.parents):
                found.append(Independence(node.names, others, node.parents))
        return found


def angles_of(network: Network, name: str) -> list[int]:
    """The places of a continuous name's items that count modulo 2 pi."""
    node = network.nodes[name]
    sizes = [math.prod(network.shapes[own]) for own in node.values]
    start, size = sum(sizes[: node.values.index(name)]), math.prod(network.shapes[name])
    return sorted(
        {k - start for case in node.cases.values() if case for k in case.angles if 0 <= k - start < size}
    )


def _listed(names: Any) -> tuple[Any, ...]:
    return (names,) if isinstance(names, str) or not hasattr(names, "__iter__") else tuple(names)


def _sizes(names: Any) -> dict[str, Shape | None]:
    listed = [*names] if isinstance(names, Mapping | Sequence) and not isinstance(names, str) else [names]
    if not listed or not all(isinstance(name, str) and name for name in listed):
        raise InputError(f"a node's name is a string, or several for a joint set, but got {names!r}")
    if len(set(listed)) < len(listed):
        raise InputError(f"node {names!r}: a name is repeated")
    if not isinstance(names, Mapping):
        return dict.fromkeys(listed)
    shapes = {name: tuple(size) if isinstance(size, Sequence) else (size,) for name, size in names.items()}
    if not all(isinstance(n, int | np.integer) and n > 0 for shape in shapes.values() for n in shape):
        raise InputError(f"node {names!r}: a size is a positive whole number, or () for a scalar")
    return {name: (*map(int, shape),) for name, shape in shapes.items()}


def _rows_of(
    table: Table, names: Iterable[str], parents: Names | None
) -> tuple[Callable[..., Any], tuple[str, ...]]:
    """A table as a function. Its axes are matched by name, and their states by label."""
    own, listed = [name for name in table.axes if name not in table.parents], [*names]
    if {*own} != {*listed} or (parents is not None and {*_listed(parents)} != {*table.parents}):
        raise InputError(f"its names and parents must be those of its table, which is a {table!r:.200}")
    ordered = table.ordered([*table.parents, *listed])
    return (lambda *states: ordered.given(dict(zip(table.parents, states, strict=True)))), table.parents


def _function(value: Any, parents: Names | None) -> tuple[Callable[..., Any], tuple[str, ...]]:
    """A function that takes its parents by position, and their names."""
    if parents is not None:
        listed = (*map(str, _listed(parents)),)
        if len(listed) > 1 and len(set(listed)) < len(listed):
            raise InputError("a parent is listed twice")
        return (value if callable(value) else lambda *_: value), listed
    if type(value) is not FunctionType and (not callable(value) or is_frozen(value)):
        return (lambda: value), ()
    names, count = argument_names(value)
    if count == len(names):
        return value, names
    return (lambda *args: value(*args[:count], **dict(zip(names[count:], args[count:], strict=True)))), names
