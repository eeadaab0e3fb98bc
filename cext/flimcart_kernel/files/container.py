"""The envelope of calibration, model and table files. docs/formats.md gives the layout."""

import hashlib
import json
import math
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.errors import InputError

MAX_STORED_BYTES = 64 << 20

Arrays = Mapping[str, NDArray[Any]]

_PREFIX = struct.Struct("<8s12sII")  # magic, kind, format version, header length
_MAGIC = b"FLIMCART"
_DIGEST_BYTES = hashlib.sha256().digest_size
_DTYPES = ("<i2", "<i4", "<i8", "<f8")


class Stored:
    """Something kept as JSON fields and plain arrays, under a format version and a SHA-256."""

    KIND: ClassVar[str]
    VERSION: ClassVar[int]

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        raise NotImplementedError

    @classmethod
    def _from_parts(cls, fields: dict[str, Any], arrays: Arrays) -> Self:
        raise NotImplementedError

    def to_bytes(self) -> bytes:
        """The content of its file."""
        fields, arrays = self._parts()
        index = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
        header = json.dumps({"fields": fields, "arrays": index}, allow_nan=False).encode()
        prefix = _PREFIX.pack(_MAGIC, self.KIND.encode(), self.VERSION, len(header))
        body = b"".join([prefix, header, *(array.tobytes() for array in arrays.values())])
        return body + hashlib.sha256(body).digest()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read a file's content. Raises InputError if it is damaged, of another kind, or too new."""
        if len(data) < _PREFIX.size + _DIGEST_BYTES or not data.startswith(_MAGIC):
            raise InputError(f"not a flimcart {cls.KIND} file")
        _, padded_kind, version, header_bytes = _PREFIX.unpack_from(data)
        kind = padded_kind.rstrip(b"\0").decode(errors="replace")
        if kind != cls.KIND:
            raise InputError(f"a {kind} file, where a {cls.KIND} file is needed")
        if len(data) > MAX_STORED_BYTES:
            raise InputError(f"larger than the {MAX_STORED_BYTES >> 20} MB that a {cls.KIND} file may be")
        body = data[:-_DIGEST_BYTES]
        if hashlib.sha256(body).digest() != data[-_DIGEST_BYTES:]:
            raise InputError("damaged or cut short: its checksum does not match; copy the file again")
        if not 1 <= version <= cls.VERSION:
            raise InputError(
                f"{kind} format {version}, but this flimcart reads up to {cls.VERSION}; upgrade it"
            )
        try:
            header = json.loads(body[_PREFIX.size : _PREFIX.size + header_bytes])
            arrays = _split_arrays(header["arrays"], body[_PREFIX.size + header_bytes :])
            return cls._from_parts(header["fields"], arrays)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, IndexError, OverflowError, RecursionError) as error:
            raise InputError(f"malformed {kind} file ({error!r}); make it again") from error

    @classmethod
    def is_kind_of(cls, path: Path) -> bool:
        """Whether the file claims to be of this kind. Only `load` checks it."""
        claim = _MAGIC + cls.KIND.encode()
        with path.open("rb") as file:
            return file.read(len(claim)) == claim

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a file. Raises InputError, which names it, if it cannot be read or used."""
        try:
            with Path(path).open("rb") as file:
                return cls.from_bytes(file.read(MAX_STORED_BYTES + 1))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        except InputError as error:
            raise InputError(f"{path}: {error}") from error


def _split_arrays(index: list[tuple[str, str, list[int]]], payload: bytes) -> Arrays:
    arrays = {}
    offset = 0
    for name, dtype, shape in index:
        if dtype not in _DTYPES:
            raise ValueError(f"array type {dtype}")
        arrays[name] = np.frombuffer(payload, dtype, math.prod(shape), offset).reshape(shape).copy()
        offset += arrays[name].nbytes
    if offset != len(payload):
        raise ValueError("bytes after the last array")
    return arrays
