"""The rows of a log's files, as streams in order of time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.tracking.stamps import Stamps


class Rows(NamedTuple):
    """Rows of one file. `values` is [row, column, lo or hi], with NaN for an empty cell."""

    stamps: Stamps
    lines: Ints
    values: Floats

    def take(self, which: slice | Ints) -> "Rows":
        return Rows(self.stamps[which], self.lines[which], self.values[which])

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        return parts[0] if len(parts) == 1 else Rows(*map(np.concatenate, zip(*parts, strict=True)))


class Stream(NamedTuple):
    """One file's rows in order of time. `columns` are the model's names for its values."""

    name: str
    label: str  # names the file and how it counts, as in "log/gnss.csv, line"
    columns: list[str]
    chunks: Iterator[Rows]
    is_timed: bool = True  # or else a row's number is its time


@dataclass
class Skipped:
    """Rows that could not be used, counted by file and reason, with the first line of each kind."""

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    first: dict[tuple[str, str], int] = field(default_factory=dict)

    def note(self, label: str, reason: str, lines: Sequence[int] | Ints) -> None:
        if len(lines):
            self.counts[label, reason] += len(lines)
            self.first.setdefault((label, reason), int(np.min(lines)))

    def messages(self) -> list[str]:
        return [
            f"{label} {self.first[label, reason]}{f' and {count - 1:,} more' * (count > 1)} {reason}"
            for (label, reason), count in self.counts.items()
        ]


def no_rows(stream: Stream) -> Rows:
    return Rows(np.zeros(0, complex), np.zeros(0, np.int64), np.zeros((0, len(stream.columns), 2)))


def in_step(streams: Sequence[Stream]) -> Iterator[list[Rows]]:
    """The streams' rows over successive spans of time, so that memory stays flat."""
    sources = [(rows for rows in stream.chunks if len(rows.stamps)) for stream in streams]
    buffers, coming, horizon = [*map(no_rows, streams)], [next(own, None) for own in sources], None
    while any(coming):
        for k, (held, more) in enumerate(zip(buffers, coming, strict=True)):
            if more and (not len(held.stamps) or more.stamps[0] == horizon):
                buffers[k], coming[k] = (
                    Rows.join([held, more]) if len(held.stamps) else more,
                    next(sources[k], None),
                )
        horizon = np.min([np.inf, *(more.stamps[0] for more in coming if more)])
        ends = [np.searchsorted(rows.stamps, horizon) for rows in buffers]
        if any(ends):
            yield [rows.take(slice(end)) for rows, end in zip(buffers, ends, strict=True)]
            buffers = [rows.take(slice(end, None)) for rows, end in zip(buffers, ends, strict=True)]
