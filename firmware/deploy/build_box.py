"""Builds the box's offline bundle into dist/: the firmware, its own Python, its libraries, an installer."""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

from flimcart_firmware.benchmark.tape import TAPE_NAME
from pin import DEPLOY, FROM_SOURCE, PINNED, PIP, WANTED, micromamba, wheels_for

ROOT = DEPLOY.parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
MACHINES = {
    "x86_64": "x86_64",
    "x86-64": "x86_64",
    "amd64": "x86_64",
    "arm64": "aarch64",
    "aarch64": "aarch64",
}
DEBIAN = {"x86_64": "amd64", "aarch64": "arm64"}
PACKAGES = ("cext/flimcart_kernel", "host_sdk/flimcart_protocol", "firmware/flimcart_firmware")
PYTHON = f"python{WANTED['python']}"
# Of the interpreter, what a box has no use for: folders, and then modules whose libraries are not carried.
UNUSED = """
    __pycache__ config-* ensurepip idlelib lib2to3 pydoc_data site-packages test tkinter turtle*
    _crypt.* _curses* _hashlib.* _sqlite3.* _ssl.* _test* _tkinter.* _uuid.* nis.* readline.*
"""


def fetch_interpreter(machine: str) -> Path:
    """The folder of the pinned Python. It is kept in build/, under the hash of its pins."""
    lines = (PINNED / f"interpreter-{machine}.txt").read_text().splitlines()[1:]
    pins = dict(line.split() for line in lines)
    prefix = ROOT / "build/box" / f"python-{hashlib.sha256(str(pins).encode()).hexdigest()[:8]}"
    if not (prefix / "fetched").exists():
        shutil.rmtree(prefix, ignore_errors=True)
        subprocess.run([*micromamba(machine, prefix), "--no-deps", "--no-pyc", *pins], check=True)
        for pip in prefix.glob("conda-meta/pip-*.json"):  # it comes unasked, and is left behind
            pip.unlink()
        # micromamba has checked each download against the hash that it records here.
        fetched = {json.loads(path.read_text())["sha256"] for path in prefix.glob("conda-meta/*.json")}
        if fetched != set(pins.values()):
            sys.exit(f"make box: the interpreter's files are not those of {PINNED}/interpreter-{machine}.txt")
        (prefix / "fetched").touch()
    return prefix


def add_interpreter(prefix: Path, python: Path) -> None:
    shutil.copytree(
        prefix / "lib" / PYTHON, python / "lib" / PYTHON, ignore=shutil.ignore_patterns(*UNUSED.split())
    )
    (python / "bin").mkdir()
    shutil.copy(prefix / "bin" / PYTHON, python / "bin/python")
    for library in prefix.glob("lib/lib*.so.*"):
        shutil.copy(library, python / "lib")
    for record in prefix.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        licences = Path(package["extracted_package_dir"]) / "info/licenses"
        shutil.copytree(licences, python / "licences" / package["name"])
    # From site-packages to this release's libraries, and to the drivers' folder that bin/flimcartd names.
    site = python / "lib" / PYTHON / "site-packages"
    site.mkdir()
    (site / "flimcart.pth").write_text(
        "../../../../lib\nimport os, sys; sys.path += filter(None, [os.environ.get('FLIMCART_DRIVERS')])\n"
    )


def add_libraries(machine: str, lib: Path, compiler: dict[str, str]) -> None:
    install = [*PIP, "install", "--root-user-action=ignore", "--no-deps", "--no-compile", f"--target={lib}"]
    wheels = ["--require-hashes", f"--requirement={PINNED}/wheels-{machine}.txt"]
    subprocess.run([*install, *wheels_for(machine), *wheels], check=True)
    shutil.rmtree(lib / "bin")
    for tests in list(lib.glob("numpy/**/tests")):
        shutil.rmtree(tests)
    with tempfile.TemporaryDirectory() as folder:
        command = [*PIP, "wheel", *FROM_SOURCE, "--no-cache-dir", f"--wheel-dir={folder}"]
        sources = ["--require-hashes", f"--requirement={PINNED}/source.txt"]
        subprocess.run([*command, *sources], check=True, env=compiler)
        for wheel in Path(folder).glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(lib)


