"""One small adapter for each way of asking a model, so that a case is written once and tried on all of them.

An adapter's `carries` says which cases can be put in it:

served      it is a request, with a status, that can be hung up on
named       the request names its model
tensors     it takes a model's tensors, and has one answer for each row
halves      float16 can be sent
maps        a ZipMap output can come back
decimals    numbers are written out, so one that is out of range can be
json        values are JSON
strings     so is a string, which may be given as base64
instances   rows are separate, and may be images
shapes      the caller states a shape
texts       it takes texts for a model with a tokenizer
prompts     it takes a prompt for a language model
sessions    it has a context that outlives a call
"""

import base64
import http.client
import json
import re
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
from batching import Output, tf_record

from bench.processes import PORTENT

DTYPES = {"FP16": "float16", "FP32": "float32", "INT64": "int64", "UINT8": "uint8"}
VERTEX = {"AIP_PREDICT_ROUTE": "/predict", "AIP_HEALTH_ROUTE": "/health"}

# Stand-ins for what Python's own writers refuse to write.
DEEP_LISTS, DEEP_OBJECTS, NOT_UTF8 = "<lists>", "<objects>", "<?>"
PLANTED = {
    f'"{DEEP_LISTS}"': b"[" * 30_000 + b"]" * 30_000,
    f'"{DEEP_OBJECTS}"': b'{"a":' * 3000 + b"1" + b"}" * 3000,
    NOT_UTF8: b"\xf0\x9f\xab",
}


def planted(data):
    for mark, content in PLANTED.items():
        data = data.replace(mark.encode(), content)
    return data


def dumps(value):
    return planted(json.dumps(value).encode())


def loads(data):
    """Unlike json.loads, this fails on half a character, written as bytes or as an escape."""
    value = json.loads(data.decode())
    json.dumps(value, ensure_ascii=False).encode()
    return value


def base64_of(data):
    return base64.b64encode(data).decode()


class Refused(Exception):
    """A format's own way of refusing counts as its HTTP status, and a fault in an instance or a record as 400."""

    def __init__(self, status, message):
        super().__init__(status, message)
        self.status, self.message = status, message


class Format:
    """`ask(rows)` gives a list with an entry for each row or, if there are several outputs, such a list for each.

    For a language model, `ask(prompt, **options)` gives the chunks of the answer. Both may raise Refused.
    """

    carries = frozenset()
    truncated = None  # The rows that the last answer said were cut.

    def __init__(self, client, model, name="x", datatype="FP32"):
        self.client, self.model, self.name, self.datatype = client, model, name, datatype

    def array(self, rows):
        return np.array(rows, DTYPES[self.datatype])


def by_output(predictions):
    if predictions and isinstance(predictions[0], dict) and len(predictions[0]) > 1:
        return {name: [prediction[name] for prediction in predictions] for name in predictions[0]}
    return predictions


def lone(outputs):
    return next(iter(outputs.values())) if len(outputs) == 1 else outputs


def csv_line(row):
    return ",".join(map(json.dumps, row))


def send(client, method, path, body=None, headers=None):
    """Sends the path as it is spelled, which `requests` would not, and returns the connection without reading."""
    connection = http.client.HTTPConnection("127.0.0.1", client.server.port, timeout=120)
    connection.request(method, path, body, headers or {})
    return connection


def receive(connection):
    with closing(connection):
        response = connection.getresponse()
        return response, response.read()


class Http(Format):
    """A subclass has `request`, which gives a path, a body and perhaps headers, and `read`, for the reply."""

    def begin(self, *arguments, **options):
        """Closing what this returns hangs up."""
        path, body, *headers = self.request(*arguments, **options)
        return send(self.client, "POST", path, body if isinstance(body, bytes) else dumps(body), *headers)

    def ask(self, *arguments, **options):
        response, body = receive(self.begin(*arguments, **options))
        if response.status != 200:
            assert (response.status in (429, 503)) == ("Retry-After" in response.headers)
            error = loads(body)["error"]
            raise Refused(response.status, error if isinstance(error, str) else error["message"])
        if response.headers["Content-Type"].startswith("text/event-stream"):
            data = [line.removeprefix(b"data: ") for line in body.splitlines() if line.startswith(b"data: ")]
            return self.read([loads(event) for event in data if event != b"[DONE]"])
        size = int(response.headers.get("Inference-Header-Content-Length", len(body)))
        return self.read(loads(body[:size]), *([body[size:]] if body[size:] else []))


JSON_TENSORS = frozenset({"tensors", "halves", "maps", "decimals", "json", "strings"})
INSTANCES = JSON_TENSORS | {"instances", "texts"}
REQUESTS = frozenset({"served", "named"})


