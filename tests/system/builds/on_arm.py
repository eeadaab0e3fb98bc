"""Runs under the arm64 Python, on the cases that arm.py wrote."""

import sys

import numpy as np

from flimcart_kernel import SIMD_PATHS, Kernel, Model, PointStatus, Tables

assert SIMD_PATHS == ("neon", "scalar"), SIMD_PATHS
for name in sys.argv[1:]:
    case = np.load(f"{name}.npz")
    assert (case["raw"]["status"] == PointStatus.OK).sum() > 220, "too few points reach a score"
    for path in SIMD_PATHS:
        kernel = Kernel(Tables.load(f"{name}.tables"), Model.load(f"{name}.flimmodel"), True, simd=path)
        points = kernel.process_many(case["shots"], case["control_v"])
        differing = np.flatnonzero(
            (points.raw != case["raw"]) | (points.score.view(np.int64) != case["score"].view(np.int64))
        )
        assert not differing.size, f"{name}: Arm's {path} path differs at points {differing}"
        print(f"{name}: {len(case['raw'])} points on Arm's {path} path have the same bits")
