"""The verb `track_many`."""

import contextlib
import os
import pickle
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, Future, ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uvar.api import FilePath
from uvar.api.fleet.folder import Folder, stem
from uvar.api.fleet.job import BUILD, OTHER_BUILD, Job, Outcome, run
from uvar.api.fleet.processes import Processes
from uvar.errors import InputError, suggest
from uvar.stopping import tidying

if TYPE_CHECKING:
    from uvar.models.system import System

FORMATS = "csv", "tum", "parquet"


def track_many(
    system: "System | FilePath",
    logs: Iterable[FilePath],
    folder: FilePath,
    executor: Executor | None = None,
    *,
    workers: int | None = None,
    set: Mapping[str, Any] | None = None,
    truth: FilePath | None = None,
    format: str = "csv",
    plot: FilePath | None = None,
    report: FilePath | None = None,
    progress: Callable[[Outcome], None] | None = None,
    **options: Any,
) -> list[Outcome]:
    """Track each log into a folder, skipping those that are done. Returns what happened to each, in order.

    Args:
        system: A `System`, or the path of a model file.
        logs: Their paths. One that is bad, or that kills its worker, does not stop the rest.
        folder: Where each log's files go, named after it.
        executor: Where to run, such as Dask's `client.get_executor()`. Its workers need the same version of
            uvar, and the same files at the same paths. The default is local processes.
        workers: How many local processes. The default is one for each core.
        set: Overrides keys of the model file, as in `load`.
        truth: A topic, or a file in each log's folder or beside a log that is a file. "{log}" is its name.
        format: How the name of each file of rows ends: "csv", "tum" or "parquet".
        plot: How each picture's name ends, such as "png".
        report: The same for each report, such as "html".
        progress: Called with each outcome as it comes.
        options: Any other options of `track`.
    """
    if workers is not None and (executor or not isinstance(workers, int) or workers < 1):
        raise InputError("workers counts local processes, so it must be 1 or more, and have no executor")
    given, model, home = _distinct(logs), _portable(system, set), Path(os.path.abspath(folder))
    texts = {"output": format, "plot": plot, "report": report}
    endings = {option: _ending(option, text) for option, text in texts.items() if text is not None}
    if endings["output"].lower().rpartition(".")[2] not in FORMATS:
        raise InputError(f"unknown format {format!r}; {suggest(endings['output'], FORMATS)}")
    if "output" in options:
        raise InputError("track_many names each output after its log; give the folder, and a format")
    real = {os.path.realpath(log) for log in given}
    if os.path.realpath(home) in real:
        raise InputError(f"{folder}: this is one of the logs; the results need another folder")

    with contextlib.ExitStack() as stack:
        store = stack.enter_context(Folder(home).opened())
        names, outcomes = dict[Job, str](), dict[Path, Outcome]()
        for log, name in zip(given, store.names([*given]), strict=True):
            targets = {option: home / f"{name}.{ending}" for option, ending in endings.items()}
            for target in targets.values():
                if os.path.realpath(target) in real:
                    raise InputError(f"{target}: this is one of the logs; the results need another folder")
            own = {
                option: value for option, value in options.items() if value is not None or option == "seed"
            }
            own |= {"truth": _beside(log, truth)} if truth is not None else {}
            record = store.records.get(name, {})
            names[Job(log, model, dict(set or {}), own, targets, store.drafts, record)] = name

        def finish(job: Job, record: dict[str, Any], draft: Path | None) -> None:
            found = record["outcome"]
            try:
                if draft:
                    store.commit(names[job], job.log, record, draft)
            except OSError as error:
                found = {
                    "status": "refused",
                    "error": f"{error.filename2}: cannot write it: {error.strerror}",
                }
            files = [] if "error" in found else [Path(folder, file.name) for file in job.targets.values()]
            outcomes[job.log] = Outcome(given[job.log], files=files, **found)
            if progress:
                progress(outcomes[job.log])

        def local(count: int | None) -> Executor:
            pool = stack.enter_context(Processes(count))
            stack.enter_context(tidying(pool.kill))
            return pool

        pool = _checked(executor) if executor else local(workers)
        # The longest go first, so that no worker is left alone with one at the end.
        lost = _attempt(pool, sorted(names, key=lambda job: -_size(job.log)), finish)
        if lost and isinstance(pool, ProcessPoolExecutor):  # which takes no more work after a death
            lost = _attempt(pool := local(getattr(pool, "_max_workers", None)), lost, finish)
        for job in lost:  # alone, as another log may have killed its worker, or taken the memory
            for error in _attempt(pool, [job], finish).values():
                cause = f"its worker was lost twice: {str(error) or type(error).__name__}"
                finish(job, {"outcome": {"status": "failed", "error": cause}}, None)
    return [outcomes[log] for log in given]


