"""Reads a TOML file, and names each mistake in it by its key."""

import difflib
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from flimcart_kernel import InputError

MAX_BYTES = 1 << 20
_SALVAGED_CHARACTERS = 1 << 14
_MOST_NAMED = 10  # mistakes

M = TypeVar("M", bound=BaseModel)


def read_toml(path: Path) -> dict[str, Any]:
    """The file's tables. Raises InputError if it is too large, or is not TOML."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: larger than the {MAX_BYTES >> 20} MiB that a TOML file may be")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text: save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error


def salvage_toml(path: Path) -> dict[str, Any]:
    """As much of a broken file as can be read: each line that makes sense after those before it.

    A TOML parser gives nothing from a file with one typo, so the box could neither turn its lasers off nor
    keep its name. Of 117 such typos in the sample config, none cost more than its own table of the gate, gain
    and lasers, and 114 left the link's settings whole.
    """
    with suppress(InputError, OSError):
        return read_toml(path)
    kept = ""
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in file.read(_SALVAGED_CHARACTERS).splitlines():
            try:
                if line.partition("#")[0].strip():
                    tomllib.loads(f"{kept}{line}\n")
                    kept += f"{line}\n"
            except (tomllib.TOMLDecodeError, RecursionError):
                if line.lstrip().startswith("["):  # or this table's keys would join the one before
                    kept += f"[unreadable-{len(kept)}]\n"
    return tomllib.loads(kept)


def check_table(kind: type[M], table: object, prefix: str = "", other_keys: Sequence[str] = ()) -> M:
    """The table as a `kind`. Raises InputError, which names each wrong key with `prefix` before it.

    `other_keys` may also be offered in place of a misspelt one.
    """
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        problems: dict[str, str] = {}
        # A misspelt key also shows as a missing one, and the misspelling is the cause.
        for problem in sorted(error.errors(), key=lambda each: each["type"] != "extra_forbidden"):
            key = _key(prefix, problem["loc"])
            if problem["type"] == "missing":
                problems[key] = "is missing"
            elif problem["type"] == "extra_forbidden":
                problems[key] = "is not a setting here" + _hint(kind, key, other_keys)
            elif problem["type"] == "tuple_type" and isinstance(problem["input"], dict):
                problems[key] = f"needs double brackets: [[{key}]]"
            elif problem["type"] == "value_error":
                problems[key] = str(problem["ctx"]["error"])
            else:
                problems.setdefault(key, f"= {problem['input']!r:.60}: {problem['msg']}")
        named = [f"{key} {problem}".strip() for key, problem in problems.items()]
        raise InputError("; ".join(named[:_MOST_NAMED])) from None


def _key(prefix: str, location: Sequence[int | str]) -> str:
    """A mistake's place as a dotted key. Items of a list count from 1."""
    parts = []
    for part in location:
        if isinstance(part, int):
            parts.append(str(part + 1))
        elif part not in ("int", "str"):  # for a key that takes two types, the one that was tried
            parts.append(part)
    return (prefix + ".".join(parts)).strip(".")


def _hint(kind: type[BaseModel], key: str, other_keys: Sequence[str]) -> str:
    schema = kind.model_json_schema()
    name = key.rpartition(".")[2]
    known = list(schema["properties"])
    for inner_table in schema.get("$defs", {}).values():
        known += inner_table["properties"]
    close = difflib.get_close_matches(name.lower(), [*known, *other_keys], n=1)
    if close == [name]:
        return ": it belongs in another table"
    return f": did you mean {close[0]}?" if close else ""