class CloudMl(Http):
    carries = INSTANCES | REQUESTS
    path = "/v1/projects/default/models/{}:predict"

    def request(self, rows, **parameters):
        return self.path.format(self.model), {"instances": rows} | ({"parameters": parameters} if parameters else {})

    def read(self, reply):
        if "error" in reply:
            assert list(reply) == ["error"]
            raise Refused(400, reply["error"])
        self.truncated = reply.get("truncated")
        return by_output(reply["predictions"])


class CloudMlCsv(CloudMl):
    carries = REQUESTS | {"tensors", "halves", "maps", "decimals"}
    path = "/v1beta1/projects/default/models/{}:predict"

    def request(self, rows):
        return super().request(list(map(csv_line, rows)))


class Vertex(CloudMl):
    carries = CloudMl.carries - {"named"}
    path = VERTEX["AIP_PREDICT_ROUTE"]


class TfRows(CloudMl):
    path = "/v1/models/{}:predict"


class TfColumns(Http):
    carries = JSON_TENSORS | REQUESTS

    def request(self, rows):
        return f"/v1/models/{self.model}:predict", {"inputs": rows}

    def read(self, reply):
        return reply["outputs"]


class Edge(Http):
    carries = JSON_TENSORS | REQUESTS

    def request(self, rows, **fields):
        return f"/v1/models/{self.model}:infer", {"input": rows, "outputFormat": "namedObject"} | fields

    def read(self, reply):
        outputs = {}
        for (name, flat), shape, code in zip(
            reply["output"].items(), reply["outputDims"][0], reply["outputDataTypes"], strict=True
        ):
            if reply["outputType"] == "raw":
                flat = np.frombuffer(base64.b64decode(flat), onnx.helper.tensor_dtype_to_np_dtype(code)).tolist()
            outputs[name] = flat if isinstance(flat[0], dict) else np.array(flat, object).reshape(shape).tolist()
        return lone(outputs)


class EdgeRaw(Edge):
    carries = REQUESTS | {"tensors", "halves"}

    def request(self, rows):
        return super().request(base64_of(self.array(rows).tobytes()), inputType="raw", outputType="raw")


class EdgeProto(Edge):
    carries = REQUESTS | {"tensors", "halves", "maps", "shapes"}

    def request(self, rows, shape=None):
        tensor = onnx.numpy_helper.from_array(self.array(rows))
        tensor.dims[:] = shape or list(tensor.dims)
        return super().request(base64_of(tensor.SerializeToString()), inputType="pb")


def shape_of(rows):
    return [len(rows), *shape_of(rows[0] if rows else [0, 0])] if isinstance(rows, list) else []


def strings_in(data):
    while data:
        end = 4 + int.from_bytes(data[:4], "little")
        yield data[4:end].decode()
        data = data[end:]


def rows_of(datatype, shape, data, keys=None):
    """An output of the Open Inference Protocol."""
    if isinstance(data, bytes):
        data = list(strings_in(data)) if datatype == "BYTES" else np.frombuffer(data, DTYPES[datatype]).tolist()
    rows = np.array(data, object).reshape(shape).tolist()
    return [dict(zip(map(str, json.loads(keys)), row, strict=True)) for row in rows] if keys else rows


class OpenInference(Http):
    carries = JSON_TENSORS | REQUESTS | {"shapes"}

    def request(self, rows, shape=None):
        tensor = {"name": self.name, "datatype": self.datatype, "shape": shape or shape_of(rows), "data": rows}
        return f"/v2/models/{self.model}/infer", {"inputs": [tensor]}

    def read(self, reply, tail=b""):
        outputs = {}
        for output in reply["outputs"]:
            parameters = output.get("parameters", {})
            size = parameters.get("binary_data_size", 0)
            data, tail = output.get("data", tail[:size]), tail[size:]
            outputs[output["name"]] = rows_of(output["datatype"], output["shape"], data, parameters.get("keys"))
        return lone(outputs)


class OpenInferenceBinary(OpenInference):
    carries = REQUESTS | {"tensors", "halves", "maps", "shapes"}

    def request(self, rows, shape=None):
        path, body = super().request(rows, shape)
        data = self.array(body["inputs"][0].pop("data")).tobytes()
        body["inputs"][0]["parameters"] = {"binary_data_size": len(data)}
        head = dumps(body | {"parameters": {"binary_data_output": True}})
        return path, head + data, {"Inference-Header-Content-Length": len(head)}


class Embeddings(Http):
    carries = REQUESTS | {"texts"}

    def request(self, texts, **fields):
        return "/v1/embeddings", {"model": self.model, "input": texts} | fields

    def read(self, reply):
        self.truncated = reply.get("truncated")
        return [entry["embedding"] for entry in reply["data"]]


