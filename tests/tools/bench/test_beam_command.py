import csv
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from flimcart_kernel import InputError
from flimcart_tools.commands.proving.beam import beam
from flimcart_tools.simulation.video.beam_spot import draw_beam, draw_reflection
from support.host.scenes import cavity, write_video


def lit(xy):
    frame = cavity()
    draw_beam(frame, xy)
    return frame


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_a_video_gets_a_row_for_every_frame(tmp_path):
    beam(write_video(tmp_path / "a.mp4", [lit((300, 200)), cavity(), lit((900, 500))]), tmp_path / "a.csv")
    first, second, third = rows(tmp_path / "a.csv")
    assert second == {"frame": "1", "x_px": "", "y_px": "", "time_s": "0.0333", "on_instrument": ""}
    assert [float(value) for row in (first, third) for value in list(row.values())[:4]] == pytest.approx(
        [0, 300, 200, 0, 2, 900, 500, 0], abs=1
    )


def test_a_picture_gets_one_row_and_is_never_overwritten(tmp_path):
    picture = tmp_path / "bé am %d.png"
    cv2.imwrite(str(picture), cv2.cvtColor(lit((300, 200)), cv2.COLOR_BGR2BGRA))
    beam(picture, tmp_path / "a.csv")
    (row,) = rows(tmp_path / "a.csv")
    assert float(row["x_px"]) == pytest.approx(300, abs=1)
    with pytest.raises(InputError, match="one of the inputs"):
        beam(picture, picture)


def test_uneven_frames_get_their_times_and_are_not_cut_short(shared_data, tmp_path, capsys):
    beam(shared_data / "failing/variable_rate.mkv", tmp_path / "a.csv")
    assert [row["time_s"] for row in rows(tmp_path / "a.csv")][8:12] == [
        "0.1280",
        "0.1440",
        "0.3440",
        "0.5440",
    ]
    assert "cut short" not in capsys.readouterr().err


def test_a_whole_mp4_with_an_edit_list_is_not_cut_short(shared_data, tmp_path, capsys):
    beam(shared_data / "failing/trimmed.mp4", tmp_path / "a.csv")
    assert len(rows(tmp_path / "a.csv")) == 45
    assert "cut short" not in capsys.readouterr().err


def test_an_mp4_whose_last_frames_are_lost_is_still_cut_short(tmp_path, capsys):
    frames = [np.roll(cavity()[::4, ::4], 9 * index, axis=1) for index in range(40)]
    whole = write_video(tmp_path / "a.mp4", frames).read_bytes()
    index_at = whole.rindex(b"moov") - 4
    (tmp_path / "a.mp4").write_bytes(whole[: index_at // 2].ljust(index_at, b"\0") + whole[index_at:])
    beam(tmp_path / "a.mp4", tmp_path / "a.csv")
    assert "cut short" in capsys.readouterr().err


def test_a_video_that_is_cut_short_is_called_so(tmp_path, capsys):
    video = tmp_path / "a.avi"
    writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"MJPG"), 30, (320, 180))
    for _ in range(20):
        writer.write(cavity()[::4, ::4])
    writer.release()
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    beam(video, tmp_path / "a.csv")
    assert "cut short" in capsys.readouterr().err


def test_a_damaged_file_gets_one_line(tmp_path):
    whole = write_video(tmp_path / "a.mp4", [cavity()] * 3).read_bytes()
    (tmp_path / "a.mp4").write_bytes(whole[: len(whole) // 2])
    command = [Path(sys.executable).with_name("flimcart"), "beam", "a.mp4", "--csv", "a.csv"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert (
        result.stderr == "flimcart: a.mp4: not a video or picture that OpenCV can decode, or it is damaged\n"
    )
    assert not (tmp_path / "a.csv").exists()


def test_a_spot_on_an_instrument_is_marked(tmp_path, capsys):
    on_steel = cavity()
    draw_reflection(on_steel, (700, 420), lit=True)
    beam(write_video(tmp_path / "a.mp4", [lit((300, 200)), on_steel]), tmp_path / "a.csv")
    assert [row["on_instrument"] for row in rows(tmp_path / "a.csv")] == ["false", "true"]
    assert "In 1 of those it lies on an instrument" in capsys.readouterr().err
