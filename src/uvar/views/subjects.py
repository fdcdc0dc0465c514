"""From what a user asks to see to a picture of it: which axes, their names, and the point to mark."""

import contextlib
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import is_color_like

from uvar.distributions.base import Distribution
from uvar.distributions.discrete import Categorical
from uvar.errors import InputError
from uvar.inference.posterior import Posterior
from uvar.inference.probable import Probable
from uvar.models.network import Network, angles_of
from uvar.sets.base import Set
from uvar.sets.finite import Finite
from uvar.sets.mixed import Mixed
from uvar.sets.rows import as_row, is_number
from uvar.solvers.angles import turns
from uvar.views import chances, graphs, panels
from uvar.views.canvas import literal
from uvar.views.outlines import widened
from uvar.views.pieces import hull
from uvar.views.report import ProbableReport, Report, turned

MAX_AXES = 6  # unless more are asked for


class Options(NamedTuple):
    axes: Any
    names: Any
    point: Any
    ax: Any
    label: Any
    color: Any

    def allow(self, subject: str, *allowed: str) -> None:
        for name, value in zip(self._fields, self, strict=True):
            if value is not None and name not in allowed:
                raise InputError(f"plot has no use for {name}= with {subject}; leave it out")


def of_network(network: Network, options: Options) -> Any:
    options.allow("a network", "point", "ax")
    if not len(network):
        raise InputError("the network has no nodes to draw; add some first")
    read = network.named(() if options.point is None else options.point)
    ax = graphs.draw(network, {*read}, None if options.ax is None else _given_axes(options.ax, 1)[0])
    return ax.figure.figure


def of_posterior(posterior: Posterior, options: Options) -> Any:
    """`axes` may be the names of nodes, and `point` a dict of their values, or False for no estimate."""
    network, axes, point = posterior.network, options.axes, options.point
    nodes = posterior.names
    if axes is not None and all(isinstance(axis, str) for axis in _listed(axes)) and _listed(axes):
        nodes, axes = [*network.named(axes)], None
    is_probable = isinstance(posterior, Probable)
    if is_probable and nodes and network.states.keys() >= {*nodes}:
        options.allow("finite nodes", "axes", "ax", "color")
        laws = (
            posterior.marginals() if options.axes is None else {n: posterior.distribution(n) for n in nodes}
        )
        return _noted(_bars(laws, options), min(len(laws), chances.MAX_CHARTS), len(laws), True)
    if is_probable and options.axes is None:  # labels and numbers share no axes
        nodes = [node for node in nodes if node in network.shapes]
    every = [(node, k, name) for node in nodes for k, name in enumerate(_axis_names(network, node))]
    if not every:
        raise InputError("every node was read, so there is no set to draw")
    chosen = _chosen(axes, len(every))
    shown = [every[k] for k in chosen]
    # The nodes that are not drawn are left out of the set, which may be far cheaper without them.
    nodes = [*dict.fromkeys(node for node, _, _ in shown)]
    kept = [axis for node in nodes for axis in every if axis[0] == node]
    values: Any = posterior.distribution(*nodes) if is_probable else posterior.set(*nodes)
    if point is None:
        with contextlib.suppress(InputError):  # there may be none
            point = posterior.point_estimate()
    if isinstance(point, Mapping):
        point = [_component(point, node, k) for node, k, _ in shown]
        for j, (node, k, _) in enumerate(shown if is_probable else ()):
            if node in network.shapes and k in angles_of(network, node) and is_number(point[j]):
                middle = np.ravel(values.mean)[kept.index(shown[j])]
                point[j] -= turns(point[j] - middle)  # in the draws' turn
    elif point is not None and point is not False:
        point = _picked(point, "point", chosen, len(every))
    names = [name for _, _, name in shown]
    if options.names is not None:
        names = _picked(options.names, "names", chosen, len(every))
    figure = _drawn(values, [*map(kept.index, shown)], names, point or None, options)
    if options.ax is None and (conflict := posterior.conflict()):
        figure.suptitle(literal(textwrap.fill(textwrap.shorten(f"Conflict: {conflict}", 200), 70)), size=10)
    return _noted(figure, len(chosen), len(every), axes is None and options.ax is None)


