"""Memory, Graph and Fleet, as a user works them."""

from datetime import datetime
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from tests.support.browser import button, card, link, titles, visit
from tests.support.nodes import wait_until


def tell(db, ns, triple, **more):
    fields = dict(zip(("subject", "relation", "object"), triple.split(), strict=True))
    return db.add("belief", fields | more, namespace=ns)


def add_notes(db, ns, count):
    fields = [{"content": f"note {n}", "created_at": 1000 + n} for n in range(count)]
    db.add_batch([{"grain_type": "event", "fields": each} for each in fields], namespace=ns)


def test_a_recall_shows_why_each_hit_ranked(page, db, ns):
    tell(db, ns, "john likes coffee")
    tell(db, ns, "mary grinds coffee")
    tell(db, ns, "mary owns bicycles")
    hits = db.recall("john coffee", explain=True, namespace=ns)
    visit(page, "memory", ns=ns)
    page.get_by_role("searchbox").fill("john coffee")
    button(page, "Search").click()
    found = card(page, "Best matches")
    expect(titles(found)).to_have_text(["john likes coffee", "mary grinds coffee"])
    expect(found.locator(".score")).to_have_text([f"{hit.score:.3f}" for hit in hits])
    found.locator("summary").first.click()
    for part in ("keyword", "subject"):
        row = found.get_by_role("row").filter(has=page.get_by_role("rowheader", name=part))
        expect(row).to_contain_text(f"+{hits[0].explanation[part]:.3f}")
    page.get_by_label("Type").select_option("event")
    expect(found).to_contain_text("Nothing matches")


def test_a_grain_has_its_fields_history_links_and_journal_and_a_past(page, db, ns):
    numbers = {"big": 2**64 - 1, "float": 1.0, "int": 1, "raw": b"hi", "text": "1"}
    ann = db.acting_as("did:key:ann")
    old = tell(ann, ns, "ann lives_in Paris", context=numbers)
    then = db.get(old, namespace=ns).stored_at
    why = db.add("reasoning", {"premises": [old], "conclusion": "She knows French"}, namespace=ns)
    wait_until(lambda: datetime.now().timestamp() * 1000 > then + 2)
    db.supersede(old, {"object": "Rome", "valid_from": "2023-01-01T00:00:00Z"}, namespace=ns)

    visit(page, "memory", ns=ns, type="belief", grain=old)
    fields, history, links, journal = (
        page.get_by_role("region", name=name) for name in ("Fields", "History", "Links", "Journal")
    )
    shown = ["18446744073709551615", "1.0", "1", "base64 aGk=", "1"]
    expect(fields.locator("dd dd")).to_have_text(shown)
    fields.get_by_text("As JSON").click()
    expect(fields.locator("pre")).to_contain_text('"big": 18446744073709551615, "float": 1.0,')
    expect(titles(history)).to_have_text(["ann lives_in Paris", "ann lives_in Rome"])
    expect(journal.locator(".badge")).to_have_text(["added", "superseded"])
    expect(journal.locator(".row").first).to_contain_text("by did:key:ann")

    listed = titles(card(page, "Newest grains"))
    expect(listed).to_have_text(["ann lives_in Rome"])
    link(history, "Look back to then").first.click()
    expect(listed).to_have_text(["ann lives_in Paris"])
    page.get_by_label("Which time").select_option("valid")
    page.get_by_label("Look back to").fill("2023-01-01T05:30")
    button(page, "Search").click()
    expect(listed).to_have_text(["ann lives_in Rome"])
    at = datetime(2023, 1, 1, 5, 30, tzinfo=ZoneInfo("Asia/Kolkata"))
    assert f"at={int(at.timestamp() * 1000)}" in page.url
    page.go_back()
    expect(listed).to_have_text(["ann lives_in Paris"])

    expect(link(links, "She knows French")).to_be_visible()
    db.forget(why, namespace=ns)
    link(links, "She knows French").click()
    expect(page.get_by_role("complementary")).to_contain_text("This grain is not here")
    expect(journal.locator(".badge")).to_have_text(["added", "forgotten"])


