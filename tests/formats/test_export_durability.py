import os

from grainmesh.files import export_file
from tests.support.grains import belief


def test_the_folder_is_synced_once_the_file_has_its_name(embedded, tmp_path, monkeypatch):
    embedded.add("belief", belief())
    target, fsync, named_at_sync = tmp_path / "out.jsonl", os.fsync, []

    def watched(descriptor):
        if os.path.samestat(os.fstat(descriptor), tmp_path.stat()):
            named_at_sync.append(target.exists())
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)
    export_file(embedded, target)
    assert named_at_sync == [True]
