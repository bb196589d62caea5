"""Everything at once, for seconds or, under `slow`, a quarter of an hour. Every answer is checked.

It is here for grpcio. SOAK_SECONDS sets the length of the long run, and -s shows the figures.
"""

import base64
import gzip
import http.client
import io
import itertools
import json
import os
import random
import shutil
import socket
import struct
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import graphs
import grpc
import handmade
import numpy as np
import pytest
from PIL import Image
from serving import eventually, serve
from stubs import generate
from tritonclient.grpc import service_pb2, service_pb2_grpc

from bench.processes import SANITIZED

WORDS = [f"w{i}" for i in range(20_000)]
WEIGHTS = 250_000  # A megabyte, so that a version that is never freed shows.
TOKENS = {"ours": 40, "libllama": 6}
PATIENCE = 120


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    """The generated modules for sessions.proto."""
    generated = generate(tmp_path_factory.mktemp("stubs"), "sessions.proto")
    return generated("sessions_pb2"), generated("sessions_pb2_grpc")


def solo_answers(client, model, count):
    """Prompts whose answers all differ, and those answers."""
    seeded, answers = random.Random(0), {}

    def complete(prompt, **options):
        body = {"model": model, "prompt": prompt, "max_tokens": TOKENS[model]} | options
        return client.post("/v1/completions", body).json()["choices"][0]["text"]

    while len(answers) < count:
        prompt = " ".join(["ba de ki"] * seeded.choice([0, 30]) + seeded.choices(handmade.WORDS, k=4))
        answer = complete(prompt, temperature=0)
        # libllama rounds differently in a batch, so it gets no prompt with a near tie, which some seed would break.
        seeds = range(10 if model == "libllama" else 0)
        if all(complete(prompt, temperature=0.1, seed=seed) == answer for seed in seeds):
            answers[answer] = prompt
    return [(prompt, answer) for answer, prompt in answers.items()]


