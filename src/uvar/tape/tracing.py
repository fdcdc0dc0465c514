"""Record a NumPy function on a tape, by calling it with stand-ins for its arguments."""

import contextvars
import dataclasses
import functools
import math
import os
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from uvar.errors import InputError
from uvar.tape.arrays import ITEMWISE, SPECIAL, Exprs, each, is_frozen, operands, shape_of
from uvar.tape.expr import FUNCTIONS, Expr, lift
from uvar.tape.graph import Number, Tape, Variable
from uvar.tape.ranges import hull, range_of
from uvar.tape.terms import Terms

if TYPE_CHECKING:
    from uvar.tape.laws import Joint, Law

Bounds = tuple[float, float]

_active: contextvars.ContextVar["Tracer | None"] = contextvars.ContextVar("tracer", default=None)
_LIBRARIES = (f"{Path(__file__).parents[1]}{os.sep}", f"{Path(np.__file__).parent}{os.sep}")
_SCALAR = FUNCTIONS.keys() - {"remainder", "bitwise_and", "bitwise_or"}  # which a tracer does not redefine
_UNKNOWN_LENGTH = "the length of this input is not known yet; index it as u[0] or u[:3]"


class Random:
    """A distribution, which a traced function may draw from."""

    def drawn(self, tracer: "Tracer") -> Exprs:
        raise NotImplementedError


def is_random(value: Any) -> bool:
    return isinstance(value, Random) or is_frozen(value)


def is_drawn(value: Any) -> bool:
    """Is it a set or a distribution?"""
    return hasattr(value, "noise_bounds") or is_random(value)


