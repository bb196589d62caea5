"""A Hugging Face hub on the loopback interface, with faults to order."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from bench.processes import PORTENT


@dataclass
class Request:
    path: str
    range: str | None
    authorization: str | None


def listing_entry(path, content):
    blob = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    entry = {"type": "file", "path": path, "size": len(content), "oid": blob}
    if path.endswith((".gguf", ".onnx", ".safetensors")):
        entry |= {"oid": "0" * 40, "lfs": {"oid": hashlib.sha256(content).hexdigest(), "size": len(content)}}
    return entry


class MockHub(ThreadingHTTPServer):
    """Serves inside a `with` block.

    `faults[path]` lists what goes wrong with the next requests for a file: "cut", "stall", "corrupt", "longer",
    "ignore-range" or an HTTP status.
    """

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.heads = {}
        self.commits = {}
        self.requests = []
        self.faults = defaultdict(list)
        self.token = None  # If set, every request needs it.
        self.status = None  # If set, the answer to every request.
        self.files_at = None  # Another hub, to which downloads are redirected.
        self.pages_at = self  # The hub to which paging links point.
        self.page_size = 1000
        self.release = threading.Event()  # Ends the stalls.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # Tests kill its clients.
            super().handle_error(request, client_address)

    def publish(self, repository, files):
        commit = hashlib.sha1(json.dumps([listing_entry(*item) for item in files.items()]).encode()).hexdigest()
        self.commits[commit] = dict(files)
        self.heads[repository] = commit

    def downloads(self, ending=""):
        return [request for request in self.requests if "/resolve/" in request.path and request.path.endswith(ending)]

    def start_pull(self, repository, into, *flags, stderr=subprocess.PIPE, within=(), **variables):
        """Starts `portent pull` against this hub, with none of the caller's own tokens, proxies or certificates."""
        kept = {name: value for name, value in os.environ.items() if name == "HOME" or name.endswith("SAN_OPTIONS")}
        command = [*within, PORTENT, "pull", repository, *(["--into", into] if into else []), *flags]
        environment = kept | {"HF_ENDPOINT": self.url} | variables
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True)

    def pull(self, *arguments, **variables):
        with self.start_pull(*arguments, **variables) as process:
            try:
                output = process.communicate(timeout=300)
            finally:
                process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, *output)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=None, length=None):
        self.send_response(status)
        for name, value in {"Content-Length": length or len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        hub = self.server
        url = urlsplit(self.path)
        hub.requests.append(Request(url.path, self.headers["Range"], self.headers["Authorization"]))
        if hub.status:
            return self.reply(hub.status, b"<html>", {"X-Error-Message": "No \x1b[31mentry"})
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.reply(401)
        match unquote(url.path).split("/")[1:]:
            case ["api", "models", org, name, "revision", "main"] if f"{org}/{name}" in hub.heads:
                self.reply(200, json.dumps({"sha": hub.heads[f"{org}/{name}"]}).encode())
            case ["api", "models", _, _, "tree", commit]:
                self.send_page(hub.commits[commit], url)
            case [_, _, "resolve", *_] if hub.files_at:
                self.reply(302, b"Found", {"Location": hub.files_at.url + url.path})
            case [_, _, "resolve", commit, *steps]:
                path = "/".join(steps)
                self.send_file(hub.commits[commit][path], hub.faults[path].pop(0) if hub.faults[path] else None)
            case _:
                self.reply(404)

    def send_page(self, files, url):
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        end = start + self.server.page_size
        page = [listing_entry(*item) for item in list(files.items())[start:end]]
        link = f'<{self.server.pages_at.url}{url.path}?recursive=true&cursor={end}>; rel="next"'
        self.reply(200, json.dumps(page).encode(), {"Link": link} if end < len(files) else None)

    def send_file(self, content, fault):
        if isinstance(fault, int):
            return self.reply(fault)
        body = {"corrupt": content[::-1], "longer": content + b"more"}.get(fault, content)
        status, headers = 200, {}
        if self.headers["Range"] and fault != "ignore-range":
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            status, headers, body = 206, {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}, body[start:]
        self.reply(status, body[: len(body) // 2] if fault in ("cut", "stall") else body, headers, len(body))
        if fault == "stall":
            self.server.release.wait(60)
