"""Evaluate tapes at points, in compiled code. The values are those of `at_points`, up to rounding.

    routines = Routines(tape)
    move = routines.add([x_next, y_next], known=[dt, v], varying=[x, y])  # all are slots
    slopes = routines.add(jacobian, known=[dt, v, x, y])
    runner = routines.finish()

    at_columns(runner, move, known, points, out, count)  # in a kernel; points and out are [slot, column]
    at_point(runner, slopes, known, out)  # in a kernel, for a routine with nothing varying; out is [slot]
    out = evaluate(runner, move, known, points)  # from Python

What depends on no variable is worked out at assembly, and what depends only on known values once a call.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uvar.compiled import Floats, Ints, inlined, internal, kernel
from uvar.tape.dispatch import CODES, FIXED, on_cells, on_rows
from uvar.tape.evaluation import at_points
from uvar.tape.graph import Tape
from uvar.tape.operations import OPERATIONS

CHUNK = 256  # columns at a time, so that the live rows stay in the nearest cache
_ROW = CHUNK + 8  # or rows would compete for the same lines of that cache
# A routine's lines come in this order. Those that read or write a caller's array are (index there, place).
_KNOWN, _ONCE, _READ, _EACH, _WRITE = range(5)
_SWAPPED = {"add": "add", "mul": "mul", "sub": "sub from", "div": "div into"}


class Runner(NamedTuple):
    code: NDArray[np.uint32]
    spans: Ints  # [routine, the first line of each of its parts, and then its end]
    cells: Floats  # constants, curves and working space, so one runner serves one thread


class Routines:
    """Collects routines for one runner."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self._code: list[tuple[int, ...]] = []
        self._spans: list[list[int]] = []
        self._cells: list[float] = []
        self._rows: list[int] = []  # shared by all the routines
        self._tables: dict[object, int] = {}  # where each map's is among the cells

    def add(self, wanted: Sequence[int], known: Sequence[int] = (), varying: Sequence[int] = ()) -> int:
        """The number of a new routine. A `known` slot has one value a call; a `varying` one, one a column."""
        nodes, given = self.tape.nodes, {*known, *varying}
        order = self.tape.ancestors(wanted, stop=given)
        levels = dict.fromkeys(known, _ONCE) | dict.fromkeys(varying, _EACH)
        for slot in (slot for slot in order if slot not in given):
            levels[slot] = max((levels[arg] for arg in nodes[slot].args), default=0)
        constants = [slot for slot in order if not levels[slot]]
        places = {
            slot: self._store([float(value)])
            for slot, value in zip(constants, at_points(self.tape, constants, {}), strict=True)
        }
        places |= {slot: self._store([0.0]) for slot in order if levels[slot] == _ONCE}
        once, each = ([s for s in order if levels[s] == k and s not in given] for k in (_ONCE, _EACH))
        parts: list[list[tuple[int, ...]]] = [
            [(k, places[slot]) for k, slot in enumerate(known) if slot in places],
            [
                (CODES[nodes[s].op], places[s], *map(places.__getitem__, nodes[s].args), *self._data(s))
                for s in once
            ],
        ]
        if varying:
            parts += self._columns(wanted, {s: varying.index(s) for s in order if s in varying}, each, places)
        else:
            parts += [[], [], [(k, places[slot]) for k, slot in enumerate(wanted)]]
        self._spans.append(np.cumsum([len(self._code), *map(len, parts)]).tolist())
        self._code += [(*line, 0, 0, 0, 0)[:6] for part in parts for line in part]
        return len(self._spans) - 1

    def finish(self) -> Runner:
        cells = aligned(len(self._cells))
        cells[:] = self._cells
        spans = np.array(self._spans, np.int64).reshape(-1, _WRITE + 2)
        return Runner(np.array(self._code, np.uint32).reshape(-1, 6), spans, cells)

    def _columns(
        self, wanted: Sequence[int], inputs: dict[int, int], order: list[int], cells: dict[int, int]
    ) -> list[list[tuple[int, ...]]]:
        """The parts that run on rows. A row is used again once its value is dead."""
        steps, free, kept = self._steps(wanted, order, cells), self._rows[::-1], {*wanted}
        last_use = {arg: slot for slot, (_, args) in steps.items() for arg in args}
        lines: list[tuple[int, ...]] = []

        def new_row() -> int:
            if not free:
                self._store([0.0] * (-len(self._cells) % 8))
                self._rows.append(self._store([0.0] * _ROW))
            return free.pop() if free else self._rows[-1]

        def row(slot: int) -> int:
            if slot not in rows:
                rows[slot] = new_row()
                lines.append((CODES["copy" + FIXED], rows[slot], cells[slot]))
            return rows[slot]

        rows = {slot: new_row() for slot in inputs}
        reads: list[tuple[int, ...]] = [(k, rows[slot]) for slot, k in inputs.items()]
        for slot, (op, args) in steps.items():
            if op.endswith(FIXED):
                sources = [*map(row, args[:-1]), cells[args[-1]]]
            else:
                sources = [*map(row, args), *self._data(slot)]
            rows[slot] = new_row()
            lines.append((CODES[op], rows[slot], *sources))
            free += [rows.pop(arg) for arg in {*args} - kept if last_use[arg] == slot and arg in rows]
        return [reads, lines, [(k, row(slot)) for k, slot in enumerate(wanted)]]

    def _steps(
        self, wanted: Sequence[int], order: list[int], cells: dict[int, int]
    ) -> dict[int, tuple[str, tuple[int, ...]]]:
        """Each slot's line and arguments. A multiple that only one sum uses is merged into that."""
        nodes, steps = self.tape.nodes, dict[int, tuple[str, tuple[int, ...]]]()
        uses = Counter([*wanted, *(arg for slot in order for arg in nodes[slot].args)])
        for slot in order:
            op, args, _ = nodes[slot]
            if op in _SWAPPED and args[0] in cells:
                op, args = _SWAPPED[op], args[::-1]
            if op + FIXED in CODES and args[1] in cells:
                op += FIXED
            for a, b in (args, args[::-1]) if op == "add" else ():
                if uses[b] == 1 and b in steps and steps[b][0] == "mul" + FIXED:
                    op, args = "add mul" + FIXED, (a, *steps.pop(b)[1])
                    break
            steps[slot] = op, args
        return steps

    def _data(self, slot: int) -> list[int]:
        op, _, data = self.tape.nodes[slot]
        if not OPERATIONS[op].walls:
            return [] if data is None else [self._store([len(data.xs), *data.xs, *data.ys])]
        if data not in self._tables:
            self._tables[data] = self._store(data.table.tolist())
        return [self._store([*data.point_rule(op), self._tables[data]])]

    def _store(self, numbers: list[float]) -> int:
        self._cells += numbers
        return len(self._cells) - len(numbers)


