"""Builds the libFuzzer targets and runs each for a while. Each goes on from the inputs that earlier runs kept."""

import argparse
import hashlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz.findings import FINDINGS
from tests.fuzz.seeds import SEEDS

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "portent/fuzz"

# The words that these sources quote make a target's dictionary.
SOURCES = {
    "files": ["features/table", "formats/instance", "formats/session"],
    "grammar": ["generate/grammar"],
    "models": ["catalog/convert", "decoder/cpu/weights", "predict/graph_facts"],
    "pipeline": ["features"],
    "requests": ["server", "formats/job", "formats/openai", "formats/resource", "formats/session"],
    "state": ["catalog/hub", "batch"],
    "tensors": ["formats", "tensor"],
}


def build(targets, jobs):
    cmake = ROOT / "build/env/build/bin/cmake"
    programs = [f"fuzz_{target}" for target in targets]
    command = [cmake, "--build", "--preset", "asan", "--parallel", str(jobs), "--target", *programs]
    subprocess.run(command, cwd=ROOT, check=True)


def dictionary(target):
    source = ROOT / "src"
    files = (file for file in source.rglob("*.cc") if str(file.relative_to(source)).startswith((*SOURCES[target],)))
    words = {
        word for file in files for word in re.findall(r'(?<!#include )"([\w$.:/-]{2,40})"', file.read_text(), re.A)
    }
    return "".join(f'"{word}"\n"\\"{word}\\":0,"\n' for word in sorted(words))


def wait_for(process, cpu_seconds):
    """Stops it once it has had so much of a processor, however busy the machine is. Returns how much it had."""
    used = 0
    while process.poll() is None:
        user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        used = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
        if used >= cpu_seconds:
            process.send_signal(signal.SIGUSR1)
        time.sleep(1)
    return used


def fuzz(target, cpu_seconds):
    folder = CACHE / target
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for data in [*SEEDS[target](), *(data for _, _, data in FINDINGS.get(target, []))]:
        (corpus / hashlib.sha1(data).hexdigest()).write_bytes(data)
    (folder / "dictionary").write_text(dictionary(target))
    command = [ROOT / f"build/asan/bin/fuzz_{target}", corpus, f"-dict={folder}/dictionary"]
    command += [f"-artifact_prefix={folder}/", "-max_len=6000", "-timeout=60", "-print_funcs=0", "-print_final_stats=1"]
    # Files are written for most inputs, so they are kept in memory.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, (folder / "log").open("w") as log:
        process = subprocess.Popen(command, env=os.environ | {"TMPDIR": scratch}, stdout=log, stderr=log)
        used = wait_for(process, cpu_seconds)
    output = (folder / "log").read_text(errors="replace")
    runs, edges = (
        max(map(int, re.findall(rf"{name}: (\d+)", output)), default=0) for name in ["executed_units", "cov"]
    )
    print(f"{target}: {used:.0f} CPU seconds, {runs} executions, {edges} edges", flush=True)
    if process.returncode != 0:
        found = re.findall(r"^(?:SUMMARY|.*does not hold|.*Test unit written).*", output, re.M)
        print(*(f"  {line[:300]}" for line in found), f"  See {folder}/log", sep="\n", flush=True)
    return process.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", choices=[*SEEDS], help="all of them, by default")
    parser.add_argument("--seconds", type=int, default=600, help="of CPU time, for each target")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="how many run at once")
    options = parser.parse_args()
    targets = options.targets or [*SEEDS]
    build(targets, options.jobs)
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(lambda target: fuzz(target, options.seconds), targets))
    if not all(passed):
        sys.exit("Fix each finding, and add its input to tests/fuzz/findings.py.")


if __name__ == "__main__":
    main()
