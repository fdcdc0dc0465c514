"""Decide whether a joint set is all that two of its marginals allow together.

Each function takes the axes of two groups, and of the values given. Between them those are all the axes.
"""

import dataclasses
import itertools
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.inference.problem import linked
from uvar.sets.algebra import meet
from uvar.sets.base import Set
from uvar.sets.box import Box
from uvar.sets.finite import Finite
from uvar.sets.lazy import set_of
from uvar.sets.rows import picked
from uvar.sets.union import union
from uvar.solvers.convex.queries import extremes
from uvar.solvers.polyhedra.budget import TooLarge, budget
from uvar.solvers.polyhedra.joins import missing_point
from uvar.solvers.polyhedra.regions import exact_pieces
from uvar.tape.conditions import Region, flattened, leaves
from uvar.tape.simplify import simplified

_SAMPLES, _SLICES, _TRIES = 48, 4, 6
_MANY_VARIABLES = 200
_PAD = 1e-4  # of the members' spread: far more than their rounding


@dataclasses.dataclass(frozen=True, eq=False)
class Verdict:
    """`holds` is True or False only where that is proved, and otherwise None.

    A no has a `counterexample`: a point that each marginal set allows, and the joint set does not.
    """

    holds: bool | None
    reason: str
    counterexample: Any = None

    def __bool__(self) -> bool:
        if self.holds is None:
            raise InputError(f"this verdict is undecided: {self.reason}. Its .holds is True, False or None")
        return self.holds

    def __repr__(self) -> str:
        return f"Verdict({self})"

    def __str__(self) -> str:
        word = {True: "yes", False: "no", None: "undecided"}[self.holds]
        point = self.counterexample
        shown = f"; counterexample {point.tolist() if isinstance(point, np.ndarray) else point}"
        return f"{word}: {self.reason}{shown * (point is not None)}"


class Split(NamedTuple):
    a: list[int]
    b: list[int]
    given: list[int]

    @property
    def size(self) -> int:
        return sum(map(len, self))


_OUTER = Verdict(None, "only an enclosure of the joint set is known")
_YES = Verdict(True, "the joint set has every point that the marginal sets allow")


def _no(point: Iterable[Any]) -> Verdict:
    return Verdict(False, "the marginal sets allow a point that the joint set does not", tuple(point))


def are_apart(
    ties: Iterable[Iterable[Hashable]],
    a: Iterable[Hashable],
    b: Iterable[Hashable],
    given: Collection[Hashable],
) -> bool:
    """Whether no chain of ties leads from `a` to `b`, once the `given` keys are taken out."""
    groups = linked([[key for key in tie if key not in given] for tie in (a, b, *ties)])
    return 1 not in groups[0]


def decide_finite(joint: Finite, split: Split) -> Verdict:
    if joint.kind != "exact":
        return _OUTER
    slices: dict[tuple[Any, ...], list[tuple[Any, ...]]] = {}
    for row in joint:
        slices.setdefault(picked(row, split.given), []).append(row)
    verdict = _YES
    for rows in slices.values():
        firsts, seconds = ({picked(row, axes): row for row in rows} for axes in (split.a, split.b))
        if len(firsts) * len(seconds) > len(rows):
            known = set(rows)
            mixes = (_mixed(p, q, split) for p in firsts.values() for q in seconds.values())
            if joint.membership(point := next(mix for mix in mixes if mix not in known)) is False:
                return _no(point)
            verdict = Verdict(None, "some values were computed, and differ by no more than their rounding")
    return verdict


def decide_regions(regions: Sequence[Region], split: Split) -> Verdict:
    """For the union of some regions."""
    if not all(region.exact for region in regions):
        return _OUTER
    if len(regions) == 1 and _is_product(regions[0], split):
        return Verdict(True, "no condition ties the groups together")
    near, obstacle = _on_polyhedra(regions, split)
    if near is not None and obstacle is None:
        return near
    shape = (split.size,)
    joint = union([set_of(simplified(region), shape) for region in regions], shape)
    if joint.is_empty():
        return Verdict(True, "the joint set is empty")
    if near is not None and not near and _is_missing(joint, near.counterexample, split):
        return near
    if (point := _searched(joint, split)) is not None:
        return _no(point)
    return Verdict(None, f"{obstacle}, and no counterexample was found")


