"""The models, servers and files of the cases from the field, for test_field_cases.py and its HTTP and gRPC siblings.

The last runs with the clients, so only what both environments have may be imported.
"""

import ctypes
import io
import os
import select
import shutil
from contextlib import ExitStack, contextmanager

import graphs
import numpy as np
import onnx
import pytest
import wire_formats as formats
from PIL import Image
from serving import Client
from wire_formats import VERTEX, Refused

from bench.processes import PORTENT, ROOT, Server


def echo(element, shape="n, 2"):
    return f"({element}[{shape}] x) => ({element}[{shape}] y) {{ y = Identity(x) }}"


def stalling(signature, steps):
    """A graph that adds zero to `v`, as many times as `steps`."""
    return f"""{signature} <bool go = {{1}}> {{ {steps}
        y = Loop<body = step(int64 i, bool more, float[n, 2] before) => (bool again, float[n, 2] after)
            <float zero = {{0}}> {{ again = Identity(more) after = Add(before, zero) }}>(steps, go, v) }}"""


ROW = [[1, 2]]
STALLING_WORD, STALLING_TOKEN = "forever", 5091
# For each model: its graph, its input's datatype, and a request that it answers.
MODELS = {
    "floats": (echo("float"), "FP32", ROW),
    "halves": (echo("float16"), "FP16", ROW),
    "integers": (echo("int64"), "INT64", ROW),
    "bytes": (echo("uint8"), "UINT8", ROW),
    "strings": (echo("string", "n"), "BYTES", ["a"]),
    "pixels": (echo("uint8", "n, h, w, 3"), "UINT8", [[[[1, 2, 3]]]]),
    "any_shape": (echo("float", "n, m"), "FP32", ROW),
    "row_sum": (graphs.GRAPHS["row_sum"], "FP32", ROW),
    "over_zero": ("(float[n, 2] x) => (float[n, 2] y) <float zero = {0}> { y = Div(x, zero) }", "FP32", ROW),
    "stalls": (
        stalling(
            "(float[n, 2] x) => (float[n, 2] y)",
            "v = Identity(x) most = ReduceMax<keepdims = 0>(x) steps = Cast<to = 7>(most)",
        ),
        "FP32",
        ROW,
    ),
    "stalls_on_text": (
        stalling(
            "(int64[n, t] input_ids, int64[n, t] attention_mask) => (float[n, 2] y)",
            f"""word = Constant<value_int = {STALLING_TOKEN}>() long = Constant<value_int = {graphs.FOREVER}>()
            is_word = Equal(input_ids, word) found = Cast<to = 7>(is_word) any = ReduceMax<keepdims = 0>(found)
            steps = Mul(any, long) ends = Constant<value_ints = [0, 1]>() two = Gather<axis = 1>(input_ids, ends)
            v = Cast<to = 1>(two)""",
        ),
        None,
        ["a"],
    ),
    "iris": (None, "FP32", [[5.1, 3.5, 1.4, 0.2]]),
    "minilm": (None, None, ["a"]),
    "smollm": (None, None, "a"),
}


@contextmanager
def serve_alone(site, *flags):
    """Serves the one model in `site`/served, on Vertex AI's routes too, and lets jobs use `site`/files."""
    folder, root = site / "served", site / "files"
    root.mkdir(exist_ok=True)
    command = [PORTENT, "serve", folder, "--port=0", "--allow-root", root, "--predict-timeout=600", *flags]
    with Server(command, variables=VERTEX).wait_for_portent() as server:
        client = Client(server)
        client.folder, client.root = folder, root
        yield client
        assert server.stop() == 0, server.log


@pytest.fixture(scope="module")
def servers(request, tmp_path_factory):
    """Gives the server of a model, which starts when it is first asked for."""

    def place(model, folder):
        if model in ("minilm", "smollm"):
            folder.symlink_to(request.getfixturevalue(model))
        elif model == "iris":
            folder.mkdir()
            shutil.copy(ROOT / "examples/iris.onnx", folder)
        else:
            graphs.save_model(folder, MODELS[model][0])
        if model == "stalls_on_text":
            shutil.copy(request.getfixturevalue("minilm") / "tokenizer.json", folder)
            (folder / "portent.toml").write_text('[output]\npooling = "none"')

    def server(model, *flags):
        if (model, flags) not in started:
            site = tmp_path_factory.mktemp(model)
            (site / "served").mkdir()
            place(model, site / "served" / model)
            started[model, flags] = stack.enter_context(serve_alone(site, *flags))
        return started[model, flags]

    started = {}
    with ExitStack() as stack:
        yield server


def good_request(wire):
    if "prompts" in wire.carries:
        return wire.ask("a", max_output_tokens=1)
    return wire.ask(MODELS[wire.model][2])


def refusal(wire, *arguments, status=400, **options):
    """The message that a request is refused with. The server must then answer a good one."""
    with pytest.raises(Refused) as refused:
        wire.ask(*arguments, **options)
    assert refused.value.status == status, refused.value
    if isinstance(wire, formats.Job):
        assert good_request(formats.CloudMl(wire.client, wire.model))
    elif status == 400 and "served" in wire.carries:
        assert good_request(wire)
    return refused.value.message


def turned_jpegs():
    """An image with one red corner, and a file for each EXIF orientation that shows it when turned upright."""
    upright = np.full((16, 32, 3), (0, 0, 255), np.uint8)
    upright[:8, :16] = (255, 0, 0)
    turned = upright.swapaxes(0, 1)
    stored = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    stored += [turned, turned[::-1], turned[::-1, ::-1], turned[:, ::-1]]
    files = []
    for orientation, pixels in enumerate(stored, 1):
        exif, file = Image.Exif(), io.BytesIO()
        exif[0x0112] = orientation
        Image.fromarray(pixels).save(file, "JPEG", exif=exif, quality=95, subsampling=0)
        files.append(file.getvalue())
    return upright, files


@contextmanager
def never_opened(folder):
    """Fails if any process opens the folder, or a file in it, during the block."""
    libc, in_open = ctypes.CDLL(None), 0x20
    watcher = libc.inotify_init1(os.O_CLOEXEC)
    with open(watcher, "rb", buffering=0) as opened:
        assert libc.inotify_add_watch(watcher, bytes(folder), in_open) >= 0
        yield
        assert not select.select([opened], [], [], 0)[0]


def decoy_beside(client):
    return graphs.save_model(client.folder.parent / "decoy", echo("float"))


def save_times(folder, factor):
    """A model with external weights, whose answer tells which it is."""
    graph = "(float[n, 2] x) => (float[n, 2] y) <float[2] factor = {0, 0}> { y = Mul(x, factor) }"
    model = onnx.load(graphs.save(folder, "model", graph))
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([factor] * 2), "factor"))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    return folder


def copy_half(source, target):
    with source.open("rb") as whole:
        target.write_bytes(whole.read(source.stat().st_size // 2))


@contextmanager
def two_language_versions(site, smollm):
    """Gives the file of version 1, and the place of version 2's, which is removed afterwards since it is large."""
    old, new = (site / f"served/m/{version}/model.gguf" for version in (1, 2))
    for file in (old, new):
        file.parent.mkdir(parents=True)
    old.symlink_to(next(smollm.glob("*.gguf")))
    yield old, new
    new.unlink()
