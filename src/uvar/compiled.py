"""How kernels are compiled. Every Numba flag lives here.

Nothing uses `fastmath`: outward rounding needs each operation done as written. Kernels never allocate,
so Numba's reference counting is off, which makes array views free.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic
from numpy.typing import NDArray

from uvar.cache import Cache
from uvar.linking import CommonCompiler, KernelCompiler, PartCompiler

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_FLAGS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def inlined(function: F) -> F:
    """A small function that only compiled code may call. It is merged into its callers."""
    return _private(function, forceinline=True)


def internal(function: F) -> F:
    """A function that only compiled code may call."""
    return _private(function, forceinline=False)  # or it would inherit the flag from its caller


def common(function: F) -> F:
    """As `internal`, for a large function that many kernels call. Its translation is cached on disk."""
    Cache(dispatcher := _private(function, CommonCompiler, forceinline=False))
    return dispatcher


def _private(function: F, compiler: type = PartCompiler, **flags: bool) -> F:
    dispatcher = numba.njit(function, pipeline_class=compiler, no_cpython_wrapper=True, **_FLAGS, **flags)
    # Numba would compile one more copy for each literal integer that a caller passes.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: template(tuple(map(numba.types.unliteral, args)), kws)
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """An entry point from Python, cached on disk. Call it with one set of argument types only."""
    dispatcher = numba.njit(function, pipeline_class=KernelCompiler, nogil=True, **_FLAGS)
    Cache(dispatcher)
    return cast(F, dispatcher)


def bound(function: Callable[..., T], *arguments: Any) -> Callable[[], T]:
    """A kernel with its arguments fixed. Finding their types would be most of a short call."""
    return functools.partial(cast(Any, function).compile(tuple(map(numba.typeof, arguments))), *arguments)


def packed(function: Callable[..., T], *arguments: Any) -> Callable[[], T]:
    """As `bound`, for many arrays, which are converted only once. The kernel takes what `unpack` does."""

    def words(value: Any) -> int:
        return sum(map(words, value)) if isinstance(value, tuple) else 5 + 2 * np.ndim(value)

    _pack(space := np.zeros(words(arguments), np.int64), arguments)
    call = bound(function, space, numba.typeof(arguments))
    vars(call)["arrays"] = arguments  # or they could be freed
    return call


def _place(context: Any, builder: Any, space: Any, value: Any, kind: Any) -> Any:
    data = context.make_array(space)(context, builder, value).data
    return builder.bitcast(data, context.get_value_type(kind).as_pointer())


def _store(_: Any, space: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[1], _place(context, builder, space, values[0], kind))
        return context.get_dummy_value()

    return numba.none(space, kind), emit


def _load(_: Any, space: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_place(context, builder, space, values[0], kind.instance_type))

    return kind.instance_type(space, kind), emit


_write: Callable[[Ints, Any], None] = intrinsic(_store)
unpack: Callable[[Ints, Any], Any] = intrinsic(_load)


def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = values[0].type
        function = builder.module.declare_intrinsic("llvm.fmuladd", [kind], ir.FunctionType(kind, [kind] * 3))
        return builder.call(function, values)

    return numba.float64(numba.float64, numba.float64, numba.float64), emit


# a * b + c, in one step where the processor can. That leaves out a rounding, and never adds one.
multiply_add: Callable[[float, float, float], float] = intrinsic(_multiply_add)


def address(function: Callable[..., Any], *arguments: Any) -> int:
    """Where a kernel is in this process, once compiled for arguments like these."""
    dispatcher, kinds = cast(Any, function), tuple(map(numba.typeof, arguments))
    dispatcher.compile(kinds)
    built = dispatcher.overloads[kinds]
    return int(built.library.get_pointer_to_function(built.fndesc.llvm_func_name))


def _call_at(_: Any, where: Any, args: Any, like: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = context.call_conv.get_function_type(like, tuple(args))
        function = builder.inttoptr(builder.fptoui(values[0], ir.IntType(64)), kind.as_pointer())
        given = cgutils.unpack_tuple(builder, values[1])
        return context.call_conv.call_function(builder, function, like, tuple(args), given)[1]

    return like(numba.float64, args, like), emit


# Call the kernel at an `address`, which returns something like the last argument. It is not compiled into
# its caller, so only those who need it wait for it. Nothing checks the types.
call_at: Callable[[float, tuple[Any, ...], Any], Any] = intrinsic(_call_at)


def switch(cases: Mapping[int, Callable[..., T]]) -> Callable[[int, tuple[Any, ...]], T]:
    """For compiled code: `switch(cases)(k, args)` is `cases[k](*args)`, as one jump table."""

    def typer(typing: Any, index: Any, args: Any) -> Any:
        kinds = {key: typing.resolve_value_type(case) for key, case in cases.items()}
        signatures = {key: kind.get_call_type(typing, tuple(args), {}) for key, kind in kinds.items()}
        (returned,) = {signature.return_type for signature in signatures.values()}

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            unpacked = cgutils.unpack_tuple(builder, values[1])
            result = cgutils.alloca_once(builder, context.get_value_type(returned))
            done = builder.append_basic_block("done")
            table = builder.switch(values[0], done)
            for key, signature in signatures.items():
                block = builder.append_basic_block("case")
                table.add_case(key, block)
                builder.position_at_end(block)
                builder.store(context.get_function(kinds[key], signature)(builder, unpacked), result)
                builder.branch(done)
            builder.position_at_end(done)
            return builder.load(result)

        return returned(numba.int64, args), emit

    return cast(Callable[[int, tuple[Any, ...]], T], intrinsic(typer))


@contextlib.contextmanager
def on_compiling(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once if anything in the block has to be compiled."""
    once = functools.cache(notify)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            once()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


@kernel
def _pack(space: Ints, arguments: Any) -> None:
    _write(space, arguments)
