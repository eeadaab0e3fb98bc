"""What the emulator is asked to be."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from flimcart_firmware.config import AcquisitionConfig, LimitsConfig, UsbConfig


class Scenario(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    seed: int = 0
    video: Path | None = None
    detectors: tuple[Path, ...] = ()
    model: Path | None = None  # the demo's model if None
    patch_shorter_ns: tuple[float, ...] | None = None  # the assumed cancer values if None
    cautery_fraction: float = Field(default=0.1, ge=0, le=0.9)
    sweep_s: float = Field(default=30.0, gt=0)  # for the probe to cover the cavity once
    shot_rate_hz: float = Field(default=480.0, gt=0, le=2000)
    camera: bool = True
    box_video_delay_s: float = Field(default=0.1, ge=0, le=0.5)
    motion: float = Field(default=1.0, ge=0, le=3)  # of the generated cavity; 0 holds it still
    host_video_delay_s: float = Field(default=0.06, ge=0, le=0.5)
    clock_drift_ppm: float = 0.0
    controller_speed: float = Field(default=1.0, ge=1)  # 1 is as slow as the real laser controllers
    limits: LimitsConfig = LimitsConfig()
    acquisition: AcquisitionConfig = AcquisitionConfig()
    firmware: tuple[str, ...] = ()  # a command to run in place of this installation's flimcartd
    usb: UsbConfig | None = None  # also be a real USB gadget, where the machine can
