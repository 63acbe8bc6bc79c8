import pytest

from grainmesh.files import export_file, import_file
from tests.support.files import EXTENSIONS
from tests.support.grains import belief, hashes


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_copy_catches_up_past_a_forgotten_version(embedded, other, tmp_path, extension):
    path = tmp_path / f"all{extension}"
    first = embedded.add("belief", belief())
    middle = embedded.supersede(first, {"object": "tea"})
    export_file(embedded, path)
    import_file(other, path)
    last = embedded.supersede(middle, {"object": "milk"})
    embedded.forget(middle)
    export_file(embedded, path)
    import_file(other, path)
    assert hashes(other.history(last)) == [first, last]
