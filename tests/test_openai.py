"""OpenAI's routes, through OpenAI's own client."""

from typing import Literal

import openai
import pydantic
import pytest

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def api(client):
    return openai.OpenAI(base_url=f"{client.url}/v1", api_key="unused", max_retries=0)


def chat(api, messages=QUESTION, **options):
    return api.chat.completions.create(
        **{"model": "smollm", "messages": messages, "temperature": 0, "max_tokens": 20} | options
    )


def test_models_are_listed(api):
    assert [model.id for model in api.models.list()] == ["smollm"]


def test_a_chat_is_what_a_session_answers_streamed_or_not(api, start):
    text, summary = start().execute(messages=QUESTION, max_output_tokens=20)
    whole = chat(api, n=1, frequency_penalty=0, tools=[], logprobs=False, user="ada", seed=-(2**40))
    (choice,) = whole.choices
    assert (choice.message.role, choice.message.content, choice.finish_reason) == (
        "assistant",
        text,
        summary["finish_reason"],
    )
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (
        summary["input_tokens"],
        summary["output_tokens"],
    )

    *chunks, last = chat(api, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text
    assert (chunks[0].choices[0].delta.role, chunks[-1].choices[0].finish_reason) == (
        "assistant",
        summary["finish_reason"],
    )
    assert (last.choices, last.usage.total_tokens, last.object) == (
        [],
        whole.usage.total_tokens,
        "chat.completion.chunk",
    )


def test_a_completion_continues_its_prompt(api, start):
    options = {"model": "smollm", "prompt": "one, two, three,", "temperature": 0}
    whole = api.completions.create(**options)
    assert (whole.choices[0].text, whole.choices[0].finish_reason) == (start().answer("one, two, three,", 16), "length")
    assert (
        "".join(chunk.choices[0].text for chunk in api.completions.create(**options, stream=True, stop=" five"))
        == " four,"
    )


def test_a_resent_history_comes_from_the_cache(api):
    history = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Name a fruit."}]},
    ]
    first = chat(api, history)
    second = chat(api, [*history, first.choices[0].message.model_dump(), {"role": "user", "content": "Another."}])
    assert first.usage.total_tokens - 1 <= second.usage.prompt_tokens_details.cached_tokens < second.usage.prompt_tokens


def test_sessions_and_completions_share_one_cache(api, start):
    text = "A context that only this test uses, and that is read once"
    count = start().add(text)
    assert (
        api.completions.create(model="smollm", prompt=text + " more").usage.prompt_tokens_details.cached_tokens == count
    )


def test_structured_output_parses_into_a_pydantic_model(api):
    class Place(pydantic.BaseModel):
        continent: Literal["Europe", "Asia"]
        rank: int = pydantic.Field(ge=1, le=10)

    class Answer(pydantic.BaseModel):
        place: Place
        note: bool | None

    parsed = api.chat.completions.parse(model="smollm", messages=QUESTION, response_format=Answer, temperature=0)
    assert parsed.choices[0].message.parsed.place.continent == "Europe"
    assert chat(api, response_format={"type": "json_object"}).choices[0].message.content.startswith("{")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n": 2}, "n must be 1"),
        ({"presence_penalty": 0.5}, "presence_penalty is not supported"),
        ({"logprobs": True}, "logprobs"),
        ({"messages": [{"role": "user", "content": "Hi", "name": "世界"}]}, "name is not supported"),
        ({"logit_bias": {"1": 5}}, "logit_bias"),
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a"}}]}]}, "only kind"),
        ({"messages": []}, "at least one"),
        ({"max_tokens": 0}, "at least 1"),
        ({"extra_body": {"mirostat": 2}}, 'unknown field "mirostat"'),
        ({"response_format": {"type": "json_schema"}}, "json_schema.schema"),
        ({"messages": [{"role": "user", "content": " a" * 9000}], "stream": True}, "8192"),
    ],
)
def test_what_cannot_be_honoured_is_refused(api, options, words):
    with pytest.raises(openai.BadRequestError) as refusal:
        chat(api, **options)
    assert words in refusal.value.body["message"]


def test_an_unknown_model_is_not_found(api):
    with pytest.raises(openai.NotFoundError, match="smollm"):
        chat(api, model="gpt-4o")
