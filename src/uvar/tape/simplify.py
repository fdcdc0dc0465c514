"""Take hidden variables out of a region, where that can be done exactly."""

import collections
from collections.abc import Iterable, Sequence

from uvar.tape.conditions import (
    HIGHEST,
    LOWEST,
    ZERO,
    AtLeast,
    Condition,
    Region,
    Within,
    all_of,
    flattened,
    moved,
    slots_of,
)
from uvar.tape.expr import Expr
from uvar.tape.graph import Number, Tape
from uvar.tape.terms import ONE, Terms, negated, plus, times

_MAX_DEFINITION = 300  # operations; a longer formula keeps its variable, so that a chain stays linear work
_DENSE = 12  # variables in one condition


def simplified(region: Region) -> Region:
    """The same set. A variable that an equation defines is replaced, and added noise moves into limits."""
    tape = region.tape
    kept = set(tape.variables(region.outputs).values())
    return region.having(_conjunction(Terms(tape), region.conditions, kept))


def substituted(tape: Tape, condition: Condition, replacements: dict[int, int]) -> Condition:
    return moved(condition, {slot: tape.substitute(slot, replacements) for slot in slots_of([condition])})


def _variables(tape: Tape, condition: Condition) -> set[int]:
    return set(tape.variables(slots_of([condition])).values())


def _conjunction(terms: Terms, conditions: Iterable[Condition], kept: set[int]) -> list[Condition]:
    group = _Group(terms, [*flattened(conditions)])
    group.rename(kept)
    queue = collections.deque(sorted(group.users.keys() - kept, reverse=True))
    while queue:
        queue.extend(sorted(group.remove(queue.popleft()) - kept))
    return [*flattened(group.inside(key, kept) for key in sorted(group.conditions))]


