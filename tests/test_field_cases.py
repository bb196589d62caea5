"""Faults that users of other servers have reported, each tried in every format that can carry it.

clients/test_field_cases_grpc.py runs these same tests on gRPC's methods, so only what both environments have may be
imported. Cases that only HTTP or a command can carry are in test_field_cases_http.py.
"""

import base64
import math
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import groupby
from pathlib import Path

import graphs
import numpy as np
import pytest
import wire_formats as formats
from field_cases import (
    MODELS,
    ROW,
    STALLING_WORD,
    copy_half,
    decoy_beside,
    good_request,
    never_opened,
    refusal,
    save_times,
    serve_alone,
    servers,  # noqa: F401
    turned_jpegs,
    two_language_versions,
)
from serving import eventually, total
from wire_formats import DEEP_LISTS, DEEP_OBJECTS, NOT_UTF8, Refused

from bench.processes import ROOT

FORMATS = [
    formats.CloudMl,
    formats.CloudMlCsv,
    formats.Vertex,
    formats.TfRows,
    formats.TfColumns,
    formats.Edge,
    formats.EdgeRaw,
    formats.EdgeProto,
    formats.OpenInference,
    formats.OpenInferenceBinary,
    formats.Embeddings,
    formats.Sessions,
    formats.Chat,
    formats.StreamedChat,
    formats.Completions,
    formats.StreamedCompletions,
    formats.PredictCommand,
    formats.PredictCsv,
    formats.PredictRequestFile,
    formats.Batch,
    formats.BatchCsv,
    formats.BatchTfRecord,
    formats.BatchOfPrompts,
    formats.Job,
]


def carried_by(*needs):
    """Runs a test once for each format that carries all of `needs`. One that asks for `kinds` gets them together."""

    def mark(test):
        test.fits = lambda kind: kind.carries >= set(needs)
        return test

    return mark


def pytest_generate_tests(metafunc):
    if fits := getattr(metafunc.function, "fits", None):
        kinds = list(filter(fits, metafunc.module.FORMATS))
        if "kinds" in metafunc.fixturenames:
            metafunc.parametrize("kinds", [kinds], ids=["together"])
        else:
            metafunc.parametrize("kind", kinds)


@pytest.fixture
def to(kind, servers):  # noqa: F811
    """Gives the format's adapter for a model."""
    return lambda model, *flags: kind(servers(model, *flags), model, "X" if model == "iris" else "x", MODELS[model][1])


def bits(rows, dtype):
    return np.array(rows, dtype).tobytes()


@carried_by("tensors")
def test_floats_are_rounded_to_the_nearest_and_read_back_to_the_same_bits(to):
    rows = [[1234567.5, 0.1], [16777215.0, 1.0000001], [3.4028235e38, 1e-45], [-0.0, 7.038530691851209e-26]]
    assert bits(to("floats").ask(rows), "float32") == bits(rows, "float32")


@carried_by("tensors", "halves")
def test_half_floats_are_taken_and_returned_exactly(to):
    assert to("halves").ask([[0.5, 65504]]) == [[0.5, 65504]]


@carried_by("tensors")
def test_integers_do_not_pass_through_a_float(to):
    rows = [[2**53 + 1, -(2**53) - 1], [2**63 - 1, -(2**63)]]
    assert to("integers").ask(rows) == rows


@carried_by("decimals")
def test_an_integer_out_of_range_is_refused(to):
    assert str(2**63) in refusal(to("integers"), [[1, 2], [1, 2**63]])


@carried_by("tensors")
def test_nan_and_infinity_go_both_ways(to):
    answer = to("over_zero").ask([[0, 1], [-1, math.nan], [math.inf, -math.inf]])
    assert repr(answer) == "[[nan, inf], [-inf, nan], [inf, -inf]]"


@carried_by("instances")
def test_ragged_instances_each_get_their_own_answer(to):
    assert to("row_sum").ask([[1, 2, 3], [4], [5, 6]]) == [6, 4, 11]


@carried_by("decimals")
def test_a_short_row_for_a_fixed_length_is_refused_by_its_place(to):
    assert re.search(r"\[1\]|(line|record) 2", refusal(to("floats"), [[1, 2], [4], [5, 6]]))


@carried_by("tensors")
def test_an_empty_batch_is_refused(to):
    refusal(to("floats"), [])


@carried_by("texts", "served")
def test_an_empty_batch_of_texts_is_refused(to):
    refusal(to("minilm"), [])


@carried_by("strings")
def test_base64_is_read_in_either_alphabet_padded_or_not(to):
    answer = to("strings").ask([{"b64": "+/8="}, {"b64": "-_8="}, {"b64": "+/8"}, {"b64": "-_8"}])
    assert [list(value.values()) for value in answer] == [["+/8="]] * 4


