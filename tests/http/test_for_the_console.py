"""The parts of the API that the console's grain panel and rates rest on."""

from grainmesh_node.query import audit


def test_the_journal_is_read_for_one_grain_even_a_forgotten_one(web, ns, monkeypatch):
    events = [{"grain_type": "event", "fields": {"content": str(n)}} for n in range(3)]
    _, old, other = web.ask("batch-add", {"grains": events}, ns)["hashes"]
    web.ask("forget", {"hash": other}, ns)
    web.ask("set-verification", {"hash": old, "status": "verified"}, ns)
    new = web.ask("supersede", {"hash": old, "changes": {"content": "new"}}, ns)["hash"]

    def pages(address):
        found, token = [], ""
        while token or not found:
            page = web.ask("read-journal", {"hash": address, "page_token": token}, ns)
            found.append([c["kind"] for entry in page["entries"] for c in entry["changes"]])
            token = page["next_page_token"]
        return found

    assert pages(old) == [["added", "verified", "superseded"]]
    assert pages(new) == [["added", "superseded"]]
    assert pages(other) == [["added", "forgotten"]]
    assert pages("0" * 64) == [[]]
    assert web.post("read-journal", {"hash": "x"}, ns).json()["field"] == "hash"
    monkeypatch.setattr(audit, "_CHANGES_A_SEARCH", 1)
    assert pages(old) == [["added"], [], ["verified"], ["superseded"], []]


def test_the_status_counts_calls_and_not_itself(web, ns):
    def totals():
        [cell] = web.http.get("/api/status?sizes=false").json()["cells"]
        return cell["replicas"][0]["calls"]

    before = totals()
    web.ask("add", {"grain_type": "event", "content": "x"}, ns)
    web.ask("count", {}, ns)
    assert web.post("get", {"hash": "0" * 64}, ns).status_code == 404
    after = totals()
    assert [after[kind] - before[kind] for kind in ("writes", "reads", "errors")] == [1, 2, 1]
