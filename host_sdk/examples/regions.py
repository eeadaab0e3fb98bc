"""Scan, then say where a frozen section should be taken: python regions.py URL VIDEO SECONDS"""

import sys

import flimcart

with flimcart.connect(sys.argv[1]) as cart, flimcart.VideoSource(sys.argv[2]) as video:
    live = flimcart.LiveOverlay(cart)
    cart.capture_background()
    cart.start_scan()
    for frame, host_ns in video:
        live.compose(frame, host_ns)
        if live.finished or live.points > 120 * float(sys.argv[3]):
            break

for region in live.overlay.regions():
    ((x, y),) = live.tracker.locate([region.centre])
    print(
        f"{x:.0f} {y:.0f}: {region.diameter:.0f} px across, {region.cancer_points} of {region.points} cancer"
    )
