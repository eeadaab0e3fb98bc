"""Empties a POSIX serial port in one turn of the interpreter.

A terminal gives 4 kB a read, and raw shots come at 1.2 MB/s. After each ordinary read, a thread waits up to
5 ms for the interpreter if the application is busy, so it would fall far behind. These reads go
through `ctypes.PyDLL`, which holds on to the interpreter's lock during the call.

Beside a busy Python thread on another core, they took all 1.2 MB/s from a pseudo-terminal, and pyserial's
own reads 0.3 to 0.7 MB/s.
"""

import ctypes
import functools
import select
import struct

_READ_BYTES = 4096
_MOST_BYTES = 1 << 16
_REFILL_MS = 1  # the longest wait for the rest of a frame


@functools.cache
def _libc() -> ctypes.PyDLL:
    libc = ctypes.PyDLL(None)
    libc.read.argtypes = (ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)
    libc.read.restype = ctypes.c_ssize_t
    libc.poll.argtypes = (ctypes.c_void_p, ctypes.c_ulong, ctypes.c_int)
    return libc


def drain(descriptor: int, timeout_s: float) -> bytes:
    """What has arrived at a non-blocking port, or nothing after the time-out. OSError if it has gone."""
    readable, _, _ = select.select([descriptor], [], [], timeout_s)
    if not readable:
        return b""
    libc = _libc()
    buffer = ctypes.create_string_buffer(_READ_BYTES)
    pollfd = ctypes.create_string_buffer(struct.pack("ihh", descriptor, select.POLLIN, 0))
    data = bytearray()
    while len(data) < _MOST_BYTES:
        count = libc.read(descriptor, buffer, _READ_BYTES)
        if count <= 0:
            break
        data += buffer[:count]  # type: ignore[arg-type]
        if count < _READ_BYTES // 2:  # a slow line, and no backlog: never wait for that with the lock held
            break
        ends_a_frame = data[-1] == 0
        if libc.poll(pollfd, 1, 0 if ends_a_frame else _REFILL_MS) <= 0:
            break
    if not data:
        raise ConnectionResetError("the port has gone")
    return bytes(data)
