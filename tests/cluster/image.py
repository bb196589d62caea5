"""The Dockerfile's last stage, run by bubblewrap in place of a container engine."""

import json
import shutil
import subprocess

import psutil

from bench.processes import ROOT, Server

TOOLS = ROOT / "build/env/cluster/bin"
PACKAGE = ROOT / "build/package/portent"


class Container(Server):
    def stop(self):
        """Signals the program itself, as an engine does. Bubblewrap would not pass the signal on."""
        if self.process.poll() is None:
            for child in psutil.Process(self.process.pid).children():
                child.terminate()
            self.process.wait(60)
        print(self.log)  # Pytest shows it if the test fails.
        return super().stop()


class Image:
    def __init__(self, root):
        self.root = root
        subprocess.run([ROOT / "deploy/gather_image.sh", PACKAGE, root], check=True)
        stage = (ROOT / "Dockerfile").read_text().split("FROM scratch\n")[1]
        settings = dict(line.split(" ", 1) for line in stage.splitlines())
        self.variables = dict(pair.split("=") for pair in settings["ENV"].split())
        self.user, self.group = settings["USER"].split(":")
        self.entrypoint, self.arguments = json.loads(settings["ENTRYPOINT"]), json.loads(settings["CMD"])

    def remove(self):
        shutil.rmtree(self.root)

    def start(self, arguments=None, mounts=(), variables=None):
        """The root is read-only. A mount is (source, target, whether it is read-only)."""
        command = [TOOLS / "bwrap", "--unshare-user", "--uid", self.user, "--gid", self.group, "--die-with-parent"]
        command += ["--bind", self.root, "/", "--dev", "/dev", "--bind", "/proc", "/proc", "--ro-bind", "/sys", "/sys"]
        for source, target, read_only in mounts:
            command += ["--ro-bind" if read_only else "--bind", source, target]
        command += ["--remount-ro", "/", "--chdir", "/", "--clearenv"]
        for name, value in (self.variables | (variables or {})).items():
            command += ["--setenv", name, value]
        return Container([*command, *self.entrypoint, *(arguments or self.arguments)])
