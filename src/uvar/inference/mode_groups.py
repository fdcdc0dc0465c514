"""Pieces of a density that have one form, such as the rows of a fit, are worked on together as arrays."""

import dataclasses
import functools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.inference.mode_formulas import Formulas, of_chance, of_values
from uvar.inference.mode_means import Mean
from uvar.inference.problem import linked
from uvar.models.templates import copied
from uvar.tape.calculus import derivative
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Number, Tape, Variable
from uvar.tape.laws import UNIFORM, Choice, Law, Mechanism
from uvar.tape.structure import nonlinear_in

Item = int | float  # the place of a value that varies, or a constant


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
    draws = [[slot for slot in slots if slot in laws and not _is_fixed(laws[slot])] for slots in behind]
    found = []
    for places in linked(draws) if draws[1:] else [[0]]:
        slots = sorted({slot for k in places for slot in behind[k]}) if places[1:] else behind[places[0]]
        local, leaves, form = {slot: k for k, slot in enumerate(slots)}, [], list[Hashable]()
        for slot in slots:
            op, args, data = tape.nodes[slot]
            if args:
                form.append((op, data, *map(local.__getitem__, args)))
            elif slot in laws:
                form.append((family_key(laws[slot].family), *map(local.__getitem__, laws[slot].parameters)))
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


def _is_fixed(law: Law) -> bool:
    return bool(law.family == UNIFORM) and law.parameters[0] == law.parameters[1]


def family_key(family: Any) -> Any:
    """Each frozen distribution has its own copy of scipy's family."""
    if isinstance(family, Choice):
        return family.values, None if family.weights is None else family.weights.tobytes()
    kind = type(family)
    is_named = kind.__module__.startswith("scipy.stats._") and kind.__name__.endswith("_gen")
    return kind if is_named else family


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
            stacks = [np.broadcast_arrays(*member) for member in members]
            listed = [np.concatenate(column) for column in zip(*stacks, strict=True)]
            self.count = len(listed[0])
        self.known: dict[Variable, Floats] = {}
        self.columns: dict[int, Ints] = {}  # by slot, the places of an item that varies
        for k, column in enumerate(map(np.array, listed)):
            if column.dtype != float:
                slots.append(tape.variable(Variable("state", str(k))))
                self.columns[slots[-1]] = column
            elif column.min() == column.max():
                slots.append(tape.number(Number(*[column.item(0)] * 3)))
            else:
                slots.append(tape.variable(variable := Variable("known", str(k))))
                self.known[variable] = column
        angles = tuple(k for k, place in enumerate(places) if place in mechanism.angles)
        part = dataclasses.replace(
            mechanism, values=tuple(mechanism.values[k] for k in places), angles=angles
        )
        copy = copied(part, tape, dict(zip(leaves, slots, strict=False)))
        self.roots: list[Expr] = []
        formulas = of_values(copy, slots[len(leaves) :]) if slots[len(leaves) :] else of_chance(copy)
        self.mean = Mean(formulas.mean, self.count) if formulas.mean else None
        return formulas

    def varies(self, value: Expr) -> bool:
        return not self.columns.keys().isdisjoint(self.tape.ancestors([value.slot]))

    @property
    def is_affine(self) -> bool:
        return not nonlinear_in(self.tape, [root.slot for root in self.roots], self.columns)

    def evaluate(self, formulas: Sequence[Expr], items: Floats, weights: Any = ()) -> Floats:
        """[formula, member]"""
        given = self.given(items) | {Variable("known", f"w{k}"): w for k, w in enumerate(weights)}
        found, slots = np.empty((len(formulas), self.count)), [formula.slot for formula in formulas]
        values = self.mean.evaluate(formulas, given) if self.mean else at_points(self.tape, slots, given)
        for k, value in enumerate(values):
            found[k] = value
        return found

    def given(self, items: Floats) -> dict[Variable, Floats]:
        return self.known | {self.tape.nodes[slot].data: items[own] for slot, own in self.columns.items()}

    @functools.cached_property
    def slopes(self) -> tuple[list[Expr], Ints, Ints]:
        """The formulas of the Jacobian's entries, and their rows and columns."""
        members, reach = np.arange(self.count), self._reach(self.roots)
        return _entries(
            (derivative(root, slot), k * self.count + members, self.columns[slot])
            for k, root in enumerate(self.roots)
            for slot in reach[root.slot]
        )

    @functools.cached_property
    def bends(self) -> tuple[list[Expr], Ints, Ints]:
        """Likewise for one triangle of the Hessian of the roots' weighted sum, with half of its diagonal."""
        weights = (self.tape.variable(Variable("known", f"w{k}")) for k in range(len(self.roots)))
        total = sum((r * r.at(w) for r, w in zip(self.roots, weights, strict=True)), lift(self.tape, 0))
        slopes = {slot: derivative(total, slot) for slot in self.columns}
        reach = self._reach([*slopes.values()])
        return _entries(
            (derivative(slope, b) * (0.5 if a == b else 1), self.columns[a], self.columns[b])
            for a, slope in slopes.items()
            for b in reach[slope.slot]
            if b <= a
        )

    def _reach(self, values: Sequence[Expr]) -> dict[int, frozenset[int]]:
        return self.tape.dependence([value.slot for value in values], self.columns)


def _entries(listed: Any) -> tuple[list[Expr], Ints, Ints]:
    formulas, rows, columns = [*zip(*listed, strict=True)] or [(), (), ()]
    return [*formulas], np.array(rows, dtype=np.int64).ravel(), np.array(columns, dtype=np.int64).ravel()
