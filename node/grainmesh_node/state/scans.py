"""A scan of one range of keys, at less cost than a transaction's reader of all of them."""

from collections.abc import Iterator

from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys
from grainmesh_node.storage.overlay import Overlay


def rows(txn: Transaction, stem: bytes, start: bytes) -> Iterator[tuple[bytes, bytes]]:
    """As they are when the first is taken, with what the entry's earlier commands wrote."""
    end = keys.after(stem)
    pending = {
        key: layer[key] for layer in (txn.below, txn.writes) for key in layer if stem <= key < end
    }
    with txn.database.latest() as stored:
        yield from Overlay(stored, pending).items(stem, start)
