"""Between the two forms of a set: a region as a union of convex programs, and a program as a region."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from uvar.solvers.convex.program import Affine, Blurred, Program
from uvar.tape.conditions import (
    HIGHEST,
    LOWEST,
    ZERO,
    AtLeast,
    Condition,
    Region,
    Within,
    all_of,
    any_of,
    flattened,
    fresh,
)
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Number, Tape
from uvar.tape.terms import ONE, Sum, Terms, reciprocal, times

MAX_PIECES = 256
_MAX_CORNER_ROWS = 4096  # the rows that abs, min and max may expand into


class _Row(NamedTuple):
    value: Sum
    lo: Number
    hi: Number
    centre: float


class _Ball(NamedTuple):
    rows: list[Sum]


_Piece = list[_Row | _Ball]


class _NotConvex(Exception):
    pass


def pieces(region: Region) -> list[Program] | None:
    """Programs whose union is the region, or None if it is curved or would need too many."""
    reader = _Reader(region.tape, scaled=False)
    try:
        found, outputs = reader.pieces(all_of(region.conditions)), [*map(reader.affine, region.outputs)]
        columns = region.variables()
        return [_program(piece, outputs, columns, region.exact) for piece in found]
    except _NotConvex:
        return None


def program_of(region: Region, columns: Sequence[int]) -> Program | None:
    """The region as one program over these variables, if it is one at every scale."""
    reader = _Reader(region.tape, scaled=True)
    try:
        found, outputs = reader.pieces(all_of(region.conditions)), [*map(reader.affine, region.outputs)]
        return _program(found[0], outputs, columns, region.exact) if len(found) == 1 else None
    except _NotConvex:
        return None


def convex_among(tape: Tape, conditions: Iterable[Within]) -> list[Within]:
    reader, found = _Reader(tape, scaled=False), list[Within]()
    for condition in conditions:
        with contextlib.suppress(_NotConvex):
            found += [condition] * (len(reader.pieces(condition)) == 1)
    return found


class _Reader:
    def __init__(self, tape: Tape, scaled: bool) -> None:
        self.tape, self.terms, self.scaled, self.corners = tape, Terms(tape), scaled, 0

    def affine(self, slot: int) -> Sum:
        value = self.terms.of(slot)
        if any(self.tape.nodes[term].op != "variable" for term in value.weights):
            raise _NotConvex
        return value

    def pieces(self, condition: Condition) -> list[_Piece]:
        if isinstance(condition, Within):
            return self._leaf(condition)
        needed, parts = condition
        if needed == len(parts):
            needed = len(parts := tuple(flattened(parts)))
        if _has_many_ways(AtLeast(needed, parts)) or any(map(_has_many_ways, parts)):
            raise _NotConvex
        found: list[_Piece] = []
        for chosen in itertools.combinations([self.pieces(part) for part in parts], max(needed, 0)):
            if len(found) + math.prod(map(len, chosen)) > MAX_PIECES:
                raise _NotConvex
            found += ([*itertools.chain(*choice)] for choice in itertools.product(*chosen))
        return found

    def _leaf(self, leaf: Within) -> list[_Piece]:
        if leaf.angle:
            raise _NotConvex
        value, centre = self.terms.of(leaf.slot), self._centre(leaf)
        ops = {term: self.tape.nodes[term].op for term in value.weights}
        if all(op == "variable" for op in ops.values()):
            return [[_Row(value, leaf.lo, leaf.hi, centre)]]
        if all(op == "square" for op in ops.values()):
            return [[self._ball(value, leaf, centre)]]
        corners = [term for term, op in ops.items() if op in ("abs", "minimum", "maximum")]
        if not corners or self.tape.partial[leaf.slot]:
            raise _NotConvex
        return self.pieces(self._opened(leaf, value, corners[0]))

    def _centre(self, leaf: Within) -> float:
        if leaf.centre is None:
            return math.nan
        centre = self.terms.of(leaf.centre)
        if centre.weights and self.scaled:
            raise _NotConvex
        return math.nan if centre.weights else centre.constant.value

    def _ball(self, value: Sum, leaf: Within, centre: float) -> _Ball:
        level = reciprocal(leaf.hi) if leaf.hi.lo > 0 else None
        is_plain = (
            value.constant.lo >= 0 and leaf.lo.hi <= 0 and all(w.lo > 0 for w in value.weights.values())
        )
        if level is None or not is_plain or (self.scaled and (centre != 0 or leaf.lo != LOWEST)):
            raise _NotConvex
        rows = [] if value.constant == ZERO else [Sum({}, _root(times(value.constant, level)))]
        for term, weight in value.weights.items():
            factor = _root(times(weight, level))
            rows.append(self.affine((Expr(self.tape, self.tape.nodes[term].args[0]) * factor).slot))
        return _Ball(rows)

    def _opened(self, leaf: Within, value: Sum, corner: int) -> AtLeast:
        """max(a, b) <= c is a <= c and b <= c, while max(a, b) >= c is one or the other."""
        op, args, _ = self.tape.nodes[corner]
        weight, self.corners = value.weights[corner], self.corners + 4
        if weight.lo <= 0 <= weight.hi or self.corners > _MAX_CORNER_ROWS:
            raise _NotConvex
        first = Expr(self.tape, args[0])
        others = (first.at(term) * w for term, w in value.weights.items() if term != corner)
        rest = sum(others, lift(self.tape, value.constant))
        slots = [
            (rest + side * weight).slot for side in (first, -first if op == "abs" else first.at(args[1]))
        ]
        below, above = (all_of, any_of) if (weight.lo > 0) == (op != "minimum") else (any_of, all_of)
        sides = [below(leaf._replace(slot=slot, lo=LOWEST) for slot in slots)] * (leaf.hi != HIGHEST)
        return all_of(sides + [above(leaf._replace(slot=s, hi=HIGHEST) for s in slots)] * (leaf.lo != LOWEST))


def _has_many_ways(c: Condition) -> bool:
    return isinstance(c, AtLeast) and c.needed > 0 and math.comb(len(c.parts), c.needed) > MAX_PIECES


def _root(a: Number) -> Number:
    lo, hi = math.nextafter(math.sqrt(max(a.lo, 0)), 0), math.nextafter(math.sqrt(a.hi), math.inf)
    return ONE if a == ONE else Number(math.sqrt(a.value), lo, hi)


def _program(piece: _Piece, outputs: list[Sum], variables: Sequence[int], exact: bool) -> Program:
    columns = {slot: k for k, slot in enumerate(variables)}
    rows, balls = [p for p in piece if isinstance(p, _Row)], [p.rows for p in piece if isinstance(p, _Ball)]
    return Program(
        rows=_affine([row.value for row in rows], columns),
        lo=_blurred([row.lo for row in rows], limit=True),
        hi=_blurred([row.hi for row in rows], limit=True),
        centres=np.array([row.centre for row in rows], dtype=float),
        balls=_affine([*itertools.chain(*balls)], columns),
        ball_starts=np.cumsum([0, *map(len, balls)]),
        outputs=_affine(outputs, columns),
        exact=exact,
    )


def _affine(rows: list[Sum], columns: dict[int, int]) -> Affine:
    entries = [sorted((columns[slot], weight) for slot, weight in row.weights.items()) for row in rows]
    data = _blurred([weight for row in entries for _, weight in row])
    indices = np.array([column for row in entries for column, _ in row], dtype=np.int64)
    starts = np.cumsum([0, *map(len, entries)])
    matrix = sparse.csr_array((data.value, indices, starts), shape=(len(rows), len(columns)))
    return Affine(matrix, data.error, _blurred([row.constant for row in rows]))


def _blurred(numbers: list[Number], limit: bool = False) -> Blurred:
    value, lo, hi = np.array(numbers, dtype=float).reshape(-1, 3).T
    with np.errstate(invalid="ignore", over="ignore"):
        error = np.where(lo == hi, 0, np.nextafter(np.maximum(hi - value, value - lo), np.inf))
    if not np.isfinite(error).all() or not (limit or np.isfinite(value).all()):
        raise _NotConvex
    return Blurred(value.copy(), error)


def numbers(blurred: Blurred) -> list[Number]:
    value, error = blurred.value.ravel(), blurred.error.ravel()
    with np.errstate(over="ignore"):
        ends = (np.where(error > 0, np.nextafter(value + s * error, s * np.inf), value) for s in (-1, 1))
        return [*map(Number, value.tolist(), *(end.tolist() for end in ends))]


def region_of(program: Program) -> Region:
    tape = Tape()
    variables = [Expr(tape, fresh(tape)) for _ in range(program.variables)]

    def formulas(affine: Affine) -> Iterator[Expr]:
        matrix, weights = affine.matrix, numbers(Blurred(affine.matrix.data, affine.error))
        for row, offset in enumerate(numbers(affine.offset)):
            span = range(matrix.indptr[row], matrix.indptr[row + 1])
            yield sum((variables[matrix.indices[k]] * weights[k] for k in span), lift(tape, offset))

    centres = [None if math.isnan(c) else tape.number(Number(c, c, c)) for c in program.centres.tolist()]
    limits = zip(formulas(program.rows), numbers(program.lo), numbers(program.hi), centres, strict=True)
    conditions = [Within(row.slot, lo, hi, centre) for row, lo, hi, centre in limits]
    squares = [row.apply("square") for row in formulas(program.balls)]
    for start, stop in itertools.pairwise(program.ball_starts):
        conditions.append(
            Within(sum(squares[start:stop], lift(tape, 0)).slot, LOWEST, ONE, tape.number(ZERO))
        )
    return Region(tape, (*conditions,), tuple(row.slot for row in formulas(program.outputs)), program.exact)
