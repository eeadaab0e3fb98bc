"""Tells from the cart's messages when the endoscope may have left the tissue in the middle of a scan.

The aiming beam is lit all through a scan, and the box looks for it in every frame of the same endoscope.
While the box sees the beam, the picture is of the tissue that is being scanned.
"""

from flimcart.recording.layout import LinkDown, status_in
from flimcart_protocol.messages import Beam, Message


class BeamWatch:
    """`is_missing` while the box's latest look for the beam was in vain. A box with no video cannot tell."""

    def __init__(self) -> None:
        self.is_missing = False
        self._video_is_frozen = False

    def add_message(self, message: Message) -> None:
        status = status_in(message)
        if isinstance(message, Beam):
            self.is_missing = message.x is None and not self._video_is_frozen
        elif isinstance(message, LinkDown):
            self.is_missing = False
        elif status:
            self._video_is_frozen = status.video_frozen
            if status.video_frozen or not status.video:
                self.is_missing = False
