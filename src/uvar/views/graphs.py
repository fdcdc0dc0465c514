"""Draw a network's graph. Lengths are in inches, at full size."""

import collections
import functools
import itertools
import math
import textwrap
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.patches import BoxStyle, Patch, PathPatch
from matplotlib.path import Path
from matplotlib.textpath import TextPath, text_to_path
from matplotlib.transforms import AffineDeltaTransform

from uvar.models.network import Network
from uvar.views.canvas import COLOURS, INK, Picture, literal
from uvar.views.layering import layout

_FONT, _LINE, _GAP, _ARROW = 10, 0.17, 0.16, 0.08
_MAX_LAYERS = 24  # a deeper graph goes on in a new column, which starts with the last layer again
_MAX_INCHES = 60
_MAX_TEXTS = 200  # each takes milliseconds, so more labels are drawn as the outlines of their letters
_EDGE = "#59636e"


def draw(network: Network, read: Collection[str], ax: Any) -> Any:
    """Draws into `ax`, or into new axes if it is None, and returns them."""
    nodes = {node: k for k, node in enumerate(network.listed())}
    texts = [textwrap.wrap(", ".join(node.names), 22) or [""] for node in nodes]
    widths = [max(sum(map(_advance, line)) for line in lines) + 0.24 for lines in texts]
    heights = [_LINE * len(lines) + 0.15 for lines in texts]
    parents = [sorted({nodes[network.nodes[name]] for name in node.parents}) for node in nodes]
    layers, xs, links = layout(parents, widths, _GAP)
    left = min(x - width / 2 for x, width in zip(xs, widths + [0] * len(xs), strict=False))
    span = max(x + width / 2 for x, width in zip(xs, widths + [0] * len(xs), strict=False)) - left
    depth, tallest = max(max(layers), 1), max(heights)
    step = tallest + np.clip(span / 14, 0.36, 1.2)
    columns = 1 if depth < _MAX_LAYERS else max(1, round(math.sqrt(depth * step / (span + 0.6))))
    each = math.ceil(depth / columns)

    def at(k: int, column: int) -> tuple[float, float]:
        return xs[k] - left + column * (span + 0.6), (column * each - layers[k]) * step

    size = math.ceil(depth / each) * (span + 0.6), min(each, max(layers)) * step + tallest + 0.8
    ax, scale = _fitted(ax, size, tallest / 2 + 0.2)
    curves, tips = [], []
    for upper, lower in links:
        (x0, y0), (x1, y1) = (at(k, layers[upper] // each) for k in (upper, lower))
        start = y0 - heights[upper] / 2 if upper < len(nodes) else y0
        stop = y1 + heights[lower] / 2 + _ARROW if lower < len(nodes) else y1
        if lower < len(nodes):
            x1 += widths[lower] * 0.3 * math.tanh((x0 - x1) / step)
            tips.append([(x1 - _ARROW / 2.4, stop), (x1, stop - _ARROW), (x1 + _ARROW / 2.4, stop)])
        top, bottom = y0 - tallest / 2, y1 + tallest / 2 + _ARROW
        middle = (top + bottom) / 2
        curves += [(x0, start), (x0, top), (x0, middle), (x1, middle), (x1, bottom), (x1, stop)]
    if links:
        codes = [Path.MOVETO, Path.LINETO, *[Path.CURVE4] * 3, Path.LINETO] * len(links)
        ax.add_artist(PathPatch(Path(curves, codes), fill=False, color=_EDGE, lw=0.9 * scale))
        ax.add_artist(PathPatch(Path.make_compound_path_from_polys(np.array(tips)), color=_EDGE, lw=0))
    kinds: dict[str, dict[str, Any]] = {}
    boxes, labels = collections.defaultdict[tuple[str, str], list[Any]](list), []
    for node, k in nodes.items():
        is_finite, is_read = node.names[0] in network.states, all(name in read for name in node.names)
        colour = COLOURS[is_finite]
        kind = ("finite" if is_finite else "continuous") + ", read" * is_read
        kinds[kind] = {"edgecolor": colour, "facecolor": to_rgba(colour, 0.4) if is_read else "white"}
        for column in {max(layers[k] - 1, 0) // each, min(layers[k], depth - 1) // each}:
            dashes = "--" if column and layers[k] == column * each else "-"
            boxes[kind, dashes].append((_box(widths[k], heights[k], is_finite), at(k, column)))
            labels.append((texts[k], *at(k, column)))
    for (kind, dashes), listed in boxes.items():
        paths, places = zip(*listed, strict=True)
        _stamp(ax, paths, places, linewidth=1.3 * scale, linestyle=dashes, **kinds[kind])
    _write(ax, labels, scale)
    if len(kinds) > 1:
        keys = [Patch(label=kind, **style) for kind, style in sorted(kinds.items())]
        ax.legend(handles=keys, loc="lower center", ncols=len(keys), fontsize=8, frameon=False, borderpad=0)
    return ax


def _write(ax: Any, labels: Sequence[tuple[list[str], float, float]], scale: float) -> None:
    if len(labels) <= _MAX_TEXTS:
        for lines, x, y in labels:
            ax.text(x, y, literal("\n".join(lines)), ha="center", va="center", size=_FONT * scale, c=INK)
        return
    places = collections.defaultdict[str, list[tuple[float, float]]](list)
    for lines, x, y in labels:
        for row, line in enumerate(lines):
            *starts, width = itertools.accumulate(map(_advance, line), initial=0.0)
            for letter, start in zip(line, starts, strict=True):
                places[letter].append((x + start - width / 2, y + _LINE * (len(lines) / 2 - row - 0.7)))
    for letter in filter(str.strip, places):
        outline = TextPath((0, 0), letter.replace("$", r"\$"), size=_FONT / 72)
        _stamp(ax, [outline], places[letter], facecolor=INK, linewidth=0)


def _stamp(ax: Any, paths: Sequence[Path], places: Sequence[tuple[float, float]], **style: Any) -> None:
    shapes = PathCollection(paths, offsets=places, offset_transform=ax.transData, **style)
    shapes.set_transform(AffineDeltaTransform(ax.transData))
    ax.add_collection(shapes, autolim=False)


@functools.lru_cache(1024)
def _box(width: float, height: float, is_square: bool) -> Path:
    style = BoxStyle.Square(pad=0) if is_square else BoxStyle.Round(pad=0, rounding_size=0.15)
    return style(-width / 2, -height / 2, width, height, 1)


@functools.lru_cache(1024)
def _advance(letter: str) -> float:
    """Measured between bars, since a letter alone has no margins."""
    font, measure = FontProperties(size=_FONT), text_to_path.get_text_width_height_descent
    return (measure(f"|{letter}|", font, False)[0] - measure("||", font, False)[0]) / 72


def _fitted(ax: Any, size: tuple[float, float], top: float) -> tuple[Any, float]:
    """Axes that show a drawing of this size, and how much it must shrink to fit them."""
    if ax is None:
        inches = np.maximum(size, (5, 1)) * min(1, _MAX_INCHES / max(size))
        ax = Picture(figsize=tuple(np.maximum(inches, 1)), dpi=100).add_axes((0, 0, 1, 1))
    room = ax.bbox.size / ax.figure.dpi
    scale = min(*(room / size), 1.3)
    width, height = room / scale
    left, top = (size[0] - width) / 2 - 0.3, top + (height - size[1]) / 2
    ax.set(xlim=(left, left + width), ylim=(top - height, top), aspect="equal")
    ax.set_axis_off()
    return ax, scale
