"""Turn parts of a tape into code for the machine."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from uvar.tape.graph import Number, Tape, Variable
from uvar.tape.machine import CODES, KNOWN, NUMBER, RECALL, STATE, Machine
from uvar.tape.operations import OPERATIONS


class Routine(NamedTuple):
    start: int
    stop: int
    rows: dict[int, int]  # where each wanted slot's value is left


class Assembler:
    """Collects routines that share one machine. They share its rows too, so run one at a time."""

    def __init__(self, tape: Tape, states: Sequence[str], noises: Mapping[str, tuple[float, float]]) -> None:
        self.tape = tape
        self._states = {name: k for k, name in enumerate(states)}
        self._noises = noises
        self._code: list[tuple[int, ...]] = []
        self._numbers = [0.0, 0.0]
        self._tables: dict[object, int] = {}  # where each map's is among the numbers
        self._rows = 1

    def add(
        self,
        wanted: Sequence[int],
        known: Sequence[str] = (),
        *,
        reversible: bool = False,
        after: Routine | None = None,
    ) -> Routine:
        """Code for the `wanted` slots.

        A reversible routine keeps every value, for `backward`. Others reuse rows, to stay in the cache.
        One that runs `after` a reversible one may read its values, through "recall" nodes.
        """
        order = self.tape.ancestors(wanted)
        last_use = {arg: slot for slot in order for arg in self.tape.nodes[slot].args}
        kept = set(order if reversible else wanted)
        start, top = len(self._code), after.stop - after.start if after else 0
        rows: dict[int, int] = {}
        free: list[int] = []
        for slot in order:
            op, args, data = self.tape.nodes[slot]
            rows[slot], top = (free.pop(), top) if free else (top, top + 1)
            sources = [after.rows[s] for s in data] if after and op == "recall" else [rows[a] for a in args]
            code, datum = self._encode(slot, known, sources)
            self._code.append((code, rows[slot], *[*sources, 0, 0, 0][:3], datum))
            free += [rows[arg] for arg in set(args) - kept if last_use[arg] == slot]
        self._rows = max(self._rows, top)
        return Routine(start, len(self._code), {slot: rows[slot] for slot in kept})

    def machine(self, columns: int) -> Machine:
        return Machine(
            np.array(self._code, dtype=np.int64).reshape(-1, 6),
            np.array(self._numbers, dtype=float),
            np.zeros((self._rows, 2, columns)),
            np.zeros((self._rows, columns), dtype=bool),
        )

    def _encode(self, slot: int, known: Sequence[str], sources: list[int]) -> tuple[int, int]:
        op, _, data = self.tape.nodes[slot]
        at = len(self._numbers)
        if isinstance(data, Variable) and data.kind == "state":
            return STATE, self._states[data.name]
        if isinstance(data, Variable) and data.kind == "known":
            return KNOWN if op == "variable" else CODES[op], known.index(data.name)
        if isinstance(data, Variable | Number):
            self._numbers += self._noises[data.name] if isinstance(data, Variable) else data[1:]
            return NUMBER, at
        if op == "recall":
            return RECALL, 0
        if OPERATIONS[op].walls:
            if data not in self._tables:
                self._tables[data] = at
                self._numbers += data.table.tolist()
            self._numbers += [*data.interval_rule(op), self._tables[data], sources[-1]]
            return CODES[op], len(self._numbers) - 4
        if data is not None:
            self._numbers += [len(data.xs), *data.xs, *data.ys]
        return CODES[op], at
