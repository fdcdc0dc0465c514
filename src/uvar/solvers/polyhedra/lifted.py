"""A polyhedron as the image of one with more variables, in rational numbers."""

import itertools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from uvar.solvers.convex.program import Affine, Blurred, Program
from uvar.solvers.polyhedra.budget import spend
from uvar.solvers.polyhedra.vectors import rational

Form = dict[int, Fraction]  # an affine function: each variable's coefficient, and the constant under ONE
ONE = -1
Reader = Callable[[float, float], Fraction]  # from a blurred number's value and error


class Row(NamedTuple):
    form: Form
    lo: Fraction | None
    hi: Fraction | None

    @property
    def is_equation(self) -> bool:
        return self.lo is not None and self.lo == self.hi


class Lifted(NamedTuple):
    """The values of `outputs` over all points that keep each row between its limits."""

    rows: list[Row]
    outputs: list[Form]

    @staticmethod
    def of(program: Program, read: Reader = lambda value, _: rational(value)) -> "Lifted":
        if len(program.ball_starts) > 1:
            raise ValueError("a program with balls is not a polyhedron")
        rows = [*map(Row, _forms(program.rows, read), _limits(program.lo, read), _limits(program.hi, read))]
        if math.inf in program.lo.value or -math.inf in program.hi.value:
            rows.append(Row({}, Fraction(1), None))
        return Lifted(rows, _forms(program.outputs, read))


def added(a: Form, b: Form, factor: Fraction | int = 1) -> Form:
    """a + factor * b"""
    total = dict(a)
    for j, coefficient in b.items():
        spend(20, coefficient.denominator.bit_length() + factor.denominator.bit_length())
        if value := total.pop(j, 0) + factor * coefficient:
            total[j] = value
    return total


def _limits(limits: Blurred, read: Reader) -> list[Fraction | None]:
    pairs = zip(limits.value.tolist(), limits.error.tolist(), strict=True)
    return [None if math.isinf(value) else read(value, error) for value, error in pairs]


def _forms(affine: Affine, read: Reader) -> list[Form]:
    matrix, forms = affine.matrix, []
    spend(25 * (matrix.nnz + 3 * matrix.shape[0]))
    entries = [*zip(matrix.indices.tolist(), matrix.data.tolist(), affine.error.tolist(), strict=True)]
    for i, (start, stop) in enumerate(itertools.pairwise(matrix.indptr)):
        form = {ONE: read(float(affine.offset.value[i]), float(affine.offset.error[i]))}
        for j, value, error in entries[start:stop]:
            form[j] = form[j] + read(value, error) if j in form else read(value, error)
        forms.append({j: value for j, value in form.items() if value})
    return forms
