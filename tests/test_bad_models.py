"""No damaged model file takes the server down.

test_models.py has the messages for some broken files, test_watching.py an ONNX file replaced under load, test_http.py
a loop that meets its deadline, test_convert.py faults in safetensors by name, and test_pull.py unsafe listings.
"""

import json
import os
import random
from functools import partial

import handmade
import numpy as np
import pytest
from batching import write_lines
from handmade import language_model, tensor_model, text_model, times, write
from model_site import WAYS, arrived, complete, predict, said, why_it_failed
from serving import eventually

from bench.processes import ROOT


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
            done = site.api.deploy(f"gguf{i}", "v", f"hf://org/m{i}")
            use(client, f"gguf{i}")
            assert "error" in done or complete(client, f"gguf{i}").status_code != 503, value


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
