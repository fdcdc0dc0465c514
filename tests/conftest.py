import os
from pathlib import Path

import pytest

# Workers that each spin a thread on every core make some tests ten times as slow.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def cells(request, monkeypatch):
    """A test whose `engine` is "cells" gets what `sets` uses on nonlinear models, even for a linear one."""
    if "engine" in request.fixturenames and request.getfixturevalue("engine") == "cells":
        from uvar.tracking import tracker
        from uvar.tracking.cells.engine import CellEngine

        monkeypatch.setitem(tracker.ENGINES, "cells", CellEngine)


@pytest.fixture(scope="session")
def shared():
    """The folder of real logs, which belong to other people and so are not in the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "logs").is_dir():
        pytest.skip("the real logs are not at ../shared")
    return folder
