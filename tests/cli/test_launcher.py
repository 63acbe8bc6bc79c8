"""The launcher behind `cluster up`, before it has started any process."""

import psutil
import pytest

import grainmesh
from grainmesh_router.local.cluster import LocalCluster, Options, is_up


def listening():
    return {c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"}


def test_a_refused_folder_leaves_no_port_or_lock_held(tmp_path):
    (tmp_path / "cell-0").mkdir()
    before = listening()
    with pytest.raises(grainmesh.InvalidArgument) as kept_with_its_frames:
        LocalCluster(tmp_path, Options(port=0))
    assert listening() <= before
    assert not is_up(tmp_path)
    assert "holds data" in str(kept_with_its_frames.value)
