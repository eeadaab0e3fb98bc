"""`flimcart analyze` on the lab's files, in each variant and with each kind of damage."""

import csv
from functools import cache

import numpy as np
import pytest
import scipy.io
from nptdms import ChannelObject, GroupObject, RootObject, TdmsWriter

from flimcart_kernel import InputError
from flimcart_tools.commands.analyze import analyze
from flimcart_tools.files.lab.background import write_simulated_background
from flimcart_tools.files.lab.detector import read_detector, write_detector
from flimcart_tools.files.lab.scan import open_scan, write_simulated_scan
from support.kernel_cases import new_cart

POINTS = 24
MEASURED = ("M00975074", "M00936634", "M00985648")


@cache
def simulated(channels=3, **optics):
    cart = new_cart(channels=channels, **optics)
    return cart, cart.measure_varied(POINTS, 2.5, 5.5)


def write_scan(path, volts, control_v, root=None, per_point=False, spell=str, dtype=np.float64):
    """One segment, written from the layout's description and not by the product's own writer."""
    objects = [RootObject({"WFAverage": 4, "LaserRepRate": 480.0} if root is None else root)]
    for channel in range(volts.shape[1]):
        records = np.roll(volts[:, channel].reshape(-1, volts.shape[-1]), 2, axis=0)
        name = spell(f"Channel{channel + 1}")
        objects += [
            GroupObject(name, {spell("Num of points"): len(records), spell("Data Length"): records.shape[1]}),
            ChannelObject(name, spell("Waveform"), records.ravel().astype(dtype)),
            ChannelObject(name, spell("Voltage"), np.repeat(control_v[:, channel], 1 if per_point else 4)),
        ]
    with TdmsWriter(path) as writer:
        writer.write_segment(objects)


class Case:
    def __init__(self, folder, **options):
        self.cart, self.block = simulated(**options)
        self.volts = self.cart.pulses.volts(self.block.shots)
        self.scan, self.background, self.csv = folder / "scan.tdms", folder / "bg.tdms", folder / "out.csv"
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


@pytest.fixture
def case(tmp_path):
    return Case(tmp_path)


@pytest.mark.parametrize(
    ("lab_settings", "limits_ns"),
    [
        (False, {"tissue": 0.10, "short": 0.08, "long": 0.40}),
        (True, {"tissue": 0.16, "short": 0.13, "long": 0.82}),
    ],
)
def test_accuracy_on_measured_detectors(shared_data, tmp_path, lab_settings, limits_ns):
    scan, detectors = shared_data / "scan", [shared_data / f"detectors/{name}.mat" for name in MEASURED]
    analyze(
        scan / "scan.tdms",
        tmp_path / "out.csv",
        scan / "background.tdms",
        detectors,
        lab_settings=lab_settings,
    )
    rows, expected = read_rows(tmp_path / "out.csv")[:-1], read_rows(scan / "expected.csv")[:-1]
    errors_ns = lifetimes(rows) - lifetimes(expected, column="true{}_ns")
    kinds = np.array([row["kind"] for row in expected])
    assert [row["status"] for row in rows] == ["ok" if kind in limits_ns else kind for kind in kinds]
    for kind, limit_ns in limits_ns.items():
        assert np.sqrt(np.mean(errors_ns[kinds == kind] ** 2)) < limit_ns


def test_every_point_has_a_row_and_the_last_is_incomplete(case, tmp_path):
    rows = case.rows(plot=tmp_path / "plot.png")
    assert [row["status"] for row in rows] == ["ok"] * (POINTS - 1) + ["incomplete"]
    assert (rows[12]["point"], rows[12]["time_s"], rows[12]["label"]) == ("12", "0.10000", "")
    assert lifetimes(rows[:-1], column="intensity_ratio{}").sum(axis=1) == pytest.approx(1, abs=1e-3)
    assert case.rms_error_ns(rows) < 0.1
    assert rows[0]["simulated"] == "true"  # by its detectors alone
    assert (tmp_path / "plot.png").stat().st_size > 50_000


def test_older_and_respelled_scans_read_the_same(case):
    def contents(**variant):
        case.write(**variant)
        with open_scan(case.scan) as scan:
            block = scan.read(0, scan.points)
        return block.shots.tobytes(), block.control_v.tobytes()

    assert contents() == contents(root={}, per_point=True)
    assert contents() == contents(spell=lambda name: name.upper().replace(" ", "_"), dtype=np.float32)


def test_the_laser_rate_comes_from_the_file_or_the_user(case, capsys):
    case.write(root={"LaserRepRate": 460})
    assert float(case.rows()[23]["time_s"]) == pytest.approx(0.2)
    case.write(root={})
    assert float(case.rows(rate=460)[23]["time_s"]) == pytest.approx(0.2)
    case.rows()
    assert "assume 480 Hz" in capsys.readouterr().err


