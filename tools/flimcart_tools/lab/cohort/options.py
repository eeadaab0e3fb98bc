"""What `flimcart train` and `flimcart evaluate` share on the command line."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from flimcart_kernel import Settings

if TYPE_CHECKING:
    from flimcart_models.training.thresholds import Recipe


class Cdt(StrEnum):
    PER_CHANNEL = "per_channel"
    CONCATENATED = "concatenated"


class Context(StrEnum):
    CAVITY = "cavity"
    SURFACE = "surface"
    SPECIMEN = "specimen"


def _share(value: float) -> float:
    if not 0 < value < 1:
        raise BadParameter("give a share between 0 and 1, such as 0.8")
    return value


def _margin(value: float) -> float:
    if not 0 < value <= 10:
        raise BadParameter("give a margin above 0, and at most 10")
    return value


CohortFile = Annotated[
    Path,
    Argument(metavar="COHORT.csv", help="A row for each scan, or the lab's run list; see docs/cohorts.md."),
]
Specificity = Annotated[
    float, Option(callback=_share, help="The share of a new patient's healthy points to call healthy.")
]
PatientSpecificity = Annotated[
    float, Option(callback=_share, help="The share of new clear cavities that are to show no region.")
]
CdtChoice = Annotated[Cdt, Option(help="The features: a CDT for each channel, or the paper's single one.")]
Eta = Annotated[float, Option(callback=_margin, help="GODS's margin η.")]
LabSettings = Annotated[bool, Option("--lab-settings", help="Deconvolve as the lab's MATLAB tool does.")]
Contexts = Annotated[
    list[Context] | None,
    Option(help="Which scans to train for; the model calls no others. By default, the cavity's."),
]
ClassesFile = Annotated[
    Path | None, Option(help="A table of histology classes: what each counts as, and its colour in a mask.")
]
Roots = Annotated[
    list[Path] | None, Option("--root", help="Folders that the list's paths start from, besides its own.")
]
Detectors = Annotated[
    list[Path] | None,
    Option(metavar="A B C [D]", help="For lab scans that name none. A run list then gives its raw scans."),
]
Track = Annotated[bool, Option(help="Place a lab scan's points by tracking its video, where one is listed.")]
Channels = Annotated[list[int] | None, Option(min=1, max=4, help="Read only these channels, from 1.")]
Jobs = Annotated[int | None, Option(min=1, max=256, help="Worker processes. By default, one for each core.")]


def chosen(contexts: list[Context] | None) -> list[str]:
    """The names of the contexts that were given, or else the cavity's."""
    return [context.value for context in contexts or [Context.CAVITY]]


def recipe(
    cdt: Cdt,
    lab_settings: bool,
    specificity: float,
    patient_specificity: float,
    eta: float,
    channels: list[int] | None = None,
) -> "Recipe":
    """The training options as one value. `channels` count from 1 here, and from 0 in it."""
    from flimcart_models.training.thresholds import Recipe

    settings = Settings.lab() if lab_settings else Settings()
    return Recipe(
        replace(settings, cdt=cdt.value),
        specificity,
        patient_specificity,
        eta,
        tuple(number - 1 for number in sorted(set(channels))) if channels else None,
    )
