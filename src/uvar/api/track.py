"""The verb `track`."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from uvar.api import FilePath
from uvar.errors import InputError, suggest
from uvar.files.log import Log
from uvar.files.model_file import load
from uvar.files.output import replacing
from uvar.files.sources import LogSource
from uvar.files.writers import track_writer
from uvar.models.system import System
from uvar.tape.graph import Curve, NamedCurve
from uvar.tracking.ahead import Ahead
from uvar.tracking.beliefs import BELIEFS, SMOOTHERS, BeliefTracker, Options, default_engine
from uvar.tracking.blocks import Block
from uvar.tracking.collectors import Collector, Progress, Results, Snapshots, collect
from uvar.tracking.result import Track
from uvar.tracking.timeline import Timeline
from uvar.tracking.tracker import ENGINES, Tracker
from uvar.tracking.truth import Judge
from uvar.views import plots
from uvar.views.page import document as page
from uvar.views.page.recorder import Recorder


def track(
    system: System | FilePath,
    log: LogSource,
    engine: str | None = None,
    smooth: bool = False,
    *,
    ahead: float | Sequence[float] | None = None,
    every: float | None = None,
    keep: bool = False,
    truth: LogSource | None = None,
    output: FilePath | BinaryIO | None = None,
    pose: Mapping[str, str] | None = None,
    plot: FilePath | bool | None = None,
    report: FilePath | None = None,
    overlay: str | None = None,
    overview: bool = False,
    progress: Callable[[float], None] | None = None,
    seed: int | None = 0,
    particles: int | None = None,
    cells: Any = None,
) -> Track:
    """Estimate a system's state at each time stamp of a log.

    Args:
        system: A `System`, or the path of a model file.
        log: A folder of CSV or Parquet files, one file, a ROS bag, a frame, or a dict of arrays and tables.
        engine: "sets", "box", "zonotope" or "ellipsoid" for guaranteed bounds; "kalman", "ekf", "ukf",
            "particle" or "histogram" for 99% intervals. The default is "sets", unless the noise has
            distributions in place of bounds.
        smooth: Use later readings too.
        ahead: Go on past the log with no readings: for this many seconds, or to each of a list of times.
        every: Give only one row for each span of this many seconds, and each conflict.
        keep: Keep the whole set or distribution at each row, in `sets`.
        truth: A file, a topic or a dict of true values to score the bounds against.
        output: Where to write the rows: as CSV, or by a path's suffix as .tum or .parquet.
        pose: The quantities that are x, y, z, roll, pitch and yaw, in TUM files and a truth's poses.
        plot: Where to write a picture. True only keeps the few sets that `plot` would draw.
        report: Where to write one HTML file that shows the whole run.
        overlay: A second engine, to compare with in the picture and the summary. It smooths too, if it can.
        overview: Return at most a few thousand evenly spaced rows, so that memory stays flat.
        progress: Called now and then with the share that is done.
        seed: For the particle engine. None takes a fresh one.
        particles: How many the particle engine uses.
        cells: For the histogram engine, the cells on each axis: one count, or a dict of them by state.
    """
    system = read_system(system, engine, "track")
    if keep and overview:
        raise InputError("keep holds a set for every row, so it cannot go with overview")
    image = None if isinstance(plot, bool) else plot
    image_format = plots.image_format(image) if image else ""
    if report:
        page.check_name(report)
    _refuse_shared_paths({"rows": output, "picture": image, "report": report})
    opened, names = Log(system, log), system.names
    engine = engine or default_engine(system, opened.curves)
    sizes = {"particles": particles, "cells": cells}
    name = {"particle": "particles", "histogram": "cells"}.get(overlay or "") if overlay != engine else None
    theirs = {name: sizes.pop(name)} if name else {}
    labels = [stream.label for stream in opened.sensors]
    options = Options(labels, smooth, bool(keep or plot or report), seed, **sizes)
    tracker = make_tracker(system, engine, opened.curves, options)
    judge = None if truth is None else Judge(opened.truth(truth, names, pose), names, np.array(system.angles))
    timeline = Timeline(system, opened.inputs, opened.sensors, opened.notes.skipped)
    blocks: Iterable[Block] = timeline if ahead is None else Ahead(system, ahead).blocks(timeline)
    rows, snapshots = Results(system, tracker, every, keep, overview), Snapshots(tracker)
    collectors: list[Collector] = [rows, snapshots] if plot or keep else [rows]
    collectors += [Progress(progress, lambda: opened.notes.end)] if progress else []
    if report:
        collectors.append(recorder := Recorder(system, tracker, opened.curves, engine))
        blocks = recorder.watching(blocks)

    with contextlib.ExitStack() as stack:
        # The files are opened first, so that a bad path does not cost a whole run.
        picture, html = (
            stack.enter_context(replacing(path, opened.sources.paths)) if path else None
            for path in (image, report)
        )
        if output is not None:
            rows.write = stack.enter_context(track_writer(output, system, pose, opened.sources.paths))
        other = None
        if overlay:  # first, as it may refuse the model
            own = {"truth": truth, "pose": pose, "plot": bool(plot), "overview": True, "seed": seed, **theirs}
            other = track(
                system, log, overlay, smooth and overlay in (*ENGINES, *SMOOTHERS), ahead=ahead, **own
            )
        collect(tracker, blocks, judge, collectors)
        result = rows.track(
            judge,
            engine=engine,
            skipped=opened.notes.skipped.messages(),
            snapshots={} if system.chain else snapshots.sets,
            overlay=other,
            maps=system.maps,
            landmarks={name: table.by_key() for name, table in opened.keyed.items()},
        )
        if picture:
            plots.draw(result).savefig(picture, format=image_format)
        if html:
            html.write(page.render(result, recorder, log, opened.sources.paths, options))
    return result


def _refuse_shared_paths(files: Mapping[str, Any]) -> None:
    roles: dict[str, str] = {}
    for role, path in files.items():
        if (
            isinstance(path, str | os.PathLike)
            and (first := roles.setdefault(os.path.realpath(path), role)) != role
        ):
            raise InputError(f"{path}: one file cannot be both the {first} and the {role}")


def read_system(system: System | FilePath, engine: str | None, taker: str) -> System:
    if not isinstance(system, System | str | os.PathLike):
        raise InputError(f"{taker} needs a System or the path of a model file, not a {type(system).__name__}")
    if engine and engine not in (known := [*ENGINES, *BELIEFS]):
        raise InputError(f"unknown engine {engine!r}; {suggest(str(engine), known)}")
    return system if isinstance(system, System) else load(system)


def make_tracker(
    system: System, engine: str, curves: Mapping[NamedCurve, Curve], options: Options
) -> Tracker | BeliefTracker:
    for name, value, owner in (
        ("particles", options.particles, "particle"),
        ("cells", options.cells, "histogram"),
    ):
        if value is not None and engine != owner:
            raise InputError(f"{name} are for the {owner} engine, but the engine is {engine}")
    if system.chain and engine != "histogram":
        raise InputError(f"the {engine} engine needs continuous states; for finite ones, use histogram")
    if engine in BELIEFS:
        return BeliefTracker(system, engine, curves, options)
    if options.smooth:
        from uvar.tracking.smoothing.smoother import Smoother

        return Smoother(system, engine, curves, options.labels, options.keep)
    return Tracker(system, engine, curves, options.labels)
