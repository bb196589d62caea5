"""Listing models, and trying tensor models."""

import base64
import io
import json
from pathlib import Path

import graphs
import pytest
from console_models import COLOURS, MARKUP, ODD_NAME
from PIL import Image
from playwright.sync_api import expect

AWKWARD = """it's "so" $HOME `id` $(id) \\n \\ ! %s\n\tü 🙂 ' '' ba ko"""
DROP = """([name, content]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([Uint8Array.fromBase64(content)], name));
    return transfer; }"""


def png():
    file = io.BytesIO()
    Image.new("RGB", (40, 30), (120, 30, 200)).save(file, "PNG")
    return file.getvalue()


def assert_bars_show(console, prediction):
    labels, figures, shares = zip(*console.bars(), strict=True)
    assert (list(labels), list(map(float, figures))) == (prediction["labels"], prediction["scores"])
    assert shares == pytest.approx(prediction["scores"], abs=0.01)


def test_it_lists_models_versions_and_signatures(console, server):
    console.open()
    expect(console.models.locator(".name")).to_have_text(
        [m["name"] for m in server.get("/v1/catalog").json()["models"]]
    )
    expect(console.link("talker")).to_contain_text("language")

    console.link("tagged").click()
    signature = server.get("/v1/models/tagged/signature").json()
    for side in ("inputs", "outputs"):
        cells = console.page.get_by_role("table", name=side).locator("tbody :is(th, td)")
        expect(cells).to_have_text([tensor[field] for tensor in signature[side] for field in ("name", "type")])

    console.link("talker").click()
    expect(console.region("Signature")).to_contain_text("context: 2,048 tokens")

    console.link("times").click()
    expect(console.main.get_by_role("link")).to_have_text(["Version 1", "Version 2 default"])
    assert json.loads(console.predict()) == {"predictions": [3]}
    console.main.get_by_role("link", name="Version 1").click()
    expect(console.region("With curl")).to_contain_text("/versions/1:predict")
    assert json.loads(console.predict()) == {"predictions": [2]}
    console.page.go_back()
    expect(console.region("With curl")).to_contain_text("/versions/2:predict")


def test_it_follows_the_served_folder_from_empty_through_broken_to_ready(launch, new_console, tmp_path):
    client = launch(tmp_path)
    console = new_console(client.url).open()
    console.expected_statuses = {503}
    expect(console.models).to_contain_text("None yet")

    (tmp_path / "negate.onnx").write_text("not a model")
    expect(console.link("negate")).to_contain_text("failed")
    console.link("negate").click()
    expect(console.errors).to_have_text(client.get("/v1/models/negate/versions/1/signature").json()["error"])

    graphs.save(tmp_path, "negate")
    assert json.loads(console.predict()) == {"predictions": [-1]}
    expect(console.errors).to_have_count(0)

    (tmp_path / "negate.onnx").write_text("not a model")
    expect(console.main).to_contain_text("Its newer files are not being served")


@pytest.mark.parametrize("model", ["tagged", "embedder", "wide"])
def test_the_prefilled_request_works_here_and_with_curl(console, server, model):
    shown = console.open(model=model).predict()
    reply = server.cloud(model, console.field("Request").input_value()).text
    assert ("predictions" in json.loads(reply), reply[:20_000], console.run_command()) == (True, shown, reply)


def test_typed_text_gets_bars_and_a_command_that_survives_the_shell(console, server):
    console.open(model="judge").field("Text").fill(AWKWARD)
    shown = console.predict()
    reply = server.cloud("judge", {"instances": [AWKWARD], "parameters": {"top_k": 5}})
    assert shown == console.run_command() == reply.text
    assert_bars_show(console, reply.json()["predictions"][0])

    # An echo, since the classifier would not notice every slip in quoting.
    console.open(model="strings").field("Request").fill(json.dumps({"instances": [AWKWARD]}, indent=1))
    assert json.loads(console.run_command()) == {"predictions": [AWKWARD]}


def test_a_map_of_probabilities_gets_bars_with_the_highest_first(console, server):
    flower = [6.1, 2.8, 4.7, 1.2]
    console.open(model="iris").predict(json.dumps({"instances": [flower]}))
    scores = server.predict("iris", [flower])[0]["output_probability"]
    labels = sorted(scores, key=scores.get, reverse=True)
    assert labels != list(scores)
    assert_bars_show(console, {"labels": labels, "scores": [scores[label] for label in labels]})


