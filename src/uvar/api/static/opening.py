"""Check a static model, read its data, and pick its posterior."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from uvar.api.static.possible import StaticPosterior
from uvar.api.static.probable import ProbableStatic
from uvar.api.static.rows import Networks, Rows, rows_of, with_rows
from uvar.errors import InputError
from uvar.files.given import sorted_out
from uvar.files.model_file import load
from uvar.inference import engines
from uvar.inference.problem import Problem
from uvar.models.static import Static
from uvar.models.system import System
from uvar.tape.graph import Curve, NamedCurve

if TYPE_CHECKING:
    from uvar.files.sources import LogSource


def static_posterior(
    model: Any,
    data: "LogSource | None",
    engine: str | None,
    given: Mapping[str, Any] | None,
    **options: Any,
) -> "StaticPosterior | ProbableStatic":
    """The `options` are `infer`'s outliers, samples and seed."""
    if not isinstance(model, System | str | os.PathLike):
        raise InputError(
            f"infer needs a Network, a System or the path of a model file, not a {type(model).__name__}"
        )
    system = model if isinstance(model, System) else load(model)
    if system.chain:
        raise InputError("a system with finite states is for track; for infer, unroll it or write a Network")
    if system.motion.equations or system.inputs:
        place = next((equation.place for equation in system.motion.equations.values()), system.path)
        raise InputError(f"{place or 'motion'}: infer is for a model with no motion; use track for this one")
    if data is not None and not system.sensors:
        raise InputError(f"{system.path or 'sensors'}: the model has no sensors, so it cannot read data")
    if not isinstance(outliers := options.pop("outliers"), int | np.integer):
        raise InputError(f"outliers: expected how many rows may be wrong, but got {outliers!r}")
    is_random = system.is_random or options["samples"] is not None
    is_probable = engines.checked_engine(engine or ("probable" if is_random else "sets")) == "probable"
    if is_probable and (outliers or any(own.at_most for own in system.outliers.values())):
        raise InputError(
            f"{system.path or 'outliers'}: a budget of outliers has no probability, so it needs the sets "
            "engine; use that, or leave the outliers out"
        )
    if options["samples"] is not None and not is_probable:
        raise InputError('samples are for engine="probable"')
    readings, tables = sorted_out(system, given, data is not None)
    sensors = [*(tables if data is None else system.sensors)]
    unused = [f"the sensor {name} has no data" for name in system.sensors if name not in sensors]
    curves: Mapping[NamedCurve, Curve] = {}
    rows: list[Rows] = []
    if sensors or any(isinstance(node.data, NamedCurve) for node in system.tape.nodes):
        from uvar.files.log import Log  # Arrow is slow to import

        log = Log(system, tables if data is None else data, static=sensors)
        curves, rows = log.curves, rows_of(log)
        unused += log.notes.skipped.messages()
    if is_probable:
        return ProbableStatic(Networks(system, curves, readings, rows), None, unused, options)
    static = with_rows(Static(system, curves, readings), rows)
    if outliers:
        static.budgets.clear()
        static.allow(static.rows, int(outliers))
    return StaticPosterior(Problem(static.network, static.evidence, static.budgets), static, unused)
