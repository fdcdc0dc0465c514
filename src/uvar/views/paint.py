"""Pieces of a set as Matplotlib patches. What is not proved to be in the set is hatched."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.colors import to_rgba
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from uvar.compiled import Floats
from uvar.sets.outlines import corners, outline
from uvar.sets.polygon import Polygon
from uvar.views.outlines import Raster, widened
from uvar.views.pieces import Pieces, hull

_THICK = 12  # cells of a raster: a thinner undecided part is lost in its outline


def style(colour: Any, proved: bool) -> dict[str, Any]:
    plain = {"facecolor": to_rgba(colour, 0.35 if proved else 0.06), "edgecolor": colour, "lw": 1.3}
    return plain if proved else plain | {"hatch": "////"}


class Painting:
    """The `patches` of all that is in a window, a box round each of its `parts`, and whether doubt shows."""

    def __init__(self, pieces: Pieces, window: Floats, colour: Any) -> None:
        self.patches, self.parts, self.is_doubtful = list[PathPatch](), list[Floats](), False
        self.colour = colour
        for proved in (False, True):
            rings = (
                p.rings if isinstance(p, Polygon) else [outline(p, window)] for p in pieces.convex[proved]
            )
            if polygons := [ring for own in rings for ring in own if len(ring)]:
                closed = (Path(np.vstack([polygon, polygon[:1]]), closed=True) for polygon in polygons)
                self._add(Path.make_compound_path(*closed), style(colour, proved))
                self.parts += [hull(polygon[..., None]) for polygon in polygons]
                self.is_doubtful |= not proved
        if pieces.paved:
            inner, boundary = zip(*(paved.within(window) for paved in pieces.paved), strict=True)
            self._add_raster(Raster(np.concatenate(inner), np.concatenate(boundary), window))

    def sketch(self) -> Floats:
        """A few of its corners, for a legend to keep clear of. Searching them all would take seconds."""
        points = np.concatenate([np.zeros((0, 2)), *(patch.get_path().vertices for patch in self.patches)])
        return points[:: len(points) // 300 + 1]

    def _add_raster(self, raster: Raster) -> None:
        undecided, colour, k = raster.outer & ~raster.inner, self.colour, _THICK
        for proved, cells in ((True, raster.inner), (False, undecided)):
            polygons = corners(raster.boxes(cells))
            self._add(Path.make_compound_path_from_polys(polygons), style(colour, proved) | {"lw": 0})
        rim = raster.rim()
        strokes = Path(rim.reshape(-1, 2), np.tile([Path.MOVETO, Path.LINETO], len(rim)))
        self._add(strokes, {"fill": False, "edgecolor": colour, "lw": 1.1, "capstyle": "round"})
        self.parts += [*raster.islands()]
        thick = undecided[:-k, :-k] & undecided[k:, :-k] & undecided[:-k, k:] & undecided[k:, k:]
        self.is_doubtful |= bool(thick.any())

    def _add(self, path: Path, looks: dict[str, Any]) -> None:
        if len(path):
            self.patches.append(PathPatch(path, snap=False, joinstyle="round", **looks))


class Painted(Artist):
    """A painting on axes. An endless set is painted afresh for each view, so it always runs off the edge."""

    zorder = 1

    def __init__(self, painting: Painting, endless: Pieces | None) -> None:
        super().__init__()
        self._painting, self._endless, self._view = painting, endless, np.zeros((2, 2))

    @np.errstate(all="ignore")
    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        view = np.sort(ax.viewLim.get_points().T)
        if self._endless and not np.array_equal(view, self._view):
            self._painting = Painting(self._endless, widened(view, 0.02), self._painting.colour)
            self._view = view
        for patch in self._painting.patches if self.get_visible() else ():
            patch.set(figure=ax.figure, transform=ax.transData, clip_path=ax.patch)
            patch.draw(renderer)
