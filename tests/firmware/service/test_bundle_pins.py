"""The bundle's list of dependencies is true. make test-box builds and runs the bundle itself."""

import ast
import re
import sys
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement

import build_box
from pin import PINNED, WANTED

LIBRARIES = [Requirement(each) for key in WANTED if key.endswith("libraries") for each in WANTED[key]]


def test_it_lists_exactly_what_the_three_packages_import():
    imported = set()
    for package in build_box.PACKAGES:
        for path in (build_box.ROOT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    imported.add((getattr(node, "module", None) or node.names[0].name).partition(".")[0])
    imported -= {*sys.stdlib_module_names, *(package.partition("/")[2] for package in build_box.PACKAGES)}
    distributions = packages_distributions()
    needed = {distributions[name][0].removesuffix("-headless") for name in imported}
    assert needed == {each.name.removesuffix("-headless") for each in LIBRARIES}


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_each_is_pinned_by_hash_to_a_version_that_is_wanted(machine):
    text = (PINNED / f"wheels-{machine}.txt").read_text() + (PINNED / "source.txt").read_text()
    pinned = dict(re.findall(r"(?m)^(\S+)==(\S+) --hash=sha256:\w{64}$", text))
    for library in LIBRARIES:
        if machine == "x86_64" or str(library) not in WANTED["x86_64_libraries"]:
            assert pinned[library.name] in library.specifier
