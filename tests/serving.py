"""A running Portent, and the requests that tests make of it."""

import json
import socket
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import requests
from prometheus_client.parser import text_string_to_metric_families

from bench.processes import PORTENT, ROOT, portent


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def run(*arguments, input=b"", flags=(), status=0):
    """What the program prints: its results, or its complaint if `status` is that of a failure."""
    result = subprocess.run([PORTENT, *arguments, *flags], input=input, capture_output=True, timeout=300)
    assert result.returncode == status, result.stderr
    return (result.stderr if status else result.stdout).decode()


def refusal(*arguments, **options):
    return run(*arguments, **options, status=1)


def children(server):
    """The ids of the processes that it has started."""
    tasks = Path(f"/proc/{server.process.pid}/task")
    return [int(pid) for file in tasks.glob("*/children") for pid in file.read_text().split()]


def total(metrics, name, **labels):
    """The sum of the samples of a series that have these labels. A series that has not appeared yet has none."""
    return sum(value for have, value in metrics.get(f"portent_{name}", []) if labels.items() <= have.items())


def events(response):
    """The (name, data) of each server-sent event, as it arrives."""
    assert response.status_code == 200, response.text
    assert response.headers["Content-Type"].startswith("text/event-stream")
    name = None
    for line in response.iter_lines(chunk_size=None):
        field, _, value = line.decode().partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            yield name, json.loads(value)


class Keys:
    """`portent keys` on one state folder."""

    def __init__(self, state):
        self.state = state

    @staticmethod
    def header(key):
        return {"Authorization": f"Bearer {key}"} if key else {}

    def run(self, *arguments, status=0):
        return run("keys", *arguments, "--state", self.state, status=status)

    def add(self, role, project=None):
        (key,) = self.run("add", "--role", role, *(["--project", project] if project else [])).splitlines()
        return key

    def one_of_each(self):
        keys = {"viewer": self.add("viewer"), "editor": self.add("editor"), "foreign": self.add("editor", "other")}
        keys |= {"none": None, "wrong": keys["editor"][:-1] + "x", "revoked": self.add("editor", "*")}
        self.run("revoke", keys["revoked"])
        return keys


# Those of Keys.one_of_each that each kind of route turns away.
STRANGERS = {"none": 401, "wrong": 401, "revoked": 401}
REFUSALS = {
    "anyone": {},
    "any key": STRANGERS,
    "viewer": STRANGERS | {"foreign": 403},
    "editor": STRANGERS | {"foreign": 403, "viewer": 403},
}


def certificate(folder):
    """The flags for a new self-signed certificate, and its file."""
    chain, key = folder / "chain.pem", folder / "key.pem"
    command = [ROOT / "build/env/build/bin/openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc"]
    command += ["-subj", "/CN=test", "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
    subprocess.run([*command, "-out", chain, "-keyout", key], capture_output=True, check=True)
    return ["--tls-cert", chain, "--tls-key", key], str(chain)


class Session:
    def __init__(self, client, identifier):
        self.client = client
        self.path = f"/v1/sessions/{identifier}"

    def post(self, verb, stream=False, **options):
        return self.client.post(f"{self.path}:{verb}", options, stream=stream)

    def add(self, text="", **options):
        response = self.post("addContext", text=text, **options)
        assert response.status_code == 200, response.text
        return response.json()["tokens_processed"]

    def clone(self):
        return Session(self.client, self.post("clone").json()["session"])

    def stream(self, text="", **options):
        return self.post("execute", stream=True, text=text, **options)

    def execute(self, text="", **options):
        """The whole answer and its summary."""
        *chunks, (last, summary) = events(self.stream(text, **options))
        assert last == "complete", summary
        assert all(name == "response" for name, _ in chunks)
        return "".join(chunk["text"] for _, chunk in chunks), summary

    def answer(self, text="", tokens=12, **options):
        return self.execute(text, max_output_tokens=tokens, **options)[0]


class Project:
    """Cloud ML's routes under one project."""

    def __init__(self, client, name, api):
        self.client, self.api, self.prefix = client, api, f"/{api}/projects/{name}/"

    def get(self, path):
        return self.client.get(self.prefix + path)

    def post(self, path, body=None):
        return self.client.post(self.prefix + path, body)

    def delete(self, path):
        return self.client.delete(self.prefix + path)

    def wait(self, operation):
        path = f"/{self.api}/{operation['name']}"
        eventually(lambda: self.client.get(path).json()["done"])
        return self.client.get(path).json()

    def wait_for_job(self, name):
        """The job, once it has ended in any way."""
        eventually(lambda: "endTime" in self.get(f"jobs/{name}").json())
        return self.get(f"jobs/{name}").json()

    def deploy(self, model, version, uri):
        """Creates a version, and its model if need be. Returns the finished operation."""
        self.post("models", {"name": model})
        response = self.post(f"models/{model}/versions", {"name": version, "deploymentUri": uri})
        assert response.ok, response.text
        return self.wait(response.json())

    def predict(self, model):
        """What the model makes of a 1."""
        response = self.post(f"models/{model}:predict", {"instances": [1]})
        assert response.ok, response.text
        return response.json()["predictions"][0]


class Client:
    def __init__(self, server, key=None):
        self.server, self.url, self.key = server, server.url, key

    def with_key(self, key):
        return Client(self.server, key)

    def project(self, name="default", api="v1"):
        return Project(self, name, api)

    def request(self, method, path, headers=None, **options):
        return requests.request(
            method, self.url + path, headers=Keys.header(self.key) | (headers or {}), timeout=120, **options
        )

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def delete(self, path):
        return self.request("DELETE", path)

    def post(self, path, body=None, **options):
        return self.request(
            "POST", path, data=body if isinstance(body, bytes | str | None) else json.dumps(body), **options
        )

    def metrics(self):
        """The (labels, value) pairs of each series, as Prometheus's own parser reads them."""
        series = defaultdict(list)
        for family in text_string_to_metric_families(self.get("/metrics").text):
            for sample in family.samples:
                series[sample.name].append((sample.labels, sample.value))
        return dict(series)

    def wait_for_log(self, words, times=1):
        eventually(lambda: self.server.log.count(words) >= times)

    def cloud(self, model, body, api="v1"):
        return self.post(f"/{api}/projects/default/models/{model}:predict", body)

    def predict(self, model, instances, api="v1"):
        reply = self.cloud(model, {"instances": instances}, api).json()
        assert list(reply) == ["predictions"], reply
        return reply["predictions"]

    def fault(self, model, instances):
        response = self.cloud(model, {"instances": instances})
        assert (response.status_code, list(response.json())) == (200, ["error"]), response.text
        return response.json()["error"]

    def infer(self, model, body):
        return self.post(f"/v1/models/{model}:infer", body)

    def session(self, model, **body):
        response = self.post(f"/v1/models/{model}/sessions", body)
        assert response.status_code == 200, response.text
        return Session(self, response.json()["session"])

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.server.port), timeout=60)

    def begin(self, path, body):
        """Sends a request, and returns its socket without reading."""
        connection, data = self.connect(), json.dumps(body)
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n{data}".encode()
        )
        return connection


@contextmanager
def serve(path, *flags):
    with portent(path, *flags) as server:
        yield Client(server)
        assert server.stop() == 0, server.log  # A sanitizer's finding changes the status.
