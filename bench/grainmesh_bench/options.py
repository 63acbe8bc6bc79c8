"""Options that several `grainmesh bench` commands share."""

from pathlib import Path

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
seed_option = click.option("--seed", type=click.IntRange(0), default=1, show_default=True)
scratch_option = click.option(
    "--scratch",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder on the disk to measure. By default, the system's temporary one.",
)
