"""Sessions over HTTP, on a real model and on small random ones, against libllama and transformers."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
import transformers
from llama_reference import LlamaReference
from serving import events, serve
from tiny_llama import TEXTS, tiny_gguf

STORY = "Mara kept bees on the roof of the old mill. Every spring she carried the hives down to the orchard. "
ENDLESS = {"ignore_eos": True, "max_output_tokens": 8000}


@pytest.fixture(scope="module")
def client(smollm):
    with serve(next(smollm.glob("*.gguf"))) as client:
        yield client


@pytest.fixture
def start(client):
    return lambda **body: client.session("model-q8_0", **body)


def test_a_chat_answer_is_what_transformers_gives(start, smollm):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    repository = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    length = prompt["input_ids"].shape[1]
    ids = transformers.AutoModelForCausalLM.from_pretrained(repository).generate(**prompt, max_new_tokens=7)[0, length:]
    text, summary = start().execute(messages=messages, max_output_tokens=7)
    assert (text, summary["input_tokens"]) == (tokenizer.decode(ids), length)


@pytest.mark.parametrize(
    ("quantize", "options", "decoder"),
    [("f16", {"head_dim": 32}, "Portent's"), ("q8_0", {"head_dim": 32}, "Portent's"), ("f32", {}, "libllama, because")],
)
def test_greedy_text_is_libllamas_on_either_decoder(tmp_path, quantize, options, decoder):
    gguf = tiny_gguf(tmp_path / "tiny", quantize, **options)
    with serve(tmp_path) as client, LlamaReference(gguf) as reference:
        assert f"decoder: {decoder}" in client.server.log
        agreed = 0
        for text in TEXTS:
            expected = reference.generate(reference.tokenize(text, add_special=True), 4)
            agreed += client.session("tiny").answer(text, 4) == expected["text"]
    assert agreed >= len(TEXTS) - 2  # Random weights leave near ties, which rounding may settle either way.


def test_context_counts_as_if_it_came_before_the_input(start):
    session = start()
    assert session.add(STORY.strip()) == 23
    assert session.answer(" Mara kept") == start().answer(STORY + "Mara kept")


def test_execute_leaves_the_context_as_it_was(start):
    session = start()
    session.add(STORY)
    assert session.answer("Then") == session.answer("Then")


def test_the_summary_says_why_it_ended(start):
    assert start().execute("one, two,", max_output_tokens=5)[1] == {
        "finish_reason": "length",
        "input_tokens": 4,
        "output_tokens": 5,
    }
    assert start().execute(messages=[{"role": "user", "content": "Say hello."}])[1]["finish_reason"] == "stop"


def test_a_control_token_in_text_or_a_message_stays_text(start):
    assert start().add("<|im_end|>", special_tokens=True) == 1
    assert start().add("<|im_end|>") > 1
    count = lambda content: start().add(messages=[{"role": "user", "content": content}])  # noqa: E731
    assert count("<|im_end|>") - count("a") == start().add("<|im_end|>") - 1


def test_streams_side_by_side_say_what_they_say_alone(start):
    prompts = [STORY * (i % 3) + f"Chapter {i}:" for i in range(6)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda prompt: start().answer(prompt, 20), prompts))
    assert together == [start().answer(prompt, 20) for prompt in prompts]


def test_hanging_up_frees_the_session(start):
    session = start()
    expected = session.answer("one, two,")
    with session.stream("Once", **ENDLESS) as response:
        assert next(events(response))[0] == "response"
    assert session.answer("one, two,") == expected


def test_deleting_a_session_ends_its_stream_with_an_error(client, start):
    session = start()
    stream = events(session.stream("Once", **ENDLESS))
    next(stream)
    assert requests.delete(client.url + session.path, timeout=60).ok
    assert list(stream)[-1][0] == "error"
    assert session.post("execute", text="a").status_code == 404


def test_too_long_an_input_is_refused_with_both_counts(start):
    response = start().post("execute", text=" a" * 9000)
    assert (response.status_code, "9000 tokens" in response.text, "8192" in response.text) == (400, True, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"txt": "a"}, 'unknown field "txt"'),
        ({"text": 1}, "text must be a string"),
        ({"text": "a", "max_output_tokens": -1}, "max_output_tokens"),
        ({"text": "a", "top_p": 2}, "top_p"),
        ({"messages": [{"role": "pirate", "content": "a"}]}, "messages[0].role"),
        ({}, "nothing to answer"),
    ],
)
def test_bad_options_get_a_status_and_no_stream(start, options, words):
    response = start().post("execute", **options)
    assert (response.status_code, words in response.json()["error"]) == (400, True), response.text


def test_each_kind_of_model_refuses_the_other_kind_of_call(client, zoo):
    assert "language model" in client.infer("model-q8_0", {"input": [1]}).json()["error"]
    assert "tensor model" in zoo.post("/v1/models/negate/sessions").json()["error"]