class _Group:
    """Conditions that all hold, and the ones that each variable is in."""

    def __init__(self, terms: Terms, conditions: Sequence[Condition]) -> None:
        self.terms, self.tape = terms, terms.tape
        self.conditions: dict[int, Condition] = {}
        self.users: dict[int, set[int]] = collections.defaultdict(set)
        self._uses: dict[int, set[int]] = {}
        self._sums: dict[Condition | None, tuple[dict[int, Number], set[int]]] = {}
        for key, condition in enumerate(conditions):
            self._put(key, condition)

    def inside(self, key: int, kept: set[int]) -> Condition:
        """A condition with each of its parts simplified. A variable that others need is kept."""
        condition = self.conditions[key]
        if isinstance(condition, Within):
            return condition
        uses = [_variables(self.tape, part) for part in condition.parts]
        counts = collections.Counter(variable for own in uses for variable in own)
        # Of an "or", only one part need hold, so each may choose its own value.
        shared = {v for v, n in counts.items() if n > 1 and condition.needed > 1}
        shared |= {v for v in counts if v in kept or len(self.users[v]) > 1}
        parts = (
            part if own <= shared else all_of(_conjunction(self.terms, [part], shared))
            for part, own in zip(condition.parts, uses, strict=True)
        )
        return AtLeast(condition.needed, tuple(parts))

    def rename(self, kept: set[int]) -> None:
        """Replace at once what equals a kept variable, or a dense condition would be rewritten for each."""
        dense = set[int]().union(*(own for own in self._uses.values() if len(own) > _DENSE)) - kept
        names: dict[int, int] = {}
        for key, equation in [*self.conditions.items()] if dense else ():
            own = self._uses[key]
            if isinstance(equation, Within) and len(own) == 2 and own & kept and (hidden := own & dense):
                if (value := self._solved(variable := hidden.pop(), equation)) in kept:
                    names[variable] = value
                    dense.remove(variable)
                    self._put(key, None)
        for key in sorted({key for variable in names for key in self.users[variable]}):
            self._put(key, substituted(self.tape, self.conditions[key], names))

    def remove(self, variable: int) -> set[int]:
        """Remove a variable if we can. Returns those that may have become removable."""
        keys = sorted(self.users[variable])
        plain = {k: c for k in keys if isinstance(c := self.conditions[k], Within)}
        if len(keys) <= 2 and len(plain) == len(keys) and (folded := self._folded(variable, plain)):
            touched = set[int]().union(*(self._put(key, None) for key in keys))
            asks = (folded.lo, folded.hi) != (LOWEST, HIGHEST) or self.tape.partial[folded.slot]
            self._put(keys[-1], folded if asks else None)
            return touched - {variable}
        for key, equation in plain.items():
            if (value := self._solved(variable, equation)) is not None:
                defined = Within(value, LOWEST, HIGHEST) if self.tape.partial[value] else None
                others = [self.conditions[k] for k in keys if k != key]
                if any(isinstance(c, Within) and c.slot == variable for c in others):
                    defined = None
                touched = self._put(key, defined)
                for other, condition in zip((k for k in keys if k != key), others, strict=True):
                    self._put(other, substituted(self.tape, condition, {variable: value}))
                return touched - {variable}
        return set()

    def _put(self, key: int, condition: Condition | None) -> set[int]:
        """Replace a condition. Returns the variables of the old one."""
        self._sums.pop(self.conditions.pop(key, None), None)
        for variable in (old := self._uses.pop(key, set())):
            self.users[variable].remove(key)
        if condition is not None:
            self.conditions[key], self._uses[key] = condition, _variables(self.tape, condition)
            for variable in self._uses[key]:
                self.users[variable].add(key)
        return old

    def _weight(self, variable: int, condition: Within) -> Number | None:
        """The variable's weight, if it is only added in, and that weight is surely not zero."""
        if condition not in self._sums:  # a long sum is asked about each of its terms
            weights = self.terms.of(condition.slot).weights
            others = [term for term in weights if self.tape.nodes[term].args]
            others += [] if condition.centre is None else [condition.centre]
            self._sums[condition] = weights, {*self.tape.ancestors(others)}
        weights, elsewhere = self._sums[condition]
        weight = weights.get(variable, ZERO)
        return None if weight.lo <= 0 <= weight.hi or variable in elsewhere else weight

    def _without(self, variable: int, slot: int) -> Expr:
        return Expr(self.tape, self.tape.substitute(slot, {variable: self.tape.number(ZERO)}))

    def _solved(self, variable: int, equation: Within) -> int | None:
        if equation.angle or not (equation.lo == equation.hi == ZERO):
            return None
        weight = self._weight(variable, equation)
        if weight not in (ONE, negated(ONE)) or len(self.tape.ancestors([equation.slot])) > _MAX_DEFINITION:
            return None
        rest = self._without(variable, equation.slot)
        return (-rest if weight == ONE else rest).slot

    def _folded(self, variable: int, conditions: dict[int, Within]) -> Within | None:
        """One condition for both a noise's own bounds, if it has any, and the only one that it is in."""
        listed = sorted(conditions.values(), key=lambda c: c.slot != variable or c.angle)
        own = listed.pop(0) if len(listed) == 2 else Within(variable, LOWEST, HIGHEST)
        if not listed or own.slot != variable or own.angle or not all(map(_has_room, (own, *listed))):
            return None
        host = listed[0]
        if (weight := self._weight(variable, host)) is None or (
            own.centre is not None and self.terms.varies(own.centre)
        ):
            return None
        ends = [
            times(negated(weight), end) for end in ((own.lo, own.hi) if weight.hi < 0 else (own.hi, own.lo))
        ]
        lo = LOWEST if host.lo == LOWEST or ends[0].hi == LOWEST.hi else plus(host.lo, ends[0])
        hi = HIGHEST if host.hi == HIGHEST or ends[1].lo == HIGHEST.lo else plus(host.hi, ends[1])
        if host.angle and (lo == LOWEST or hi == HIGHEST):
            lo, hi = LOWEST, HIGHEST
        if lo == hi and (own.lo != own.hi or host.lo != host.hi):
            return None  # a range that is lost in rounding would pass for an equation
        centres = [self.tape.number(c.lo) if c.lo == c.hi else c.centre for c in (host, own)]
        rest, centre = self._without(variable, host.slot), None
        if centres[0] is not None and centres[1] is not None:
            centre = (rest.at(centres[0]) - rest.at(centres[1]) * weight).slot
        elif any(c.centre is not None and c.lo != c.hi for c in (host, own)) and (lo, hi) != (
            LOWEST,
            HIGHEST,
        ):
            return None  # one is scaled and the other is not
        return Within(rest.slot, lo, hi, centre, host.angle and (lo, hi) != (LOWEST, HIGHEST))


def _has_room(condition: Within) -> bool:
    """Some value surely lies between the limits. Adding to an empty range would bring it back to life."""
    return condition.lo == condition.hi or condition.lo.hi <= condition.hi.lo
