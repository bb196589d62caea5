"""The cases from the field that only HTTP or a command can carry. The others are in test_field_cases.py."""

# ruff: noqa: F811 (an imported fixture is a parameter too)

import base64
import json
import re

import numpy as np
import onnx
import pytest
import wire_formats as formats
from field_cases import (
    ROW,
    copy_half,
    decoy_beside,
    never_opened,
    refusal,
    save_times,
    serve_alone,
    servers,  # noqa: F401
    turned_jpegs,
    two_language_versions,
)
from serving import run
from wire_formats import DEEP_LISTS, DEEP_OBJECTS, VERTEX, dumps, receive, send

from bench.processes import CPUS, portent


@pytest.fixture
def floats(servers):
    client = servers("floats")
    yield client
    assert client.predict("floats", ROW) == ROW


def status(client, method, path, body=None, headers=None):
    return receive(send(client, method.upper(), path, body, headers))[0].status


def operations(client):
    """The method, path and description of every route."""
    paths = client.get("/openapi.json").json()["paths"]
    yield from ((method, path, operation) for path in paths for method, operation in paths[path].items())
    yield "get", VERTEX["AIP_HEALTH_ROUTE"], {}
    yield "post", VERTEX["AIP_PREDICT_ROUTE"], paths["/v1/projects/{project}/models/{model}:predict"]["post"]


def filled_in(path, **names):
    names = {"project": "default", "model": "floats", "version": "1"} | names
    return re.sub(r"\{(\w+)\}", lambda match: names.get(match[1], "absent"), path)


@pytest.mark.parametrize("host", ["other.test", ":8080", "", "localhost@other.test", "127.0.0.1.other.test"])
def test_no_route_answers_under_a_rebound_name(floats, host):
    for method, path, _ in operations(floats):
        assert status(floats, method, filled_in(path), headers={"Host": host}) == 403, path


@pytest.mark.parametrize("name", ["..", "../decoy", "..%2Fdecoy", "%2e%2e%2fdecoy", "..%2F..%2Fdecoy"])
def test_no_part_of_any_path_can_lead_out_of_the_served_folder(floats, name):
    with never_opened(decoy_beside(floats)):
        for method, path, _ in operations(floats):
            for part in re.findall(r"\{(\w+)\}", path):
                assert status(floats, method, filled_in(path, **{part: name})) == 400, (path, part)


def test_no_name_in_a_body_can_lead_out_of_the_served_folder(floats):
    (floats.root / "in.jsonl").write_text("[1, 2]\n")
    api, files = floats.project(), {"inputPaths": ["in.jsonl"], "outputPath": "out"}
    model = "projects/default/models/"
    api.post("models", {"name": "made"})
    with never_opened(decoy_beside(floats)):
        for path, body in [
            ("models", {"name": "../decoy"}),
            ("models/made/versions", {"name": "../decoy", "deploymentUri": str(floats.folder / "floats")}),
            ("models/made/versions", {"name": "v", "deploymentUri": "../decoy"}),
            ("models/made/versions", {"name": "v", "deploymentUri": f"file://{floats.root}/..%2Fdecoy"}),
            ("jobs", {"jobId": "../decoy", "predictionInput": files | {"modelName": model + "floats"}}),
            ("jobs", {"jobId": "j", "predictionInput": files | {"modelName": model + "../decoy"}}),
            ("jobs", {"jobId": "j", "predictionInput": files | {"versionName": model + "floats/versions/../decoy"}}),
            ("jobs", {"jobId": "j", "predictionInput": files | {"uri": "../decoy"}}),
        ]:
            assert api.post(path, body).status_code == 400, body
    api.delete("models/made")


