"""A running Portent, and the requests that tests make of it."""

import json
import socket
import time
from contextlib import contextmanager

import requests

from bench.processes import portent


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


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


class Client:
    def __init__(self, server):
        self.server = server
        self.url = server.url

    def get(self, path, **options):
        return requests.get(self.url + path, timeout=120, **options)

    def post(self, path, body=None, **options):
        data = body if isinstance(body, bytes | str | None) else json.dumps(body)
        return requests.post(self.url + path, data, timeout=120, **options)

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
