"""One line of the runner's code, as a jump table that is generated from the table of operations.

Writing the loops as LLVM code spares Numba a function for each, and so most of the time to compile.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic, is_jitted

from uvar.compiled import Floats, call_at, inlined
from uvar.tape.operations import OPERATIONS, Operation

# A line is (code, result, four arguments), which are places in one array of cells. Among columns, a
# place is the start of a row, but the last argument of a name that ends in FIXED is a single cell.
FIXED = " by a cell"
_POINTS = {name: operation for name, operation in OPERATIONS.items() if operation.point}
_POINTS["copy"] = Operation(1, None, point=np.positive)
_BY_CELL = {name + FIXED: _POINTS[name] for name in ("add", "sub", "mul", "div", "copy")} | {
    "sub from" + FIXED: Operation(2, None, point=lambda a, b: b - a),
    "div into" + FIXED: Operation(2, None, point=lambda a, b: b / a),
    "add mul" + FIXED: Operation(3, None, point=lambda a, b, c: a + b * c),
}
CODES = {name: code for code, name in enumerate(_POINTS | _BY_CELL)}


@inlined
def _curve(cells: Floats, at: int) -> tuple[Floats, Floats]:
    size = int(cells[at])
    return cells[at + 1 : at + 1 + size], cells[at + 1 + size : at + 1 + 2 * size]


@inlined
def _on_map(cells: Floats, at: int, x: float, y: float, angle: float) -> float:
    """At `at` are a kernel's address, a task for that, and where the map's table starts."""
    value: float = call_at(cells[at], (int(cells[at + 1]), cells[int(cells[at + 2]) :], x, y, angle), x)
    return value


@functools.cache
def _compiled(rule: Any) -> Any:
    is_ready = is_jitted(rule) or rule.__module__.startswith("numpy")
    return rule if is_ready else inlined(rule)


def _emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """`values` are the cells, a line's six numbers and, among columns, their count."""
    typing, array = context.typing_context, signature.args[0]
    cells, code, result, *places = values[:7]
    data = context.make_array(array)(context, builder, cells).data

    def call(rule: Any, kinds: list[Any], args: list[Any]) -> Any:
        kind = typing.resolve_value_type(_compiled(rule))
        return context.get_function(kind, kind.get_call_type(typing, tuple(kinds), {}))(builder, args)

    def cell(place: Any, column: Any) -> Any:
        return builder.gep(data, [place if column is None else builder.add(place, column)], inbounds=True)

    def each(body: Callable[[Any], None]) -> None:
        if len(values) == 7:
            return body(None)
        with cgutils.for_range(builder, values[7]) as loop:
            return body(loop.index)

    def case(operation: Operation, is_fixed: bool) -> None:
        rows, kinds = places[: operation.arity - is_fixed], [numba.float64] * operation.arity
        extra = [builder.load(cell(places[len(rows)], None))] if is_fixed else []
        if operation.curve:
            extra = cgutils.unpack_tuple(builder, call(_curve, [array, numba.int64], [cells, places[2]]))
            kinds += [array, array]

        def apply(rule: Any, column: Any) -> Any:
            value = call(rule, kinds, [*(builder.load(cell(row, column)) for row in rows), *extra])
            builder.store(value, cell(result, column))
            return builder.fcmp_unordered("uno", value, value)

        def attempt(column: Any) -> None:
            failed = builder.sext(apply(operation.quick, column), code.type)
            builder.store(builder.or_(builder.load(failures), failed), failures)

        def mend(column: Any) -> None:
            value = builder.load(cell(result, column))
            with builder.if_then(builder.fcmp_unordered("uno", value, value)):
                apply(operation.point, column)

        def on_map(column: Any) -> None:
            given = [cells, places[len(rows)], *(builder.load(cell(rows[k], column)) for k in (0, 1, -1))]
            builder.store(
                call(_on_map, [array, numba.int64, *[numba.float64] * 3], given), cell(result, column)
            )

        if operation.walls:
            return each(on_map)
        if not operation.quick:
            return each(lambda column: apply(operation.scalar or operation.point, column))
        failures = cgutils.alloca_once_value(builder, code.type(0))
        each(attempt)
        with builder.if_then(cgutils.is_not_null(builder, builder.load(failures)), likely=False):
            return each(mend)

    done = builder.append_basic_block("done")
    table = builder.switch(code, done)
    for name, number in CODES.items():
        if len(values) > 7 or name in _POINTS:
            table.add_case(number, block := builder.append_basic_block("case"))
            builder.position_at_end(block)
            case(_POINTS.get(name) or _BY_CELL[name], name in _BY_CELL)
            builder.branch(done)
    builder.position_at_end(done)


def _on_cells(_: Any, cells: Any, code: Any, z: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    return numba.void(cells, *[numba.int64] * 6), _emit


def _on_rows(_: Any, cells: Any, code: Any, z: Any, a: Any, b: Any, c: Any, d: Any, count: Any) -> Any:
    return numba.void(cells, *[numba.int64] * 7), _emit


on_cells: Callable[..., None] = intrinsic(_on_cells)
on_rows: Callable[..., None] = intrinsic(_on_rows)
