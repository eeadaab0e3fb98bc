import json

import numpy as np
import pytest

from flimcart_kernel import InputError
from flimcart_tools.commands.lab.fit import fit
from flimcart_tools.simulation.dye_decays import TROUBLES, dye_decay, troubled_decay


def dye_csv(lifetime_ns=3.0, step_ns=0.05):
    times_ns = np.arange(0, 16 * lifetime_ns, step_ns / 10)
    irf = np.exp(-0.5 * ((times_ns - 2 * lifetime_ns) / (0.08 * lifetime_ns)) ** 2)
    decay = np.convolve(irf, np.exp(-times_ns / lifetime_ns))[: len(irf)]
    counts = np.random.default_rng(0).poisson([20_000 * each[::10] / each.max() + 5 for each in (decay, irf)])
    return "time_ns,decay,irf\n" + "".join(
        f"{t:.5f},{d},{i}\n" for t, d, i in zip(times_ns[::10], *counts, strict=True)
    )


def as_csv(times_ns, decay, irf):
    rows = (",".join(map(str, row)).replace("nan", "") for row in zip(times_ns, decay, irf, strict=True))
    return "\n".join(["time_ns,decay,irf", *rows])


def troubled(lifetime_ns, *troubles, seed=0):
    made = dye_decay(lifetime_ns, set(troubles), seed)
    return as_csv(made.times_ns, made.decay, made.irf)


@pytest.fixture
def lifetime_of(tmp_path, capsys):
    def run(text, key="lifetime_ns", **options):
        (tmp_path / "dye.csv").write_text(text)
        fit(tmp_path / "dye.csv", as_json=True, **options)
        return json.loads(capsys.readouterr().out)[key]

    return run


@pytest.mark.parametrize(
    ("name", "lifetime_ns", "tolerance"),
    [
        ("decays/coumarin153_ethanol", 4.67, 0.03),
        ("decays/rhodamine800_dmf", 2.24, 0.03),
        ("decays/atto550_dna", 3.61, 0.05),
        ("decays/ringing_irf", 5.57, 0.03),
        ("decays/fluoranthene_ethanol", 30.2, 0.03),
        ("failing/irf_prepulse", 30, 0.02),
        ("failing/irf_zero_padded", 2.5, 0.02),
        ("failing/irf_ends_early", 2.5, 0.02),
        ("failing/offset_short_lead_in", 2.5, 0.02),
        ("failing/wraps_at_80mhz", 4, 0.02),
        ("failing/horn_at_end", 2.54, 0.02),
        ("failing/second_pulse_edge_step", 6, 0.02),
        ("failing/irf_peak_only", 2.4, 0.02),
    ],
)
def test_measured_dyes(shared_data, lifetime_of, name, lifetime_ns, tolerance):
    text = (shared_data / f"{name}.csv").read_text()
    assert lifetime_of(text) == pytest.approx(lifetime_ns, rel=tolerance)


@pytest.mark.parametrize(("lifetime_ns", "step_ns"), [(0.3, 0.004), (3.0, 0.05), (4.0, 0.25), (40.0, 1.0)])
def test_any_time_step(lifetime_of, lifetime_ns, step_ns):
    assert lifetime_of(dye_csv(lifetime_ns, step_ns)) == pytest.approx(lifetime_ns, rel=0.02)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeffDye, run 3\n\n" + text.upper().replace("\n", "\r\n") + ",,\r\n",
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace("irf\n", "irf\n(ns),counts,a.u.\n"),
    ],
)
def test_a_spreadsheets_csv_gives_the_same_result(lifetime_of, resave):
    assert lifetime_of(resave(dye_csv())) == lifetime_of(dye_csv())


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.replace("decay,irf", "irf,decay"), "columns swapped"),
        (lambda text: text.replace("time_ns", "time"), "give --time-unit"),
        (lambda text: text + "98,NaN,1\n99,1,1\n", "row 962: its decay is 'NaN', not a finite number"),
        (lambda text: text.replace("irf\n", "irf\nps,counts,counts\n"), "row 2: its time_ns is in ps"),
        (lambda text: text + "0,1,1\n", "row 962: its time_ns is the same"),
        (lambda text: "\n".join(text.splitlines()[:200]), "record ends"),
        (lambda text: "time_ns;decay;irf\n1;1.234;5\n", "decimals or thousands"),
    ],
)
def test_bad_input_names_its_cause(lifetime_of, spoil, cause):
    with pytest.raises(InputError, match=cause):
        lifetime_of(spoil(dye_csv()))


@pytest.mark.parametrize("trouble", TROUBLES)
def test_each_trouble_leaves_the_lifetime_right(lifetime_of, trouble):
    lifetime_ns = np.geomspace(36, 0.6, 7)[TROUBLES.index(trouble) % 7]
    assert lifetime_of(troubled(lifetime_ns, trouble)) == pytest.approx(lifetime_ns, rel=0.03)


