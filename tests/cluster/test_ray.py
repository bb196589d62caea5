"""deploy/ray_batch.py on a Ray cluster of two nodes."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import graphs
import numpy as np
import psutil
import pytest
from image import TOOLS
from serving import eventually, run

from bench.processes import PORTENT, ROOT, Server

ADDRESS = "127.0.0.1:6379"


class Cluster:
    def __init__(self, home, stack):
        # Without this file, Ray asks the clouds' metadata addresses where it is, even with usage statistics off.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.variables = {
            "HOME": str(home),
            "RAY_TMPDIR": str(home),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",  # Or it reports that they are off.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray to loopback.
            "RAY_process_group_cleanup_enabled": "0",  # So that only the driver's own means can end an orphan.
        }
        token = [TOOLS / "ray", "get-auth-token", "--generate"]  # Kept in HOME, where nodes and drivers find it.
        subprocess.run(token, env=os.environ | self.variables, capture_output=True, check=True)
        nodes = Server([sys.executable, Path(__file__).with_name("ray_nodes.py")], variables=self.variables)
        stack.callback(nodes.stop)
        self.both = [nodes.process.pid]
        stack.callback(kill, self.both)
        nodes.wait_until(lambda: re.search("second node:.*\n", nodes.log))
        self.second = [int(pid) for pid in re.findall("second node:(.*)", nodes.log)[0].split()]

    @contextmanager
    def driver(self, *arguments, cwd=None):
        command = [sys.executable, ROOT / "deploy/ray_batch.py", "--address", ADDRESS, "--portent", PORTENT, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=os.environ | self.variables, cwd=cwd, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *arguments, status, cwd=None):
        with self.driver(*arguments, cwd=cwd) as driver:
            output, complaint = driver.communicate(timeout=300)
        assert driver.returncode == status, complaint
        return output, complaint


def processes(node):
    """Ray's processes and Portent's, among those with these ids and their descendants."""
    ray, portent = [], []
    for root in map(psutil.Process, node):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                (portent if process.name() == "portent" else ray).append(process)
    return ray, portent


def kill(node):
    """Freezes them all first, so that none can tidy up after another."""
    ray, _ = processes(node)
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for process in ray:
            with suppress(psutil.NoSuchProcess):
                act(process)


@pytest.fixture(scope="module")
def cluster():
    # Pytest's folders are too deep for the paths of Ray's sockets.
    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:
        yield Cluster(Path(home), stack)


def joined(folder, kind):
    return b"".join(path.read_bytes() for path in sorted(folder.glob(f"prediction.{kind}-*")))


def steps_in_a_second(model):
    steps, start = 200_000, time.process_time()
    graphs.bare(model, steps=np.array(steps))
    return steps / (time.process_time() - start)


def test_a_shard_outlives_its_node(cluster, tmp_path):
    node = cluster.second
    model = graphs.save(tmp_path, "count")
    # About three seconds for each shard on any machine, which is time for a checkpoint or two.
    steps = int(steps_in_a_second(model) * 6 / 20_000)
    records = [str(steps + number % 7) if number % 3000 else '"bad"' for number in range(20_000)]
    (tmp_path / "in.jsonl").write_text("\n".join(records))
    job, output = [model, "--input", tmp_path / "in.jsonl"], tmp_path / "sharded"

    with cluster.driver("--shards=2", *job, "--output", output) as driver:
        eventually(lambda: processes(cluster.both)[1])
        first = processes(cluster.both)[1][0]
        first.suspend()  # Or on a slow machine one node might do both shards.
        eventually(lambda: len(processes(cluster.both)[1]) == 2)
        first.resume()
        (victim,) = processes(node)[1]
        index = next(word for word in victim.cmdline() if word.startswith("--shard="))[len("--shard=")]
        progress = output / f"prediction.progress-0000{index}-of-00002"
        eventually(lambda: progress.exists() and json.loads(progress.read_text())["predictions"] > 0)
        victim.suspend()  # It can't finish now, and keeps the shard's lock for as long as it lives.
        assert not json.loads(progress.read_text())["complete"]
        assert not (output / f"prediction.results-0000{index}-of-00002").exists()
        kill(node)
        eventually(lambda: not victim.is_running() or victim.status() == psutil.STATUS_ZOMBIE)
        run("batch", *job, "--output", tmp_path / "whole", status=3)
        report, complaint = driver.communicate(timeout=300)

    assert driver.returncode == 3, complaint
    assert json.loads(report) == {
        "results": [str(output / f"prediction.results-0000{shard}-of-00002") for shard in range(2)],
        "predictions": 19_993,
        "errors": 7,
        "truncated": 0,
    }
    for kind in ("results", "errors_stats"):
        assert joined(output, kind) == joined(tmp_path / "whole", kind) != b""


def test_arguments_arrive_as_they_were_given(cluster, tmp_path):
    graphs.save(tmp_path, "negate")
    (tmp_path / "it's $HOME; 1.jsonl").write_text("".join(f"{number}\n" for number in range(1, 100)))
    job = ["negate.onnx", "--input", "it's $HOME; *.jsonl", "--output", "out put"]
    report, _ = cluster.run("--shards=3", *job, status=0, cwd=tmp_path)
    assert json.loads(report)["predictions"] == 99
    assert list(map(json.loads, joined(tmp_path / "out put", "results").splitlines())) == list(range(-1, -100, -1))


@pytest.mark.parametrize(
    ("flag", "status", "tries", "words"),
    [("--input=absent.jsonl", 1, 3, "absent.jsonl"), ("--no-such-flag", 2, 1, "--no-such-flag"), ("--json", 3, 1, "")],
    ids=["a failure", "bad flags", "a bad record"],
)
def test_only_a_failure_is_tried_again(cluster, tmp_path, flag, status, tries, words):
    graphs.save(tmp_path, "negate")
    (tmp_path / "in.jsonl").write_text('1\n"bad"\n')
    counted = tmp_path / "counted"
    counted.write_text(f'#!/bin/sh\necho >>tries\nexec "{PORTENT}" "$@"\n')
    counted.chmod(0o755)
    job = ["negate.onnx", "--input=in.jsonl", "--output=out", flag]
    _, complaint = cluster.run("--shards=1", "--retries=2", "--portent", counted, *job, status=status, cwd=tmp_path)
    assert words in complaint
    assert (tmp_path / "tries").read_text() == "\n" * tries