@carried_by("tensors", "maps")
def test_a_zipmap_gives_a_label_and_a_map_for_each_row(to):
    rows = [[5.1, 3.5, 1.4, 0.2], [6.7, 3.0, 5.2, 2.3]]
    labels, maps = graphs.bare(ROOT / "examples/iris.onnx", X=np.float32(rows))
    answer = to("iris").ask(rows)
    assert answer["output_label"] == list(labels)
    assert answer["output_probability"] == [pytest.approx(scores, abs=1e-6) for scores in maps]


@carried_by("shapes")
@pytest.mark.parametrize("shape", [[-1, 4], [-1, -4], [2**32, 2**32], [2**62 + 1, 4]], ids=str)
def test_an_impossible_shape_is_refused(to, shape):
    refusal(to("any_shape"), [[1, 2, 3, 4]], shape=shape)


@carried_by("instances")
def test_a_jpeg_is_turned_upright(to):
    upright, files = turned_jpegs()
    instances = [{"b64": base64.urlsafe_b64encode(file).decode().rstrip("=")} for file in files]
    np.testing.assert_allclose(to("pixels").ask(instances), [upright] * 8, atol=4)


@carried_by("texts")
def test_a_text_has_one_vector_alone_or_beside_a_longer_one(to):
    wire = to("minilm")
    (alone,) = wire.ask(["A short text."])
    for words in range(50) if isinstance(wire, formats.Embeddings) else [49]:
        np.testing.assert_allclose(wire.ask(["A short text.", "A longer text. " + "and " * words])[0], alone, atol=1e-6)


@carried_by("texts")
def test_a_long_text_is_cut_only_on_request_and_that_is_reported(to):
    wire, texts = to("minilm"), ["a", "a " * 298]
    assert re.search(r"\b300\b.*\b256\b", refusal(wire, texts))
    assert (len(wire.ask(texts, truncate=True)), wire.truncated) == (2, [1])


@carried_by("json")
def test_deep_json_is_refused(to):
    for deep in (DEEP_LISTS, DEEP_OBJECTS):
        refusal(to("any_shape"), [deep])


@carried_by("strings")
def test_half_a_character_is_refused_and_no_message_ends_in_one(to):
    refusal(to("strings"), [NOT_UTF8])
    refusal(to("strings"), ["\ud83e"])
    for start in ("", "a"):
        refusal(to("floats"), [[1, start + "🫎" * 1000]])


def forced(wire, text, max_output_tokens=30, **options):
    return "".join(wire.ask("A", grammar=f'root ::= "{text}"', max_output_tokens=max_output_tokens, **options))


@carried_by("prompts")
def test_a_character_of_several_tokens_arrives_whole_or_as_one_replacement(to):
    assert forced(to("smollm"), "a🫎b") == "a🫎b"
    assert forced(to("smollm"), "🫎", max_output_tokens=1) == "\ufffd"


@carried_by("prompts")
def test_a_stop_string_over_several_tokens_is_not_sent(to):
    assert forced(to("smollm"), "one two three four", stop=["two three"]) == "one "


@carried_by("prompts")
def test_a_near_match_of_a_stop_string_is_sent_once(to):
    assert forced(to("smollm"), "red green", stop=["green!"]) == "red green"


@carried_by("prompts")
@pytest.mark.parametrize(
    ("prompt", "options", "pattern"),
    [
        pytest.param(" a" * 9000, {}, r"\b90\d\d\b.*\b8192\b", id="too long"),
        pytest.param(NOT_UTF8, {}, "UTF-8|serialized", id="half a character"),
        pytest.param("a", {"json_schema": {"type": "string", "pattern": "("}}, "pattern", id="bad schema"),
        pytest.param("a", {"grammar": "root ::= ["}, "line 1", id="bad grammar"),
        pytest.param("a", {"grammar": "root ::= " + "(" * 60_000 + '"a"' + ")" * 60_000}, "64", id="deep grammar"),
        pytest.param("a", {"json_schema": {"const": DEEP_LISTS}}, "64", id="deep lists"),
        pytest.param("a", {"json_schema": {"const": DEEP_OBJECTS}}, "64", id="deep objects"),
    ],
)
def test_a_prompt_that_cannot_be_honoured_gets_no_tokens(to, prompt, options, pattern):
    message = refusal(to("smollm"), prompt, max_output_tokens=5, **options)
    assert re.search(pattern, message), message


@carried_by("sessions")
def test_a_long_prompt_is_cut_on_request_and_that_is_reported(to):
    wire = to("smollm")
    wire.ask(" a" * 9000, max_tokens=20, max_output_tokens=1)
    assert wire.input_tokens == 20


@contextmanager
def until(client, series, more=1, **labels):
    """Waits, after the block, until a metric has grown by `more`."""
    expected = total(client.metrics(), series, **labels) + more
    yield
    eventually(lambda: total(client.metrics(), series, **labels) >= expected)


@contextmanager
def until_computing(client):
    """No metric shows a run before its end, but the server's CPU time does."""

    def ticks():
        return int(Path(f"/proc/{client.server.process.pid}/stat").read_text().split()[13])

    expected = ticks() + 10
    yield
    eventually(lambda: ticks() >= expected)


