"""Draw a track: its path with its sets, and each quantity's bounds over time."""

import dataclasses
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from uvar.compiled import Floats
from uvar.distributions.gaussian import Gaussian
from uvar.errors import InputError
from uvar.sets.cells import Cells
from uvar.sets.outlines import corners
from uvar.solvers.angles import turns
from uvar.tracking.beliefs import COVERAGE
from uvar.tracking.result import OVERVIEW_ROWS, Track
from uvar.views.outlines import likeliest, ring
from uvar.views.scenery import DRAWABLE, landmarks, limits, map_axes, time_origin, walls

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
MAX_QUANTITIES = 24
_SET, _ESTIMATE, _TRUTH, _CONFLICT, _OVERLAY = "#3d8fd1", "#12436d", "#e8590c", "#c2185b", "#2f9e44"
_MOST_PROBABLE = "#40c057"  # which shows on both white and dark blue


def image_format(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in FORMATS:
        raise InputError(f"{path}: a plot's name must end in one of {', '.join('.' + f for f in FORMATS)}")
    return suffix


def draw(run: Track) -> "Figure":
    from uvar.views.canvas import Picture  # Matplotlib is slow to import

    if run.probabilities is not None:
        return _draw_finite(run)
    run = _drawable(run)
    count, pair = min(len(run.names), MAX_QUANTITIES), map_axes(run)
    height = max(6.2 if pair else 3.2, 1.25 * count + 1.1)
    figure = Picture(figsize=(15 if pair else 10, height), dpi=100)
    margins = {"top": 1 - 0.45 / height, "bottom": 0.6 / height}
    rows = slice(None, None, math.ceil(len(run.time) / OVERVIEW_ROWS))
    if pair:
        _draw_map(
            figure.add_subplot(figure.add_gridspec(1, 1, left=0.06, right=0.45, **margins)[0]),
            run,
            rows,
            *pair,
        )
    grid = figure.add_gridspec(
        count, 2, left=0.52 if pair else 0.09, right=0.985, hspace=0.18, wspace=0.2, **margins
    )
    for k in range(count):
        panels = [figure.add_subplot(grid[k, column]) for column in range(2)]
        _draw_bounds(panels, run, rows, k, run.time[rows] - time_origin(run))
        for panel, title in zip(panels, ("Bounds", "Bounds, less the estimate"), strict=True):
            _label(panel, run, title, k, count)
    if run.overlay and not pair:
        figure.axes[0].legend(fontsize=8)
    return figure


def _draw_finite(run: Track) -> "Figure":
    from uvar.views.canvas import Picture
    from uvar.views.strips import draw_strip

    count = min(len(run.names), MAX_QUANTITIES)
    figure = Picture(figsize=(10, 2 * count + 1.2), dpi=100, layout="constrained")
    panels = figure.subplots(count, squeeze=False)[:, 0]
    for k, panel in enumerate(panels):
        image = draw_strip(panel, run, k, run.time - time_origin(run), (_MOST_PROBABLE, _TRUTH))
        _label(panel, run, "Probability of each value", k, count)
    figure.colorbar(image, ax=panels, pad=0.02)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, fontsize=8)
    return figure


def _label(panel: Any, run: Track, title: str, k: int, count: int) -> None:
    """The kth panel of a column."""
    start = time_origin(run)
    if conflicts := [conflict.time - start for conflict in run.conflicts]:
        panel.vlines(conflicts, 0, 1, transform=panel.get_xaxis_transform(), colors=_CONFLICT, lw=0.8)
    panel.tick_params(labelbottom=k == count - 1, labelsize=8)
    panel.set_title(title + " (conflicts in red)" * bool(conflicts) if k == 0 else "", fontsize=11)
    panel.set_xlabel("" if k < count - 1 else f"seconds after {start:.3f}" if start else "time")


def _drawable(run: Track) -> Track:
    estimate, lo, hi = (np.clip(values, -DRAWABLE, DRAWABLE) for values in (run.estimate, run.lo, run.hi))
    overlay = run.overlay and _drawable(run.overlay)
    return dataclasses.replace(run, estimate=estimate, lo=lo, hi=hi, overlay=overlay)


def _outlines(value: Any, i: int, j: int) -> list[Floats]:
    """A set's cells, or the ellipse that holds 99% of a distribution, or its draws' likeliest squares."""
    if isinstance(value, Cells):
        return value.outlines(i, j)
    if isinstance(value, Gaussian):
        pair = value.marginal([i, j])
        return [ring(pair, COVERAGE)] if np.isfinite(pair.root).all() else []
    return [*corners(likeliest(value, [i, j], COVERAGE))]


def _layers(run: Track) -> list[tuple[Track, dict[str, Any]]]:
    """A track and its overlay, with their styles. The narrower goes on top, so that both show."""
    layers = [(run, _SET), *([(run.overlay, _OVERLAY)] if run.overlay else [])]
    widths = [np.median(own.hi - own.lo, axis=0) for own, _ in layers]
    if (widths[-1] > widths[0]).mean() > 0.5:
        layers.reverse()
    return [
        (own, {"color": colour, "alpha": alpha, "lw": 0, "label": _name(own)})
        for (own, colour), alpha in zip(layers, (0.45, 0.75), strict=False)
    ]


def _name(run: Track) -> str:
    return "guaranteed sets" if run.kind == "outer" else f"{run.engine}, 99%"


