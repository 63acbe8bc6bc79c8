"""The Python examples in the manual run as they stand, with the default model."""

import re
from pathlib import Path

import pytest

from grainmesh_router.standalone import serve

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/sdk.md",
        "docs/recall.md",
        "docs/cal.md",
        "docs/api.md",
        "docs/access.md",
        "docs/time.md",
        "docs/graph.md",
        "docs/fleet.md",
        "docs/primitives.md",
        "docs/governance.md",
        "docs/langgraph.md",
    ],
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    monkeypatch.chdir(tmp_path)
    names = {}
    with serve(tmp_path / "served", port=0, embedder="none") as address:
        try:
            exec("\n".join(blocks).replace("127.0.0.1:7410", address), names)
        finally:
            if "db" in names:
                names["db"].close()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.is_file(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [text.lower().replace(" ", "-") for text in headings]
