"""A spot at its UV limit, from both clients."""

import asyncio

import pytest

import flimcart
from flimcart.client.async_cart import AsyncCart
from flimcart_firmware.configuration.config import LimitsConfig
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.bench.emulator.operation.scenario import Waypoint
from support.live_cart import QUICK, REAL_TIME, connect_ready

pytestmark = REAL_TIME


def test_each_client_is_refused_until_it_says_that_the_probe_has_moved():
    resting = {"path": (Waypoint(at_s=0, x=0.4, y=0.6),), "limits": LimitsConfig(spot_mm=0.2)}
    with Emulator(QUICK.model_copy(update=resting)) as emulator, connect_ready(emulator) as cart:
        cart.start_scan()
        for say_so in (cart.probe_moved, lambda: asyncio.run(AsyncCart(cart).probe_moved())):
            assert list(cart.points()) and cart.status.scan.end == "dose_limit"
            with pytest.raises(flimcart.Refused, match=r"call probe_moved\(\)") as refused:
                cart.start_scan()
            assert refused.value.code == "dose_limit"
            say_so()
            assert cart.start_scan().end is None
