"""`portent pull` against a mock hub."""

import contextlib
import json
import os
import pty
import random
import ssl
import termios
import time

import numpy as np
import onnx
import onnxruntime
import pytest
from mock_hub import Handler, MockHub
from serving import certificate, eventually

REPO = "acme/widget"
WEIGHTS = random.Random(0).randbytes(2_000_000)
HALF = len(WEIGHTS) // 2
FILES = {"model.gguf": WEIGHTS, "config.json": b"{}", "1_Pooling/config.json": b'{"mean": true}'}
RECORD = ".portent-pull.json"


@pytest.fixture
def hub(hub):
    hub.publish(REPO, FILES | {"README.md": b"A widget."})
    return hub


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != RECORD)
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def assert_pulled(result, models, files=FILES):
    assert result.returncode == 0, result.stderr
    assert result.stdout == f"{models / 'widget'}\n"
    assert os.listdir(models) == ["widget"]
    assert contents(models / "widget") == files


def assert_refused(result, words):
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr


@contextlib.contextmanager
def stalled_pull(hub, models):
    """A running pull that has written half of the model."""
    hub.faults["model.gguf"] = ["stall"]
    with hub.start_pull(REPO, models) as process:
        try:
            eventually(lambda: any(file.stat().st_size == HALF for file in models.rglob("model.gguf")))
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(("original", "borrows"), [("origin/widget", True), ("origin/base", False)])
def test_a_conversion_takes_its_pooling_from_an_original_of_the_same_name(hub, tmp_path, original, borrows):
    pooling = {"modules.json": b"[]", "1_Pooling/config.json": b"{}"}
    files = {"model.onnx": b"", "config.json": json.dumps({"_name_or_path": original}).encode()}
    hub.publish(REPO, files)
    hub.publish(original, pooling | {"config.json": b"{}"})
    assert_pulled(hub.pull(REPO, tmp_path), tmp_path, files | pooling if borrows else files)


def test_the_model_and_its_side_files_land_in_the_default_folder(hub, tmp_path):
    result = hub.pull(REPO, None, XDG_DATA_HOME=str(tmp_path))
    assert_pulled(result, tmp_path / "portent/models")
    assert "%" not in result.stderr


def test_a_terminal_gets_a_bar(hub, tmp_path):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    assert_pulled(hub.pull(REPO, tmp_path, stderr=terminal), tmp_path)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as stream:
        while piece := stream.read(4096):
            shown += piece
    assert b"100%" in shown


@pytest.mark.parametrize("card", [b"A widget.", b"A better card, in a new commit."])
def test_an_unchanged_model_is_not_downloaded_again(hub, tmp_path, card):
    hub.pull(REPO, tmp_path)
    hub.publish(REPO, FILES | {"README.md": card})
    hub.requests.clear()
    result = hub.pull(REPO, tmp_path)
    assert_pulled(result, tmp_path)
    assert "up to date" in result.stderr
    assert not hub.downloads()
    assert json.loads((tmp_path / "widget" / RECORD).read_text())["commit"] == hub.heads[REPO]


def test_a_deleted_file_comes_back(hub, tmp_path):
    hub.pull(REPO, tmp_path)
    (tmp_path / "widget/model.gguf").unlink()
    assert_pulled(hub.pull(REPO, tmp_path), tmp_path)


def test_an_update_replaces_what_was_pulled_and_keeps_the_rest(hub, tmp_path):
    hub.pull(REPO, tmp_path)
    (tmp_path / "widget/notes").mkdir()
    own = {"portent.toml": b"labels = []", "notes/today.txt": b"mine"}
    for name, content in own.items():
        (tmp_path / "widget" / name).write_bytes(content)
    (tmp_path / "widget/link").symlink_to("absent")
    hub.publish(REPO, {"other.gguf": b"new"})
    assert_pulled(hub.pull(REPO, tmp_path), tmp_path, own | {"other.gguf": b"new"})
    assert os.readlink(tmp_path / "widget/link") == "absent"


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json"])
def test_an_update_never_overwrites_the_users_work(hub, tmp_path, name):
    hub.pull(REPO, tmp_path)
    (tmp_path / "widget" / name).write_bytes(b"[]")
    assert hub.pull(REPO, tmp_path).returncode == 0
    hub.publish(REPO, FILES | {name: b'{"new": 1}'})
    assert_refused(hub.pull(REPO, tmp_path), f"widget/{name}")
    assert contents(tmp_path / "widget") == FILES | {name: b"[]"}


@pytest.mark.parametrize(("name", "words"), [("model.onnx", "not made by pull"), (RECORD, "has version 2")])
def test_a_folder_that_pull_does_not_know_is_left_alone(hub, tmp_path, name, words):
    (tmp_path / "widget").mkdir()
    (tmp_path / "widget" / name).write_text('{"version": 2}')
    assert_refused(hub.pull(REPO, tmp_path), words)
    assert os.listdir(tmp_path / "widget") == [name]


