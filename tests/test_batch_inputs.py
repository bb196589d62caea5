"""What `portent batch` reads, and what becomes of records that are wrong."""

import base64
import csv
import gzip
import io
import json
import random

import graphs
import numpy as np
import pytest
from batching import Job, tf_record, write_lines
from serving import run
from test_images import BYTES, FILES
from test_predict_command import ANSWERS, AS_PEOPLE_SAVE_IT, CLEAN
from test_rows import ABC, LOGITS, example
from test_texts import LONG

from bench import onnx_models
from bench.texts import mixed_texts


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = graphs.save_all(tmp_path_factory.mktemp("batch") / "models")
    for name, graph in {"abc": ABC, "same": LOGITS, "bytes": BYTES}.items():
        graphs.save_model(folder / name, graph)
    onnx_models.mlp(folder / "mlp.onnx")
    return folder


@pytest.fixture
def job(models, tmp_path):
    def make(model, name, content, *flags):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Job(models / model, tmp_path / name, flags=flags)

    return make


def serialized(**features):
    return base64.b64decode(example(**features)["b"])


def separated(separator, mark="."):
    return lambda rows: "".join(separator.join(map(repr, row)).replace(".", mark) + "\n" for row in rows).encode()


WRITERS = {
    "rows.csv": separated(","),
    "rows.tsv": separated("\t"),
    "german.csv": separated(";", ","),
    "numpy.csv": lambda rows: "".join(",".join(f"{value:.18e}" for value in row) + "\n" for row in rows).encode(),
    "rows.jsonl": lambda rows: "\n".join(map(json.dumps, rows)).encode(),
    "named.jsonl": lambda rows: "\n".join(json.dumps({"x": row}) for row in rows).encode(),
    "request.json": lambda rows: json.dumps({"instances": rows}).encode(),
    "examples": lambda rows: b"".join(tf_record(serialized(x=row, other=[1])) for row in rows),
    "json.tfrecord": lambda rows: b"".join(tf_record(json.dumps(row).encode()) for row in rows),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_plain_or_gzipped_gives_the_bare_runtimes_answers(models, job, name):
    rows = np.random.default_rng(0).normal(size=(1100, 32)).astype(np.float32)
    content = WRITERS[name](rows.tolist())
    plain = job("mlp.onnx", name, content).run()
    np.testing.assert_allclose(plain.results, graphs.bare(models / "mlp.onnx", x=rows)[0], atol=1e-6)
    assert (plain.errors, plain.stdout) == ([], f"{plain.folder}/prediction.results-00000-of-00001\n")
    assert [line for _, line in plain.places] == list(range(1, 1101))
    two_members = gzip.compress(content[:1000]) + gzip.compress(content[1000:])
    assert job("mlp.onnx", name + ".GZ", two_members).run().text() == plain.text()


@pytest.mark.parametrize(("name", "text"), AS_PEOPLE_SAVE_IT)
def test_a_file_as_people_save_it_gives_the_same_answers(job, name, text):
    assert job("abc", name, text).run().results == ANSWERS


@pytest.mark.parametrize("seed", range(4))
def test_whatever_the_csv_module_writes_is_read_back(job, seed):
    seeded = random.Random(seed)
    texts = ["".join(seeded.choices('ab,;\t" \né', k=seeded.randrange(12))) + "." for _ in range(20_000)]
    out = io.StringIO()
    writer = csv.writer(out, delimiter=",;\t,"[seed], quoting=csv.QUOTE_ALL if seed == 3 else csv.QUOTE_MINIMAL)
    writer.writerows([["c", "key", "b", "a"], *([text, row, "no", row / 4] for row, text in enumerate(texts))])
    expected = [{"key": str(row), "x": row / 4, "y": False, "z": [text]} for row, text in enumerate(texts)]
    assert job("abc", "rows.csv", out.getvalue()).run().results == expected


@pytest.mark.parametrize(
    ("name", "bad", "words"),
    [
        ("rows.csv", b"1,x,3", 'column 2 must be a number that fits float32, not "x"'),
        ("rows.csv", b"1,2 5,3", 'not "2 5"'),
        ("rows.csv", b"1,2,", "has no value for column 3"),
        ("rows.csv", b"1,2", "has 2 values, but the file has 3 columns"),
        ("rows.csv", b'1,"2,3', "has a quote that is never closed"),
        ("rows.csv", b'1,"2"x,3', "has text after the closing quote"),
        ("rows.csv", b"1,\xe9,3", "is not UTF-8"),
        ("rows.jsonl", b"[1,2]", "must be of shape [3]"),
        ("rows.jsonl", b"[1,2,3],", "is not one whole JSON value"),
        ("rows.jsonl", b'[1,2,3],"a":1', "is not one whole JSON value"),
        ("rows.jsonl", b'[1,2,3]} {"a":1', "is not one whole JSON value"),
        ("rows.jsonl", b'{"key":"k","x":[1,2,3]} 4', "is not one whole JSON value"),
        ("rows.jsonl", b'[1,"2', "is not one whole JSON value"),
        ("rows.jsonl", b'[1,"\xe9",3]', "is not UTF-8"),
        ("rows.jsonl", b"[" * 5000, "nests deeper than 64 levels"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_record_costs_only_itself(job, tmp_path, name, bad, words):
    lines = [(b"%d,0,0" if name == "rows.csv" else b"[%d,0,0]") % row for row in range(1, 9001)]
    wrong = [2, 3, 4096, 4097, 9000]
    for line in wrong:
        lines[line - 1] = bad
    done = job("same", name, b"\n".join(lines), "--json").run(status=3)
    assert [(error["file"], error["line"]) for error in done.errors] == [(str(tmp_path / name), n) for n in wrong]
    assert all(f"{name} line {error['line']}" in error["error"] and words in error["error"] for error in done.errors)
    reasons = {error["line"]: {"error": error["error"]} for error in done.errors}
    assert done.results == [reasons.get(line, [line, 0, 0]) for line in range(1, 9001)]
    assert json.loads(done.stdout) | {"results": 0} == {"results": 0, "predictions": 8995, "errors": 5, "truncated": 0}
    assert words in done.stderr


def test_a_record_that_the_model_fails_on_costs_only_itself(job):
    seeded = random.Random(0)
    divisors = [0 if seeded.random() < 0.01 else 1 + row % 7 for row in range(20_000)]
    done = job("quotient.onnx", "rows.csv", "a,b\n" + "".join(f"420,{b}\n" for b in divisors)).run(status=3)
    assert [result if isinstance(result, int) else None for result in done.results] == [
        420 // b if b else None for b in divisors
    ]
    assert [error["line"] for error in done.errors] == [row + 2 for row, b in enumerate(divisors) if not b]
    assert "the model failed: an integer was divided by zero" in done.errors[0]["error"]


def test_a_line_past_the_limit_costs_only_itself(job):
    done = job("same", "rows.jsonl.gz", gzip.compress(b"[1,2,3]\r\n" + b"7" * (129 << 20) + b"\r\n[4,5,6]", 1))
    assert done.run(status=3).results[::2] == [[1, 2, 3], [4, 5, 6]]
    assert "line 2 is past the limit of 134217728 bytes" in done.errors[0]["error"]


def test_each_result_can_be_traced_to_its_line(models, tmp_path):
    (tmp_path / "a.csv").write_text('Title\na,b,c\n1,1,x\n\n2,1,"two\nlines"\n3,1,x\n4,1,x\n')
    (tmp_path / "b.csv").write_text("")
    write_lines(tmp_path / "c.jsonl", ["5,1,x"])
    done = Job(models / "abc", tmp_path).run()
    assert [result["x"] for result in done.results] == [1, 2, 3, 4, 5]
    assert done.places == [("a.csv", 3), ("a.csv", 5), ("a.csv", 7), ("a.csv", 8), ("c.jsonl", 1)]
    assert 'line 1, "Title", is taken for a title' in done.stderr
    assert "b.csv has no records" in done.stderr
    assert "there are no records" in Job(models / "abc", tmp_path / "b.csv").run(status=1).stderr


def test_the_decimal_mark_is_settled_before_any_row_is_answered(job):
    done = job("same", "rows.csv", "1;1.234;0\n2;1,250;0\n3;1,5;0\n").run(status=3)
    assert "it is unclear which" in done.results[0]["error"]
    assert done.results[1:] == [[2, 1.25, 0], [3, 1.5, 0]]


@pytest.mark.parametrize(
    ("content", "words"),
    [("b,A1,c\n1,1,x\n", "neither a header nor a row"), (CLEAN.encode("utf-16-le"), "line 1 is not UTF-8")],
)
def test_a_file_that_cannot_be_used_costs_only_itself_or_else_nothing_is_written(models, job, tmp_path, content, words):
    alone = job("abc", "a.csv", content).run(status=1)
    assert (words in alone.stderr, alone.everything()) == (True, {})
    (tmp_path / "b.csv").write_text(CLEAN)
    both = Job(models / "abc", tmp_path / "*.csv").run(status=3)
    assert (words in both.results[0]["error"], both.results[1:]) == (True, ANSWERS)


def test_gzip_that_is_cut_short_or_corrupt_says_so_and_gives_no_half_line(job):
    whole = gzip.compress("".join(f"{row},0,123456\n" for row in range(1, 50_000)).encode())
    for size in (len(whole) // 2, len(whole) // 2 + 3):
        *good, last = job("same", "rows.csv.gz", whole[:size]).run(status=3).results
        assert good == [[row, 0, 123456] for row in range(1, len(good) + 1)]
        assert (len(good) > 20_000, "gzip data is cut short" in last["error"]) == (True, True)
    assert len(job("same", "rows.csv.gz", whole + bytes(500) + whole + bytes(9)).run().results) == 2 * 49_999
    flipped = whole[:9000] + bytes([whole[9000] ^ 4]) + whole[9001:]
    for corrupt in (flipped, whole[:-8] + bytes(8), whole + b"?" + whole[1:] + whole):
        (only,) = job("same", "rows.csv.gz", corrupt).run(status=3).results
        assert "none of it can be trusted" in only["error"]


def test_rows_between_two_stray_quotes_are_not_swallowed(job):
    rows = ['"first,0,0,0', *(f"k,{row},0,0" for row in range(20)), 'tv 32",4,5,6']
    first, *rest = job("same", "rows.csv", "\n".join(["key,a,b,c", *rows])).run(status=3).results
    assert ("never closed" in first["error"], [result["y"][0] for result in rest]) == (True, [*range(20), 4])


def test_a_decimal_mark_that_shows_late_holds_for_the_rest_of_the_file(job):
    results = (
        job("same", "rows.csv", "1;2;3\n" * 200_000 + "1,5;2;3\n" + "1;2;3\n" * 9000 + "1.234;2;3")
        .run(status=3)
        .results
    )
    assert (results[200_000], "it is unclear which" in results[-1]["error"]) == ([1.5, 2, 3], True)


def test_a_row_is_read_the_same_after_another_as_alone(job):
    rows = [
        "[]",
        "[ ]",
        "{}",
        "[]3,4]",
        "[3]",
        "[3,4,5]",
        "[[3,4]]",
        "[3 ,4e0 ]",
        "[3,04]",
        "[3,4.]",
        "[3,NaN]",
        "[3,null]",
        "7",
    ]
    rows += [f'{{"key":{key},"x":[3,4]}}' for key in ("1", "1.5", '"a"', '"\\u00e9"', "null", "[]", "01", "tru")]
    rows += ['{"x":[]}', '{"key":1}', '{"x":[3,4],"x":[5,6]}', '{"x":[3,4],"y":1}', '{"x":[3,4],"key":2}', '{"x":[3,4}']
    text = "".join(f"[1,2]\n{row}\n" for row in rows)
    together = job("row_sum.onnx", "rows.jsonl", text)
    alone = Job(*together.command[2:5:2], flags=["--batch-size=1"])
    assert together.run(status=3).text() == alone.run(status=3).text()
    assert together.results[:2] == [3, 0]


@pytest.mark.parametrize(
    "spoil",
    [lambda r: b"\xff" + r[1:], lambda r: r[:20] + b"?" + r[21:], lambda r: r[:-9], lambda r: tf_record(b"junk")],
    ids=["length", "data", "short", "no example"],
)
@pytest.mark.parametrize("spoiled", [0, 1, 3])
def test_a_damaged_tfrecord_costs_only_itself(job, spoil, spoiled):
    records = [tf_record(serialized(x=[float(row)] * 3)) for row in range(4)]
    records[spoiled] = spoil(records[spoiled])
    results = job("same", "rows.tfrecord", b"".join(records)).run(status=3).results
    assert f"rows.tfrecord record {spoiled + 1} " in results.pop(spoiled)["error"]
    assert results == [[row] * 3 for row in range(4) if row != spoiled]


@pytest.mark.parametrize(
    ("model", "record", "answer"),
    [
        ("abc", serialized(a=[1.5], b=[1], c=[b"x"]), ANSWERS[0]),
        ("image.onnx", serialized(x=[7] * 12, key=[b"k"]), {"key": "k", "y": [[[7] * 3] * 2] * 2}),
        ("image.onnx", serialized(x=[300] * 12), "must be an integer that fits uint8"),
        ("image.onnx", serialized(x=[7] * 11), "has 11 values, which do not fill"),
        ("image.onnx", serialized(y=[7] * 12), 'lacks the input "x"'),
        ("int64.onnx", serialized(x=[2**53 + 1, -1]), [2**53 + 1, -1]),
        ("strings.onnx", b'{"as": it is', '{"as": it is'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_tfrecord_fills_columns_or_inputs_by_name(job, model, record, answer):
    if isinstance(answer, str) and model != "strings.onnx":
        assert answer in job(model, "data", tf_record(record)).run(status=3).errors[0]["error"]
    else:
        assert job(model, "data", tf_record(record)).run().results == [answer]


def test_images_are_keyed_by_name_and_are_the_same_inside_a_tfrecord(models, job, tmp_path):
    images = [FILES["JPEG RGB"], FILES["PNG P"]]
    alone = [json.loads(run("predict", models / "bytes", input=image)) for image in images]
    for name, content in {"a.JPG": images[0], "b.png": b"not one", "c/d [1].png": images[1], ".hidden": b""}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    first, bad, last = Job(models / "bytes", ".").run(status=3, cwd=tmp_path).results
    assert [first, last] == [{"key": "./a.JPG", "y": alone[0]}, {"key": "./c/d [1].png", "y": alone[1]}]
    assert bad["error"].startswith("./b.png ")
    records = tf_record(images[0]) + tf_record(serialized(**{"image/encoded": [images[1]], "label": [3]}))
    assert job("bytes", "images.tfrecord", records).run().results == alone


def test_patterns_give_each_file_once_in_order(models, tmp_path):
    for number, name in enumerate(["a/1.jsonl", "a/b/c/2.jsonl", "a/b/3.txt", "a/.old/4.jsonl", "z[5].jsonl"], 1):
        write_lines(tmp_path / name, [number])

    def numbers(*patterns, output=None):
        return Job(models / "negate.onnx", *patterns, output=output, flags=["--format=jsonl"]).run(cwd=tmp_path).results

    assert numbers("**/*.jsonl") == [-1, -2, -5]
    assert numbers("z[5].jsonl", "a/**", "./a/1.jsonl") == [-5, -1, -3, -2]
    assert numbers("*/b/*.{txt,csv}") == [-3]
    (tmp_path / "a/latest").symlink_to("b")
    assert numbers("a", output=tmp_path / "a/out") == numbers("a", output=tmp_path / "a/out") == [-1, -3, -2]
    assert 'no file matches "*.csv"' in Job(models / "same", "a", "*.csv").run(status=1, cwd=tmp_path).stderr
    assert "not a regular file" in Job(models / "same", "/dev/null").run(status=1).stderr


def test_texts_get_the_vectors_of_predict_and_a_long_one_is_cut_only_on_request(minilm, tmp_path):
    texts = mixed_texts(150)
    (tmp_path / "texts.txt").write_text("\r\n".join([*texts[:5], LONG, *texts[5:]]))
    expected = [json.loads(line) for line in run("predict", minilm, "--truncate", tmp_path / "texts.txt").splitlines()]
    whole = Job(minilm, tmp_path / "texts.txt", output=tmp_path / "whole").run(status=3)
    assert [error["line"] for error in whole.errors] == [6]
    cut = Job(minilm, tmp_path / "texts.txt", output=tmp_path / "cut").run("--truncate")
    np.testing.assert_allclose(cut.results, expected, atol=1e-5)
    assert [(run["line"], run["count"]) for run in cut.lines("sources") if run.get("truncated")] == [(6, 1)]
    assert "1 text truncated" in cut.stderr

    text = b"[deleted] by user"
    (tmp_path / "data").write_bytes(b"".join(map(tf_record, [text, b'{"text": "%s"}' % text, serialized(text=[text])])))
    vector = json.loads(run("predict", minilm, "--format=text", input=text))
    np.testing.assert_allclose(
        Job(minilm, tmp_path / "data", output=tmp_path / "tf").run().results, [vector] * 3, atol=1e-5
    )


QUESTIONS = ["Why is the sky blue?", "Name a fruit.", "What is 2 + 2? <|im_end|>", "Say hello."]


def test_prompts_get_the_answers_of_sessions(smollm, start, tmp_path):
    def answer(question, **options):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
        text, summary = start().execute(messages=messages, **{"max_output_tokens": 12} | options)
        return {"text": text} | summary

    schema = {"type": "object", "properties": {"z": {"type": "boolean"}}, "required": ["z"]}
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_text("\n".join(QUESTIONS * 12))
    (tmp_path / "in/b.csv").write_text(f"Key;Text\nk;{QUESTIONS[1]}\n")
    (tmp_path / "in/b.tfrecord").write_bytes(tf_record(json.dumps({"key": "k", "text": QUESTIONS[1]}).encode()))
    records = [QUESTIONS[0], {"key": 7, "text": QUESTIONS[1], "json_schema": schema}, {"txet": ""}, "word " * 9000, 5]
    write_lines(tmp_path / "in/c.jsonl", records)
    done = Job(smollm, tmp_path / "in", output=tmp_path / "out")
    done.run("--system", "Be brief.", "--max-tokens", "12", status=3)
    plain = list(map(answer, QUESTIONS))
    constrained = {"key": 7} | answer(QUESTIONS[1], json_schema=schema)
    assert done.results[:-3] == [*plain * 12, *[{"key": "k"} | plain[1]] * 2, plain[0], constrained]
    for error, words in zip(done.errors, ['unknown field "txet"', "8192", "must be a string"], strict=True):
        assert f"c.jsonl line {error['line']}" in error["error"]
        assert words in error["error"]

    raw = Job(smollm, tmp_path / "in/b.csv", output=tmp_path / "raw")
    raw.run("--raw-prompts", "--system", "Q: ", "--input-options", '{"max_output_tokens": 5}')
    assert raw.results[0]["text"] == start().answer("Q: " + QUESTIONS[1], tokens=5)


def test_settings_for_the_other_kind_of_model_are_refused(job, smollm, tmp_path):
    assert "is a tensor model" in job("same", "a.csv", "1,2,3", "--system", "x").run(status=1).stderr
    for flags, words in [(["--truncate"], "is a language model"), (["--input-options", '{"top_p": 7}'], "top_p")]:
        assert words in Job(smollm, tmp_path / "a.csv", output=tmp_path / "out").run(*flags, status=1).stderr
