"""State estimation with guaranteed bounds."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uvar.api.demo import demo
    from uvar.api.plot import plot
    from uvar.api.track import track
    from uvar.errors import InputError
    from uvar.files.model_file import load
    from uvar.models.system import System, angle
    from uvar.sets.box import Box
    from uvar.tracking.result import Track
    from uvar.tracking.tracker import Conflict
    from uvar.views.summary import summary

__all__ = [
    "Box",
    "Conflict",
    "InputError",
    "System",
    "Track",
    "angle",
    "demo",
    "load",
    "plot",
    "summary",
    "track",
]

# Each name is imported on first use, which keeps the command line quick to start.
_HOMES = {
    "Box": "sets.box",
    "Conflict": "tracking.tracker",
    "InputError": "errors",
    "System": "models.system",
    "Track": "tracking.result",
    "angle": "models.system",
    "demo": "api.demo",
    "load": "files.model_file",
    "plot": "api.plot",
    "summary": "views.summary",
    "track": "api.track",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'uvar' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"uvar.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
