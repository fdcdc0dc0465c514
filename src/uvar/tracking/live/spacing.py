"""Keep a budget with `of` sound, when one of its sensor's rows comes too late to use.

Without that row, wrong ones on either side of it would look too close together, and cut off the truth.
"""

import bisect
import itertools
import math
from collections.abc import Sequence

from uvar.tracking.live.journal import AFTER, Journal, Row, Stamp
from uvar.tracking.live.replay import STAMP, Replay
from uvar.tracking.loop import LO
from uvar.tracking.recovery import compacted
from uvar.tracking.tracker import Tracker

REACH = 512  # steps from before the window that can still be run again


class Spacing(Replay):
    """An empty row takes the lost one's place. If that is out of reach, earlier readings are given up."""

    tracker: Tracker

    def __init__(
        self, tracker: Tracker, journal: Journal, window: float, width: int, sources: list[int]
    ) -> None:
        super().__init__(tracker, journal, window, width)
        self.believed = dict.fromkeys(sources, AFTER)  # the earliest stamp that counts, of each such sensor

    def add(self, rows: Sequence[Row]) -> bool:
        is_used = super().add(rows)
        stamp, source, line, values = rows[-1]
        if source in self.believed and is_used:
            self.believed[source] = min(self.believed[source], stamp)
        elif self.believed.get(source, AFTER) <= stamp:
            stamps = [*itertools.takewhile(self.is_too_late, dict.fromkeys(map(STAMP, self.rows)))][-REACH:]
            if before := bisect.bisect(stamps, stamp):
                # It joins an earlier step, as one of its own would change the motion.
                bisect.insort(self.rows, (stamps[before - 1], source, line, [math.nan] * len(values)))
                self.rewind(stamps[before - 1])
            else:
                self._forget_before(stamps[0] if stamps else self.rows[0][0], stamp)
        return is_used

    def _forget_before(self, cut: Stamp, lost: Stamp) -> None:
        self.rewind(cut)
        if steps := [step for step in self._pending() if step.place.stamp < cut]:
            self._run(steps)
        box, proofs = self.tracker.forget(), self.tracker.findings[1]
        self.values[: len(box), LO:] = box
        proofs[:] = [proof for proof in proofs if (proof.since.real, proof.since.imag) < lost]
        self.checkpoints = [self._checkpoint()]
        self._drop_rows()
        for source in self.believed:
            self.believed[source] = next((row[0] for row in self.rows if row[1] == source), AFTER)

    def _prune(self) -> None:
        kept, edge = self.checkpoints, self.edge()
        for own in kept[:edge]:
            if len(own.memory["past"]) > 1:
                own.memory = compacted(own.memory)
        while edge and kept[1].place.count <= kept[edge].place.count - REACH:
            del kept[0]
            edge -= 1
        self._drop_rows()
