"""The examples in the docs run."""

import inspect
import re
import shlex
import shutil
import subprocess
import sys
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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= {*re.findall(r"docs/[\w.-]+", PAGES[0].read_text())}


def test_the_reference_has_every_name_and_its_true_arguments():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert {*uv.__all__} <= {*re.findall(r"`(\w+)", text)}
    for name, arguments in re.findall(r"^\| `(\w+)(\(.*?\))` \|", text, re.MULTILINE):
        parameters = inspect.signature(getattr(uv, name)).parameters.values()
        public = [p.replace(annotation=p.empty) for p in parameters if p.name != "locate"]  # the loader's
        assert arguments == str(inspect.Signature(public))


def test_the_walk_from_a_log_to_a_report_runs(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    programs = {"python": [sys.executable], "uvar": [sys.executable, "-m", "uvar"]}
    for block in blocks(ROOT / "docs" / "your-log.md", "sh"):
        program, *arguments = shlex.split(block)
        subprocess.run([*programs[program], *arguments], cwd=tmp_path, check=True)
    assert (tmp_path / "track.csv").read_text().endswith("guaranteed\n") and (
        tmp_path / "track.html"
    ).exists()


def test_ci_runs_the_readmes_test_command():
    (command,) = (line for block in blocks(PAGES[0], "sh") for line in block.splitlines() if "pytest" in line)
    assert command in (ROOT / ".ci" / "run").read_text().splitlines()
