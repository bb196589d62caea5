"""kill -9 at random moments, and a full disk: nothing acknowledged is lost, and nothing half-written is served."""

import itertools
import os
import random
import shutil
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import requests
from batching import Output, write_lines
from handmade import times, write
from mock_hub import MockHub
from serving import Client, eventually

from bench.processes import PORTENT, Server

FACTORS = range(2, 10)
RECORD = ".portent-pull.json"


class Ledger:
    """What each fact may be. One whose change had no answer may be the old value or the new, and None is absence."""

    def __init__(self):
        self.allowed = {}
        self.acknowledged = Counter()

    def __getitem__(self, fact):
        (value,) = self.allowed.get(fact, {None})
        return value

    def change(self, changes, attempt):
        """`attempt` gives something true if it succeeded and false if it was refused, and raises if it can't tell."""
        before = {fact: self[fact] for fact in changes}
        self.allowed.update({fact: {before[fact], value} for fact, value in changes.items()})
        outcome = attempt()
        self.allowed.update({fact: {value} for fact, value in (changes if outcome else before).items()})
        self.acknowledged[next(iter(changes))[0]] += bool(outcome)
        return outcome

    def settle(self, found):
        """Holds these facts, which are all that there are, to the ledger. They are certain from now on."""
        allowed = {fact: self.allowed.get(fact, {None}) for fact in {*self.allowed, *found}}
        assert {fact: (found.get(fact), may) for fact, may in allowed.items() if found.get(fact) not in may} == {}
        self.allowed = {fact: {value} for fact, value in found.items()}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name != RECORD}


def listed(api, path):
    """Every page of it, by the last part of each name."""
    entries, token = {}, ""
    while token is not None:
        page = api.get(f"{path}?pageSize=100&pageToken={token}").json()
        for entry in page[path.split("/")[-1]]:
            entries[entry.get("jobId") or entry["name"].split("/")[-1]] = entry
        token = page.get("nextPageToken")
    return entries


class World:
    """A server's folders and a hub, the changes that can be asked for, and the check of what came of them."""

    def __init__(self, folder, hub, weights, records, disk=None):
        self.hub, self.records, self.ledger = hub, records, Ledger()
        self.served, self.root = folder / "served", folder / "root"
        self.state, self.pulls = (disk.path if disk else folder) / "state", disk.path if disk else self.served
        self.within, self.view = (disk.within, disk.view) if disk else ([], lambda path: path)
        self.files = {factor: times(factor, weights) for factor in FACTORS}
        self.numbers, self.checked_jobs = itertools.count(), set()
        write(self.served / "double", times(2))
        write_lines(self.root / "in.jsonl", range(records))
        for factor, files in self.files.items():
            write(self.root / str(factor), files)
            hub.publish(f"org/times{factor}", files)

    def launch(self):
        command = [PORTENT, "serve", self.served, "--port=0", "--threads=1", "--allow-root", self.root]
        return Server([*self.within, *command, "--state", self.state], variables={"HF_ENDPOINT": self.hub.url})

    @contextmanager
    def serve(self):
        with self.launch().wait_for_portent() as server:
            self.client = Client(server)
            self.api = self.client.project("stored")
            yield server

    def versions(self, model):
        return [fact[2] for fact in list(self.ledger.allowed) if fact[:2] == ("version", model) and self.ledger[fact]]

    def create_model(self, model):
        return self.ledger.change({("model", model): True}, lambda: self.api.post("models", {"name": model}))

    def delete_model(self, model):
        return self.ledger.change({("model", model): None}, lambda: self.api.delete(f"models/{model}"))

    def create_version(self, model, factor, from_hub):
        name = f"v{next(self.numbers)}"
        body = {"name": name, "deploymentUri": f"hf://org/times{factor}" if from_hub else str(factor)}
        changes = {("version", model, name): factor}
        if not self.ledger["default", model]:
            changes["default", model] = name
        return name, self.ledger.change(changes, lambda: self.api.post(f"models/{model}/versions", body))

    def set_default(self, model, name):
        path = f"models/{model}/versions/{name}:setDefault"
        return self.ledger.change({("default", model): name}, lambda: self.api.post(path))

    def delete_version(self, model, name):
        changes = {("version", model, name): None}
        if self.ledger["default", model] == name:
            changes["default", model] = None
        return self.ledger.change(changes, lambda: self.api.delete(f"models/{model}/versions/{name}"))

    def submit_job(self):
        name = f"j{next(self.numbers)}"
        fields = {"modelName": "projects/default/models/double", "inputPaths": ["in.jsonl"], "outputPath": name}
        body = {"jobId": name, "predictionInput": fields}
        return name, self.ledger.change({("job", name): True}, lambda: self.client.project().post("jobs", body))

    def start_pull(self, factor):
        self.hub.publish("org/pulled", self.files[factor])
        return self.hub.start_pull("org/pulled", self.pulls, within=self.within)

    def await_job(self, name):
        eventually(lambda: "endTime" in self.client.project().get(f"jobs/{name}").json())

    def has_all_results(self, job):
        return Output(self.root / job).text() == "".join(f"{2 * i}.0\n" for i in range(self.records)).encode()

    def found_versions(self):
        eventually(lambda: all(operation["done"] for operation in listed(self.api, "operations").values()))
        found, response = {}, self.api.get("models")
        for model in listed(self.api, "models") if response.ok else []:
            found["model", model] = True
            for name, version in listed(self.api, f"models/{model}/versions").items():
                ready = version["state"] == "READY"
                found["version", model, name] = self.api.predict(f"{model}/versions/{name}") if ready else "FAILED"
                if version["isDefault"]:
                    found["default", model] = name
                    assert self.api.predict(model) == found["version", model, name]

        # There is a whole copy for each version that is ready, and nothing else.
        copies = list(self.view(self.state).glob("versions/*"))
        factors = sorted(value for fact, value in found.items() if fact[0] == "version" and value != "FAILED")
        assert [os.listdir(copy) for copy in copies] == [["model"]] * len(factors)
        assert sorted(self.factor_in(copy / "model") for copy in copies) == factors
        return found

    def factor_in(self, folder):
        held = contents(folder)
        return next((factor for factor, files in self.files.items() if files == held), f"damage in {folder}")

    def found_jobs(self):
        jobs = listed(self.client.project(), "jobs")
        for name in jobs.keys() - self.checked_jobs:
            self.await_job(name)
            job = self.client.project().get(f"jobs/{name}").json()
            assert (job["state"], job["predictionOutput"]["predictionCount"]) == ("SUCCEEDED", str(self.records)), job
            assert self.has_all_results(name)
            assert [file.name for file in (self.root / name).glob(".*")] == [".prediction.lock"]
        self.checked_jobs |= jobs.keys()
        assert [name for name in self.checked_jobs if jobs[name]["state"] == "FAILED"] == []
        return {("job", name): True for name in jobs}

    def found_pull(self):
        folder = self.view(self.pulls) / "pulled"
        return {("pull",): self.factor_in(folder)} if folder.exists() else {}

    def check(self):
        self.ledger.settle(self.found_versions() | self.found_jobs() | self.found_pull())


