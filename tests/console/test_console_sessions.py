"""Holding a session."""

import json
import re

import pytest
from console_models import CATEGORIES, MARKUP, STALLS_AT
from playwright.sync_api import expect
from serving import events, eventually

CONTEXT = 'it\'s $HOME, `ba` and "ko"'


def turn(content, role="user"):
    return [{"role": role, "content": content}]


def plotted(console):
    """For each category, its points as (share of the answer, score)."""
    lines = console.region("Safety scores").locator("path").evaluate_all("all => all.map(p => p.getAttribute('d'))")
    points = [re.findall(r"([\d.]+),([\d.]+)", line) for line in lines]
    return [[(float(x) / 100, 1 - float(y) / 100) for x, y in line] for line in points]


def is_gone(server, path):
    return server.post(f"{path}:countTokens", {"text": "a"}).status_code == 404


def test_context_and_earlier_turns_shape_the_answers_and_curl_repeats_them(console, server):
    session = server.session("talker")
    tokens = session.add(messages=turn(CONTEXT, "system"))
    expected = [session.answer(messages=turn(message), keep=True) for message in ("ba", "ko")]
    assert expected[0] != server.session("talker").answer(messages=turn("ba"))

    console.open(model="talker").add_context(CONTEXT)
    expect(console.page.get_by_role("log")).to_contain_text(f"{tokens} tokens")
    assert [console.say("ba"), console.say("ko")] == expected

    streamed = re.findall(r"^data: (.*)$", console.run_command(), re.MULTILINE)
    assert "".join(json.loads(data).get("text", "") for data in streamed) == "".join(expected)


def test_plain_text_is_continued_as_it_is(console, server):
    console.open(model="talker").page.get_by_label("Send as").select_option("Plain text")
    console.add_context("ba ko")
    session = server.session("talker")
    session.add("ba ko")
    assert console.say("mi") == session.answer("mi")


def test_it_gives_tokens_a_second(console):
    console.open(model="talker").say("ba", tokens=37)
    footer = console.answers.locator(".note").text_content().replace(",", "")
    time, unit, rate = re.fullmatch(
        r"37 tokens in (\S+) (m?s) · (\S+) tokens/s · cut off at the limit", footer
    ).groups()
    assert float(rate) == pytest.approx(37 / (float(time) / (1000 if unit == "ms" else 1)), rel=0.02)


def test_the_plot_has_the_servers_safety_scores(console, server):
    stream = server.session("talker").stream(messages=turn("ba"), max_output_tokens=20, ts_interval=8)
    scores = [data["ts_scores"] for _, data in events(stream) if "ts_scores" in data]
    console.open(model="talker").say("ba", tokens=20)

    for index, line in enumerate(plotted(console)):
        expected = [(tokens / 20, row[index]) for tokens, row in zip([8, 16, 20], scores, strict=True)]
        assert line == [pytest.approx(point, abs=1e-3) for point in expected]
    expect(console.region("Safety scores").locator("path")).to_have_count(len(CATEGORIES))
    expect(console.main.get_by_role("term")).to_have_text(CATEGORIES)
    expect(console.main.get_by_role("definition")).to_have_text([f"{score:.3f}" for score in scores[-1]])


def test_text_and_scores_show_in_mid_answer_and_stop_drops_the_turn(console, server):
    """This model's classifier never finishes with the answer's 16th word, which holds the stream open."""
    console.open(model="staller").page.get_by_label("Tokens per score").fill("4")
    console.send("ba", tokens=100)
    so_far = server.session("staller").answer(messages=turn("ba"), tokens=STALLS_AT - 1)
    expect(console.answers.locator(".said")).to_have_text(so_far)
    expect(console.answers).to_contain_text(re.compile(f"About {STALLS_AT - 1} tokens .* tokens/s"))
    assert [len(line) for line in plotted(console)] == [STALLS_AT // 4 - 1] * 2
    expect(console.button("Send")).to_be_disabled()

    console.button("Stop").click()
    expect(console.answers).to_contain_text("Stopped, so not kept in the context.")
    expect(console.field("Message")).to_be_focused()
    expect(console.button("Stop")).to_be_disabled()
    # It would wait behind the first call, if that had not been cancelled.
    assert console.say("ko", tokens=5) == server.session("staller").answer(messages=turn("ko"), tokens=5)


def test_generated_markup_stays_text(console, server):
    expected = server.session("heckler").answer(messages=turn(MARKUP))
    assert (console.open(model="heckler").say(MARKUP), MARKUP in expected) == (expected, True)
    expect(console.page.get_by_role("log").locator("img")).to_have_count(0)
    expect(console.main).to_contain_text("no safety scores without --safety-model")


def test_a_refused_message_is_explained_and_given_back(console, server):
    console.expected_statuses = {400}
    message = "Z" * 3000
    console.open(model="talker").say(message)
    expect(console.errors).to_have_text(
        server.session("talker").post("execute", messages=turn(message)).json()["error"]
    )
    expect(console.field("Message")).to_have_value(message)


@pytest.mark.parametrize(
    "leave",
    [
        pytest.param(lambda console: console.button("New session").click(), id="anew"),
        pytest.param(lambda console: console.link("times").click(), id="to another model"),
        pytest.param(lambda console: console.page.goto("about:blank"), id="to another page"),
    ],
)
def test_a_session_is_deleted_when_it_is_left(console, server, leave):
    console.open(model="talker").say("ba")
    path = console.session_path()
    assert not is_gone(server, path)
    leave(console)
    eventually(lambda: is_gone(server, path))
    expect(console.answers).to_have_count(0)
