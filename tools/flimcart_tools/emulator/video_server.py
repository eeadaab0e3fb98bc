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

Frames = Generator[NDArray[np.uint8], None, None]


def serve_video(frames: Callable[[], Frames]) -> str:
    """Start serving, until the process ends, and return the URL. Each viewer gets a `frames()` of its own."""
    seats = threading.Semaphore(MAX_VIEWERS)

    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def do_GET(self) -> None:
            if self.path != PATH:
                self.send_error(HTTPStatus.NOT_FOUND)
            elif not seats.acquire(blocking=False):
                self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, f"At most {MAX_VIEWERS} viewers")
            else:
                with suppress(OSError), closing(frames()) as feed:
                    self._stream(feed)
                seats.release()

        def _stream(self, feed: Frames) -> None:
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            for frame in feed:
                jpeg = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg + b"\r\n")

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}{PATH}"
