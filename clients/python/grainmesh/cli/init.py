"""The init command."""

import shlex
from pathlib import Path

import click

from grainmesh.cli.text import say


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False))
@click.option(
    "--name",
    "names",
    metavar="HOST",
    multiple=True,
    help="A name or IP address that clients dial, beside loopback. May be repeated.",
)
@click.option(
    "--node-name",
    "node_names",
    metavar="HOST",
    multiple=True,
    help="A host in --replicas, or a wildcard. May be repeated. By default, those of --name.",
)
@click.option(
    "--days",
    metavar="N",
    type=click.IntRange(1, 3600),
    default=365,
    show_default=True,
    help="How long the certificates last.",
)
@click.option("--renew", is_flag=True, help="Replace both certificates, adding any names given.")
@click.option("--add-ca", is_flag=True, help="Make new CAs, and trust them beside the old.")
@click.option("--drop-old-ca", is_flag=True, help="Trust only the newest CAs.")
def init(
    folder: str,
    names: tuple[str, ...],
    node_names: tuple[str, ...],
    days: int,
    renew: bool,
    add_ca: bool,
    drop_old_ca: bool,
) -> None:
    """Make certificates, an admin token and settings.

    A server needs them to listen on any address but loopback.
    """
    from grainmesh_router.init import folder as files

    if not folder:
        raise click.UsageError("DIR must not be empty")
    if renew + add_ca + drop_old_ca > 1:
        raise click.UsageError("--add-ca, --renew and --drop-old-ca are steps; take one at a time")
    if (add_ca or drop_old_ca) and (names or node_names):
        raise click.UsageError("names are added with --renew")
    path = Path(folder).expanduser()
    if add_ca:
        files.add_authorities(path)
        say("Added new CAs. Hand out both ca.crt files and restart each etcd member; then --renew.")
    elif drop_old_ca:
        files.drop_old_authorities(path)
        say("Dropped the old CAs. Hand out both ca.crt files and restart each etcd member.")
    else:
        (files.renew if renew else files.create)(path, names, node_names, days)
        for line in files.summary(path):
            say(line)
        if not renew:
            config, ca, token = (
                shlex.quote(str(path / name))
                for name in (files.SETTINGS, "tls/ca.crt", files.TOKEN)
            )
            host = next(
                (name for name in names if "*" not in name and ":" not in name), "localhost"
            )
            bind = " --host 0.0.0.0" * bool(names)
            say(f"Serve:   grainmesh serve --data ./data --config {config}{bind}")
            say(
                f"Connect: grainmesh namespaces --server {host}:7410 --ca {ca} --token-file {token}"
            )
