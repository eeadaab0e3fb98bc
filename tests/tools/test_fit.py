import json

import numpy as np
import pytest

from flimcart_kernel import InputError
from flimcart_tools.commands.fit import fit


def dye_csv(lifetime_ns=3.0, step_ns=0.05):
    times_ns = np.arange(0, 16 * lifetime_ns, step_ns / 10)
    irf = np.exp(-0.5 * ((times_ns - 2 * lifetime_ns) / (0.08 * lifetime_ns)) ** 2)
    decay = np.convolve(irf, np.exp(-times_ns / lifetime_ns))[: len(irf)]
    counts = np.random.default_rng(0).poisson([20_000 * each[::10] / each.max() + 5 for each in (decay, irf)])
    return "time_ns,decay,irf\n" + "".join(
        f"{t:.5f},{d},{i}\n" for t, d, i in zip(times_ns[::10], *counts, strict=True)
    )


@pytest.fixture
def lifetime_of(tmp_path, capsys):
    def run(text):
        (tmp_path / "dye.csv").write_text(text)
        fit(tmp_path / "dye.csv", as_json=True)
        return json.loads(capsys.readouterr().out)["lifetime_ns"]

    return run


@pytest.mark.parametrize(
    ("name", "lifetime_ns", "tolerance"),
    [
        ("coumarin153_ethanol", 4.67, 0.03),
        ("rhodamine800_dmf", 2.24, 0.03),
        ("atto550_dna", 3.61, 0.07),
        ("ringing_irf", 5.57, 0.03),
    ],
)
def test_measured_dyes(shared_data, lifetime_of, name, lifetime_ns, tolerance):
    text = (shared_data / f"decays/{name}.csv").read_text()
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
    ],
)
def test_a_spreadsheets_csv_gives_the_same_result(lifetime_of, resave):
    assert lifetime_of(resave(dye_csv())) == lifetime_of(dye_csv())


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.replace("decay,irf", "irf,decay"), "columns swapped"),
        (lambda text: text.replace("time_ns", "time"), r"missing: time_ns"),
        (lambda text: text + "99,NaN,1\n", "row 962: its decay is 'NaN', not a finite number"),
        (lambda text: text + "0,1,1\n", "row 962: its time_ns is the same"),
        (lambda text: "\n".join(text.splitlines()[:200]), "record ends"),
        (lambda text: "time_ns;decay;irf\n1;1.234;5\n", "decimals or thousands"),
    ],
)
def test_bad_input_names_its_cause(lifetime_of, spoil, cause):
    with pytest.raises(InputError, match=cause):
        lifetime_of(spoil(dye_csv()))
