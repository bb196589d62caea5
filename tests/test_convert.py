"""Converted models, as bare libllama reads them, against transformers."""

import json
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from llama_reference import LlamaReference
from safetensors.torch import load_file, save_file
from tiny_llama import (
    CHAT_TEMPLATE,
    TEXTS,
    convert,
    edit_json,
    pull_checkpoint,
    save_checkpoint,
    tiny_gguf,
    transformers_logits,
)
from transformers import AutoTokenizer, PreTrainedTokenizerFast

IDS = np.random.default_rng(0).integers(0, 768, 96).tolist()
WITH_CONTROL = "<|im_start|>user\nHello<note>there <|im_end|>\n"
SMOLLM_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


def relative_error(gguf, expected, ids=IDS):
    with LlamaReference(gguf) as reference:
        return np.linalg.norm(reference.logits(ids) - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    return save_checkpoint(tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture
def checkpoint(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "checkpoint")


def refusal(checkpoint):
    """What a pull that must fail says, and whether it downloaded weights first."""
    target = checkpoint.parent / "models/tiny"
    result, hub = pull_checkpoint(checkpoint, target)
    assert result.returncode == 1
    assert list(target.parent.iterdir()) == []
    return result.stderr, bool(hub.downloads(".safetensors"))


VARIANTS = {
    "grouped queries": {},
    "a key for each head": {"num_key_value_heads": 4},
    "tied embeddings": {"tie_word_embeddings": True},
    "wide heads": {"head_dim": 32},
    "biases": {"attention_bias": True, "mlp_bias": True},
    "llama3 rope": {"rope_parameters": LLAMA3_ROPE | {"rope_theta": 500.0}},
    "linear rope": {"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 500.0}},
    "bf16 shards": {"dtype": torch.bfloat16, "shard": "100KB"},
    "f16": {"dtype": torch.float16, "rms_norm_eps": 1e-2},
    "mistral": {"family": "mistral", "sliding_window": None},
    "qwen2": {"family": "qwen2"},
    "qwen3": {"family": "qwen3", "head_dim": 32, "tie_word_embeddings": True},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_agree(tmp_path, variant):
    gguf = tiny_gguf(tmp_path / "tiny", **VARIANTS[variant])
    assert relative_error(gguf, transformers_logits(tmp_path / ".tiny.checkpoint", IDS)) < 1e-4


@pytest.mark.parametrize("scaling", [None, LLAMA3_ROPE, {"type": "linear", "factor": 2.0}])
def test_the_older_spelling_of_rope_agrees(checkpoint, tmp_path, scaling):
    def respell(config):
        del config["rope_parameters"], config["head_dim"]
        config.update(rope_theta=500, rope_scaling=scaling)

    edit_json(checkpoint / "config.json", respell)
    assert relative_error(convert(checkpoint, tmp_path / "tiny"), transformers_logits(checkpoint, IDS)) < 1e-4


def test_a_sliding_window_becomes_the_context_and_the_user_is_told(tmp_path):
    checkpoint = save_checkpoint(tmp_path / "checkpoint", family="mistral", sliding_window=len(IDS))
    result, _ = pull_checkpoint(checkpoint, tmp_path / "tiny", "--quantize", "f32")
    assert f"the context is {len(IDS)} tokens" in result.stderr
    gguf = tmp_path / "tiny/model-f32.gguf"
    assert relative_error(gguf, transformers_logits(checkpoint, IDS)) < 1e-4
    with LlamaReference(gguf) as reference:
        assert reference.describe()["metadata"]["llama.context_length"] == str(len(IDS))


def test_each_type_is_smaller_than_the_last_and_stays_close(tmp_path):
    checkpoint = save_checkpoint(
        tmp_path / "checkpoint", hidden_size=256, intermediate_size=256, initializer_range=0.03
    )
    expected = transformers_logits(checkpoint, IDS)
    limits = {"F32": 1e-4, "f16": 3e-3, "BF16": 0.02, "Q8_0": 0.04, "q6_k": 0.08}
    limits |= {"Q5_K_M": 0.15, "q5_0": 0.15, "q4_k_m": 0.25, "q4_0": 0.3}
    sizes = []
    for name, limit in limits.items():
        gguf = convert(checkpoint, tmp_path / name, name)
        assert relative_error(gguf, expected) < limit, name
        sizes.append(gguf.stat().st_size)
    assert sizes == sorted(sizes, reverse=True)
    assert len(set(sizes)) == len(limits) - 1  # F16 and BF16 are alike.


@pytest.mark.parametrize("kind", ["gpt2", "smollm", "llama3", "llama3-merging", "qwen", "llama2"])
def test_token_ids_agree(tmp_path, kind):
    gguf = tiny_gguf(tmp_path / "tiny", tokenizer=kind)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / ".tiny.checkpoint")
    with LlamaReference(gguf) as reference:
        for text in [*TEXTS, *(text[::-1] for text in TEXTS), WITH_CONTROL, ""]:
            assert reference.tokenize(text, special=True, add_special=True) == tokenizer.encode(text), text


def test_metaspace_agrees_except_where_the_user_is_told(tmp_path):
    checkpoint = save_checkpoint(tmp_path / "checkpoint", tokenizer="metaspace")
    result, _ = pull_checkpoint(checkpoint, tmp_path / "tiny")
    assert "when the text starts with a space" in result.stderr
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    with LlamaReference(tmp_path / "tiny/model-q8_0.gguf") as reference:
        differing = [text for text in TEXTS if reference.tokenize(text, add_special=True) != tokenizer.encode(text)]
    assert differing == [" a leading space"]


@pytest.mark.parametrize("setting", [None, CHAT_TEMPLATE, [{"name": "default", "template": CHAT_TEMPLATE}]])
def test_the_chat_template_and_every_end_token_are_kept(checkpoint, tmp_path, setting):
    if setting:
        (checkpoint / "chat_template.jinja").unlink()
        edit_json(checkpoint / "tokenizer_config.json", lambda settings: settings.update(chat_template=setting))
    edit_json(checkpoint / "generation_config.json", lambda config: config.update(eos_token_id=[2, 3]))
    with LlamaReference(convert(checkpoint, tmp_path / "tiny")) as reference:
        description = reference.describe()
    assert description["metadata"]["tokenizer.chat_template"] == CHAT_TEMPLATE
    assert {2, 3} <= set(description["ends"])


def test_a_checkpoint_is_converted_even_beside_an_onnx_export(checkpoint, tmp_path):
    (checkpoint / "model.onnx").write_bytes(b"export")
    result, hub = pull_checkpoint(checkpoint, tmp_path / "tiny")
    assert result.returncode == 0
    assert not hub.downloads(".onnx")
    assert [file.name for file in (tmp_path / "tiny").glob("model*")] == ["model-q8_0.gguf"]


@pytest.mark.parametrize(
    ("file", "change", "named"),
    [
        ("config.json", {"architectures": ["GemmaForCausalLM"]}, "GemmaForCausalLM"),
        ("config.json", {"hidden_act": "gelu"}, "hidden_act"),
        ("config.json", {"rope_scaling": {"rope_type": "yarn", "factor": 4}}, "yarn"),
        ("config.json", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ("config.json", {"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
        ("config.json", {"layer_types": ["sliding_attention"]}, "layer_types"),
        ("config.json", {"num_attention_heads": 0}, "num_attention_heads"),
        ("config.json", {"num_key_value_heads": 3}, "num_key_value_heads"),
        ("config.json", {"hidden_size": "64"}, "hidden_size"),
        ("config.json", {"intermediate_size": 100}, "--quantize f16"),
        ("config.json", {"vocab_size": 100}, "vocab_size"),
        ("tokenizer.json", {"pre_tokenizer": {"type": "Whitespace"}}, "Whitespace"),
        ("tokenizer.json", {"normalizer": {"type": "Lowercase"}}, "Lowercase"),
        ("tokenizer.json", {"post_processor": {"type": "BertProcessing"}}, "BertProcessing"),
        ("tokenizer.json", {"model": {"type": "Unigram"}}, "Unigram"),
        ("tokenizer.json", {"model": {"type": "BPE"}}, "vocab"),
        ("tokenizer.json", {"added_tokens": [{"id": 1, "content": "<s>", "rstrip": True}]}, "rstrip"),
        ("tokenizer.json", {"added_tokens": [{"id": 767, "content": "a"}]}, "shares its id or text"),
        ("tokenizer_config.json", {"eos_token": "<absent>"}, "eos_token"),
    ],
)
def test_what_would_differ_is_refused_by_name_before_the_weights(checkpoint, file, change, named):
    edit_json(checkpoint / file, lambda content: content.update(change))
    message, downloaded_weights = refusal(checkpoint)
    assert named in message
    assert not downloaded_weights


def test_merges_that_scores_cannot_express_are_refused(tmp_path):
    checkpoint = save_checkpoint(tmp_path / "checkpoint", tokenizer="llama2")
    edit_json(checkpoint / "tokenizer.json", lambda tokenizer: tokenizer["model"]["merges"].pop())
    assert "not among the merges" in refusal(checkpoint)[0]


def with_header(content, **change):
    (length,) = struct.unpack_from("<Q", content)
    header = json.loads(content[8 : 8 + length])
    header["model.norm.weight"].update(change)
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + content[8 + length :]


DAMAGE = {
    "it has no header": lambda content: content[:5],
    "its header claims": lambda content: b"\xff" * 8 + content[8:],
    "is malformed": lambda content: content[:8] + b"?" + content[9:],
    "levels deep": lambda _: struct.pack("<Q", 200_000) + b"[" * 100_000 + b"]" * 100_000,
    "outside the": lambda content: content[:-1],
    "impossible shape": lambda content: with_header(content, shape=[2**62, 4]),
    "its shape needs": lambda content: with_header(content, shape=[63]),
    "overlap": lambda content: with_header(content, data_offsets=[4, 260]),
    "I32": lambda content: with_header(content, dtype="I32"),
    "config.json calls for [64]": lambda content: with_header(content, shape=[8, 8]),
}


@pytest.mark.parametrize("complaint", DAMAGE)
def test_corrupt_safetensors_get_a_clear_error(checkpoint, complaint):
    file = checkpoint / "model.safetensors"
    file.write_bytes(DAMAGE[complaint](file.read_bytes()))
    assert complaint in refusal(checkpoint)[0]


@pytest.mark.parametrize("name", ["lm_head.weight", "model.layers.0.self_attn.q_proj.bias"])
def test_a_missing_or_extra_tensor_is_named(checkpoint, name):
    tensors = {key: tensor.clone() for key, tensor in load_file(checkpoint / "model.safetensors").items()}
    if tensors.pop(name, None) is None:
        tensors[name] = torch.ones(64)
    save_file(tensors, checkpoint / "model.safetensors")
    assert name in refusal(checkpoint)[0]


def test_smollm_token_ids_agree(smollm):
    as_published = PreTrainedTokenizerFast(tokenizer_file=str(smollm / "tokenizer.json"))
    # AutoTokenizer rebuilds this tokenizer without its rule for digits, which changes how a space joins what follows.
    rebuilt = AutoTokenizer.from_pretrained(smollm)
    with LlamaReference(smollm / "model-q8_0.gguf") as reference:
        for text in [*TEXTS, WITH_CONTROL]:
            ids = reference.tokenize(text, special=True, add_special=True)
            assert ids == as_published.encode(text), text
            assert ids == rebuilt.encode(text) or re.search(r"\s\s\d| ½", text), text


def test_smollm_logits_agree(smollm, tmp_path):
    checkpoint = Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=SMOLLM_FILES))
    question = [{"role": "user", "content": "What is the capital of France?"}]
    ids = AutoTokenizer.from_pretrained(smollm).apply_chat_template(question, add_generation_prompt=True)["input_ids"]
    expected = transformers_logits(checkpoint, ids)

    unrounded = convert(checkpoint, tmp_path / "smollm")
    with LlamaReference(unrounded) as reference:
        assert np.abs(reference.logits(ids) - expected).max() < 1e-3
    unrounded.unlink()  # pytest keeps old temporary folders, and this is 540 MB.

    with LlamaReference(smollm / "model-q8_0.gguf") as reference:
        actual, wanted = (torch.tensor(logits).log_softmax(-1) for logits in (reference.logits(ids), expected))
        assert "Paris" in reference.generate(ids, 12)["text"]
    assert (wanted.exp() * (wanted - actual)).sum(-1).mean() < 0.01  # The Kullback-Leibler divergence.
