"""`make test-mutants`. It fails unless the survivors are just those that survivors.toml explains."""

import argparse
import importlib
import os
import signal
import sys
import time
import tomllib
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from support.mutation.mutants import mutants_of

TESTS = Path(__file__).parents[2]
# For each part: its tests, and its modules with the names in them that are changed.
PARTS = {
    "safety": (["firmware/lasers/test_safety.py"], {"flimcart_firmware.lasers.safety": "(?!MS$).*"}),
    "dose": (
        ["firmware/lasers/test_dose.py", "firmware/lasers/test_box_dose.py"],
        {
            "flimcart_firmware.lasers.dose.spot_dose": None,
            "flimcart_firmware.lasers.dose.beam_path": None,
            "flimcart_firmware.lasers.dose.record": None,
            "flimcart_firmware.box": r"Box\.(_has_uv_limit|_dose_share|_book_dose)",
        },
    ),
    "stop": (
        ["sdk/client/test_stop.py"],
        {
            "flimcart.client.stops": None,
            "flimcart.client.link": r"_STOP_RESEND_NS|Link\.(request|.*stop|_number|_repeat|_look_for_.*)",
            "flimcart.client.connection": r"Connection\.(_?stop|close)",
            "flimcart.client.cart": r"Cart\.(close|.*stop.*|_fire)",
            "flimcart.client.async_cart": r"connect_.*|_is_open|_close|_Stops.*|AsyncCart\.(.*stop.*|_emit)",
            "flimcart_firmware.link.host_session": r"HostSession\._is_new.*",
            "flimcart_firmware.procedures.commands": r"Commands\.handle",
        },
    ),
}
SLOW = "not AnyHistory and not real_hand"  # the second also needs data that a checkout may lack
HUNG_S = 3.0  # of CPU in one test, which none takes unchanged


class Trial:
    """A pytest plugin. It runs each test to see which lines it reaches, and then forks for each mutant."""

    def __init__(self, mutants, *, verbose):
        self.survivors = None
        self._mutants = mutants
        self._verbose = verbose
        self._files = {mutant.module.__file__ for mutant in mutants}

    def pytest_runtestloop(self, session):
        reached = {}
        seconds = {}
        for test in session.items:
            began_s = time.process_time()
            reached[test] = self._lines_reached(test)
            seconds[test] = time.process_time() - began_s
        self.survivors = []
        last_killer = None
        for mutant in self._mutants:
            place = (mutant.module.__file__, mutant.line)
            tests = [test for test in session.items if mutant.line is None or place in reached[test]]
            tests.sort(key=lambda test: (test is not last_killer, seconds[test]))
            killer = _first_to_fail(mutant, tests)
            if self._verbose:
                print(f"{mutant.name}: {killer.name if killer else 'survived'}")
            if killer is None:
                self.survivors.append(mutant.name)
            last_killer = killer or last_killer
        return True

    def _lines_reached(self, test):
        lines = set()

        def trace(frame, event, argument):
            if frame.f_code.co_filename not in self._files:
                return None
            lines.add((frame.f_code.co_filename, frame.f_lineno))
            return trace

        sys.settrace(trace)
        try:
            assert _passes(test), f"{test.nodeid} fails with no mutant"
        finally:
            sys.settrace(None)
        return lines


def _passes(test):
    return not any(report.failed for report in runtestprotocol(test, log=False))


def _first_to_fail(mutant, tests):
    progress, child_end = os.pipe()
    child = os.fork()
    if not child:
        try:
            mutant.install()
            for test in tests:
                os.write(child_end, b".")
                signal.setitimer(signal.ITIMER_PROF, HUNG_S)
                if not _passes(test):
                    os._exit(1)
            os._exit(0)
        finally:
            os._exit(2)
    os.close(child_end)
    with os.fdopen(progress, "rb") as dots:
        begun = len(dots.read())
    failed = os.waitpid(child, 0)[1]
    assert begun or not failed, f"{mutant.name} could not be installed"
    return tests[begun - 1] if failed else None


def try_part(part, only):
    files, modules = PARTS[part]
    mutants = [
        mutant
        for name, scopes in modules.items()
        for mutant in mutants_of(importlib.import_module(name), scopes)
    ]
    explained = {
        name
        for group in tomllib.loads(Path(__file__).with_name("survivors.toml").read_text()).get(part, [])
        for name in group["mutants"]
    }
    if only:
        wanted = set(only.read_text().splitlines())
        mutants = [mutant for mutant in mutants if mutant.name in wanted]
        explained &= wanted
    trial = Trial(mutants, verbose=bool(only))
    options = ["-qq", "--tb=no", "--no-summary", "-k", SLOW]
    pytest.main([*options, *(str(TESTS / file) for file in files)], [trial])
    for name in trial.survivors:
        if name not in explained:
            print(f"SURVIVED {name}")
    for name in sorted(explained - set(trial.survivors)):
        print(f"STALE {name}")
    print(f"{part}: {len(mutants)} mutants, {len(mutants) - len(trial.survivors)} killed")
    return explained == set(trial.survivors)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument(
        "--only", type=Path, help="a file of mutants' names, one to a line; it says what kills each"
    )
    arguments = parser.parse_args()
    sys.exit(not try_part(arguments.part, arguments.only))
