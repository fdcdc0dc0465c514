"""Pieces of a density that have one form, such as the rows of a fit, are worked on together as arrays."""

import copy
import dataclasses
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints
from uvar.inference.mode_formulas import Formulas, of_chance, of_values
from uvar.inference.mode_means import Mean
from uvar.inference.problem import linked
from uvar.models.templates import copied
from uvar.solvers.scaling.matrices import Matrix
from uvar.tape.calculus import gradient
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Number, Tape, Variable
from uvar.tape.laws import Mechanism
from uvar.tape.prepared import Prepared
from uvar.tape.structure import nonlinear_in

Item = int | float  # the place of a value that varies, or a constant
Entry = tuple[Expr, Ints, Ints]  # of a matrix: a formula, and its row and column for each member
Filler = Callable[..., None]


class Piece(NamedTuple):
    """Some of a mechanism's values, which share no draw with the others. Alike pieces have one `form`."""

    mechanism: Mechanism
    places: list[int]
    draws: list[int]
    leaves: list[int]  # the slots of its numbers and arguments
    form: Hashable


def pieces(mechanism: Mechanism) -> list[Piece]:
    tape, laws = mechanism.tape, mechanism.laws
    behind = [_behind(mechanism, slot) for slot in mechanism.values]
    draws = [[slot for slot in slots if slot in laws and not laws[slot].is_constant] for slots in behind]
    found = []
    for places in linked(draws) if draws[1:] else [[0]]:
        slots = sorted({slot for k in places for slot in behind[k]}) if places[1:] else behind[places[0]]
        local, leaves, form = {slot: k for k, slot in enumerate(slots)}, [], list[Hashable]()
        for slot in slots:
            op, args, data = tape.nodes[slot]
            if args:
                form.append((op, data, *map(local.__getitem__, args)))
            elif slot in laws:
                form.append((laws[slot].kind, *map(local.__getitem__, laws[slot].parameters)))
            else:
                form.append(None)
                leaves.append(slot)
        form += [(local[mechanism.values[k]], k in mechanism.angles) for k in places]
        found.append(
            Piece(mechanism, places, sorted({s for k in places for s in draws[k]}), leaves, (*form,))
        )
    return found


def _behind(mechanism: Mechanism, slot: int) -> list[int]:
    nodes, laws, seen = mechanism.tape.nodes, mechanism.laws, {slot}
    for own in (queue := [slot]):
        for other in laws[own].parameters if own in laws else nodes[own][1]:
            if other not in seen:
                seen.add(other)
                queue.append(other)
    return sorted(queue)


