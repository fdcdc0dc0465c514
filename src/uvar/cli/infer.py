"""The verb `infer`."""

from pathlib import Path

from click import argument, command, option

import uvar
from uvar.cli.options import overrides, with_plot, with_settings


@command(short_help="Query a Bayesian network, or a model with no motion.")
@argument("model", type=Path, help="A model file with no motion, or a network file such as a .bif.")
@argument("data", type=Path, required=False, help="A CSV file, a folder of them, or an .evid file.")
@option(
    "--given",
    multiple=True,
    metavar="NAME=VALUE",
    help="A value or [lo,hi] of a state or output; with no DATA, a column. "
    "For a network's node: a state, several (a,b) or their likelihoods (a:0.8,b:0.2).",
)
@option(
    "--engine",
    metavar="E",
    help="sets, or probable: the default for a network, or for noise with only sigmas.",
)
@with_settings
@option("--json", is_flag=True, help="Print JSON, not a table.")
@with_plot
def infer(
    model: Path,
    data: Path | None,
    given: tuple[str, ...],
    engine: str | None,
    settings: tuple[str, ...],
    json: bool,
    plot: Path | None,
) -> None:
    """Answer questions about a Bayesian network, or a model that has no motion."""
    from uvar.cli.terminal import infer_and_report
    from uvar.files.model_file import read_given
    from uvar.files.networks.names import is_network_file

    if is_network_file(model):
        from uvar.cli.networks import infer_network

        infer_network(model, data, given, engine or "probable", settings, json, plot)
    infer_and_report(
        lambda: uvar.infer(
            uvar.load(model, set=overrides(settings)), data, engine, given=read_given(given)
        ).report(),
        json,
        plot,
    )
