"""Reads all of a backup, without restoring it."""

from collections.abc import Callable

from grainmesh_api.errors import Error
from grainmesh_node.storage import keys
from grainmesh_node.storage.soundness import check_value
from grainmesh_router.backup.archive import Archive


def check(archive: Archive, progress: Callable[[int, int], object] = lambda *_: None) -> None:
    """Beyond the checksums: every page decodes, each blob has its address, and the counts agree."""
    summary, namespaces, grains = archive.summary, 0, 0
    has_content = summary.kind == "backup"
    for rows, done_bytes in archive.pages():
        for key, value in rows.items():
            suffix = keys.suffix_of(key)
            namespaces += suffix == keys.STATE
            grains += suffix[:1] == keys.RECORD
            try:
                if has_content:
                    check_value(suffix, value)
            except Error as error:
                raise archive.damaged(
                    error.cause.removesuffix("; run `grainmesh verify`")
                ) from None
        progress(done_bytes, summary.size_bytes)
    if namespaces != summary.namespaces or (has_content and grains != summary.grains):
        raise archive.damaged("it does not have the namespaces and grains that it lists")
