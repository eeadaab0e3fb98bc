"""The lines of `flimcart serve` as a JSON Schema, which `flimcart serve --schema` prints."""

import json
from collections.abc import Iterable
from typing import Any

from flimcart.serve import commands, events
from flimcart_protocol import codec
from flimcart_protocol.schema import define


def schema_json() -> str:
    for_commands = _lines(commands.COMMANDS.values(), "command")
    for definition in for_commands["$defs"].values():
        definition["properties"]["type"] = {"type": "string"}
        definition["additionalProperties"] = False
    whole = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"flimcart serve, version {events.VERSION}",
        "description": "Each line to it is a command, and each line from it an event. In an event, "
        "a number that could not be measured is null. Ignore keys and events that you do not know.",
        "anyOf": [{"$ref": "#/$defs/command"}, {"$ref": "#/$defs/event"}],
        "$defs": {"command": for_commands, "event": _with_null_numbers(_lines(events.EVENTS, "event"))},
    }
    return json.dumps(whole, indent=1) + "\n"


def _lines(kinds: Iterable[type], section: str) -> dict[str, Any]:
    """The schema of a line that is one of these kinds, with their definitions."""
    definitions: dict[str, Any] = {}
    choices = []
    for kind in kinds:
        reference = define(kind, definitions, f"#/$defs/{section}/$defs/")
        name = codec.type_name(kind)
        choices.append({**reference, "properties": {"type": {"const": name}}, "required": ["type"]})
    return {"oneOf": choices, "$defs": definitions}


def _with_null_numbers(part: Any) -> Any:
    """This part of a schema, with null allowed wherever a number is."""
    if isinstance(part, list):
        return [_with_null_numbers(each) for each in part]
    if isinstance(part, dict):
        nullable = {"type": ["number", "null"]} if part.get("type") == "number" else {}
        return {key: _with_null_numbers(value) for key, value in part.items()} | nullable
    return part
