"""Packs the checkout's TypeScript client and installs it in another folder, as a user would."""

import shutil
import subprocess
from pathlib import Path

from grainmesh import Error

CHECKOUT = Path(__file__).resolve().parents[3]
PACKAGE = Path("clients", "typescript")

_BUILT = shutil.ignore_patterns("node_modules", "dist", "gen", "*.tgz", "*.py", "*.pyi")


def install(folder: Path) -> Path:
    """Gives the project that has it. The compiler stays in `folder / PACKAGE`."""
    if not (shutil.which("npm") and (CHECKOUT / PACKAGE).is_dir()):
        needs = "the TypeScript client needs Node 26 with npm, and a checkout of Grainmesh"
        raise Error(f"{needs}; name the others with --interface")
    for part in ("proto", PACKAGE):
        shutil.copytree(CHECKOUT / part, folder / part, ignore=_BUILT)
    (project := folder / "project").mkdir()
    (project / "package.json").write_text('{"type": "module", "private": true}')
    _npm(folder / PACKAGE, "install")
    _npm(folder / PACKAGE, "pack", "--pack-destination", project)
    _npm(project, "install", *project.glob("*.tgz"))
    return project


def _npm(folder: Path, *arguments: str | Path) -> None:
    quiet = ("--no-audit", "--no-fund", "--no-update-notifier", "--prefer-offline")
    done = subprocess.run(["npm", *arguments, *quiet], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise Error(f"npm {arguments[0]} failed: {(done.stdout + done.stderr).strip()[-2000:]}")
