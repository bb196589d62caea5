"""Cloud ML's online predictions."""

import base64
import json

import numpy as np
import pytest
from graphs import TYPES, bare


def test_scalars_are_instances(zoo):
    assert zoo.predict("negate", [1.0, 2, -3.5]) == [-1, -2, 3.5]


def test_nested_lists_keep_their_shape(zoo):
    images = np.arange(24).reshape(2, 2, 2, 3).tolist()
    assert zoo.predict("image", images) == images


def test_a_lone_input_may_be_named(zoo):
    assert zoo.predict("triple", [{"x": [1, -2, 3]}, [4, 5, -6]]) == [[1, 0, 3], [4, 5, 0]]


def test_strings_come_back_whole(zoo):
    texts = ["the quick brown fox", "la bruja le dio", '1.0,true,"x"', "", "nul\0inside", "🙂\n\\"]
    assert zoo.predict("strings", texts) == texts


def test_named_inputs_and_several_outputs(zoo, zoo_folder):
    instances = [
        {"tag": "beach", "image": {"b": "X5ad6u"}, "b": [1, 2]},
        {"b": [3, 1], "image": {"b64": "IA9j4nx"}, "tag": "car"},
    ]
    texts = np.array(["", ""], object)
    scores = bare(zoo_folder / "tagged.onnx", tag=texts, image=texts, b=np.float32([[1, 2], [3, 1]]))[2]
    predictions = zoo.predict("tagged", instances)
    assert [p["label"] for p in predictions] == ["beach", "car"]
    assert base64.b64decode(predictions[0]["copy"]["b64"]) == base64.b64decode("X5ad6u==")
    np.testing.assert_array_equal(np.float32([p["scores"] for p in predictions]), scores)


@pytest.mark.parametrize(("api", "key"), [("v1beta1", "b"), ("v1", "b64")])
def test_any_base64_is_read_and_standard_base64_is_written(zoo, api, key):
    instances = [{"b": "+/8="}, {"b64": "-_8="}, {"b": "+/8"}]
    assert zoo.predict("strings", instances, api) == [{key: "+/8="}] * 3
    assert zoo.predict("binary", ["text"], api) == [{key: "dGV4dA=="}]


