"""The parts of the page that are text, as HTML. They can be read with scripts turned off."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from uvar.models.entries import UNBOUNDED, Bounds, Noise, State
from uvar.models.system import System
from uvar.tape.graph import Variable
from uvar.tracking.beliefs import Options
from uvar.tracking.result import Track
from uvar.views import summary
from uvar.views.text import counted

_A_LIST = 100  # findings; the browser lays out only the lists that are in view


def verdict(run: Track) -> str:
    lines = summary.truth_lines(run)
    if run.conflicts:
        mood, headline = "bad", f"{counted(len(run.conflicts), 'conflict')}: the log contradicts the model"
        lines = ["The rows listed below cannot all fit the model, and were dropped.", *lines]
        lines[0] += f" {summary.AFTER_A_CONFLICT}" * (run.kind == "outer")
    elif run.kind != "outer":
        mood, headline = "plain", "No conflicts, and no guarantee"
    elif run.score and run.score.inside < 1:
        mood, headline = "bad", "No conflicts, but the truth leaves the bounds"
        lines.append("So an assumption below does not hold, or the truth is itself wrong.")
    else:
        mood, headline = "good", "No conflicts: the bounds are guaranteed if the assumptions hold"
    if run.log_likelihood is not None:
        lines.append(
            f"The bounds are {run.kind} 99% intervals. The log-likelihood is {run.log_likelihood:.9g}."
        )
    lines += [f"{summary.outlier_count(run)}."] if run.outliers else []
    lines += summary.overlay_lines(run) + summary.remarks(run)
    words = _tag("h2", headline) + "".join(_tag("p", line) for line in lines)
    widths = _table(summary.widths_table(run))
    return f'<section id="verdict" class="{mood}"><div>{words}</div>{widths}</section>'


def method(run: Track, options: Options) -> str:
    parts = [counted(run.steps, "step"), f"{run.engine} engine", "smoothed" if options.smooth else "filtered"]
    parts += [f"seed {options.seed}"] * (run.engine == "particle" and options.seed is not None)
    parts += [f"{name} {size}" for name in ("particles", "cells") if (size := getattr(options, name))]
    return escape(" · ".join(parts))


def assumptions(run: Track, system: System, paths: Sequence[Path]) -> str:
    is_random, users = run.kind != "outer", {"the motion": system.motion, **system.sensors}
    variables = {name: system.tape.variables(part.slots) for name, part in users.items()}
    # A noise that is not shared has a numbered copy for each formula, and one in a function has no name.
    noises = dict.fromkeys(
        (name.partition("#")[0] or "unnamed", _assumed(noise, is_random), ", ".join(used))
        for name, noise in system.noises.items()
        if (used := [user for user, own in variables.items() if Variable("noise", name) in own])
    )
    starts = [
        [name, _assumed(state, is_random) + f", always {_range(state.always)}" * (state.always != UNBOUNDED)]
        for name, state in system.states.items()
    ]
    for plan in (plan for plan in system.maps if plan.always):
        starts.append([", ".join(system.names[k] for k in plan.axes), "always in the map"])
    rules = [[name, _budget(system, name)] for name in system.sensors]
    for name in system.inputs:
        file = system.files[name]
        rules += [[name, f"a row holds for {file.max_age} s"]] * (file.max_age is not None)
        rules += [[name, f"with no value, {column} is {_range(own)}"] for column, own in file.unknown.items()]
    # The model's path was made absolute, which would tell more of the sender's disk than was typed.
    files = [[path.name if str(path) == system.path else str(path)] for path in dict.fromkeys(paths)]
    cards = {
        "Noise": _table([["", "assumed", "in"], *noises]) if noises else "",
        "States": _tag("p", f"One of {len(system.chain.states):,} states.")
        if system.chain
        else _table([[], *starts]),
        "Outliers and gaps": _table([[], *rules]) if rules else "",
        "Files": _table([[], *files]) if files else _tag("p", "The log was given as arrays."),
    }
    found = "".join(f"<div>{_tag('h3', title)}{body}</div>" for title, body in cards.items() if body)
    return f'<div class="cards">{found}</div>{_model(system)}'


def findings(run: Track) -> str:
    found = [(own.time, "conflict", str(own)) for own in run.conflicts]
    found += [(own.time, "outlier", str(own)) for own in run.outliers]
    items = [
        f'<button class="{kind}" data-time="{time!r}"><b>{kind}</b> {escape(text)}</button>'
        for time, kind, text in sorted(found, key=lambda own: own[0])
    ]
    if not items:
        return _tag("p", "There are none.")
    lists = "".join(f"<div>{''.join(items[k : k + _A_LIST])}</div>" for k in range(0, len(items), _A_LIST))
    return f'<p class="note">Click one to see its step on the map.</p><div id="findings">{lists}</div>'


def _model(system: System) -> str:
    if not system.path:
        return _tag("p", "The model was written in Python, so its formulas are not shown.")
    changes = "".join(
        _tag("p", f"Overridden: {key} = {_value(value)}") for key, value in system.overrides.items()
    )
    return f"{changes}<details>{_tag('summary', 'The model file')}{_tag('pre', system.text)}</details>"


def _value(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_value(own)}" for key, own in value.items()) + "}"
    return f"[{', '.join(map(_value, value))}]" if isinstance(value, list | tuple) else str(value)


def _assumed(own: Noise | State, is_random: bool) -> str:
    """What this run's engine used: a sigma or the bounds."""
    if is_random and own.sigma is not None:
        over = f" over {own.over:g} s" if isinstance(own, Noise) and isinstance(own.over, float) else ""
        return f"mean {own.mean:.15g}, sigma {own.sigma:.15g}{over}"
    if is_random and isinstance(own, Noise) and own.law:
        family = own.law.family
        return f"a {family if isinstance(family, str) else getattr(family, 'name', 'listed')} draw"
    if isinstance(own, State) and (own.within == UNBOUNDED or own.slot is not None):
        return "from a distribution" if own.slot is not None else "any heading" if own.angle else "unbounded"
    return "uniform " * is_random + _range(own.within)


def _range(bounds: Bounds) -> str:
    """At 15 digits a decimal reads as it was typed, though it was widened."""
    return "within [{:.15g}, {:.15g}]".format(*bounds) if any(map(math.isfinite, bounds)) else "unbounded"


def _budget(system: System, sensor: str) -> str:
    if not (own := system.outliers.get(sensor)) or not own.at_most:
        return "no row is wrong"
    return f"at most {own.at_most:,} of {f'any {own.of:,}' if own.of else 'all'} rows may be wrong"


def _table(rows: Iterable[Sequence[str]]) -> str:
    """The first row is the header."""
    lines = ("".join(_tag("td" if k else "th", cell) for cell in row) for k, row in enumerate(rows))
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines if line)}</table>"


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"
