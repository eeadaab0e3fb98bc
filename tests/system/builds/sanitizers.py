"""`make test-sanitizers`: the compiled code's tests, with the address and undefined-behaviour sanitizers."""

import os
import subprocess
import sys

from extension import PROJECT, build_copy

# Python's own flags include -fwrapv, which would hide signed overflow.
FLAGS = "-O1 -g -fno-wrapv -fsanitize=address,undefined -fno-sanitize-recover=all"
ACQUISITION = "tests/firmware/measuring/test_box_acquisition.py"  # with the gain's control and the outbox

folder = build_copy("sanitized", {"FLIMCART_CFLAGS": FLAGS, "LDFLAGS": "-fsanitize=address,undefined"})
runtimes = [
    subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
    for name in ("libasan.so", "libstdc++.so")
]
environment = os.environ | {
    "PYTHONPATH": str(folder),
    "PYTHONMALLOC": "malloc",
    "LD_PRELOAD": " ".join(runtimes),
    "ASAN_OPTIONS": "detect_leaks=0",  # Python keeps much until it exits
}
loaded = subprocess.check_output(
    [sys.executable, "-c", "import flimcart_kernel.chain._chain as chain; print(chain.__file__)"],
    env=environment,
    text=True,
)
assert loaded.startswith(str(folder)), f"the tests would run on {loaded}"
tests = [
    "tests/kernel/test_same_bits.py",
    "tests/kernel/test_tables.py",
    "tests/kernel/test_calls.py",
    "tests/firmware/beam/test_beam_shape.py",
    "tests/firmware/beam/test_aiming_beam.py::test_a_beam_is_followed_off_the_edge_of_any_array",
    f"{ACQUISITION}::test_every_shot_is_in_a_point_or_counted",
    f"{ACQUISITION}::test_gain_recovers_from_a_tenfold_step_within_five_points",
    f"{ACQUISITION}::test_a_host_that_does_not_read_stalls_nothing_and_loses_raw_shots_first",
]
sys.exit(subprocess.call([sys.executable, "-m", "pytest", "-qs", *tests], cwd=PROJECT, env=environment))
