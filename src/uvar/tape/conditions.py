"""Conditions on a tape's values, and the region of points that meet them."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from uvar.tape.graph import Node, Number, Tape, Variable

LOWEST, ZERO, HIGHEST = (Number(end, end, end) for end in (-math.inf, 0.0, math.inf))


class Within(NamedTuple):
    """The value in `slot` is defined, and lies between two limits. An angle does so modulo 2 pi.

    A point is proved to fail only outside [lo.lo, hi.hi], and to pass only inside [lo.hi, hi.lo].
    Where `lo == hi` they are one number, so the condition is an equation.

    `centre` matters to point estimates alone. At scale s, a limit moves to centre + s * (limit - centre).
    A condition with no centre is never scaled.
    """

    slot: int
    lo: Number
    hi: Number
    centre: int | None = None
    angle: bool = False


class AtLeast(NamedTuple):
    """At least so many of the parts hold. This is "and", "or" and a budget of outliers alike."""

    needed: int
    parts: tuple["Condition", ...]


Condition = Within | AtLeast


def all_of(parts: Iterable[Condition]) -> AtLeast:
    return AtLeast(len(kept := tuple(parts)), kept)


def any_of(parts: Iterable[Condition]) -> AtLeast:
    return AtLeast(1, tuple(parts))


def leaves(conditions: Iterable[Condition]) -> Iterator[Within]:
    for condition in conditions:
        yield from [condition] if isinstance(condition, Within) else leaves(condition.parts)


def flattened(conditions: Iterable[Condition]) -> Iterator[Condition]:
    """The same conjunction, with each "and" opened and each condition that asks for nothing left out."""
    for condition in conditions:
        if isinstance(condition, AtLeast) and condition.needed == len(condition.parts):
            yield from flattened(condition.parts)
        elif isinstance(condition, Within) or condition.needed > 0:
            yield condition


def moved(condition: Condition, slots: Mapping[int, int]) -> Condition:
    """The condition on other slots."""
    if isinstance(condition, AtLeast):
        return AtLeast(condition.needed, tuple(moved(part, slots) for part in condition.parts))
    slot, lo, hi, centre, angle = condition
    return Within(slots[slot], lo, hi, None if centre is None else slots[centre], angle)


def slots_of(conditions: Iterable[Condition]) -> list[int]:
    return [slot for leaf in leaves(conditions) for slot in (leaf.slot, leaf.centre) if slot is not None]


def fresh(tape: Tape) -> int:
    """A new variable, which may be any real number until a condition says otherwise."""
    return tape.variable(Variable("state", f"#{len(tape.nodes)}"))


@dataclasses.dataclass(frozen=True, eq=False)
class Region:
    """The values that `outputs` take, over all values of the tape's variables that meet the conditions.

    Outputs may be any formulas, and must be defined. Variables that are not outputs are projected away.
    A region that is not `exact` only encloses the set that it stands for, so it proves no point a member.
    """

    tape: Tape
    conditions: tuple[Condition, ...]
    outputs: tuple[int, ...]
    exact: bool = True

    def variables(self) -> list[int]:
        return [*self.tape.variables([*self.outputs, *slots_of(self.conditions)]).values()]

    def onto(self, tape: Tape, given: Mapping[int, int] | None = None) -> "Region":
        """A copy on a tape. `given` names the slots there that stand for some variables; others are new."""
        slots = dict(given or {})
        for slot in self.tape.ancestors([*self.outputs, *slots_of(self.conditions)], stop=slots):
            op, args, data = self.tape.nodes[slot]
            if slot in slots:
                continue
            if op == "variable":
                slots[slot] = fresh(tape)
            else:
                slots[slot] = tape.record(Node(op, tuple(slots[arg] for arg in args), data))
        conditions = tuple(moved(condition, slots) for condition in self.conditions)
        return Region(tape, conditions, tuple(slots[slot] for slot in self.outputs), self.exact)

    def having(self, conditions: Iterable[Condition], outputs: Sequence[int] | None = None) -> "Region":
        """Other conditions, and perhaps other outputs, on the same tape."""
        return Region(self.tape, (*conditions,), self.outputs if outputs is None else (*outputs,), self.exact)
