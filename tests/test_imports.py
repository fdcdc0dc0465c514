import ast
import subprocess
import sys
from pathlib import Path

import pytest

import uvar

LAYERS = """errors stopping cache linking compiled interval tape solvers sets distributions models inference
    tracking calibration files views api __init__ cli __main__""".split()


def upward(source, own):
    """The layers after `own` that some source imports. The package's public names are in `__init__`."""
    modules = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import hides its layer"
            modules += [f"{node.module}.{alias.name}" for alias in node.names]
    found = {f"{module}.".split(".")[1] for module in modules if module.partition(".")[0] == "uvar"}
    return {name if name in LAYERS else "__init__" for name in found} - {*LAYERS[: LAYERS.index(own) + 1]}


def test_imports_run_one_way():
    root = Path(uvar.__file__).parent
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        assert not upward(path.read_text(encoding="utf-8"), own), path


@pytest.mark.parametrize(
    ("source", "layer"),
    [
        ("import os, uvar.views.text as text", "views"),
        ("def late():\n    from uvar.views.text import counted", "views"),
        ("from uvar import errors, views", "views"),
        ("from uvar import track", "__init__"),
        ("import uvar", "__init__"),
    ],
)
def test_each_spelling_of_an_import_is_seen(source, layer):
    assert upward(source, "tracking") == {layer} and not upward(source, "cli")


@pytest.mark.parametrize("module", ["main", "fleet"])
def test_the_command_line_starts_without_heavy_libraries(module):
    heavy = {"numpy", "numba", "matplotlib", "pyarrow"}
    code = f"import sys, uvar.cli.{module}; print(*{heavy} & {{*sys.modules}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"
