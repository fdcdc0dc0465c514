"""The bounds that are left when no reading is believed."""

from collections.abc import Callable

import numpy as np

from uvar.compiled import Floats
from uvar.tracking.blocks import Block
from uvar.tracking.boxes import BoxEngine

_MAX_BACKLOG = 100_000


class Unread:
    """Where the state could be if no reading were believed: the start, moved by the inputs alone.

    It is needed only after a conflict, so the steps wait in a backlog.
    """

    def __init__(self, make: Callable[[], BoxEngine], start: Floats, free: Floats, quantities: int) -> None:
        self._make, self._box, self._free, self._quantities = make, start, free, quantities
        self._engine: BoxEngine | None = None
        self._backlog: list[Block] = []
        self._waiting = 0

    def add(self, block: Block) -> None:
        no_rows = (
            np.zeros_like(block.first),
            block.sensors[:0].copy(),
            block.lines[:0].copy(),
            block.known[:0].copy(),
        )
        self._backlog.append(Block(block.stamps, block.inputs, *no_rows))
        self._waiting += block.steps + 20
        if self._waiting > _MAX_BACKLOG:
            self.box()

    def give_up(self) -> None:
        """Doubt the start and the inputs so far as well."""
        self._box, self._backlog, self._waiting = self._free, [], 0

    def box(self) -> Floats:
        self._engine = engine = self._engine or self._make()
        for block in self._backlog:
            while block.steps:
                engine.reset(self._box)
                done = engine.run(block, np.empty((block.steps, self._quantities, 3)))
                self._box = engine.box() if done == block.steps else self._free
                if done == block.steps:
                    break
                block = block.part(done + 1, block.steps)
        self._backlog, self._waiting = [], 0
        return self._box

    def recall(self, box: Floats) -> None:
        self._box, self._backlog, self._waiting = box, [], 0
