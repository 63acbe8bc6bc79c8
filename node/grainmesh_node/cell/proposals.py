"""Checks an operation that another process proposes. Once logged, every replica must apply it."""

from grainmesh_api import limits, messages
from grainmesh_api.codec import encode
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.governance import SYSTEM_NAMESPACE
from grainmesh_api.slots import SLOTS
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_api.values import check_namespace
from grainmesh_node.state import commands
from grainmesh_node.storage import keys
from grainmesh_node.storage.soundness import check_value

_MAX_AHEAD_MS = 60_000
_MAX_ID_BYTES = 32


def check(operation: commands.ProposedOperation, now_ms: int) -> None:
    if isinstance(operation, commands.PutCatalog):
        catalog = messages.parse(pb.Catalog, operation.catalog)
        cells_known = {0, *catalog.owners} <= set(catalog.cells)
        if catalog.version != operation.version or len(catalog.owners) != SLOTS or not cells_known:
            raise InvalidArgument("the catalog does not give every slot to one of its cells")
    if isinstance(operation, commands.Attest):
        if not 1 <= len(operation.id) <= _MAX_ID_BYTES:
            raise InvalidArgument(f"must have from 1 to {_MAX_ID_BYTES} bytes", field="id")
        encode("consensus", operation.fields, SYSTEM_NAMESPACE)
    if isinstance(operation, commands.SetModel | commands.Admit):
        model = operation.model
        if model and not 1 <= model.dimensions <= limits.MAX_DIMENSIONS:
            raise InvalidArgument(f"a model cannot have {model.dimensions} dimensions")
    if isinstance(operation, commands.Admit | commands.Fill):
        for name in operation.heads:
            if check_namespace(name) != name:
                raise InvalidArgument("is not in Unicode NFC", field="namespace")
    if isinstance(operation, commands.Fill):
        check_clock(operation.clock_ms, now_ms)
        prefixes = {keys.prefix_of(name) for name in operation.heads}
        for key, value in operation.writes.items():
            prefix = key[: 4 + int.from_bytes(key[2:4])]
            if prefix not in prefixes or value is None:
                raise InvalidArgument("a page has a key that is not of its namespaces")
            check_value(key[len(prefix) :], value)


def check_clock(clock_ms: int, now_ms: int) -> None:
    """A cell's time never runs backwards, so it must not take on a clock that is ahead."""
    if clock_ms > now_ms + _MAX_AHEAD_MS:
        ahead_s = (clock_ms - now_ms) // 1000
        raise InvalidArgument(f"the folder's last write is {ahead_s:,} s in the cluster's future")
