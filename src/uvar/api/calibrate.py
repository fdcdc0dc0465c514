"""The verb `calibrate`."""

import contextlib
import copy
import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from uvar.api import FilePath
from uvar.api.track import read_system
from uvar.calibration.fitting import against_truth, fitted_system
from uvar.calibration.recording import Recording
from uvar.calibration.reference import Build
from uvar.calibration.result import Calibration
from uvar.calibration.scaling import least_scaling
from uvar.errors import InputError, suggest
from uvar.files.log import Log
from uvar.files.model_editor import bring_along, entries, rewritten
from uvar.files.model_file import load
from uvar.files.output import replacing
from uvar.files.sources import LogSource
from uvar.models.system import System
from uvar.tracking.blocks import Block
from uvar.tracking.timeline import Timeline
from uvar.views.calibration import summary


def calibrate(
    system: System | FilePath,
    log: LogSource,
    truth: LogSource | None = None,
    *,
    fit: str | Sequence[str] | None = None,
    output: FilePath | None = None,
) -> Calibration:
    """Fit a model's constants, noises and outlier budgets to a log, and validate on a part of it.

    Args:
        system: A `System`, or the path of a model file. Constants and `output` need a model file.
        log: As for `track`.
        truth: True values of any of the states and outputs. Without it, only a common scaling of the
            bounds is found, and they are never narrowed.
        fit: The constants to fit. By default, those whose values the log clearly contradicts.
        output: Where to write the fitted model file. It may be the file that is read.
    """
    system = read_system(system, None, "calibrate")
    if system.chain or system.joints:
        raise InputError("calibrate needs continuous states, and noises that are independent of one another")
    if output is not None and not system.path:
        raise InputError("only a model from a file can be written back; use the result's `system` instead")
    written = entries(system).get("constants", {})
    forced = [fit] if isinstance(fit, str) else list(fit or ())
    for name in (name for name in forced if name not in written):
        remedy = suggest(str(name), written) if written else "only a model file's [constants] can be"
        raise InputError(f"cannot fit {name!r}, which is not a constant of a model file; {remedy}")
    if forced and truth is None:
        raise InputError("constants can be fitted only against the truth; add --truth FILE")
    # An exact 0 would drop the columns that it multiplies from the model.
    constants = {
        name: float(value) or 1e-300 for name, value in written.items() if fit is None or name in forced
    }
    free = _with_constants(system, constants) if truth is not None else system
    opened = Log(free, log)
    stream = None if truth is None else opened.truth(truth, system.names)
    blocks, build = (
        Timeline(free, opened.inputs, opened.sensors, opened.notes.skipped),
        _builder(free, opened, constants),
    )

    inputs = opened.sources.paths[bool(system.path) :]  # all but the model file, which may be written back
    with contextlib.nullcontext() if output is None else replacing(output, inputs) as file:
        if stream is None:
            result = least_scaling(build({}), Block.join([*blocks]), [own.label for own in opened.sensors])
        else:
            result = against_truth(build, Recording.of(free, blocks, stream), constants, forced)
        notes = result.notes + [f"Not used: {message}." for message in opened.notes.skipped.messages()]
        if system.path:
            settings = _then(system.overrides, _changes(system, result))
            fitted = load(system.path, settings)
        else:
            fitted = fitted_system(system, result.noises, result.outliers)
        if file and output and system.path:
            if os.path.exists(output) and os.path.samefile(output, system.path):
                _check_replacing(system, fitted, result, summary(result, system, written))
            paths, moved = bring_along(system, Path(output)) if os.path.isfile(file.name) else ({}, [])
            file.write(rewritten(system, _then(settings, paths)))
            notes += moved
    result = dataclasses.replace(result, system=fitted, notes=notes)
    return dataclasses.replace(result, summary=summary(result, system, written))


def _check_replacing(system: System, fitted: System, result: Calibration, text: str) -> None:
    if fitted.text != system.text:
        raise InputError(f"{system.path}: it has changed since it was read, so it was not written over")
    if result.whole and not result.whole.holds:
        raise InputError(f"{system.path}: not written over, as the fit failed; give another output\n{text}")


def _with_constants(system: System, constants: Mapping[str, float]) -> System:
    if not (constants and system.path):
        return system
    return load(
        system.path, _then(system.overrides, {f"constants.{k}": value for k, value in constants.items()})
    )


def _builder(system: System, opened: Log, first: Mapping[str, float]) -> Build:
    @functools.lru_cache(maxsize=8)
    def build(*values: float) -> System:
        made = copy.copy(_with_constants(system, dict(zip(first, values, strict=True))))
        made.tape = made.tape.copy(opened.curves)
        return made

    return lambda constants: build(*(constants.get(name, value) or 1e-300 for name, value in first.items()))


def _then(settings: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Settings apply in order, so a key that comes again must move to the end."""
    return {key: value for key, value in settings.items() if key not in later} | dict(later)


def _changes(system: System, result: Calibration) -> dict[str, Any]:
    changes: dict[str, Any] = {f"constants.{name}": value for name, value in result.constants.items()}
    for name, noise in result.noises.items():
        for key in ("within", "mean", "sigma", "over"):
            if getattr(noise, key) != getattr(system.noises[name], key):
                changes[f"noise.{name}.{key}"] = getattr(noise, key)
    for name, budget in result.outliers.items():
        changes |= {f"outliers.{name}.at_most": budget.at_most, f"outliers.{name}.of": budget.of}
    return changes
