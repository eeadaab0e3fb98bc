"""Turns the SDK's advice, which names Python calls, into the viewer's keys."""

import re

_KEYS = {
    "reset_fault": "press r",
    "capture_background": "press b",
    "check": "press k",
    "new_case": "press n",
    "start_scan": "press s",
    "stop_scan": "press space",
    "wait_connected": "wait for it to reconnect",
}
_CALL = re.compile(rf"(?:\b[Cc]all )?`?(?:cart\.)?\b({'|'.join(_KEYS)})\(\)`?")


def in_keys(message: str) -> str:
    return _CALL.sub(lambda match: _KEYS[match[1]], message)
