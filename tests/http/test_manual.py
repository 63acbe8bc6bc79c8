import os
import re
import subprocess
from pathlib import Path

from tests.support.processes import serving
from tests.support.telemetry import url_of

PAGE = Path(__file__).resolve().parents[2] / "docs/http.md"


def test_the_examples_run_against_the_command(tmp_path):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    with serving(tmp_path, "--embedder", "none") as server:
        script = script.replace("http://127.0.0.1:7411", url_of(server.process))
        env = os.environ | {"no_proxy": "*"}
        out = subprocess.check_output(["bash", "-ec", script], env=env, text=True)
    assert '"explanation":{"keyword"' in out and '"description":"Ship v2"' in out
    assert out.count('data: {"kind":"added"') == 1
