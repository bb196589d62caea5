"""Texts, against sentence-transformers and transformers' pipelines."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import graphs
import numpy as np
import openai
import pytest
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from serving import eventually, refusal, run, serve
from tiny_llama import TEXTS

from bench.onnx_models import CROSS_ENCODER, SENTIMENT, cross_encoder, sentiment
from bench.texts import mixed_texts

LONG = "The river rose and the orchard stood in water. " * 60
SAMPLES = [*TEXTS, "", *mixed_texts(30)]
IDS = "(int64[n, t] input_ids, int64[n, t] token_type_ids) => (int64[n, t] ids, int64[n, t] types) {} "
ECHO = IDS.format("{ ids = Identity(input_ids) types = Identity(token_type_ids) }")


def variant(source, folder, files):
    """The same graph beside other side files. None removes one."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.onnx"))
    (folder / "model.onnx").symlink_to(source / "model.onnx")
    for name, text in files.items():
        (folder / name).unlink() if text is None else (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def reference():
    return SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")


@pytest.fixture(scope="module")
def texts(tmp_path_factory, minilm):
    folder = tmp_path_factory.mktemp("texts")
    for name, model in {"minilm": minilm, "sentiment": sentiment(), "ranker": cross_encoder()}.items():
        (folder / name).symlink_to(model)
    with serve(folder) as client:
        yield client


def test_a_model_pulled_by_name_gives_the_vectors_of_sentence_transformers(texts, reference):
    np.testing.assert_allclose(texts.predict("minilm", SAMPLES), reference.encode(SAMPLES), atol=2e-6)


def test_a_text_has_the_same_vector_alone_and_among_other_callers_texts(texts):
    alone = [texts.predict("minilm", [text])[0] for text in SAMPLES]
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(lambda text: texts.predict("minilm", [LONG[:700], text])[1], SAMPLES * 2))
    np.testing.assert_allclose(together, alone * 2, atol=1e-6)
    assert "takes texts and pairs of up to 256 tokens" in texts.server.log
    assert texts.server.log.count("waiting texts share a run") == 3


def test_a_graph_that_mixes_rows_gets_one_text_at_a_time(tmp_path, minilm):
    graph = """(int64[n, t] input_ids, int64[n, t] attention_mask) => (float[n, 1] sentence_embedding)
        <int64[1] one = {1}> { ids = Cast<to = 1>(input_ids) sums = ReduceSum(ids, one)
        all = ReduceMean<axes = [0]>(sums) sentence_embedding = Add(sums, all) }"""
    shutil.copy(minilm / "tokenizer.json", graphs.save_model(tmp_path / "mixes", graph))
    with serve(tmp_path) as client:
        assert client.predict("mixes", ["a", "b"]) == [[2 * (101 + token + 102)] for token in (1037, 1038)]


def test_too_long_is_an_error_with_both_counts_unless_truncation_is_asked_for(texts, reference):
    assert "instances[1] has 602 tokens, but the model takes 256" in texts.fault("minilm", ["a", LONG])
    reply = texts.cloud("minilm", {"instances": ["a", LONG], "parameters": {"truncate": True}}).json()
    assert reply["truncated"] == [1]
    np.testing.assert_allclose(reply["predictions"], reference.encode(["a", LONG]), atol=2e-6)


def test_each_form_of_a_text_gives_one_answer_and_tensors_give_the_graphs(texts, minilm):
    feed = {"input_ids": [101, 7632, 102], "attention_mask": [1, 1, 1], "token_type_ids": [0, 0, 0]}
    bare, named, encoded, raw = texts.predict("minilm", ["hi", {"key": "k", "text": "hi"}, {"b64": "aGk="}, feed])
    assert (named, encoded) == ({"key": "k", "embedding": bare}, bare)
    np.testing.assert_array_equal(
        np.float32(raw), graphs.bare(minilm / "model.onnx", **{name: [ids] for name, ids in feed.items()})[0][0]
    )


@pytest.mark.parametrize(
    ("instance", "words"),
    [
        (5, "instances[0] must be a string, not 5"),
        (["a", "b", "c"], "a list of two"),
        ({"text": "a", "other": "b"}, 'unknown column "other"'),
        ({"text_pair": "b"}, 'must have a string as its "text"'),
        ({"b64": "/w=="}, "instances[0] is not UTF-8"),
    ],
)
def test_what_is_not_a_text_is_refused(texts, instance, words):
    assert words in texts.fault("minilm", [instance])


def test_sentiment_is_that_of_the_pipeline(texts):
    expected = transformers.pipeline("text-classification", SENTIMENT, top_k=None)(SAMPLES)
    for actual, ranked in zip(texts.predict("sentiment", SAMPLES), expected, strict=True):
        scores = {entry["label"]: entry["score"] for entry in ranked}
        assert actual == {
            "label": ranked[0]["label"],
            "scores": pytest.approx([scores["NEGATIVE"], scores["POSITIVE"]], abs=1e-4),
        }


