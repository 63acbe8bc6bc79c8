"""The interactive shell."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from rich.cells import cell_len

from grainmesh.cli.arguments import parse_values
from grainmesh.cli.cal import answers
from grainmesh.cli.text import notice, print_json, say, visible
from grainmesh.client import Client
from grainmesh_api.errors import Error, InvalidArgument
from grainmesh_api.values import check_namespace
from grainmesh_node.cal.parser import is_finished

_HELP = """\
A query runs when it ends with ; or with an empty line. Tab completes, Ctrl-R searches the history.

  RECALL beliefs WHERE subject = "john" | ORDER BY confidence DESC | LIMIT 5;
  RECALL events LIKE "payment problem" SINCE "last 7 days";
  ASSEMBLE FROM a: (RECALL beliefs), b: (RECALL events RECENT 10) BUDGET 800 tokens;
  DESCRIBE fields;

  \\use NAMESPACE    read another namespace
  \\set NAME=VALUE   give $NAME a value; alone, list them
  \\unset NAME       take it away
  \\json             turn JSON output on or off
  \\quit             leave, as does Ctrl-D"""
_COMMANDS = ("\\help", "\\use", "\\set", "\\unset", "\\json", "\\quit")
_BARE_COMMANDS = {"help": "\\help", "quit": "\\quit", "exit": "\\quit", "\\q": "\\quit"}
_LAST_WORDS = re.compile(r"(?:(\w+)\s+)?([\\$]?\w*)$")
_LOOK_BACK = 200  # characters


def _command_in(typed: str) -> str | None:
    line = typed.strip()
    return _BARE_COMMANDS.get(line.rstrip(";").lower()) or (line if line[:1] == "\\" else None)


class _Words(Completer):
    """The store itself says what its CAL knows."""

    def __init__(self, db: Client, namespace: str, params: dict[str, Any]) -> None:
        described = db.query(
            "BATCH { can: DESCRIBE capabilities, fields: DESCRIBE fields }", namespace=namespace
        )
        can = described.parts["can"].value
        self._params = params
        self._keywords: list[str] = can["keywords"]
        self._fields = [row["field"] for row in described.parts["fields"]]
        self._after: dict[str, list[str]] = {
            **dict.fromkeys(("recall", "my", "fields"), can["types"]),
            **dict.fromkeys(("as", "format"), can["formats"]),
            **dict.fromkeys(("where", "and", "or", "by", "select"), self._fields),
            "with": can["options"],
            "describe": can["topics"],
        }

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        found = _LAST_WORDS.search(document.text_before_cursor[-_LOOK_BACK:])
        previous, word = (found[1] or "", found[2]) if found else ("", "")
        named = [*_COMMANDS, *(f"${name}" for name in self._params)]
        for choices in (self._after.get(previous.lower(), []), self._keywords, self._fields, named):
            if fitting := [choice for choice in choices if choice.lower().startswith(word.lower())]:
                yield from (Completion(choice, -len(word)) for choice in fitting)
                return


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def run_or_go_on(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        typed = buffer.text
        if _command_in(typed) or not typed.rpartition("\n")[2].strip() or is_finished(typed):
            buffer.text = typed.rstrip()
            buffer.validate_and_handle()
        else:
            buffer.newline()

    return keys


def _history_in(file: Path | None) -> History:
    if file is None:
        return InMemoryHistory()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch(mode=0o600)  # queries name people
    return FileHistory(file)


class Shell:
    def __init__(self, db: Client, namespace: str, params: dict[str, Any], as_json: bool) -> None:
        self._db, self._namespace, self._params, self._as_json = db, namespace, params, as_json

    def run(self, history: Path | None) -> None:
        session: PromptSession[str] = PromptSession(
            multiline=True,
            history=_history_in(history),
            completer=_Words(self._db, self._namespace, self._params),
            complete_while_typing=False,
            key_bindings=_keys(),
        )
        say("End a query with ; to run it. \\help says more, and Ctrl-D leaves.")
        while True:
            prompt, typed = f"{visible(self._namespace)}> ", ""
            try:
                typed = session.prompt(prompt, prompt_continuation="… ".rjust(cell_len(prompt)))
                if command := _command_in(typed):
                    self._obey(*command.partition(" ")[::2])
                elif typed.strip():
                    self._ask(typed)
            except EOFError:
                return
            except KeyboardInterrupt:
                continue
            except Error as error:
                answers.show_error(error, typed)

    def _ask(self, typed: str) -> None:
        # Only those that it names, so that the shell may hold more than one query can take.
        params = {name: value for name, value in self._params.items() if f"${name}" in typed}
        if "current_user_id" in self._params:
            params["current_user_id"] = self._params["current_user_id"]
        answer = self._db.query(typed, params, namespace=self._namespace)
        answers.show(answer, self._namespace, self._as_json)

    def _obey(self, command: str, rest: str) -> None:
        match command, rest.strip():
            case "\\quit", _:
                raise EOFError
            case "\\help" | "\\h" | "\\?", _:
                for line in _HELP.split("\n"):
                    say(line)
            case "\\use", name:
                self._namespace = check_namespace(name)
            case "\\set", "":
                print_json(self._params)
            case "\\set", pair if pair != "-":
                self._params.update(parse_values([pair.removeprefix("$")]))
            case "\\unset", name:
                self._params.pop(name.removeprefix("$"), None)
            case "\\json", _:
                self._as_json = not self._as_json
                notice(f"JSON output is {'on' if self._as_json else 'off'}.")
            case _:
                raise InvalidArgument(f"the commands are {', '.join(_COMMANDS)}")
