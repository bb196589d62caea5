"""Inputs that once broke a parser, by target, and what should now become of each."""

import struct

from tests.fuzz.seeds import EMBEDS, MAPS, PAIRS, WORD_PIECES, case, field, folder, graph, template


def framed(**frames):
    return WORD_PIECES | {"post_processor": template("[S]", 3) | frames}


def truncating(tokenizer):
    return folder(EMBEDS, {"instances": ["a " * 9]}, "text = {max_tokens = 4, truncate = true}", tokenizer=tokenizer)


BAD_TENSOR = b"GGUF" + struct.pack("<IQQQcI", 3, 1, 0, 1, b"\x87", 9)
EMPTY_TENSOR = b"GGUF" + struct.pack("<IQQQcIQQ", 3, 1, 0, 1, b"a", 2, 1, 0)
MARK = {"SpecialToken": {"id": "[S]", "type_id": 0}}
TEXT = {"Sequence": {"id": "A", "type_id": 0}}

FINDINGS = {
    "files": [
        ("an empty object, which simdjson can't enter twice", "refused", case(f"i{PAIRS}20", "{}")),
        ("an empty map, likewise", "accepted", case(f"i{MAPS}20", "{}")),
        ("a list that is read again after the quick way", "accepted", case(f"i{PAIRS}20", "[1, 2]\n[NaN, 4]")),
        ("a quotation cut inside a character", "refused", case(f"i{PAIRS}20", ["é" * 30])),
    ],
    "models": [
        ("a blank key, on which ggml aborts", "refused", case("g", b"GGUF" + struct.pack("<IQQ", 3, 0, 1))),
        ("a name that is not UTF-8, in a message from ggml", "refused", case("g", BAD_TENSOR)),
        ("an axis of zero, by which ggml divides", "refused", case("g", EMPTY_TENSOR)),
        ("a Gather with one input", "refused", graph("y = Gather(w)")),
        ("a MatMul with one input", "refused", graph("y = MatMul(x)")),
        ("a MatMul with a blank input", "refused", graph('y = MatMul(x, "")')),
        (
            "a Constant with no output",
            "refused",
            case("o", field(7, field(1, field(4, "Constant"), field(5, field(5))))),
        ),
        ("a vast keepdims", "accepted", graph("y = ArgMax<axis = 1, keepdims = 9223372036854775807>(x)")),
    ],
    "pipeline": [
        (
            "more special tokens around one text than there is room for",
            "refused",
            truncating(framed(single=[MARK] * 5 + [TEXT])),
        ),
        ("a table's name that fails an assertion in toml++", "refused", folder(PAIRS, "{}", "[)]")),
        ("a letter beyond ASCII outside quotes", "refused", folder(PAIRS, "{}", "key = 1é")),
        ("an empty piece of a template", "refused", case("t", framed(single=[{}]), "a")),
        ("a list as a piece of a template", "refused", case("t", framed(single=[[]]), "a")),
        (
            "a template that has the text twice, which leaves less than no room",
            "refused",
            truncating(framed(single=[TEXT, TEXT])),
        ),
    ],
    "state": [("braces that spell a million million patterns", "refused", case("i", "{,}" * 40))],
}
