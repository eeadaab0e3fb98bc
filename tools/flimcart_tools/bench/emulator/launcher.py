"""Starts the emulator in a process of its own, and makes sure that it ends with this one."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from flimcart_kernel import InputError
from flimcart_tools.bench.emulator import wiring
from flimcart_tools.bench.emulator.operation.scenario import Scenario

_EXIT_S = 8.0


class Emulator:
    """Use it in a `with` block. `url` is the cart's, and `events` gets the emulator's JSON lines."""

    def __init__(self, scenario: Scenario, events: Path | None = None) -> None:
        if sys.platform != "linux":
            raise InputError("the emulator needs Linux: run it under WSL2, and connect to its tcp: URL")
        start = {
            "scenario": scenario.model_dump(mode="json", exclude_unset=True),
            "events": str(events) if events else None,
        }
        self._process = subprocess.Popen(
            [sys.executable, "-m", "flimcart_tools.bench.emulator"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            process_group=0,  # Ctrl-C reaches only this process, which then stops things in order
        )
        try:
            print(json.dumps(start), file=self._process.stdin, flush=True)
            ready = self._answer()
        except BaseException:
            self.close()
            raise
        self.url: str = ready["url"]
        self.socket_url: str = ready["socket_url"]
        self.video_url: str = ready["video_url"]
        self.fps: float = ready["fps"]
        self.size: tuple[int, int] = (ready["width"], ready["height"])  # of the camera's frames
        self._video = Path(ready["video"])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, name: str, **arguments: object) -> Any:
        """Run a method of `Controls` in the emulator."""
        print(json.dumps([name, arguments]), file=self._process.stdin, flush=True)
        return self._answer()["result"]

    def open_video(self) -> socket.socket:
        """The host's feed of the scene, for `wiring.receive_frame`."""
        return wiring.plug(self._video, socket.SOCK_STREAM)

    def wait(self) -> None:
        """Wait until a signal comes, or the emulator fails, which raises InputError."""
        self._answer()

    def close(self) -> None:
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.communicate(timeout=_EXIT_S)
        finally:
            if self._process.poll() is None:
                os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()

    def _answer(self) -> Any:
        assert self._process.stdout is not None
        line = self._process.stdout.readline()
        if not line:
            raise InputError("the emulator stopped unexpectedly")
        answer = json.loads(line)
        if "error" in answer:
            raise InputError(answer["error"])
        return answer
