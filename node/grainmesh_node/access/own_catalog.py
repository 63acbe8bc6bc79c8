"""The catalog as one node has it. Without cells, that holds only tokens and quotas."""

import threading
from collections.abc import Callable
from typing import Any

from grainmesh_api.v1.cluster_pb2 import Catalog
from grainmesh_node.access.keyring import Keyring
from grainmesh_node.access.registry import Change
from grainmesh_node.state import commands
from grainmesh_node.state.machine import Machine


class OwnCatalog:
    """Keeps a node's keyring current, and changes the catalog of a node that runs alone."""

    def __init__(self, machine: Machine, propose: Callable[[commands.Operation], Any]) -> None:
        self._machine = machine
        self._propose = propose
        self._lock = threading.Lock()
        self._keyring = Keyring(self.read())

    def read(self) -> Catalog:
        return self._machine.catalog() or Catalog()

    def update(self, change: Change) -> Catalog:
        with self._lock:
            catalog = self.read()
            change(catalog)
            if catalog != self.read():
                catalog.version += 1
                self._propose(commands.put_catalog(catalog))
            return catalog

    def spread(self, catalog: Catalog) -> None:
        """There is nobody else to tell."""

    def observe(self, *_: object) -> None:
        if self._machine.catalog_version != self._keyring.version:
            self._keyring = Keyring(self.read())

    def keyring(self) -> Keyring:
        return self._keyring

    def catch_up(self) -> None:
        """Each change comes through this node."""
