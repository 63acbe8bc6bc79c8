"""What holds in every view: text stays text, states explain themselves, and keys are enough."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import button, card, link, titles, visit, watched_page
from tests.support.certificates import Secrets
from tests.support.web import web_server

MARKUP = "<img src=x onerror=alert(1)><b>\"'`${1}</b>"
HOSTILE = f"{MARKUP}\u202egnp.exe\x1b[0m"
SHOWN = f"{MARKUP}U+202Egnp.exeU+001B[0m"


def test_files_come_with_a_strict_policy_and_nothing_else_is_served(web):
    for path in ("/", "/console/main.js", "/console/vendor/cytoscape.esm.min.mjs"):
        reply = web.http.get(path)
        policy = dict(
            rule.split(" ", 1) for rule in reply.headers["content-security-policy"].split("; ")
        )
        assert reply.is_success and policy["default-src"] == policy["frame-ancestors"] == "'none'"
        assert set(policy.values()) == {"'none'", "'self'", "'script'"}
    for path in ("/console/%2E%2E/__init__.py", "/console/core/", "/main.js"):
        assert web.http.get(path).status_code == 404


def test_stored_text_stays_text_in_every_view(page, db):
    ns = "<i>a/b?c#d&e=%2F é</i>"
    ann, at = db.acting_as(MARKUP), {"namespace": ns}
    context = {HOSTILE: "javascript:alert(1)", "__proto__": {"x": 1}, "many": list(range(5000))}
    fields = {"subject": HOSTILE, "relation": MARKUP, "object": "#a, [b]", "context": context}
    grain = ann.add("belief", fields, **at)
    huge = db.add("event", {"content": "x\u202e" * 200_000}, **at)
    db.ballots.open(HOSTILE, voters=[MARKUP], **at)
    db.tasks.create(HOSTILE, queue=MARKUP, **at)
    action = db.actions.move(db.actions.plan(HOSTILE, because=[grain], **at), "executing", **at)
    db.actions.move(action, "failed", fields={"error": HOSTILE}, **at)

    def shows_it(*places):
        for place in places:
            expect(place).to_contain_text(SHOWN)
        assert page.locator("b, i, img[src=x], a:not([href^='#/'])").count() == 0
        assert not {"\u202e", "\x1b"} & set(page.locator("body").inner_text())
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    visit(page, "memory", ns=ns, grain=grain)
    expect(page.get_by_role("region", name="Journal")).to_contain_text(f"by {MARKUP}")
    shown = page.get_by_role("region", name="Fields")
    shows_it(card(page, "Newest grains"), shown)
    expect(shown).to_contain_text("__proto__")
    shown.get_by_text("5,000 items").click()
    expect(button(shown, "Show more (4,950 left)")).to_be_visible()

    visit(page, "memory", ns=ns, grain=huge)
    button(shown, "Show more (398,500 characters left)").click()
    expect(button(shown, "Show more (378,500 characters left)")).to_be_focused()
    visit(page, "memory", ns=ns, tab="cal", cal="RECALL beliefs | SELECT subject")
    shows_it(page.get_by_role("cell"))
    visit(page, "graph", ns=ns)
    page.locator(".chip").click()
    button(page, "#a, [b]").click()
    expect(page.locator(".outline .row")).to_contain_text(f"{MARKUP}‹U+202E›")
    shows_it()
    link(page, "Fleet").click()
    shows_it(
        *(card(page, name) for name in ("Live feed", "Open ballots", "Tasks", "Failed actions"))
    )
    page.locator(".namespace").click()
    expect(page.get_by_role("dialog")).to_contain_text(ns)
    shows_it()


def test_empty_loading_and_failed_say_what_to_do_and_late_answers_are_dropped(page, db, ns):
    visit(page, "graph", ns=ns)
    expect(page.get_by_text("There are no beliefs to draw")).to_be_visible()
    link(page, "Memory").click()
    expect(page.get_by_text("Pick another one above, or add a grain")).to_be_visible()
    for word in ("slow", "quick"):
        db.add("event", {"content": word}, namespace=ns)

    def search(words):
        page.get_by_role("searchbox").fill(words)
        page.keyboard.press("Enter")

    page.route("**/recall", lambda route: None, times=1)  # its answer never comes
    with page.expect_request("**/recall") as slow:
        search("slow")
    expect(page.get_by_role("status")).to_have_text("Loading…")
    with page.expect_event("requestfailed", lambda request: request == slow.value):
        search("quick")
    expect(titles(page)).to_have_text(["quick"])

    page.route("**/recall", lambda route: route.abort(), times=1)
    search("slow")
    expect(page.get_by_role("alert")).to_contain_text("Check that it is running")
    button(page, "Try again").click()
    expect(titles(page)).to_have_text(["slow"])
    page.get_by_label("Ranking").select_option("vector")
    expect(page.get_by_role("alert")).to_contain_text("vector")

    page.route("**/list-namespaces", lambda route: None)  # as while a cell is down
    page.goto("/")
    expect(page.get_by_text("One server, without replicas")).to_be_visible()
    page.route("**/status*", lambda route: route.abort())
    expect(page.get_by_text("Below is the last answer")).to_be_visible()
    expect(page.get_by_text("One server, without replicas")).to_have_count(0)


def test_the_keyboard_alone_picks_a_namespace_recalls_and_opens_a_grain(page, db):
    db.add("event", {"content": "found by keys"}, namespace="keys/here")

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(25):
            page.keyboard.press("Tab")
            if target.evaluate("(element) => element === document.activeElement"):
                expect(target).to_have_css("outline-style", "solid")
                return page.keyboard.press("Enter")
        pytest.fail("Tab does not reach it")

    page.goto("/")
    tab_to(link(page, "Memory"))
    tab_to(page.locator(".namespace"))
    page.keyboard.type("KEYS/")
    tab_to(page.get_by_role("link", name="keys/here 1 grain"))
    expect(titles(page)).to_have_text(["found by keys"])
    page.keyboard.type("/keys\n")
    hit = link(card(page, "Best matches"), "found by keys")
    tab_to(hit)
    expect(page.get_by_role("heading", name="Grain", exact=True)).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("complementary")).to_be_hidden()
    expect(hit).to_be_focused()


# The lowest contrast between any text and what is behind it, as WCAG reckons it.
_CONTRAST = """() => {
  const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const light = (colours) => {
    for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((c) => c / 255)
      .map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const grounds = (e) =>
    e ? [...grounds(e.parentElement), getComputedStyle(e).backgroundColor] : [];
  return Math.min(...[...document.body.querySelectorAll("*")]
    .filter((e) => e.checkVisibility() && [...e.childNodes].some((n) => n instanceof Text))
    .map((e) => light(grounds(e)) / light([getComputedStyle(e).color]))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


def test_both_themes_are_legible_and_a_phone_is_wide_enough(page, db, ns):
    grain = db.add("belief", {"subject": "a", "relation": "is", "object": "b"}, namespace=ns)
    db.ballots.open("ship", voters=["did:key:a"], namespace=ns)
    page.set_viewport_size({"width": 360, "height": 700})
    grounds = {}
    for view, params, sign in [
        ("cluster", {}, ".cell"),
        ("memory", {"q": "ship"}, ".why"),
        ("memory", {"grain": grain}, "aside .row"),
        ("fleet", {}, ".tally"),
        ("graph", {"start": "a"}, ".outline .row"),
    ]:
        visit(page, view, ns=ns, **params)
        expect(page.locator(sign).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate(_CONTRAST) >= 4.5, (view, scheme)
            grounds[scheme] = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert grounds["light"] != grounds["dark"]

    page.get_by_label("Theme").select_option("light")
    ink = page.get_by_role("application").evaluate(
        "({_cyreg}) => _cyreg.cy.nodes()[1].style('color')"
    )
    expect(page.locator("body")).to_have_css("color", ink.replace(",", ", "))
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", grounds["light"])


def test_over_tls_a_scoped_token_gets_its_part_and_stays_out_of_urls(browser, tmp_path):
    secrets = Secrets.made_in(tmp_path / "secrets")
    admin = secrets.token
    with (
        web_server(tmp_path / "data", admin_token=admin, tls=secrets.tls) as web,
        secrets.connect(web.address) as db,
        watched_page(browser, web.url, ignore_https_errors=True) as page,
    ):
        assert web.url.startswith("https:")
        db.add("event", {"content": "ours"}, namespace="team/a")
        db.add("event", {"content": "theirs"}, namespace="other")
        made = db.tokens.create("did:key:bot", ["read"], prefixes=["team/"])

        def sign_in(secret):
            page.get_by_label("Token").fill(secret)
            page.keyboard.press("Enter")

        page.goto("/")
        sign_in("wrong")
        expect(page.get_by_role("alert")).to_contain_text("token")
        sign_in(made.secret)
        expect(titles(page)).to_have_text(["ours"])
        page.reload()
        link(page, "Cluster").click()
        expect(card(page, "Your token")).to_contain_text("did:key:botMayreadNamespacesteam/…")
        visit(page, "memory", ns="other")
        expect(page.get_by_role("alert")).to_contain_text("Pick another namespace")
        assert made.secret not in f"{page.url} {page.requested} {page.context.storage_state()}"

        visit(page, "fleet", ns="team/a")
        expect(card(page, "Live feed")).to_contain_text("ours")
        db.tokens.revoke(made.token.id)
        expect(page.get_by_label("Token")).to_be_visible()
        expect(page.get_by_text("ours", exact=True)).to_have_count(0)
        sign_in(admin)
        link(page, "Cluster").click()
        expect(card(page, "Cell 0")).to_contain_text("2 grains")
        button(page, "Sign out").click()
        assert page.evaluate("sessionStorage.length") == 0
