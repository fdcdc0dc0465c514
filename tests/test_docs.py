"""The examples in the docs run."""

import re
from pathlib import Path

import pytest

import uvar as uv

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)
    assert any(isinstance(value, uv.Track | uv.Set | uv.Network) for value in namespace.values())


@pytest.mark.parametrize(
    "text", [block for page in PAGES for block in blocks(page, "toml") if "[state]" in block], ids=len
)
def test_model_examples_load(text, tmp_path):
    (tmp_path / "model.toml").write_text(text, encoding="utf-8")
    assert uv.load(tmp_path / "model.toml").sensors


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_ci_runs_the_readmes_test_command():
    (command,) = (line for block in blocks(PAGES[0], "sh") for line in block.splitlines() if "pytest" in line)
    assert command in (ROOT / ".ci" / "run").read_text().splitlines()
