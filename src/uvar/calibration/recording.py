"""A whole log in memory, with the truth at its steps."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.models.system import System
from uvar.solvers.angles import wrapped
from uvar.tracking import stamps as times
from uvar.tracking.blocks import Block
from uvar.tracking.rows import Rows, Stream, no_rows
from uvar.tracking.tracker import Piece
from uvar.tracking.truth import Judge

SPIKE = 10  # times the truth's largest usual change from one row to the next


class Recording(NamedTuple):
    block: Block
    time: Floats  # since the first step
    truth: Floats  # [step, state or output], NaN where it is not known
    sampled: Flags  # the steps nearest to the truth's own rows; the others only interpolate those
    spikes: list[int]  # the lines of the truth that were left out

    @staticmethod
    def of(system: System, blocks: Iterable[Block], truth: Stream) -> "Recording":
        block, rows = Block.join([*blocks]), Rows.join([no_rows(truth), *truth.chunks])
        if len(rows.stamps) == 1 and not system.motion.equations:  # then it is true of every step
            rows = rows.take(np.zeros(block.steps, int))._replace(stamps=block.stamps)
        angles = [system.angles[system.names.index(name)] for name in truth.columns]
        is_spike = _spikes(rows.values.mean(axis=2), angles)
        spikes, rows = rows.lines[is_spike].tolist(), rows.take(np.flatnonzero(~is_spike))
        chunks = iter([rows] if len(rows.stamps) else [])
        judge = Judge(truth._replace(chunks=chunks), system.names, np.array(system.angles))
        blank = np.zeros((block.steps, len(system.names), 3))
        values = judge.see(Piece(block.stamps, blank, np.zeros(block.steps, np.int8)))
        time, own = (times.seconds(stamps - block.stamps[0]) for stamps in (block.stamps, rows.stamps))
        nearest = np.rint(np.interp(own, time, np.arange(block.steps)))
        sampled = np.isin(np.arange(block.steps), nearest) & ~np.isnan(values).all(axis=1)
        return Recording(block, time, values, sampled, spikes)

    @property
    def covered(self) -> Flags:
        return np.asarray(~np.all(np.isnan(self.truth), axis=1))

    @property
    def known(self) -> Flags:
        """The states and outputs that the truth has."""
        return np.asarray(~np.all(np.isnan(self.truth[self.sampled]), axis=0))

    def hidden(self, system: System) -> list[str]:
        """The states that the truth lacks."""
        return [name for name, known in zip(system.states, self.known, strict=False) if not known]

    @property
    def spacing(self) -> float:
        """The usual time between two samples of the truth."""
        return float(np.median(np.diff(self.time[self.sampled])))

    @property
    def row_steps(self) -> Ints:
        return np.repeat(np.arange(self.block.steps), np.diff(self.block.first))

    def part(self, start: int, stop: int) -> "Recording":
        block = self.block.part(start, stop)
        inputs = block.inputs.copy()
        inputs[0] = np.nan
        time, truth, sampled = self.time[start:stop], self.truth[start:stop], self.sampled[start:stop]
        return Recording(block._replace(inputs=inputs), time, truth, sampled, [])


def _spikes(values: Floats, angles: list[bool]) -> Flags:
    """Rows that leap away from the two on each side, as when a tracking camera loses a marker."""
    found = np.zeros(len(values), bool)
    for column, is_angle in zip(values.T, angles, strict=True):
        if len(at := np.flatnonzero(~np.isnan(column))) >= 5:
            around = np.lib.stride_tricks.sliding_window_view(column[at], 5) - column[at[2:-2], None]
            around = wrapped(around) if is_angle else around
            if usual := np.quantile(np.abs(around[:, 1]), 0.95):
                found[at[2:-2]] |= np.abs(np.median(around, axis=1)) > SPIKE * usual
    return found
