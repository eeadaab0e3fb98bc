"""A simulated case as the lab's files, for `flimcart analyze`."""

import csv
from functools import cache

import numpy as np
from nptdms import ChannelObject, GroupObject, RootObject, TdmsWriter

from flimcart_tools.commands.lab.analyze import analyze
from flimcart_tools.files.lab.background import write_simulated_background
from flimcart_tools.files.lab.detector import write_detector
from support.box.kernel_cases import new_cart

POINTS = 24


@cache
def simulated(channels=3, **optics):
    cart = new_cart(channels=channels, **optics)
    return cart, cart.measure_varied(POINTS, 2.5, 5.5)


def write_scan(
    path,
    volts,
    control_v,
    root=None,
    per_point=False,
    spell=str,
    dtype=np.float64,
    lags=(2,) * 4,
    waveform=None,
):
    """One segment, written from the layout's description and not by the product's own writer."""
    objects = [RootObject({"WFAverage": 4, "LaserRepRate": 480.0} if root is None else root)]
    for channel in range(volts.shape[1]):
        records = np.roll(volts[:, channel].reshape(-1, volts.shape[-1]), lags[channel], axis=0)
        name = spell(f"Channel{channel + 1}")
        objects += [
            GroupObject(name, {spell("Num of points"): len(records), spell("Data Length"): records.shape[1]}),
            ChannelObject(name, spell("Waveform"), records.ravel().astype(dtype), waveform),
            ChannelObject(
                name, spell("Voltage"), np.repeat(control_v[:, channel], 1 if per_point else volts.shape[2])
            ),
        ]
    with TdmsWriter(path) as writer:
        writer.write_segment(objects)


class Case:
    def __init__(self, folder, **options):
        self.cart, self.block = simulated(**options)
        self.volts = self.cart.pulses.volts(self.block.shots)
        self.scan = folder / "scan.tdms"
        self.background = folder / "bg.tdms"
        self.csv = folder / "out.csv"
        self.detectors = [folder / f"{each.serial}.mat" for each in self.cart.calibration.detectors]
        for path, detector in zip(self.detectors, self.cart.calibration.detectors, strict=True):
            write_detector(path, detector)
        air_v = self.cart.pulses.volts(self.cart.background)
        write_simulated_background(self.background, air_v, self.cart.background_v)
        self.write()

    def write(self, **variant):
        write_scan(self.scan, self.volts, self.block.control_v, **variant)

    def rows(self, **changes):
        given = {"scan": self.scan, "background": self.background, "detectors": self.detectors}
        analyze(csv=self.csv, **given | changes)
        return read_rows(self.csv)

    def rms_error_ns(self, rows):
        true_ns = self.block.lifetimes_ns
        return np.sqrt(np.mean((lifetimes(rows[:-1], true_ns.shape[1]) - true_ns[:-1]) ** 2))


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def lifetimes(rows, channels=3, column="lifetime{}_ns"):
    return np.array([[float(row[column.format(n + 1)] or "nan") for n in range(channels)] for row in rows])
