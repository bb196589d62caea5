"""Someone who has run `make serve`, and pastes a page's examples in order.

Nothing that they paste reaches past loopback or their own folder: ports are swapped for free ones, the hub is a mock,
other hosts are behind a proxy that refuses, and PATH has only a few tools.
"""

import hashlib
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from unittest import mock

import graphs
from manual import agrees
from mock_hub import MockHub
from serving import eventually

from bench.processes import BIN, PORTENT, ROOT, Server, free_port

TOOLS = "bash cat cp curl cut env grep gzip head ln ls mkdir mktemp mv sed sleep sort tail tee tr wc"
PORT = re.compile(r"(localhost:|127\.0\.0\.1:|--port[ =]|--grpc-port[ =]|_PORT=)([1-9]\d*)")
SERVES = re.compile(r"\bportent serve\b(?! --help)")

# A server goes on in the background, as in a terminal of its own, and the command returns once it is ready.
PORTENT_SCRIPT = """#!{bash}
[[ $1 == serve && $* != *--help* ]] || exec "{portent}" "$@"
[[ -z $AIP_HTTP_PORT ]] || unset PORTENT_PORT
run=$(mktemp -d -p "{servers}")
("{portent}" "$@" & echo $! >"$run/pid"; wait $!; echo $? >"$run/status") >"$run/log" 2>&1 </dev/null &
until [[ -s $run/pid ]] && grep -Eq '(info |"message":")ready' "$run/log"; do
  if [[ -e $run/status ]]; then cat "$run/log" >&2; exit 1; fi
  sleep 0.05
done
"""
# A stand-in for `ollama show --modelfile`.
OLLAMA_SCRIPT = """#!{bash}
[[ $1 == show && $2 == --modelfile ]] || exit 2
printf '# FROM %s\\n\\nFROM %s\\nTEMPLATE {{{{ .Prompt }}}}\\n' "$3" "{blob}"
"""

# Stand-ins for models that a reader brings or pulls.
IMAGE_CLASSIFIER = """(float[n, 3, 224, 224] pixel_values) => (float[n, 6] logits) {
    colours = ReduceMean<axes = [2, 3], keepdims = 0>(pixel_values) logits = Concat<axis = 1>(colours, colours) }"""
TEXT_CLASSIFIER = """(int64[n, m] input_ids, int64[n, m] attention_mask) => (float[n, 2] logits) {
    mask = Cast<to = 1>(attention_mask) one = ReduceMax<axes = [1]>(mask) logits = Concat<axis = 1>(one, one) }"""


def save_image_classifier(folder):
    graphs.save_model(folder, IMAGE_CLASSIFIER, '[image]\n[output]\nlabels = "labels.txt"\n')
    (folder / "labels.txt").write_text("beach\nsea\nsky\nsand\nboat\ngull\n")
    return folder


def link_files(source, folder):
    """A copy of a model's folder that can be changed or replaced, with links to the large files."""

    def copy(file, to):
        return os.symlink(file, to) if os.path.getsize(file) > 1 << 24 else shutil.copy(file, to)

    return shutil.copytree(source, folder, copy_function=copy)


def published_files(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and not file.name.startswith("."))
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


class Machine:
    """What all the pages share: the starter models, a server of them, and a hub."""

    def __init__(self, folder, minilm, smollm, hub, dead_port):
        self.minilm, self.smollm = minilm, smollm
        self.classifier = graphs.save_model(folder / "classifier", TEXT_CLASSIFIER)
        shutil.copy(minilm / "tokenizer.json", self.classifier)
        (self.classifier / "config.json").write_text(json.dumps({"id2label": {"0": "toxic", "1": "threat"}}))
        hub.publish("Xenova/all-MiniLM-L6-v2", published_files(minilm))
        hub.publish("HuggingFaceTB/SmolLM2-135M-Instruct", published_files(smollm))
        hub.publish("Xenova/toxic-bert", published_files(self.classifier))
        proxy = f"http://127.0.0.1:{dead_port}"
        self.network = {"HF_ENDPOINT": hub.url, "HF_TOKEN": "", "no_proxy": "localhost,127.0.0.1"}
        self.network |= {"http_proxy": proxy, "https_proxy": proxy}
        self.server = None

    def add_models(self, folder):
        for model in (self.minilm, self.smollm):
            link_files(model, folder / model.name)
        shutil.copy(ROOT / "examples/iris.onnx", folder)
        save_image_classifier(folder / "resnet")
        return folder


