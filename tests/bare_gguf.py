"""GGUF files of zeros with a vocabulary of bytes, for what depends only on the header."""

import math
import struct

from transformers.convert_slow_tokenizer import bytes_to_unicode

VOCABULARY = [*bytes_to_unicode().values(), "aa", "<|end|>"]
KINDS = {int: (4, "<I"), float: (6, "<f"), str: (8, None), list: (9, None)}


def encode(value):
    if isinstance(value, str):
        return struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):
        kind = 5 if isinstance(value[0], int) else KINDS[type(value[0])][0]  # libllama wants these signed.
        return struct.pack("<IQ", kind, len(value)) + b"".join(map(encode, value))
    return struct.pack(KINDS[type(value)][1], value)


def save(file, architecture, sizes, layers, tokenizer=None):
    """`layers` has the shape of each weight by name, for each layer; `tokenizer` has keys after "tokenizer."."""
    width = sizes["embedding_length"]
    sizes = sizes | {"block_count": len(layers), "feed_forward_length": 32, "attention.layer_norm_rms_epsilon": 1e-5}
    tokenizer = {
        "ggml.model": "gpt2",
        "ggml.pre": "smollm",
        "ggml.tokens": VOCABULARY,
        "ggml.token_type": [1] * (len(VOCABULARY) - 1) + [3],
        "ggml.merges": ["a a"],
    } | (tokenizer or {})
    keys = {"general.architecture": architecture}
    keys |= {f"{architecture}.{key}": value for key, value in sizes.items()}
    keys |= {f"tokenizer.{key}": value for key, value in tokenizer.items()}
    last_norm = "token_embd_norm" if architecture == "lfm2" else "output_norm"
    shapes = {"token_embd": (width, len(VOCABULARY)), last_norm: (width,)}
    common = {"attn_norm": (width,), "ffn_norm": (width,), "ffn_down": (32, width)}
    common |= {"ffn_gate": (width, 32), "ffn_up": (width, 32)}
    for index, layer in enumerate(layers):
        shapes |= {f"blk.{index}.{name}": shape for name, shape in (common | layer).items()}

    header = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(keys))
    header += b"".join(encode(key) + encode(KINDS[type(value)][0]) + encode(value) for key, value in keys.items())
    offset = 0
    for name, shape in shapes.items():
        header += encode(f"{name}.weight") + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, offset)
        offset += 4 * math.prod(shape)
    file.write_bytes(header + bytes(-len(header) % 32 + offset))


def attention(width):
    return {f"attn_{part}": (width, width) for part in ("q", "k", "v", "output")}


def save_llama(file, tokenizer):
    sizes = {"context_length": 1024, "embedding_length": 32, "attention.head_count": 1}
    save(file, "llama", sizes, [attention(32)], tokenizer)
