"""The box's one TOML file. deploy/flimcart.toml is an annotated example."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from importlib.metadata import entry_points
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, create_model, field_validator

from flimcart_firmware.configuration.toml_file import check_table, read_toml, salvage_toml
from flimcart_firmware.drivers import Driver, Now, Section
from flimcart_kernel import MAX_CHANNELS, InputError, Settings
from flimcart_protocol.service import UNKNOWN_SERIAL

# Each table that chooses a driver, and the entry-point group that it chooses from.
DRIVER_GROUPS = {
    "clock": "flimcart.clock",
    "digitizer": "flimcart.digitizer",
    "gain": "flimcart.gain",
    "gate": "flimcart.gate",
    "uv_laser": "flimcart.laser",
    "aiming_laser": "flimcart.laser",
    "camera": "flimcart.camera",
}
_OPTIONAL_DRIVERS = ("clock", "camera")
OPTICS = ("gate", "uv_laser", "aiming_laser", "gain")  # bench mode does without these
_OTHER_TABLES = (*DRIVER_GROUPS, "kernel")  # than those of BoxConfig
_TEST_USB = {"vendor_id": 0x1209, "product_id": 0x0001}  # hosts know a cart by its name, not by these


class UsbConfig(Section):
    vendor_id: int = Field(ge=1, le=0xFFFF)
    product_id: int = Field(ge=0, le=0xFFFF)
    manufacturer: str = Field(default="flimcart", min_length=1, max_length=100)
    controller: str | None = None


class LimitsConfig(Section):
    scan_s: float = Field(default=300.0, gt=0, le=7200)
    no_tissue_s: float = Field(default=10.0, gt=0, le=600)
    warm_up_s: float = Field(default=120.0, gt=0, le=600)
    idle_s: float = Field(default=60.0, gt=0, le=3600)
    background_h: float = Field(default=4.0, gt=0, le=24)
    max_control_v: float = Field(default=4.6, gt=0, le=10)
    pulse_energy_uj: float = Field(default=1.0, gt=0, le=100)
    spot_mm: float = Field(default=1.0, ge=0.1, le=10)
    dose_j_per_cm2: float = Field(default=1.0, gt=0, le=100)


class AcquisitionConfig(Section):
    target_peak_v: float = Field(default=0.85, ge=0.1, le=1.2)
    background_gain: float = Field(default=100.0, ge=1, le=1000)
    background_shots: int = Field(default=480, ge=32, le=1920)
    wavelengths_nm: list[Annotated[float, Field(ge=200, le=1100)]] = Field(
        default=[390.0, 470.0, 542.0, 629.0], min_length=1, max_length=MAX_CHANNELS
    )


class CheckConfig(Section):
    dye_ns: list[Annotated[float, Field(ge=0.5, le=15)]] = Field(default=[], max_length=MAX_CHANNELS)
    valid_h: float = Field(default=24.0, gt=0, le=24 * 31)
    max_error_ns: float = Field(default=0.1, gt=0, le=1)

    @field_validator("dye_ns", mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        return [value] if isinstance(value, int | float) else value


class BenchConfig(Section):
    control_v: list[Annotated[float, Field(ge=0, le=10)]] = Field(min_length=1, max_length=MAX_CHANNELS)

    @property
    def channel_count(self) -> int:
        return len(self.control_v)


class LinkConfig(Section):
    """What the box needs in order to be found by a host, and to tell it what is wrong with the rest."""

    serial: str = Field(pattern=r"^[A-Za-z0-9._-]{1,32}$")
    state_dir: str = "/var/lib/flimcart"
    serial_port: str | None = None
    usb: UsbConfig | None = None


class BoxConfig(LinkConfig):
    bench: BenchConfig | None = None
    limits: LimitsConfig = LimitsConfig()
    acquisition: AcquisitionConfig = AcquisitionConfig()
    check: CheckConfig = CheckConfig()


# The kernel's settings with their own names, types and defaults, checked as strictly as the rest.
_KERNEL_KEYS: dict[str, Any] = {each.name: (each.type, each.default) for each in fields(Settings)}
KernelConfig = create_model("KernelConfig", __base__=Section, **_KERNEL_KEYS)


@dataclass(frozen=True)
class DriverChoice:
    table: str
    kind: type[Driver]
    config: Section

    def open(self, now: Now) -> Any:
        """Make the driver. Raises InputError, which names its table, whatever goes wrong."""
        try:
            return self.kind(self.config, now)
        except (OSError, InputError) as error:
            raise InputError(f"[{self.table}] could not be opened: {error}") from error
        except Exception as error:  # an integrator's own code
            raise InputError(f"[{self.table}] crashed as it opened ({error!r})") from error


@dataclass(frozen=True)
class Config:
    box: BoxConfig
    kernel: Settings
    drivers: dict[str, DriverChoice]


def load_config(path: Path) -> Config:
    """Checks every key, the drivers' too, before any hardware is touched, and names every mistake."""
    tables = read_toml(path)
    problems: list[str] = []
    drivers: dict[str, DriverChoice] = {}

    @contextmanager
    def noting() -> Iterator[None]:
        try:
            yield
        except InputError as error:
            problems.append(str(error))

    with noting():
        own = {key: tables[key] for key in tables if key not in _OTHER_TABLES}
        box = check_table(BoxConfig, own, other_keys=_OTHER_TABLES)
        if box.usb is None and box.serial_port is None:
            raise InputError("no way to reach a host: add a [usb] table or a serial_port")
    with noting():
        kernel = Settings(**check_table(KernelConfig, tables.get("kernel", {}), "kernel.").model_dump())
    optional = _OPTIONAL_DRIVERS + OPTICS if "bench" in tables else _OPTIONAL_DRIVERS
    for name in DRIVER_GROUPS:
        with noting():
            if name in tables:
                drivers[name] = choose_driver(name, tables[name])
            elif name not in optional:
                raise InputError(f"the table [{name}] is missing")
    if not problems:
        problems = [*_channel_conflicts(box, drivers), *_port_conflicts(box, drivers)]
    if problems:
        raise InputError(f"{path}: {'; '.join(problems)}")
    return Config(box, kernel, drivers)


