"""The `uvar` command. Each verb imports the library only once it runs, so that `--help` is quick."""

import click

from uvar.cli.calibrate import calibrate
from uvar.cli.infer import infer
from uvar.cli.track import demo, track


@click.group(
    commands=[demo, track, infer, calibrate],
    epilog="Exit codes: 0 done, 2 bad input, 3 the readings contradict the model (the output is whole).",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="uvar")
def app() -> None:
    """State estimation with guaranteed bounds."""
