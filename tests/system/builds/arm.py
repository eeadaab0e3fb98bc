"""`make test-arm`: cross-builds the kernel, and checks its bits under qemu-aarch64 against this CPU's."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from extension import PROJECT, build_copy

sys.path += [str(PROJECT / "tests")]
import arm64

from flimcart_kernel import Kernel, Model, Settings
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from support.box.kernel_cases import DAMAGE, damaged, new_cart, random_model, without_gates

CASES = {
    "default": ({}, Settings()),
    "slow samples": ({"sample_ns": 0.8, "record_samples": 200, "bits": 8}, Settings(min_snr_db=40)),
    "lab": ({"channels": 4, "record_samples": 600}, Settings.lab()),
    "ungated": (
        {"record_samples": 4096, "pulse_ns": 1500, "plateau_ns": 700},
        without_gates(cdt="concatenated"),
    ),
}


def write_case(folder, name, cart_options, settings):
    cart = new_cart(**cart_options)
    block = cart.measure_varied(300, 0.4, 14)
    kinds = [*DAMAGE] * 40
    broken = [damaged(block.shots[seed % 300], kind, seed) for seed, kind in enumerate(kinds)]
    shots = np.concatenate([block.shots, broken])
    control_v = np.resize(block.control_v, (len(shots), shots.shape[1]))
    tables = cart.tables(settings)
    model = random_model(settings, shots.shape[1])
    if settings == Settings():
        model = Model.load(DEMO_MODEL_PATH)  # which adapts, and tells blood
    (folder / f"{name}.tables").write_bytes(tables.to_bytes())
    (folder / f"{name}.flimmodel").write_bytes(model.to_bytes())
    points = Kernel(tables, model, True).process_many(shots, control_v)
    np.savez(folder / f"{name}.npz", shots=shots, control_v=control_v, raw=points.raw, score=points.score)


folder = build_copy("kernel-arm64", arm64.cross_environment())
platforms = ["--platform=manylinux_2_28_aarch64", "--platform=manylinux2014_aarch64"]
subprocess.run(
    [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--only-binary=:all:",
        *platforms,
        "-t",
        folder,
        "numpy>=2",
    ],
    check=True,
)
for name, case in CASES.items():
    write_case(folder, name, *case)
sys.exit(
    subprocess.call(
        [*arm64.python_command(), Path(__file__).with_name("on_arm.py"), *CASES],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder), "OPENBLAS_NUM_THREADS": "1"},
    )
)
