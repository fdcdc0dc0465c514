"""Read a map from a GeoJSON file."""

import json
import os
from typing import TYPE_CHECKING

from uvar.errors import InputError
from uvar.files.decoding import whole
from uvar.tape.formulas import decimal

if TYPE_CHECKING:
    from uvar.sets.polygon import Polygon

MAX_BYTES = 100_000_000


def is_map_file(path: str | os.PathLike[str]) -> bool:
    return str(path).lower().endswith((".geojson", ".json"))


def read(path: str | os.PathLike[str]) -> "Polygon":
    from uvar.sets.polygon import Polygon

    text = whole(path, MAX_BYTES)
    try:
        return Polygon(json.loads(text, parse_float=decimal))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}; save the map again as GeoJSON") from None
    except RecursionError:
        raise InputError(f"{path}: the brackets are nested too deeply") from None
    except ValueError as error:
        raise (error if isinstance(error, ImportError) else InputError(f"{path}: {error}")) from None
