"""The fake-clock box with the emulator's scene and camera, and the SDK's recorder on its host."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np

from flimcart.recording.recorder import Recorder
from flimcart_firmware import drivers
from flimcart_protocol import messages
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.bench.emulator.operation.scene import Scene
from support.box.fake_box import CALIBRATION, MS, FakeBox
from support.live_cart import wait_for

HOST_AHEAD_NS = 7_000 * MS  # the host's clock, over the box's
BOX_DELAY_NS = 100 * MS
HOST_DELAY_NS = 60 * MS
# The tables grow with the number of impulse responses.
SMALL_CALIBRATION = replace(
    CALIBRATION,
    detectors=tuple(
        replace(each, irf=each.irf[-1:], irf_control_v=each.irf_control_v[-1:])
        for each in CALIBRATION.detectors
    ),
)


class Camera(drivers.Driver):
    """Gives the box and the recorder the same frames, each at its own delay."""

    def __init__(self, owner, fps, size):
        self.owner = owner
        self.stride = round(30 / fps)
        self.size = size
        self.index = 0

    @property
    def moment_ns(self):
        return self.owner.scene.started_ns + round(self.index * 1e9 / 30)

    def due(self, box):
        return self.moment_ns + BOX_DELAY_NS < box.now_ns

    def read(self):
        owner = self.owner
        moment_ns = self.moment_ns
        frame = owner.scene.picture(self.index, moment_ns, beam_lit=owner.circuit.lit("aiming", moment_ns))
        frame = cv2.resize(frame, self.size, interpolation=cv2.INTER_AREA)
        self.index += self.stride
        recorder = owner.recorder
        if recorder:
            wait_for(lambda: recorder.has_room)
            recorder.add_frame(frame, moment_ns + HOST_DELAY_NS + HOST_AHEAD_NS)
        return drivers.VideoFrame(moment_ns + BOX_DELAY_NS, frame)


class RecordedBox(FakeBox):
    """With no `fps` it has no video. `lose` says which of the box's messages never reach the recorder."""

    def __init__(self, folder, scenario=None, fps=None, size=(640, 360), **options):
        cv2.setNumThreads(1)
        self.scene = Scene((scenario or Scenario()).model_copy(update={"camera": bool(fps)}))
        self.scene.started_ns = 1000 * MS
        self.recorder = None
        self.lose = lambda message: False
        self._heard = 0
        self._pinged_ns = 0
        camera = Camera(self, fps, size) if fps else None
        super().__init__(
            folder, camera=camera, scene=self.scene, acquisition={"background_shots": 64}, **options
        )
        self.host.ask(messages.StreamWaveforms(every=1))

    def record(self, path, raw=True):
        self.host.ask(messages.StreamWaveforms(every=int(raw)))
        welcome = replace(self.host.all(messages.Welcome)[0], status=self.status)
        self._heard = len(self.host.heard)
        self.recorder = Recorder(path, welcome, self.now_ns + HOST_AHEAD_NS, Counter(), raw=raw)
        return self.recorder

    def background(self):
        self.shots.on_tissue = False
        assert self.host.ask(messages.CaptureBackground()).error is None

    def upload_model(self, content):
        upload = messages.Upload(kind="model", total_bytes=len(content), offset=0, data=content)
        assert self.host.ask(upload).error is None

    def copy_files(self):
        self.run_until(lambda: not (self.recorder and self.recorder.files.missing(self.status)))

    def scan(self, seconds, context="cavity", stop=True):
        self.copy_files()
        self.shots.on_tissue = True
        reply = self.host.ask(messages.StartScan(context=context))
        assert reply.error is None, reply.detail
        self.run(round(1000 * seconds))
        if stop:
            self.host.ask(messages.Stop())
            self.run(200)

    def tissue_xy(self, points):
        return np.array([self.scene.probe_xy(point.device_ns) for point in points])

    def run_until(self, done, limit_ms=20_000):
        return super().run_until(lambda: self._serve_recorder() or done(), limit_ms)

    def _serve_recorder(self):
        if not self.recorder:
            return
        host_ns = self.now_ns + HOST_AHEAD_NS
        for message in self.host.heard[self._heard :]:
            if not (isinstance(message, messages.Token) or self.lose(message)):
                self.recorder.add_message(message, host_ns)
        self._heard = len(self.host.heard)
        for fetch in self.recorder.files.requests(self.status):
            self.host.send(fetch)
        if self.now_ns - self._pinged_ns > 100 * MS:
            self._pinged_ns = self.now_ns
            self.host.send(messages.Ping(host_ns=host_ns))

    def _light_changed(self, time_ns, laser, lit):
        super()._light_changed(time_ns, laser, lit)
        if laser == "uv" and lit and self.shots.on_tissue:
            self.scene.begin_scan(time_ns)
