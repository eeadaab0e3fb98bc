"""Short seeded soaks. docs/figures/cart.md has the long ones."""

from collections import Counter
from dataclasses import replace
from typing import get_args

import numpy as np

from flimcart_firmware.configuration.config import LimitsConfig
from flimcart_protocol.messages import Waveforms
from flimcart_tools.bench.acceptance.soak import random_faults, run_soak
from flimcart_tools.bench.acceptance.soak_checks import judge, plot
from flimcart_tools.bench.emulator.operation.scenario import FaultKind
from support.live_cart import QUICK, REAL_TIME

pytestmark = REAL_TIME
# It has no video, so the UV limit comes after a second of light.
STRONG = QUICK.model_copy(update={"limits": LimitsConfig(pulse_energy_uj=16)})


def failures(outcome):
    return {check.name: check.measured for check in judge(outcome) if not check.passed}


def test_with_every_kind_of_fault_nothing_crashes_hangs_or_goes_uncounted(tmp_path):
    faults = random_faults(6, 0.25, seed=2)
    assert {fault.kind for fault in faults} == set(get_args(FaultKind))
    outcome = run_soak(STRONG.model_copy(update={"fault": faults}), 6, tmp_path / "case", lambda _: None)
    assert failures(outcome) == {}
    assert outcome.scans > 1
    assert plot(outcome).axes[2].lines


def test_a_clean_case_loses_nothing_and_each_check_can_fail(tmp_path):
    outcome = run_soak(STRONG, 1.5, tmp_path / "case", lambda _: None)
    assert failures(outcome) == {}
    steady, rising = ([(second, 100 + slope * second) for second in range(300)] for slope in (0, 0.01))
    spoilt = {
        "no crash": {"firmware_restarted": True},
        "no hang": {"longest_gap_s": 61},
        "no wrong message": {"wrong_messages": 1},
        "points counted": {"losses": replace(outcome.losses, points_lost=1)},
        "shots counted": {"shots_fired": outcome.shots_fired + 1},
        "no point lost": {"recorded": outcome.recorded - Counter([Waveforms])},
        "flat memory": {"memory_mb": rising, "latency_ms": np.ones(100)},
        "flat latency": {"memory_mb": steady, "latency_ms": np.linspace(1, 3, 100)},
    }
    for name, changes in spoilt.items():
        assert list(failures(replace(outcome, **changes))) == [name]
