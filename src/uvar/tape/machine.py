"""Evaluate tapes over batches of boxes, forwards and backwards.

The kernels interpret code, so they are compiled once for all models. Each value is one row of an
array with one column for each box, which makes every operation a vectorised loop.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from uvar.compiled import Flags, Floats, Ints, call_at, common, inlined, switch
from uvar.interval.rounding import EMPTY, Interval, is_empty, outward
from uvar.tape.operations import OPERATIONS, Operation

# A line of code is (operation, result row, three argument rows, datum).
CODES = {name: code for code, name in enumerate(OPERATIONS)}
NUMBER, STATE, KNOWN, RECALL = -1, -2, -3, -4
_FIRST_CONSTRAINT = CODES["equal"]
_FIRST_ON_MAP = CODES["ray"]
_INTERP = CODES["interp"]
_ARITY = tuple(operation.arity for operation in OPERATIONS.values())


class Machine(NamedTuple):
    code: Ints
    # Constants as (lo, hi). Curves as a length, the knots and the values. For an operation on a map: its
    # kernel's address, a task for that, where the map's table starts, and the row of a fourth argument.
    numbers: Floats
    values: Floats  # [row, lo or hi, column]
    narrowed: Flags  # [row, column]: `backward` has cut this value, so the constraints need it


@inlined
def get(values: Floats, row: int, column: int) -> Interval:
    return values[row, 0, column], values[row, 1, column]


@inlined
def put(values: Floats, row: int, column: int, value: Interval) -> None:
    values[row, 0, column], values[row, 1, column] = value


@inlined
def _curve(numbers: Floats, at: int) -> tuple[Floats, Floats]:
    size = int(numbers[at])
    return numbers[at + 1 : at + 1 + size], numbers[at + 1 + size : at + 1 + 2 * size]


@inlined
def _on_map(numbers: Floats, at: int, task: int, given: tuple[Interval, ...]) -> tuple[Interval, ...]:
    """From four intervals to three: the narrowed arguments if the task is 0, and otherwise a result first."""
    table = numbers[int(numbers[at + 2]) :]
    found: tuple[Interval, ...] = call_at(numbers[at], (task, table, given), (EMPTY, EMPTY, EMPTY))
    return found


def _sweep(operation: Operation) -> Callable[..., None]:
    """The operation's forward rule, as a loop over columns."""
    rule = operation.forward
    assert rule is not None

    def unary(v: Floats, count: int, z: int, a: int, b: int, c: int, numbers: Floats, at: int) -> None:
        for j in range(count):
            put(v, z, j, rule(get(v, a, j)))

    def binary(v: Floats, count: int, z: int, a: int, b: int, c: int, numbers: Floats, at: int) -> None:
        for j in range(count):
            put(v, z, j, rule(get(v, a, j), get(v, b, j)))

    def ternary(v: Floats, count: int, z: int, a: int, b: int, c: int, numbers: Floats, at: int) -> None:
        for j in range(count):
            put(v, z, j, rule(get(v, a, j), get(v, b, j), get(v, c, j)))

    def curve(v: Floats, count: int, z: int, a: int, b: int, c: int, numbers: Floats, at: int) -> None:
        xs, ys = _curve(numbers, at)
        for j in range(count):
            put(v, z, j, rule(get(v, a, j), get(v, b, j), xs, ys))

    chosen = curve if operation.curve else (unary, binary, ternary)[operation.arity - 1]
    chosen.__qualname__ = f"sweep_{rule.__name__}"  # Numba names its symbols by this
    return inlined(chosen)


def _backward_rules(arity: int) -> dict[int, Callable[..., Interval]]:
    rules = {CODES[name]: o.backward for name, o in OPERATIONS.items() if o.arity == arity and not o.curve}
    return {code: rule for code, rule in rules.items() if rule}


