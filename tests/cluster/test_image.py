"""The files of the image, with nothing else of this machine in sight."""

import stat
import subprocess

import graphs
import pytest
from image import TOOLS
from serving import Client, Keys, certificate

from bench.processes import ROOT, portent


@pytest.fixture
def serve(image, tmp_path):
    """Starts the image's own command on a folder of models, with a key."""

    def serve(*models):
        key = Keys(tmp_path / "state").add("viewer")
        mounts = [(tmp_path / "state", "/state", False), *models]
        return image.start(mounts=mounts), key

    return serve


def test_the_dockerfile_passes_hadolint():
    subprocess.run([TOOLS / "hadolint", ROOT / "Dockerfile"], check=True)


def test_any_user_can_run_it_and_keep_state(image):
    assert image.user != "0"
    paths = list(image.root.rglob("*"))
    assert [path for path in paths if not path.stat().st_mode & stat.S_IROTH] == []
    entered = [image.root / "usr/bin/portent", *(path for path in paths if path.is_dir())]
    assert [path for path in entered if not path.stat().st_mode & stat.S_IXOTH] == []
    assert (image.root / "state").stat().st_mode & stat.S_IWOTH


def test_it_predicts_and_streams(serve, smollm, tmp_path):
    graphs.save(tmp_path / "models", "negate")
    (tmp_path / "models/smollm").mkdir()
    container, key = serve((tmp_path / "models", "/models", True), (smollm, "/models/smollm", True))
    with container:
        client = Client(container.wait_for_portent(), key)
        assert client.predict("negate", [1, 2]) == [-1, -2]
        assert "Paris" in client.session("smollm").answer("The capital of France is")
        assert container.stop() == 0


def test_libllama_finds_the_libraries_that_it_opens_late(serve, smollm, tmp_path):
    (tmp_path / "models").mkdir()
    weights = next(smollm.glob("*.gguf")).read_bytes()
    file = tmp_path / "models/other.gguf"
    file.write_bytes(weights.replace(b"llama.vocab_size", b"llama.unheard_of", 1))  # Our decoder declines this.
    container, key = serve((file.parent, "/models", True))
    with container:
        session = Client(container.wait_for_portent(), key).session("other")
        assert "Paris" in session.answer("A long prompt goes to BLAS. " * 5 + "The capital of France is", tokens=2)
        assert "libllama" in container.log
    file.unlink()


def test_it_refuses_to_serve_without_keys(image, tmp_path):
    with image.start(mounts=[(tmp_path, "/state", False)]) as container:
        assert container.process.wait(60) == 1
        assert "portent keys add" in container.log


def test_a_pull_has_certificates_to_check_the_hub_against(image, tmp_path):
    flags, _ = certificate(tmp_path)
    with portent(tmp_path, *flags) as hub:
        mounts = [(tmp_path, "/state", False)]
        with image.start(["pull", "a/b", "--into=/state"], mounts, {"HF_ENDPOINT": hub.url}) as container:
            assert container.process.wait(60) == 1
            assert "self-signed" in container.log
