"""Put the page together: its text, its data, its scripts and Plotly's."""

import base64
import hashlib
import importlib.metadata
import json
import os
import string
import zlib
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from uvar.errors import InputError
from uvar.tracking.beliefs import Options
from uvar.tracking.result import Track
from uvar.views.page import words
from uvar.views.page.charts import charts
from uvar.views.page.recorder import Recorder

_SCRIPTS = "common.js", "map.js", "series.js", "main.js"


def check_name(path: str | os.PathLike[str]) -> None:
    """A browser goes by the ending, and a slip could cost a file of another kind."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report's name must end in .html")


def render(run: Track, recorder: Recorder, log: Any, paths: Sequence[Path], options: Options) -> bytes:
    """`paths` are all the files that the run read."""
    from plotly.offline import get_plotlyjs

    recorder.finish()
    scripts = [get_plotlyjs(), "\n".join(map(_own, _SCRIPTS))]
    digests = (_base64(hashlib.sha256(script.encode()).digest()) for script in scripts)
    title = os.path.basename(os.path.abspath(log)) if isinstance(log, str | os.PathLike) else "Track"
    # One pass, so that nothing in a user's text is taken for a placeholder.
    page = string.Template(_own("page.html")).substitute(
        hashes=" ".join(f"'sha256-{digest}'" for digest in digests),
        title=escape(title),
        style=_own("page.css"),
        method=words.method(run, options),
        version=importlib.metadata.version("uvar"),
        verdict=words.verdict(run),
        assumptions=words.assumptions(run, recorder.system, paths),
        findings=words.findings(run),
        data=_packed(charts(run, recorder)),
        scripts="\n".join(f"<script>{script}</script>" for script in scripts),
    )
    return page.encode(errors="replace")  # a file's name need not be Unicode


def _packed(data: Any) -> str:
    """JSON, whose arrays are places in one block of bytes: doubles, but for those that are bytes already."""
    block = bytearray()

    def place(array: Any) -> Any:
        if array.ndim > 1:
            return [*array]
        is_bytes, start = array.dtype == np.uint8, len(block)
        block.extend((array if is_bytes else array.astype("<f8")).tobytes())
        block.extend(bytes(-len(block) % 8))
        return {"start": start, "length": len(array), "isBytes": is_bytes}

    layout = json.dumps(data, default=place, allow_nan=False).replace("<", "\\u003c")
    return (
        f'<script type="application/json" id="layout">{layout}</script>\n'
        f'<script type="text/plain" id="block">{_base64(zlib.compress(block, 1))}</script>'
    )


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _own(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
