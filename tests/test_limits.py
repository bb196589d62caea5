"""Each limit refuses under a cap on memory, can be set, and leaves the server answering."""

import contextlib
import json
import select
import socket
import time

import pytest
from serving import Client, eventually
from test_http import exchange, read_response, request

from bench import limits
from bench.overload import allow_descriptors
from bench.processes import SANITIZED

TOTAL = "/v1/models/total:predict"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return limits.save_models(tmp_path_factory.mktemp("limits"))


@contextlib.contextmanager
def capped(models, *flags):
    with limits.capped(models, *flags) as server:
        yield server
        assert limits.numbers(3).send(server).json() == {"predictions": [3]}
        eventually(lambda: buffered(server) == 0)
        assert server.stop() == 0, server.log


def buffered(server):
    return Client(server).metrics()["portent_buffered_bytes"][0][1]


@pytest.fixture(scope="module")
def server(models):
    with capped(models) as server:
        yield server


@pytest.mark.parametrize("name", limits.EXCESSES)
def test_a_request_past_a_default_limit_is_told_which(server, name):
    make, status, words = limits.EXCESSES[name]
    response = make().send(server)
    assert (response.status_code, words in response.text) == (status, True), response.text
    assert limits.numbers(3).send(server).ok


@pytest.mark.parametrize("name", limits.SCALED)
def test_ten_times_the_usual_size_is_within_the_default_limits(server, name):
    make, size = limits.SCALED[name]
    response = make(size if SANITIZED else 10 * size).send(server)
    assert response.ok, response.text


def test_a_long_enum_is_kept_to(server):
    answer = limits.choices(5000).send(server).json()["choices"][0]["message"]["content"]
    assert json.loads(answer) in {f"{i * 7919:x} é" for i in range(5000)}


def test_a_type_that_is_repeated_does_not_multiply_a_schema(server):
    assert limits.held_to({"type": ["object"] * 20_000, "properties": {"k" * 20_000: {}}}).send(server).ok


# The flag's value, and a request at either side of it.
SETTINGS = {
    "--max-body-mb": ("1", lambda over: limits.predict("total", "[[1]]".ljust(limits.MIB - 14 + over))),
    "--max-nesting": ("100", lambda over: limits.nested(99 + over)),
    "--max-values": ("200000", lambda over: limits.numbers(200_000 + over)),
    "--max-strings": ("10", lambda over: limits.strings(10 + over)),
    "--max-instances": ("10", lambda over: limits.rows(10 + over)),
    "--max-pixels": ("100", lambda over: limits.pictures(10 + over)),
    "--max-text-mb": ("0.5", lambda over: limits.chat(user="a" * (limits.MIB // 2 - 200 + 200 * over))),
    "--max-context": ("256", lambda over: limits.chat("word " * (200 + 100 * over))),
    "--max-grammar-kb": ("1", lambda over: limits.schema(15 + 15 * over)),
}


def test_each_limit_can_be_set(models):
    with capped(models, *(f"{flag}={value}" for flag, (value, _) in SETTINGS.items())) as server:
        for flag, (_, make) in SETTINGS.items():
            within, past = make(0).send(server), make(1).send(server)
            assert (within.status_code, past.status_code in {400, 413}) == (200, True), (flag, within.text, past.text)


@pytest.mark.parametrize("name", limits.FLOODS)
def test_a_flood_of_large_requests_is_answered_in_part_and_refused_in_part(server, name):
    statuses = limits.flood(server, limits.FLOODS[name](), 40)
    assert statuses[200] > 0
    assert set(statuses) <= {200, 429}


def test_large_requests_share_a_budget_that_small_ones_are_free_of(models):
    large = limits.numbers(300_000)
    with capped(models, "--max-buffered-mb", "8") as server:
        with Client(server).connect() as hog:
            hog.sendall(request(" " * 3_900_000, target=TOTAL)[:-1])
            eventually(lambda: buffered(server) > 3_900_000)
            refusal = large.send(server)
            assert (refusal.status_code, refusal.headers["Retry-After"]) == (429, "1")
            assert limits.numbers(3).send(server).ok
            assert limits.numbers(3).gzipped().send(server).ok
        eventually(lambda: large.send(server).ok)
        for never_fits in (
            limits.numbers(3_000_000),
            limits.numbers(700_000),
            limits.pictures(2000),
            limits.zeros(3_000_000),
        ):
            response = never_fits.send(server)
            assert (response.status_code, "--max-buffered-mb" in response.text) == (413, True)


def test_5000_idle_connections_are_held_and_each_still_works(server):
    allow_descriptors()
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(Client(server).connect()) for _ in range(5000)]
        assert Client(server).get("/healthz").ok
        for number, connection in enumerate(connections):
            connection.sendall(request(f'{{"instances": [[{number}]]}}', target=TOTAL))
            assert json.loads(read_response(connection.makefile("rb"))[2]) == {"predictions": [number]}


@pytest.fixture(scope="module")
def hasty(models):
    with capped(models, "--io-timeout", "1") as server:
        yield Client(server)


def test_a_silent_client_is_timed_out(hasty):
    with hasty.connect() as idle:
        assert exchange(hasty, request(target=TOTAL)[:-3])[0] == 408
        assert idle.recv(1) == b""


@pytest.mark.parametrize("start", [b"POST / HTTP/1.1\r\nCookie: ", request(" " * 10_000, target=TOTAL)[:-9000]])
def test_a_client_that_trickles_is_timed_out(hasty, start):
    with hasty.connect() as connection:
        connection.sendall(start)
        eventually(lambda: select.select([connection], [], [], 0.05)[0] or not connection.send(b" "))
        assert read_response(connection.makefile("rb"))[0] == 408


def test_a_slow_but_steady_upload_outlasts_the_timeout(hasty):
    data = request('{"instances": [[1]]}'.ljust(100_000), target=TOTAL)
    with hasty.connect() as connection:
        for start in range(0, len(data), 2000):
            connection.sendall(data[start : start + 2000])
            time.sleep(0.04)
        assert read_response(connection.makefile("rb"))[0] == 200


def test_a_slow_but_steady_reader_outlasts_the_timeout(hasty):
    with hasty.begin("/v1/models/zeros:infer", {"input": [3_000_000]}) as connection:
        stream = connection.makefile("rb")
        for _ in range(60):
            stream.read(25_000)
            time.sleep(0.05)
        connection.shutdown(socket.SHUT_WR)
        assert stream.read().endswith(b"]}")


def test_a_client_that_reads_nothing_is_dropped_and_its_answer_freed(hasty):
    with hasty.begin("/v1/models/zeros:infer", {"input": [10_000_000]}) as connection:
        assert connection.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
        eventually(lambda: buffered(hasty.server) == 0)
        _, headers, body = read_response(connection.makefile("rb"))
        assert len(body) < int(headers["Content-Length"])
