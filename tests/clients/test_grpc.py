"""grpcio with generated stubs, and grpcurl, which knows only what reflection tells it."""

import json
import queue
import signal
import subprocess
import sys
from pathlib import Path

import graphs
import grpc
import pytest
from access_rules import declared_rules
from google.api import httpbody_pb2
from serving import REFUSALS, Keys, eventually, serve
from stubs import generate

# As the specification declares it, on Google's own HttpBody, and apart from the server's copy.
SPECIFICATION = """
syntax = "proto3";
package google.cloud.ml.v1beta1;
import "google/api/httpbody.proto";
service OnlinePredictionService { rpc Predict(PredictRequest) returns (google.api.HttpBody); }
message PredictRequest { string name = 1; google.api.HttpBody http_body = 2; }
"""


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """Imports a generated module by name."""
    folder = tmp_path_factory.mktemp("stubs")
    (folder / "prediction.proto").write_text(SPECIFICATION)
    return generate(folder, "prediction.proto", "sessions.proto", roots=[Path(httpbody_pb2.__file__).parents[2]])


def channel(client):
    return grpc.insecure_channel(f"127.0.0.1:{client.server.grpc_port}")


@pytest.fixture
def predictor(generated):
    def predict(client, name, instances, **options):
        body = httpbody_pb2.HttpBody(data=json.dumps({"instances": instances}).encode())
        stub = generated("prediction_pb2_grpc").OnlinePredictionServiceStub(channel(client))
        return stub.Predict.future(generated("prediction_pb2").PredictRequest(name=name, http_body=body), **options)

    return predict


def test_predict_carries_the_rest_bodies(zoo, predictor):
    call = predictor(
        zoo, "projects/default/models/binary/versions/1", [{"b": "+/8="}], metadata=[("x-request-id", "r1")]
    )
    assert (call.result().content_type, json.loads(call.result().data)) == (
        "application/json",
        {"predictions": [{"b": "+/8="}]},
    )
    assert ("x-request-id", "r1") in call.initial_metadata()
    assert (
        "instances[1]" in json.loads(predictor(zoo, "projects/default/models/negate", [1, "a"]).result().data)["error"]
    )


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("projects/default/models/absent", "NOT_FOUND"),
        ("projects/other/models/negate", "NOT_FOUND"),
        ("negate", "INVALID_ARGUMENT"),
        ("projects//models/negate", "INVALID_ARGUMENT"),
        ("projects/default/models/negate/versions/1/more", "INVALID_ARGUMENT"),
    ],
)
def test_a_bad_name_has_a_status(zoo, predictor, name, code):
    assert predictor(zoo, name, [1]).code().name == code


def test_a_deadline_stops_the_run(zoo, predictor):
    name = "projects/default/models/count"
    assert predictor(zoo, name, [graphs.FOREVER], timeout=0.3).code().name == "DEADLINE_EXCEEDED"
    assert json.loads(predictor(zoo, name, [3], timeout=30).result().data) == {"predictions": [3]}


def test_bytes_that_are_no_request_and_methods_that_do_not_exist_are_refused(zoo):
    for method, code in (("ModelInfer", "INVALID_ARGUMENT"), ("TraceSetting", "UNIMPLEMENTED")):
        call = channel(zoo).unary_unary(f"/inference.GRPCInferenceService/{method}").future(b"\xff\xff")
        assert call.code().name == code
    assert (
        channel(zoo).stream_unary("/inference.GRPCInferenceService/ModelInfer").future(iter([])).code().name
        == "INVALID_ARGUMENT"
    )


@pytest.fixture
def sessions(generated):
    return generated("sessions_pb2"), generated("sessions_pb2_grpc").OnDeviceModelStub


