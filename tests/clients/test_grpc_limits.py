"""gRPC under strain: silent clients, pings, large messages and a replica that stops."""

import json
import signal
import socket
import struct
import time

import graphs
import grpc
import pytest
from serving import eventually, serve
from test_grpc import channel, generated  # noqa: F401

LIVE = "/inference.GRPCInferenceService/ServerLive"
PREDICT = "/google.cloud.ml.v1beta1.OnlinePredictionService/Predict"
DATA, HEADERS, RESET, SETTINGS, PING, GO_AWAY = 0, 1, 3, 4, 6, 7
END_STREAM = ACK = 1
END_HEADERS = 4


class Raw:
    """HTTP/2 by hand, since grpcio always reads, and never leaves a call half sent."""

    def __init__(self, client):
        self.socket = socket.create_connection(("127.0.0.1", client.server.grpc_port), timeout=60)
        self.stream = self.socket.makefile("rb")
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.send(SETTINGS)

    def send(self, kind, payload=b"", flags=0, stream=0):
        self.socket.sendall(len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload)

    def begin(self, path):
        fields = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
        fields |= {"content-type": "application/grpc", "te": "trailers"}
        block = "".join(f"\0{chr(len(name))}{name}{chr(len(value))}{value}" for name, value in fields.items())
        self.send(HEADERS, block.encode(), END_HEADERS, 1)

    def frames(self):
        """The kind and flags of each, with settings and pings answered."""
        while head := self.stream.read(9):
            kind, flags, payload = head[3], head[4], self.stream.read(int.from_bytes(head[:3]))
            if kind in (SETTINGS, PING) and not flags & ACK:
                self.send(kind, payload if kind == PING else b"", ACK)
            yield kind, flags

    def is_call_ended(self):
        return any(kind == RESET or (kind == HEADERS and flags & END_STREAM) for kind, flags in self.frames())


@pytest.fixture(scope="module")
def hasty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hasty")
    graphs.save(folder, "zeros", "(int64[1] size) => (float[k] y) { y = ConstantOfShape(size) }")
    with serve(folder, "--io-timeout", "1") as client:
        yield client


def test_an_idle_connection_is_sent_away(hasty):
    assert any(kind == GO_AWAY for kind, _ in Raw(hasty).frames())


def test_a_call_whose_request_never_comes_is_ended(hasty):
    raw = Raw(hasty)
    raw.begin(LIVE)
    assert raw.is_call_ended()


@pytest.fixture
def message(generated):  # noqa: F811
    def serialize(model, instance, size=0):
        body = {"data": json.dumps({"instances": [instance]}).ljust(size).encode()}
        request = generated("prediction_pb2").PredictRequest(name=f"projects/default/models/{model}", http_body=body)
        return request.SerializeToString()

    return serialize


def test_a_call_whose_answer_is_never_taken_is_ended(hasty, message):
    request = message("zeros", [1_000_000])
    raw = Raw(hasty)
    raw.begin(PREDICT)
    raw.send(DATA, struct.pack(">BI", 0, len(request)) + request, END_STREAM, 1)
    assert any(kind == DATA for kind, _ in raw.frames())
    assert raw.is_call_ended()  # With no more window, it could not have ended otherwise.


def test_a_client_may_ping_every_second(zoo):
    raw = Raw(zoo)
    for _ in range(5):
        raw.send(PING, bytes(8))
        assert next(frame for frame in raw.frames() if frame[0] in (PING, GO_AWAY) and frame != (PING, 0))[0] == PING
        time.sleep(0.6)


def test_messages_that_wait_for_a_model_count_against_the_budget(zoo_folder, message):
    def buffered():
        return client.metrics()["portent_buffered_bytes"][0][1]

    with serve(zoo_folder / "count.onnx", "--max-buffered-mb", "64", "--predict-timeout", "600") as client:
        calls = []
        while not any(call.done() for call in calls):
            before = buffered()
            assert before < 64 << 20
            calls.append(channel(client).unary_unary(PREDICT).future(message("count", graphs.FOREVER, 2_000_000)))
            eventually(lambda before=before: calls[-1].done() or buffered() > before + 2_000_000)
        assert [call.code().name for call in calls if call.done()] == ["RESOURCE_EXHAUSTED"]
        assert len(calls) > 4
        for call in calls:
            call.cancel()
        eventually(lambda: buffered() == 0)


@pytest.mark.parametrize(("method", "field"), [("ServerLive", b"\x7a\0"), ("ModelInfer", b"\x2a\0")])
def test_a_message_is_charged_for_what_parsing_it_would_take(zoo_folder, method, field):
    with serve(zoo_folder / "count.onnx", "--max-buffered-mb", "64") as client:
        call = channel(client).unary_unary(f"/inference.GRPCInferenceService/{method}").future(field * 1_000_000)
        assert (call.code().name, "--max-buffered-mb" in call.details()) == ("INVALID_ARGUMENT", True)


def test_a_replica_that_is_stopping_sends_new_calls_to_the_other(zoo_folder):
    with serve(zoo_folder / "count.onnx") as stopping, serve(zoo_folder / "count.onnx") as staying:
        ports = ",".join(f"127.0.0.1:{client.server.grpc_port}" for client in (stopping, staying))
        live = grpc.insecure_channel(f"ipv4:{ports}", [("grpc.lb_policy_name", "round_robin")]).unary_unary(LIVE)
        for _ in range(20):
            live(b"")
        with stopping.begin("/v1/models/count:infer", {"input": graphs.FOREVER}):
            assert stopping.get("/healthz").ok
            stopping.server.process.send_signal(signal.SIGTERM)
            eventually(lambda: all(live.future(b"").code().name == "OK" for _ in range(50)))
            assert stopping.server.process.poll() is None
        assert stopping.server.process.wait(60) == 0
