"""Runs the camera in a process of its own. On a thread, its drawing would hold up the shots and the cable."""

import multiprocessing
from contextlib import closing, suppress
from multiprocessing.connection import Connection

from flimcart_tools.bench.emulator.devices.camera import Camera, Feed
from flimcart_tools.bench.emulator.devices.gate_circuit import LightHistory
from flimcart_tools.bench.emulator.operation.scene import Scene

_EXIT_S = 2.0


class CameraProcess:
    """It forks, so make it before any thread or port. Its copy of the scene is then told of each change."""

    def __init__(self, scene: Scene, box: Feed, host: Feed) -> None:
        context = multiprocessing.get_context("fork")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(
            target=_film, args=(far_end, self._pipe, scene, box, host), daemon=True
        )
        with far_end:
            self._process.start()
        self.url: str = self._pipe.recv()

    def set(self, name: str, value: object) -> None:
        """Set one of `Camera`'s attributes."""
        self._pipe.send((name, value))

    def begin_scan(self, time_ns: int) -> None:
        self._pipe.send(("scan", time_ns))

    def light_beam(self, time_ns: int, lit: bool) -> None:
        self._pipe.send(("beam", (time_ns, lit)))

    def close(self) -> None:
        self._pipe.close()
        self._process.join(_EXIT_S)
        self._process.kill()


def _film(pipe: Connection, parents_end: Connection, scene: Scene, box: Feed, host: Feed) -> None:
    parents_end.close()  # so that the pipe ends when the emulator does, however that comes
    beam = LightHistory()
    with closing(Camera(scene, beam.was_lit, box, host)) as camera, suppress(EOFError, ConnectionError):
        pipe.send(camera.url)
        while True:
            name, value = pipe.recv()
            if name == "beam":
                time_ns, lit = value
                beam.switch(time_ns, lit)
            elif name == "scan":
                scene.begin_scan(value)
            else:
                setattr(camera, name, value)
