"""Read a map from a GeoJSON file."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from uvar.errors import InputError
from uvar.tape.formulas import decimal

if TYPE_CHECKING:
    from uvar.sets.polygon import Polygon

MAX_BYTES = 100_000_000


def is_map_file(path: str | os.PathLike[str]) -> bool:
    return str(path).lower().endswith((".geojson", ".json"))


def read(path: str | os.PathLike[str]) -> "Polygon":
    from uvar.sets.polygon import Polygon

    try:
        with Path(path).open("rb") as file:
            if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise InputError(f"a map may be at most {MAX_BYTES:,} bytes; simplify it, or cut out a part")
        return Polygon(json.loads(content, parse_float=decimal))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}; save the map again as GeoJSON") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text; save the map as GeoJSON in UTF-8") from None
    except RecursionError:
        raise InputError(f"{path}: the brackets are nested too deeply") from None
    except ValueError as error:
        raise (error if isinstance(error, ImportError) else InputError(f"{path}: {error}")) from None