def test_lists_are_paged_and_the_back_button_keeps_the_page(page, db, ns):
    add_notes(db, ns, 60)
    visit(page, "memory", ns=ns)
    listed = titles(page.get_by_role("main"))
    expect(card(page, "Newest grains")).to_contain_text("60 grains")
    for numbers in (range(59, 34, -1), range(34, 9, -1)):
        expect(listed).to_have_text([f"note {n}" for n in numbers])
        button(page, "Next").click()
    expect(listed).to_have_count(10)
    expect(button(page, "Next")).to_be_disabled()
    link(page, "note 3").click()
    link(page, "Fleet").click()
    expect(card(page, "Live feed")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("51–60")).to_be_visible()
    button(page, "Previous").click()
    expect(listed.first).to_have_text("note 34")

    visit(page, "memory", ns=ns, q="note")
    seen = []
    for span in ("1–25", "26–50", "51–60"):
        expect(card(page, "Best matches")).to_contain_text(span)
        seen += listed.all_text_contents()
        button(page, "Next").click(force=True)
    assert sorted(seen) == sorted(f"note {n}" for n in range(60))


def test_each_kind_of_cal_answer_and_a_mistake(page, db, ns):
    tell(db, ns, "john likes coffee")
    add_notes(db, ns, 30)
    visit(page, "memory", ns=ns)
    link(page, "CAL").click()
    main = page.get_by_role("main")

    def run(query):
        page.get_by_label("CAL query").fill(query)
        page.keyboard.press("Control+Enter")

    run("RECALL events LIMIT 30")
    button(page, "Next").click()
    expect(titles(main)).to_have_text([f"note {n}" for n in range(4, -1, -1)])
    run('RECALL LIKE "coffee" WITH score_breakdown')
    expect(main.locator("summary")).to_contain_text("keyword")
    run("RECALL beliefs | GROUP BY subject")
    expect(main.get_by_role("cell")).to_have_text(["john", "1"])
    run("BATCH { n: RECALL events | COUNT, who: RECALL beliefs | SUBJECTS }")
    expect(card(page, "n").locator(".figure")).to_have_text("30")
    expect(card(page, "who").locator(".row")).to_have_text(["john"])
    run("ASSEMBLE FROM b: (RECALL beliefs) FORMAT sml")
    expect(main.locator("pre")).to_contain_text('<belief subject="john"')
    run("EXPLAIN RECALL beliefs")
    expect(main.locator("dt").first).to_be_visible()
    run("/* 🌾 */ RECALL belifs")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean beliefs?")
    expect(main.locator("mark")).to_have_text("belifs")


def test_the_graph_is_drawn_and_grows_by_pointer_and_by_keyboard(page, db, ns):
    for triple in ("ann knows bob", "bob knows cy", "cy knows di", "di knows ed", "ann is ann"):
        tell(db, ns, triple)
    event = db.add("event", {"subject": "ann", "content": "Ann moved"}, namespace=ns)
    visit(page, "graph", ns=ns)
    link(page, "ann").click()
    legend, canvas = page.locator(".legend"), page.get_by_role("application")

    def drawn():
        return canvas.evaluate("""({_cyreg: {cy}}) => Object.fromEntries(
            cy.nodes().map((node) => [node.data("label"), node.renderedPosition()]))""")

    expect(legend).to_contain_text("4 nodes, 4 edges")
    expect(legend.locator(".type")).to_have_text(["name", "event"])
    assert set(drawn()) == {"ann", "bob", "cy", "Ann moved"}
    canvas.dblclick(position=drawn()["cy"])
    expect(legend).to_contain_text("5 nodes, 5 edges")
    button(page, "di").press("Enter")
    button(page, "Expand").press("Enter")
    expect(legend).to_contain_text("6 nodes, 6 edges")
    expect(button(page, "All edges shown")).to_be_focused()
    page.reload()
    expect(legend).to_contain_text("6 nodes, 6 edges")
    page.go_back()
    expect(legend).to_contain_text("5 nodes, 5 edges")
    assert "ed" not in drawn()

    visit(page, "memory", ns=ns, grain=event)
    link(page, "Show in graph").click()
    expect(legend).to_contain_text("2 nodes, 1 edge")
    visit(page, "graph", ns=ns, start="ann", at=1000)
    expect(page.get_by_text("Nothing is connected to that")).to_be_visible()


