"""Labels for a lab's scan or table: from a mask, from histology classes, and from the specimen."""

import cv2
import numpy as np
import pytest
from PIL import Image

from flimcart_kernel import InputError
from flimcart_tools.commands.lab.label import label
from flimcart_tools.lab.cohort.reading.listing import read_cohort
from flimcart_tools.lab.labelling.frame_labeller import carried_labels
from flimcart_tools.lab.labelling.landmarks import fit_landmarks
from flimcart_tools.lab.labelling.mask import Mask
from support.lab.lab_archive import write_panning_video, write_positions, write_results
from support.lab.lab_case import Case, read_rows

PLACES_PX = np.random.default_rng(0).uniform((400, 160), (880, 560), (1500, 2))
CENTRE_PX = (700, 300)
RADIUS_PX = 90
FROM_BORDER_PX = np.hypot(*(PLACES_PX - CENTRE_PX).T) - RADIUS_PX
RED = (0, 0, 255)
GREEN = (0, 255, 0)
LANDMARKS_PX = np.array([(420, 180), (860, 200), (840, 540), (430, 520), (640, 350)])


def on_specimen(cavity_px):
    """Mirrored, turned and at another scale."""
    return (np.asarray(cavity_px) - (640, 360)) @ (1.5 * np.array([[-0.8, 0.6], [0.6, 0.8]])) + 600


@pytest.fixture
def table(tmp_path):
    rows = np.column_stack([np.arange(1500) + 10, np.full(1500, 4), PLACES_PX])
    np.savetxt(tmp_path / "a.csv", rows, "%g", ",", header="point,lifetime1_ns,x_px,y_px", comments="")
    return tmp_path / "a.csv"


def disk(path, size, centre, radius, inside=RED, outside=GREEN):
    picture = np.full((size[1], size[0], 3), outside, np.uint8)
    cv2.imwrite(
        str(path), cv2.circle(picture, np.rint(centre).astype(int), round(radius), inside, cv2.FILLED)
    )
    return path


def labels_in(path):
    return np.array([row["label"] for row in read_rows(path)])


def test_a_frame_of_a_lab_scans_video_is_exported_painted_and_read_on_the_tissue(tmp_path):
    shifts_px = np.outer(np.arange(30), (2, 0))
    path_px = np.linspace((200, 150), (320, 200), 30)
    options = {
        "positions": write_positions(tmp_path / "run.txt", path_px + shifts_px),
        "video": write_panning_video(tmp_path / "run.avi", shifts_px),
    }
    results = write_results(tmp_path / "run_lite.mat", np.full((116, 3), 4.0))
    label(results, export=tmp_path / "frame.png", **options)
    picture = cv2.imread(str(tmp_path / "frame.png"))
    border = 2 * (260 + 58)  # half-way along the path, where the last frame shows that
    picture[100:600, 200:border] = GREEN
    picture[100:600, border:1000] = RED
    cv2.imwrite(str(tmp_path / "frame.png"), picture)
    label(results, painted=[tmp_path / "frame.png"], out=tmp_path / "labels.csv", **options)
    labels = labels_in(tmp_path / "labels.csv")
    assert (set(labels[:55]), set(labels[61:])) == ({"healthy"}, {"cancer"})


def test_a_mask_of_any_size_serves_as_a_cohorts_labels_under_a_stated_mapping(table, tmp_path):
    disk(tmp_path / "mask.png", (640, 360), np.divide(CENTRE_PX, 2), RADIUS_PX / 2, (2, 2, 2), (1, 1, 1))
    cohort = tmp_path / "COHORT.csv"
    cohort.write_text("patient,scan,labels\nA,a.csv,mask.png\n")
    with pytest.raises(InputError, match=r"row 2: .*labels no point.*--classes"):
        read_cohort(cohort)
    for counts_as, code in (("cancer", 1), ("Left out", -1)):
        (tmp_path / "classes.csv").write_text(
            f"class,counts_as,colour\nlymphoid,healthy,1\nHGD,{counts_as},2\n"
        )
        (entry,) = read_cohort(cohort, classes=tmp_path / "classes.csv")
        assert (set(entry.labels[FROM_BORDER_PX < -4]), set(entry.labels[FROM_BORDER_PX > 4])) == (
            {code},
            {0},
        )
    label(
        table, painted=[tmp_path / "mask.png"], out=tmp_path / "labels.csv", classes=tmp_path / "classes.csv"
    )
    cohort.write_text("patient,scan,labels\nA,a.csv,labels.csv\n")
    assert set(labels_in(tmp_path / "labels.csv")) == {"lymphoid", "HGD"}
    assert np.array_equal(read_cohort(cohort, classes=tmp_path / "classes.csv")[0].classes, entry.classes)