class Sessions(Http):
    carries = REQUESTS | {"prompts", "sessions"}
    session = None

    def request(self, prompt, **options):
        if not self.session:
            response, body = receive(send(self.client, "POST", f"/v1/models/{self.model}/sessions"))
            if response.status != 200:
                raise Refused(response.status, loads(body)["error"])
            self.session = loads(body)["session"]
        return f"/v1/sessions/{self.session}:execute", {"text": prompt} | options

    def read(self, events):
        self.input_tokens = events[-1]["input_tokens"]
        return [event["text"] for event in events[:-1]]


class Completions(Http):
    carries = REQUESTS | {"prompts"}
    stream = False

    def request(self, prompt, max_output_tokens, json_schema=None, **options):
        options |= {"model": self.model, "stream": self.stream, "temperature": 0, "max_tokens": max_output_tokens}
        if json_schema:
            options["response_format"] = {"type": "json_schema", "json_schema": {"name": "s", "schema": json_schema}}
        return self.wrap(prompt, options)

    def wrap(self, prompt, options):
        return "/v1/completions", {"prompt": prompt} | options

    def text(self, choice):
        return choice["text"]

    def read(self, reply):
        return [self.text(chunk["choices"][0]) for chunk in (reply if self.stream else [reply])]


class Chat(Completions):
    def wrap(self, prompt, options):
        return "/v1/chat/completions", {"messages": [{"role": "user", "content": prompt}]} | options

    def text(self, choice):
        return choice["delta" if self.stream else "message"].get("content") or ""


class StreamedCompletions(Completions):
    stream = True


class StreamedChat(Chat):
    stream = True


class PredictCommand(Format):
    """The model is the one in the client's served folder, and files go under its root."""

    carries = INSTANCES
    file = "in.jsonl"

    def content(self, rows):
        return b"".join(dumps(row) + b"\n" for row in rows)

    def ask(self, rows, truncate=False):
        file = Path(tempfile.mkdtemp(prefix="j", dir=self.client.root)) / self.file
        file.write_bytes(self.content(rows))
        return by_output(self.run(file, truncate))

    def command(self, verb, *arguments, truncate):
        command = [PORTENT, verb, self.client.folder / self.model, *arguments, *["--truncate"] * truncate]
        result = subprocess.run(command, capture_output=True, timeout=300)
        if result.returncode == 1:
            raise Refused(400, result.stderr.decode())
        assert result.returncode in (0, 3), result.stderr
        return result

    def run(self, file, truncate):
        result = self.command("predict", file, truncate=truncate)
        self.truncated = [int(line) - 1 for line in re.findall(rb"line (\d+) was truncated", result.stderr)]
        return [loads(line) for line in result.stdout.splitlines()]


class PredictCsv(PredictCommand):
    carries = CloudMlCsv.carries - REQUESTS
    file = "in.csv"

    def content(self, rows):
        return "".join(csv_line(row) + "\n" for row in rows).encode()


class PredictRequestFile(PredictCommand):
    carries = INSTANCES - {"texts"}
    file = "in.json"

    def content(self, rows):
        return dumps({"instances": rows})


class Batch(PredictCommand):
    def start(self, file, output, truncate):
        self.command("batch", "--input", file, "--output", output, truncate=truncate)

    def run(self, file, truncate):
        output = Output(file.with_name("out"))
        self.start(file, output.folder, truncate)
        for error in map(loads, output.text("errors_stats").splitlines()):
            raise Refused(400, error["error"])
        cut = [run for run in output.lines("sources") if run.get("truncated")]
        self.truncated = [run["line"] - 1 + index for run in cut for index in range(run["count"])]
        return [loads(line) for line in output.text().splitlines()]


class BatchCsv(Batch, PredictCsv):
    carries = PredictCsv.carries


class BatchTfRecord(Batch):
    carries = INSTANCES - {"texts", "strings"}
    file = "in.tfrecord"

    def content(self, rows):
        return b"".join(tf_record(dumps(row)) for row in rows)


class Job(Batch):
    def start(self, file, output, truncate):
        api, name = self.client.project(), file.parent.name
        given = {"modelName": f"projects/default/models/{self.model}", "inputPaths": [str(file)]}
        given |= {"outputPath": str(output)} | ({"truncate": True} if truncate else {})
        response = api.post("jobs", {"jobId": name, "predictionInput": given})
        assert response.ok, response.text
        if (job := api.wait_for_job(name))["state"] != "SUCCEEDED":
            assert "signal" not in job["errorMessage"]
            raise Refused(400, job["errorMessage"])


class BatchOfPrompts(Batch):
    carries = frozenset({"prompts"})

    def ask(self, prompt, **options):
        return super().ask([{"text": prompt} | options])["text"]