def _draw_sets(axes: Any, run: Track, i: int, j: int, style: dict[str, Any]) -> None:
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path as Outline

    sizes = {
        time: len(v.angles) if isinstance(v, Cells) else v.dimension for time, v in run.snapshots.items()
    }
    shapes = [_outlines(value, i, j) for time, value in run.snapshots.items() if j < sizes[time]]
    if not shapes:
        some = np.linspace(0, len(run.time) - 1, 40).astype(int)
        shapes = [Cells(np.stack([run.lo[k], run.hi[k]], 1)[None], run.angles).outlines(i, j) for k in some]
    shapes = [[points for points in outlines if np.abs(points).max() < DRAWABLE] for outlines in shapes]
    for k, outlines in enumerate(filter(None, shapes)):
        # One patch for all cells, wound the same way, so that their overlaps are not darker.
        turned = [_onto_circle(_anticlockwise(points), run.angles[[i, j]]) for points in outlines]
        whole = Outline.make_compound_path(*(Outline(np.vstack([c, c[:1]]), closed=True) for c in turned))
        first = {"alpha": 0.15, "zorder": 1, "label": "first set" if style["color"] == _SET else None}
        later = {"zorder": 1.5, "label": style["label"] if k == 1 else None}
        axes.add_artist(PathPatch(whole, **style | (later if k else first)))
        # The first set may be far larger than the path, and then must not set the scale.
        size = np.ptp(whole.vertices, axis=0)
        if np.all(
            size
            <= 3 * np.ptp(run.estimate[:, [i, j]], axis=0)
            + 3 * np.median((run.hi - run.lo)[:, [i, j]], axis=0)
        ):
            axes.update_datalim(whole.vertices)


def _draw_map(axes: Any, run: Track, rows: slice, i: int, j: int) -> None:
    if run.maps:
        axes.plot(*walls(run, i, j), color="#333333", lw=1.1, label="map")
    for own, style in _layers(run):
        _draw_sets(axes, own, i, j, style)
    path = _without_jumps(run.estimate[rows], run)
    axes.plot(path[:, i], path[:, j], color=_ESTIMATE, lw=0.8, label="estimate")
    if other := run.overlay:
        path = _without_jumps(other.estimate[:: math.ceil(len(other.time) / OVERVIEW_ROWS)], other)
        axes.plot(path[:, i], path[:, j], color=_OVERLAY, lw=0.8)
    if run.truth is not None:
        truth = _without_jumps(run.truth[rows], run)
        axes.plot(truth[:, i], truth[:, j], color=_TRUTH, lw=0.9, label="truth")
    for table, (_, points) in landmarks(run, i, j).items():
        axes.plot(*points, "^", color="#333333", ms=6, label=table.lstrip("_"))
    axes.autoscale_view()
    if 0.2 < np.ptp(axes.get_xlim()) / np.ptp(axes.get_ylim()) < 5 and not run.angles[[i, j]].any():
        axes.set_aspect("equal", adjustable="datalim")
    axes.set(xlabel=run.names[i], ylabel=run.names[j])
    axes.set_title("Path and sets", fontsize=11)
    axes.legend(loc="upper center", ncols=6, fontsize=8, columnspacing=1)


def _draw_bounds(panels: list[Any], run: Track, rows: slice, k: int, time: Floats) -> None:
    estimate = run.estimate[rows, k]
    lines, bands = [estimate, *([] if run.truth is None else [run.truth[rows, k]])], []
    layers = _layers(run)
    for own, _ in layers:
        if own is run:
            bands.append(np.stack([run.lo[rows, k], run.hi[rows, k]]))
            continue
        *ends, centre = (np.interp(run.time[rows], own.time, x, np.nan, np.nan) for x in _band(own, k))
        bands.append(np.add(ends, turns(estimate - centre) if run.angles[k] else 0))
    # An angle is drawn without its jumps.
    unwinding = np.unwrap(estimate) - estimate if run.angles[k] else 0
    for panel, shift in zip(panels, (unwinding, -estimate), strict=True):
        curves = [line + shift for line in lines]
        bottom, top = limits(np.vstack([*bands, *lines]) + shift)
        for band, (_, style) in zip(bands, layers, strict=True):
            panel.fill_between(time, *(band + shift).clip(bottom, top), **style)
        for curve, colour in zip(curves, (_ESTIMATE, _TRUTH), strict=False):
            panel.plot(time, curve, color=colour, lw=0.7)
        panel.set_ylim(bottom, top)
        panel.margins(x=0)
    panels[0].set_ylabel(run.names[k])


def _band(run: Track, k: int) -> list[Floats]:
    """A quantity's two bounds and its estimate, with no jumps in an angle."""
    estimate = run.estimate[:, k]
    unwinding = np.unwrap(estimate) - estimate if run.angles[k] else 0
    return [line + unwinding for line in (run.lo[:, k], run.hi[:, k], estimate)]


def _anticlockwise(points: Floats) -> Floats:
    x, y = (points - points[0]).T
    return points if x @ np.roll(y, -1) >= y @ np.roll(x, -1) else points[::-1]


def _onto_circle(points: Floats, angles: Any) -> Floats:
    moved: Floats = points - angles * turns(points.mean(axis=0))
    return moved


def _without_jumps(values: Floats, run: Track) -> Floats:
    """Angles in [-pi, pi], with a break in the line where they cross its end."""
    values = values - run.angles * turns(values)
    values[(np.abs(np.diff(values, axis=0, prepend=values[:1])) > math.pi) & run.angles] = np.nan
    return values
