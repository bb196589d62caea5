"""The kernels built for Arm, under qemu, against this machine's, which kernels_test.cc holds to plain arithmetic."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from bench.processes import BIN, ROOT

SOURCES = ["tests/tools/kernel_outputs.cc", "src/decoder/cpu/kernels.cc", "src/decoder/cpu/weight_format.cc"]


def output(*command):
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()


@pytest.mark.slow
@pytest.mark.parametrize(("features", "target"), [("armv8-a+crypto", "NEON"), ("armv8.6-a+crypto+fp16", "NEON_BF16")])
def test_arm_kernels_agree(tmp_path, features, target):
    tools = Path(output("scripts/environment.sh", "arm")[0]) / "bin"
    flags = [
        "-std=c++23",
        "-O2",
        "-DNDEBUG",
        "-static",
        "-ffp-contract=off",
        f"-march={features}",
        "-DHWY_COMPILE_ONLY_STATIC",
    ]
    headers = ["-Isrc", "-idirafter", "build/env/build/include"]
    output(tools / "aarch64-conda-linux-gnu-g++", *flags, *headers, *SOURCES, "-o", tmp_path / "arm")
    name, *actual = output(tools / "qemu-execve-aarch64", tmp_path / "arm")
    assert name == target
    for index, lines in enumerate(zip(actual, output(BIN / "kernel_outputs")[1:], strict=True)):
        ours, expected = (np.array(line.split(), float) for line in lines)
        assert np.abs(ours - expected).max() <= 1e-3 * np.abs(expected).max(), index
