"""From connect() to a composited frame: python overlay.py URL VIDEO"""

import sys

import cv2

import flimcart

with flimcart.connect(sys.argv[1]) as cart, flimcart.VideoSource(sys.argv[2]) as video:
    live = flimcart.LiveOverlay(cart)
    cart.capture_background()
    cart.start_scan()
    for frame, host_ns in video:
        picture = live.compose(frame, host_ns)  # show this on your display
        if live.finished or (live.anchored and live.points > 300):
            break
cv2.imwrite("overlay.png", picture)
