"""When the set goes empty: find rows that contradict one another, drop them, and go on."""

import functools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.tracking.blocks import DROPPED, Block
from uvar.tracking.loop import HI, LO, Engine, restore, save
from uvar.tracking.outliers.engine import Hypotheses, Proof, set_aside
from uvar.tracking.unread import Unread

WINDOW = 32  # stamps with readings, among which a conflict's rows are looked for
MAX_WINDOW_STEPS = 16_384
MAX_REPLAYS = 48  # to shrink one group
# Conflicts at most STREAK_GAP reading stamps apart form a streak. A long one means that the past is wrong.
STREAK_GAP = 8
STREAK = 6
_SHORT = 128  # in a long past, a stretch of fewer steps is not worth a memory of its own

History = Literal["unneeded", "kept", "dropped", "restarted"]


class Group(NamedTuple):
    """Rows proved inconsistent, and what became of the history before them."""

    sensors: Ints
    lines: Ints
    history: History
    since: complex  # the first stamp that was run again
    box: Floats | None  # from which it was run, if the history ended there


class Stretch(NamedTuple):
    """Some steps, and the engine's memory before them."""

    memory: list[Any]
    block: Block


def _joined(past: Sequence[Stretch]) -> Stretch:
    return Stretch(past[0].memory, Block.join([stretch.block for stretch in past]))


def compacted(memory: dict[str, Any]) -> dict[str, Any]:
    """A `Recovery.memory` in fewer bytes."""
    past = [Stretch(own, Block(*block)) for own, block in memory["past"]]
    return memory | {"past": past and [_joined(past)]}


def _reading_steps(block: Block) -> Ints:
    return np.not_equal(block.first[1:], block.first[:-1]).nonzero()[0]


def _only(block: Block, rows: Ints | list[int]) -> Block:
    sensors = set_aside(block.sensors)
    sensors[rows] = block.sensors[rows]
    return block._replace(sensors=sensors)


