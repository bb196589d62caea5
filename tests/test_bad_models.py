"""No model file takes the server down.

test_models.py has the messages for some broken files, test_watching.py an ONNX file replaced under load, test_http.py
a loop that meets its deadline, test_convert.py faults in safetensors by name, and test_pull.py unsafe listings.
"""

import json
import os
import random
import shutil
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import graphs
import handmade
import numpy as np
import onnx
import pytest
from batching import Output, write_lines
from handmade import kept_at, language_model, tensor_model, text_model, times, write
from mock_hub import MockHub
from serving import Client, eventually

from bench.processes import PORTENT, ROOT, SANITIZED, Server

needs_a_cap = pytest.mark.skipif(SANITIZED, reason="a sanitizer cannot run under a cap on memory")


class Site:
    """A server whose sound model must answer after whatever the test does."""

    def __init__(self, folder):
        self.served, self.root = folder / "served", folder / "root"
        self.memory_cap = 3 * 2**30  # A trial load may reserve two of them.
        write(self.served / "sound", times(2))
        write_lines(self.root / "in.jsonl", [1])

    @contextmanager
    def serve(self, *flags, **variables):
        cap = [] if SANITIZED else ["prlimit", f"--data={self.memory_cap}", "--core=0"]
        command = [*cap, PORTENT, "serve", self.served, "--port=0", "--threads=1", "--allow-root", self.root, *flags]
        variables["PORTENT_KV_CACHE_MB"] = "16"
        with Server(command, variables=variables).wait_for_portent() as server:
            self.client = Client(server)
            self.api = self.client.project()
            try:
                yield self.client
            finally:
                assert server.process.poll() is None, server.log[-2000:]
            assert self.api.predict("sound") == 2
            assert server.stop() == 0, server.log[-2000:]

    def place(self, name, model):
        """Puts a model under the root. It is its files, or a function that fills its folder."""
        model(self.root / name) if callable(model) else write(self.root / name, model)
        return self.root / name

    def logged(self, words, times=1):
        server = self.client.server
        eventually(lambda: server.log.count(words) >= times or server.process.poll() is not None)

    def drop(self, folders):
        """Moves them into the served folder, and waits for a verdict on each."""
        for folder in folders:
            folder.rename(self.served / folder.name)
        for folder in folders:
            self.logged(f'model "{folder.name}" version')

    def run_job(self, folder, inputs="in.jsonl"):
        fields = {"uri": str(folder), "inputPaths": [inputs], "outputPath": f"out/{folder.name}"}
        response = self.api.post("jobs", {"jobId": folder.name, "predictionInput": fields})
        if not response.ok:
            assert response.status_code == 400, response.text
            return {"state": "FAILED", "errorMessage": response.text}
        eventually(lambda: "endTime" in self.api.get(f"jobs/{folder.name}").json())
        return self.api.get(f"jobs/{folder.name}").json()


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def hub():
    with MockHub() as hub:
        yield hub


@contextmanager
def arrived(site, way, models, *flags):
    """A server that has met each of the models."""
    folders = [site.place(name, model) for name, model in models.items()]
    if way == "at start":
        for folder in folders:
            folder.rename(site.served / folder.name)
    with site.serve(*flags) as client:
        if way == "dropped in":
            site.drop(folders)
        elif way == "deployed":
            for folder in folders:
                site.api.deploy(folder.name, "v", str(folder))
        yield client


WAYS = ["at start", "dropped in", "deployed"]


def predict(client, model, instance=1):
    return client.post(f"/v1/models/{model}:predict", {"instances": [instance]})


def complete(client, model, prompt="ba de ki", **options):
    return client.post("/v1/completions", {"model": model, "prompt": prompt, "temperature": 0} | options)


def said(client, model):
    response = complete(client, model)
    assert response.ok, response.text
    return response.json()["choices"][0]["text"]


def why_it_failed(site, model):
    (version,) = site.api.get(f"models/{model}/versions").json()["versions"]
    assert version["state"] == "FAILED", version
    return version["errorMessage"]


