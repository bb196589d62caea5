"""What the server gives the console. tests/console has the console itself, in a browser."""

import shutil

import requests
from serving import Client, Keys, serve

from bench.processes import ROOT


def test_the_files_are_served_as_they_are_written(zoo):
    folder = ROOT / "src/server/console"
    assert requests.get(zoo.server.url, headers={"Accept": "text/html"}).content == (folder / "index.html").read_bytes()
    for file in folder.iterdir():
        response = zoo.get(f"/console/{file.name}")
        assert response.content == file.read_bytes()
        assert "default-src 'self'" in response.headers["Content-Security-Policy"]
    assert zoo.get("/").json() == {"status": "alive"}
    assert zoo.get("/console/absent.js").status_code == 404


def test_the_catalog_has_both_kinds_and_says_what_failed(tmp_path, smollm):
    for version in "12":
        (tmp_path / "iris" / version).mkdir(parents=True)
    shutil.copy(ROOT / "examples/iris.onnx", tmp_path / "iris/1")
    (tmp_path / "iris/2/model.onnx").write_text("no model")
    (tmp_path / "smollm").symlink_to(smollm)
    with serve(tmp_path) as client:
        iris, chat = client.get("/v1/catalog").json()["models"]
        assert (iris["kind"], iris["defaultVersion"], chat["kind"]) == ("tensor", "1", "language")
        assert [(one["state"], "error" in one) for one in iris["versions"]] == [("READY", False), ("FAILED", True)]
        assert client.get("/v1/models/smollm/signature").json()["context_tokens"] == 8192
        assert client.get("/v1/models/iris/versions/2/signature").status_code == 503


def test_the_project_in_the_query_is_held_to_the_key(tmp_path):
    keys = Keys(tmp_path / "state")
    key = keys.add("viewer", "other")
    with serve(ROOT / "examples/iris.onnx", "--state", keys.state) as anyone:
        client = Client(anyone.server, key)
        assert client.get("/v1/catalog?project=other").json() == {"project": "other", "models": []}
        assert client.get("/v1/models/iris/signature?project=other").status_code == 404
        for path in ("/v1/catalog", "/v1/models/iris/signature"):
            assert [client.get(path + query).status_code for query in ("", "?project=default")] == [403, 403]
