"""The last scan of each case that this program has seen.

A case belongs to the host, and outlasts a box's memory and any one connection. Whichever cart takes it up is
told where its scans have got to, so that no two of them have one number. It is also told if this program
cannot know that, so that scans which both have forgotten are not taken for none.
"""

import threading
from typing import NamedTuple

from flimcart_protocol.messages import Context, StartScan


class _LastScan(NamedTuple):
    number: int
    resumes: int | None
    context: Context
    site: str | None


_last_scans: dict[str, _LastScan] = {}
_followed_from_start: set[str] = set()
_lock = threading.Lock()


def note_scan(case: str, number: int, resumes: int | None, context: Context, site: str | None = None) -> None:
    """Remember this scan, if it is the case's latest."""
    with _lock:
        if case not in _last_scans or _last_scans[case].number < number:
            _last_scans[case] = _LastScan(number, resumes, context, site)


def note_start(case: str) -> None:
    """Remember that this case has had no scan so far."""
    _followed_from_start.add(case)


def has_scan(case: str) -> bool:
    return case in _last_scans


def start_command(case: str, context: Context, site: str | None, *, resume: bool) -> StartScan:
    """The command that begins this case's next scan, on any cart."""
    last = _last_scans.get(case)
    if last is None:
        last_unknown = case not in _followed_from_start
        return StartScan(context=context, resume=resume, site=site, last_unknown=last_unknown)
    if resume:
        context = last.context
        site = last.site
    return StartScan(
        context=context, resume=resume, last_number=last.number, last_resumes=last.resumes, site=site
    )