def test_the_copy_button_copies_the_command(new_console, server):
    console = new_console(server.url, permissions=["clipboard-read", "clipboard-write"]).open(model="times")
    console.button("Copy").click()
    expect(console.region("With curl")).to_contain_text("Copied")
    assert console.page.evaluate("navigator.clipboard.readText()") == console.command()


@pytest.mark.parametrize("dropped", [True, False])
def test_an_image_gets_labelled_bars_and_a_command(console, server, tmp_path, dropped):
    file, content = tmp_path / "-it's a $(photo).png", base64.b64encode(png()).decode()
    file.write_bytes(png())
    console.open(model="colour").button("Predict").click()
    expect(console.errors).to_have_text("Choose an image first.")
    if dropped:
        transfer = console.page.evaluate_handle(DROP, [file.name, content])
        console.page.get_by_text("Drop a JPEG").dispatch_event("drop", {"dataTransfer": transfer})
    else:
        console.page.get_by_label("choose one").set_input_files(file)

    reply = server.cloud("colour", {"instances": [{"b64": content}], "parameters": {"top_k": 5}})
    assert console.reply() == console.run_command(tmp_path) == reply.text
    assert_bars_show(console, reply.json()["predictions"][0])
    assert console.bars()[0][0] == COLOURS[2]
    expect(console.main.get_by_role("img")).to_have_count(1)
    expect(console.page.get_by_alt_text("The chosen image")).to_have_js_property("naturalWidth", 40)


def test_numbers_are_shown_as_the_server_spelled_them(console):
    integers = [2**63 - 1, -(2**63), 2**53 + 1]
    console.open(model="int64").predict(json.dumps({"instances": [integers]}))
    assert [figure for _, figure, _ in console.bars()] == list(map(str, integers))

    console.open(model="float32").predict('{"instances": [[NaN, -Infinity, -0.5, 1.5]]}')
    _, figures, shares = zip(*console.bars(), strict=True)
    assert (figures, shares) == (("NaN", "-Infinity", "-0.5", "1.5"), pytest.approx([0, 0, 0.25, 0.75], abs=0.01))


def test_it_says_what_it_leaves_out_and_saves_the_whole(console, server):
    request = json.dumps({"instances": [list(range(1000))] * 11})
    console.open(model="int64").predict(request)
    reply = server.cloud("int64", request).text
    assert len(console.bars()) == 10 * 12
    expect(console.main).to_contain_text("Only the first 12 of 1,000 values")
    expect(console.main).to_contain_text("Only the first 10 of 11 predictions")
    console.page.get_by_text("The reply as JSON").click()
    expect(console.main.get_by_text(f"Only the first 20,000 of {len(reply):,} characters")).to_be_visible()
    with console.page.expect_download() as saved:
        console.page.get_by_role("link", name="Save the whole reply").click()
    assert Path(saved.value.path()).read_text() == reply

    expect(console.open(model="vast").main).to_contain_text("too many values to fill in")


def test_errors_are_shown_in_the_servers_words(console, server):
    console.expected_statuses = {400, 404}
    console.open(model="int64").predict()
    for request in ('{"instances": [[0.5]]}', json.dumps({MARKUP: 1}), "{"):
        console.field("Request").fill(request)
        console.button("Predict").click()
        error = server.cloud("int64", request).json()["error"]
        expect(console.errors).to_have_text(error if isinstance(error, str) else error["message"])
        assert console.bars() == []

    expect(console.open(model="absent").errors).to_have_text(server.get("/v1/models/absent/signature").json()["error"])


def test_names_and_outputs_stay_text(console):
    console.open().link(ODD_NAME).click()
    expect(console.main.get_by_role("heading", level=2)).to_have_text(ODD_NAME)
    expect(console.main.get_by_role("link")).to_have_text(f"Version {ODD_NAME} default")
    assert json.loads(console.predict()) == json.loads(console.run_command()) == {"predictions": [5]}
    expect(console.region("Traffic").get_by_role("rowheader", name=f"{ODD_NAME}/{ODD_NAME}")).to_be_visible()

    console.open(model="strings").predict(json.dumps({"instances": [MARKUP]}))
    expect(console.main.locator(".output")).to_have_text(json.dumps(MARKUP))
    expect(console.page.locator("img[onerror]")).to_have_count(0)
