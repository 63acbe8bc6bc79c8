"""An embedded store in which time passes, and timers fire, only when a test says so."""

import grainmesh
from grainmesh.files import export_file, import_file
from grainmesh_node.node import Node
from grainmesh_node.storage import keys
from tests.support.clocks import Stopped, tick
from tests.support.nodes import rows

START_S = 1_900_000_000
HOUR_S = 3600


class StoppedStore(grainmesh.Client):
    def __init__(self, folder):
        self._folder, self.now_ms = folder, START_S * 1000
        self.node = Node(folder, embedder="none", role=Stopped(lambda: self.now_ms, ticks=False))
        super().__init__(self.node)

    def wait(self, seconds):
        """Time passes, and nothing is written."""
        self.now_ms += round(seconds * 1000)

    def run(self, seconds=0, namespace="default"):
        """Time passes, and every timer that is due does all of its work."""
        self.wait(seconds)
        tick(self.node, self.now_ms, namespace)

    def held(self, namespace="default"):
        """The addresses of all stored grains, the hidden ones too."""
        return {t.hash for t in self.export_transfers(namespace=namespace) if t.draft}

    def rows(self, namespace="default"):
        return rows(self.node.database, keys.prefix_of(namespace))

    def restore(self, source, extension=".jsonl"):
        """Takes an export of another store, at that store's time."""
        self.now_ms = source.now_ms
        export_file(source, path := self._folder.with_suffix(extension))
        report = import_file(self, path)
        self.run()
        return report
