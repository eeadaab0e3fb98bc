"""The emulator's video faults, through the real firmware and the SDK."""

import numpy as np
import pytest

import flimcart
from flimcart import WarningKind
from flimcart_tools.bench.emulator import wiring
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.bench.emulator.operation.scenario import Fault, LookAlike
from support.live_cart import QUICK, REAL_TIME, connect_ready, wait_for

SPELLS = {
    4.5: Fault(kind="frozen_video", at_s=4.5, for_s=1.0),
    6.0: Fault(kind="beam_reflection", at_s=6.0, for_s=1.0),
    7.5: Fault(kind="frozen_video", end="host", at_s=7.5, for_s=1.0),
}


@REAL_TIME
def test_nothing_is_placed_from_a_frozen_video_or_a_reflection_and_a_mirror_is_worked_out():
    changes = {"camera": True, "fault": tuple(SPELLS.values()), "host_crop": (1, 0, 0, 1)}
    with Emulator(QUICK.model_copy(update=changes)) as emulator, connect_ready(emulator) as cart:
        live = flimcart.LiveOverlay(cart)
        placed_s = []
        kinds = set()
        with emulator.open_video() as video:
            started_ns = cart.start_scan().started_device_ns
            while live.points < 120 * 10 and not live.finished:
                host_ns, frame, _ = wiring.receive_frame(video)
                live.update(frame, host_ns)
                placed_s += [(point.device_ns - started_ns) / 1e9 for point, _ in live.anchored]
                kinds |= {alert.kind for alert in live.warnings()}
        assert cart.status.fault is None
    for start_s, fault in SPELLS.items():
        assert not [each for each in placed_s if start_s + 0.3 < each < start_s + fault.for_s - 0.2]
    assert np.count_nonzero(np.greater(placed_s, 8.6)) > 40
    assert {WarningKind.CART_VIDEO_FROZEN, WarningKind.VIDEO_FROZEN, WarningKind.MANY_UNPLACED} <= kinds
    assert np.allclose(live.crop, (1, 0, 0, 1), atol=0.05)


@REAL_TIME
def test_an_aiming_laser_that_ignores_the_gate_is_caught_beside_a_likeness_of_its_beam():
    changes = {
        "camera": True,
        "fault": (Fault(kind="aiming_ignores_gate"),),
        "look_alike": (LookAlike(kind="beam", x=0.85, y=0.3), LookAlike(kind="pin", x=0.15, y=0.3)),
    }
    with Emulator(QUICK.model_copy(update=changes)) as emulator, flimcart.connect(emulator.url) as cart:
        wait_for(lambda: cart.status.video and cart.status.state == "ready")
        with pytest.raises(flimcart.FlimcartError, match="with the gate shut"):
            cart.capture_background()
