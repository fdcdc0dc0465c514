"""The simplex method in exact arithmetic, on a sparse tableau whose variables have limits."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from uvar.solvers.polyhedra.budget import spend
from uvar.solvers.polyhedra.cones import Description
from uvar.solvers.polyhedra.lifted import ONE, Form, Lifted
from uvar.solvers.polyhedra.vectors import Vector, length, negated, whole

Relation = dict[int, int]  # weights under which the changes of some variables sum to zero
GOAL = -2


class Tableau:
    """A point of a lifted polyhedron that can be moved about it.

    Each row and output is a variable too. A basic variable has a relation to the others, in which its own
    weight is negative.
    """

    def __init__(self, lifted: Lifted) -> None:
        forms = [*lifted.outputs, *(row.form for row in lifted.rows)]
        first = 1 + max((j for form in forms for j in form), default=ONE)
        self._outputs = range(first, first + len(lifted.outputs))
        self._value = [Fraction(0)] * first + [form.get(ONE, Fraction(0)) for form in forms]
        self._limits: dict[int, dict[int, Fraction]] = {-1: {}, 1: {}}  # those that hold so far, by side
        self._relations = {first + i: _relation(first + i, form) for i, form in enumerate(forms)}
        self.is_empty = not self._start(lifted)

    def furthest(self, direction: Sequence[int]) -> Vector:
        """(1, point) scaled for a point that is furthest along the direction, or (0, ray) if none is."""
        goal = {GOAL: -1} | {y: weight for y, weight in zip(self._outputs, direction, strict=True) if weight}
        for y in self._outputs:
            if y in goal and y in self._relations:
                goal = _without(y, goal, self._relations[y])
        self._relations[GOAL] = goal
        endless = self._push(GOAL, 1)
        del self._relations[GOAL]
        if endless:
            return whole([0, *(endless[1] * self._rate(y, endless[0]) for y in self._outputs)])
        values = [self._value[y] for y in self._outputs]
        spend(20 + 6 * len(values), length(value.denominator for value in values))
        return whole([1, *values])

    def constraints(self) -> Description | None:
        """Rows on (1, outputs), if the outputs settle every variable, so that nothing need be projected."""
        if len({j for relation in self._relations.values() for j in relation} - {*self._relations}) > len(
            self._outputs
        ):
            return None
        relations = dict(self._relations)
        for y in self._outputs:
            if hidden := [j for j in relations[y] if j not in self._outputs]:
                _exchange(relations, y, hidden[0])
        inequalities, equations = [], []
        for i, relation in relations.items():
            if any(j != i and j not in self._outputs for j in relation):
                return None
            spend(30 * len(self._outputs), length(relation.values()))
            slope = [relation.get(y, 0) for y in self._outputs]
            offset = -sum(weight * self._value[y] for weight, y in zip(slope, self._outputs, strict=True))
            if i in self._outputs:
                equations.append(whole([offset, *slope]))
            for side, limits in self._limits.items():
                if i in limits:
                    row = whole([offset + relation[i] * (limits[i] - self._value[i]), *slope])
                    inequalities.append(row if side < 0 else negated(row))
        return Description(tuple(inequalities), tuple(equations))

    def _start(self, lifted: Lifted) -> bool:
        """Meet the rows one at a time, keeping those before. False if one cannot be met."""
        uses = Counter(j for relation in self._relations.values() for j in relation)
        rows = [*enumerate(lifted.rows, self._outputs.stop)]
        # A row on one variable takes that variable's place, and an equation removes one. Other variables
        # stay out of the basis for as long as they can, which keeps it sparse.
        single = {i for i, row in rows if len(row.form.keys() - {ONE}) == 1}
        for i, row in sorted(rows, key=lambda item: (item[0] not in single, not item[1].is_equation)):
            if row.lo is not None and row.hi is not None and row.lo > row.hi:
                return False
            free = [j for j in self._relations[i] if j < self._outputs.start]
            if free and (i in single or row.is_equation):
                self._pivot(i, min(free, key=uses.__getitem__))
            ends = [(side, limit) for side, limit in ((-1, row.lo), (1, row.hi)) if limit is not None]
            for side, limit in ends:
                if (self._value[i] > limit) if side > 0 else (self._value[i] < limit):
                    self._limits[-side][i] = limit
                    self._push(i, -side)
                    if self._value[i] != self._limits[-side].pop(i):
                        return False
            for side, limit in ends:
                self._limits[side][i] = limit
            if row.is_equation:
                self._fix(i)
        return True

    def _fix(self, i: int) -> None:
        if others := [j for j in self._relations.get(i, ()) if j != i]:
            self._pivot(i, others[0])
        self._relations.pop(i, None)
        spend(len(self._relations) / 4)
        for relation in self._relations.values():
            relation.pop(i, None)

    def _push(self, goal: int, sign: int) -> tuple[int, int] | None:
        """Move a variable as far as it goes. If that is for ever, return what drives it, and which way."""
        stalled = False
        while True:
            gains = self._relations.get(goal, {goal: 1})
            spend(10 + 4 * len(gains))
            moves = [
                (j, sign if gain > 0 else -sign) for j, gain in gains.items() if j not in self._relations
            ]
            moves = [(j, side) for j, side in moves if not self._is_at(j, side)]
            # Bland's rule, after a step of no length, rules out cycles.
            for j, side in sorted(moves, key=lambda move: move[0] if stalled else -abs(gains[move[0]])):
                before = self._value[j]
                stop = self._move(j, side)
                if stop is None:
                    return j, side
                stalled = self._value[j] == before
                if stop != j:
                    self._pivot(stop, j)
                    break
            else:
                return None

    def _is_at(self, j: int, side: int) -> bool:
        limit = self._limits[side].get(j)
        return limit is not None and (limit is self._value[j] or limit == self._value[j])

    def _move(self, j: int, side: int) -> int | None:
        """Move a variable that is not basic, until some variable meets its limit. Return that one."""
        rates = {i: (side * row[j], -row[i]) for i, row in self._relations.items() if j in row and i != GOAL}
        spend(len(self._relations) / 4)
        spend(25 * (1 + len(rates)), length(own for _, own in rates.values()))
        rates[j] = side, 1
        stop, over, under = None, 0, 0  # the step is over / under
        for i in sorted(rates):
            rate, own = rates[i]
            if (limit := self._limits[1 if rate > 0 else -1].get(i)) is not None:
                value = self._value[i]
                room = abs(limit.numerator * value.denominator - value.numerator * limit.denominator) * own
                scale = limit.denominator * value.denominator * abs(rate)
                if stop is None or room * under < over * scale:
                    stop, over, under = i, room, scale
        if over:
            step = Fraction(over, under)
            for i, (rate, own) in rates.items():
                value, scale = self._value[i], own * step.denominator
                moved = value.numerator * scale + rate * step.numerator * value.denominator
                self._value[i] = Fraction(moved, value.denominator * scale)
        return stop

    def _rate(self, i: int, j: int) -> Fraction:
        return Fraction(self._relations[i].get(j, 0), -self._relations[i][i])

    def _pivot(self, leaving: int, entering: int) -> None:
        _exchange(self._relations, leaving, entering)
        if entering < self._outputs.start:  # it has no limits, and nobody asks for its value
            del self._relations[entering]


def _relation(own: int, form: Form) -> Relation:
    spend(10 + 5 * len(form))
    slope = {j: coefficient for j, coefficient in form.items() if j != ONE and coefficient}
    return dict(zip([own, *slope], whole([-1, *slope.values()]), strict=True))


def _exchange(relations: dict[int, Relation], leaving: int, entering: int) -> None:
    pivot = relations.pop(leaving)
    if pivot[entering] > 0:
        pivot = {j: -weight for j, weight in pivot.items()}
    spend(len(relations) / 4)
    for i, relation in relations.items():
        if entering in relation:
            relations[i] = _without(entering, relation, pivot)
    relations[entering] = pivot


def _without(j: int, relation: Relation, pivot: Relation) -> Relation:
    common = math.gcd(pivot[j], relation[j])
    own, other = -pivot[j] // common, relation[j] // common
    spend(10 + 1.5 * (len(relation) + len(pivot)), (pivot[j] * relation[j]).bit_length() // 3)
    total = {k: own * weight for k, weight in relation.items()}
    for k, weight in pivot.items():
        total[k] = total.get(k, 0) + other * weight
    divisor = math.gcd(*total.values())
    return {k: weight // divisor for k, weight in total.items() if weight}
