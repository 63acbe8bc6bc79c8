"""The embedded stores, each at the settings that are its best for some row."""

from typing import NamedTuple

from grainmesh_bench.peers.targets import OURS, rows_named


class Contender(NamedTuple):
    side: str
    rows: tuple[str, ...]  # their names, or first parts, after "embedded."
    setting: str = ""
    split: bool = False
    load_share: float = 1.0  # of the time that a peer is given to load

    def enters(self, row: str) -> bool:
        return any(row in rows_named(f"embedded.{name}") for name in self.rows)


_WRITES = ("add", "batch")
_LOOKUPS = ("get", "newest")
_SEARCHES = ("keyword", "hybrid")
_ONE_FILE, _SPLIT = "one file", "a file a namespace"

CONTENDERS = (
    Contender(OURS, (*_WRITES, *_LOOKUPS, *_SEARCHES, "vector", "disk")),
    Contender("areev", (*_WRITES, *_LOOKUPS, *_SEARCHES, "disk"), _ONE_FILE),
    # Each file builds its own dictionary, so it writes slowly. Its reads do not depend on the rest.
    Contender("areev", (*_LOOKUPS, *_SEARCHES), _SPLIT, split=True, load_share=0.25),
    Contender("engrava", ("add", "batch.text", "get", "disk"), _ONE_FILE),
    Contender("engrava", (*_WRITES, *_LOOKUPS, *_SEARCHES), _SPLIT, split=True),
    # The one row that it can win is get, from memory, which a longer load would not change.
    Contender("mem0", (*_WRITES, *_LOOKUPS, "hybrid", "disk"), load_share=0.25),
)

NOTES = {
    "areev": {"disk": "with its write-ahead log, which it keeps when closed"},
    "engrava": {"disk": "its optional journal is off"},
    "mem0": {
        "batch": "has no batch, so these are single adds",
        "keyword": "left out, since it has no search by keyword alone",
        "hybrid": "ranks by vector alone, since its BM25 needs a download",
        "disk": "has a vector of one dimension, since it needs one",
    },
}
