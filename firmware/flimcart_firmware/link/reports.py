"""How the box describes itself to a host, and its changes to the log."""

import logging
from importlib.metadata import version

from flimcart_firmware.configuration.config import BoxConfig
from flimcart_firmware.configuration.hardware import Hardware
from flimcart_kernel import CHAIN_REVISION, SIMD
from flimcart_protocol.messages import Status, Welcome

_VERSION = version("flimcart")

log = logging.getLogger(__name__)


def welcome(config: BoxConfig, hardware: Hardware, request: int, status: Status) -> Welcome:
    digitizer = hardware.digitizer
    return Welcome(
        request=request,
        serial=config.serial,
        firmware_version=_VERSION,
        simd=SIMD,
        chain_revision=CHAIN_REVISION,
        real_laser=hardware.real_laser,
        channels=digitizer.channels,
        wavelengths_nm=tuple(config.acquisition.wavelengths_nm[: digitizer.channels]),
        shot_rate_hz=digitizer.shot_rate_hz,
        sample_ns=digitizer.sampling.sample_ns,
        record_samples=digitizer.sampling.record_samples,
        volts_per_count=digitizer.sampling.volts_per_count,
        status=status,
    )


def log_changes(earlier: Status | None, status: Status) -> None:
    """Log a change of state or of light, each new notice, and a new fault."""
    if not earlier or (earlier.state, earlier.emitting) != (status.state, status.emitting):
        log.info("%s, lasers %s", status.state, "on" if status.emitting else "dark")
    for notice in status.notices:
        if not (earlier and notice in earlier.notices):
            log.warning("%s", notice)
    if status.fault and not (earlier and earlier.fault == status.fault):
        log.error("fault (%s): %s", status.fault.cause, status.fault.detail)
