"""Where libllama's behaviour is not what its header leads one to expect."""

import bare_gguf
import pytest
from serving import serve

SPLITTERS = ["deepseek-v3", "deepseek-llm", "bloom", "gpt-4o", "tekken"]
TEMPLATES = {"gemma": "<start_of_turn>", "mistral": "[INST] <<SYS>>", "chatml": "<|im_start|>"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quirks")
    for name in SPLITTERS:
        bare_gguf.save_llama(folder / f"{name}.gguf", {"ggml.pre": name})
    for name, template in TEMPLATES.items():
        bare_gguf.save_llama(folder / f"{name}.gguf", {"chat_template": template})
    sizes = {"context_length": 128_000, "embedding_length": 256, "shortconv.l_cache": 3}
    sizes |= {"attention.head_count": 4, "attention.head_count_kv": [0, 4]}
    convolution = {"shortconv.conv": (3, 256), "shortconv.in_proj": (256, 768), "shortconv.out_proj": (256, 256)}
    attention = bare_gguf.attention(256) | {"attn_q_norm": (64,), "attn_k_norm": (64,)}
    bare_gguf.save(folder / "hybrid.gguf", "lfm2", sizes, [convolution, attention])
    with serve(folder, "--kv-cache-mb", "16") as client:
        yield client


@pytest.mark.parametrize("model", SPLITTERS)
def test_a_very_long_word_is_tokenized_whole(client, model):
    session = client.session(model)
    for text, tokens in [("中" * 100_000, 300_000), ("a" * 100_000, 50_000), (" " * 100_000, 100_000)]:
        assert session.post("countTokens", text=text).json() == {"tokens": tokens}
    assert session.post("countTokens", text="<|end|>b" * 3000, special_tokens=True).json() == {"tokens": 6000}


@pytest.mark.parametrize("model", TEMPLATES)
def test_a_system_message_by_itself_is_added_whole_or_refused(client, model):
    system, user = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}
    together, session = client.session(model).add(messages=[system, user]), client.session(model)
    if model == "chatml":
        assert session.add(messages=[system]) + session.add(messages=[user]) == together
    else:
        refusal = session.post("addContext", messages=[system])
        assert (refusal.status_code, "in the same call" in refusal.text) == (400, True)


def test_the_cache_of_a_model_whose_first_layer_has_no_attention_keeps_to_its_budget(client):
    token_bytes = 2 * 2 * 256
    refusal = client.session("hybrid").post("addContext", text="b" * 20_000)
    assert f"context of {(16 << 20) // token_bytes} tokens" in refusal.text