@pytest.fixture
def hub():
    with MockHub() as hub:
        yield hub


class Round:
    """Callers who keep changing things, until everything is killed under them."""

    def __init__(self, world, seed):
        self.world, self.seed = world, seed
        self.killing, self.over, self.pull = threading.Lock(), False, None

    def change_versions(self, seeded, model, from_hub):
        world = self.world
        if not world.ledger["model", model]:
            assert world.create_model(model)
        name, response = world.create_version(model, seeded.choice(FACTORS), from_hub)
        assert "response" in world.api.wait(response.json())
        assert world.set_default(model, name)
        assert world.api.predict(model) == world.ledger["version", model, name]
        for old in world.versions(model):
            assert old == name or world.delete_version(model, old)
        if seeded.random() < 0.3:
            assert world.delete_version(model, name)
            assert world.delete_model(model)

    def run_job(self, _):
        name, response = self.world.submit_job()
        assert response.ok, response.text
        self.world.await_job(name)

    def run_pull(self, seeded):
        def attempt():
            with self.killing:
                if self.over:
                    return False
                self.pull = self.world.start_pull(factor)
            complaint = self.pull.communicate()[1]
            if self.pull.returncode == -9:
                raise requests.ConnectionError
            assert self.pull.returncode == 0, complaint
            return True

        factor = seeded.choice([factor for factor in FACTORS if factor != self.world.ledger["pull",]])
        self.world.ledger.change({("pull",): factor}, attempt)

    def repeat(self, action, *arguments):
        seeded = random.Random(f"{self.seed} {action.__name__} {arguments}")
        try:
            while not self.over:
                action(seeded, *arguments)
        except requests.RequestException:
            assert self.over

    def play(self, server, seconds):
        actions = [(self.change_versions, "copied", False), (self.change_versions, "fetched", True)]
        with ThreadPoolExecutor(4) as pool:
            callers = [pool.submit(self.repeat, *action) for action in [*actions, (self.run_job,), (self.run_pull,)]]
            time.sleep(seconds)
            with self.killing:
                self.over = True
                for process in filter(None, [server.process, self.pull]):
                    process.kill()
        assert server.process.wait() == -9, server.log
        for caller in callers:
            caller.result()


