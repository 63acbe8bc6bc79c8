"""What is old, gone or unanswered is never shown as current."""

from playwright.sync_api import expect

from tests.support.browser import button, card, link, titles, visit
from tests.support.nodes import wait_until

_SET_HIDDEN = """(hidden) => {
  Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
  document.dispatchEvent(new Event("visibilitychange"));
}"""
_TRIPLE = {"subject": "ann", "relation": "lives_in", "object": "Paris"}


def hold(page, pattern):
    """The next such request, which goes no further until it is told to."""
    held = []
    page.route(pattern, lambda route: held.append(route), times=1)
    wait_until(lambda: page.evaluate("true") and held)  # events come in only during a call
    return held[0]


def test_a_server_that_hangs_is_not_shown_as_serving(page, ns):
    page.clock.install()
    for view, sign, call in [("cluster", ".health.good", "status?*"), ("fleet", ".on", "changes")]:
        visit(page, view, ns=ns)
        expect(page.locator(sign)).to_be_visible()
        hold(page, f"**/{call}")
        page.clock.run_for(7000)
        assert page.locator(sign).count() == 0
        expect(page.get_by_role("alert")).to_contain_text("did not answer")
    button(page, "Pause").dblclick()
    assert page.locator(".live").inner_text() == "stopped"


def test_a_hidden_tab_asks_for_nothing_and_knows_that_it_is_behind(page, ns):
    page.clock.install()
    visit(page, "cluster", ns=ns)
    expect(card(page, "Cell 0")).to_contain_text("grain")
    last = hold(page, "**/status?*")
    page.evaluate(_SET_HIDDEN, True)
    last.continue_()
    expect(page.locator(".health.good")).to_be_visible()
    page.evaluate(
        "() => { const real = fetch; fetch = (...a) => (asked++, real(...a)); asked = 0 }"
    )
    page.clock.run_for(20_000)
    assert page.evaluate("asked") == 0

    page.route("**/status?*", lambda route: None)
    with page.expect_request("**/status?*"):
        page.evaluate(_SET_HIDDEN, False)
    expect(page.locator(".stale")).to_be_visible()
    expect(page.locator(".health.good")).to_have_count(0)


def test_new_figures_leave_selected_text_selected_and_moves_are_shown(page, web, ns):
    visit(page, "cluster", ns=ns)
    page.get_by_text(web.address).select_text()
    status = web.http.get("/api/status").json()
    move = {"source": 0, "target": 1, "slots": 512, "arrived_keys": 1200}
    status["cells"][0]["replicas"][0]["lag"] = 777
    page.route("**/status?*", lambda route: route.fulfill(json=status))
    expect(page.get_by_role("cell", name="777")).to_be_visible()
    assert page.evaluate("getSelection().toString()") == web.address

    status |= {"cluster": "c", "moves": [move, move]}
    expect(card(page, "Slots").locator(".notice")).to_have_text(
        [
            f"512 slots from cell 0 to cell 1: {how}"
            for how in ("1,200 keys moved so far", "waiting")
        ]
    )


def test_an_open_grain_is_followed_until_it_is_forgotten(page, db, ns):
    grain = db.add("belief", _TRIPLE, namespace=ns)
    page.clock.install()
    visit(page, "cluster", ns=ns, grain=grain)
    panel, history = page.get_by_role("complementary"), page.get_by_role("region", name="History")
    expect(history.locator(".badge")).to_have_text(["current"])
    db.set_verification(grain, "retracted", namespace=ns)
    page.clock.run_for(4000)
    expect(history.locator(".badge")).to_have_text(["retracted"])
    db.forget(grain, namespace=ns)
    page.clock.run_for(4000)
    expect(panel).to_contain_text("This grain is not here")
    expect(panel).not_to_contain_text("Paris")


def test_the_graph_marks_old_versions_and_draws_anew_when_asked(page, db, ns):
    old = db.add("belief", _TRIPLE, namespace=ns)
    why = db.add("reasoning", {"premises": [old], "conclusion": "French"}, namespace=ns)
    visit(page, "graph", ns=ns)
    page.get_by_role("searchbox").fill(f" {why} ")
    button(page, "Draw").click()
    expect(button(page, "ann lives_in Paris")).to_be_visible()
    db.supersede(old, {"object": "Rome"}, namespace=ns)
    button(page, "Draw").click()
    expect(button(page, "superseded: ann lives_in Paris")).to_be_visible()


def test_a_feed_that_skipped_ahead_in_a_pause_drops_its_old_rows(page, db, ns):
    secret = db.add("event", {"content": "secret"}, namespace=ns)
    visit(page, "fleet", ns=ns)
    feed = card(page, "Live feed")
    expect(titles(feed)).to_have_text(["secret"])
    button(feed, "Pause").click()
    held = hold(page, "**/changes")
    db.add_batch([{"grain_type": "event", "fields": {"content": "flood"}}] * 1000, namespace=ns)
    db.forget(secret, namespace=ns)
    expect(titles(feed)).to_have_text(["secret"])
    with page.expect_response(lambda reply: "/scan" in reply.url and "flood" in reply.text()):
        held.continue_()
    button(feed, "Resume").click()
    expect(feed).to_contain_text("came too fast to show")
    expect(link(feed, "secret")).to_have_count(0)
