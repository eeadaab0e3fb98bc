"""The Python call, its exponentials, and the tutorial that uses them."""

import re
from pathlib import Path

import numpy as np
import pytest

from flimcart_tools.commands.lab.cohort import cohort
from flimcart_tools.lab.dyes.benchmark import two_components
from flimcart_tools.lab.scan_arrays import read_scan
from support.lab.lab_case import POINTS, Case, lifetimes

TUTORIAL = Path(__file__).parents[3] / "docs/python.md"


@pytest.mark.parametrize(("lab_settings", "coefficients"), [(False, 15), (True, 12)])
def test_the_arrays_are_those_behind_the_table(tmp_path, lab_settings, coefficients):
    case = Case(tmp_path)
    options = {"lab_settings": lab_settings, "exponentials": 2}
    scan = read_scan(str(case.scan), background=case.background, detectors=case.detectors, **options)
    rows = case.rows(**options)
    assert list(scan.table) == list(rows[0])
    assert scan.table["ch2_tau1_ns"][:-1] == pytest.approx(
        [float(row["ch2_tau1_ns"]) for row in rows[:-1]], abs=1e-4
    )
    assert (scan.coefficients.shape, scan.cdt_ns.shape) == ((POINTS, 3, coefficients), (POINTS, 3, 16))
    assert np.isnan(scan.decays_v[-1]).all() and np.isnan(scan.cdt_ns[-1]).all()

    decays_v = scan.decays_v[:-1]
    lifetimes_ns = lifetimes(rows[:-1])
    assert decays_v @ scan.decay_times_ns / decays_v.sum(axis=2) == pytest.approx(lifetimes_ns, abs=0.05)
    assert scan.cdt_ns[:-1].mean(axis=2) == pytest.approx(lifetimes_ns, rel=0.1)
    assert np.nanstd(scan.waveforms_v - scan.fits_v) < 0.003
    if not lab_settings:  # those leave a gap in the waveform
        assert decays_v.sum(axis=2) * 0.08 == pytest.approx(
            np.nansum(scan.waveforms_v[:-1], axis=2) * 0.4, rel=0.03
        )


def test_two_components_at_55_db():
    true, found, snr_db = two_components(4, 0.3, 12)
    assert snr_db == pytest.approx(55, abs=1.5)
    assert found[:, :3].mean(axis=0) == pytest.approx(true, rel=0.04)
    assert 0.8 < np.median(found[:, 3]) < 1.6


def test_the_tutorial_runs_and_its_phasors_are_the_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort(Path("patient"), patients=1, with_cancer=1, points=60)
    scope = {}
    for code in re.findall(r"```python\n(.*?)```", TUTORIAL.read_text(encoding="utf-8"), re.DOTALL):
        exec(code, scope)
    assert Path("phasors.png").stat().st_size > 10_000
    ours = scope["points"].loc[scope["good"]]
    assert scope["real"] == pytest.approx(ours["phasor_g2"].to_numpy(), abs=0.01)
    assert scope["imag"] == pytest.approx(ours["phasor_s2"].to_numpy(), abs=0.01)