def cut_off(world):
    """What a kill interrupted, by what it left on the disk. A copy is read, so the server has to recover by itself."""
    with tempfile.TemporaryDirectory() as copy:
        for file in world.state.glob("catalog.db*"):
            shutil.copy(file, copy)
        seen = {"a transaction": len(os.listdir(copy)) > 1, "a pull": (world.served / ".pulled.pull/scratch").exists()}
        with closing(sqlite3.connect(f"{copy}/catalog.db")) as database:
            seen["a version"] = database.execute("SELECT 1 FROM versions WHERE state = 'CREATING'").fetchone()
            seen["a job"] = database.execute("SELECT 1 FROM jobs WHERE state IN ('PREPARING', 'RUNNING')").fetchone()
    return [what for what, found in (seen | {"anything": any(seen.values())}).items() if found]


@pytest.mark.parametrize("kills", [4, pytest.param(100, marks=pytest.mark.slow)])
def test_kill_9_at_random_moments_loses_nothing_acknowledged_and_leaves_nothing_half_written(tmp_path, hub, kills):
    world, seeded, landed = World(tmp_path, hub, weights=250_000, records=50_000), random.Random(0), Counter()

    def check():
        world.check()
        if factor := world.ledger["pull",]:
            assert world.client.project().predict("pulled") == factor
        assert set(os.listdir(world.served)) <= {"double", "pulled", ".pulled.pull"}
        assert sum(file.is_file() for file in world.served.glob(".pulled.pull/**/weights")) <= 2

    for kill in range(kills):
        with world.serve() as server:
            check()
            Round(world, kill).play(server, seeded.uniform(0.02, 0.8))
        landed.update(cut_off(world))
        for job in {folder.name for folder in world.root.glob("j*")} - world.checked_jobs:
            assert not Output(world.root / job).text() or world.has_all_results(job)
        if kill % 4 == 0:  # Once more, as it recovers.
            with world.launch() as server:
                time.sleep(seeded.uniform(0, 0.2))
                server.process.kill()

    with world.serve() as server:
        check()
        assert server.stop() == 0, server.log
    assert world.start_pull(world.ledger["pull",] or 2).communicate()[0]
    assert sorted(os.listdir(world.served)) == ["double", "pulled"]
    print(f"\n{kills} kills cut off {dict(landed)}; acknowledged changes: {dict(world.ledger.acknowledged)}")
    if kills >= 100:
        assert all(landed[what] >= 10 for what in ("a version", "a pull", "a job"))


def test_versions_created_at_once_all_succeed(tmp_path, hub):
    """The child that tries one must not make another's files look as if they were still open."""
    world = World(tmp_path, hub, weights=250_000, records=1)
    with world.serve():
        for model in map("m{}".format, range(16)):
            world.create_model(model)
            world.create_version(model, 2, from_hub=model[-1] in "02468")
        world.check()


def test_a_pull_that_is_up_to_date_clears_what_a_killed_one_left(tmp_path, hub):
    hub.publish("org/m", times(2))
    hub.pull("org/m", tmp_path)
    write(tmp_path / ".m.pull/scratch/model", times(3))  # As a kill leaves it just after the folders were swapped.
    assert "up to date" in hub.pull("org/m", tmp_path).stderr
    assert os.listdir(tmp_path) == ["m"]


class Disk:
    """A small file system, which only commands that start with `within` see at `path`."""

    PAGE = 4096

    def __init__(self, path, holder):
        self.path, self.holder = path, holder
        self.within = ["nsenter", "--target", str(holder), "--user", "--mount", "--preserve-credentials"]

    def view(self, path):
        return Path(f"/proc/{self.holder}/root{path}")

    @contextmanager
    def full(self, but_for_pages=0):
        filler, room = self.view(self.path) / ".filler", os.statvfs(self.view(self.path))
        filler.write_bytes(bytes(room.f_bavail * room.f_frsize - but_for_pages * self.PAGE))
        yield
        filler.unlink()


