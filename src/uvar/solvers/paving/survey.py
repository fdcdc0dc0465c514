"""Narrow boxes of all a region's variables, hidden or not, and look for points in them."""

import dataclasses

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.solvers.paving.forms import FALSE, NEEDED, OPEN, TRUE, States
from uvar.solvers.paving.paved import hull_of, middles_of, scale_of, widths_of
from uvar.solvers.paving.problem import FEW, Problem
from uvar.solvers.paving.rows import Rows
from uvar.solvers.paving.simplex import Tableau, tighten
from uvar.solvers.paving.splitting import halved
from uvar.solvers.paving.threads import runs
from uvar.solvers.paving.witnesses import Prover


@dataclasses.dataclass
class Found(Rows):
    """Boxes that may hold points of the region."""

    boxes: Floats
    states: States
    inside: Flags
    scores: Floats  # [box, axis]: how much splitting would help
    tips: Floats  # [box, face, axis]: where the forms reach furthest towards each face of the leading axes
    owners: Ints  # for the caller, and handed down to halves

    def stuck(self) -> Flags:
        """No split would help. That goes for a box that is inside too."""
        return np.asarray(~self.scores.any(axis=1))

    def amid(self) -> Floats:
        """A point of each box that the forms allow, well inside if they leave room."""
        point: Floats = (self.tips / self.tips.shape[1]).sum(axis=1)
        return np.clip(point, self.boxes[..., 0], self.boxes[..., 1])


class Survey:
    """`linear` weighs a needed leaf's linear part in the scores. The simplex method needs no splits."""

    batch = 24  # boxes that it pays to look at in one go

    def __init__(self, problem: Problem, linear: float) -> None:
        self.problem, self._work, small = problem, 0, problem.size <= FEW
        self.prover, self.scale = Prover(problem), scale_of(problem.domain)
        self.linear, self.leading = (linear, problem.outputs or problem.size) if small else (1.0, 0)
        self._tableau = Tableau.sized(len(problem.conditions) * small, problem.size * small)
        # Among many variables, the rest follow from the hubs.
        self.splittable = (
            problem.hubs | (small or not problem.hubs.any()) | (np.arange(problem.size) < problem.outputs)
        )
        self.needed = problem.start()[1] == NEEDED

    @property
    def work(self) -> int:
        return self._work + self.prover.work

    def charge(self, work: int) -> None:
        self._work += work

    def start(self) -> Found:
        """The first box, narrowed for as long as that goes quickly."""
        boxes, states = self.problem.start()
        for _ in range(30):
            before = widths_of(boxes)
            found = self.look(boxes, states, np.zeros(len(boxes), np.int64))
            self.scale = scale_of(hull_of(found.boxes))
            boxes, states = found.boxes, found.states
            if not len(found) or found.inside[0] or not (widths_of(boxes) < 0.7 * before).any():
                break
        return found

    def split(self, found: Found, goal: Floats | None = None) -> Found:
        """Look at the halves of each box, along its best axis."""
        boxes = halved(found.boxes, found.scores.argmax(axis=1))
        return self.look(boxes, found.states.repeat(2, axis=0), found.owners.repeat(2), goal)

    def look(self, boxes: Floats, states: States, owners: Ints, goal: Floats | None = None) -> Found:
        """Narrow boxes in place. A side that is within the `goal` gets less effort."""
        problem, parts = self.problem, []
        goal = np.tile([np.inf, -np.inf], (self.leading, 1)) if goal is None else goal[: self.leading]
        for run in runs(len(boxes), problem.batch_size):
            batch, work = problem.examine(boxes[run], states[run])
            tips = middles_of(batch.boxes)[:, None].repeat(max(1, 2 * self.leading), axis=1)
            scores = np.zeros(batch.boxes.shape[:2])
            more = tighten(problem.leaves, batch, goal, self.scale, self.linear, self._tableau, tips, scores)
            self._work += 2 * work + 3 * more + 100_000
            found = Found(
                batch.boxes, batch.states, batch.verdicts == TRUE, scores * self.splittable, tips, owners[run]
            )
            parts.append(found[batch.verdicts != FALSE])
        return Found.of(parts)

    def prove(self, found: Found, guesses: Floats, cells: Floats | None = None) -> tuple[Flags, Floats]:
        """Look for a point near each guess, or for one above all of a cell. Returns successes and points."""
        cells = found.boxes[:, :0] if cells is None else cells
        widths = widths_of(found.boxes)
        scales = np.where(widths < np.inf, widths, 1 + np.abs(guesses))
        wanted = (found.states >= OPEN) | self.needed
        size = max(1, self.problem.batch_size // (1 + self.problem.size // 8))
        results = [
            self.prover.prove(cells[r], guesses[r], scales[r], wanted[r]) for r in runs(len(found), size)
        ]
        return np.concatenate([r[0] for r in results]), np.concatenate([r[1] for r in results])
