"""Keys and roles, listening on other addresses, and TLS."""

import contextlib
import json
import os
import re
import sqlite3
import ssl
import subprocess
import time

import graphs
import pytest
import requests
from access_rules import declared_rules
from serving import REFUSALS, Client, Keys, certificate, events, eventually, refusal, serve

from bench.processes import PORTENT, Server

PROJECT, VERSION = "/v1[beta1]/projects/{project}", "[/versions/{version}]"
# Who may call each route. A part in brackets may be left out.
RULES = {
    "anyone": [
        *(f"get /{path}" for path in ("", "console/{file}", "healthz", "readyz", "vertex")),
        *(f"get /v2/health/{end}" for end in ("live", "ready")),
    ],
    "any key": [
        "get /openapi.json",
        "get /v2",
        "delete /v1/sessions/{session}",
        *(
            f"post /v1/sessions/{{session}}:{verb}"
            for verb in ("addContext", "execute", "clone", "countTokens", "score")
        ),
    ],
    "viewer": [
        "post /vertex:predict",
        *(f"get {path}" for path in ("/metrics", "/v1/catalog", "/v1/device", "/v1/models", "/v2/models/stats")),
        *(f"post /v1/{name}" for name in ("chat/completions", "completions", "embeddings")),
        *(f"get /v1/models/{{model}}{VERSION}{end}" for end in ("", "/metadata", "/signature")),
        *(f"post /v1/models/{{model}}{VERSION}{end}" for end in (":predict", ":infer")),
        *(f"post /v1[/projects/{{project}}]/models/{{model}}{VERSION}{end}" for end in (":load", "/sessions")),
        *(f"get /v2/models/{{model}}{VERSION}{end}" for end in ("", "/ready", "/config", "/stats")),
        f"post /v2/models/{{model}}{VERSION}/infer",
        "post /v2/repository/index",
        f"post {PROJECT}/models/{{model}}{VERSION}:predict",
        *(f"get {PROJECT}/{kind}s{end}" for kind in ("model", "operation", "job") for end in ("", f"/{{{kind}}}")),
        *(f"get {PROJECT}/models/{{model}}/versions{end}" for end in ("", "/{version}")),
    ],
    "editor": [
        *(f"post /v2/repository/models/{{model}}/{verb}" for verb in ("load", "unload")),
        *(f"post {PROJECT}/{path}" for path in ("models", "models/{model}/versions", "jobs")),
        *(f"post {PROJECT}/{kind}s/{{{kind}}}:cancel" for kind in ("operation", "job")),
        f"post {PROJECT}/models/{{model}}/versions/{{version}}:setDefault",
        *(f"delete {PROJECT}/models/{{model}}{end}" for end in ("", "/versions/{version}")),
    ],
}
VERTEX = {"AIP_HEALTH_ROUTE": "/vertex", "AIP_PREDICT_ROUTE": "/vertex:predict"}


def spellings(route):
    if not (match := re.fullmatch(r"(.*?)\[(.*?)\](.*)", route)):
        return [route]
    return spellings(match[1] + match[3]) + spellings("".join(match.groups()))


ROUTES = {spelling: rule for rule, routes in RULES.items() for route in routes for spelling in spellings(route)}


@pytest.fixture
def keys(tmp_path):
    return Keys(tmp_path / "state")


@pytest.fixture
def negate(zoo_folder):
    return zoo_folder / "negate.onnx"


def test_every_route_has_a_rule(zoo):
    paths = zoo.get("/openapi.json").json()["paths"]
    documented = {f"{method} {path}": paths[path][method]["x-access"] for path in paths for method in paths[path]}
    assert documented == {route: rule for route, rule in ROUTES.items() if "/vertex" not in route}
    # The document can leave a route out, as it does Vertex AI's, but none can be declared without its Access.
    assert declared_rules("src/server") == {rule: len(routes) for rule, routes in RULES.items()}