@pytest.mark.parametrize("dtype", [name for name in TYPES.values() if "int" in name])
def test_integers_are_exact_to_their_limits_and_refused_past_them(zoo, dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    assert zoo.predict(dtype, [[low, high, high - 1]]) == [[low, high, high - 1]]
    for bad in (low - 1, high + 1, 1.5):
        assert "instances[1][2]" in zoo.fault(dtype, [[0, 0, 0], [0, 0, bad]])


@pytest.mark.parametrize(("dtype", "bits"), [("float16", "u2"), ("float32", "u4"), ("float64", "u8")])
def test_floats_read_back_to_the_same_bits(zoo, dtype, bits):
    values = np.frombuffer(np.random.default_rng(0).bytes(200_000), dtype)
    values = np.append(values[np.isfinite(values)], np.array([0.1, -0.0, 0.5, 65504], dtype))
    (returned,) = zoo.predict(dtype, [values.tolist()])
    np.testing.assert_array_equal(np.array(returned, dtype).view(bits), values.view(bits))


def test_instances_of_different_lengths_each_get_their_own_answer(zoo):
    assert zoo.predict("row_sum", [[1, 2, 3], [4], [5], [6, 7], []]) == [6, 4, 5, 13, 0]


def test_a_dynamically_quantized_model_answers_each_instance_as_it_would_alone(zoo):
    assert zoo.predict("quantizes", [[0.1, 0.2], [100, 200]])[0] == zoo.predict("quantizes", [[0.1, 0.2]])[0]


def test_a_fixed_batch_of_one_takes_many_instances(zoo, zoo_folder):
    rows = np.float32([[1, 2, 3], [0, 0, 1]])
    expected = [bare(zoo_folder / "batch_of_one.onnx", x=row[None])[0][0] for row in rows]
    np.testing.assert_array_equal(np.float32(zoo.predict("batch_of_one", rows.tolist())), expected)


@pytest.mark.parametrize(
    ("model", "instances", "predictions"),
    [
        ("scalar", [1, 2], [-1, -2]),
        ("no_batch", [[[1, 2, 3], [4, 5, 6]]] * 2, [[[1, 4], [2, 5], [3, 6]]] * 2),
        ("quotient", [{"a": 7, "b": 2}], [3]),
        ("transpose", [[1, 2], [3, 4], [5, 6]], [[[1], [2]], [[3], [4]], [[5], [6]]]),
        ("total", [[1, 2], [3, 4]], [3, 7]),
        ("bool", [[True, False]], [[True, False]]),
        ("nonzero", [[0, 1, 1], [1, 0]], [[[1, 2]], [[0]]]),
        ("split", [[1, 2, 3, 4]], [[[1], [2, 3, 4]]]),
    ],
)
def test_models_of_every_shape_give_one_prediction_for_each_instance(zoo, model, instances, predictions):
    assert zoo.predict(model, instances) == predictions


@pytest.mark.parametrize(
    ("model", "instances", "words"),
    [
        ("triple", [[1, 2, 3], [4]], ["instances[1]", "[3]", "[1]"]),
        ("triple", [[1, "two", 3]], ["instances[0][1]", '"two"']),
        ("triple", [[1, None, 3]], ["instances[0][1]", "null"]),
        ("triple", [[1, 1e39, 3]], ["instances[0][1]", "float32"]),
        ("image", [[[[1, 2, 3], [263, 2, 3]], [[1, 2, 3], [1, 2, 3]]]], ["instances[0][0][1][0]", "255", "263"]),
        ("image", [[[[1, 2, 3], [1, 2]]]], ["instances[0][0][1]", "has 2 values"]),
        ("strings", ["a", {"b64": "a*b"}], ["instances[1].b64", "base64", "offset 1"]),
        ("divide", [{"a": 1}], ["instances[0]", 'lacks the input "b"']),
        ("divide", [{"a": 1, "b": 1, "c": 1}], ['unknown input "c"', '"a", "b"']),
        ("divide", [[1, 2]], ["instances[0]", "an object"]),
        ("quotient", [{"a": 4, "b": 2}, {"a": 1, "b": 0}], ["instances[1]", "divided by zero"]),
        ("quotient", [{"a": -(2**63), "b": -1}], ["instances[0]", "overflowed"]),
        ("remainder", [{"a": [1] * 200_000, "b": [1] * 199_999 + [0]}], ["instances[0]", "divided by zero"]),
        ("lookup", [0, 1, 2, 7, 1], ["instances[3]", "out of"]),
    ],
)
def test_one_bad_instance_gives_only_an_error_that_names_its_place(zoo, model, instances, words):
    message = zoo.fault(model, instances)
    assert all(word in message for word in words), message


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("", "empty"),
        ('{"instances": [[1, 2, 3]', "not valid JSON"),
        ('{"instances": [[1, 2, 3],]}', "near byte"),
        ('{"instances": [[1, 2, 3]]} {}', "not valid JSON"),
        ('{"instances": [[1, 2, 03]]}', "not valid JSON"),
        ("[[1, 2, 3]]", "must be a JSON object"),
        ('{"instances": []}', "empty"),
        ('{"instance": [[1, 2, 3]]}', 'unknown field "instance"'),
        ('{"instances": ' + "[" * 3000 + "]" * 3000 + "}", "deeper than 64"),
        (b'{"instances": ["\xff"]}', "UTF-8"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_body_gets_the_error_envelope(zoo, body, words):
    response = zoo.cloud("triple", body)
    error = response.json()["error"]
    assert (response.status_code, error["code"], error["status"]) == (400, 400, "INVALID_ARGUMENT")
    assert words in error["message"]


@pytest.mark.parametrize("saved", [lambda text: text.encode("utf-8-sig"), lambda text: text.replace("\n", "\r\n")])
def test_a_body_as_an_editor_saves_it_gives_the_same_answer(zoo, saved):
    text = json.dumps(
        {"signature_name": "serving_default", "instances": [[1, 2, 3]], "parameters": {"a": [1]}}, indent=2
    )
    assert zoo.cloud("triple", saved(text + "\n")).json() == {"predictions": [[1, 2, 3]]}


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("default/models/nope", 'no model "nope"'),
        ("default/models/triple/versions/7", 'no version "7"; there are "1"'),
        ("other/models/triple", 'no project "other"'),
    ],
)
def test_an_unknown_name_is_not_found(zoo, path, words):
    error = zoo.post(f"/v1beta1/projects/{path}:predict", {"instances": [[1, 2, 3]]}).json()["error"]
    assert (error["code"], error["status"]) == (404, "NOT_FOUND")
    assert words in error["message"]
