"""Runs under the arm64 Python, on the cases that arm.py wrote."""

import sys

import numpy as np

from flimcart_kernel import SIMD, Kernel, Model, PointStatus, Tables

assert SIMD == "neon", SIMD
for name in sys.argv[1:]:
    case = np.load(f"{name}.npz")
    assert (case["raw"]["status"] == PointStatus.OK).sum() > 250, "too few points reach a score"
    for vectorized in (True, False):
        kernel = Kernel(Tables.load(f"{name}.tables"), Model.load(f"{name}.flimmodel"), vectorized=vectorized)
        differing = np.flatnonzero(kernel.process_many(case["shots"], case["control_v"]).raw != case["raw"])
        path = "NEON" if vectorized else "scalar"
        assert not differing.size, f"{name}: Arm's {path} path differs at points {differing}"
        print(f"{name}: {len(case['raw'])} points on Arm's {path} path have the same bits")