def damage(content, seeded, reach=None):
    """Cuts it short, or changes a few places among its first bytes."""
    content, reach = bytearray(content), reach or len(content)
    if seeded.random() < 0.2:
        return bytes(content[: seeded.randrange(seeded.choice([reach, len(content)]))])
    for _ in range(seeded.randint(1, 3)):
        at = seeded.randrange(reach)
        bit, digit = content[at] ^ 1 << seeded.randrange(8), seeded.choice(b"0123456789")
        patch = seeded.choice([bytes([bit]), bytes([bit]), bytes([digit]), b"\0", b"\xff" * 4])
        content[at : at + len(patch)] = patch
    return bytes(content)


def damage_json(content, seeded):
    """Mostly leaves it well formed, with one value of the wrong size or type."""
    if seeded.random() < 0.3:
        return damage(content, seeded)
    parent = document = json.loads(content)
    while True:
        key = seeded.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (isinstance(parent[key], dict | list) and parent[key] and seeded.random() < 0.85):
            parent[key] = seeded.choice([None, "", "x", 0, -1, 1, 0.5, 2**31 - 1, 2**32, 2**63, [], {}, [[]]])
            return json.dumps(document).encode()
        parent = parent[key]


def damaged_onnx(seeded):
    sound = seeded.choice([(ROOT / "examples/iris.onnx").read_bytes(), *tensor_model("count").values()])
    return {"model.onnx": damage(sound, seeded)}


def damaged_gguf(seeded):
    settings, weights = handmade.gguf_settings(seeded.choice(list(handmade.HEADS))), handmade.gguf_weights()
    if seeded.random() < 0.5:
        header, data = handmade.gguf_parts(settings, weights)
        return {"model.gguf": damage(header + data, seeded, seeded.choice([700, len(header)]))}
    key = seeded.choice(list(settings))
    settings[key] = seeded.choice([0, 1, 3, 1000, 2**31 - 1, 2**32 - 1, -1.0, float("nan"), "", ["a"], [0.0]])
    return {"model.gguf": b"".join(handmade.gguf_parts(settings, weights))}


def damaged_tokenizer(seeded):
    files = text_model()
    return files | {"tokenizer.json": damage_json(files["tokenizer.json"], seeded)}


def damaged_checkpoint(seeded):
    files = handmade.checkpoint()
    name = seeded.choice(["model.safetensors", "model.safetensors", "tokenizer.json", "config.json"])
    content = files[name]
    if name.endswith(".json"):
        return files | {name: damage_json(content, seeded)}
    end = 8 + int.from_bytes(content[:8], "little")
    header = damage_json(content[8:end], seeded)
    rewritten = len(header).to_bytes(8, "little") + header + content[end:]
    return files | {name: seeded.choice([rewritten, damage(content, seeded, end)])}


def damaged(count, seed):
    seeded, kinds = random.Random(seed), {"onnx": damaged_onnx, "gguf": damaged_gguf, "text": damaged_tokenizer}
    return {f"{kind}{i}": make(seeded) for kind, make in kinds.items() for i in range(count)}


def use(client, model):
    """Damage may leave a model that works, so any answer will do, as long as it is well formed."""
    if model.startswith("gguf"):
        responses = [complete(client, model), complete(client, model, "Größe 12", temperature=1, seed=1, top_p=0.9)]
    else:
        responses = [predict(client, model, instance) for instance in (3, [5.1, 3.5, 1.4, 0.2], "ba Größe")]
    for response in responses:
        assert response.ok or response.json()["error"], model


def few_and_many(few, many):
    return pytest.mark.parametrize("count", [few, pytest.param(many, marks=pytest.mark.slow)])


@few_and_many(3, 100)
@pytest.mark.parametrize("way", WAYS)
def test_damaged_files_serve_or_are_refused(site, way, count):
    models = damaged(count, way)
    with arrived(site, way, models, "--predict-timeout=5", "--model-memory-mb=1") as client:
        for model in models:
            use(client, model)


@few_and_many(2, 30)
def test_a_job_on_damaged_files_ends(site, count):
    write_lines(site.root / "mixed.jsonl", [3, [5.1, 3.5, 1.4, 0.2], "ba de"])
    with site.serve():
        for name, files in damaged(count, "job").items():
            job = site.run_job(write(site.root / name, files), "mixed.jsonl")
            assert job["state"] == "SUCCEEDED" or job["errorMessage"], name


