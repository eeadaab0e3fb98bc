import numpy as np

from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.bench.emulator.operation.scene import Scene


def lifetimes_of_two_scans(warm_up_ns):
    scene = Scene(Scenario(camera=False, sweep="spiral"))
    scans = []
    for began_ns in scene.started_ns + warm_up_ns + np.array([0, 20 * 10**9]):
        scene.begin_scan(int(began_ns))
        scans.append(scene.light(began_ns + np.arange(10) * 8_333_333, 3)[:, 0])
    return scans


def test_a_seed_gives_the_same_noise_after_any_warm_up_and_a_rescan_new_noise():
    first, second = lifetimes_of_two_scans(warm_up_ns=10**9)
    assert np.array_equal([first, second], lifetimes_of_two_scans(warm_up_ns=1_234_567_890))
    assert np.std(first - second) > 0.05
