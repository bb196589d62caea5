"""Ten times the load that a server can take, from clients that don't wait for each other."""

import asyncio
import itertools
import json
import os
import re
import resource
import socket
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from bench import onnx_models, photos
from bench.processes import CPUS, portent, pulled
from bench.report import Run, interleave, note
from bench.tensors import LOAD_CPU, SERVER_CPU, instances

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


def post(path: str, body: bytes) -> bytes:
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


@dataclass
class Crowd:
    """Sends requests over as many connections as it takes, and notes when each is answered."""

    port: int
    request: Callable[[], bytes]
    patience: float | None = None
    idle: list[Streams] = field(default_factory=list)
    answered: list[float] = field(default_factory=list)
    refused: int = 0
    health_ms: list[float] = field(default_factory=list)

    async def exchange(self, request: bytes) -> tuple[bytes, bytes]:
        reader, writer = self.idle.pop() if self.idle else await asyncio.open_connection("127.0.0.1", self.port)
        try:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.findall(rb"Content-Length: (\d+)", head)[0]))
        except asyncio.CancelledError:
            writer.transport.abort()
            raise
        writer.close() if b"Connection: close" in head else self.idle.append((reader, writer))
        return head, body

    async def ask(self) -> None:
        try:
            head, body = await asyncio.wait_for(self.exchange(self.request()), self.patience)
        except TimeoutError:
            return
        if head.startswith(b"HTTP/1.1 429") and b"Retry-After: " in head:
            self.refused += 1
        elif head.startswith(b"HTTP/1.1 200") and not body.startswith(b'{"error"'):
            self.answered.append(time.perf_counter())
        else:
            raise RuntimeError(head + body)

    async def keep_asking(self) -> None:
        while True:
            await self.ask()

    async def arrive(self, rate: float, tasks: asyncio.TaskGroup) -> None:
        start = time.perf_counter()
        for count in itertools.count():
            await asyncio.sleep(start + count / rate - time.perf_counter())
            tasks.create_task(self.ask())

    async def check_health(self) -> None:
        while True:
            start = time.perf_counter()
            if not (await Crowd(self.port, self.request).exchange(HEALTH))[0].startswith(b"HTTP/1.1 200"):
                raise RuntimeError("a health check failed")
            self.health_ms.append(1000 * (time.perf_counter() - start))
            await asyncio.sleep(0.1)

    def answers_a_second(self, seconds: float, clients: int = 0, rate: float = 0) -> float:
        """From clients that each wait for an answer, or at a steady rate. The first quarter, as queues fill, is out."""

        async def drive() -> None:
            async with asyncio.timeout(seconds), asyncio.TaskGroup() as tasks:
                tasks.create_task(self.check_health())
                for job in [self.arrive(rate, tasks)] if rate else [self.keep_asking() for _ in range(clients)]:
                    tasks.create_task(job)

        async def drive_and_leave() -> None:
            try:
                await drive()
            except TimeoutError:
                while self.idle:
                    self.idle.pop()[1].transport.abort()

        time.sleep(1)  # For the last turn's requests to be dropped.
        start = time.perf_counter()
        asyncio.run(drive_and_leave())
        # Answers come in bursts, so time runs from one to another.
        times = [moment for moment in self.answered if moment > start + seconds / 4]
        return (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else 0


def tenfold(work: str, ports: list[int], request: Callable[[], bytes], seconds: float, run: Run, hasty: float) -> None:
    """Impatient clients have a server of their own, since it remembers them."""
    peaks = {str(n): partial(Crowd(ports[0], request).answers_a_second, seconds / 2, n) for n in (2, 8, 32)}
    best, capacity = max(interleave(peaks, 1, warm_up=False).items(), key=lambda item: item[1])
    patient, impatient = Crowd(ports[0], request), Crowd(ports[1], request, hasty)
    turns: dict[str, Callable[[], float]] = {
        "peak": peaks[best],
        "patient": partial(patient.answers_a_second, seconds, rate=10 * capacity),
        "impatient": partial(impatient.answers_a_second, seconds, rate=10 * capacity),
    }
    rates = interleave(turns, run.rounds, warm_up=False)
    note(f"{work}: answers/s at the peak, with {best} clients", rates["peak"])
    note(f"{work}: share of that at 10 times the load ({patient.refused:,} refused)", rates["patient"] / rates["peak"])
    note(f"{work}: the same, if clients give up after {hasty:g} s", rates["impatient"] / rates["peak"])
    note(f"{work}: slowest health check meanwhile, ms", max(patient.health_ms + impatient.health_ms))


def allow_descriptors() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def idle_connections(model: Path, request: bytes) -> None:
    def median_ms(port: int) -> float:
        with socket.create_connection(("127.0.0.1", port)) as connection:
            times = []
            for _ in range(2000):
                start = time.perf_counter()
                connection.sendall(request)
                if not connection.recv(65536).startswith(b"HTTP/1.1 200"):
                    raise RuntimeError("a prediction failed")
                times.append(1000 * (time.perf_counter() - start))
            return statistics.median(times)

    with portent(model, cpus=SERVER_CPU) as server, ExitStack() as connections:
        alone, before = median_ms(server.port), server.megabytes()
        for _ in range(5000):
            connections.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        note(f"A prediction of {alone:.3f} ms, beside 5,000 idle connections: ms", median_ms(server.port))
        note("5,000 idle connections: MB", server.megabytes() - before)


def overload(run: Run) -> None:
    allow_descriptors()
    photograph = photos.encoded(photos.photo())
    row = instances({"x": np.ones((1, 32), np.float32)}).encode()
    resnet, smollm = onnx_models.resnet50(), pulled("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm")
    wide = onnx_models.mlp(run.scratch / "wide.onnx", (32, 4096, 4096, 10))
    numbers = itertools.count()

    def question() -> bytes:
        body = {"model": "smollm", "prompt": f"{next(numbers)} is a number. Count on:", "max_tokens": 16}
        return post("/v1/completions", json.dumps(body).encode())

    (run.scratch / "served").mkdir()
    for name, path in {"resnet": resnet, "smollm": smollm, "wide.onnx": wide}.items():
        (run.scratch / "served" / name).symlink_to(path)
    os.sched_setaffinity(0, LOAD_CPU)
    idle_connections(onnx_models.mlp(run.scratch / "mlp.onnx"), post("/v1/models/mlp:predict", row))
    start = partial(portent, run.scratch / "served", cpus=SERVER_CPU)
    with start() as first, start() as second:
        ports = [first.port, second.port]
        tenfold("A wide MLP", ports, partial(post, "/v1/models/wide:predict", row), 6, run, 1)
        tenfold("ResNet-50 from JPEG", ports, partial(post, "/v1/models/resnet:predict", photograph), 20, run, 1)
        tenfold("SmolLM2-135M, 16 tokens", ports, question, 24, run, 5)
    os.sched_setaffinity(0, CPUS)
