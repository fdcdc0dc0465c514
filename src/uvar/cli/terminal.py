"""What a verb shows on the terminal, and how it exits."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
from rich.console import Console
from rich.progress import Progress

import uvar
from uvar.errors import InputError

if TYPE_CHECKING:
    from uvar.tracking.result import Track
    from uvar.views.report import ProbableReport, Report

BAD_INPUT, CONFLICT = 2, 3


def run_and_report(verb: Callable[[Callable[[float], None]], "Track"], written: Sequence[Path]) -> None:
    with messages() as console:
        # Rows on the terminal would tear the bar.
        hidden = not console.is_terminal or (not written and sys.stdout.isatty())
        bar = Progress(console=console, transient=True, disable=hidden, redirect_stdout=False)
        task = bar.add_task("Tracking", total=1)
        try:
            bar.start()
            run = verb(lambda share: bar.update(task, completed=share))
        finally:
            bar.live.stop()
    console.print(uvar.summary(run))
    if written:
        console.print(f"Wrote {' and '.join(map(str, written))}.")
    sys.exit(CONFLICT if run.conflicts else 0)


def infer_and_report(verb: Callable[[], "Report | ProbableReport"], as_json: bool, plot: Path | None) -> None:
    with messages() as console:
        check_picture(plot)
        report = verb()
        click.echo(report.json() if as_json else report)
        if as_json:
            console.print(report.notes())
        if plot:
            uvar.plot(report, plot)
            console.print(f"Wrote {plot}.")
    sys.exit(CONFLICT if report.conflicts else 0)


def check_picture(path: Path | None) -> None:
    """A bad name should not cost a whole run."""
    if path:
        from uvar.views.plots import image_format

        image_format(path)


@contextlib.contextmanager
def messages() -> Iterator[Console]:
    """As `refusals`, and it tells of a wait for the compiler."""
    from uvar.compiled import on_compiling

    note = "First run: compiling, for about half a minute. Later runs skip this."
    with refusals() as console, on_compiling(lambda: console.print(note)):
        yield console


@contextlib.contextmanager
def refusals() -> Iterator[Console]:
    """Standard error, which tells of bad input in one line."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    try:
        yield console
    except BrokenPipeError:
        raise  # Click ends quietly
    except (InputError, OSError) as error:
        console.print(f"uvar: {error}")
        sys.exit(BAD_INPUT)