def add_firmware(machine: str, lib: Path, compiler: dict[str, str]) -> None:
    built = ROOT / "build/box" / machine
    command = [
        "setup.py",
        "--quiet",
        "build_ext",
        f"--build-lib={built}/lib",
        f"--build-temp={built}/objects",
    ]
    subprocess.run([sys.executable, *command], cwd=ROOT, check=True, env=compiler)
    not_run = shutil.ignore_patterns("__pycache__", "*.so", "*.[ch]", "*.pyx", "*.pxd", "*.pyi")
    for package in (ROOT / each for each in PACKAGES):
        shutil.copytree(package, lib / package.name, ignore=not_run)
        extensions = built / "lib" / package.name
        if extensions.exists():
            shutil.copytree(extensions, lib / package.name, dirs_exist_ok=True)
    add_metadata(lib)


def add_metadata(lib: Path) -> None:
    """What pip would record: the version, and the entry points of the firmware's own drivers."""
    metadata = lib / f"flimcart-{PROJECT['version']}.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: flimcart\nVersion: {PROJECT['version']}\n"
    )
    shutil.copy(ROOT / "LICENSE", metadata)
    with (metadata / "entry_points.txt").open("w") as file:
        for group, drivers in PROJECT["entry-points"].items():
            print(f"[{group}]", file=file)
            for name, target in drivers.items():
                if target.startswith("flimcart_firmware"):
                    print(f"{name} = {target}", file=file)


def compiler_for(machine: str, prefix: Path) -> dict[str, str]:
    """The environment in which setuptools builds extensions for the bundle's Python, whichever runs it."""
    gcc = f"{machine}-linux-gnu-gcc"
    return {
        **os.environ,
        "CC": gcc,
        "LDSHARED": f"{gcc} -shared",
        "CPPFLAGS": f"-I'{prefix}/include/{PYTHON}'",
        "_PYTHON_HOST_PLATFORM": f"linux-{machine}",
        "SETUPTOOLS_EXT_SUFFIX": f".cpython-{WANTED['python'].replace('.', '')}-{machine}-linux-gnu.so",
    }


def list_files(bundle: Path) -> None:
    with (bundle / "SHA256SUMS").open("w") as listing:
        for path in sorted(bundle.rglob("*")):
            if path.is_file() and path.name != "SHA256SUMS" and path.suffix != ".pyc":
                print(
                    f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(bundle)}",
                    file=listing,
                )


def assemble(machine: str, bundle: Path, drivers: Path | None = None) -> None:
    from flimcart_tools.bench.benchmarks.board_tape import simulate_tape  # slow to load

    prefix = fetch_interpreter(machine)
    compiler = compiler_for(machine, prefix)
    shutil.copytree(DEPLOY / "bundle", bundle)
    for config in ("flimcart.toml", "reference-box.toml"):
        shutil.copy(DEPLOY / config, bundle)
    add_interpreter(prefix, bundle / "python")
    add_libraries(machine, bundle / "lib", compiler)
    add_firmware(machine, bundle / "lib", compiler)
    if drivers:
        shutil.copytree(drivers, bundle / "lib", dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.pyc"))
    simulate_tape().save(bundle / TAPE_NAME)
    (bundle / "built-for").write_text(f"{machine}\n")
    list_files(bundle)


def build(machine: str, drivers: Path | None = None) -> Path:
    archive = ROOT / "dist" / f"flimcart-box-{PROJECT['version']}-{machine}.tar.gz"
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder) / "flimcart-box"
        assemble(machine, bundle, drivers)
        archive.parent.mkdir(exist_ok=True)
        with tarfile.open(archive, "w:gz", compresslevel=4, dereference=True) as tar:
            tar.add(bundle, bundle.name)
    return archive


def main(architecture: str) -> None:
    machine = MACHINES.get(architecture)
    if machine is None:
        sys.exit(f"make box: ARCH is {architecture}: use x86_64 or arm64")
    if not shutil.which(f"{machine}-linux-gnu-gcc"):
        packages = (
            "build-essential" if machine == platform.machine() else f"crossbuild-essential-{DEBIAN[machine]}"
        )
        sys.exit(f"make box: there is no compiler for {machine}: apt-get install {packages}")
    if not shutil.which("micromamba"):
        sys.exit("make box: micromamba fetches the bundle's Python: install it, as its own manual says")
    drivers = Path(os.environ["DRIVERS"]) if os.environ.get("DRIVERS") else None
    if drivers and not any(drivers.glob("*.dist-info")):
        sys.exit(
            f"make box: DRIVERS is {drivers}, which holds no package: fill it with `pip install --target`"
        )
    print(build(machine, drivers))


if __name__ == "__main__":
    main(sys.argv[1])
