"""A convex branch of a network as one sparse program, built from whole arrays."""

import collections
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints
from uvar.inference.branches import Branch
from uvar.inference.problem import Problem
from uvar.inference.readings import joined
from uvar.interval.rounding import EPS, TINY
from uvar.models.maps import Shift
from uvar.models.nodes import Node
from uvar.solvers.convex.program import Affine, Blurred, Program

_INPUTS, _VALUES = operator.attrgetter("inputs"), operator.attrgetter("values")


class Owned(NamedTuple):
    """A program, with the node that each row and each ball comes from."""

    program: Program
    row_owners: Ints
    ball_owners: Ints


class _Rows:
    """Affine rows, collected in blocks. Each row may carry more numbers."""

    def __init__(self, extras: int) -> None:
        self.count = 0
        self._entries: list[Sequence[Any]] = [[np.zeros(0, dtype=np.int64)] * 2 + [np.zeros(0)] * 2]
        self._rows: list[Sequence[Floats]] = [[np.zeros(0)] * (2 + extras)]

    def put(self, rows: Ints, columns: Ints, weights: Floats, errors: Floats) -> None:
        """Entries of the block that is open."""
        self._entries.append((rows + self.count, columns, weights, errors))

    def close(self, offset: Blurred, *extras: Floats) -> None:
        self._rows.append((offset.value, offset.error, *extras))
        self.count += len(offset.value)

    def copy(self, affine: Affine, columns: Ints, *extras: Floats) -> None:
        matrix = affine.matrix
        self.put(
            np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr)),
            columns[matrix.indices],
            matrix.data,
            affine.error,
        )
        self.close(affine.offset, *extras)

    def finish(self, known: Blurred, variables: int) -> tuple[Affine, list[Floats]]:
        """Negative columns count back from the end of the `known` values, which move into the offset."""
        rows, columns, weights, errors = map(np.concatenate, zip(*self._entries, strict=True))
        offset, error, *extras = map(np.concatenate, zip(*self._rows, strict=True))
        fixed, free = np.flatnonzero(columns < 0), np.flatnonzero(columns >= 0)
        at, w, v, blur = rows[fixed], weights[fixed], known.value[columns[fixed]], known.error[columns[fixed]]

        def total(terms: Any) -> Floats:
            return np.bincount(at, terms, self.count).astype(float, copy=False)

        with np.errstate(over="ignore", invalid="ignore"):
            # A lone term of weight 1 is not rounded.
            roundings = np.maximum(total((v != 0) * (1.0 + (np.abs(w) != 1))) + (offset != 0) - 1, 0)
            error += total(np.abs(w) * blur + errors[fixed] * (np.abs(v) + blur))
            error += roundings * (EPS * (np.abs(offset) + total(np.abs(w * v))) + TINY**2)
            offset += total(w * v)
            error *= 1 + 8 * EPS * (1 + roundings)
        if not np.isfinite(offset + error).all():
            raise OverflowError
        order = free[np.argsort(rows[free] * variables + columns[free], kind="stable")]
        starts = np.concatenate([[0], np.cumsum(np.bincount(rows[free], minlength=self.count))])
        matrix = sparse.csr_array((weights[order], columns[order], starts), shape=(self.count, variables))
        return Affine(matrix, errors[order], Blurred(offset, error)), extras


def program_of(
    problem: Problem, nodes: Sequence[Node], branch: Branch, outputs: Sequence[str]
) -> Owned | None:
    """None unless every map is convex, and nothing is left to choose."""
    has_suspects = problem.suspects and any(problem.budgets_of(node) for node in nodes if node.values)
    if branch.coded or branch.options or has_suspects:
        return None
    # A reading that is a set is one more node, with the same owner.
    listed, owners = [*nodes], [*range(len(nodes))]
    for k, node in enumerate(nodes if problem.limits else ()):
        listed += (limits := [problem.limits[name] for name in node.values if name in problem.limits])
        owners += [k] * len(limits)
    cases = [node.case(branch.states) if node.switches else node.cases.get(()) for node in listed]
    patterns: dict[Any, list[int]] = collections.defaultdict(list)
    others: list[tuple[int, Node, Program]] = []
    last, group = None, list[int]()
    for k, case in enumerate(cases):
        if isinstance(case, Shift):
            if last is None or case.terms is not last.terms or case.parents != last.parents:
                terms = [(place, matrix is None) for place, matrix in case.terms]
                last, group = case if terms else None, patterns[case.shape, case.parents, *terms]
            group.append(k)
        elif case is not None:
            if case.program is None:
                return None
            others.append((owners[k], listed[k], case.program))
    shifts = [
        [[*map(table.__getitem__, group)] for table in (owners, listed, cases)] for group in patterns.values()
    ]
    try:
        return _Assembly(problem, nodes, outputs).program(shifts, others, branch.exact)
    except OverflowError:  # intervals cope with it
        return None