@pytest.mark.parametrize("deep", [DEEP_LISTS, DEEP_OBJECTS])
def test_deep_json_in_any_field_of_any_body_is_refused(servers, floats, deep):
    chat = servers("smollm")
    session, statuses = chat.session("smollm"), {}
    schemas = floats.get("/openapi.json").json()["components"]["schemas"]
    for method, path, operation in operations(floats):
        if "requestBody" in operation:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].split("/")[-1]
            client = chat if "{session}" in path else floats
            url = filled_in(path, session=session.path.split("/")[-1])
            for field in [*schemas[schema].get("properties", []), "unknown"]:
                statuses[path, field] = status(client, method, url, dumps({field: deep}))
    assert [place for place, code in statuses.items() if code != 400] == []
    assert session.answer("a", 1)


@pytest.mark.parametrize("deep", [DEEP_LISTS, DEEP_OBJECTS])
@pytest.mark.parametrize("kind", [formats.CloudMl, formats.TfRows, formats.TfColumns, formats.OpenInference])
def test_deep_json_in_a_field_that_is_ignored_is_refused_too(floats, kind, deep):
    path, body = kind(floats, "floats").request(ROW)
    assert status(floats, "post", path, dumps(body | {"parameters": {"unknown": deep}})) == 400


@pytest.mark.parametrize("input_type", ["raw", "pb"])
def test_the_edge_format_reads_base64_in_either_alphabet_padded_or_not(servers, input_type):
    tensor = np.uint8([[0xFB, 0xFF]] * 4)
    data = tensor.tobytes() if input_type == "raw" else onnx.numpy_helper.from_array(tensor).SerializeToString()
    spellings = {encode(data).decode() for encode in (base64.b64encode, base64.urlsafe_b64encode)}
    spellings |= {text.rstrip("=") for text in spellings}
    assert len(spellings) == 4
    for text in spellings:
        assert (
            servers("bytes").infer("bytes", {"input": text, "inputType": input_type}).json()["output"] == [251, 255] * 4
        )


def test_a_jpeg_is_turned_upright_as_a_whole_body_or_a_file(servers, tmp_path):
    client, (upright, jpegs) = servers("pixels"), turned_jpegs()
    for kind in (formats.CloudMl, formats.TfRows, formats.Vertex):
        answers = [client.post(kind.path.format("pixels"), jpeg).json()["predictions"][0] for jpeg in jpegs]
        np.testing.assert_allclose(answers, [upright] * 8, atol=4)
    files = [tmp_path / f"{index}.jpg" for index in range(8)]
    for file, jpeg in zip(files, jpegs, strict=True):
        file.write_bytes(jpeg)
    results = run("batch", client.folder / "pixels", "--input", *files, "--output", tmp_path / "out").strip()
    with open(results) as lines:
        for answers in (run("predict", client.folder / "pixels", *files).splitlines(), lines):
            np.testing.assert_allclose([json.loads(line)["y"] for line in answers], [upright] * 8, atol=4)


def test_a_command_names_the_half_copied_version_that_a_starting_server_passes_over(tmp_path):
    save_times(tmp_path / "served/m/1", 1)
    weights = save_times(tmp_path / "served/m/2", 2) / "weights"
    copy_half(weights, weights)
    with serve_alone(tmp_path) as client:
        assert client.predict("m", ROW) == formats.Job(client, "m").ask(ROW) == ROW
        for kind in (formats.PredictCommand, formats.Batch):
            assert "m/2" in refusal(kind(client, "m"), ROW)


def test_a_starting_server_passes_over_a_half_copied_language_model(tmp_path, smollm):
    with two_language_versions(tmp_path, smollm) as (old, new):
        copy_half(old, new)
        with serve_alone(tmp_path) as client:
            assert client.session("m").answer("one, two,", 1) == " three"


@pytest.mark.parametrize(
    ("line", "pattern"), [(b"a " * 9000, r"\b90\d\d\b.*\b8192\b"), (b"\xf0\x9f\xab", "UTF-8")], ids=["long", "half"]
)
def test_chat_refuses_too_long_a_line_and_half_a_character(smollm, line, pattern):
    assert re.search(pattern, run("chat", smollm, input=line + b"\n", status=1))


def test_the_number_of_threads_and_its_reason_are_logged(tmp_path):
    with portent(tmp_path, cpus=CPUS[:1]) as one:
        assert "computing on 1 thread, from the CPU affinity" in one.log
