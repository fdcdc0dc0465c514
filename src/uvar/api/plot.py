"""The verb `plot`."""

import os
from typing import TYPE_CHECKING

from uvar.errors import InputError
from uvar.files.output import replacing
from uvar.tracking.result import Track
from uvar.views import plots

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot(run: Track, path: str | os.PathLike[str] | None = None) -> "Figure":
    """Draw a track, and write it to `path` if given. Its sets are boxes unless it was tracked with `keep`."""
    if not isinstance(run, Track):
        raise InputError(f"plot draws the result of track, not a {type(run).__name__}")
    figure = plots.draw(run)
    if path is not None:
        image_format = plots.image_format(path)
        with replacing(path) as file:
            figure.savefig(file, format=image_format)
    return figure
