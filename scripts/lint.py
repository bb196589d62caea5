"""Runs clang-format, clang-tidy, ruff and mypy. A clean clang-tidy run is remembered by the content it read."""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CHECK = Path(sys.executable).resolve().parent
TOOLS = (ROOT / "build/env/build").resolve()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "portent/lint"


def run(tool: str, *arguments: str | Path) -> bool:
    return subprocess.run([CHECK / tool, *arguments], cwd=ROOT, check=False).returncode == 0


def cpp_files() -> list[Path]:
    folders = ["bench", "examples", "include", "src", "tests"]
    return sorted(path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in {".cc", ".h"})


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def cache_key(build: Path, entry: dict[str, str]) -> str:
    """Covers our files by content, and the tools and libraries by their folders, which are named after theirs."""
    ninja: list[str | Path] = [TOOLS / "bin/ninja", "-t", "deps", os.path.relpath(build / entry["output"], build)]
    listing = subprocess.run(ninja, cwd=build, capture_output=True, text=True, check=True).stdout.splitlines()
    read = {Path(os.path.normpath(build / line.strip())) for line in listing[1:] if line.strip()}
    if not read:
        sys.exit(f"{entry['file']} has not been compiled: run `make lint`")
    ours = sorted(path for path in read | {ROOT / ".clang-tidy", Path(__file__)} if path.is_relative_to(ROOT))
    parts = [str(CHECK), entry["command"].replace(str(ROOT), ""), *map(digest, ours)]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def tidy(build: Path, entry: dict[str, str]) -> bool:
    passed = CACHE / cache_key(build, entry)
    if passed.exists():
        return True
    sysroot = TOOLS / "x86_64-conda-linux-gnu/sysroot"
    flags = [flag for flag in shlex.split(entry["command"])[1:] if flag != entry["file"] and "-fno-tree-" not in flag]
    flags += [f"--gcc-toolchain={TOOLS}", f"--sysroot={sysroot}", "-Wno-everything"]
    command: list[str | Path] = [CHECK / "clang-tidy", "--quiet", entry["file"], "--", *flags]
    result = subprocess.run(command, cwd=build, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    passed.touch()
    return True


def tidy_all(build: Path, only: str) -> bool:
    CACHE.mkdir(parents=True, exist_ok=True)
    entries = {Path(entry["file"]): entry for entry in json.loads((build / "compile_commands.json").read_text())}
    sources = [path for path in cpp_files() if path.suffix == ".cc" and only in str(path)]
    if unbuilt := [str(path) for path in sources if path not in entries]:
        sys.exit(f"no target builds {', '.join(unbuilt)}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(lambda path: tidy(build, entries[path]), sources)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", nargs="?", type=Path, default=ROOT / "build/release", help="the CMake build folder")
    parser.add_argument("--format", action="store_true", help="rewrite the files' layout and check nothing")
    parser.add_argument("--only", default="", help="run clang-tidy only on paths that contain this text")
    options = parser.parse_args()
    if options.format:
        results = {
            "clang-format": run("clang-format", "-i", *cpp_files()),
            "ruff": run("ruff", "check", "--quiet", "--select", "I", "--fix") and run("ruff", "format", "--quiet"),
        }
    else:
        results = {
            "clang-format": run("clang-format", "--dry-run", "--Werror", *cpp_files()),
            "ruff check": run("ruff", "check", "--quiet"),
            "ruff format": run("ruff", "format", "--quiet", "--check"),
            "mypy": run("mypy", "--no-error-summary", "--cache-dir", CACHE / "mypy"),
            "clang-tidy": tidy_all(options.build.resolve(), options.only),
        }
    if failed := [name for name, passed in results.items() if not passed]:
        sys.exit(f"lint failed: {', '.join(failed)}")
    print(f"clean: {', '.join(results)}")


if __name__ == "__main__":
    main()
