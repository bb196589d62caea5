"""Texts and photographs, beside the Python that would otherwise prepare them. One core each."""

import io
import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import requests
import tokenizers
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

from bench import onnx_models
from bench.photos import encoded, twelve_megapixels
from bench.processes import BIN, ROOT, Server, free_port, pinned, portent, pulled
from bench.report import Run, compare, interleave
from bench.tensors import SERVER_CPU, Feed, bare_session, calls_a_second, wrk
from bench.texts import mixed_texts

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def sorted_feeds(tokenizer: tokenizers.Tokenizer, texts: list[str], size: int) -> list[Feed]:
    texts = sorted(texts, key=lambda text: len(tokenizer.encode(text)))
    tokenizer.enable_padding()
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    batches = [tokenizer.encode_batch(texts[start : start + size]) for start in range(0, len(texts), size)]
    return [{name: np.array([getattr(row, part) for row in rows]) for name, part in fields.items()} for rows in batches]


def sorted_batches(model: Path, texts: list[str], size: int) -> Callable[[], float]:
    """The bare runtime, given every text at once, already tokenized and in order of length."""
    feeds = sorted_feeds(their_tokenizer(str(model / "tokenizer.json")), texts, size)
    session = bare_session(model / "model.onnx")
    return lambda: len(texts) * calls_a_second(lambda: all(session.run(None, feed) for feed in feeds))


def infinity(engine: str, model: str, folder: Path) -> Server:
    """It finds a local ONNX file only in its working folder, and leaves files there."""
    port = free_port()
    command: list[str | Path] = ["env", "-C", folder, ROOT / "build/env/infinity/bin/infinity_emb", "v2"]
    command += ["--model-id", model, "--pooling-method", "mean"]
    command += ["--served-model-name", "model", "--engine", engine, "--device", "cpu", "--no-bettertransformer"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--url-prefix", "/v1", "--log-level", "warning"]
    server = Server(command, port, {"DO_NOT_TRACK": "1", "OMP_NUM_THREADS": "1"}, SERVER_CPU)
    server.wait_until(lambda: server.answers("/health"))
    return server


def served_texts(url: str, bodies: list[str], scratch: Path) -> float:
    rate = wrk(url, bodies, 32, scratch, seconds=12)()
    time.sleep(2)  # Texts that were in flight would take the next contender's core.
    return rate


def embeddings(run: Run) -> None:
    subprocess.run(["make", "--silent", "env-infinity"], cwd=ROOT, check=True)
    model, texts = pulled("Xenova/all-MiniLM-L6-v2", "minilm"), mixed_texts(256)
    bodies = [json.dumps({"model": "model", "input": [text]}) for text in texts]
    with ExitStack() as stack:
        servers = {"Portent": stack.enter_context(portent(model / "model.onnx", cpus=SERVER_CPU))}
        servers["infinity, torch"] = stack.enter_context(infinity("torch", MINILM, run.scratch))
        copy = shutil.copytree(model, run.scratch / "minilm")
        servers["infinity, optimum"] = stack.enter_context(infinity("optimum", ".", copy))
        urls = {name: f"{server.url}/v1/embeddings" for name, server in servers.items()}
        ours, *theirs = (requests.post(url, json=json.loads(bodies[0]), timeout=60).json() for url in urls.values())
        for reply in theirs:
            np.testing.assert_allclose(ours["data"][0]["embedding"], reply["data"][0]["embedding"], atol=1e-3)
        served = {name: partial(served_texts, url, bodies, run.scratch) for name, url in urls.items()}
        bare = {f"ONNX Runtime, batches of {size}": sorted_batches(model, texts, size) for size in (1, 2, 4, 8, 16)}
        rates = interleave({**served, **bare}, run.rounds)
    for peers in (bare, served):
        compare(
            "MiniLM, texts of mixed lengths from 32 clients: texts/s",
            {name: rates[name] for name in ["Portent", *peers]},
        )


def tokenizing(run: Run) -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    english = mixed_texts(4000)
    accented = [text.translate(str.maketrans("eouk", "éöу中")) for text in english]
    for kind, repository, texts in [
        ("WordPiece", MINILM, english),
        ("WordPiece, mixed scripts", "google-bert/bert-base-multilingual-cased", accented),
        ("byte-level BPE", "FacebookAI/roberta-base", english),
        ("Unigram", "FacebookAI/xlm-roberta-base", english),
    ]:
        file = hf_hub_download(repository, "tokenizer.json")
        ours, theirs = partial(our_tokenizing, file, texts), their_tokenizing(file, texts)
        compare(f"Tokenizing, {kind}: texts/s", interleave({"Portent": ours, "tokenizers": theirs}, run.rounds))


def their_tokenizer(file: str) -> tokenizers.Tokenizer:
    tokenizer = tokenizers.Tokenizer.from_file(file)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def their_tokenizing(file: str, texts: list[str]) -> Callable[[], float]:
    encode = partial(their_tokenizer(file).encode_batch_fast, texts)
    return lambda: len(texts) * calls_a_second(encode, seconds=0.5)


def our_tokenizing(file: str, texts: list[str]) -> float:
    command = pinned([BIN / "tokenizer_speed", file], SERVER_CPU)
    timing = json.loads(
        subprocess.run(command, input=json.dumps(texts).encode(), capture_output=True, check=True).stdout
    )
    if timing["ids"] != [row.ids for row in their_tokenizer(file).encode_batch_fast(texts)]:
        raise RuntimeError(f"the ids differ for {file}")
    return len(texts) / float(timing["seconds"])


def photographs(run: Run) -> None:
    """Ours is timed over HTTP, with a graph that only takes the mean of each channel."""
    import transformers

    processor = transformers.ConvNextImageProcessorPil.from_pretrained("microsoft/resnet-50")
    processor.save_pretrained(run.scratch)
    node = onnx.helper.make_node("GlobalAveragePool", ["x"], ["y"])
    signature = [onnx_models.floats("x", "n", 3, 224, 224)], [onnx_models.floats("y", "n", 3, 1, 1)]
    model = onnx_models.save(onnx.helper.make_graph([node], "means", *signature), run.scratch / "means.onnx")
    large = twelve_megapixels()

    def prepare(file: bytes) -> object:
        image = Image.open(io.BytesIO(file))
        ImageOps.exif_transpose(image, in_place=True)
        return processor(image).pixel_values[0]

    with portent(model, cpus=SERVER_CPU) as ours:
        url = f"{ours.url}/v1/models/means:predict"
        for work, file in {
            "12-megapixel JPEG": encoded(large, quality=92),
            "12-megapixel JPEG, stored sideways": encoded(large, orientation=6, quality=92),
            "640 by 480 JPEG": encoded(large.resize((640, 480))),
            "1920 by 1080 PNG": encoded(large.resize((1920, 1080)), "PNG"),
            "1920 by 1080 WebP": encoded(large.resize((1920, 1080)), "WEBP"),
        }.items():
            means = np.ravel(requests.post(url, file, timeout=60).json()["predictions"])
            np.testing.assert_allclose(means, np.asarray(prepare(file)).mean((1, 2)), atol=1e-4)
            pillow = partial(calls_a_second, partial(prepare, file))
            rates = interleave({"Portent": wrk(url, file, 1, run.scratch), "Pillow": pillow}, run.rounds)
            compare(f"Preparing a {work} ({len(file) / 1e6:.1f} MB): images/s", rates)
