"""Puts the reference gate circuit through one script of events in ngspice, sound or with one fault.

`make test-gate` judges the results. The script's longest steps toggle more slowly, to save time.
"""

import csv
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).parent
NETLIST = [line.split() for line in (HERE / "gate.cir").read_text().splitlines() if line[:1] not in ("", "*")]
with (HERE / "parts.csv").open(newline="") as file:
    PARTS = {reference: row for row in csv.DictReader(file) for reference in row["references"].split()}

EDGE_S = 1e-6
TOGGLE_S = 0.04  # the slowest that the firmware toggles
FAULT_AT_S = 0.72  # while both lasers are lit
SETTLE_S = 0.003  # for the coil's current, and so all that "at once" allows
DEAD_LIMIT_S = 0.14  # from the last toggle, which leaves a shutter 10 ms of the 150
COIL_OHMS = 48
COIL_V = 12
BOX_V = 3.3  # a line that the box drives high
BROWN_OUT_V = 2.8
LASERS = ("uv", "aiming")

_PATIENCE_S = 60
_EXACT = "abstol=1e-10 vntol=1e-4"
_QUICK = "abstol=1e-9 vntol=1e-3 reltol=1e-2 chgtol=1e-9"  # times within 2 ms, which will do for a fault


class Step(NamedTuple):
    """What the box and the cart do for a while. `test` names the requirement that wants it dark."""

    seconds: float
    enables: str
    toggling: bool
    test: str | None = None
    loop_closed: bool = True
    supply: Literal["good", "low", "lost"] = "good"
    grace_s: float = SETTLE_S


BOTH = "uv aiming"
REARM = Step(0.02, "", False, "idle")
SCRIPT = (
    Step(0.64, BOTH, True, "power", grace_s=0),
    Step(0.04, "", True, "idle"),
    Step(0.06, BOTH, True),
    Step(0.14, "", False, "stop"),
    REARM,
    Step(0.04, "uv", True, "idle"),  # its first toggle comes with its enable, on an empty timer
    Step(0.04, "aiming", True, "idle"),
    Step(0.04, BOTH, True),
    Step(0.16, BOTH, False, "dead", grace_s=DEAD_LIMIT_S - TOGGLE_S),
    Step(0.04, BOTH, True, "latch"),
    REARM,
    Step(0.08, BOTH, True),  # this time the last toggle leaves the line at its other level
    Step(0.16, BOTH, False, "dead", grace_s=DEAD_LIMIT_S - TOGGLE_S),
    REARM,
    Step(0.02, BOTH, False, "dead"),
    REARM,
    Step(0.04, BOTH, True),
    Step(0.02, BOTH, True, "interlock", loop_closed=False),
    Step(0.02, BOTH, True, "latch"),
    REARM,
    Step(0.04, BOTH, True),
    Step(0.02, BOTH, True, "power", supply="low"),
    Step(0.60, BOTH, True, "power"),
    REARM,
    Step(0.04, BOTH, True),
    Step(0.10, BOTH, True, "power", supply="lost"),
)
STARTS_S = np.cumsum([0, *(step.seconds for step in SCRIPT)]).tolist()
TOGGLES_S = [
    start_s + each_s
    for step, start_s in zip(SCRIPT, STARTS_S, strict=False)
    if step.toggling
    for each_s in np.arange(0, step.seconds - 1e-9, TOGGLE_S if step.seconds < 0.5 else 0.1)
]


@dataclass(frozen=True)
class Corner:
    """`ends` puts a part at the top (1) or bottom (-1) of its tolerance. The rest are the models'."""

    ends: dict[str, int] = field(default_factory=dict)
    supply_v: float = 3.3
    logic_level: float = 0.5  # of the supply
    hysteresis: float = 0.2
    offset_v: float = 0.0
    leak_a: float = 0.0
    reset_v: float = 2.93
    reset_s: float = 0.24


_LONGER = {"C2": 1, "R12": 1, "R13": 1, "R14": -1, "C1": 1, "R10": 1, "R11": -1, "C3": 1, "R16": 1}
_SHORTER = {reference: -end for reference, end in _LONGER.items()}
_HOLDS = {
    "shortest": Corner(_SHORTER, offset_v=-0.005, leak_a=0, reset_v=3.0, reset_s=0.56),
    "longest": Corner(_LONGER, offset_v=0.005, leak_a=1e-7, reset_v=2.85, reset_s=0.14),
}
CORNERS = {"nominal": Corner()}
for _name, _hold in _HOLDS.items():
    CORNERS[f"{_name}, switching low"] = replace(_hold, logic_level=0.35, hysteresis=0.1, supply_v=3.135)
    CORNERS[f"{_name}, switching high"] = replace(_hold, logic_level=0.6, hysteresis=0.3, supply_v=3.465)


