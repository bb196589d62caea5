"""Servers as child processes, for the benchmarks and the tests."""

import http.client
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

ROOT = Path(__file__).resolve().parent.parent
BIN = ROOT / os.environ.get("PORTENT_BIN", "build/bin")
PORTENT = BIN / "portent"
SANITIZED = BIN.parent.name in {"asan", "tsan"}
PEERS = ROOT / "build/env/bench/bin"
CPUS = sorted(os.sched_getaffinity(0))
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "portent"


def pulled(repository: str, name: str, *flags: str) -> Path:
    """The folder of a real model, fetched by `portent pull` once for all clones."""
    folder = CACHE / "test-models"
    command: list[str | Path] = [PORTENT, "pull", repository, "--as", name, "--into", folder, *flags]
    subprocess.run(command, check=True, timeout=1200, stdout=subprocess.DEVNULL)
    return folder / name


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def pinned(command: Sequence[str | Path], cpus: Sequence[int] | None) -> list[str | Path]:
    return ["taskset", "-c", ",".join(map(str, cpus)), *command] if cpus else list(command)


class Server:
    """A process that listens on loopback. It stops at the end of a `with` block."""

    def __init__(
        self,
        command: Sequence[str | Path],
        port: int = 0,
        variables: Mapping[str, str] | None = None,
        cpus: Sequence[int] | None = None,
    ) -> None:
        self.port = port
        self.grpc_port = 0
        self.scheme = "http"
        self.state = tempfile.TemporaryDirectory()  # Never the user's own, which may have keys and models.
        self.log_file = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            pinned(command, cpus),
            env={**os.environ, "PORTENT_STATE": self.state.name, **(variables or {})},
            stdout=self.log_file,
            stderr=subprocess.STDOUT,
            cwd=ROOT,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def url(self) -> str:
        return f"{self.scheme}://127.0.0.1:{self.port}"

    @property
    def log(self) -> str:
        return os.pread(self.log_file.fileno(), 1 << 24, 0).decode(errors="replace")

    def stop(self) -> int:
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()
            self.state.cleanup()

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + 300
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise RuntimeError(f"the server did not come up:\n{self.log}")
            time.sleep(0.002)

    def answers(self, path: str) -> bool:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("GET", path)
            return connection.getresponse().status == 200
        except ConnectionError:
            return False
        finally:
            connection.close()

    def wait_for_portent(self) -> Self:
        """Waits for the models, and reads the ports from the log."""
        self.wait_until(lambda: re.search(r'(info |"message":")ready\b', self.log))
        self.scheme, port = re.findall(r"listening on (\w+)://\S+:(\d+)", self.log)[0]
        self.port, self.grpc_port = int(port), int(re.findall(r"gRPC is at \S+:(\d+)", self.log)[0])
        return self

    def megabytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6


def portent(path: str | Path, *flags: str | Path, cpus: Sequence[int] | None = None) -> Server:
    return Server([PORTENT, "serve", *([path] if path else []), "--port", "0", *flags], cpus=cpus).wait_for_portent()
