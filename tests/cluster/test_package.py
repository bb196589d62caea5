"""What `make package` fills, moved elsewhere. test_image.py runs the same files with only glibc beside them."""

import configparser
import json
import re
import shlex
import shutil
import subprocess

import pytest
import yaml
from image import PACKAGE
from serving import Client

from bench.processes import ROOT, Server

BUILD_TOOLS = (ROOT / "build/env/build").resolve()
SETOSA = [5.1, 3.5, 1.4, 0.2]


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    moved = shutil.copytree(PACKAGE, tmp_path_factory.mktemp("moved") / "with a space", symlinks=True)
    yield moved
    shutil.rmtree(moved)


def test_it_holds_only_what_is_loaded_and_looks_for_nothing_on_this_machine(prefix):
    loaded = dict(re.findall(r"(\S+) => (.*) \(0x", output("ldd", prefix / "bin/portent")))
    shipped = {name for name, path in loaded.items() if path.startswith(str(prefix))}
    assert shipped == {file.name for file in (prefix / "lib/portent").iterdir()}
    assert not [name for name in loaded.keys() - shipped if not re.match(r"lib(c|m|dl|rt|pthread|resolv)\.so", name)]
    # Boost's errors name the header that they came from, which nothing opens.
    our_path = re.compile(re.escape(bytes(BUILD_TOOLS.parent)) + rb"/(?![\w-]+/(include|lib/gcc)/)")
    assert not [file.name for file in prefix.rglob("*") if file.is_file() and our_path.search(file.read_bytes())]


def test_it_has_the_licence_that_gccs_libraries_are_under(prefix):
    assert re.search(r"GENERAL PUBLIC LICENSE\s+Version 3", (prefix / "share/portent/licenses/GPL-3.0").read_text())


def test_the_systemd_unit_serves_the_models_in_its_state_folder(prefix, tmp_path, smollm):
    unit = configparser.ConfigParser()
    unit.read(prefix / "share/portent/portent.service")
    service = unit["Service"]
    state = f"/var/lib/{service['StateDirectory']}"
    (tmp_path / "models").mkdir()
    shutil.copy(prefix / "share/portent/iris.onnx", tmp_path / "models")
    (tmp_path / "models/smollm").symlink_to(smollm)
    command = [word.replace("/opt/portent", str(prefix)) for word in shlex.split(service["ExecStart"])]
    variables = dict([service["Environment"].replace(state, str(tmp_path)).split("=")])
    with Server(command, variables=variables).wait_for_portent() as server:
        assert "setosa" in json.dumps(Client(server).predict("iris", [SETOSA]))
        assert "Paris" in Client(server).session("smollm").answer("The capital of France is")
        assert server.stop() == 0


def test_another_cmake_project_links_the_library(prefix, tmp_path, smollm):
    source, build = shutil.copytree(ROOT / "examples", tmp_path / "source"), tmp_path / "build"
    cmake, compiler = BUILD_TOOLS / "bin/cmake", BUILD_TOOLS / "bin/x86_64-conda-linux-gnu-g++"
    output(cmake, "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_COMPILER={compiler}")
    output(cmake, "--build", build)
    assert "setosa" in output(build / "classify", source / "iris.onnx", json.dumps({"instances": [SETOSA]}))
    (tmp_path / "note.txt").write_text("The parcel goes to Lisbon on Tuesday.")
    assert "Lisbon" in output(build / "ask", smollm, tmp_path / "note.txt", "Which city does the parcel go to?")


def test_the_conda_recipe_has_our_version_and_the_libraries_that_are_tested(prefix):
    recipe = yaml.safe_load((ROOT / "deploy/conda/recipe.yaml").read_text())
    assert output(prefix / "bin/portent", "--version").split() == ["portent", recipe["context"]["version"]]
    tested = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    assert [pin for pin in recipe["requirements"]["host"] if re.sub(" (==)?", "=", pin) not in tested] == []