class Group:
    """Each member gives the items for its piece's leaves, and then for its values unless it is a chance.

    Once it is `finished`, its values are rows: one for each of the `roots` and members, by root.
    """

    def __init__(self, piece: Piece, label: str) -> None:
        self.piece, self.label = piece, label
        self.members: list[Sequence[Item]] = []

    def finished(self) -> Formulas:
        (mechanism, places, _, leaves, _), tape = self.piece, Tape()
        self.tape, slots, members = tape, [], self.members
        listed: Any = zip(*members, strict=True)
        self.count = len(members)
        if members[0] and np.ndim(members[0][-1]):  # each stands for many
            sizes = [np.size(member[-1]) for member in members]
            listed = [np.concatenate([*map(np.full, sizes, column)]) for column in listed]
            self.count = sum(sizes)
        self.known: dict[Variable, Floats] = {}
        self.columns: dict[int, Ints] = {}  # by slot, the places of an item that varies
        self._places: list[Any] = []  # the same, with one number where all members share the item
        for k, column in enumerate(map(np.asarray, listed)):
            is_shared = column[0] == column[-1] and (column == column[0]).all()
            if column.dtype != float:
                slots.append(tape.variable(Variable("state", str(k))))
                self.columns[slots[-1]] = column
                self._places.append(column.item(0) if is_shared else column)
            elif is_shared:
                slots.append(tape.number(Number(*[column.item(0)] * 3)))
            else:
                slots.append(tape.variable(variable := Variable("known", str(k))))
                self.known[variable] = column
        angles = tuple(k for k, place in enumerate(places) if place in mechanism.angles)
        part = dataclasses.replace(
            mechanism, values=tuple(mechanism.values[k] for k in places), angles=angles
        )
        own = copied(part, tape, dict(zip(leaves, slots, strict=False)))
        self.roots: list[Expr] = []
        formulas = of_values(own, slots[len(leaves) :]) if slots[len(leaves) :] else of_chance(own)
        self.mean = Mean(formulas.mean, self.count) if formulas.mean else None
        return formulas

    def varies(self, value: Expr) -> bool:
        return not self.columns.keys().isdisjoint(self.tape.ancestors([value.slot]))

    @property
    def is_affine(self) -> bool:
        return not nonlinear_in(self.tape, [root.slot for root in self.roots], self.columns)

    def evaluate(self, formulas: Sequence[Expr], items: Floats) -> Floats:
        """[formula, member]"""
        self.prepared(formulas)(items, found := np.empty((len(formulas), self.count)))
        return found

    def prepared(self, formulas: Sequence[Expr], weighs: bool = False) -> Filler:
        """A function of the items, a [formula, member] to fill, and a weight for each root if it `weighs`."""
        slots, mean = [*self.columns, *(self._weights() if weighs else ())], self.mean
        run: Callable[[list[Any]], list[Any]]
        if mean:
            names = [self.tape.nodes[slot].data for slot in slots]

            def run(inputs: list[Any]) -> list[Any]:
                return mean.evaluate(formulas, self.known | dict(zip(names, inputs, strict=True)))
        else:
            run = Prepared(self.tape, [formula.slot for formula in formulas], slots, self.known)

        def fill(items: Floats, out: Floats, *weights: Floats) -> None:
            for k, value in enumerate(run([*map(items.__getitem__, self._places), *weights])):
                out[k] = value

        return fill

    def for_points(self) -> "Group":
        """A copy for items that have one more axis, which runs over points."""
        other = copy.copy(self)
        other.known = {variable: column[:, None] for variable, column in self.known.items()}
        return other

    def given(self, items: Floats) -> dict[Variable, Floats]:
        return self.known | {self.tape.nodes[slot].data: items[own] for slot, own in self.columns.items()}

    def slopes(self) -> Iterator[Entry]:
        """The Jacobian's entries."""
        members = np.arange(self.count)
        for k, root in enumerate(self.roots):
            for slot, slope in self._gradient(root):
                yield slope, k * self.count + members, self.columns[slot]

    def bends(self) -> Iterator[Entry]:
        """Those of one triangle of the Hessian of the roots' weighted sum, with half of its diagonal."""
        total = sum(
            (r * r.at(w) for r, w in zip(self.roots, self._weights(), strict=True)), lift(self.tape, 0)
        )
        for a, slope in self._gradient(total):
            for b, bend in self._gradient(slope, a):
                yield bend * (0.5 if a == b else 1), self.columns[a], self.columns[b]

    def _weights(self) -> list[int]:
        return [self.tape.variable(Variable("known", f"w{k}")) for k in range(len(self.roots))]

    def _gradient(self, value: Expr, last: float = math.inf) -> Iterator[tuple[int, Expr]]:
        slots = [slot for slot in self.tape.ancestors([value.slot]) if slot in self.columns and slot <= last]
        return zip(slots, gradient(value, slots), strict=True)


class Derivatives:
    """The Jacobian of the items and then the groups' rows, or else half of a Hessian. Both are by item."""

    def __init__(
        self, spans: Sequence[tuple[Group, slice]], shape: tuple[int, int], is_dense: bool, is_second: bool
    ) -> None:
        self._shape, self._is_dense, self._parts = shape, is_dense, []
        rows, columns = [np.arange(end := 0 if is_second else shape[1])], [np.arange(end)]
        for group, span in spans:
            if entries := [*(group.bends() if is_second else group.slopes())]:
                formulas, own_rows, own_columns = zip(*entries, strict=True)
                rows += own_rows if is_second else [own + span.start for own in own_rows]
                columns += own_columns
                part = slice(end, end := end + len(formulas) * group.count)
                self._parts.append((group.prepared(formulas, is_second), part, span, group.count))
        self._data, self._places = np.ones(end), (np.concatenate(rows), np.concatenate(columns))
        self._cells = self._places[1] * shape[0] + self._places[0]  # by column, as a fit has few of those

    def at(self, items: Floats, weights: Floats | None = None) -> Matrix:
        """A derivative that is undefined or infinite counts as 0."""
        data, (height, width) = self._data, self._shape
        for fill, part, span, count in self._parts:
            own = () if weights is None else weights[span].reshape(-1, count)
            fill(items, data[part].reshape(-1, count), *own)
        if not math.isfinite(data @ data):
            data[~np.isfinite(data)] = 0
        if self._is_dense:
            return np.bincount(self._cells, data, height * width).reshape(width, height).T
        return sparse.csr_array((data, self._places), shape=self._shape)
