import os
from pathlib import Path

import pytest
from image import Image


@pytest.fixture(scope="session", autouse=True)
def only_loopback():
    if "SMOLLM" not in os.environ:
        pytest.exit("these tests listen on fixed ports and on every address; run them with `make test-cluster`")


@pytest.fixture(scope="session")
def smollm():
    """Pulled by isolated.py, since the hub can't be reached from here."""
    return Path(os.environ["SMOLLM"])


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    image = Image(tmp_path_factory.mktemp("image"))
    yield image
    image.remove()
