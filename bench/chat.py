"""Language models behind HTTP, timed at the client: Portent, and Ollama on the same file and the same two threads."""

import itertools
import json
import os
import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import requests

from bench.processes import CPUS, PEERS, Server, free_port, portent, pulled

THREADS = 2
# Each is one token, with the space before it.
WORDS = "the of and to in river stone light house water small green city over from year people long".split()  # noqa: SIM905
seeds = itertools.count()


def chat_model() -> Path:
    return next(pulled("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm").glob("*.gguf"))


def fresh_text(tokens: int) -> str:
    """Text that no cache has seen."""
    return "".join(f" {word}" for word in random.Random(next(seeds)).choices(WORDS, k=tokens))


@dataclass
class Turn:
    """One answer. `times` has the seconds from the request to each piece of it."""

    text: str
    times: list[float]
    input_tokens: int
    output_tokens: int

    @property
    def rate(self) -> float:
        return (self.output_tokens - 1) / (self.times[-1] - self.times[0])


def stream(url: str, body: dict[str, Any], text_key: str, input_key: str, output_key: str) -> Turn:
    """Reads JSON lines or server-sent events. They are parsed afterwards, since the client shares the two cores."""
    start = time.perf_counter()
    with requests.post(url, json=body, stream=True, timeout=1200) as reply:
        reply.raise_for_status()
        chunks = [(time.perf_counter() - start, chunk) for chunk in reply.iter_content(1 << 20)]
    lines = [(when, line.removeprefix(b"data: ")) for when, chunk in chunks for line in chunk.splitlines()]
    events = [(when, json.loads(line)) for when, line in lines if line.startswith(b"{")]
    pieces = [(when, event[text_key]) for when, event in events if event.get(text_key)] or [(events[-1][0], "")]
    last = events[-1][1]
    return Turn("".join(text for _, text in pieces), [when for when, _ in pieces], last[input_key], last[output_key])


class Engine(Protocol):
    def complete(self, prompt: str, tokens: int) -> Turn: ...


@dataclass
class Portent:
    server: Server

    def session(self) -> str:
        reply = requests.post(f"{self.server.url}/v1/models/model/sessions", timeout=60)
        return f"{self.server.url}/v1/sessions/{reply.json()['session']}"

    def execute(self, session: str, **options: Any) -> Turn:
        return stream(f"{session}:execute", options, "text", "input_tokens", "output_tokens")

    def complete(self, prompt: str, tokens: int) -> Turn:
        return self.execute(self.session(), text=prompt, max_output_tokens=tokens, speculate=False)


@dataclass
class Ollama:
    server: Server

    def complete(self, prompt: str, tokens: int) -> Turn:
        options = {"num_predict": tokens, "temperature": 0, "repeat_penalty": 1, "num_thread": THREADS, "num_ctx": 2304}
        body = {"model": "model", "prompt": prompt, "raw": True, "options": options, "keep_alive": -1}
        return stream(f"{self.server.url}/api/generate", body, "response", "prompt_eval_count", "eval_count")


@contextmanager
def ollama(gguf: Path, scratch: Path, flash: bool = False, slots: int = 1) -> Iterator[Ollama]:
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
        yield Ollama(server)


@contextmanager
def our_engine(gguf: Path, scratch: Path, *flags: str | Path) -> Iterator[Portent]:
    link = scratch / "model.gguf"
    link.unlink(missing_ok=True)
    link.symlink_to(gguf)
    with portent(link, "--device=cpu", *flags, cpus=CPUS[:THREADS]) as server:
        yield Portent(server)


def reading_rate(engine: Engine, tokens: int) -> float:
    turn = engine.complete(fresh_text(tokens), 1)
    if turn.input_tokens != tokens:
        raise RuntimeError(f"it read {turn.input_tokens} tokens of {tokens}")
    return tokens / turn.times[0]


def generating_rate(engine: Engine, context: int, tokens: int) -> float:
    turn = engine.complete(fresh_text(context) + "\n\nThe history of the Roman Empire begins", tokens)
    if turn.output_tokens < tokens / 4:
        raise RuntimeError(f"the answer is too short to time: {turn.text!r}")
    return turn.rate
