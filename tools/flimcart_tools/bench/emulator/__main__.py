"""The emulator's own process. It speaks JSON lines with `Emulator`, and ends when its input does."""

import gc
import json
import os
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import cv2
import scipy.signal  # noqa: F401  (loaded at the first shot, it would stall the digitizer)

from flimcart_firmware.drivers.scheduling import POINTS_PRIORITY, set_priority
from flimcart_kernel import InputError
from flimcart_tools.bench.emulator.cart import EmulatedCart
from flimcart_tools.bench.emulator.controls import Controls
from flimcart_tools.bench.emulator.operation.scenario import Scenario


def main() -> None:
    cv2.setNumThreads(1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    start = json.loads(sys.stdin.readline())
    try:
        with ExitStack() as stack:
            _run(Scenario.model_validate(start["scenario"]), start["events"], stack)
    except InputError as error:
        _say({"error": str(error)})
    except OSError as error:
        _say({"error": f"{error.filename}: {error.strerror}" if error.filename else str(error)})


def _run(scenario: Scenario, events_path: str | None, stack: ExitStack) -> None:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flimcart-")))
    cart = EmulatedCart(scenario, folder, Path(events_path) if events_path else None, stack)
    gc.freeze()
    set_priority(POINTS_PRIORITY)  # hardware does not wait for a free core
    while not cart.firmware_is_up:
        if cart.run_once([sys.stdin]):
            return
    _say(_description(cart))
    _serve(cart)
    cart.firmware.stop()
    while cart.firmware.running:
        cart.run_once([])
    cart.run_once([])  # to log the light that it turned off last


def _description(cart: EmulatedCart) -> dict[str, object]:
    """What `Emulator` is told once the cart is up."""
    width, height = cart.scene.size
    return {
        "url": cart.url,
        "socket_url": f"tcp:127.0.0.1:{cart.cable.port}",
        "video": str(cart.host_video),
        "video_url": cart.camera.url if cart.camera else None,
        "fps": cart.scene.footage.fps if cart.scene.footage else None,
        "width": width,
        "height": height,
    }


def _serve(cart: EmulatedCart) -> None:
    """Move the cart on, and answer each call of a method of `Controls`, until the input ends."""
    controls = Controls(cart)
    while True:
        if cart.run_once([sys.stdin]):
            line = sys.stdin.readline()
            if not line:
                return
            name, arguments = json.loads(line)
            _say({"result": getattr(controls, name)(**arguments)})


def _say(answer: object) -> None:
    print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    try:
        main()
    except BrokenPipeError:
        os._exit(0)  # whoever started it has gone
