"""The manual's Python examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "example"}
    for target in re.findall(
        r"\]\((?!https?:|#)([^)#\s]+)[^)\s]*\)", re.sub(r"```.*?```", "", text, flags=re.DOTALL)
    ):
        assert (page.parent / target).exists(), f"{page.name} links to {target}"
    monkeypatch.chdir(tmp_path)
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), namespace)