def aligned(*shape: int) -> Floats:
    """Zeros that start on a line of the cache, where vector loads are quickest."""
    space = np.zeros(int(np.prod(shape)) + 7)
    return space[-space.ctypes.data // 8 % 8 :][: len(space) - 7].reshape(shape)


@inlined
def _lines(runner: Runner, routine: int, part: int) -> range:
    """Unsigned, which spares each index a test of its sign."""
    return range(np.uint64(runner.spans[routine, part]), np.uint64(runner.spans[routine, part + 1]))


@internal
def _once(runner: Runner, routine: int, known: Floats) -> None:
    code, _, cells = runner
    for k in _lines(runner, routine, _KNOWN):
        cells[code[k, 1]] = known[code[k, 0]]
    for k in _lines(runner, routine, _ONCE):
        on_cells(cells, code[k, 0], code[k, 1], code[k, 2], code[k, 3], code[k, 4], code[k, 5])


@inlined
def at_point(runner: Runner, routine: int, known: Floats, out: Floats) -> None:
    """Run a routine in which nothing varies."""
    _once(runner, routine, known)
    for k in _lines(runner, routine, _WRITE):
        out[runner.code[k, 0]] = runner.cells[runner.code[k, 1]]


@internal
def at_columns(runner: Runner, routine: int, known: Floats, points: Floats, out: Floats, count: int) -> None:
    """Run a routine on the first `count` columns. `out` may be `points` itself."""
    code, _, cells = runner
    _once(runner, routine, known)
    for start in range(0, count, CHUNK):
        first, size = np.uint64(start), np.uint64(CHUNK if count - start > CHUNK else count - start)
        for k in _lines(runner, routine, _READ):
            index, row = code[k, 0], code[k, 1]
            for j in range(size):
                cells[row + j] = points[index, first + j]
        whole = (np.int64(size) + 3) & -4  # whole vectors are quicker than a remainder
        for k in _lines(runner, routine, _EACH):
            on_rows(cells, code[k, 0], code[k, 1], code[k, 2], code[k, 3], code[k, 4], code[k, 5], whole)
        for k in _lines(runner, routine, _WRITE):
            index, row = code[k, 0], code[k, 1]
            for j in range(size):
                out[index, first + j] = cells[row + j]


def evaluate(runner: Runner, routine: int, known: ArrayLike, points: ArrayLike) -> Floats:
    """The wanted slots of a routine in which something varies, as [slot, column]."""
    points = np.ascontiguousarray(points, dtype=float)
    out = np.empty((runner.spans[routine, -1] - runner.spans[routine, _WRITE], points.shape[1]))
    fill(runner, routine, np.array(known, dtype=float), points, out, points.shape[1])
    return out


def fill(runner: Runner, routine: int, known: Floats, points: Floats, out: Floats, count: int) -> None:
    """`at_columns`, from Python."""
    _fill(*runner, routine, known, points, out, count)  # Numba is slow to recognise a named tuple


@kernel
def _fill(
    code: NDArray[np.uint32],
    spans: Ints,
    cells: Floats,
    routine: int,
    known: Floats,
    points: Floats,
    out: Floats,
    count: int,
) -> None:
    at_columns(Runner(code, spans, cells), routine, known, points, out, count)
