"""Throughput, latency and jobs."""

import re

import graphs
import pytest
from batching import SLOW, write_lines
from console_models import save_talker
from playwright.sync_api import expect
from serving import eventually

ABOVE_ZERO = re.compile("[1-9]")
SET_HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
    document.dispatchEvent(new Event("visibilitychange", {bubbles: true})); }"""


@pytest.fixture
def quiet(launch, tmp_path):
    """A server that no other test calls."""
    graphs.save(tmp_path / "models", SLOW)
    save_talker(tmp_path / "models/talker")
    (tmp_path / "root").mkdir()
    return launch(tmp_path / "models", "--allow-root", tmp_path / "root")


def figure(console, name):
    return console.page.get_by_role("group", name=name).locator("strong")


def seconds(text):
    number, unit = text.removeprefix("≤ ").replace(",", "").split()
    return float(number) / (1000 if unit == "ms" else 1)


def submit(client, name, inputs):
    fields = {"modelName": f"projects/default/models/{SLOW}", "inputPaths": [inputs], "outputPath": name}
    response = client.project().post("jobs", {"jobId": name, "predictionInput": fields | {"batchSize": 1}})
    assert response.ok, response.text


def test_throughput_and_latency_follow_calls_on_models_and_not_polling(quiet, new_console):
    console = new_console(quiet.url).open(model=SLOW)
    console.wait_for_polls("/metrics", 3)
    expect(figure(console, "Requests a second")).to_have_text("0")
    expect(figure(console, "Mean latency")).to_have_text("–")

    for _ in range(9):
        quiet.predict(SLOW, [2000])
    quiet.fault(SLOW, ["a"])
    expect(figure(console, "Requests a second")).to_have_text(ABOVE_ZERO)
    cells = console.region("Traffic").get_by_role("row", name=SLOW).get_by_role("cell")
    expect(cells).to_have_text(["10", "1", ABOVE_ZERO, ABOVE_ZERO])

    def series(name):
        return [pair for pair in quiet.metrics()[f"portent_model_success_seconds_{name}"] if pair[0]["model"] == SLOW]

    mean = pytest.approx(series("sum")[0][1] / 9, rel=0.01)
    bound = min(float(labels["le"]) for labels, count in series("bucket") if count == 9)
    assert list(map(seconds, cells.all_text_contents()[2:])) == [mean, pytest.approx(bound)]
    assert seconds(figure(console, "Mean latency").text_content()) == mean

    expect(figure(console, "Tokens a second")).to_have_text("0")
    quiet.session("talker").answer("ba")
    expect(figure(console, "Tokens a second")).to_have_text(ABOVE_ZERO)


def test_a_rate_is_the_growth_of_the_counters_over_the_time_that_passed(quiet, new_console):
    console = new_console(quiet.url)
    console.page.clock.install()
    console.page.clock.pause_at("2100-01-01")
    expect(console.open().region("Traffic")).to_contain_text("No model has been called yet")
    for _ in range(30):
        quiet.predict(SLOW, [1])
    console.page.clock.fast_forward(10_000)
    expect(figure(console, "Requests a second")).to_have_text("3")
    console.page.clock.fast_forward(10_000)
    expect(figure(console, "Requests a second")).to_have_text("0")
    expect(console.page.get_by_role("group", name="Requests a second")).to_contain_text("peak 3")


def test_polling_stops_while_the_tab_is_hidden(quiet, new_console):
    """A headless tab is never hidden, so the page is told that it is. Its clock moves only when the test says."""
    console = new_console(quiet.url)
    console.page.clock.install()
    console.page.clock.pause_at("2100-01-01")
    console.open()
    expect(console.region("Traffic")).to_contain_text("No model has been called yet")
    expect(console.region("Jobs")).to_contain_text("No batch jobs yet")

    console.page.evaluate(SET_HIDDEN, True)
    console.requests.clear()
    console.page.clock.run_for(30_000)
    console.page.evaluate("fetch('healthz').then(reply => reply.text())")  # Any poll would have gone before this.
    assert [request.url for request in console.requests if request.resource_type == "fetch"] == [f"{quiet.url}/healthz"]

    quiet.predict(SLOW, [1])
    console.page.evaluate(SET_HIDDEN, False)
    expect(console.region("Traffic").get_by_role("row", name=SLOW)).to_be_visible()


def test_jobs_show_their_progress_even_behind_a_long_queue(quiet, new_console, tmp_path):
    console = new_console(quiet.url).open()
    jobs = console.region("Jobs")
    expect(jobs).to_contain_text("No batch jobs yet")

    write_lines(tmp_path / "root/short.jsonl", [1, "a", 3])
    submit(quiet, "short", "short.jsonl")
    expect(jobs.get_by_role("listitem")).to_have_text(re.compile("short.*succeeded.*100% · 2 predictions · 1 error"))

    write_lines(tmp_path / "root/endless.jsonl", [1] * 8 + [graphs.FOREVER])
    submit(quiet, "endless", "endless.jsonl")
    for number in range(8):
        submit(quiet, f"waiting{number}", "short.jsonl")

    def output():
        return quiet.project().get("jobs/endless").json()["predictionOutput"]

    eventually(lambda: output()["predictionCount"] == "8")
    expect(jobs).to_contain_text("Only the newest 8 are listed")
    expect(jobs.get_by_role("listitem").first).to_have_text(re.compile("endless.*running.*8 predictions"))
    expect(jobs.get_by_role("progressbar", name="endless")).to_have_js_property("value", output()["progress"])
    assert 0 < output()["progress"] < 1


def test_without_metrics_it_says_so_and_the_rest_works(launch, new_console, tmp_path):
    client = launch(graphs.save(tmp_path, "negate"), "--no-metrics")
    console = new_console(client.url)
    console.expected_statuses = {404}
    assert "-1" in console.open(model="negate").predict()
    expect(console.errors).to_have_text(client.get("/metrics").json()["error"])


def test_it_says_when_the_server_is_out_of_reach_and_recovers(console):
    expect(console.open().region("Jobs")).to_contain_text("No batch jobs yet")
    console.page.context.set_offline(True)
    expect(console.errors).to_have_count(3)
    expect(console.errors.first).to_have_text(re.compile("The server does not answer"))
    console.page.context.set_offline(False)
    expect(console.errors).to_have_count(0)
    console.faults = [fault for fault in console.faults if "ERR_INTERNET_DISCONNECTED" not in fault]
