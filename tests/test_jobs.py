"""Cloud ML's batch jobs."""

import json
import os
import signal
import sqlite3
import subprocess
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path

import graphs
import jsonschema
import pytest
from batching import SLOW, Job, Output, slow_records, write_lines
from serving import Client, children, eventually, serve

from bench.processes import BIN, CPUS, PORTENT, Server


@pytest.fixture
def root(tmp_path):
    graphs.save_times(tmp_path / "models/times/1", 2)
    for name in (SLOW, "strings"):
        graphs.save(tmp_path / "models", name)
    write_lines(tmp_path / "root/in.jsonl", [1, "a", 3])
    write_lines(tmp_path / "root/endless.jsonl", [1, 2, graphs.FOREVER])
    return tmp_path / "root"


@pytest.fixture
def site(root):
    return root.parent / "models", "--state", root / "state", "--allow-root", root


@pytest.fixture
def api(site):
    with serve(*site) as client:
        yield client.project()


def submit(api, name, model="times", inputs="in.jsonl", **fields):
    fields = {"modelName": f"projects/default/models/{model}", "inputPaths": [inputs], "outputPath": name} | fields
    return api.post("jobs", {"jobId": name, "predictionInput": fields})


def reach(api, name, state):
    eventually(lambda: (job := api.get(f"jobs/{name}").json())["state"] == state or "endTime" in job)
    job = api.get(f"jobs/{name}").json()
    assert job["state"] == state, job
    return job


def counts(job):
    return job["predictionOutput"]["predictionCount"], job["predictionOutput"]["errorCount"]


def block(api):
    """Starts a job that never ends."""
    assert submit(api, "endless", SLOW, "endless.jsonl", batchSize="1").ok
    eventually(lambda: counts(api.get("jobs/endless").json()) == ("2", "0"))


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_a_job_writes_what_the_command_does_and_is_described(api, root, version):
    api = api.client.project(api=version)
    created = submit(api, "one", inputs=f"file://{root}/i?.jsonl", dataFormat="TEXT", region="eu", batchSize=64).json()
    assert (created["state"], created["predictionInput"]["region"]) == ("QUEUED", "eu")
    job = reach(api, "one", "SUCCEEDED")
    assert (counts(job), job["predictionOutput"]["versionName"]) == (
        ("2", "1"),
        "projects/default/models/times/versions/1",
    )
    assert job["createTime"] <= job["startTime"] <= job["endTime"]
    jsonschema.validate(job, api.client.get("/openapi.json").json() | {"$ref": "#/components/schemas/Job"})
    command = Job(root.parent / "models/times", root / "in.jsonl").run(status=3)
    assert (Output(root / "one").text(), command.results[::2]) == (command.text(), [2, 6])
    assert submit(api, "one").json()["error"]["status"] == "ALREADY_EXISTS"
    assert (api.post("jobs/one:cancel").json(), api.get("jobs/one").json()) == ({}, job)
    assert api.client.project("other").get("jobs/one").status_code == 404


def test_text_goes_verbatim_to_a_model_of_one_string_and_json_does_not(api, root):
    (root / "data").write_text('["a"]\n"b"\n')
    for data_format in ("TEXT", "JSON"):
        submit(api, data_format, "strings", "data", dataFormat=data_format)
        reach(api, data_format, "SUCCEEDED")
    assert (Output(root / "TEXT").results, Output(root / "JSON").results[1]) == (['["a"]', '"b"'], "b")


def test_a_language_model_takes_its_options_in_the_order_written(root, chat_folder):
    (root / "prompts.txt").write_text("Is water wet?\n")
    schema = {"type": "object", "properties": dict.fromkeys("za", {"type": "boolean"}), "required": ["z", "a"]}  # noqa: RUF024
    with serve(chat_folder, "--allow-root", root) as client:
        submit(client.project(), "ask", "smollm", "prompts.txt", inputOptions={"json_schema": schema})
        reach(client.project(), "ask", "SUCCEEDED")
    assert list(json.loads(Output(root / "ask").results[0]["text"])) == ["z", "a"]


