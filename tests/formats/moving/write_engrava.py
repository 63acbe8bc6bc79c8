"""Has engrava 0.7.2 write two snapshots of invented thoughts. Run it where that is installed."""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

import aiosqlite
import engrava


def snapshot(path, name):
    command = [Path(sys.executable).with_name("engrava"), "--db", path, "snapshot"]
    subprocess.run([*command, "-o", Path(__file__).with_name(name)], check=True)


async def fill(core, path):
    async def think(id, kind, essence, content, status="ACTIVE", **more):
        named = {"thought_id": id, "thought_type": kind, "essence": essence, "content": content}
        state = {"priority": "P2", "lifecycle_status": status, "source": "agent"}
        await core.create_thought(engrava.ThoughtRecord(**named, **state, **more))

    async def link(id, source, kind, target, **more):
        ends = {"from_thought_id": source, "to_thought_id": target}
        edge = engrava.EdgeRecord(
            edge_id=id, edge_type=kind, weight=0.75, created_cycle=1, **ends, **more
        )
        await core.create_edge(edge)

    async def act(id, thought, intent, status, **more):
        named = {"action_id": id, "source_thought_id": thought, "action_type": "TOOL_CALL"}
        state = {"intent": intent, "status": status, "verification_status": "PENDING"}
        await core.create_action(engrava.ActionRecord(**named, **state, **more))

    await think(
        "leak",
        "OBSERVATION",
        "Memory growth",
        "The API leaks 40 MB an hour",
        confidence=0.9,
        created_at="2025-03-01T12:00:00+02:00",
        metadata={"build": 2**63 - 1, "hours": 1, "share": 1.0, "host": {"zone": "Zürich"}},
        provenance=engrava.ProvenanceContext(session_id="s1", actor_id="monitor"),
    )
    await think("cache", "BELIEF", "Suspect", "The cache is never emptied", valid_from="2025-03-01")
    await think("fix", "TASK", "Fix", "Bound the cache", pinned=True)
    await think("notes", "TASK", "Notes", "Write the release notes", "DONE")
    await think("why", "REFLECTION", "Lesson", "Caches need bounds", consolidated_from=["leak"])
    await think("old", "NOTE", "Office", "The office is in Oslo", valid_until="2024-01-01T00:00Z")
    await think("shelved", "OUTPUT_DRAFT", "Draft", "A shelved announcement")
    await core.update_thought("shelved", lifecycle_status=engrava.LifecycleStatus.ARCHIVED)
    await think("hers", "NOTE", "Drink", "Likes coffee black", metadata={"user_id": "alice"})
    await think(
        "his", "NOTE", "Drink", "Likes coffee", metadata={"user_id": "bob"}, visibility="private"
    )
    await link("e1", "leak", "ASSOCIATED", "cache", metadata={"by": "monitor"})
    await link("e2", "cache", "ASSOCIATED", "leak")
    await link("e3", "fix", "DEPENDS_ON", "cache", valid_until="2099-01-01T00:00Z")
    await link("e4", "hers", "ASSOCIATED", "his")
    await core.store_embedding("leak", [1.0, 0.0, 0.0, 0.0], model_name="tiny/compass")
    await core.store_embedding("cache", [0.0, 1.0, 0.0, 0.0], model_name="tiny/compass")
    await act("a1", "cache", "Restart the API", "FAILED", raw_metrics_json='{"exit": 3}')
    await act("a2", "fix", "Deploy the bound", "PLANNED")
    await core.record_access("leak")
    snapshot(path, "engrava.jsonl")

    await core.record_access("leak")
    await core.update_thought("cache", content="The cache is emptied too seldom")
    for status in (engrava.ActionStatus.EXECUTING, engrava.ActionStatus.CONFIRMED):
        await core.update_action("a2", status=status)
    await core.update_thought("fix", lifecycle_status=engrava.LifecycleStatus.DONE)
    snapshot(path, "engrava-later.jsonl")


async def main(path):
    async with aiosqlite.connect(path) as connection:
        connection.row_factory = aiosqlite.Row
        core = engrava.SqliteEngravaCore(connection)
        await core.ensure_schema()
        await fill(core, path)


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(Path(folder, "thoughts.db")))
