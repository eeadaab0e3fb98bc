import shutil
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from flimcart_kernel import InputError

_CHANNELS = 3
_BYTES_PER_POINT = 19_400
_BYTES_PER_RESULT = 100


def cohort(
    out: Annotated[Path, Option(help="A new or empty folder.")],
    patients: Annotated[int, Option(min=1, max=500)] = 22,
    with_cancer: Annotated[int, Option(min=0, help="How many of them have residual cancer.")] = 3,
    points: Annotated[
        int,
        Option(min=50, max=110_000, help="For each patient, at 19 kB a point. The paper has 7,864."),
    ] = 1000,
    seed: Annotated[int, Option(min=0)] = 0,
    detectors: Annotated[
        list[Path] | None, Option(metavar="A B C", help="Detector files (.mat), in place of simulated ones.")
    ] = None,
    scenario: Annotated[
        Path | None, Option(help="A scenario file, for the population's cautery, fat, blood and cancer.")
    ] = None,
    archive: Annotated[
        bool, Option("--archive", help="Write a run list with results and masks, and no waveforms.")
    ] = False,
) -> None:
    """Simulate a cohort like the paper's, as lab files, for train and evaluate."""
    from flimcart_tools.bench.emulator.operation.scenario import load_scenario
    from flimcart_tools.files.lab.detector import read_calibration
    from flimcart_tools.files.output import progress
    from flimcart_tools.simulation.cohorts.archive import simulate_archive
    from flimcart_tools.simulation.cohorts.lab_files import ideal_auc, simulate_cohort
    from flimcart_tools.simulation.detectors import parametric_calibration

    if with_cancer > patients:
        raise InputError(f"--with-cancer {with_cancer} is more than the {patients} patients")
    if detectors and len(detectors) != _CHANNELS:
        raise InputError(
            f"simulated tissue has {_CHANNELS} channels, but {len(detectors)} detector files were given"
        )
    if detectors and archive:
        raise InputError("an archive has no waveforms, and so no use for --detectors")
    calibration = read_calibration(detectors) if detectors else parametric_calibration()
    population = load_scenario(scenario).population()
    out.mkdir(parents=True, exist_ok=True)
    if any(out.iterdir()):
        raise InputError(f"{out}: it is not empty; give a new folder")
    needed = patients * points * (_BYTES_PER_RESULT if archive else _BYTES_PER_POINT)
    if needed > shutil.disk_usage(out).free:
        raise InputError(f"{out}: the cohort needs {needed / 1e9:.1f} GB, which is more than is free")
    with progress("Patients", patients) as advance:
        on_patient = partial(advance, 1)
        if archive:
            path = simulate_archive(out, patients, with_cancer, points, seed, population, on_patient)
        else:
            path = simulate_cohort(
                out, calibration, patients, with_cancer, points, seed, population, on_patient
            )
    noun = "patient" if patients == 1 else "patients"
    print(f"Wrote {path}: {patients} simulated {noun}, {with_cancer} with cancer")
    auc = ideal_auc(out)
    if auc is not None:
        print(
            f"With a perfect cart, distance from healthy lifetimes would tell cancer with an AUC of {auc:.3f}"
        )
