"""What the names in a model's formulas and functions mean."""

import graphlib
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from uvar.errors import InputError
from uvar.models.entries import Entry
from uvar.sets.box import Box
from uvar.tape.arrays import Exprs, shape_of
from uvar.tape.expr import PI, Expr, lift
from uvar.tape.formulas import Formula
from uvar.tape.graph import Tape, Variable
from uvar.tape.ranges import ANY, between, range_of
from uvar.tape.terms import Terms
from uvar.tape.tracing import Traced, Tracer, is_random

# The names that some formulas use, each with the place of its first use.
Uses = dict[str, str]


class Scope:
    """A name that the model does not declare is taken for a column of the log, to be checked later."""

    def __init__(self, tape: Tape, inputs: Collection[str]) -> None:
        self.tape, self.tracer = tape, Tracer(tape)
        self.kinds = {"pi": "a built-in constant", "dt": "the time step"}
        self.values: dict[str, Exprs] = {"pi": np.array(lift(tape, PI))}
        self._uses: dict[str, Uses] = {}  # of each defined name
        self.inputs, self.maps = inputs, dict[str, Any]()
        self.vector: str | None = None  # the state's name, if it is one vector

    def declare(self, name: str, kind: str, entry: Entry, value: Any = None) -> None:
        if name in self.kinds:
            raise entry.fail(f"{name!r} is {self.kinds[name]}, so it cannot also be {kind}")
        self.kinds[name] = kind
        if value is not None:
            self.values[name] = np.asarray(value, dtype=object)

    def define(self, entries: Entry) -> None:
        """Record named formulas, which may use one another in any order."""
        formulas = {}
        for name, entry in entries.names():
            self.declare(name, "a defined formula", entry)
            formulas[name] = entry
        needs = {name: sorted(self._names(entry) & formulas.keys()) for name, entry in formulas.items()}
        try:
            order = [*graphlib.TopologicalSorter(needs).static_order()]
        except graphlib.CycleError as error:
            cycle = error.args[1]
            raise formulas[cycle[0]].fail("the definitions form a circle: " + " -> ".join(cycle)) from None
        for name in order:
            self._uses[name] = {}
            self.values[name] = self.exprs(formulas[name], self._uses[name])

    def exprs(self, entry: Entry, uses: Uses, size: int = 1) -> Exprs:
        """Record a formula's text, a function, a number or something that a function returned.

        A scalar set stands for `size` independent values.
        """
        value = self.call(entry, uses) if callable(entry.value) else entry.value
        try:
            if isinstance(value, str):
                walls = {name: polygon.walls for name, polygon in self.maps.items()}
                return np.array(
                    Formula(value).record(self.tape, lambda n: self._scalar(n, entry, uses), walls)
                )
            spread = size > 1 and (hasattr(value, "shape") or is_random(value)) and not shape_of(value)
            return self.tracer.exprs(value, (size,) if spread else ())
        except ValueError as error:
            raise entry.fail(str(error)) from None

    def range_of(self, drawn: Exprs) -> Box:
        """A box that holds formulas of inline noises."""
        slots, terms = [value.slot for value in drawn.ravel()], Terms(self.tape)
        if joint := self.tracer.joints.get((*slots,)):
            return Box(*(np.resize(end, drawn.shape) for end in (joint.lo, joint.hi)))
        limits = {
            slot: between(*self.tracer.noises[v.name]) for v, slot in self.tape.variables(slots).items()
        }
        ranges = [range_of(terms, slot, limits) or ANY for slot in slots]
        return Box(*np.reshape([[r.lo for r in ranges], [r.hi for r in ranges]], (2, *drawn.shape)))

    def call(self, entry: Entry, uses: Uses) -> Any:
        """Trace a function. Its arguments' names say what it gets."""
        args, named = [], {}
        for parameter, name in zip(parameters(entry), self._meanings(entry), strict=True):
            value = self._argument(name, entry, uses)
            if parameter.kind == parameter.POSITIONAL_ONLY:
                args.append(value)
            else:
                named[parameter.name] = value
        try:
            return self.tracer.call(entry.value, *args, **named)
        except InputError as error:
            raise entry.fail(str(error)) from error.__cause__

    def _meanings(self, entry: Entry) -> list[str]:
        """A state that is one vector is the first argument, unless the names say otherwise."""
        names = [parameter.name for parameter in parameters(entry)]
        if self.vector and names and self.vector not in names and names[0] not in self.kinds:
            names[0] = self.vector
        return names

    def _names(self, entry: Entry) -> set[str]:
        try:
            if isinstance(entry.value, str):
                return Formula(entry.value).names()
        except InputError as error:
            raise entry.fail(str(error)) from None
        return {p.name for p in parameters(entry)} if callable(entry.value) else set()

    def _look_up(self, name: str, entry: Entry, uses: Uses) -> Exprs:
        uses.setdefault(name, entry.place)
        for inner, place in self._uses.get(name, {}).items():
            uses.setdefault(inner, place)
        if name in self.values:
            return self.values[name]
        return np.array(Expr(self.tape, self.tape.variable(Variable("known", name))))

    def _scalar(self, name: str, entry: Entry, uses: Uses) -> Expr:
        if self.kinds.get(name) == "a table":
            raise InputError(f"{name!r} is a table; name one of its columns, as in {name}.x")
        if name in self.maps:
            raise InputError(f"{name!r} is a map; use it as in ray({name}, x, y, angle)")
        value = self._look_up(name, entry, uses)
        if value.ndim:
            raise InputError(f"{name!r} is a vector, which only a function can take")
        scalar: Expr = value.item()
        return scalar

    def _argument(self, name: str, entry: Entry, uses: Uses) -> Any:
        def column(full: str) -> Traced:
            part = None if full in self.kinds else lambda k: self._scalar(f"{full}[{k}]", entry, uses)
            return Traced(self.tracer, self._look_up(full, entry, uses).copy(), part)

        if self.kinds.get(name) == "a table" or (name in self.inputs and name not in self.kinds):
            return _Columns(name, column)
        return self.maps[name] if name in self.maps else column(name)


class _Columns(Traced):
    """A table or file as a function's argument: `landmarks.x` or `landmarks["x"]` is a column.

    Used as a number or a vector, it is the column of its own name, as an array in a log is.
    """

    def __init__(self, owner: str, column: Callable[[str], Traced]) -> None:
        own = column(owner)
        super().__init__(own.tracer, own.items, own.component)
        self._named: Callable[[str], Traced] = lambda name: column(f"{owner}.{name}")

    def __getattr__(self, name: str) -> Any:
        is_column = not name.startswith("_") and name not in ("shape", "ndim", "noise_bounds")
        return self._named(name) if is_column else super().__getattr__(name)

    def __getitem__(self, index: Any) -> Traced:
        return self._named(index) if isinstance(index, str) else super().__getitem__(index)


def parameters(entry: Entry) -> list[inspect.Parameter]:
    """A function's arguments, less those with a default, which are constants."""
    try:
        listed: Mapping[str, inspect.Parameter] = inspect.signature(entry.value).parameters
    except (TypeError, ValueError):
        raise entry.fail("cannot see this function's arguments; wrap it in a lambda") from None
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return [p for p in listed.values() if p.default is p.empty and p.kind not in variadic]
