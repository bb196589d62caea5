"""What the server's own tables declare, to show that the tests' tables of who may call leave nothing out."""

import re
from collections import Counter

from bench.processes import ROOT

NAMES = {"kAnyone": "anyone", "kAnyKey": "any key", "kViewer": "viewer", "kEditor": "editor"}


def declared_rules(folder):
    """How many routes or methods in a folder's sources have each rule."""
    sources = "".join(file.read_text() for file in (ROOT / folder).iterdir() if file.suffix in (".cc", ".h"))
    return Counter(NAMES[name] for name in re.findall(r'(?:",|\.access =)\s*Access::(\w+)', sources))
