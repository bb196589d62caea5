"""Runs each seed and each past finding through fuzz_replay, and checks what becomes of it."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.fuzz.findings import FINDINGS
from tests.fuzz.seeds import SEEDS


def replay(program, target, folder):
    cases = [("a seed", "accepted", seed) for seed in SEEDS[target]()] + FINDINGS.get(target, [])
    files = [folder / str(number) for number in range(len(cases))]
    for file, (_, _, data) in zip(files, cases, strict=True):
        file.write_bytes(data)
    run = subprocess.run([program, target, *files], stdout=subprocess.PIPE, text=True, check=False)
    verdicts = run.stdout.split() + ["fatal"] * (run.returncode != 0)
    for (name, wanted, data), verdict in zip(cases, verdicts, strict=False):
        if verdict != wanted:
            print(f"{target}: {name} was {verdict}, not {wanted}: {data[:300]}")
    return verdicts == [wanted for _, wanted, _ in cases]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        passed = [replay(sys.argv[1], target, Path(scratch)) for target in SEEDS]
    sys.exit(not all(passed))
