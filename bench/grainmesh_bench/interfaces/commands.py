"""The `grainmesh bench interfaces` command."""

import pkgutil
from pathlib import Path

import click

from grainmesh_bench.interfaces import through
from grainmesh_bench.options import count_option, json_option, scratch_option, seed_option

_NAMES = [module.name for module in pkgutil.iter_modules(through.__path__)]


@click.command()
@click.option(
    "--interface",
    "names",
    type=click.Choice(_NAMES),
    multiple=True,
    default=_NAMES,
    help="Beside the embedded store. May be repeated. By default, all.",
)
@count_option("--rounds", 100)
@seed_option
@scratch_option
@json_option
def interfaces(
    names: tuple[str, ...], rounds: int, seed: int, scratch: Path | None, as_json: bool
) -> None:
    """Time add, batch and recall through each interface, on small and large payloads."""
    from grainmesh_bench.interfaces import suite
    from grainmesh_bench.scale.figures import show

    show(suite.run(names, rounds, seed, scratch), as_json)
