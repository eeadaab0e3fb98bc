from pathlib import Path
from typing import Annotated

from typer import Option

from flimcart_tools.files.writing.outputs import Outputs, Overwrite
from flimcart_tools.lab.cohort import options


def train(
    cohort: options.CohortFile,
    out: Annotated[Path, Option(help="The model file to write.")],
    specificity: options.Specificity = 0.80,
    patient_specificity: options.PatientSpecificity = 0.90,
    cdt: options.CdtChoice = options.Cdt.PER_CHANNEL,
    eta: options.Eta = 0.4,
    simulated: Annotated[
        bool,
        Option("--simulated", help="Mark the model as simulated, though its files do not say so."),
    ] = False,
    lab_settings: options.LabSettings = False,
    contexts: options.Contexts = None,
    jobs: options.Jobs = None,
    overwrite: Overwrite = False,
    classes: options.ClassesFile = None,
    root: options.Roots = None,
    detectors: options.Detectors = None,
    track: options.Track = True,
    channels: options.Channels = None,
    allow_near_chance: Annotated[
        bool, Option("--allow-near-chance", help="Write the model even if it hardly tells cancer.")
    ] = False,
) -> None:
    """Train a model for the box on a cohort, with its thresholds for calls and findings."""
    from flimcart_tools.files.output import note
    from flimcart_tools.files.writing.kinds import irreplaceable
    from flimcart_tools.lab.cohort.reading.listing import inputs_of, read_cohort
    from flimcart_tools.lab.cohort.results.tables import print_summary
    from flimcart_tools.lab.cohort.study import final_model, run_study
    from flimcart_tools.lab.cohort.training import doubts, refuse_near_chance, thresholds_and_limit

    entries = read_cohort(
        cohort,
        options.chosen(contexts),
        classes=classes,
        roots=root or (),
        detectors=detectors or (),
        track=track,
        jobs=jobs or -1,
    )
    output = Outputs("train", [*inputs_of(entries), classes], overwrite=overwrite).claim(out, irreplaceable)
    recipe = options.recipe(cdt, lab_settings, specificity, patient_specificity, eta, channels)
    study = run_study(entries, [], recipe, jobs or -1)
    model = final_model(study, simulated)
    print_summary(study, model.simulated)
    with_cancer = sum(patient.has_cancer for patient in study.patients)
    for doubt in doubts(model, [patient.name for patient in study.patients], with_cancer):
        note(doubt)
    if not allow_near_chance:
        refuse_near_chance(model)
    output.write_bytes(model.to_bytes())
    print(*thresholds_and_limit(model), sep="\n")
    only = ", which calls simulated input only" if model.simulated else ""
    print(f"Wrote {out}{only}; `flimcart upload` takes it")
