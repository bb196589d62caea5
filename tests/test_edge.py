"""The `:infer` route, with tensors as JSON, raw bytes and protobuf."""

import base64

import numpy as np
import onnx
import pytest
from graphs import TYPES


def encoded(data):
    return base64.b64encode(data).decode()


def raw(values, dtype="float32"):
    return encoded(np.array(values, dtype).tobytes())


def proto(array, typed_field=False):
    code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    values = array.flatten() if typed_field else array.tobytes()
    return encoded(onnx.helper.make_tensor("x", code, array.shape, values, raw=not typed_field).SerializeToString())


def test_one_flat_tensor_gets_one_flat_output(zoo):
    assert zoo.infer("negate", {"input": [0.5, 2, 3], "inputType": "json"}).json() == {
        "outputDims": [[[3]]],
        "outputDataTypes": [1],
        "outputType": "json",
        "outputFormat": "orderedArray",
        "output": [-0.5, -2, -3],
    }


@pytest.mark.parametrize(
    "body",
    [
        {"input": [[1, 2], [3, 4, 5]]},
        {"input": [[1, 2], [3, 4, 5]], "inputType": "json", "format": "orderedArray", "outputFormat": "orderedArray"},
        {"input": {"two": [3, 4, 5], "one": [1, 2]}, "inputFormat": "namedObject"},
        {"input": {"two": raw([3, 4, 5]).rstrip("="), "one": raw([1, 2])}, "inputType": "raw"},
        {"inputType": "pb", "input": [proto(np.float32([1, 2])), proto(np.float32([3, 4, 5]), typed_field=True)]},
    ],
)
def test_every_form_of_two_inputs_gives_the_same_reply(zoo, body):
    reply = zoo.infer("pair", body).json()
    assert (reply["outputDims"], reply["outputDataTypes"]) == ([[[2], [3]]], [1, 1])
    assert reply["output"] == [[-1, -2], [-3, -4, -5]]


def test_raw_outputs_in_order_and_by_name(zoo):
    outputs = [raw([1, 2]), raw([3, 4, 5]), raw([6, 7], "int64")]
    for layout, expected in [("orderedArray", outputs), ("namedObject", dict(zip("abc", outputs, strict=True)))]:
        body = {"input": outputs, "inputType": "raw", "outputType": "raw", "outputFormat": layout}
        assert zoo.infer("three", body).json() == {
            "outputDims": [[2], [3], [2]],
            "outputDataTypes": [1, 1, 7],
            "outputType": "raw",
            "outputFormat": layout,
            "output": expected,
        }


def test_json_outputs_by_name(zoo):
    reply = zoo.infer("pair", {"input": [[1, 2], [3, 4, 5]], "outputFormat": "namedObject"}).json()
    assert reply["output"] == {"first": [-1, -2], "second": [-3, -4, -5]}


@pytest.mark.parametrize("dtype", TYPES.values())
def test_every_type_survives_every_encoding(zoo, dtype):
    array = np.frombuffer(np.random.default_rng(3).bytes(48), dtype)[:6].reshape(2, 3)
    array = array.view("u1") > 127 if dtype == "bool" else np.nan_to_num(array)
    for kind, value in [("json", array.tolist()), ("pb", proto(array)), ("pb", proto(array, typed_field=True))]:
        as_json = zoo.infer(dtype, {"input": value, "inputType": kind}).json()
        assert as_json["outputDataTypes"] == [onnx.helper.np_dtype_to_tensor_dtype(array.dtype)]
        assert as_json["outputDims"] == [[[2, 3]]]
        assert np.array(as_json["output"], dtype).tobytes() == array.tobytes()
        as_raw = zoo.infer(dtype, {"input": value, "inputType": kind, "outputType": "raw"}).json()
        assert as_raw["output"] == encoded(array.tobytes())


def test_an_open_axis_is_solved_from_the_count(zoo):
    for body in [{"input": list(range(24))}, {"input": raw(range(24), "uint8"), "inputType": "raw"}]:
        reply = zoo.infer("image", body).json()
        assert (reply["outputDims"], reply["output"]) == ([[[2, 2, 2, 3]]], list(range(24)))


@pytest.mark.parametrize(
    ("model", "body", "words"),
    [
        ("triple", {"input": []}, "empty"),
        ("triple", {"input": {"x": []}}, "empty"),
        ("row_sum", {"input": proto(np.zeros((10**8, 0), np.float32)), "inputType": "pb"}, "vast dims"),
        ("triple", {"input": [1, 2, 3, 4]}, "4 values"),
        ("triple", {"input": "MjQzNDQ0NTY0NTM0MzI=", "inputType": "raw"}, "14 bytes"),
        ("triple", {"input": "!!", "inputType": "raw"}, "not base64"),
        ("triple", {"input": raw([1, 2, 3])}, "inputType"),
        ("triple", {"input": "c2Rmc2Zk", "inputType": "pb"}, "TensorProto"),
        ("triple", {"input": proto(np.int64([[1, 2, 3]])), "inputType": "pb"}, "holds int64"),
        ("triple", {"input": [1, 2, 3], "outputType": "pb"}, '"json", "raw"'),
        ("triple", {"input": [1, 2, 3], "format": "orderedArray", "inputFormat": "namedObject"}, "keep one"),
        ("triple", {"input": [1, 2, 3], "outputtype": "raw"}, "unknown field"),
        ("float32", {"input": [1, 2, 3, 4]}, "several open axes"),
        ("pair", {"input": [[1, 2]]}, "must list 2 tensors"),
        ("strings", {"input": ["a"], "outputType": "raw"}, "no raw form"),
        ("lookup", {"input": [7]}, "the model failed: "),
    ],
)
def test_bad_input_is_refused_with_its_cause(zoo, model, body, words):
    response = zoo.infer(model, body)
    assert response.status_code == 400
    assert words in response.json()["error"]
