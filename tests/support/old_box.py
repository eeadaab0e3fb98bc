"""A running box of release 0.1.0, in a folder, with stand-ins for the commands that change a system."""

import os
import re
import shutil
import subprocess
from pathlib import Path

TESTS = Path(__file__).parents[1]


class OldBox:
    def __init__(self, root):
        self.root, self.home, self.config = root, root / "opt/flimcart", root / "etc/flimcart.toml"
        self.state, self._log = root / "var/lib/flimcart", root.with_name("commands.log")
        for folder in (self.home / "bin", self.home / "lib", self.config.parent, self.state):
            folder.mkdir(parents=True)
        (self.home / "bin/flimcartd").write_text("the old launcher")
        (self.home / "lib/library.so").write_text("an old library")
        old_config = (TESTS / "firmware/v1.config.toml").read_text()
        self.config.write_text(f'state_dir = "{self.state}"\n{old_config}')
        shutil.copy(TESTS / "fixtures/v1.flimmodel", self.state / "model.flimmodel")
        shutil.copy(TESTS / "fixtures/v1.flimcal", self.state / "calibration.flimcal")

    @property
    def files(self):
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}

    @property
    def commands(self):
        return self._log.read_text().splitlines() if self._log.exists() else []

    def install(self, bundle, *, starts=True):
        """install.sh as it runs on a box, without DESTDIR, but with its paths moved into this folder."""
        script = (bundle / "install.sh").read_text()
        assert not re.search(r'(--config|put \S+|rm -rf|mkdir -p|home=) ?"?/', script), "a path outside $root"
        script = script.replace("$root/", f"{self.root}/")
        (tools := self.root.with_name("tools")).mkdir(exist_ok=True)
        answers = {"id": "echo 0", "useradd": "", "udevadm": ""}
        answers["systemctl"] = "" if starts else '[ "$2" != is-active ]'
        for name, answer in answers.items():
            logged = "" if name == "id" else f'echo {name} "$@" >>"{self._log}"'
            (tools / name).write_text(f"#!/bin/sh\n{logged}\n{answer}\n")
            (tools / name).chmod(0o755)
        command = ["sh", "-c", script, bundle / "install.sh"]
        return subprocess.run(command, env={"PATH": f"{tools}:{os.defpath}"}, capture_output=True, text=True)
