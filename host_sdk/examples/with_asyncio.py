"""Count the calls of a one-second scan, in an event loop: python with_asyncio.py URL"""

import asyncio
import sys
from collections import Counter

import flimcart


async def stop_after(cart: flimcart.AsyncCart, seconds: float) -> None:
    await asyncio.sleep(seconds)
    await cart.stop_scan()


async def main(url: str) -> None:
    async with flimcart.connect_async(url) as cart:
        await cart.capture_background()
        await cart.start_scan()
        timer = asyncio.create_task(stop_after(cart, 1.0))
        calls = Counter([point.label or "no call" async for point in cart.points()])
        await timer
    print(dict(calls))


asyncio.run(main(sys.argv[1]))
