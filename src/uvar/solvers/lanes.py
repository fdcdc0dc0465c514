"""Half a polygon's bounds as one value, which compiled code holds in vector registers.

Numba unrolls a short loop of fixed length and then does not vectorise it, and polygons are all such
loops. Wherever these functions take `Lanes`, a plain float will do as well.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from uvar.compiled import Floats

WIDTH = 16
Lanes = Any
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _Type(numba.types.Type):  # type: ignore[misc]
    pass


@register_model(_Type)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Type("Lanes")


def _broadcast(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(ir.Constant(_VECTOR, None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None))


def _llvm(builder: Any, name: str, *args: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(args))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), args
    )


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, builder, __, args: emit(builder, *(_broadcast(builder, arg) for arg in args))


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    assert (kind.layout, kind.ndim, kind.dtype) == ("C", 1, numba.float64)
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), _VECTOR.as_pointer())


def _load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=8)

    return _LANES(array, numba.int64), emit


def _store(_: Any, array: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=8)
        return context.get_dummy_value()

    return numba.void(array, numba.int64, _LANES), emit


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Callable[[Lanes, Lanes], Lanes]:
    function: Callable[[Lanes, Lanes], Lanes] = intrinsic(lambda _, a, b: (_LANES(a, b), _lanewise(emit)))
    return function


load: Callable[[Floats, int], Lanes] = intrinsic(_load)
store: Callable[[Floats, int, Lanes], None] = intrinsic(_store)
add = _binary(lambda builder, a, b: builder.fadd(a, b))
subtract = _binary(lambda builder, a, b: builder.fsub(a, b))
multiply = _binary(lambda builder, a, b: builder.fmul(a, b))
add_size = _binary(lambda builder, a, b: builder.fadd(a, _llvm(builder, "fabs", b)))  # a + |b|
least = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))  # b for NaN
most = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
