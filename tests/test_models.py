"""Real models, the layout of the served folder, and files that are broken."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import graphs
import numpy as np
import onnx
import pytest
import requests
from graphs import bare
from serving import refusal, run, serve
from skl2onnx import to_onnx
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from tokenizers import Tokenizer

from bench.onnx_models import mlp
from bench.processes import PORTENT, ROOT, SANITIZED, Server


def test_minilm_equals_the_bare_runtime_on_texts_of_different_lengths(minilm):
    tokenizer = Tokenizer.from_file(str(minilm / "tokenizer.json"))
    tokenizer.no_padding()
    instances = [
        {"input_ids": e.ids, "attention_mask": e.attention_mask, "token_type_ids": e.type_ids}
        for e in map(tokenizer.encode, ["Hello.", "A much longer sentence, about the weather in Lisbon."])
    ]
    with serve(minilm / "model.onnx") as client:
        for instance, prediction in zip(instances, client.predict("model", instances), strict=True):
            (expected,) = bare(minilm / "model.onnx", **{name: np.array([ids]) for name, ids in instance.items()})
            np.testing.assert_array_equal(np.float32(prediction), expected[0])


def test_a_scikit_learn_classifier_answers_with_its_label_and_a_map(tmp_path):
    rows, labels = load_wine(return_X_y=True)
    rows = rows.astype(np.float32)
    forest = RandomForestClassifier(5, random_state=0).fit(rows, labels)
    onnx.save(to_onnx(forest, rows[:1]), tmp_path / "wine.onnx")
    expected_labels, expected_maps = bare(tmp_path / "wine.onnx", X=rows)
    with serve(tmp_path) as client:
        predictions = client.predict("wine", rows.tolist())
    assert [p["output_label"] for p in predictions] == expected_labels.tolist()
    assert [{int(k): np.float32(v) for k, v in p["output_probability"].items()} for p in predictions] == expected_maps


def test_external_weights_are_found_beside_the_model(tmp_path):
    whole = mlp(tmp_path / ".whole.onnx")
    (tmp_path / "big").mkdir()
    onnx.save(onnx.load(whole), tmp_path / "big/model.onnx", save_as_external_data=True, location="weights.bin")
    rows = np.ones((2, 32), np.float32)
    with serve(tmp_path) as client:
        np.testing.assert_array_equal(np.float32(client.predict("big", rows.tolist())), bare(whole, x=rows)[0])


@pytest.mark.parametrize("mixes", [False, True])
def test_callers_at_the_same_moment_each_get_what_they_would_alone(tmp_path, mixes):
    file = graphs.save(tmp_path, "mixes_rows") if mixes else mlp(tmp_path / "mlp.onnx")
    rows = np.random.default_rng(0).normal(size=(300, 1, 2 if mixes else 32)).astype(np.float32)
    with serve(file) as client, ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda row: client.predict(file.stem, row.tolist()), rows))
        if mixes or not SANITIZED:  # Only quick runs are shared, and a sanitizer's may not be.
            assert ("share a run" in client.server.log) != mixes
    np.testing.assert_array_equal(np.float32(answers[::10]), [bare(file, x=row)[0] for row in rows[::10]])


def test_the_highest_sound_version_is_the_default(tmp_path):
    for version in (2, 9, 10):
        graphs.save(
            tmp_path / f"m/v{version}", "any", f"(float x) => (float y) <float v = {{{version}}}> {{ y = Mul(x, v) }}"
        )
    graphs.save(tmp_path / "m/working-copy", "scalar")
    graphs.save(tmp_path / "m/3", "scalar")
    (tmp_path / "m/v11").mkdir()
    (tmp_path / "m/v11/model.onnx").write_text("half a download")
    with serve(tmp_path) as client:
        assert client.predict("m", [1]) == [10]
        assert client.predict("m/versions/v9", [1]) == [9]
        assert client.infer("m/versions/v2", {"input": [1]}).json()["output"] == [2]
        assert client.cloud("m/versions/v11", {"instances": [1]}).status_code == 503


def test_broken_files_say_why_and_the_others_serve(tmp_path, smollm, minilm):
    graphs.save(tmp_path, "negate")
    gguf = next(smollm.glob("*.gguf")).read_bytes()[:3_000_000]
    causes = {
        "cut.onnx": ((minilm / "model.onnx").read_bytes()[:5000], "cut short"),
        "empty.onnx": (b"", "ONNX Runtime cannot load it"),
        "short.gguf": (gguf, "cut short"),
        "text.gguf": (b"version https://git-lfs.github.com/spec/v1\n", "not a valid GGUF"),
    }
    for name, (content, _) in causes.items():
        (tmp_path / name).write_bytes(content)
    with serve(tmp_path) as client:
        for name, (_, cause) in causes.items():
            response = client.infer(name.split(".")[0], {"input": [1]})
            assert (response.status_code, cause in response.json()["error"]) == (503, True), response.text
        assert client.predict("negate", [1]) == [-1]


def test_a_gguf_that_makes_ggml_abort_takes_only_itself_down(tmp_path, smollm):
    graphs.save(tmp_path, "negate")
    content = bytearray(next(smollm.glob("*.gguf")).read_bytes())
    key = b"tokenizer.ggml.tokens"
    # The second token becomes a copy of the third, and libllama asserts that tokens are distinct.
    first, second = content.index(b"<repo_name>", content.index(key)), content.index(b"<file_sep>", content.index(key))
    content[second : second + 10] = content[content.index(b"<reponame>", first) :][:10]
    (tmp_path / "twins.gguf").write_bytes(content)
    with serve(tmp_path) as client:
        assert "crashed a trial load" in client.post("/v1/models/twins/sessions").json()["error"]
        assert client.predict("negate", [1]) == [-1]


def test_two_files_for_one_model_are_named(tmp_path):
    graphs.save(tmp_path / "m", "negate")
    graphs.save(tmp_path / "m", "scalar")
    with serve(tmp_path) as client:
        assert '"m/negate.onnx", "m/scalar.onnx"' in client.infer("m", {"input": [1]}).json()["error"]


def test_names_with_spaces_accents_and_capitals_serve(tmp_path):
    shutil.copy(ROOT / "examples/iris.onnx", tmp_path / "Mon modèle.ONNX")
    with serve(tmp_path) as client:
        assert client.predict("Mon modèle", [[5.1, 3.5, 1.4, 0.2]])[0]["output_label"] == "setosa"


def test_tritons_folders_and_ollamas_names_serve(tmp_path):
    (tmp_path / "iris:small/3/model.onnx").mkdir(parents=True)
    shutil.copy(ROOT / "examples/iris.onnx", tmp_path / "iris:small/3/model.onnx/model.onnx")
    with serve(tmp_path) as client:
        assert len(client.predict("iris:small", [[1, 2, 3, 4]])) == 1
        assert client.get("/v1/models/iris:small").json()["model_version_status"][0]["version"] == "3"
        assert client.get("/v1/models/iris:small:predict").status_code == 405
        assert requests.options(f"{client.server.url}/v1/models/iris:small", timeout=60).status_code == 204


def test_a_model_that_is_too_new_is_explained_without_the_runtimes_source(tmp_path):
    model = onnx.load(ROOT / "examples/iris.onnx")
    model.ir_version = 99
    onnx.save(model, tmp_path / "new.onnx")
    assert "new.onnx failed: Unsupported model IR version: 99" in refusal("inspect", tmp_path / "new.onnx")


def test_variables_stand_in_for_flags(zoo_folder):
    variables = {"PORTENT_PATH": str(zoo_folder / "negate.onnx"), "PORTENT_PORT": "0", "PORTENT_THREADS": "3"}
    with Server([PORTENT, "serve"], variables=variables).wait_for_portent() as server:
        assert "computing on 3 threads" in server.log


def test_a_port_in_use_and_a_missing_folder_are_explained(zoo, tmp_path):
    assert "--port" in refusal("serve", tmp_path, "--port", str(zoo.server.port))
    assert "cannot read" in refusal("serve", tmp_path / "no", "--port=0")


def test_inspect_shows_the_signature(zoo_folder):
    assert 'input "x": uint8[?, 2, 2, 3]' in run("inspect", zoo_folder / "image.onnx")
