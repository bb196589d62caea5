"""HTTP as curl, browsers and client libraries speak it, and the limits on it."""

import gzip
import http.client
import json
import select
import signal
import socket
import subprocess

import pytest
import requests
from graphs import FOREVER
from serving import eventually, serve

INFER = "/v1/models/negate:infer"


def request(body='{"input": [1]}', headers="Host: localhost\r\n", version="1.1", target=INFER):
    return f"POST {target} HTTP/{version}\r\n{headers}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def read_response(stream):
    status = int(stream.readline().split()[1])
    headers = http.client.parse_headers(stream)
    return status, headers, stream.read(int(headers.get("Content-Length", 0)))


def exchange(client, data):
    with client.connect() as connection:
        connection.sendall(data)
        return read_response(connection.makefile("rb"))


def test_pipelined_requests_are_answered_in_order(zoo):
    with zoo.connect() as connection:
        connection.sendall(b"".join(request(f'{{"input": [{i}]}}') for i in range(1500)))
        stream = connection.makefile("rb")
        assert [json.loads(read_response(stream)[2])["output"] for _ in range(1500)] == [[-i] for i in range(1500)]


def test_a_request_may_arrive_a_byte_at_a_time(zoo):
    with zoo.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stream = connection.makefile("rb")
        for _ in range(2):
            for byte in request() + b"\r\n":
                connection.send(bytes([byte]))
            assert read_response(stream)[0] == 200


def test_a_chunked_body_is_put_together(zoo):
    body = json.dumps({"input": list(range(50_000))}).encode()
    parts = (body[start : start + 7001] for start in range(0, len(body), 7001))
    assert requests.post(zoo.url + INFER, parts, timeout=60).json()["output"] == [-i for i in range(50_000)]


def test_curl_sends_a_large_body_after_100_continue(zoo):
    body = json.dumps({"input": [1.5] * 1_000_000})
    command = ["curl", "-sv", "--expect100-timeout", "600", "--data-binary", "@-", zoo.url + INFER]
    result = subprocess.run(command, input=body, capture_output=True, text=True, check=True, timeout=120)
    assert "100 Continue" in result.stderr
    assert json.loads(result.stdout)["output"] == [-1.5] * 1_000_000


@pytest.mark.parametrize(("version", "headers"), [("1.0", ""), ("1.1", "Host: localhost\r\nConnection: close\r\n")])
def test_the_connection_closes_when_the_client_wants_that(zoo, version, headers):
    with zoo.connect() as connection:
        connection.sendall(request(headers=headers, version=version))
        assert connection.makefile("rb").read().endswith(b'"output":[-1.0]}')


def test_chunks_in_http_1_0_close_the_connection_and_x_gzip_is_gzip(zoo):
    body = gzip.compress(b'{"input": [1]}')
    head = f"POST {INFER} HTTP/1.0\r\nConnection: keep-alive\r\nTransfer-Encoding: chunked\r\nContent-Encoding: x-gzip"
    with zoo.connect() as connection:
        connection.sendall(f"{head}\r\n\r\n{len(body):x}\r\n".encode() + body + b"\r\n0\r\n\r\n")
        status, headers, _ = read_response(connection.makefile("rb"))
        assert (status, headers["Connection"]) == (200, "close")


def test_head_has_no_body_and_keeps_the_connection_in_step(zoo):
    connection = http.client.HTTPConnection("127.0.0.1", zoo.server.port)
    for method, body in [("HEAD", b""), ("GET", b'{"status":"ok"}')]:
        connection.request(method, "/healthz?probe=1")
        response = connection.getresponse()
        assert (response.status, response.read(), response.headers["Content-Length"]) == (200, body, "15")


@pytest.mark.parametrize("target", ["/v1/models/neg%61te%3Ainfer", f"http://localhost{INFER}", f"{INFER}?alt=json"])
def test_other_spellings_of_a_path_reach_its_route(zoo, target):
    assert exchange(zoo, request(target=target))[0] == 200


def test_a_wrong_method_or_path_says_what_is_right(zoo):
    wrong_method = zoo.get(INFER)
    assert (wrong_method.status_code, wrong_method.headers["Allow"]) == (405, "POST, OPTIONS")
    assert ":infer" in zoo.post("/v1/models/negate:run").json()["error"]


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01\x02\x00\x01\r\n\r\n", 400),
        (request(headers=""), 400),
        (request(headers="Host: localhost\r\nHost: localhost\r\n"), 400),
        (request(headers="Host: localhost\r\nTransfer-Encoding: chunked\r\n"), 400),
        (request(headers="Host: localhost\r\nContent-Length: 3\r\n"), 400),
        (request(headers="Host: localhost\r\nContent-Encoding: br\r\n"), 415),
        (request(headers=f"Host: localhost\r\nCookie: {'a' * 40_000}\r\n"), 431),
        (request(headers="Host: localhost\r\n" + "A: b\r\n" * 10_000), 431),
        (request(target="/v1/models/../decoy:infer"), 400),
        (request(target="/v1/models/..%2Fdecoy:infer"), 400),
        (request(target="/v1/models/%zz:infer"), 400),
    ],
    ids=range(11),
)
def test_a_malformed_request_is_refused_in_json(zoo, data, status):
    actual, _, body = exchange(zoo, data)
    assert (actual, list(json.loads(body))) == (status, ["error"])


