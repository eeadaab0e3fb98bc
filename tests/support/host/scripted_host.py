"""A LiveOverlay on a cart whose events a test writes."""

import dataclasses
from collections import Counter
from types import SimpleNamespace

import numpy as np

import flimcart
from flimcart.drawing.style import CALL_COLOURS
from flimcart.video.crop import Crop
from flimcart_tools.simulation.video.beam_spot import draw_beam
from flimcart_tools.simulation.video.host_picture import cropped
from flimcart_tools.simulation.video.troubles import add_sensor_noise
from support.host.scenes import FRAME_NS, cavity

SCAN = flimcart.Scan(case="a", number=1, context="cavity", started_device_ns=0, points=0, end=None)
SIZE = (640, 360)


def partly(kind, **fields):
    required = [field.name for field in dataclasses.fields(kind) if field.default is dataclasses.MISSING]
    return kind(**dict.fromkeys(required) | fields)


def painted(layer, label="healthy"):
    """The pixels of a layer that have a call's colour, leaving out the legend."""
    colour = CALL_COLOURS[flimcart.Palette.STANDARD][label == "cancer"][::-1]
    found = (layer[..., :3] == colour).all(axis=2) & (layer[..., 3] < 255)
    return np.argwhere(found)[:, ::-1]


class Host:
    """`run` shows tissue that slides `speed_px` a frame. `sweep` has a beam circle on it too.

    Unless it is given an `overlay`, it draws the map of calls, in which each single point can be found.
    """

    def __init__(self, speed_px=6, scan=SCAN, **options):
        self.pending, self.index, self.speed_px = [scan] if scan else [], 0, speed_px
        self.tissue = cavity()[180:540]
        self.misses_px, self.kinds = [], set()
        self.cart = SimpleNamespace(
            poll=lambda: [self.pending.pop(0) for _ in self.pending[:]],
            clock=SimpleNamespace(host_ns=lambda device_ns: device_ns),
            connected=True,
            recording=None,
            recorder=None,
            losses=flimcart.Losses(0, 0, 0, 0, 0),
            status=partly(
                flimcart.Status, state="scanning", video=True, video_delay_ns=0, case="a", scan=scan
            ),
        )
        options.setdefault("overlay", flimcart.Overlay(flimcart.Style(flimcart.MapType.CALLS)))
        self.live = flimcart.LiveOverlay(self.cart, **options)

    def report(self, **fields):
        self.cart.status = dataclasses.replace(self.cart.status, **fields)

    def measure(self, position, frames_ago=0, score=-1, status="ok"):
        point = partly(
            flimcart.Point,
            position=position,
            host_ns=round((self.index - frames_ago) * FRAME_NS),
            label=score and ("cancer" if score > 0 else "healthy"),
            score=score,
            status=status,
            lifetimes_ns=(3.0, 3.0, 3.0) if score and score > 0 else (4.8, 4.0, 3.6),
        )
        self.pending.append(point)
        return point

    def scan_square(self, x=0.45, patch_px=0):
        """640 points in rows, with any patch of cancer in their middle."""
        for down in np.linspace(-0.17, 0.17, 20):
            for across in np.linspace(-0.1, 0.1, 32):
                cancer = np.hypot(across * 1280, down * 720) < patch_px / 2
                self.measure((x + across, 0.5 + down), score=1.5 if cancer else -1)
        self.run(10)

    def record(self, path):
        """It has the host's notes, and whichever frames are `filmed`, but none of the cart's events."""
        with flimcart.connect("replay:") as sample:
            welcome = dataclasses.replace(sample.info, status=dataclasses.replace(sample.status, case="a"))
        self.cart.recorder = flimcart.Recorder(path, welcome, self.index * FRAME_NS, Counter(), raw=False)
        return self.cart.recorder

    def filmed(self, frame):
        self.cart.recorder.add_frame(frame, self.index * FRAME_NS)
        return frame

    def frame(self):
        frame = self.tissue[:, self.speed_px * self.index :][:, : SIZE[0]].copy()
        add_sensor_noise(frame, self.index)
        return frame

    def run(self, frames=1, change=lambda frame: frame):
        """Returns the centre of the healthy calls in the last layer, if there are any."""
        for _ in range(frames):
            self.index += 1
            self.live.update(change(self.frame()), self.index * FRAME_NS)
        found = painted(self.live.layer(SIZE))
        return tuple(found.mean(axis=0)) if len(found) else None

    def sweep(self, frames, crop=(0, 0, 1, 1), delay_frames=2, *, beam=True, frozen=False, jitter_frames=0):
        """The host's picture is this crop of the box's. `misses_px` gets each point's error, at 720p."""
        crop = Crop(*crop)

        def beam_at(index):
            radius = 0.12 + 0.05 * np.sin(index / 23)
            return 0.5 + radius * np.cos(index / 7), 0.5 + 1.4 * radius * np.sin(index / 7)

        for _ in range(frames):
            self.index += 1
            x, y = beam_at(self.index)
            self.pending.append(flimcart.Beam(device_ns=self.index * FRAME_NS, video_delay_ns=0, x=x, y=y))
            for ago in (0.75, 0.25):
                self.measure(beam_at(self.index - ago), ago)
            if not frozen:
                frame = self.frame()
                if beam:
                    draw_beam(frame, np.multiply(beam_at(self.index - delay_frames), SIZE) - 0.5, radius_px=4)
                self.shown = cropped(frame, crop)
            if self.index % (jitter_frames + 1) == 0:
                late_ns = self.index // 3 % 2 * jitter_frames * FRAME_NS
                self.live.update(self.shown, self.index * FRAME_NS + late_ns)
            self.kinds |= {alert.kind for alert in self.live.warnings()}
            for point, anchor in self.live.anchored:
                true_px = np.multiply(crop.to_host(*point.position), SIZE) - 0.5
                drawn_px = (
                    self.live.tracker.view.pixels_of(anchor, hidden=True)[0]
                    if self.live.tracker.view
                    else np.nan
                )
                self.misses_px.append(2 * np.linalg.norm(drawn_px - true_px))