@pytest.mark.parametrize("faults", [["cut"], ["cut", 503], ["cut", "ignore-range"], ["cut"] * 5, ["stall"]], ids=str)
def test_a_broken_download_resumes(hub, tmp_path, faults):
    hub.faults["model.gguf"] = list(faults)
    assert_pulled(hub.pull(REPO, tmp_path, HF_HUB_DOWNLOAD_TIMEOUT="1"), tmp_path)
    assert [request.range for request in hub.downloads(".gguf")][:2] == [None, f"bytes={HALF}-"]


@pytest.mark.parametrize("damaged", [False, True])
def test_a_killed_pull_shows_nothing_and_the_next_resumes(hub, tmp_path, damaged):
    with stalled_pull(hub, tmp_path):
        pass
    assert all(name.startswith(".") for name in os.listdir(tmp_path))
    if damaged:
        next(tmp_path.rglob("model.gguf")).write_bytes(bytes(HALF))
    hub.requests.clear()
    assert_pulled(hub.pull(REPO, tmp_path), tmp_path)
    assert [request.range for request in hub.downloads()] == [f"bytes={HALF}-"] + [None] * damaged


def test_a_second_pull_of_one_name_waits_for_the_first(hub, tmp_path):
    with stalled_pull(hub, tmp_path) as first, hub.start_pull(REPO, tmp_path) as second:
        assert "waiting for another pull" in second.stderr.readline()
        hub.release.set()
        assert (first.wait(30), second.wait(30)) == (0, 0)
        assert "up to date" in second.stderr.read()
    assert os.listdir(tmp_path) == ["widget"]
    assert contents(tmp_path / "widget") == FILES


@pytest.mark.parametrize(
    ("path", "faults", "words"),
    [
        ("model.gguf", ["corrupt"], "hash"),
        ("config.json", ["corrupt"], "hash"),
        ("config.json", ["longer"], "not among the 2"),
        ("model.gguf", [503] * 9, "try again later"),
    ],
)
def test_a_failed_update_leaves_the_old_model(hub, tmp_path, path, faults, words):
    hub.publish(REPO, {"model.gguf": b"old"})
    hub.pull(REPO, tmp_path)
    hub.publish(REPO, FILES)
    hub.faults[path] = list(faults)
    assert_refused(hub.pull(REPO, tmp_path), words)
    assert contents(tmp_path / "widget") == {"model.gguf": b"old"}
    hub.faults.clear()
    assert_pulled(hub.pull(REPO, tmp_path), tmp_path)


def test_offline_succeeds_only_if_that_model_is_there(tmp_path):
    with MockHub() as hub:
        hub.publish(REPO, FILES)
        hub.pull(REPO, tmp_path)
    result = hub.pull(REPO, tmp_path)
    assert_pulled(result, tmp_path)
    assert "offline" in result.stderr
    assert_refused(hub.pull(REPO, tmp_path, "--as", "other"), f"cannot reach {hub.url}")
    assert_refused(hub.pull("rival/widget", tmp_path), "offline")


@pytest.mark.parametrize(
    ("status", "words"), [(401, "set HF_TOKEN"), (403, "access"), (404, "name"), (200, "not JSON")]
)
def test_a_refusal_says_what_to_do_in_plain_text(hub, tmp_path, status, words):
    hub.status = status
    result = hub.pull(REPO, tmp_path)
    assert_refused(result, words)
    assert "\x1b" not in result.stderr


def test_the_token_follows_no_redirect_or_paging_link(hub, tmp_path):
    with MockHub() as other:
        other.commits = hub.commits
        hub.token, hub.files_at, hub.pages_at, hub.page_size = "secret", other, other, 1
        assert_refused(hub.pull(REPO, tmp_path, HF_TOKEN="wrong"), "HF_TOKEN is valid")
        assert_pulled(hub.pull(REPO, tmp_path, HF_TOKEN="secret"), tmp_path)
    assert len(other.requests) == len(FILES) + 1
    assert not any(request.authorization for request in other.requests)


def test_a_proxy_is_used(hub, tmp_path):
    with MockHub() as proxy:
        proxy.publish(REPO, FILES)
        assert_pulled(hub.pull(REPO, tmp_path, http_proxy=proxy.url), tmp_path)
    assert not hub.requests


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "CURL_CA_BUNDLE"])
def test_a_private_certificate_is_trusted_only_when_named(tmp_path, variable):
    (*_, key), chain = certificate(tmp_path)
    models = tmp_path / "models"
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(chain, key)
    with MockHub(tls) as hub:
        hub.publish(REPO, FILES)
        assert_refused(hub.pull(REPO, models), "SSL_CERT_FILE")
        assert_pulled(hub.pull(REPO, models, **{variable: chain}), models)


@pytest.mark.parametrize("path", ["../../../../out.gguf", "{root}/out.gguf", "a/../../out.gguf", "\x1b[2J.gguf"])
def test_a_listed_path_cannot_leave_the_folder(hub, tmp_path, path):
    hub.publish(REPO, {path.format(root=tmp_path): b"out"})
    result = hub.pull(REPO, tmp_path / "models")
    assert_refused(result, "unsafe path")
    assert "\x1b" not in result.stderr
    assert contents(tmp_path) == {}


