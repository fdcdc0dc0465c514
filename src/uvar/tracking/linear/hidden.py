"""Find the directions along which a group's start is unbounded and no reading can ever tell, as x + bias has.

Rounding times an infinite range would spoil every proof. But any trajectory can be shifted along those
directions until some states start at 0, and that changes nothing that the readings can tell. So those are
pinned, and whatever a shift would move is not reported. All this is in exact arithmetic.
"""

from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction

from uvar.compiled import Flags
from uvar.tracking.linear.structure import Group, Line

Row = dict[int, Fraction]  # by state of the group, with no zeros


def pinned_and_hidden(group: Group, is_free: Flags) -> tuple[list[int], list[bool]]:
    """The states to pin, and for each state and then output, whether a shift moves it."""
    states = range(len(group.states))
    motion, basis = [_parts(group, line) for line in group.motion[: len(states)]], dict[int, Row]()
    read = [line for lines in (*group.readings, group.always) for line in lines]
    waiting = [row for line in read for row in _parts(group, line).values()]
    waiting += [{i: Fraction(1)} for i in states if not is_free[i]]
    while waiting and len(basis) < len(states):
        if row := _reduced(waiting.pop(), basis):
            basis[min(row)] = row
            # A shift must stay unseen after a step too.
            for factor in {factor for i in row for factor in motion[i]}:
                waiting.append(_sum((a, motion[i].get(factor, {})) for i, a in row.items()))
    reported = [[{i: Fraction(1)}] for i in states]
    reported += [[*_parts(group, line).values()] for line in group.outputs.values()]
    return [i for i in states if i not in basis], [any(_reduced(r, basis) for r in rows) for rows in reported]


def _parts(group: Group, line: Line) -> dict[int, Row]:
    """The slopes as a sum of exact rows: one as it is, under -1, and each other times the value of a slot."""
    parts: dict[int, Row] = defaultdict(dict)
    for (part, state), slope in line.slopes.items():
        if part < 0:
            exact, (op, args, _) = slope.tape.exact(slope.slot), slope.tape.nodes[slope.slot]
            factor, a = (-1, exact) if exact else (args[0], -1) if op == "neg" else (slope.slot, 1)
            parts[factor][group.states.index(state)] = Fraction(a)
    return parts


def _reduced(row: Row, basis: dict[int, Row]) -> Row:
    """What is left once the basis, in the order in which it grew, has been taken off."""
    for pivot, other in basis.items():
        if pivot in row:
            row = _sum([(Fraction(1), row), (-row[pivot] / other[pivot], other)])
    return row


def _sum(terms: Iterable[tuple[Fraction, Row]]) -> Row:
    total: Row = defaultdict(Fraction)
    for factor, row in terms:
        for i, a in row.items():
            total[i] += factor * a
    return {i: a for i, a in total.items() if a}
