"""The messages as a JSON Schema, for hosts in other languages. Run this module to print it."""

import dataclasses
import inspect
import json
import re
import types
from enum import StrEnum
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from flimcart_protocol import codec, messages
from flimcart_protocol.framing import VERSION

_PLAIN: dict[type, dict[str, str]] = {
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    str: {"type": "string"},
    bytes: {"format": "binary"},
}


def schema() -> dict[str, Any]:
    definitions: dict[str, Any] = {}
    for name, kind in codec.KINDS.items():
        define(kind, definitions)
        definitions[name]["x-sender"] = "box" if kind in messages.REPORTS else "host"
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"flimcart wire protocol, version {VERSION}",
        "description": "A frame's payload is one of these, as a msgpack map. The format `binary` is "
        "msgpack's bin, and a number may be NaN. Ignore keys and types that you do not know.",
        "oneOf": [
            {"$ref": f"#/$defs/{name}", "properties": {"type": {"const": name}}, "required": ["type"]}
            for name in codec.KINDS
        ],
        "$defs": definitions,
    }


def define(kind: type, definitions: dict[str, Any], folder: str = "#/$defs/") -> dict[str, str]:
    """Add a dataclass and all that it holds to `definitions`, which lie at `folder`. Returns a reference."""
    name = codec.type_name(kind)
    if name not in definitions:
        definitions[name] = _object_schema(kind, definitions, folder)
    return {"$ref": folder + name}


def _object_schema(kind: type, definitions: dict[str, Any], folder: str) -> dict[str, Any]:
    """Its description is the class's docstring, and a field's is the comment on its line."""
    hints = get_type_hints(kind)
    source = inspect.getsource(kind)
    comments = dict(re.findall(r"(?m)^    (\w+): .*?  # (.*)$", source))
    properties = {}
    required = []
    for field in dataclasses.fields(kind):
        described = _field_schema(hints[field.name], definitions, folder)
        if field.name in comments:
            described["description"] = comments[field.name]
        if codec.has_wire_default(field):
            described["default"] = field.default
        elif type(None) not in get_args(hints[field.name]):
            required.append(field.name)
        properties[field.name] = described
    whole: dict[str, Any] = {}
    if '"""' in source:  # a dataclass with no docstring is given its signature as one
        whole["description"] = " ".join((kind.__doc__ or "").split())
    return whole | {"type": "object", "properties": properties, "required": required}


def _field_schema(hint: Any, definitions: dict[str, Any], folder: str) -> dict[str, Any]:
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin in (Union, types.UnionType):
        return {"anyOf": [_field_schema(arguments[0], definitions, folder), {"type": "null"}]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if isinstance(hint, type) and issubclass(hint, StrEnum):
        return {"enum": [member.value for member in hint]}
    if origin is tuple:
        return {"type": "array", "items": _field_schema(arguments[0], definitions, folder)}
    if hint in _PLAIN:
        return dict(_PLAIN[hint])
    return define(hint, definitions, folder)


def schema_json() -> str:
    return json.dumps(schema(), indent=1) + "\n"


if __name__ == "__main__":
    print(schema_json(), end="")
