"""What the page's scripts draw, as plain data and arrays. Users' names are only ever values in it."""

from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.tracking.loop import ESTIMATE, HI, LO
from uvar.tracking.result import Track
from uvar.views.outlines import widened
from uvar.views.page.envelope import Envelope
from uvar.views.page.recorder import BOUNDS, RESIDUALS, Recorder
from uvar.views.scenery import landmarks, limits, time_origin, walls


def charts(run: Track, recorder: Recorder) -> dict[str, Any]:
    frames, bounds = recorder.frames.data(), recorder.bounds
    quantities = []
    for k, name in enumerate(run.names):
        series, shares = _series(bounds, BOUNDS, k), recorder.shares.get(name)
        quantities.append(
            series
            | {"name": name, "angle": bool(run.angles[k]), "frames": frames["values"][k]}
            | {"labels": [*map(str, run.labels.get(name, ()))]}
            | {"shares": shares and {"time": shares.time, "values": shares.values[1].T}}
            | {"view": _view(series, BOUNDS[:4]), "closeView": _view(series, BOUNDS[4:7])}
        )
    return {
        "isSet": run.kind == "outer",
        "origin": time_origin(run),
        "steps": run.steps,
        "frames": {key: own for key, own in frames.items() if key != "values"},
        "thinned": bounds.width,
        "quantities": quantities,
        "states": [", ".join(map(str, own)) if isinstance(own, tuple) else str(own) for own in run.states],
        "map": _map(run, recorder, frames["values"]),
        "residuals": [own for name in recorder.readings for own in _residuals(recorder, name)],
    }


def _series(envelope: Envelope, names: tuple[str, ...], *which: int) -> dict[str, Any]:
    """Each is [least or greatest, run]."""
    values = np.moveaxis(envelope.values, (0, 1), (-2, -1))[which]
    return {"time": envelope.time, **dict(zip(names, values, strict=True))}


def _view(series: dict[str, Floats], names: tuple[str, ...]) -> tuple[float, float]:
    return limits(np.array([series[name] for name in names]))


def _map(run: Track, recorder: Recorder, values: Floats) -> dict[str, Any]:
    tables, plan, view = landmarks(run, *recorder.axes), walls(run, *recorder.axes), []
    for axis, k in enumerate(recorder.axes):
        # The lost start should not set the scale, so the usual sets stand for all.
        with np.errstate(all="ignore"):
            reach = np.nan_to_num(np.median(values[k, HI] - values[k, LO]) / 2, posinf=0)
            usual = limits(values[k, ESTIMATE] + [[-reach], [reach]])
        others = np.concatenate(
            [usual, values[k, -1], plan[axis], *(points[axis] for _, points in tables.values())]
        )
        view.append([np.nanmin(others), np.nanmax(others)])
    marks = [{"name": name, "keys": keys, "points": points} for name, (keys, points) in tables.items()]
    path = recorder.path.whole()[0].values.transpose(2, 1, 0)[[ESTIMATE, -1]]
    return {"axes": recorder.axes, "paths": path, "view": np.array(view), "landmarks": marks, "walls": plan}


def _residuals(recorder: Recorder, sensor: str) -> list[list[dict[str, Any]]]:
    """For each column, a chart at the estimate, and one at the truth if that is known."""
    readings, found = recorder.readings[sensor], []
    for k, column in enumerate(recorder.columns[sensor]):
        row = []
        for case, where in enumerate(("estimate", "truth")):
            count, *_, outside = readings.counts[case, k].tolist()
            wrong = readings.wrong[:, case, k]
            if count or not case or not np.isnan(wrong).all():
                series = _series(readings.envelope, RESIDUALS, case, k)
                note = f"at the {where}: {outside:,} of {count:,} outside"
                row.append(
                    series
                    | {
                        "name": f"{sensor}: {column}",
                        "note": note,
                        "view": widened(np.array(_view(series, RESIDUALS[:3])), 0.1),
                    }
                    | {"wrongTime": readings.wrong_times, "wrong": wrong, "thinned": readings.envelope.width}
                )
        found.append(row)
    return found
