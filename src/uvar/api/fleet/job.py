"""What a worker does with one log."""

import dataclasses
import hashlib
import inspect
import os
import pickle
import platform
import secrets
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uvar.errors import InputError, suggest
from uvar.files.digests import build, digest

if TYPE_CHECKING:
    from uvar.models.system import System

BUILD = build()  # now, as the files may be upgraded under a worker that keeps running
OTHER_BUILD = "has another version of uvar, or none; install this one on the scheduler and every worker"


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What happened to one log. One that was skipped has the findings of the run that tracked it."""

    log: str
    status: str  # "tracked", "skipped", "refused" for bad input, or "failed"
    error: str | None = None
    files: list[Path] = dataclasses.field(default_factory=list)  # the rows, and then any picture and report
    steps: int = 0
    conflicts: list[str] = dataclasses.field(default_factory=list)
    inside: float | None = None  # the share of the steps at which the bounds hold the truth
    summary: str = ""
    seconds: float = 0.0


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    log: Path
    model: Path | bytes  # a model file, or a pickled System
    settings: dict[str, Any]
    options: dict[str, Any]  # for `track`
    targets: dict[str, Path]  # by the option that names each
    drafts: Path  # a folder that lasts as long as the fleet runs
    record: dict[str, Any]  # of the last time that the log was tracked
    build: str = BUILD


def run(job: Job) -> tuple[dict[str, Any], Path | None]:
    """The log's record, and the folder of its new files if it has any. An `InputError` stops the fleet."""
    if job.build != BUILD:
        raise InputError(f"the worker on {platform.node()} {OTHER_BUILD}")
    draft = job.drafts / secrets.token_hex(8)
    try:
        draft.mkdir()
    except OSError as error:
        raise InputError(
            f"the worker on {platform.node()} cannot write in {job.targets['output'].parent} "
            f"({error.strerror}); workers must share that folder, the logs and the model, at the same paths"
        ) from None
    system, pickled = _system(job)
    try:
        return _tracked(job, system, pickled, draft)
    except (InputError, OSError) as error:
        status, cause = "refused", str(error).replace(str(draft), str(job.targets["output"].parent))
    except Exception as error:
        status, cause = "failed", f"{type(error).__name__}: {error}"
    return {"outcome": {"status": status, "error": cause}}, None


def _system(job: Job) -> tuple["System", bytes]:
    """What is wrong here is wrong for every log."""
    from uvar.api.track import read_system, track
    from uvar.files.model_file import load

    known = inspect.signature(track).parameters.keys() - {"system", "log", "keep", "overview"}
    for name in job.options.keys() - known:
        raise InputError(f"track_many has no option {name!r}; {suggest(name, sorted(known))}")
    system = pickle.loads(job.model) if isinstance(job.model, bytes) else load(job.model, job.settings)
    pickled = job.model if isinstance(job.model, bytes) else pickle.dumps(system)
    return read_system(system, job.options.get("engine"), "track_many"), pickled


def _tracked(job: Job, system: "System", pickled: bytes, draft: Path) -> tuple[dict[str, Any], Path | None]:
    from uvar.api.track import track
    from uvar.files.log import Log
    from uvar.files.output import refuse_input
    from uvar.views.summary import summary

    start, opened = time.perf_counter(), Log(system, job.log)
    if "truth" in job.options:
        opened.truth(job.options["truth"], system.names, job.options.get("pose"))
    for target in job.targets.values():
        refuse_input(target, opened.sources.paths)
    # The inputs are read first, so a log that grows meanwhile is tracked again the next time.
    inputs = [*map(digest, dict.fromkeys(opened.sources.paths))]
    causes = [BUILD, pickled, inputs, sorted((name, pickle.dumps(own)) for name, own in job.options.items())]
    key = hashlib.sha256(ascii(causes).encode()).hexdigest()
    if job.record.get("key") == key and job.record["files"] == _digests(job, job.targets["output"].parent):
        return {"outcome": job.record["outcome"] | {"status": "skipped"}}, None

    def check(_: float) -> None:  # no executor can stop a task that has started
        if not os.path.isdir(draft):
            raise InterruptedError("the fleet was stopped")

    files: dict[str, Any] = {option: draft / target.name for option, target in job.targets.items()}
    result = track(system, job.log, **job.options, **files, overview=True, progress=check)
    outcome = {
        "status": "tracked",
        "steps": result.steps,
        "conflicts": [*map(str, result.conflicts)],
        "inside": result.score.inside if result.score and result.score.steps else None,
        "summary": summary(result),
        "seconds": time.perf_counter() - start,
    }
    return {"key": key, "files": _digests(job, draft), "outcome": outcome}, draft


def _digests(job: Job, folder: Path) -> dict[str, str | None]:
    return {target.name: digest(folder / target.name) for target in job.targets.values()}
