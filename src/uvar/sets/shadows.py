"""A set's shadow on one or two axes, in parts that can be drawn or exported."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.sets.base import Set
from uvar.sets.box import Box
from uvar.sets.boxes import touch
from uvar.sets.finite import Finite
from uvar.sets.geometries import covering
from uvar.sets.lazy import Convex
from uvar.sets.mixed import has_labels
from uvar.sets.outlines import HUGE, corners, ends_of, outline
from uvar.sets.paving import Paving
from uvar.sets.polygon import Polygon
from uvar.sets.union import Union

_STEPS = 400  # undecided boxes across a curved set


@dataclasses.dataclass
class Boxes:
    inner: Floats
    boundary: Floats
    source: Set | None = None  # which can be paved again, if the set is endless

    def within(self, window: Floats) -> tuple[Floats, Floats]:
        """Inner and undecided boxes that hold all that is in a window."""
        if self.source is None or all((np.abs(own) < HUGE).all() for own in (self.inner, self.boundary)):
            return self.inner, self.boundary
        fine = (self.source & Box(*window.T)).pave(np.diff(window)[:, 0] / _STEPS)
        return fine.inner, fine.boundary


def shadow_parts(values: Set, axes: Sequence[int]) -> Iterator[Set | Boxes]:
    """A set of numbers on some axes, as convex sets, polygons and pavings."""
    if isinstance(values, Paving):
        yield Boxes(values.inner[:, axes], values.boundary[:, axes])
    elif isinstance(values, Polygon) and len(axes) == 2:
        yield values if axes[0] == 0 else Polygon(values.to_shapely(axes))
    elif isinstance(values, Union | Finite):
        for part in values.parts if isinstance(values, Union) else values.components():
            yield from shadow_parts(
                part.bounds() if isinstance(part, Finite) and len(part) == 1 else part, axes
            )
    else:
        shadow = values if values.shape == (len(axes),) and [*axes] == sorted(axes) else values.project(axes)
        if isinstance(shadow, Box) or len(programs := shadow.programs() or ()) == 1:
            yield shadow
        elif shadow.programs() is not None:
            yield from (Convex(program, shadow.shape) for program in programs)
        else:
            widths = np.diff(ends := ends_of(values)[[*axes]])[:, 0]
            paving = shadow.pave(widths / _STEPS if ((widths > 0) & (widths < HUGE)).all() else None)
            # An undecided box beyond the bounds would pass for an island.
            yield Boxes(paving.inner, paving.boundary[touch(paving.boundary, ends)], shadow)


def exported(values: Set, axes: Sequence[int]) -> Any:
    """A Shapely geometry that holds the shadow."""
    if has_labels(values):
        raise InputError(f"a geometry needs numbers, but {values} has labels; project them away first")
    hulls, polygons = list[Floats](), []
    for part in shadow_parts(values, axes):
        if isinstance(part, Boxes):
            hulls += [*corners(np.concatenate([part.inner, part.boundary]))]
        elif isinstance(part, Polygon):
            polygons.append(part.to_shapely())
        elif not part.is_empty():
            is_bounded = (np.abs(ends := ends_of(part)) < HUGE).all()
            hulls.append(outline(part, ends) if is_bounded else ends.T)
    return covering([hull for hull in hulls if len(hull)], polygons)
