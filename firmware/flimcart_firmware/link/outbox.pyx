"""What waits to go to a host, and who writes it.

Frames are numbered as they leave, so a token can pass the queue. A dropped message uses up a number, which
shows the host that it is missing.

Waking a thread costs more than a point's arithmetic, so the loop itself writes to a serial line that has
room. All else is left to the port's writing thread, as is a bulk endpoint, which blocks whatever it is told.

It runs for every point, and is compiled because Python code that has left the caches is slow to wake.
"""

cimport cython

import logging
import os
from collections import deque
from queue import SimpleQueue

from flimcart_protocol.codec import map_packer
from flimcart_protocol.framing import encode_frame

cdef int MOST_QUEUED = 512  # about three seconds of a scan
cdef int MOST_FIRST = 64
cdef int MOST_RAW = 128  # of those queued, so that raw shots never crowd points out
cdef int BATCH_BYTES = 16384  # the most that a token waits behind, but for the message that passes this

log = logging.getLogger(__name__)


cdef class Outbox:
    """Only the loop calls `begin_session`, `post`, `post_first` and `flush`. None of them blocks."""

    cdef readonly long long dropped

    cdef object _pack
    cdef bint _posted  # since the last flush
    cdef object _for_writer  # to wake it, with any bytes that the loop could not write at once
    cdef cython.pymutex _lock  # for all that follows
    cdef object _queue  # each a payload, and whether it is raw shots
    cdef object _first  # payloads
    cdef object _sessionless  # encoded frames
    cdef int _raw
    cdef object _session
    cdef long long _sequence
    cdef object _serial_line  # its descriptor, while one is open
    cdef bint _writer_busy

    def __init__(self):
        self._pack = map_packer()
        self._for_writer = SimpleQueue()
        self._queue = deque()
        self._first = deque()
        self._sessionless = deque(maxlen=MOST_FIRST)
        self._session = 0

    def begin_session(self, number):
        with self._lock:
            self.dropped += len(self._queue) + len(self._first)
            self._queue.clear()
            self._first.clear()
            self._raw = 0
            self._session = number
            self._sequence = 0

    def post(self, fields, bint raw=False):
        """Queue a message's map. `raw` marks a scan's raw shots, which are the first to be dropped."""
        payload = self._pack(fields)
        self._posted = True
        with self._lock:
            if raw and self._raw >= MOST_RAW:
                self._count_drop()
                return
            if len(self._queue) == MOST_QUEUED:
                _, oldest_is_raw = self._queue.popleft()
                self._raw -= oldest_is_raw
                self._count_drop()
            self._queue.append((payload, raw))
            self._raw += raw

    def post_first(self, fields):
        """Queue a message's map ahead of all that `post` has queued."""
        payload = self._pack(fields)
        self._posted = True
        with self._lock:
            if len(self._first) == MOST_FIRST:
                self._first.popleft()
                self._count_drop()
            self._first.append(payload)

    def send_sessionless(self, frame):
        """Send a frame that is no part of the session, from any thread."""
        encoded = frame.encode()
        with self._lock:
            self._sessionless.append(encoded)
            self._wake_writer(b"")

    def flush(self):
        """Send all that has been posted on its way."""
        if not self._posted:
            return
        self._posted = False
        cdef bytes unwritten = b""
        with self._lock:
            if self._serial_line is not None and not self._writer_busy:
                unwritten = b"".join(self._take_batch())
                try:
                    unwritten = unwritten[os.write(self._serial_line, unwritten):]
                except OSError:  # the thread will wait for room, or find the line dead
                    log.debug("the host's port took nothing")
            if unwritten or self._queue or self._first or self._sessionless:
                self._wake_writer(unwritten)

    # For the port's writing thread

    def use_serial_line(self, descriptor):
        """Let the loop write to this descriptor, which must not block. None takes it back."""
        with self._lock:
            self._serial_line = descriptor

    def wait(self):
        """Sleep until there is something to write. Returns the bytes that must go first, if any."""
        return self._for_writer.get()

    def next_batch(self):
        """Encoded frames for one write. After an empty batch, `wait`."""
        with self._lock:
            batch = self._take_batch()
            if not batch:
                self._writer_busy = False
        return batch

    def give_up(self, int frames):
        """Count a batch that could not be written. The next `wait` returns at once, to go on with the rest."""
        with self._lock:
            self.dropped += frames
        self._for_writer.put(b"")

    cdef list _take_batch(self):
        """Several frames, since USB is slow with one transfer for each."""
        cdef list batch = []
        cdef Py_ssize_t size = 0
        while self._sessionless:
            batch.append(self._sessionless.popleft())
        while self._first or (self._queue and size < BATCH_BYTES):
            if self._first:
                payload = self._first.popleft()
            else:
                payload, raw = self._queue.popleft()
                self._raw -= raw
            batch.append(encode_frame(self._session, self._sequence, payload))
            size += len(payload)
            self._sequence += 1
        return batch

    cdef _wake_writer(self, bytes first):
        if not self._writer_busy:
            self._writer_busy = True
            self._for_writer.put(first)

    cdef void _count_drop(self) noexcept:
        self.dropped += 1
        self._sequence += 1
