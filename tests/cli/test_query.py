"""`grainmesh query`, and the shell on a pseudo-terminal."""

import os
import pty
import select
import stat

import grainmesh
from tests.support.processes import run_here, start

HOSTILE = "te\x1b]0;owned\x07\x9b2Ja"
BELIEF = {"subject": "john", "relation": "likes", "object": HOSTILE}
PATIENCE_S = 120


def test_query_prints_each_kind_of_answer(cli, tmp_path):
    hash = cli("add", "belief", "subject=john", "relation=likes", f"object={HOSTILE}").ok().strip()
    asked = ("query", "RECALL WHERE subject = $who LIMIT $n", "-p", "who=john", "-p", '{"n": 1}')
    assert hash in cli(*asked).ok()
    assert cli(*asked, "--json").json()["hits"][0]["grain"]["fields"]["object"] == HOSTILE
    assert cli("query", "RECALL | COUNT").ok() == "1\n"
    assert cli("query", stdin=f"EXISTS {hash};\n").ok() == "true\n"
    assert cli("query", "RECALL | COUNT", "-n", "other", "--json").json()["value"] == 0
    (file := tmp_path / "q.cal").write_bytes(b"\xef\xbb\xbf-- who\r\nRECALL\r\n| SUBJECTS;\r\n")
    assert cli("query", "--file", file).ok() == "john\n"
    for tail in ("", "| OBJECTS", "| SELECT object", "| GROUP BY object", "AS sml", "AS json"):
        for flags in ((), ("--json",)):
            out = cli("query", f"BATCH {{ a: RECALL {tail} }}", *flags).ok()
            assert "owned" in out
            assert not {"\x1b", "\x07", "\x9b"} & set(out)

    assert "line 1, column 8" in cli("query", "RECALL beleifs").refusal()
    file.write_text("RECALL", "utf-16")
    assert "UTF-8" in cli("query", "--file", file).refusal()
    assert "8 KiB" in cli("query", stdin="RECALL " * 2000).refusal()


def test_the_shell_needs_a_terminal(tmp_path):
    assert "needs a terminal" in run_here("shell", "--data", tmp_path).refusal()


class Terminal:
    def __init__(self, descriptor):
        self._descriptor, self.seen, self._read_to = descriptor, b"", 0

    def expect(self, text):
        while (at := self.seen.find(text.encode(), self._read_to)) < 0:
            assert select.select([self._descriptor], [], [], PATIENCE_S)[0], self.seen[-500:]
            self.seen += os.read(self._descriptor, 65536)
        self._read_to = at + len(text.encode())

    def type(self, keys, expected=""):
        """Waits for the prompt, which turns bracketed paste on once it reads keys raw."""
        self.expect("\x1b[?2004h")
        os.write(self._descriptor, keys.encode())
        self.expect(expected)

    def go_on(self, keys, expected):
        os.write(self._descriptor, keys.encode())
        self.expect(expected)


def test_the_shell_completes_remembers_and_takes_several_lines(tmp_path):
    with grainmesh.open(tmp_path / "data", embedder="none") as db:
        hash = db.add("belief", BELIEF)
    ours, theirs = pty.openpty()
    env = {"XDG_CONFIG_HOME": str(tmp_path), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = start("shell", "--data", tmp_path / "data", env=env, **streams)
    os.close(theirs)
    try:
        terminal = Terminal(ours)
        terminal.type("RECALL bel\t", "iefs")
        terminal.go_on('\rWHERE subject = "john";\r', hash)
        terminal.type("\\set who=john\r")
        terminal.type("LET $a = RECALL ABOUT $who;\rASSEMBLE FROM $a\r\r", "**Beliefs**")
        terminal.type("RECALL gools;\r", "Did you mean goals?")
        terminal.expect("^^^^^")
        terminal.type("RECALL half\x03")
        terminal.type("RECALL | HASHES;\r", hash)
        terminal.type("\\use other\r")
        terminal.type("", "other>")
        terminal.go_on("\x1b[A\x1b[A", "HASHES;")
        terminal.go_on("\r", "Nothing matches in the namespace 'other'")
        terminal.type("\x04")
        assert process.wait(PATIENCE_S) == 0
    finally:
        process.kill()
        process.wait()
        os.close(ours)
    assert b"owned" in terminal.seen
    assert b"\x1b]0;owned" not in terminal.seen
    history = tmp_path / "grainmesh" / "history"
    assert "+RECALL beliefs\n+WHERE" in history.read_text()
    assert stat.S_IMODE(history.stat().st_mode) == 0o600
