import json

from flimcart_tools.commands.bench import bench


def test_bench_gives_its_figures_from_one_run(capsys):
    bench(as_json=True, points=6, box_seconds=0)
    figures = json.loads(capsys.readouterr().out)
    assert 0 < figures["point_us"] <= figures["worst_point_us"]
    assert min(figures["daqp_three_solves_us"], figures["scipy_lab_method_us"]) > 0
    assert (figures["fraction_ok"], figures["simulated"]) == (1, True)
