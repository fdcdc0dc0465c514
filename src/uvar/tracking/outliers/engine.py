"""Any set engine, run once for each hypothesis about which rows are wrong.

A hypothesis is a memory of the engine, its bounds, and a ledger. At a row that may be wrong it splits in two:
one believes the row, and one spends on it. Every explanation within the budget is in some hypothesis.
"""

from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.models.system import System
from uvar.tracking.blocks import DROPPED, Block
from uvar.tracking.boxes import BoxEngine
from uvar.tracking.cells.engine import CellEngine
from uvar.tracking.linear.engine import LinearEngine
from uvar.tracking.loop import LO, Engine, restore, save
from uvar.tracking.outliers.budgets import RECENT, TOTAL, Budgets
from uvar.tracking.outliers.merging import Rules, cap, merge, unite

# The room for hypotheses. Cells get less, as do other sets that are slow to merge, once they have overflowed.
ROOM, LESS_ROOM, MAX_ROOM = 32, 8, 256
CHEAP = 0.5  # cells also merge whenever it costs no more than this
MAX_LEVELS = 64  # of all sensors' tokens in combination, that each get a hypothesis
SPARE = 3  # beyond one for each level
# Places in the tally: the hypotheses, whether they overflowed, the rows in doubt, and each sensor's rows.
_COUNT, _OVERFLOWED, _ROWS, _SEEN = range(4)


class Proof(NamedTuple):
    """A row that every explanation has wrong, and the stamp at which that became clear."""

    stamp: np.complex128
    sensor: int
    line: int
    since: np.complex128


def set_aside(sensors: Ints) -> Ints:
    """Mark rows as dropped, with numbers under DROPPED that still say whose they were."""
    return np.where(sensors > DROPPED, DROPPED - 1 - sensors, sensors)


