"""What `track` returns, and gathering it from pieces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvar.compiled import Flags, Floats
from uvar.errors import extra
from uvar.models.chains import label_text
from uvar.models.floor_plans import FloorPlan
from uvar.tracking.tracker import Conflict, Outlier, Piece
from uvar.tracking.truth import Score

OVERVIEW_ROWS = 4096


@dataclass(frozen=True, eq=False, repr=False)
class Track:
    """A tracked log. The arrays are [row] or [row, quantity], with the states before the outputs.

    An angle's `lo` lies in [-pi, pi), so its `estimate` and `hi` may exceed pi.
    """

    names: list[str]
    angles: Flags
    engine: str
    steps: int  # tracked, which is more than the rows if those were thinned
    time: Floats
    estimate: Floats
    lo: Floats
    hi: Floats
    status: NDArray[np.str_]
    sets: list[Any]  # with `keep`, the set at each row
    conflicts: list[Conflict]
    outliers: list[Outlier]
    skipped: list[str]  # the rows that could not be used, and why
    truth: Floats | None
    score: Score | None
    snapshots: Mapping[float, Any]  # the sets that a plot shows, by time
    landmarks: Mapping[str, Mapping[str, float]]  # the keyed tables' columns, such as "landmarks.x"
    maps: Sequence[FloorPlan] = ()  # the system's, each with its `rings` and the `axes` of its two states
    kind: str = "outer"  # or, from a probabilistic engine, "exact" or "approximate"
    log_likelihood: float | None = None  # of the readings, from a probabilistic engine
    overlay: "Track | None" = None  # of another engine, which a plot lays over this one
    states: tuple[Any, ...] = ()  # of a finite system
    probabilities: Floats | None = None  # [row, state]
    values: Mapping[str, list[Any]] = field(default_factory=dict)  # of each quantity, in each of the states
    # The values of each quantity that is not a number. The arrays hold places in these.
    labels: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    @property
    def distributions(self) -> list[Any]:
        """With `keep` and a probabilistic engine, the distribution at each row."""
        return [] if self.kind == "outer" else self.sets

    def to_pandas(self) -> Any:
        """A data frame with the columns of the CSV output."""
        return extra("frames", "pandas", "to_pandas").DataFrame(self._columns(self.labels))

    def to_polars(self) -> Any:
        """A data frame with the columns of the CSV output. Labels become text."""
        texts = {name: [*map(label_text, own)] for name, own in self.labels.items()}
        return extra("frames", "polars", "to_polars").DataFrame(self._columns(texts))

    def _columns(self, labels: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
        return as_columns(self.names, self.time, (self.estimate, self.lo, self.hi), self.status, labels)

    def __repr__(self) -> str:
        return f"Track({len(self.time)} rows of {', '.join(self.names)}; {len(self.conflicts)} conflicts)"


def as_columns(
    names: Sequence[str], time: Floats, values: Any, status: Any, labels: Mapping[str, Sequence[Any]]
) -> dict[str, Any]:
    """A result's columns. `values` is [estimate or lo or hi, row, quantity]."""
    columns: dict[str, Any] = {"time": time}
    for k, name in enumerate(names):
        known = np.fromiter(labels.get(name, ()), object)
        for end, own in zip(("", "_lo", "_hi"), values, strict=True):
            columns[name + end] = known[own[:, k].astype(int)] if len(known) else own[:, k]
    return columns | {"status": status}


class Gatherer:
    """Joins pieces. With a `limit` it halves its rows whenever it has more, so memory stays flat."""

    def __init__(self, limit: float = np.inf) -> None:
        self._limit, self._stride, self._seen, self._held = limit, 1, 0, 0
        self._parts: list[tuple[Any, ...]] = []

    def add(self, piece: Piece, truth: Floats) -> None:
        which = slice(-self._seen % self._stride, None, self._stride)
        self._parts.append(
            tuple(array[which].copy() if self._stride > 1 else array for array in (*piece, truth))
        )
        self._seen, self._held = self._seen + len(piece.stamps), self._held + len(self._parts[-1][0])
        if not len(self._parts[-1][0]) and len(self._parts) > 1:
            self._parts.pop()
        while self._held > self._limit:
            self._parts = [tuple(array[::2] for array in self._joined())]
            self._stride, self._held = 2 * self._stride, len(self._parts[0][0])

    def whole(self) -> tuple[Piece, Floats]:
        *columns, truth = self._joined()
        return Piece(*columns), truth

    def _joined(self) -> list[Any]:
        if len(self._parts) == 1:
            return [*self._parts[0]]
        return [np.concatenate(arrays) for arrays in zip(*self._parts, strict=True)]


class Pile:
    """A `Gatherer` for one wide array. Each row is written once, as fresh memory takes most of the time."""

    def __init__(self) -> None:
        self._rows, self._count = np.zeros((0, 0)), 0

    def add(self, _: Piece, rows: Floats) -> None:
        if self._count:
            self.extend(*rows.shape)[:] = rows
        else:  # which may be all there are
            self._rows, self._count = rows, len(rows)

    def extend(self, count: int, width: int) -> Floats:
        """New rows, to be filled before the next call."""
        start, self._count = self._count, self._count + count
        if self._count > len(self._rows):  # room that is never touched costs nothing
            held, self._rows = self._rows[:start], np.empty((max(2 * self._count, 2**24 // width), width))
            self._rows[:start] = held.reshape(-1, width)
        return self._rows[start : self._count]

    def whole(self) -> tuple[None, Floats]:
        if len(self._rows) > self._count:
            self._rows.resize((self._count, self._rows.shape[1]), refcheck=False)
        return None, self._rows
