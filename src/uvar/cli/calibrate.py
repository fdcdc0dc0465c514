"""The verb `calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from uvar.cli.options import Settings, overrides


def calibrate(
    model: Annotated[Path, Argument(metavar="MODEL.toml", help="The model file.")],
    log: Annotated[Path, Argument(metavar="LOG", help="As for track.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FITTED.toml", help="Where to write the model.")
    ],
    truth: Annotated[
        Path | None, Option(metavar="FILE", help="True values. Without them, bounds are only ever widened.")
    ] = None,
    fit: Annotated[
        list[str] | None,
        Option(
            metavar="A,B",
            help='The constants to fit, or "" for none. Default: those that the log contradicts.',
        ),
    ] = None,
    settings: Settings = None,
) -> None:
    """Fit a model's constants, noise bounds and sigmas to a log, and validate them."""
    import uvar
    from uvar.cli.terminal import CONFLICT, messages

    names = " ".join(fit).replace(",", " ").split() if fit else None
    with messages() as console:
        system = uvar.load(model, set=overrides(settings))
        result = uvar.calibrate(system, log, truth, fit=names, output=output)
    console.print(f"{result.summary}\nWrote {output}.")
    raise Exit(CONFLICT if result.whole and result.whole.conflicts else 0)