def _channel_conflicts(box: BoxConfig, drivers: dict[str, DriverChoice]) -> Iterator[str]:
    """Where tables that are each valid alone disagree on the number of channels."""
    channels = drivers["digitizer"].config.channel_count
    if not channels:
        return
    gain_table = "bench" if box.bench else "gain"
    gain = box.bench or drivers["gain"].config
    if gain.channel_count not in (None, channels):
        yield f"[{gain_table}] has {gain.channel_count} channels and [digitizer] has {channels}"
    if len(box.acquisition.wavelengths_nm) < channels:
        yield f"acquisition.wavelengths_nm needs a value for each of the {channels} channels"
    if len(box.check.dye_ns) not in (0, 1, channels):
        yield f"check.dye_ns needs one lifetime, or one for each of the {channels} channels"


def _port_conflicts(box: BoxConfig, drivers: dict[str, DriverChoice]) -> Iterator[str]:
    if box.bench:  # it opens no laser's port
        return
    ports = {"serial_port": box.serial_port}
    for table, choice in drivers.items():
        ports[f"{table}.port"] = getattr(choice.config, "port", None)
    paths = {key: Path(port).resolve() for key, port in ports.items() if isinstance(port, str)}
    for one, other in combinations(paths, 2):
        if paths[one] == paths[other]:
            yield f"{one} and {other} are the same port"


def salvage_link(path: Path) -> LinkConfig:
    """The link's settings, from a config in any state, or none. A wrong key gives way to one that works."""
    tables = salvage_toml(path)
    keys: dict[str, Any] = {"serial": UNKNOWN_SERIAL}
    for key in LinkConfig.model_fields.keys() & tables.keys():
        with suppress(InputError):
            check_table(LinkConfig, keys | {key: tables[key]})
            keys[key] = tables[key]
    if "usb" not in keys and ("usb" in tables or "serial_port" not in keys):
        keys["usb"] = _TEST_USB
    return check_table(LinkConfig, keys)


def choose_driver(name: str, table: object) -> DriverChoice:
    """Load the driver that the table `name` asks for, and check its keys. Raises InputError."""
    installed = entry_points(group=DRIVER_GROUPS[name])
    options = dict(table) if isinstance(table, dict) else {}
    driver = options.pop("driver", None)
    names = {each.casefold(): each for each in installed.names}
    if not isinstance(driver, str) or driver.casefold() not in names:
        found = "is missing" if driver is None else f"= {driver!r} is not installed"
        raise InputError(f"{name}.driver {found}: choose from {', '.join(sorted(installed.names))}")
    try:
        kind: type[Driver] = installed[names[driver.casefold()]].load()
    except ModuleNotFoundError as error:
        raise InputError(f"{name}.driver = {driver!r} needs the package {error.name}: install it") from error
    except Exception as error:  # an integrator's own code
        raise InputError(f"{name}.driver = {driver!r} does not load ({error!r})") from error
    return DriverChoice(name, kind, check_table(kind.Config, options, f"{name}."))
