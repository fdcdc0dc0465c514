"""The predict-and-update loop, and what an engine must provide to run in it."""

import math
from collections.abc import Callable
from typing import Any, Protocol

from uvar.compiled import Floats, inlined
from uvar.tracking.blocks import Block

ESTIMATE, LO, HI = 0, 1, 2


class Engine(Protocol):
    """One with a smoother of its own also has `smooth(block, out) -> int`, which is called after `reset`.

    The block is a whole history that `run` gets through, and `out` already holds sound bounds for it, which
    `smooth` narrows in place. It returns -1, or a step at which it proves a contradiction. In that case the
    steps after that one must be left sound, and it is called again for the others.
    """

    def reset(self, box: Floats) -> None:
        """Start again from a box, given as [state, lo or hi]."""

    def run(self, block: Block, out: Floats) -> int:
        """Fill `out`, which is [step, quantity, ESTIMATE or LO or HI], until the set is empty.

        Returns the number of steps filled.
        """

    def memory(self) -> list[Any]:
        """The arrays that hold all that it remembers. Copying them out and back in turns time back."""

    def current(self) -> Any:
        """The set after the last step."""


def save(engine: Engine) -> list[Any]:
    return [array.copy() for array in engine.memory()]


def restore(engine: Engine, memory: list[Any]) -> None:
    for array, saved in zip(engine.memory(), memory, strict=True):
        array[...] = saved


@inlined
def run_steps(
    predict: Callable[[Any, Floats], bool],
    update: Callable[[Any, Block, int, int], bool],
    report: Callable[[Any, Floats], bool],
    state: Any,
    block: Block,
    out: Floats,
) -> int:
    """An engine's three compiled functions each return False if they prove the set empty."""
    for k in range(len(block.stamps)):
        if not (math.isnan(block.inputs[k, 0, 0]) or predict(state, block.inputs[k])):
            return k
        if block.first[k] < block.first[k + 1] and not update(
            state, block, block.first[k], block.first[k + 1]
        ):
            return k
        if not report(state, out[k]):
            return k
    return len(block.stamps)