@contextmanager
def machine(folder, minilm, smollm):
    with MockHub() as hub, socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        shared = Machine(folder, minilm, smollm, hub, unheard.getsockname()[1])
        command = [PORTENT, "serve", shared.add_models(folder / "models"), "--port", "0"]
        with Server(command, variables=shared.network).wait_for_portent() as shared.server:
            yield shared
            assert shared.server.stop() == 0, shared.server.log


class Reader:
    """Has a home with the starter models in it, a folder that looks like a checkout, and a shell."""

    def __init__(self, shared, home):
        self.home, self.folder, self.servers = home, home / "work", home / "servers"
        self.ports = defaultdict(free_port, {8080: shared.server.port, 8081: shared.server.grpc_port})
        self.python_names = {}

        tools = self.folder / "build/bin"
        tools.mkdir(parents=True)
        self.servers.mkdir()
        shutil.copytree(ROOT / "examples", self.folder / "examples")
        shared.add_models(home / ".local/share/portent/models")
        (home / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\n")
        blob = home / f"sha256-{hashlib.sha256().hexdigest()}"
        blob.symlink_to(next(shared.smollm.glob("*.gguf")))

        programs = [*map(shutil.which, TOOLS.split()), ROOT / "build/env/build/bin/openssl", BIN / "ask"]
        for program in map(Path, [*programs, Path(sys.executable).with_name("grpcurl")]):
            (tools / program.name).symlink_to(program)
        for name, script in {"portent": PORTENT_SCRIPT, "ollama": OLLAMA_SCRIPT}.items():
            (tools / name).write_text(
                script.format(bash=tools / "bash", portent=PORTENT, servers=self.servers, blob=blob)
            )
            (tools / name).chmod(0o755)

        self.variables = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
        self.variables |= shared.network | {"HOME": str(home), "PATH": str(tools)}
        self.variables |= {"PORTENT_HOST": "127.0.0.1", "PORTENT_GRPC_PORT": "0"}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop_servers()

    def stop_servers(self):
        runs = list(self.servers.iterdir())
        for run in runs:
            if not (run / "status").exists():
                os.kill(int((run / "pid").read_text()), signal.SIGTERM)
        for run in runs:
            status = run / "status"
            eventually(lambda status=status: status.exists() and status.read_text())
            assert status.read_text() == "0\n", (run / "log").read_text()
            shutil.rmtree(run)

    def paste(self, block):
        """Runs a block, and fails if it does, or if it prints other than what the page shows."""
        if SERVES.search(block.text):
            self.stop_servers()
            self.ports.clear()
            self.variables["PORTENT_PORT"] = str(self.ports[8080])
        text = PORT.sub(lambda match: f"{match[1]}{self.ports[int(match[2])]}", block.text)
        text = text.replace("0.0.0.0", "127.0.0.1")
        assert not re.search(r"""(^|[\s>])["']?/(?!dev/|CN=)\w""", text), f"{block} names a path outside its folder"
        assert not re.search(r"https?://(?!(localhost|127\.0\.0\.1):)", text), f"{block} names another host"
        printed = self.shell(block, text) if block.language == "sh" else self.python(block, text)
        if block.answer:
            assert agrees(block.answer, printed), f"{block} shows\n{block.answer}\nbut prints\n{printed[-3000:]}"
        if "error" not in (block.answer or ""):
            assert not re.search(r'"error":|"FAILED"', printed), f"{block} prints\n{printed[-3000:]}"

    def shell(self, block, text):
        """Variables last from one block to the next."""
        text = re.sub(r"(portent serve.*)&$", r"\1", text, flags=re.MULTILINE)
        script = f'set -aeuo pipefail\n{text}\nenv -0 >"$HOME/variables"'
        options = {"cwd": self.folder, "env": self.variables, "stdin": subprocess.DEVNULL, "timeout": 600}
        result = subprocess.run(["bash", "-c", script], capture_output=True, text=True, **options)
        assert result.returncode == 0, (
            f"{block} exits with {result.returncode}:\n{result.stdout[-1000:]}{result.stderr}"
        )
        self.variables = dict(entry.split("=", 1) for entry in (self.home / "variables").read_text().split("\0")[:-1])
        return result.stdout

    def python(self, block, text):
        code = compile("\n" * block.line + text, ROOT / block.page, "exec")
        variables = self.variables | {"http_proxy": ""}  # Google's client refuses any proxy, even one it would bypass.
        printed = io.StringIO()
        with mock.patch.dict(os.environ, variables, clear=True), chdir(self.folder), redirect_stdout(printed):
            exec(code, self.python_names)
        return printed.getvalue()
