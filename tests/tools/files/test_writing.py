import os

import cv2
import numpy as np
import pytest
from matplotlib.figure import Figure

from flimcart_kernel import InputError
from flimcart_tools.commands.service.calibrate import calibrate
from flimcart_tools.files.tables.spreadsheet import read_sheet
from flimcart_tools.files.writing import kinds
from flimcart_tools.files.writing.outputs import Outputs
from flimcart_tools.files.writing.pages import write_page
from flimcart_tools.files.writing.pictures import write_figure, write_png
from flimcart_tools.files.writing.tables import write_csv, write_json
from flimcart_tools.files.writing.videos import video_writer

FRAME = np.full((48, 64, 3), (200, 100, 0), np.uint8)


def write_video(output):
    with video_writer(output, 30) as add:
        for _ in range(3):
            add(FRAME)


WRITERS = {
    "a.png": (kinds.stamped, lambda output: write_png(output, FRAME)),
    "b.png": (kinds.stamped, lambda output: write_figure(output, Figure())),
    "a.svg": (kinds.stamped, lambda output: write_figure(output, Figure())),
    "a.pdf": (kinds.stamped, lambda output: write_figure(output, Figure())),
    "a.mp4": (kinds.stamped, write_video),
    "a.html": (kinds.stamped, lambda out: write_page(out, "files/writing/page.html", title="", simulated=0)),
    "a.csv": (kinds.table_headed("a,b"), lambda output: write_csv(output, "ab", [])),
    "a.json": (kinds.json_with("a"), lambda output: write_json(output, {"a": 1})),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_command_replaces_its_own_output_and_no_other_file(tmp_path, name):
    kind, write = WRITERS[name]
    path = tmp_path / name
    for _ in range(2):
        write(Outputs("demo").claim(path, kind))
    if kind is kinds.stamped:
        with pytest.raises(InputError, match="--overwrite"):
            Outputs("analyze").claim(path, kind)
    path.write_text("a,b,label\n")
    with pytest.raises(InputError, match="--overwrite"):
        Outputs("demo").claim(path, kind)
    write(Outputs("demo", overwrite=True).claim(path, kind))
    assert path.read_bytes() != b"a,b,label\n" and list(tmp_path.iterdir()) == [path]


def test_pictures_and_videos_read_back(tmp_path):
    write_png(Outputs("demo").claim(tmp_path / "a.png", kinds.stamped), FRAME)
    write_video(Outputs("demo").claim(tmp_path / "a.mp4", kinds.stamped))
    assert (cv2.imread(str(tmp_path / "a.png")) == FRAME).all()
    assert cv2.VideoCapture(str(tmp_path / "a.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 3


def test_inputs_shared_paths_and_unwritable_paths_are_refused(tmp_path):
    source = tmp_path / "scan"
    source.write_text("shots")
    os.link(source, tmp_path / "link")
    outputs = Outputs("analyze", [source], overwrite=True)
    outputs.claim(tmp_path / "out.csv", kinds.stamped)
    causes = {
        "link": "inputs",
        "x/../OUT.csv": "two of",
        "out.csv/a": "two of",
        "scan/a": "cannot be written",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            outputs.claim(tmp_path / name, kinds.stamped)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "a"
    path.write_text("old")
    output = Outputs("demo", overwrite=True).claim(path, kinds.irreplaceable)
    with pytest.raises(KeyboardInterrupt), output.text() as file:
        file.write("new")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_file_that_comes_during_the_work_is_kept_and_so_is_the_result(tmp_path):
    output = Outputs("demo").claim(tmp_path / "a", kinds.irreplaceable)
    output.path.write_text("theirs")
    with pytest.raises(InputError, match="kept as"):
        output.write_bytes(b"ours")
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["ours", "theirs"]


def test_users_text_stays_text(tmp_path):
    names = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "'=x", "-1.5e-3", "'t Hooft"]
    outputs = Outputs("demo")
    table = outputs.claim(tmp_path / "a.csv", kinds.stamped)
    write_csv(table, ["name"], [[name] for name in names])
    assert table.path.read_text().splitlines()[1:] == ["'" + name for name in names[:5]] + names[5:]
    assert [row["name"] for row in read_sheet(table.path, ["name"]).rows] == names
    page = outputs.claim(tmp_path / "a.html", kinds.stamped)
    write_page(page, "files/writing/page.html", title="<script>", simulated=True)
    assert "<script>" not in page.path.read_text() and "Simulated" in page.path.read_text()


def test_a_calibration_is_replaced_only_when_asked(tmp_path, shared_data):
    detectors = [str(shared_data / f"failing/detector{number}.mat") for number in (1, 2, 3)]
    out = tmp_path / "cart.flimcal"
    calibrate(detectors, out)
    first = out.read_bytes()
    with pytest.raises(InputError, match="--overwrite"):
        calibrate(detectors[::-1], out)
    assert out.read_bytes() == first
    calibrate(detectors[::-1], out, overwrite=True)
    assert out.read_bytes() != first
