"""What a verb shows on standard error, and how it exits."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import Progress

from uvar.compiled import on_compiling
from uvar.errors import InputError
from uvar.tracking.result import Track
from uvar.views.summary import summary

BAD_INPUT, CONFLICT = 2, 3


def run_and_report(verb: Callable[[Callable[[float], None]], Track], written: Sequence[Path]) -> None:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    # Rows on the terminal would tear the bar.
    hidden = not console.is_terminal or (not written and sys.stdout.isatty())
    bar = Progress(console=console, transient=True, disable=hidden, redirect_stdout=False)
    task = bar.add_task("Tracking", total=1)
    try:
        with on_compiling(
            lambda: console.print("First run: compiling, for about half a minute. Later runs skip this.")
        ):
            try:
                bar.start()
                run = verb(lambda share: bar.update(task, completed=share))
            finally:
                bar.live.stop()
    except BrokenPipeError:
        raise  # Typer ends quietly
    except (InputError, OSError) as error:
        console.print(f"uvar: {error}")
        raise typer.Exit(BAD_INPUT) from None
    console.print(summary(run))
    if written:
        console.print(f"Wrote {' and '.join(map(str, written))}.")
    raise typer.Exit(CONFLICT if run.conflicts else 0)