class Recovery:
    """Runs an engine, remembering enough of the recent past to replay it."""

    def __init__(self, engine: Engine, unread: Unread, start: Floats, quantities: int) -> None:
        self._engine, self._unread, self._start, self._quantities = engine, unread, start, quantities
        self._past: deque[Stretch] = deque()
        self._past_steps = self._past_readings = 0
        self._has_history = False  # do readings before `_past` count?
        self._streak, self._since_conflict = 0, 0
        self.proofs: list[Proof] = []  # of outliers, in the order in which they became clear
        engine.reset(start)

    def run(self, block: Block, out: Floats) -> tuple[int, list[Group]]:
        """Fill `out` up to and including the first conflict. Returns the steps filled, and its groups."""
        memory = save(self._engine)
        done = self._engine.run(block, out)
        self.proofs += getattr(self._engine, "proofs", ())
        seen = block if done >= block.steps - 1 else block.part(0, done + 1)
        self._remember(Stretch(memory, seen))
        self._since_conflict += len(_reading_steps(seen))
        if done == block.steps:
            return done, []
        self._streak = self._streak if self._since_conflict <= STREAK_GAP else 0
        self._since_conflict = 0
        window = self._window()
        # With no explanation left, any row is "wrong in every one". Only the replay's proofs mean something.
        while self.proofs and self.proofs[-1].since >= window.block.stamps[0]:
            self.proofs.pop()
        groups, out[done] = self._recover(window)
        self.proofs += getattr(self._engine, "proofs", ())
        return done + 1, groups

    def memory(self) -> dict[str, Any]:
        """All that it and the engine remember, but for the proofs. It is small even if taken every step."""
        if len(self._past) > 2 * WINDOW and self._past[-2].block.steps < _SHORT:
            self._past.append(_joined([self._past.pop(), self._past.pop()][::-1]))
        counts = self._past_steps, self._past_readings, self._has_history, self._streak, self._since_conflict
        return {
            "engine": save(self._engine),
            "unread": self._unread.box(),
            "past": [*self._past],
            "counts": counts,
        }

    def recall(self, memory: dict[str, Any]) -> None:
        restore(self._engine, memory["engine"])
        self._unread.recall(memory["unread"])
        self._past = deque(Stretch(own, Block(*block)) for own, block in memory["past"])
        self._past_steps, self._past_readings, self._has_history = memory["counts"][:3]
        self._streak, self._since_conflict = memory["counts"][3:]

    def rehearse(self, still: Block) -> None:
        """Make the next `memory` load a kernel that would otherwise be loaded in mid-run."""
        self._unread.add(still)

    def start_from(self, box: Floats) -> None:
        """Before any step: take over from a filter of which only the bounds are known."""
        self._engine.reset(box)
        self._unread.give_up()
        self._has_history = True

    def forget(self) -> Floats:
        """Believe none of the readings so far. Returns the box that is left."""
        for stretch in self._past:
            self._unread.add(stretch.block)
        self._past.clear()
        self._past_steps, self._past_readings, self._has_history = 0, 0, False
        self._engine.reset(box := self._unread.box())
        return box

    def _replay(self, start: list[Any] | Floats, block: Block) -> Floats | None:
        """From a memory or a box. Returns the last step's bounds, or None if the set goes empty."""
        if isinstance(start, list):
            restore(self._engine, start)
        else:
            self._engine.reset(start)
        if not isinstance(self._engine, Hypotheses):
            block = block._replace(sensors=np.maximum(block.sensors, DROPPED))
        out = np.empty((block.steps + 1, self._quantities, 3))
        return out[block.steps - 1] if self._engine.run(block, out) == block.steps else None

    def _remember(self, stretch: Stretch) -> None:
        self._past.append(stretch)
        self._past_steps += stretch.block.steps
        self._past_readings += len(_reading_steps(stretch.block))
        # The newest stretch does not count, since a conflict may come at the start of the next.
        while len(self._past) > 1:
            oldest = self._past[0].block
            steps, readings = (
                self._past_steps - oldest.steps,
                self._past_readings - len(_reading_steps(oldest)),
            )
            if readings < WINDOW and steps < MAX_WINDOW_STEPS:
                break
            self._forget(self._past.popleft().block)
            self._past_steps, self._past_readings = steps, readings

    def _forget(self, block: Block) -> None:
        self._unread.add(block)
        self._has_history |= bool((block.sensors > DROPPED).any())

    def _window(self) -> Stretch:
        """The last WINDOW stamps with readings, as one stretch. It takes the place of the past."""
        memory, block = _joined(self._past)
        self._past.clear()
        self._past_steps = self._past_readings = 0
        readings = _reading_steps(block)
        # The past is kept in whole stretches, so it is trimmed here, or their sizes would sway the result.
        first = max(readings[-WINDOW] if len(readings) >= WINDOW else 0, block.steps - MAX_WINDOW_STEPS)
        if first > 0:
            earlier, block = block.part(0, first), block.part(first, block.steps)
            self._replay(memory, earlier)
            self._forget(earlier)
            memory = save(self._engine)
        return Stretch(memory, block)

    def _recover(self, window: Stretch) -> tuple[list[Group], Floats]:
        start: list[Any] | Floats = window.memory
        block, groups = window.block, []
        while True:
            # Prefer a proof that trusts no reading from before the window.
            needs_history = self._has_history and self._replay(self._unread.box(), block) is not None
            rows = self._shrink(
                self._unread.box() if self._has_history and not needs_history else start, block
            )
            sensors, lines = block.sensors[rows], block.lines[rows]
            history: History = "kept" if needs_history else "unneeded"
            block.sensors[rows] = set_aside(sensors)
            self._streak += 1
            if not len(rows) or self._streak % STREAK == 0:
                give_up = self._streak % (2 * STREAK) == 0
                start, block, history = *self._restart(block, give_up), "restarted"
            elif needs_history and self._can_drop_history(start, block):
                start, history, self._has_history = self._unread.box(), "dropped", False
            box = None if history in ("unneeded", "kept") else np.asarray(start)
            groups.append(Group(sensors, lines, history, block.stamps[0], box))
            self._replay(start, block.part(0, 0))
            memory = save(self._engine)
            if (bounds := self._replay(memory, block)) is not None:
                self._remember(Stretch(memory, block))
                return groups, bounds

    def _shrink(self, start: list[Any] | Floats, block: Block) -> list[int]:
        """A small group of the block's rows that empties the set by itself. It prefers recent rows."""
        group: list[int] = []
        others, replays = np.flatnonzero(block.sensors > DROPPED).tolist(), 0
        fits = self._trial(start, block)
        while others and replays < MAX_REPLAYS:
            # Find how few of the latest rows will do: double the count, and then bisect.
            enough, too_few = len(others), -1
            while enough - too_few > 1 and replays < MAX_REPLAYS:
                count = min(2 * too_few + 2 if too_few else 1, (enough + too_few) // 2)
                replays += 1
                if fits(*group, *others[len(others) - count :]):
                    too_few = count
                else:
                    enough = count
            others = others[len(others) - enough :]
            group, others = group + others[:1], others[1:]
        return group + others

    def _trial(self, start: list[Any] | Floats, block: Block) -> Callable[..., bool]:
        """Tells whether some rows, in order, fit by themselves. Trials share the steps before their first."""
        unread, memories = _only(block, []), {0: start}

        @functools.cache
        def fits(*rows: int) -> bool:
            step = int(np.searchsorted(block.first, rows[0], "right")) - 1 if rows else block.steps - 1
            if (known := max(k for k in memories if k <= step)) < step:
                if self._replay(memories[known], unread.part(known, step)) is None:
                    return False
                memories[step] = save(self._engine)
            return self._replay(memories[step], _only(block, [*rows]).part(step, block.steps)) is not None

        return fits

    def _can_drop_history(self, start: list[Any] | Floats, block: Block) -> bool:
        """Not if that loses a state for good, as it would the speed of a wheel whose angle alone is read."""
        kept, dropped = self._replay(start, block), self._replay(self._unread.box(), block)
        if kept is None or dropped is None:
            return kept is None
        states = len(self._start)
        allowed = np.maximum(10 * (kept[:states, HI] - kept[:states, LO]), 2 * np.diff(self._start)[:, 0])
        return bool(np.all(dropped[:states, HI] - dropped[:states, LO] <= allowed))

    def _restart(self, block: Block, give_up: bool) -> tuple[Floats, Block]:
        """Believe no reading before the last step."""
        self._unread.add(block)
        self._has_history = False
        last = block.part(block.steps - 1, block.steps)
        if give_up:
            self._unread.give_up()
        return self._unread.box(), last._replace(inputs=np.full_like(last.inputs, np.nan))
