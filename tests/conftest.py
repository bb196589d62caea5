import graphs
import pytest
from mock_hub import MockHub
from model_site import Site
from serving import serve

from bench.processes import pulled

pytest.register_assert_rewrite("crash_world", "field_cases", "wire_formats")


@pytest.fixture(scope="session")
def minilm():
    return pulled("Xenova/all-MiniLM-L6-v2", "minilm")


@pytest.fixture(scope="session")
def smollm():
    return pulled("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm")


@pytest.fixture(scope="session")
def zoo_folder(tmp_path_factory):
    return graphs.save_all(tmp_path_factory.mktemp("zoo"))


@pytest.fixture(scope="session")
def zoo(zoo_folder):
    """A server with every model of graphs.py."""
    with serve(zoo_folder) as client:
        yield client


@pytest.fixture(scope="session")
def chat_folder(tmp_path_factory, smollm):
    folder = tmp_path_factory.mktemp("chat")
    (folder / "smollm").symlink_to(smollm)
    return folder


@pytest.fixture(scope="session")
def client(chat_folder):
    """A server with the real chat model."""
    with serve(chat_folder) as client:
        yield client


@pytest.fixture
def start(client):
    return lambda **body: client.session("smollm", **body)


@pytest.fixture
def hub():
    with MockHub() as hub:
        yield hub


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)