@few_and_many(12, 300)
def test_a_damaged_checkpoint_is_converted_or_refused(site, hub, count):
    seeded = random.Random(0)
    with site.serve("--model-memory-mb=1", HF_ENDPOINT=hub.url) as client:
        for model in (f"gguf{i}" for i in range(count)):
            hub.publish(f"org/{model}", damaged_checkpoint(seeded))
            done = site.api.deploy(model, "v", f"hf://org/{model}")
            use(client, model)
            assert "error" in done or complete(client, model).status_code != 503, model


def test_a_checkpoint_with_weights_that_are_not_numbers_is_converted_or_refused(site, hub):
    files = handmade.checkpoint()
    content = files["model.safetensors"]
    start = 8 + int.from_bytes(content[:8], "little")
    with site.serve(HF_ENDPOINT=hub.url) as client:
        for i, value in enumerate([np.nan, np.inf, 3e38]):
            values = np.full((len(content) - start) // 4, value, np.float32)
            hub.publish(f"org/m{i}", files | {"model.safetensors": content[:start] + values.tobytes()})
            site.api.deploy(f"gguf{i}", "v", f"hf://org/m{i}")
            use(client, f"gguf{i}")


def repeated_token():
    """libllama asserts that tokens are distinct."""
    settings = handmade.gguf_settings("ours") | {"tokenizer.ggml.tokens": [*handmade.TOKENS[:-1], "a"]}
    return {"model.gguf": b"".join(handmade.gguf_parts(settings, handmade.gguf_weights()))}


def tree(feature, threshold):
    """Reads that feature of values below the threshold."""
    return tensor_model(f"""(float[n, 1] x) => (float[n, 1] y) {{ y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1,
        nodes_treeids = [0, 0, 0, 0, 0], nodes_nodeids = [0, 1, 2, 3, 4], nodes_featureids = [0, {feature}, 0, 0, 0],
        nodes_modes = ["BRANCH_LT", "BRANCH_LEQ", "LEAF", "LEAF", "LEAF"],
        nodes_values = [{threshold}.0, 0.0, 0.0, 0.0, 0.0], nodes_truenodeids = [1, 3, 0, 0, 0],
        nodes_falsenodeids = [2, 4, 0, 0, 0], target_treeids = [0, 0, 0], target_nodeids = [2, 3, 4],
        target_ids = [0, 0, 0], target_weights = [1.0, 2.0, 3.0]>(x) }}""")


CRASHES_AT_LOAD = {"tree": tree(-2_000_000_000, 100), "twins": repeated_token()}
CRASHES_ON_A_VALUE = {
    "tree": (tree(-2_000_000_000, -100), [-200]),
    "unpool": (
        tensor_model("""(int64[1, 1, 1] at) => (float[1, 1, 2] y) <float[1, 1, 1] x = {1}> {
            y = MaxUnpool<kernel_shape = [2], strides = [2]>(x, at) }"""),
        [[400_000_000_000]],
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_file_that_crashes_its_library_fails_alone(site, way):
    with arrived(site, way, CRASHES_AT_LOAD):
        for model in CRASHES_AT_LOAD:
            assert why_it_failed(site, model)


@pytest.mark.slow  # A job is tried three times, seconds apart.
def test_a_file_that_crashes_its_library_fails_its_job(site):
    with site.serve():
        assert site.run_job(write(site.root / "twins", repeated_token()))["state"] == "FAILED"


@pytest.mark.parametrize("name", CRASHES_ON_A_VALUE)
def test_a_graph_that_crashes_on_a_value_costs_only_that_request(site, name):
    files, instance = CRASHES_ON_A_VALUE[name]
    with arrived(site, "at start", {name: files}) as client:
        assert "error" in predict(client, name, instance).json()


@pytest.mark.parametrize("decoder", handmade.HEADS)
def test_a_language_model_with_weights_that_are_not_numbers_answers_or_fails(site, decoder):
    models = {}
    for i, name in enumerate(["token_embd.weight", "blk.0.attn_k.weight", "output.weight"]):
        for value in ("nan", "inf"):
            weights = handmade.gguf_weights()
            weights[name][:] = value
            models[f"gguf{i}{value}"] = {
                "model.gguf": b"".join(handmade.gguf_parts(handmade.gguf_settings(decoder), weights))
            }
    with arrived(site, "at start", models) as client:
        for model in models:
            for options in ({}, {"temperature": 1, "top_p": 0.5}, {"temperature": 1, "grammar": 'root ::= "ba"'}):
                assert complete(client, model, **options).json()


@pytest.mark.parametrize("way", ["at start", "dropped in"])
def test_a_pipe_in_place_of_a_file_holds_nothing_up(site, way):
    def fill(name, folder):
        write(folder, {"weights": times(3), "model.gguf": {}}.get(name, text_model()))
        (folder / name).unlink(missing_ok=True)
        os.mkfifo(folder / name)

    names = ["model.onnx", "model.gguf", "weights", "tokenizer.json", "portent.toml"]
    models = {name.replace(".", "_"): partial(fill, name) for name in names}
    with arrived(site, way, models) as client:
        assert [model for model in models if predict(client, model, "ba").ok] == []


def test_a_file_overwritten_in_place_changes_no_answer_until_it_is_sound(site):
    def models(seed):
        made = {decoder: language_model(decoder, seed) for decoder in handmade.HEADS}
        return made | {"graph": times(seed), "weights": times(seed, 50_000), "text": text_model(handmade.WORDS[seed:])}

    def answers():
        given = {model: client.predict(model, ["zu" if model == "text" else 1]) for model in tensor_files}
        return given | {decoder: said(client, decoder) for decoder in handmade.HEADS}

    tensor_files = {"graph": "model.onnx", "weights": "weights", "text": "tokenizer.json"}
    files = tensor_files | dict.fromkeys(handmade.HEADS, "model.gguf")
    with arrived(site, "at start", models(3)) as client:
        before = answers()
        assert "decoder: libllama" in client.server.log and "decoder: Portent's" in client.server.log
        for model, name in files.items():
            with (site.served / model / name).open("r+b", buffering=0) as file:
                file.write(b"\x7f" * len(models(3)[model][name]))
                assert answers() == before
                file.truncate(0)
                assert answers() == before
        site.logged("failed to load", len(files))
        assert answers() == before
        for model, sound in models(5).items():
            write(site.served / model, sound)
        eventually(lambda: all(answer != before[model] for model, answer in answers().items()))


@pytest.mark.parametrize("source", ["folder", "API"])
def test_a_file_spoiled_while_it_was_out_of_memory_is_tried_again_before_it_loads(site, tmp_path, source):
    spoiled = CRASHES_AT_LOAD | {"cut": {"model.gguf": language_model()["model.gguf"][:-1]}}
    sound = {name: tree(0, 100) if name == "tree" else language_model() for name in spoiled}
    with arrived(site, "deployed" if source == "API" else "at start", sound, "--state", tmp_path / "state") as client:
        for name, files in spoiled.items():
            copy = site.served / name
            if source == "API":
                (operation,) = [
                    operation["name"].split("/")[-1]
                    for operation in site.api.get("operations").json()["operations"]
                    if operation["metadata"]["modelName"].endswith(name)
                ]
                copy = tmp_path / "state/versions" / operation / "model"
            assert client.post(f"/v2/repository/models/{name}/unload").ok
            write(copy, files)
            assert not client.post(f"/v2/repository/models/{name}/load").ok
            response = predict(client, name, [1]) if name == "tree" else complete(client, name)
            assert response.status_code == 503


SECRET = np.float32(777)


def multiplying_by(tensor, place):
    """A graph that multiplies by this tensor, which it keeps in that place."""
    constant = "factor = Constant<value = float[1] {1}>()"
    if place == "initializer":
        model = handmade.graph("(float[n] x) => (float[n] y) { y = Mul(x, factor) }")
        model.graph.initializer.append(tensor)
    elif place == "sparse":
        model = handmade.graph("(float[n] x) => (float[n] y) { y = Mul(x, factor) }")
        indices = onnx.numpy_helper.from_array(np.int64([0]))
        model.graph.sparse_initializer.add(values=tensor, indices=indices, dims=[1])
    elif place == "attribute":
        model = handmade.graph(f"(float[n] x) => (float[n] y) {{ {constant} y = Mul(x, factor) }}")
        model.graph.node[0].attribute[0].t.CopyFrom(tensor)
    elif place == "subgraph":
        model = handmade.graph("""(float[n] x) => (float[n] y) <bool go = {1}> { y = If<
            then_branch = a() => (float[n] z) { z = Mul(x, factor) },
            else_branch = b() => (float[n] z) { z = Neg(x) }>(go) }""")
        model.graph.node[0].attribute[0].g.initializer.append(tensor)
    else:
        function = f'<domain: "local", opset_import: ["" : 17]> Scale(a) => (b) {{ {constant} b = Mul(a, factor) }}'
        model = handmade.graph("(float[n] x) => (float[n] y) { y = local.Scale(x) }", function)
        model.functions[0].node[0].attribute[0].t.CopyFrom(tensor)
    return model.SerializeToString()


def escapes(secret):
    """Models that take their weight from that file, which is outside their folders."""
    models = {}
    for place in ("initializer", "sparse", "attribute", "subgraph", "function"):
        for name, location in {"up": f"../../{secret.parent.name}/{secret.name}", "absolute": secret}.items():
            models[f"{place}_{name}"] = {"model.onnx": multiplying_by(kept_at(location), place)}

    twice = kept_at("weights")
    twice.external_data.add(key="location", value=str(secret))
    models["twice"] = {"model.onnx": multiplying_by(twice, "initializer"), "weights": b""}
    # A field of the kind "group" is one that protobuf passes over, and a simpler reader may stop at.
    models["behind_a_group"] = {"model.onnx": b"\xa3\x06\xa4\x06" + models["initializer_up"]["model.onnx"]}

    def linked(location, link, target, before=b""):
        files = {"model.onnx": before + multiplying_by(kept_at(location), "initializer")}
        return lambda folder: (write(folder, files) / link).symlink_to(target)

    return models | {
        "linked_file": linked("weights", "weights", secret),
        "linked_folder": linked(f"data/{secret.name}", "data", secret.parent),
        "linked_behind_a_group": linked("weights", "weights", secret, b"\xa3\x06\xa4\x06"),
    }


@pytest.fixture
def secret(tmp_path):
    return write(tmp_path / "outside", {"secret": SECRET.tobytes()}) / "secret"


@pytest.mark.parametrize("way", ["at start", "deployed"])
def test_weights_outside_the_models_folder_are_not_read(site, secret, way):
    models = escapes(secret)
    with arrived(site, way, models) as client:
        assert [model for model in models if predict(client, model).ok] == []


def test_a_job_reads_no_weights_outside_the_models_folder(site, secret):
    with site.serve():
        for name, model in escapes(secret).items():
            site.run_job(site.place(name, model))
            assert SECRET not in Output(site.root / "out" / name).results, name


def test_weights_beside_the_graph_are_read_wherever_it_keeps_them(site):
    places = ["initializer", "sparse", "attribute", "subgraph", "function"]
    models = {place: times(3) | {"model.onnx": multiplying_by(kept_at("weights"), place)} for place in places}
    with arrived(site, "at start", models) as client:
        for place in places:
            os.truncate(site.served / place / "weights", 0)
        assert {place: client.predict(place, [1]) for place in places} == {place: [3] for place in places}


def test_a_folder_of_links_into_a_cache_serves(site, tmp_path):
    """As the Hugging Face cache lays a model out. Its weights are beside what the graph's link leads to."""
    blobs = write(tmp_path / "blobs", {f"{name}-hash": content for name, content in times(3).items()})
    for name in times(3):
        (write(site.served / "m", {}) / name).symlink_to(blobs / f"{name}-hash")
    with site.serve() as client:
        assert client.predict("m", [1]) == [3]


def test_a_range_of_weights_past_the_end_of_their_file_is_refused(site):
    models = {}
    for i, fields in enumerate([{"offset": 4}, {"offset": -4}, {"offset": 2**63 - 2, "length": 4}, {"length": 2**40}]):
        tensor = kept_at("weights")
        for key, value in fields.items():
            tensor.external_data.add(key=key, value=str(value))
        models[f"m{i}"] = times(3) | {"model.onnx": multiplying_by(tensor, "initializer")}
    with arrived(site, "at start", models):
        assert all(why_it_failed(site, model) for model in models)


ENDLESS_LOOP = tensor_model(f"""(float[n] x) => (float[n] y) <int64 steps = {{{graphs.FOREVER}}}, bool go = {{1}}> {{
    y = Loop<body = step(int64 i, bool more, float[n] sum) => (bool again, float[n] next) {{
        again = Identity(more) next = Neg(sum) }}>(steps, go, x) }}""")
# One operator that takes hours, on 16 MiB.
ENDLESS_AT_LOAD = tensor_model("""(float[n] x) => (float[n] y) <int64[4] shape = {1, 1, 2048, 2048}> {
    wide = ConstantOfShape(shape)
    all = MaxPool<kernel_shape = [1024, 1024]>(wide) total = ReduceSum<keepdims = 0>(all) y = Add(x, total) }""")
ENDLESS_OPERATOR = tensor_model("""(int64[4] shape) => (float y) {
    wide = ConstantOfShape(shape) all = MaxPool<kernel_shape = [1024, 1024]>(wide)
    y = ReduceSum<keepdims = 0>(all) }""")
LOAD_TIMEOUT = "20" if SANITIZED else "2"


@pytest.mark.slow
def test_a_loop_with_no_end_is_stopped_at_warm_up_and_at_each_deadline(site):
    with arrived(site, "at start", {"m": ENDLESS_LOOP}, "--predict-timeout=1") as client:
        assert predict(client, "m").status_code in (503, 504)


@pytest.mark.parametrize("way", WAYS)
def test_a_graph_that_never_finishes_loading_fails_at_a_deadline(site, monkeypatch, way):
    monkeypatch.setenv("PORTENT_LOAD_TIMEOUT", LOAD_TIMEOUT)
    with arrived(site, way, {"m": ENDLESS_AT_LOAD}):
        assert why_it_failed(site, "m")


CLASSIFIERS = {
    "crashes": "logits = ai.onnx.ml.LinearRegressor<coefficients = [1.0], targets = 5000000>(ids)",
    "loops": f"""steps = Constant<value_int = {graphs.FOREVER}>() go = Constant<value = bool {{1}}>()
        logits = Loop<body = step(int64 i, bool more, float[n, t] sum) => (bool again, float[n, t] next) {{
            again = Identity(more) next = Neg(sum) }}>(steps, go, ids)""",
}


@pytest.mark.parametrize("fault", CLASSIFIERS)
def test_a_bad_safety_model_fails_only_the_model_that_names_it(site, monkeypatch, fault):
    monkeypatch.setenv("PORTENT_LOAD_TIMEOUT", LOAD_TIMEOUT)
    guard = tensor_model(f"""(int64[n, t] input_ids, int64[n, t] attention_mask) => (float[n, k] logits) {{
        ids = Cast<to = 1>(input_ids) {CLASSIFIERS[fault]} }}""")
    write(site.root / "guard", text_model() | guard | {"portent.toml": b'output.activation = "sigmoid"'})
    write(site.served / "chat", language_model() | {"portent.toml": f'safety_model = "{site.root}/guard"'.encode()})
    with site.serve() as client:
        response = complete(client, "chat")
        assert (response.status_code, "is not a model" in response.text) == (503, False)


def test_a_load_that_never_finishes_can_be_cancelled_and_lets_the_server_stop(site):
    write(site.root / "m", ENDLESS_AT_LOAD)
    with site.serve() as client:
        site.api.post("models", {"name": "m"})
        operation = site.api.post("models/m/versions", {"name": "v", "deploymentUri": "m"}).json()
        eventually(lambda: children(client.server))
        assert client.post(f"/v1/{operation['name']}:cancel").ok
        assert site.api.wait(operation)["error"]["code"] == 1
        shutil.copytree(site.root / "m", site.served / "other")
        eventually(lambda: children(client.server))


def children(server):
    return "".join(file.read_text() for file in Path(f"/proc/{server.process.pid}/task").glob("*/children")).split()


def test_one_operator_that_never_finishes_costs_its_callers_only_their_deadline(site):
    with arrived(site, "at start", {"m": ENDLESS_OPERATOR}, "--predict-timeout=1", "--drain-timeout=0.1") as client:
        for _ in range(2):
            assert predict(client, "m", [1, 1, 2048, 2048]).status_code == 504


GREEDY = {
    "at once": "(int64[1] size) => (float y) { all = ConstantOfShape(size) y = ReduceSum<keepdims = 0>(all) }",
    "by doubling": """(int64[1] size) => (float y) <float[1] one = {1}, bool go = {1}> {
        all = Loop<body = step(int64 i, bool more, float[a] part) => (bool again, float[b] next) {
            again = Identity(more) next = Concat<axis = 0>(part, part) }>(size, go, one)
        y = ReduceSum<keepdims = 0>(all) }""",
}


@needs_a_cap
@pytest.mark.parametrize("name", GREEDY)
def test_a_graph_that_wants_all_the_memory_fails_and_gives_it_back(site, name):
    site.memory_cap = 2**30
    with arrived(site, "at start", {"m": tensor_model(GREEDY[name])}) as client:
        assert "error" in predict(client, "m", [2**40]).json()
        assert predict(client, "m", [2]).ok
        assert client.server.megabytes() < 200


@needs_a_cap
def test_a_file_that_wants_all_the_memory_to_load_fails_alone(site):
    site.memory_cap = 2**30

    def hollow(name, files):
        return lambda folder: os.truncate(write(folder, files) / name, 2**36)

    constant = f"""(float[n] x) => (float[n] y) <int64[1] size = {{{2**40}}}> {{
        all = ConstantOfShape(size) total = ReduceSum(all) y = Add(x, total) }}"""
    models = {"constant": tensor_model(constant), "weights": hollow("weights", times(3))}
    models |= {"tokenizer": hollow("tokenizer.json", text_model()), "settings": hollow("portent.toml", text_model())}
    with arrived(site, "at start", models) as client:
        for model in models:
            assert "error" in predict(client, model, "ba" if model == "tokenizer" else 1).json(), model


def files_under(folder):
    return {file for file in folder.rglob("*") if not file.is_dir()}


def repositories_that_name(path):
    checkpoint = handmade.checkpoint()
    index = json.dumps({"weight_map": {"lm_head.weight": path}}).encode()
    shards = {path: checkpoint.pop("model.safetensors"), "model.safetensors.index.json": index}
    return {
        "listing": {f"{path}.gguf": language_model()["model.gguf"]},
        "commit": times(3),
        "shard": checkpoint | shards,
        "weights": {"model.onnx": multiplying_by(kept_at(path), "function"), path: SECRET.tobytes()},
    }


def test_no_part_of_a_hubs_reply_makes_a_server_write_outside_the_version(site, tmp_path, hub):
    with site.serve("--state", tmp_path / "deep/in/state", HF_ENDPOINT=hub.url):
        before = files_under(tmp_path)
        for i, path in enumerate(["../" * 4 + "escaped", "../" * 6 + "escaped", f"{tmp_path}/escaped"]):
            for part, files in repositories_that_name(path).items():
                hub.publish("org/m", files)
                if part == "commit":
                    hub.heads["org/m"], hub.commits[path] = path, files
                assert "error" in site.api.deploy(part, f"v{i}", "hf://org/m")
                assert files_under(tmp_path) == before, (part, path)


def test_a_servers_token_goes_to_no_other_host(site, hub):
    hub.publish("org/m", times(3))
    with MockHub() as other, site.serve(HF_ENDPOINT=hub.url, HF_TOKEN="secret"):
        other.commits = hub.commits
        hub.token, hub.files_at, hub.pages_at, hub.page_size = "secret", other, other, 1
        assert site.api.deploy("m", "v", "hf://org/m")["response"]["state"] == "READY"
    assert [request.authorization for request in other.requests] == [None] * 3


def test_a_redirect_reads_no_file_of_the_servers(site, hub, tmp_path):
    hub.publish("org/m", times(3))
    write(tmp_path / "disk/org/m/resolve" / hub.heads["org/m"], times(3))
    hub.files_at = SimpleNamespace(url=(tmp_path / "disk").as_uri())
    with site.serve(HF_ENDPOINT=hub.url):
        assert "error" in site.api.deploy("m", "v", "hf://org/m")
