"""Real inputs that are kept beside the project, because their licences keep them out of it."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "data"


def shared_file(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"../shared/data/{name} is not part of the project, and is absent")
    return FOLDER / name


def shared_lines(name):
    return [json.loads(line) for line in shared_file(name).read_text("utf-8").splitlines()]
