"""A short seeded run of `make test-random`, and proof that it notices a control that has been taken out."""

from flimcart_firmware.measuring.case import Cases
from support.random_run.run import run


def test_the_box_keeps_its_promises_through_random_faults_and_commands():
    promises = run(seed=0, steps=6000)
    assert promises.broken == {}
    assert promises.seen["calls"] > 1000 and promises.seen["emissions"] > 80
    assert sum(what.startswith("fault") for what in promises.seen) >= 6


def test_it_finds_a_missing_control(monkeypatch):
    monkeypatch.setattr(Cases, "connect", lambda *_: None)
    broken = run(seed=0, steps=6000, until_broken=True).broken
    assert list(broken) == ["no call is made without this case's background"]