def _attempt(pool: Executor, jobs: Iterable[Job], finish: Callable[..., None]) -> dict[Job, Exception]:
    """Returns the jobs that came to no end."""
    futures, lost = dict[Future[Any], Job](), dict[Job, Exception]()
    try:
        for job in jobs:
            try:
                futures[pool.submit(run, job)] = job
            except Exception as error:
                lost[job] = error
        for future in as_completed(futures):
            try:
                result = future.result()
            except InputError:
                raise
            except Exception as error:
                lost[futures[future]] = error
            else:
                finish(futures[future], *result)
    finally:
        for future in futures:
            future.cancel()
    return lost


def _checked(executor: Executor) -> Executor:
    """Asks with a function of Python's own, as a worker may be unable to unpickle one of ours."""
    if not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures executor, not a {type(executor).__name__}")
    with contextlib.suppress(ImportError, AttributeError):
        if executor.submit(pkgutil.resolve_name, f"{run.__module__}:BUILD").result() == BUILD:
            return executor
    raise InputError(f"a worker {OTHER_BUILD}")


def _distinct(logs: Iterable[FilePath]) -> dict[Path, str]:
    """Each log once: its whole path, as workers have their own working folders, and as it was given."""
    listed = [None] if isinstance(logs, str | os.PathLike | Mapping) else [*logs]
    paths = [os.fspath(log) for log in listed if isinstance(log, str | os.PathLike)]
    if not paths or len(paths) < len(listed):
        raise InputError("track_many needs a list of one or more logs, each the path of a file or folder")
    first: dict[str, str] = {}
    for path in paths:
        first.setdefault(os.path.realpath(path), path)
    return {_whole(path): path for path in first.values()}


def _whole(path: FilePath) -> Path:
    """After a link, `..` is not the folder before it."""
    return Path(os.path.realpath(path) if ".." in Path(path).parts else os.path.abspath(path))


def _portable(system: Any, settings: Mapping[str, Any] | None) -> Path | bytes:
    if isinstance(system, str | os.PathLike):
        return _whole(system)
    if settings:
        raise InputError("set overrides the keys of a model file, so it cannot go with a System")
    return pickle.dumps(system)


def _ending(option: str, text: Any) -> str:
    ending = os.fspath(text).lstrip(".") if isinstance(text, str | os.PathLike) else ""
    if not ending or Path(ending).name != ending:
        raise InputError(
            f"with many logs, each {option} is named after its log, so give only an ending such as "
            f"{ {'plot': 'png', 'report': 'html'}.get(option, 'csv') }, not {text}"
        )
    return ending


def _beside(log: Path, truth: Any) -> Path:
    if not isinstance(truth, str | os.PathLike):
        raise InputError(f"with many logs, truth is the name of a file in each, not a {type(truth).__name__}")
    name = Path(os.fspath(truth).replace("{log}", stem(log)))
    path = (log if os.path.isdir(log) else log.parent) / name
    return path if name.suffix or os.path.exists(path) else name  # which is a bag's topic


def _size(log: Path) -> int:
    try:
        return sum(map(os.path.getsize, log.iterdir() if log.is_dir() else [log]))
    except OSError:
        return 0