def test_the_fleet_is_followed_as_it_works(page, db, ns):
    ann, at = db.acting_as("did:key:ann"), {"namespace": ns}
    visit(page, "fleet", ns=ns)
    for words in ("No changes yet", "No ballot is open", "No such tasks", "No action has failed"):
        expect(page.get_by_text(words)).to_be_visible()

    ballot = db.ballots.open("ship v2", voters=["did:key:ann", "did:key:bob"], threshold=1, **at)
    db.tasks.create("Build the image", **at)
    claim = ann.tasks.claim(lease=3600, **at)
    why = db.add("reasoning", {"conclusion": "v2 fixes the leak"}, **at)
    action = db.actions.plan("deploy", resource="svc/api", because=[why], **at)
    action = db.actions.move(action, "executing", **at)
    db.actions.move(action, "failed", fields={"error": "out of disk"}, **at)
    expect(card(page, "Open ballots")).to_contain_text("0 for, 0 against")
    for words in ("Build the image", "in progress", "did:key:ann", "lease ends"):
        expect(card(page, "Tasks").locator(".row")).to_contain_text(words)
    expect(card(page, "Failed actions")).to_contain_text("disktried because v2 fixes the leak")
    db.add("action", {"tool_name": "pay", "content": "declined", "is_error": True}, **at)
    db.add("action", {"tool_name": "ping", "content": "pong", "is_error": False}, **at)
    expect(card(page, "Failed actions").locator(".error")).to_have_text(["declined", "out of disk"])
    expect(card(page, "Live feed")).to_contain_text("ping pong")

    ann.ballots.vote(ballot, agree=True, **at)
    ann.tasks.move(claim, "completed", **at)
    db.forget(why, **at)
    expect(card(page, "Outcomes").locator(".row")).to_contain_text("ship v2passed1 for")
    expect(page.get_by_text("No ballot is open")).to_be_visible()
    expect(card(page, "Live feed")).to_contain_text("did:key:ann votes for")
    expect(page.get_by_text("v2 fixes the leak")).to_have_count(0)
    page.get_by_label("Task state").select_option("completed")
    expect(card(page, "Tasks").locator(".row")).to_contain_text("Build the imagecompleted")


def test_the_feed_is_bounded_can_pause_and_outlasts_an_outage(page, db, ns):
    visit(page, "fleet", ns=ns)
    feed = card(page, "Live feed")
    expect(feed).to_contain_text("No changes yet")
    add_notes(db, ns, 150)
    expect(titles(feed)).to_have_text([f"note {n}" for n in range(149, 49, -1)])

    button(feed, "Pause").click()
    with page.expect_response(lambda reply: "/changes" in reply.url and "held" in reply.text()):
        db.add("event", {"content": "held"}, namespace=ns)
    page.route("**/changes", lambda route: route.abort())
    expect(feed.get_by_role("alert")).to_contain_text("did not answer")
    expect(titles(feed).first).to_have_text("note 149")
    db.add("event", {"content": "missed"}, namespace=ns)
    page.unroute("**/changes")
    button(feed, "Resume").click()
    expect(titles(feed).nth(1)).to_have_text("held")
    expect(titles(feed).first).to_have_text("missed")

    db.add_batch([{"grain_type": "event", "fields": {"content": "flood"}}] * 1500, namespace=ns)
    expect(feed).to_contain_text("came too fast to show")
    assert feed.locator(".row").count() <= 100