def test_a_period_makes_a_short_record_enough(lifetime_of, tmp_path):
    times_ns = np.arange(0, 50, 0.05)
    pulses = sum(np.exp(-0.5 * ((times_ns - at) / 0.15) ** 2) for at in (2, 14.5, 27, 39.5))
    decay = np.fft.irfft(np.fft.rfft(pulses) / (1 + 2j * np.pi * np.fft.rfftfreq(1000, 0.05) * 8))
    curves = times_ns, *np.random.default_rng(0).poisson([1e5 * decay / decay.max() + 20, 1e4 * pulses])
    one_period = as_csv(*(each[:250] for each in curves))
    with pytest.raises(InputError, match="--period"):
        lifetime_of(one_period)
    assert lifetime_of(one_period, period=12.5, plot=tmp_path / "fit.png") == pytest.approx(8, rel=0.02)
    assert (tmp_path / "fit.png").stat().st_size > 20_000
    assert lifetime_of(as_csv(*curves)) == pytest.approx(8, rel=0.02)  # the IRF shows the period


def test_earlier_pulses_are_not_taken_for_the_floor(lifetime_of):
    def faint(seed):
        made, troubles = troubled_decay(seed)
        assert {"wraps", "few_counts", "two_components"} <= troubles
        return made, as_csv(made.times_ns, made.decay, made.irf)

    made, text = faint(3035)
    assert lifetime_of(text) == pytest.approx(made.lifetime_ns, rel=0.02)
    _, text = faint(3041)  # here the two fit alike, and their lifetimes differ by a tenth
    with pytest.raises(InputError, match=r"fix the lifetime only to .*--period"):
        lifetime_of(text)


def test_components_and_the_kernels_opinion(lifetime_of):
    times_ns = np.arange(0, 60, 0.05)
    irf = np.exp(-0.5 * ((times_ns - 5) / 0.2) ** 2)
    parts = (
        share / ns * np.exp(-times_ns / ns) * np.r_[0.5, [1] * 1199] for share, ns in ((0.3, 1), (0.7, 4))
    )
    decay = np.convolve(irf, sum(parts))[:1200]
    text = as_csv(times_ns, *np.random.default_rng(0).poisson([5e4 * decay / decay.max() + 9, 5e4 * irf]))
    fast, slow = lifetime_of(text, "components")
    assert [fast["lifetime_ns"], slow["lifetime_ns"], fast["fraction"]] == pytest.approx(
        [1, 4, 0.3], rel=0.05
    )
    assert lifetime_of(text, "reduced_chi_squared") == pytest.approx(1, abs=0.15)
    assert lifetime_of(text, "kernel_lifetime_ns") == pytest.approx(3.1, rel=0.03)
    with pytest.raises(InputError, match=r"of 1 exponential.*does not explain"):
        lifetime_of(text, exponentials=1)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda decay: decay + np.roll(decay, len(decay) // 4) // 8,  # a second pulse that the IRF lacks
        lambda decay: decay.clip(0, decay.max() // 4),
        lambda decay: np.convolve(decay, np.ones(len(decay) // 6))[: len(decay)] // 100,
    ],
)
def test_a_fit_that_does_not_explain_its_data_is_refused(lifetime_of, spoil):
    made = dye_decay(4, set(), 0)
    with pytest.raises(InputError, match="does not explain"):
        lifetime_of(as_csv(made.times_ns, spoil(made.decay), made.irf))


def test_a_decay_far_outside_its_noise_is_refused_though_the_misfit_is_a_small_share(lifetime_of):
    made = dye_decay(4, set(), 0)
    smooth = 3e6 * np.convolve(made.irf.clip(3) - 3, np.exp(-made.times_ns / 4))[: len(made.irf)]
    wavy = smooth / smooth.max() * 3e6 * (1 + 0.02 * np.sin(made.times_ns)) + 20
    with pytest.raises(InputError, match="its reduced χ² is"):
        lifetime_of(as_csv(made.times_ns, np.random.default_rng(0).poisson(wavy), made.irf))


def test_only_a_spoilt_edge_is_left_out(lifetime_of):
    assert lifetime_of(troubled(4, "wraps", "horn"), "left_out_at_end_ns") > 0
    assert lifetime_of(troubled(4, "wraps"), "left_out_at_end_ns") == 0


def test_a_photon_counters_two_files(shared_data, capsys):
    folder = shared_data / "failing"
    fit(folder / "two_files_decay.txt", as_json=True, irf=folder / "two_files_prompt.txt")
    assert json.loads(capsys.readouterr().out)["lifetime_ns"] == pytest.approx(4, rel=0.01)
