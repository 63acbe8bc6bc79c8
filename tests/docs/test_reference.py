"""The generated pages say what their sources say."""

import runpy
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "generate-reference"


def test_the_reference_is_current():
    script = runpy.run_path(str(SCRIPT))
    pages = script["pages"]()
    assert set(script["FOLDER"].iterdir()) == set(pages)
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert not stale, "run scripts/generate-reference"
