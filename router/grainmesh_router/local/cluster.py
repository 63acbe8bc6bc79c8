"""Runs the cluster that a folder's layout describes, and follows changes to that layout."""

import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import filelock

from grainmesh_api import callers
from grainmesh_api.addresses import Address
from grainmesh_api.dialing import Trust
from grainmesh_api.errors import Error, InvalidArgument, Unavailable
from grainmesh_api.secrets import read_admin_secret
from grainmesh_consensus.etcd import member
from grainmesh_node import offline
from grainmesh_node.cell.peers import SERVING
from grainmesh_node.rpc.cells import Cells
from grainmesh_node.rpc.guard import Guard
from grainmesh_node.storage.records import NO_EMBEDDER
from grainmesh_node.web import port as web
from grainmesh_router.admin import balancing
from grainmesh_router.admin.status import cluster_status
from grainmesh_router.init.folder import own_cluster_tls
from grainmesh_router.local import layout as layouts
from grainmesh_router.local import readiness
from grainmesh_router.local.layout import Layout
from grainmesh_router.local.processes import GRAINMESH, Key, Processes, replica_arguments

ROUTER = Key("router")

_POLL_S = 0.1
_STRAGGLER_PATIENCE_S = 15.0


@dataclass(frozen=True)
class Options:
    cells: int | None = None  # of a new cluster: 2
    replicas: int | None = None  # of a new cluster: 3
    host: str = "127.0.0.1"
    port: int = 7410
    node_arguments: Sequence[str] = ()
    embedder: str | None = None  # by default, that of the last run
    tls: Path | None = None
    cluster_tls: Path | None = None  # with tokens on, by default one that the launcher makes
    admin_token_file: Path | None = None
    http_port: int | None = 0
    server_arguments: Sequence[str] = ()  # for the router and the nodes


def run_lock(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / "cluster.lock", blocking=False, thread_local=False)


def is_up(folder: Path) -> bool:
    try:
        with run_lock(folder):
            return False
    except filelock.Timeout:
        return True


