"""A track in a few lines of text."""

import math

import numpy as np

from uvar.tracking.result import Track
from uvar.views.text import counted, listed, percent

MAX_LISTED = 10
AFTER_A_CONFLICT = "The bounds just before a conflict are suspect. Later ones hold if no other row is wrong."


def summary(run: Track) -> str:
    lines = [f"Tracked {run.steps:,} steps with the {run.engine} engine.", *truth_lines(run)]
    indent = max(map(len, run.names))
    for row in widths_table(run):
        lines.append(f"  {row[0]:{indent}}{''.join(cell.rjust(14) for cell in row[1:])}".rstrip())
    lines += remarks(run)
    if run.outliers:
        lines += [f"{outlier_count(run)}:", *listed(run.outliers, MAX_LISTED)]
    lines += overlay_lines(run)
    whose = f"The {run.engine} engine's" if run.overlay else "The"
    if run.log_likelihood is not None:
        lines.append(f"{whose} log-likelihood is {run.log_likelihood:.9g}.")
        lines.append(f"{whose} bounds are {run.kind} 99% intervals, and no guarantee.")
        if run.engine in ("kalman", "ekf", "ukf") and any(plan.always for plan in run.maps):
            lines.append("It keeps only to the map's bounding box; the particle engine keeps to the map.")
    elif not run.conflicts:
        lines.append(f"No conflicts. {whose} bounds are guaranteed wherever the model's bounds hold.")
    if not run.conflicts:
        return "\n".join(lines)
    lines.append(
        f"{counted(len(run.conflicts), 'conflict')}. These rows cannot all fit the model, and were dropped:"
    )
    return "\n".join(lines + listed(run.conflicts, MAX_LISTED) + [AFTER_A_CONFLICT] * (run.kind == "outer"))


def outlier_count(run: Track) -> str:
    verdict = "proved wrong" if run.outliers[0].proved else "rejected as unlikely"
    return f"{counted(len(run.outliers), 'outlier')}, {verdict}"


def truth_lines(run: Track) -> list[str]:
    if run.score and run.score.steps:
        share, steps = percent(run.score.inside), run.score.steps
        return [f"The truth is inside the bounds at {share} of the {steps:,} steps that it covers."]
    return ["The truth covers none of the steps; check its times."] if run.score else []


def widths_table(run: Track) -> list[list[str]]:
    """With a header, unless it is empty."""
    table = [["", "median width", *(["rms error", "max error"] if run.score else [])]]
    for name, width in zip(run.names, np.median(run.hi - run.lo, axis=0), strict=True):
        if name in run.labels:  # whose order means nothing
            continue
        errors = (
            [e.get(name, math.nan) for e in (run.score.rms_error, run.score.max_error)] if run.score else []
        )
        table.append([name, *("" if math.isnan(number) else f"{number:.3g}" for number in (width, *errors))])
    return table if table[1:] else []


def remarks(run: Track) -> list[str]:
    lines = []
    for name, labels in run.labels.items():
        last = labels[int(run.estimate[-1, run.names.index(name)])]
        lines.append(f"At time {run.time[-1]}, {name} is most probably {last}.")
    return lines + [f"Not used: {message}." for message in run.skipped]


def overlay_lines(run: Track) -> list[str]:
    if not (other := run.overlay):
        return []
    widths = ", ".join(f"{width:.3g}" for width in np.median(other.hi - other.lo, axis=0))
    score = other.score
    held = f", and hold the truth at {percent(score.inside)} of the steps" if score and score.steps else ""
    bounds = "guaranteed bounds" if other.kind == "outer" else "99% intervals"
    met = f" It met {counted(len(other.conflicts), 'conflict')}." if other.conflicts else ""
    return [f"The {other.engine} engine's {bounds} have median widths {widths}{held}.{met}"]
