"""The forward pass, beside ik_llama.cpp (given with --ik) and Ollama. The same file, two threads, no speculation."""

import json
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.chat import THREADS, chat_model, generating_rate, ollama, our_engine, reading_rate
from bench.processes import BIN, CPUS, pinned
from bench.report import Run, compare, interleave, note

# Which is quickest differs from row to row, so each row takes the best.
IK_SETTINGS = {"ik -rtr 1": ["-rtr", "1"], "ik -rtr 0": ["-rtr", "0"]}
Contenders = dict[str, Callable[[], float]]


def output(*command: str | int | Path) -> str:
    words = pinned([str(word) for word in command], CPUS[:THREADS])
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def random_model(run: Run, shape: str, kind: str) -> Path:
    output(BIN / "random_model", shape, kind, chat_model(), run.scratch / "random.gguf")
    return run.scratch / "random.gguf"


def our_rate(run: Run, gguf: Path, read: int, generate: int, streams: int) -> float:
    target = [run.target] if run.target else []
    timing = json.loads(output(BIN / "decoder_speed", "time", gguf, read, generate, streams, *target))
    return float(timing["generate" if generate else "read"])


def ik_rate(programs: Path, flags: list[str], gguf: Path, read: int, generate: int, streams: int) -> float:
    if streams > 1:
        sizes = ["-c", str(2 * read), "-npp", str(read), "-ntg", str(generate), "-npl", str(streams), "-pps"]
        command = [
            str(programs / "llama-batched-bench"),
            "-m",
            str(gguf),
            "-t",
            str(THREADS),
            *sizes,
            *["-rtr"] * (flags[1] == "1"),
        ]
        table = subprocess.run(pinned(command, CPUS[:THREADS]), capture_output=True, text=True, check=True)
        return float(
            [line for line in (table.stdout + table.stderr).splitlines() if line.startswith("|")][-1].split("|")[8]
        )
    sizes = (
        ["-p", "0", "-n", "0", "-gp", f"{read},{generate}"]
        if generate
        else ["-p", str(read), "-n", "0", "-ub", "256" if flags[1] == "1" else "512"]
    )
    report = output(programs / "llama-bench", "-m", gguf, "-t", THREADS, "-r", 2, "-o", "json", *sizes, *flags)
    # The best of its samples, since the first may be cold.
    return float(max(rate for test in json.loads(report[report.index("[") :]) for rate in test["samples_ts"]))


def row(
    run: Run, work: str, gguf: Path, read: int, generate: int = 0, streams: int = 1, more: Contenders | None = None
) -> None:
    contenders: Contenders = {"Portent": partial(our_rate, run, gguf, read, generate, streams)}
    if run.ik:
        contenders |= {
            name: partial(ik_rate, run.ik, flags, gguf, read, generate, streams) for name, flags in IK_SETTINGS.items()
        }
    # Each turn is a new process that warms itself up.
    try:
        compare(f"{work}: tokens/s", interleave(contenders | (more or {}), run.rounds, warm_up=False))
    except subprocess.CalledProcessError as failure:
        if not run.ik or failure.returncode != -signal.SIGABRT or not any(str(run.ik) in word for word in failure.cmd):
            raise
        row(replace(run, ik=None), f"{work} (ik_llama.cpp aborts)", gguf, read, generate, streams, more)


def with_ollama(run: Run, name: str, gguf: Path, rows: list[tuple[str, int, int]]) -> None:
    with ollama(gguf, run.scratch) as peer:
        peer.complete("Load.", 1)
        for work, read, generate in rows:
            measure = partial(generating_rate, peer, read, generate) if generate else partial(reading_rate, peer, read)
            row(run, f"{name}, {work}", gguf, read, generate, more={"Ollama": measure})


def bandwidth_share(run: Run, name: str, gguf: Path, tokens: int) -> None:
    size = gguf.stat().st_size
    limit = lambda: float(json.loads(output(BIN / "decoder_speed", "bandwidth", size))["bytes_per_second"]) / 1e9  # noqa: E731
    rates = {"Portent": lambda: our_rate(run, gguf, 8, tokens, 1) * size / 1e9, "a bare read of as many bytes": limit}
    compare(f"{name}, generating: GB/s of the file", interleave(rates, run.rounds, warm_up=False))


def footprint(run: Run, name: str, gguf: Path, kv_bytes_per_token: int) -> None:
    start = time.perf_counter()
    with our_engine(gguf, run.scratch) as ours:
        session = ours.session()
        note(f"{name}: seconds from starting the server to a first session", time.perf_counter() - start)
        ours.execute(session, text=" a" * 2000, max_output_tokens=48, ignore_eos=True)
        peak = ours.server.megabytes("VmHWM") - 2048 * kv_bytes_per_token / 1e6
        note(
            f"{name}: the server's peak memory less 2,048 tokens of KV, over the file's size",
            peak * 1e6 / gguf.stat().st_size,
        )


def kv_bytes(layers: int, kv_heads: int, head_size: int) -> int:
    return layers * kv_heads * (4 * head_size + 12)


def headline(run: Run) -> None:
    small = chat_model()
    rows = [("read 512", 512, 0), ("read 2,048", 2048, 0), ("generate", 8, 128), ("generate after 2,048", 2048, 128)]
    with_ollama(run, "135M Q8_0", small, rows)
    row(run, "135M Q8_0, 8 streams sharing 2,048, total", small, 2048, 64, 8)
    bandwidth_share(run, "135M Q8_0", small, 128)
    footprint(run, "135M Q8_0", small, kv_bytes(30, 3, 64))
    large = random_model(run, "llama3.2-1b", "q4_K_M")
    with_ollama(run, "1B Q4_K_M", large, [("read 512", 512, 0), ("generate", 8, 32)])
    bandwidth_share(run, "1B Q4_K_M", large, 32)
    footprint(run, "1B Q4_K_M", large, kv_bytes(16, 8, 64))


def untuned(run: Run) -> None:
    """Shapes, types and depths that the kernels were not tuned on."""
    for shape, kind, depth in [
        ("smollm2-135m", "q5_0", 8192),
        ("smollm2-360m", "f16", 512),
        ("smollm2-360m", "bf16", 512),
        ("smollm2-135m", "f32", 512),
        ("qwen2.5-0.5b", "q4_0", 2048),
        ("qwen3-0.6b", "q6_K", 1024),
        ("smollm2-1.7b", "q5_K_M", 512),
        ("llama3.2-3b", "q4_K_M", 256),
    ]:
        gguf = random_model(run, shape, kind)
        row(run, f"{shape} {kind.upper()}, read {depth:,}", gguf, depth)
        row(run, f"{shape} {kind.upper()}, generate after {depth:,}", gguf, depth, 32)
