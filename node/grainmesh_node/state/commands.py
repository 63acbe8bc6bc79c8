"""What goes into the log. A command carries all that apply may know of the outside world."""

from typing import Annotated, Any

import msgspec

from grainmesh_api.calls import Transfer
from grainmesh_api.codec import Draft
from grainmesh_api.slots import SLOTS
from grainmesh_api.v1.cluster_pb2 import Catalog
from grainmesh_node.state.cell import Place
from grainmesh_node.state.grant import Grant
from grainmesh_node.storage.keys import SEQ_BYTES
from grainmesh_node.storage.records import Model, encode

Slot = Annotated[int, msgspec.Meta(ge=0, lt=SLOTS)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]
Seq = Annotated[int, msgspec.Meta(ge=0, lt=1 << 8 * SEQ_BYTES)]


class _Operation(msgspec.Struct, array_like=True):
    """The tags are part of the log's format: never reuse one."""


class Add(_Operation, tag=1):
    drafts: list[Draft]


class Supersede(_Operation, tag=2):
    address: bytes
    changes: dict[str, Any]
    vector: bytes | None


class Forget(_Operation, tag=3):
    address: bytes
    justification: str = ""


class Import(_Operation, tag=4):
    transfers: list[Transfer]


class PutVectors(_Operation, tag=5):
    """Computed vectors for every grain up to `upto_seq` that had none."""

    model: bytes
    upto_seq: int
    chunks: dict[int, list[bytes]]  # by seq


class SetModel(_Operation, tag=6):
    """Changes the model if it is still the one that the proposer saw."""

    replaces: bytes | None
    model: Model | None


class Found(_Operation, tag=7):
    """Makes the store a cell. Cell 0 starts with every slot, and any other with none."""

    number: int
    feature: int


class RaiseFeature(_Operation, tag=8):
    feature: int


class PutCatalog(_Operation, tag=9):
    version: Count
    catalog: bytes


class Mark(_Operation, tag=10):
    """Has every replica keep a snapshot of this entry's state, for `grainmesh verify`."""

    token: bytes


class MovePage(msgspec.Struct, array_like=True):
    writes: dict[bytes, bytes | None]
    place: Place  # where the next page starts
    complete: bool  # the source had nothing more
    fenced: bool
    clock_ms: Count
    model: Model | None
    feature: int = 1  # the version that wrote the keys


class Leave(_Operation, tag=11):
    epoch: int
    slots: tuple[Slot, ...]


class Fence(_Operation, tag=12):
    epoch: int


class Sweep(_Operation, tag=13):
    epoch: int


class Arrive(_Operation, tag=14):
    epoch: int
    slots: tuple[Slot, ...]


class Load(_Operation, tag=15):
    epoch: int
    step: int
    page: MovePage


class Admit(_Operation, tag=16):
    heads: dict[str, tuple[Seq, bytes]]  # each namespace's last seq and journal head
    model: Model | None
    only_check: bool


class Fill(_Operation, tag=17):
    heads: dict[str, bytes]
    writes: dict[bytes, bytes | None]
    clock_ms: Count


class Abandon(_Operation, tag=18):
    """Drops what an adoption that cannot finish has copied, and opens its namespaces."""

    heads: dict[str, bytes] | None  # None only asks which they are


class Perform(_Operation, tag=19):
    """A write of the fleet, governance or primitive services, by its method's name."""

    method: str
    call: msgspec.Raw


class Tick(_Operation, tag=20):
    """Does nothing but bring the time, at which the namespace's timers fire."""


class Attest(_Operation, tag=21):
    """Records an outcome of the cluster's own in the system namespace, once for each id."""

    id: bytes
    fields: dict[str, Any]  # of a Consensus grain
    time_ms: Count


class Use(_Operation, tag=22):
    """Refreshes the activation of grains that recalls have returned."""

    seqs: list[Seq]


NamespaceOperation = Add | Supersede | Forget | Import | PutVectors | Perform | Tick | Use
ProposedOperation = (
    SetModel | PutCatalog | Mark | Leave | Fence | Sweep | Admit | Fill | Abandon | Attest
)
"""Those that come from another process."""
CellOperation = ProposedOperation | Found | RaiseFeature | Arrive | Load
Operation = NamespaceOperation | CellOperation


class Command(msgspec.Struct, array_like=True):
    time_ms: int
    actor: str
    request_id: bytes | None
    namespace: str  # empty if the operation is about the whole cell
    operation: msgspec.Raw
    grant: Grant | None = None
    trace: str = ""  # traceparents, for spans alone


def pack(
    operation: Operation,
    namespace: str,
    time_ms: int,
    request_id: bytes | None = None,
    actor: str = "",
    grant: Grant | None = None,
    trace: str = "",
) -> bytes:
    in_place: Any = operation  # the same bytes as if it were encoded first, with one copy less
    return encode(Command(time_ms, actor, request_id, namespace, in_place, grant, trace))


def put_catalog(catalog: Catalog) -> PutCatalog:
    return PutCatalog(catalog.version, catalog.SerializeToString(deterministic=True))


decode_command = msgspec.msgpack.Decoder(Command).decode
decode_operation = msgspec.msgpack.Decoder(Operation).decode