def test_jobs_are_listed_newest_first_by_page_and_filter(api):
    for name in ("b1", "a1", "a2"):
        submit(api, name, inputs="absent" if name == "a2" else "in.jsonl")
    assert "must match at least one file" in reach(api, "a2", "FAILED")["errorMessage"]

    def names(query):
        return [job["jobId"] for job in api.get(f"jobs?{query}").json()["jobs"]]

    token = api.get("jobs?pageSize=2").json()["nextPageToken"]
    assert (names("pageSize=2"), names(f"pageToken={token}")) == (["a2", "a1"], ["b1"])
    assert (names("filter=jobId:a*"), names("filter=jobId:a*+AND+state:SUCCEEDED")) == (["a2", "a1"], ["a1"])
    assert api.get("jobs?filter=jobId:a*+OR+state:FAILED").status_code == 400


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"modelName": "projects/default/models/absent"}, 404, "absent"),
        ({"modelName": "projects/other/models/times"}, 400, "projects/default/models/M"),
        ({"modelName": None, "versionName": "projects/default/models/times/versions/9"}, 404, '"9"'),
        ({"modelName": None, "versionName": "projects/default/models/times"}, 400, "versions/V"),
        ({"uri": "x"}, 400, "just one of"),
        ({"inputPaths": []}, 400, "must have inputPaths"),
        ({"inputPaths": "in.jsonl"}, 400, "a list of strings"),
        ({"inputPaths": ["gs://bucket/in"]}, 400, "not a path on the server"),
        ({"outputPath": "a\0b"}, 400, "not a path on the server"),
        ({"dataFormat": "AVRO"}, 400, "TF_RECORD_GZIP"),
        ({"outputDataFormat": "CSV"}, 400, "only as JSON"),
        ({"batchSize": "-1"}, 400, "a whole number"),
        ({"accelerator": {}}, 400, "is not supported"),
    ],
)
def test_a_request_that_is_wrong_makes_no_job(api, fields, status, words):
    response = submit(api, "wrong", **fields)
    assert (response.status_code, words in response.json()["error"]["message"]) == (status, True), response.text
    assert api.get("jobs").json() == {"jobs": []}


def test_nothing_outside_the_roots_is_read_written_or_revealed(api, root):
    decoy = write_lines(root.parent / "outside/decoy.jsonl", [7])
    (root / "link").symlink_to(decoy.parent)
    (root / "some").mkdir()
    (root / "some/link.jsonl").symlink_to(decoy)
    for path in (str(decoy), "../outside/*", "link/decoy.jsonl", "absent/../link/x", "state/catalog.db"):
        for fields in ({"inputs": path}, {"outputPath": path}, {"modelName": None, "uri": path}):
            assert "not under an allowed root" in submit(api, "no", **fields).json()["error"]["message"], fields
    patterns = [
        "some",
        "l*/*",
        ".?/outside/decoy*",
        ".?/outside/absent*",
        "st*/*",
        "{link,x}/**",
        ".?/out*/.?/root/in.jsonl",
    ]
    for number, pattern in enumerate(patterns):
        submit(api, f"j{number}", inputs=pattern)
        message = reach(api, f"j{number}", "FAILED")["errorMessage"]
        assert message == f'"{pattern}" must match at least one file, and only what can be read under an allowed root'

    assert submit(api, "no", outputPath="../outside/made/../../root/out").status_code == 400
    names = [".prediction.results-00000-of-00001.partial", "prediction.job", "prediction.progress-00000-of-00001"]
    for number, (name, make) in enumerate(product(names, [os.mkfifo, partial(os.symlink, decoy)])):
        (root / f"trap{number}").mkdir()
        make(root / f"trap{number}" / name)
        submit(api, f"trap{number}")
        assert "has format" not in reach(api, f"trap{number}", "FAILED")["errorMessage"]
    assert (list(decoy.parent.iterdir()), decoy.read_text()) == ([decoy], "7\n")


def test_without_a_root_there_are_no_jobs(zoo):
    assert "--allow-root" in submit(zoo.project(), "none", "negate").json()["error"]["message"]


def test_a_job_can_name_a_models_folder(api, root):
    graphs.save_times(root / "own", 5)
    submit(api, "own_model", modelName=None, uri="own")
    reach(api, "own_model", "SUCCEEDED")
    assert Output(root / "own_model").results[::2] == [5, 15]


def test_cancelling_stops_a_job_that_runs_or_waits_and_the_next_goes_ahead(api, root):
    block(api)
    (child,) = children(api.client.server)
    policies = [os.sched_getscheduler(int(task)) for task in os.listdir(f"/proc/{child}/task")]
    busy = len(CPUS) + (BIN.parent.name == "tsan")  # One wakes on each core, and TSan has a thread of its own.
    assert len(policies) - policies.count(os.SCHED_IDLE) == busy < len(policies)
    assert not any("socket" in os.readlink(link) for link in Path(f"/proc/{child}/fd").iterdir() if link.name != "0")
    for name in ("skipped", "next"):
        submit(api, name)
    assert (api.get("jobs/endless").json()["state"], api.predict("times")) == ("RUNNING", 2)
    for name in ("skipped", "endless"):
        assert api.post(f"jobs/{name}:cancel").json() == {}
        assert "cancelled" in reach(api, name, "CANCELLED")["errorMessage"]
    reach(api, "next", "SUCCEEDED")
    assert (Output(root / "endless").text(), (root / "skipped").exists()) == (b"", False)