@pytest.mark.parametrize("project", ["default", "other"])
def test_every_route_holds_every_caller_to_its_rule(keys, negate, project):
    callers = keys.one_of_each()
    if project == "other":
        callers |= {"viewer": keys.add("viewer", "other"), "editor": callers["foreign"], "foreign": callers["editor"]}
    callers["editor of all"] = keys.add("editor", "*")
    command = [PORTENT, "serve", negate, "--port=0", "--state", keys.state]
    with Server(command, variables=VERTEX).wait_for_portent() as server, requests.Session() as connection:
        for route, rule in ROUTES.items():
            if project == "other" and "{project}" not in route:
                continue
            method, path = re.sub(r"\{\w+\}", "absent", route.replace("{project}", project)).split()
            for verb in [method, "head"] if method == "get" else [method]:
                statuses = {
                    name: connection.request(verb, server.url + path, headers=Keys.header(key), timeout=60).status_code
                    for name, key in callers.items()
                }
                assert {k: v for k, v in statuses.items() if v in (401, 403)} == REFUSALS[rule], (verb, path)
        assert server.stop() == 0, server.log


def test_adding_and_revoking_take_effect_at_once_and_never_reopen_the_server(keys, negate):
    with serve(negate, "--state", keys.state, "--no-auth") as client:
        assert client.predict("negate", [1]) == [-1]
        key = keys.add("VIEWER")
        refused = client.cloud("negate", {"instances": [1]})
        assert (refused.json()["error"]["status"], refused.headers["WWW-Authenticate"]) == ("UNAUTHENTICATED", "Bearer")
        assert client.with_key(key).predict("negate", [1]) == [-1]
        keys.run("revoke", keys.run("list").split()[0])
        assert "revoked" in keys.run("list")
        assert [caller.get("/v2").status_code for caller in (client, client.with_key(key))] == [401, 401]
        (keys.state / "keys.db").unlink()
        assert client.get("/v2").status_code == 401


def test_another_program_on_the_key_file_neither_holds_requests_up_nor_hides_a_revocation(keys, negate):
    key, file = keys.add("viewer"), keys.state / "keys.db"
    with serve(negate, "--state", keys.state) as client, contextlib.closing(sqlite3.connect(file)) as other:
        assert client.with_key(key).get("/v1/models").ok
        other.execute("BEGIN EXCLUSIVE")
        os.utime(file)
        assert [client.with_key(key).get("/v1/models").status_code for _ in range(3)] == [200] * 3
        other.rollback()

        other.execute("PRAGMA journal_mode = WAL")
        other.execute("SELECT * FROM keys").fetchall()
        time.sleep(0.05)  # A file that has only just changed is read again in any case.
        assert client.with_key(key).get("/v1/models").ok
        keys.run("revoke", key)
        eventually(lambda: client.with_key(key).get("/v1/models").status_code == 401)


def test_a_key_is_stored_only_as_a_hash_that_others_cannot_read(keys):
    key = keys.add("editor")
    file = keys.state / "keys.db"
    assert key.split("_")[-1] not in file.read_text(errors="replace") + keys.run("list")
    assert file.stat().st_mode & 0o077 == 0
    assert "has that id" in keys.run("revoke", "no-such-id", status=1)


def test_a_project_sees_only_its_own_models_and_metrics(keys, tmp_path, negate):
    graphs.save_times(tmp_path / "root/2", 2)
    editor, viewer, operator = keys.add("editor", "other"), keys.add("viewer"), keys.add("viewer", "*")
    with serve(negate, "--state", keys.state, "--allow-root", tmp_path / "root") as client:
        client.with_key(editor).project("other").deploy("secret", "v", "2")
        assert client.with_key(operator).project("other").predict("secret") == 2
        assert client.with_key(viewer).project("other").get("models").status_code == 403
        assert ["secret" in client.with_key(key).get("/metrics").text for key in (viewer, operator)] == [False, True]


