"""Write a model file back with new values. Its comments and layout stay."""

import filecmp
import os
import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit
from tomlkit.items import InlineTable, Table

from uvar.files.model_spelling import as_typed, as_written, in_lower_case
from uvar.files.output import replacing
from uvar.files.sources import file_names, in_any_case
from uvar.models.system import System


def rewritten(system: System, settings: Mapping[str, Any]) -> bytes:
    """Its file with these settings. Line ends stay too, and so do comments that are not UTF-8."""
    text = system.text
    saved = Path(system.path or "").read_bytes() if not text.isascii() else b""
    if "\N{REPLACEMENT CHARACTER}" in saved.decode(errors="replace") and b"\0" not in saved:
        text = as_typed(saved.decode("utf-8-sig", "surrogateescape"))
    made = _edited(text, settings).as_string()
    return (re.sub("\r?\n", "\r\n", made) if "\r\n" in text else made).encode(errors="surrogateescape")


def _edited(text: str, settings: Mapping[str, Any]) -> tomlkit.TOMLDocument:
    """The settings are as for `load`, which must have accepted them."""
    document = tomlkit.parse(text)
    for key, value in settings.items():
        table: Any = document
        *parents, last = as_written(document, key.split("."))
        while parents and parents[0] in table:
            owner, name = table, parents.pop(0)
            table = owner[name]
        for parent in reversed(parents):
            last, value = parent, {last: value}
        is_padded = isinstance(table, InlineTable) and table.as_string().endswith(" }")
        _put(table, last, _item(value, table is document))
        if is_padded and not (cells := table.as_string()).endswith(" }"):  # a new key took the last space
            owner[name] = tomlkit.value(cells[:-1] + " }")
    return document


def _put(table: Any, key: str, item: Any) -> None:
    if isinstance(item, list) and isinstance(old := table.get(key), list) and len(old) == len(item):
        for k, element in enumerate(item):  # an array may hold comments
            old[k] = element
        return
    # The comments that end a table belong to the next one, so a new key goes above them.
    body, tail = table.value.body if isinstance(table, Table) else [], list[Any]()
    while body and body[-1][0] is None:
        tail.append(body.pop())
    table[key] = item
    body += reversed(tail)


def entries(system: System) -> Any:
    """What its file and its overrides say."""
    return in_lower_case(_edited(system.text, system.overrides).unwrap())


def _item(value: Any, is_section: bool = False) -> Any:
    if isinstance(value, Mapping):
        table = tomlkit.table() if is_section else tomlkit.inline_table()
        table.update({key: _item(item) for key, item in value.items()})
        return table
    if isinstance(value, list | tuple | np.ndarray):
        return [*map(_item, value)]
    if isinstance(value, Decimal):  # with every digit
        return tomlkit.value(str(value)) if value.is_finite() else float(value)
    return value.item() if isinstance(value, np.generic) else value


def bring_along(system: System, target: Path) -> tuple[dict[str, str], list[str]]:
    """Let a model file in another folder find this one's maps, and the tables that lie beside it.

    A copy of a table keeps a log's own first, which a path would not. Returns settings, and what was done.
    """
    home, settings, notes = Path(system.path or "").parent, {}, []
    if home.samefile(target.parent):
        return {}, []
    for name, keys in entries(system).get("maps", {}).items():
        if "path" in keys and not os.path.isabs(keys["path"]):
            settings[f"maps.{name}.path"] = os.path.relpath(
                (home / keys["path"]).resolve(), target.parent.resolve()
            )
    for name in system.tables:
        options = file_names(name, system.files[name])
        source, there = (
            next(filter(None, (in_any_case(f / own) for own in options)), None) for f in (home, target.parent)
        )
        if source is None or (there and filecmp.cmp(source, there, shallow=False)):
            continue
        if there or source.parent != home:
            settings[f"files.{name}.path"] = str(source.resolve())
            notes.append(f"The table {name} is now always read from {source}.")
        else:
            with replacing(target.parent / source.name) as file:
                file.write(source.read_bytes())
            notes.append(f"Copied {source.name} beside the fitted model.")
    return settings, notes