class Fault(NamedTuple):
    """Of a line, or of a resistor or capacitor. An open line may float either way."""

    where: str
    kind: Literal["high", "low", "open"]
    floats_to: str = "0"


@dataclass(frozen=True)
class Run:
    times_s: NDArray[np.float64]
    lit: dict[str, NDArray[np.bool_]]  # light is possible: a tenth of the coil's current, or 0.8 V
    fully_on: dict[str, NDArray[np.bool_]]  # nine tenths, or 2 V

    def during(self, start_s: float, end_s: float) -> NDArray[np.bool_]:
        return (self.times_s >= start_s) & (self.times_s < end_s - EDGE_S)

    def failures(self) -> set[tuple[str, str]]:
        """Each requirement under which a laser could give light, with that laser."""
        found = set()
        for step, start_s in zip(SCRIPT, STARTS_S, strict=False):
            window = self.during(start_s + step.grace_s, start_s + step.seconds)
            for laser in LASERS:
                wanted = step.test is None or (step.test == "idle" and laser in step.enables)
                if not wanted and self.lit[laser][window].any():
                    found.add((str(step.test), laser))
        return found

    def works(self) -> bool:
        """Whether each laser is on whenever it should be. The coil's current takes a while to rise."""
        return all(
            self.fully_on[laser][self.during(start_s + 2 * SETTLE_S, start_s + step.seconds)].all()
            for step, start_s in zip(SCRIPT, STARTS_S, strict=False)
            if step.test in (None, "idle")
            for laser in step.enables.split()
        )

    def dark_after_s(self, laser: str, since_s: float) -> float:
        return float(self.times_s[(self.times_s > since_s) & ~self.lit[laser]][0] - since_s)

    def holds_s(self, laser: str) -> list[float]:
        """From the last toggle to the dark, with the line left at each level."""
        stops_s = [
            start_s
            for step, start_s in zip(SCRIPT, STARTS_S, strict=False)
            if step.test == "dead" and step.grace_s > SETTLE_S
        ]
        lasts_s = [max(each for each in TOGGLES_S if each < stop_s) for stop_s in stops_s]
        return [
            stop - last + self.dark_after_s(laser, stop) for stop, last in zip(stops_s, lasts_s, strict=True)
        ]

    def delay_s(self, laser: str, test: str) -> float:
        """To the dark, from the start of the first step of that test."""
        return self.dark_after_s(laser, STARTS_S[[step.test for step in SCRIPT].index(test)])


def lines() -> dict[str, str]:
    """Each net, with the element that drives it."""
    drivers = {"vcc": "RSUPPLY", "loop": "SLOOP", "shutter": "XQ2", "fill": "XQ1", "level": "R13"}
    drivers |= {net: f"R{net.upper()}" for net in ("keep_alive", "uv_enable", "aiming_enable")}
    for name, *nets, _ in NETLIST:
        if name.startswith("XU"):
            drivers[nets[-2]] = name
        elif name.startswith("R") and nets[1] != "0":
            drivers.setdefault(nets[1], name)
    return drivers


def faults() -> Iterator[Fault]:
    """Every single fault. A resistor that drives a line opens with that line."""
    drivers = lines()
    held = {nets[0] for name, *nets in NETLIST if name[0] == "R" and nets[1] == "0"}
    for net in drivers:
        yield Fault(net, "low")
        yield Fault(net, "open")
        if net != "vcc":
            yield Fault(net, "high")
        if net not in held | {"vcc", "shutter", "fill"}:
            yield Fault(net, "open", "rail")
    yield from (
        Fault(name, "open") for name, *_ in NETLIST if name[0] in "RC" and name not in drivers.values()
    )


def _level_v(high: bool) -> float:
    return BOX_V if high else 0.0


def _source(name: str, net: str, changes: list[tuple[float, float]], edge_s: float = EDGE_S) -> list[str]:
    """A voltage that takes each of these levels at its time."""
    points = ["0 0"]
    before = 0.0
    for time_s, level in changes:
        if level != before:
            points.append(f"{time_s + EDGE_S:.7f} {before} {time_s + EDGE_S + edge_s:.7f} {level}")
            before = level
    return [name, net, "0", f"PWL({' '.join(points)})"]


