"""TensorFlow Serving's REST API, the Open Inference Protocol by hand, compression, and Vertex AI's variables."""

import gzip
import json
import struct
import zlib

import graphs
import pytest
from serving import Client, refusal, serve

from bench.processes import PORTENT, Server, free_port


@pytest.mark.parametrize(
    ("model", "body", "reply"),
    [
        ("triple", {"instances": [[1, -2, 3]], "signature_name": "", "note": [1]}, {"predictions": [[1, 0, 3]]}),
        ("triple", {"inputs": [[1, -2, 3], [4, 5, 6]]}, {"outputs": [[1, 0, 3], [4, 5, 6]]}),
        ("triple", {"inputs": {"x": [[1, -2, 3]], "surplus": {}}}, {"outputs": [[1, 0, 3]]}),
        ("transpose", {"inputs": [[1, 2], [3, 4]]}, {"outputs": [[1, 3], [2, 4]]}),
        ("total", {"inputs": [[1, 2], [3, 4]]}, {"outputs": 10}),
        (
            "pair",
            {"inputs": {"two": [1, 2, 3], "one": [4, 5]}},
            {"outputs": {"first": [-4, -5], "second": [-1, -2, -3]}},
        ),
        ("binary", {"inputs": [{"b64": "+/8="}]}, {"outputs": [{"b64": "+/8="}]}),
    ],
)
def test_tensorflow_serving_rows_and_columns(zoo, model, body, reply):
    assert zoo.post(f"/v1/models/{model}/versions/1:predict", body).json() == reply


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "not both"),
        ({"instances": [[1, 2, 3]], "inputs": [[1, 2, 3]]}, "not both"),
        ({"instances": []}, "empty"),
        ({"instances": [[1, 2, "a"]]}, "instances[0][2]"),
        ({"inputs": [1, 2, 3]}, "has shape [3]"),
        ({"inputs": {"z": 1}}, 'lacks the input "x"'),
    ],
)
def test_tensorflow_serving_faults_have_real_statuses(zoo, body, words):
    response = zoo.post("/v1/models/triple:predict", body)
    assert (response.status_code, words in response.json()["error"]) == (400, True), response.text


def test_tensorflow_serving_status_and_metadata(zoo):
    ok = {"error_code": "OK", "error_message": ""}
    assert zoo.get("/v1/models/image").json()["model_version_status"] == [
        {"version": "1", "state": "AVAILABLE", "status": ok}
    ]
    assert zoo.get("/v1/models/image/versions/2").status_code == 404
    metadata = zoo.get("/v1/models/image/metadata").json()
    x = metadata["metadata"]["signature_def"]["signature_def"]["serving_default"]["inputs"]["x"]
    assert (x["dtype"], [axis["size"] for axis in x["tensor_shape"]["dim"]]) == ("DT_UINT8", ["-1", "2", "2", "3"])
    assert metadata["model_spec"] == {"name": "image", "signature_name": "", "version": "1"}


def tensor(**changes):
    fields = {"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [1, -2, 3]} | changes
    return {name: value for name, value in fields.items() if value is not None}


@pytest.mark.parametrize("given", [tensor(), tensor(data=[[1, -2, 3]]), dict(reversed(tensor().items()))])
def test_data_may_be_flat_or_nested_and_come_first(zoo, given):
    assert zoo.post("/v2/models/triple/infer", {"id": 'a"b', "inputs": [given]}).json() == {
        "model_name": "triple",
        "model_version": "1",
        "id": 'a"b',
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [1, 3], "data": [1, 0, 3]}],
    }


def binary(size):
    return tensor(data=None, parameters={"binary_data_size": size})


