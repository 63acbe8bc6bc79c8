"""Every metric. A label's values are fixed by the code or by the cells, never by callers' data."""

import time

from grainmesh_api.telemetry.instruments import Counter, Durations, Gauge, Tally

STARTED_NS = time.time_ns()

_CELL = ("cell",)

CALL_DURATION = Durations("grainmesh.call.duration", "s", "Time to answer a call", ("method",))
CALLS = Tally("grainmesh.calls", "{call}", "Calls answered", ("method", "code"), of=CALL_DURATION)
ERRORS = Counter("grainmesh.errors", "{call}", "Calls that failed", ("method", "reason"))
IN_PROGRESS = Gauge("grainmesh.calls.in_progress", "{call}", "Requests being answered")
READY = Gauge("grainmesh.ready", "", "1 while serving, caught up and not draining")
CERTIFICATE_EXPIRY = Gauge(
    "grainmesh.certificate.expiry_timestamp", "s", "When the certificate ends", ("certificate",)
)

APPEND_DURATION = Durations(
    "grainmesh.log.append.duration", "s", "Time from logging writes until they are applied"
)
APPLY_DURATION = Durations("grainmesh.apply.duration", "s", "Time to apply a log entry")
INDEX_LAG = Gauge(
    "grainmesh.index.lag_grains", "{grain}", "Changes not in the index's files", ("cell", "index")
)
EMBEDDING_LAG = Gauge(
    "grainmesh.embedding.lag_grains", "{grain}", "Grains that wait for a vector", _CELL
)
DISK_USED = Gauge("grainmesh.disk.used", "By", "Size of the data folder's parts", ("cell", "part"))
DISK_FREE = Gauge("grainmesh.disk.free", "By", "Room left on the data folder's disk", _CELL)
DISK_RESERVE = Gauge("grainmesh.disk.reserve", "By", "With less room, writes are refused", _CELL)
DISK_CAPACITY = Gauge("grainmesh.disk.capacity", "By", "Size of the data folder's disk", _CELL)
LOG_SIZE = Gauge("grainmesh.log.size", "By", "What the log holds", _CELL)
LOG_LIMIT = Gauge("grainmesh.log.limit", "By", "The log size past which writes are refused", _CELL)

HAS_QUORUM = Gauge("grainmesh.replica.has_quorum", "", "1 while the cell's log answers", _CELL)
IS_LEADER = Gauge("grainmesh.replica.is_leader", "", "1 while its etcd member leads", _CELL)
TERM = Gauge("grainmesh.replica.term", "", "The Raft term, which each election raises", _CELL)
SLOTS = Gauge("grainmesh.replica.slots", "{slot}", "Slots that the cell owns", _CELL)
REPLICA_LAG = Gauge(
    "grainmesh.replica.lag_entries", "{entry}", "Log entries behind the furthest replica", _CELL
)

CELL_UP = Gauge("grainmesh.cell.up", "", "1 while the router can use the cell", _CELL)
CELL_REPLICAS = Gauge("grainmesh.cell.replicas", "{replica}", "Replicas in the catalog", _CELL)
CELL_LAG = Gauge("grainmesh.cell.lag_entries", "{entry}", "Lag of the last replica", _CELL)
CELL_LOG = Gauge("grainmesh.cell.log.size", "By", "The largest log file of a replica", _CELL)
CELL_SERVING = Gauge("grainmesh.cell.replicas_serving", "{replica}", "Replicas that serve", _CELL)