def test_a_name_is_escaped_in_its_address(hub, tmp_path):
    hub.publish(REPO, {"in here/größe #1?.gguf": b"model"})
    assert_pulled(hub.pull(REPO, tmp_path), tmp_path, {"größe #1?.gguf": b"model"})


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["widget"], "ORG/REPO"), ([REPO, "--as", "../up"], "--as"), ([REPO, "--quantize", "q9"], "q4_k_m")],
)
def test_bad_arguments_are_refused_before_any_request(hub, tmp_path, arguments, words):
    assert_refused(hub.pull(arguments[0], tmp_path, *arguments[1:]), words)
    assert not hub.requests


def test_flags_choose_among_gguf_files(hub, tmp_path):
    hub.publish(REPO, {name: name.encode() for name in ["w-Q4_K_M.gguf", "w-Q8_0.gguf", "w-f16.gguf"]})
    choices = {"w-Q4_K_M.gguf": [], "w-Q8_0.gguf": ["--quantize", "q8_0"], "w-f16.gguf": ["--file", "w-f16.gguf"]}
    for name, flags in choices.items():
        assert_pulled(hub.pull(REPO, tmp_path, *flags), tmp_path, {name: name.encode()})


def graph_with_weights_at(location):
    """Yields a constant, from inside a branch, whose two floats are kept in another file."""
    helper = onnx.helper
    weights = onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, dims=[2], data_location="EXTERNAL")
    weights.external_data.add(key="location", value=location)
    y, z = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "yz")
    branch = helper.make_graph([helper.make_node("Identity", ["w"], ["z"])], "branch", [], [z], [weights])
    node = helper.make_node("If", ["c"], ["y"], then_branch=branch, else_branch=branch)
    graph = helper.make_graph([node], "g", [helper.make_tensor_value_info("c", onnx.TensorProto.BOOL, [])], [y])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def test_external_weights_come_under_the_name_that_the_graph_uses(hub, tmp_path):
    files = {"model.onnx": graph_with_weights_at("data/w.bin"), "data/w.bin": np.float32([3, 4]).tobytes()}
    hub.publish(REPO, {f"onnx/{name}": content for name, content in (files | {"unused.onnx_data": b"x"}).items()})
    assert_pulled(hub.pull(REPO, tmp_path), tmp_path, files)
    session = onnxruntime.InferenceSession(tmp_path / "widget/model.onnx")
    assert session.run(None, {"c": np.array(True)})[0].tolist() == [3, 4]


@pytest.mark.parametrize(("location", "words"), [("../w.bin", "unsafe"), (RECORD, "unsafe"), ("absent.bin", "lacks")])
def test_external_weights_out_of_reach_are_refused(hub, tmp_path, location, words):
    hub.publish(REPO, {"onnx/model.onnx": graph_with_weights_at(location), "w.bin": b"", f"onnx/{RECORD}": b""})
    assert_refused(hub.pull(REPO, tmp_path), words)
    assert os.listdir(tmp_path) == []


def test_minilm_arrives_ready_to_run(minilm):
    assert [file.name for file in minilm.rglob("*.onnx")] == ["model.onnx"]
    assert json.loads((minilm / "tokenizer.json").read_text())["model"]["type"] == "WordPiece"
    session = onnxruntime.InferenceSession(minilm / "model.onnx")
    (states,) = session.run(None, {entry.name: np.ones((1, 3), np.int64) for entry in session.get_inputs()})
    assert states.shape == (1, 3, json.loads((minilm / "config.json").read_text())["hidden_size"])


@pytest.mark.parametrize("header", [{"RateLimit": '"api";r=0;t=2'}, {"Retry-After": "2"}])
def test_a_rate_limit_is_waited_out(hub, tmp_path, header):
    refusals = []

    class Limited(Handler):
        def do_GET(self):
            if refusals and time.monotonic() > refusals[0] + 2:
                return super().do_GET()
            refusals.append(time.monotonic())
            self.reply(429, headers=header)

    hub.RequestHandlerClass = Limited
    assert_pulled(hub.pull(REPO, tmp_path), tmp_path)
    assert len(refusals) == 1


def test_a_proxy_that_refuses_is_named(hub, tmp_path):
    class Proxy(Handler):
        def do_CONNECT(self):
            self.reply(407)

    hub.RequestHandlerClass = Proxy
    result = hub.pull(REPO, tmp_path, HF_ENDPOINT=hub.url.replace("http", "https"), https_proxy=hub.url)
    assert_refused(result, "the proxy answered HTTP 407")


def test_offline_mode_keeps_the_copy_and_asks_nothing(hub, tmp_path):
    assert_refused(hub.pull(REPO, tmp_path, HF_HUB_OFFLINE="1"), "HF_HUB_OFFLINE")
    assert hub.requests == []
    assert_pulled(hub.pull(REPO, tmp_path), tmp_path)
    assert_pulled(hub.pull(REPO, tmp_path, HF_HUB_OFFLINE="True"), tmp_path)
