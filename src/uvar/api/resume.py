"""Save a `Filter` as its oldest checkpoint and the rows since, and resume it by running those again."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from uvar.api import FilePath
from uvar.api.filter import Filter
from uvar.api.track import read_system
from uvar.errors import InputError
from uvar.files import digests, model_file
from uvar.files.live import archive, identity
from uvar.models.system import System
from uvar.tape.graph import Curve, NamedCurve
from uvar.tracking.live.journal import BEFORE, Place
from uvar.tracking.live.replay import Checkpoint, Replay
from uvar.tracking.live.spacing import Spacing
from uvar.tracking.loop import LO
from uvar.tracking.recovery import compacted
from uvar.tracking.tracker import Tracker


def to_bytes(live: Filter) -> bytes:
    replay = live._settled()
    contents = {
        "build": digests.build(),
        "model": identity.identify(live.system, live._curves),
        "model_file": live.system.path,
        "engine": live.engine,
        "tables": live._tables,
        "window": live.window,
        "options": {
            key: dict(own) if isinstance(own, Mapping) else own for key, own in live._options.items()
        },
        "intake": live._intake.memory(),
        **_written(replay, 0),
        "rows": replay.rows,
        "earlier": np.array(replay.earlier, float),
    }
    if isinstance(replay, Spacing):  # its first checkpoint is far back, so another saves time in resuming
        contents |= {
            "believed": replay.believed,
            "edge": [_written(replay, k) for k in {replay.edge()} - {0}],
        }
    return archive.pack(contents)


def _written(replay: Replay, which: int) -> dict[str, Any]:
    own = replay.checkpoints[which]
    memory = compacted(own.memory) if isinstance(replay.tracker, Tracker) else own.memory
    kept = {"memory": memory, "values": own.values, "findings": own.findings, "unlisted": own.unlisted}
    return {"place": dataclasses.asdict(own.place), "checkpoint": kept}


def _read(written: dict[str, Any]) -> Checkpoint:
    return Checkpoint(Place(**written["place"]), **written["checkpoint"])


def from_bytes(
    data: bytes, system: System | FilePath | None, place: FilePath, set: Mapping[str, Any] | None = None
) -> Filter:
    saved = archive.unpack(data, place)
    try:
        return _resumed(saved, _system(saved, system, place, set), place)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise archive.damaged(place) from error


def _system(
    saved: dict[str, Any], given: System | FilePath | None, place: FilePath, set: Mapping[str, Any] | None
) -> System:
    if given is None and not os.path.isfile(given := saved["model_file"] or ""):
        cause = f"its model file {given} is gone" if given else "its model was made in Python"
        raise InputError(f"{place}: to resume this filter, pass system=, as {cause}")
    if set and isinstance(given, System):
        raise InputError("set overrides the keys of a model file, so it cannot go with a System")
    return model_file.load(given, set) if set else read_system(given, saved["engine"], "system=")  # type: ignore[arg-type]


def _resumed(saved: dict[str, Any], system: System, place: FilePath) -> Filter:
    # What a set engine remembers means something only to the code that wrote it.
    is_same_build = saved["build"] == digests.build()
    curves = {NamedCurve(x, y): Curve(xs, ys) for x, y, xs, ys in saved["tables"]["curves"]}
    has_curves = all(node.data in curves for node in system.tape.nodes if isinstance(node.data, NamedCurve))
    if not (
        has_curves and identity.is_same(saved["model"], identity.identify(system, curves), is_same_build)
    ):
        raise InputError(
            f"{place}: this filter was saved with another model than {system.path or 'the one given'}; "
            "pass that one as system=, with any keys that were set"
        )
    live = Filter.__new__(Filter)
    live._open(system, saved["engine"], saved["tables"], saved["window"], saved["options"])
    live._intake.recall(saved["intake"])
    live.resumed = "exactly"
    replay, first = live._replay, _read(saved)
    if not is_same_build:
        tracker = replay.tracker
        if first.place.has_started and isinstance(tracker, Tracker):
            tracker.start_from(first.values[: len(system.states), LO:].copy())
            live.resumed = "from bounds"
        elif first.place.has_started:
            getattr(tracker.engine, "start_from", tracker.recall)(first.memory)
            live.resumed = "from distribution"
        first.memory = tracker.memory()
    replay.checkpoints, replay.rows = [first], saved["rows"]
    if isinstance(replay, Spacing):
        replay.believed = saved.get("believed") or dict.fromkeys(replay.believed, BEFORE)
        replay.checkpoints += map(_read, saved["edge"] if is_same_build else ())
    replay.earlier += map(tuple, saved["earlier"].tolist())
    replay.newest = replay.rows[-1][0] if replay.rows else first.place.stamp
    replay.rewind()
    replay.catch_up()
    return live
