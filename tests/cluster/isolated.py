"""Runs these tests as an ordinary user, in namespaces with no network but loopback.

There the shipped files can keep their addresses and ports, and no process outlives the run.
"""

import os
import subprocess
import sys
from pathlib import Path

from bench.processes import pulled

TOOLS = Path(sys.executable).resolve().parent

if __name__ == "__main__":
    isolate = [TOOLS / "bwrap", "--dev-bind", "/", "/", "--unshare-user", "--uid", "1000", "--gid", "1000"]
    isolate += ["--unshare-net", "--unshare-pid", "--proc", "/proc", "--die-with-parent"]
    isolate += ["--unsetenv", "PYTHONDONTWRITEBYTECODE"]  # Or each of Ray's many processes compiles Ray afresh.
    if subprocess.run([*isolate, "true"], check=False).returncode != 0:
        print("The cluster tests did not run: they need user namespaces.", file=sys.stderr)
        sys.exit(1 if os.environ.get("CI") else 0)
    model = pulled("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm")
    tests = [sys.executable, "-m", "pytest", "-o", "testpaths=tests/cluster", *sys.argv[1:]]
    os.execv(isolate[0], [*isolate, "--setenv", "SMOLLM", model, *tests])
