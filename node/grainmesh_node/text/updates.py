"""What the keyword index should hold for a grain, from a write or from RocksDB."""

from collections.abc import Iterator

from grainmesh_api.codec import payload_of
from grainmesh_api.errors import Error
from grainmesh_node.state.transaction import TextChange
from grainmesh_node.storage import touched
from grainmesh_node.storage.database import Snapshot
from grainmesh_node.storage.namespace import NamespaceReader, checked_address, namespaces
from grainmesh_node.storage.records import Record
from grainmesh_node.tenants import tenant_of
from grainmesh_node.text import analysis
from grainmesh_node.text.forms import keyword_text
from grainmesh_node.text.segments import Update, document


def update_of(namespace: str, change: TextChange) -> Update:
    seq = change.seq
    if change.payload is None:
        return namespace, seq, None, change.new
    terms = analysis.terms(keyword_text(change.code, change.payload))
    tenant = tenant_of(namespace, change.current)
    return namespace, seq, document(seq, tenant, change.current, terms), change.new


def change_of(seq: int, record: Record | None, new: bool) -> TextChange:
    if record is None:
        return TextChange(seq)
    try:
        checked_address(record)
    except Error:  # the store still opens, so that `grainmesh verify` can name the grain
        return TextChange(seq)
    current = record.superseded_by is None
    return TextChange(seq, record.blob[2], payload_of(record.blob), current, new)


def changes_since(snapshot: Snapshot, index: int | None) -> Iterator[tuple[str, TextChange]]:
    """What an index lacks that has reached `index`, or that is empty."""
    if index is None:
        for reader in namespaces(snapshot):
            yield from ((reader.name, change_of(*found, new=True)) for found in reader.records())
    else:
        for touch in touched.since(snapshot, index):
            reader = NamespaceReader(snapshot, touch.namespace)
            for seq in touch.texts:
                yield reader.name, change_of(seq, reader.record(seq), new=False)