class _Assembly:
    def __init__(self, problem: Problem, nodes: Sequence[Node], outputs: Sequence[str]) -> None:
        self.outputs, self.shapes, values = outputs, problem.shapes, problem.values
        names = dict.fromkeys(itertools.chain(*map(_INPUTS, nodes), *map(_VALUES, nodes), outputs))
        known, free = (
            [*filter(values.__contains__, names)],
            [*itertools.filterfalse(values.__contains__, names)],
        )
        self.known = Blurred.of(joined(map(values.__getitem__, known)))
        starts = [*itertools.accumulate(self._sizes(known + free), initial=-len(self.known.value))]
        self.first = dict(zip(known + free, starts, strict=False))  # each name's first column
        self.variables = starts[-1]
        self.rows, self.balls = _Rows(6), _Rows(0)

    def program(
        self,
        shifts: Sequence[Sequence[Any]],
        others: Sequence[tuple[int, Node, Program]],
        exact: bool,
    ) -> Owned:
        for group in shifts:
            self._shifts(*group)
        ball_starts, ball_owners = [0], []
        for owner, node, own in others:
            columns = self._columns(node.values + node.inputs)
            hidden = np.arange(self.variables, self.variables + own.variables - len(columns))
            columns, self.variables = np.concatenate([columns, hidden]), self.variables + len(hidden)
            ends = own.lo.value, own.lo.error, own.hi.value, own.hi.error
            self.rows.copy(own.rows, columns, *ends, own.centres, np.full(len(own.centres), owner))
            ball_starts += (self.balls.count + own.ball_starts[1:]).tolist()
            ball_owners += [owner] * (len(own.ball_starts) - 1)
            self.balls.copy(own.balls, columns)
            exact &= own.exact
        outputs, columns = _Rows(0), self._columns(self.outputs)
        outputs.put(np.arange(len(columns)), columns, np.ones(len(columns)), np.zeros(len(columns)))
        outputs.close(Blurred(*np.zeros((2, len(columns)))))
        (rows, (*limits, centres, owners)), (balls, _), (results, _) = (
            part.finish(self.known, self.variables) for part in (self.rows, self.balls, outputs)
        )
        lo, hi = Blurred(*limits[:2]), Blurred(*limits[2:])
        program = Program(rows, lo, hi, centres, balls, np.array(ball_starts), results, exact)
        return Owned(program, owners.astype(np.int64), np.array(ball_owners, dtype=np.int64))

    def _sizes(self, names: Sequence[str]) -> list[int]:
        return [*map(math.prod, map(self.shapes.__getitem__, names))]

    def _columns(self, names: Sequence[str], size: int | None = None) -> Ints:
        """`size` saves work if the names all have the same."""
        first = np.fromiter(map(self.first.__getitem__, names), np.int64, len(names))
        if size is not None:
            return (first[:, None] + np.arange(size)).ravel()
        sizes = np.array(self._sizes(names), dtype=np.int64)
        return np.repeat(first - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())

    def _shifts(self, owners: Sequence[int], nodes: Sequence[Node], cases: Sequence[Shift]) -> None:
        """Nodes of one pattern, as the rows own - sum(matrix @ parent) - offset, within the noise."""
        count, size = len(cases), math.prod(cases[0].shape)
        rows, ones, zeros = np.arange(count * size), np.ones(count * size), np.zeros(count * size)

        def spread(values: Sequence[Any]) -> Blurred:
            values = values[:1] if all(map(operator.is_, values, itertools.repeat(values[0]))) else values
            try:
                array = np.array(values, dtype=float)
            except ValueError:  # some are scalars
                array = np.array(np.broadcast_arrays(*values), dtype=float)
            own = Blurred.of(array.reshape(len(values), -1))
            return Blurred(*(np.broadcast_to(x, (count, size)).ravel() for x in (own.value, own.error)))

        own = [*itertools.chain.from_iterable(map(_VALUES, nodes))]
        self.rows.put(rows, self._columns(own, size if len(own) == count else None), ones, zeros)
        for k, (place, matrix) in enumerate(cases[0].terms):
            columns = self._columns(
                [node.inputs[place] for node in nodes], math.prod(cases[0].parents[place])
            )
            if matrix is None:
                self.rows.put(rows, columns, -ones, zeros)
            else:
                stack = np.array([case.terms[k][1] for case in cases]).reshape(count * size, -1)
                i, j = np.nonzero(stack)
                weights = Blurred.of(-stack[i, j])
                self.rows.put(i, columns[i // size * stack.shape[1] + j], weights.value, weights.error)
        cases = cases[:1] if cases.count(cases[0]) == count else cases
        offset = spread([0 if case.offset is None else case.offset for case in cases])
        lo, hi = map(spread, zip(*[case.limits or (0, 0) for case in cases], strict=True))
        is_scaled = np.isfinite(lo.value) & np.isfinite(hi.value) & (lo.value < hi.value)
        centres = np.add(lo.value / 2, hi.value / 2, where=is_scaled, out=np.full(len(rows), np.nan))
        ends = lo.value, lo.error, hi.value, hi.error
        self.rows.close(Blurred(-offset.value, offset.error), *ends, centres, np.repeat(owners, size))
