"""The conventions that every command keeps."""

import json
import os
import pty
import re
import shlex
import shutil
import socket
import subprocess

import pytest
from serving import serve

from bench.processes import PORTENT, ROOT

COMMANDS = ["serve", "pull", "predict", "batch", "chat", "bench", "inspect", "keys", "keys add", "keys list"]
IRIS = ROOT / "examples/iris.onnx"


@pytest.fixture
def run(tmp_path):
    """In an empty folder, with a state in which `iris` has been pulled."""
    (tmp_path / "portent/models").mkdir(parents=True)
    shutil.copy(IRIS, tmp_path / "portent/models")

    def run(*words, variables=(), **options):
        environment = os.environ | {"XDG_DATA_HOME": str(tmp_path)} | dict(variables)
        options = {"input": "", "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.run([PORTENT, *words], cwd=tmp_path, env=environment, text=True, timeout=600, **options)

    return run


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_ends_with_examples_whose_flags_exist(run, command):
    result = run(*command.split(), "--help")
    assert (result.returncode, result.stderr) == (0, "")
    examples = [shlex.split(line)[1:] for line in result.stdout.split("Examples:\n")[1].strip().splitlines()]
    for words in examples:
        path = words[: 2 if words[0] == "keys" else 1]
        known = result.stdout if path == command.split() else run(*path, "--help").stdout
        assert {word for word in words if word.startswith("--")} <= set(re.findall(r"--[\w-]+", known.split("Exam")[0]))


def test_the_version_is_the_projects(run):
    version = re.findall(r"project\(Portent VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
    assert run("--version").stdout == f"portent {version}\n"


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("", 2, "Examples:"),
        ("keys", 2, "revoke"),
        ("sevre", 2, 'there is no command "sevre"; did you mean "serve"?'),
        ("keys lsit", 2, 'did you mean "list"?'),
        ("serve --prot=1", 2, 'there is no flag "--prot"; did you mean "--port"?'),
        ("serve --max-queued=nan", 2, "must be a number"),
        ("inspect", 2, "See `portent inspect --help`"),
        ("inspect irsi", 1, 'did you mean "iris"?'),
        ("predict IRIS", 1, 'did you mean "iris"?'),
        ("chat portent/models/iris.onx", 1, 'did you mean "portent/models/iris.onnx"?'),
        ("batch iri --input x --output y", 1, 'did you mean "iris"?'),
    ],
)
def test_a_mistake_is_explained_on_stderr(run, words, status, message):
    result = run(*words.split())
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


def test_nothing_is_suggested_for_a_name_like_no_other(run):
    assert "did you mean" not in run("inspect", "resnet").stderr


def test_a_server_suggests_a_model_too():
    with serve(IRIS) as client:
        assert client.post("/v1/models/iirs:predict", {}).json()["error"].endswith('did you mean "iris"?')


@pytest.mark.parametrize("flag", ["--port", "--grpc-port"])
def test_a_port_in_use_is_named_with_its_flag(run, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run("serve", *(f"{name}={port if name == flag else 0}" for name in ["--port", "--grpc-port"]))
    assert (result.returncode, result.stdout) == (1, "")
    assert re.search(rf"^error: .*{port}.*{flag}", result.stderr, re.M)


def test_inspect_prints_what_the_server_answers(run):
    printed = json.loads(run("inspect", "iris", "--json").stdout)
    assert [(one["dtype"], one["shape"]) for one in printed["inputs"]] == [("float32", [-1, 4])]
    with serve(IRIS) as client:
        assert client.get("/v1/models/iris/signature").json() == printed
        assert len(client.predict("iris", json.loads(printed["example"])["instances"])) == 1


@pytest.mark.parametrize("given", ["shop/v3", "shop/v3/model.onnx", "shop"])
def test_inspect_names_a_model_after_its_folder_and_not_its_version(run, tmp_path, given):
    (tmp_path / "shop/v3").mkdir(parents=True)
    shutil.copy(IRIS, tmp_path / "shop/v3/model.onnx")
    assert "/v1/models/shop:predict" in run("inspect", given).stdout


def test_keys_as_json(run):
    assert json.loads(run("keys", "list", "--json").stdout) == []
    added = json.loads(run("keys", "add", "--role=editor", "--project=p", "--json").stdout)
    assert run("keys", "revoke", added.pop("key")).returncode == 0
    (listed,) = json.loads(run("keys", "list", "--json").stdout)
    assert added == {"role": "editor", "project": "p"} == {name: listed[name] for name in added}
    assert listed["revoked"] >= listed["created"]


def test_pull_and_chat_as_json(run, smollm, tmp_path):
    (tmp_path / "models").symlink_to(smollm.parent)
    state = {"PORTENT_STATE": str(tmp_path)}
    pulled = run("pull", "HuggingFaceTB/SmolLM2-135M-Instruct", "--as=smollm", "--json", variables=state)
    assert json.loads(pulled.stdout) == {"name": "smollm", "folder": str(tmp_path / "models/smollm")}
    plain, lines = (run("chat", smollm, "--max-tokens=3", *flag, input="Hello.\n").stdout for flag in ([], ["--json"]))
    answer = json.loads(lines)
    assert (answer["text"] + "\n", answer["finish_reason"], answer["output_tokens"]) == (plain, "length", 3)


@pytest.mark.parametrize("words", ["inspect iris", "predict iris", "keys list --json"])
def test_results_that_cannot_be_written_are_a_failure(run, words):
    with open("/dev/full", "w") as full:
        result = run(*words.split(), stdout=full, input="[1, 2, 3, 4]\n")
    assert result.returncode == 1
    assert "standard output" in result.stderr


def test_bars_and_colour_are_only_for_a_terminal(run, tmp_path):
    def on_terminal(*words, **options):
        ours, theirs = pty.openpty()
        run(*words, stderr=theirs, **options)
        os.close(theirs)
        with os.fdopen(ours, "rb", buffering=0) as screen:
            return screen.read(65536).decode()

    (tmp_path / "rows.jsonl").write_text("[1, 2, 3, 4]\n" * 10)
    batch = ["batch", "iris", "--input=rows.jsonl", "--output"]
    assert "100%" in on_terminal(*batch, "first")
    piped = run(*batch, "second")
    assert re.fullmatch(r"10 predictions[^\r\x1b%]*", piped.stderr)
    assert (tmp_path / piped.stdout.strip()).is_file()

    # It warns that Vertex AI cannot reach it, and then fails to find the folder.
    warns = ["serve", "absent", "--port=0"]
    vertex = {"AIP_HTTP_PORT": "1", "TERM": "xterm", "NO_COLOR": ""}
    assert "\x1b[" in on_terminal(*warns, variables=vertex)
    assert "\x1b[" not in on_terminal(*warns, variables=vertex | {"NO_COLOR": "1"})
    assert "\x1b[" not in run(*warns, variables=vertex).stderr