def _is_product(region: Region, split: Split) -> bool:
    def variables(slots: Iterable[int]) -> list[int]:
        return [*region.tape.variables(slots).values()]

    a, b, given = (picked(region.outputs, axes) for axes in split)
    ties = [
        variables(leaf.slot for leaf in leaves([condition])) for condition in flattened(region.conditions)
    ]
    # A value that is given fixes a variable, but a formula's value only ties its variables.
    return are_apart([*ties, *(variables([slot]) for slot in given)], variables(a), variables(b), given)


def _on_polyhedra(regions: Sequence[Region], split: Split) -> tuple[Verdict | None, str | None]:
    """The answer of exact arithmetic, and whatever keeps it from being a proof."""
    parts, sure = [], True
    try:
        with budget():
            for region in regions:
                if (pieces := exact_pieces(region)) is None:
                    return None, "the joint set is curved"
                parts += pieces.parts
                sure &= pieces.sure
            point = missing_point(parts, split.a + split.given, split.b + split.given)
    except TooLarge:
        return None, "the joint set is too large for exact arithmetic"
    verdict = _YES if point is None else _no(map(float, point))
    return verdict, None if sure else "the answer hangs on numbers that were rounded"


def _is_missing(joint: Set, point: Sequence[float], split: Split) -> bool:
    marginals = (axes + split.given for axes in (split.a, split.b))
    return joint.membership(point) is False and all(
        joint.project(axes).membership(picked(point, axes)) for axes in marginals
    )


def _searched(joint: Set, split: Split) -> Floats | None:
    """A counterexample from some slice, on which the values given are those of a member."""
    rng = np.random.default_rng(0)
    if not split.given:
        return _gap(joint, split, rng)
    is_given = np.isin(range(split.size), split.given)
    members = {picked(point.tolist(), split.given): point for point in _samples(joint, rng)}
    for member in itertools.islice(members.values(), _SLICES):
        pinned = Box(np.where(is_given, member, -np.inf), np.where(is_given, member, np.inf))
        if (point := _gap(meet(joint, pinned), split, rng)) is not None:
            return np.where(is_given, member, point)
    return None


def _gap(joint: Set, split: Split, rng: np.random.Generator) -> Floats | None:
    """A mix of two points, where a member is proved to lie near each of them, and none near the mix."""
    points = _candidates(joint, rng)
    if len(points) < 2:
        return None
    spread = np.ptp(points, axis=0)
    pad = _PAD * spread + 8 * np.spacing(np.abs(points).max(axis=0))
    pad[split.given] = np.inf

    def is_clear(point: Floats) -> bool | None:
        return meet(joint, Box(point - pad, point + pad)).emptiness()

    scaled = (points - points[0]) / np.where(spread > 0, spread, 1)
    first, second = (
        np.square(scaled[:, None, axes] - scaled[None, :, axes]).sum(axis=2) for axes in (split.a, split.b)
    )
    # The mixes that are furthest from every point known so far are the likeliest to be outside.
    room = (first[:, None] + second[None]).min(axis=2)
    for _ in range(_TRIES):
        i, j = divmod(int(room.argmax()), len(points))
        mix = np.array(_mixed(points[i], points[j], split))
        if is_clear(mix) and is_clear(points[i]) is False and is_clear(points[j]) is False:
            return mix
        room = np.minimum(room, first[i][:, None] + second[j])
    return None


def _candidates(joint: Set, rng: np.random.Generator) -> Floats:
    """Samples, and for a convex set some points near the edge, where samples seldom fall."""
    if len(programs := joint.programs() or []) != 1:
        return _samples(joint, rng)
    axes = np.eye(joint.dimension)[: _SAMPLES // 4]
    ends = extremes(programs[0], np.vstack([axes, -axes]))
    ends = ends[np.isfinite(ends).all(axis=1)]
    # A walk among many variables is slow, and stays near the middle.
    is_vast = programs[0].variables > _MANY_VARIABLES and len(ends) == 2 * len(axes)
    points = ends.mean(axis=0, keepdims=True) if is_vast else _samples(joint, rng)
    return np.vstack([points, 0.99 * ends + 0.01 * points.mean(axis=0)]) if len(points) else points


def _samples(joint: Set, rng: np.random.Generator) -> Floats:
    try:
        return np.asarray(joint.sample(_SAMPLES, rng), dtype=float)
    except InputError:  # no member is proved
        return np.zeros((0, joint.dimension))


def _mixed(p: Iterable[Any], q: Iterable[Any], split: Split) -> tuple[Any, ...]:
    return tuple(y if axis in split.b else x for axis, (x, y) in enumerate(zip(p, q, strict=True)))
