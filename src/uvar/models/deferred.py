"""Trace a linear function as whole matrices, and anything else as usual.

Recording each scalar operation takes far longer than solving a linear network does. So a stand-in first
only notes `M @ parent + ... + constant + Box`, where nothing has to be rounded. At the first operation of any
other kind, all that was noted is replayed on the tape. The user's function runs once either way.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from uvar.models.maps import Shape, Term
from uvar.sets.box import Box
from uvar.sets.finite import Finite
from uvar.tape.expr import Expr
from uvar.tape.graph import Tape
from uvar.tape.relations import RelationTracer
from uvar.tape.tracing import Exprs, Traced


class NodeTracer(RelationTracer):
    def __init__(self) -> None:
        super().__init__(Tape())
        self.noted: list[Deferred] | None = []  # None once replayed
        self.options: dict[int, tuple[Any, ...]] = {}  # by slot, the values of each draw from a finite set
        self.labels: set[int] = set()  # the slots among those that are not numbers

    def exprs(self, value: Any, shape: tuple[int, ...] = ()) -> Exprs:
        return super().exprs(Finite([value]) if isinstance(value, str) else value, shape)

    def draw(self, values: Any, shape: tuple[int, ...]) -> Exprs:
        if not isinstance(values, Finite) or values.shape or shape or not len(values):
            return super().draw(values, shape)
        point = self.variables(()).items if values.labelled else super().draw(values, ())
        self.options[point.item().slot] = tuple(values)
        self.labels |= {point.item().slot} if values.labelled else set()
        return point

    def replay(self) -> None:
        noted, self.noted = self.noted or [], None
        for value in noted:
            function, *args = value.recipe
            value.items = function(*args).items
            value.slots = value.items.ravel().tolist()


class Deferred(Traced):
    component = None
    tracer: NodeTracer
    slots: list[Expr]  # once replayed: the items, before the function could assign to any

    def __init__(
        self,
        tracer: NodeTracer,
        shape: Shape,
        terms: tuple[Term, ...],
        offset: Any,
        noise: Box | None,
        *recipe: Any,
    ) -> None:
        self.tracer, self.shape, self.recipe = tracer, shape, recipe
        self.terms, self.offset, self.noise = terms, offset, noise
        tracer.noted.append(self)  # type: ignore[union-attr]

    @staticmethod
    def parent(tracer: NodeTracer, place: int, shape: Shape) -> "Deferred":
        return Deferred(tracer, shape, ((place, None),), None, None, tracer.variables, shape)

    def __getattr__(self, name: str) -> Any:
        if name != "items":
            return super().__getattr__(name)
        self.tracer.replay()
        return self.__dict__["items"]

    def __add__(self, other: Any) -> Any:
        tracer, shape, terms = self.tracer, self.shape, self.terms
        if tracer.noted is None:
            pass
        elif type(other) is Box:
            if self.noise is None and other.shape in ((), shape) and is_plain(other):
                return Deferred(tracer, shape, terms, self.offset, other, np.add, self, other)
        elif type(other) is Deferred:
            is_new = not {k for k, _ in terms} & {k for k, _ in other.terms}
            if is_new and other.shape == shape and other.offset is None and other.noise is None:
                return Deferred(
                    tracer, shape, terms + other.terms, self.offset, self.noise, np.add, self, other
                )
        elif self.offset is None and (plain := _plain(other)) is not None and plain.shape in ((), shape):
            return Deferred(tracer, shape, terms, plain, self.noise, np.add, self, plain)
        return super().__array_ufunc__(np.add, "__call__", self, other)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return np.subtract(self, other) if (plain := _plain(other)) is None else self + -plain

    def __getitem__(self, index: Any) -> Traced:
        if type(index) not in (int, slice) or not self._is_parent() or len(self.shape) != 1:
            return super().__getitem__(index)
        rows = np.arange(self.shape[0])[index]
        return self._times(1.0 * (rows[..., None] == np.arange(self.shape[0])), operator.getitem, self, index)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and len(inputs) == 2:
            other = inputs[0] if inputs[1] is self else inputs[1]
            if ufunc is np.add:
                return self + other
            if self._is_parent() and len(self.shape) == 1 and (plain := _plain(other)) is not None:
                if (
                    ufunc is np.matmul
                    and inputs[1] is self
                    and plain.ndim < 3
                    and plain.shape[-1:] == self.shape
                ):
                    return self._times(plain, np.matmul, plain, self)
            elif self._is_parent() and not self.shape and (plain := _plain(other)) is not None:
                if ufunc is np.multiply and not plain.ndim:
                    return self._times(plain, np.multiply, plain, self)
        return super().__array_ufunc__(ufunc, method, *inputs, **options)

    def _is_parent(self) -> bool:
        is_bare = self.offset is None and self.noise is None and len(self.terms) == 1
        return is_bare and self.terms[0][1] is None and self.tracer.noted is not None

    def _times(self, matrix: Any, function: Callable[..., Any], *args: Any) -> "Deferred":
        return Deferred(
            self.tracer, matrix.shape[:-1], ((self.terms[0][0], matrix),), None, None, function, *args
        )


def _plain(value: Any) -> Any:
    """A copy as doubles, if the value is finite numbers that doubles hold as they are."""
    if type(value) is np.ndarray:
        is_plain = value.dtype == np.float64 or (value.dtype.kind == "i" and np.all(np.abs(value) < 2**53))
    else:
        is_plain = isinstance(value, float) or (type(value) is int and abs(value) < 2**53)
    return (
        copy if is_plain and (copy := np.array(value, dtype=float)).size and np.isfinite(copy).all() else None
    )


def is_plain(box: Box) -> bool:
    """Are its limits doubles as the user gave them, and not computed or of another type?"""
    lo, hi = box._limits
    if type(lo) is np.ndarray:
        return "_ends" not in vars(box) and not box._void and lo.dtype == hi.dtype == np.float64
    return "_ends" not in vars(box)