def test_a_session_gives_what_it_does_over_http(client, sessions):
    pb, stub = sessions[0], sessions[1](channel(client))
    loaded = stub.LoadModel(pb.ModelRequest(model="smollm"))
    session = stub.StartSession(pb.ModelRequest(model="smollm", handle=loaded.handle)).session
    twin = client.session("smollm")

    def given(**fields):
        return pb.SessionInput(session=session, input=fields)

    context = "Mara kept bees on the roof."
    assert loaded.result == "kSuccess"
    assert (
        stub.CountTokens(given(text=context)).tokens
        == stub.AddContext(given(text=context)).tokens_processed
        == twin.add(context)
    )
    assert stub.Score(given(text=" She")).probability == pytest.approx(
        twin.post("score", text=" She").json()["probability"]
    )
    session = stub.Clone(pb.SessionId(session=session)).session
    options = {"max_output_tokens": 20, "temperature": 0.8, "seed": 3, "ts_interval": -1}
    *chunks, last = stub.Execute(given(text=" She", **options))
    text, summary = twin.execute(" She", **options)
    assert "".join(chunk.response.text for chunk in chunks) == text
    assert {name: getattr(last.complete, name) for name in summary} == summary

    with pytest.raises(grpc.RpcError, match="no safety classifier"):
        list(stub.Execute(given(text="a", ts_interval=0)))
    endless = stub.Execute(given(text="a", ignore_eos=True, keep=True))
    next(endless)
    endless.cancel()
    assert stub.Score(given(text=" She"), timeout=20).probability == pytest.approx(
        twin.post("score", text=" She").json()["probability"]
    )
    stub.DeleteSession(pb.SessionId(session=session))
    assert stub.CountTokens.future(given(text="a")).code().name == "NOT_FOUND"


def test_sigterm_lets_a_stream_finish_and_ends_idle_ones(chat_folder, sessions):
    with serve(chat_folder, "--drain-timeout", "600") as client:
        pb, stub = sessions[0], sessions[1](channel(client))
        requests = queue.Queue()
        requests.put(b"")
        idle = channel(client).stream_stream("/inference.GRPCInferenceService/ModelStreamInfer")(
            iter(requests.get, None)
        )
        next(idle)
        session = stub.StartSession(pb.ModelRequest(model="smollm")).session
        stream = stub.Execute(
            pb.SessionInput(session=session, input={"text": "a", "ignore_eos": True, "max_output_tokens": 200})
        )
        next(stream)
        client.server.process.send_signal(signal.SIGTERM)
        eventually(lambda: "stopping" in client.server.log)
        assert stub.StartSession.future(pb.ModelRequest(model="smollm")).code().name == "UNAVAILABLE"
        assert list(stream)[-1].complete.output_tokens == 200
        assert client.server.process.wait(60) == 0
        requests.put(None)


def test_a_call_that_outlasts_the_drain_is_cancelled(zoo_folder, predictor):
    with serve(zoo_folder / "count.onnx", "--drain-timeout", "0.2", "--max-queued", "1") as client:
        stuck = [predictor(client, "projects/default/models/count", [graphs.FOREVER]) for _ in range(3)]
        eventually(lambda: any(call.done() for call in stuck))
    assert all(call.code() != grpc.StatusCode.OK for call in stuck)


def grpcurl(client, *arguments, key=None, data=None):
    options = [*(["-H", f"authorization: Bearer {key}"] if key else []), *(["-d", json.dumps(data)] if data else [])]
    command = [Path(sys.executable).parent / "grpcurl", "-plaintext", *options, f"127.0.0.1:{client.server.grpc_port}"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, check=True, timeout=60).stdout


