import pytest

from tests.support.hosted_cluster import hosted_cluster


@pytest.fixture
def cluster(tmp_path):
    with hosted_cluster(tmp_path / "cluster") as hosted:
        yield hosted
