"""A new firmware or config is kept only once it has passed its self-check on this cart."""

import logging
import time

from flimcart_firmware.service.condition import Condition
from flimcart_firmware.service.updates.installation import Attempt, Installation, Verdict

LIMIT_S = 120.0
_LOOK_S = 0.1

log = logging.getLogger(__name__)


def judge_trial(installation: Installation, condition: Condition) -> None:
    """Returns at once if nothing is on trial. A failure asks for the restart that undoes the update."""
    attempt = installation.read(Attempt)
    if attempt and attempt.outcome == "undone":
        log.warning("the last update was undone, because %s", attempt.detail)
    if attempt is None or attempt.outcome != "on_trial" or installation.verdict_on(attempt):
        return
    log.info("the new %s is on trial", attempt.kind)
    failure = _failure(attempt, condition)
    try:
        installation.write(Verdict(attempt=attempt.number, passed=not failure, detail=failure or ""))
    except OSError as error:
        failure = f"its pass could not be saved ({error.strerror})"
    if failure:
        log.error("the new %s failed its trial: %s", attempt.kind, failure)
        condition.restart.set()
    else:
        log.info("the new %s passed its trial", attempt.kind)


def _failure(attempt: Attempt, condition: Condition) -> str | None:
    """Wait for the trial to end. Returns why it failed, or None if it passed."""
    deadline_s = time.monotonic() + LIMIT_S
    ready = False
    while time.monotonic() < deadline_s:
        problem = condition.problem
        if problem:
            return f"it could not start: {problem}"
        status = condition.status()
        if status:
            if status.fault:
                return f"its self-check found a fault ({status.fault.cause}): {status.fault.detail}"
            ready = status.state != "self_check"
        # A box that no host can reach could never be mended over USB.
        if ready and (condition.host_heard or not attempt.over_usb):
            return None
        time.sleep(_LOOK_S)
    lack = "no host reached it" if ready else "it was not ready"
    return f"{lack} in {LIMIT_S:g} s"
