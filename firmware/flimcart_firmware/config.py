"""The box's one TOML file. deploy/flimcart.toml is an annotated example."""

import difflib
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field, ValidationError, create_model

from flimcart_firmware.drivers import Driver, Now, Section
from flimcart_kernel import InputError, Settings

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
_OTHER_TABLES = (*DRIVER_GROUPS, "kernel")  # than those of BoxConfig

S = TypeVar("S", bound=Section)


class UsbConfig(Section):
    vendor_id: int = Field(ge=1, le=0xFFFF)
    product_id: int = Field(ge=0, le=0xFFFF)
    manufacturer: str = Field(default="flimcart", min_length=1, max_length=100)
    controller: str | None = None


class LimitsConfig(Section):
    scan_s: float = Field(default=300.0, gt=0, le=7200)
    no_tissue_s: float = Field(default=10.0, gt=0, le=600)
    warm_up_s: float = Field(default=120.0, gt=0, le=600)


class AcquisitionConfig(Section):
    target_peak_v: float = Field(default=0.85, ge=0.1, le=1.2)
    background_gain: float = Field(default=100.0, ge=1, le=1000)
    background_shots: int = Field(default=480, ge=32, le=1920)


class BoxConfig(Section):
    serial: str = Field(pattern=r"^[A-Za-z0-9._-]{1,32}$")
    state_dir: str = "/var/lib/flimcart"
    serial_port: str | None = None
    usb: UsbConfig | None = None
    limits: LimitsConfig = LimitsConfig()
    acquisition: AcquisitionConfig = AcquisitionConfig()


# The kernel's settings with their own names, types and defaults, checked as strictly as the rest.
_KERNEL_KEYS: dict[str, Any] = {each.name: (each.type, each.default) for each in fields(Settings)}
KernelConfig = create_model("KernelConfig", __base__=Section, **_KERNEL_KEYS)


@dataclass(frozen=True)
class DriverChoice:
    table: str
    kind: type[Driver]
    config: Section

    def open(self, now: Now) -> Any:
        try:
            return self.kind(self.config, now)
        except (OSError, InputError) as error:
            raise InputError(f"[{self.table}] could not be opened: {error}") from error


@dataclass(frozen=True)
class Config:
    box: BoxConfig
    kernel: Settings
    drivers: dict[str, DriverChoice]


def load_config(path: Path) -> Config:
    """Checks every key, the drivers' too, before any hardware is touched, and names every mistake."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text: save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from error
    problems, drivers = [], {}

    @contextmanager
    def noting() -> Iterator[None]:
        try:
            yield
        except InputError as error:
            problems.append(str(error))

    with noting():
        box = _check(BoxConfig, {key: tables[key] for key in tables if key not in _OTHER_TABLES}, "")
        if box.usb is None and box.serial_port is None:
            raise InputError("no way to reach a host: add a [usb] table or a serial_port")
    with noting():
        kernel = Settings(**_check(KernelConfig, tables.get("kernel", {}), "kernel.").model_dump())
    for name in DRIVER_GROUPS:
        with noting():
            if name in tables:
                drivers[name] = _choose(name, tables[name])
            elif name not in _OPTIONAL_DRIVERS:
                raise InputError(f"the table [{name}] is missing")
    if problems:
        raise InputError(f"{path}: {'; '.join(problems)}")
    return Config(box, kernel, drivers)


def _choose(name: str, table: object) -> DriverChoice:
    installed = entry_points(group=DRIVER_GROUPS[name])
    options = dict(table) if isinstance(table, dict) else {}
    driver = options.pop("driver", None)
    if not isinstance(driver, str) or driver not in installed.names:
        found = "is missing" if driver is None else f"= {driver!r} is not installed"
        raise InputError(f"{name}.driver {found}: choose from {', '.join(sorted(installed.names))}")
    try:
        kind: type[Driver] = installed[driver].load()
    except ImportError as error:
        raise InputError(f"{name}.driver = {driver!r} needs the package {error.name}: install it") from error
    return DriverChoice(name, kind, _check(kind.Config, options, f"{name}."))


def _check(section: type[S], table: dict[str, Any], prefix: str) -> S:
    try:
        return section.model_validate(table)
    except ValidationError as error:
        problems: dict[str, str] = {}
        # A misspelt key also shows as a missing one, and the misspelling is the cause.
        for problem in sorted(error.errors(), key=lambda each: each["type"] != "extra_forbidden"):
            # For a key that takes two types, the location ends with the type that was tried.
            key = (
                prefix + ".".join(str(part) for part in problem["loc"] if part not in ("int", "str"))
            ).strip(".")
            if problem["type"] == "missing":
                problems[key] = "is missing"
            elif problem["type"] == "extra_forbidden":
                problems[key] = "is not a setting here" + _hint(section, key)
            else:
                problems.setdefault(key, f"= {problem['input']!r}: {problem['msg']}")
        raise InputError("; ".join(f"{key} {problem}" for key, problem in problems.items())) from None


def _hint(section: type[Section], key: str) -> str:
    schema, name = section.model_json_schema(), key.rpartition(".")[2]
    known = [each for part in (schema, *schema.get("$defs", {}).values()) for each in part["properties"]]
    close = difflib.get_close_matches(name.lower(), [*known, *_OTHER_TABLES], n=1)
    if close == [name]:
        return ": it belongs in another table"
    return f": did you mean {close[0]}?" if close else ""