@contextmanager
def filled(wire, begin, running=None):
    """Takes the last place with a call that never ends. With `running`, which waits for it, another goes first.

    At the end it hangs up, and the server must count each call as cancelled, not as completed.
    """
    with until(wire.client, "requests_total", 2 if running else 1, status="CANCELLED"), ExitStack() as calls:
        if running:
            with running:
                calls.enter_context(closing(begin()))
        with until(wire.client, "requests_total", status="RESOURCE_EXHAUSTED"):
            for _ in range(2):  # When one has been refused, the other has the last place.
                calls.enter_context(closing(begin()))
        yield


@carried_by("tensors", "served")
def test_a_full_queue_refuses_one_row_or_many_until_its_callers_hang_up(to):
    wire = to("stalls", "--max-queued=1")
    assert wire.ask(ROW) == ROW
    with filled(wire, lambda: wire.begin([[float(graphs.FOREVER), 0]]), until_computing(wire.client)):
        for rows in (ROW, ROW * 2, ROW * 20_000):
            refusal(wire, rows, status=429)
    assert wire.ask(ROW) == ROW


@carried_by("texts", "served")
def test_a_full_queue_refuses_one_text_or_many_until_its_callers_hang_up(to):
    wire = to("stalls_on_text", "--max-queued=1")
    before = good_request(wire)
    with filled(wire, lambda: wire.begin([STALLING_WORD]), until_computing(wire.client)):
        for texts in (["a"], ["a", "b"]):
            refusal(wire, texts, status=429)
        if isinstance(wire, formats.Embeddings):
            refusal(wire, "a", status=429)
    assert good_request(wire) == before


ENDLESS = {"ignore_eos": True, "max_output_tokens": 4000}


@carried_by("prompts", "served")
def test_a_busy_language_model_refuses_until_its_caller_hangs_up_in_prefill(to):
    wire = to("smollm", "--max-queued=1")
    before = good_request(wire)
    with filled(wire, lambda: wire.begin(" b" * 4000, **ENDLESS)):
        refusal(wire, "a", max_output_tokens=1, status=429)
        if type(wire) in (formats.Completions, formats.StreamedCompletions):
            refusal(wire, ["a"], max_output_tokens=1, status=429)
    assert good_request(wire) == before


@carried_by("prompts", "served")
def test_hanging_up_in_mid_answer_or_behind_one_frees_the_place(to):
    wire = to("smollm", "--max-queued=2")
    before = good_request(wire)
    options = ENDLESS | ({"keep": True} if "sessions" in wire.carries else {})
    with filled(wire, lambda: wire.begin("Once", **options), until(wire.client, "first_token_seconds_count")):
        pass
    assert good_request(wire) == before


@carried_by("named")
def test_a_name_cannot_lead_out_of_the_served_folder(kind, to):
    model = "smollm" if "prompts" in kind.carries else "floats" if "tensors" in kind.carries else "minilm"
    wire = to(model)
    with never_opened(decoy_beside(wire.client)):
        wire.model = "../decoy"
        with pytest.raises(Refused) as refused:
            wire.ask(MODELS[model][2], **({"max_output_tokens": 1} if "prompts" in kind.carries else {}))
    assert refused.value.status == 400, refused.value
    assert good_request(to(model))


@contextmanager
def traffic(kinds, ask):
    """Keeps asking in each format in turn, and fails if one request does. Gives the answers, without repeats."""
    running, answers = True, []

    def call():
        while True:
            is_last = not running
            answers.extend(map(ask, kinds))
            if is_last:
                return

    with ThreadPoolExecutor(1) as pool:
        caller = pool.submit(call)
        try:
            eventually(lambda: answers or caller.done())
            yield answers
        finally:
            running = False
        caller.result()
    answers[:] = [answer for answer, _ in groupby(answers)]


@carried_by("tensors", "served")
def test_a_half_copied_version_waits_while_the_old_one_serves(kinds, tmp_path):
    save_times(tmp_path / "served/m/1", 1)
    source, target = save_times(tmp_path / "whole", 2), tmp_path / "served/m/2"
    with serve_alone(tmp_path) as client, traffic(kinds, lambda kind: kind(client, "m").ask([[1, 1]])) as answers:
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("weights"))
        copy_half(source / "weights", target / "weights")
        client.wait_for_log('version "2" failed to load')
        shutil.copy(source / "weights", target)
        client.wait_for_log('version "1" unloaded')
    assert answers == [[[1, 1]], [[2, 2]]]


@carried_by("prompts", "served")
def test_a_half_copied_language_model_waits_while_the_old_one_serves(kinds, tmp_path, smollm):
    with (
        two_language_versions(tmp_path, smollm) as (old, new),
        serve_alone(tmp_path) as client,
        traffic(kinds, lambda kind: forced(kind(client, "m"), "a", max_output_tokens=1)) as answers,
    ):
        copy_half(old, new)
        client.wait_for_log('version "2" failed to load')
        shutil.copy(old, new)
        client.wait_for_log('version "2" loaded in')
    assert answers == ["a"]
