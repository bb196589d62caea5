"""The cases of test_field_cases.py, on gRPC's methods. Its tests are imported, and run on the FORMATS below."""

import json
from functools import cache
from types import SimpleNamespace

import grpc
import pytest
from field_cases import decoy_beside, never_opened
from stubs import generate
from test_field_cases import *  # noqa: F403
from wire_formats import INSTANCES, REQUESTS, CloudMl, Format, Refused, dumps, loads, lone, planted, rows_of, shape_of

STATUSES = {"INVALID_ARGUMENT": 400, "NOT_FOUND": 404, "RESOURCE_EXHAUSTED": 429}
INFERENCE, SESSIONS = "/inference.GRPCInferenceService/", "/portent.v1.OnDeviceModel/"
pb = SimpleNamespace()


@pytest.fixture(scope="module", autouse=True)
def messages(tmp_path_factory):
    names = ["http_body", "cloud_ml", "inference", "sessions"]
    generated = generate(tmp_path_factory.mktemp("messages"), *(f"{name}.proto" for name in names))
    vars(pb).update({name: generated(f"{name}_pb2") for name in names})


@cache
def channel(client):
    return grpc.insecure_channel(f"127.0.0.1:{client.server.grpc_port}")


def start(client, method, request):
    """Every method is called as a stream of one request, which on the wire is what a unary call is."""
    data = request if isinstance(request, bytes) else request.SerializeToString()
    return channel(client).stream_stream(method)(iter([data]), timeout=600)


def finish(call, reply):
    try:
        return [reply.FromString(message) for message in call]
    except grpc.RpcError as error:
        raise Refused(STATUSES.get(error.code().name, error.code()), error.details()) from None


class Rpc(Format):
    def begin(self, *arguments, **options):
        call = start(self.client, self.method, self.request(*arguments, **options))
        return SimpleNamespace(call=call, close=call.cancel)

    def ask(self, *arguments, **options):
        return self.read(self.begin(*arguments, **options).call)


class Predict(Rpc, CloudMl):
    carries = INSTANCES | REQUESTS
    method = "/google.cloud.ml.v1beta1.OnlinePredictionService/Predict"

    def request(self, rows, **parameters):
        body = {"data": dumps(CloudMl.request(self, rows, **parameters)[1])}
        return pb.cloud_ml.PredictRequest(name=f"projects/default/models/{self.model}", http_body=body)

    def read(self, call):
        (body,) = finish(call, pb.http_body.HttpBody)
        return CloudMl.read(self, loads(body.data))


class ModelInfer(Rpc):
    carries = REQUESTS | {"tensors", "halves", "maps", "shapes"}
    method = INFERENCE + "ModelInfer"

    def request(self, rows, shape=None):
        tensor = {"name": self.name, "datatype": self.datatype, "shape": shape or shape_of(rows)}
        request = pb.inference.ModelInferRequest(model_name=self.model, inputs=[tensor])
        self.fill(request, self.array(rows))
        return request

    def fill(self, request, array):
        request.raw_input_contents.append(array.tobytes())

    def reply(self, call):
        return finish(call, pb.inference.ModelInferResponse)[0]

    def read(self, call):
        reply = self.reply(call)
        return lone(
            {
                output.name: rows_of(output.datatype, output.shape, data, output.parameters["keys"].string_param)
                for output, data in zip(reply.outputs, reply.raw_output_contents, strict=True)
            }
        )


class ModelInferContents(ModelInfer):
    carries = ModelInfer.carries - {"halves"}

    def fill(self, request, array):
        getattr(request.inputs[0].contents, f"{self.datatype.lower()}_contents").extend(array.flatten().tolist())


class ModelStreamInfer(ModelInfer):
    method = INFERENCE + "ModelStreamInfer"

    def reply(self, call):
        """A fault in a stream has a message and no status."""
        (reply,) = finish(call, pb.inference.ModelStreamInferResponse)
        if words := reply.error_message:
            raise Refused(429 if "try again" in words else 404 if "there is no" in words else 400, words)
        return reply.infer_response


class Execute(Rpc):
    carries = REQUESTS | {"prompts", "sessions"}
    method = SESSIONS + "Execute"
    session = None

    def request(self, prompt, json_schema=None, **options):
        if not self.session:
            call = start(self.client, SESSIONS + "StartSession", pb.sessions.ModelRequest(model=self.model))
            self.session = finish(call, pb.sessions.SessionId)[0].session
        if json_schema:
            options["json_schema"] = planted(json.dumps(json_schema).encode())
        request = pb.sessions.SessionInput(session=self.session, input={"text": prompt} | options)
        return planted(request.SerializeToString())

    def read(self, call):
        *chunks, last = finish(call, pb.sessions.ExecuteEvent)
        self.input_tokens = last.complete.input_tokens
        return [chunk.response.text for chunk in chunks]


FORMATS = [Predict, ModelInfer, ModelInferContents, ModelStreamInfer, Execute]


@pytest.mark.parametrize("method", ["RepositoryModelLoad", "RepositoryModelUnload", "ModelMetadata", "LoadModel"])
def test_a_name_cannot_make_a_method_load_what_is_outside_the_folder(servers, method):
    client = servers("floats")
    service, request = {
        "ModelMetadata": (INFERENCE, pb.inference.ModelRequest(name="floats", version="../../decoy")),
        "LoadModel": (SESSIONS, pb.sessions.ModelRequest(model="../decoy")),
    }.get(method, (INFERENCE, pb.inference.RepositoryModelRequest(model_name="../decoy")))
    with never_opened(decoy_beside(client)), pytest.raises(Refused) as refused:
        finish(start(client, service + method, request), pb.inference.Empty)
    assert refused.value.status == 400, refused.value
    assert ModelInfer(client, "floats").ask([[1, 2]]) == [[1, 2]]
