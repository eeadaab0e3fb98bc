"""A short seeded run of `make test-random`, and proof that it notices a control that has been taken out."""

import pytest

from flimcart_firmware.lasers import safety
from flimcart_firmware.measuring.case import Cases
from flimcart_firmware.measuring.triggers import MissedTriggers
from support.random_run.run import run


def test_the_box_keeps_its_promises_through_random_faults_and_commands():
    promises = run(seed=0, steps=6000)
    assert promises.broken == {}
    assert promises.seen["calls"] > 1000 and promises.seen["emissions"] > 80
    assert sum(what.startswith("fault") for what in promises.seen) >= 6


@pytest.mark.parametrize(
    ("part", "name", "spoilt", "promise"),
    [
        (Cases, "connect", lambda *_: None, "no call is made without this case's background"),
        (MissedTriggers, "settle", lambda *_: None, "every shot fired is read or counted"),
        (safety, "TRIGGER_TIMEOUT_NS", 250_000_000, "light ends after no_triggers"),
    ],
)
def test_it_finds_a_missing_control(monkeypatch, part, name, spoilt, promise):
    monkeypatch.setattr(part, name, spoilt)
    assert promise in run(seed=0, steps=20_000, until_broken=True).broken
