"""The shared memory through which frames come in and layers go out.

It is one file of slots. At any moment a slot belongs to one side, and only a line on the pipes hands it over.
So nothing is read while it is being written, and neither side needs a lock or a memory barrier.
"""

import contextlib
import math
import mmap
import os
import tempfile
import zlib
from pathlib import Path

import numpy as np

from flimcart.drawing.captions import Picture
from flimcart.drawing.layer import MAX_SIDE_PX
from flimcart.errors import FlimcartError
from flimcart.serve import commands, events
from flimcart.video.pixel_format import PixelFormat, frame_size

FRAME_SLOTS = 3
LAYER_SLOTS = 4
MAX_PIXELS = 4096 * 4096

_IN_MEMORY = Path("/dev/shm")


class SharedVideo:
    """Only its owner may open the file. Its name is removed once a frame shows that the parent has it."""

    def __init__(self, request: commands.OpenVideo) -> None:
        self.request = request
        self.layer_size = (
            request.width if request.layer_width is None else request.layer_width,
            request.height if request.layer_height is None else request.layer_height,
        )
        _check(request, self.layer_size)
        eyes = 2 if request.two_frames else 1
        frame_shape = _shape(request.width, request.height, request.pixel_format)
        layer_width, layer_height = self.layer_size
        layer_shape = frame_shape if request.layer_format == "composed" else (layer_height, layer_width, 4)
        frame_bytes = eyes * math.prod(frame_shape)
        layer_bytes = eyes * math.prod(layer_shape)
        frame_offsets = [slot * _in_pages(frame_bytes) for slot in range(FRAME_SLOTS)]
        first_layer = FRAME_SLOTS * _in_pages(frame_bytes)
        layer_offsets = [first_layer + slot * _in_pages(layer_bytes) for slot in range(LAYER_SLOTS)]
        total_bytes = layer_offsets[-1] + _in_pages(layer_bytes)

        path, memory = _create(total_bytes)
        self._path: Path | None = path
        self._frames = [np.ndarray((eyes, *frame_shape), np.uint8, memory, at) for at in frame_offsets]
        self._layers = [np.ndarray((eyes, *layer_shape), np.uint8, memory, at) for at in layer_offsets]
        self._free_layers = set(range(LAYER_SLOTS))
        self.description = events.Video(
            id=request.id,
            path=str(path),
            total_bytes=total_bytes,
            frame_bytes=frame_bytes,
            frame_offsets=tuple(frame_offsets),
            layer_bytes=layer_bytes,
            layer_offsets=tuple(layer_offsets),
            layer_width=layer_width,
            layer_height=layer_height,
        )

    def copy_frame(self, frame: commands.Frame) -> Picture | None:
        """One picture for each eye, or None if the slot does not match its checksum."""
        self.remove_name()
        eyes = self._frames[frame.slot].copy()
        return eyes if frame.crc32 is None or frame.crc32 == zlib.crc32(eyes.data) else None

    def lend_layer(self, *, stale: bool) -> tuple[int, Picture] | None:
        """A free slot and its picture for each eye, or None.

        The last free slot is lent only for the `stale` layer, which takes the map away.
        """
        if len(self._free_layers) < (1 if stale else 2):
            return None
        slot = min(self._free_layers)
        self._free_layers.remove(slot)
        return slot, self._layers[slot]

    def release_layer(self, slot: int) -> None:
        if slot in self._free_layers or not 0 <= slot < LAYER_SLOTS:
            raise ValueError(f"layer slot {slot} is not yours: release each `layer` once")
        self._free_layers.add(slot)

    def remove_name(self) -> None:
        """Unlink the file, so that no picture outlives both programs. Windows refuses while it is mapped."""
        if self._path:
            with contextlib.suppress(PermissionError):
                self._path.unlink(missing_ok=True)
                self._path = None

    def close(self) -> None:
        # With the last view of it gone, the memory is unmapped.
        self._frames = []
        self._layers = []
        self.remove_name()


def _check(request: commands.OpenVideo, layer_size: tuple[int, int]) -> None:
    size = (request.width, request.height)
    for width, height in (size, layer_size):
        if not (0 < width <= MAX_SIDE_PX and 0 < height <= MAX_SIDE_PX and width * height <= MAX_PIXELS):
            raise ValueError(
                f"a side has 1 to {MAX_SIDE_PX} pixels and a picture {MAX_PIXELS:,}, not {width} x {height}"
            )
    key = request.colour_key
    if key is not None and not (len(key) == 3 and all(0 <= level <= 255 for level in key)):
        raise ValueError(f"a colour key is red, green and blue, each 0 to 255, not {list(key)}")
    if request.layer_format == "composed" and (key or layer_size != size):
        raise ValueError("a composed picture has its frame's size, and no colour key")


def _shape(width: int, height: int, pixel_format: PixelFormat) -> tuple[int, ...]:
    """The shape of an array that holds such a frame. Raises ValueError if there can be none."""
    for shape in ((height, width, 3), (height, width, 4), (height, width, 2), (height * 3 // 2, width)):
        with contextlib.suppress(ValueError):
            if frame_size(np.broadcast_to(np.uint8(0), shape), pixel_format) == (width, height):
                return shape
    raise ValueError(f"a {pixel_format} frame cannot be {width} x {height}: its colour needs even sides")


def _in_pages(size_bytes: int) -> int:
    """Rounded up to whole pages."""
    return math.ceil(size_bytes / mmap.PAGESIZE) * mmap.PAGESIZE


def _create(total_bytes: int) -> tuple[Path, mmap.mmap]:
    descriptor, name = tempfile.mkstemp(prefix="flimcart-", dir=_IN_MEMORY if _IN_MEMORY.is_dir() else None)
    try:
        with os.fdopen(descriptor, "r+b") as file:
            file.write(bytes(total_bytes))  # a sparse file that outgrew its disk would kill both programs
            file.flush()
            return Path(name), mmap.mmap(descriptor, total_bytes)
    except OSError as error:
        Path(name).unlink()
        raise FlimcartError(
            f"no room for {total_bytes >> 20} MiB of shared memory in {Path(name).parent} ({error.strerror})"
        ) from error
