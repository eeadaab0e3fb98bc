"""`make test-gate`: the reference circuit in ngspice, against docs/safety.md and its own page."""

import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from flimcart_firmware.lasers.safety import GATE_HOLD_NS, GATE_SHUT_NS
from flimcart_tools.bench.emulator.devices.gate_circuit import HOLD_NS
from gate_simulation import CORNERS, HERE, LASERS, NETLIST, PARTS, Corner, faults, simulate

PAGE = (HERE.parents[1] / "docs/integrator/gate.md").read_text()
# The page lists each fault once, under the first of these that it fails.
ROWS = {
    "UV passes at any time": {("idle", "uv")},
    "The aiming beam passes at any time": {("idle", "aiming")},
    "The interlock does not shut it": {("interlock", laser) for laser in LASERS},
    "A dead firmware does not shut it": {("dead", laser) for laser in LASERS},
    "It opens again by itself": {("latch", laser) for laser in LASERS},
    "It opens after a brown-out": {("power", laser) for laser in LASERS},
    "Light outlasts a stop by one hold": {("stop", laser) for laser in LASERS},
}


@pytest.fixture(scope="module")
def runs():
    return {name: simulate(corner) for name, corner in CORNERS.items()}


@pytest.mark.parametrize("corner", CORNERS)
def test_it_lights_when_it_should_and_at_no_other_time(runs, corner):
    assert runs[corner].works() and runs[corner].failures() == set()


def test_its_times_are_those_of_the_firmware_the_emulator_and_the_page(runs):
    holds_ms = [1000 * each for run in runs.values() for laser in LASERS for each in run.holds_s(laser)]
    interlock_ms = max(1000 * run.delay_s("uv", "interlock") for run in runs.values())
    aiming_ms = max(1000 * run.delay_s("aiming", "stop") for run in runs.values())
    print(f"\nhold {min(holds_ms):.1f} to {max(holds_ms):.1f} ms; {interlock_ms=:.2f}; {aiming_ms=:.4f}")
    assert min(holds_ms) >= GATE_HOLD_NS / 1e6 and max(holds_ms) <= GATE_SHUT_NS / 1e6 - 10
    assert pytest.approx(max(holds_ms), abs=0.5) == HOLD_NS / 1e6
    assert f"| {int(min(holds_ms))} to {max(holds_ms):.0f} ms |" in PAGE
    assert interlock_ms < 1 and aiming_ms < 0.01


def test_the_page_lists_each_single_fault_that_leaves_light_possible():
    def row_of(fault):
        failures = simulate(Corner(), fault).failures()
        return next((row for row, kinds in ROWS.items() if kinds & failures), None)

    tried = list(faults())
    found = defaultdict(set)
    with ThreadPoolExecutor(2) as pool:
        for fault, row in zip(tried, pool.map(row_of, tried), strict=True):
            found[row].add((fault.where, fault.kind))
    listed = {row: set() for row in ROWS}
    for row in ROWS:
        cells = re.search(rf"(?m)^\| {row} \|(.*?)\|(.*?)\|(.*?)\|", PAGE).groups()
        for kind, cell in zip(("high", "low", "open"), cells, strict=True):
            listed[row] |= {(where, kind) for where in re.findall(r"`(\w+)`", cell)}
    print(*(f"{row}: {sorted(found[row])}" for row in ROWS), sep="\n")
    assert listed == {row: found[row] for row in ROWS}
    assert f"{len(tried)} single faults" in PAGE


def test_the_netlist_the_parts_list_and_the_schematic_have_the_same_parts():
    drawn = set(re.findall(r">([A-Z]\d+[A-F]?)\b", (HERE / "schematic.svg").read_text()))
    assert drawn == {name.removeprefix("X") for name, *_ in NETLIST}
    assert set(PARTS) == {re.search(r"[A-Z]\d+", name)[0] for name, *_ in NETLIST}
    assert all(PARTS[name]["part"] == value for name, *_, value in NETLIST if name[0] in "RC")
