"""The token and quota commands."""

import functools
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import grainmesh
from grainmesh.cli.options import Command, json_option, text_option
from grainmesh.cli.store import Store, with_place
from grainmesh.cli.text import notice, print_json, say
from grainmesh.cli.times import DURATION, time_text

if TYPE_CHECKING:
    from grainmesh_api.access import Quota, Token

_LIMITS = {
    "calls_per_s": "The most calls a second",
    "bytes_per_s": "The most bytes of requests and replies a second",
    "grains": "The most grains in a namespace",
    "stored_bytes": "The most bytes of grains in a namespace",
}
_TOKEN_LIMITS = _LIMITS | {
    "concurrent_calls": "The most calls at once",
    "watchers": "The most watchers at once",
}

_all_option = click.option("--all-namespaces", is_flag=True, help="Every namespace.")


def _with_quota(limits: dict[str, str]) -> Callable[[Command], Command]:
    """Adds an option for each limit, and passes them as `quota`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(store: Store, **given: Any) -> None:
            chosen = {name: given.pop(name) for name in limits}
            command(store, quota=grainmesh.Quota(**chosen), **given)

        for name, text in reversed(limits.items()):
            flag, help = "--" + name.replace("_", "-"), f"{text}; 0 is no limit."
            click.option(flag, metavar="N", type=click.IntRange(0), help=help)(run)
        return run

    return decorate


@click.group()
def token() -> None:
    """Create, list and revoke tokens."""


@token.command()
@click.argument("principal", metavar="DID")
@text_option(
    "--verbs",
    metavar="VERB,…",
    required=True,
    help="Any of read, write, vote, erase, admin and import.",
)
@click.option(
    "--namespace",
    "-n",
    "names",
    metavar="NAME",
    multiple=True,
    help="A namespace that it reaches. May be repeated.",
)
@click.option(
    "--prefix",
    "prefixes",
    metavar="TEXT",
    multiple=True,
    help="It reaches each namespace that starts with this. May be repeated.",
)
@_all_option
@click.option("--ttl", type=DURATION, help="How long it lasts, such as 12h. By default, 90d.")
@click.option("--note", metavar="TEXT", default="", help="What it is for.")
@text_option("--output", "-o", metavar="FILE", help="Write the secret to this new, private file.")
@with_place
@json_option
@_with_quota(_TOKEN_LIMITS)
def create(
    store: Store,
    principal: str,
    verbs: str,
    names: tuple[str, ...],
    output: str | None,
    as_json: bool,
    **terms: Any,
) -> None:
    """Make a token and print its secret, which cannot be read again.

    \b
      grainmesh token create did:key:bot --verbs read,write --prefix team/
    """
    wanted: Any = [verb.strip() for verb in verbs.split(",")]
    with store.open() as db, ExitStack() as undo:
        if output:  # first, so that no token is made whose secret has nowhere to go
            path = Path(output).expanduser()
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
            undo.callback(path.unlink)
        made = db.tokens.create(principal, wanted, namespaces=names, **terms)
        if output:
            path.write_text(made.secret + "\n")
            undo.pop_all()
    if as_json:
        print_json({"token": made.token} if output else made)
        return
    if not output:
        say(made.secret)
    notice(f"Made the token {made.id}, which expires at {_expiry(made.token)}.")


@token.command("list")
@with_place
@json_option
def list_(store: Store, as_json: bool) -> None:
    """List the tokens that are not revoked."""
    with store.open() as db:
        tokens = list(db.tokens.list())
    if as_json:
        print_json(tokens)
    elif tokens:
        _show_tokens(tokens)
    else:
        notice("The store has no tokens.")


@token.command()
@click.argument("id")
@with_place
@json_option
def revoke(store: Store, id: str, as_json: bool) -> None:
    """End a token, in every cell.

    ID is as `token list` shows it.
    """
    with store.open() as db:
        db.tokens.revoke(id)
    print_json({"revoked": id}) if as_json else say(f"Revoked {id}.")


@token.command()
@with_place
@json_option
def whoami(store: Store, as_json: bool) -> None:
    """Show what your own token allows."""
    with store.open() as db:
        own = db.tokens.own()
    if as_json:
        print_json(own)
    elif own:
        _show_tokens([own])
        say(f"Quota: {_limits_text(own.quota)}")
    else:
        notice("This store asks for no token here.")


def _expiry(token: Token) -> str:
    return "never" if token.expires_at is None else time_text(token.expires_at)


def _reach_text(name: str, prefix: bool) -> str:
    return (f"prefix {name}" if name else "all") if prefix else name


def _limits_text(quota: Quota) -> str:
    given = {name: getattr(quota, name) for name in _TOKEN_LIMITS}
    return ", ".join(f"{n} {name}" for name, n in given.items() if n) or "none"


def _show_tokens(tokens: list[Token]) -> None:
    from grainmesh.cli import tables

    def row(t: Token) -> tuple[str, ...]:
        reach = [*t.namespaces, *(_reach_text(prefix, True) for prefix in t.prefixes)]
        return t.id, t.principal, ",".join(t.verbs), ", ".join(reach), _expiry(t), t.note

    tables.show_rows(
        ("id", "principal", "verbs", "namespaces", "expires", "note"), map(row, tokens)
    )


@click.group("quota")
def quota_() -> None:
    """Limit what the holders of tokens may do in a namespace."""


def _with_target(command: Command) -> Command:
    prefix = text_option("--prefix", metavar="TEXT", help="Each namespace that starts with this.")
    name = text_option("--namespace", "-n", metavar="NAME", help="This namespace.")
    return name(prefix(_all_option(with_place(json_option(command)))))


@quota_.command("set")
@_with_target
@_with_quota(_LIMITS)
def set_(store: Store, quota: Quota, as_json: bool, **target: Any) -> None:
    """Replace a quota. The closest match for a namespace applies.

    \b
      grainmesh quota set --prefix trial/ --grains 10000 --calls-per-s 50
    """
    if quota == grainmesh.Quota():
        raise click.UsageError("give at least one limit; `grainmesh quota clear` removes a quota")
    with store.open() as db:
        db.quotas.set(quota, **target)
        _show_quotas(db, as_json)


@quota_.command()
@_with_target
def clear(store: Store, as_json: bool, **target: Any) -> None:
    """Remove a quota."""
    with store.open() as db:
        db.quotas.set(None, **target)
        _show_quotas(db, as_json)


@quota_.command("list")
@with_place
@json_option
def list_quotas(store: Store, as_json: bool) -> None:
    """List the quotas of namespaces."""
    with store.open() as db:
        _show_quotas(db, as_json)


def _show_quotas(db: grainmesh.Client, as_json: bool) -> None:
    from grainmesh.cli import tables

    quotas = db.quotas.list()
    if as_json:
        print_json(quotas)
    elif quotas:
        rows = ((_reach_text(q.name, q.prefix), _limits_text(q.quota)) for q in quotas)
        tables.show_rows(("namespaces", "limits"), rows)
    else:
        notice("No namespace has a quota.")
