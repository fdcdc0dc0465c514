"""Trace a linear function as whole matrices, and anything else as usual.

Recording each scalar operation takes far longer than solving a linear network does. So a stand-in first
only notes `M @ parent + ... + constant + Box`, or `+ Gaussian`, where nothing has to be rounded. At the first
operation of any other kind, all that was noted is replayed on the tape. The function runs once either way.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from uvar.distributions.gaussian import Gaussian
from uvar.errors import InputError
from uvar.models.maps import Noisy, Shift, Term
from uvar.models.rowwise import Columns
from uvar.sets.box import Box
from uvar.sets.finite import Finite
from uvar.sets.geometries import as_set
from uvar.sets.values import Shape
from uvar.tape.arrays import Exprs
from uvar.tape.expr import Expr
from uvar.tape.graph import Tape
from uvar.tape.laws import Law
from uvar.tape.relations import RelationTracer
from uvar.tape.tracing import Traced

_DOUBLE = np.dtype(float)
_MAX_EYE = 64  # items; picking or scaling a longer vector is not worth a dense matrix


def _replayed() -> Any:
    """An attribute that only a replay sets. A `__getattr__` would slow down all the others."""

    def value(tracer: "NodeTracer") -> Any:
        tracer.replay()
        return vars(tracer)[str(attribute.attrname)]

    attribute = functools.cached_property(value)
    return attribute


class NodeTracer(RelationTracer):
    """`arguments` are the stand-ins for the continuous parents."""

    tape: Tape = _replayed()
    exact: bool = _replayed()
    has_draws: bool = _replayed()
    laws: dict[int, Law] = _replayed()
    is_random = False
    _draws = _replayed()
    options: dict[int, tuple[Any, ...]] = _replayed()  # by slot, the values of each draw from a finite set
    labels: set[int] = _replayed()  # the slots among those that are not numbers
    parents: list[int] = _replayed()  # the slots of the arguments' items

    def __init__(self, shapes: tuple[Shape, ...]) -> None:
        self.shapes = shapes
        self.noted: list[Deferred] | None = []  # None once replayed
        for shape in shapes:
            Deferred(self, shape, _alone(len(self.noted)), None, None, ())
        self.arguments = self.noted.copy()

    def replay(self) -> None:
        if (noted := self.noted) is None:
            return
        self.noted, self.options, self.labels, self.parents = None, {}, set(), []
        super().__init__(Tape())
        for value in noted:
            if value.recipe:
                value.items = value.recipe[0](*value.recipe[1:]).items
            else:
                value.items = self.variables(value.shape).items
                self.parents += [item.slot for item in value.items.ravel()]

    def shift(self, result: Any) -> Shift | Noisy | None:
        """The function's result, if it was only noted."""
        if self.noted is None:
            return None
        if type(result) is Deferred and result.tracer is self:
            self.noted.clear()  # which spares the garbage collector some cycles
            self.arguments.clear()
            if type(noise := result.noise) is Gaussian:
                return self._noisy(Shift(result.shape, self.shapes, result.terms, result.offset, None), noise)
            return Shift(result.shape, self.shapes, result.terms, result.offset, noise)
        if type(result) is Gaussian:
            return self._noisy(Shift(result.shape, self.shapes, (), None, None), result)
        limits = result.plain_limits if type(result) is Box else None
        return limits and Shift(result.shape, self.shapes, (), None, limits)

    def _noisy(self, shift: Shift, noise: Gaussian) -> Noisy:
        self.is_random = True
        return Noisy(shift, noise)

    def between(self, lo: Any, hi: Any) -> Traced:
        """Box(x - w, x + w) is x + Box(-w, w)."""
        if self.noted is not None and type(lo) is type(hi) is Deferred and lo.is_parallel_to(hi):
            a, b = (0.0 if end.offset is None else end.offset.tolist() for end in (lo, hi))
            if np.less_equal(a, b).all() if list in (type(a), type(b)) else a <= b:
                limits = Box(a, b).plain_limits
                return Deferred(self, lo.shape, lo.terms, None, limits, (self.between, lo, hi))
        return super().between(lo, hi)

    def rowwise(self, name: str, inputs: tuple[Any, ...]) -> Traced | None:
        return self._columns.applied(name, inputs)

    @functools.cached_property
    def _columns(self) -> Columns:
        return Columns(self, {})

    def exprs(self, value: Any, shape: tuple[int, ...] = ()) -> Exprs:
        return super().exprs(Finite([value]) if isinstance(value, str) else as_set(value), shape)

    def draw(self, values: Any, shape: tuple[int, ...]) -> Exprs:
        if not isinstance(values, Finite) or values.shape or shape or not len(values):
            return super().draw(values, shape)
        point = self.variables(()).items if values.labelled else super().draw(values, ())
        slot = point.item().slot
        self.options[slot] = tuple(values)
        self.laws[slot] = self._choosing(self.options[slot], np.full(len(values), 1 / len(values)))
        self.labels |= {slot} if values.labelled else set()
        return point

    def choice(self, values: tuple[Any, ...], weights: Any) -> Expr:
        if any(isinstance(value, tuple) for value in values):
            raise InputError("states that are tuples cannot have probabilities that depend on a number")
        point: Expr = self.draw(Finite(values), ()).item()
        self.laws[point.slot], self.is_random = self._choosing(values, weights), True
        self.exact &= weights.dtype != object  # a weight may be zero
        return point


