"""The manual's pages, and the examples on them."""

import re
import textwrap
from dataclasses import dataclass

from bench.processes import ROOT

PAGES = ["README.md", "CONTRIBUTING.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```\n", re.MULTILINE | re.DOTALL)

# Every other `sh` and `python` block is run. Each of these is known by its page and some of its text.
NOT_RUN = {
    ("README.md", "make serve"): "it builds; test_starters.py runs what follows the build",
    ("README.md", "make test"): "it runs these tests",
    ("CONTRIBUTING.md", "make test"): "it runs these tests",
    ("docs/performance.md", "make bench"): "it builds, installs the peers and takes hours",
    ("docs/install.md", "make package"): "it builds",
    ("docs/install.md", "systemctl"): "it needs root and systemd, and changes the machine",
    ("docs/install.md", "cmake --install"): "it builds",
    ("docs/install.md", "rattler-build"): "it builds",
    ("docs/cluster.md", "ray_batch.py"): "it needs a Ray cluster; cluster/test_ray.py runs the driver on one",
    ("docs/cluster.md", "nginx -c"): "the file has fixed ports; cluster/test_nginx.py runs it in a network of its own",
    ("docs/cluster.md", "docker build"): "it needs a container engine; cluster/test_image.py runs the image's files",
    ("docs/cluster.md", "kubectl apply"): "it needs a cluster; cluster/test_kubernetes.py applies the manifest to one",
}
# These are in another environment, where clients/test_docs_clients.py runs the blocks that use them.
OTHER_CLIENTS = ("grpcurl", "googleapiclient", "tritonclient")


@dataclass
class Block:
    page: str
    line: int
    language: str
    text: str
    answer: str | None = None  # What the page says that it prints.

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def is_code(self):
        return self.language in ("sh", "python")

    @property
    def runs(self):
        return self.is_code and not any(page == self.page and words in self.text for page, words in NOT_RUN)

    @property
    def needs_other_client(self):
        return self.runs and any(client in self.text for client in OTHER_CLIENTS)


def read(page):
    return (ROOT / page).read_text()


def prose(page):
    return FENCED.sub("", read(page))


def blocks(page):
    """A page's fenced blocks. One that shows what a command prints is that command's `answer`."""
    source, found, end = read(page), [], 0
    for match in FENCED.finditer(source):
        language, text = match[2], textwrap.dedent(match[3])
        follows_code = found and found[-1].is_code and not found[-1].answer and not source[end : match.start()].strip()
        if follows_code and language in ("json", "text"):
            found[-1].answer = text
        else:
            found.append(Block(page, source.count("\n", 0, match.start()) + 1, language, text))
        end = match.end()
    return found


TOKEN = re.compile(r"\.\.\.|\b[0-9a-f]{8,}\b(?!\.\d)|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?\b|\w+|\S")


def same_token(shown, printed):
    if decimal := re.fullmatch(r"-?\d+\.(\d+)", shown):
        is_number = re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", printed) and printed != "."
        return bool(is_number) and abs(float(shown) - float(printed)) <= 10 ** -len(decimal[1])
    if re.fullmatch(r"(?!\d+$)[0-9a-f]{8,}", shown):
        return bool(re.fullmatch(r"[0-9a-f]{8,}", printed))
    return shown == printed


def agrees(shown, printed):
    """Whether a page shows what was printed, but for spaces, `...`, the digits left off decimals, and ids in hex."""
    tokens = TOKEN.findall(printed.replace("...", ". . ."))
    places = {0}  # How many of the printed tokens the shown ones so far may stand for.
    for token in TOKEN.findall(shown):
        if token == "...":
            places = set(range(min(places, default=len(tokens) + 1), len(tokens) + 1))
        else:
            places = {at + 1 for at in places if at < len(tokens) and same_token(token, tokens[at])}
    return len(tokens) in places