def test_a_session_and_a_handle_belong_to_the_key_that_made_them(keys, chat_folder):
    with serve(chat_folder, "--state", keys.state) as client:
        owner, other = client.with_key(keys.add("viewer")), client.with_key(keys.add("editor", "*"))
        handle = owner.post("/v1/models/smollm:load").json()["handle"]
        session = owner.session("smollm", handle=handle)
        clone = f"/v1/sessions/{session.post('clone').json()['session']}"
        assert other.post("/v1/models/smollm/sessions", {"handle": handle}).status_code == 404
        for path in (session.path, clone):
            for route in RULES["any key"]:
                if "{session}" in route:
                    method, url = route.replace("/v1/sessions/{session}", path).split()
                    assert other.request(method, url, json={"text": "Hi"}).status_code == 404, route
            assert owner.post(f"{path}:countTokens", {"text": "Hi"}).ok


def test_a_strangers_large_body_is_refused_before_it_is_sent(keys, negate):
    keys.add("viewer")
    with serve(negate, "--state", keys.state) as client, client.connect() as connection:
        connection.sendall(b"POST /v1/models/negate:infer HTTP/1.1\r\nHost: a\r\nContent-Length: 9999999\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_another_address_needs_keys_or_no_auth(keys, negate):
    command = [PORTENT, "serve", negate, "--port=0", "--host=0.0.0.0", "--state", keys.state]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, "--no-auth" in result.stderr) == (1, True)
    with Server([*command, "--no-auth"]).wait_for_portent() as server:
        assert "there are no keys" in server.log
    keys.add("viewer")
    with Server(command).wait_for_portent() as server:
        assert not server.answers("/v2")


def test_https_carries_small_and_large_bodies_and_streams(tmp_path, smollm):
    flags, authority = certificate(tmp_path)
    graphs.save(tmp_path, "negate")
    (tmp_path / "smollm").symlink_to(smollm)
    with serve(tmp_path, *flags) as client, requests.Session() as secure:

        def post(path, body, **options):
            return secure.post(client.url + path, json.dumps(body), verify=authority, timeout=120, **options)

        with client.connect() as plain:
            plain.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            with contextlib.suppress(ConnectionResetError):
                assert b"200" not in plain.recv(100)
        for size in (1, 1_000_000, 1):
            assert post("/v1/models/negate:infer", {"input": [1.5] * size}).json()["output"] == [-1.5] * size
        session = post("/v1/models/smollm/sessions", {}).json()["session"]
        stream = post(f"/v1/sessions/{session}:execute", {"text": "The sea", "max_output_tokens": 5}, stream=True)
        assert list(events(stream))[-1][1]["output_tokens"] == 5

        context = ssl.create_default_context(cafile=authority)
        with context.wrap_socket(client.connect(), server_hostname="localhost", suppress_ragged_eofs=False) as old:
            old.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            assert old.makefile("rb").read().endswith(b'{"status":"ok"}')


def test_a_key_that_is_not_the_certificates_is_named(tmp_path):
    (tmp_path / "other").mkdir()
    flags = [*certificate(tmp_path)[0][:2], *certificate(tmp_path / "other")[0][2:]]
    assert "is not that certificate's private key" in refusal("serve", tmp_path, *flags)


def test_a_key_finds_only_its_own_prompts_in_the_cache(keys, chat_folder):
    body = {"model": "smollm", "prompt": "The number on the safe is 7351, and nobody knows.", "max_tokens": 1}
    first, second = keys.add("viewer"), keys.add("viewer")
    with serve(chat_folder, "--state", keys.state) as anyone:

        def cached(key):
            reply = Client(anyone.server, key).post("/v1/completions", body).json()
            return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

        session = Client(anyone.server, first).session("smollm")
        session.answer(body["prompt"], 1)
        assert [cached(key) > 0 for key in (second, second, first)] == [False, True, True]
