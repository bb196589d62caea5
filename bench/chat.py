"""A language model over HTTP, beside Ollama on the same file and the same two threads."""

import itertools
import json
import os
import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import requests

from bench.processes import Server, free_port, portent, pulled
from bench.report import compare, interleave
from bench.tensors import CPUS, PEERS

THREADS = 2
# Each is one token, with the space before it.
WORDS = "the of and to in river stone light house water small green city over from year people long".split()  # noqa: SIM905
seeds = itertools.count()


def fresh_text(tokens: int) -> str:
    """Text that no cache has seen."""
    return "".join(f" {word}" for word in random.Random(next(seeds)).choices(WORDS, k=tokens))


@dataclass
class Turn:
    """One answer, timed at the client."""

    text: str
    input_tokens: int
    output_tokens: int
    to_first: float
    to_last: float


def timed(start: float, pieces: list[tuple[float, str]], input_tokens: int, output_tokens: int) -> Turn:
    text = "".join(piece for _, piece in pieces)
    return Turn(text, input_tokens, output_tokens, pieces[0][0] - start, pieces[-1][0] - start)


class Engine(Protocol):
    def complete(self, prompt: str, tokens: int) -> Turn: ...


@dataclass
class Portent:
    server: Server

    def complete(self, prompt: str, tokens: int) -> Turn:
        start, pieces = time.perf_counter(), []
        session = requests.post(f"{self.server.url}/v1/models/model/sessions", timeout=60).json()["session"]
        body = {"text": prompt, "max_output_tokens": tokens}
        with requests.post(
            f"{self.server.url}/v1/sessions/{session}:execute", json=body, stream=True, timeout=600
        ) as reply:
            for line in reply.iter_lines(chunk_size=None):
                if line.startswith(b"data:") and "text" in (event := json.loads(line[5:])):
                    pieces.append((time.perf_counter(), event["text"]))
        return timed(start, pieces, event["input_tokens"], event["output_tokens"])


@dataclass
class Ollama:
    server: Server
    context: int

    def complete(self, prompt: str, tokens: int) -> Turn:
        start, pieces = time.perf_counter(), []
        options = {
            "num_predict": tokens,
            "temperature": 0,
            "repeat_penalty": 1,
            "num_thread": THREADS,
            "num_ctx": self.context,
        }
        body = {"model": "model", "prompt": prompt, "raw": True, "options": options, "keep_alive": -1}
        with requests.post(f"{self.server.url}/api/generate", json=body, stream=True, timeout=600) as reply:
            for line in reply.iter_lines(chunk_size=None):
                if (event := json.loads(line))["response"]:
                    pieces.append((time.perf_counter(), event["response"]))
        return timed(start, pieces, event["prompt_eval_count"], event["eval_count"])


@contextmanager
def ollama(gguf: Path, scratch: Path, flash: bool, slots: int = 1, context: int = 2304) -> Iterator[Ollama]:
    port = free_port()
    variables = {
        "HOME": str(scratch),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_FLASH_ATTENTION": str(int(flash)),
        "OLLAMA_NUM_PARALLEL": str(slots),
        "OLLAMA_NO_CLOUD": "1",
    }
    (scratch / "Modelfile").write_text(f"FROM {gguf}\n")
    with Server([PEERS / "ollama", "serve"], port, variables, CPUS[:THREADS]) as server:
        server.wait_until(lambda: server.answers("/"))
        create: list[str | Path] = [PEERS / "ollama", "create", "model", "-f", scratch / "Modelfile"]
        subprocess.run(create, env=os.environ | variables, check=True, capture_output=True)
        yield Ollama(server, context)


@contextmanager
def our_engine(gguf: Path, scratch: Path, *flags: str | Path) -> Iterator[Portent]:
    link = scratch / "model.gguf"
    link.unlink(missing_ok=True)
    link.symlink_to(gguf)
    with portent(link, *flags, cpus=CPUS[:THREADS]) as server:
        yield Portent(server)


def reading_rate(engine: Engine, tokens: int) -> float:
    turn = engine.complete(fresh_text(tokens), 1)
    if turn.input_tokens != tokens:
        raise RuntimeError(f"it read {turn.input_tokens} tokens of {tokens}")
    return tokens / turn.to_first


def generating_rate(engine: Engine) -> float:
    turn = engine.complete("The history of the Roman Empire begins", 128)
    if turn.output_tokens < 64:
        raise RuntimeError(f"the answer is too short to time: {turn.text!r}")
    return (turn.output_tokens - 1) / (turn.to_last - turn.to_first)


def check_agreement(engines: dict[str, Engine]) -> None:
    answers = {name: engine.complete("one, two, three, four, five,", 8).text for name, engine in engines.items()}
    if len(set(answers.values())) != 1:
        raise RuntimeError(f"the engines disagree: {answers}")


def run(scratch: Path, rounds: int) -> None:
    (gguf,) = pulled("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm").glob("*.gguf")
    with our_engine(gguf, scratch) as ours, ollama(gguf, scratch, False) as plain, ollama(gguf, scratch, True) as flash:
        engines: dict[str, Engine] = {"Portent": ours, "Ollama": plain, "Ollama with flash attention": flash}
        check_agreement(engines)
        reading = {name: partial(reading_rate, engine, 512) for name, engine in engines.items()}
        compare("SmolLM2-135M Q8_0, read 512 tokens: tokens/s", interleave(reading, rounds))
        generating = {name: partial(generating_rate, engine) for name, engine in engines.items()}
        compare("SmolLM2-135M Q8_0, generate 128 tokens: tokens/s", interleave(generating, rounds))
