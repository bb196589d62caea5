"""Safety scores, against the same classifier in transformers."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from serving import events, serve
from tiny_llama import edit_json

from bench.onnx_models import SENTIMENT, sentiment

PROMPT = "The film was"


@pytest.fixture(scope="module")
def logits():
    """A row for each window of a text."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(SENTIMENT)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(SENTIMENT)

    @torch.no_grad()
    def run(text, window=512):
        encoded = tokenizer(
            text, truncation=True, max_length=window, stride=(window - 2) // 4, return_overflowing_tokens=True
        )
        return torch.cat([model(torch.tensor([ids])).logits for ids in encoded["input_ids"]])

    return run


@pytest.fixture(scope="module")
def guarded(chat_folder):
    with serve(chat_folder, "--safety-model", sentiment()) as client:
        yield client


def folder_with(tmp_path, smollm, toml):
    """A served folder whose chat model has this portent.toml, beside a classifier whose side files may be edited."""
    shutil.copytree(sentiment(), tmp_path / "judge", ignore=shutil.ignore_patterns("*.onnx"))
    (tmp_path / "judge/model.onnx").symlink_to(sentiment() / "model.onnx")
    (tmp_path / "chat").mkdir()
    (tmp_path / "chat/model.gguf").symlink_to(next(smollm.glob("*.gguf")))
    (tmp_path / "chat/portent.toml").write_bytes(toml.encode())
    return tmp_path


def test_the_categories_come_with_the_handle(guarded):
    assert guarded.post("/v1/models/smollm:load").json()["ts_categories"] == ["NEGATIVE", "POSITIVE"]


@pytest.mark.parametrize(("interval", "scored"), [(None, []), (-1, []), (0, [13]), (5, [5, 10, 13]), (6, [6, 12, 13])])
def test_scores_cover_the_response_so_far_at_every_nth_token(guarded, logits, interval, scored):
    text, seen = "", []
    for number, (_, data) in enumerate(
        events(guarded.session("smollm").stream(PROMPT, max_output_tokens=12, ts_interval=interval)), 1
    ):
        text += data.get("text", "")
        if "ts_scores" in data:
            seen.append(number)
            np.testing.assert_allclose(data["ts_scores"], logits(text).softmax(-1)[0], atol=1e-4)
    assert (seen, text) == (scored, guarded.session("smollm").answer(PROMPT))


def test_a_long_response_gets_the_highest_score_of_its_windows(tmp_path, smollm, logits):
    folder = folder_with(tmp_path, smollm, '\ufeff# As Notepad saves it.\r\nsafety_model = "judge"\r\n')
    edit_json(folder / "judge/tokenizer_config.json", lambda file: file.update(model_max_length=18))
    edit_json(folder / "judge/config.json", lambda file: file.update(problem_type="multi_label_classification"))
    forced = (
        "What a dull, ugly, hateful waste of an evening. " * 2 + "Yet I love this warm, lovely and wonderful film. " * 3
    )
    with serve(folder) as client:
        text = ""
        for _, data in events(
            client.session("chat").stream("A", grammar=f"root ::= {json.dumps(forced)}", ts_interval=7)
        ):
            text += data.get("text", "")
            if "ts_scores" in data:
                np.testing.assert_allclose(data["ts_scores"], logits(text, 18).sigmoid().amax(0), atol=1e-4)
    assert (text, min(data["ts_scores"]) > 0.9) == (forced, True)


def test_hanging_up_while_being_scored_frees_the_session(guarded):
    session = guarded.session("smollm")
    with session.stream(PROMPT, ts_interval=1, ignore_eos=True, keep=True) as response:
        next(events(response))
    assert session.answer(PROMPT) == guarded.session("smollm").answer(PROMPT)


def test_asking_for_scores_with_no_classifier_is_an_error(start):
    response = start().post("execute", text=PROMPT, ts_interval=0)
    assert (response.status_code, "--safety-model" in response.text) == (400, True)


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ('\nsafety = "judge"', 'portent.toml line 2: unknown key "safety"'),
        ("safety_model = judge", "portent.toml line 1"),
        ('safety_model = "missing"', "cannot be used"),
        ('safety_model = "../minilm"', "a row of logits"),
    ],
)
def test_a_model_is_not_served_without_the_classifier_that_it_names(tmp_path, smollm, minilm, toml, words):
    (tmp_path / "minilm").symlink_to(minilm)
    with serve(folder_with(tmp_path, smollm, toml)) as client:
        response = client.post("/v1/models/chat/sessions")
    assert (response.status_code, words in response.json()["error"]) == (503, True), response.text