class Site:
    """What the callers share: the server, the right answers, and the versions that come and go."""

    def __init__(self, client, folder, sessions, prompts):
        self.client, self.folder, self.sessions = client, folder, sessions
        self.answers = {"ours": solo_answers(client, "ours", prompts)}
        self.answers["libllama"] = solo_answers(client, "libllama", prompts // 8)
        self.numbers, self.over = itertools.count(1), threading.Event()
        # A version multiplies by its number. These are the one that is known to serve, and the last that was offered.
        self.live, self.offered = {"watched": 1, "deployed": 1}, {"watched": 1, "deployed": 1}
        assert "response" in client.project().deploy("deployed", "v1", str(folder / "watched/1"))

    def replace_in_folder(self, model, version, files):
        handmade.write(self.folder / ".arriving", files).rename(self.folder / model / str(version))
        path = f"models/{model}/versions/{version}"
        eventually(lambda: self.client.project().get(path).json().get("isDefault"))
        for old in set((self.folder / model).iterdir()) - {self.folder / model / str(version)}:
            shutil.rmtree(old.rename(self.folder / ".leaving"))

    def reload(self):
        api, done = self.client.project(), Counter()
        for version in itertools.count(2):
            self.offered = dict.fromkeys(self.offered, version)
            files = handmade.times(version, WEIGHTS)
            self.replace_in_folder("watched", version, files)
            self.live["watched"] = version
            assert "response" in api.deploy("deployed", f"v{version}", str(self.folder / f"watched/{version}"))
            assert api.post(f"models/deployed/versions/v{version}:setDefault").ok
            self.live["deployed"] = version
            assert api.delete(f"models/deployed/versions/v{version - 1}").ok
            decoder = list(TOKENS)[version % 2]
            self.replace_in_folder(decoder, version, handmade.language_model(decoder))
            done["reloads"] += 3
            if self.over.is_set():
                return done


class Caller:
    """Does one thing after another at random, on connections that it mostly keeps."""

    def __init__(self, site, seed):
        self.site, self.seeded, self.channel = site, random.Random(seed), None
        self.connection = http.client.HTTPConnection("127.0.0.1", site.client.server.port, timeout=PATIENCE)
        self.messages, self.stubs = site.sessions
        self.reconnect()

    def reconnect(self):
        self.connection.close()
        if self.channel:
            self.channel.close()
        address = f"127.0.0.1:{self.site.client.server.grpc_port}"
        self.channel = grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)])
        self.inference = service_pb2_grpc.GRPCInferenceServiceStub(self.channel)
        self.on_device = self.stubs.OnDeviceModelStub(self.channel)

    def send(self, path, body, headers=None, method="POST"):
        self.connection.request(method, path, body if isinstance(body, bytes) else json.dumps(body), headers or {})
        response = self.connection.getresponse()
        content = response.read()
        assert response.status == 200, (path, content)
        return content

    def post(self, path, body, headers=None):
        return json.loads(self.send(path, body, headers))

    def events(self, path, body):
        lines = self.send(path, body).splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith(b"data: {")]

    def unique_rows(self):
        """Integers that no other request has, and now and then enough of them to be parsed on a worker."""
        shape = self.seeded.choices([(1, 1), (3, 5), (20, 50), (100, 400)], [50, 30, 18, 2])[0]
        return (next(self.site.numbers) << 20) + np.arange(np.prod(shape)).reshape(shape)

    def unique_float(self):
        return next(self.site.numbers) % 2**24

    def cloud_ml(self):
        rows = self.unique_rows().tolist()
        body = json.dumps({"instances": rows}).encode()
        packed = (gzip.compress(body, 1), {"Content-Encoding": "gzip"}) if self.seeded.random() < 0.3 else (body,)
        assert self.post("/v1/projects/default/models/int64:predict", *packed) == {"predictions": rows}

    def shared_run(self):
        value = self.unique_float()
        assert self.post("/v1/models/negate:predict", {"instances": [value]}) == {"predictions": [-value]}

    def edge_raw(self):
        values = np.arange(self.seeded.choice([1, 100, 50_000]), dtype=np.float32) + self.unique_float()
        body = {"input": base64.b64encode(values).decode(), "inputType": "raw", "outputType": "raw"}
        assert base64.b64decode(self.post("/v1/models/negate:infer", body)["output"]) == (-values).tobytes()

    def open_inference(self):
        rows = self.unique_rows()
        tensor = {"name": "x", "datatype": "INT64", "shape": rows.shape, "data": rows.ravel().tolist()}
        reply = self.post("/v2/models/int64/infer", {"id": str(rows[0, 0]), "inputs": [tensor]})
        assert (reply["id"], reply["outputs"][0]["data"]) == (str(rows[0, 0]), tensor["data"])

    def grpc_infer(self):
        rows = self.unique_rows()
        tensor = {"name": "x", "datatype": "INT64", "shape": rows.shape}
        request = service_pb2.ModelInferRequest(
            model_name="int64", inputs=[tensor], raw_input_contents=[rows.tobytes()]
        )
        if self.seeded.random() < 0.8:
            reply = self.inference.ModelInfer(request, timeout=PATIENCE)
        else:
            (message,) = self.inference.ModelStreamInfer(iter([request]), timeout=PATIENCE)
            reply = message.infer_response
        assert reply.raw_output_contents == [rows.tobytes()]

    def texts(self):
        ids = [next(self.site.numbers) % len(WORDS) for _ in range(self.seeded.randint(1, 4))]
        texts = ["w0 " * self.seeded.randrange(40) + WORDS[i] for i in ids]
        reply = self.post("/v1/embeddings", {"model": "text", "input": texts})
        assert [entry["embedding"] for entry in reply["data"]] == [[i + 3] for i in ids]

    def image(self):
        pixels, file = np.frombuffer(next(self.site.numbers).to_bytes(12), np.uint8).reshape(2, 2, 3), io.BytesIO()
        Image.fromarray(pixels).save(file, "PNG")
        assert self.post("/v1/models/image:predict", file.getvalue()) == {"predictions": [pixels.tolist()]}

    def fault(self):
        value = 1000 + next(self.site.numbers)
        assert str(value) in self.post("/v1/projects/default/models/uint8:predict", {"instances": [[value]]})["error"]

    def changing_version(self):
        model, value = self.seeded.choice(list(self.site.live)), self.unique_float()
        oldest = self.site.live[model]
        factor, product = self.post(f"/v1/models/{model}:predict", {"instances": [1, value]})["predictions"]
        assert oldest <= factor <= self.site.offered[model]
        assert np.float32(product) == np.float32(factor) * np.float32(value)

    def pick_prompt(self):
        model = self.seeded.choices(list(TOKENS), [4, 1])[0]
        return model, *self.seeded.choice(self.site.answers[model])

    def openai_stream(self):
        model, prompt, answer = self.pick_prompt()
        body = {"model": model, "prompt": prompt, "max_tokens": TOKENS[model], "temperature": 0, "stream": True}
        assert "".join(event["choices"][0]["text"] for event in self.events("/v1/completions", body)) == answer

    def session_stream(self):
        model, prompt, answer = self.pick_prompt()
        path = "/v1/sessions/" + self.post(f"/v1/models/{model}/sessions", {})["session"]
        *chunks, summary = self.events(f"{path}:execute", {"text": prompt, "max_output_tokens": TOKENS[model]})
        assert ("".join(chunk["text"] for chunk in chunks), summary["output_tokens"]) == (answer, TOKENS[model])
        self.send(path, b"", method="DELETE")

    def start_grpc_stream(self, model, **options):
        session = self.on_device.StartSession(self.messages.ModelRequest(model=model), timeout=PATIENCE)
        request = self.messages.SessionInput(session=session.session, input=options)
        return session, self.on_device.Execute(request, timeout=PATIENCE)

    def grpc_stream(self):
        model, prompt, answer = self.pick_prompt()
        session, stream = self.start_grpc_stream(model, text=prompt, max_output_tokens=TOKENS[model])
        assert "".join(event.response.text for event in stream) == answer
        self.on_device.DeleteSession(session, timeout=PATIENCE)

    def vanish(self, connection):
        if self.seeded.random() < 0.5:  # With a reset, as a killed process does that has bytes unread.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()

    def vanish_while_sending(self):
        request = b"POST /v1/models/negate:infer HTTP/1.1\r\nHost: localhost\r\nContent-Length: 500000\r\n\r\n"
        connection = self.site.client.connect()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, self.seeded.randrange(2))  # Bytes and end as one.
        connection.sendall((request + b" " * 200_000)[: self.seeded.choice([20, len(request), 200_000])])
        self.vanish(connection)

    def vanish_while_queued(self):
        """The first runs until it is stopped, and the rest wait behind it. Then the model must be free."""
        connections = [self.site.client.begin("/v1/models/count:infer", {"input": graphs.FOREVER}) for _ in range(3)]
        time.sleep(self.seeded.uniform(0, 0.005))
        for connection in self.seeded.sample(connections, 3):
            self.vanish(connection)
        steps = next(self.site.numbers) % 500
        assert self.post("/v1/models/count:predict", {"instances": [steps]}) == {"predictions": [steps]}

    def vanish_in_mid_stream(self):
        model, prompt, _ = self.pick_prompt()
        body = {"model": model, "prompt": prompt, "max_tokens": 400, "stream": True}
        connection = self.site.client.begin("/v1/completions", body)
        assert connection.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
        self.vanish(connection)

    def vanish_in_mid_grpc_stream(self):
        """It leaves its session to expire."""
        model, prompt, answer = self.pick_prompt()
        _, stream = self.start_grpc_stream(model, text=prompt)
        first = next(stream).response.text
        assert answer.startswith(first) or first.startswith(answer)
        stream.cancel() if self.seeded.random() < 0.5 else self.reconnect()

    def run(self):
        common = [self.cloud_ml, self.shared_run, self.edge_raw, self.open_inference, self.grpc_infer, self.texts]
        common += [self.image, self.fault, self.changing_version]
        streams = [self.openai_stream, self.session_stream, self.grpc_stream]
        rare = [self.vanish_while_sending, self.vanish_while_queued, self.vanish_in_mid_stream]
        rare += [self.vanish_in_mid_grpc_stream, self.reconnect]
        actions, done = common * 6 + streams * 3 + rare, Counter()
        try:
            while not (done and self.site.over.is_set()):
                for action in self.seeded.sample(actions, len(actions)):
                    action()
                    done[action.__name__] += 1
        finally:
            self.connection.close()
            self.channel.close()
        return done