class Deferred(Traced):
    """Its `recipe` is the function and arguments that give it on a tape. A parent has none.

    Its `noise` is a Gaussian, or the limits of a box.
    """

    component = None
    tracer: NodeTracer

    def __init__(
        self,
        tracer: NodeTracer,
        shape: Shape,
        terms: tuple[Term, ...],
        offset: Any,
        noise: tuple[Any, Any] | Gaussian | None,
        recipe: tuple[Any, ...],
    ) -> None:
        self.tracer, self.shape, self.recipe = tracer, shape, recipe
        self.terms, self.offset, self.noise = terms, offset, noise
        tracer.noted.append(self)  # type: ignore[union-attr]

    def __getattr__(self, name: str) -> Any:
        if name != "items":
            return super().__getattr__(name)
        self.tracer.replay()
        if "items" not in self.__dict__:
            raise AttributeError("a traced value cannot be used after its function has returned")
        return self.items

    def __add__(self, other: Any) -> Any:
        tracer, shape, terms = self.tracer, self.shape, self.terms
        if tracer.noted is None:
            pass
        elif type(other) is Box:
            if self.noise is None and other.shape in ((), shape) and (limits := other.plain_limits):
                return Deferred(tracer, shape, terms, self.offset, limits, (np.add, self, other))
        elif type(other) is Gaussian:
            if self.noise is None and other.shape in ((), shape):
                return Deferred(tracer, shape, terms, self.offset, other, (np.add, self, other))
        elif type(other) is Deferred and other.tracer is tracer:
            is_new = not {k for k, _ in terms} & {k for k, _ in other.terms}
            if is_new and other.shape == shape and other.offset is None and other.noise is None:
                terms += other.terms
                return Deferred(tracer, shape, terms, self.offset, self.noise, (np.add, self, other))
        elif self.offset is None and (plain := _plain(other)) is not None and plain.shape in ((), shape):
            return Deferred(tracer, shape, terms, plain, self.noise, (np.add, self, plain))
        return super().__array_ufunc__(np.add, "__call__", self, other)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        if type(other) is Deferred and not other.recipe and len(other.shape) < 2:
            return self + other * -1
        return np.subtract(self, other) if (plain := _plain(other)) is None else self + -plain

    def is_parallel_to(self, other: "Deferred") -> bool:
        """Do the two differ only in their constants?"""
        same = self.tracer is other.tracer and len(self.terms) == len(other.terms)
        pairs = zip(self.terms, other.terms, strict=False)
        return (
            same and self.noise is other.noise is None and all(j == k and a is b for (j, a), (k, b) in pairs)
        )

    def __getitem__(self, index: Any) -> Traced:
        if type(index) not in (int, slice) or self.recipe or len(self.shape) != 1 or self.shape[0] > _MAX_EYE:
            return super().__getitem__(index)
        return self._times(np.eye(self.shape[0])[index], operator.getitem, self, index)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and len(inputs) == 2:
            other = inputs[0] if inputs[1] is self else inputs[1]
            if ufunc is np.add:
                return self + other
            if not self.recipe and len(self.shape) < 2 and (plain := _plain(other)) is not None:
                if (
                    ufunc is np.matmul
                    and inputs[1] is self
                    and 0 < plain.ndim < 3
                    and plain.shape[-1:] == self.shape
                ):
                    return self._times(plain, np.matmul, plain, self)
                if ufunc is np.multiply and not plain.ndim and math.prod(self.shape) <= _MAX_EYE:
                    matrix = plain * np.eye(self.shape[0]) if self.shape else plain
                    return self._times(matrix, np.multiply, plain, self)
        return super().__array_ufunc__(ufunc, method, *inputs, **options)

    def _times(self, matrix: Any, function: Callable[..., Traced], *args: Any) -> Traced:
        if self.tracer.noted is None or not matrix.size:
            self.tracer.replay()
            return function(*(Traced(self.tracer, self.items) if arg is self else arg for arg in args))
        terms = ((self.terms[0][0], matrix),)
        return Deferred(self.tracer, matrix.shape[:-1], terms, None, None, (function, *args))


@functools.cache
def _alone(place: int) -> tuple[Term, ...]:
    return ((place, None),)


def _plain(value: Any) -> Any:
    """A copy as doubles, if the value is finite numbers that doubles hold as they are."""
    if type(value) is not np.ndarray:
        if not isinstance(value, int | float):
            return None
        value = np.array(value)
    if value.dtype is not _DOUBLE:
        if value.dtype.kind != "i" or not np.all(np.abs(value) < 2**53):
            return None
        value = value.astype(float)
    return (_shared if value.size <= 1024 else _shared.__wrapped__)(value.tobytes(), value.shape)


@functools.lru_cache(maxsize=64)
def _shared(data: bytes, shape: Shape) -> Any:
    """A chain of nodes uses the same few matrices again and again."""
    array = np.frombuffer(data).reshape(shape)
    return array if array.size and np.isfinite(array).all() else None