class LocalCluster:
    """A context manager. It never restarts a process by itself, so that faults can be tried."""

    def __init__(
        self, folder: Path, options: Options, say: Callable[[str], object] = lambda _: None
    ) -> None:
        member.executable()
        self.folder = folder.expanduser().resolve()
        self._options = options
        self._say = say
        self._mourned: set[int] = set()
        self._waiting_since = 0.0
        token = read_admin_secret(options.admin_token_file) if options.admin_token_file else None
        self.trust = Trust.of(cluster_tls=options.cluster_tls)
        self._guard = Guard.for_clients(options.tls, token, self.trust)
        bound = self._guard.bound(Address(options.host, options.port))
        layouts.check_formats(self.folder)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = run_lock(self.folder)
        try:
            self._lock.acquire(timeout=1.0, blocking=True)
        except filelock.Timeout:
            raise Unavailable(f"the cluster in {self.folder} is already up") from None
        with ExitStack() as held:
            held.callback(self._lock.release)
            # The router starts last, so a busy port is looked for first.
            with web.listen(bound, "--port") as probe:
                self.address = str(Address(bound.host, probe.getsockname()[1]))
                self._http = held.enter_context(web.listen_beside(bound, options.http_port))
            self._http_port = self._http.getsockname()[1]
            self.url = web.url_of(self._http, secure=bool(options.tls))
            if token and not self.trust:
                self.trust = Trust.of(cluster_tls=own_cluster_tls(self.folder))
            self.layout = self._prepare_layout()
            self.processes = Processes(self.folder)
            metadata = callers.metadata_of(token) if token else None
            self.cells = Cells(self.layout.nodes(), self.layout.cluster, metadata, self.trust)
            held.pop_all()

    def _prepare_layout(self) -> Layout:
        options = self._options
        if not (self.folder / layouts.FILE).exists():
            if offline.has_database(self.folder) or any(self.folder.glob("cell-*")):
                raise InvalidArgument(
                    f"{self.folder} holds data but no {layouts.FILE}. Start the cluster in a new "
                    "folder; `grainmesh cluster adopt` brings an embedded store into it"
                )
            layout = layouts.new_layout(options.cells or 2, options.replicas or 3)
            layouts.write_json(self.folder / layouts.FILE, layout)
        with layouts.editing(self.folder) as layout:
            shared = self.trust and self.trust.cluster
            layout.cluster_tls = str(shared.path) if shared else None
            layout.admin_token_file = str(file) if (file := options.admin_token_file) else None
        sizes = {len(cell.replicas) for cell in layout.cells.values()}
        if options.cells not in (None, len(layout.cells)) or options.replicas not in (None, *sizes):
            self._say(
                f"keeping the {len(layout.cells)} cells that this cluster has, and their replicas; "
                "`grainmesh cluster add-cell` and `add-replica` change those"
            )
        return layout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._http.close()
            self.cells.close()
            self.processes.stop(list(self.processes.children))
        finally:
            self._lock.release()

    def keys(self) -> list[Key]:
        return [
            Key(role, number, replica)
            for role in ("etcd", "node")
            for number, cell in self.layout.cells.items()
            for replica in cell.replicas
        ]

    def start(self, key: Key, program: Sequence[str] = GRAINMESH) -> None:
        """Starts one process of the layout, or the router."""
        options = self._options
        tokens = _flags(admin_token_file=options.admin_token_file)
        if key.cell is None or key.replica is None:
            address = Address.parse(self.address)
            where = [f"--host={address.host}", f"--port={address.port}"]
            nodes = f"--nodes={','.join(self.layout.nodes())}"
            guards = [*_flags(tls=options.tls, cluster_tls=self.layout.cluster_tls), *tokens]
            where.append(f"--http-port={self._http_port}")
            command = [*program, "router", nodes, *where, *guards, *options.server_arguments]
            self._http.close()  # held until now, so that no other server took it meanwhile
            return self.processes.start(key, self.address, command)
        config = self.layout.config(self.folder, key.cell, key.replica)
        if key.role == "etcd":
            return self.processes.start_member(key, config)
        arguments = [*replica_arguments(config), f"--join={','.join(config.join)}", *tokens]
        if self._options.embedder or self.layout.no_embedder:
            arguments.append(f"--embedder={self._options.embedder or NO_EMBEDDER}")
        http_port = (config.listen or config.address).port + layouts.HTTP_OFFSET
        arguments += [f"--http-port={http_port}", *options.server_arguments]
        command = [*program, "node", *arguments, *self._options.node_arguments]
        return self.processes.start(key, str(config.address), command)

    def up(self) -> None:
        """Starts everything, and returns when the router serves every slot."""
        self.processes.end_leftovers()
        for key in self.keys():
            self.start(key)
        self._await(self._cells_serve)
        self._mark_founded()
        if not self.layout.router:  # the first start, or one that was interrupted
            balancing.rebalance(self.cells)
            self._await(lambda: not cluster_status(self.cells, sizes=False).moves)
        self.start(ROUTER)
        self._await(self._router_serves)
        with layouts.editing(self.folder) as layout:
            layout.router = self.address
            if self._options.embedder:
                layout.no_embedder = self._options.embedder == NO_EMBEDDER

    def _cells_serve(self) -> bool:
        """A replica that is slow to come back does not keep the others from being used."""
        cells = {cell.cell: cell for cell in cluster_status(self.cells, sizes=False).cells}
        patient = time.monotonic() - self._waiting_since < _STRAGGLER_PATIENCE_S
        for number, wanted in self.layout.cells.items():
            cell = cells.get(number)
            if cell is None or not any(replica.state == SERVING for replica in cell.replicas):
                return False
            whole = cell.healthy and len(cell.replicas) == len(wanted.replicas)
            if not whole and (patient or not wanted.founded):
                return False
        return True

    def _router_serves(self) -> bool:
        at = Address.parse(self.address).on_this_host()
        if self._guard.tls:
            return readiness.by_https(Address(at.host, self._http_port))
        return readiness.by_grpc(at)

    def _await(self, reached: Callable[[], bool]) -> None:
        self._waiting_since = said_at = time.monotonic()
        while True:
            with suppress(Unavailable):
                if reached():
                    return
            for key, child in self.processes.children.items():
                if child.poll() is not None:
                    raise Error(f"{key} stopped while starting: {self._last_words(key)}")
            if time.monotonic() - said_at > _STRAGGLER_PATIENCE_S:
                said_at = time.monotonic()
                self._say(
                    f"still starting; the logs are in {self.folder / 'logs'}. If most of a cell's "
                    "data is gone, stop this and run `grainmesh cluster recover`"
                )
            time.sleep(_POLL_S)

    def _last_words(self, key: Key) -> str:
        path = self.processes.log_path(key)
        with path.open("rb") as log:
            log.seek(max(path.stat().st_size - 2000, 0))
            lines = log.read().decode(errors="replace").strip().splitlines()
        return f"{lines[-1] if lines else 'it said nothing'} (in {path})"

    def _mark_founded(self) -> None:
        """A cell that the catalog lists whole never founds again."""
        listed = self.cells.catalog.cells
        new = [
            number
            for number, cell in self.layout.cells.items()
            if not cell.founded
            and number in listed
            and len(listed[number].replicas) >= len(cell.replicas)
        ]
        if new:
            with layouts.editing(self.folder) as layout:
                for number in new:
                    layout.cells[number].founded = self.layout.cells[number].founded = True

    def follow_layout(self) -> None:
        """Starts what was added to the layout, stops what was taken out, and reports deaths."""
        starts, self.layout = self.layout.starts, layouts.load(self.folder)
        wanted = [*self.keys(), ROUTER]
        if unwanted := [
            key for key in self.processes.children if key not in wanted and key.role != "router"
        ]:
            self.processes.stop(unwanted)
        for key in wanted:
            child = self.processes.children.get(key)
            if child is None or (self.layout.starts != starts and child.poll() is not None):
                self.start(key)
                self._say(f"started {key}")
            elif child.poll() is not None and child.pid not in self._mourned:
                self._mourned.add(child.pid)
                start = f"grainmesh cluster start --data {shlex.quote(str(self.folder))}"
                self._say(f"{key} has stopped; `{start}` starts it again")
        if not all(cell.founded for cell in self.layout.cells.values()):
            with suppress(Unavailable):
                self.cells.refresh()
                self._mark_founded()


def _flags(**values: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items() if value]
