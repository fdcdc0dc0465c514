"""`uvar track` on many logs."""

import collections
import contextlib
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, NoReturn

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from uvar.api.fleet.job import Outcome
from uvar.api.fleet.verb import FORMATS, track_many
from uvar.cli.options import overrides
from uvar.cli.terminal import BAD_INPUT, CONFLICT, refusals
from uvar.errors import InputError, extra
from uvar.views.text import aligned, listed, percent

FAILED = 1
MAX_LISTED = 3  # of each log's conflicts


def track_fleet(
    model: Path,
    logs: Sequence[Path],
    folder: Path | None,
    cluster: str | None,
    settings: tuple[str, ...],
    **options: Any,
) -> NoReturn:
    with refusals() as console, contextlib.ExitStack() as stack:
        if (
            folder is None
            or folder == Path("-")
            or (folder.suffix.lower()[1:] in FORMATS and not folder.is_dir())
        ):
            raise InputError("many logs need -o FOLDER; if the files make one log, give their folder as LOG")
        if cluster is not None and options["workers"]:
            raise InputError("--workers counts local processes, so it cannot go with --cluster")
        options["set"] = overrides(settings)
        executor = None if cluster is None else stack.enter_context(_connected(cluster, console))
        columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
        bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        task = bar.add_task("Tracking", total=len(logs))
        stack.callback(bar.live.stop)
        bar.start()
        outcomes = track_many(model, logs, folder, executor, progress=lambda _: bar.advance(task), **options)
    console.print(_table(outcomes))
    statuses = {own.status for own in outcomes}
    conflict = CONFLICT * any(own.conflicts for own in outcomes)
    sys.exit(FAILED if "failed" in statuses else BAD_INPUT if "refused" in statuses else conflict)


@contextlib.contextmanager
def _connected(address: str, console: Console) -> Iterator[Executor]:
    distributed = extra("cluster", "distributed", "--cluster")
    try:
        # A client that fails on a malformed address takes 20 s to close.
        if not 0 < distributed.comm.get_address_host_port(address)[1] < 2**16:
            raise ValueError("there is no such port")
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"--cluster {address}: cannot connect ({error}); give a Dask scheduler's address, as tcp://HOST:PORT"
        ) from None
    with client:
        if not client.nthreads():
            console.print("The cluster has no workers yet. Waiting for one.")
        yield client.get_executor()


def _table(outcomes: Sequence[Outcome]) -> str:
    rows = [["log", "status", "steps", "conflicts", "truth inside", "output"]]
    notes, errors = list[str](), collections.defaultdict[str, list[str]](list)
    for own in outcomes:
        if own.error:
            rows.append([own.log, own.status, "", "", "", ""])
            errors[own.error].append(own.log)
            continue
        inside = "" if own.inside is None else percent(own.inside)
        rows.append(
            [own.log, own.status, f"{own.steps:,}", f"{len(own.conflicts):,}", inside, str(own.files[0])]
        )
        notes += listed([f"conflict {text}" for text in own.conflicts], MAX_LISTED, f"{own.log}: ")
        notes += [f"{own.log}: {line}" for line in own.summary.splitlines() if line.startswith("Not used")]
    used = [k for k in range(len(rows[0])) if any(row[k] for row in rows[1:])]
    lines = aligned([[row[k] for k in used] for row in rows], "".join("<<>>><"[k] for k in used), "  ")
    notes += [f"{', '.join(logs)}: {error}" for error, logs in errors.items()]
    counts = collections.Counter(own.status for own in outcomes)
    return "\n".join([*lines, *notes, ", ".join(f"{n:,} {status}" for status, n in counts.items()) + "."])
