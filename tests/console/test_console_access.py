"""Keys, projects and proxies; the keyboard, phones and the dark."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import graphs
import pytest
from console_models import ODD_NAME, STALLS_AT, save_talker
from playwright.sync_api import expect
from serving import Keys, eventually

from bench.processes import ROOT

# For each piece of text, its colour's luminance and that of what is behind it.
LUMINANCES = """() => {
    const parts = colour => colour.match(/[\\d.]+/g).map(Number);
    const linear = level => (level /= 255) <= 0.04045 ? level / 12.92 : ((level + 0.055) / 1.055) ** 2.4;
    const luminance = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b);
    const behind = node => {
        const colour = parts(getComputedStyle(node).backgroundColor);
        return colour[3] === 0 ? behind(node.parentElement) : colour; };
    const hasText = node => [...node.childNodes].some(child => child instanceof Text && child.data.trim());
    return [...document.querySelectorAll("body *")].filter(node => node.checkVisibility() && hasText(node)).map(
        node => [node.textContent, luminance(parts(getComputedStyle(node).color)), luminance(behind(node))]); }"""
UNLABELLED = """() => [...document.querySelectorAll("input, select, textarea")].filter(
    field => !field.labels[0]?.textContent.trim()).map(field => field.name)"""


@pytest.fixture
def guarded(launch, tmp_path):
    """A client with a key for everything, and the means to make more."""
    keys = Keys(tmp_path / "state")
    graphs.save(tmp_path / "models", "negate")
    graphs.save_times(tmp_path / "root/times", 7)
    save_talker(tmp_path / "models/talker")
    key = keys.add("editor", "*")
    return launch(tmp_path / "models", "--state", keys.state, "--allow-root", tmp_path / "root").with_key(key), keys


@pytest.fixture
def prefixed(server):
    """The address of a proxy that has the server under a path, and nothing anywhere else."""

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith("/team/portent/"):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = server.request(self.command, self.path.removeprefix("/team/portent"), dict(self.headers), data=body)
            self.send_response(reply.status_code)
            for name in {"Content-Type", "Content-Security-Policy"} & set(reply.headers):
                self.send_header(name, reply.headers[name])
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}/team/portent"
        proxy.shutdown()


def tab_to(console, target):
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("node => node === document.activeElement"):
            return expect(target).to_have_css("outline-style", "solid")
        console.page.keyboard.press("Tab")
    pytest.fail(f"Tab never reached {target}")


def each_state(console):
    """Yields with each of the page's fullest states on show."""
    console.open(model=ODD_NAME).button("Key and project").click()
    console.predict()
    expect(console.region("Traffic").get_by_role("table")).to_be_visible()
    yield
    console.open(model="colour").button("Predict").click()
    expect(console.errors).to_be_visible()
    yield
    console.open(model="int64").predict(json.dumps({"instances": [[-(2**63)] * 30]}))
    console.page.get_by_text("The reply as JSON").click()
    yield
    console.open(model="talker").add_context("ba")
    console.say("Z" * 200)
    yield


def test_the_binary_holds_every_file_as_it_is_written(server):
    for file in (ROOT / "src/server/console").iterdir():
        assert server.get(f"/console/{file.name}").content == file.read_bytes(), file.name
    home = server.get("/", headers={"Accept": "text/html"})
    assert (home.text, "default-src 'self'" in home.headers["Content-Security-Policy"]) == (
        server.get("/console/index.html").text,
        True,
    )


