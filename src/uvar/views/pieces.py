"""A set's shadow on two axes, as pieces that can be drawn, and a window that shows them."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.sets.base import Set
from uvar.sets.box import Box
from uvar.sets.finite import Finite
from uvar.sets.mixed import Mixed
from uvar.sets.outlines import HUGE, ends_of
from uvar.sets.shadows import Boxes, shadow_parts
from uvar.views.outlines import widened

_BAR = np.array([-0.2, 0.2])  # about a label's place on its axis


@dataclasses.dataclass
class Pieces:
    """`points` and `convex`, which has polygons too, are keyed by whether they are surely in the set."""

    points: dict[bool, list[Any]] = dataclasses.field(default_factory=lambda: {True: [], False: []})
    convex: dict[bool, list[Set]] = dataclasses.field(default_factory=lambda: {True: [], False: []})
    paved: list[Boxes] = dataclasses.field(default_factory=list)

    def add(self, values: Set, axes: Sequence[int], place: Callable[[int, Any], float]) -> None:
        """`place` gives a label's position on the first or second axis. With one axis, the label is None."""
        labelled = values.labelled if isinstance(values, Finite | Mixed) else ()
        fixed = {} if axes[1:] else {1: place(1, None)}
        if isinstance(values, Finite):
            for value in values:
                row = value if values.shape else (value,)
                own = [place(k, row[axis]) if axis in labelled else row[axis] for k, axis in enumerate(axes)]
                self.points[values.kind == "exact"].append([*own, *fixed.values()])
        elif isinstance(values, Mixed):
            numeric = [axis for axis in range(values.dimension) if axis not in labelled]
            for labels, part in values.parts.items():
                at = {k: place(k, labels[labelled.index(a)]) for k, a in enumerate(axes) if a in labelled}
                self._add(part, [numeric.index(axis) for axis in axes if axis in numeric], at | fixed)
        else:
            self._add(values, axes, fixed)

    def _add(self, values: Set, axes: Sequence[int], fixed: dict[int, float]) -> None:
        """A set of numbers. It is a bar along one axis if the other is `fixed`."""

        def lifted(boxes: Floats) -> Floats:
            for k, position in fixed.items():
                boxes = np.insert(boxes, k, position + _BAR, axis=1)
            return boxes

        if not axes:
            if (empty := values.emptiness()) is not True:
                self.points[empty is False].append([fixed[0], fixed[1]])
            return
        for part in shadow_parts(values, axes):
            if isinstance(part, Boxes):
                if len(part.inner) or len(part.boundary):
                    source = None if fixed else part.source
                    self.paved.append(Boxes(lifted(part.inner), lifted(part.boundary), source))
            elif not part.is_empty():
                bar = Box(*lifted(ends_of(part)[None])[0].T) if fixed else part
                self.convex[part.kind == "exact"].append(bar)

    def extent(self) -> Floats:
        """A box round everything. With no pieces, each side runs from inf down to -inf."""
        return hull(
            *(np.reshape(points, (-1, 2, 1)) for points in self.points.values()),
            *(ends_of(part)[None] for parts in self.convex.values() for part in parts),
            *(boxes for paved in self.paved for boxes in (paved.inner, paved.boundary)),
        )

    def window(self, shown: Floats) -> Floats:
        """The extent, with something in place of any infinite end. `shown` is what is already in view."""
        extent = self.extent()
        endless = np.abs(extent) > HUGE
        if not endless.any():
            return extent
        is_shown = np.isfinite(shown).all()
        places = [extent[None], *([shown[None]] if is_shown else self._landmarks())]
        known = hull(*(np.where(np.abs(x) > HUGE, np.nan, x) for x in places))
        known = roomy(np.where(known[:, :1] <= known[:, 1:], known, 0))
        known = known if is_shown else widened(known, 0.5)
        return np.where(endless, known, extent)

    def _landmarks(self) -> Iterator[Floats]:
        """Places where something happens in an endless set."""
        yield from (np.reshape(points, (-1, 2, 1)) for points in self.points.values())
        for part in (part for parts in self.convex.values() for part in parts):
            yield (ends := ends_of(part))[None]
            if not np.isfinite(ends).all() and not isinstance(part, Box):
                try:
                    yield part.vertices()[..., None]
                except InputError:
                    with contextlib.suppress(InputError):
                        yield np.median(part.sample(9, 0), axis=0)[None, :, None]
        for paved in self.paved:
            boxes = np.concatenate([paved.inner, paved.boundary])
            sides = (side[np.isfinite(side)] for side in boxes.transpose(1, 0, 2))
            yield np.array([[np.quantile(x, [0.2, 0.8]) if len(x) else [np.nan] * 2 for x in sides]])


def hull(*groups: Any) -> Floats:
    """A box round some arrays of [item, axis, any number of values]. NaN is left out."""
    found = np.array([[np.inf, -np.inf]] * 2)
    for group in (group for group in groups if len(group)):
        found[:, 0] = np.fmin(found[:, 0], [np.fmin.reduce(group[:, k], axis=None) for k in (0, 1)])
        found[:, 1] = np.fmax(found[:, 1], [np.fmax.reduce(group[:, k], axis=None) for k in (0, 1)])
    return found


def roomy(window: Floats) -> Floats:
    """A side too short for ticks grows to the other's length, if that has one."""
    widths, sizes = np.diff(window)[:, 0], np.abs(window).max(axis=1)
    flat = widths <= 1e-12 * sizes
    room = widths[~flat].max(initial=0) or min(sizes.max(), 1) or 1
    return np.asarray(window + (flat * np.maximum(room, 1e-11 * sizes) / 2)[:, None] * [-1, 1])
