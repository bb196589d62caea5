"""Models, versions and operations through the API, and what of them survives a crash."""

import shutil
import sqlite3

import graphs
import pytest
from serving import Client, eventually, run, serve

from bench.processes import portent


@pytest.fixture
def site(tmp_path):
    """The arguments of a server with an empty folder, and a root whose folders 2, 3 and 5 multiply by as much."""
    (tmp_path / "served").mkdir()
    for factor in (2, 3, 5):
        graphs.save_times(tmp_path / f"root/{factor}", factor)
    return tmp_path / "served", "--allow-root", tmp_path / "root", "--state", tmp_path / "state"


@pytest.fixture
def api(site):
    with serve(*site) as client:
        yield client.project()


def refusal(response):
    error = response.json()["error"]
    assert error["code"] == response.status_code
    return error["status"], error["message"]


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_only_the_first_version_becomes_the_default_by_itself(site, version):
    with serve(*site) as client:
        api = client.project("other", version)
        model = api.post("models", {"name": "m", "description": "doubles", "labels": {"team": "a"}}).json()
        assert (model["name"], model["labels"]) == ("projects/other/models/m", {"team": "a"})
        assert refusal(api.post("models/m:predict", {"instances": [1]}))[0] == "FAILED_PRECONDITION"

        first, second = api.deploy("m", "a", "2"), api.deploy("m", "b", "3")
        assert first["response"]["@type"] == f"type.googleapis.com/google.cloud.ml.{version}.Version"
        assert [done["response"]["isDefault"] for done in (first, second)] == [True, False]
        assert (api.predict("m"), api.predict("m/versions/b")) == (2, 3)

        assert api.post("models/m/versions/b:setDefault").json()["isDefault"]
        assert api.predict("m") == 3
        assert api.get("models/m").json()["defaultVersion"]["name"] == "projects/other/models/m/versions/b"
        eventually(lambda: 'model "m" version "a" unloaded' in client.server.log)
        assert api.predict("m/versions/a") == 2


def test_a_version_is_a_copy_and_deleting_it_removes_that(api, tmp_path):
    api.deploy("m", "a", (tmp_path / "root/2").as_uri())
    api.deploy("m", "b", str(tmp_path / "root/3"))
    shutil.rmtree(tmp_path / "root/2")
    assert api.predict("m") == 2
    assert "delete those first" in refusal(api.delete("models/m"))[1]
    assert "is the default" in refusal(api.delete("models/m/versions/a"))[1]
    for path in ("models/m/versions/b", "models/m/versions/a", "models/m"):
        assert api.delete(path).json()["done"]
        assert refusal(api.get(path))[0] == "NOT_FOUND"
    assert list((tmp_path / "state/versions").iterdir()) == []


def test_a_broken_version_fails_with_its_cause_and_never_serves(api, tmp_path):
    (tmp_path / "root/5/model.onnx").write_text("not a model")
    assert "no ONNX file" in api.deploy("m", "bad", "5")["error"]["message"]
    version = api.get("models/m/versions/bad").json()
    assert (version["state"], version["isDefault"]) == ("FAILED", False)
    assert "no ONNX file" in version["errorMessage"]
    assert refusal(api.post("models/m/versions/bad:setDefault"))[0] == "FAILED_PRECONDITION"
    assert api.deploy("m", "good", "2")["response"]["isDefault"]
    assert len(list((tmp_path / "state/versions").iterdir())) == 1


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"name": "1st", "deploymentUri": "2"}, "must be a letter"),
        ({"name": "../up", "deploymentUri": "2"}, "must be a letter"),
        ({"name": "v"}, "deploymentUri"),
        ({"name": "v", "deploymentUri": "gs://bucket/model"}, "hf://ORG/REPO"),
        ({"name": "v", "deploymentUri": "hf://../decoy"}, "not a repository"),
        ({"name": "v", "deploymentUri": "../decoy"}, "--allow-root"),
        ({"name": "v", "deploymentUri": "link"}, "--allow-root"),
        ({"name": "v", "deploymentUri": "."}, "no .onnx or .gguf"),
        ({"name": "v", "deploymentUri": "2", "container": {}}, "not supported"),
        ({"name": "v", "deploymentUri": 2}, "must be a string"),
        ("{", "malformed"),
    ],
)
def test_a_bad_version_is_refused_at_once(api, tmp_path, body, words):
    (tmp_path / "root/link").symlink_to(graphs.save_times(tmp_path / "decoy", 7).parent)
    api.post("models", {"name": "m"})
    status, message = refusal(api.post("models/m/versions", body))
    assert (status, words in message) == ("INVALID_ARGUMENT", True), message
    assert api.get("models/m/versions").json() == {"versions": []}


def test_a_link_inside_a_source_cannot_bring_in_a_file_from_outside(api, tmp_path):
    (tmp_path / "root/2/notes.txt").symlink_to(graphs.save_times(tmp_path / "decoy", 7))
    assert "not under an allowed root" in api.deploy("m", "v", "2")["error"]["message"]


def test_a_project_cannot_deploy_the_models_of_another(site, tmp_path):
    graphs.save_times(tmp_path / "served/own", 7)
    (tmp_path / "state/versions").mkdir(parents=True)
    with serve(*site, "--allow-root", tmp_path / "state/versions") as client:
        client.project().deploy("m", "v", str(tmp_path / "served/own"))
        other = client.project("other")
        other.post("models", {"name": "m"})
        for source in (tmp_path / "served/own", next((tmp_path / "state/versions").glob("*/model"))):
            assert other.post("models/m/versions", {"name": "v", "deploymentUri": str(source)}).status_code == 400


