"""Options that verbs in several files share."""

from typing import Annotated, Any

from typer import Option

Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key of the model.")
]


def overrides(settings: list[str] | None) -> dict[str, Any]:
    if not settings:  # a fleet then imports nothing heavy
        return {}
    from uvar.files.model_file import read_setting

    return dict(map(read_setting, settings))
