"""The values in RocksDB. Each is a MessagePack array, so new fields go last, with a default."""

import msgspec

encode = msgspec.msgpack.Encoder().encode

CHECK_BYTES = 8


class Record(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """A grain. The store held it current from `stored_at` until `superseded_at`."""

    blob: bytes
    check: bytes  # the start of its address, to tell a damaged blob from another grain
    stored_at: int
    superseded_by: bytes | None = None
    superseded_at: int | None = None
    verification_status: str | None = None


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


NO_EMBEDDER = "none"


class NamespaceState(msgspec.Struct, array_like=True):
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

    @property
    def total(self) -> int:
        return sum(self.current.values()) + sum(self.superseded.values())

    def embedded_under(self, model: Model | None) -> tuple[int, int]:
        """`embedded` and `embedded_seq` for the cell's present model."""
        return (self.embedded, self.embedded_seq) if model and model.id == self.model else (0, 0)

    def pending(self, model: Model | None) -> int:
        return self.total - self.embedded_under(model)[0]


decode_record = msgspec.msgpack.Decoder(Record).decode
decode_vectors = msgspec.msgpack.Decoder(Vectors).decode
decode_model = msgspec.msgpack.Decoder(Model).decode
decode_state = msgspec.msgpack.Decoder(NamespaceState).decode