@pytest.mark.parametrize(
    ("body", "tail", "words"),
    [
        ({"inputs": [tensor(shape=[-1, 3])]}, b"", "impossible shape"),
        ({"inputs": [tensor(shape=[2**32, 2**32])]}, b"", "impossible shape"),
        ({"inputs": [tensor(shape=[2**32, 0], data=[])]}, b"", "impossible shape"),
        ({"inputs": [tensor(shape=[0, 3], data=[])]}, b"", "empty"),
        ({"inputs": [tensor(shape=[3, 1])]}, b"", "float32[?, 3]"),
        ({"inputs": [tensor(shape=[2, 3])]}, b"", "has 3 values"),
        ({"inputs": [tensor(data=[[1], [2], [3]])]}, b"", "nested as [3, 1]"),
        ({"inputs": [tensor(data=[1, 2, "a"])]}, b"", "inputs[0].data[2]"),
        ({"inputs": [tensor(datatype="FP64")]}, b"", "is FP32"),
        ({"inputs": [tensor(name="z")]}, b"", "unknown input"),
        ({"inputs": [tensor(), tensor()]}, b"", "second time"),
        ({"inputs": [tensor(shape=None)]}, b"", '"shape"'),
        ({"inputs": [tensor(data=None)]}, b"", '"data"'),
        ({"inputs": []}, b"", "lacks the input"),
        ({"inputs": [tensor()], "outputs": [{"name": "z"}]}, b"", "unknown output"),
        ({"inputs": [tensor()], "outputs": [{"name": "y", "parameters": {"classification": 2}}]}, b"", "not supported"),
        ({"inputs": [binary(12)]}, bytes(11), "only 11 bytes"),
        ({"inputs": [binary(12)]}, bytes(13), "belong to no input"),
        ({"inputs": [binary(11)]}, bytes(11), "whole number"),
        ({"inputs": [binary(8)]}, bytes(8), "has 2 values"),
    ],
)
def test_a_bad_inference_request_names_its_fault(zoo, body, tail, words):
    text = json.dumps(body).encode()
    response = zoo.post(
        "/v2/models/triple/infer", text + tail, headers={"Inference-Header-Content-Length": str(len(text))}
    )
    assert (response.status_code, words in response.json()["error"]) == (400, True), response.text


@pytest.mark.parametrize(
    ("size", "words"), [("x", "must be the size"), ("9999", "whole body"), (None, "middle of element 1")]
)
def test_binary_framing_is_checked(zoo, size, words):
    tail = struct.pack("<I1sI", 1, b"a", 2**32 - 1)
    text = json.dumps({"inputs": [binary(len(tail)) | {"datatype": "BYTES", "shape": [2]}]}).encode()
    response = zoo.post(
        "/v2/models/strings/infer", text + tail, headers={"Inference-Header-Content-Length": size or str(len(text))}
    )
    assert (response.status_code, words in response.text) == (400, True), response.text


def test_a_model_named_stats_keeps_its_metadata(tmp_path, zoo):
    assert "model_stats" in zoo.get("/v2/models/stats").json()
    with serve(graphs.save(tmp_path, "stats", graphs.GRAPHS["negate"])) as client:
        assert client.get("/v2/models/stats").json()["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1]}]


def test_any_route_takes_a_compressed_body_within_the_limit(zoo_folder):
    body = json.dumps({"instances": list(range(99_999))}).encode()
    with serve(zoo_folder / "negate.onnx", "--max-body-mb", "1") as client:

        def post(data, coding="gzip"):
            return client.post("/v1/models/negate:predict", data, headers={"Content-Encoding": coding})

        in_two_parts = gzip.compress(body[:9]) + gzip.compress(body[9:])
        for response in (post(gzip.compress(body)), post(in_two_parts), post(zlib.compress(body), "deflate")):
            assert response.json()["predictions"] == [-i for i in range(99_999)]
        assert post(gzip.compress(b" " * 50_000_000)).status_code == 413
        assert [post(data).status_code for data in (gzip.compress(body)[:-9], b"{}")] == [400, 400]


@pytest.mark.parametrize(
    ("variables", "health", "predict"),
    [
        ({"AIP_HEALTH_ROUTE": "/ping", "AIP_PREDICT_ROUTE": "/run"}, "/ping", "/run"),
        ({"AIP_ENDPOINT_ID": "7", "AIP_DEPLOYED_MODEL_ID": "8"}, "/v1/endpoints/7/deployedModels/8", None),
        (
            {"AIP_HEALTH_ROUTE": "/v1/models/a/versions/b", "AIP_PREDICT_ROUTE": "/v1/models/a/versions/b:predict"},
            "/v1/models/a/versions/b",
            None,
        ),
    ],
)
def test_vertex_variables_set_the_port_the_model_and_the_routes(tmp_path, variables, health, predict):
    port = free_port()
    variables |= {"AIP_HTTP_PORT": str(port), "AIP_STORAGE_URI": f"file://{graphs.save_times(tmp_path, 2).parent}"}
    with Server([PORTENT, "serve", "--grpc-port=0"], variables=variables).wait_for_portent() as server:
        assert (server.port, server.answers(health)) == (port, True)
        reply = Client(server).post(predict or f"{health}:predict", {"instances": [4], "parameters": {}})
        assert reply.json() == {"predictions": [8]}


def test_vertex_storage_that_is_not_local_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("AIP_STORAGE_URI", "gs://bucket/model")
    assert "only a local folder" in refusal("serve", "--port=0", "--state", tmp_path)
