"""The verbs `track` and `demo`."""

import os
import sys
from pathlib import Path
from typing import Any

from click import IntRange, argument, command, option

import uvar
from uvar.cli.options import overrides, with_plot, with_settings


@command(short_help="Track a simulated robot, and draw it.")
@option(
    "--plot",
    type=Path,
    default="uvar-demo.png",
    show_default=True,
    metavar="FILE",
    help="Where to write the picture.",
)
@option("--seed", type=IntRange(0), default=0, metavar="N", help="Picks the simulated errors.")
def demo(plot: Path, seed: int) -> None:
    """Simulate a robot that starts lost, track it with sets and with an EKF, and draw both."""
    from uvar.cli.terminal import run_and_report

    run_and_report(lambda progress: uvar.demo(plot, seed, progress), [plot])


@command()
@argument("model", type=Path, metavar="MODEL.toml", help="The model file.")
@argument(
    "logs",
    type=Path,
    nargs=-1,
    required=True,
    metavar="LOG...",
    help="A folder of CSV or Parquet files, one file, or a ROS bag.",
)
@option(
    "-o",
    "--output",
    "target",
    metavar="OUT.csv",
    help="Or .tum or .parquet; for many logs, a folder. Default: standard output.",
)
@option(
    "--engine", metavar="E", help="sets, box, zonotope, ellipsoid; kalman, ekf, ukf, particle, histogram."
)
@option("--smooth", is_flag=True, help="Use later readings too.")
@option("--ahead", type=float, metavar="SECONDS", help="Predict this far past the log.")
@option("--every", type=float, metavar="SECONDS", help="Thin the output. Conflicts stay.")
@option("--truth", type=Path, metavar="FILE", help="True values to score the bounds against, or their topic.")
@option("--pose", metavar="x=NAME,...", help="Which states are x, y, z and yaw, for TUM and --truth.")
@with_plot
@option("--report", type=Path, metavar="FILE.html", help="Write a page that shows the whole run.")
@option("--overlay", metavar="E", help="A second engine, to compare with.")
@with_settings
@option("--seed", type=IntRange(0), default=0, metavar="N", help="For the particle engine.")
@option("--particles", type=int, metavar="N", help="How many the particle engine uses.")
@option("--cells", type=int, metavar="N", help="The histogram's cells on each axis.")
@option(
    "--workers", type=IntRange(1), metavar="N", help="Local processes for many logs. Default: one a core."
)
@option("--cluster", metavar="ADDRESS", help="A Dask scheduler, whose workers share these files.")
@option("--format", "ending", metavar="ENDING", help="Of the outputs of many logs. Default: csv.")
def track(
    model: Path,
    logs: tuple[Path, ...],
    target: str | None,
    pose: str | None,
    settings: tuple[str, ...],
    workers: int | None,
    cluster: str | None,
    ending: str | None,
    **options: Any,
) -> None:
    """Estimate the state at each time stamp of a log.

    With many logs, each one's files are named after it: give --plot and --report an ending, such as png, and
    --truth the name of a file in each log's folder. A rerun skips the logs that are done.
    """
    if pose:
        options["pose"] = dict(own.partition("=")[::2] for own in pose.replace(",", " ").split())
    output = None if target is None else Path(target)
    is_folder = output and (os.path.isdir(output) or str(target).endswith(("/", os.sep)))
    if logs[1:] or workers or ending or cluster is not None or is_folder:
        from uvar.cli.fleet import track_fleet

        track_fleet(
            model, logs, output, cluster, settings, workers=workers, format=ending or "csv", **options
        )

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
        [path for path in (output, options["plot"], options["report"]) if path],
    )
