"""Options that verbs in several files share."""

from typing import Annotated

from typer import Option

Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key of the model.")
]