def test_it_asks_for_a_key_and_keeps_it_only_in_the_tab(guarded, new_console):
    client, keys = guarded
    key = keys.add("viewer")
    console = new_console(client.url).open()
    console.expected_statuses = {401}
    expect(console.page.get_by_label("Key", exact=True)).to_be_focused()
    expect(console.errors).to_have_text(client.with_key(None).get("/v1/catalog").json()["error"])
    console.connect("wrong")
    expect(console.errors).to_have_text(client.with_key("wrong").get("/v1/catalog").json()["error"])

    console.connect(f" {key} ")
    console.link("negate").click()
    assert console.predict() == console.run_command(PORTENT_KEY=key) == '{"predictions":[-1.0]}'
    expect(console.region("Traffic").get_by_role("row", name="negate")).to_be_visible()
    console.page.reload()
    console.link("talker").click()
    assert console.say("ba")
    assert "event: complete" in console.run_command(PORTENT_KEY=key)
    expect(console.errors).to_have_count(0)

    elsewhere = [console.page.content(), console.page.context.storage_state(), [one.url for one in console.requests]]
    assert key not in json.dumps(elsewhere)

    session = f"{console.session_path()}:countTokens"
    assert client.with_key(key).post(session, {"text": "a"}).ok
    console.button("Key and project").click()
    console.connect("")
    expect(console.models.get_by_role("link")).to_have_count(0)
    assert console.page.evaluate("sessionStorage.length") == 0
    eventually(lambda: client.with_key(key).post(session, {"text": "a"}).status_code == 404)


def test_a_key_for_another_project_shows_that_project(guarded, new_console):
    client, keys = guarded
    assert "error" not in client.project("other").deploy("times", "v1", "times")
    key = keys.add("viewer", "other")
    console = new_console(client.url).open()
    console.expected_statuses = {401, 403}
    console.connect(key)
    expect(console.errors).to_have_text(client.with_key(key).get("/v1/catalog").json()["error"])
    console.connect(key, "other")
    expect(console.models.locator(".name")).to_have_text(["times"])
    console.link("times").click()
    assert json.loads(console.predict()) == {"predictions": [7]}


def test_it_works_under_a_proxys_prefix(prefixed, new_console):
    console = new_console(prefixed).open(model="times")
    assert (console.predict(), prefixed in console.command()) == (console.run_command(), True)
    assert console.open(model="talker").say("ba")
    expect(console.region("Traffic").get_by_role("table")).to_be_visible()


def test_the_keyboard_alone_can_predict_talk_and_stop(console):
    keyboard = console.open().page.keyboard
    tab_to(console, console.link("judge"))
    keyboard.press("Enter")
    expect(console.main.get_by_role("heading", name="judge")).to_be_focused()
    tab_to(console, console.field("Text"))
    keyboard.type(" ba")
    keyboard.press("Control+Enter")
    assert "scores" in console.reply()

    tab_to(console, console.link("staller"))
    console.wait_for_polls("/catalog", 2)  # Polling must not take the focus away.
    keyboard.press("Enter")
    tab_to(console, console.field("Context"))
    keyboard.type("ko")
    tab_to(console, console.button("Add to context"))
    keyboard.press("Space")
    expect(console.page.get_by_role("log")).to_contain_text("tokens")
    tab_to(console, console.field("Message"))
    for count, stop in enumerate([["Escape"], ["Tab", "Enter"]], 1):
        keyboard.type("ba\n")
        expect(console.answers).to_have_count(count)
        expect(console.answers.last).to_contain_text(f"About {STALLS_AT - 1} tokens")
        for key in stop:
            keyboard.press(key)
        expect(console.answers.last).to_contain_text("Stopped")


def test_a_phone_never_scrolls_sideways(new_console, server):
    console = new_console(server.url, viewport={"width": 360, "height": 700})
    for _ in each_state(console):
        assert console.page.evaluate("document.documentElement.scrollWidth") <= 360
        assert console.main.bounding_box()["width"] > 320


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_legible_and_fields_are_labelled(new_console, server, scheme):
    console = new_console(server.url, color_scheme=scheme)
    for _ in each_state(console):
        texts = console.page.evaluate(LUMINANCES)
        assert [text for text, *pair in texts if (max(pair) + 0.05) / (min(pair) + 0.05) < 4.5] == []
        assert {ink > paper for text, ink, paper in texts if text == "Portent"} == {scheme == "dark"}
        assert console.page.evaluate(UNLABELLED) == []
