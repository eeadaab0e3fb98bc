"""Builds the box's offline bundle into dist/: the firmware, its libraries and an installer."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

import arm64

DEPLOY = Path(__file__).resolve().parent
ROOT = DEPLOY.parents[1]
MACHINES = {
    "x86_64": "x86_64",
    "x86-64": "x86_64",
    "amd64": "x86_64",
    "arm64": "aarch64",
    "aarch64": "aarch64",
}
LIBRARIES = ("numpy", "msgpack", "pyserial", "pyusb", "opencv-python", "pydantic", "gpiod")
SOURCES = ("cext", "firmware", "host_sdk")
DEBIAN_12_GLIBC = 36
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def build_wheels(machine: str, work: Path) -> list[str]:
    """Ours, from a copy without the tools and the models, and cobs, which has no compiled wheel."""
    source = work / "source"
    for folder in SOURCES:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("*.so", "build", "*.egg-info")
        )
    for package in ("models/flimcart_models", "tools/flimcart_tools"):
        (source / package).mkdir(parents=True)
    for name in ("setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    project = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    (source / "pyproject.toml").write_text(
        re.sub(r'(?m)^.* = "flimcart_tools\..*\n', "", project), encoding="utf-8"
    )
    cross = {} if machine == platform.machine() else arm64.cross_environment()
    command = [*PIP, "wheel", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--no-binary=cobs"]
    subprocess.run([*command, f"--wheel-dir={work}", source, "cobs"], check=True, env={**os.environ, **cross})
    return [str(wheel) for wheel in work.glob("*.whl")]


def build(machine: str) -> Path:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = [each for each in project["dependencies"] if re.split("[>=;]", each)[0] in LIBRARIES]
    wanted = [each.replace("opencv-python", "opencv-python-headless") for each in wanted]
    if machine == "x86_64":  # NI has no driver for Arm
        wanted += project["optional-dependencies"]["ni"]
    tags = ["linux", "manylinux2014", *(f"manylinux_2_{glibc}" for glibc in range(17, DEBIAN_12_GLIBC + 1))]
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder) / "flimcart-box"
        install = [*PIP, "install", "--root-user-action=ignore", "--no-warn-conflicts", "--only-binary=:all:"]
        install += ["--target", str(bundle / "lib"), *(f"--platform={tag}_{machine}" for tag in tags)]
        subprocess.run([*install, *wanted], check=True)
        shutil.rmtree(bundle / "lib" / "bin", ignore_errors=True)
        subprocess.run([*install, "--no-deps", *build_wheels(machine, Path(folder))], check=True)
        shutil.rmtree(bundle / "lib" / "bin")
        (bundle / "bin").mkdir()
        shutil.copy(DEPLOY / "flimcartd", bundle / "bin")
        for pattern in ("install.sh", "flimcart.toml", "*.service", "*.rules"):
            for path in DEPLOY.glob(pattern):
                shutil.copy(path, bundle)
        (bundle / "built-for").write_text(f"{machine} python{arm64.VERSION}\n")
        archive = ROOT / "dist" / f"flimcart-box-{project['version']}-{machine}.tar.gz"
        archive.parent.mkdir(exist_ok=True)
        with tarfile.open(archive, "w:gz", compresslevel=4) as tar:
            tar.add(bundle, bundle.name)
    return archive


def main(architecture: str) -> None:
    machine = MACHINES.get(architecture)
    if machine is None:
        sys.exit(f"make box: ARCH is {architecture}: use x86_64 or arm64")
    if machine != platform.machine() and (machine != "aarch64" or not shutil.which("aarch64-linux-gnu-gcc")):
        sys.exit("make box: only arm64 is cross-built, with gcc-aarch64-linux-gnu and libc6-dev-arm64-cross")
    print(build(machine))


if __name__ == "__main__":
    main(sys.argv[1])
