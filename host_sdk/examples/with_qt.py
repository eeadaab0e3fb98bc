"""The map as a layer over untouched video, in Qt: python with_qt.py URL VIDEO [POINTS]

It needs `pip install PySide6-Essentials`. With POINTS it stops after that many, and saves with_qt.png.
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
from PySide6.QtCore import QRect, Qt, QTimer
from PySide6.QtGui import QImage, QPainter
from PySide6.QtWidgets import QApplication, QWidget

import flimcart


class Screen(QWidget):
    """Paints 60 times a second, and never waits for the tracker or the cart."""

    def __init__(self, live: flimcart.LiveOverlay) -> None:
        super().__init__()
        self.live, self.frame = live, None
        self.resize(960, 540)
        self.startTimer(16)

    def timerEvent(self, _: object) -> None:
        self.update()

    def paintEvent(self, _: object) -> None:
        painter, frame = QPainter(self), self.frame
        painter.fillRect(self.rect(), Qt.GlobalColor.black)
        if frame is not None:
            height, width = frame.shape[:2]
            video = QImage(frame.data, width, height, frame.strides[0], QImage.Format.Format_BGR888)
            # The layer covers the video alone, and not the bars beside it.
            box = QRect(
                self.rect().topLeft(), video.size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio)
            )
            box.moveCenter(self.rect().center())
            layer = self.live.layer((box.width(), box.height()))
            painter.drawImage(box, video)
            painter.drawImage(
                box, QImage(layer.data, box.width(), box.height(), QImage.Format.Format_RGBA8888)
            )
        painter.end()


def main(url: str, source: str, points: str = "inf") -> None:
    cv2.setNumThreads(1)  # its idle threads spin, which starves the others on a small computer
    application, closing = QApplication([]), threading.Event()
    with (
        ThreadPoolExecutor(2) as threads,
        flimcart.connect(url) as cart,
        flimcart.VideoSource(source) as video,
    ):
        live = flimcart.LiveOverlay(cart)
        screen = Screen(live)

        def track() -> None:
            for frame, host_ns in video:
                screen.frame = frame
                live.update(frame, host_ns)
                if closing.is_set() or live.points - live.waiting > float(points):
                    break

        # These two block for seconds, so they have a thread of their own, and the video flows meanwhile.
        starting = threads.submit(cart.stoppable(lambda: (cart.capture_background(), cart.start_scan())))
        tracking = threads.submit(track)

        def watch() -> None:
            if tracking.done() or (starting.done() and starting.exception()):
                if points != "inf":
                    screen.grab().save("with_qt.png")
                application.quit()

        timer = QTimer(interval=50, timeout=watch)
        timer.start()
        screen.show()
        application.exec()
        closing.set()
        if starting.done():
            starting.result()
        cart.stop_scan()
        tracking.result()


main(*sys.argv[1:])
