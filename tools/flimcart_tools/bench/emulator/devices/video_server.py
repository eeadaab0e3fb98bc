"""Serves the scene on loopback as Motion JPEG, which OpenCV, FFmpeg and browsers all open."""

import threading
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
from numpy.typing import NDArray

PATH = "/video.mjpg"
MAX_VIEWERS = 4
JPEG_QUALITY = 85

Frames = Generator[NDArray[np.uint8], None, None]


class VideoServer:
    """Each viewer of `url` gets a `frames()` of its own."""

    def __init__(self, frames: Callable[[], Frames]) -> None:
        seats = threading.Semaphore(MAX_VIEWERS)
        encoding = threading.Lock()
        self._encoding = encoding

        class Handler(BaseHTTPRequestHandler):
            timeout = 30

            def do_GET(self) -> None:
                with suppress(OSError):
                    if self.path != PATH:
                        self.send_error(HTTPStatus.NOT_FOUND)
                    elif not seats.acquire(blocking=False):
                        self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, f"At most {MAX_VIEWERS} viewers")
                    else:
                        try:
                            self._stream()
                        finally:
                            seats.release()

            def _stream(self) -> None:
                self.send_response(HTTPStatus.OK)
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
                self.end_headers()
                with closing(frames()) as feed:
                    for frame in feed:
                        with encoding:
                            _, encoded = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
                        jpeg = encoded.tobytes()
                        head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                        self.wfile.write(head.encode() + jpeg + b"\r\n")

            def log_message(self, format: str, *args: object) -> None:
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{server.server_port}{PATH}"

    def close(self) -> None:
        """Keep the server's threads out of OpenCV from now on. They end with the process."""
        self._encoding.acquire()
