import argparse
import tempfile
from pathlib import Path

from bench import chat, tensors
from bench.report import HEADER


def main() -> None:
    groups = {"light": tensors.light, "heavy": tensors.heavy, "chat": chat.run}
    parser = argparse.ArgumentParser(prog="make bench ARGS=...", description="Prints a Markdown table on stdout.")
    parser.add_argument("groups", nargs="*", choices=groups, help="which to run; all by default")
    parser.add_argument("--rounds", type=int, default=5, help="measured turns for each contender")
    options = parser.parse_args()
    print(HEADER, flush=True)
    for group in options.groups or groups:
        with tempfile.TemporaryDirectory() as scratch:
            groups[group](Path(scratch), options.rounds)


main()
