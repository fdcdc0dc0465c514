"""The verb `plot`."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from uvar.api import FilePath
from uvar.distributions.base import Distribution
from uvar.errors import InputError
from uvar.files.output import replacing
from uvar.inference.posterior import Posterior
from uvar.models.network import Network
from uvar.sets.base import Set
from uvar.sets.geometries import as_set
from uvar.tracking.result import Track
from uvar.views import plots, subjects
from uvar.views.report import ProbableReport, Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot(
    subject: Set | Distribution | Posterior | Report | ProbableReport | Network | Track | None = None,
    path: FilePath | None = None,
    *,
    axes: int | str | Sequence[int] | Sequence[str] | None = None,
    names: str | Sequence[str] | None = None,
    point: Any = None,
    ax: Any = None,
    label: str | None = None,
    color: Any = None,
    run: Track | None = None,
    overlay: Track | None = None,
) -> "Figure":
    """Draw a set, distribution, posterior, report, network or track. Returns the figure, and writes `path`.

    A set is drawn on one axis, in a plane, or as a grid of planes: on its `axes`, by default the first six.
    It is never drawn smaller than it is, and parts that are not proved to be in it are hatched. `names`
    label its axes and `point` is marked. Each has an item for every axis of the set, or for each chosen one.
    `ax` is Matplotlib axes to draw into, such as an earlier figure's `axes`, and `label` goes in the legend.

    A distribution takes the same options. A Gaussian is drawn as ellipses, samples as dots, states as bars.
    A posterior is its unread names' set, with the estimate unless `point` is False. Its `axes` may be names.
    A network's nodes are shaded if they are in `point`, which may be the readings.
    A track, which may be passed as `run`, has boxes for sets unless it was tracked with `keep`.
    `overlay` is another track of the same model, such as a probabilistic one, to lay over it.
    """
    if run is not None and subject is not None:
        raise InputError("plot draws one subject, but got run= as well")
    subject = as_set(subject) if run is None else run
    if overlay is not None:
        if not (isinstance(subject, Track) and isinstance(overlay, Track)) or subject.names != overlay.names:
            raise InputError("overlay lays one track over another, and both must have the same states")
        subject = dataclasses.replace(subject, overlay=overlay)
    image_format = None if path is None else plots.image_format(path)
    options = subjects.Options(axes, names, point, ax, label, color)
    figure: Figure
    if isinstance(subject, Set | Distribution):
        figure = subjects.of_set(subject, options)
    elif isinstance(subject, Posterior):
        figure = subjects.of_posterior(subject, options)
    elif isinstance(subject, Report | ProbableReport):
        figure = subjects.of_report(subject, options)
    elif isinstance(subject, Network):
        figure = subjects.of_network(subject, options)
    elif isinstance(subject, Track):
        options.allow("a track")
        figure = plots.draw(subject)
    else:
        raise InputError(
            "plot draws a set, a distribution, a network, or the result of infer or track, "
            f"not a {type(subject).__name__}"
        )
    if path is not None:
        with replacing(path) as file:
            figure.savefig(file, format=image_format)
    return figure
