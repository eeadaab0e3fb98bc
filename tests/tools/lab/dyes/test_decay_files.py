import numpy as np
import pytest

from flimcart_kernel import InputError
from flimcart_tools.lab.dyes.reading.decay_files import read_record
from flimcart_tools.lab.dyes.reading.exports import TimeAxis
from flimcart_tools.lab.dyes.reading.time_units import TimeUnit

STEP_NS = 0.025
CHANNELS = np.arange(200)
IRF = np.rint(9000 * np.exp(-0.5 * ((CHANNELS - 30) / 4) ** 2)).astype(int)
DECAY = np.rint(np.convolve(IRF, np.exp(-CHANNELS / 40))[:200] / 7).astype(int) + 3


def export(preamble, row, counts, end=""):
    rows = (
        row.format(n=n, ns=n * STEP_NS, ps=n * STEP_NS * 1e3, s=n * STEP_NS / 1e9, y=y, irf=IRF[n - 1])
        for n, y in enumerate(counts, 1)
    )
    return preamble + "\n".join(rows) + end


@pytest.fixture
def read(tmp_path):
    def run(decay, irf=None, **options):
        (tmp_path / "decay.txt").write_text(decay, encoding="utf-8")
        (tmp_path / "irf.txt").write_text(irf or "", encoding="utf-8")
        return read_record(tmp_path / "decay.txt", irf and tmp_path / "irf.txt", **options)

    return run


def assert_same(record):
    assert np.diff(record.times_ns) == pytest.approx(STEP_NS)
    assert record.decay.tolist() == DECAY.tolist()
    assert record.irf.tolist() == IRF.tolist()


@pytest.mark.parametrize(
    ("preamble", "row", "end"),
    [
        ("Item name: A\n\nReal time: 12 s\nTime calibration: 2.5E-02ns/ch\n\nChan\tData\n", "{n}\t{y}", ""),
        ("#channels per curve\n200\n#display curve no.\n0\t\n#ns/channel\n0.0250\t\n#counts\n", "{y}\t", ""),
        ("Title : 1\n*BLOCK 1 Decay  ( Time[ns]  No_of_photons )\n", " {ns:.5f}  {y}", "\n*END\n"),
        ("Labels,dye,\nStart,0,\nDwell Time,1 s,\nXAxis,Time(ns),\nYAxis,Counts,\n\n", "{ns:.4f},{y},", ""),
        ('"Time [ps]";"Counts"\r\n', "{ps:.0f};{y}\r", ""),
        ("Time,Counts\ns,\n", "{s:.4e},{y}", ""),
        ("Resolution (ps): 25\nAcquisition time (s): 60\n", "{n},{y}", ""),
        ("Bin width = 25 ps\n", "{ns:.3f} {y}", ""),
        ("Counts,Time (ns)\n", "{y},{ns:.3f}", ""),
        ("Time (ns)\nDelay (ps): 500\nS/N 1234\n", "{ns:.3f} {y}", ""),
    ],
)
def test_an_export_in_any_makers_layout(read, preamble, row, end):
    assert_same(read(export(preamble, row, DECAY, end), export(preamble, row, IRF, end)))


def test_decimal_commas(read):
    texts = (export("Time (ns)\tCounts\n", "{ns:.4f}\t{y}", each).replace(".", ",") for each in (DECAY, IRF))
    assert_same(read(*texts))


def test_both_curves_in_one_file(read):
    assert_same(read(export("25 ps/ch\nChan\tPrompt\tDecay\n", "{n}\t{irf}\t{y}", DECAY)))
    unnamed = export("ns/bin\n0.025\t0.025\ncounts\n", "{y}\t{irf}", DECAY)
    assert_same(read(unnamed, irf_column=2))
    with pytest.raises(InputError, match="--irf-column"):
        read(unnamed)


@pytest.mark.parametrize(
    ("row", "option", "axis"),
    [
        ("{y}", "--channel-ns", TimeAxis(channel_ns=STEP_NS)),
        ("{n} {y}", "--channel-ns", TimeAxis(channel_ns=STEP_NS)),
        ("{ps} {y}", "--time-unit", TimeAxis(unit=TimeUnit.PS)),
    ],
)
def test_a_unit_is_never_guessed(read, row, option, axis):
    texts = [export("Acquisition time (s): 60\n", row, each) for each in (DECAY, IRF)]
    with pytest.raises(InputError, match=option):
        read(*texts)
    assert_same(read(*texts, axis=axis))


@pytest.mark.parametrize("line", ["PS beads", "S/N 1234", "s1 in water", "Delay (ns): 12", "Time [s] = 60"])
def test_a_name_or_a_setting_is_not_taken_for_the_unit(read, line):
    with pytest.raises(InputError, match="--channel-ns"):
        read(*(export(f"{line}\n", "{n} {y}", each) for each in (DECAY, IRF)))


def test_each_curve_has_its_own_channel_width(read):
    decays = export("#ns/channel\n0.1000\t0.0250\n#counts\n", "{irf}\t{y}", DECAY)
    assert_same(read(decays, export("25 ps/ch\n", "{y}", IRF), column=2))


def test_an_irf_at_a_finer_step_keeps_its_time(read):
    fine = np.rint(9000 * np.exp(-0.5 * ((np.arange(400) - 120) / 16) ** 2)).astype(int)
    record = read(export("25 ps/ch\n", "{y}", DECAY), "6.25 ps/ch\n" + "\n".join(map(str, fine)))
    assert record.irf[1:90] == pytest.approx(IRF[1:90], abs=30)
    assert np.isnan(record.irf[101:]).all()


@pytest.mark.parametrize(
    ("decay", "cause"),
    [
        ("a letter\n", "holds no curve"),
        (export("25 ps/ch\n", "{y}", DECAY, "\n*BLOCK 2\n") * 2, "interrupted by '.BLOCK 2'"),
        (export("25 ps/ch\n", "{n}\t{y:,}", DECAY), "decimals or thousands"),
        (export("25 ps/ch\n", "{n}\t{y}\t{y}", DECAY), "column.s. 2, 3; choose one with --column"),
        (export("1 ps/ch\n", "{y}", DECAY), "outside the decay's times"),
    ],
    ids=range(5),
)
def test_a_doubtful_export_names_its_cause(read, decay, cause):
    with pytest.raises(InputError, match=cause):
        read(decay, export("25 ps/ch\n", "{y}", IRF))
