"""What `infer` found about a static model, as a table or as JSON."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from uvar.inference.contradictions import Contradiction
from uvar.inference.posterior import Posterior
from uvar.sets.base import Set
from uvar.sets.lazy import Implicit
from uvar.sets.text import rounded
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Number, Tape
from uvar.views.text import aligned, counted, listed

MAX_LISTED, COVERAGE = 20, 0.99
_OPTIMA = {
    "global": "The estimate is a global optimum.",
    "local": "The estimate is a local optimum; a better one may exist.",
    None: "No possible point was found, so the estimate is only the middle of the bounds.",
}
_MODES: dict[str | None, str] = {
    "global": "The estimate is the most probable point.",
    "local": "The estimate is the most probable point that was found; a better one may exist.",
}


@dataclasses.dataclass(frozen=True, repr=False)
class _Summary:
    bounds: dict[str, tuple[float, float]]
    estimate: dict[str, float]
    optimum: str | None  # "global" or "local", or None if the estimate is the middle of the bounds
    rows: int  # how many were used
    unused: list[str]
    states: list[str]  # those that were not given a value
    posterior: Posterior
    conflicts: list[Contradiction]
    gave_up: bool  # there were too many conflicts, so every reading was dropped
    maps: list[tuple[list[str], Sequence[Any]]]  # the names of each one's two states, and its rings

    def __repr__(self) -> str:
        return f"{self.table()}\n{self.notes()}"

    def table(self) -> str:
        rows = [["", "estimate", "lower", "upper"]]
        rows += [[name, *rounded(self.estimate[name], *ends)] for name, ends in self.bounds.items()]
        return "\n".join(aligned(rows, "<>>>"))

    def notes(self) -> str:
        raise NotImplementedError

    @property
    def _source(self) -> str:
        return counted(self.rows, "row") if self.rows else "no rows"

    def _dropped(self) -> list[str]:
        lines = []
        for conflict in self.conflicts:
            rest = ", though they can without any one" * conflict.minimal
            many = f"These cannot all fit the model{rest}. They were dropped:"
            lines.append(
                f"Conflict. {many if conflict[1:] else 'This cannot fit the model, and was dropped:'}"
            )
            names = [f"the given {name}" if name in self.bounds else name for name in conflict]
            lines += listed(names, MAX_LISTED)
        return lines + ["With so many conflicts, all the other readings were dropped too."] * self.gave_up

    def _json(self, kind: str, status: str, **rest: Any) -> str:
        """Strict JSON, so an infinite bound or an undefined estimate is null."""
        document = {
            "kind": kind,
            "bounds": {name: [*map(_finite, ends)] for name, ends in self.bounds.items()},
            "estimate": {name: _finite(value) for name, value in self.estimate.items()},
            "status": "conflict" if self.conflicts else status,
            "optimum": self.optimum,
            "rows": self.rows,
        }
        groups = [{"readings": [*group], "minimal": group.minimal} for group in self.conflicts]
        return json.dumps(document | rest | {"conflicts": groups, "unused": self.unused}, allow_nan=False)


@dataclasses.dataclass(frozen=True, repr=False)
class ProbableReport(_Summary):
    """The most probable value of each state and output. The `bounds` are their central 99% intervals."""

    kind: str
    ess: float | None = None  # the effective sample size, unless the intervals are exact
    log_evidence: float | None = None  # None where a flat prior leaves it undefined

    def notes(self) -> str:
        how = (
            "exact" if self.ess is None else f"approximate, with an effective sample size of {self.ess:,.0f}"
        )
        lines = [f"{COVERAGE:.0%} intervals, from {self._source}: {how}.", _MODES.get(self.optimum, "")]
        if self.optimum is None:
            lines = ["The readings that are left give no distribution."]
        if self.log_evidence is not None and self.rows:
            lines.append(f"The readings have log-density {self.log_evidence:.6g}.")
        return "\n".join(lines + [f"Not used: {message}." for message in self.unused] + self._dropped())

    def json(self) -> str:
        evidence = None if self.log_evidence is None else _finite(self.log_evidence)
        return self._json(self.kind, "probable", log_evidence=evidence, ess=self.ess)


@dataclasses.dataclass(frozen=True, repr=False)
class Report(_Summary):
    """Outer bounds and an estimate for each state and output, without the readings in any `conflicts`."""

    wrong: list[str]
    centres: dict[str, float]  # of the angles whose bounds lie across the end of the posterior's turn

    def notes(self) -> str:
        unless = (
            "no other reading is wrong" if self.conflicts and not self.gave_up else "the model's bounds do"
        )
        lines = [f"Outer bounds, from {self._source}: they hold if {unless}.", _OPTIMA[self.optimum]]
        lines += [f"Not used: {message}." for message in self.unused]
        if self.wrong:
            lines += ["Proved wrong:", *listed(self.wrong, MAX_LISTED)]
        lines += self._dropped()
        if self.conflicts:
            lines.append("Widen the model's bounds, or allow for wrong rows in [outliers].")
        return "\n".join(lines)

    def json(self) -> str:
        return self._json("outer", "guaranteed", wrong=self.wrong)


def turned(values: Set, centres: Mapping[int, float]) -> Set:
    """The set with each of these axes, an angle, moved by whole turns to within pi of its centre."""
    if not centres:
        return values
    region = values.region().onto(Tape())
    outputs = [*region.outputs]
    for axis, value in centres.items():
        centre = lift(region.tape, Number(value, value, value))
        outputs[axis] = ((Expr(region.tape, outputs[axis]) - centre).apply("wrap") + centre).slot
    return Implicit(region.having(region.conditions, outputs), values.shape)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
