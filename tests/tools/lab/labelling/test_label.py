"""`flimcart label`, with the reference frame painted and saved in the ways that paint programs do it."""

import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from flimcart.recording.reader import SAMPLE_PATH
from flimcart_kernel import InputError
from flimcart_models.patients import CANCER, HEALTHY
from flimcart_tools.commands.lab.label import label
from flimcart_tools.files.writing.kinds import irreplaceable
from flimcart_tools.files.writing.outputs import Outputs
from flimcart_tools.lab.labelling.classes import Classes
from flimcart_tools.lab.labelling.labeller import check_path, open_labeller
from flimcart_tools.lab.labelling.painting import read_painting
from support.box.recorded_box import SMALL_CALIBRATION, RecordedBox
from support.host.first_sample import FIRST_SAMPLE_PATH
from support.host.scenes import cavity

RED = (237, 28, 36)
GREEN = (34, 177, 76)
CANCER_AT = (385, 175)
HEALTHY_AT = (280, 170)
RADIUS_PX = 42


def export(labeller, path):
    outputs = Outputs("label", overwrite=True)
    labeller.export(outputs.claim(path, irreplaceable), outputs)


def apply(labeller, paintings, path):
    outputs = Outputs("label", overwrite=True)
    checks = [outputs.claim(check_path(path, at), irreplaceable) for at in range(len(paintings))]
    labeller.label(paintings, Classes(), outputs.claim(path, irreplaceable), checks)


@pytest.fixture(scope="module")
def labeller():
    with open_labeller(FIRST_SAMPLE_PATH, None, None) as labeller:
        labeller.scans[0].anchors[:3] = np.nan  # the sample has no unplaced points of its own
        yield labeller


@pytest.fixture(scope="module")
def exported(labeller, tmp_path_factory):
    path = tmp_path_factory.mktemp("label") / "frame.png"
    export(labeller, path)
    return Image.open(path)


def disk(size, colour, centre, opacity=1.0, soft_px=0.6):
    mask = Image.new("L", size)
    ImageDraw.Draw(mask).circle(centre, RADIUS_PX, round(255 * opacity))
    layer = Image.new("RGBA", size, colour)
    layer.putalpha(mask.filter(ImageFilter.GaussianBlur(soft_px)))
    return layer


def paint(picture, red=RED, green=GREEN, **brush):
    picture = Image.alpha_composite(picture.convert("RGBA"), disk(picture.size, green, HEALTHY_AT, **brush))
    return Image.alpha_composite(picture, disk(picture.size, red, CANCER_AT, **brush))


def read_labels(path):
    with path.open() as file:
        return np.array([row["label"] for row in csv.DictReader(file)])


def labels_from(labeller, tmp_path, picture, name="painted.png", **saving):
    picture.save(tmp_path / name, **saving)
    apply(labeller, [read_painting(tmp_path / name)], tmp_path / "labels.csv")
    return read_labels(tmp_path / "labels.csv")


def assert_disks(labels, reference, margin_px=3, elsewhere=""):
    cancer, healthy = (np.hypot(*(reference.pixels() - at).T) - RADIUS_PX for at in (CANCER_AT, HEALTHY_AT))
    assert set(labels[cancer < -margin_px]) == {"cancer"}
    assert set(labels[healthy < -margin_px]) == {"healthy"}
    assert set(labels[(cancer > margin_px) & (healthy > margin_px)]) == {elsewhere}
    assert set(labels[np.isnan(cancer)]) == {""}


def test_the_frame_is_grey_but_saved_in_colour_so_that_it_takes_paint(exported):
    assert (exported.mode, np.ptp(np.array(exported), axis=2).max()) == ("RGB", 0)


@pytest.mark.parametrize(
    ("red", "green"),
    [
        ((255, 0, 0), (0, 255, 0)),
        ((136, 0, 21), (181, 230, 29)),  # Paint's dark red and lime
        ((255, 59, 48), (52, 199, 89)),  # Apple's
        ((192, 0, 0), (0, 176, 80)),  # Office's
        ((220, 20, 60), (0, 100, 0)),  # CSS crimson and dark green
    ],
)
def test_stock_reds_and_greens_are_read_from_a_translucent_jpeg(labeller, exported, tmp_path, red, green):
    picture = paint(exported, red, green, opacity=0.2).convert("RGB")
    assert_disks(labels_from(labeller, tmp_path, picture, "a.jpg", quality=60), labeller.references[0])


def turned(picture):
    exif = Image.Exif()
    exif[0x0112] = 6
    return picture.convert("RGB").rotate(90, expand=True), {"name": "a.jpg", "exif": exif}


