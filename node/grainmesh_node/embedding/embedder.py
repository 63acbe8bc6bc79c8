"""What the node asks of an embedding model."""

from collections.abc import Sequence
from typing import Protocol

from grainmesh_api.errors import Unavailable


class Refused(Unavailable):
    """A failure that one of the texts may have caused."""


class Embedder(Protocol):
    """Thread-safe; failures raise `Unavailable`."""

    source: str
    """The `--embedder` value that loads this model again, from any working directory."""

    identity: str
    """Equal for two embedders exactly when their vectors are comparable."""

    dimensions: int

    chunk_bytes: int
    """How much of a grain's text one vector stands for."""

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        """One finite, little-endian float32 vector for each text. Long texts are cut."""

    def close(self) -> None: ...
