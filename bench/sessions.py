"""What a user of the text routes feels, on the real chat model."""

import inspect
import itertools
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import requests

from bench import onnx_models
from bench.chat import Engine, Portent, chat_model, fresh_text, generating_rate, ollama, our_engine, reading_rate
from bench.report import Run, compare, interleave, note

STORY = (
    "Mara kept bees on the roof of the old mill. Every spring she carried the hives down to the orchard, where the "
    "pear trees flowered a week before the apples. Her brother thought it a waste of effort, since the bees could "
    "fly that far by themselves, but Mara had weighed the honey for eleven years and knew better. In the twelfth "
    "year the river rose, the orchard stood in a foot of water until May, and the hives stayed on the roof."
)
OPEN_QUESTIONS = ["Explain how vaccines work.", "Write a story about a lighthouse.", "Why did Rome fall?"]


def check_agreement(engines: dict[str, Engine]) -> None:
    answers = {name: engine.complete("one, two, three, four, five,", 8).text for name, engine in engines.items()}
    if len(set(answers.values())) != 1:
        raise RuntimeError(f"the engines disagree: {answers}")


def crowd_seconds(engine: Engine) -> float:
    """Eight users at once, each with a question of their own on one new document."""
    document = fresh_text(2000)
    prompts = [f"{document}\n\nQuestion {i}: count on from {i}. Answer: {i}, {i + 1}, {i + 2}," for i in range(8)]
    start = time.perf_counter()
    with ThreadPoolExecutor(len(prompts)) as pool:
        turns = list(pool.map(lambda prompt: engine.complete(prompt, 64), prompts))
    if any(turn.output_tokens != 64 for turn in turns):
        raise RuntimeError(f"some answers ended early: {[turn.output_tokens for turn in turns]}")
    return time.perf_counter() - start


def against_ollama(run: Run) -> None:
    gguf = chat_model()
    with our_engine(gguf, run.scratch) as ours:
        with ollama(gguf, run.scratch) as plain, ollama(gguf, run.scratch, flash=True) as flash:
            engines: dict[str, Engine] = {"Portent": ours, "Ollama": plain, "Ollama, flash attention": flash}
            check_agreement(engines)
            reading = {name: partial(reading_rate, engine, 512) for name, engine in engines.items()}
            compare("Read 512 tokens: tokens/s", interleave(reading, run.rounds))
            generating = {name: partial(generating_rate, engine, 0, 128) for name, engine in engines.items()}
            compare("Generate 128 tokens: tokens/s", interleave(generating, run.rounds))
        with ollama(gguf, run.scratch, slots=8) as parallel, ollama(gguf, run.scratch) as serial:
            engines = {"Portent": ours, "Ollama, 8 slots": parallel, "Ollama, 1 slot": serial}
            crowds = interleave(
                {name: partial(crowd_seconds, engine) for name, engine in engines.items()}, min(run.rounds, 3)
            )
            compare("8 users, one 2,000-token document, 64 tokens each: seconds", crowds, higher_is_better=False)


def add_context(session: str, tokens: int) -> None:
    requests.post(f"{session}:addContext", json={"text": fresh_text(tokens)}, timeout=600).raise_for_status()


def first_token_ms(ours: Portent, context: int) -> float:
    session = ours.session()
    add_context(session, context)
    return 1000 * ours.execute(session, text=fresh_text(16), max_output_tokens=1, ignore_eos=True).times[0]


def longest_gap_ms(ours: Portent) -> float:
    with ThreadPoolExecutor(1) as pool:
        turn = pool.submit(
            ours.execute, ours.session(), text="Once", max_output_tokens=400, ignore_eos=True, speculate=False
        )
        time.sleep(0.1)
        add_context(ours.session(), 2000)
        if turn.done():
            raise RuntimeError("the stream ended before the context was read")
    return 1000 * max(later - earlier for earlier, later in itertools.pairwise(turn.result().times))


def overall_rate(ours: Portent, requests_made: list[dict[str, Any]], **options: Any) -> float:
    start = time.perf_counter()
    turns = [ours.execute(ours.session(), **request, **options) for request in requests_made]
    return sum(turn.output_tokens for turn in turns) / (time.perf_counter() - start)


def with_and_without(
    run: Run, work: str, ours: Portent, asked: list[dict[str, Any]], on: dict[str, Any], off: dict[str, Any]
) -> None:
    texts = [[ours.execute(ours.session(), **request, **options).text for request in asked] for options in (on, off)]
    if texts[0] != texts[1]:
        raise RuntimeError(f"the answers differ: {texts}")
    rates = {"Portent": partial(overall_rate, ours, asked, **on), "without": partial(overall_rate, ours, asked, **off)}
    compare(f"{work}: tokens/s", interleave(rates, run.rounds))


def by_itself(run: Run) -> None:
    def question(text: str, tokens: int) -> dict[str, Any]:
        return {"messages": [{"role": "user", "content": text}], "max_output_tokens": tokens}

    code = inspect.getsource(textwrap.indent)
    copying = [
        {"text": f"{text}\n\nHere it is again:\n\n{text[: text.index(' ', 20)]}", "max_output_tokens": 80}
        for text in (STORY, code)
    ]
    fresh = [question(text, 100) for text in OPEN_QUESTIONS]
    with our_engine(chat_model(), run.scratch, "--safety-model", onnx_models.sentiment()) as ours:
        for context in (0, 2000):
            delay = interleave({"delay": partial(first_token_ms, ours, context)}, run.rounds)["delay"]
            note(f"First token of a 16-token question on {context:,} tokens of context: ms", delay)
        note(
            "Longest gap in a stream while another session adds 2,000 tokens: ms",
            interleave({"gap": partial(longest_gap_ms, ours)}, run.rounds)["gap"],
        )
        on, off = {"speculate": True}, {"speculate": False}
        with_and_without(run, "Speculation, answers that copy the context", ours, copying, on, off)
        with_and_without(run, "Speculation, open questions", ours, fresh, on, off)
        with_and_without(
            run,
            "Speculation, open questions at temperature 0.8",
            ours,
            [ask | {"temperature": 0.8, "seed": 1} for ask in fresh],
            on,
            off,
        )
        with_and_without(
            run, "`ts_interval` 16 with DistilBERT, 100-token answers", ours, fresh, off | {"ts_interval": 16}, off
        )
