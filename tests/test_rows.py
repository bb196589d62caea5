"""CSV rows, key-value instances and tf.Examples; keys and labels; and scikit-learn's pipelines."""

import base64
import csv
import io
import json
import random
import struct

import graphs
import numpy as np
import pandas as pd
import pytest
from serving import refusal, run, serve
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from bench.protocols import field, varint

ABC = """(float[n] a, bool[n] b, string[n, 1] c) => (float[n] x, bool[n] y, string[n, 1] z) {
    x = Identity(a) y = Identity(b) z = Identity(c) }"""
PACKED = (
    "(float[n, 4] v, int64[n, 1] count) => (float[n, 4] w, int64[n, 1] same) { w = Identity(v) same = Identity(count) }"
)
COLUMNS = """key = "id"
column = [
  { name = "id" },
  { name = "point", input = "v", size = 2 },
  { name = "note", ignore = true },
  { name = "member", input = "v", type = "boolean", default = false },
  { name = "age", input = "v", type = "integer", default = 30 },
  { name = "count" },
]"""
LOGITS = "(float[n, 3] x) => (float[n, 3] y) { y = Identity(x) }"


def example(**features):
    """A tf.Example, as TensorFlow serializes one."""

    def feature(values):
        if values and isinstance(values[0], bytes):
            return field(1, b"".join(field(1, value) for value in values))
        if values and isinstance(values[0], int):
            return field(3, field(1, b"".join(varint(value % 2**64) for value in values)))
        return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))

    entries = [field(1, field(1, name.encode()) + field(2, feature(values))) for name, values in features.items()]
    return {"b": base64.b64encode(field(1, b"".join(entries))).decode()}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    graphs.save_model(folder / "abc", ABC)
    graphs.save_model(folder / "packed", PACKED, COLUMNS)
    graphs.save_model(folder / "plain", LOGITS)
    graphs.save_model(folder / "ignores", "(int64[n] key, float[n] x) => (float[n] y) { y = Neg(x) }")
    graphs.save_model(folder / "softmax", LOGITS, '[output]\nactivation = "softmax"\nlabels = ["car", "beach", "dog"]')
    graphs.save_model(folder / "sigmoid", LOGITS, '[output]\nactivation = "sigmoid"\nlabels = "names.txt"\ntop_k = 2')
    (folder / "sigmoid/names.txt").write_bytes('\ufeffcar\r\n\r\n"b"\r\ndög\r\n\r\n'.encode())
    graphs.save_model(folder / "unlabelled", LOGITS, "[output]")
    with serve(folder) as client:
        yield client


def test_the_specifications_rows_mean_the_same_in_every_form(rows):
    expected = [{"x": 1.0, "y": True, "z": ["x"]}, {"x": -2.0, "y": False, "z": ["y"]}]
    assert rows.predict("abc", ['1.0,true,"x"', '-2.0,false,"y"']) == expected
    assert rows.predict("abc", [{"a": 1.0, "b": True, "c": "x"}, {"b": False, "a": -2.0, "c": "y"}]) == expected
    assert rows.predict("abc", [example(a=[1.0], b=[1], c=[b"x"]), example(c=[b"y"], b=[0], a=[-2], d=[5])]) == expected


def test_whatever_pythons_csv_writes_is_read_back(rows):
    seeded = random.Random(0)
    cells = ["".join(seeded.choices('a é,"\n;\t', k=seeded.randrange(6))) for _ in range(300)]
    lines = []
    for cell in cells:
        line = io.StringIO()
        csv.writer(line, quoting=seeded.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])).writerow([" +1e0", "TRUE", cell])
        lines.append(line.getvalue())
    assert [answer["z"][0] for answer in rows.predict("abc", lines)] == cells


