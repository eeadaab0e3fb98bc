"""The benchmark's inputs: the user's own, or else simulated ones.

Libraries are imported where they are used, to keep the benchmark's parent process small.
"""

from dataclasses import dataclass
from pathlib import Path

from flimcart_tools.bench.speed.processes import run_flimcart

TABLE_ROWS = 500_000
SCAN_POINTS = 7_864  # the mean of the paper's scans
SMALL_COHORT = 15
LARGE_COHORT = 60
RECORDING_S = 30.0

_PATIENTS_FOR_EACH_CANCER = 5
_PATCH_PX = 90
_STRIPES = 12
_SEED = 70_000  # no constant of the product was chosen on it


@dataclass(frozen=True)
class LabScan:
    """The files that `analyze` takes for one scan of the lab's."""

    scan: Path
    detectors: tuple[Path, ...]
    background: Path | None = None
    positions: Path | None = None


@dataclass(frozen=True)
class Cohort:
    """The files that `train` takes."""

    listing: Path
    classes: Path | None = None


@dataclass(frozen=True)
class Given:
    """What the user supplied. Whatever is None is simulated, but for `clone`."""

    clip: Path | None = None
    table: Path | None = None
    lab_scan: LabScan | None = None
    model: Path | None = None  # for the user's table and lab scan
    cohorts: tuple[Cohort, Cohort] | None = None  # the small one first
    recording: Path | None = None
    clone: Path | None = None


def simulate_table(path: Path, rows: int = TABLE_ROWS) -> None:
    """Writes a points table of whole scans, each of another patient. Every fifth has cancer."""
    import polars

    from flimcart_tools.simulation.cohorts.cavity_scans import simulate_scan

    scans: list[polars.DataFrame] = []
    while sum(map(len, scans)) < rows:
        number = len(scans) + 1
        has_cancer = number % _PATIENTS_FOR_EACH_CANCER == 1
        scan = simulate_scan(_SEED + number, _PATCH_PX if has_cancer else 0)
        columns = {"x_px": scan.places_px[:, 0], "y_px": scan.places_px[:, 1]}
        for channel in range(scan.light.shape[1]):
            columns[f"lifetime{channel + 1}_ns"] = scan.lifetimes_ns[:, channel]
            columns[f"intensity{channel + 1}"] = scan.light[:, channel]
        scans.append(polars.DataFrame(columns).with_columns(scan=number, simulated=True))
    table = polars.concat(scans).head(rows).with_row_index("point")
    table.write_csv(path, float_precision=4)


def simulate_lab_scan(folder: Path, points: int = SCAN_POINTS) -> LabScan:
    """Writes one patient with cancer into a new folder."""
    _write_cohort(folder, patients=1, points=points)
    return LabScan(
        scan=folder / "SIM01_scan.tdms",
        detectors=tuple(sorted(folder.glob("detector*.mat"))),
        background=folder / "SIM01_background.tdms",
        positions=folder / "SIM01_positions.txt",
    )


def simulate_cohort(folder: Path, patients: int) -> Cohort:
    """Writes an archive of the lab's results into a new folder. Raw scans would take 150 MB a patient."""
    _write_cohort(folder, "--archive", patients=patients, points=SCAN_POINTS)
    return Cohort(folder / "runs.csv", folder / "classes.csv")


def _write_cohort(folder: Path, *options: str, patients: int, points: int) -> None:
    with_cancer = max(1, patients // _PATIENTS_FOR_EACH_CANCER)
    run_flimcart(
        "cohort",
        f"--out={folder}",
        f"--patients={patients}",
        f"--with-cancer={with_cancer}",
        f"--points={points}",
        f"--seed={_SEED}",
        *options,
    )


def simulate_recording(path: Path, seconds: float = RECORDING_S) -> None:
    """Scans the emulator in real time, with a host that records its video and its map."""
    import cv2

    import flimcart
    from flimcart_firmware.configuration.config import LimitsConfig
    from flimcart_tools.bench.emulator import wiring
    from flimcart_tools.bench.emulator.launcher import Emulator
    from flimcart_tools.bench.emulator.operation.scenario import Scenario

    cv2.setNumThreads(1)
    scenario = Scenario(seed=_SEED, sweep_s=seconds, limits=LimitsConfig(scan_s=seconds))
    with Emulator(scenario) as emulator, flimcart.connect(emulator.url) as cart:
        live = flimcart.LiveCase(cart)
        with cart.record(path) as recorder:
            cart.capture_background()
            with emulator.open_video() as video:
                cart.start_scan()
                while not live.finished:
                    host_ns, frame, _ = wiring.receive_frame(video)
                    live.update(frame, host_ns)
                    recorder.add_frame(frame, host_ns)


def paint_healthy(frame: Path) -> None:
    """Paints green stripes across an exported reference frame, so that some lie on a scan anywhere in it."""
    from PIL import Image, ImageDraw

    with Image.open(frame) as picture:
        width, height = picture.size
        step = width // _STRIPES
        for left in range(0, width, step):
            ImageDraw.Draw(picture).rectangle((left, 0, left + step // 3, height), fill="lime")
        picture.save(frame)
