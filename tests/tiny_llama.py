"""Tiny Llama-like models with seeded random weights, as transformers checkpoints and as converted GGUF files."""

import json
from pathlib import Path

import torch
import transformers
from mock_hub import MockHub
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

TEXTS = [
    "The quick brown fox jumps over the lazy dog.",
    "It's 3.14159, they'RE sure: 1234567890 isn't 12,345 or ½.",
    "two  spaces,   three,\ttab\n\nnew lines \r\n and a tail  ",
    "def main():\n    return {'a': [1, 2]}  # done\n",
    "Größere Übungen für naïve façades; ¿qué tal, señor?",
    "Съешь же ещё этих мягких булок. Γειά σου κόσμε.",
    "今日は良い天気ですね。你好，世界！안녕하세요",
    "مرحبا بالعالم שלום नमस्ते दुनिया สวัสดี",
    "🙂👍🏽 👨‍👩‍👧‍👦 🇳🇴 ❤️!!!",
    " a leading space",
    "columns   12   345",
]
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CONTROL = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]
CONFIG = {
    "vocab_size": 768,  # More than any of the tokenizers has, as in many real models.
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "initializer_range": 0.1,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def byte_level(kind):
    def words(digits):
        pattern = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|" + digits
        pattern += r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        return [pre_tokenizers.Split(Regex(pattern), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]

    steps = {
        "gpt2": [pre_tokenizers.ByteLevel(False)],
        "smollm": [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(False)],
        "llama3": words(r"\p{N}{1,3}"),
        "llama3-merging": words(r"\p{N}{1,3}"),
        "qwen": words(r"\p{N}"),
    }
    tokenizer = Tokenizer(models.BPE(ignore_merges=kind == "llama3"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps[kind])
    if kind == "qwen":
        tokenizer.normalizer = normalizers.NFC()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=700, special_tokens=CONTROL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(TEXTS, trainer)
    return tokenizer


def sentencepiece(kind):
    """As transformers derives it from a SentencePiece model: any two pieces that spell a third may merge."""
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    learner.train_from_iterator(TEXTS[:6], trainers.BpeTrainer(vocab_size=300, show_progress=False))
    pieces = [*sorted(learner.get_vocab(), key=learner.token_to_id), "▁▁"]
    ids = {text: i for i, text in enumerate([*CONTROL, *(f"<0x{byte:02X}>" for byte in range(256)), *pieces])}
    merges = [(p[:cut], p[cut:]) for p in pieces for cut in range(1, len(p)) if p[:cut] in ids and p[cut:] in ids]
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    if kind == "llama2":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.add_special_tokens(CONTROL)
    return tokenizer


def tiny_tokenizer(kind):
    """`kind` is gpt2, smollm, llama3, llama3-merging, qwen, llama2 or metaspace."""
    tokenizer = sentencepiece(kind) if kind in ("llama2", "metaspace") else byte_level(kind)
    tokenizer.add_tokens([transformers.AddedToken("<note>", normalized=False)])
    if kind in ("llama3", "llama2", "metaspace"):
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, unk_token="<unk>", bos_token="<s>", eos_token="</s>", chat_template=CHAT_TEMPLATE
    )


def save_checkpoint(folder, family="llama", tokenizer="smollm", seed=0, dtype=torch.float32, shard="1GB", **config):
    """Saves a model of the transformers type `family`; `config` overrides CONFIG. Returns the folder."""
    transformers.logging.disable_progress_bar()
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(family, **CONFIG | config))
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:  # Norms start as ones and biases as zeros, which would hide a mix-up.
                parameter += 0.2 * torch.randn_like(parameter)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    tiny_tokenizer(tokenizer).save_pretrained(folder)
    return Path(folder)


@torch.no_grad()
def transformers_logits(checkpoint, ids):
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    return model(torch.tensor([ids])).logits[0].numpy()


def edit_json(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


def pull_checkpoint(checkpoint, target, *flags):
    """Publishes a folder on a mock hub and pulls it as the folder `target`. Returns the process and the hub."""
    with MockHub() as hub:
        hub.publish("tiny/model", {file.name: file.read_bytes() for file in checkpoint.iterdir()})
        return hub.pull("tiny/model", target.parent, "--as", target.name, *flags), hub


def convert(checkpoint, target, quantize="f32"):
    """The GGUF file that `portent pull` makes of a checkpoint, in the model folder `target`."""
    result, _ = pull_checkpoint(checkpoint, target, "--quantize", quantize)
    assert result.returncode == 0, result.stderr
    (gguf,) = target.glob("*.gguf")
    return gguf


def tiny_gguf(target, quantize="f32", **options):
    """Makes the model folder `target` and returns its GGUF file. `options` are those of save_checkpoint.

    The checkpoint stays beside it, hidden from the server, as `.NAME.checkpoint`.
    """
    return convert(save_checkpoint(target.with_name(f".{target.name}.checkpoint"), **options), target, quantize)