def test_declared_columns_fill_their_inputs_with_defaults_and_carry_the_key(rows):
    large = 2**53 + 1
    instances = [
        f"r1,0.5,2,anything,,,{large}",
        {"point": [0.5, 2], "age": None, "count": large, "id": "r1"},
        example(id=[b"r1"], point=[0.5, 2.0], count=[large]),
    ]
    assert rows.predict("packed", instances) == [{"id": "r1", "w": [0.5, 2, 0, 30], "same": [large]}] * 3
    assert rows.predict("packed", ["r2,1,2,,yes,41.0,-1"])[0]["w"] == [1, 2, 1, 41]
    assert rows.predict("packed", [{"v": [1, 2, 3, 4], "count": [5]}]) == [{"w": [1, 2, 3, 4], "same": [5]}]


@pytest.mark.parametrize(
    ("model", "instance", "words"),
    [
        ("abc", "1,true", 'instances[0] has 2 values between commas, but the model takes 3 columns: "a", "b", "c"'),
        ("abc", '1,true,"x', "never closed"),
        ("abc", '1,true,"x"y', "after the closing quote of value 3"),
        ("abc", "one,true,x", 'column "a" must be a number that fits float32, not "one"'),
        ("abc", "1e39,true,x", "fits float32"),
        ("abc", "1,maybe,x", 'column "b" must be true or false'),
        ("abc", ",true,x", 'no value for column "a"'),
        ("abc", {"b": "X5ad6u"}, "is not a serialized tf.Example"),
        ("abc", example(a=[1.0], b=[1], c=[2]), 'column "c" must be a string'),
        ("plain", "1,x,3", "column 2 must be a number"),
        ("packed", f"r,1,2,,,,{2**63}", 'column "count" must be an integer that fits int64'),
        ("packed", "r,1,2,,,1.5,1", 'column "age" must be an integer'),
        ("packed", {"point": [1, 2], "count": "1"}, 'not the string "1"'),
        ("packed", {"point": [1, 2], "count": 1, "aeg": 3}, 'unknown column "aeg"'),
        ("packed", {"point": [1], "count": 1}, "instances[0].point has 1 values, but must have 2"),
        ("packed", example(point=[1.0, 2.0], count=[1], age=[]), "age has 0 values"),
        ("softmax", "1,nan,3", "holds NaN"),
        ("plain", {"key": [1], "x": [1, 2, 3]}, "instances[0].key must be a number, a string"),
    ],
)
def test_a_bad_row_names_its_column(rows, model, instance, words):
    assert words in rows.fault(model, [instance])


def test_a_key_passes_through_whether_or_not_the_graph_takes_it(rows):
    instances = [{"key": 2**70, "x": [1, 2, 3]}, [4, 5, 6], {"x": [7, 8, 9], "key": 'é"'}]
    assert rows.predict("plain", instances) == [
        {"key": 2**70, "y": [1, 2, 3]},
        [4, 5, 6],
        {"key": 'é"', "y": [7, 8, 9]},
    ]
    assert rows.predict("ignores", [{"key": 5, "x": 1}, "6,2"]) == [{"key": 5, "y": -1}, {"key": "6", "y": -2}]


