"""Each kind of work through each interface, small and large, on shapes that no other benchmark has."""

import base64
import io
import json
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import requests
from PIL import Image

from bench import batch, chat, features, onnx_models, photos
from bench.callers import Callers, Timer, timed
from bench.decoder import output
from bench.processes import BIN, CPUS, PORTENT, ROOT, Server, pinned, portent, pulled
from bench.protocols import field, varint
from bench.report import Run, figure, interleave
from bench.tensors import SERVER_CPU, Feed, bare_session, calls_a_second, fastapi
from bench.texts import mixed_texts

Column = dict[str, float]


def looped(call: Callable[[], object]) -> Timer:
    return lambda: 1000 / calls_a_second(call, 1)


@contextmanager
def served(model: Path, run: Run) -> Iterator[Server]:
    """Under the name `model`."""
    folder = run.scratch / f"serving {model.name}"
    folder.mkdir(exist_ok=True)
    (folder / f"model{'' if model.is_dir() else model.suffix}").symlink_to(model)
    with portent(folder, cpus=SERVER_CPU) as server:
        yield server


def tensors(rows: int, model: Path, server: Server, peer: Server, run: Run) -> Column:
    x = np.random.default_rng(3).normal(size=(rows, 100)).astype(np.float32)
    session, lists = bare_session(model), x.tolist()
    callers = Callers(model, server, run.scratch, session.run(None, {"x": x})[0])
    file = run.scratch / "rows.csv"
    file.write_text("".join(",".join(map(str, row)) + "\n" for row in lists))

    def post(path: str, body: dict[str, Any], pick: Callable[[Any], Any]) -> Timer:
        return callers.http(server.url + path, json.dumps(body).encode(), lambda reply: pick(json.loads(reply)))

    infer, edge = "/v2/models/model/infer", "/v1/models/model:infer"
    tensor = {"name": "x", "datatype": "FP32", "shape": x.shape}
    binary = {"inputs": [tensor | {"parameters": {"binary_data_size": x.nbytes}}]}
    head = json.dumps(binary | {"parameters": {"binary_data_output": True}}).encode()
    raw = {"input": base64.b64encode(x.tobytes()).decode(), "inputType": "raw", "outputType": "raw"}
    declared = field(1, b"x") + field(2, b"FP32") + field(3, b"".join(map(varint, x.shape)))
    timers = callers.of_instances(lists, [file], file) | {
        "TensorFlow Serving, columns": post("/v1/models/model:predict", {"inputs": lists}, lambda r: r["outputs"]),
        "Edge, JSON": post(edge, {"input": x.ravel().tolist()}, lambda reply: reply["output"]),
        "Edge, raw": post(edge, raw, lambda reply: callers.trailing_floats(base64.b64decode(reply["output"]))),
        "Open Inference, JSON": post(
            infer, {"inputs": [tensor | {"data": x.ravel().tolist()}]}, lambda reply: reply["outputs"][0]["data"]
        ),
        "Open Inference, binary": callers.http(
            server.url + infer,
            head + x.tobytes(),
            callers.trailing_floats,
            {"Inference-Header-Content-Length": str(len(head))},
        ),
        "Open Inference over gRPC": callers.grpc(
            "/inference.GRPCInferenceService/ModelInfer",
            field(1, b"model") + field(5, declared) + field(7, x.tobytes()),
            callers.trailing_floats,
        ),
        "The library, from tensors": callers.library("run", x.tobytes(), callers.trailing_floats, str(rows)),
        "Bare": looped(partial(session.run, None, {"x": x})),
        "Peer": callers.http(f"{peer.url}/predict", json.dumps({"instances": lists}).encode(), callers.predictions),
    }
    return interleave(timers, run.rounds, warm_up=False)


