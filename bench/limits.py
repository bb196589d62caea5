"""A request past each default limit, requests of ten times the usual size, and floods of large ones.

The tests check the answers to the same requests; here they are timed, and the server's memory is read.
"""

import base64
import gzip
import io
import json
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import onnx
import requests
from PIL import Image

from bench.processes import PORTENT, SANITIZED, Server, pulled
from bench.report import Run, interleave, note

MIB = 1 << 20
MEMORY_CAP = 3072 * MIB

GRAPHS = {
    "total": "(float[n, m] x) => (float[n] y) <int64[1] axes = {1}> { y = ReduceSum<keepdims = 0>(x, axes) }",
    "strings": "(string[n, m] x) => (string[n, m] y) { y = Identity(x) }",
    "zeros": "(int64[1] size) => (float[k] y) { y = ConstantOfShape(size) }",
    "colour": "(float[n, 3, 224, 224] x) => (float[n, 3] y) { y = ReduceMean<axes = [2, 3], keepdims = 0>(x) }",
}


def save_models(folder: Path) -> Path:
    for name, text in GRAPHS.items():
        (folder / name).mkdir()
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> g {text}')
        onnx.save(model, folder / name / "model.onnx")
    (folder / "colour/portent.toml").write_text("[image]\nresize = [224, 224]\n")
    (folder / "chat").symlink_to(pulled("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm"))
    (folder / "embed").symlink_to(pulled("Xenova/all-MiniLM-L6-v2", "minilm"))
    return folder


def capped(models: Path, *flags: str) -> Server:
    """With limits as on a machine of 4 GiB, and a cap that a sanitizer's shadow memory would not fit under."""
    cap = [] if SANITIZED else ["prlimit", f"--data={MEMORY_CAP}"]
    budgets = {"PORTENT_MAX_BUFFERED_MB": "1024", "PORTENT_MAX_RUN_MB": "1024", "PORTENT_KV_CACHE_MB": "512"}
    command: list[str | Path] = [*cap, PORTENT, "serve", models, "--port", "0", "--threads", "2", *flags]
    return Server(command, variables=budgets).wait_for_portent()


@dataclass
class Request:
    path: str
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)

    def send(self, server: Server) -> requests.Response:
        return requests.post(server.url + self.path, self.body, headers=self.headers, timeout=120)

    def milliseconds(self, server: Server, status: int = 200) -> float:
        start = time.perf_counter()
        response = self.send(server)
        if response.status_code != status:
            raise RuntimeError(f"{response.status_code}: {response.text[:300]}")
        return 1000 * (time.perf_counter() - start)

    def gzipped(self) -> "Request":
        return Request(self.path, gzip.compress(self.body, 1), {"Content-Encoding": "gzip"})


def repeated(item: str, count: int) -> str:
    return f"[{(item + ',') * (count - 1)}{item}]"


def predict(model: str, instances: str) -> Request:
    return Request(f"/v1/models/{model}:predict", f'{{"instances":{instances}}}'.encode())


def numbers(count: int, spelling: str = "1") -> Request:
    return predict("total", f"[{repeated(spelling, count)}]")


def rows(count: int) -> Request:
    return predict("total", repeated("[1,2]", count))


def strings(count: int) -> Request:
    return predict("strings", f"[{repeated('"a"', count)}]")


def zeros(count: int) -> Request:
    return Request("/v1/models/zeros:infer", f'{{"input":[{count}]}}'.encode())


def nested(depth: int) -> Request:
    return Request(
        "/v1/models/total:predict", f'{{"instances":[[1]],"parameters":{"[" * depth}{"]" * depth}}}'.encode()
    )


def pictures(side: int, count: int = 1) -> Request:
    file = io.BytesIO()
    Image.new("1", (side, side)).save(file, "PNG")
    return predict("colour", repeated(json.dumps({"b64": base64.b64encode(file.getvalue()).decode()}), count))


def texts(count: int, words: int = 8) -> Request:
    return Request("/v1/embeddings", json.dumps({"model": "embed", "input": ["word " * words] * count}).encode())


def chat(content: str = "Hello", turns: int = 1, **fields: object) -> Request:
    messages = [{"role": "assistant" if turn % 2 else "user", "content": content} for turn in range(turns)]
    body = {"model": "chat", "messages": messages, "max_tokens": 1, **fields}
    return Request("/v1/chat/completions", json.dumps(body).encode())


def held_to(wanted: object, tokens: int = 1) -> Request:
    form = {"type": "json_schema", "json_schema": {"name": "form", "schema": wanted}}
    return chat(response_format=form, max_tokens=tokens)


