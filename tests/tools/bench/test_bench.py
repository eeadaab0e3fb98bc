import json

from flimcart_tools.bench.benchmarks import digitizers
from flimcart_tools.commands.software.bench import bench
from flimcart_tools.simulation.detectors import parametric_calibration


def test_bench_gives_its_figures_from_one_run(capsys):
    bench(as_json=True, points=6, box_seconds=0)
    figures = json.loads(capsys.readouterr().out)
    assert 0 < figures["point_us"] <= figures["worst_point_us"]
    assert min(figures["daqp_three_solves_us"], figures["scipy_lab_method_us"]) > 0
    assert (figures["fraction_ok"], figures["simulated"]) == (1, True)


def test_a_noisy_digitizer_costs_accuracy_and_findings(monkeypatch):
    usual = "10_bits_0.4_ns"
    noisy = "8_bits_0.8_ns_6_mv"
    compared = {name: digitizers.DIGITIZERS[name] for name in (usual, noisy)}
    monkeypatch.setattr(digitizers, "DIGITIZERS", compared)
    monkeypatch.setattr(digitizers, "_SCAN_S", 4.0)  # a scan of 1 s is not assessed on any digitizer
    figures = digitizers.measure_digitizers(parametric_calibration(), 40, 1)
    assert figures[f"{usual}.rms_error_ns"] < 0.08 < figures[f"{noisy}.rms_error_ns"] < 0.2
    assert figures[f"{usual}.not_assessed"] == 0 < figures[f"{noisy}.not_assessed"]
    assert figures[f"{usual}.outlined"] > figures[f"{noisy}.outlined"]
