import numpy as np
import pytest

from flimcart_kernel import InputError
from flimcart_tools.commands.lab.analyze import analyze
from flimcart_tools.files.lab.positions import read_positions
from flimcart_tools.files.scan_kinds import is_points_table
from flimcart_tools.files.tables import cells
from flimcart_tools.files.tables.points_table import read_points_table, refuse_own_calls
from flimcart_tools.files.tables.spreadsheet import read_sheet
from flimcart_tools.files.text import read_text

TABLE = """point,status,lifetime1_ns,lifetime2_ns,x_px,y_px
7,OK,4.25,3.5,100.5,200
3,,4.5,NA,,
9,weak,0,3.25,110,210
"""


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table").write_text(text)
        return tmp_path / "table"

    return save


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace("4.25", "４．２５").replace("OK", "ＯＫ"),
        TABLE.replace("y_px\n", "y_px\n-,,ns,ns,px,px\n").replace("NA", "Inf"),
        "Run 3\n\n" + TABLE.upper().replace(",", ";").replace(".", ","),
    ],
)
def test_a_table_keeps_its_order_and_its_numbers(saved, text):
    assert is_points_table(saved(text))
    table = read_points_table(saved(text))
    assert (table.numbers.tolist(), table.status.tolist()) == ([7, 3, 9], ["ok", "no_lifetime", "weak"])
    np.testing.assert_equal(table.lifetimes_ns, [[4.25, 3.5], [4.5, np.nan], [np.nan, 3.25]])
    np.testing.assert_equal(table.places_px, [[100.5, 200], [np.nan, np.nan], [110, 210]])
    assert table.intensities is None and not table.simulated


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("lifetime2", "lifetime3"), "lifetime3_ns, but not every one before"),
        (TABLE.replace("\n3,", "\n7,"), "row 3: point 7 is in row 2 too"),
        (TABLE.replace("4.25", "4250").replace("4.5", "4500"), "give lifetimes in ns"),
        (TABLE.replace("y_px", "z"), "both x_px and y_px"),
        (TABLE.replace("3.25", "long"), "row 4: its lifetime2_ns is 'long'"),
        ("point,lifetime1_ns,simulated\n0,4,true\n1,4,false\n", "mixes simulated"),
        ("point,lifetime1_ns\n", "no points"),
        ("lifetime1_ns,x_mm\n4,1\n", "both x_mm and y_mm"),
        pytest.param("lifetime1_ns" + "," * 40_000, "limit of 32768 characters", id="long"),
        pytest.param("lifetime1_ns,a\n4,\n4," + "a" * 33_000 + "\n4,\n", "limit of 32768", id="long row"),
        pytest.param("lifetime1_ns" + ",a" * 2000, "limit of 1024 columns", id="wide"),
    ],
)
def test_a_bad_table_names_its_cause(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_points_table(saved(text))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("quote", ["", '"'])
def test_rows_read_the_same_with_or_without_quotes_and_across_pieces(tmp_path, monkeypatch, line_end, quote):
    monkeypatch.setattr(cells, "_PIECE_CHARACTERS", 7)
    lines = [
        "Title",
        "a,b,c",
        f"1, {quote}x y{quote} ,3",
        "",
        ",,",
        " , ",
        "4",
        "\ufeffA,B,C",
        "'=5,6,7,, ",
        "8,9,0",
    ]
    (tmp_path / "a.csv").write_text(line_end.join(lines), "utf-8", newline="")
    rows = read_sheet(tmp_path / "a.csv", ["a"]).rows
    assert [(row.line, *row.cells) for row in rows] == [
        (3, "1", "x y", "3"),
        (7, "4", "", ""),
        (9, "=5", "6", "7"),
        (10, "8", "9", "0"),
    ]
    (tmp_path / "a.csv").write_text(line_end.join([*lines, "1,2,3,4"]), "utf-8", newline="")
    with pytest.raises(InputError, match="row 11: it has more cells than the header"):
        read_sheet(tmp_path / "a.csv", ["a"])


def test_only_rows_that_hold_something_count_towards_the_limit_on_cells(saved, monkeypatch):
    monkeypatch.setattr(cells, "MAX_CELLS", 6)
    assert len(read_sheet(saved("a,b\n" + "1,2\n,\n" * 3), ["a"])) == 3
    with pytest.raises(InputError, match="limit of 6 cells"):
        read_sheet(saved("a,b\n" + "1,2\n" * 4), ["a"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("note", ["37 °C", "ÅÄÖ", "5 € “net”", "Zoë – µm"])
def test_text_keeps_its_letters(tmp_path, encoding, note):
    (tmp_path / "a.csv").write_text(f"lifetime1_ns;note\n4,25;{note}\n", encoding)
    table = read_points_table(tmp_path / "a.csv")
    assert (table.lifetimes_ns.item(), table.own_columns[0].cells.item()) == (4.25, note)


@pytest.mark.parametrize("note", ["−3.25", "±2", "舌根"])
def test_utf_8_is_never_taken_for_a_code_page(tmp_path, note):
    text = f"point,lifetime1_ns,note\n0,4.25,{note}\n" + "1,4.5,tonsil\n" * 3
    (tmp_path / "a.csv").write_text(text, "utf-8")
    assert read_text(tmp_path / "a.csv") == text


def test_places_in_mm_give_each_scan_its_scale(saved):
    table = read_points_table(saved("lifetime1_ns,x_mm,y_mm\n4,1,2\n4,-3,2\n"))
    np.testing.assert_allclose(table.places_px * table.mm_per_px[1], [[1, 2], [-3, 2]])
    rows = ["1,4,0,0,9,9", "1,4,3,4,39,49", "2,4,0,0,9,9", "2,4,0,1,9,59"]
    table = read_points_table(saved("\n".join(["scan,lifetime1_ns,x_mm,y_mm,x_px,y_px", *rows])))
    assert table.mm_per_px == pytest.approx({1: 0.1, 2: 0.02})


def test_places_in_mm_with_decimal_commas_keep_their_scale_through_analyze(saved, tmp_path):
    analyze(
        saved("lifetime1_ns;X mm;y_mm;x_px;y_px\n4,5;1,250;2;25;40\n4,5;2,500;2;50;40\n4,5;;;;\n"),
        tmp_path / "b.csv",
    )
    assert read_points_table(tmp_path / "b.csv").mm_per_px == pytest.approx({1: 0.05})


def test_scans_keep_their_numbers_though_pandas_adds_a_point(saved):
    assert read_points_table(saved("lifetime1_ns,scan\n4,3.0\n4,7.0\n4,3\n")).scans.tolist() == [3, 7, 3]


def test_a_faint_point_is_weak_and_an_unknown_ratio_is_not(saved):
    path = saved("lifetime1_ns,snr1_db\n4,35\n4,25\n4,0\n4,\n0,0\n")
    assert read_points_table(path).status.tolist() == ["ok", "weak", "ok", "ok", "no_lifetime"]
    assert read_points_table(path, 40).status[0] == "weak"


def test_the_specimens_false_places_are_set_aside_and_no_others(shared_data):
    table = read_points_table(shared_data / "specimen/run1.csv")
    assert np.nanmin(table.places_px[:, 0]) > 300
    assert 501 <= np.isnan(table.places_px[:, 0]).sum() <= 510
    assert np.isfinite(table.places_px[np.isfinite(table.lifetimes_ns[:, 0])]).all()


def test_calls_are_not_labels_but_a_table_that_was_labelled_is(saved):
    def check(*rows):
        refuse_own_calls(read_sheet(saved("\n".join(["point,score,label", *rows])), ["label"]))

    with pytest.raises(InputError, match="own calls"):
        check("0,0.5,cancer", "1,-0.5,healthy", "2,,")
    check("0,,cancer", "1,,healthy")
    check("0,0.5,healthy", "1,-0.5,healthy")


@pytest.mark.parametrize("separator", ["\t", ",", " "])
def test_places_come_from_the_frames_around_a_point(saved, separator):
    frames = [(100, 50, 0), (110, 60, 40), (0, 0, 80), (130, 80, 120), (500, 80, 2000)]
    rows = [separator.join(map(str, [0, 0, 0, 0, 0, x, y, 9, ms])) for x, y, ms in frames]
    places = read_positions(saved("\n".join([*rows, "0"]))).at(np.array([0.01, 0.05, 0.08, 0.13, 1, 3]))
    np.testing.assert_allclose(places[:, 0], [102.5, 110, np.nan, 130, np.nan, np.nan])
    with pytest.raises(InputError, match="row 2: its time"):
        read_positions(saved("\n".join(rows[::-1])))


def test_positions_in_a_taller_video_are_refused_but_a_stray_one_is_not(saved):
    def file(heights_px):
        return saved("\n".join(f"0\t0\t0\t0\t0\t900\t{y}\t0\t{33 * n}" for n, y in enumerate(heights_px)))

    assert read_positions(file([*range(300, 400), 725])).places_px[0].tolist() == [900, 300]
    with pytest.raises(InputError, match="its y reaches 799, so its video is over 720 px high"):
        read_positions(file(range(500, 800)))
