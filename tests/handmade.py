"""Tiny models of each kind, written byte by byte. They take milliseconds, and need neither torch nor a conversion."""

import json
import string
import struct

import graphs
import numpy as np
import onnx

WORDS = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
CONTROL = ["<unk>", "<s>", "</s>"]
PIECES = ["▁", *string.ascii_lowercase, *WORDS, *(f"▁{word}" for word in WORDS)]
TOKENS = [*CONTROL, *(f"<0x{byte:02X}>" for byte in range(256)), *PIECES]
WIDTH = 64
# A size of 16 for each head is one that our decoder leaves to libllama.
HEADS = {"ours": 2, "libllama": 4}


def gguf_value(value):
    """Its type's number, and its bytes."""
    match value:
        case str():
            return 8, struct.pack("<Q", len(value.encode())) + value.encode()
        case list():
            kinds, items = zip(*map(gguf_value, value), strict=True)
            return 9, struct.pack("<IQ", kinds[0], len(items)) + b"".join(items)
        case np.int32():
            return 5, value.tobytes()
        case float():
            return 6, struct.pack("<f", value)
        case _:
            return 4, struct.pack("<I", value)


def gguf_settings(decoder):
    byte_tokens = [6] * 256
    return {
        "general.architecture": "llama",
        "llama.block_count": 1,
        "llama.context_length": 512,
        "llama.embedding_length": WIDTH,
        "llama.feed_forward_length": WIDTH,
        "llama.attention.head_count": HEADS[decoder],
        "llama.attention.head_count_kv": HEADS[decoder],
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "llama.rope.dimension_count": WIDTH // HEADS[decoder],
        "llama.rope.freq_base": 10000.0,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.eos_token_id": 2,
        "tokenizer.ggml.tokens": TOKENS,
        "tokenizer.ggml.scores": [0.0] * len(TOKENS),
        "tokenizer.ggml.token_type": list(np.int32([2, 3, 3, *byte_tokens] + [1] * len(PIECES))),
    }


def gguf_weights(seed=0):
    random = np.random.default_rng(seed)
    weights = {name: random.normal(0, 1, (len(TOKENS), WIDTH)) for name in ("token_embd", "output")}
    weights["output"][: -len(WORDS)] = 0  # So it says only words.
    for part in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        weights[f"blk.0.{part}"] = random.normal(0, 0.2, (WIDTH, WIDTH))
    weights |= {name: np.ones(WIDTH) for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm")}
    return {f"{name}.weight": np.float32(values) for name, values in weights.items()}


def gguf_parts(settings, weights):
    """A GGUF file's header, and its data."""
    header, data = b"GGUF" + struct.pack("<IQQ", 3, len(weights), len(settings)), b""
    for key, value in settings.items():
        kind, content = gguf_value(value)
        header += gguf_value(key)[1] + struct.pack("<I", kind) + content
    for name, values in weights.items():
        header += gguf_value(name)[1] + struct.pack(f"<I{values.ndim}Q", values.ndim, *values.shape[::-1])
        header += struct.pack("<IQ", 0, len(data))
        data += values.tobytes() + bytes(-values.nbytes % 32)
    return header + bytes(-len(header) % 32), data


def language_model(decoder="ours", seed=0):
    """The files of a Llama with random weights, whose greedy answer depends on all of the prompt."""
    return {"model.gguf": b"".join(gguf_parts(gguf_settings(decoder), gguf_weights(seed)))}


def graph(text, functions=""):
    imports = '["" : 17, "ai.onnx.ml" : 3, "local" : 1]'
    return onnx.parser.parse_model(f"<ir_version: 9, opset_import: {imports}> g {text} {functions}")


def tensor_model(text):
    return {"model.onnx": graph(graphs.GRAPHS.get(text, text)).SerializeToString()}


def kept_at(location, name="factor", count=1):
    """A tensor of floats that are in another file."""
    tensor = onnx.TensorProto(name=name, data_type=onnx.TensorProto.FLOAT, dims=[count], data_location="EXTERNAL")
    tensor.external_data.add(key="location", value=str(location))
    return tensor


def times(factor, count=1):
    """Multiplies by the factor, which is the last of `count` external weights."""
    model = graph(
        f"(float[n] x) => (float[n] y) <int64 last = {{{count - 1}}}> {{ f = Gather(factor, last) y = Mul(x, f) }}"
    )
    model.graph.initializer.append(kept_at("weights", count=count))
    return {"model.onnx": model.SerializeToString(), "weights": np.full(count, factor, np.float32).tobytes()}


def tokenizer(words=WORDS):
    special = ["[UNK]", "[CLS]", "[SEP]"]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    return {
        "added_tokens": [{"id": i, "content": text} | flags for i, text in enumerate(special)],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {text: i for i, text in enumerate([*special, *words])},
        },
    }


def text_model(words=WORDS):
    """Embeds a text as one number, the highest of its ids. The first of the words has the id 3."""
    text = """(int64[n, t] input_ids, int64[n, t] attention_mask) => (float[n, t, 1] states) <int64[1] axes = {2}> {
        ids = Cast<to = 1>(input_ids) states = Unsqueeze(ids, axes) }"""
    side_files = {"tokenizer.json": json.dumps(tokenizer(words)).encode(), "portent.toml": b'output.pooling = "max"'}
    return tensor_model(text) | side_files


def checkpoint():
    """A Llama as transformers saves it."""
    layer = ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj"]
    layer += ["mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"]
    names = ["model.embed_tokens", "lm_head", *(f"model.layers.0.{part}" for part in layer), "model.norm"]
    names += ["model.layers.0.input_layernorm", "model.layers.0.post_attention_layernorm"]
    header, data = {}, b""
    for name, values in zip(names, gguf_weights().values(), strict=True):
        offsets = [len(data), len(data) + values.nbytes]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": values.shape, "data_offsets": offsets}
        data += values.tobytes()
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": len(TOKENS),
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "max_position_embeddings": 512,
        "rms_norm_eps": 1e-5,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    replace = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    bpe = {"type": "BPE", "unk_token": "<unk>", "byte_fallback": True, "fuse_unk": True}
    bpe["vocab"] = {text: i for i, text in enumerate(TOKENS)}
    bpe["merges"] = [list(word) for word in WORDS] + [["▁", word] for word in WORDS]
    vocabulary = {
        "added_tokens": [{"id": i, "content": text, "special": True} for i, text in enumerate(CONTROL)],
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace]},
        "model": bpe,
    }
    listing = json.dumps(header).encode()
    return {
        "model.safetensors": struct.pack("<Q", len(listing)) + listing + data,
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(vocabulary).encode(),
        "tokenizer_config.json": b'{"bos_token": "<s>", "eos_token": "</s>"}',
    }


def write(folder, files):
    """Over whatever is there, in place."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder
