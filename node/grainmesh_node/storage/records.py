"""The values in RocksDB. Each is a MessagePack array, so new fields go last, with a default."""

from enum import IntEnum

import msgspec

from grainmesh_api.errors import InvalidArgument

encode = msgspec.msgpack.Encoder().encode

CHECK_BYTES = 8


class Seal(IntEnum):
    """Marks the grains that the store writes itself. No client can set it."""

    NONE = 0
    BALLOT = 1  # a proposal or a vote
    TALLY = 2
    NOTICE = 3  # of a lifted hold, or of a justification


class Record(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """A grain. The store held it current from `stored_at` until `superseded_at`."""

    blob: bytes
    check: bytes  # the start of its address, to tell a damaged blob from another grain
    stored_at: int
    superseded_by: bytes | None = None
    superseded_at: int | None = None
    verification_status: str | None = None
    basis: bytes | None = None  # its processing_basis, if that is an address
    seal: Seal = Seal.NONE
    lifted: bool = False  # its hold and retention policy no longer bind
    known_from: int | None = None  # if it was imported: when its first store came to hold it
    retractions: tuple[int, ...] = ()  # the times at which it was retracted or reinstated


class Vectors(msgspec.Struct, array_like=True, gc=False):
    """A grain's vectors under one model. A grain without text has no chunks."""

    model: bytes
    chunks: list[bytes]
    given: bool  # by a caller, so it cannot be computed again


class Model(msgspec.Struct, array_like=True, frozen=True):
    """The space of the cell's vectors."""

    id: bytes  # new with each change of model, even back to an earlier one
    source: str
    identity: str
    dimensions: int

    def check_size(self, vector: bytes) -> None:
        if len(vector) != 4 * self.dimensions:
            given = len(vector) // 4
            cause = f"has {given} numbers, but this store's vectors have {self.dimensions}"
            raise InvalidArgument(cause, reason="ERR_DIMENSIONS", field="vector")


NO_EMBEDDER = "none"


class Standing(msgspec.Struct, array_like=True, gc=False):
    """When a consent is in force, by its latest version."""

    from_ms: int
    until_ms: int
    withdrawn: bool

    def holds_at(self, time_ms: int) -> bool:
        return not self.withdrawn and self.from_ms <= time_ms < self.until_ms


class Lease(msgspec.Struct, array_like=True, gc=False):
    claim_seq: int  # of the version that began it
    until_ms: int


class Tally(msgspec.Struct, array_like=True):
    """A ballot's state. It holds no names and no content, which are in its grains."""

    seq: int
    threshold: int
    voter_count: int
    deadline: int | None
    votes: list[tuple[int, bool, bytes]] = []  # the voter's place in the proposal, for?, address
    outcome: bytes | None = None
    passed: bool = False
    written: bytes | None = None
    refusal: str | None = None


class NamespaceState(msgspec.Struct, array_like=True, omit_defaults=True):
    seq: int = 0  # of the last change; a grain is numbered by the change that added it
    head: bytes = b""  # the link of the last journal entry
    current: dict[int, int] = {}  # grains by type byte
    superseded: dict[int, int] = {}
    supersessions: int = 0  # ever, so that a reader can tell whether one happened meanwhile
    forgotten: int = 0
    model: bytes = b""  # the two counts below hold for this model only
    embedded: int = 0
    embedded_seq: int = 0  # every grain up to here has its vectors
    oldest_outcome: bytes = b""  # the lowest request id that is remembered
    expired_outcome: bytes = b""  # the highest that is not any more
    actors: int = 0
    due_ms: int = 0  # no timer is due before this; 0 if there is none
    has_failures: bool = False
    # Until a namespace has had one of these, nothing needs to look for them.
    has_subtrees: bool = False
    has_lineages: bool = False
    has_bases: bool = False
    expiry_s: dict[int, int] = {}  # by type byte
    dropped: bool = False
    has_lapses: bool | None = None  # see validity.py; None if its grains were never listed there
    marks: list[str] = []  # the primitives that any grain was ever marked with
    has_usage: bool = False
    has_worth: bool = False
    half_lives_s: dict[str, int] = {}  # by primitive, in place of the defaults
    decay_strength: float | None = None
    later_chunks: int = 0  # the vectors under `model` that are not the first of their grain
    stored_bytes: int = 0  # of its grains' blobs
    earliest_s: dict[int, int] = {}  # by type byte: no created_at is before this, where known
    # The most by which a grain's created_at is later than the time from which it is known.
    lead_ms: int | None = None
    has_end_terms: bool = False  # see indexes.py; it can be turned on only while there is no grain

    @property
    def total(self) -> int:
        return sum(self.current.values()) + sum(self.superseded.values())

    def embedded_under(self, model: Model | None) -> tuple[int, int]:
        """`embedded` and `embedded_seq` for the cell's present model."""
        return (self.embedded, self.embedded_seq) if model and model.id == self.model else (0, 0)

    def vectors_under(self, model: Model | None) -> int:
        """At most how many vectors there are, with a long grain's counted one by one."""
        return self.embedded + self.later_chunks if model and model.id == self.model else 0

    def pending(self, model: Model | None) -> int:
        return self.total - self.embedded_under(model)[0]


decode_record = msgspec.msgpack.Decoder(Record).decode
decode_vectors = msgspec.msgpack.Decoder(Vectors).decode
decode_standing = msgspec.msgpack.Decoder(Standing).decode
decode_lease = msgspec.msgpack.Decoder(Lease).decode
decode_tally = msgspec.msgpack.Decoder(Tally).decode
decode_model = msgspec.msgpack.Decoder(Model).decode
decode_state = msgspec.msgpack.Decoder(NamespaceState).decode
