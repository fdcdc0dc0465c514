"""What `infer` found about a discrete network: for one case as a table or JSON, and for many as CSV."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

import numpy as np

from uvar.files.networks.cases import Cases
from uvar.files.spreadsheet import cell
from uvar.inference.discrete import Discrete
from uvar.inference.discrete_plan import TooLarge
from uvar.inference.discrete_rows import Rows
from uvar.inference.posterior import Posterior
from uvar.views.text import aligned

_BATCH = 1000  # rows


def document(posterior: Posterior) -> dict[str, Any]:
    """The answers, for strict JSON. Impossible evidence has none, and has `conflicts`."""
    conflict = posterior.conflict()
    marginals: Mapping[str, Any] = {} if conflict else posterior.marginals()
    found: dict[str, Any]
    if isinstance(posterior, Discrete):
        found = {
            "kind": posterior.kind,
            "marginals": {
                n: {str(s): p for s, p in law.probabilities.items()} for n, law in marginals.items()
            },
            "estimate": {} if conflict else _explanation(posterior),
            "log_evidence": None if conflict else posterior.log_evidence,
        }
    else:
        found = {
            "kind": "exact" if all(values.kind == "exact" for values in marginals.values()) else "outer",
            "states": {name: [*map(str, values.values)] for name, values in marginals.items()},
        }
    if conflict:
        found["conflicts"] = [{"readings": [*conflict], "minimal": conflict.minimal}]
    return found


def _explanation(posterior: Discrete) -> dict[str, str] | None:
    """It needs all the nodes at once, so it may be too large where the marginals are not."""
    try:
        return {name: str(state) for name, state in posterior.point_estimate().items()}
    except TooLarge:
        return None


def table(found: Mapping[str, Any]) -> str:
    """A `document` for people."""
    rows: list[Sequence[str]]
    if "states" in found:
        rows = [("", "possible states"), *((name, ", ".join(own)) for name, own in found["states"].items())]
        note = {
            "exact": "Exact: each of these states is possible, and no other is.",
            "outer": "Outer: no other state is possible, and some of these may not be.",
        }[found["kind"]]
    else:
        rows, best = [("", "state", "probability", "")], found["estimate"]
        for name, chances in found["marginals"].items():
            rows += [
                ("" if k else name, state, _chance(p), "*" * (best is not None and state == best[name]))
                for k, (state, p) in enumerate(chances.items())
            ]
        note = (
            "Exact. The most probable explanation is left out, as it needs too much memory."
            if best is None
            else "Exact. The starred states together are the most probable explanation."
        ) + f"\nThe evidence has log-probability {round(found['log_evidence'], 12) + 0:.6g}."
    return "\n".join([*aligned(rows, "<" * len(rows[0])), note])


def _chance(p: float) -> str:
    """Only a state that is impossible prints as 0, and only one that is certain as 1."""
    return (
        f"{p:g}" if p in (0, 1) else f"{p:.3e}" if p < 1e-3 else f"{p:.6f}" if p <= 0.999999 else ">0.999999"
    )


def write_rows(file: TextIO, cases: Cases, rows: Rows, as_sets: bool) -> None:
    """One row a case. A state's column has its probability, or with `as_sets` 1 where it is possible."""
    states = [f"{name}={state}" for name, own in rows.states.items() for state in own]
    headers = [cases.unit, *(header for header, _ in cases.others), "status"]
    file.write(",".join(map(cell, headers + ["log_evidence"] * (not as_sets) + states)) + "\n")
    for start in range(0, len(rows), _BATCH):
        totals = rows.log_evidence[start : start + _BATCH]
        chances = np.hstack([array[start : start + _BATCH] for array in rows.marginals.values()])
        numbers = (chances > 0).astype(int) if as_sets else np.column_stack([totals, chances])
        for row, (total, cells) in enumerate(zip(totals, numbers.tolist(), strict=True), start):
            answers = ["exact", *cells] if total > -math.inf else ["conflict", *[""] * len(cells)]
            copied = (cell(own[row]) for _, own in cases.others)
            file.write(",".join(map(str, [cases.places[row], *copied, *answers])) + "\n")
