"""`portent batch`, and the files that it reads and writes."""

import json
import struct
import subprocess
import tempfile
from pathlib import Path

from bench.processes import PORTENT, SANITIZED

# Gives back its input, after taking that many steps.
SLOW = "count"


def slow_records(count):
    """About 10 ms each, and all different."""
    return [(100 if SANITIZED else 5000) + index for index in range(count)]


def write_lines(file, values):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(value) + "\n" for value in values))
    return file


def masked_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def tf_record(data):
    size = struct.pack("<Q", len(data))
    return size + masked_crc32c(size) + data + masked_crc32c(data)


class Output:
    def __init__(self, folder):
        self.folder = Path(folder)

    def text(self, kind="results"):
        return b"".join(file.read_bytes() for file in sorted(self.folder.glob(f"prediction.{kind}-*")))

    def lines(self, kind):
        return [json.loads(line) for line in self.text(kind).splitlines()]

    @property
    def results(self):
        return self.lines("results")

    @property
    def errors(self):
        return self.lines("errors_stats")

    @property
    def places(self):
        """The file's name and the line for each result."""
        runs = self.lines("sources")
        return [(Path(run["file"]).name, run["line"] + i) for run in runs for i in range(run["count"])]

    @property
    def saved(self):
        """How many predictions a crash would no longer lose."""
        return sum(checkpoint["predictions"] for checkpoint in self.lines("progress"))

    def everything(self):
        return {file.name: file.read_bytes() for file in self.folder.iterdir()}


class Job(Output):
    def __init__(self, model, *inputs, flags=(), output=None):
        super().__init__(output or tempfile.mkdtemp(prefix="out", dir=Path(model).parent.parent))
        self.command = [PORTENT, "batch", model, "--input", *inputs, "--output", self.folder, *flags]

    def run(self, *flags, status=0, **options):
        result = subprocess.run([*self.command, *flags], capture_output=True, text=True, timeout=600, **options)
        self.stdout, self.stderr = result.stdout, result.stderr
        assert result.returncode == status, result.stderr
        return self

    def start(self, *flags):
        return subprocess.Popen([*self.command, *flags], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
