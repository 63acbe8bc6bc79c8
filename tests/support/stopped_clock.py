"""An embedded store in which time passes, and timers fire, only when a test says so."""

import grainmesh
from grainmesh.files import export_file, import_file
from grainmesh_node.node import Node
from grainmesh_node.role import Alone
from grainmesh_node.state import commands
from grainmesh_node.storage import keys
from grainmesh_node.storage.namespace import latest_state
from tests.support.nodes import rows

START_S = 1_900_000_000
HOUR_S = 3600


class _Stopped(Alone):
    def __init__(self):
        self.time_ms = START_S * 1000
        self.now_ms = lambda: self.time_ms

    def tick_delay_ms(self):
        return 10**15


class StoppedStore(grainmesh.Client):
    def __init__(self, folder):
        self._folder, self._role = folder, _Stopped()
        self.node = Node(folder, embedder="none", role=self._role)
        super().__init__(self.node)

    @property
    def now_ms(self):
        return self._role.time_ms

    def wait(self, seconds):
        """Time passes, and nothing is written."""
        self._role.time_ms += round(seconds * 1000)

    def run(self, seconds=0, namespace="default"):
        """Time passes, and every timer that is due does all of its work."""
        self.wait(seconds)
        while 0 < latest_state(self.node.database, namespace).due_ms <= self.now_ms:
            self.node.log.append([commands.pack(commands.Tick(), namespace, self.now_ms)])

    def held(self, namespace="default"):
        """The addresses of all stored grains, the hidden ones too."""
        return {t.hash for t in self.export_transfers(namespace=namespace) if t.draft}

    def rows(self, namespace="default"):
        return rows(self.node.database, keys.prefix_of(namespace))

    def restore(self, source, extension=".jsonl"):
        """Takes an export of another store, at that store's time."""
        self._role.time_ms = source.now_ms
        export_file(source, path := self._folder.with_suffix(extension))
        report = import_file(self, path)
        self.run()
        return report
