"""Has mem0ai 2.2.1 write mem0.json, from invented memories. Run it where that is installed."""

import json
import os
import tempfile
from pathlib import Path


class Embedder:
    def embed(self, text, memory_action=None):
        return [1.0, float(len(text))]


with tempfile.TemporaryDirectory() as folder:
    os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=folder)  # read on import
    from mem0 import Memory

    unused = {"provider": "openai", "config": {"api_key": "unused"}}
    qdrant = {"provider": "qdrant", "config": {"path": folder, "embedding_model_dims": 2}}
    memory = Memory.from_config(
        {"vector_store": qdrant, "history_db_path": ":memory:", "embedder": unused, "llm": unused}
    )
    memory.embedding_model = Embedder()

    def add(text, **options):
        return memory.add(text, infer=False, **options)["results"][0]["id"]

    details = {"topic": "food", "order": 2**63 - 1, "cups": 1, "litres": 1.0, "at": {"floor": [2]}}
    add("Likes coffee without sugar", user_id="alice", metadata=details)
    memory.update(add("Lives in Oslo", user_id="alice"), "Lives in Zürich")
    add("Has a parking permit", user_id="alice", expiration_date="2020-01-31")
    said = [{"role": "assistant", "name": "planner", "content": "Booked the train to Lyon"}]
    add(said, user_id="alice", agent_id="travel", run_id="trip-7")
    add("Likes coffee with milk", user_id="bob")
    add("我喜欢机器学习", user_id="bob", metadata={"created_at": "2024-05-08T12:00:00+02:00"})
    add("Moved house", user_id="bob", metadata={"created_at": "8 May 2023"})
    add("Always confirm the fare first", agent_id="travel")
    add("The scratch folder is full", run_id="job-1")
    owners = [{"user_id": "alice"}, {"user_id": "bob"}, {"agent_id": "travel"}, {"run_id": "job-1"}]
    replies = [memory.get_all(filters=owner, top_k=1000, show_expired=True) for owner in owners]
    memory.vector_store.client.close()

Path(__file__).with_name("mem0.json").write_text(json.dumps(replies, indent=1) + "\n")
