"""Slide a window along a chain: forwards for what the past says of each stage, and then backwards for all."""

from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints, inlined, internal, kernel
from uvar.interval.rounding import centre, least, most
from uvar.solvers.chains.certificates import support
from uvar.solvers.chains.rows import Chain, copy, is_present, is_still, span, widened
from uvar.solvers.chains.settling import Work, settle
from uvar.solvers.chains.summary import Pool, carry
from uvar.solvers.chains.window import FIRST, FOCUS, LAST, Window, build

MAX_VARIABLES = 32
MAX_READINGS = 256  # rows of a stage, beside its motion
_MAX_GROWTH = 1e6  # of the motion over a window, beyond which its maps lose too many digits
_LEANING = 0.05  # a window grows while more than this share of the widths comes from before it
_COLUMNS = 192  # on one side of a window, unless that leaves it under 8 stages
_RARE_COLUMNS = 640  # a program with few rows is quick, so it can have more


class Trail(NamedTuple):
    """What the passes keep for each stage."""

    found: Floats  # [stage, variable or goal, lo or hi], which starts as what is known from elsewhere
    firsts: Ints  # the start of its window
    summaries: Floats  # of what came before it


class Sizes(NamedTuple):
    fewest: int  # rows that a window keeps, where they come often enough
    most: int  # and those that it may keep, while its bounds lean on what came before it
    usual: int  # the most stages
    longest: int  # unless rows are so rare that those have under the fewest
    slabs: int  # in a summary

    @staticmethod
    def of(states: int, n: int) -> "Sizes":
        """A summary is exact for one state. For two, old rows and faces are all the edges there are."""
        if states == 1:
            return Sizes(1, 1, 1, 1, 0)
        usual, longest = min(max(_COLUMNS // n, 8), 64), min(_RARE_COLUMNS // n, 64)
        return Sizes(2 * states, 12 if states == 2 else 2 * states + 60, usual, longest, states + 24)

    def work(self, n: int, readings: int, goals: Floats, sides: int) -> Work:
        stages = sides * self.longest + 1
        rows = min(stages * readings, sides * (self.most + 2 * readings)) + 2 * self.slabs + n
        pool, saved = Pool.sized(n, self.slabs + readings), np.zeros((stages, n, 4))
        return Work(Window.sized(stages, n, rows), pool, saved, goals)


@inlined
def _going_back(chain: Chain, stage: int, first: int, rows: int) -> int:
    """The latest stage, no earlier than `first`, from which on there are so many rows before this one's."""
    while stage > first and rows > 0:
        stage -= 1
        for r in range(chain.boxes.shape[1], chain.rows.shape[1]):
            rows -= is_present(chain.rows[stage, r])
    return stage


@inlined
def _slide(pool: Pool, chain: Chain, summaries: Floats, first: int, to: int) -> int:
    for old in range(first, to):
        carry(pool, chain, old, old + 1, summaries[old], summaries[old + 1])
    return max(first, to)


@inlined
def _has_grown(w: Window) -> bool:
    """Does a variable's own share of itself, which has no units, pass _MAX_GROWTH over the last window?"""
    grown, maps = False, w.maps[w.marks[LAST] - w.marks[FIRST]]
    for i in range(len(maps)):
        grown |= abs(maps[i, 1 + i]) > _MAX_GROWTH
    return grown


@inlined
def _predict(chain: Chain, stage: int, known: Floats) -> bool:
    n, before, box = chain.boxes.shape[1], chain.boxes[stage - 1], chain.boxes[stage]
    for i in range(n):
        row, lo, hi = chain.rows[stage, i], before[i, 0], before[i, 1]
        if not is_still(row, i, n):
            lo, hi, _ = widened(row, before, 0)
            lo, hi = span(row, before, lo, hi)
        box[i, 0], box[i, 1] = most(lo, known[i, 0]), least(hi, known[i, 1])
        if box[i, 0] > box[i, 1]:
            return False
        chain.centres[stage, i] = centre((box[i, 0], box[i, 1]))
    return True


@internal
def forwards(work: Work, sizes: Sizes, chain: Chain, trail: Trail, start: int) -> int:
    """Bound the stages from `start` on, and return the first that has no solution, or else their number."""
    w, (found, firsts, summaries), first = work.window, trail, 0
    for stage in range(start, len(found)):
        if not _predict(chain, stage, found[stage]):
            return stage
        earliest = _going_back(chain, stage, max(first, stage - sizes.usual), sizes.most)
        farthest = max(first, stage - sizes.longest)
        if _going_back(chain, stage, farthest, 1) > farthest:  # or there is no row to reach back for
            earliest = min(earliest, _going_back(chain, stage, farthest, sizes.fewest))
        first = _slide(work.pool, chain, summaries, first, earliest)
        w.marks[FIRST], w.marks[FOCUS], w.marks[LAST] = first, stage, stage
        leaning = settle(work, chain, summaries[first], summaries[first, :0], found[stage])
        if leaning < 0:
            return stage
        if _has_grown(w):
            first = _slide(work.pool, chain, summaries, first, min(first + 2, stage - 1))
        elif leaning < _LEANING:
            enough = _going_back(chain, stage, max(first, stage - sizes.usual), sizes.fewest)
            first = _slide(work.pool, chain, summaries, first, min(first + 2, enough))
        firsts[stage] = first
    return len(found)


@inlined
def _inherit(chain: Chain, stage: int) -> bool:
    """What does not move takes its bounds from the next stage. False if that leaves it none."""
    box, later = chain.boxes[stage], chain.boxes[stage + 1]
    for i in range(len(box)):
        if is_still(chain.rows[stage + 1, i], i, len(box)):
            box[i, 0], box[i, 1] = most(box[i, 0], later[i, 0]), least(box[i, 1], later[i, 1])
            if box[i, 0] > box[i, 1]:
                return False
    return True


@kernel
def backwards(
    work: Work, chain: Chain, trail: Trail, steps: Ints, ahead: Floats, start: int, stop: int, last: int
) -> tuple[int, int]:
    """After `forwards`, narrow some stages by those up to `last` too, and by the summary of any after that.

    `ahead` is that summary, and then a row for each state. Returns the stage that has no solution, or
    else `start` - 1, and the stage that `ahead` is then about. Only the last stage of a step is solved.
    """
    w, (found, firsts, summaries), slabs = work.window, trail, len(ahead) - chain.states
    for stage in range(stop - 1, start - 1, -1):
        while firsts[last] > stage:  # the filter's window back from there must reach this stage
            carry(work.pool, chain, last, last - 1, ahead[:slabs], ahead[:slabs])
            last -= 1
        if stage + 1 < len(steps) and steps[stage + 1] == steps[stage]:
            if not _inherit(chain, stage):
                return stage, last
            continue
        for i in range(chain.states):
            copy(ahead[slabs + i, -2:], chain.boxes[last, i])
        w.marks[FIRST], w.marks[FOCUS], w.marks[LAST] = firsts[stage], stage, last
        if settle(work, chain, summaries[firsts[stage]], ahead, found[stage]) < 0:
            return stage, last
    return start - 1, last


@kernel
def probe(w: Window, chain: Chain, behind: Floats, goals: Floats, out: Floats) -> None:
    """The `support` of each goal at the last stage of a short chain."""
    last = len(chain.boxes) - 1
    w.marks[FIRST], w.marks[FOCUS], w.marks[LAST] = 0, last, last
    build(w, chain, behind, behind[:0])
    for k in range(len(goals)):
        out[k] = support(w, chain, last, goals[k], 1.0)
