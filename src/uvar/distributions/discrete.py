"""Distributions over finitely many states: of one variable, and of several by name."""

import functools
import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Floats
from uvar.distributions.base import numbers, rescaled
from uvar.distributions.weighted import Weighted
from uvar.errors import InputError, suggest
from uvar.sets.base import is_traced
from uvar.sets.values import Shape
from uvar.tape import draws
from uvar.tape.arrays import Exprs
from uvar.tape.tracing import Traced, Tracer

States = tuple[Hashable, ...]


class Categorical(Weighted):
    """A probability for each state: a label, a number, or a tuple of those.

    Inside a model's function, the probabilities may depend on the function's arguments.
    """

    states: States

    def __new__(cls, probabilities: Mapping[Any, Any]) -> "Categorical":
        if not isinstance(probabilities, Mapping) or not probabilities:
            raise InputError(f"Categorical needs a dict from state to probability, but got {probabilities!r}")
        states, given = checked_states(probabilities), [*probabilities.values()]
        if (tracer := Tracer.active()) and is_traced(given):
            return cast(Categorical, Traced(tracer, tracer.choice(states, tracer.exprs(given).ravel())))
        weights, bad = rescaled(numbers(given, "probabilities"))
        if bad is not None or weights.ndim > 1:
            raise InputError(
                f"probabilities must add up to 1, with none negative, but got {weights.tolist()}"
            )
        return Categorical.of(states, weights)

    @staticmethod
    def of(states: States, weights: Floats) -> "Categorical":
        """From states and their probabilities, which are taken as they are."""
        self = object.__new__(Categorical)
        self.states, self.weights = states, weights
        return self

    @property
    def probabilities(self) -> dict[Any, float]:
        return dict(zip(self.states, self.weights.tolist(), strict=True))

    @property
    def mode(self) -> Any:
        """The most probable state, or the first of several."""
        return self.states[self.weights.argmax()]

    @functools.cached_property
    def shape(self) -> Shape:  # type: ignore[override]
        sizes = {(len(state),) if isinstance(state, tuple) else () for state in self.states}
        return sizes.pop() if len(sizes) == 1 else ()

    @functools.cached_property
    def points(self) -> Floats:  # type: ignore[override]
        return numbers(self.states, "for this, the states")

    def __getitem__(self, state: Hashable) -> float:
        return float(self.weights[place_of(state, self.states)])

    __iter__ = None

    def __repr__(self) -> str:
        shown = [f"{state!r}: {p:.6g}" for state, p in zip(self.states[:12], self.weights, strict=False)]
        return f"{type(self).__name__}({{{', '.join(shown)}{', ...' * (len(self.states) > 12)}}})"

    def marginal(self, axes: Any) -> "Categorical":
        """The distribution of some places in the states' tuples. A single number gives plain states."""
        chosen, rows = self._axes(axes), self._rows()
        states = (tuple(row[k] for k in chosen) if np.iterable(axes) else row[chosen[0]] for row in rows)
        return merged(states, self.weights).approximate(self.kind != "exact")

    def given(self, values: Mapping[Any, Any]) -> "Categorical":
        """The distribution of the other places, where each of these has its value."""
        known, rest = self._split(values)
        weights = self.weights * [[row[k] for k in known] == [*values.values()] for row in self._rows()]
        if not weights.any():
            raise InputError(f"{values} has no probability")
        whole = Categorical.of(self.states, weights / weights.sum()).approximate(self.kind != "exact")
        return whole.marginal(rest if rest[1:] else rest[0])

    def drawn(self, tracer: Tracer) -> Exprs:
        kept = self.weights > 0
        if not self.shape:
            return np.array(tracer.choice((*itertools.compress(self.states, kept),), self.weights[kept]))
        return draws.listed(tracer, self.points[kept], self.weights[kept], is_choice=True)

    def _rows(self) -> list[Any]:
        return [state if self.shape else (state,) for state in self.states]

    def _values(self) -> Sequence[Any]:
        return self.states

    def _sample(self, n: int, rng: np.random.Generator) -> Any:
        return as_array(self.states)[rng.choice(len(self.weights), n, p=self.weights)]

    def _operate(self, ufunc: np.ufunc, inputs: tuple[Any, ...]) -> "Categorical":
        options = [x._values() if isinstance(x, Categorical) else [x] for x in inputs]
        weights = functools.reduce(np.outer, [x.weights for x in inputs if isinstance(x, Categorical)])
        results = (np.asarray(ufunc(*args)).tolist() for args in itertools.product(*options))
        return merged((tuple(x) if isinstance(x, list) else x for x in results), weights.ravel())


