"""Metrics, logs and request ids."""

import json

import graphs
from serving import Keys, serve, total


def test_predictions_are_counted_by_route_status_and_model(zoo_folder):
    with serve(zoo_folder / "negate.onnx") as client:
        client.predict("negate", [1, 2, 3])
        client.predict("negate", [1])
        client.fault("negate", ["a"])
        client.infer("absent", {})
        metrics = client.metrics()
    route = "POST /v1/projects/{project}/models/{model}:predict"
    assert [total(metrics, "requests_total", route=route, status=s) for s in ("OK", "INVALID_ARGUMENT")] == [2, 1]
    assert total(metrics, "requests_total", status="NOT_FOUND") == 1
    counts = ["model_success_seconds", "model_failure_seconds", "queue_seconds", "run_seconds", "batch_size"]
    assert [total(metrics, f"{name}_count", model="negate") for name in counts] == [2, 1, 2, 2, 2]
    assert (total(metrics, "batch_size_sum"), total(metrics, "batch_size_bucket", le="2")) == (4, 1)
    assert 0 < total(metrics, "run_seconds_sum") < total(metrics, "model_success_seconds_sum")


def test_tokens_and_cache_hits_are_counted(chat_folder):
    with serve(chat_folder) as client:
        session = client.session("smollm")
        context = session.add("Mara kept bees on the roof of the old mill.")
        _, summary = session.execute(" Every spring", max_output_tokens=7, ignore_eos=True)
        metrics = client.metrics()
    names = ["context_tokens_total", "prompt_tokens_total", "cached_tokens_total", "output_tokens_total"]
    assert [total(metrics, name) for name in names] == [context, context + summary["input_tokens"], context, 7]
    assert total(metrics, "first_token_seconds_count") == 1


def test_json_logs_have_request_ids_and_no_payload_or_key(tmp_path):
    keys = Keys(tmp_path / ".state")
    key = keys.add("viewer")
    graphs.save(tmp_path, 'odd "name"', graphs.GRAPHS["negate"])
    with serve(tmp_path, "--log-format", "json", "--access-log", "--state", keys.state) as anonymous:
        client = anonymous.with_key(key)
        failed = client.infer('odd "name"', {"input": [1, "PAYLOAD"]})
        assert "PAYLOAD" in failed.text
        assert client.get("/v1/models/a%0Ab", headers={"X-Request-Id": "mine-1"}).headers["X-Request-Id"] == "mine-1"
        assert client.get("/v2", headers={"X-Request-Id": "not plain"}).headers["X-Request-Id"] != "not plain"
        client.delete("/v1/sessions/PAYLOAD")
        log = client.server.log
    lines = {line.get("id"): line for line in map(json.loads, log.splitlines())}
    line = lines[failed.headers["X-Request-Id"]]
    assert (line["model"], line["status"], line["key_id"]) == ('odd "name"', "INVALID_ARGUMENT", key.split("_")[1])
    assert lines["mine-1"]["model"] == "a\nb"
    assert "PAYLOAD" not in log
    assert key.split("_")[2] not in log


def test_metrics_can_be_turned_off(zoo_folder):
    with serve(zoo_folder / "negate.onnx", "--no-metrics") as client:
        assert (client.predict("negate", [1]), client.get("/metrics").status_code) == ([-1], 404)
