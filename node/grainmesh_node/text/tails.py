"""The changes that tantivy has not committed, kept in memory by namespace."""

from grainmesh_node.tenants import tenants_of
from grainmesh_node.text.segments import Document, Searcher, Update


class Tail:
    __slots__ = ("documents", "replaced")

    def __init__(self) -> None:
        self.documents: dict[int, Document] = {}
        self.replaced: set[int] = set()  # whatever tantivy has for these is out of date


class Tails:
    def __init__(self) -> None:
        self.by_namespace: dict[str, Tail] = {}
        self.size_bytes = 0

    def add(self, updates: list[Update]) -> None:
        tails = self.by_namespace
        for namespace, seq, doc, new in updates:
            tail = tails.get(namespace) or tails.setdefault(namespace, Tail())
            if not new:
                tail.replaced.add(seq)
                tail.documents.pop(seq, None)
            if doc:
                tail.documents[seq] = doc
                self.size_bytes += len(doc.terms) + 200

    def count_documents(self) -> int:
        """Needs no lock."""
        return sum(len(tail.documents) for tail in self.by_namespace.copy().values())

    def updates(self) -> list[Update]:
        """None is new, since a commit that failed may have stored it all the same."""
        return [
            (namespace, seq, tail.documents.get(seq), False)
            for namespace, tail in self.by_namespace.items()
            for seq in tail.replaced | tail.documents.keys()
        ]

    def growth(self, last: Searcher) -> dict[str, tuple[int, int] | None]:
        """The documents and the length that each tenant gains, or None if it must be measured."""
        growth: dict[str, tuple[int, int] | None] = {}
        for namespace, tail in self.by_namespace.items():
            for tenant in tenants_of(namespace, with_superseded=True):
                growth[tenant] = None
                if last.has_measured(tenant) and not tail.replaced:
                    lengths = [
                        doc.length for doc in tail.documents.values() if doc.tenant == tenant
                    ]
                    growth[tenant] = len(lengths), sum(lengths)
        return growth
