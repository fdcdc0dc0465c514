"""State estimation with guaranteed bounds."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uvar.api.calibrate import calibrate
    from uvar.api.convert import from_pgmpy
    from uvar.api.demo import demo
    from uvar.api.filter import Filter, Prediction
    from uvar.api.fit import fit
    from uvar.api.fleet.job import Outcome
    from uvar.api.fleet.verb import track_many
    from uvar.api.infer import infer
    from uvar.api.load import load, save
    from uvar.api.plot import plot
    from uvar.api.rows import infer_rows
    from uvar.api.track import track
    from uvar.api.trajectory import Trajectory, trajectory
    from uvar.calibration.result import Calibration
    from uvar.distributions.base import Distribution
    from uvar.distributions.discrete import Categorical, Table
    from uvar.distributions.gaussian import Gaussian
    from uvar.distributions.weighted import Samples
    from uvar.errors import InputError
    from uvar.inference.canonical import canonical
    from uvar.inference.contradictions import Contradiction
    from uvar.inference.discrete import Discrete
    from uvar.inference.discrete_rows import Rows
    from uvar.inference.estimates import Estimate
    from uvar.inference.independence import Verdict, factorises, independent
    from uvar.inference.laws import conditional, information, joint, reverse
    from uvar.inference.posterior import Posterior
    from uvar.models.network import Network
    from uvar.models.system import System, angle
    from uvar.sets.algebra import product
    from uvar.sets.base import Set
    from uvar.sets.box import Box
    from uvar.sets.ellipsoid import Ellipsoid
    from uvar.sets.finite import Finite
    from uvar.sets.lazy import Convex, Implicit
    from uvar.sets.mixed import Mixed
    from uvar.sets.paving import Paving
    from uvar.sets.polygon import Polygon
    from uvar.sets.polytope import Polytope
    from uvar.sets.sublevel import Sublevel
    from uvar.sets.union import Union
    from uvar.sets.zonotope import Zonotope
    from uvar.tracking.result import Track
    from uvar.tracking.tracker import Conflict, Outlier
    from uvar.views.summary import summary

__all__ = [
    "Box",
    "Calibration",
    "Categorical",
    "Conflict",
    "Contradiction",
    "Convex",
    "Discrete",
    "Distribution",
    "Ellipsoid",
    "Estimate",
    "Filter",
    "Finite",
    "Gaussian",
    "Implicit",
    "InputError",
    "Mixed",
    "Network",
    "Outcome",
    "Outlier",
    "Paving",
    "Polygon",
    "Polytope",
    "Posterior",
    "Prediction",
    "Rows",
    "Samples",
    "Set",
    "Sublevel",
    "System",
    "Table",
    "Track",
    "Trajectory",
    "Union",
    "Verdict",
    "Zonotope",
    "angle",
    "calibrate",
    "canonical",
    "conditional",
    "demo",
    "factorises",
    "fit",
    "from_pgmpy",
    "independent",
    "infer",
    "infer_rows",
    "information",
    "joint",
    "load",
    "plot",
    "product",
    "reverse",
    "save",
    "summary",
    "track",
    "track_many",
    "trajectory",
]

# Each name is imported on first use, which keeps the command line quick to start.
_HOMES = {
    "Box": "sets.box",
    "Calibration": "calibration.result",
    "Categorical": "distributions.discrete",
    "Conflict": "tracking.tracker",
    "Contradiction": "inference.contradictions",
    "Convex": "sets.lazy",
    "Discrete": "inference.discrete",
    "Distribution": "distributions.base",
    "Ellipsoid": "sets.ellipsoid",
    "Estimate": "inference.estimates",
    "Filter": "api.filter",
    "Finite": "sets.finite",
    "Gaussian": "distributions.gaussian",
    "Implicit": "sets.lazy",
    "InputError": "errors",
    "Mixed": "sets.mixed",
    "Network": "models.network",
    "Outcome": "api.fleet.job",
    "Outlier": "tracking.tracker",
    "Paving": "sets.paving",
    "Polygon": "sets.polygon",
    "Polytope": "sets.polytope",
    "Posterior": "inference.posterior",
    "Prediction": "api.filter",
    "Rows": "inference.discrete_rows",
    "Samples": "distributions.weighted",
    "Set": "sets.base",
    "Sublevel": "sets.sublevel",
    "System": "models.system",
    "Table": "distributions.discrete",
    "Track": "tracking.result",
    "Trajectory": "api.trajectory",
    "Union": "sets.union",
    "Verdict": "inference.independence",
    "Zonotope": "sets.zonotope",
    "angle": "models.system",
    "calibrate": "api.calibrate",
    "canonical": "inference.canonical",
    "conditional": "inference.laws",
    "demo": "api.demo",
    "factorises": "inference.independence",
    "fit": "api.fit",
    "from_pgmpy": "api.convert",
    "independent": "inference.independence",
    "infer": "api.infer",
    "infer_rows": "api.rows",
    "information": "inference.laws",
    "joint": "inference.laws",
    "load": "api.load",
    "plot": "api.plot",
    "product": "sets.algebra",
    "reverse": "inference.laws",
    "save": "api.load",
    "summary": "views.summary",
    "track": "api.track",
    "track_many": "api.fleet.verb",
    "trajectory": "api.trajectory",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'uvar' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"uvar.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
