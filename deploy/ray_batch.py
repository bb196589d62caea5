"""Runs `portent batch` in shards on a Ray cluster whose nodes share storage.

Other arguments go to `portent batch`, whose exit statuses this has too.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Sequence

import ray

DONE, FAILED, BAD_FLAGS, SOME_RECORDS_FAILED = 0, 1, 2, 3
COUNTS = ("predictions", "errors", "truncated")


def run_shard(command: Sequence[str], folder: str) -> subprocess.CompletedProcess[str]:
    """Raises, so that Ray tries again, unless the outcome is final. The next try resumes from the checkpoint."""
    # An orphan would keep the shard's lock, and a CPU that Ray takes to be free.
    tied = ["setpriv", "--pdeathsig", "KILL", "--", *command]
    start = folder if os.path.isdir(folder) else "/"  # Only relative paths need the driver's folder.
    result = subprocess.run(tied, cwd=start, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode not in {DONE, BAD_FLAGS, SOME_RECORDS_FAILED}:
        raise RuntimeError(f"status {result.returncode}: {result.stderr.strip()}")
    return result


def run_job(program: str, arguments: Sequence[str], shards: int, threads: int, retries: int) -> int:
    task = ray.remote(run_shard).options(num_cpus=threads, max_retries=retries, retry_exceptions=True)
    command = [program, "batch", "--json", f"--threads={threads}"]
    runs = [task.remote([*command, f"--shard={i}/{shards}", *arguments], os.getcwd()) for i in range(shards)]

    reports = []
    for index, run in enumerate(runs):
        try:
            result = ray.get(run)
        except ray.exceptions.RayError as error:
            # The others go on, so that the same command has less to do next time.
            cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
            print(f"error: shard {index}/{shards}: {cause}", file=sys.stderr)
            continue
        if result.returncode == BAD_FLAGS:
            print(result.stderr, end="", file=sys.stderr)
            return BAD_FLAGS
        reports.append(json.loads(result.stdout))
    if len(reports) < shards:
        return FAILED

    totals = {name: sum(report[name] for report in reports) for name in COUNTS}
    print(json.dumps({"results": [report["results"] for report in reports], **totals}), file=sys.__stdout__)
    return SOME_RECORDS_FAILED if totals["errors"] else DONE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--shards", type=int, required=True, help="how many parts to split the job into")
    parser.add_argument("--threads", type=int, default=1, help="CPUs reserved for each shard (%(default)s)")
    parser.add_argument("--retries", type=int, default=3, help="further tries for each shard (%(default)s)")
    parser.add_argument("--address", default="auto", help="the Ray cluster (%(default)s)")
    parser.add_argument("--portent", default="portent", help="the program, as the nodes find it (%(default)s)")
    options, arguments = parser.parse_known_args()
    if min(options.shards, options.threads) < 1 or options.retries < 0:
        parser.error("--shards and --threads must be at least 1, and --retries at least 0")

    sys.stdout = sys.stderr  # Ray prints notices, as of a lost node, and the real stdout is for the report alone.
    try:
        ray.init(address=options.address)
    except ConnectionError as error:
        print(f"error: {error}", file=sys.stderr)
        return FAILED
    return run_job(options.portent, arguments, options.shards, options.threads, options.retries)


if __name__ == "__main__":
    sys.exit(main())
