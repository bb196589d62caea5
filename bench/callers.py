"""One caller on each of Portent's interfaces. Each gives milliseconds a call, and has its answer checked."""

import json
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import requests
from numpy.typing import NDArray

from bench import batch
from bench.processes import BIN, PORTENT, Server, pinned
from bench.protocols import field
from bench.tensors import LOAD_CPU, SERVER_CPU, wrk

Timer = Callable[[], float]
Reader = Callable[[bytes], Any]


def timed(command: Sequence[str | Path], **options: Any) -> tuple[float, bytes]:
    """Milliseconds for a whole process, and what it printed."""
    start = time.perf_counter()
    printed = subprocess.run(command, check=True, capture_output=True, **options).stdout
    return 1000 * (time.perf_counter() - start), printed


@dataclass
class Callers:
    """For one piece of work on one ONNX model. `pick` takes the numbers from a prediction."""

    model: Path
    server: Server
    scratch: Path
    expected: NDArray[np.float32]
    pick: Callable[[Any], Any] = lambda prediction: prediction
    tolerance: float = 0

    def check(self, values: Any) -> None:
        actual = np.asarray(values, np.float32).reshape(self.expected.shape)
        np.testing.assert_allclose(actual, self.expected, rtol=0, atol=self.tolerance)

    def predictions(self, reply: bytes) -> list[Any]:
        return [self.pick(one) for one in json.JSONDecoder().raw_decode(reply.decode())[0]["predictions"]]

    def trailing_floats(self, reply: bytes) -> NDArray[np.float32]:
        return np.frombuffer(reply[-self.expected.nbytes :], np.float32)

    def http(self, url: str, body: bytes, read: Reader, headers: Mapping[str, str] | None = None) -> Timer:
        self.check(read(requests.post(url, body, headers=headers, timeout=120).content))
        once = time.perf_counter()
        requests.post(url, body, headers=headers, timeout=120)
        # wrk counts only the calls that end in its time.
        if time.perf_counter() - once > 0.05:
            return lambda: 1000 * requests.post(url, body, headers=headers, timeout=120).elapsed.total_seconds()
        rate = wrk(url, body, 1, self.scratch, headers, seconds=1)
        return lambda: 1000 / rate()

    def program(self, command: Callable[[Path, Path], Sequence[str | Path]], request: bytes, read: Reader) -> Timer:
        """One that takes the files of a request and its answer, and prints a figure."""

        def measure() -> float:
            (self.scratch / "request").write_bytes(request)
            _, printed = timed(command(self.scratch / "request", self.scratch / "answer"))
            self.check(read((self.scratch / "answer").read_bytes()))
            return float(printed)

        return measure

    def grpc(self, method: str, message: bytes, read: Reader) -> Timer:
        start: list[str | Path] = [BIN / "grpc_load", f"127.0.0.1:{self.server.grpc_port}", method]
        rate = self.program(
            lambda request, answer: pinned([*start, request, "1", "1", answer], LOAD_CPU), message, read
        )
        return lambda: 1000 / rate()

    def library(self, call: str, request: bytes, read: Reader, *more: str) -> Timer:
        start: list[str | Path] = [BIN / "library_speed", call, self.model]
        return self.program(lambda file, answer: pinned([*start, file, answer, *more], SERVER_CPU), request, read)

    def predict_command(self, files: Sequence[Path]) -> Timer:
        def measure() -> float:
            took, printed = timed(pinned([PORTENT, "predict", self.model, *files], SERVER_CPU))
            self.check([self.pick(json.loads(line)) for line in printed.splitlines()])
            return took

        return measure

    def batch_command(self, source: Path) -> Timer:
        def measure() -> float:
            output = self.scratch / "results"
            took = batch.seconds(pinned(batch.batch(self.model, source, output), SERVER_CPU), output)
            self.check([self.pick(one) for one in batch.results(output)])
            return 1000 * took

        return measure

    def of_instances(self, instances: list[Any], files: Sequence[Path], source: Path) -> dict[str, Timer]:
        """The interfaces that take any kind of instance. `source` is the pattern for `files`."""
        body, name = json.dumps({"instances": instances}).encode(), "projects/default/models/model"
        message = field(1, name.encode()) + field(2, field(2, body))
        return {
            "Cloud ML": self.http(f"{self.server.url}/v1/{name}:predict", body, self.predictions),
            "Cloud ML over gRPC": self.grpc(
                "/google.cloud.ml.v1beta1.OnlinePredictionService/Predict",
                message,
                lambda reply: self.predictions(reply[reply.index(b'{"predictions"') :]),
            ),
            "The library, from JSON": self.library("predict", body, self.predictions),
            "`portent predict`": self.predict_command(files),
            "`portent batch`": self.batch_command(source),
        }
