"""Language models on a GPU, against transformers. Without one that libllama offers, these are skipped."""

import math
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import torch
import transformers
from serving import run, serve
from tiny_llama import TEXTS, convert, save_checkpoint, tiny_gguf, transformers_logits

WIDE_ENOUGH_TO_QUANTIZE = {"hidden_size": 256, "intermediate_size": 512, "head_dim": 64, "initializer_range": 0.05}


@pytest.fixture(scope="module", autouse=True)
def gpu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    tiny_gguf(folder / "tiny", head_dim=32)
    with serve(folder, "--device=gpu") as client:
        loaded = client.post("/v1/models/tiny:load").json()
    if loaded["result"] != "kSuccess":
        pytest.skip(loaded["error"])


@contextmanager
def on_gpu(checkpoint, quantize):
    convert(checkpoint, checkpoint.with_name("tiny"), quantize)
    with serve(checkpoint.parent, "--device=gpu") as client:
        yield client
        assert "on the GPU" in client.server.log


@pytest.mark.parametrize(
    ("options", "quantize", "tolerance"),
    [
        ({"family": "llama"}, "f32", 0.02),
        ({"family": "llama"}, "q8_0", 0.1),
        ({"family": "mistral", "sliding_window": 512}, "f16", 0.02),
        ({"family": "qwen2", "tokenizer": "qwen"}, "f16", 0.02),
        ({"family": "qwen3", "tokenizer": "qwen"}, "bf16", 0.1),
    ],
    ids=["llama-f32", "llama-q8_0", "mistral", "qwen2", "qwen3"],
)
def test_scores_are_transformers(tmp_path, options, quantize, tolerance):
    checkpoint = save_checkpoint(tmp_path / "checkpoint", **WIDE_ENOUGH_TO_QUANTIZE | options)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(checkpoint)
    with on_gpu(checkpoint, quantize) as client:
        for context in [*TEXTS, " ".join(TEXTS)]:
            expected = torch.tensor(transformers_logits(checkpoint, tokenizer.encode(context))[-1]).log_softmax(0)
            session = client.session("tiny")
            session.add(context)
            for word in [" fox", "7", "main"]:
                actual = math.log(session.post("score", text=word).json()["probability"])
                assert actual == pytest.approx(expected[tokenizer.encode(word)[0]].item(), abs=tolerance)


def learn_by_heart(checkpoint, texts, answer_tokens):
    """Random weights leave near ties. Trained ones have one right answer, whatever the rounding."""
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(checkpoint)
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint)
    ids = torch.tensor([tokenizer.encode(text) for text in texts])
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(1000):
        logits = model(ids).logits[:, -answer_tokens - 1 : -1]
        losses = torch.nn.functional.cross_entropy(logits.mT, ids[:, -answer_tokens:], reduction="none")
        if losses.max() < 0.05:
            return model.save_pretrained(checkpoint)
        optimizer.zero_grad()
        losses.mean().backward()
        optimizer.step()
    pytest.fail("transformers did not learn the answers")


@pytest.mark.parametrize("quantize", ["f16", "q4_k_m"])
def test_streams_that_share_a_context_get_their_own_answers(tmp_path, quantize):
    digits = random.Random(0)  # Each is a token.
    context = "".join(digits.choices("0123456789", k=40))
    answers = {f"{number:02}": "".join(digits.choices("0123456789", k=20)) for number in range(16)}
    checkpoint = save_checkpoint(tmp_path / "checkpoint", **WIDE_ENOUGH_TO_QUANTIZE)
    learn_by_heart(checkpoint, [context + question + answer for question, answer in answers.items()], 20)

    with on_gpu(checkpoint, quantize) as client, ThreadPoolExecutor(len(answers)) as pool:
        shared = client.session("tiny")
        shared.add(context)

        def ask(question):
            clone = shared.clone()
            return [clone.answer(question, 20, speculate=speculate) for speculate in (False, True)]

        assert list(pool.map(ask, answers)) == [[answer] * 2 for answer in answers.values()]


def test_the_performance_class_is_measured_there(tmp_path):
    gguf = tiny_gguf(tmp_path / "tiny", "f16", head_dim=32)
    assert "on the GPU" in run("bench", gguf, "--device=gpu", "--state", tmp_path)
