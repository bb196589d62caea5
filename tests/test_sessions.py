"""Sessions over HTTP, on a real model and on small random ones, against libllama and transformers."""

import select
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
import transformers
from llama_reference import LlamaReference
from serving import events, serve
from tiny_llama import TEXTS, tiny_gguf

STORY = "Mara kept bees on the roof of the old mill. Every spring she carried the hives down to the orchard. "
ENDLESS = {"ignore_eos": True, "max_output_tokens": 8000}


def test_a_chat_answer_is_what_transformers_gives(start):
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
        agreed = 0
        for text in TEXTS:
            expected = reference.generate(reference.tokenize(text, add_special=True), 4)
            agreed += client.session("tiny").answer(text, 4) == expected["text"]
        assert f"decoder: {decoder}" in client.server.log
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
    assert "language model" in client.infer("smollm", {"input": [1]}).json()["error"]
    assert "tensor model" in zoo.post("/v1/models/negate/sessions").json()["error"]


def test_a_text_added_in_two_parts_is_the_text_added_whole(start):
    whole, parts = start(), start()
    count = whole.add(STORY)
    assert (parts.add(STORY, max_tokens=4), parts.add(STORY, token_offset=4, max_tokens=6)) == (4, 6)
    assert (parts.add(STORY, token_offset=10, max_tokens=0), parts.add(STORY, token_offset=999)) == (count - 10, 0)
    assert parts.answer("Then", 30) == whole.answer("Then", 30)


def test_ignore_context_answers_alone_and_leaves_the_context(start):
    session = start()
    session.add(STORY)
    with_context = session.answer("Mara")
    assert session.answer("Mara", ignore_context=True) == start().answer("Mara") != with_context
    assert session.answer("Mara") == with_context


def test_a_kept_turn_is_as_if_it_had_been_sent(start):
    first, second = ({"role": "user", "content": text} for text in ("My name is Ada.", "What is my name?"))
    session = start()
    reply = {"role": "assistant", "content": session.answer(messages=[first], keep=True)}
    assert session.answer(messages=[second]) == start().answer(messages=[first, reply, second])


def test_a_clone_starts_the_same_and_goes_its_own_way(start):
    session = start()
    session.add(STORY)
    clone = session.clone()
    before = session.answer("Mara")
    assert clone.answer("Mara") == before
    clone.add("One year a bear came for the honey. ")
    assert session.answer("Mara") == before != clone.answer("Mara")


def test_counts_and_scores_are_libllamas(start, smollm):
    session = start()
    session.add("The capital of France is")
    with LlamaReference(next(smollm.glob("*.gguf"))) as reference:
        for text in ["", *TEXTS]:
            assert session.post("countTokens", text=text).json() == {"tokens": len(reference.tokenize(text))}
        odds = np.exp(reference.logits(reference.tokenize("The capital of France is"))[-1].astype(float))
        expected = odds[reference.tokenize(" Paris")[0]] / odds.sum()
    assert session.post("score", text=" Paris, of course").json()["probability"] == pytest.approx(expected, rel=0.15)
    assert session.post("score", text=" banana").json()["probability"] < 1e-4
    assert start().post("score", text="a").status_code == 400


def test_sampling_follows_its_seed_and_its_cuts(start):
    def sample(**options):
        return start().answer("Once upon a time", 20, temperature=1.5, **options)

    assert sample(seed=1) == sample(seed=1) != sample(seed=2)
    assert sample(top_k=1) == sample(top_p=1e-6) == start().answer("Once upon a time", 20)


def test_speculation_changes_no_answer(start):
    for options in ({}, {"temperature": 0.7, "seed": 5}, {"stop": ["orchard"]}):
        prompt = STORY * 2 + "Mara"
        assert start().execute(prompt, max_output_tokens=50, **options) == start().execute(
            prompt, max_output_tokens=50, speculate=False, **options
        )


def test_a_new_session_cancels_only_its_own_handles_last(client, start):
    mine, other = (client.post("/v1/models/smollm:load").json() for _ in range(2))
    assert mine["result"] == "kSuccess"
    replaced, beside = start(handle=mine["handle"]), start(handle=other["handle"])
    stream = events(replaced.stream("Once", **ENDLESS))
    running = events(beside.stream("Twice", ignore_eos=True, max_output_tokens=100))
    next(stream), next(running)
    assert start(handle=mine["handle"]).answer("one, two,", 1) == " three"
    assert "replaced" in list(stream)[-1][1]["error"]
    assert list(running)[-1][1]["output_tokens"] == 100


def test_calls_run_in_order_and_a_cancelled_one_adds_nothing(client, start):
    session = start()
    with (
        session.stream("Once", **ENDLESS) as blocker,
        client.begin(f"{session.path}:addContext", {"text": "one, two,"}) as queued,
    ):
        with client.begin(f"{session.path}:addContext", {"text": STORY}):
            assert not select.select([queued], [], [], 0.3)[0]
        assert client.get("/healthz").ok  # The hang-up has been seen.
        blocker.close()
        assert b'"tokens_processed":4' in queued.recv(1000)
    with client.begin(f"{session.path}:addContext", {"text": STORY * 300}):
        time.sleep(0.2)
    assert session.answer() == start().answer("one, two,")


def test_a_stream_goes_on_while_another_session_reads(client, start):
    reader = start()
    with start().stream("Once", **ENDLESS) as response:
        stream = events(response)
        next(stream)
        with client.begin(f"{reader.path}:addContext", {"text": "Again: " + STORY * 80}) as adding:
            chunks = 0
            while not select.select([adding], [], [], 0)[0]:
                chunks += next(stream)[0] == "response"
    assert chunks >= 4  # A step takes at most 512 tokens.


def test_sessions_that_lost_their_cache_answer_as_before(chat_folder, start):
    contexts = [f"Part {i}. " + STORY * 9 for i in range(4)]
    expected = [start().answer(context, 30) for context in contexts]
    with serve(chat_folder, "--kv-cache-mb", "11") as tight, ThreadPoolExecutor(4) as pool:  # Room for 384 tokens.
        sessions = [tight.session("smollm") for _ in contexts]
        for session, context in zip(sessions, contexts, strict=True):
            session.add(context)
        assert list(pool.map(lambda session: session.answer("", 30), sessions)) == expected
        refused = sessions[0].post("addContext", text=STORY * 9)
        assert (refused.status_code, "384" in refused.text) == (400, True)
        assert sessions[0].answer("", 30) == expected[0]
        assert sessions[0].execute(ignore_eos=True)[1]["finish_reason"] == "length"


def test_an_idle_session_expires(chat_folder):
    with serve(chat_folder, "--session-timeout", "0.05") as client:
        session = client.session("smollm")
        time.sleep(0.1)
        assert "went unused" in session.post("countTokens").json()["error"]
