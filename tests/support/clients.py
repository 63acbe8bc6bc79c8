"""One way to get a client for each interface, so that one suite runs through all of them."""

import asyncio
import threading
from contextlib import contextmanager

import grainmesh
from grainmesh_router.standalone import serve
from tests.support.faces import faces
from tests.support.hosted_cluster import hosted_cluster

INTERFACES = ["embedded", "server", "aio", "cluster"]


class _Part:
    def __init__(self, part, face):
        self._part, self._face = part, face

    def __getattr__(self, name):
        return self._face(getattr(self._part, name))


class Awaiting:
    """An asyncio client behind the blocking client's face, on a loop of its own."""

    def __init__(self, client):
        self._client = client
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def _run(self, awaitable):
        async def wait():
            return await awaitable

        return asyncio.run_coroutine_threadsafe(wait(), self._loop).result()

    def _iterate(self, items):
        end = object()
        while (found := self._run(anext(items, end))) is not end:
            yield found

    def __getattr__(self, name):
        return self._face(getattr(self._client, name))

    def _face(self, part):
        if not callable(part):
            return _Part(part, self._face)

        async def call(args, kwargs):
            result = part(*args, **kwargs)
            return result if isinstance(result, grainmesh.aio.Client) else await result

        def method(*args, **kwargs):
            result = self._run(call(args, kwargs))
            if isinstance(result, grainmesh.aio.Client):
                return _Part(result, self._face)
            return self._iterate(result) if isinstance(result, grainmesh.aio.Items) else result

        return method

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._run(self._client.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


@contextmanager
def client_for(interface, folder, embedder="none"):
    if interface in faces():
        with faces()[interface].client(folder, embedder) as db:
            yield db
        return
    if interface == "embedded":
        with grainmesh.open(folder, embedder=embedder) as db:
            yield db
        return
    if interface == "cluster":
        with hosted_cluster(folder, embedder) as hosted, grainmesh.connect(hosted.address) as db:
            yield db
        return
    with serve(folder, port=0, embedder=embedder) as address:
        if interface == "server":
            with grainmesh.connect(address) as db:
                yield db
        else:
            with Awaiting(grainmesh.aio.connect(address)) as db:
                yield db
