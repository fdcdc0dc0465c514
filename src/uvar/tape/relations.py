"""Trace a function that returns a set. Each set that it draws from becomes variables with conditions."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from uvar.errors import InputError
from uvar.tape.arrays import Exprs
from uvar.tape.conditions import (
    HIGHEST,
    LOWEST,
    ZERO,
    Condition,
    Region,
    Within,
    all_of,
    any_of,
    fresh,
    slots_of,
)
from uvar.tape.expr import Expr, is_truth, lift, where
from uvar.tape.graph import Number, Tape
from uvar.tape.laws import UNIFORM, Law
from uvar.tape.simplify import substituted
from uvar.tape.terms import Terms
from uvar.tape.tracing import Bounds, Traced, Tracer


class _Draw(NamedTuple):
    variables: tuple[int, ...]
    conditions: tuple[Condition, ...]
    needs: tuple[int, ...]  # the slots that the set depends on
    nonempty: bool
    widths: tuple[int, ...] | None = None  # failing that, it has a point wherever none of these is negative


class Proviso(NamedTuple):
    """Formulas have a value if each of the `wanted` slots is defined, and is at least its number.

    That must hold all over the region of `draws`, whose outputs are the arguments.
    """

    draws: Region
    wanted: tuple[tuple[int, float], ...]


class RelationTracer(Tracer):
    def __init__(self, tape: Tape) -> None:
        super().__init__(tape)
        self.exact = True  # no set that was drawn from is a mere enclosure
        self._draws: dict[int, _Draw] = {}  # by each of their variables

    def on(self, tape: Tape) -> "RelationTracer":
        """The draws so far, for a tape with the same slots. It holds nothing else, so it can be pickled."""
        other = RelationTracer(tape)
        other.exact, other._draws = self.exact, self._draws.copy()
        return other

    def variables(self, shape: tuple[int, ...]) -> Traced:
        """New variables, with no conditions."""
        slots = [fresh(self.tape) for _ in range(math.prod(shape))]
        return Traced(self, self._array(slots, shape))

    def draw(self, values: Any, shape: tuple[int, ...]) -> Exprs:
        """A point of a set. A scalar set gives one for each item of `shape`."""
        if not values.shape and shape:
            return np.array([self.draw(values, ())[()] for _ in np.ndindex(shape)]).reshape(shape)
        region = values.region().onto(self.tape)
        self.exact &= region.exact
        self._record(_Draw((*region.variables(),), region.conditions, (), values.emptiness() is False))
        self.laws.update(zip(region.outputs, values.uniform(self.tape), strict=False))
        return self._array(region.outputs, values.shape)

    def chance(self, law: Law, support: Bounds, exact: bool = True) -> Expr:
        slot, (lo, hi) = fresh(self.tape), map(Number.of, support)
        middle = lo.value / 2 + hi.value / 2
        centre = self.tape.number(Number(middle, middle, middle)) if math.isfinite(middle) else None
        limits = (Within(slot, lo, hi, centre),) if (lo, hi) != (LOWEST, HIGHEST) else ()
        self._record(_Draw((slot,), limits, law.parameters, True))
        self.laws[slot], self.is_random, self.exact = law, True, self.exact and exact
        return Expr(self.tape, slot)

    def solutions(
        self,
        shape: tuple[int, ...],
        conditions: Callable[[Traced], Iterable[Condition]],
        nonempty: bool = False,
        widths: tuple[int, ...] | None = None,
    ) -> Traced:
        """A point that meets some conditions, which may depend on the function's arguments."""
        point = self.variables(shape)
        own, listed = _slots(point.items), tuple(conditions(point.copy()))
        self._record(_Draw((*own,), listed, (*slots_of(listed),), nonempty, widths))
        return point

    def between(self, lo: Any, hi: Any) -> Traced:
        lo, hi = Traced(self, self.exprs(lo)), Traced(self, self.exprs(hi))

        def conditions(point: Traced) -> Iterable[Condition]:
            for w, a, b in np.broadcast(point.items, lo.items, hi.items):
                gaps = [gap for end, gap in ((a, w - a), (b, b - w)) if not self._is_infinite(end)]
                centre = ((b - a) * 0.5).slot if len(gaps) == 2 else None
                yield from (Within(gap.slot, ZERO, HIGHEST, centre) for gap in gaps)

        terms, ends = Terms(self.tape), [*np.broadcast(lo.items, hi.items)]
        widths = tuple((b - a).slot for a, b in ends if not any(map(self._is_infinite, (a, b))))
        nonempty = all(not w.weights and w.constant.lo >= 0 for w in map(terms.of, widths))
        nonempty &= self.is_definite([*_slots(lo.items), *_slots(hi.items)])
        point = self.solutions(np.broadcast_shapes(lo.shape, hi.shape), conditions, nonempty, widths)
        for slot, (a, b) in zip(_slots(point.items), ends, strict=True):
            self.laws[slot] = Law(UNIFORM, (a.slot, b.slot))
        return point

    def either(self, values: Sequence[Any]) -> Traced:
        """A point of a union."""
        options = self._alike(values, "|")
        point = self.variables(options[0].shape)
        parts = [all_of([*equal(point.items, o), *self.conditions(_slots(o))]) for o in options]
        nonempty = any(self.is_definite(_slots(option)) for option in options)
        self._record(_Draw((*_slots(point.items),), (any_of(parts),), (), nonempty))
        return point

    def both(self, a: Any, b: Any) -> Traced:
        """A point of an intersection."""
        first, second = self._alike([a, b], "&")
        return self.solutions(first.shape, lambda w: [*equal(w.items, first), *equal(w.items, second)])

    def combined(self, name: str, a: Any, b: Any) -> Traced | None:
        if not any(
            hasattr(x, "noise_bounds") or not all(map(is_truth, self.exprs(x).ravel())) for x in (a, b)
        ):
            return None
        return self.both(a, b) if name == "bitwise_and" else self.either([a, b])

    def independent(self, scalar: Expr) -> Expr:
        draws = self._reached([scalar.slot])
        inner = self.tape.variables(slots_of(c for draw in draws for c in draw.conditions)).values()
        copies = {slot: fresh(self.tape) for slot in inner if slot in self._draws}
        copies |= {slot: fresh(self.tape) for draw in draws for slot in draw.variables if slot not in copies}

        def copied(slots: Iterable[int]) -> tuple[int, ...]:
            return tuple(self.tape.substitute(slot, copies) for slot in slots)

        for variables, conditions, needs, nonempty, widths in draws:
            own = tuple(substituted(self.tape, condition, copies) for condition in conditions)
            self._record(_Draw(copied(variables), own, copied(needs), nonempty, widths and copied(widths)))
        return self._copied(scalar, copies)

    def conditions(self, roots: Sequence[int]) -> list[Condition]:
        """What must hold of the draws in these formulas. One in a branch not taken may be empty."""
        draws = self._reached(roots)
        guards = {} if all(draw.nonempty for draw in draws) else self._guards(roots)
        found: list[Condition] = []
        for draw in draws:
            used = [] if draw.nonempty else [guards[slot] for slot in draw.variables if slot in guards]
            if not used or any(self.tape.exact(guard.slot) == 1 for guard in used):
                found += draw.conditions
            else:
                unused = all_of(Within(guard.slot, ZERO, ZERO) for guard in used)
                found.append(any_of([unused, all_of(draw.conditions)]))
        return found

    def has_drawn(self, value: Expr) -> bool:
        return self.has_draws and bool(self._reached([value.slot]))

    def is_definite(self, roots: Sequence[int]) -> bool:
        """Is it plain that the formulas have a value, whatever the arguments?"""
        return not any(self.tape.partial[root] for root in roots) and all(
            d.nonempty for d in self._reached(roots)
        )

    def proviso(self, roots: Sequence[int], arguments: Sequence[int]) -> Proviso | None:
        """What would make formulas definite that are not plainly so, if that can be said."""
        draws = self._reached(roots)
        doubtful = [draw for draw in draws if not draw.nonempty]
        if any(draw.widths is None for draw in doubtful):
            return None
        wanted = dict.fromkeys([*roots, *(slot for draw in doubtful for slot in draw.needs)], -math.inf)
        wanted |= {slot: 0.0 for draw in doubtful for slot in draw.widths or ()}
        conditions = tuple(condition for draw in draws for condition in draw.conditions)
        copy, count = Region(self.tape, conditions, (*arguments, *wanted)).onto(Tape()), len(arguments)
        limits = zip(copy.outputs[count:], wanted.values(), strict=True)
        return Proviso(copy.having(copy.conditions, copy.outputs[:count]), (*limits,))

    def _record(self, draw: _Draw) -> None:
        self._draws.update(dict.fromkeys(draw.variables, draw))
        self.has_draws = True

    def _reached(self, roots: Iterable[int]) -> list[_Draw]:
        found: dict[int, _Draw] = {}
        while roots := [slot for slot in self.tape.ancestors(roots) if slot in self._draws]:
            new = {d.variables[0]: d for slot in roots if (d := self._draws[slot]).variables[0] not in found}
            found |= new
            roots = [slot for draw in new.values() for slot in draw.needs]
        return [found[key] for key in sorted(found)]

    def _guards(self, roots: Sequence[int]) -> dict[int, Expr]:
        """For each slot, a formula that is 1 where its value is used."""
        always = lift(self.tape, 1)
        guards: dict[int, Expr] = {}
        stack, seen = [(root, always) for root in roots], set()
        while stack:
            slot, guard = stack.pop()
            if (slot, guard.slot) in seen or (slot, always.slot) in seen:
                continue
            seen.add((slot, guard.slot))
            guards[slot] = guard if slot not in guards or guard is always else guards[slot] | guard
            op, args, _ = self.tape.nodes[slot]
            if op == "where":
                test = guard.at(args[0])
                stack += [
                    (args[0], guard),
                    (args[1], where(test, guard, 0)),
                    (args[2], where(test, 0, guard)),
                ]
            elif slot in self._draws:
                stack += [(need, guard) for need in self._draws[slot].needs]
            else:
                stack += [(arg, guard) for arg in args]
        return guards

    def _alike(self, values: Sequence[Any], symbol: str) -> list[Exprs]:
        shapes = [
            np.shape(value) if isinstance(value, list | tuple) else getattr(value, "shape", ())
            for value in values
        ]
        shape = max(shapes, key=len)
        arrays = [self.exprs(value, shape) for value in values]
        if any(array.size != math.prod(shape) for array in arrays):
            raise InputError(f"{symbol} needs sets of one shape, but got {' and '.join(map(str, shapes))}")
        return [array.reshape(shape) for array in arrays]

    def _array(self, slots: Iterable[int], shape: tuple[int, ...]) -> Exprs:
        return np.array([Expr(self.tape, slot) for slot in slots], dtype=object).reshape(shape)

    def _is_infinite(self, end: Expr) -> bool:
        op, _, data = self.tape.nodes[end.slot]
        return op == "number" and math.isinf(data.value)


def equal(a: Exprs, b: Exprs) -> list[Condition]:
    return [Within((p - q).slot, ZERO, ZERO) for p, q in zip(a.ravel(), b.ravel(), strict=True)]


def _slots(array: Exprs) -> list[int]:
    return [item.slot for item in array.ravel()]