def test_a_job_keeps_the_version_that_it_was_created_on(api, root):
    for factor in (5, 7):
        graphs.save_times(root / f"{factor}", factor)
        api.deploy("deployed", f"v{factor}", f"{factor}")
    block(api)
    submit(api, "pinned", "deployed")
    submit(api, "overwritten")
    api.post("models/deployed/versions/v7:setDefault")
    assert 'job "pinned" needs' in api.delete("models/deployed/versions/v5").json()["error"]["message"]
    graphs.save_times(root.parent / "models/times/1", 3)
    eventually(lambda: api.predict("times") == 3)
    api.post("jobs/endless:cancel")
    assert "have changed since the job was created" in reach(api, "overwritten", "FAILED")["errorMessage"]
    assert Output(root / "pinned").results[::2] == [5, 15]
    assert api.delete("models/deployed/versions/v5").ok


def test_a_job_is_refused_another_jobs_folder(api, root):
    submit(api, "first")
    submit(api, "second", "strings", outputPath="first")
    assert "another job" in reach(api, "second", "FAILED")["errorMessage"]
    assert Output(root / "first").results[::2] == [2, 6]


def test_a_job_outlasts_a_stop_a_crash_of_the_server_and_one_of_its_own(site, root):
    records, output = slow_records(1600), Output(root / "long")
    write_lines(root / "slow/a.jsonl", records)

    def advance():
        before = output.saved
        eventually(lambda: output.saved > before or before == len(records))

    with serve(*site, "--threads=1") as client:
        submit(client.project(), "long", SLOW, "slow", batchSize=3)
        advance()
    write_lines(root / "slow/later.jsonl", [1])
    with Server([PORTENT, "serve", *site, "--port=0", "--threads=1"]).wait_for_portent() as server:
        advance()
        (child,) = children(server)
        server.process.kill()
    with serve(*site, "--threads=1") as client:
        advance()
        assert child not in children(client.server)
        os.kill(children(client.server)[0], signal.SIGKILL)
        while output.saved < len(records):  # At idle priority, all of it may take longer than one wait allows.
            advance()
        assert counts(reach(client.project(), "long", "SUCCEEDED")) == ("1600", "0")
        assert client.server.log.count("resuming after") == 2
    assert output.results == records


def test_a_job_waits_for_room_on_a_full_disk(site, root):
    if subprocess.run(["unshare", "-rm", "true"]).returncode != 0:
        pytest.skip("a small disk needs a mount namespace")
    write_lines(root / "many.jsonl", range(100_000))
    (root / "disk").mkdir()
    script = 'mount -t tmpfs -o size=2m none "$0" && head -c 1700000 /dev/zero > "$0/filler" && exec "$@"'
    command = ["unshare", "-rm", "sh", "-c", script, root / "disk", PORTENT, "serve", *site, "--port=0"]
    with Server(command).wait_for_portent() as server:
        api, disk = Client(server).project(), Path(f"/proc/{server.process.pid}/root{root}/disk")
        submit(api, "large", inputs="many.jsonl", outputPath="disk/out")
        eventually(lambda: "No space left" in api.get("jobs/large").json().get("errorMessage", ""))
        submit(api, "small")
        reach(api, "small", "SUCCEEDED")
        (disk / "filler").unlink()
        assert "errorMessage" not in reach(api, "large", "SUCCEEDED")
        assert Output(disk / "out").results == list(range(0, 200_000, 2))


# catalog.db as format 1 made it.
FIRST_CATALOG = """
CREATE TABLE models (project TEXT, model TEXT, folder TEXT, details TEXT, default_version TEXT, unloaded TEXT,
  PRIMARY KEY (project, model, folder)) STRICT;
CREATE TABLE versions (project TEXT, model TEXT, version TEXT, operation TEXT, state TEXT, error TEXT, uri TEXT,
  created TEXT, details TEXT, PRIMARY KEY (project, model, version)) STRICT;
CREATE TABLE operations (project TEXT, id TEXT, model TEXT, version TEXT, type TEXT, created TEXT, ended TEXT,
  cancel_requested TEXT, cancelled TEXT, error TEXT, PRIMARY KEY (project, id)) STRICT;
INSERT INTO models VALUES ('default', 'old', '', '{"description":"kept"}', 'v', '0');
INSERT INTO versions VALUES ('default', 'old', 'v', 'op', 'READY', '', 'x', '2027-01-01T00:00:00Z', '{}');
INSERT INTO operations VALUES ('default', 'op', 'old', 'v', 'CREATE_VERSION', '2027-01-01T00:00:00Z',
  '2027-01-01T00:00:01Z', '0', '0', '');
PRAGMA user_version = 1;"""


def test_a_catalog_from_before_jobs_opens_whole_and_takes_them(site, root):
    graphs.save_times(root / "state/versions/op/model", 9)
    with closing(sqlite3.connect(root / "state/catalog.db")) as database:
        database.executescript(FIRST_CATALOG)
    with serve(*site) as client:
        api = client.project()
        assert (api.predict("old"), api.get("models/old").json()["description"]) == (9, "kept")
        assert api.get("operations/op").json()["done"]
        submit(api, "new", "old")
        reach(api, "new", "SUCCEEDED")
    assert Output(root / "new").results[::2] == [9, 27]