def test_names_are_unique(api):
    api.deploy("m", "v", "2")
    assert refusal(api.post("models", {"name": "m"}))[0] == "ALREADY_EXISTS"
    assert refusal(api.post("models/m/versions", {"name": "v", "deployment_uri": "3"}))[0] == "ALREADY_EXISTS"


def test_pages_hold_every_entry_once_even_as_others_are_deleted(api):
    names = [f"m{i:02}" for i in range(23)]
    for name in names:
        api.post("models", {"name": name})
    assert len(api.get("models").json()["models"]) == 20
    listed, token = [], ""
    while token is not None:
        page = api.get(f"models?pageSize=5&pageToken={token}").json()
        listed += [model["name"].split("/")[-1] for model in page["models"]]
        api.delete(f"models/{listed[-1]}")
        token = page.get("nextPageToken")
    assert listed == names
    first = api.get("operations?pageSize=3").json()
    rest = api.get(f"operations?pageToken={first['nextPageToken']}").json()
    deleted = [operation["metadata"]["modelName"][-3:] for operation in first["operations"] + rest["operations"]]
    assert deleted == ["m04", "m09", "m14", "m19", "m22"]
    for query in ("pageToken=xyz", "pageSize=-1", "filter=name:m"):
        assert refusal(api.get(f"models?{query}"))[0] == "INVALID_ARGUMENT"


def test_the_folders_models_can_be_read_and_steered_but_not_deleted(site, tmp_path):
    for version in (2, 10):
        graphs.save_times(tmp_path / f"served/m/{version}", version)
    with serve(*site) as client:
        api = client.project()
        page = api.get("models/m/versions?pageSize=1").json()
        assert api.get(f"models/m/versions?pageToken={page['nextPageToken']}").json()["versions"][0]["isDefault"]
        assert "remove it from there" in refusal(api.delete("models/m/versions/2"))[1]
        assert api.post("models/m/versions/2:setDefault").ok
    with serve(*site) as client:
        assert client.project().predict("m") == 2
    # The choice belongs to that folder, and not to any model of the same name.
    with serve(shutil.copytree(tmp_path / "served", tmp_path / "twin"), *site[1:]) as client:
        assert client.project().predict("m") == 10


def test_what_was_acknowledged_survives_kill_9(site):
    with portent(*site) as server:
        api = Client(server).project("other")
        for version, source in (("a", "2"), ("b", "3"), ("c", "5")):
            api.deploy("m", version, source)
        api.post("models/m/versions/b:setDefault")
        api.delete("models/m/versions/c")
        before = api.get("operations").json()["operations"]
        unfinished = api.post("models/m/versions", {"name": "d", "deploymentUri": "5"}).json()
        server.process.kill()
    with serve(*site) as client:
        api = client.project("other")
        assert api.wait(unfinished)["response"]["state"] == "READY"
        assert [api.predict(name) for name in ("m", "m/versions/a", "m/versions/d")] == [3, 2, 5]
        assert api.get("models/m/versions/c").status_code == 404
        assert api.get("operations").json()["operations"][3] == before[3]


@pytest.fixture
def hub(hub, monkeypatch, tmp_path):
    hub.publish("org/times", {"model.onnx": graphs.save_times(tmp_path / "published", 7).read_bytes()})
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    return hub


def test_a_download_can_be_cancelled_and_one_cut_off_by_stopping_resumes(hub, site):
    hub.faults["model.onnx"] = ["stall", "stall"]
    with serve(*site) as client:
        api = client.project()
        assert "HTTP 40" in api.deploy("m", "missing", "hf://org/missing")["error"]["message"]
        cancelled = api.post("models/m/versions", {"name": "a", "deploymentUri": "hf://org/times"}).json()
        eventually(lambda: len(hub.downloads()) == 1)
        assert "being created" in refusal(api.delete("models/m/versions/a"))[1]
        assert client.post(f"/v1/{cancelled['name']}:cancel").json() == {}
        assert api.wait(cancelled)["error"]["code"] == 1
        unfinished = api.post("models/m/versions", {"name": "b", "deploymentUri": "hf://org/times"}).json()
        eventually(lambda: len(hub.downloads()) == 2)
    with serve(*site) as client:
        client.project().wait(unfinished)
        assert client.project().predict("m") == 7


def test_a_second_server_on_the_same_state_serves_its_folder_and_changes_nothing(api, site, zoo_folder):
    api.deploy("m", "v", "2")
    with serve(zoo_folder / "negate.onnx", *site[1:]) as second:
        assert second.predict("negate", [1]) == [-1]
        assert "its own --state" in refusal(second.project().post("models", {"name": "n"}))[1]
    assert api.predict("m") == 2


@pytest.mark.parametrize("name", ["catalog.db", "keys.db"])
def test_state_from_a_later_release_or_damaged_is_refused_untouched(site, tmp_path, name):
    file = tmp_path / "state" / name
    file.parent.mkdir()
    sqlite3.connect(file).execute("PRAGMA user_version = 99").connection.close()
    for content, words in [(file.read_bytes(), "schema version 99"), (b"garbage" * 999, "not a database")]:
        file.write_bytes(content)
        assert words in run("serve", *site, "--port=0", status=1)
        assert file.read_bytes() == content
