"""A server that is given bad models, in each of the ways that they can arrive."""

from contextlib import contextmanager

import pytest
from batching import write_lines
from handmade import times, write
from serving import Client, eventually

from bench.processes import PORTENT, SANITIZED, Server

needs_a_cap = pytest.mark.skipif(SANITIZED, reason="a sanitizer cannot run under a cap on memory")


class Site:
    """A server whose sound model must answer after whatever the test does."""

    def __init__(self, folder):
        self.served, self.root = folder / "served", folder / "root"
        self.memory_cap = 3 * 2**30  # A trial load may reserve two of them.
        write(self.served / "sound", times(2))
        write_lines(self.root / "in.jsonl", [1])

    @contextmanager
    def serve(self, *flags, **variables):
        cap = [] if SANITIZED else ["prlimit", f"--data={self.memory_cap}", "--core=0"]
        command = [*cap, PORTENT, "serve", self.served, "--port=0", "--threads=1", "--allow-root", self.root, *flags]
        variables["PORTENT_KV_CACHE_MB"] = "16"
        with Server(command, variables=variables).wait_for_portent() as server:
            self.client = Client(server)
            self.api = self.client.project()
            try:
                yield self.client
            finally:
                assert server.process.poll() is None, server.log[-2000:]
            assert self.api.predict("sound") == 2
            assert server.stop() == 0, server.log[-2000:]

    def place(self, name, model):
        """Puts a model under the root. It is its files, or a function that fills its folder."""
        model(self.root / name) if callable(model) else write(self.root / name, model)
        return self.root / name

    def logged(self, words, times=1):
        server = self.client.server
        eventually(lambda: server.log.count(words) >= times or server.process.poll() is not None)

    def drop(self, folders):
        """Moves them into the served folder, and waits for a verdict on each."""
        for folder in folders:
            folder.rename(self.served / folder.name)
        for folder in folders:
            self.logged(f'model "{folder.name}" version')

    def run_job(self, folder, inputs="in.jsonl"):
        fields = {"uri": str(folder), "inputPaths": [inputs], "outputPath": f"out/{folder.name}"}
        response = self.api.post("jobs", {"jobId": folder.name, "predictionInput": fields})
        if not response.ok:
            assert response.status_code == 400, response.text
            return {"state": "FAILED", "errorMessage": response.text}
        return self.api.wait_for_job(folder.name)


@contextmanager
def arrived(site, way, models, *flags):
    """A server that has met each of the models."""
    folders = [site.place(name, model) for name, model in models.items()]
    if way == "at start":
        for folder in folders:
            folder.rename(site.served / folder.name)
    with site.serve(*flags) as client:
        if way == "dropped in":
            site.drop(folders)
        elif way == "deployed":
            for folder in folders:
                site.api.deploy(folder.name, "v", str(folder))
        yield client


WAYS = ["at start", "dropped in", "deployed"]


def predict(client, model, instance=1):
    return client.post(f"/v1/models/{model}:predict", {"instances": [instance]})


def complete(client, model, prompt="ba de ki", **options):
    return client.post("/v1/completions", {"model": model, "prompt": prompt, "temperature": 0} | options)


def said(client, model):
    response = complete(client, model)
    assert response.ok, response.text
    return response.json()["choices"][0]["text"]


def why_it_failed(site, model):
    (version,) = site.api.get(f"models/{model}/versions").json()["versions"]
    assert version["state"] == "FAILED", version
    return version["errorMessage"]