@pytest.fixture
def disk(tmp_path):
    if subprocess.run(["unshare", "-rm", "true"]).returncode != 0:
        pytest.skip("a small disk needs a mount namespace")
    (tmp_path / "disk").mkdir()
    command = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m none "$0" && echo && exec cat']
    with subprocess.Popen([*command, tmp_path / "disk"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield Disk(tmp_path / "disk", holder.pid)


@pytest.fixture
def cramped(tmp_path, hub, disk):
    """A world with its state on the small disk, and two versions of a model."""
    world = World(tmp_path, hub, weights=8000, records=10, disk=disk)
    with world.serve():
        world.create_model("m")
        for factor in (2, 3):
            world.api.wait(world.create_version("m", factor, from_hub=False)[1].json())
    return world


def says_it_is_full(text):
    return "disk is full" in text or "No space left" in text


def test_on_a_full_disk_each_change_is_refused_and_the_server_starts_and_serves(cramped, disk):
    world = cramped
    with disk.full(), world.serve():
        refusals = [world.create_model("n"), world.set_default("m", "v1"), world.delete_version("m", "v1")]
        refusals += [world.create_version("m", 5, from_hub=False)[1], world.submit_job()[1]]
        refusals.append(world.client.post("/v2/repository/models/double/unload"))
        assert [(response.status_code >= 500, says_it_is_full(response.text)) for response in refusals] == [
            (True, True)
        ] * len(refusals)
        world.check()
        assert world.client.project().predict("double") == 2
    with world.serve():
        world.check()


def test_a_disk_that_fills_at_any_point_of_a_change_leaves_the_state_whole(cramped, disk):
    world, outcomes = cramped, Counter()
    with world.serve() as server:
        for pages in range(0, 14, 2):
            with disk.full(pages):
                other = "v1" if world.ledger["default", "m"] == "v0" else "v0"
                responses = [world.create_model(f"n{pages}"), world.set_default("m", other), world.submit_job()[1]]
                outcomes.update(response.ok for response in responses)
            world.check()
        assert server.stop() == 0, server.log
    with world.serve():
        world.check()
    assert outcomes[True] and outcomes[False]


@pytest.mark.parametrize("from_hub", [False, True])
def test_a_version_that_does_not_fit_fails_and_leaves_nothing(cramped, disk, from_hub):
    world, outcomes = cramped, Counter()
    with world.serve() as server:
        for pages in range(2, 32, 3):
            with disk.full(pages):
                name, response = world.create_version("m", 5, from_hub)
                done = world.api.wait(response.json()) if response else response.json()
            outcomes[response.ok, "error" not in done] += 1
            if "error" in done:
                assert says_it_is_full(done["error"]["message"])
                world.ledger.allowed["version", "m", name] = {"FAILED" if response else None}
            world.check()
        assert server.stop() == 0, server.log
    with world.serve():
        world.check()
    assert set(outcomes) == {(False, False), (True, False), (True, True)}


def test_an_operation_whose_end_could_not_be_stored_ends_once_there_is_room(cramped, disk, hub):
    world, hub.faults["model.onnx"] = cramped, ["stall"]
    with world.serve() as server:
        name, _ = world.create_version("m", 5, from_hub=True)
        eventually(hub.downloads)
        with disk.full():
            hub.release.set()
            eventually(lambda: "disk is full" in server.log)
        world.ledger.allowed["version", "m", name] = {"FAILED", 5}
        world.check()


def test_a_pull_that_does_not_fit_leaves_the_old_model_and_the_next_succeeds(tmp_path, hub, disk):
    world, outcomes = World(tmp_path, hub, weights=8000, records=1, disk=disk), []

    def pull(factor):
        def attempt():
            with world.start_pull(factor) as process:
                complaint = process.communicate()[1]
            assert process.returncode == 0 or (process.returncode, says_it_is_full(complaint)) == (1, True), complaint
            return process.returncode == 0

        outcomes.append(world.ledger.change({("pull",): factor}, attempt))
        world.ledger.settle(world.found_pull())
        return outcomes[-1]

    for pages in range(12):
        with disk.full(pages):
            pull(2)
        assert pull(2 + pages % 2) and pull(4)
        assert os.listdir(disk.view(disk.path)) == ["pulled"]
    assert outcomes.count(False) > 8


def test_a_key_that_could_not_be_stored_is_not_given_out_and_the_rest_stay_as_they_were(tmp_path, hub, disk):
    world = World(tmp_path, hub, weights=1, records=1, disk=disk)

    def keys(*arguments):
        command = [*disk.within, PORTENT, "keys", *arguments, "--state", world.state]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        if result.returncode != 0:
            assert (result.returncode, result.stdout, says_it_is_full(result.stderr)) == (1, "", True), result.stderr
        return result.stdout if result.returncode == 0 else None

    def status(key):
        return world.client.with_key(key and key.strip()).cloud("double", {"instances": [1]}).status_code

    with world.serve():
        with disk.full():
            assert keys("add", "--role=viewer") is None
            assert status(None) == 200
        statuses = {keys("add", "--role=viewer"): 200}
        for pages in range(6):
            spare = keys("add", "--role=viewer")
            with disk.full(pages):
                statuses[spare] = 200 if keys("revoke", spare.strip()) is None else 401
                added = keys("add", "--role=viewer")
                statuses[added] = 200 if added else 401
                assert {key: status(key) for key in statuses} == statuses
        assert Counter(statuses.values())[401] > 1
    assert keys("list").count("viewer") == len(statuses.keys() - {None})
