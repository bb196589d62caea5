"""Graphs that never finish, or that want all the memory."""

import os
import shutil

import graphs
import pytest
from batching import Output, write_lines
from handmade import language_model, tensor_model, text_model, times, write
from model_site import WAYS, arrived, complete, needs_a_cap, predict, why_it_failed
from serving import children, eventually

from bench.processes import SANITIZED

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


def test_a_job_keeps_to_the_servers_cap_on_working_memory(site):
    write_lines(site.root / "sizes.jsonl", [[2], [2**27]])
    with site.serve("--max-run-mb=64"):
        site.run_job(site.place("m", tensor_model(next(iter(GREEDY.values())))), "sizes.jsonl")
    assert "--max-run-mb" in Output(site.root / "out/m").results[1]["error"]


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