def schema(fields: int) -> Request:
    return held_to({"properties": {f"field_{i}": {"type": "string", "maxLength": 3} for i in range(fields)}})


def choices(count: int) -> Request:
    return held_to({"enum": [f"{i * 7919:x} é" for i in range(count)]}, 20)


# The request, the status that refuses it, and words of the reason.
EXCESSES: dict[str, tuple[Callable[[], Request], int, str]] = {
    "a body of 129 MiB": (lambda: predict("total", " " * 129 * MIB), 413, "--max-body-mb"),
    "a body that inflates to 300 MiB": (lambda: predict("total", " " * 300 * MIB).gzipped(), 413, "inflates"),
    "a million levels of JSON": (partial(nested, 1_000_000), 400, "64 levels"),
    "5 million strings": (partial(strings, 5_000_000), 413, "4194304"),
    "a million instances": (partial(rows, 1_000_000), 413, "100000"),
    "an image of 169 megapixels": (partial(pictures, 13_000), 400, "134217728"),
    "1,000 images": (partial(pictures, 8, 1000), 413, "67108864"),
    "an answer of 70 million values": (partial(zeros, 70_000_000), 413, "67108864"),
    "a run that wants 400 GB": (partial(zeros, 10**11), 400, "--max-run-mb"),
    "a prompt of 9 MiB": (partial(chat, "a" * 9 * MIB), 413, "8388608"),
    "a prompt of 1.5 million tokens": (partial(chat, "word " * 1_500_000), 400, "8192"),
    "a prompt that is one word of 7 MB": (partial(chat, "ab" * 3_500_000), 400, "8192"),
    "a text of 1.5 million tokens to embed": (partial(texts, 1, 1_500_000), 400, "truncate"),
    "a schema of 2 MB": (partial(schema, 40_000), 400, "--max-grammar-kb"),
}

# Each takes a size, and has the usual one beside it.
SCALED: dict[str, tuple[Callable[[int], Request], int]] = {
    "numbers in a tensor": (lambda count: numbers(count, "0.123456"), 500_000),
    "numbers, gzipped": (lambda count: numbers(count, "0.123456").gzipped(), 500_000),
    "instances": (rows, 10_000),
    "strings": (strings, 100_000),
    "values in an answer": (zeros, 1_000_000),
    "images": (partial(pictures, 500), 16),
    "pixels": (lambda pixels: pictures(round(pixels**0.5)), 12_000_000),
    "texts to embed": (texts, 200),
    "fields of a schema": (schema, 500),
    "values of an enum": (choices, 1000),
}

FLOODS: dict[str, Callable[[], Request]] = {
    "30 MB tensors": partial(numbers, 15_000_000),
    "bodies that inflate to 30 MB": lambda: numbers(15_000_000).gzipped(),
    "requests that make 60 MB of tensors from images": partial(pictures, 8, 100),
    "requests for 32 MB answers": partial(zeros, 8_000_000),
}


def flood(server: Server, request: Request, clients: int) -> Counter[int]:
    with ThreadPoolExecutor(clients) as pool:
        return Counter(pool.map(lambda _: request.send(server).status_code, range(clients)))


def refusals(run: Run) -> None:
    models = save_models(run.scratch)
    for name, (make, status, _) in EXCESSES.items():
        with capped(models) as server:
            chat().milliseconds(server)
            before, timed = server.megabytes("VmHWM"), partial(make().milliseconds, server, status)
            note(f"Refusing {name}: ms", interleave({name: timed}, run.rounds)[name])
            note(f"Refusing {name}: MB more at the peak", server.megabytes("VmHWM") - before)


def scaling(run: Run) -> None:
    with capped(save_models(run.scratch)) as server:
        for name, (make, size) in SCALED.items():
            turns = {str(count): partial(make(count).milliseconds, server) for count in (size, 10 * size)}
            usual, tenfold = interleave(turns, run.rounds).values()
            note(f"{size:,} {name} take {usual:.0f} ms; ten times as many, times as long", tenfold / usual)


def floods(run: Run) -> None:
    models = save_models(run.scratch)
    for name, make in FLOODS.items():
        with capped(models) as server:
            before, statuses = server.megabytes(), flood(server, make(), 100)
            if set(statuses) - {200, 429}:
                raise RuntimeError(statuses)
            note(f"100 {name}, {statuses[200]} answered: MB more at the peak", server.megabytes("VmHWM") - before)