def test_an_older_scan_is_labelled_at_the_rate_that_it_is_analysed_at(tmp_path, capsys):
    case = Case(tmp_path)
    case.write(root={"WFAverage": 4})
    path_px = np.linspace((500, 300), (700, 300), 20)
    options = {
        "positions": write_positions(tmp_path / "run.txt", path_px),
        "painted": [disk(tmp_path / "mask.png", (1280, 720), CENTRE_PX, RADIUS_PX)],
    }
    label(case.scan, out=tmp_path / "assumed.csv", **options)
    assert "assume 480 Hz" in capsys.readouterr().err
    label(case.scan, out=tmp_path / "given.csv", rate=160, **options)
    assert labels_in(tmp_path / "assumed.csv")[-2] == "healthy"
    assert labels_in(tmp_path / "given.csv")[-2] == "cancer"


def test_a_picture_that_would_unpack_to_gigabytes_is_refused(table, tmp_path):
    Image.new("1", (13_000, 13_000)).save(tmp_path / "huge.png", compress_level=1)
    with pytest.raises(InputError, match="160 megapixels"):
        label(table, painted=[tmp_path / "huge.png"], out=tmp_path / "labels.csv")


def test_tissue_in_colour_is_not_taken_for_paint(table, tmp_path, shared_data):
    with pytest.raises(InputError, match="tissue in colour"):
        label(table, painted=[shared_data / "specimen/photo.jpg"], out=tmp_path / "labels.csv")


def test_a_specimens_labels_are_carried_over_mirrored_with_an_unsure_band(table, tmp_path, capsys):
    mask = disk(tmp_path / "specimen.png", (1200, 1200), on_specimen(CENTRE_PX), 1.5 * RADIUS_PX)
    clicked_px = LANDMARKS_PX + np.random.default_rng(1).normal(0, 8, LANDMARKS_PX.shape)
    header = "cavity_x,cavity_y,specimen_x,specimen_y"
    pairs = tmp_path / "pairs.csv"
    np.savetxt(
        pairs,
        np.c_[clicked_px, on_specimen(LANDMARKS_PX)],
        "%.1f",
        ",",
        header=header,
    )
    label(table, painted=[mask], landmarks=pairs, out=tmp_path / "labels.csv")
    labels = labels_in(tmp_path / "labels.csv")
    assert "is a mirror image" in capsys.readouterr().out
    assert (set(labels[FROM_BORDER_PX < -30]), set(labels[FROM_BORDER_PX > 30])) == ({"cancer"}, {"healthy"})
    assert set(labels[abs(FROM_BORDER_PX) < 4]) == {""}


def test_the_band_grows_with_the_landmarks_error_and_keeps_wrong_labels_out():
    rng = np.random.default_rng(2)
    inside = np.zeros((300, 300), np.int8)
    cv2.circle(
        inside, np.rint(on_specimen(CENTRE_PX) / 4).astype(int), round(1.5 * RADIUS_PX / 4), 1, cv2.FILLED
    )
    mask = Mask(None, inside, (1200, 1200))
    unsure = {}
    for error_px in (4, 20):
        pairs = (LANDMARKS_PX[:4] + rng.normal(0, error_px, (4, 2)) for _ in range(20))
        found = [
            carried_labels(mask, fit_landmarks(each, on_specimen(LANDMARKS_PX[:4])), PLACES_PX)
            for each in pairs
        ]
        indices = np.array([each[0] for each in found])
        unsure[error_px] = sum(each[1] for each in found)
        assert np.mean(np.broadcast_to(FROM_BORDER_PX, indices.shape)[indices == 1] > 0) < 0.01
    assert unsure[20] > 3 * unsure[4]


def test_landmarks_in_a_line_cannot_tell_a_mirror():
    line_px = np.array([(400, 200), (600, 301), (800, 400)])
    with pytest.raises(InputError, match="not in a line"):
        fit_landmarks(line_px, on_specimen(line_px))


def test_places_in_mm_alone_are_never_looked_up_in_a_picture(table, tmp_path):
    table.write_text(table.read_text().replace("_px", "_mm"))
    mask = disk(tmp_path / "mask.png", (1280, 720), CENTRE_PX, RADIUS_PX)
    (tmp_path / "COHORT.csv").write_text("patient,scan,labels\nA,a.csv,mask.png\n")
    with pytest.raises(InputError, match="only in mm"):
        read_cohort(tmp_path / "COHORT.csv")
    with pytest.raises(InputError, match="only in mm"):
        label(table, painted=[mask], out=tmp_path / "labels.csv")


def test_a_cohort_notices_a_cropped_mask(table, tmp_path):
    disk(tmp_path / "mask.png", (500, 500), (300, 200), 50)
    write_panning_video(tmp_path / "a.avi", np.zeros((2, 2)))
    cohort = tmp_path / "COHORT.csv"
    cohort.write_text("patient,scan,labels,video\nA,a.csv,mask.png,a.avi\n")
    with pytest.raises(InputError, match="another shape than the 640×360 frame"):
        read_cohort(cohort)
    cohort.write_text("patient,scan,labels\nA,a.csv,mask.png\n")
    assert "of its points lie outside its mask" in read_cohort(cohort)[0].source.caveats[0]
