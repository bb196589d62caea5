"""Our decoder against transformers on each architecture, and against libllama's perplexity on real weights.

The slow cases run with `make test ARGS="-m slow -s"`.
"""

import subprocess
from pydoc_data.topics import topics

import numpy as np
import pytest
import torch
import transformers
from llama_reference import LlamaReference
from tiny_llama import convert, save_checkpoint, transformers_logits

from bench.processes import BIN

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA_3_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
    "rope_theta": 5e5,
}


# English prose that every Python installation has: the language reference.
PROSE = "\n".join(topics[name] for name in ("objects", "naming", "exceptions", "types"))


def our_logits(gguf, ids):
    floats = subprocess.run([BIN / "decoder_logits", gguf, *map(str, ids)], stdout=subprocess.PIPE, check=True).stdout
    return np.frombuffer(floats, np.float32).reshape(len(ids), -1)


def perplexity(logits, ids):
    return torch.nn.functional.cross_entropy(torch.tensor(logits[:-1]), torch.tensor(ids[1:])).exp().item()


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    "options",
    [
        {
            "family": "llama",
            "num_key_value_heads": 4,
            "rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 1e4},
        },
        {"family": "llama", "rope_parameters": LLAMA_3_SCALING, "tie_word_embeddings": True},
        {"family": "mistral", "sliding_window": 1024, "head_dim": 96},
        {"family": "qwen2", "tokenizer": "qwen", "num_key_value_heads": 1},
        {"family": "qwen3", "tokenizer": "qwen", "head_dim": 128},
    ],
    ids=["llama2", "llama3", "mistral", "qwen2", "qwen3"],
)
def test_each_architectures_logits_are_transformers(tmp_path, options):
    checkpoint = save_checkpoint(
        tmp_path / "checkpoint", hidden_size=128, max_position_embeddings=1024, **{"head_dim": 32} | options
    )
    ids = np.random.default_rng(0).integers(768, size=600).tolist()
    assert (
        relative_error(our_logits(convert(checkpoint, tmp_path / "model"), ids), transformers_logits(checkpoint, ids))
        < 1e-3
    )


@pytest.fixture(scope="module")
def prose():
    return transformers.AutoTokenizer.from_pretrained(REPOSITORY)(PROSE)["input_ids"][:1024]


def check_perplexity(gguf, ids):
    with LlamaReference(gguf) as reference:
        expected = perplexity(reference.logits(ids), ids)
    actual = perplexity(our_logits(gguf, ids), ids)
    print(f"\n{gguf.name}: ours {actual:.3f}, libllama {expected:.3f}, {100 * (actual / expected - 1):+.2f}%")
    assert actual == pytest.approx(expected, rel=0.01)


def test_perplexity_on_the_starter_model_is_libllamas(smollm, prose):
    check_perplexity(next(smollm.glob("*.gguf")), prose)


@pytest.fixture(scope="module")
def widened(tmp_path_factory):
    """The real model with its width padded by zeros from 576 to 768, so that the K types apply to every matrix."""
    real = transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype=torch.float32)
    sizes = {
        "hidden_size": 768,
        "num_attention_heads": 12,
        "num_key_value_heads": 4,
        "rms_norm_eps": real.config.rms_norm_eps * 0.75,
    }
    wide = transformers.AutoModelForCausalLM.from_config(
        transformers.LlamaConfig(**real.config.to_dict() | sizes), dtype=torch.float32
    )
    with torch.no_grad():
        for source, target in zip(real.parameters(), wide.parameters(), strict=True):
            target.zero_()[tuple(map(slice, source.shape))] = source * (0.75**0.5 if source.ndim == 1 else 1)
    folder = tmp_path_factory.mktemp("widened")
    wide.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(REPOSITORY).save_pretrained(folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("quantize", ["f32", "f16", "bf16", "q8_0", "q6_k", "q5_k_m", "q5_0", "q4_k_m", "q4_0"])
def test_perplexity_on_real_weights_is_libllamas_for_each_type(widened, prose, tmp_path, quantize):
    gguf = convert(widened, tmp_path / "model", quantize)
    check_perplexity(gguf, prose)
    if quantize == "f32":
        assert relative_error(our_logits(gguf, prose), transformers_logits(REPOSITORY, prose)) < 1e-3
    gguf.unlink()
