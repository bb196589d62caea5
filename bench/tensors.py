"""Predictions over HTTP, with the server on one core and the load on another."""

import base64
import json
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import requests
from numpy.typing import NDArray

from bench import onnx_models
from bench.processes import CPUS, PEERS, Server, free_port, pinned, portent, pulled
from bench.report import Run, compare, interleave, note

SERVER_CPU, LOAD_CPU = CPUS[:1], CPUS[-1:]
SECONDS = 2
Feed = Mapping[str, NDArray[Any]]


def bare_session(model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)


def calls_a_second(call: Callable[[], object], seconds: float = SECONDS) -> float:
    """On the core that servers get."""
    os.sched_setaffinity(0, SERVER_CPU)
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        call()
        calls += 1
    os.sched_setaffinity(0, CPUS)
    return calls / elapsed


def wrk_report(
    url: str,
    body: str | bytes | list[str],
    connections: int,
    scratch: Path,
    headers: Mapping[str, str] | None,
    seconds: int,
    flags: Sequence[str] = (),
) -> str:
    """Several bodies are sent in turn."""
    script, content = scratch / "request.lua", scratch / "body"
    lines = ['wrk.method = "POST"']
    if isinstance(body, list):
        content.write_text("\n".join(body))
        lines += [
            f"bodies, turn = {{}}, 0 for line in io.lines([[{content}]]) do bodies[#bodies + 1] = line end",
            "function request() turn = turn % #bodies + 1 return wrk.format(nil, nil, nil, bodies[turn]) end",
        ]
    else:
        content.write_bytes(body.encode() if isinstance(body, str) else body)
        lines.append(f'wrk.body = io.open([[{content}]], "rb"):read("*a")')
    for name, value in (headers or {"Content-Type": "application/json"}).items():
        lines.append(f'wrk.headers["{name}"] = "{value}"')
    script.write_text("\n".join(lines))
    command: list[str | Path] = [PEERS / "wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s"]
    command += [*flags, "-s", script, url]
    report = subprocess.run(pinned(command, LOAD_CPU), capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(report)
    return report


def wrk(
    url: str,
    body: str | bytes | list[str],
    connections: int,
    scratch: Path,
    headers: Mapping[str, str] | None = None,
    seconds: int = SECONDS,
) -> Callable[[], float]:
    """Measures requests a second."""
    report = partial(wrk_report, url, body, connections, scratch, headers, seconds)
    return lambda: float(re.findall(r"Requests/sec:\s*(\S+)", report())[0])


def instances(feed: Feed) -> str:
    rows = [
        {name: values[row].tolist() for name, values in feed.items()} for row in range(len(next(iter(feed.values()))))
    ]
    return json.dumps({"instances": rows if len(feed) > 1 else [row["x"] for row in rows]})


def check(url: str, body: str, expected: NDArray[Any]) -> None:
    reply = requests.post(url, body, timeout=60).json()
    if "predictions" in reply:
        actual = np.array(reply["predictions"], np.float32)
    else:
        actual = np.frombuffer(base64.b64decode(reply["output"]), np.float32).reshape(expected.shape)
    np.testing.assert_array_equal(actual, expected)


def fastapi(model: Path) -> Server:
    port = free_port()
    command: list[str | Path] = [PEERS / "python", "-m", "uvicorn", "bench.fastapi_peer:app", "--port", str(port)]
    command += ["--loop=uvloop", "--http=httptools", "--no-access-log", "--no-proxy-headers", "--no-server-header"]
    peer = Server(command, port, {"MODEL": str(model)}, SERVER_CPU)
    peer.wait_until(lambda: peer.answers("/openapi.json"))
    return peer


def against_fastapi(work: str, model: Path, shape: tuple[int, int], connections: int, run: Run) -> None:
    feed = {"x": np.random.default_rng(1).random(shape, np.float32)}
    body, (expected,) = instances(feed), bare_session(model).run(None, feed)
    with portent(model, cpus=SERVER_CPU) as ours, fastapi(model) as peer:
        urls = {
            "Portent": f"{ours.url}/v1/projects/default/models/{model.stem}:predict",
            "FastAPI": f"{peer.url}/predict",
        }
        for url in urls.values():
            check(url, body, expected)
        compare(
            work, interleave({name: wrk(url, body, connections, run.scratch) for name, url in urls.items()}, run.rounds)
        )


def against_bare_runtime(work: str, model: Path, feed: Feed, raw: bool, run: Run) -> None:
    session = bare_session(model)

    loop = partial(calls_a_second, partial(session.run, None, feed))
    with portent(model, cpus=SERVER_CPU) as ours:
        url, body = f"{ours.url}/v1/projects/default/models/{model.stem}:predict", instances(feed)
        if raw:
            encoded = [base64.b64encode(values.tobytes()).decode() for values in feed.values()]
            url = f"{ours.url}/v1/models/{model.stem}:infer"
            body = json.dumps({"input": encoded, "inputType": "raw", "outputType": "raw"})
        check(url, body, session.run(None, feed)[0])
        compare(work, interleave({"Portent": wrk(url, body, 2, run.scratch), "ONNX Runtime": loop}, run.rounds))


def start_up(model: Path, rounds: int) -> None:
    times, sizes = [], []
    for _ in range(rounds):
        start = time.perf_counter()
        with portent(model) as server:
            times.append(1000 * (time.perf_counter() - start))
            sizes.append(server.megabytes())
    note("Small MLP alone: ms from start to ready", statistics.median(times))
    note("Small MLP alone: MB resident", statistics.median(sizes))


def light(run: Run) -> None:
    mlp, mean = onnx_models.mlp(run.scratch / "mlp.onnx"), onnx_models.mean(run.scratch / "mean.onnx")
    against_fastapi("Small MLP, 1 row, 32 connections: requests/s", mlp, (1, 32), 32, run)
    against_fastapi("Small MLP, 1 row, 1 connection: requests/s", mlp, (1, 32), 1, run)
    against_fastapi("Small MLP, 256 rows, 4 connections: requests/s", mlp, (256, 32), 4, run)
    against_fastapi("3 MB JSON tensor, 1 connection: requests/s", mean, (1, 3 * 224 * 224), 1, run)
    against_fastapi(
        "3 MB JSON reply, 1 connection: requests/s", onnx_models.spread(run.scratch / "spread.onnx"), (1, 1), 1, run
    )
    start_up(mlp, run.rounds)


def heavy(run: Run) -> None:
    random = np.random.default_rng(2)
    minilm = pulled("Xenova/all-MiniLM-L6-v2", "minilm") / "model.onnx"
    for tokens in (16, 128):
        ids = random.integers(1000, 30000, (1, tokens))
        text = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        against_bare_runtime(f"MiniLM, {tokens} tokens, JSON: requests/s", minilm, text, False, run)
    image = {"x": random.normal(size=(1, 3, 224, 224)).astype(np.float32)}
    for name, raw in [("3 MB of JSON", False), ("raw", True)]:
        against_bare_runtime(f"ResNet-50, {name}: requests/s", onnx_models.resnet50() / "model.onnx", image, raw, run)
