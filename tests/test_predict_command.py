"""`portent predict` on files as people save them, and the requests that `portent inspect` prints."""

import json
import subprocess

import graphs
import pandas
import pytest
from serving import refusal, run, serve
from test_images import BYTES, FILES
from test_rows import ABC, COLUMNS, LOGITS, PACKED

from bench.processes import PORTENT

CLEAN = 'a,b,c\n1.5,true,x\n-2,false,"y, ""é"""\n'
ANSWERS = [{"x": 1.5, "y": True, "z": ["x"]}, {"x": -2, "y": False, "z": ['y, "é"']}]
INSTANCES = [{"a": 1.5, "b": True, "c": "x"}, '-2,false,"y, ""é"""']


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, (graph, toml) in {
        "abc": (ABC, None),
        "it's": (LOGITS, None),
        "packed": (PACKED, COLUMNS),
        "bytes": (BYTES, None),
    }.items():
        graphs.save_model(folder / name, graph, toml)
    return folder


def answers(*arguments, **options):
    return [json.loads(line) for line in run("predict", *arguments, **options).splitlines()]


AS_PEOPLE_SAVE_IT = [
    ("rows.csv", CLEAN),
    ("ROWS.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
    ("rows.csv", CLEAN.replace("\n", "\r").rstrip()),
    ("rows.csv", CLEAN.removeprefix("a,b,c\n")),
    ("rows.csv", 'Survey, 2026\n\n,,\n A , B ,C,\n1.5, TRUE,x,\n,,,\n-2,False, "y, ""é""",\n\n'),
    ("rows.csv", 'sep=;\na;b;c\n1,5;1;x\n-2;0;"y, ""é"""\n'),
    ("rows.tsv", 'c\tnote\tb\ta\nx\t"two\nlines"\tyes\t1.5\ny, "é"\t\tno\t-2\n'),
    ("rows.csv", 'a, b, c\n1.5, true, x\n-2, false, "y, ""é"""\n'),
    ("rows.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, INSTANCES))),
    ("request.json", json.dumps({"instances": INSTANCES}, indent=2)),
]


@pytest.mark.parametrize(("name", "text"), AS_PEOPLE_SAVE_IT)
def test_a_file_as_people_save_it_gives_the_same_answers_by_name_or_on_standard_input(models, tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert answers(models / "abc", tmp_path / name) == ANSWERS
    assert answers(models / "abc", input=text.encode()) == ANSWERS


@pytest.mark.parametrize("text", ["1,2.5,3", "My data\nx,y,z\n1,2.5,3", "1;2,5;3", "1 | 2.5 | 3", "[1, 2.5, 3]"])
def test_a_model_that_takes_one_vector_needs_no_names(models, text):
    assert answers(models / "it's", input=text.encode()) == [[1, 2.5, 3]]


@pytest.mark.parametrize(
    ("model", "text", "words"),
    [
        ("abc", CLEAN + "3,true\n", "line 4 has 2 values, but the file has 3 columns"),
        ("abc", CLEAN + "x,true,y\n", 'line 4 column "a" must be a number'),
        ("abc", CLEAN + '3,true,"y\n4,true,z\n', "line 4 has a quote that is never closed"),
        ("abc", "b,A1,c\n1,1,x\n", 'line 1, "b,A1,c", is neither a header nor a row for this model, which takes 3'),
        ("abc", "a,A,a,b,c\n", 'has 3 columns named "a"'),
        ("abc", "a;b;c\n1,234;1;x\n", 'line 2 has "1,234", and it is unclear'),
        ("abc", "a;b;c\n1.234;1;x\n1,5;1;x\n", 'line 3 has "1,5", and it is unclear'),
        ("abc", CLEAN.encode("cp1252"), "line 3 is not UTF-8; save the file as UTF-8"),
        ("abc", CLEAN.encode("utf-16"), "line 1 is not UTF-8"),
        ("abc", "", "has no instances"),
        ("abc", '{"a": 1, "b": true, "c": "x"}\n{"a": 1,\n', "line 2 is not one whole JSON value"),
        ("abc", json.dumps(INSTANCES, indent=2), "spreads one JSON value over several lines"),
        ("it's", "1,2\n1,2,3\n", 'line 1, "1,2", is neither'),
        ("it's", "0,1,2\n4,5,6\n", "may be a header or a row"),
        ("it's", FILES["WebP"], "is an image, but the model takes none"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_what_is_wrong_or_unclear_is_named_with_its_line(models, model, text, words):
    assert words in refusal("predict", models / model, input=text if isinstance(text, bytes) else text.encode())


@pytest.mark.parametrize(
    ("model", "text", "words"),
    [
        ("abc", "Survey\n" + CLEAN, 'line 1, "Survey", is taken for a title'),
        ("abc", "a,note,b,c\n1,x,true,y\n", 'line 1: the model does not take "note"'),
        ("it's", "z,y,x\n1,2,3\n", "line 1: the model's columns have no names, so these are taken in this order"),
    ],
)
def test_what_is_passed_over_in_a_file_is_noted(models, model, text, words):
    result = subprocess.run([PORTENT, "predict", models / model], input=text, capture_output=True, text=True)
    assert (result.returncode, words in result.stderr) == (0, True), result.stderr


def test_a_missing_value_in_a_single_column_is_not_lost(zoo_folder):
    negate, strings = zoo_folder / "negate.onnx", zoo_folder / "strings.onnx"
    numbers, texts = pandas.DataFrame({"x": [None, 1]}), pandas.DataFrame({"x": ["a", None, "b"]})
    assert answers(strings, input=texts.to_csv(index=False).encode(), flags=["--format=csv"]) == ["a", "", "b"]
    for header, words in [(True, "line 2 has no value"), (False, "line 1")]:
        assert words in refusal(
            "predict", negate, "--format=csv", input=numbers.to_csv(index=False, header=header).encode()
        )


def test_the_decimal_mark_can_be_stated(models):
    assert answers(models / "it's", input=b"1,250;2;3", flags=["--decimal", "comma"]) == [[1.25, 2, 3]]


def test_every_row_before_a_bad_one_is_answered_in_order(models):
    text = "".join(f"{row},0,0\n" for row in range(30_000)) + "x,0,0\n"
    result = subprocess.run([PORTENT, "predict", models / "it's"], input=text, capture_output=True, text=True)
    assert [json.loads(line)[0] for line in result.stdout.splitlines()] == list(range(30_000))
    assert (result.returncode, "line 30001" in result.stderr) == (1, True)


def test_a_pipe_is_answered_a_line_at_a_time(models):
    command = ["timeout", "60", PORTENT, "predict", models / "it's"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for row in range(5, 8):
            print(f"{row},0,0", file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline()) == [row, 0, 0]


def test_several_images_have_their_names_as_keys(models, tmp_path):
    files = [tmp_path / "a.JPG", tmp_path / "really a png.jpg"]
    files[0].write_bytes(FILES["JPEG RGB"])
    files[1].write_bytes(FILES["PNG P"])
    alone = [answers(models / "bytes", input=file.read_bytes())[0] for file in files]
    assert answers(models / "bytes", *files) == [
        {"key": str(file), "y": y} for file, y in zip(files, alone, strict=True)
    ]


def test_the_request_that_inspect_prints_works(models, zoo, zoo_folder, minilm, smollm, tmp_path):
    def paste(model, client):
        request = run("inspect", model).splitlines()[-1].replace("localhost:8080", client.url)
        return json.loads(subprocess.run(request, shell=True, cwd=tmp_path, capture_output=True, check=True).stdout)

    (tmp_path / "photo.jpg").write_bytes(FILES["JPEG RGB"])
    for name in ("negate", "scalar", "no_batch", "three", "tagged", "strings", "bool"):
        assert list(paste(zoo_folder / f"{name}.onnx", zoo)) == ["predictions"], name
    for real in (minilm, smollm):
        (models / real.name).symlink_to(real)
    with serve(models) as client:
        for model in models.iterdir():
            assert ("choices" if model.name == "smollm" else "predictions") in paste(model, client), model
