"""`flimcart serve` on a fake clock, between a parent that the test plays and the real box."""

import json
import mmap
import zlib
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from jsonschema import Draft202012Validator

import flimcart
from flimcart.serve import commands, events
from flimcart.serve.schema import schema_json
from flimcart.serve.server import MAX_WAITING, Server
from flimcart_protocol import messages
from flimcart_tools.simulation.video.troubles import add_sensor_noise
from support.box.fake_box import MS, FakeBox
from support.host.fake_threads import fake_threads
from support.host.fake_wire import Wire
from support.host.scenes import cavity

WIDTH = 320
HEIGHT = 180
SCHEMA = json.loads(schema_json())


def fits(section, line):
    Draft202012Validator({"$defs": SCHEMA["$defs"], "$ref": f"#/$defs/{section}"}).validate(line)


class Parent:
    def __init__(self, box, threads, cart):
        self.box = box
        self.cart = cart
        self.heard = []
        self._threads = threads
        self.live = flimcart.LiveOverlay(cart)
        self.server = Server(cart, self.live, flimcart.ColourSpace(), self._hear)
        self._frames = 0

    def _hear(self, event):
        self.heard.append(json.loads(events.encode(event)))

    def send(self, kind, /, **fields):
        self.server.hear(json.dumps({"type": kind, **fields}).encode())

    def run(self, ms, each_step=lambda: None):
        until_ns = self.box.now_ns + ms * MS
        while self.box.now_ns < until_ns:
            each_step()
            self.server.step()
            self._threads.sleep(0.01)
        assert self.server.failure is None

    def ask(self, kind, /, **fields):
        id = len(self.heard) + 1
        self.send(kind, id=id, **fields)
        while not (replies := [each for each in self.all("reply") if each["id"] == id]):
            self.run(1)
        return replies[0]

    def all(self, kind):
        return [each for each in self.heard if each["type"] == kind]

    def open(self, pixel_format="bgr", **options):
        assert not self.ask("open_video", width=WIDTH, height=HEIGHT, pixel_format=pixel_format, **options)[
            "error"
        ]
        self.video = self.all("video")[-1]
        with Path(self.video["path"]).open("r+b") as file:
            self.memory = mmap.mmap(file.fileno(), self.video["total_bytes"])

    def write(self, slot=0):
        self._frames += 1
        frame = cavity()[::4, ::4].copy()
        add_sensor_noise(frame, self._frames)
        pixels = frame.tobytes() * (self.video["frame_bytes"] // frame.size)
        offset = self.video["frame_offsets"][slot]
        self.memory[offset : offset + len(pixels)] = pixels
        return frame

    def show(self, slot=0):
        frame = self.write(slot)
        self.send("frame", slot=slot)
        self.run(30)
        return frame

    def layer(self, channels=4):
        offset = self.video["layer_offsets"][self.all("layer")[-1]["slot"]]
        pixels = np.frombuffer(self.memory[offset : offset + self.video["layer_bytes"]], np.uint8)
        return pixels.reshape(-1, self.video["layer_height"], self.video["layer_width"], channels)


@pytest.fixture
def parent(tmp_path, monkeypatch):
    box = FakeBox(tmp_path)
    box.host.ask(messages.Goodbye())
    box.host.reading = False
    with fake_threads(lambda: box.now_ns, lambda: box.run(0.001)) as threads:
        monkeypatch.setattr("flimcart.client.cart.open_transport", Wire(threads, box.host.port).open)
        parent = Parent(box, threads, flimcart.connect())
        box.with_background()
        yield parent
        parent.server.close()


def test_the_published_schema_is_current():
    published = (Path(__file__).parents[3] / "docs/serve.schema.json").read_text()
    assert schema_json() == published, "run: flimcart serve --schema > docs/serve.schema.json"
    Draft202012Validator.check_schema(SCHEMA)


def test_a_scan_gives_every_point_and_all_its_events_fit_the_schema(parent):
    parent.open()
    assert parent.ask("start_scan", context="specimen")["status"]["scan"]["context"] == "specimen"
    for _ in range(3):
        parent.show()
    assert parent.ask("mark", text="frozen section", xy_px=[100, 80])["error"] is None
    assert parent.all("case")[0]["marks"][0]["xy_px"] == pytest.approx([100, 80], abs=1)
    scan = parent.ask("stop")["status"]["scan"]
    parent.show()
    assert [point["index"] for point in parent.all("point")] == list(range(scan["points"])) != []
    assert [cue["kind"] for cue in parent.all("cue")] == ["lasers_on", "lasers_off"]
    for event in {each["type"]: each for each in parent.heard}.values():
        fits("event", event)


def test_the_cavity_and_the_scale_reach_the_case(parent):
    parent.open()
    parent.ask("start_scan")
    parent.show()
    assert parent.ask("measure_scale", a_px=[100, 90], b_px=[150, 90], mm=10)["error"] is None
    assert parent.ask("outline_cavity", xy_px=[[60, 40], [260, 40], [260, 140], [60, 140]])["error"] is None
    parent.ask("describe")
    assert parent.all("case")[-1]["mm_per_px"] == pytest.approx(0.2)
    rim_px = parent.live.tracker.view.pixels_of(parent.live.case.cavity.outline, hidden=True)
    assert [*rim_px.min(axis=0), *rim_px.max(axis=0)] == pytest.approx([60, 40, 260, 140], abs=2)
    parent.ask("set_scale", mm_per_px=0.1)
    parent.ask("outline_cavity")
    parent.ask("begin_tracing")
    parent.ask("describe")
    assert parent.all("case")[-1]["tracing"] and parent.live.case.cavity is None
    assert parent.all("case")[-1]["mm_per_px"] == pytest.approx(0.1)
    assert parent.ask("end_tracing")["error"] and not parent.ask("end_tracing", keep=False)["error"]
    assert "not of the surface" in parent.ask("declare_cut_out", scan=1, region=1)["detail"]


def test_a_scan_with_no_frames_still_gets_its_finding_once(parent):
    parent.ask("start_scan")
    parent.run(200, lambda: parent.send("poll"))
    parent.ask("stop")
    parent.run(100, lambda: parent.send("poll"))
    assert [(each["scan"], each["verdict"]) for each in parent.all("finding")] == [(1, "not_assessed")]


def test_every_choice_of_style_can_be_set():
    assert vars(flimcart.Style()).keys() <= vars(commands.SetStyle()).keys()


@pytest.mark.parametrize("pixel_order", ["rgba", "bgra"])
def test_each_eye_gets_the_overlays_own_layer(parent, pixel_order):
    parent.open(two_frames=True, layer_format=pixel_order, layer_width=640, layer_height=360)
    parent.ask("set_style", visible=False)
    parent.show()
    order = [2, 1, 0, 3] if pixel_order == "bgra" else [0, 1, 2, 3]
    for eye, layer in zip(("left", "right"), parent.layer(), strict=True):
        assert layer.any() and np.array_equal(layer[..., order], parent.live.layer((640, 360), eye))
    assert parent.all("layer")[-1]["warnings"][-1]["kind"] == "map_off"
    assert parent.live.right_view is not None


def test_a_composed_picture_is_the_frame_with_its_layer(parent):
    parent.open(layer_format="composed")
    frame = parent.show()
    assert np.array_equal(parent.layer(3)[0], parent.live.paint(frame))


def test_a_keyed_layer_is_opaque_and_has_the_key_where_it_is_clear(parent):
    parent.open(layer_format="bgra", colour_key=[255, 0, 200])
    parent.show()
    (layer,) = parent.layer()
    alpha = parent.live.layer((WIDTH, HEIGHT))[..., 3]
    keyed = (layer == (200, 0, 255, 255)).all(axis=2)
    assert keyed[alpha == 0].all() and not keyed[alpha == 255].any() and (alpha == 255).any()


def test_a_held_layer_is_never_written_and_a_slot_is_kept_for_taking_the_map_away(parent):
    parent.open()
    parent.ask("start_scan")
    parent.show()
    first = parent.all("layer")[0]
    held = parent.layer().copy()
    for _ in range(5):
        parent.show()
    assert [each["slot"] for each in parent.all("layer")] == [0, 1, 2]
    assert parent.all("progress")[-1]["layers_skipped"] == 3
    assert 0 < first["expires_host_ns"] - first["frame_host_ns"] <= 400 * MS
    parent.run(500)
    stale = parent.all("layer")[3:]
    assert [(each["expires_host_ns"], each["warnings"][0]["kind"]) for each in stale] == [(None, "stale")]
    assert np.array_equal(parent.layer()[0], parent.live.layer((WIDTH, HEIGHT)))
    assert parent.memory[parent.video["layer_offsets"][0] :][: held.size] == held.tobytes()
    for slot in (0, 1, 1):
        parent.send("release", slot=slot)
    parent.run(100)
    assert "slot 1 is not yours" in parent.all("reply")[-1]["detail"]
    parent.show()
    assert parent.all("layer")[-1]["slot"] == 0


def test_a_torn_or_overtaken_frame_is_counted_and_not_used(parent):
    parent.open()
    path = Path(parent.video["path"])
    assert path.stat().st_mode & 0o077 == 0
    checksums = [zlib.crc32(parent.write(slot).tobytes()) for slot in range(3)]
    parent.memory[parent.video["frame_offsets"][1] + 999] ^= 1
    parent.send("frame", slot=0, crc32=checksums[0])
    parent.send("frame", slot=1, crc32=checksums[1])
    parent.run(30)
    assert not parent.all("layer") and not path.exists()
    parent.send("frame", slot=2, crc32=checksums[2])
    parent.run(30)
    assert [each["skipped"] for each in parent.all("frame_done")] == ["overtaken", "torn", None]
    assert [each["frames_skipped"] for each in parent.all("progress")] == [2]


def test_polls_keep_the_lasers_on_and_a_parent_that_hangs_does_not(parent):
    parent.ask("start_scan")
    parent.run(2200, lambda: parent.send("poll"))
    assert parent.box.lit
    parent.run(1800)
    assert not parent.box.lit and parent.box.status.fault.cause == "application_stalled"
    assert parent.ask("start_scan")["remedy"] == ["reset_fault"]


@pytest.mark.parametrize("warm_up_ms", [1200, 5000])
def test_a_parent_that_hangs_in_a_warm_up_gets_no_longer(parent, warm_up_ms):
    parent.box.hardware.uv_laser.lag_ns = warm_up_ms * MS
    parent.send("start_scan")
    parent.run(2000)
    changes = len(parent.box.light)
    assert not parent.box.lit
    parent.run(4000)
    assert len(parent.box.light) == changes


@pytest.mark.parametrize("stop", [b'{"type":"stop"}', b'{"type":"stop","id":"x","why":[]}'])
def test_a_stop_passes_every_queue_and_withdraws_the_starts_in_them(parent, stop):
    parent.ask("start_scan")
    parent.send("reset_fault")
    parent.send("start_scan", id=-1)
    for _ in range(MAX_WAITING + 1):
        parent.send("poll")
    parent.server.hear(stop)
    assert parent.box.run_until(lambda: not parent.box.lit) <= 50
    parent.run(400)
    assert {each["id"]: each["error"] for each in parent.all("reply")}[-1] == "interrupted"
    assert "busy" in [each["error"] for each in parent.all("reply")] and not parent.box.lit


VIDEO = {"type": "open_video", "width": 64, "height": 36, "pixel_format": "nv12"}


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (b"start_scan", "not JSON"),
        (b'\xff{"type":"poll"}', "not JSON"),
        (b"[" * 60_000, "not JSON"),
        (b'{"type":"set_crop","left":NaN}', "not a finite number"),
        (b" " * 70_000, "at most 65,536 bytes"),
        ([], "one JSON object"),
        ({"type": "fire"}, "unknown message type 'fire'"),
        ({"type": "start_scan", "contxt": "cavity"}, "no field 'contxt': it has id, context"),
        ({"type": "start_scan", "context": "floor"}, "one of surface"),
        ({"type": "frame", "slot": 0}, "send open_video first"),
        ({"type": "set_style", "opacity": 2}, "opacity is 0 to 1"),
        ({"type": "set_style", "palette": "pink"}, "one of standard"),
        ({"type": "set_crop", "left": 0, "top": 0, "right": 1280, "bottom": 720}, "from 0 to 1"),
        ({"type": "mark", "text": "a", "xy_px": [1]}, "two numbers"),
        ({"type": "identify", "patient_id": "0042"}, "send record first"),
        (VIDEO | {"width": 63}, "even sides"),
        (VIDEO | {"width": 10**9}, "1 to 8192 pixels"),
        (VIDEO | {"layer_width": 0}, "1 to 8192 pixels"),
        (VIDEO | {"colour_key": [0, 300, 0]}, "each 0 to 255"),
        (VIDEO | {"layer_format": "composed", "layer_width": 32}, "its frame's size"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake_is_explained_and_changes_nothing(parent, line, said):
    parent.server.hear(line if isinstance(line, bytes) else json.dumps(line).encode())
    parent.run(20)
    (reply,) = parent.heard
    assert reply["error"] and said in reply["detail"]


def test_a_parent_hears_that_its_recording_has_stopped(parent, monkeypatch):
    recorder = Mock(error=flimcart.RecordingError("no space left"))
    parent.open()
    parent.show()
    with monkeypatch.context() as patch:
        patch.setattr(flimcart.Cart, "recorder", recorder)
        parent.show()
    assert [each["recording_error"] for each in parent.all("progress")] == [None, "no space left"]


def test_the_schema_refuses_a_misspelt_field():
    fits("command", VIDEO)
    with pytest.raises(Exception, match="contxt"):
        fits("command", {"type": "start_scan", "contxt": "cavity"})
