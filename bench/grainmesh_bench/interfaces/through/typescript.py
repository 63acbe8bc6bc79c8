"""The TypeScript client, in a Node process. Its times include a pipe to that process and back."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from grainmesh import Error
from grainmesh_bench.interfaces import npm
from grainmesh_bench.interfaces.scene import HITS, Caller, Scene

_PROGRAM = """
import { createInterface } from "node:readline";
import { connect } from "grainmesh";

const db = connect(process.argv[1]);
const k = Number(process.argv[2]);
const calls = {
  add: (namespace, content) => db.add("event", { content }, { namespace }),
  batch: (namespace, texts) =>
    db.addBatch(texts.map((content) => ({ type: "event", fields: { content } })), { namespace }),
  recall: async (namespace, query) =>
    (await db.recall(query, { namespace, k })).map((hit) => hit.grain.fields.content),
};
for await (const line of createInterface({ input: process.stdin })) {
  const [call, ...given] = JSON.parse(line);
  console.log(JSON.stringify(await calls[call](...given)));
}
"""


class _Node:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self._requests, self._replies = process.stdin, process.stdout

    def _ask(self, *call: object) -> Any:
        self._requests.write(msgspec.json.encode(call) + b"\n")
        self._requests.flush()
        if not (reply := self._replies.readline()):
            raise Error("the TypeScript client has ended")
        return msgspec.json.decode(reply)

    def add(self, namespace: str, text: str) -> str:
        return str(self._ask("add", namespace, text))

    def batch(self, namespace: str, texts: list[str]) -> Sequence[str]:
        return list(self._ask("batch", namespace, texts))

    def recall(self, namespace: str, query: str) -> Sequence[str]:
        return list(self._ask("recall", namespace, query))


@contextmanager
def running_in(project: Path, address: str) -> Iterator[Caller]:
    command = ["node", "--input-type=module", "--eval", _PROGRAM, address, str(HITS)]
    with subprocess.Popen(
        command, cwd=project, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as node:
        yield _Node(node)


@contextmanager
def connect(scene: Scene) -> Iterator[Caller]:
    with running_in(npm.install(scene.folder / "typescript"), scene.server.address) as caller:
        yield caller
