"""Turn parts of a tape into code for the machine."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from uvar.tape.graph import Tape, Variable
from uvar.tape.machine import CODES, KNOWN, NUMBER, RECALL, STATE, Machine
from uvar.tape.operations import OPERATIONS

_FIELDS = 6  # in a line of code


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
        self._code: list[int] = []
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
        nodes, order, code = self.tape.nodes, self.tape.ancestors(wanted), self._code
        kept = set(order if reversible else wanted)
        last_use = {} if reversible else {a: slot for slot in order for a in nodes[slot][1] if a not in kept}
        start, top = len(code) // _FIELDS, after.stop - after.start if after else 0
        rows: dict[int, int] = {}
        free: list[int] = []
        for slot in order:
            op, args, data = nodes[slot]
            rows[slot] = row = free.pop() if free else top
            top += row == top
            number, datum = (CODES[op], 0) if data is None else self._encode(slot, known, rows)
            if len(args) == 2:  # as most are
                code += number, row, rows[args[0]], rows[args[1]], 0, datum
            elif after and op == "recall":
                code += number, row, after.rows[data[0]], after.rows[data[1]], 0, datum
            else:
                code += number, row, *(*map(rows.__getitem__, args), 0, 0, 0)[:3], datum
            for arg in args if last_use else ():
                if last_use.get(arg) == slot:
                    free.append(rows[arg])
                    del last_use[arg]
        self._rows = max(self._rows, top)
        return Routine(start, len(code) // _FIELDS, {slot: rows[slot] for slot in kept})

    def machine(self, columns: int) -> Machine:
        return Machine(
            np.array(self._code, dtype=np.int64).reshape(-1, _FIELDS),
            np.array(self._numbers, dtype=float),
            np.zeros((self._rows, 2, columns)),
            np.zeros((self._rows, columns), dtype=bool),
        )

    def _encode(self, slot: int, known: Sequence[str], rows: dict[int, int]) -> tuple[int, int]:
        op, args, data = self.tape.nodes[slot]
        at = len(self._numbers)
        if op == "number":
            self._numbers += data[1:]
            return NUMBER, at
        if op == "recall":
            return RECALL, 0
        if op != "variable" and OPERATIONS[op].walls:
            if data not in self._tables:
                self._tables[data] = at
                self._numbers += data.table.tolist()
            self._numbers += [*data.interval_rule(op), self._tables[data], rows[args[-1]]]
            return CODES[op], len(self._numbers) - 4
        if not isinstance(data, Variable):
            self._numbers += [len(data.xs), *data.xs, *data.ys]
            return CODES[op], at
        if data.kind == "state":
            return STATE, self._states[data.name]
        if data.kind == "known":
            return KNOWN if op == "variable" else CODES[op], known.index(data.name)
        self._numbers += self._noises[data.name]
        return NUMBER, at
