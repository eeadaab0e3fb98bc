"""The procedures with no light: resetting a fault, and taking a file."""

from collections.abc import Sequence
from concurrent.futures import Executor

from flimcart_firmware.configuration.hardware import Hardware
from flimcart_firmware.lasers.laser_poll import LaserPoll
from flimcart_firmware.lasers.safety import Safety
from flimcart_firmware.link.host_session import Refusal
from flimcart_firmware.measuring.shots.gain_control import GainControl
from flimcart_firmware.procedures.steps import Steps, on_worker
from flimcart_firmware.service.store import Store
from flimcart_kernel import InputError
from flimcart_protocol.codes import State
from flimcart_protocol.messages import Upload


def reset_fault(
    safety: Safety, hardware: Hardware, lasers: Sequence[LaserPoll], gain: GainControl
) -> Steps[None]:
    """Clear the fault, and wait for the self-check. If that fails, a fault is latched again."""
    safety.reset(hardware.now())
    if safety.state == State.RESET:
        for laser in lasers:
            laser.recheck()
        hardware.digitizer.restart()
        gain.rest()  # a DAC that failed may have been left at a high gain
    while safety.state == State.RESET:
        yield


def upload(store: Store, worker: Executor, piece: Upload) -> Steps[None]:
    """Take a piece of a calibration or a model, and install the file once it is whole."""
    try:
        content = store.receive(piece)
    except InputError as error:
        raise Refusal("bad_file", str(error)) from error
    if content is not None:
        try:
            yield from on_worker(worker, "bad_file", lambda: store.install(piece.kind, content))
        except OSError as error:
            raise Refusal("storage", f"the box could not save it ({error.strerror})") from error
