"""scripts/environment.sh, with stand-ins for the installers and for the host of micromamba."""

import hashlib
import shutil
import subprocess
from pathlib import Path

import pytest
from mock_hub import MockHub

from bench.processes import ROOT

TOOLS = ["awk", "bash", "chmod", "curl", "cut", "dirname", "flock", "mkdir", "mv", "rm", "sha256sum", "touch", "tr"]
INSTALLER = b"""#!/usr/bin/env bash
echo "${0##*/} $*" >>"$HOME/calls"
while [[ $1 != --prefix ]]; do shift; done
mkdir -p "$2"
exit "${INSTALLER_STATUS:-0}"
"""


class BareMachine:
    """A home folder, and a PATH with the base system's tools but no installer."""

    def __init__(self, home, host):
        self.home, self.host = home, host
        (home / "bin").mkdir()
        for tool in TOOLS:
            (home / "bin" / tool).symlink_to(shutil.which(tool))
        host.publish("tools/mamba", {"micromamba": INSTALLER})

    def set_up(self, group="build", **variables):
        commit = self.host.heads["tools/mamba"]
        environment = {
            "HOME": self.home,
            "PATH": self.home / "bin",
            "PORTENT_MICROMAMBA_URL": f"{self.host.url}/tools/mamba/resolve/{commit}/micromamba",
            "PORTENT_MICROMAMBA_SHA256": hashlib.sha256(INSTALLER).hexdigest(),
        }
        command = [ROOT / "scripts/environment.sh", group]
        return subprocess.run(command, env=environment | variables, capture_output=True, text=True, timeout=60)

    def calls(self):
        log = self.home / "calls"
        return log.read_text().splitlines() if log.exists() else []


@pytest.fixture
def machine(tmp_path):
    with MockHub() as host:
        yield BareMachine(tmp_path, host)


def test_with_no_installer_micromamba_is_downloaded_and_used_once(machine):
    first, second = machine.set_up(), machine.set_up()
    assert first.returncode == 0, first.stderr
    assert Path(first.stdout.strip()).is_dir()
    assert second.stdout == first.stdout
    (call,) = machine.calls()
    assert call.startswith("micromamba create")
    assert "--channel conda-forge" in call
    assert " cmake=" in call
    assert " pytest=" not in call
    assert machine.set_up("bench").returncode == 0
    assert len(machine.host.downloads()) == 1


@pytest.mark.parametrize(("fault", "words"), [("corrupt", "checksum"), (404, "cannot download")])
def test_a_bad_download_is_neither_run_nor_kept(machine, fault, words):
    machine.host.faults["micromamba"] = [fault]
    result = machine.set_up()
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr
    assert machine.calls() == []
    assert not any(path.is_file() for path in machine.home.rglob("micromamba*"))


@pytest.mark.parametrize("name", ["micromamba", "mamba", "conda"])
def test_an_installer_on_the_path_is_used(machine, name):
    installer = machine.home / "bin" / name
    installer.write_bytes(INSTALLER)
    installer.chmod(0o755)
    assert machine.set_up().returncode == 0
    assert [call.split()[:2] for call in machine.calls()] == [[name, "create"]]
    assert not machine.host.requests


def test_a_failed_install_is_tried_again(machine):
    assert "cannot install" in machine.set_up(INSTALLER_STATUS="1").stderr
    assert machine.set_up().returncode == 0
    assert len(machine.calls()) == 2
