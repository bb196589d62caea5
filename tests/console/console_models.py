"""Tiny models for the console to show. Some have markup wherever a model can bring text of its own."""

import json
import shutil

import graphs
import handmade

from bench.processes import ROOT

MARKUP = "<img src=x onerror=alert(1)>"
# A file's name has no slash.
ODD_NAME = f"""{MARKUP} 'a" #?%41&\\$(id)"""
COLOURS = ["red", "green", f"<b>blue</b>{MARKUP}"]
CATEGORIES = ["calm", f"<i>rude</i>{MARKUP}"]
STALLS_AT = 16  # Words. No text that the server makes up, to try a model, has so many.

MEAN_COLOUR = """(uint8[n, h, w, 3] x) => (float[n, 3] y) <float scale = {0.02}> {
    levels = Cast<to = 1>(x) mean = ReduceMean<axes = [1, 2], keepdims = 0>(levels) y = Mul(mean, scale) }"""

# Two logits from the mean of the ids, after a loop that never ends for a text of `stalls_at` tokens.
CLASSIFIER = """(int64[n, t] input_ids, int64[n, t] attention_mask) => (float[n, 2] logits)
    <float[1, 2] weights = {{0.02, -0.02}}, int64 stall = {{{stalls_at}}}, int64 forever = {{{forever}}},
     int64 none = {{0}}, float zero = {{0}}, bool go = {{1}}> {{
    size = Size(input_ids) stalls = Equal(size, stall) steps = Where(stalls, forever, none)
    delay = Loop<body = step(int64 i, bool more, float sum) => (bool again, float next) {{
        again = Identity(more) next = Identity(sum) }}>(steps, go, zero)
    ids = Cast<to = 1>(input_ids) mean = ReduceMean<axes = [1]>(ids) late = Add(mean, delay)
    logits = MatMul(late, weights) }}"""


def output_table(labels):
    return f'[output]\nactivation = "softmax"\nlabels = {json.dumps(labels)}\n'


def save_classifier(folder, stalls_at=0):
    graphs.save_model(folder, CLASSIFIER.format(stalls_at=stalls_at, forever=graphs.FOREVER), output_table(CATEGORIES))
    (folder / "tokenizer.json").write_text(json.dumps(handmade.tokenizer()))


def save_talker(folder, safety_model=None, says=None):
    """A chat model whose every token is a word, or else begins with `says`."""
    settings = handmade.gguf_settings("ours")
    settings["tokenizer.chat_template"] = "{% for m in messages %}<|im_start|>{{ m.role }}{% endfor %}"
    settings["llama.context_length"] = 2048
    if says:
        words = [f"{says} {word}".replace(" ", "▁") for word in handmade.WORDS]
        settings["tokenizer.ggml.tokens"] = handmade.TOKENS[: -len(words)] + words
    handmade.write(folder, {"model.gguf": b"".join(handmade.gguf_parts(settings, handmade.gguf_weights()))})
    if safety_model:
        (folder / "portent.toml").write_text(f'safety_model = "{safety_model}"')


def save_all(folder):
    for name in ("count", "float32", "int64", "strings", "tagged"):
        graphs.save(folder, name)
    graphs.save(folder, "wide", "(float[n, 3, 150, 150] x) => (float[n, m] y) { y = Flatten(x) }")
    graphs.save(folder, "vast", "(float[n, 1000, 1000] x) => (float[n, 1000, 1000] y) { y = Neg(x) }")
    shutil.copy(ROOT / "examples/iris.onnx", folder)
    graphs.save_times(folder / "times/1", 2)
    graphs.save_times(folder / "times/2", 3)
    graphs.save_times(folder / ODD_NAME / ODD_NAME, 5)
    graphs.save_model(folder / "colour", MEAN_COLOUR, output_table(COLOURS))
    handmade.write(folder / "embedder", handmade.text_model())
    save_classifier(folder / "judge")
    save_classifier(folder / "ponderer", stalls_at=STALLS_AT + 2)  # With the two special tokens.
    save_talker(folder / "talker", "judge")
    save_talker(folder / "staller", "ponderer")
    save_talker(folder / "heckler", says=f"{MARKUP}</p>&amp;é")
    return folder
