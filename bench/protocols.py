"""The same small model through each wire format, beside MLServer and Triton, and what keys and metrics cost."""

import json
import struct
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import requests

from bench import onnx_models
from bench.processes import BIN, PORTENT, ROOT, Server, free_port, pinned, portent
from bench.report import Run, compare, interleave, note
from bench.tensors import LOAD_CPU, SECONDS, SERVER_CPU, bare_session, calls_a_second, instances, wrk

ROW = np.random.default_rng(1).random((1, 32), np.float32)
TENSOR = {"name": "x", "datatype": "FP32", "shape": ROW.shape, "data": ROW[0].tolist()}
INFER, INFER_BODY = "/v2/models/mlp/infer", json.dumps({"inputs": [TENSOR]})
PREDICT = "/v1/projects/default/models/mlp:predict"


def checked_wrk(
    url: str, body: str, model: Path, run: Run, connections: int = 32, key: str = ""
) -> Callable[[], float]:
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    reply = requests.post(url, body, headers=headers, timeout=60).json()
    values = next(reply[name] for name in ("predictions", "outputs", "output") if name in reply)
    values = values[0]["data"] if isinstance(values[0], dict) else values
    np.testing.assert_array_equal(np.ravel(values).astype(np.float32), bare_session(model).run(None, {"x": ROW})[0][0])
    return wrk(url, body, connections, run.scratch, headers)


def formats(run: Run) -> None:
    model = onnx_models.mlp(run.scratch / "mlp.onnx")
    rows = instances({"x": ROW})
    add_key: list[str | Path] = [PORTENT, "keys", "add", "--role=viewer", "--state", run.scratch / "keyed"]
    key = subprocess.run(add_key, capture_output=True, text=True, check=True).stdout.strip()
    with (
        portent(model, cpus=SERVER_CPU) as usual,
        portent(model, "--no-metrics", cpus=SERVER_CPU) as bare,
        portent(model, "--state", run.scratch / "keyed", cpus=SERVER_CPU) as keyed,
    ):
        others = {
            "TensorFlow Serving, rows": ("/v1/models/mlp:predict", rows),
            "TensorFlow Serving, columns": ("/v1/models/mlp:predict", json.dumps({"inputs": ROW.tolist()})),
            "Open Inference, JSON": (INFER, INFER_BODY),
            "Edge, JSON": ("/v1/models/mlp:infer", json.dumps({"input": ROW[0].tolist()})),
        }
        contenders = {name: checked_wrk(usual.url + path, body, model, run) for name, (path, body) in others.items()}
        contenders[":predict"] = checked_wrk(usual.url + PREDICT, rows, model, run)
        # Both are sent the header, so that the load costs wrk the same.
        contenders["neither"] = checked_wrk(bare.url + PREDICT, rows, model, run, key=key)
        contenders["keyed"] = checked_wrk(keyed.url + PREDICT, rows, model, run, key=key)
        rates = interleave(contenders, run.rounds)
    for name in others:
        compare(f"Small MLP, {name}: requests/s", {"Portent": rates[name], ":predict": rates[":predict"]})
    compare("Small MLP, with keys and metrics: requests/s", {"Portent": rates["keyed"], "neither": rates["neither"]})
    binary_tensor(run)


def binary_tensor(run: Run) -> None:
    model = onnx_models.mean(run.scratch / "mean.onnx")
    values = np.random.default_rng(1).random((1, 3 * 224 * 224), np.float32)
    tensor = TENSOR | {"shape": values.shape, "data": None, "parameters": {"binary_data_size": values.nbytes}}
    head = json.dumps({"inputs": [tensor]}).encode()
    body, headers = head + values.tobytes(), {"Inference-Header-Content-Length": str(len(head))}
    session = bare_session(model)
    bare_rate = partial(calls_a_second, partial(session.run, None, {"x": values}))
    with portent(model, cpus=SERVER_CPU) as ours:
        url = f"{ours.url}/v2/models/mean/infer"
        (output,) = requests.post(url, body, headers=headers, timeout=60).json()["outputs"]
        np.testing.assert_array_equal(np.float32(output["data"]), session.run(None, {"x": values})[0].ravel())
        rates = interleave({"Portent": wrk(url, body, 1, run.scratch, headers), "bare": bare_rate}, run.rounds)
    note("600 KB binary tensor: ms of a round trip, less the model's", 1000 / rates["Portent"] - 1000 / rates["bare"])


