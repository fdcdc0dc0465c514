"""Options that several verbs share."""

from pathlib import Path
from typing import Any

from click import option

with_settings = option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Override a key of the model."
)
with_plot = option("--plot", type=Path, metavar="FILE", help="Write a picture: .png, .svg or .pdf.")


def overrides(settings: tuple[str, ...]) -> dict[str, Any]:
    if not settings:  # a fleet then imports nothing heavy
        return {}
    from uvar.files.model_file import read_setting

    return dict(map(read_setting, settings))