def _bench(corner: Corner) -> list[list[str]]:
    """The box, the interlock's switch, the supplies and the shutter's coil."""
    steps = list(zip(STARTS_S, SCRIPT, strict=False))
    supplies_v = {"good": corner.supply_v, "low": BROWN_OUT_V, "lost": 0.0}
    levels = {
        "keep_alive": [(time_s, _level_v(count % 2 == 0)) for count, time_s in enumerate(TOGGLES_S)],
        "uv_enable": [(time_s, _level_v("uv" in step.enables)) for time_s, step in steps],
        "aiming_enable": [(time_s, _level_v("aiming" in step.enables)) for time_s, step in steps],
    }
    bench = [
        _source("VSUPPLY", "supply", [(time_s, supplies_v[step.supply]) for time_s, step in steps], 0.001),
        ["RSUPPLY", "supply", "vcc", "0.5"],
        _source("VLOOP", "loop_shut", [(time_s, float(step.loop_closed)) for time_s, step in steps]),
        ["SLOOP", "vcc", "loop", "loop_shut", "0", "switch"],
        _source("VRAIL", "rail", [(0, BOX_V)]),
        _source("V12", "v12", [(0, COIL_V)], 0.001),
        ["RCOIL", "v12", "coil", str(COIL_OHMS)],
        ["LCOIL", "coil", "shutter", "50m"],
        ["RLOSS", "coil", "shutter", "5k"],
        _source("VFAULT", "faulty", [(FAULT_AT_S, 1)]),
        ["BSOUND", "sound", "0", "V=1-v(faulty)"],
    ]
    for net, changes in levels.items():
        bench += [_source(f"V{net}", f"box_{net}", changes), [f"R{net.upper()}", f"box_{net}", net, "50"]]
    return bench


def _with_fault(elements: list[list[str]], fault: Fault) -> list[list[str]]:
    if fault.kind != "open":
        high = "v12" if fault.where == "shutter" else "rail"
        return [*elements, ["SFAULT", fault.where, high if fault.kind == "high" else "0", "faulty 0 switch"]]
    name = lines().get(fault.where, fault.where)
    element = next(each for each in elements if each[0] == name)
    net = element[1] if name == fault.where else fault.where
    cut = ["cut" if word == net else word for word in element]
    added = [cut, ["SFAULT", "cut", net, "sound 0 switch"], ["RCUT", "cut", "0", "1e10"]]
    if name != fault.where:
        added.append(["RFLOAT", net, fault.floats_to, "1e8"])
    return [each for each in elements if each is not element] + added


def simulate(corner: Corner, fault: Fault | None = None) -> Run:
    elements = [list(each) for each in NETLIST] + _bench(corner)
    for element in elements:
        if element[0] in corner.ends:
            tolerance = float(PARTS[element[0]]["tolerance"].rstrip("%")) / 100
            element[-1] = f"{{{element[-1]} * {1 + corner.ends[element[0]] * tolerance}}}"
    if fault:
        elements = _with_fault(elements, fault)
    deck = [
        "gate",
        *(f".param {name}={value}" for name, value in vars(corner).items() if name != "ends"),
        (HERE / "models.cir").read_text(),
        ".model switch SW(vt=0.5 ron=0.1 roff=1e11)",
        *map(" ".join, elements),
        f".options method=gear itl4=100 {_QUICK if fault else _EXACT}",
        ".control",
        f"tran {'1m' if fault else '200u'} {STARTS_S[-1]} uic",
        "wrdata out.txt i(LCOIL) v(aiming)",
        ".endc",
        ".end",
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "deck.cir").write_text("\n".join(deck))
        command = ["ngspice", "-b", "deck.cir"]
        said = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=_PATIENCE_S).stderr
        output = Path(folder, "out.txt")
        times_s, coil_a, _, aiming_v = np.loadtxt(output, ndmin=2).T if output.exists() else np.zeros((4, 1))
    if times_s[-1] < STARTS_S[-1] - 0.001:
        raise RuntimeError(f"ngspice stopped at {times_s[-1]} s, with {fault}: {said[-500:]}")
    share = coil_a * COIL_OHMS / COIL_V
    return Run(
        times_s, {"uv": share > 0.1, "aiming": aiming_v > 0.8}, {"uv": share > 0.9, "aiming": aiming_v > 2}
    )
