"""Changes to the served folder under load, and which models are in memory."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby

import graphs
import numpy as np
import onnx
import pytest
from handmade import times, write
from serving import eventually, serve

from bench.onnx_models import mlp
from bench.processes import SANITIZED


@contextmanager
def traffic(client):
    """Keeps predicting, and fails if one request does. Gives each caller's answers, without repeats, at the end."""
    running, answers = True, []

    def call():
        seen = []
        while running:
            seen.append(client.project().predict("m"))
        return [answer for answer, _ in groupby(seen)]

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(call) for _ in range(2)]
        try:
            yield answers
            time.sleep(0.2)
        finally:
            running = False
        answers += [caller.result() for caller in callers]


def in_memory(client):
    return {(labels["model"], labels["version"]) for labels, value in client.metrics()["portent_model_loaded"] if value}


def test_a_half_copied_version_waits_and_then_takes_over(tmp_path):
    graphs.save_times(tmp_path / "served/m/1", 1)
    whole = graphs.save_times(tmp_path / "whole", 2).read_bytes()
    with serve(tmp_path / "served") as client, traffic(client) as answers:
        (tmp_path / "served/m/2").mkdir()
        (tmp_path / "served/m/2/model.onnx").write_bytes(whole[: len(whole) // 2])
        client.wait_for_log('version "2" failed to load')
        assert client.project().predict("m") == 1
        (tmp_path / "served/m/2/model.onnx").write_bytes(whole)
        client.wait_for_log('version "1" unloaded')
    assert answers == [[1, 2]] * 2


def test_weights_that_are_missing_or_still_open_keep_a_version_back(tmp_path):
    graphs.save_times(tmp_path / "served/m/1", 1)
    source = write(tmp_path / "whole", times(2))
    with serve(tmp_path / "served") as client, traffic(client) as answers:
        shutil.copytree(source, tmp_path / "served/m/2", ignore=shutil.ignore_patterns("weights"))
        client.wait_for_log('version "2" failed to load')
        with (tmp_path / "served/m/2/weights").open("wb") as weights:
            weights.truncate(4)  # As a downloader does that sets the size first. It would load, and answer 0.
            time.sleep(1.5)
            weights.write((source / "weights").read_bytes())
        client.wait_for_log('version "1" unloaded')
    assert answers == [[1, 2]] * 2


def test_a_file_replaced_in_place_changes_the_answers_only_once_it_is_sound(tmp_path):
    file = graphs.save_times(tmp_path / "m", 1)
    with serve(tmp_path) as client, traffic(client) as answers:
        file.write_text("spoiled")
        client.wait_for_log("failed to load")
        (status,) = client.get("/v1/models/m").json()["model_version_status"]
        assert (status["state"], "cut short" in status["status"]["error_message"]) == ("AVAILABLE", True)
        file.unlink()
        graphs.save_times(tmp_path / "m", 2)
        client.wait_for_log("unloaded")
    assert answers == [[1, 2]] * 2


def test_external_weights_that_are_overwritten_do_not_reach_the_version_that_is_serving(tmp_path):
    whole, rows = mlp(tmp_path / ".whole.onnx"), np.ones((1, 32), np.float32)
    (tmp_path / "m").mkdir()
    onnx.save(onnx.load(whole), tmp_path / "m/m.onnx", save_as_external_data=True, location="w", size_threshold=0)
    with serve(tmp_path) as client:
        (tmp_path / "m/w").write_bytes(b"")
        np.testing.assert_array_equal(np.float32(client.predict("m", rows.tolist())), graphs.bare(whole, x=rows)[0])


def test_removing_a_version_falls_back_and_removing_the_last_ends_the_model(tmp_path):
    for version in (1, 2):
        graphs.save_times(tmp_path / f"m/{version}", version)
    with serve(tmp_path) as client:
        eventually(lambda: in_memory(client) == {("m", "2")})
        with traffic(client) as answers:
            shutil.rmtree(tmp_path / "m/2")
            client.wait_for_log("has left the folder")
        assert answers == [[2, 1]] * 2
        shutil.rmtree(tmp_path / "m")
        eventually(lambda: client.cloud("m", {"instances": [1]}).status_code == 404)


def test_the_default_folder_need_not_exist_at_start(tmp_path):
    with serve("", "--state", tmp_path) as client:
        graphs.save_times(tmp_path / "models/m", 3)
        client.wait_for_log("loaded in")
        assert client.project().predict("m") == 3


def test_a_request_under_way_outlives_its_version(tmp_path):
    graphs.save(tmp_path / "m/1", "count")
    with serve(tmp_path) as client:
        with client.begin("/v1/models/m:infer", {"input": graphs.FOREVER}):
            graphs.save_times(tmp_path / "m/2", 2)
            shutil.rmtree(tmp_path / "m/1")
            client.wait_for_log("has left the folder")
            assert client.project().predict("m") == 2
            assert "unloaded" not in client.server.log
        client.wait_for_log('version "1" unloaded')


@pytest.mark.skipif(SANITIZED, reason="a sanitizer holds on to freed memory")
def test_memory_levels_off_over_200_loads(tmp_path):
    with serve(mlp(tmp_path / "m.onnx")) as client:
        sizes = []
        for _ in range(200):
            assert client.post("/v2/repository/models/m/unload").ok
            assert client.post("/v2/repository/models/m/load").ok
            sizes.append(client.server.megabytes())
        assert client.server.log.count("loaded in") == 201
    assert min(sizes[150:]) - min(sizes[30:60]) < 3


@pytest.fixture
def place(tmp_path, smollm):
    """Puts the chat model in a folder."""

    def link(name):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "model.gguf").symlink_to(next(smollm.glob("*.gguf")))

    return link


def test_a_language_model_loads_on_first_use_and_unloads_when_idle(tmp_path, place):
    place("chat")
    with serve(tmp_path, "--idle-timeout", "0.3") as client:
        assert (in_memory(client), client.get("/v1/models/chat").json()["ready"]) == (set(), True)
        session = client.session("chat")
        first = session.answer("The sea is")
        time.sleep(1)
        assert in_memory(client) == {("chat", "1")}
        client.delete(session.path)
        client.wait_for_log("unloaded")
        assert client.session("chat").answer("The sea is") == first


def test_past_the_memory_budget_an_idle_model_makes_way_and_a_busy_one_does_not(tmp_path, place):
    place("a")
    place("b")
    with serve(tmp_path, "--model-memory-mb", "200") as client:
        session = client.session("a")
        refused = client.post("/v1/models/b/sessions")
        assert (refused.status_code, "--model-memory-mb" in refused.text) == (429, True)
        client.delete(session.path)
        assert client.session("b").answer("The sea is")
        assert in_memory(client) == {("b", "1")}


def test_a_session_keeps_the_version_that_it_started_on(tmp_path, place):
    place("chat/1")
    with serve(tmp_path) as client:
        session = client.session("chat")
        session.add("Mara kept bees.")
        before = session.answer(" She")
        place("chat/2")
        client.wait_for_log('version "2" loaded in')
        shutil.rmtree(tmp_path / "chat/1")
        client.wait_for_log("has left the folder")
        assert session.answer(" She") == before
        assert [(labels["version"], value) for labels, value in client.metrics()["portent_output_tokens_total"]] == [
            ("2", 0)
        ]
        client.delete(session.path)
        client.wait_for_log('version "1" unloaded')
