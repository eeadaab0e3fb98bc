"""What `flimcart status` shows. The box words it, so that a host of any version can print it."""

import hashlib
import time
from collections.abc import Iterator
from datetime import timedelta
from importlib.metadata import version

from flimcart_firmware.service.condition import Condition
from flimcart_firmware.service.updates.installation import Installation, this_release
from flimcart_protocol.messages import Status
from flimcart_protocol.service import Fact, Health

_STARTED_S = time.monotonic()
_PROBLEM_CHARACTERS = 4000
_SHOWN_DIGITS = 12  # of a checksum


def describe_health(
    request: int, serial: str, condition: Condition, installation: Installation | None
) -> Health:
    status = condition.status()
    if status:
        state = str(status.state)
    elif condition.problem:
        state = "out_of_service"
    else:
        state = "starting"
    facts = list(_cart_facts(status)) if status else []
    facts += _box_facts(installation)
    return Health(
        request=request,
        serial=serial,
        firmware_version=version("flimcart"),
        state=state,
        problems=tuple(each[:_PROBLEM_CHARACTERS] for each in _problems(condition, status)),
        facts=tuple(Fact(name=name, value=value) for name, value in facts),
        update=installation.outcome() if installation else None,
    )


def _problems(condition: Condition, status: Status | None) -> Iterator[str]:
    problem = condition.problem
    if problem:
        yield problem
    yield from condition.other_problems()
    if condition.dead_thread and not status:  # or its fault says so
        yield condition.dead_thread
    if status and status.fault:
        yield f"fault ({status.fault.cause}): {status.fault.detail}"


def _box_facts(installation: Installation | None) -> Iterator[tuple[str, str]]:
    release = this_release()
    if release:  # two bundles of one version differ in their lists of files
        sha256 = hashlib.sha256((release / "SHA256SUMS").read_bytes()).hexdigest()
        yield "bundle", f"SHA256SUMS {sha256[:_SHOWN_DIGITS]}"
    yield "running for", str(timedelta(seconds=round(time.monotonic() - _STARTED_S)))
    has_key = installation is not None and installation.key.exists()
    yield "takes updates", "if signed" if has_key else "no: it has no key"


def _cart_facts(status: Status) -> Iterator[tuple[str, str]]:
    yield "lasers", "EMITTING" if status.emitting else "dark"
    yield "input", "simulated" if status.simulated else "real"
    for name, sha256 in (("calibration", status.calibration_sha256), ("model", status.model_sha256)):
        yield name, f"SHA-256 {sha256[:_SHOWN_DIGITS]}" if sha256 else "none"
    yield "calls", f"none: {status.no_calls}" if status.no_calls else "yes"
    yield "video", "arriving" if status.video else "none"
    for notice in status.notices:
        yield "notice", notice
    counted = [f"{name} {count}" for name, count in vars(status.counters).items() if count]
    yield "counters", ", ".join(counted) or "all zero"
