"""Several numbers as one value, which compiled code holds in vector registers.

Numba unrolls a short loop of fixed length and then does not vectorise it, and polygons and small matrices
are all such loops. Wherever these functions take `Lanes`, a plain float will do as well.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from uvar.compiled import Floats

WIDTH = 16  # half a polygon's bounds
PLACES = 2**11  # as many as `placed` can tell apart
Lanes = Any


class _Type(numba.types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes{width}")


@register_model(_Type)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.width))


def _broadcast(builder: Any, value: Any, vector: Any) -> Any:
    if value.type == vector:
        return value
    first = builder.insert_element(ir.Constant(vector, None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(
        first, first, ir.Constant(ir.VectorType(ir.IntType(32), vector.count), None)
    )


def _llvm(builder: Any, name: str, *args: Any) -> Any:
    kind = ir.FunctionType(vector := args[0].type, [vector] * len(args))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{vector.count}f64"), args
    )


def _lanewise(emit: Callable[..., Any], *kinds: Any, width: int = WIDTH) -> Any:
    result = next((kind for kind in kinds if isinstance(kind, _Type)), _Type(width))
    vector = ir.VectorType(ir.DoubleType(), result.width)
    return result(*kinds), lambda _, builder, __, args: emit(
        builder, *(_broadcast(builder, arg, vector) for arg in args)
    )


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, width: int) -> Any:
    assert (kind.layout, kind.ndim, kind.dtype) == ("C", 1, numba.float64)
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), ir.VectorType(ir.DoubleType(), width).as_pointer())


def _loader(width: int) -> Callable[[Floats, int], Lanes]:
    def typer(_: Any, array: Any, at: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return builder.load(_address(context, builder, array, args[0], args[1], width), align=8)

        return _Type(width)(array, numba.int64), emit

    function: Callable[[Floats, int], Lanes] = intrinsic(typer)
    return function


def _store(_: Any, array: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], value.width), align=8)
        return context.get_dummy_value()

    return numba.void(array, numba.int64, value), emit


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Callable[[Lanes, Lanes], Lanes]:
    function: Callable[[Lanes, Lanes], Lanes] = intrinsic(lambda _, a, b: _lanewise(emit, a, b))
    return function


def _unless_under(builder: Any, a: Any, limit: Any) -> Any:
    is_under = builder.fcmp_ordered("<", _llvm(builder, "fabs", a), _llvm(builder, "fabs", limit))
    return builder.select(is_under, ir.Constant(a.type, None), a)


def _if_positive(builder: Any, test: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", test, ir.Constant(test.type, None)), a, b)


def _placed(_: Any, value: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        whole = ir.VectorType(ir.IntType(64), value.width)
        places = builder.or_(_broadcast(builder, args[1], whole), ir.Constant(whole, [*range(value.width)]))
        bits = builder.and_(builder.bitcast(args[0], whole), ir.Constant(whole, [-PLACES] * value.width))
        return builder.bitcast(builder.or_(bits, places), args[0].type)

    return value(value, numba.int64), emit


def _shuffled(builder: Any, a: Any, b: Any, first: int, count: int) -> Any:
    places = ir.Constant(ir.VectorType(ir.IntType(32), count), [*range(first, first + count)])
    return builder.shuffle_vector(a, b, places)


def _reduced(builder: Any, rest: Any, op: str) -> Any:
    while half := rest.type.count // 2:
        a, b = (_shuffled(builder, rest, rest, first, half) for first in (0, half))
        rest = builder.fadd(a, b) if op == "+" else builder.select(builder.fcmp_ordered(op, a, b), a, b)
    return builder.extract_element(rest, ir.IntType(32)(0))


def _reduction(op: str) -> Callable[[Lanes], float]:
    function: Callable[[Lanes], float] = intrinsic(
        lambda _, a: (numba.float64(a), lambda _, builder, __, args: _reduced(builder, args[0], op))
    )
    return function


def _place_of_least(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        whole = ir.IntType(64)
        return builder.and_(builder.bitcast(_reduced(builder, args[0], "<"), whole), whole(PLACES - 1))

    return numba.int64(value), emit


def _under(_: Any, value: Any, limit: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        flags = builder.fcmp_ordered("<", args[0], _broadcast(builder, args[1], args[0].type))
        return builder.zext(builder.bitcast(flags, ir.IntType(value.width)), ir.IntType(64))

    return numba.int64(value, limit), emit


def _where_set(_: Any, bits: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        flags = builder.trunc(args[0], ir.IntType(a.width))
        flags = builder.bitcast(flags, ir.VectorType(ir.IntType(1), a.width))
        return builder.select(flags, args[1], _broadcast(builder, args[2], args[1].type))

    return a(numba.int64, a, b), emit


def _load_like(_: Any, like: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[1], args[2], like.width), align=8)

    return like(like, array, numba.int64), emit


load, load4 = _loader(WIDTH), _loader(4)
load_like: Callable[[Lanes, Floats, int], Lanes] = intrinsic(_load_like)  # as many as the first has
store: Callable[[Floats, int, Lanes], None] = intrinsic(_store)
four: Callable[[float], Lanes] = intrinsic(lambda _, a: _lanewise(lambda _, x: x, a, width=4))
spread: Callable[[float], Lanes] = intrinsic(lambda _, a: _lanewise(lambda _, x: x, a))
root: Callable[[Lanes], Lanes] = intrinsic(lambda _, a: _lanewise(lambda b, x: _llvm(b, "sqrt", x), a))
size: Callable[[Lanes], Lanes] = intrinsic(lambda _, a: _lanewise(lambda b, x: _llvm(b, "fabs", x), a))
fused: Callable[[Lanes, Lanes, Lanes], Lanes] = intrinsic(  # a * b + c
    lambda _, a, b, c: _lanewise(lambda builder, *args: _llvm(builder, "fmuladd", *args), a, b, c)
)
if_positive: Callable[[Lanes, Lanes, Lanes], Lanes] = intrinsic(  # a where test > 0, and b elsewhere
    lambda _, test, a, b: _lanewise(_if_positive, test, a, b)
)
# Finite numbers that were loaded from a multiple of the width, each with its place in its last bits.
placed: Callable[[Lanes, int], Lanes] = intrinsic(_placed)
place_of_least: Callable[[Lanes], int] = intrinsic(_place_of_least)
smallest, largest = _reduction("<"), _reduction(">")  # of numbers that are not NaN
total = _reduction("+")
under: Callable[[Lanes, float], int] = intrinsic(_under)  # a bit for each lane that is under a limit
where_set: Callable[[int, Lanes, Lanes], Lanes] = intrinsic(_where_set)  # a where a bit is set, else b
following = _binary(lambda builder, a, b: _shuffled(builder, a, b, 1, a.type.count))  # a[1:], then b[0]
unless_under = _binary(_unless_under)  # a, or 0 where |a| < |b|
add = _binary(lambda builder, a, b: builder.fadd(a, b))
subtract = _binary(lambda builder, a, b: builder.fsub(a, b))
multiply = _binary(lambda builder, a, b: builder.fmul(a, b))
divide = _binary(lambda builder, a, b: builder.fdiv(a, b))
add_size = _binary(lambda builder, a, b: builder.fadd(a, _llvm(builder, "fabs", b)))  # a + |b|
least = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))  # b for NaN
most = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
