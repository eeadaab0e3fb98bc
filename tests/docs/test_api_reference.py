"""The API reference is that of today's source, and its examples run."""

import doctest
import importlib
import inspect
import re
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
GENERATOR = runpy.run_path(str(DOCS / "api/generate.py"))


@pytest.mark.parametrize("name", GENERATOR["PAGES"])
def test_the_page_is_current(name):
    assert (DOCS / "api" / name).read_text(encoding="utf-8") == GENERATOR["page"](name), "run `make api`"


def test_the_overviews_examples_give_what_they_show():
    text = (DOCS / "api/README.md").read_text(encoding="utf-8")
    examples = "\n".join(re.findall(r"(?s)```pycon\n(.*?)```", text))
    test = doctest.DocTestParser().get_doctest(examples, {}, "docs/api/README.md", None, 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test) == (0, text.count("\n>>> "))


@pytest.mark.parametrize("name", GENERATOR["PAGES"])
def test_so_do_those_in_the_docstrings(name):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for module in map(importlib.import_module, GENERATOR["PAGES"][name][1]):
        for value in (getattr(module, each) for each in GENERATOR["public_names"](module)):
            if inspect.isclass(value) or inspect.isfunction(value):
                for test in doctest.DocTestFinder().find(value):
                    runner.run(test)
    assert (runner.failures, runner.tries) == (0, GENERATOR["page"](name).count(">>> "))


def test_the_integrators_example_driver_conforms():
    blocks = re.findall(
        r"(?s)```python\n(.*?)```", (DOCS / "integrator/drivers.md").read_text(encoding="utf-8")
    )
    assert "conformance.check_gain(" in blocks[-1]
    exec("\n".join(blocks), {"__name__": "my_package"})
