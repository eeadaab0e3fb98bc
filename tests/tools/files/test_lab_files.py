"""`flimcart analyze` on the lab's files, in each variant and with each kind of damage."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.io
from nptdms import ChannelObject, TdmsWriter

from flimcart_kernel import Calibration, InputError, detector_order
from flimcart_tools.commands.lab.analyze import analyze
from flimcart_tools.files.lab.detector import read_detector, write_detector
from flimcart_tools.files.lab.scan import open_scan, write_simulated_scan
from support.lab.lab_case import POINTS, Case, lifetimes, read_rows, write_scan

MEASURED = ("M00975074", "M00936634", "M00985648")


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
    scan = shared_data / "scan"
    detectors = [shared_data / f"detectors/{name}.mat" for name in MEASURED]
    analyze(
        scan / "scan.tdms",
        tmp_path / "out.csv",
        scan / "background.tdms",
        detectors,
        lab_settings=lab_settings,
    )
    rows = read_rows(tmp_path / "out.csv")[:-1]
    expected = read_rows(scan / "expected.csv")[:-1]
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
    foreign = tmp_path / "foreign"
    other_probe = tmp_path / "other"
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


@pytest.mark.parametrize("name", ["plain", "scaled_int16", "partial_last_chunk"])
def test_files_that_other_tools_failed_on(shared_data, tmp_path, name):
    folder = shared_data / "failing"
    scan = folder / f"{name}.tdms"
    others = [folder / "detector2.mat", folder / "detector3.mat"]
    analyze(scan, tmp_path / "a.csv", detectors=[folder / "detector1.mat", *others])
    assert lifetimes(read_rows(tmp_path / "a.csv")[:5]) == pytest.approx(4, abs=0.1)
    with pytest.raises(InputError, match="too short for the decay window: it ends 10 ns after"):
        analyze(scan, tmp_path / "a.csv", detectors=[folder / "detector_short_irf.mat", *others])
    newer = read_detector(folder / "detector_v73.mat")
    assert (newer.serial, newer.irf.shape, newer.irf_step_ns) == ("SIMULATED-1", (2, 1200), 0.2)


def test_counts_are_scaled_as_the_file_says_or_refused(case):
    scale = {"Scale_Type": "Linear", "Linear_Slope": 1e-4, "Linear_Y_Intercept": 0.5}
    counts = np.rint((case.volts - 0.5) * 1e4)
    control_v = case.block.control_v
    properties = {f"NI_Scale[0]_{name}": value for name, value in scale.items()}
    write_scan(case.scan, counts, control_v, dtype=np.int16, waveform=properties)
    assert case.rms_error_ns(case.rows()) < 0.1
    write_scan(case.scan, counts, control_v, dtype=np.int16)
    with pytest.raises(InputError, match="counts with no scale"):
        case.rows()


def test_a_files_own_time_step_is_heeded(tmp_path):
    case = Case(tmp_path, sample_ns=0.5)
    case.write(waveform={"wf_increment": 0.5e-9})
    assert case.rms_error_ns(case.rows()) < 0.1
    case.write(waveform={"wf_increment": 1.0})  # LabVIEW's value for none
    with open_scan(case.scan) as scan:
        assert scan.sampling.sample_ns == 0.4


@pytest.mark.parametrize(("shots", "per_point"), [(2, True), (3, True), (6, True), (1, False), (4, False)])
def test_an_older_scan_has_as_many_shots_a_point_as_its_voltages_show(case, shots, per_point):
    volts = np.tile(case.volts, (1, 1, 2, 1))[:, :, :shots]
    write_scan(case.scan, volts, case.block.control_v, root={}, per_point=per_point)
    rows = case.rows(min_snr=40)
    assert len(rows) == POINTS
    assert lifetimes(rows[:-2]) == pytest.approx(case.block.lifetimes_ns[:-2], abs=0.5)


def test_each_channel_has_its_own_lag(case):
    usual = case.rows()
    case.write(root={"WFAverage": 4, "LaserRepRate": 500}, lags=(2, 2, 3))
    np.testing.assert_array_equal(lifetimes(case.rows()), lifetimes(usual))


@pytest.mark.parametrize("lost_bytes", [150, 9_000, 57_744 // 2])
def test_a_closed_file_that_ends_inside_a_chunk_gives_only_whole_true_points(case, lost_bytes):
    blocks = [(case.volts[n : n + 3], case.block.control_v[n : n + 3]) for n in range(0, POINTS, 3)]
    write_simulated_scan(case.scan, POINTS, blocks)
    usual = lifetimes(case.rows())
    data = bytearray(case.scan.read_bytes()[:-lost_bytes])
    last = data.rindex(b"TDSm")
    data[last + 12 : last + 20] = (len(data) - last - 28).to_bytes(8, "little")
    case.scan.write_bytes(data)
    with open_scan(case.scan) as scan:
        assert (scan.points, scan.lost_points) == (POINTS - scan.lost_points, pytest.approx(3.5, abs=0.5))
    found = lifetimes(case.rows())
    assert found == pytest.approx(usual[: len(found)], abs=0.02)


@pytest.mark.parametrize(
    ("order", "named"), [((2, 1, 0), "3, 2, 1"), ((1, 2, 0), "3, 1, 2"), ((0, 2, 1), "1, 3, 2")]
)
def test_detectors_in_another_order_are_refused_and_the_right_one_is_named(
    shared_data, tmp_path, order, named
):
    scan = shared_data / "scan"
    detectors = [shared_data / f"detectors/{MEASURED[n]}.mat" for n in order]
    with pytest.raises(InputError, match=f"order {named}: give them as {', '.join(MEASURED)}"):
        analyze(scan / "scan.tdms", tmp_path / "a.csv", scan / "background.tdms", detectors)


def test_detectors_that_are_plainly_in_order_need_only_the_rough_test(case, monkeypatch):
    monkeypatch.setattr(detector_order, "_THOROUGH", None)
    assert len(case.rows()) == POINTS


def test_the_order_is_judged_by_comparison_however_large_the_residuals(case):
    for path, detector in zip(case.detectors, case.cart.calibration.detectors, strict=True):
        write_detector(path, replace(detector, irf=detector.irf + 0.03 * np.roll(detector.irf, 90, axis=1)))
    assert np.nanmedian(lifetimes(case.rows(), column="residual{}")) > 0.002
    with pytest.raises(InputError, match="order 2, 1, 3"):
        case.rows(detectors=[case.detectors[n] for n in (1, 0, 2)])


@pytest.mark.parametrize("padding", [0, 700])
def test_a_short_irf_is_refused_in_any_file_and_under_any_padding(case, tmp_path, padding):
    first, *others = case.cart.calibration.detectors
    short = replace(first, irf=np.pad(first.irf[:, :260], [(0, 0), (0, padding)]))
    write_detector(case.detectors[0], short)
    stored = tmp_path / "short.flimcal"
    stored.write_bytes(Calibration((short, *others), simulated=True).to_bytes())
    for given in ({}, {"detectors": None, "calibration": stored}):
        with pytest.raises(InputError, match=r"channel 1's impulse response \(IRF\) is too short"):
            case.rows(**given)


def test_a_scan_with_no_ok_point_fails_with_its_likely_cause(case):
    with pytest.raises(InputError, match="no point is ok, and 23 of 24 are weak: was the probe on tissue"):
        case.rows(min_snr=80)
    assert len(read_rows(case.csv)) == POINTS
