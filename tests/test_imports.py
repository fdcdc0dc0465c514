import ast
import subprocess
import sys
from pathlib import Path

import uvar

LAYERS = """errors stopping cache compiled interval tape solvers sets distributions models inference
    tracking calibration files views api cli""".split()


def test_imports_run_one_way():
    root = Path(uvar.__file__).parent
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("uvar.") and own in LAYERS:
                assert LAYERS.index(node.module.split(".")[1]) <= LAYERS.index(own), (path, node.module)


def test_the_command_line_starts_without_heavy_libraries():
    code = "import sys, uvar.cli.main; print(*{'numpy', 'numba', 'matplotlib', 'pyarrow'} & {*sys.modules})"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "\n"
    )