def of_report(report: Report | ProbableReport, options: Options) -> Any:
    """The states, with each angle in the same turn as in the table."""
    options.allow("a report")
    if not (names := report.states):
        raise InputError("every state is given, so there is nothing to draw")
    if isinstance(report, Report):
        centres = {k: report.centres[name] for k, name in enumerate(names) if name in report.centres}
        values = turned(report.posterior.set(*names), centres)
    else:
        values = report.posterior.distribution(names)
    figure = of_set(values, options._replace(names=names, point=[report.estimate[n] for n in names]))
    for ax, plane in zip(figure.axes, panels.planes(min(len(names), MAX_AXES)), strict=False):
        for pair, rings in report.maps:
            if sorted(pair) == sorted(shown := [names[k] for k in plane]):
                walls = [ring[:, :: 1 if pair == shown else -1] for ring in rings]
                ax.add_collection(PolyCollection(walls, facecolors="none", edgecolors="#333333"))
                xs, ys = widened(
                    hull(np.concatenate(walls)[..., None], ax.viewLim.get_points()[..., None]), 0.03
                )
                ax.set(xlim=xs, ylim=ys)
    if report.conflicts:
        figure.suptitle("Conflict: drawn without the readings that were dropped", size=10)
    return figure


def of_set(values: Set | Distribution, options: Options) -> Any:
    if isinstance(values, Categorical):
        options.allow("a finite distribution", "ax", "label", "color")
        return _bars({options.label or "": values}, options)
    chosen = _chosen(options.axes, values.dimension)
    names, point = (
        None if given is None else _picked(given, what, chosen, values.dimension)
        for what, given in (("names", options.names), ("point", options.point))
    )
    figure = _drawn(values, chosen, names, point, options)
    return _noted(figure, len(chosen), values.dimension, options.axes is None and options.ax is None)


def _bars(laws: Mapping[str, Categorical], options: Options) -> Any:
    found = None if options.ax is None else _given_axes(options.ax, min(len(laws), chances.MAX_CHARTS))
    return chances.bars(laws, found, _colour(options))


def _colour(options: Options) -> Any:
    if options.color is not None and not is_color_like(options.color):
        raise InputError(f"color must be one that Matplotlib knows, such as 'red', but got {options.color!r}")
    return options.color


def _drawn(values: Set | Distribution, axes: list[int], names: Any, point: Any, options: Options) -> Any:
    labelled = values.labelled if isinstance(values, Finite | Mixed) else ()
    if point and not all(
        axis in labelled or (is_number(x) and math.isfinite(x)) for axis, x in zip(axes, point, strict=True)
    ):
        raise InputError(f"point needs a finite number for each axis of numbers, but got {point}")
    count = len(panels.planes(len(axes)))
    found = panels.blank(len(axes)) if options.ax is None else _given_axes(options.ax, count)
    draw: Any = panels.draw if isinstance(values, Set) else chances.clouds
    draw(values, axes, found, names, point, options.label, _colour(options))
    if options.ax is None and len(axes) == 2:
        panels.square_up(found[0])
    return found[0].figure.figure


def _noted(figure: Any, shown: int, count: int, by_default: bool) -> Any:
    if by_default and shown < count:
        figure.text(0.99, 0.99, f"The first {shown} of {count:,} axes", ha="right", va="top")
    return figure


def _listed(given: Any) -> list[Any]:
    items = np.array(given, dtype=object).ravel().tolist()
    return [item.item() if isinstance(item, np.generic) else item for item in items]


def _chosen(axes: Any, count: int) -> list[int]:
    chosen = [*range(min(count, MAX_AXES))] if axes is None else _listed(axes)
    fits = all(type(axis) is int and -count <= axis < count for axis in chosen)
    if not chosen or not fits or len({axis % count for axis in chosen}) < len(chosen):
        raise InputError(
            f"axes must be one or more different numbers from 0 to {count - 1}, but got {axes!r}"
        )
    return [axis % count for axis in chosen]


def _picked(given: Any, what: str, chosen: Sequence[int], count: int) -> list[Any]:
    """The items for the chosen axes, from one for every axis, or else one for each chosen."""
    if len(items := _listed(given)) not in (count, len(chosen)):
        raise InputError(f"{what} needs one item for each of the {count} axes, but got {given!r:.200}")
    return [items[axis] for axis in chosen] if len(items) == count else items


def _component(point: Mapping[str, Any], node: str, k: int) -> Any:
    if node not in point or k >= len(items := _listed(point[node])):
        raise InputError(f"point needs a whole value for {node!r}, but got {point!r:.200}")
    return items[k]


def _axis_names(network: Network, name: str) -> list[str]:
    if name in network.states:
        first = network.states[name][0]
        shape: tuple[int, ...] = (len(as_row(first)),) if isinstance(first, tuple) else ()
    else:
        shape = network.shapes[name]
    return [f"{name}{[*index]}" if index else name for index in np.ndindex(shape)]


def _given_axes(ax: Any, count: int) -> list[Any]:
    if len(found := _listed(ax)) != count or not all(isinstance(each, Axes) for each in found):
        wanted = "one Matplotlib Axes" if count == 1 else f"{count} Matplotlib Axes, such as figure.axes"
        raise InputError(f"ax must be {wanted}, but got {ax!r:.200}" + "; or choose two axes=" * (count > 1))
    return found