class Tracer:
    """Traces functions onto one tape, and collects the noises that they write inline."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.noises: dict[str, Bounds] = {}
        self.laws: dict[int, Law] = {}  # by slot, of each noise that has one
        self.joints: dict[tuple[int, ...], Joint] = {}  # by the slots of its values
        self.has_draws = self.is_random = False

    @staticmethod
    def active() -> "Tracer | None":
        return _active.get()

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        token = _active.set(self)
        try:
            return function(*args, **kwargs)
        except Exception as error:
            raise _explained(error) from error
        finally:
            _active.reset(token)

    def noise(self, bounds: Bounds) -> Expr:
        name = f"#{len(self.noises)}"
        self.noises[name], self.has_draws = bounds, True
        return Expr(self.tape, self.tape.variable(Variable("noise", name)))

    def chance(self, law: "Law", support: Bounds, exact: bool = True) -> Expr:
        """A draw from a law. Unless that is `exact`, not every value in its support is possible."""
        point = self.noise((Number.of(support[0]).lo, Number.of(support[1]).hi))
        self.laws[point.slot], self.is_random = law, True
        return point

    def choice(self, values: tuple[Any, ...], weights: Any) -> Expr:
        """One of some numbers. The weights are numbers, or formulas."""
        if not all(isinstance(value, int | float) for value in values):
            raise InputError(f"only numbers can be drawn in a formula, but got {values!r:.80}")
        return self.chance(self._choosing(values, weights), (min(values), max(values)), exact=False)

    def _choosing(self, values: tuple[Any, ...], weights: Any) -> "Law":
        from uvar.tape.laws import Choice, Law

        if weights.dtype != object:
            return Law(Choice(values, weights))
        return Law(Choice(values), tuple(weight.slot for weight in weights))

    def exprs(self, value: Any, shape: tuple[int, ...] = ()) -> Exprs:
        """Anything that a traced function computes with, as an array. A set is spread over `shape`."""
        if isinstance(value, Traced):
            return value.items
        if hasattr(value, "noise_bounds"):
            return self.draw(value, shape)
        if is_random(value):
            from uvar.tape.draws import frozen

            drawn = value.drawn(self) if isinstance(value, Random) else frozen(self, value)
            return self.spread(drawn, shape) if shape and not drawn.shape else drawn
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        if isinstance(value, Number) or not isinstance(value, list | tuple | np.ndarray):
            return np.array(lift(self.tape, value))
        if type(value) is np.ndarray and value.dtype == float:
            return each(functools.partial(lift, self.tape), value)
        parts = [self.exprs(item) for item in value]
        if len({part.shape for part in parts}) > 1:
            raise InputError("the items of a list differ in shape; join them with np.hstack")
        return np.stack(parts) if parts else np.empty(0, dtype=object)

    def draw(self, values: Any, shape: tuple[int, ...]) -> Exprs:
        """A point of a set, as new noises."""
        ends = (np.broadcast_to(b, np.broadcast_shapes(np.shape(b), shape)) for b in values.noise_bounds())
        return each(lambda a, b: self.noise((Number.of(a).lo, Number.of(b).hi)), *ends)

    def between(self, lo: Any, hi: Any) -> "Traced":
        """A point between bounds that depend on the function's arguments."""
        lo, hi = Traced(self, self.exprs(lo)), Traced(self, self.exprs(hi))
        unit = each(lambda *_: self.noise((-1.0, 1.0)), lo.items, hi.items)
        point: Traced = (lo + hi) * 0.5 + (hi - lo) * 0.5 * Traced(self, unit)
        return point

    def remainder(self, a: Expr, period: Expr) -> Expr:
        """`a % period`. Finite draws reach only a few periods, so comparisons can count them."""
        size, ranges = self.tape.exact(period.slot), {}
        for slot in self.tape.variables([a.slot]).values():
            values = getattr(self.laws[slot].family, "values", ()) if slot in self.laws else ()
            if values and all(isinstance(value, int | float) for value in values):
                ranges[slot] = hull(map(Number.of, values))
        reach = range_of(Terms(self.tape), a.slot, ranges)
        if not (size and size > 0 and size.is_integer() and reach and reach.hi - reach.lo < 100 * size):
            return FUNCTIONS["remainder"](a, period)
        first, last = (int(end // size) for end in (reach.lo, reach.hi))
        return a - sum((period * (a >= k * period) for k in range(first + 1, last + 1)), first * period)

    def combined(self, name: str, a: Any, b: Any) -> "Traced | None":
        """`a & b` or `a | b`, if these are sets and not truths."""
        return None

    def rowwise(self, name: str, inputs: tuple[Any, ...]) -> "Traced | None":
        """A universal function of long arrays, if it can be recorded once for all their items."""
        return None

    def independent(self, scalar: Expr) -> Expr:
        """A copy with its own inline noises."""
        used = self.tape.variables([scalar.slot]).items()
        fresh = {slot: self.noise(self.noises[v.name]).slot for v, slot in used if v.name in self.noises}
        return self._copied(scalar, fresh)

    def _copied(self, scalar: Expr, copies: dict[int, int]) -> Expr:
        for slot in copies.keys() & self.laws.keys():
            parameters = tuple(self.tape.substitute(p, copies) for p in self.laws[slot].parameters)
            self.laws[copies[slot]] = dataclasses.replace(self.laws[slot], parameters=parameters)
        return scalar.at(self.tape.substitute(scalar.slot, copies))

    def spread(self, array: Exprs, shape: tuple[int, ...]) -> Exprs:
        """A scalar noise that is added to a vector acts on each component independently."""
        if array.size == math.prod(shape) or not self.has_draws:
            return array
        return each(self.independent, np.broadcast_to(array, shape))


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """A stand-in for a number or an array. A column of the log has any `component` that is asked for."""

    row: Expr | None = None  # one formula for all the items of a vector, until those are written out

    def __init__(self, tracer: Tracer, items: Any, component: Callable[[int], Expr] | None = None) -> None:
        self.tracer, self.items, self.component = tracer, np.asarray(items, dtype=object), component

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name, tracer = ufunc.__name__, self.tracer
        if name in _SCALAR and not options and method == "__call__" and all(map(_is_scalar, inputs)):
            return Traced(tracer, FUNCTIONS[name](*[lift(tracer.tape, _item(value)) for value in inputs]))
        if method != "__call__" or set(options) - {"out"} or not (name in FUNCTIONS or name == "matmul"):
            raise _unsupported(name if method == "__call__" else f"{name}.{method}")
        if not options and (rows := tracer.rowwise(name, inputs)) is not None:
            return rows
        if name in ("bitwise_and", "bitwise_or") and (joined := tracer.combined(name, *inputs)) is not None:
            return joined
        if name == "matmul":
            result = np.matmul(
                self._operand(inputs[0], inputs[1], 0), self._operand(inputs[1], inputs[0], -1)
            )
        else:
            arrays = operands(tracer.exprs, *inputs)
            if name in ("add", "subtract"):
                shape = np.broadcast_shapes(*(array.shape for array in arrays))
                arrays = [tracer.spread(array, shape) for array in arrays]
            result = each(tracer.remainder if name == "remainder" else FUNCTIONS[name], *arrays)
        return self._stored(result, options.get("out", (None,))[0])

    def _stored(self, result: Exprs, target: Any) -> "Traced":
        """The result of an operation that may be in place, as `+=` is."""
        if isinstance(target, Traced) and target.ndim:
            target.items[...] = result
            return target
        stored = Traced(self.tracer, result)
        if isinstance(target, np.ndarray) and target.dtype == object:
            for index in np.ndindex(target.shape):
                target[index] = stored[index]
        elif isinstance(target, np.ndarray):
            # It cannot hold the result, so another name for it must not pass for its old numbers.
            np.copyto(target, np.nan)
        return stored

    def _operand(self, value: Any, other: Any, axis: int) -> Exprs:
        if isinstance(value, Traced) and value.component and shape_of(other):
            return value[: shape_of(other)[axis]].items
        return self.tracer.exprs(
            value, () if shape_of(value) or not shape_of(other) else (shape_of(other)[axis],)
        )

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        def plain(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return type(value)(map(plain, value))
            held = isinstance(value, np.ndarray) and value.dtype == object
            return self.tracer.exprs(value) if held or is_drawn(value) else _items(value)

        if function in (np.shape, np.ndim, np.size):
            return function(*map(plain, args))
        if function is np.empty_like:
            function = np.zeros_like
        if function is np.dot and all(shape_of(x) or getattr(x, "component", None) for x in args):
            return self.__array_ufunc__(np.matmul, "__call__", *args, **options)
        if function in SPECIAL:
            result = SPECIAL[function](self.tracer.exprs, *args, **options)
        elif function.__name__ in ITEMWISE.split() and "out" not in options:
            result = function(*map(plain, args), **{key: plain(value) for key, value in options.items()})
        else:
            raise _unsupported(f"{function.__module__}.{function.__name__}".removeprefix("numpy."))
        if isinstance(result, list | tuple):
            return [Traced(self.tracer, self.tracer.exprs(part)) for part in result]
        return Traced(self.tracer, self.tracer.exprs(result))

    def __getattr__(self, name: str) -> Any:
        # NumPy looks for methods such as `sin` on the items of an object array.
        if name in FUNCTIONS or name in ("sum", "prod", "mean", "dot", "min", "max", "copy", "ravel"):
            return functools.partial(getattr(np, name), self)
        if name in ("shape", "ndim", "size"):
            return getattr(self.items, name)
        if name in ("reshape", "flatten", "squeeze", "transpose"):
            return lambda *args: Traced(self.tracer, getattr(self.items, name)(*args))
        if name == "astype":
            return lambda kind: self.copy() if np.dtype(kind) == float else self.__float__()
        if name == "T":
            return Traced(self.tracer, self.items.T)
        raise AttributeError(f"a traced value has no attribute {name!r}")

    def __getitem__(self, index: Any) -> "Traced":
        if self.component is None:
            return Traced(self.tracer, self.items[index])
        last = index.stop if isinstance(index, slice) else index + 1
        if last is None or last < 1:
            raise InputError(_UNKNOWN_LENGTH)
        return Traced(self.tracer, np.array([self.component(k) for k in range(last)])[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.items[index] = self.tracer.exprs(value, np.shape(self.items[index]))[()]

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator["Traced"]:
        if self.component:
            raise InputError(_UNKNOWN_LENGTH)
        return (self[k] for k in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.items.flat[0])

    def __float__(self) -> float:
        raise InputError(
            "an unknown value cannot become a float; use NumPy's functions, not math's, "
            "and build arrays with np.array([...]), np.stack or np.zeros_like(x), with no dtype"
        )

    __int__ = __index__ = __float__


def _unsupported(name: str) -> InputError:
    return InputError(f"np.{name} is not supported on unknown values; write it with arithmetic and np.where")


def _items(value: Any) -> Any:
    return value.items if isinstance(value, Traced) else value


def _is_scalar(value: Any) -> bool:
    if isinstance(value, Traced):
        return value.row is None and not value.items.ndim
    return type(value) in (int, float, np.float64)


def _item(value: Any) -> Any:
    return value.items.item() if isinstance(value, Traced) else value


def _explained(error: Exception) -> InputError:
    """Name the user's own line that could not be traced."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_LIBRARIES)]
    cause = error.__cause__ if isinstance(error.__cause__, InputError) else error
    reason = str(cause) if isinstance(cause, InputError) else f"{type(cause).__name__}: {cause}"
    if "has no callable" in reason:
        reason = "the array mixes plain numbers with unknown values; build it with np.stack"
    if "Cannot cast ufunc" in reason and "dtype('O')" in reason:
        reason = "np.array hides unknown values from this function; build the array with np.stack or np.block"
    if "unsupported operand" in reason and "_frozen" in reason:
        reason = "scipy cannot shift or scale a distribution by a plain number; give it loc= and scale="
    if not frames:
        return InputError(f"cannot trace the function: {reason}")
    last = frames[-1]
    return InputError(
        f"{last.filename}, line {last.lineno}: cannot trace `{last.line or last.name}`: {reason}"
    )
