import argparse
import sys
import tempfile
from pathlib import Path

from bench import batch, decoder, features, interfaces, limits, overload, protocols, sessions, tensors
from bench.report import HEADER, Run

GROUPS = {
    "light": tensors.light,
    "heavy": tensors.heavy,
    "formats": protocols.formats,
    "servers": protocols.servers,
    "embeddings": features.embeddings,
    "tokenizing": features.tokenizing,
    "photographs": features.photographs,
    "batch": batch.light,
    "batch-heavy": batch.heavy,
    "batch-prompts": batch.prompts,
    "batch-memory": batch.memory,
    "batch-online": batch.online,
    "chat": sessions.against_ollama,
    "sessions": sessions.by_itself,
    "decoder": decoder.headline,
    "untuned": decoder.untuned,
    "interfaces": interfaces.predictions,
    "interfaces-text": interfaces.generation,
    "overload": overload.overload,
    "refusals": limits.refusals,
    "scaling": limits.scaling,
    "floods": limits.floods,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=...", description="Prints Markdown tables on stdout.")
    parser.add_argument("groups", nargs="*", choices=GROUPS, help="which to run; all by default")
    parser.add_argument("--rounds", type=int, default=5, help="measured turns for each contender")
    parser.add_argument("--ik", type=Path, help="the folder of ik_llama.cpp's llama-bench and llama-batched-bench")
    parser.add_argument("--target", help="an instruction set to hold our decoder to, such as AVX2")
    options = parser.parse_args()
    ik = f"ik_llama.cpp from {options.ik}" if options.ik else "no ik_llama.cpp (see --ik)"
    print(
        f"Peers: FastAPI, MLServer, Triton, infinity, polars, pyarrow, bare ONNX Runtime, Ollama and {ik}.",
        file=sys.stderr,
    )
    for group in options.groups or GROUPS:
        print(f"\n{group}" + ("" if group.startswith("interfaces") else f"\n\n{HEADER}"), flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            GROUPS[group](Run(Path(scratch), options.rounds, options.ik, options.target))


main()
