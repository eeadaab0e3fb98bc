"""Text files, in the encodings that labs' programs save them in."""

import io
import locale
from pathlib import Path
from typing import TextIO

from flimcart_kernel import InputError

MAX_BYTES = 32 << 20

# A few letters among numbers cannot tell one Windows code page from another, so only one is tried:
# this computer's own, or the western one. Latin-1 keeps the numbers of a file from any other.
_CODE_PAGE = locale.getencoding() if locale.getencoding().startswith("cp") else "cp1252"
_ENCODINGS = ["utf_8", "utf_16", _CODE_PAGE, "latin_1"]  # the first that can decode a file is taken
_ANY_MESS = 100.0  # a table does not look like prose


def read_bytes(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    """The whole of a file or a pipe. Raises `InputError` if it cannot be read, or has too many bytes."""
    try:
        with path.open("rb") as file:
            too_long = path.stat().st_size > max_bytes
            content = b"" if too_long else file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if too_long or len(content) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes >> 20} MB")
    return content


def open_text(path: Path, max_bytes: int = MAX_BYTES) -> TextIO:
    """The file's text, to be read in pieces. Line ends are left as they are, and it needs no closing."""
    from charset_normalizer import from_bytes

    content = read_bytes(path, max_bytes)
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=_ANY_MESS, preemptive_behaviour=False)
    # The library ranks them by how they read as prose, which makes a code page of UTF-8 with a few symbols.
    possible = [name for match in matches for name in match.could_be_from_charset]
    encoding = next((name for name in _ENCODINGS if name in possible), None)
    if encoding is None or (b"\0" in content and encoding != "utf_16"):
        raise InputError(f"{path}: not a text file; save it as CSV UTF-8")
    if encoding == "utf_8":
        encoding = "utf_8_sig"
    return io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace", newline="")


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """The whole of a UTF-8, UTF-16 or Windows text file. Raises `InputError` for any other."""
    return open_text(path, max_bytes).read()
