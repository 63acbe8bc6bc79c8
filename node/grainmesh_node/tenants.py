"""The names under which the search indexes keep namespaces apart."""

from functools import lru_cache

from grainmesh_api.codec import namespace_hash

TAG_BYTES = 9


def tag_of(namespace: str) -> bytes:
    return namespace_hash(namespace)[-TAG_BYTES:]


@lru_cache(maxsize=8192)
def tenant_of(namespace: str, current: bool) -> str:
    """Superseded grains are a tenant of their own, so that they never crowd out current ones."""
    return tag_of(namespace).hex() + ("c" if current else "s")


def tenants_of(namespace: str, with_superseded: bool) -> list[str]:
    current = tenant_of(namespace, True)
    return [current, tenant_of(namespace, False)] if with_superseded else [current]
