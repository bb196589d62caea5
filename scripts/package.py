"""Installs the release build into a folder with every library that it loads, and makes an archive of that."""

import argparse
import json
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD_TOOLS, PACKAGE_TOOLS = (ROOT / "build/env/build").resolve(), (ROOT / "build/env/package").resolve()
OUTPUT = ROOT / "build/package"
FOLDER = OUTPUT / "portent"

COMPILED_IN = {"cli11", "indicators", "libboost-headers", "nlohmann_json", "tomlplusplus"}

# ggml calls MKL, some 500 MB, for one matrix product. OpenBLAS has the same two functions.
MKL, OPENBLAS = "libmkl_rt.so.3", "libopenblas.so.0"
OPENBLAS_NAMES = "MKL_Set_Num_Threads openblas_set_num_threads\n"


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def patchelf(*arguments: str | Path) -> str:
    return run(PACKAGE_TOOLS / "bin/patchelf", *arguments)


@dataclass(frozen=True, eq=False)
class Package:
    name: str
    version: str
    license: str
    license_texts: list[Path]
    # Each installed file, and the same as it was published. Installing writes this machine's paths into some.
    libraries: dict[Path, Path]


def installed_packages() -> Iterator[Package]:
    for prefix in (BUILD_TOOLS, PACKAGE_TOOLS):
        for record in (json.loads(file.read_text()) for file in prefix.glob("conda-meta/*.json")):
            unpacked = Path(record["extracted_package_dir"])
            libraries = {prefix / file: unpacked / file for file in record["files"] if file.startswith("lib/")}
            texts = [path for path in (unpacked / "info/licenses", unpacked / "share/licenses") if path.exists()]
            yield Package(record["name"], record["version"], record["license"], texts, libraries)


def use_openblas(library: Path) -> None:
    with tempfile.NamedTemporaryFile("w") as names:
        print(OPENBLAS_NAMES, end="", file=names, flush=True)
        patchelf("--rename-dynamic-symbols", names.name, library)
    patchelf("--replace-needed", MKL, OPENBLAS, library)


def gather_libraries(programs: list[Path], into: Path, installed: list[Package]) -> set[Package]:
    """All that the programs need, directly or not, but for glibc."""
    owners = {file: package for package in installed for file in package.libraries}
    packages = set()
    into.mkdir()
    while programs:
        for name in patchelf("--print-needed", programs.pop()).split():
            found = [path for prefix in (BUILD_TOOLS, PACKAGE_TOOLS) if (path := prefix / "lib" / name).exists()]
            if not found or (into / name).exists():
                continue
            package = owners[found[0].resolve()]
            packages.add(package)
            library = Path(shutil.copy(package.libraries[found[0].resolve()], into / name))
            run(BUILD_TOOLS / "bin/x86_64-conda-linux-gnu-strip", "--strip-unneeded", library)
            if MKL in patchelf("--print-needed", library).split():
                use_openblas(library)
            programs.append(library)
    return packages


def write_licenses(packages: set[Package], into: Path) -> None:
    into.mkdir(parents=True)
    lines = sorted(f"{package.name} {package.version}: {package.license}\n" for package in packages)
    lines.append("\nEach licence that has no text here is at https://spdx.org/licenses/ under the name above.\n")
    (into / "INDEX").write_text("".join(lines))
    for package in packages:
        for texts in package.license_texts:
            shutil.copytree(texts, into / package.name, dirs_exist_ok=True)


def make_folder() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    run(BUILD_TOOLS / "bin/cmake", "--install", ROOT / "build/release", "--prefix", FOLDER, "--strip")
    program, library = FOLDER / "bin/portent", (FOLDER / "lib/libportent.so").resolve()
    patchelf("--force-rpath", "--set-rpath", "$ORIGIN/../lib/portent", program)
    patchelf("--force-rpath", "--set-rpath", "$ORIGIN/portent", library)
    installed = list(installed_packages())
    packages = gather_libraries([program, library], FOLDER / "lib/portent", installed)
    packages |= {package for package in installed if package.name in COMPILED_IN}
    licenses = FOLDER / "share/portent/licenses"
    write_licenses(packages, licenses)
    # GCC's libraries come with only their exception to the GPL. The linker has the text.
    linker = next(package for package in installed if package.name == "ld_impl_linux-64")
    shutil.copy(linker.license_texts[0] / "COPYING3", licenses / "GPL-3.0")


def make_archive() -> Path:
    name = f"{run(FOLDER / 'bin/portent', '--version').strip().replace(' ', '-')}-linux-x86_64"
    archive = OUTPUT / f"{name}.tar.xz"
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(FOLDER, name, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))
    return archive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder-only", action="store_true")
    options = parser.parse_args()
    make_folder()
    if not options.folder_only:
        archive = make_archive()
        unpacked = sum(file.lstat().st_size for file in FOLDER.rglob("*"))
        print(
            f"{archive.relative_to(ROOT)}: {archive.stat().st_size / 1e6:.0f} MB, and {unpacked / 1e6:.0f} MB unpacked"
        )


if __name__ == "__main__":
    main()
