"""Read what a node's function returned, for one choice of its finite parents."""

import enum
import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.distributions.base import rescaled
from uvar.distributions.discrete import Categorical, merged
from uvar.errors import InputError
from uvar.models.deferred import Deferred, NodeTracer
from uvar.models.maps import Map, Relation
from uvar.models.rowwise import Rowwise, Stacked
from uvar.sets.base import Set, is_traced
from uvar.sets.box import Box
from uvar.sets.finite import Finite
from uvar.sets.geometries import as_set
from uvar.sets.mixed import Mixed
from uvar.sets.values import Shape
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr, lift, where
from uvar.tape.laws import Mechanism

MAX_ROWS = 100_000


class Outcome:
    """Once `states` has found some, `odds` has the probability of each, unless they are all alike."""

    odds: Mapping[Hashable, Any] | None = None

    def __init__(self, tracer: NodeTracer, result: Any) -> None:
        if result is None or (isinstance(result, list | tuple) and not result):
            raise InputError("the function returns nothing; return a set")
        if isinstance(result, np.ndarray) and result.dtype.kind == "U" and not result.ndim:
            result = result.item()  # np.where, on a finite parent's plain value
        self.tracer = tracer
        self.result = (
            Finite(sorted(result, key=repr)) if isinstance(result, set | frozenset) else as_set(result)
        )

    def states(self) -> dict[Hashable, Relation | None] | None:
        """If there are only finitely many values: each one, with any condition on the continuous parents."""
        result = self.result
        if isinstance(result, Categorical):
            self.odds, self.tracer.is_random = result.probabilities, True
            return dict.fromkeys(result.states)
        if isinstance(result, Finite):
            return dict.fromkeys(result, None if result.kind == "exact" else self._unproved())
        if isinstance(result, int | float | np.generic) or (_is_label(result) and not is_traced(result)):
            return dict.fromkeys(Finite([result]))
        if isinstance(result, Set | Mapping) or (
            isinstance(result, Deferred) and self.tracer.noted is not None
        ):
            return None
        if self._is_stacked():
            return None
        values, angles = self._values()
        if angles:
            return None
        return self._enumerated(values) or (None if values.ndim else self._chosen(values.item()))

    def map(self) -> tuple[Shape, Map]:
        result, tracer = self.result, self.tracer
        if shift := tracer.shift(result):
            return shift.shape, shift
        if self._is_stacked():
            return result.shape, Stacked(result, tracer.parents)
        if isinstance(result, Set) and result.is_empty():
            raise InputError("its set is empty, but every node must have a possible value")
        values, angles = self._values()
        if tracer.labels & {*tracer.tape.ancestors(value.slot for value in values.ravel())}:
            raise InputError("a label is not a number; it can only be returned, or be picked by np.where")
        return values.shape, Relation.of(tracer, values.ravel().tolist(), tracer.parents, angles)

    def parts(self, like: Mixed) -> dict[Hashable, Map]:
        """For a joint set of labels and numbers: the map to the numbers, for each tuple of labels."""
        result, shapes = self.result, self.tracer.shapes
        if not isinstance(result, Mixed) or (result.shape, result.labelled) != (like.shape, like.labelled):
            raise InputError("its labels and numbers must be on the same axes, whatever its parents' states")
        return {
            labels if labels[1:] else labels[0]: Outcome(NodeTracer(shapes), part).map()[1]
            for labels, part in result.parts.items()
            if not part.is_empty()
        }

    def chooser(self, states: Sequence[Hashable]) -> Mechanism:
        """The probability of each of these states, as a formula of the continuous parents and of draws."""
        tracer, odds = self.tracer, self.odds or dict.fromkeys(own := self.states() or (), 1 / len(own))
        slots = tuple(lift(tracer.tape, odds.get(state, 0)).slot for state in states)
        return Mechanism(tracer.tape, slots, (*tracer.parents,), tracer.laws)

    def _is_stacked(self) -> bool:
        """Is the result one formula of the parents for many rows?"""
        result, tracer = self.result, self.tracer
        if type(result) is not Rowwise or result.row is None or result.tracer is not tracer or tracer.labels:
            return False
        return not {*tracer.parents}.isdisjoint(tracer.tape.ancestors([result.row.slot]))

    def _unproved(self) -> Relation:
        """The condition on a state that is only known not to be ruled out."""
        self.tracer.replay()
        self.tracer.exact = False
        return Relation.where(self.tracer, self.tracer.tape.number(1), self.tracer.parents)

    def _values(self) -> tuple[Any, list[int]]:
        """The result as formulas, and the places of those that are angles."""
        self.tracer.replay()
        marked = isinstance(self.result, list | tuple) and any(
            isinstance(item, Mapping) for item in self.result
        )
        arrays, angles = list[Any](), list[int]()
        for item in self.result if marked else [self.result]:
            if isinstance(item, Mapping) and not (item.get("angle") and item.keys() <= {"angle", "is"}):
                raise InputError("expected a set or a distribution, but got a dict; see uv.Categorical")
            value = item.get("is", Box(-math.pi, math.pi)) if isinstance(item, Mapping) else item
            array = self.tracer.exprs(value)
            start = sum(part.size for part in arrays)
            angles += range(start, start + array.size) if isinstance(item, Mapping) else ()
            arrays.append(array)
        return (np.concatenate([array.ravel() for array in arrays]) if marked else arrays[0]), angles

    def _enumerated(self, values: Any) -> dict[Hashable, Relation | None]:
        """The results of arithmetic on finite draws alone, as Python would compute them."""
        if values.ndim > 1 or self.tracer.labels or not (found := self._every_draw(values.ravel())):
            return {}
        rows, weights = found
        if not (kept := np.isfinite(rows).all(axis=1)).any():
            return {}
        if self.tracer.is_random and not values.ndim and all(map(float.is_integer, rows[kept, 0])):
            states: Iterable[Hashable] = map(int, rows[kept, 0])  # so that a child can index by it
        else:
            states = (tuple(row) if values.ndim else row[0] for row in rows[kept].tolist())
        self.odds = merged(states, weights[kept]).probabilities
        return dict.fromkeys(self.odds)

    def _averaged(self, odds: Mapping[Hashable, Expr]) -> dict[Hashable, float]:
        """Probabilities as numbers, if their formulas are of finite draws alone."""
        if not self.tracer.is_random or not (found := self._every_draw(odds.values())):
            return {}
        rows, bad = rescaled(found[0])
        if bad is not None:  # sampling explains it
            return {}
        chances = np.maximum(found[1] @ rows, math.ulp(0)).tolist()
        return dict(itertools.compress(zip(odds, chances, strict=True), rows.max(axis=0)))

    def _every_draw(self, values: Iterable[Expr]) -> tuple[Floats, Floats] | None:
        """The values for each way that their draws can fall, and its probability, if the ways are few."""
        tracer, slots = self.tracer, [value.slot for value in values]
        # A distribution that is spread over a vector has copies, which share its family.
        shared = {tracer.laws[slot].family for slot in tracer.options if tracer.is_random}
        used, choices = tracer.tape.variables(slots), []
        for slot in used.values():
            law = tracer.laws.get(slot)
            if not law or law.parameters or not (slot in tracer.options or law.family in shared):
                return None
            choices.append(law.family)
        if math.prod(len(choice.values) for choice in choices) > MAX_ROWS:
            return None
        grid = np.array([*itertools.product(*(choice.values for choice in choices))], dtype=float)
        columns = at_points(tracer.tape, slots, dict(zip(used, grid.T, strict=True)))
        weights = np.ravel(functools.reduce(np.outer, [1.0, *(choice.weights for choice in choices)]))
        rows = np.stack(np.broadcast_arrays(weights, *columns)[1:], axis=1)
        return rows, np.maximum(weights, math.ulp(0))

    def _chosen(self, value: Expr) -> dict[Hashable, Relation | None] | None:
        """The values that comparisons and `np.where` pick among, if that is all that the formula does."""
        tracer, tape = self.tracer, self.tracer.tape
        tests = [
            args[0] if op == "where" else s
            for s in tape.ancestors([value.slot])
            for op, args, _ in [tape.nodes[s]]
            if op in ("where", "less")
        ]
        compared = set(tape.ancestors(tests))

        def weighted(slot: int) -> list[Any]:
            law = tracer.laws[slot]
            return [*map(value.at, law.parameters)] or law.family.weights.tolist()

        found = self._picked(value, compared, lambda slot: [1] * len(tracer.options[slot]))
        if found is None or tracer.labels & compared:
            return None
        self.odds = self._picked(value, compared, weighted) or {}
        if averaged := self._averaged(self.odds):
            self.odds = averaged
            return dict.fromkeys(averaged)
        return {state: Relation.where(tracer, test.slot, tracer.parents) for state, test in found.items()}

    def _picked(
        self, value: Expr, compared: set[int], weights: Callable[[int], list[Any]]
    ) -> dict[Hashable, Expr] | None:
        """For each value that can be picked, its weight where it is, and elsewhere 0."""
        tracer, tape = self.tracer, self.tracer.tape
        can: dict[int, dict[Hashable, Expr] | None] = {}
        for slot in tape.ancestors([value.slot]):
            op, args, data = tape.nodes[slot]
            can[slot] = None
            if op == "where" and (a := can[args[1]]) and (b := can[args[2]]):
                can[slot] = {s: where(value.at(args[0]), a.get(s, 0), b.get(s, 0)) for s in a | b}
            elif op == "less":
                can[slot] = {False: ~value.at(slot), True: value.at(slot)}
            elif op == "number":
                can[slot] = {int(data.value) if data.value.is_integer() else data.value: lift(tape, 1)}
            elif slot in tracer.options and slot not in compared:
                can[slot] = {
                    s: lift(tape, w) for s, w in zip(tracer.options[slot], weights(slot), strict=True)
                }
        if (found := can[value.slot]) is None or all(isinstance(state, bool) for state in found):
            return found
        # np.sign picks a number or a comparison.
        return {int(state) if isinstance(state, bool) else state: test for state, test in found.items()}


def _is_label(value: Any) -> bool:
    """A tuple that has a label in it is one too, as it is in a finite set."""
    return any(map(_is_label, value)) if isinstance(value, tuple) else isinstance(value, str | enum.Enum)
