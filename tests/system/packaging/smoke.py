"""Uses each library once, through the commands, in the current folder. It needs only what flimcart needs."""

import json
import sys
from pathlib import Path

import numpy as np

from flimcart.recording.reader import SAMPLE_PATH
from flimcart_tools import cli, commands
from flimcart_tools.theatre.bridge.igtl import string_message


def run(line, *more):
    print("flimcart", line, *more, flush=True)
    sys.argv = ["flimcart", *line.split(), *map(str, more)]
    try:
        cli.main()
    except SystemExit as ended:
        assert not ended.code, ended.code


def main():
    for name in ("", *commands.MODULES):
        run(f"{name} --help")
    detectors = " ".join(f"c/detector{n}.mat" for n in (1, 2, 3))
    run("cohort --out c --patients 4 --with-cancer 1 --points 150")
    run(f"calibrate {detectors} --out cart.flimcal")
    run("train c/COHORT.csv --out m.flimmodel --jobs 1 --allow-near-chance")  # the cohort is tiny
    run("evaluate c/COHORT.csv --out results --jobs 1")
    run("analyze c/SIM01_scan.tdms --calibration cart.flimcal --model m.flimmodel --csv p.csv --plot p.png")
    times_ns = np.arange(0, 40, 0.1)
    irf = np.exp(-((times_ns - 5) ** 2) / 0.1)
    curves = np.random.default_rng(0).poisson(1e4 * np.c_[np.convolve(irf, np.exp(-times_ns / 3))[:400], irf])
    np.savetxt("dye.csv", np.c_[times_ns, curves], "%g", ",", header="time_ns,decay,irf", comments="")
    run("fit dye.csv --plot dye.svg")
    run("demo --headless --seconds 2")
    assert json.loads(Path("out/summary.json").read_text())["points_received"] > 100
    run("render --out case.mp4", SAMPLE_PATH)
    run("report --out report", SAMPLE_PATH)
    run("label --export frame.png", SAMPLE_PATH)
    run("beam frame.png --csv beam.csv")
    assert string_message("status", "ready", 0)


if __name__ == "__main__":
    main()