SAVED = {
    "alpha": lambda frame: (paint(frame), {}),
    "soft brush": lambda frame: (paint(frame, soft_px=1.5, opacity=0.6), {"name": "a.webp"}),
    "palette": lambda frame: (paint(frame, opacity=0.5).convert("RGB").quantize(32), {}),
    "dithered": lambda frame: (paint(frame).convert("RGB").convert("P"), {"name": "a.gif"}),
    "halved": lambda frame: (paint(frame).resize((320, 180)), {"name": "a.bmp"}),
    "stretched": lambda frame: (paint(frame).resize((2000, 2400)), {"compress_level": 1}),
    "cmyk": lambda frame: (paint(frame).convert("CMYK"), {"name": "a.jpg"}),
    "turned by exif": lambda frame: turned(paint(frame)),
    "layer on white": lambda frame: (paint(Image.new("RGB", frame.size, "white")), {"name": "a.tif"}),
    "layer alone": lambda frame: (paint(Image.new("RGBA", frame.size), opacity=0.5), {}),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_is_saved_the_labels_are_the_same(labeller, exported, tmp_path, way):
    picture, saving = SAVED[way](exported)
    assert_disks(labels_from(labeller, tmp_path, picture, **saving), labeller.references[0])


@pytest.mark.parametrize("quality", [50, 75])
def test_jpegs_ringing_round_strong_paint_is_not_paint(tmp_path, quality):
    paint(Image.new("RGB", (640, 360), "grey")).convert("RGB").save(tmp_path / "a.jpg", quality=quality)
    codes = read_painting(tmp_path / "a.jpg").codes
    y, x = np.indices(codes.shape)
    for code, centre in ((CANCER, CANCER_AT), (HEALTHY, HEALTHY_AT)):
        outside_px = np.hypot(x - centre[0], y - centre[1]) - RADIUS_PX
        assert outside_px[codes == code].max() < 3
        assert (codes[outside_px < -3] == code).all()


def test_sixteen_bits_are_read(labeller, exported, tmp_path):
    cv2.imwrite(tmp_path / "deep.png", np.array(paint(exported), np.uint16)[..., [2, 1, 0, 3]] * 257)
    apply(labeller, [read_painting(tmp_path / "deep.png")], tmp_path / "labels.csv")
    assert_disks(read_labels(tmp_path / "labels.csv"), labeller.references[0])


def test_a_frame_may_be_green_all_over_with_red_on_top(labeller, exported, tmp_path):
    labels = labels_from(labeller, tmp_path, paint(Image.new("RGB", exported.size, GREEN)))
    assert_disks(labels, labeller.references[0], elsewhere="healthy")


@pytest.mark.parametrize(
    ("colour", "opacity"), [(RED, 0.3), (RED, 0.5), ((255, 242, 0), 1), ((0, 162, 232), 1)]
)
def test_thin_red_over_green_or_another_colour_is_never_healthy(
    labeller, exported, tmp_path, capsys, colour, opacity
):
    green = Image.new("RGBA", exported.size, GREEN)
    labels = labels_from(
        labeller, tmp_path, Image.alpha_composite(green, disk(green.size, colour, CANCER_AT, opacity))
    )
    assert set(labels[np.hypot(*(labeller.references[0].pixels() - CANCER_AT).T) < RADIUS_PX - 3]) == {""}
    assert "mixed, in dispute or of another colour" in capsys.readouterr().err


def test_any_exported_frame_is_known_by_its_texture_and_disputed_points_get_no_label(
    labeller, exported, tmp_path
):
    (early,) = labeller.scans[0].references(at_s=3)
    assert np.nanmedian(np.hypot(*(early.pixels() - labeller.references[0].pixels()).T)) > 6
    export(replace(labeller, references=[early]), tmp_path / "early.png")
    assert_disks(labels_from(labeller, tmp_path, paint(Image.open(tmp_path / "early.png"))), early)
    paint(exported, GREEN, RED).save(tmp_path / "swapped.png")
    apply(
        labeller,
        [read_painting(tmp_path / name) for name in ("painted.png", "swapped.png")],
        tmp_path / "both.csv",
    )
    in_both = [
        np.hypot(*(each.pixels() - CANCER_AT).T) < RADIUS_PX - 3 for each in (early, *labeller.references)
    ]
    assert set(read_labels(tmp_path / "both.csv")[np.all(in_both, axis=0)]) == {""}


def in_colour(labeller, border=0):
    frame = labeller.recording.frame(labeller.references[0].number)
    frame[:, :border] = frame[:, :border].mean(axis=2, keepdims=True)
    return Image.fromarray(frame[..., ::-1])


WRONG = {
    "unpainted": (lambda frame, _: frame, "no red or green paint"),
    "saved as grey": (lambda frame, _: paint(frame).convert("L"), "no red or green paint|matches no frame"),
    "cropped": (lambda frame, _: paint(frame).crop((32, 18, 640, 360)), "matches no frame"),
    "mirrored": (lambda frame, _: ImageOps.mirror(paint(frame)), "matches no frame"),
    "framed": (lambda frame, _: ImageOps.expand(paint(frame), (16, 9), "white"), "matches no frame"),
    "another patient": (lambda *_: paint(Image.fromarray(cavity(5)).convert("L")), "matches no frame"),
    "cropped layer": (lambda *_: paint(Image.new("RGBA", (500, 360))), "another shape"),
    "colour snapshot": (lambda _, labeller: paint(in_colour(labeller)), "passes for paint"),
    "partly colour": (lambda _, labeller: paint(in_colour(labeller, 100)), "passes for paint"),
}


@pytest.mark.parametrize("way", WRONG)
def test_a_picture_that_would_give_wrong_labels_is_refused(labeller, exported, tmp_path, way):
    make, problem = WRONG[way]
    with pytest.raises(InputError, match=problem):
        labels_from(labeller, tmp_path, make(exported, labeller))
    assert not (tmp_path / "labels.csv").exists()


def test_no_work_is_overwritten_and_mistakes_are_explained(tmp_path):
    painted = tmp_path / "frame.png"
    painted.write_bytes(b"an hour's work")
    out = tmp_path / "labels.csv"
    out.write_bytes(b"corrections")
    for options, problem in [
        ({"export": painted}, "already exists"),
        ({"painted": [painted], "out": out}, "already exists"),
        ({"painted": [painted], "out": painted, "overwrite": True}, "one of the inputs"),
        ({"painted": [painted], "out": tmp_path / "new.csv"}, "not a picture"),
        ({"export": tmp_path / "new.png", "scan": 2}, r"it holds scan 1 \(cavity"),
        ({}, "give --export"),
    ]:
        with pytest.raises(InputError, match=problem):
            label(SAMPLE_PATH, **options)
    assert (painted.read_bytes(), out.read_bytes()) == (b"an hour's work", b"corrections")


@pytest.fixture(scope="module")
def two_scans(tmp_path_factory):
    """The box that made a recording of a surface scan and then a cavity scan, and that recording."""
    folder = tmp_path_factory.mktemp("two_scans")
    box = RecordedBox(folder, fps=15, calibration=SMALL_CALIBRATION)
    with box.record(folder / "case.flimrec", raw=False):
        box.background()
        box.scan(0.7, "surface")
        box.scan(0.7)
    return box, folder / "case.flimrec"


def test_a_classes_colour_labels_only_the_scan_whose_frame_it_is_on(two_scans, tmp_path):
    box, path = two_scans
    frame = tmp_path / "frame.png"
    with open_labeller(path, 1, None) as labeller:
        export(labeller, frame)
        centre = tuple(np.nanmean(labeller.references[0].pixels(), axis=0))
    picture = Image.open(frame).convert("RGBA")
    Image.alpha_composite(picture, disk(picture.size, "#ffd000", centre)).save(frame)
    classes = tmp_path / "classes.csv"
    classes.write_text("class,counts_as,colour\ndysplasia,cancer,#ffd000\n")

    label(path, painted=[frame], out=tmp_path / "labels.csv", classes=classes)

    labels = read_labels(tmp_path / "labels.csv")
    assert {(point.scan, each) for point, each in zip(box.points, labels, strict=True) if each} == {
        (1, "dysplasia")
    }


def test_landmarks_need_to_be_told_which_of_several_exported_frames_they_are_on(labeller):
    assert labeller.on_only_frame().shown.title == labeller.references[0].shown().title
    several = replace(labeller, references=[*labeller.references, *labeller.scans[0].references(at_s=3)])
    with pytest.raises(InputError, match="with --scan and --at"):
        several.on_only_frame()


def test_paint_labels_only_the_scan_whose_frame_it_is_on(two_scans, tmp_path):
    box, path = two_scans
    with open_labeller(path, None, None) as labeller:
        assert [each.placed.scan.context for each in labeller.references] == ["cavity"]
        for number, placed in enumerate(labeller.scans, 1):
            export(replace(labeller, references=placed.references()), tmp_path / "frame.png")
            frame = Image.open(tmp_path / "frame.png").convert("RGBA")
            centre = tuple(np.nanmean(placed.references()[0].pixels(), axis=0))
            labels = labels_from(
                labeller, tmp_path, Image.alpha_composite(frame, disk(frame.size, RED, centre))
            )
            assert {point.scan for point, each in zip(box.points, labels, strict=True) if each} == {number}