@contextmanager
def peer(command: list[str | Path], ports: tuple[int, int], model: Path) -> Iterator[Server]:
    with Server(command, ports[0], {"MODEL": str(model)}, SERVER_CPU) as server:
        server.grpc_port = ports[1]
        server.wait_until(lambda: server.answers("/v2/models/mlp/ready"))
        yield server


def mlserver_command(folder: Path, ports: tuple[int, int]) -> list[str | Path]:
    """In one process, with no metrics, access log or compression."""
    folder.mkdir()
    settings = {"host": "127.0.0.1", "http_port": ports[0], "grpc_port": ports[1], "parallel_workers": 0}
    (folder / "settings.json").write_text(
        json.dumps(settings | {"debug": False, "metrics_endpoint": None, "gzip_enabled": False})
    )
    (folder / "model-settings.json").write_text(json.dumps({"name": "mlp", "implementation": "peer.Onnx"}))
    (folder / "peer.py").symlink_to(ROOT / "bench/mlserver_peer.py")
    return [ROOT / "build/env/mlserver/bin/mlserver", "start", folder]


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, content: bytes) -> bytes:
    """One length-delimited protobuf field."""
    return varint(number << 3 | 2) + varint(len(content)) + content


def grpc_load(server: Server, calls: int, model: Path, run: Run) -> Callable[[], float]:
    request, reply = run.scratch / "request.pb", run.scratch / "reply.pb"
    tensor = field(1, b"x") + field(2, b"FP32") + field(3, struct.pack("2B", *ROW.shape))
    request.write_bytes(field(1, b"mlp") + field(5, tensor) + field(7, ROW.tobytes()))
    expected = bare_session(model).run(None, {"x": ROW})[0].tobytes()
    method = "/inference.GRPCInferenceService/ModelInfer"
    command: list[str | Path] = [BIN / "grpc_load", f"127.0.0.1:{server.grpc_port}", method, request]
    command += [str(calls), str(SECONDS), reply]

    def measure() -> float:
        rate = float(subprocess.run(pinned(command, LOAD_CPU), stdout=subprocess.PIPE, check=True).stdout)
        if expected not in reply.read_bytes():
            raise RuntimeError(f"{server.process.args!r} gave a wrong answer")
        return rate

    return measure


def servers(run: Run) -> None:
    subprocess.run(["make", "--silent", "env-mlserver", "env-triton"], cwd=ROOT, check=True)
    model = onnx_models.mlp(run.scratch / "mlp.onnx")
    with ExitStack() as stack:
        running = {"Portent": stack.enter_context(portent(model, cpus=SERVER_CPU))}
        ports = free_port(), free_port()
        running["MLServer"] = stack.enter_context(peer(mlserver_command(run.scratch / "mlserver", ports), ports, model))
        ports = free_port(), free_port()
        triton: list[str | Path] = [ROOT / "build/env/triton/bin/python", "-m", "bench.triton_peer", *map(str, ports)]
        running["Triton"] = stack.enter_context(peer(triton, ports, model))
        for clients in (32, 1):
            over_http = {
                name: checked_wrk(s.url + INFER, INFER_BODY, model, run, clients) for name, s in running.items()
            }
            compare(
                f"Small MLP, Open Inference over HTTP, {clients} at a time: requests/s",
                interleave(over_http, run.rounds),
            )
            over_grpc = {name: grpc_load(server, clients, model, run) for name, server in running.items()}
            compare(
                f"Small MLP, Open Inference over gRPC, {clients} at a time: requests/s",
                interleave(over_grpc, run.rounds),
            )
