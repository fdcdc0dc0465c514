"""Polyhedra that hold, and that lie within, a lifted one for every choice of its blurred numbers."""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from itertools import compress
from typing import NamedTuple

from uvar.solvers.convex.program import Program
from uvar.solvers.polyhedra.budget import spend
from uvar.solvers.polyhedra.lifted import ONE, Form, Lifted, Row, added
from uvar.solvers.polyhedra.vectors import rational

Sizes = dict[int, Fraction]  # a bound on the magnitude of each variable that has a blurred coefficient


class Enclosures(NamedTuple):
    """The true set lies within `blur` of the outer image, and holds what is that deep in the inner one."""

    outer: Lifted
    inner: Lifted
    blur: list[Fraction]


class Inexact(NamedTuple):
    """`errors` has the error of each number in `nominal`, in the same place."""

    nominal: Lifted
    errors: Lifted

    @staticmethod
    def of(program: Program) -> "Inexact":
        def error_of(value: float, error: float) -> Fraction:
            return Fraction(error) + abs(rational(value) - Fraction(value)) if error else Fraction(0)

        nominal = Lifted.of(program, lambda value, error: rational(value) if error else Fraction(value))
        return Inexact(nominal, Lifted.of(program, error_of))

    def is_flat(self, strict: Iterable[bool]) -> bool:
        """Whether the equations alone prove it so. Only those on `strict` rows count."""
        outputs = [*zip(self.nominal.outputs, self.errors.outputs, strict=True)]
        shown = {
            j
            for form, error in outputs
            if len(used := _used([form, error])) == 1
            for j in _sure(form, error) & used
        }
        equations = [
            (row.form, error.form) for row, error in compress(self._rows(), strict) if row.is_equation
        ]
        if any(_sure(*pair) and _used(pair) <= shown for pair in equations):
            return True
        # An equation with a variable of its own is independent of the rest, whatever the numbers are.
        free = len(self.variables())
        uses = Counter(j for pair in equations for j in _used(pair))
        for pair in reversed(equations):
            free -= any(uses[j] == 1 for j in _sure(*pair))
            uses.subtract(_used(pair))
        return free < len(outputs)

    def blurred_variables(self) -> list[int]:
        return sorted(_used([*self.errors.outputs, *(row.form for row in self.errors.rows)]))

    def enclosures(self, sizes: Sizes) -> Enclosures:
        """Of the part where the variables are within their sizes.

        A blurred equation has no inner points of its own, so each is first solved for a variable, and its
        error becomes a variable in [-1, 1]. That error depends on the point, but by Brouwer's theorem a point
        that allows for every value of it has a true one.
        """
        rows = self.nominal.rows + [Row({j: Fraction(1)}, -size, size) for j, size in sizes.items()]
        errors = self.errors.rows + [Row({}, None, None)] * len(sizes)
        forms = dict(enumerate([*(row.form for row in rows), *self.nominal.outputs]))
        first = 1 + max(self.variables(), default=0)
        uses = Counter(j for form in forms.values() for j in form)
        for i, (row, error) in enumerate(self._rows()):
            weights = {j: abs(x) * sizes.get(j, 1) for j, x in forms[i].items() if ONE < j < first}
            if row.lo is not None and row.is_equation and weights:
                # A small pivot would magnify the error.
                least = max(weights.values()) / 1000
                j = min((j for j, weight in weights.items() if weight >= least), key=uses.__getitem__)
                margin = _margin(error.form, sizes) + above(max(error.lo or 0, error.hi or 0))
                pivot = added(forms.pop(i), {ONE: -row.lo, first + i: margin})
                spend(len(forms) / 4)
                forms |= {
                    k: added(form, pivot, -form[j] / pivot[j]) for k, form in forms.items() if j in form
                }
        made = Enclosures(Lifted([], []), Lifted([], []), [])
        for i, form in forms.items():
            own = errors[i].form if i < len(rows) else self.errors.outputs[i - len(rows)]
            margin = _margin(own, sizes) + above(sum(above(abs(x)) for j, x in form.items() if j >= first))
            form = {j: x for j, x in form.items() if j < first}
            for side, lifted in ((1, made.outer), (-1, made.inner)):
                if i < len(rows):
                    lifted.rows.append(_widened(rows[i]._replace(form=form), errors[i], margin, side))
                else:
                    lifted.outputs.append(form)
            if i >= len(rows):
                made.blur.append(margin)
        return made

    def directions(self) -> "Inexact":
        """The cone of directions that stay inside for ever."""

        def slope(form: Form) -> Form:
            return {j: x for j, x in form.items() if j != ONE}

        def cone(lifted: Lifted) -> Lifted:
            rows = [Row(slope(form), *(end and 0 * end for end in ends)) for form, *ends in lifted.rows]
            return Lifted(rows, [*map(slope, lifted.outputs)])

        return Inexact(*map(cone, self))

    def _rows(self) -> Iterable[tuple[Row, Row]]:
        return zip(self.nominal.rows, self.errors.rows, strict=True)

    def variables(self) -> set[int]:
        return _used(form for rows, outputs in self for form in (*outputs, *(row.form for row in rows)))


def _used(forms: Iterable[Form]) -> set[int]:
    return {j for form in forms for j in form} - {ONE}


def _sure(form: Form, error: Form) -> set[int]:
    """The variables whose coefficients cannot be zero."""
    return {j for j, x in form.items() if j != ONE and abs(x) > error.get(j, 0)}


def above(number: Fraction | int) -> Fraction:
    """A little more, with few digits."""
    spend(30)
    unit = Fraction(2) ** (number.numerator.bit_length() - number.denominator.bit_length() - 6)
    return -(-number // unit) * unit


def _margin(error: Form, sizes: Sizes) -> Fraction:
    spend(20 * len(error))
    return above(sum(x if j == ONE else x * sizes[j] for j, x in error.items()))


def _widened(row: Row, error: Row, margin: Fraction, side: int = 1) -> Row:
    lo = None if row.lo is None else row.lo - side * above(margin + (error.lo or 0))
    hi = None if row.hi is None else row.hi + side * above(margin + (error.hi or 0))
    return Row(row.form, lo, hi)
