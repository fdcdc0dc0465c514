"""The verb `calibrate`."""

import sys
from pathlib import Path

from click import argument, command, option

import uvar
from uvar.cli.options import overrides, with_settings


@command(short_help="Fit a model's constants and noises to a log.")
@argument("model", type=Path, metavar="MODEL.toml", help="The model file.")
@argument("log", type=Path, help="As for track.")
@option("-o", "--output", type=Path, required=True, metavar="FITTED.toml", help="Where to write the model.")
@option("--truth", type=Path, metavar="FILE", help="True values. Without them, bounds are only ever widened.")
@option(
    "--fit",
    multiple=True,
    metavar="A,B",
    help='The constants to fit, or "" for none. Default: those that the log contradicts.',
)
@with_settings
def calibrate(
    model: Path, log: Path, output: Path, truth: Path | None, fit: tuple[str, ...], settings: tuple[str, ...]
) -> None:
    """Fit a model's constants, noise bounds and sigmas to a log, and validate them."""
    from uvar.cli.terminal import CONFLICT, messages

    names = " ".join(fit).replace(",", " ").split() if fit else None
    with messages() as console:
        system = uvar.load(model, set=overrides(settings))
        result = uvar.calibrate(system, log, truth, fit=names, output=output)
    console.print(f"{result.summary}\nWrote {output}.")
    sys.exit(CONFLICT if result.whole and result.whole.conflicts else 0)
