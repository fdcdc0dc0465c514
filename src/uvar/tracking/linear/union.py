"""Enclose the sets of several windows in slabs, as when hypotheses about outliers merge."""

from collections.abc import Sequence

import numpy as np

from uvar.compiled import Floats, kernel
from uvar.solvers.chains.rows import Chain
from uvar.solvers.chains.settling import Work
from uvar.solvers.chains.summary import Pool, carry
from uvar.tracking.linear.polytopes import Shadow


def enclosing(shadows: Sequence[Shadow], work: Work) -> Floats | None:
    """Rows that hold them all, or None if all are empty: a summary, and then the readings of a stage."""
    first = shadows[0]
    normals = _normals(first, work.pool)
    used = normals.any(axis=1) & np.isfinite(normals).all(axis=1) & (len(first.states) > 1)
    rows = np.zeros((len(normals), first.behind.shape[1]))
    rows[:, -2:] = -np.inf, np.inf
    if used.any():
        sides = np.concatenate([-normals[used], normals[used]])
        each = [
            limits for shadow in shadows if (limits := shadow.supports(sides, work.window)).min() > -np.inf
        ]
        if not each:
            return None
        rows[used, : len(first.states)] = normals[used]
        rows[used, -2:] = np.max(each, axis=0).reshape(2, -1).T * [-1, 1]
    return rows


def _normals(shadow: Shadow, pool: Pool) -> Floats:
    """Any will do. These are the set's faces, and the last motion's rows, which keep the next box tight."""
    states, chain, behind = len(shadow.states), shadow.chain, shadow.behind
    motions = chain.rows[1:, :states, :states]
    motions = motions[(motions != np.eye(states)).any(axis=(1, 2))]
    ahead = motions[-1:].reshape(-1, states)[: max(len(behind) - states, 0) // 2]
    summary = behind[: len(behind) - len(ahead)].copy()
    _carry_to_end(pool, chain, behind, summary)
    kept, read = (
        np.where(np.isfinite(rows[:, -2:]).any(axis=1, keepdims=True), rows[:, :states], 0)
        for rows in (summary, chain.rows[-1, chain.boxes.shape[1] :])
    )
    return np.concatenate([kept, ahead, read])


@kernel
def _carry_to_end(pool: Pool, chain: Chain, behind: Floats, summary: Floats) -> None:
    for stage in range(len(chain.boxes) - 1):
        carry(pool, chain, stage, stage + 1, summary if stage else behind, summary)
