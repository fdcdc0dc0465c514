from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of real logs, which belong to other people and so are not in the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "logs").is_dir():
        pytest.skip("the real logs are not at ../shared")
    return folder
