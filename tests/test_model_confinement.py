"""Neither a model nor a hub reaches a file or a host that it should not."""

import json
import os
from types import SimpleNamespace

import handmade
import numpy as np
import onnx
import pytest
from batching import Output
from handmade import kept_at, language_model, times, write
from mock_hub import MockHub
from model_site import arrived, predict, why_it_failed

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
