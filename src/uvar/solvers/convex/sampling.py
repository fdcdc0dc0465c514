"""Points that are proved to meet the constraints."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from uvar.compiled import Flags, Floats
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.certificates import tighten_by_rank
from uvar.solvers.convex.equations import solvable
from uvar.solvers.convex.frame import Frame
from uvar.solvers.convex.locating import Location
from uvar.solvers.convex.program import Blurred

MOST_STEPS = 300
BATCH_ENTRIES = 2**18


class Sampler:
    """The rows that have no slack at the centre are solved as equations. The others must hold outright."""

    def __init__(self, location: Location) -> None:
        self.frame = frame = location.frame
        given = frame.constraints
        doubt = location.doubt / frame.unit + frame.noise()
        ordered = given.equation | (ar.upper(given.lo) <= ar.lower(given.hi))
        self.flat: Flags = given.equation | (ordered & (np.minimum(-frame.lo, frame.hi) <= doubt))
        self.flat[frame.linear :] = self.flat[given.counts == 0] = False
        rows, top = np.flatnonzero(self.flat), frame.hi < -frame.lo
        limits = Blurred(
            np.where(top, given.hi.value, given.lo.value), np.where(top, given.hi.error, given.lo.error)
        )
        self.equations = solvable(given.matrix[rows], ar.part(limits, rows), frame.scale)

    def proved(self, points: Floats) -> Blurred:
        """Enclosures of members, for those of the points that are one or are within rounding of one."""
        given = self.frame.constraints
        passes = given.verdicts(ar.exactly(points))[0]
        if self.equations is None or passes.all():
            return ar.exactly(points[passes])
        moved = self.equations.solutions(points)
        solved = given.verdicts(moved, self.flat)[0] & np.isfinite(moved.value + moved.error).all(axis=1)
        moved.value[passes], moved.error[passes] = points[passes], 0
        return Blurred(moved.value[passes | solved], moved.error[passes | solved])

    def member(self) -> Floats:
        """One member, as the only row, or no rows."""
        centre, grid = self.frame.centre, self.frame.scale * 2.0**-12
        # Rounding off a solver's error finds the one point of a set such as two balls that touch.
        guesses = np.stack([centre, np.rint(centre / grid) * grid, np.zeros(len(centre))])
        passes = self.frame.constraints.verdicts(ar.exactly(guesses))[0]
        return (guesses[passes] if passes.any() else self.proved(guesses[:1]).value)[:1]

    def members(self, count: int, rng: np.random.Generator) -> Floats:
        frame, anchor = self.frame, self.member()
        if not len(anchor) or self.equations is None or len(self.equations.rows) == len(frame.centre):
            return np.repeat(anchor, count, axis=0)
        held = np.flatnonzero(self.flat)[self.equations.rows]
        walk, found = _hit_and_run(frame, self.flat, frame.matrix[held], rng), []
        batch = max(1, BATCH_ENTRIES // (frame.matrix.nnz + len(frame.centre)))
        for start in range(0, count, batch):
            wanted = min(batch, count - start)
            for share in (1.0, 0.5):  # nearer the centre, blur matters less
                found.append(self.proved(frame.centre + share * frame.scale * walk(wanted)).value)
                if not (wanted := wanted - len(found[-1])):
                    break
            found.append(np.repeat(anchor, wanted, axis=0))
        return np.concatenate([anchor[:0], *found])


def _hit_and_run(
    frame: Frame, flat: Flags, held: sparse.csr_array, rng: np.random.Generator
) -> Callable[[int], Floats]:
    """A function that walks so many points from the centre, with steps shaped like the room around it."""
    from scipy.sparse.linalg import splu

    width, balls = len(frame.centre), len(frame.radii)
    free = np.flatnonzero(~flat & (np.minimum(-frame.lo, frame.hi) < np.inf))
    ends = np.abs([frame.lo[free], frame.hi[free]])
    tighten_by_rank(frame)
    usual = 8 * ends[np.isfinite(ends)].max(initial=1)
    fence = np.where(np.isinf(frame.reach), usual, np.maximum(2 * frame.reach, 1))  # for an unbounded set
    matrix = sparse.vstack([frame.matrix[free], sparse.eye_array(width)], format="csr")
    lo, hi = np.append(frame.lo[free], -fence)[:, None], np.append(frame.hi[free], fence)[:, None]
    room = np.where(np.isfinite(hi - lo), (hi - lo) / 2, np.minimum(-lo, hi))
    walls = sparse.diags_array(1 / np.maximum(room[:, 0], 1e-12)) @ matrix
    # The least-squares fit to white noise on the walls has the covariance of Dikin's ellipsoid.
    blocks = [
        [None, walls.T, held.T],
        [walls, sparse.eye_array(len(lo)) / np.sqrt(usual), None],
        [held, None, None],
    ]
    try:
        system = splu(sparse.block_array(blocks, format="csc"))
    except RuntimeError:  # singular
        return lambda count: np.zeros((count, width))
    in_balls, radii = frame.matrix[frame.linear :], frame.radii[:, None]
    adder = sparse.csr_array(
        (np.ones(len(frame.shift)), (frame.ball_of, np.arange(len(frame.shift)))),
        shape=(balls, len(frame.shift)),
    )

    def walk(count: int) -> Floats:
        points, push = np.zeros((width, count)), np.zeros((system.shape[0], count))
        for _ in range(min(MOST_STEPS, 30 + 10 * width)):
            push[width : width + len(lo)] = rng.standard_normal((len(lo), count))
            step = system.solve(push)[:width]
            rows, rate = matrix @ points, matrix @ step
            down, up = np.minimum(lo - rows, 0) / rate, np.maximum(hi - rows, 0) / rate
            at, along = in_balls @ points + frame.shift[:, None], in_balls @ step
            a, b, c = adder @ along**2, adder @ (at * along), adder @ at**2 - radii**2
            root = np.sqrt(b * b - a * np.minimum(c, 0))
            least = np.fmax.reduce(np.vstack([np.minimum(down, up), (-b - root) / a]))
            most = np.fmin.reduce(np.vstack([np.maximum(down, up), (-b + root) / a]))
            points += np.nan_to_num(step * (least + (most - least) * rng.random(count)))
        return points.T

    return walk
