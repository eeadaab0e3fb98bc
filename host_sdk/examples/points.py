"""Print a second of points, with no video and no OpenCV: python points.py URL"""

import sys
from itertools import islice

import flimcart

with flimcart.connect(sys.argv[1]) as cart:
    cart.capture_background()
    cart.start_scan()
    for point in islice(cart.points(), 120):
        print(point.index, point.label or point.status, point.score, point.lifetimes_ns, point.position)
