"""deploy/nginx.conf, as it is, before two replicas."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import graphs
import pytest
import requests
from image import TOOLS
from serving import Client, Session, events, eventually

from bench.processes import PORTENT, ROOT, Server

PORTS = {"a": 8001, "b": 8002}


class Site(Client):
    def __init__(self, folder, models, stack):
        self.models, self.stack = models, stack
        self.replicas = {name: self.start(name) for name in PORTS}
        for part in ("log", "run", "tmp"):
            (folder / "var" / part / "nginx").mkdir(parents=True)
        command = [TOOLS / "../sbin/nginx", "-p", folder, "-c", ROOT / "deploy/nginx.conf", "-g", "daemon off;"]
        nginx = stack.enter_context(Server(command, 8080))
        nginx.wait_until(lambda: nginx.answers("/readyz"))
        super().__init__(nginx)

    def start(self, name):
        command = [PORTENT, "serve", self.models, f"--port={PORTS[name]}", f"--replica={name}", "--threads=1"]
        server = self.stack.enter_context(Server([*command, "--grpc-port=0", "--allow-host=models.test"]))
        return Client(server.wait_for_portent())

    def count(self, name, metric):
        return sum(value for _, value in self.replicas[name].metrics().get(f"portent_{metric}", []))

    def predictions(self, name):
        series = self.replicas[name].metrics().get("portent_requests_total", [])
        return sum(value for labels, value in series if labels["route"].endswith(":predict"))

    def one_on_each(self, path, kind):
        """A session's or a handle's id from each replica."""
        found = {}
        for _ in range(20):
            identifier = self.post(path).json()[kind]
            found[identifier.split("_")[0]] = identifier
            if len(found) == len(PORTS):
                return found
        pytest.fail(f"all came from {list(found)}")

    def sessions(self):
        started = self.one_on_each("/v1/models/smollm/sessions", "session")
        return {name: Session(self, identifier) for name, identifier in started.items()}


@pytest.fixture
def site(tmp_path, smollm):
    graphs.save(tmp_path / "models", "negate")
    (tmp_path / "models/smollm").symlink_to(smollm)
    with ExitStack() as stack:
        yield Site(tmp_path, tmp_path / "models", stack)


def test_sessions_keep_their_context_on_their_replica(site):
    sessions, words = site.sessions(), {"a": "walrus", "b": "lantern"}
    added = {name: sessions[name].add(f"The password is {word}.") for name, word in words.items()}
    for name, word in words.items():
        assert site.count(name, "context_tokens_total") == added[name]
        clone = sessions[name].clone()
        for session in [sessions[name], sessions[name], clone]:
            assert word in session.answer(" Again, the password is", tokens=4)
        assert site.delete(sessions[name].path).status_code == 200
        assert sessions[name].post("addContext", text="More").status_code == 404
    assert "there is no session" in site.post("/v1/sessions/c_0:clone").json()["error"]


def test_a_handle_is_found_on_its_replica(site):
    for name, handle in site.one_on_each("/v1/models/smollm:load", "handle").items():
        sessions = [site.session("smollm", handle=handle) for _ in range(4)]
        assert all(session.path.startswith(f"/v1/sessions/{name}_") for session in sessions)
        assert sessions[-1].add("Hello") == 1
    unknown = site.post("/v1/models/smollm/sessions", {"handle": "a_0"})
    assert unknown.status_code == 404
    assert "there is no handle" in unknown.json()["error"]


def test_an_event_arrives_while_its_answer_is_unfinished(site):
    session = site.sessions()["a"]
    # After its first word this answer is held back for a thousand tokens, so no buffer ever fills.
    options = {"grammar": 'root ::= "Hi" "1"{1000}', "stop": ["1" * 1000 + "!"], "speculate": False}
    with session.stream("Count:", **options) as stream:
        name, chunk = next(events(stream))
        assert (name, chunk["text"][0]) == ("response", "H")
    assert session.add("Hello") == 1  # Calls run in order, so the stream is over by now.
    assert site.count("a", "output_tokens_total") == 0  # The hang-up reached the replica, and it never completed.


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["drained", "killed"])
def test_no_prediction_fails_when_a_replica_stops(site, ending):
    sessions = site.sessions()
    sessions["b"].add("The password is lantern.")
    done = threading.Event()

    def predict():
        with requests.Session() as connection:
            for number in range(20_000):
                if done.is_set():
                    return
                body = json.dumps({"instances": [number]})
                response = connection.post(f"{site.url}/v1/models/negate:predict", body, timeout=60)
                assert response.json() == {"predictions": [-number]}

    def wait_for(name, more):
        target = site.predictions(name) + more
        eventually(lambda: site.predictions(name) >= target or any(load.done() for load in loads))

    with ThreadPoolExecutor() as pool:
        loads = [pool.submit(predict) for _ in range(4)]
        try:
            wait_for("a", 100)
            wait_for("b", 100)
            # Frozen first, so that requests are surely inside it when it ends.
            process = site.replicas["a"].server.process
            process.send_signal(signal.SIGSTOP)
            eventually(lambda: has_unread_requests(PORTS["a"]))
            process.send_signal(ending)
            process.send_signal(signal.SIGCONT)
            process.wait(60)
            wait_for("b", 300)

            lost = sessions["a"].post("addContext", text="More")
            assert (lost.status_code, lost.headers["Content-Type"]) == (503, "application/json")
            assert "replace any session" in lost.json()["error"]
            assert "lantern" in sessions["b"].answer(" Again, the password is", tokens=4)
            assert all(site.session("smollm").path.startswith("/v1/sessions/b_") for _ in range(4))

            site.replicas["a"] = site.start("a")
            wait_for("a", 100)
            assert sessions["a"].post("addContext", text="More").status_code == 404
        finally:
            done.set()
        for load in loads:
            load.result()
    assert site.predictions("a") >= 100


def test_a_model_is_served_while_any_replica_has_it(site):
    def predict():
        return site.post("/v1/models/negate:predict", {"instances": [1]})

    # An unloaded model gets the same 503 as one that is still loading, for as long as the test needs.
    assert site.replicas["a"].post("/v2/repository/models/negate/unload").status_code == 200
    assert [predict().json() for _ in range(8)] == [{"predictions": [-1]}] * 8
    assert site.predictions("a") > 0

    assert site.replicas["b"].post("/v2/repository/models/negate/unload").status_code == 200
    assert all("was unloaded" in predict().json()["error"] for _ in range(8))
    assert site.sessions().keys() == PORTS.keys()  # Both still serve their other model.


def has_unread_requests(port):
    with open("/proc/net/tcp") as table:
        sockets = [line.split() for line in table]
    return any(row[1].endswith(f":{port:04X}") and not row[4].endswith(":00000000") for row in sockets)


def test_the_largest_body_is_portents(site):
    body = b'{"instances": [1]}'.ljust(128 << 20)
    assert site.cloud("negate", body).json() == {"predictions": [-1]}
    for client in (site, site.replicas["a"]):
        with client.connect() as connection:
            head = f"POST /v1/models/negate:predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body) + 1}"
            connection.sendall(f"{head}\r\n\r\n".encode())
            reply = connection.recv(4096)
            assert reply.startswith(b"HTTP/1.1 413")
            assert b"application/json" in reply


def test_portent_still_checks_host_and_origin(site):
    def status(**headers):
        return site.post("/v1/models/negate:predict", {"instances": [1]}, headers=headers).status_code

    assert status(Host="models.test:8080", Origin="http://models.test:8080") == 200
    assert status(Host="models.test:8080", Origin="http://other.test") == 403
    assert status(Host="other.test:8080") == 403


def test_changes_to_models_are_refused_and_reads_are_not(site):
    project = site.project()
    changes = [
        project.post("models", {"name": "added"}),
        project.post("models/negate/versions", {"name": "v2", "deploymentUri": "negate"}),
        project.post("models/negate/versions/1:setDefault"),
        project.post("operations/1:cancel"),
        site.project(api="v1beta1").delete("models/negate"),
        site.post("/v2/repository/models/negate/unload"),
    ]
    for response in changes:
        assert response.status_code == 403
        assert "only one replica" in response.json()["error"]
    assert project.get("models/negate/versions").ok
    assert project.post("models/smollm/sessions").ok
    assert site.post("/v2/repository/index").ok
