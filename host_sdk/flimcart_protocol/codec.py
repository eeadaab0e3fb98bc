"""Typed messages to and from msgpack maps. Every field is checked against its annotation."""

import dataclasses
import functools
import re
import threading
import types
from collections.abc import Callable
from enum import StrEnum
from typing import Any, Literal, Union, cast, get_args, get_origin, get_type_hints

import msgpack

from flimcart_protocol.messages import COMMANDS, REPORTS, Fetch, Heartbeat, Message, Ping


class BadMessage(ValueError):
    """An intact frame whose payload is no message that this side knows."""

    def __init__(self, reason: str, request: int | None = None) -> None:
        super().__init__(reason)
        self.request = request
        self.kind: type[Message] | None = None  # if only its fields are wrong


def type_name(kind: type) -> str:
    """The value of the `type` key: the class's name in snake case."""
    return _snake_case(kind.__name__)


@functools.cache
def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


Reader = Callable[[Any], Any]  # checks an unpacked msgpack value, and returns it as its field holds it

KINDS: dict[str, type[Message]] = {
    type_name(kind): kind for kind in (*COMMANDS, Heartbeat, Ping, Fetch, *REPORTS)
}


def to_map(message: Message) -> dict[str, Any]:
    """The message's type and fields, in their order on the wire."""
    return {"type": _snake_case(type(message).__name__), **vars(message)}


def map_packer() -> Callable[[dict[str, Any]], bytes]:
    """A function that packs what `to_map` gives. Only one thread may use it, and should keep it."""
    return cast(Callable[[dict[str, Any]], bytes], msgpack.Packer(default=vars).pack)


class _Packers(threading.local):
    def __init__(self) -> None:
        self.pack = map_packer()


_THREAD = _Packers()


def pack(message: Message) -> bytes:
    """A message's payload. Any thread may call it."""
    return _THREAD.pack(to_map(message))


def unpack(payload: bytes, kinds: dict[str, type[Message]] = KINDS) -> Message:
    """The message in a payload, as one of `kinds`. Raises BadMessage if it is none of them.

    Keys that this version does not know are ignored, and an absent one takes its field's default. So a field
    with a default can be added, and older recordings still open.
    """
    try:
        fields = msgpack.unpackb(payload, use_list=False)
    except (ValueError, OverflowError) as error:
        raise BadMessage("the payload is not msgpack") from error
    return from_map(fields, kinds)


def from_map(fields: object, kinds: dict[str, type[Message]] = KINDS) -> Message:
    """As `unpack`, from a msgpack value that has been unpacked with its arrays as tuples."""
    if not isinstance(fields, dict):
        raise BadMessage("the payload is not a map")
    name = fields.get("type")
    request = fields.get("request")
    try:
        if not isinstance(name, str) or name not in kinds:
            raise BadMessage(f"unknown message type {name!r:.40}")
        message: Message = _reader(cast(Any, kinds[name]), name)(fields)
    except BadMessage as error:
        error.request = request if type(request) is int else None
        error.kind = kinds.get(name) if isinstance(name, str) else None
        raise
    return message


@functools.cache
def _reader(hint: Any, where: str) -> Reader:
    """The reader for a field with this annotation. `where` names the field in errors."""
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin in (Union, types.UnionType):  # always `something | None`
        return _optional_reader(_reader(arguments[0], where))
    if origin is tuple:  # always `tuple[something, ...]`
        return _tuple_reader(_reader(arguments[0], where), where)
    if origin is Literal:
        return _literal_reader(arguments, where)
    if issubclass(hint, StrEnum):
        return _enum_reader(hint, where)
    if dataclasses.is_dataclass(hint):
        return _dataclass_reader(hint, where)
    return _plain_reader(hint, where)


def _wrong_type(where: str, wanted: type, value: object) -> BadMessage:
    return BadMessage(f"{where} must be {wanted.__name__}, not {type(value).__name__}")


def _plain_reader(kind: type, where: str) -> Reader:
    def read(value: Any) -> Any:
        if type(value) is kind:  # exactly, since a bool is no int here
            return value
        if kind is float and type(value) is int:
            return float(value)
        raise _wrong_type(where, kind, value)

    return read


def _optional_reader(read_present: Reader) -> Reader:
    return lambda value: None if value is None else read_present(value)


def _tuple_reader(read_item: Reader, where: str) -> Reader:
    def read(value: Any) -> Any:
        if type(value) is not tuple:
            raise _wrong_type(where, tuple, value)
        return tuple(map(read_item, value))

    return read


def _literal_reader(words: tuple[str, ...], where: str) -> Reader:
    def read(value: Any) -> Any:
        if type(value) is not str:
            raise _wrong_type(where, str, value)
        if value not in words:
            raise BadMessage(f"{where} must be one of {', '.join(words)}")
        return value

    return read


def _enum_reader(kind: type[StrEnum], where: str) -> Reader:
    def read(value: Any) -> Any:
        try:
            if type(value) in (str, kind):
                return kind(value)
        except ValueError:
            pass
        raise BadMessage(f"{where} must be one of {', '.join(kind)}")

    return read


def _dataclass_reader(kind: Any, where: str) -> Reader:
    hints = get_type_hints(kind)
    fields = [
        (field.name, _reader(hints[field.name], f"{where}.{field.name}"), _value_if_absent(field))
        for field in dataclasses.fields(kind)
    ]

    def read(value: Any) -> Any:
        if type(value) is not dict:
            raise _wrong_type(where, dict, value)
        return kind(**{name: read_field(value.get(name, absent)) for name, read_field, absent in fields})

    return read


def has_wire_default(field: dataclasses.Field[Any]) -> bool:
    """Whether a sender may leave the field out. A `request` has a default only until it is numbered."""
    return field.default is not dataclasses.MISSING and field.name != "request"


def _value_if_absent(field: dataclasses.Field[Any]) -> Any:
    return field.default if has_wire_default(field) else None
