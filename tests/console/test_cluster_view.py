import re

import pytest
from playwright.sync_api import expect

import grainmesh
from tests.support.browser import card, watched_page
from tests.support.nodes import wait_until
from tests.support.processes import finish, start
from tests.support.running_cluster import Running


@pytest.fixture
def announced(tmp_path):
    """The gRPC address and the console's URL, as `cluster up` prints them."""
    options = ("--cells", 1, "--embedder", "none", "--port", 0, "--http-port", 0)
    process = start("cluster", "up", "--data", tmp_path, "--replicas", 3, *options)
    try:
        lines = [process.stdout.readline() for _ in range(3)]
        assert lines[2].startswith("console on "), finish(process).err
        yield lines[0].split()[-1], lines[2].split()[-1]
    finally:
        process.terminate()
        finish(process)


def test_rates_are_live_and_a_dead_replica_is_obvious(browser, announced, tmp_path):
    address, url = announced
    cluster = Running(tmp_path, address)
    with grainmesh.connect(address) as db, watched_page(browser, url) as page:
        db.add("event", {"content": "first"})
        page.goto("/")
        health, cell = page.locator(".health"), card(page, "Cell 0")
        expect(health).to_contain_text("All replicas are serving")
        expect(cell).to_contain_text("1,024 slots · 1 grain")
        expect(cell.get_by_role("row")).to_contain_text(["Disk", *[re.compile(r"\d [KM]iB")] * 3])

        def shows_writes():
            db.add("event", {"content": "more"})
            return page.locator(".writes .figure").inner_text() not in ("–", "0")

        wait_until(shows_writes)
        leading = cell.get_by_role("row").filter(has_text="leader")
        name = leading.locator("bdi").first
        wait_until(lambda: name.inner_text() == cluster.cells()[0]["leader"])
        leader = name.inner_text()

        cluster.kill(0, int(leader.removeprefix("r")))
        expect(page.locator(".health.bad")).to_contain_text(f"{leader} of cell 0 is down")
        expect(cell.locator(".dead")).to_contain_text(re.compile(f"^{leader}.*down"))
        expect(leading).to_have_class("")  # another one, which is not dead