def usage(server):
    process = f"/proc/{server.process.pid}"
    descriptors, threads = len(os.listdir(f"{process}/fd")), len(os.listdir(f"{process}/task"))
    return {"MB resident": server.megabytes(), "descriptors": descriptors, "threads": threads}


def report(name, before, values):
    """Prints the median of each fifth of the run, and gives the growth from the middle one to the last."""
    fifths = [round(np.median(part)) for part in np.array_split(values, 5)]
    print(f"{name}: {before:.0f} before, by fifths {fifths}, at most {max(values):.0f}")
    return fifths[4] - fifths[2]


@pytest.mark.parametrize("seconds", [3, pytest.param(int(os.environ.get("SOAK_SECONDS", 900)), marks=pytest.mark.slow)])
def test_under_mixed_load_every_answer_is_right_and_usage_levels_off(tmp_path, sessions, seconds):
    is_long = seconds >= 60
    for name in ("int64", "uint8", "negate", "image", "count"):
        graphs.save(tmp_path, name)
    handmade.write(tmp_path / "text", handmade.text_model(WORDS))
    handmade.write(tmp_path / "watched/1", handmade.times(1, WEIGHTS))
    for decoder in TOKENS:
        handmade.write(tmp_path / decoder / "1", handmade.language_model(decoder))

    # No timeout may hide a hang-up that was missed.
    flags = ["--io-timeout=3600", "--predict-timeout=3600", f"--session-timeout={60 if SANITIZED else 10}"]
    with serve(tmp_path, "--kv-cache-mb=4", *flags) as client:
        site = Site(client, tmp_path, sessions, prompts=400 if is_long else 24)
        assert "decoder: libllama" in client.server.log and "decoder: Portent's" in client.server.log
        idle, samples, start = usage(client.server), [], time.monotonic()
        with ThreadPoolExecutor(7) as pool:
            work = [pool.submit(site.reload), *(pool.submit(Caller(site, seed).run) for seed in range(6))]
            try:
                while len(samples) < 10 or time.monotonic() < start + seconds:
                    if any(part.done() for part in work):
                        break
                    time.sleep(0.1)
                    samples.append(usage(client.server))
            finally:
                site.over.set()
        done = sum((part.result() for part in work), Counter())
        print(f"\nIn {seconds} s: {done.total():,} actions, {dict(sorted(done.items()))}")
        growth = {name: report(name, idle[name], [sample[name] for sample in samples]) for name in idle}
        eventually(lambda: usage(client.server)["descriptors"] <= idle["descriptors"] + 2)

    if is_long:
        assert growth["descriptors"] <= 8 and growth["threads"] <= 8
        assert growth["MB resident"] <= 10 or SANITIZED
