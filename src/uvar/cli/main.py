"""The `uvar` command. It imports the library only once a verb runs, so that `--help` is quick."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from uvar.cli.calibrate import calibrate
from uvar.cli.options import Settings, overrides

app = typer.Typer(
    help="State estimation with guaranteed bounds.",
    epilog="Exit codes: 0 done, 2 bad input, 3 the readings contradict the model (the output is whole).",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Picture = Annotated[Path | None, Option(metavar="FILE", help="Write a picture: .png, .svg or .pdf.")]


@app.command()
def demo(
    plot: Annotated[Path, Option(metavar="FILE", help="Where to write the picture.")] = Path("uvar-demo.png"),
    seed: Annotated[int, Option(min=0, help="Picks the simulated errors.")] = 0,
) -> None:
    """Simulate a robot that starts lost, track it with sets and with an EKF, and draw both."""
    import uvar
    from uvar.cli.terminal import run_and_report

    run_and_report(lambda progress: uvar.demo(plot, seed, progress), [plot])


@app.command()
def track(
    model: Annotated[Path, Argument(metavar="MODEL.toml", help="The model file.")],
    logs: Annotated[
        list[Path],
        Argument(metavar="LOG...", help="A folder of CSV or Parquet files, one file, or a ROS bag."),
    ],
    target: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="OUT.csv",
            help="Or .tum or .parquet; for many logs, a folder. Default: standard output.",
        ),
    ] = None,
    engine: Annotated[
        str | None,
        Option(metavar="E", help="sets, box, zonotope, ellipsoid; kalman, ekf, ukf, particle, histogram."),
    ] = None,
    smooth: Annotated[bool, Option("--smooth", help="Use later readings too.")] = False,
    ahead: Annotated[float | None, Option(metavar="SECONDS", help="Predict this far past the log.")] = None,
    every: Annotated[float | None, Option(metavar="SECONDS", help="Thin the output. Conflicts stay.")] = None,
    truth: Annotated[
        Path | None, Option(metavar="FILE", help="True values to score the bounds against, or their topic.")
    ] = None,
    pose: Annotated[
        str | None,
        Option(metavar="x=NAME,...", help="Which states are x, y, z and yaw, for TUM and --truth."),
    ] = None,
    plot: Picture = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page that shows the whole run.")
    ] = None,
    overlay: Annotated[str | None, Option(metavar="E", help="A second engine, to compare with.")] = None,
    settings: Settings = None,
    seed: Annotated[int, Option(min=0, help="For the particle engine.")] = 0,
    particles: Annotated[int | None, Option(metavar="N", help="How many the particle engine uses.")] = None,
    cells: Annotated[int | None, Option(metavar="N", help="The histogram's cells on each axis.")] = None,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Local processes for many logs. Default: one a core.")
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers share these files.")
    ] = None,
    ending: Annotated[
        str | None, Option("--format", metavar="ENDING", help="Of the outputs of many logs. Default: csv.")
    ] = None,
) -> None:
    """Estimate the state at each time stamp of a log.

    With many logs, each one's files are named after it: give --plot and --report an ending, such as png, and
    --truth the name of a file in each log's folder. A rerun skips the logs that are done.
    """
    options: dict[str, Any] = {"engine": engine, "smooth": smooth, "ahead": ahead, "every": every}
    options |= {"seed": seed, "particles": particles, "cells": cells}
    options |= {"truth": truth, "plot": plot, "report": report, "overlay": overlay}
    if pose:
        options["pose"] = dict(own.partition("=")[::2] for own in pose.replace(",", " ").split())
    output = None if target is None else Path(target)
    is_folder = output and (os.path.isdir(output) or str(target).endswith(("/", os.sep)))
    if logs[1:] or workers or ending or cluster is not None or is_folder:
        from uvar.cli.fleet import track_fleet

        track_fleet(
            model, logs, output, cluster, settings, workers=workers, format=ending or "csv", **options
        )

    import uvar
    from uvar.cli.terminal import run_and_report

    output = None if output == Path("-") else output
    run_and_report(
        lambda progress: uvar.track(
            uvar.load(model, set=overrides(settings)),
            logs[0],
            output=output or sys.stdout.buffer,
            overview=True,
            progress=progress,
            **options,
        ),
        [path for path in (output, plot, report) if path],
    )


@app.command()
def infer(
    model: Annotated[
        Path, Argument(metavar="MODEL", help="A model file with no motion, or a network file such as a .bif.")
    ],
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="A CSV file, a folder of them, or an .evid file.")
    ] = None,
    given: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUE",
            help="A value or [lo,hi] of a state or output; with no DATA, a column. "
            "For a network's node: a state, several (a,b) or their likelihoods (a:0.8,b:0.2).",
        ),
    ] = None,
    engine: Annotated[
        str | None,
        Option(
            metavar="E", help="sets, or probable: the default for a network, or for noise with only sigmas."
        ),
    ] = None,
    settings: Settings = None,
    json: Annotated[bool, Option("--json", help="Print JSON, not a table.")] = False,
    plot: Picture = None,
) -> None:
    """Answer questions about a Bayesian network, or a model that has no motion."""
    import uvar
    from uvar.cli.terminal import infer_and_report
    from uvar.files.model_file import read_given
    from uvar.files.networks.names import is_network_file

    if is_network_file(model):
        from uvar.cli.networks import infer_network

        infer_network(model, data, given or [], engine or "probable", settings or [], json, plot)
    infer_and_report(
        lambda: uvar.infer(
            uvar.load(model, set=overrides(settings)),
            data,
            engine,
            given=read_given(given or []),
        ).report(),
        json,
        plot,
    )


app.command()(calibrate)
