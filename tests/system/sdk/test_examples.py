"""host_sdk/examples and the asyncio client, on the SDK's sample and on one emulated cart."""

import ast
import asyncio
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest

import flimcart
from flimcart_tools.bench.emulator.launcher import Emulator
from support.live_cart import QUICK, REAL_TIME

EXAMPLES = Path(__file__).parents[3] / "host_sdk/examples"

pytestmark = REAL_TIME


@pytest.fixture(scope="module")
def shared_emulator():
    changes = {"camera": True, "sweep_s": 7, "patch_shorter_ns": (1.5,) * 3}
    with Emulator(QUICK.model_copy(update=changes)) as running:
        yield running


@pytest.fixture
def emulator(shared_emulator):
    with flimcart.connect(shared_emulator.url) as cart:
        if cart.status.fault:  # left by a try that a pause of the machine cut short
            cart.reset_fault()
    return shared_emulator


def run(name, *arguments, cwd=None):
    result = subprocess.run(
        [sys.executable, EXAMPLES / name, *arguments], cwd=cwd, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def outlined_share(picture):
    """Of the middle of a picture, clear of the captions. The sample's scan soon meets a region."""
    middle = picture[len(picture) // 5 : -len(picture) // 5, : picture.shape[1] * 3 // 4]
    return np.mean(middle[..., 1:].min(axis=2) > middle[..., 0] + 150)


def test_points():
    rows = [line.split() for line in run("points.py", "replay:?speed=inf")]
    assert [int(row[0]) for row in rows] == list(range(120))
    assert sum(row[1] in ("healthy", "cancer") for row in rows) > 100


def test_overlay(tmp_path):
    run("overlay.py", "replay:?speed=inf", "replay:", cwd=tmp_path)
    picture = cv2.imread(str(tmp_path / "overlay.png")).astype(int)
    assert outlined_share(picture) > 0.0015


def test_regions(emulator):
    first = run("regions.py", emulator.url, emulator.video_url, "5")[0]
    x, y = map(int, first.partition(":")[0].split())
    assert np.hypot(x - 0.58 * 1280, y - 0.46 * 720) < 130  # the patch, on tissue that wanders by 50 px


@pytest.mark.parametrize("live", [False, True])
def test_with_qt(live, request, tmp_path, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    emulator = request.getfixturevalue("emulator") if live else None
    arguments = (emulator.url, emulator.video_url, "0") if live else ("replay:", "replay:", "360")
    run("with_qt.py", *arguments, cwd=tmp_path)
    picture = cv2.imread(str(tmp_path / "with_qt.png")).astype(int)
    assert np.mean(picture[..., 2] > picture[..., 0] + 30) > 0.6  # the tissue, under a clear layer
    assert picture[12:28, 12:80].mean() > 150  # the stamp
    assert live or outlined_share(picture) > 0.002


def test_with_asyncio(emulator):
    assert sum(ast.literal_eval(run("with_asyncio.py", emulator.url)[0]).values()) >= 110


def test_cancelled_waits_lose_no_point_and_a_cancelled_start_leaves_the_lasers_off(emulator):
    async def host():
        async with flimcart.connect_async(emulator.url) as cart:
            if not cart.blocking.status.background:
                await cart.capture_background()
            await cart.start_scan()
            indices = []
            cancelled = 0
            while len(indices) < 40:
                try:
                    indices.append((await asyncio.wait_for(anext(cart.points()), 0.002)).index)
                except TimeoutError:
                    cancelled += 1
            await cart.stop_scan()
            assert await cart.poll()
            with suppress(TimeoutError):
                await asyncio.wait_for(cart.start_scan(), 0.001)
            await asyncio.sleep(0.3)
            return indices, cancelled, cart.blocking.status

    indices, cancelled, status = asyncio.run(host())
    assert indices == list(range(40))
    assert cancelled
    assert (status.state, status.emitting) == ("ready", False)
