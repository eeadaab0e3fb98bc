"""`make test-random`: a million steps, in runs of 50,000 that each have a seed."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from support.random_run.run import run

STEPS = 50_000


def outcome(seed):
    promises = run(seed, STEPS)
    return promises.broken, promises.seen


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 20), metavar=("FIRST", "END"))
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    seeds = range(*arguments.seeds)
    total = Counter()
    failed = False
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for seed, (broken, seen) in zip(seeds, pool.map(outcome, seeds), strict=True):
            total = total + seen
            failed = failed or bool(broken)
            print(
                f"seed {seed}: {f'BROKEN, at these device_ns: {broken}' if broken else 'every promise kept'}"
            )
    print(
        f"{len(seeds) * STEPS:,} steps:",
        ", ".join(f"{count:,} {what}" for what, count in sorted(total.items())),
    )
    sys.exit(failed)
