"""What `calibrate` returns."""

from dataclasses import dataclass, field
from typing import NamedTuple

from uvar.models.entries import Noise, Outliers
from uvar.models.system import System

FITTED_SHARE = 2 / 3  # of a log. The rest is held out
HELD, HONEST = 0.999, 0.95  # the shares of steps that must hold the truth, under bounds and under the EKF


class Check(NamedTuple):
    """What tracking showed on a part of the log. The shares are of the steps that the truth covers."""

    start: float
    end: float
    steps: int
    conflicts: int
    inside: float | None = None
    widths: dict[str, float] | None = None  # the medians
    ekf_inside: float | None = None

    @property
    def holds(self) -> bool:
        return (self.inside or 0) >= HELD and not self.conflicts


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """A fitted model. The dicts hold only what was fitted."""

    system: System
    held_out: Check  # of a fit to the log before it
    constants: dict[str, float] = field(default_factory=dict)
    noises: dict[str, Noise] = field(default_factory=dict)
    outliers: dict[str, Outliers] = field(default_factory=dict)
    wild: dict[str, list[int]] = field(default_factory=dict)  # each sensor's lines
    scaling: float | None = None  # without truth: of the bounds, the least that the log does not contradict
    whole: Check | None = None  # of the fitted model on the whole log, if the first fit did not hold
    notes: list[str] = field(default_factory=list)
    summary: str = ""  # all of this in plain words

    def __repr__(self) -> str:
        return self.summary


def listed(lines: list[int]) -> str:
    more = f" and {len(lines) - 10:,} more" * (len(lines) > 10)
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:10]))}{more}"
