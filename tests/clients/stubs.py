"""Python modules for the server's protobuf definitions."""

import importlib
import subprocess
import sys

from bench.processes import ROOT


def generate(folder, *files, roots=()):
    """Compiles these .proto files into the folder, and gives a function that imports one of the modules by name."""
    options = [f"-I{root}" for root in (folder, ROOT / "src/server/rpc/proto", *roots)]
    options += [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, *files], check=True)
    sys.path.append(str(folder))
    return importlib.import_module
