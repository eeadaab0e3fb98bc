"""Turns a digitizer's own time stamps into `device_ns`."""

from collections.abc import Callable

from flimcart_firmware.drivers import Now

_MAX_DRIFT = 200e-6  # between the card's clock and the box's
_MOST_LOOKS = 4  # so that a card that is slow to answer cannot hold the loop


def dated_count(count: int, count_again: Callable[[], int], now: Now) -> tuple[int, int]:
    """A card's count of its shots, and a time at which it had no more than those.

    The box may stall between asking the card and reading its own clock. That would stamp these shots later
    than the next ones, so the card is asked again after the clock.
    """
    for _ in range(_MOST_LOOKS):
        seen_ns = now()
        latest = count_again()
        if latest == count:
            return count, seen_ns
        count = latest
    return count, now()


class CardClock:
    """A trigger is never seen before it happens, so the least delay seen is the truest offset."""

    def __init__(self) -> None:
        self._offset_ns: int | None = None
        self._seen_ns = 0

    def offset_ns(self, newest_card_ns: int, seen_ns: int) -> int:
        """What to add to the card's times, given its newest stamp and when the box first saw that."""
        offset_ns = seen_ns - newest_card_ns
        if self._offset_ns is not None:
            offset_ns = min(offset_ns, self._offset_ns + round(_MAX_DRIFT * (seen_ns - self._seen_ns)))
        self._offset_ns = offset_ns
        self._seen_ns = seen_ns
        return offset_ns
