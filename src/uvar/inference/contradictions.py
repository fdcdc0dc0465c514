"""Which readings cannot hold together, and which are wrong. Each answer rests on proofs of emptiness."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Self

from uvar.inference.possible import emptiness
from uvar.inference.problem import Problem

_CONTEXT = 16  # readings that a group is compared with


class Contradiction(tuple[str, ...]):
    """The names of readings that are proved unable to hold together, within any budget of outliers.

    It is `minimal` only if it is also proved that they can hold without any one of them.
    """

    minimal: bool

    def __new__(cls, readings: Iterable[str], minimal: bool = False) -> Self:
        group = super().__new__(cls, readings)
        group.minimal = minimal
        return group

    @property
    def readings(self) -> tuple[str, ...]:
        return (*self,)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"Contradiction({[*self]}, minimal={self.minimal})"

    def __str__(self) -> str:
        if not len(self):
            return "the model allows no value, even with no readings"
        if len(self) == 1:
            return f"the reading of {self[0]} contradicts the model"
        rest = ", though they can without any one of them" if self.minimal else ""
        return f"the readings of {', '.join(self[:-1])} and {self[-1]} cannot all hold{rest}"


def is_impossible(problem: Problem, readings: Collection[str], trusted: Collection[str] = ()) -> bool | None:
    smaller = problem.keeping(set(readings), set(trusted))
    return emptiness(smaller, smaller.parts)


def contradiction(problem: Problem) -> Contradiction:
    if len(group := _nearby(problem)) < len(problem.readings) and not is_impossible(problem, group):
        group = problem.readings
    return shrunk(group, functools.partial(is_impossible, problem))


def shrunk(group: list[str], cannot_hold: Callable[[list[str]], bool | None]) -> Contradiction:
    """Drop ever shorter runs of readings from an impossible group, while it stays provably so."""
    size, minimal = len(group), True
    while size := (size + 1) // 2:
        stop = len(group)
        while stop > 0:
            start = max(0, stop - size)
            verdict = cannot_hold(rest := group[:start] + group[stop:])
            group, stop = rest if verdict else group, start
            minimal &= size > 1 or verdict is not None
        if size == 1:
            break
    return Contradiction(group, minimal)


def _nearby(problem: Problem) -> list[str]:
    """The readings that touch a part which is likely to be impossible, found by halving the parts."""
    parts = problem.parts
    while half := len(parts) // 2:
        parts = parts[:half] if emptiness(problem, parts[:half]) else parts[half:]
    names = {name for part in parts for node in part for name in (*node.names, *node.parents)}
    return [name for name in problem.readings if name in names]


def proved_wrong(problem: Problem) -> list[str]:
    """The suspects that are wrong in every explanation. A group that may all be right is cleared at once."""
    suspects, cannot_trust = [*problem.suspects], functools.partial(is_impossible, problem, problem.readings)
    if not cannot_trust(suspects):
        return []
    likely = _likely_wrong(problem) if len(suspects) > _CONTEXT else []
    rest = [name for name in suspects if name not in likely]
    groups = [*([name] for name in likely), rest] if likely else _halves(rest)
    wrong = {*_sifted(groups, lambda _, group: cannot_trust(group))}
    return [name for name in suspects if name in wrong]


def _likely_wrong(problem: Problem) -> list[str]:
    """A guess from small groups alone, which spares most searches of the whole.

    A wrong reading that comes first is believed, and makes too many others look wrong. So try both ends.
    """
    most = sum(budget.wrong for budget in problem.budgets)

    def clashes(kept: list[str], group: list[str]) -> bool | None:
        return is_impossible(problem, both := kept[-_CONTEXT:] + group, both)

    for order in ([*problem.suspects], [*reversed(problem.suspects)]):
        if len(found := [*itertools.islice(_sifted(_halves(order), clashes), most + 1)]) <= most:
            return found
    return []


def explanation(problem: Problem) -> list[str]:
    """Suspects to drop, so that the rest can all be right. Earlier readings are trusted first."""
    cannot_trust = functools.partial(is_impossible, problem, problem.readings)
    return [*_sifted([[*problem.suspects]], lambda kept, group: cannot_trust(kept + group))]


def _sifted(groups: list[list[str]], fails: Callable[[list[str], list[str]], bool | None]) -> Iterator[str]:
    """The names that fail alone, found by halving. `fails` is also told the names that have passed."""
    kept, stack = list[str](), groups[::-1]
    while stack:
        if not (group := stack.pop()) or not fails(kept, group):
            kept += group
        elif len(group) == 1:
            yield group[0]
        else:
            stack += _halves(group)[::-1]


def _halves(group: list[str]) -> list[list[str]]:
    return [group[: len(group) // 2], group[len(group) // 2 :]]
