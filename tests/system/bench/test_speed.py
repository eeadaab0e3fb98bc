import json
import subprocess
import sys

import polars
import pytest

from flimcart_kernel import InputError
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.bench.speed.demo_start import measure_demo
from flimcart_tools.bench.speed.figures import Figure, Row
from flimcart_tools.bench.speed.inputs import Given, simulate_table
from flimcart_tools.bench.speed.processes import Usage, quickest, run_python

HOLD_300_MB = """
from flimcart_tools.bench.speed.processes import run_python
idle = run_python("import time; time.sleep(0.5)")
busy = run_python("import time; held = b'x' * 300 * 2**20\\nwhile time.process_time() < 0.5: pass")
print(*idle, *busy)
"""


def speed(*arguments):
    command = [sys.executable, "-c", "from flimcart_tools.cli import main; main()", "speed", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_commands_use_is_its_own_processor_time_and_memory():
    printed = subprocess.check_output([sys.executable, "-c", HOLD_300_MB], text=True)
    idle_s, _, busy_s, busy_mb = map(float, printed.split())
    assert idle_s < 0.4 < busy_s
    assert busy_mb >= 300


def test_a_part_that_fails_names_its_cause_and_keeps_the_rows_before_it(tmp_path):
    table = tmp_path / "table.csv"
    simulate_table(table, rows=3000)
    polars.read_csv(table).drop("x_px", "y_px").write_csv(table)  # so it can have calls, but no regions
    broken = tmp_path / "case.flimrec"
    broken.write_text("not a recording")

    done = speed(
        "recording", "table", "--table", table, "--model", DEMO_MODEL_PATH, "--recording", broken, "--json"
    )

    figures = json.loads(done.stdout)
    assert list(figures) == ["table_time", "table_memory"]
    assert all(0 < figure["measured"] < 100 for figure in figures.values())
    assert figures["table_time"]["from"].endswith("3000 rows, no regions")
    assert done.returncode == 1
    assert "case.flimrec" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert sorted(tmp_path.iterdir()) == [broken, table]


def test_a_command_is_timed_with_its_libraries_compiled(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.delenv("PYTHONPYCACHEPREFIX", raising=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "library.py").touch()
    run_python("import library")
    assert any(tmp_path.glob("__pycache__/library.*"))
    runs = iter([Usage(3.0, 90), Usage(1.0, 50), Usage(1.2, 50)])
    assert quickest(lambda: next(runs)) == [Usage(1.0, 50)]


def test_a_demo_that_fails_before_its_first_picture_is_given_no_time(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "Makefile").write_text(
        "demo:\n\tmkdir out; touch out/tried.mp4; sleep 0.3; echo no laser; false\n"
    )
    git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in ("init --quiet", "add Makefile", "commit --quiet --message=demo"):
        subprocess.run([*git, *words.split()], check=True)
    with pytest.raises(InputError, match=r"make demo failed: .*no laser"):
        list(measure_demo(Given(clone=project), tmp_path))


@pytest.mark.parametrize(
    ("row", "value", "outcome"),
    [
        (Row.FRAME_MEAN, 4.0, "goal"),
        (Row.FRAME_MEAN, 6.0, "required"),
        (Row.FRAME_MEAN, 6.1, "missed"),
        (Row.FRAME_MEAN, float("nan"), "missed"),
        (Row.STEREO_LATE, 0.5, "required"),
        (Row.STEREO_4K_LATE, 20.0, ""),
    ],
)
def test_a_figure_is_held_to_its_targets(row, value, outcome):
    assert Figure(row, value, "").outcome == outcome