def test_grpcurl_finds_and_calls_the_services(zoo):
    assert {"grpc.health.v1.Health", "portent.v1.OnDeviceModel"} < set(grpcurl(zoo, "list").split())
    assert json.loads(grpcurl(zoo, "grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    assert "google.api.HttpBody" in grpcurl(zoo, "describe", "google.cloud.ml.v1beta1.OnlinePredictionService")
    tensor = {"name": "x", "datatype": "INT8", "shape": [1, 2], "contents": {"int_contents": [1, -1]}}
    request = {"model_name": "int8", "inputs": [tensor]}
    reply = json.loads(grpcurl(zoo, "inference.GRPCInferenceService/ModelInfer", data=request))
    assert reply["rawOutputContents"] == ["Af8="]
    tensor["contents"]["int_contents"][0] = 300
    with pytest.raises(subprocess.CalledProcessError) as refused:
        grpcurl(zoo, "inference.GRPCInferenceService/ModelInfer", data=request)
    assert "holds 300" in refused.value.stderr


INFERENCE, SESSIONS = "inference.GRPCInferenceService", "portent.v1.OnDeviceModel"
PREDICT = "google.cloud.ml.v1beta1.OnlinePredictionService.Predict"
HEALTH = ["grpc.health.v1.Health.Check", "grpc.health.v1.Health.Watch"]  # gRPC itself serves these.
UNLISTED = "grpc.reflection.v1alpha.ServerReflection.ServerReflectionInfo"
ON_A_SESSION = [
    f"{SESSIONS}.{name}" for name in ("AddContext", "Execute", "CountTokens", "Score", "Clone", "DeleteSession")
]
# Who may call each method.
RULES = {
    "anyone": [*HEALTH, f"{INFERENCE}.ServerLive", f"{INFERENCE}.ServerReady"],
    "any key": [*ON_A_SESSION, f"{INFERENCE}.ServerMetadata", UNLISTED, UNLISTED.replace("v1alpha", "v1")],
    "viewer": [
        PREDICT,
        *(f"{INFERENCE}.Model{name}" for name in ("Infer", "StreamInfer", "Ready", "Metadata", "Config", "Statistics")),
        f"{INFERENCE}.RepositoryIndex",
        *(f"{SESSIONS}.{name}" for name in ("LoadModel", "StartSession", "GetDevicePerformance")),
    ],
    "editor": [f"{INFERENCE}.RepositoryModelLoad", f"{INFERENCE}.RepositoryModelUnload"],
}


def test_every_method_has_a_rule(zoo):
    listed = {method for service in grpcurl(zoo, "list").split() for method in grpcurl(zoo, "list", service).split()}
    assert listed | {UNLISTED} == {method for methods in RULES.values() for method in methods}
    # Reflection can leave a method out, but none can be declared without its Access.
    assert declared_rules("src/server/rpc") == {
        rule: len(set(methods) - set(HEALTH)) for rule, methods in RULES.items()
    }


def first_status(connection, method, request, key):
    """OK if a first message comes back."""
    metadata = [("authorization", f"Bearer {key}")] if key else []
    try:
        next(connection.unary_stream("/{}/{}".format(*method.rsplit(".", 1)))(request, metadata=metadata))
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


@pytest.mark.parametrize("project", ["default", "other"])
def test_every_method_holds_every_caller_to_its_rule(tmp_path, generated, project):
    keys = Keys(tmp_path / ".state")
    callers = keys.one_of_each()
    if project == "other":
        callers |= {"viewer": keys.add("viewer", "other"), "editor": callers["foreign"], "foreign": callers["editor"]}
    callers["editor of all"] = keys.add("editor", "*")
    model = generated("sessions_pb2").ModelRequest(project=project, model="absent")
    naming_a_project = {
        PREDICT: generated("prediction_pb2").PredictRequest(name=f"projects/{project}/models/absent"),
        f"{SESSIONS}.LoadModel": model,
        f"{SESSIONS}.StartSession": model,
    }
    statuses = {"UNAUTHENTICATED": 401, "PERMISSION_DENIED": 403}
    with serve(tmp_path, "--state", keys.state) as client, channel(client) as connection:
        for rule, methods in RULES.items():
            for method in methods if project == "default" else naming_a_project.keys() & methods:
                request = naming_a_project[method].SerializeToString() if method in naming_a_project else b""
                got = {who: first_status(connection, method, request, key) for who, key in callers.items()}
                assert "UNIMPLEMENTED" not in got.values(), method
                assert {who: statuses[got[who]] for who in got if got[who] in statuses} == REFUSALS[rule], method


def test_a_session_belongs_to_the_key_that_made_it(tmp_path, chat_folder, sessions):
    keys = Keys(tmp_path)
    owner, other = keys.add("viewer"), keys.add("editor", "*")
    with serve(chat_folder, "--state", keys.state) as client, channel(client) as connection:
        session = client.with_key(owner).session("smollm")
        session.add("Hi")
        request = sessions[0].SessionInput(session=session.path.split("/")[-1], input={"text": "a"})
        request.input.max_output_tokens = 1
        for method in ON_A_SESSION:
            got = [first_status(connection, method, request.SerializeToString(), key) for key in (other, owner)]
            assert got == ["NOT_FOUND", "OK"], method


def test_a_stream_that_is_open_ends_when_its_key_is_revoked(tmp_path):
    keys, requests = Keys(tmp_path / ".state"), queue.Queue()
    key = keys.add("viewer")
    with serve(tmp_path, "--state", keys.state) as client, channel(client) as connection:
        stream = connection.stream_stream(f"/{INFERENCE}/ModelStreamInfer")(
            iter(requests.get, None), metadata=[("authorization", f"Bearer {key}")], timeout=60
        )
        requests.put(b"")
        next(stream)
        keys.run("revoke", key)
        eventually(lambda: client.with_key(key).get("/v2").status_code == 401)
        requests.put(b"")
        assert stream.code().name == "UNAUTHENTICATED"
        requests.put(None)