class Hypotheses:
    """An `Engine`. The inner one merges sets with `absorb(memories, box)`, or else starts from the box."""

    def __init__(self, engine: Engine, system: System) -> None:
        budgets = {k: system.outliers.get(name) for k, name in enumerate(system.sensors)}
        doubted = {k: own for k, own in budgets.items() if own and own.at_most}
        self._engine, self._doubted, self._budgets = engine, [*doubted], Budgets(doubted)
        self._is_trusted = np.array([k not in doubted for k in budgets] + [False])  # the last is DROPPED
        self._readings = [len(part.equations) for part in system.sensors.values()]
        states, own, is_cells = len(system.states), self._budgets, isinstance(engine, CellEngine)
        are_boxes = isinstance(engine, BoxEngine) or (states == 1 and not is_cells)
        self._absorb = None if are_boxes else getattr(engine, "absorb", None)
        # Each run of this one solves all its programs, so a step's motion waits for its first row in doubt.
        self._is_linear = isinstance(engine, LinearEngine) and not are_boxes
        # A merge into a box loses the links between states, and doing so at each row could outgrow any decay.
        # So a sceptic, which believes no row in doubt and never merges, runs too and caps the bounds.
        self._sceptic = [] if are_boxes or self._absorb else save(engine)
        needed = max(min(own.levels, MAX_LEVELS), own.total + 1) + SPARE
        room, less = (min(max(wanted, needed), MAX_ROOM) for wanted in (ROOM, LESS_ROOM))
        rules = Rules(np.array(system.angles), states, own.tokens, own.limits, room, 0.0, are_boxes)
        self._rules = rules._replace(room=less, cheap=CHEAP) if is_cells else rules
        self._crowded = self._rules._replace(room=less) if self._absorb else rules
        room = self._rules.room
        self._costs = np.zeros((2 * room, 2 * room))
        self._tally = np.zeros(_SEEN + len(budgets), dtype=np.int64)
        self._stamps, self._rows = np.zeros(RECENT, complex), np.zeros((RECENT, 2), dtype=np.int64)
        # Between runs the hypotheses rest in arrays of a fixed size: bounds, ledgers, and then the memories.
        self._shelves = [
            np.zeros((room, *one.shape), one.dtype)
            for one in (np.zeros((len(system.names), 3)), own.fresh, *engine.memory())
        ]
        self.proofs: list[Proof] = []  # from the last run

    def reset(self, box: Floats) -> None:
        self._engine.reset(box)
        self._sceptic = self._sceptic and save(self._engine)
        self._values, self._ledgers = np.zeros_like(self._shelves[0][:1]), self._budgets.fresh[None]
        self._values[0, : len(box), LO:], self._memories = box, [self._engine.memory()]
        self._tally[:] = 0
        self._shelve()

    def run(self, block: Block, out: Floats) -> int:
        self._unshelve()
        self.proofs = []
        done = self._run(block, out)
        self._shelve()
        return done

    def memory(self) -> list[Any]:
        return [self._tally, self._stamps, self._rows, *self._shelves, *self._sceptic]

    def current(self) -> Any:
        self._unshelve()
        bounds = np.empty_like(self._values[:1])
        unite(self._values[:, None], np.ones(len(self._values), dtype=np.int64), self._rules.angles, bounds)
        if len(self._memories) == 1 or not self._join(self._memories, bounds[0]):
            restore(self._engine, self._memories[0])
        return self._engine.current()

    def _shelve(self) -> None:
        self._tally[_COUNT] = count = len(self._memories)
        self._shelves[0][:count], self._shelves[1][:count] = self._values, self._ledgers
        for k, memory in enumerate(self._memories):
            for shelf, array in zip(self._shelves[2:], memory, strict=True):
                shelf[k] = array

    def _unshelve(self) -> None:
        count = self._tally[_COUNT]
        self._values, self._ledgers = self._shelves[0][:count], self._shelves[1][:count]
        # Copies, since the hypotheses may go back in another order.
        self._memories = [[shelf[k].copy() for shelf in self._shelves[2:]] for k in range(count)]

    def _run(self, block: Block, out: Floats) -> int:
        owners = np.where(block.sensors < DROPPED, DROPPED - 1 - block.sensors, block.sensors)
        doubted, at = np.flatnonzero(~self._is_trusted[owners]), 0
        is_sure = self._is_trusted[owners] & (block.sensors > DROPPED)
        first = np.append(0, np.cumsum(is_sure))[block.first]
        trusted = Block(*block[:2], first, *(rows[is_sure] for rows in block[3:]))
        for row, step in zip(doubted, np.searchsorted(block.first, doubted, "right") - 1, strict=True):
            owner = int(owners[row])
            if block.sensors[row] <= DROPPED or np.isnan(block.known[row, : self._readings[owner]]).all():
                # It says nothing, but it keeps its sensor's other rows apart.
                for sensor in self._doubted if owner == DROPPED else [owner]:
                    self._age(sensor)
                continue
            stop = step + (not self._is_linear)
            if at < stop and (at := at + self._advance(trusted.part(at, stop), out[at:])) < stop:
                return at
            lead = trusted.part(step, step + 1) if at == step else None
            if not self._split(block, int(step), int(row), lead, out[step:]):
                return int(step)
            at = step + 1
        return at + self._advance(trusted.part(at, block.steps), out[at:]) if at < block.steps else at

    def _each(self, block: Block, which: list[bool] | None = None) -> tuple[list[list[Any]], Floats, Ints]:
        """Run the hypotheses, for each one's new memory, its bounds, and the steps that it lasted."""
        values = np.empty((len(self._memories), block.steps, *self._values.shape[1:]))
        memories, lasted = [], []
        for k, (memory, out) in enumerate(zip(self._memories, values, strict=True)):
            if is_wanted := which is None or which[k]:
                restore(self._engine, memory)
            lasted.append(self._engine.run(block, out) if is_wanted else 0)
            memories.append(save(self._engine) if lasted[-1] == block.steps else [])
        return memories, values, np.array(lasted, dtype=np.int64)

    def _advance(self, block: Block, out: Floats) -> int:
        """Through steps with no row in doubt."""
        self._memories, values, lasted = self._each(block)
        if self._sceptic:
            restore(self._engine, self._sceptic)
            np.minimum(lasted, self._engine.run(block, outer := np.empty_like(values[0])), out=lasted)
            self._sceptic = save(self._engine)
            cap(values, lasted, self._rules.angles, outer)
        unite(values, lasted, self._rules.angles, out)
        self._values, done = values[:, -1].copy(), int(lasted.max())
        if lasted.min() < block.steps:
            for step in np.unique(lasted[lasted < done]):
                self._prove(lasted > step, block.stamps[step])
            self._keep(np.flatnonzero(lasted == block.steps))
        return done

    def _split(self, block: Block, step: int, row: int, lead: Block | None, out: Floats) -> bool:
        """At one row that may be wrong. False if no hypothesis is left.

        The `lead` is the step's motion and trusted rows, if they are still to be run.
        """
        sensor, count, place = int(block.sensors[row]), len(self._memories), self._tally[_ROWS] % RECENT
        self._stamps[place], self._rows[place] = block.stamps[step], (sensor, block.lines[row])
        self._tally[_ROWS] += 1
        able = self._budgets.can_spend(self._ledgers, sensor)
        rows: list[Any] = [own[row : row + 1] for own in block[3:]]
        if lead:
            rows = [*map(np.concatenate, zip(lead[3:], rows, strict=True))]
        inputs = lead.inputs if lead else np.full_like(block.inputs[:1], np.nan)
        believed = Block(block.stamps[step : step + 1], inputs, np.array([0, len(rows[0])]), *rows)
        believers, values, lasted = self._each(believed)
        if lead:
            self._memories, moved, kept = self._each(lead, able)
            self._values, able = moved[:, 0], kept.tolist()
        if self._sceptic:  # a row only narrows what was capped
            for k in range(count):
                cap(values[k : k + 1], lasted[k : k + 1], self._rules.angles, self._values[k : k + 1])
        alive = lasted.tolist() + able
        self._memories = believers + self._memories
        self._values = np.concatenate([values[:, 0], self._values])
        self._ledgers = ledgers = np.concatenate([self._ledgers, self._ledgers])
        self._budgets.spend(ledgers[count:], sensor)
        ledgers[:count, self._rules.limits + place], ledgers[count:, self._rules.limits + place] = 0, 1
        self._age(sensor)
        # The thriftiest comes first, and gives the estimate.
        self._keep([k for k in np.argsort(ledgers[:, TOTAL], kind="stable").tolist() if alive[k]])
        self._merge()
        if not self._memories:
            return False
        self._prove(slice(None), block.stamps[step])
        unite(self._values[:, None], np.ones(len(self._values), dtype=np.int64), self._rules.angles, out)
        return True

    def _age(self, sensor: int) -> None:
        self._budgets.age(self._ledgers, sensor, int(self._tally[_SEEN + sensor]))
        self._tally[_SEEN + sensor] += 1

    def _keep(self, which: Any) -> None:
        self._memories = [self._memories[k] for k in which]
        self._values, self._ledgers = self._values[which], self._ledgers[which]

    def _merge(self) -> None:
        into = np.empty(len(self._memories), dtype=np.int64)
        self._tally[_OVERFLOWED] |= len(into) > self._rules.room
        rules = self._crowded if self._tally[_OVERFLOWED] else self._rules
        merge(self._values, self._ledgers, rules, self._costs, into)
        groups: dict[int, list[list[Any]]] = {}
        for home, memory in zip(into.tolist(), self._memories, strict=True):
            groups.setdefault(home, []).append(memory)
        for home, group in [*groups.items()]:
            if len(group) > 1 and self._join(group, self._values[home]):
                self._memories[home] = save(self._engine)
            elif len(group) > 1:
                del groups[home]
        self._keep([*groups])

    def _join(self, memories: list[list[Any]], bounds: Floats) -> bool:
        """Leave the engine with a set that holds them all. False if that proves to be empty."""
        box = bounds[: self._rules.states, LO:]
        if not self._absorb:
            self._engine.reset(box)
            return True
        restore(self._engine, memories[0])
        return bool(self._absorb(memories[1:], box))

    def _prove(self, living: Any, now: np.complex128) -> None:
        wrong = self._ledgers[:, self._rules.limits :]
        for place in np.flatnonzero(wrong[living].all(axis=0)):
            sensor, line = self._rows[place].tolist()
            self.proofs.append(Proof(self._stamps[place], sensor, line, now))
            wrong[:, place] = 0
