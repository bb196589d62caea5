"""Asks bare libllama about a GGUF file, through tests/tools/llama_reference.cc."""

import json
import subprocess
import tempfile

import numpy as np

from bench.processes import BIN


class LlamaReference:
    """Holds the model inside a `with` block."""

    def __init__(self, gguf):
        command = [BIN / "llama_reference", gguf]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=60)

    def ask(self, **request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, f"llama_reference exited with status {self.process.wait()}"
        reply = json.loads(line)
        assert "error" not in reply, reply["error"]
        return reply

    def tokenize(self, text, special=False, add_special=False):
        """`special` reads control tokens in the text; `add_special` adds those that the model wants around it."""
        return self.ask(tokenize=text, special=special, add_special=add_special)["ids"]

    def logits(self, ids):
        """An array with a row for each position."""
        with tempfile.NamedTemporaryFile() as file:
            shape = self.ask(logits=list(ids), file=file.name)["shape"]
            return np.fromfile(file.name, np.float32).reshape(shape)

    def generate(self, ids, count, ignore_eos=False):
        """The greedy continuation as {"ids", "text"}, without the token that ends it."""
        return self.ask(generate=list(ids), count=count, ignore_eos=ignore_eos)

    def describe(self):
        """{"metadata": the GGUF's single values as text, "ends": the ids that end generation}."""
        return self.ask(describe=True)
