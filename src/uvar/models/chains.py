"""A system whose states are finite, as plain tables and mechanisms."""

import dataclasses
import enum
import math
from collections.abc import Hashable, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.distributions.base import ROUNDING
from uvar.distributions.discrete import Categorical, States
from uvar.errors import InputError
from uvar.sets.base import Set
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Tape, Variable
from uvar.tape.laws import Mechanism

MAX_STATES = 5000
Row = Mapping[Hashable, Any]  # each option's probability, as a number or a formula


class Odds:
    """For each state, the probabilities of some options.

    `fixed` is [state, option]. In a row that has a formula it is 0, and the `slots` give the entries at
    `rows` and `columns`.
    """

    def __init__(self, tape: Tape, given: Mapping[Hashable, Row], options: States, place: str) -> None:
        self.options, self.place, self._states = options, place, (*given,)
        self.fixed, numbers = np.zeros((len(given), len(options))), {s: k for k, s in enumerate(options)}
        entries: list[tuple[int, int, int]] = []
        for i, row in enumerate(given.values()):
            if any(isinstance(p, Expr) for p in row.values()):
                entries += [(i, numbers[option], lift(tape, p).slot) for option, p in row.items()]
            else:
                self.fixed[i, [*map(numbers.__getitem__, row)]] = [*row.values()]
        self.rows, self.columns, slots = np.array(entries, dtype=np.int64).reshape(-1, 3).T.copy()
        self.slots: list[int] = slots.tolist()

    def entries(self, tape: Tape, known: Mapping[Variable, Any], cases: int) -> Floats:
        """[case, slot], from the known values in each case. They are checked, and rescaled."""
        found = np.empty((len(self.slots), cases))
        if not self.slots:
            return found.T
        for row, value in zip(found, at_points(tape, self.slots, known), strict=True):
            row[:] = value
        _, starts, owners = np.unique(self.rows, return_index=True, return_inverse=True)
        found[(found < 0) & (found > -(2**-48))] = 0  # as 1 - 0.9 - 0.1 is
        with np.errstate(all="ignore"):
            totals = np.add.reduceat(found, starts)[owners]
        for entry, case in np.argwhere(~(abs(totals - 1) <= ROUNDING) | (found < 0))[:1]:
            values = (
                f"{v.name} = {np.broadcast_to(known[v], cases)[case]:g}" for v in tape.variables(self.slots)
            )
            raise InputError(
                f"{self.place}: probabilities must add up to 1, with none negative, but are "
                f"{found[owners == owners[entry], case].tolist()!s:.200} where "
                + " and ".join([f"the state is {self._states[self.rows[entry]]!r}", *values])
            )
        return np.ascontiguousarray((found / totals).T)

    def table(self, tape: Tape, known: Mapping[Variable, float]) -> Floats:
        """[state, option], in one case."""
        table = self.fixed.copy()
        table[self.rows, self.columns] = self.entries(tape, known, 1)[0]
        return table


@dataclasses.dataclass(frozen=True)
class Sensor:
    """Its columns are the `tables` and then the `numbers`, which are independent, given the state.

    Each state's mechanism has a value for each of the `numbers`. Its arguments are known values.
    """

    tables: dict[str, Odds]
    numbers: list[str]
    mechanisms: list[Mechanism]


@dataclasses.dataclass(frozen=True)
class Chain:
    """With several names, each of the `states` is a tuple. The motion's options are the states."""

    states: States
    start: Floats
    motion: Odds
    sensors: dict[str, Sensor]
    values: dict[str, list[Hashable]]  # of each name and each output, in each state

    @property
    def labels(self) -> dict[str, States]:
        """The values of each quantity that is not a number. A result gives their places in these."""
        return {name: (*dict.fromkeys(own),) for name, own in self.values.items() if not are_numbers(own)}


def is_listed(value: Any) -> bool:
    """Is it a `Categorical` or a `Finite`? The second is slow to import, and is the one set with a length."""
    return isinstance(value, Categorical) or (isinstance(value, Set) and isinstance(value, Sized))


def may_start_numbers(listed: Any) -> bool:
    """Could it be the start of a continuous state?"""
    return isinstance(listed, Categorical) and all(
        are_numbers(s if isinstance(s, tuple) else [s]) for s in listed.states
    )


def are_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(value, int | float) and math.isfinite(value) for value in values)


def label_text(label: Hashable) -> str:
    return label.name if isinstance(label, enum.Enum) else str(label)
