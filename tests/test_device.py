"""The choice of device, the performance class, and each way that loading can fail."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from safetensors.numpy import load_file
from serving import Client, serve
from tiny_llama import TEXTS, tiny_gguf

from bench.processes import PORTENT, Server

NO_GPU = {"GGML_DISABLE_VULKAN": "1"}
LAVAPIPE = next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"), None)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_gguf(tmp_path_factory.mktemp("device") / "tiny", "f16", head_dim=32)


def run(*arguments, **variables):
    return subprocess.run(
        [PORTENT, *arguments], env=os.environ | variables, capture_output=True, text=True, timeout=600
    )


def test_the_measurement_is_shared_and_kept(tiny, tmp_path):
    measured = json.loads(run("bench", tiny, "--json", "--state", tmp_path).stdout)
    weights = sum(
        array.size for array in load_file(tiny.parent.with_name(".tiny.checkpoint") / "model.safetensors").values()
    )
    assert (measured["cached"], measured["parameters"]) == (False, weights)
    assert measured["scale"] == pytest.approx(weights / 1.8e9, rel=1e-3)
    with serve(tiny, "--state", tmp_path) as client:
        assert client.get("/v1/device").json() == measured | {"cached": True}
        next((tmp_path / "measurements").iterdir()).write_text('{"version": 1, "inp')
        assert [client.get("/v1/device").json()["cached"] for _ in range(2)] == [False, True]
    assert "performance class: k" in run("bench", tiny, "--cached", "--state", tmp_path).stdout
    assert not json.loads(run("bench", tiny, "--cached", "--json", "--threads=7", "--state", tmp_path).stdout)["cached"]


@pytest.mark.parametrize(
    ("stored", "expected"),
    [((40, 10), "kVeryLow"), ((60, 10), "kLow"), ((200, 10), "kMedium")],
)
def test_the_class_follows_from_the_rates_at_the_reference_size(tiny, tmp_path, stored, expected):
    device = json.loads(run("bench", tiny, "--json", "--state", tmp_path).stdout)
    rates = {"version": 1, "input": stored[0] / device["scale"], "output": stored[1] / device["scale"]}
    next((tmp_path / "measurements").iterdir()).write_text(json.dumps(rates))
    device = json.loads(run("bench", tiny, "--json", "--cached", "--state", tmp_path).stdout)
    assert device["performance_class"] == (expected if device["memory_mib"] >= 3600 else "kVeryLow")


def test_with_nothing_to_time_the_class_is_an_error(zoo, tmp_path):
    assert zoo.get("/v1/device").json()["performance_class"] == "kError"
    (tmp_path / "bad.gguf").write_text("not a model")
    result = run("bench", tmp_path / "bad.gguf")
    assert (result.returncode, result.stdout) == (1, "performance class: kError\n")


@pytest.mark.parametrize(
    ("variables", "result", "words"),
    [
        (NO_GPU, "kGpuBlocked", "disabled"),
        ({"VK_DRIVER_FILES": "/no/driver.json"}, "kFailedToLoadLibrary", "Vulkan driver"),
        ({"GGML_BACKEND_PATH": "/no/libggml-cuda.so"}, "kFailedToLoadLibrary", "No such file"),
        ({"GGML_BACKEND_PATH": __file__}, "kFailedToLoadLibrary", "invalid ELF header"),
    ],
)
def test_a_required_gpu_that_cannot_be_had(tiny, variables, result, words):
    command = [PORTENT, "serve", tiny.parent.parent, "--port=0", "--device=gpu"]
    with Server(command, variables=variables).wait_for_portent() as server:
        client = Client(server)
        loaded = client.post("/v1/models/tiny:load").json()
        assert (loaded["result"], words in loaded["error"]) == (result, True), loaded
        assert client.get("/v1/device").json()["performance_class"] == result
        assert client.post("/v1/models/tiny/sessions").status_code == 503


def test_without_a_gpu_auto_takes_the_cpu(tiny):
    assert "decoder: Portent's" in run("inspect", tiny, GGML_BACKEND_PATH="", **NO_GPU).stdout


@pytest.mark.skipif(LAVAPIPE is None, reason="needs Mesa's software Vulkan driver (mesa-vulkan-drivers)")
def test_offload_runs_on_a_software_rasterizer_only_when_a_gpu_is_required(tiny):
    variables = {"VK_DRIVER_FILES": str(LAVAPIPE), "GGML_VK_VISIBLE_DEVICES": "0"}
    assert "decoder: Portent's" in run("inspect", tiny, **variables).stdout
    assert "kGpuBlocked" in run("bench", tiny, "--device=gpu", VK_DRIVER_FILES=str(LAVAPIPE)).stdout
    command = [PORTENT, "serve", tiny.parent.parent, "--port=0", "--device=gpu"]
    with Server(command, variables=variables).wait_for_portent() as server, serve(tiny.parent.parent) as on_cpu:
        same = [
            Client(server).session("tiny").answer(text, 4) == on_cpu.session("tiny").answer(text, 4) for text in TEXTS
        ]
        assert "on the GPU llvmpipe" in server.log
    assert sum(same) >= len(TEXTS) - 2  # Random weights leave near ties.
