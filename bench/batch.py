"""Batch prediction, file to file on every core, and what a job does to online requests."""

import base64
import gzip
import json
import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import requests
from numpy.typing import NDArray

from bench import onnx_models
from bench.features import sorted_feeds, their_tokenizer
from bench.photos import encoded, photo
from bench.processes import CPUS, PEERS, PORTENT, ROOT, portent, pulled
from bench.report import Run, compare, interleave, note
from bench.tensors import Feed, bare_session, wrk_report
from bench.texts import mixed_texts

ROWS = 1_000_000
DISTINCT = 50_000


def seconds(command: Sequence[str | Path], output: Path) -> float:
    """Of the whole process. What earlier turns wrote is off the disk's queue first."""
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir()
    os.sync()
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def batch(model: Path, source: Path, output: Path, *flags: str) -> list[str | Path]:
    return [PORTENT, "batch", model, "--input", source, "--output", output, *flags]


def results(output: Path) -> list[Any]:
    with next(output.glob("prediction.results-*")).open() as lines:
        return [json.loads(line) for line in lines]


def random_rows() -> NDArray[np.float32]:
    return np.random.default_rng(0).normal(size=(DISTINCT, 32)).astype(np.float32)


def write_rows(file: Path, count: int) -> Path:
    """In the shortest digits that read back exactly, as pandas and polars write float32."""
    form = "{}\n" if ".csv" in file.suffixes else '{{"x":[{}]}}\n'
    text = "".join(form.format(",".join(row)) for row in random_rows().astype(str)).encode()
    part = gzip.compress(text, 6) if file.suffix == ".gz" else text
    with file.open("wb") as out:
        out.writelines([part] * (count // DISTINCT))
    return file


def light(run: Run) -> None:
    model = onnx_models.mlp(run.scratch / "mlp.onnx")
    expected = np.tile(bare_session(model).run(None, {"x": random_rows()})[0], (ROWS // DISTINCT, 1))
    for name, readers in {
        "rows.csv": ["polars", "pyarrow", "whole"],
        "rows.jsonl": ["polars-as-csv", "polars", "pyarrow", "whole"],
    }.items():
        source = write_rows(run.scratch / name, ROWS)
        commands = {"Portent": batch(model, source, run.scratch / "Portent")}
        for reader in readers:
            peer: list[str | Path] = [PEERS / "python", ROOT / "bench/batch_peer.py", reader]
            commands[reader] = [*peer, model, source, run.scratch / reader / "prediction.results-all"]
        turns = {name: partial(seconds, command, run.scratch / name) for name, command in commands.items()}
        times = interleave(turns, run.rounds)
        for contender in commands:
            rows = results(run.scratch / contender)
            np.testing.assert_allclose(
                [row["y"] for row in rows] if contender == "whole" else rows, expected, atol=1e-6
            )
        compare(f"Small MLP, a million rows of {name}: seconds", times, higher_is_better=False)
        source.unlink()


def memory(run: Run) -> None:
    model = onnx_models.mlp(run.scratch / "mlp.onnx")
    for name in ("rows.csv", "rows.jsonl.gz"):
        for count in (ROWS, 10 * ROWS):
            source, output = write_rows(run.scratch / name, count), run.scratch / "out"
            # Its rusage would count this process's memory too, from before the exec.
            process = subprocess.Popen(
                batch(model, source, output), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            peak = 0
            while process.poll() is None:
                found = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                peak = max([peak, *map(int, found)])
                time.sleep(0.01)
            if json.loads(next(output.glob("prediction.progress-*")).read_text())["predictions"] != count:
                raise RuntimeError(f"{name} was not all answered")
            note(f"Peak memory, {count:,} rows of {name}: MB", peak * 1024 / 1e6)
            shutil.rmtree(output)
            source.unlink()


def best_bare(model: Path, feeds: dict[int, list[Feed]]) -> tuple[str, Callable[[], float]]:
    """The runtime alone, loaded and warm, on ready tensors. A trial picks the batch size and the use of the cores."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(CPUS)
    options.add_session_config_entry("session.force_spinning_stop", "1")
    ways = {
        "a run on each core": (bare_session(model), len(CPUS)),
        "each run on all cores": (onnxruntime.InferenceSession(model, options), 1),
    }

    def rate(way: str, size: int, step: int = 1) -> float:
        (session, callers), some = ways[way], feeds[size][step // 2 :: step]
        start = time.perf_counter()
        with ThreadPoolExecutor(callers) as pool:
            list(pool.map(partial(session.run, None), some))
        return size * len(some) / (time.perf_counter() - start)

    choices = {f"ONNX Runtime, {way}, by {size}": partial(rate, way, size) for way in ways for size in feeds}
    trial = interleave({name: partial(choice, 25) for name, choice in choices.items()}, 2)
    best = max(trial, key=trial.__getitem__)
    return best, choices[best]


def against_bare(
    work: str, run: Run, folder: Path, source: Path, count: int, feeds: dict[int, list[Feed]]
) -> list[Any]:
    """Portent's time has its start, its loading, and reading and writing the files."""
    command, (name, bare) = batch(folder, source, run.scratch / "out"), best_bare(folder / "model.onnx", feeds)
    turns = {"Portent": lambda: count / seconds(command, run.scratch / "out"), name: bare}
    compare(work, interleave(turns, run.rounds, warm_up=False))
    return results(run.scratch / "out")


def heavy(run: Run) -> None:
    import transformers

    resnet, count = onnx_models.resnet50(), 800
    images = [photo(name).rotate(angle).resize((500, 375)) for name in ("china", "flower") for angle in (0, 90)]
    (run.scratch / "photos").mkdir()
    for index in range(count):
        (run.scratch / f"photos/{index:04}.jpg").write_bytes(encoded(images[index % len(images)]))
    files = sorted((run.scratch / "photos").iterdir())[: len(images)]
    processor = transformers.ConvNextImageProcessorPil.from_pretrained(resnet)
    pixels = np.stack([processor(str(file)).pixel_values[0] for file in files])
    feeds: dict[int, list[Feed]] = {size: [{"x": pixels[:size]}] * (count // size) for size in (1, 4)}
    answers = against_bare("ResNet-50, JPEG files: images/s", run, resnet, run.scratch / "photos", count, feeds)
    labels = json.loads((resnet / "config.json").read_text())["id2label"]
    best = bare_session(resnet / "model.onnx").run(None, {"x": pixels})[0].argmax(1)
    np.testing.assert_equal([answer["label"] for answer in answers], [labels[str(i)] for i in best] * (count // 4))

    minilm, texts = pulled("Xenova/all-MiniLM-L6-v2", "minilm"), mixed_texts(8000)
    (run.scratch / "texts.txt").write_text("\n".join(texts))
    tokenizer = their_tokenizer(str(minilm / "tokenizer.json"))
    feeds = {size: sorted_feeds(tokenizer, texts, size) for size in (4, 16)}
    vectors = against_bare("MiniLM, mixed lengths: texts/s", run, minilm, run.scratch / "texts.txt", len(texts), feeds)
    mean = bare_session(minilm / "model.onnx").run(None, sorted_feeds(tokenizer, texts[-1:], 1)[0])[0].mean(1)[0]
    np.testing.assert_allclose(vectors[-1], mean / np.linalg.norm(mean), atol=1e-4)


def prompts(run: Run) -> None:
    smollm, count = pulled("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm"), 64
    (run.scratch / "prompts.txt").write_text("\n".join(mixed_texts(count, longest_words=20)))
    flags = ["--system", " ".join(mixed_texts(45)), "--input-options", '{"max_output_tokens": 32, "ignore_eos": true}']

    def rate(name: str, *more: str) -> float:
        return count / seconds(
            batch(smollm, run.scratch / "prompts.txt", run.scratch / name, *flags, *more), run.scratch / name
        )

    turns = {"Portent": partial(rate, "together"), "one at a time": partial(rate, "alone", "--batch-size=1")}
    rates = interleave(turns, run.rounds)
    np.testing.assert_equal(results(run.scratch / "together"), results(run.scratch / "alone"))
    tokens = results(run.scratch / "alone")[0]["input_tokens"]
    compare(f"135M, prompts of about {tokens} tokens that share most, 32 out: prompts/s", rates)


def p99_of_requests(port: int, path: str, body: str, pause: float) -> float:
    """In microseconds, of one client's requests for three seconds."""
    request = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    times, end = [], time.perf_counter() + 3
    with socket.create_connection(("127.0.0.1", port)) as connection:
        while (start := time.perf_counter()) < end:
            connection.sendall(request)
            reply = connection.recv(4096)
            times.append(time.perf_counter() - start)
            if not reply.endswith(b"]]}"):
                raise RuntimeError(reply)
            if pause:
                time.sleep(pause)
    return float(np.percentile(times, 99)) * 1e6


def p99_of_wrk(url: str, body: str, connections: int, scratch: Path) -> float:
    """wrk also counts the requests that a stall kept it from sending, so this is nearer to a percentile of time."""
    value, unit = re.findall(
        r"99%\s+([\d.]+)(\w+)", wrk_report(url, body, connections, scratch, None, 2, ["--latency"])
    )[0]
    return float(value) * {"us": 1, "ms": 1e3, "s": 1e6}[unit]


def online(run: Run) -> None:
    """The load generator shares the cores with the server and the job."""
    (run.scratch / "models").mkdir()
    onnx_models.mlp(run.scratch / "models/mlp.onnx")
    (run.scratch / "models/resnet").symlink_to(onnx_models.resnet50())
    (run.scratch / "models/smollm").symlink_to(pulled("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm"))
    sources = {"mlp": write_rows(run.scratch / "rows.csv.gz", 20 * ROWS), "resnet": run.scratch / "photos.jsonl"}
    sources["smollm"] = run.scratch / "prompts.txt"
    sources["smollm"].write_text("\n".join(mixed_texts(2000)))
    sources["resnet"].write_text((json.dumps({"b64": base64.b64encode(encoded(photo())).decode()}) + "\n") * 1000)
    body = json.dumps({"instances": random_rows()[:1].tolist()})

    with portent(run.scratch / "models", "--allow-root", run.scratch) as server:
        api = f"{server.url}/v1/projects/default"

        path = "/v1/projects/default/models/mlp:predict"
        loads = {
            "one client, back to back": partial(p99_of_requests, server.port, path, body, 0),
            "one client, every 2 ms": partial(p99_of_requests, server.port, path, body, 0.002),
            "wrk, 16 connections": partial(p99_of_wrk, server.url + path, body, 16, run.scratch),
        }

        def during(model: str, p99: Callable[[], float]) -> float:
            name = f"job{time.monotonic_ns()}"
            fields = {"modelName": f"projects/default/models/{model}", "inputPaths": [sources[model].name]}
            job: dict[str, Any] = {"jobId": name, "predictionInput": fields | {"outputPath": name}}
            requests.post(f"{api}/jobs", json=job, timeout=60).raise_for_status()

            def state() -> str:
                return str(requests.get(f"{api}/jobs/{name}", timeout=60).json()["state"])

            server.wait_until(lambda: state() == "RUNNING")
            latency = p99()
            if state() != "RUNNING":
                raise RuntimeError("the job ended too soon")
            requests.post(f"{api}/jobs/{name}:cancel", timeout=60)
            server.wait_until(lambda: state() == "CANCELLED")
            shutil.rmtree(run.scratch / name)
            os.sync()
            return latency

        for load, p99 in loads.items():
            turns = {"idle": p99} | {model: partial(during, model, p99) for model in sources}
            medians = interleave(turns, run.rounds, warm_up=False)
            for model in sources:
                work = f"p99 of {load}, during a job on {model}: µs"
                compare(work, {"Portent": medians[model], "with no job": medians["idle"]}, higher_is_better=False)