_forward_rule = switch({CODES[name]: _sweep(o) for name, o in OPERATIONS.items() if o.forward})
_unary_back: Callable[..., Interval] = switch(_backward_rules(1))
_binary_back: Callable[..., tuple[Interval, ...]] = switch(_backward_rules(2))  # type: ignore[arg-type]
_ternary_back: Callable[..., tuple[Interval, ...]] = switch(_backward_rules(3))  # type: ignore[arg-type]
_interp_back: Callable[..., Interval] = OPERATIONS["interp"].backward  # type: ignore[assignment]


@common
def forward(machine: Machine, start: int, stop: int, boxes: Floats, known: Floats, count: int) -> None:
    """Run some lines of code on the first `count` boxes. `known` holds values from a log, as (lo, hi)."""
    code, numbers, values, narrowed = machine
    for line in range(start, stop):
        op, z, a, b, at = code[line, 0], code[line, 1], code[line, 2], code[line, 3], code[line, 5]
        if op == NUMBER or op == KNOWN:
            value = (numbers[at], numbers[at + 1]) if op == NUMBER else outward(known[at, 0], known[at, 1])
            for j in range(count):
                put(values, z, j, value)
        elif op == STATE:
            for j in range(count):
                put(values, z, j, get(boxes, at, j))
        elif op == RECALL:
            for j in range(count):
                put(values, z, j, get(values, a, j) if narrowed[b, j] else EMPTY)
        elif _FIRST_ON_MAP <= op < _FIRST_CONSTRAINT:
            c, d = code[line, 4], int(numbers[at + 3])
            for j in range(count):
                given = get(values, a, j), get(values, b, j), get(values, c, j), get(values, d, j)
                put(values, z, j, _on_map(numbers, at, int(numbers[at + 1]), given)[0])
        else:
            _forward_rule(op, (values, count, z, a, b, code[line, 4], numbers, at))


@inlined
def _narrow(values: Floats, narrowed: Flags, row: int, column: int, new: Interval) -> bool:
    """Store a narrower value. True if that leaves nothing."""
    lo, hi = get(values, row, column)
    if new[0] > lo or new[1] < hi:
        put(values, row, column, new)
        narrowed[row, column] = True
    return is_empty(new) and lo <= hi


@common
def backward(machine: Machine, start: int, stop: int, boxes: Floats, known: Floats, count: int) -> None:
    """After `forward`, cut each box down to the constraints. One proved empty gets a NaN first bound.

    Only a value that was narrowed passes anything on. That saves time, and it keeps a branch of `where`
    that may not be taken from imposing its domain.
    """
    code, numbers, v, narrowed = machine
    for line in range(start, stop):
        # A constraint's datum is its reading, which may be missing.
        active = code[line, 0] >= _FIRST_CONSTRAINT and not math.isnan(known[code[line, 5], 0])
        flags = narrowed[code[line, 1]]
        for j in range(count):
            flags[j] = active
    for line in range(stop - 1, start - 1, -1):
        op, z, a, b, c = code[line, 0], code[line, 1], code[line, 2], code[line, 3], code[line, 4]
        arity = _ARITY[op] if op >= 0 else 0
        if arity == 0 and op != STATE:
            continue
        for j in range(count):
            if not narrowed[z, j] or math.isnan(boxes[0, 0, j]):
                continue
            result = get(v, z, j)
            if arity == 0:
                put(boxes, code[line, 5], j, result)
                continue
            p, q, r = get(v, a, j), get(v, b, j), get(v, c, j)
            if op == _INTERP:
                xs, ys = _curve(numbers, code[line, 5])
                p = _interp_back(result, p, xs, ys)
            elif _FIRST_ON_MAP <= op < _FIRST_CONSTRAINT:
                p, q, r = _on_map(numbers, code[line, 5], 0, (p, q, r, result))
            elif arity == 1:
                p = _unary_back(op, (result, p))
            elif arity == 2:
                p, q = _binary_back(op, (result, p, q))
            else:
                p, q, r = _ternary_back(op, (result, p, q, r))
            empty = _narrow(v, narrowed, a, j, p)
            if arity > 1:
                empty |= _narrow(v, narrowed, b, j, q)
            if arity > 2:
                empty |= _narrow(v, narrowed, c, j, r)
            if empty:
                boxes[0, 0, j] = math.nan
