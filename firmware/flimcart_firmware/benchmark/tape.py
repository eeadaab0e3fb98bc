"""The benchmark's input. It is simulated when the bundle is built, since a box carries no simulator."""

from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import Sampling

TAPE_NAME = "benchmark.npz"
SHOT_RATE_HZ = 480.0
FRAME_RATE_HZ = 30.0


@dataclass(frozen=True)
class Tape:
    calibration: bytes
    model: bytes
    sampling: Sampling
    control_v: tuple[float, ...]
    air: NDArray[np.int16]  # [point, channel, shot, sample]
    tissue: NDArray[np.int16]
    dark_jpegs: tuple[bytes, ...]
    lit_jpegs: tuple[bytes, ...]  # with the aiming beam

    def save(self, path: Path) -> None:
        files = (self.calibration, self.model, *self.dark_jpegs, *self.lit_jpegs)
        np.savez(
            path,
            files=np.frombuffer(b"".join(files), np.uint8),
            file_ends=np.cumsum([len(each) for each in files]),
            dark_frames=len(self.dark_jpegs),
            sampling=astuple(self.sampling),
            control_v=self.control_v,
            air=self.air,
            tissue=self.tissue,
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            files = np.split(stored["files"], stored["file_ends"][:-1])
            calibration, model, *jpegs = (each.tobytes() for each in files)
            sample_ns, samples, volts_per_count, low, high = stored["sampling"].tolist()
            dark_frames = int(stored["dark_frames"])
            return cls(
                calibration=calibration,
                model=model,
                sampling=Sampling(sample_ns, int(samples), volts_per_count, int(low), int(high)),
                control_v=tuple(stored["control_v"].tolist()),
                air=stored["air"],
                tissue=stored["tissue"],
                dark_jpegs=tuple(jpegs[:dark_frames]),
                lit_jpegs=tuple(jpegs[dark_frames:]),
            )
