"""A live case, drawn: as a layer to lay over the video, or on the frames themselves."""

from dataclasses import replace
from typing import get_args

from flimcart.case.case import Case
from flimcart.case.snapshot import CaseSnapshot
from flimcart.client.cart import Cart
from flimcart.drawing.captions import Picture
from flimcart.drawing.figure import Figure
from flimcart.drawing.gauge import Gauge
from flimcart.drawing.overlay import Overlay
from flimcart.live.layers import Eye, Layers
from flimcart.live.live_case import LiveCase
from flimcart.live.warnings import Alert, WarningKind
from flimcart.tracking.tissue_view import TissueView
from flimcart.video.colour_space import ColourSpace
from flimcart.video.pixel_format import PixelFormat, frame_size, yuv_planes
from flimcart_protocol.messages import Scan

SHOWN_WARNINGS = 2


class LiveOverlay(LiveCase):
    """Call `update` with each frame of the host's video, and lay `layer` over it; or call `compose` for both.

    It is a `LiveCase` that draws. Only `layer` and `snapshot` may be used from another thread.
    """

    def __init__(
        self,
        cart: Cart,
        overlay: Overlay | None = None,
        crop: tuple[float, float, float, float] = (0, 0, 1, 1),
        video_delay_ns: int | None = None,
        *,
        pixel_format: PixelFormat | str = PixelFormat.BGR,
        colour_space: ColourSpace | None = None,
        side_by_side: bool = False,
    ) -> None:
        self.overlay = overlay or Overlay()
        super().__init__(
            cart,
            crop,
            video_delay_ns,
            pixel_format=pixel_format,
            colour_space=colour_space,
            side_by_side=side_by_side,
        )
        self.captions = True  # False leaves out the status line
        self._layers = Layers()
        self._gauge = Gauge()

    def update(self, frame: Picture, host_ns: int | None = None, right: Picture | None = None) -> None:
        """Track the next frame, take the cart's events, and draw. The frame is neither changed nor kept.

        `host_ns` is its arrival, by `flimcart.now_ns()`. `right` is the other eye, if that comes apart.
        """
        super().update(frame, host_ns, right)
        self.redraw()

    def redraw(self) -> None:
        """What `update` does last. Call it to show a new style or mark when no frame is coming."""
        self.snapshot = self._snapshot()
        case = self._case_to_draw()
        situation = self._situation
        left_view = None if situation.hides_map else self.tracker.view
        right_view = None if situation.hides_map else self.right_view
        reading = self._gauge.read(case, left_view)
        status = self.status_line() if self.captions else ""
        warnings = tuple(self.warnings()[:SHOWN_WARNINGS])

        def figure(view: TissueView | None, eye: Eye) -> Figure:
            return self.overlay.case_figure(case, view, reading, eye)._replace(
                status=status,
                warnings=warnings,
                simulated=situation.status.simulated,
                emitting=situation.status.emitting and situation.connected,
            )

        self._layers.publish(figure(left_view, "left"), figure(right_view, "right"))

    def layer(self, size: tuple[int, int], eye: Eye | None = None) -> Picture:
        """The map and captions for the latest frame, as read-only RGBA of this width and height.

        Alpha is not premultiplied. If `update` has not been called for 0.4 s, there is only a warning.
        `eye` is "left", "right" or "both", side by side; by default, as the frames come. The array never
        changes while you hold it, or any view of it. Raises ValueError for a side over 8192 pixels.
        """
        return self._layers.current(((int(size[0]), int(size[1])), self._eye_or_default(eye))).pixels

    def paint(self, frame: Picture, eye: Eye | None = None) -> Picture:
        """A copy of the frame, in its own format, with the latest update's layer blended in.

        Pixels that the layer does not cover are unchanged, bit for bit.
        """
        layer = self._layers.latest((frame_size(frame, self.pixel_format), self._eye_or_default(eye)))
        picture = frame.copy()
        planes = yuv_planes(picture, self.pixel_format)
        if planes:
            for box in layer.painted_boxes():
                planes.blend(layer.pixels, box, self._placing.colour_space)
        else:
            layer.blend_into(picture, rgb=self.pixel_format in (PixelFormat.RGB, PixelFormat.RGBA))
        return picture

    def compose(self, frame: Picture, host_ns: int | None = None, *, captions: bool = True) -> Picture:
        """`update`, then `paint`. With no `captions` there is no status line, but all else stays."""
        self.captions = captions
        self.update(frame, host_ns)
        return self.paint(frame)

    def warnings(self) -> list[Alert]:
        """Every reason to doubt the picture, the most serious first."""
        alerts = super().warnings()
        if not self.overlay.style.visible:
            alerts.append(Alert("THE MAP IS SWITCHED OFF", WarningKind.MAP_OFF))
        return alerts

    def _case_to_draw(self) -> CaseSnapshot:
        """With no scan, that has any points that the application has added to the overlay itself."""
        if self.scans or not self.overlay.map.points:
            return self.snapshot
        self.overlay.refresh()
        own = self.overlay.snapshot(as_known=True)
        return replace(
            self.snapshot, rows=own.rows, judged=own.judged, finding=own.finding, map_key=own.map_key
        )

    def _follow_scan(self, scan: Scan) -> None:
        super()._follow_scan(scan)
        self._show_latest_map()

    def _take_over(self, case: Case) -> None:
        super()._take_over(case)
        self._show_latest_map()

    def _show_latest_map(self) -> None:
        if self.case.current:
            self.overlay.map = self.case.current.tissue
        else:
            self.overlay.clear()

    def _eye_or_default(self, eye: Eye | None) -> Eye:
        if eye is None:
            return "both" if self._placing.side_by_side else "left"
        if eye not in get_args(Eye):
            raise ValueError(f"an eye is left, right or both, not {eye!r}")
        return eye
