"""A short seeded run of `make test-random`, and proof that it notices a control that has been taken out."""

import re

import pytest

from flimcart_firmware.measuring.case import Cases
from support.random_run.run import run


def test_the_box_and_the_sdk_keep_their_promises_through_random_faults_and_commands():
    promises = run(seed=0, steps=6000)
    assert promises.broken == {}
    assert promises.seen["calls"] > 1000 and promises.seen["emissions"] > 80
    assert sum(what.startswith("fault") for what in promises.seen) >= 6
    assert sum(what.startswith("lit at") for what in promises.seen) >= 8


def keep_the_background(cases, resuming, connect=Cases.connect, **options):
    background = cases.current.background
    connect(cases, resuming, **options)
    cases.current.background = background


@pytest.mark.parametrize(
    ("control", "stand_in", "first", "promise"),
    [
        (
            "flimcart_firmware.measuring.case.Cases.connect",
            keep_the_background,
            [],
            "no call is made without this case's background",
        ),
        (
            "flimcart_firmware.measuring.case._IDENTIFIER",
            re.compile(""),
            ["restart_the_box", "recover"],
            "only the host ends a case",
        ),
        (
            "flimcart.client.async_cart.AsyncCart.stop_scan",
            lambda cart: cart._stop(),
            [],
            "light ends after a stop on a bad link",
        ),
        (
            "flimcart_firmware.lasers.dose.spot_dose.SpotDose.share",
            0.0,
            ["scan_in_short_bursts"],
            "one spot's dose is bounded across scans",
        ),
    ],
)
def test_it_finds_a_missing_control(monkeypatch, control, stand_in, first, promise):
    monkeypatch.setattr(control, stand_in)
    assert list(run(seed=0, steps=6000, until_broken=True, first=first).broken) == [promise]
