"""Plain output. Stored text is untrusted, so nothing in it may reach a terminal as a command."""

import re
from collections.abc import Callable, Iterable

import click

# Control characters, line separators, and the marks that reorder text.
_UNSAFE = "\x7f-\x9f\u2028-\u202e\u2066-\u2069"
_UNSAFE_IN_TEXT = re.compile(f"[\x00-\x1f\ud800-\udfff{_UNSAFE}]")
_UNSAFE_IN_JSON = re.compile(f"[{_UNSAFE}]")


def visible(text: str) -> str:
    return _UNSAFE_IN_TEXT.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(line: str) -> None:
    click.echo(visible(line))


def notice(line: str) -> None:
    click.echo(visible(line), err=True)


def print_json(document: object, indent: int = 2) -> None:
    import msgspec

    text = msgspec.json.format(msgspec.json.encode(document), indent=indent).decode()
    click.echo(_UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode())


def print_list[T](
    found: Iterable[T],
    as_json: bool,
    document: Callable[[T], object],
    show: Callable[[list[T]], None],
    nothing: str,
) -> None:
    """As a JSON list, or shown for people, with the notice `nothing` if it is empty."""
    items = list(found)
    if as_json:
        print_json([document(item) for item in items])
    elif items:
        show(items)
    else:
        notice(nothing)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
