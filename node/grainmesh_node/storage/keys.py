"""The layout of RocksDB keys.

A namespace's keys are `slot (2) | length (2) | name | kind (1) | rest`, so all that it owns can be
moved as one range. Keys hold numbers, addresses and hashes but never a field's value, because
RocksDB copies keys into files that compaction does not clean.
"""

from functools import lru_cache

from grainmesh_api.slots import SLOTS, slot_of

SEQ_BYTES = 5

# The kinds of key in a namespace, with what follows the kind and what the value is.
STATE = b"!"  # -> NamespaceState. It sorts first, so a seek finds the namespace.
ADDRESS = b"a"  # address -> seq, or a tombstone
BALLOT = b"b"  # address of the proposal -> Tally
STANDING = b"c"  # address of any version of a consent -> Standing
BALLOT_LIST = b"d"  # decided or not (1), seq counted down -> address of the proposal
DEPENDENCY = b"e"  # address of any version of a goal -> see rules/dependencies.py
FAILURE = b"f"  # request id -> the words of its error, which may quote content
RECORD = b"g"  # seq -> Record
GUARDED = b"h"  # address of a version in a chain with a lineage policy -> see policies.py
INDEX = b"i"  # see indexes.py
JOURNAL = b"j"  # seq of the entry's last change -> see journal.py
LEASE = b"k"  # address of a task that is in progress -> Lease
LASTING_ID = b"l"  # id of an imported line, or of a cluster's event -> address
USAGE = b"m"  # seq -> see usage.py
LAPSE = b"n"  # seq of a grain that is retracted or has a valid_to -> see validity.py
PREDECESSOR = b"p"  # address -> address of the version that it replaced; empty if that is forgotten
OUTCOME = b"q"  # request id -> Outcome
TIMER = b"t"  # see state/timers.py
QUEUE = b"u"  # see rules/pool.py
VECTORS = b"v"  # seq -> Vectors
ACTOR_NUMBER = b"w"  # hash of an actor's name -> its number
ACTOR_NAME = b"x"  # number -> name

NAMESPACES_END = SLOTS.to_bytes(2)

# Replicated state of the whole cell.
CLOCK = b"\x80clock"
MODEL = b"\x80model"
CELL = b"\x80cell"
CATALOG = b"\x80catalog"  # -> its version (8), and the Catalog message
FEED = b"\x80feed/"  # log index, number -> keys that the entry changed in leaving slots

# State of this replica alone.
LOCAL = b"\xff"
APPLIED = LOCAL + b"applied"
LOG_NOTES = LOCAL + b"log/"
REPLICA_ID = LOCAL + b"id"
PRIMITIVES_INDEXED = LOCAL + b"primitives"  # see upgrades.py
DUE = LOCAL + b"due/"  # namespace -> when its first timer is due
LAST_ERASURE = LOCAL + b"erasure"  # -> index of the last entry that erased or swept anything
PURGED = LOCAL + b"purged"  # -> index of the last erasure whose bytes have left the folder
UNPURGED_SINCE = LOCAL + b"unpurged"  # -> a time that is not after that of the next one
SCRUBBING = LOCAL + b"scrubbing"  # only ever deleted
TOUCHED = LOCAL + b"touched/"  # log index -> what the entry changed, for the views
TOUCHED_TRIMMED = LOCAL + b"trimmed"


@lru_cache(maxsize=4096)
def prefix_of(namespace: str) -> bytes:
    name = namespace.encode()
    return slot_of(namespace).to_bytes(2) + len(name).to_bytes(2) + name


def namespace_of(key: bytes) -> str:
    return key[4 : 4 + int.from_bytes(key[2:4])].decode()


def suffix_of(key: bytes) -> bytes:
    """A namespace's key from its kind on."""
    return key[4 + int.from_bytes(key[2:4]) :]


def after(prefix: bytes) -> bytes:
    """The first key past all that start with `prefix`."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1])