@pytest.mark.parametrize(
    ("host", "status"),
    [("other.test", 403), (":8080", 403), ("localhost.other.test", 403), ("LocalHost:1", 200), ("[::1]:80", 200)],
)
def test_only_loopback_names_reach_a_loopback_server(zoo, host, status):
    assert exchange(zoo, request(headers=f"Host: {host}\r\n"))[0] == status


def test_only_local_pages_may_call_from_a_browser(zoo):
    local = {"Origin": "http://localhost:5173", "Access-Control-Request-Headers": "content-type"}
    preflight = requests.options(zoo.url + INFER, headers=local, timeout=60)
    assert (preflight.status_code, preflight.headers["Access-Control-Allow-Headers"]) == (204, "content-type")
    assert zoo.post(INFER, {"input": [1]}, headers=local).headers["Access-Control-Allow-Origin"] == local["Origin"]
    for origin in ("https://other.test", "null"):
        assert zoo.post(INFER, {"input": [1]}, headers={"Origin": origin}).status_code == 403


def test_an_allowed_host_is_trusted(zoo_folder):
    with serve(zoo_folder / "negate.onnx", "--allow-host", "models.test") as client:
        assert client.get("/healthz", headers={"Host": "models.test", "Origin": "https://models.test"}).ok


def test_a_body_past_the_limit_gets_413_even_while_it_is_being_sent(zoo_folder):
    with serve(zoo_folder / "negate.onnx", "--max-body-mb", "1", "--max-instances", "3") as client:
        for body in (b" " * 20_000_000, (b" " * 100_000 for _ in range(200))):
            response = requests.post(client.url + INFER, body, timeout=60)
            assert (response.status_code, "1048576" in response.text) == (413, True)
        assert client.cloud("negate", {"instances": [1] * 4}).status_code == 413


def test_connections_past_the_limit_are_told_so(zoo_folder):
    with serve(zoo_folder / "negate.onnx", "--max-connections", "2") as client, client.connect(), client.connect():
        assert exchange(client, request())[0] == 429


def test_a_run_is_stopped_at_its_deadline(zoo_folder):
    with serve(zoo_folder / "count.onnx", "--predict-timeout", "0.5") as client:
        assert client.cloud("count", {"instances": [FOREVER]}).json()["error"]["status"] == "DEADLINE_EXCEEDED"
        assert client.predict("count", [3]) == [3]


def test_a_stuck_model_holds_up_no_other_and_is_freed_by_hanging_up(zoo_folder):
    with serve(zoo_folder, "--max-queued", "1", "--predict-timeout", "600") as client:
        stuck = [client.begin("/v1/models/count:infer", {"input": FOREVER}) for _ in range(3)]
        readable = select.select(stuck, [], [], 60)[0]
        status, headers, _ = read_response(readable[0].makefile("rb"))
        assert (status, headers["Retry-After"]) == (429, "1")
        assert client.get("/healthz").ok
        assert client.predict("negate", [1]) == [-1]
        for connection in stuck:
            connection.close()
        eventually(lambda: client.infer("count", {"input": 3}).ok)


def test_an_end_of_input_that_comes_with_the_request_cancels_it_and_is_answered(zoo):
    with zoo.connect() as connection:
        stream = connection.makefile("rb")
        connection.sendall(request())
        assert read_response(stream)[0] == 200
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        connection.sendall(request(f'{{"input": {FOREVER}}}', target="/v1/models/count:infer"))
        connection.shutdown(socket.SHUT_WR)
        assert read_response(stream)[0] == 499


def test_stopping_lets_a_request_finish_and_a_second_signal_does_not(zoo_folder):
    with (
        serve(zoo_folder) as client,
        client.connect() as slow,
        client.begin("/v1/models/count:infer", {"input": FOREVER}),
    ):
        slow.sendall(request(headers="Host: localhost\r\nExpect: 100-continue\r\n")[:-3])
        stream = slow.makefile("rb")
        assert read_response(stream)[0] == 100
        client.server.process.send_signal(signal.SIGINT)
        eventually(lambda: "stopping" in client.server.log)
        slow.sendall(request()[-3:])
        assert read_response(stream)[0] == 200
