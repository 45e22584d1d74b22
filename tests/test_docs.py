"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from margrave.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "example"}
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), f"{page.name} links to {target}"
        assert not anchor or anchor in anchors(linked), f"{page.name} links to {target}#{anchor}"
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), namespace)


def test_every_figure_in_the_readme_is_a_copy_from_a_benchmark_page():
    readme, generated = prose(ROOT / "README.md"), r"(?s)<!-- (\S+) -->\n(.*?)<!-- /\1 -->"
    published = "".join(page.read_text(encoding="utf-8") for page in PAGES if "benchmarks" in page.name)
    assert len(blocks := re.findall(generated, readme)) >= 2
    assert [name for name, text in blocks if text not in published] == []
    assert not re.findall(r"\d(?:x|%| ?[µm]?s)\b|\b0\.\d\d\b(?<!Numba 0\.62)", re.sub(generated, "", readme))


def test_the_commands_on_the_examples_run(tmp_path, monkeypatch):
    """In the pages' order, so that each finds the files which the earlier ones wrote."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["track_ball.py"])
    runpy.run_path("examples/track_ball.py")
    text = "\n".join(page.read_text(encoding="utf-8") for page in [*PAGES, ROOT / "examples" / "README.md"])
    lines = re.findall(
        r"(?m)(?:^|\$ |bin/)margrave (.*(?:examples/wine\.csv|ball\.mp4|(?<=inspect )wine\.margrave).*)", text
    )
    assert len(lines) >= 8
    for line in dict.fromkeys(lines):
        assert run(shlex.split(line)) == 0, line


def test_the_tracking_example_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(SystemExit, match="vision"):
        runpy.run_path(str(ROOT / "examples" / "track_ball.py"))