class Table(Categorical):
    """Probabilities with one axis for each name in `states`, which also lists that name's states.

    It is their joint distribution, or with `parents` that of the other names given those.
    """

    array: Floats
    axes: dict[str, States]
    parents: tuple[str, ...] = ()

    def __new__(cls, array: ArrayLike, states: Mapping[str, Iterable[Any]], parents: Any = ()) -> "Table":
        if not isinstance(states, Mapping) or not states:
            raise InputError(f"a Table needs a dict from each name to its states, but got {states!r}")
        table = Table.of({n: checked_states(own) for n, own in states.items()}, numbers(array, "a table"))
        if table.array.shape != (shape := tuple(map(len, table.axes.values()))):
            raise InputError(
                f"these states need a table of shape {shape}, but got one of {table.array.shape}"
            )
        given = table._named(parents)
        if len(given) == len(shape):
            raise InputError("a table needs a name that is not a parent")
        table = table.ordered([*given, *(name for name in table.axes if name not in given)])
        rows, bad = rescaled(table.array.reshape(*table.array.shape[: len(given)], -1))
        if bad is not None:
            case = ", ".join(f"{n} = {table.axes[n][k]!r}" for n, k in zip(given, bad, strict=True))
            raise InputError(
                f"probabilities must add up to 1, with none negative, but add up to {rows[bad].sum():.9g}"
                + (f" where {case}" if case else "; for a conditional table, name its parents")
            )
        table.array, table.parents = rows.reshape(table.array.shape), (*given,)
        return table

    @staticmethod
    def of(axes: dict[str, States], array: Floats) -> "Table":  # type: ignore[override]
        """A joint distribution from states and probabilities, which are taken as they are."""
        self = object.__new__(Table)
        self.axes, self.array = axes, array
        return self

    @functools.cached_property
    def states(self) -> States:  # type: ignore[override]
        own = [*self.axes.values()]
        return (*itertools.product(*own),) if own[1:] else own[0]

    @property
    def weights(self) -> Floats:  # type: ignore[override]
        if self.parents:
            raise InputError(f"the table is conditional; first give {', '.join(self.parents)} with given()")
        return self.array.ravel()

    def __repr__(self) -> str:
        names = ", ".join(name for name in self.axes if name not in self.parents)
        if self.parents:
            return f"Table of {names} given {', '.join(self.parents)}"
        return super().__repr__().replace("(", f"({names}: ", 1)

    def marginal(self, *names: Any) -> Categorical:
        """The distribution of some names: a `Categorical` for one, or else a `Table`."""
        kept = [name for group in names for name in self._named(group)]
        if not kept or len({*kept}) < len(kept):
            raise InputError(f"expected one name or more, each once, but got {kept}")
        others = tuple(k for k, name in enumerate(self.axes) if name not in kept)
        array = self.weights.reshape(self.array.shape).sum(axis=others)
        table = Table.of({n: own for n, own in self.axes.items() if n in kept}, array).ordered(kept)
        found = table if kept[1:] else Categorical.of(table.states, table.array)
        return found.approximate(self.kind != "exact")

    def given(self, values: Mapping[str, Any]) -> Categorical:
        """The distribution of the other names, where each of these has its state."""
        if not isinstance(values, Mapping) or {*self.axes} <= {*values}:
            raise InputError(f"given needs a dict of states for some names, and not all, but got {values!r}")
        if missing := [name for name in self.parents if name not in self._named(values)]:
            raise InputError(f"the table is conditional, so {missing[0]!r} needs a state too")
        places = {name: place_of(values[name], self.axes[name]) for name in self._named(values)}
        array = self.array[tuple(places.get(name, slice(None)) for name in self.axes)]
        if not array.any():
            raise InputError(f"{values} has no probability")
        rest = {name: own for name, own in self.axes.items() if name not in places}
        return Table.of(rest, array / array.sum()).approximate(self.kind != "exact").marginal([*rest])

    def conditional(self, parents: str | Iterable[str]) -> "Table":
        """The other names given these. Where their states cannot occur, the row is uniform."""
        given, joint = self._named(parents), self.weights.reshape(self.array.shape)
        others = tuple(k for k, name in enumerate(self.axes) if name not in given)
        filled = joint + (joint.sum(axis=others, keepdims=True) == 0)
        table = Table(filled / filled.sum(axis=others, keepdims=True), self.axes, given)
        return table.approximate(self.kind != "exact")

    def _named(self, names: Any) -> list[str]:
        for name in (listed := [*names] if np.iterable(names) and not isinstance(names, str) else [names]):
            if name not in self.axes:
                raise InputError(f"the table has no name {name!r}; {suggest(str(name), map(str, self.axes))}")
        return [*dict.fromkeys(listed)]

    def ordered(self, names: Sequence[str]) -> "Table":
        """The same numbers, with the axes in another order."""
        array = self.array.transpose([[*self.axes].index(name) for name in names])
        return Table.of({name: self.axes[name] for name in names}, array)


def checked_states(given: Iterable[Any]) -> States:
    if type(given) is list and {*map(type, given)} == {str} and len({*given}) == len(given):
        return (*given,)  # as in a file, which may have thousands
    if isinstance(given, str) or not np.iterable(given):
        raise InputError(f"expected a list of states, but got {given!r}")
    states = tuple(state.item() if isinstance(state, np.generic) else state for state in given)
    if not states or not all(isinstance(s, Hashable) and s == s for s in states):
        raise InputError(f"expected one state or more, each a label, number or tuple, but got {states!r:.80}")
    if len({*states}) < len(states):
        raise InputError(f"the state {next(s for s in states if states.count(s) > 1)!r} is listed twice")
    return states


def place_of(state: Any, states: States) -> int:
    state = tuple(state.tolist()) if isinstance(state, np.ndarray) and state.ndim else state
    if state not in states:
        raise InputError(f"{state!r} is not one of the states; {suggest(str(state), [*map(str, states)])}")
    return states.index(state)


def merged(states: Iterable[Hashable], weights: Floats) -> Categorical:
    """A distribution from states that may repeat."""
    places: dict[Hashable, int] = {}
    totals = np.bincount([places.setdefault(state, len(places)) for state in states], weights)
    return Categorical.of((*places,), totals / math.fsum(totals))


def as_array(states: States) -> Any:
    """States to index. NumPy would turn numbers into text where they are mixed with labels."""
    items = [item for state in states for item in (state if isinstance(state, tuple) else (state,))]
    is_even = len({len(state) if isinstance(state, tuple) else None for state in states}) == 1
    is_plain = is_even and all(isinstance(item, int | float) for item in items)
    return np.array(states) if is_plain else np.fromiter(states, dtype=object)
