"""`uvar infer` on a network file."""

import json
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import click

import uvar
from uvar.cli.terminal import CONFLICT, check_picture, messages
from uvar.errors import InputError
from uvar.files.networks.cases import Cases, read_cases, read_readings
from uvar.inference.engines import checked_engine
from uvar.models.network import Network
from uvar.views import cases as views
from uvar.views.report import MAX_LISTED


def infer_network(
    path: Path,
    data: Path | None,
    given: Sequence[str],
    engine: str,
    settings: Sequence[str],
    as_json: bool,
    plot: Path | None,
) -> NoReturn:
    with messages() as console:
        check_picture(plot)
        network = uvar.load(path, set=dict.fromkeys(settings))
        is_impossible = _answer(network, data, given, engine, as_json, plot, console.print)
    sys.exit(CONFLICT if is_impossible else 0)


def _answer(
    network: Network,
    data: Path | None,
    given: Sequence[str],
    engine: str,
    as_json: bool,
    plot: Path | None,
    say: Callable[[str], None],
) -> bool:
    """Print the answers, and `say` the rest. Returns whether any evidence is impossible."""
    as_sets, readings = checked_engine(engine) == "sets", read_readings(given, network.states)
    cases = read_cases(data, network.states) if data else Cases("case", [1], {}, [])
    if not (count := len(cases.places)):
        raise InputError(f"{data}: there are no rows of evidence")
    for name in readings.keys() & cases.columns.keys():
        if any(cell is not math.nan for cell in cases.columns[name]):
            raise InputError(f"--given {name}: {data} has readings of {name!r} too")
    if as_sets:
        readings = {n: {s for s in r if r[s]} if isinstance(r, dict) else r for n, r in readings.items()}
    if cases.others:
        say(f"Not used, as no node has the name: {', '.join(repr(header) for header, _ in cases.others)}.")

    if count > 1 and not as_json:
        conflict_of, impossible = _write_csv(network, cases, readings, as_sets)
    else:
        conflicts, documents = {}, []
        for row in range(count):
            posterior = uvar.infer(network, cases.evidence(row) | readings, engine)
            documents.append(views.document(posterior))
            if conflict := posterior.conflict():
                conflicts[row] = conflict
        conflict_of, impossible = conflicts.get, [*conflicts]
        if as_json:
            click.echo(json.dumps(documents if count > 1 else documents[0], allow_nan=False))
        elif not conflicts:
            click.echo(views.table(documents[0]))

    for row in impossible[:MAX_LISTED]:
        place = f"{data}, {cases.unit} {cases.places[row]}: " if data else ""
        say(f"Conflict: {place}{conflict_of(row)}.")
    if count > 1:
        say(f"{count:,} cases, {len(impossible):,} impossible.")
    if plot:
        read = cases.columns if count > 1 else cases.evidence(0)
        uvar.plot(network, plot, point=[*read, *readings])
        say(f"Wrote {plot}.")
    return bool(impossible)


def _write_csv(
    network: Network, cases: Cases, readings: Mapping[str, Any], as_sets: bool
) -> tuple[Callable[[int], Any], list[int]]:
    """Returns how to find a row's conflict, and the rows that have one."""
    for name, reading in readings.items():
        if isinstance(reading, set | dict):
            raise InputError(f"--given {name}: CSV output needs one state for it; give one, or add --json")
    columns = cases.columns | {name: [state] * len(cases.places) for name, state in readings.items()}
    rows = uvar.infer_rows(network, cases._replace(columns=columns).table())
    views.write_rows(sys.stdout, cases, rows, as_sets)
    return rows.conflict, (rows.log_evidence == -math.inf).nonzero()[0].tolist()
