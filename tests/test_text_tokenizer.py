"""tokenizer.json, against Hugging Face's own `tokenizers`."""

import json
import random
import subprocess

import pytest
from huggingface_hub import hf_hub_download
from tiny_llama import TEXTS, byte_level, edit_json
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from bench.processes import BIN

ODDITIES = [
    *[
        "",
        " ",
        "\t\r\n",
        "\u00a0\u3000\u2028\u0085",
        "\0\x7f\u200b\ufeff\ufffd\u00ad",
        "İstanbul ΟΔΟΣ ǅ ẞ",
        "e\u0301\u0323",
    ],
    *[
        "ﬁｶﾞ①™㎏…",
        "[SEP]",
        "[MASK] ",
        " <mask>",
        "</s>",
        "<|endoftext|>",
        "<unk>",
        "▁",
        "##ing",
        "x" * 101,
        "'S 'll",
        "$5+^~",
    ],
    *["Tiếng Việt", "한국어", "👩🏽‍🚀", "1️⃣", "𠀀𝕏", "<note>"],
]


def texts():
    """The samples, and seeded collages of them."""
    seeded, parts = random.Random(0), TEXTS + ODDITIES
    cut = lambda text: text[seeded.randint(0, len(text)) :] if seeded.random() < 0.5 else text  # noqa: E731
    return parts + ["".join(map(cut, seeded.choices(parts, k=5))) for _ in range(500)]


def encode(file, inputs):
    return subprocess.run([BIN / "text_tokens", file], input=json.dumps(inputs), capture_output=True, text=True)


def check(file):
    reference = Tokenizer.from_file(str(file))
    reference.no_truncation()
    reference.no_padding()
    result = encode(file, texts())
    assert result.returncode == 0, result.stdout
    for text, actual, expected in zip(texts(), json.loads(result.stdout), reference.encode_batch(texts()), strict=True):
        assert actual == [expected.ids, expected.type_ids], ascii(text)


@pytest.mark.parametrize(
    "repository",
    [
        "distilbert/distilbert-base-uncased",
        "google-bert/bert-base-multilingual-cased",
        "sentence-transformers/all-mpnet-base-v2",
        "FacebookAI/roberta-base",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "FacebookAI/xlm-roberta-base",
        "google-t5/t5-small",
    ],
)
def test_published_tokenizers_give_the_same_ids(repository):
    check(hf_hub_download(repository, "tokenizer.json"))


@pytest.mark.parametrize("kind", ["llama3", "qwen"])
def test_byte_level_tokenizers_with_their_own_splits(tmp_path, kind):
    byte_level(kind).save(str(tmp_path / "tokenizer.json"))
    check(tmp_path / "tokenizer.json")


@pytest.mark.parametrize(
    ("steps", "pre_tokenizer"),
    [
        ([normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase()], pre_tokenizers.Whitespace()),
        (
            [normalizers.Strip(), normalizers.Replace(Regex(" {2,}"), " "), normalizers.NFKC()],
            pre_tokenizers.Metaspace(),
        ),
        ([normalizers.NFD()], pre_tokenizers.Metaspace(prepend_scheme="first", split=False)),
        (
            [],
            pre_tokenizers.Sequence(
                [pre_tokenizers.Split(" ", "removed"), pre_tokenizers.Punctuation(), pre_tokenizers.Digits()]
            ),
        ),
        ([], pre_tokenizers.ByteLevel(add_prefix_space=True)),
    ],
)
def test_every_other_stage(tmp_path, steps, pre_tokenizer):
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Sequence(steps), pre_tokenizer
    trainer = trainers.UnigramTrainer(vocab_size=500, special_tokens=["<unk>"], unk_token="<unk>", show_progress=False)
    tokenizer.train_from_iterator(TEXTS + ODDITIES[:9], trainer)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    check(tmp_path / "tokenizer.json")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda file: file.update(normalizer={"type": "Nmt"}), 'normalizer "Nmt"'),
        (lambda file: file.update(pre_tokenizer={"type": "UnicodeScripts"}), 'pre_tokenizer "UnicodeScripts"'),
        (lambda file: file["model"].update(type="WordLevel"), 'model "WordLevel"'),
        (lambda file: file["model"].update(byte_fallback=True), "byte_fallback"),
        (lambda file: file["model"]["merges"].append(["no", "such"]), "the vocabulary lacks"),
        (lambda file: file.pop("model"), "malformed"),
    ],
)
def test_an_unsupported_file_is_refused_by_name(tmp_path, change, words):
    byte_level("gpt2").save(str(tmp_path / "tokenizer.json"))
    edit_json(tmp_path / "tokenizer.json", change)
    result = encode(tmp_path / "tokenizer.json", ["a"])
    assert (result.returncode, words in result.stdout) == (1, True), result.stdout
