import re
from pathlib import Path

import pytest

from flimcart_firmware.configuration.config import load_config, salvage_link
from flimcart_kernel import InputError

EXAMPLE = (Path(__file__).parents[3] / "firmware/deploy/flimcart.toml").read_text()


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "box.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "box.toml")

    return load


def test_the_example_shows_every_key_with_its_true_default(load):
    shown = re.sub(r"(?m)^# (\w+ = (?!.*no default).*)", r"\1", EXAMPLE)
    assert shown != EXAMPLE
    assert load(shown) == load(EXAMPLE)
    config = load(re.sub(r"(?m)^# (\w+ = |\[bench)", r"\1", EXAMPLE))
    box = config.box
    for section in (
        box,
        box.usb,
        box.bench,
        box.limits,
        box.acquisition,
        box.check,
        *(each.config for each in config.drivers.values()),
    ):
        assert section.model_fields_set == set(type(section).model_fields)


def test_one_dye_lifetime_needs_no_brackets(load):
    assert load(EXAMPLE.replace("# dye_ns = []", "dye_ns = 4.56")).box.check.dye_ns == [4.56]


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load(EXAMPLE.replace("\n", "\r\n"), "utf-8-sig") == load(EXAMPLE)
    assert load(EXAMPLE.replace('"iio"', '"IIO"')) == load(EXAMPLE)
    with pytest.raises(InputError, match="save it as UTF-8"):
        load(EXAMPLE, "utf-16")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "# scan_s = 300.0",
            "scan_sec = 30",
            r"limits\.scan_sec is not a setting here: did you mean scan_s\?",
        ),
        ("# scan_s = 300.0", "scan_s = -1", r"limits\.scan_s = -1: .*greater than 0"),
        ("# scan_s = 300.0", "scan_s = inf", r"limits\.scan_s = inf"),
        ("# scan_s = 300.0", 'scan_s = "300"', r"limits\.scan_s = '300': .*valid number"),
        ("# power_mw = 1.0", "power_mw = 80", r"aiming_laser\.power_mw = 80"),
        (
            "keep_alive = 17",
            "keepalive = 17",
            r"gate\.keepalive is not a setting here: did you mean keep_alive",
        ),
        ("keep_alive = 17", "keep_alive = true", r"gate\.keep_alive = True"),
        ("interlock = 23", "", r"gate\.interlock is missing"),
        ("[gate]", "[Gate]", "Gate is not a setting here: did you mean gate"),
        (
            '"teem-mlc"',
            '"teem"',
            r"uv_laser\.driver = 'teem' is not installed: choose from cobolt-06-mld, .*teem-mlc",
        ),
        ("# min_snr_db = 50.0", "min_snr = 40", r"kernel\.min_snr is not a setting .* min_snr_db"),
        ("# min_snr_db = 50.0", "min_snr_db = 400", r"min_snr_db is 400"),
        ("0x1209", "0x12090", r"usb\.vendor_id"),
        ("outputs = [0, 1, 2]", "outputs = 0, 1", r"line \d+"),
        ("outputs = [0, 1, 2]", "outputs = [0, 1]", r"\[gain\] has 2 channels and \[digitizer\] has 3"),
        ("outputs = [0, 1, 2]", "outputs = [0, 1, 1]", r"gain\.outputs names one output twice"),
        ("uv_enable = 27", "uv_enable = 17", "gate gives line 17 two jobs, keep_alive and uv_enable"),
        ("interlock = 23", 'interlock = "22"', "line 22 two jobs"),
        (
            "YOUR_COBOLT-if00",
            "YOUR_RS232_ADAPTER-if00-port0",
            "uv_laser.port and aiming_laser.port are the same",
        ),
        ('"PXI1Slot3/0"]', '"PXI1Slot4/0"]', "digitizer has the channel 'PXI1Slot4/0'"),
        ('"PXI1Slot3/0"]', '"1"]', "digitizer has the channel '1'"),
        ('"PXI1Slot3/0"]', '"pxi1slot2/2"]', "digitizer names one card or channel twice"),
        ("# dye_ns = []", "dye_ns = [4.5, 4.6]", "check.dye_ns needs one lifetime, or one for each"),
        ("Slot2/VAL_PFI_0", "Slot9/VAL_PFI_0", "digitizer has the trigger_source"),
    ],
)
def test_a_mistake_is_refused_by_name(load, old, new, message):
    with pytest.raises(InputError, match=rf"box\.toml: .*{message}"):
        load(EXAMPLE.replace(old, new))


def test_several_mistakes_are_all_named(load):
    with pytest.raises(InputError, match=r"scan_s is not .* another table; .*gain\.colour .*; camera\.zoom "):
        load("scan_s = 1\n" + EXAMPLE.replace("[gain]", "[gain]\ncolour = 1") + "zoom = 2\n")


def test_a_missing_part_is_named(load):
    with pytest.raises(InputError, match=r"\[gate\] is missing"):
        load(re.sub(r"(?s)\[gate\].*?\n\n", "", EXAMPLE))
    with pytest.raises(InputError, match="no way to reach a host"):
        load(re.sub(r"(?s)\[usb\].*?\n\n", "", EXAMPLE))


@pytest.mark.parametrize(
    ("old", "new", "serial", "vendor_id"),
    [
        ("[limits]", "[limits", "CART-0001", 0x1234),
        ("outputs = [0, 1, 2]", "outputs = [0,", "CART-0001", 0x1234),
        ("[usb]", "[usb", "CART-0001", 0x1209),
        ("0x1234", "0x12345", "CART-0001", 0x1209),
        ('"CART-0001"', "CART-0001", "UNCONFIGURED", 0x1234),
        ('"CART-0001"', '"CART 1"', "UNCONFIGURED", 0x1234),
    ],
)
def test_a_broken_config_still_gives_a_way_onto_usb(tmp_path, old, new, serial, vendor_id):
    path = tmp_path / "box.toml"
    path.write_text(EXAMPLE.replace("0x1209", "0x1234").replace(old, new))
    link = salvage_link(path)
    assert (link.serial, link.usb.vendor_id) == (serial, vendor_id)


def test_so_does_none_at_all(tmp_path):
    assert salvage_link(tmp_path / "absent.toml").usb is not None


def test_an_integrators_driver_plugs_in_by_entry_point(load, tmp_path, monkeypatch):
    (tmp_path / "my_laser.py").write_text(
        "from flimcart_firmware.drivers import Driver, Section\n"
        "class MyConfig(Section):\n    port: str\n"
        "class MyLaser(Driver):\n    Config = MyConfig\n"
    )
    metadata = tmp_path / "my_laser-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: my-laser\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[flimcart.laser]\nmine = my_laser:MyLaser\nbroken = absent_package:X\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert type(load(EXAMPLE.replace("teem-mlc", "mine")).drivers["uv_laser"].open(int)).__name__ == "MyLaser"
    with pytest.raises(InputError, match="needs the package absent_package"):
        load(EXAMPLE.replace("teem-mlc", "broken"))


def test_the_first_releases_config_still_opens_and_keeps_its_trigger():
    digitizer = load_config(Path(__file__).with_name("v1.config.toml")).drivers["digitizer"].config
    assert (digitizer.trigger, digitizer.trigger_is_digital) == ("/PXI1Slot2/VAL_EXTERNAL", False)
