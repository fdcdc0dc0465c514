"""NumPy's functions of whole arrays, on arrays of formulas."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvar.errors import InputError
from uvar.tape.expr import FUNCTIONS, Expr, fold, interp, where

Exprs = NDArray[np.object_]
_MAX_ORDER = 4  # of a matrix to invert. Beyond, cofactors lose too many digits

# These only move, add and multiply items. Others, such as nan_to_num, would do the wrong thing in silence.
ITEMWISE = """
    append array_split atleast_1d atleast_2d block broadcast_to column_stack concatenate copy cross cumprod
    cumsum delete diag diagonal diff dot einsum expand_dims flip full_like hstack inner kron matrix_power mean
    moveaxis multi_dot ones_like outer polyval prod ravel repeat reshape roll split squeeze stack sum
    swapaxes take tensordot tile trace transpose vdot vstack zeros_like
"""


def shape_of(value: Any) -> tuple[int, ...]:
    if isinstance(value, list | tuple):
        return (len(value), *(shape_of(value[0]) if value else ()))
    return () if is_frozen(value) else tuple(getattr(value, "shape", ()))


def is_frozen(value: Any) -> bool:
    """Is it one of scipy's distributions? Asking scipy would take a second, to import it."""
    kind = type(value)
    return kind.__module__.startswith("scipy.stats") or kind.__name__.endswith("_frozen")


def operands(exprs: Callable[..., Exprs], *values: Any) -> list[Exprs]:
    """The arguments of an itemwise operation. A scalar set among them is a fresh noise for each item."""
    shapes = {*map(shape_of, values)}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    return [exprs(value, shape) for value in values]


def each(function: Callable[..., Expr], *arrays: Any) -> Exprs:
    pairs = np.broadcast(*arrays)
    return np.array([function(*items) for items in pairs], dtype=object).reshape(pairs.shape)


def _along(function: Callable[..., Expr]) -> Callable[..., Exprs]:
    def reduce(exprs: Callable[[Any], Exprs], x: Any, axis: int | None = None) -> Exprs:
        return each(function, *(exprs(x).ravel() if axis is None else np.moveaxis(exprs(x), axis, 0)))

    return reduce


def _norm(exprs: Callable[[Any], Exprs], x: Any, ord: float | None = None, axis: int | None = None) -> Exprs:
    ops = {None: "hypot", 2: "hypot", 1: "add", math.inf: "maximum"}
    if ord not in ops or (ord and axis is None and exprs(x).ndim > 1):
        raise InputError("np.linalg.norm is supported for vectors, with ord 1, 2 or inf")
    sizes = exprs(x) if ops[ord] == "hypot" and exprs(x).size > 1 else each(abs, exprs(x))
    return _along(lambda *a: fold(ops[ord], *a) if len(a) > 1 else abs(a[0]))(np.asarray, sizes, axis)


def _clip(exprs: Callable[[Any], Exprs], x: Any, lo: Any = None, hi: Any = None, **named: Any) -> Exprs:
    lo, hi = named.get("a_min", named.get("min", lo)), named.get("a_max", named.get("max", hi))
    limits = (-math.inf if lo is None else lo, math.inf if hi is None else hi)
    return each(FUNCTIONS["clip"], *operands(exprs, x, *limits))


def _interp(exprs: Callable[[Any], Exprs], x: Any, xp: Any, fp: Any) -> Exprs:
    columns = [exprs(c)[()] if getattr(c, "shape", None) == () else c for c in (xp, fp)]
    return each(lambda item: interp(item, *columns), exprs(x))


def _square(matrix: Exprs) -> Exprs:
    if matrix.ndim != 2 or not 0 < len(matrix) == len(matrix.T) <= _MAX_ORDER:
        raise InputError(
            f"the matrix must be square, with up to {_MAX_ORDER} rows, but its shape is {matrix.shape}; "
            "if it is constant, write np.linalg.inv(M) @ x"
        )
    return matrix


def _cofactor(matrix: Exprs, i: int, j: int) -> Any:
    return (-1) ** (i + j) * _determinant(np.delete(np.delete(matrix, i, 0), j, 1))


def _determinant(matrix: Exprs) -> Any:
    """By cofactors. Elimination would divide by pivots, and so lose the points at which one is 0."""
    return sum(matrix[0, j] * _cofactor(matrix, 0, j) for j in range(len(matrix))) if len(matrix) else 1


def _inverse(matrix: Exprs) -> Exprs:
    whole = _determinant(matrix)
    return each(lambda i, j: _cofactor(matrix, int(j), int(i)) / whole, *np.indices(matrix.shape))


def _solve(matrix: Exprs, right: Exprs) -> Exprs:
    """Cofactors lose digits near a singular matrix, so a constant one is first brought near the identity."""
    nodes = [item.tape.nodes[item.slot] for item in _square(matrix).ravel().tolist()]
    if all(node.op == "number" for node in nodes):
        rough = np.linalg.inv(np.reshape([node.data.value for node in nodes], matrix.shape))
        matrix, right = rough @ matrix, rough @ right
    return np.asarray(_inverse(matrix) @ right)


SPECIAL: dict[Any, Callable[..., Exprs]] = {
    np.where: lambda exprs, *args: each(where, *operands(exprs, *args)),
    np.clip: _clip,
    np.interp: _interp,
    np.linalg.norm: _norm,
    np.linalg.det: lambda exprs, a: np.array(_determinant(_square(exprs(a)))),
    np.linalg.inv: lambda exprs, a: _inverse(_square(exprs(a))),
    np.linalg.solve: lambda exprs, a, b: _solve(exprs(a), exprs(b)),
    **dict.fromkeys((np.min, np.amin), _along(functools.partial(fold, "minimum"))),
    **dict.fromkeys((np.max, np.amax), _along(functools.partial(fold, "maximum"))),
}