def texts(words: list[str], model: Path, server: Server, run: Run) -> Column:
    """The peer is a loop in Python that tokenizes, sorts, runs and pools."""
    session, tokenizer = bare_session(model / "model.onnx"), features.their_tokenizer(str(model / "tokenizer.json"))

    def embed(feed: Feed) -> Any:
        sums = (session.run(None, feed)[0] * feed["attention_mask"][..., None]).sum(1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    alone = [embed(features.sorted_feeds(tokenizer, [text], 1)[0]) for text in words]
    callers = Callers(model, server, run.scratch, np.concatenate(alone).astype(np.float32), tolerance=1e-4)
    file = run.scratch / "texts.txt"
    file.write_text("".join(f"{text}\n" for text in words))
    feeds = features.sorted_feeds(tokenizer, words, 4)
    timers = callers.of_instances(words, [file], file) | {
        "OpenAI": callers.http(
            f"{server.url}/v1/embeddings",
            json.dumps({"model": "model", "input": words}).encode(),
            lambda reply: [one["embedding"] for one in json.loads(reply)["data"]],
        ),
        "Bare": looped(lambda: [session.run(None, feed) for feed in feeds]),
        "Peer": looped(lambda: [embed(feed) for feed in features.sorted_feeds(tokenizer, words, 4)]),
    }
    return interleave(timers, run.rounds, warm_up=False)


def images(count: int, size: tuple[int, int], model: Path, server: Server, run: Run) -> Column:
    """The peer is a loop in Python over Pillow, transformers' processor and the runtime."""
    import transformers

    processor = transformers.ConvNextImageProcessorPil.from_pretrained(model)
    session, folder = bare_session(model / "model.onnx"), run.scratch / f"{count} images"
    contents = [photos.encoded(photos.photo("flower").rotate(9 * turn).resize(size)) for turn in range(count)]
    folder.mkdir()
    for number, content in enumerate(contents):
        (folder / f"{number}.jpg").write_bytes(content)

    def prepare(content: bytes) -> Feed:
        return {"x": np.asarray(processor(Image.open(io.BytesIO(content))).pixel_values)}

    def classify(feeds: Iterator[Feed]) -> Any:
        powers = np.exp(np.concatenate([session.run(None, feed)[0] for feed in feeds]))
        return powers / powers.sum(1, keepdims=True)

    feeds = [prepare(content) for content in contents]
    callers = Callers(model, server, run.scratch, classify(iter(feeds)), lambda one: one["scores"], 1e-3)
    instances = [{"b64": base64.b64encode(content).decode()} for content in contents]
    timers = callers.of_instances(instances, sorted(folder.iterdir()), folder) | {
        "Bare": looped(lambda: classify(iter(feeds))),
        "Peer": looped(lambda: classify(map(prepare, contents))),
    }
    return interleave(timers, run.rounds, warm_up=False)


def answers(length: int, tokens: int, ours: chat.Portent, ollama: chat.Ollama, run: Run) -> Column:
    """Each turn has a new prompt of `length` tokens, which asks for an answer that runs past `tokens`."""
    gguf, file, answer = chat.chat_model(), run.scratch / "prompt.txt", run.scratch / "answer.txt"
    url, task = ours.server.url, "Ignore those words. Write a long essay on the history of Rome."

    def user(prompt: str) -> list[dict[str, str]]:
        return [{"role": "user", "content": prompt}]

    def waited(call: Callable[[], str]) -> tuple[float, str]:
        start = time.perf_counter()
        text = call()
        return 1000 * (time.perf_counter() - start), text

    def session(prompt: str) -> tuple[float, str]:
        opened = ours.session()
        return waited(lambda: ours.execute(opened, messages=user(prompt), max_output_tokens=tokens).text)

    def openai(prompt: str) -> tuple[float, str]:
        body: dict[str, Any] = {"model": "model", "messages": user(prompt), "max_tokens": tokens, "temperature": 0}
        post = partial(requests.post, f"{url}/v1/chat/completions", json=body, timeout=600)
        return waited(lambda: post().json()["choices"][0]["message"]["content"])

    def grpc(prompt: str) -> tuple[float, str]:
        options = {"messages": user(prompt), "max_output_tokens": tokens}
        message = json.dumps({"session": ours.session().rpartition("/")[2], "input": options})
        command: list[str | Path] = [ROOT / "build/env/clients/bin/grpcurl", "-plaintext", "-d", message]
        took, printed = timed([*command, f"127.0.0.1:{ours.server.grpc_port}", "portent.v1.OnDeviceModel/Execute"])
        events = json.loads("[" + printed.decode().replace("}\n{", "},{") + "]")
        return took, "".join(event.get("response", {}).get("text", "") for event in events)

    def library(_: str) -> tuple[float, str]:
        return float(output(BIN / "library_speed", "generate", gguf, file, answer, tokens)), answer.read_text()

    flags = [f"--max-tokens={tokens}", "--device=cpu"]

    def chat_command(prompt: str) -> tuple[float, str]:
        command = pinned([PORTENT, "chat", gguf, "--json", *flags], CPUS[: chat.THREADS])
        took, printed = timed(command, input=prompt.encode())
        return took, json.loads(printed)["text"]

    def batch_command(_: str) -> tuple[float, str]:
        folder = run.scratch / "results"
        took = batch.seconds(pinned(batch.batch(gguf, file, folder, *flags), CPUS[: chat.THREADS]), folder)
        return 1000 * took, batch.results(folder)[0]["text"]

    def checked(ask: Callable[[str], tuple[float, str]]) -> float:
        prompt = chat.fresh_text(length).strip() + ". " + task
        file.write_text(prompt)
        took, text = ask(prompt)
        again = ours.execute(ours.session(), messages=user(prompt), max_output_tokens=tokens)
        if text != again.text or again.output_tokens != tokens:
            raise RuntimeError(f"{text!r} is not {again.text!r}, or is short of {tokens} tokens")
        return took

    template = 45  # Tokens that the chat template and the task add.

    def bare() -> float:
        rates = json.loads(output(BIN / "decoder_speed", "time", gguf, length + template, tokens, 1))
        return float(1000 * ((length + template) / rates["read"] + tokens / rates["generate"]))

    def peer() -> float:
        turn = ollama.complete(
            chat.fresh_text(length + template - 8) + "\n\nThe history of the Roman Empire begins", tokens
        )
        return 1000 * (turn.times[0] + (tokens - 1) / turn.rate)

    asks = {"Sessions": session, "Sessions over gRPC": grpc, "OpenAI": openai, "The library, from text": library}
    asks |= {"`portent chat`": chat_command, "`portent batch`": batch_command}
    timers: dict[str, Timer] = {name: partial(checked, ask) for name, ask in asks.items()}
    return interleave(timers | {"Bare": bare, "Peer": peer}, run.rounds)


def show(columns: dict[str, Column]) -> None:
    """A table of its own, with the interfaces down the side."""
    print(f"\n| Milliseconds | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    names = dict.fromkeys(name for column in columns.values() for name in column)
    for name in sorted(names, key=lambda name: name in ("Bare", "Peer")):
        cells = (figure(column[name]) if name in column else "" for column in columns.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def predictions(run: Run) -> None:
    columns: dict[str, Column] = {}
    model = onnx_models.mlp(run.scratch / "mlp.onnx", (100, 48, 20))
    with served(model, run) as server, fastapi(model) as peer:
        columns |= {f"{rows:,} rows": tensors(rows, model, server, peer, run) for rows in (3, 5000)}
    model = pulled("Xenova/all-MiniLM-L6-v2", "minilm")
    with served(model, run) as server:
        columns["1 text"] = texts(["Where is the nearest station?"], model, server, run)
        columns["50 texts"] = texts(mixed_texts(50, 150), model, server, run)
    model = onnx_models.resnet50()
    with served(model, run) as server:
        columns["1 small image"] = images(1, (300, 200), model, server, run)
        columns["6 large images"] = images(6, (2600, 1950), model, server, run)
    show(columns)


def generation(run: Run) -> None:
    subprocess.run(["make", "--silent", "env-clients"], cwd=ROOT, check=True)
    gguf = chat.chat_model()
    with chat.our_engine(gguf, run.scratch) as ours, chat.ollama(gguf, run.scratch) as ollama:
        sizes = [(10, 20), (1200, 60)]
        show(
            {f"{words:,} words, {tokens} tokens": answers(words, tokens, ours, ollama, run) for words, tokens in sizes}
        )