def test_pairs_get_the_scores_of_the_cross_encoder(texts):
    pairs = [("How high did the river rise?", text) for text in [*SAMPLES[:8], LONG]]
    instances = [*pairs[:-1], {"text": pairs[-1][0], "text_pair": LONG}]
    reply = texts.cloud("ranker", {"instances": instances, "parameters": {"truncate": True}}).json()
    scores = [answer["score"] for answer in reply["predictions"]]
    np.testing.assert_allclose(scores, CrossEncoder(CROSS_ENCODER).predict(pairs), atol=1e-4)


@pytest.mark.parametrize("repository", ["google-bert/bert-base-cased", "FacebookAI/roberta-base"])
def test_pairs_are_framed_and_truncated_as_tokenizers_does_it(tmp_path, repository):
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    tokenizer.save_pretrained(graphs.save_model(tmp_path / "echo", ECHO, "[text]\nmax_tokens = 20\ntruncate = true"))
    pairs = [("red" + " red" * first, "one" + " two" * second) for first in range(0, 24, 3) for second in range(24)]
    with serve(tmp_path) as client:
        actual = client.cloud("echo", {"instances": pairs}).json()["predictions"]
    for pair, answer in zip(pairs, actual, strict=True):
        expected = tokenizer(*pair, truncation=True, max_length=20, return_token_type_ids=True)
        assert answer == {"ids": expected.input_ids, "types": expected.token_type_ids}, pair


@pytest.mark.parametrize(
    "files",
    [
        {"1_Pooling/config.json": json.dumps({"word_embedding_dimension": 384, "pooling_mode": mode})}
        for mode in ("cls", "max", "lasttoken")
    ]
    + [{"config_sentence_transformers.json": '{"prompts": {"query": "query: "}, "default_prompt_name": "query"}'}],
    ids=["cls", "max", "lasttoken", "prompt"],
)
def test_other_side_files_mean_what_they_do_to_sentence_transformers(tmp_path, minilm, reference, files):
    reference.save(str(tmp_path / "original"))
    for name, text in files.items():
        (tmp_path / "original" / name).write_text(text)
    printed = run(
        "predict",
        variant(minilm, tmp_path / "m", files),
        input="\n".join(map(json.dumps, SAMPLES)).encode(),
        flags=["--format=jsonl"],
    )
    expected = SentenceTransformer(str(tmp_path / "original")).encode(SAMPLES)
    np.testing.assert_allclose(list(map(json.loads, printed.splitlines())), expected, atol=2e-6)


def test_the_settings_overrule_the_side_files(tmp_path, minilm, reference):
    folder = variant(minilm, tmp_path / "m", {"portent.toml": '[output]\npooling = "cls"\nnormalize = false'})
    expected = reference.encode("hello", output_value="token_embeddings")[0]
    np.testing.assert_allclose(json.loads(run("predict", folder, input=b"hello")), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"tokenizer.json": None}, "no tokenizer.json beside the model"),
        ({"tokenizer.json": '{"model": {'}, "tokenizer.json is malformed"),
        ({"modules.json": '[{"type": "sentence_transformers.models.Dense"}]'}, "models.Dense"),
        ({"portent.toml": "[output]\ntop_k = 2"}, "line 2: output.top_k is for scores"),
        ({"portent.toml": "[text]\nmax_tokens = 2"}, "line 2: text.max_tokens leaves no room"),
    ],
)
def test_side_files_that_cannot_be_followed_are_named(tmp_path, minilm, files, words):
    assert words in refusal("predict", variant(minilm, tmp_path / "m", files), input=b"hello")


def test_a_side_file_that_arrives_late_is_taken_up(tmp_path, minilm):
    folder = variant(minilm, tmp_path / "m", {"tokenizer.json": None})
    with serve(tmp_path) as client:
        assert "no tokenizer.json" in client.fault("m", ["hi"])
        shutil.copy(minilm / "tokenizer.json", folder)
        eventually(lambda: "predictions" in client.cloud("m", {"instances": ["hi"]}).json())


def test_the_openai_package_gets_embeddings(texts, reference):
    create = openai.OpenAI(base_url=f"{texts.url}/v1", api_key="unused", max_retries=0).embeddings.create
    for options in ({}, {"encoding_format": "float", "dimensions": 384}):
        reply = create(model="minilm", input=["hello world", LONG[:200], "hi"], **options)
        assert [entry.index for entry in reply.data] == [0, 1, 2]
        expected = reference.encode(["hello world", LONG[:200], "hi"])
        np.testing.assert_allclose([entry.embedding for entry in reply.data], expected, atol=2e-6)
    assert create(model="minilm", input="hello world").usage.prompt_tokens == 4
    assert create(model="minilm", input=LONG, extra_body={"truncate": True}).truncated == [0]
    for options, words in [
        ({"input": LONG}, r"input\[0\] has 602 tokens"),
        ({"input": []}, "at least one text"),
        ({"input": [[1, 2]]}, "must be a string"),
        ({"input": "a", "dimensions": 64}, "dimensions"),
        ({"input": "a", "model": "sentiment"}, "does not make embeddings"),
    ]:
        with pytest.raises(openai.BadRequestError, match=words):
            create(**{"model": "minilm"} | options)
