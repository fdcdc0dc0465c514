"""Bound the variables of a stage over a window, however loose the boxes are at first.

A certificate pays for rounding in proportion to the boxes. So a huge box is narrowed first, in passes that
each gain about 14 digits, and an infinite one is replaced by a huge one that is then proved to hold.
"""

from typing import NamedTuple

from uvar.compiled import Floats, inlined, internal
from uvar.interval.rounding import INF, least, most
from uvar.solvers.chains.certificates import pull, support
from uvar.solvers.chains.rows import Chain, is_present, reach
from uvar.solvers.chains.summary import Pool
from uvar.solvers.chains.window import FIRST, FOCUS, LAST, STARRED, Window, build, find_centres

_HUGE = 2.0**200
_LOOSE = 1e6  # a box this many times the size of another would spoil its digits
_MAX_PASSES = 12


class Work(NamedTuple):
    window: Window
    pool: Pool
    saved: Floats  # [stage, variable, the two faces as they were and then as proved]
    goals: Floats  # rows that are bounded at each stage too


@internal
def settle(work: Work, chain: Chain, behind: Floats, ahead: Floats, found: Floats) -> float:
    """Narrow `found`, the variables of the stage in focus and then the goals.

    Returns the share of the widths that comes from before the window, or -1 if there is no solution.
    """
    w, n, stage = work.window, chain.boxes.shape[1], work.window.marks[FOCUS]
    everything, leaning = _bound_the_unbounded(work, chain, stage, behind, ahead), 0.0
    for _ in range(_MAX_PASSES):
        build(w, chain, behind, ahead)
        shrank, leaning = False, 0.0
        for i in range(n):
            for j in range(w.marks[LAST], w.marks[FIRST] - 1, -1):
                size = reach(chain.boxes[j], i)
                loose = size > _LOOSE * reach(chain.boxes[stage], i)
                if (j == stage and i < chain.states) or (size < INF and (everything or loose)):
                    if not _narrow(w, chain, j, work.pool.axes[i], chain.boxes[j, i]):
                        return -1.0
                    shrank |= reach(chain.boxes[j], i) * _LOOSE < size
                    if j == stage:
                        leaning += least(pull(w, chain) / (chain.boxes[j, i, 1] - chain.boxes[j, i, 0]), 1.0)
        if not shrank:
            break
        everything = True
    for i in range(n):
        found[i, 0], found[i, 1] = chain.boxes[stage, i, 0], chain.boxes[stage, i, 1]
    for k in range(len(work.goals)):
        if not _narrow(w, chain, stage, work.goals[k], found[n + k]):
            return -1.0
    find_centres(w, chain)
    for i in range(n):
        everything |= reach(chain.boxes[stage], i) > _HUGE
    # Loose boxes cost a search for each face of the window, so such a window must not grow.
    return 0.0 if everything else leaning / chain.states


@internal
def _narrow(w: Window, chain: Chain, stage: int, goal: Floats, bounds: Floats) -> bool:
    for side in range(2):
        sign = 2.0 * side - 1
        most_of = support(w, chain, stage, goal, sign)
        if most_of == -INF or most_of < sign * bounds[1 - side]:
            return False
        bounds[side] = sign * least(most_of, sign * bounds[side])
    return True


@inlined
def _bound_the_unbounded(work: Work, chain: Chain, stage: int, behind: Floats, ahead: Floats) -> bool:
    """Put each infinite face at _HUGE, and keep the largest group of them that then prove one another idle.

    All limits are first stretched to hold 0. Then a solution beyond those faces could be scaled down to one
    that touches them, so there is none. True if any face was bounded.
    """
    w, saved, n = work.window, work.saved, chain.boxes.shape[1]
    boxes, assumed, read = chain.boxes[w.marks[FIRST] : w.marks[LAST] + 1], 0, len(ahead) > 0
    for r in range(n, chain.rows.shape[1]):
        read |= is_present(chain.rows[stage, r])
    for j in range(len(boxes) if read else 0):
        for i in range(n):
            for side in range(2):
                face = (2 * side - 1) * boxes[j, i, side]
                saved[j, i, side], saved[j, i, 2 + side] = face, _HUGE if face > _HUGE else INF
                assumed += face > _HUGE
    if not assumed:
        return False
    w.marks[STARRED], failed = 1, True
    while True:
        for j in range(len(boxes)):
            for i in range(n):
                for side in range(2):
                    face, proved = saved[j, i, side], saved[j, i, 2 + side]
                    trial = _HUGE if proved < INF else most(face, 0.0)
                    boxes[j, i, side] = (2 * side - 1) * (trial if failed else least(face, proved))
        if not failed:
            break
        build(w, chain, behind, ahead)
        failed = False
        for j in range(len(boxes)):
            for i in range(n):
                for side in range(2):
                    if saved[j, i, 2 + side] < INF:
                        face = support(w, chain, w.marks[FIRST] + j, work.pool.axes[i], 2.0 * side - 1)
                        holds = face < _HUGE / _LOOSE
                        saved[j, i, 2 + side] = face if holds else INF
                        assumed, failed = assumed - (not holds), failed or not holds
        failed = failed and assumed > 0
    w.marks[STARRED] = 0
    return assumed > 0