def test_an_older_background_or_none_will_do(case):
    means_v = case.cart.pulses.volts(case.cart.background).mean(axis=1)
    with TdmsWriter(case.background) as writer:
        writer.write_segment(
            [ChannelObject("Background", f"Ch{n}", each) for n, each in enumerate(means_v, 1)]
        )
    assert case.rms_error_ns(case.rows()) < 0.1
    assert case.rms_error_ns(case.rows(background=None)) < 0.1


def test_four_channels_with_another_record_and_fibre(tmp_path):
    case = Case(tmp_path, channels=4, record_samples=600, pulse_ns=110.0, plateau_ns=42.0)
    assert case.rms_error_ns(case.rows()) < 0.1


@pytest.mark.parametrize("tail", [b"", bytes(5000)], ids=["cut", "then zeros"])
def test_a_scan_cut_anywhere_gives_only_whole_true_points(case, tail):
    blocks = [(case.volts[n : n + 6], case.block.control_v[n : n + 6]) for n in range(0, POINTS, 6)]
    write_simulated_scan(case.scan, POINTS, blocks)
    data = case.scan.read_bytes()
    with open_scan(case.scan) as scan:
        whole = scan.read(0, POINTS)
    segments = [at for at in range(len(data)) if data.startswith(b"TDSm", at)]
    near_joins = [start + offset for start in segments[1:] for offset in (-9, 0, 3, 28, 100)]
    counts = set()
    for size in [*range(1, len(data) - 9000, 4999), *near_joins]:
        case.scan.write_bytes(data[:size] + tail)
        try:
            with open_scan(case.scan) as scan:
                block = scan.read(0, scan.points)
        except InputError:
            assert size < segments[1]
            continue
        assert scan.cut_short
        assert scan.points + scan.lost_points == POINTS
        used = np.flatnonzero(~block.incomplete)
        assert np.array_equal(block.shots[used], whole.shots[used])
        assert np.array_equal(block.control_v[used], whole.control_v[used])
        counts.add(scan.points)
    assert {5, 11, 17} <= counts


def test_the_user_is_told_how_many_points_were_lost(case, capsys):
    blocks = [(case.volts[n : n + 12], case.block.control_v[n : n + 12]) for n in (0, 12)]
    write_simulated_scan(case.scan, POINTS, blocks)
    case.scan.write_bytes(case.scan.read_bytes()[:300_000])
    assert [row["status"] for row in case.rows()] == ["ok"] * 11
    assert "11 whole points were read, and 13" in capsys.readouterr().err


def test_nan_samples_are_named_and_spoil_only_their_point(case):
    case.volts[5, 1, 2, 200] = np.nan
    case.write()
    with pytest.raises(InputError, match=r"1 point\(s\) hold NaN"):
        case.rows()
    assert [row["status"] for row in read_rows(case.csv)[4:7]] == ["ok", "nan_samples", "ok"]


def test_wrong_files_get_a_message_that_names_the_cause(case, tmp_path):
    foreign, other_probe = tmp_path / "foreign", tmp_path / "other"
    foreign.write_text("not a lab file")
    other_probe.mkdir()
    scipy.io.savemat(tmp_path / "other.mat", {"x": 1})
    for changes, cause in [
        ({"scan": case.background, "background": case.scan}, "bg.tdms: a background file.*swapped"),
        ({"background": case.scan}, "scan.tdms: a scan file.*swapped"),
        ({"background": Case(other_probe, pulse_ns=90.0).background}, "background of the same probe"),
        ({"detectors": case.detectors[:2]}, "got 2 detector"),
        ({"detectors": [*case.detectors, case.detectors[0]]}, "1 and 4 have the same serial"),
        ({"detectors": [foreign] * 3}, "foreign: damaged, or not a MATLAB"),
        ({"detectors": [tmp_path / "other.mat"] * 3}, "other.mat: not a detector file"),
        ({"detectors": [case.scan] * 3}, r"raw detector \.tdms files are unsupported"),
        ({"scan": foreign}, "foreign: not a"),
        ({"model": foreign}, "foreign: not a flimcart model"),
        ({"plot": tmp_path / "plot.png", "plot_point": 99}, "no point 99"),
    ]:
        with pytest.raises(InputError, match=cause):
            case.rows(**changes)
    assert not case.csv.exists()
    with pytest.raises(InputError, match="one of the inputs"):
        analyze(case.scan, case.scan, case.background, case.detectors)


def test_a_detector_file_may_spell_its_names_otherwise(case):
    variables = scipy.io.loadmat(case.detectors[0])
    scipy.io.savemat(case.detectors[1], {k.upper(): v for k, v in variables.items() if not k.startswith("_")})
    assert np.array_equal(read_detector(case.detectors[1]).irf, case.cart.calibration.detectors[0].irf)
