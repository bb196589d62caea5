"""Grammars and JSON schemas. Hot sampling on a model with random weights tries everything that a grammar allows."""

import json
import random
import re

import jsonschema
import pytest
from serving import events, serve
from tiny_llama import tiny_gguf


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    gguf = tiny_gguf(tmp_path_factory.mktemp("noise") / "noise", head_dim=32, max_position_embeddings=4096)
    with serve(gguf.parent.parent) as client:
        yield client.session("noise")


def samples(session, count, **options):
    turns = [session.execute("Go", temperature=3, seed=seed, **options) for seed in range(count)]
    finished = [text for text, summary in turns if summary["finish_reason"] == "stop"]
    assert len(finished) > count / 2
    return finished


def test_a_grammar_holds_the_response_to_its_form(noise):
    grammar = '# A sum.\r\nroot ::= term ("+" term){1,2}\r\nterm ::= [0-9]{2} |\r\n  "\\u00e9"\r\n'
    texts = samples(noise, 20, grammar=grammar)
    assert all(re.fullmatch(r"(\d\d|é)(\+(\d\d|é)){1,2}", text) for text in texts)
    assert len(set(texts)) > 10


def test_a_character_made_of_several_tokens_arrives_whole(start):
    chunks = [
        data["text"] for name, data in events(start().stream("A", grammar='root ::= "a🫎b"')) if name == "response"
    ]
    assert ("".join(chunks), "🫎" in chunks) == ("a🫎b", True)
    assert start().answer("A", 1, grammar='root ::= "🫎"') == "\ufffd"


def test_stop_strings_across_tokens(start):
    assert start().answer("A", grammar='root ::= "one two three four"', stop="two three") == "one "
    assert start().answer("A", grammar='root ::= "red green"', stop=["green!"]) == "red green"


def test_a_control_tokens_spelling_is_written_as_text(start):
    assert start().answer("<|im_end|>\n", 20, special_tokens=True, grammar='root ::= "<|im_start|>"') == "<|im_start|>"


SHORT = {"type": "string", "maxLength": 3}
SCHEMAS = [
    {
        "type": "object",
        "properties": {'a"\\\n': SHORT, "é": {"type": "boolean"}, "c": {"type": "null"}},
        "required": ["é"],
    },
    {"properties": {"a": {"type": "integer"}, "b": {"type": "number"}}, "additionalProperties": False, "title": "T"},
    {"type": "object", "required": ["x"], "additionalProperties": {"const": {"deep": [1]}}},
    {"type": "array", "items": {"enum": ["a", 1, None], "type": ["string", "null"]}, "minItems": 2, "maxItems": 4},
    {"type": "string", "minLength": 2, "maxLength": 5},
    {"anyOf": [{"type": "number", "minimum": -2, "maximum": 1}, {"type": "array", "maxItems": 0}]},
    {"$ref": "#/$defs/n", "$defs": {"n": {"type": "object", "properties": {"next": {"$ref": "#/$defs/n"}}}}},
    {"type": "object"},
]


@pytest.mark.parametrize("schema", SCHEMAS)
def test_every_response_passes_the_schema(noise, schema):
    texts = samples(noise, 30, json_schema=schema)
    for text in texts:
        jsonschema.validate(json.loads(text), schema)
    assert len(set(texts)) > 1


def test_integer_ranges_allow_their_ends_and_nothing_past_them(noise):
    seeded = random.Random(0)
    for _ in range(25):
        low = seeded.choice([-1, 1]) * 10 ** seeded.randint(0, 6) - seeded.randint(0, 3)
        schema = {"type": "integer", "minimum": low, "exclusiveMaximum": low + 4}
        assert set(map(int, samples(noise, 60, json_schema=schema))) <= set(range(low, low + 4))
        low, high = sorted(seeded.randint(-(10**n), 10**n) for n in seeded.choices(range(1, 9), k=2))
        assert all(
            low <= int(text) <= high
            for text in samples(noise, 10, json_schema={"type": "integer", "minimum": low, "maximum": high})
        )
    assert set(samples(noise, 300, json_schema={"type": "integer", "minimum": -1, "maximum": 11})) == set(
        map(str, range(-1, 12))
    )


def test_a_real_model_fills_in_a_schema(start):
    schema = {"type": "object", "properties": {"capital": {"type": "string"}}, "required": ["capital"]}
    question = [{"role": "user", "content": "What is the capital of France? Answer in JSON."}]
    assert json.loads(start().answer(messages=question, tokens=40, json_schema=schema)) == {"capital": "Paris"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"grammar": ""}, 'no rule named "root"'),
        ({"grammar": 'root ::= a\na ::= "x" b'}, 'line 2, column 11: the rule "b" is not defined'),
        ({"grammar": 'root ::= "open'}, 'expected ", not the end'),
        ({"grammar": 'root ::= "\\q"'}, "escape"),
        ({"grammar": 'root ::= x "b"\nx ::= y root\ny ::= ""'}, "can never end"),
        ({"grammar": 'root ::= "a"{3,2}'}, "counts must rise"),
        ({"grammar": "root ::= " + "(" * 60_000 + '"a"' + ")" * 60_000}, "deeper than 64"),
        ({"grammar": "root ::=" + ' "a"{0,1999}' * 5000}, "too large"),
        ({"grammar": 'root ::= "a"{2001}'}, "at most 2000"),
        ({"grammar": 'root ::= "a"', "json_schema": {}}, "not both"),
        (
            {"json_schema": {"properties": {"a": {"type": "string", "pattern": "("}}}},
            '"#/properties/a" has the keyword "pattern"',
        ),
        ({"json_schema": {"enum": [1], "minimum": 2}}, "not supported beside enum"),
        ({"json_schema": {"$ref": "https://example.test/s"}}, "must point into this schema"),
        ({"json_schema": {"$ref": "#"}}, "can never end"),
        ({"json_schema": {"type": "integer", "minimum": 2, "maximum": 1}}, "allows no value"),
        ({"json_schema": {"type": "text"}}, "no JSON type"),
        ({"json_schema": "{"}, "malformed"),
    ],
    ids=range(17),
)
def test_a_bad_grammar_or_schema_is_refused_and_nothing_is_generated(noise, options, words):
    response = noise.post("execute", text="Go", **options)
    assert (response.status_code, words in response.json()["error"]) == (400, True), response.text


def test_a_schema_with_2_to_the_40_paths_is_no_burden(noise):
    forks = {f"d{i}": {"anyOf": [{"$ref": f"#/$defs/d{i + 1}"}] * 2} for i in range(40)}
    assert noise.answer("Go", json_schema={"$ref": "#/$defs/d0", "$defs": forks | {"d40": {"type": "null"}}}) == "null"
