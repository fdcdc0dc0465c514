"""Trace arithmetic on long arrays of numbers as one row's formula, as in `b[0] * np.exp(-b[1] * x) + noise`.

A fit then takes no longer to trace for being long. All the rows are written out only on demand.
"""

import functools
import itertools
import operator
from typing import Any

import numpy as np

from uvar.distributions.gaussian import Gaussian
from uvar.models.maps import Relation
from uvar.models.templates import Stack
from uvar.sets.box import Box
from uvar.tape.arrays import Exprs, is_frozen, shape_of
from uvar.tape.conditions import fresh
from uvar.tape.expr import FUNCTIONS, Expr, lift
from uvar.tape.laws import Mechanism
from uvar.tape.relations import RelationTracer
from uvar.tape.tracing import Traced

_LONG = 12
# What these record does not depend on which operands are constants. That of a comparison does.
_PLAIN = """
    absolute add arccos arcsin arctan arctan2 cos cosh divide exp expm1 hypot log log10 log1p log2 maximum
    minimum multiply negative power reciprocal sin sinh sqrt square subtract tan tanh
"""
_PLAIN_NAMES = {*_PLAIN.split()}


class Columns:
    """Variables on a tracer's tape that stand for something else in each row.

    Their `sources` are arrays of numbers, or slots of formulas whose draws are made anew for each row.
    """

    def __init__(self, tracer: RelationTracer, sources: dict[int, Any]) -> None:
        self.tracer, self.sources = tracer, sources
        self._written: dict[int, list[int]] = {}  # so that a row's draw is one draw, wherever it is used

    def applied(self, name: str, inputs: tuple[Any, ...]) -> "Rowwise | None":
        """A universal function of one row, unless the operands need more than that."""
        if name not in _PLAIN_NAMES or len(shapes := {*map(shape_of, inputs)} - {()}) != 1:
            return None
        count, *more = shapes.pop()
        if more or count < _LONG or not all(self._takes(value, name) for value in inputs):
            return None
        return Rowwise(self, FUNCTIONS[name](*map(self._row, inputs)), count)

    def written(self, root: int, count: int) -> Exprs:
        """All the rows of a formula."""
        tape, found = self.tracer.tape, self._written
        for slot in tape.ancestors([root], found):
            op, args, data = tape.nodes[slot]
            if slot in found:
                continue
            if type(source := self.sources.get(slot)) is int:
                found[slot] = [self.tracer.independent(Expr(tape, source)).slot for _ in range(count)]
            elif source is not None:
                found[slot] = [lift(tape, number).slot for number in source.tolist()]
            elif any(arg in found for arg in args):
                rows = zip(*(found.get(arg) or [arg] * count for arg in args), strict=True)
                found[slot] = [tape.apply(op, *row, data=data) for row in rows]
        return np.array([Expr(tape, slot) for slot in found.get(root) or [root] * count], dtype=object)

    def _takes(self, value: Any, name: str) -> bool:
        if isinstance(value, Traced):
            if value.tracer is not self.tracer or value.shape:
                return value.tracer is self.tracer and value.row is not None
            # In any other operation, the rows would share its draws.
            return name in ("add", "subtract") or not self.tracer.has_drawn(value.items.item())
        if type(value) is np.ndarray:
            return (value.dtype == float or value.dtype.kind == "i") and bool(np.isfinite(value).all())
        if type(value) is Gaussian and value.shape:
            return value.sigmas is not None and bool(value.sigmas.all())
        if is_frozen(value):
            return hasattr(value, "kwds") and not any(map(shape_of, (*value.args, *value.kwds.values())))
        return type(value) in (int, float, np.float64, Gaussian, Box) and not shape_of(value)

    def _row(self, value: Any) -> Expr:
        if isinstance(value, Traced) and value.row is not None:
            return value.row
        if type(value) is Gaussian and value.shape:
            return self._row(value.mean) + self._row(value.sigmas) * self._row(Gaussian(0, 1))
        if shape_of(value):
            return self._standing_for(value.copy())
        scalar: Expr = self.tracer.exprs(value).item()
        return self._standing_for(scalar.slot) if self.tracer.has_drawn(scalar) else scalar

    def _standing_for(self, source: Any) -> Expr:
        self.sources[slot := fresh(tape := self.tracer.tape)] = source
        tape.partial[slot] = type(source) is int and tape.partial[source]  # so that times 0 keeps its domain
        return Expr(tape, slot)


class Rowwise(Traced):
    """A vector that is known by its `row` until its items are asked for, as they may then be changed."""

    component, ndim = None, 1

    def __init__(self, columns: Columns, row: Expr, count: int) -> None:
        self.tracer, self.columns, self.row = columns.tracer, columns, row
        self.shape, self.size = (count,), count

    @functools.cached_property
    def items(self) -> Exprs:  # type: ignore[override]
        assert self.row is not None
        row, self.row = self.row, None
        return self.columns.written(row.slot, self.size)

    def __len__(self) -> int:
        return self.size


class Stacked(Relation):
    """A map of `count` rows. It is traced in full only for what cannot use its `stack`."""

    angles = ()

    def __init__(self, value: Rowwise, parents: list[int]) -> None:
        assert value.row is not None
        tracer, self._row, self.count = value.columns.tracer, value.row.slot, value.size
        self._tracer, self._parents, given = tracer.on(tracer.tape), parents, value.columns.sources
        self._tracer.laws = tracer.laws
        self._sources = {slot: given[slot] for slot in tracer.tape.ancestors([self._row]) if slot in given}

    @functools.cached_property
    def stack(self) -> Stack | None:
        """The rows as one mechanism, unless a set in it has no law, or the rows differ in their draws."""
        tracer, noises = self._copy(), {k: own for k, own in self._sources.items() if type(own) is int}
        tape, columns = tracer.tape, [slot for slot in self._sources if slot not in noises]
        row = tape.substitute(
            self._row, {k: tracer.independent(Expr(tape, s)).slot for k, s in noises.items()}
        )
        general = Mechanism(tape, (row,), (*self._parents, *columns), tracer.laws)
        known = [self._sources[slot].astype(float) for slot in columns]
        if not known or not {*general.leaves()} <= {*general.laws, *general.arguments}:
            return None
        # A row whose noise is multiplied by zero is an equation, and has no density.
        draws, zeros = tape.variables([row]).values() & tracer.laws.keys(), np.equal(known, 0).T
        for pattern in np.unique(zeros[zeros.any(axis=1)], axis=0):
            blank = dict.fromkeys(itertools.compress(columns, pattern), tape.number(0))
            if not draws <= {*tape.ancestors([tape.substitute(row, blank)])}:
                return None
        return Stack(general, known)

    def _copy(self) -> RelationTracer:
        tracer = self._tracer.on(self._tracer.tape.copy())
        tracer.laws = self._tracer.laws.copy()
        return tracer

    @functools.cached_property
    def _whole(self) -> Relation:
        values = Columns(tracer := self._copy(), self._sources).written(self._row, self.count)
        return Relation.of(tracer, values.tolist(), self._parents, ())

    region, mechanism, traced, is_definite, proviso = (
        property(operator.attrgetter(f"_whole.{name}"))
        for name in ("region", "mechanism", "traced", "is_definite", "proviso")
    )
