import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BIN = ROOT / os.environ.get("PORTENT_BIN", "build/bin")
PORTENT = BIN / "portent"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "portent"


def pulled(repository, name):
    """The folder of a real model, fetched by `portent pull` once for all clones."""
    folder = CACHE / "test-models"
    subprocess.run([PORTENT, "pull", repository, "--as", name, "--into", folder], check=True, timeout=1200)
    return folder / name


@pytest.fixture(scope="session")
def minilm():
    return pulled("Xenova/all-MiniLM-L6-v2", "minilm")


@pytest.fixture(scope="session")
def smollm():
    return pulled("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm")
