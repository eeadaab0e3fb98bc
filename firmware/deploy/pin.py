"""Pins the newest files that meet dependencies.toml, by hash, in pinned/. Run it to take their updates."""

import json
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

DEPLOY = Path(__file__).resolve().parent
WANTED = tomllib.loads((DEPLOY / "dependencies.toml").read_text(encoding="utf-8"))
PINNED = DEPLOY / "pinned"
CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
FROM_SOURCE = ["--no-binary=:all:", "--no-build-isolation", "--no-deps"]


def wheels_for(machine: str) -> list[str]:
    """The options that make pip choose for the box, not for this machine."""
    newest = int(WANTED["glibc"].removeprefix("2."))
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(newest, 16, -1))]
    platforms = [f"--platform={tag}_{machine}" for tag in tags]
    return ["--only-binary=:all:", f"--python-version={WANTED['python']}", *platforms]


def micromamba(machine: str, prefix: Path) -> list[str]:
    options = ["--override-channels", "--channel=conda-forge", f"--platform={CONDA_PLATFORMS[machine]}"]
    return ["micromamba", "create", "--yes", "--quiet", f"--prefix={prefix}", *options]


def _libraries(options: list[str], wanted: list[str], scratch: Path) -> list[str]:
    command = [*PIP, "install", "--dry-run", "--ignore-installed", "--report=-", f"--target={scratch}"]
    report = json.loads(subprocess.check_output([*command, *options, *wanted]))
    return [
        f"{each['metadata']['name'].lower()}=={each['metadata']['version']} "
        f"--hash=sha256:{each['download_info']['archive_info']['hashes']['sha256']}"
        for each in report["install"]
    ]


def _interpreter(machine: str, scratch: Path) -> list[str]:
    command = [*micromamba(machine, scratch / "python"), "--dry-run", "--json", f"python={WANTED['python']}"]
    return [
        f"{each['name']}={each['version']}={each['build']} {each['sha256']}"
        for each in json.loads(subprocess.check_output(command))["actions"]["LINK"]
        if each["name"] in WANTED["interpreter"]
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        files = {"source.txt": _libraries(FROM_SOURCE, WANTED["source_libraries"], scratch)}
        for machine in CONDA_PLATFORMS:
            wanted = WANTED["libraries"] + WANTED.get(f"{machine}_libraries", [])
            files[f"wheels-{machine}.txt"] = _libraries(wheels_for(machine), wanted, scratch)
            files[f"interpreter-{machine}.txt"] = _interpreter(machine, scratch)
    PINNED.mkdir(exist_ok=True)
    for name, lines in files.items():
        (PINNED / name).write_text("\n".join(["# Written by pin.py.", *sorted(lines), ""]))


if __name__ == "__main__":
    main()
