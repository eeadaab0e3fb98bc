"""Writes the API reference from the source's signatures, docstrings and field comments: `make api`."""

import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from types import ModuleType

FOLDER = Path(__file__).parent
PAGES = {
    "sdk.md": ("The host SDK", ["flimcart"]),
    "drivers.md": ("Drivers", ["flimcart_firmware.drivers", "flimcart_firmware.conformance"]),
    "kernel.md": ("The kernel and the models", ["flimcart_kernel", "flimcart_models"]),
    "lab.md": ("A scan in Python", ["flimcart_tools.lab.scan_arrays"]),
}
_SHOWN_SPECIAL = ("__len__", "__iter__", "__aiter__")


def public_names(module: ModuleType) -> list[str]:
    if hasattr(module, "__all__"):
        return sorted({*module.__all__, *getattr(module, "_LAZY", ())}, key=str.lower)
    return [name for name in _definitions(module) if not name.startswith("_")]


def page(name: str) -> str:
    title, modules = PAGES[name]
    parts = [f"# {title}", "Written from the source by `make api`. [The overview](README.md) has examples."]
    for module in map(importlib.import_module, modules):
        names = public_names(module)
        parts += [f"## `{module.__name__}`", _prose(inspect.getdoc(module))]
        parts.append(", ".join(f"[`{each}`](#{each.lower()})" for each in names))
        for each in names:
            parts += [f"### `{each}`", *_entry(module, each)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _entry(module: ModuleType, name: str) -> Iterator[str]:
    value = getattr(module, name)
    if inspect.isfunction(value):
        node = _parse(value)[0]
        assert isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        yield f"`{_signature(node)}`"
        yield _prose(ast.get_docstring(node))
    elif inspect.isclass(value):
        yield from _class(value)
    elif source := _assignment(module, name):
        yield f"```text\n{source}\n```"


def _class(kind: type) -> Iterator[str]:
    """With what it inherits from our own classes."""
    ours = [each for each in kind.__mro__ if each.__module__.startswith("flimcart")]
    members: dict[str, str] = {}
    for each in reversed(ours):
        node, lines = _parse(each)
        assert isinstance(node, ast.ClassDef)
        for member, following in zip_longest(node.body, node.body[1:]):
            members |= _member(member, following, lines, kind.__name__)
    assert isinstance(node, ast.ClassDef)
    if bases := [
        f"`{ast.unparse(base)}`" for base in node.bases if ast.unparse(base) not in ("ABC", "NamedTuple")
    ]:
        yield f"A kind of {' and '.join(bases)}."
    yield _prose(ast.get_docstring(node))
    yield "\n".join(
        text for name, text in members.items() if name[0] != "_" or name in ("__init__", *_SHOWN_SPECIAL)
    )


def _member(node: ast.stmt, following: ast.stmt | None, lines: list[str], owner: str) -> dict[str, str]:
    if isinstance(node, ast.AnnAssign | ast.Assign):
        name = ast.unparse(node.target if isinstance(node, ast.AnnAssign) else node.targets[0])
        comment = re.search(r"  # (?!noqa|type:)(.*)", lines[(node.end_lineno or 1) - 1])
        about = comment[1] if comment else ""
        if isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant):
            about = " ".join(str(following.value.value).split())
        return {name: f"- `{ast.unparse(node)}`{about and f': {about}'}"}
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return {}
    decorators = [ast.unparse(each) for each in node.decorator_list]
    if any(each.endswith(".setter") for each in decorators):
        return {}
    if any(each.endswith("property") for each in decorators):
        head = f"{node.name}: {ast.unparse(node.returns) if node.returns else 'Any'}"
    elif node.name == "__init__":
        head = _signature(node).replace("__init__", owner).removesuffix(" -> None")
    else:
        head = f"{owner}." * ("classmethod" in decorators) + _signature(node)
    about = textwrap.indent(_prose(ast.get_docstring(node)), "  ")
    return {node.name: f"- `{head}`" + (f"\n\n{about}\n" if about else "")}


def _signature(node: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    arguments = re.sub(r"^(self|cls)(, |$)", "", ast.unparse(node.args))
    arguments = re.sub(r"(?<=\S)=(?=\S)", " = ", arguments)
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    return f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}{node.name}({arguments}){returns}"


def _prose(docstring: str | None) -> str:
    return re.sub(
        r"(?m)(^>>> .*\n?(?:.+\n?)*)", lambda found: f"```pycon\n{found[1].strip()}\n```\n", docstring or ""
    )


def _parse(value: object) -> tuple[ast.stmt, list[str]]:
    source = inspect.getsource(value)  # type: ignore[arg-type]
    return ast.parse(source).body[0], source.splitlines()


def _definitions(module: ModuleType) -> dict[str, str]:
    """The source of each name that a module defines."""
    source, found = inspect.getsource(module), {}
    for node in ast.parse(source).body:
        target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", node)
        if name := getattr(target, "name", None) or getattr(target, "id", None):
            found[name] = "\n".join(source.splitlines()[node.lineno - 1 : node.end_lineno])
    return found


def _assignment(module: ModuleType, name: str) -> str | None:
    """An alias or a constant does not know where it was written, so follow the imports to it."""
    if Path(module.__file__ or "").suffix != ".py":
        return None
    if source := _definitions(module).get(name):
        return source
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            return _assignment(importlib.import_module(node.module or ""), name)
    return None


if __name__ == "__main__":
    for name in PAGES:
        (FOLDER / name).write_text(page(name), encoding="utf-8")