def test_scores_get_their_activation_labels_and_order_and_tensors_get_none(rows):
    softmax = np.exp([1, 3, 2]) / np.exp([1, 3, 2]).sum()
    assert rows.predict("softmax", ["1,3,2", [1, 3, 2]]) == [
        {"label": "beach", "scores": pytest.approx(softmax)},
        [1, 3, 2],
    ]
    assert rows.predict("softmax", ["1000,0,-inf"])[0]["scores"] == [1, 0, 0]
    assert rows.predict("sigmoid", ["-9,0,99"]) == [{"label": "dög", "labels": ["dög", '"b"'], "scores": [1, 0.5]}]
    assert rows.predict("unlabelled", ["1,3,2"]) == [{"label": 1, "scores": [1, 3, 2]}]


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("\n\n[outputs]", 'line 3: unknown key "outputs"'),
        ("[output\n", "line 1: "),
        ('[output]\nlabels = ["a", "b"]', 'line 2: output.labels has 2 labels, but output "y" has 3 scores'),
        ('[output]\nlabels = "../decoy.txt"', "line 2: output.labels must be a list of labels, or the name of a file"),
        ('[output]\nlabels = "none.txt"', "line 2: output.labels cannot be read"),
        ('[output]\nname = "z"', "line 2: output.name must name an output"),
        ("[output]\ntop_k = 0", "line 2: output.top_k must be a whole number"),
        ('[output]\npooling = "mean"', "line 2: output.pooling is needed for a vector per token, and only"),
        ('[[column]]\nname = "a"\n[[column]]\nname = "b"', 'line 1: column tables give 2 values to input "x"'),
        ('[[column]]\nname = "a"\n[[column]]\nname = "a"', 'line 3: column "a" comes twice'),
        ('[[column]]\nname = "a"\ntype = "string"', "line 3: column.type does not fit"),
        ('[[column]]\nname = "a"\ndefault = "x"', "line 3: column.default must be a number"),
        ('[[column]]\nname = "a"\ninput = "w"', "line 3: column.input must name one of the inputs"),
        ('[column]\nname = "a"', "line 1: column must be written [[column]]"),
        ('key = "label"', 'line 1: key cannot be "label"'),
    ],
)
def test_a_mistake_in_the_settings_is_reported_with_its_line(tmp_path, toml, words):
    (tmp_path / "decoy.txt").write_text("a\nb\nc\n")
    assert f"portent.toml {words}" in refusal("inspect", graphs.save_model(tmp_path / "m", LOGITS, toml))


def test_a_pipeline_with_mixed_columns_agrees_with_scikit_learn(tmp_path):
    seeded = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "age": seeded.uniform(18, 80, 200).astype(np.float32),
            "visits": seeded.integers(0, 4, 200),
            "city": pd.Series(seeded.choice(["Oslo", "São Paulo", 'Kiev, "old"'], 200), dtype=object),
        }
    )
    steps = make_column_transformer(
        (StandardScaler(), ["age"]), (OneHotEncoder(), ["visits"]), (OneHotEncoder(), ["city"])
    )
    model = make_pipeline(steps, LogisticRegression()).fit(
        people, np.where(people.age + 9 * people.visits > 60, "yes", "no")
    )
    (tmp_path / "model.onnx").write_bytes(to_onnx(model, people[:1]).SerializeToString())
    (tmp_path / "portent.toml").write_text("[output]")
    people[["city", "age", "visits"]].to_csv(tmp_path / "people.csv", index_label="key")

    printed = [
        json.loads(line) for line in run("predict", tmp_path / "model.onnx", tmp_path / "people.csv").splitlines()
    ]
    assert [(answer.pop("key"), answer["label"]) for answer in printed] == list(
        zip(map(str, people.index), model.predict(people), strict=True)
    )
    np.testing.assert_allclose([answer["scores"] for answer in printed], model.predict_proba(people), atol=1e-5)
    with serve(tmp_path) as client:
        for instances in (people.to_dict("records"), people.to_csv(index=False, header=False).splitlines()):
            for actual, expected in zip(client.predict("model", instances), printed, strict=True):
                assert actual == {"label": expected["label"], "scores": pytest.approx(expected["scores"], abs=1e-6)}


def test_a_tfidf_pipeline_agrees_with_scikit_learn(tmp_path):
    texts = ["a warm, lovely film", "Lovely and warm acting", "dull and cold, sadly", 'a "cold" dull film']
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, ["good", "good", "bad", "bad"])
    options = {TfidfVectorizer: {"locale": "C.UTF-8"}}
    graph = to_onnx(model, initial_types=[("text", StringTensorType([None, 1]))], options=options)
    (tmp_path / "model.onnx").write_bytes(graph.SerializeToString())
    (tmp_path / "portent.toml").write_text("[output]")
    asked = [*texts, "WARM, but dull. É warm"]
    with serve(tmp_path) as client:
        answers = client.predict("model", asked)
    assert [answer["label"] for answer in answers] == model.predict(asked).tolist()
    np.testing.assert_allclose([answer["scores"] for answer in answers], model.predict_proba(asked), atol=1e-5)
