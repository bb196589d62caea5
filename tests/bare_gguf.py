"""GGUF files of zeros with a vocabulary of bytes, for what depends only on the header."""

import numpy as np
from handmade import gguf_parts
from transformers.convert_slow_tokenizer import bytes_to_unicode

VOCABULARY = [*bytes_to_unicode().values(), "aa", "<|end|>"]


def signed(value):
    """libllama wants the integers of a list signed."""
    return list(np.int32(value)) if isinstance(value, list) and isinstance(value[0], int) else value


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
    keys = {key: signed(value) for key, value in keys.items()}
    last_norm = "token_embd_norm" if architecture == "lfm2" else "output_norm"
    shapes = {"token_embd": (width, len(VOCABULARY)), last_norm: (width,)}
    common = {"attn_norm": (width,), "ffn_norm": (width,), "ffn_down": (32, width)}
    common |= {"ffn_gate": (width, 32), "ffn_up": (width, 32)}
    for index, layer in enumerate(layers):
        shapes |= {f"blk.{index}.{name}": shape for name, shape in (common | layer).items()}
    weights = {f"{name}.weight": np.zeros(shape[::-1], np.float32) for name, shape in shapes.items()}
    file.write_bytes(b"".join(gguf_parts(keys, weights)))


def attention(width):
    return {f"attn_{part}": (width, width) for part in ("q", "k", "v", "output")}


def save_llama(file, tokenizer):
    sizes = {"context_length": 1024, "embedding_length": 32, "attention.head_count": 1}
    save(file, "llama", sizes, [attention(32)], tokenizer)
