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
    from uvar.sets.algebra import product
    from uvar.sets.base import Set
    from uvar.sets.box import Box
    from uvar.sets.ellipsoid import Ellipsoid
    from uvar.sets.finite import Finite
    from uvar.sets.lazy import Convex, Implicit
    from uvar.sets.mixed import Mixed
    from uvar.sets.paving import Paving
    from uvar.sets.polytope import Polytope
    from uvar.sets.sublevel import Sublevel
    from uvar.sets.union import Union
    from uvar.sets.zonotope import Zonotope
    from uvar.tracking.result import Track
    from uvar.tracking.tracker import Conflict
    from uvar.views.summary import summary

__all__ = [
    "Box",
    "Conflict",
    "Convex",
    "Ellipsoid",
    "Finite",
    "Implicit",
    "InputError",
    "Mixed",
    "Paving",
    "Polytope",
    "Set",
    "Sublevel",
    "System",
    "Track",
    "Union",
    "Zonotope",
    "angle",
    "demo",
    "load",
    "plot",
    "product",
    "summary",
    "track",
]

# Each name is imported on first use, which keeps the command line quick to start.
_HOMES = {
    "Box": "sets.box",
    "Conflict": "tracking.tracker",
    "Convex": "sets.lazy",
    "Ellipsoid": "sets.ellipsoid",
    "Finite": "sets.finite",
    "Implicit": "sets.lazy",
    "InputError": "errors",
    "Mixed": "sets.mixed",
    "Paving": "sets.paving",
    "Polytope": "sets.polytope",
    "Set": "sets.base",
    "Sublevel": "sets.sublevel",
    "System": "models.system",
    "Track": "tracking.result",
    "Union": "sets.union",
    "Zonotope": "sets.zonotope",
    "angle": "models.system",
    "demo": "api.demo",
    "load": "files.model_file",
    "plot": "api.plot",
    "product": "sets.algebra",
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
