"""A server whose stored state is changed, with a ledger of what it acknowledged to hold that state to."""

import itertools
import os
from collections import Counter
from contextlib import contextmanager

from batching import Output, write_lines
from handmade import times, write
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
            job = self.client.project().wait_for_job(name)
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
