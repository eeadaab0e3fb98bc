from pathlib import Path
from typing import Annotated

from typer import Option

from flimcart_tools.lab.cohort import options


def train(
    cohort: options.CohortFile,
    out: Annotated[Path, Option(help="The model file to write.")],
    specificity: options.Specificity = 0.80,
    cdt: options.CdtChoice = options.Cdt.PER_CHANNEL,
    eta: options.Eta = 0.4,
    simulated: Annotated[
        bool,
        Option("--simulated", help="Mark the model as simulated, though its files do not say so."),
    ] = False,
    lab_settings: options.LabSettings = False,
    contexts: options.Contexts = None,
    jobs: options.Jobs = None,
) -> None:
    """Train GODS on a cohort's healthy points, for the box."""
    from flimcart_models import training
    from flimcart_models.evaluation import summarize
    from flimcart_models.methods import gods_method
    from flimcart_tools.files.output import prepare_output
    from flimcart_tools.lab.cohort.listing import read_cohort
    from flimcart_tools.lab.cohort.report import print_summary
    from flimcart_tools.lab.cohort.study import run_study

    entries = read_cohort(cohort, options.chosen(contexts))
    prepare_output(out, [cohort, *(path for entry in entries for path in (*entry.files, entry.labels_file))])
    method = gods_method(eta)
    study = run_study(entries, options.kernel_settings(cdt, lab_settings), [method], specificity, jobs or -1)
    (trained,) = training.train(study.patients, [method], specificity)
    provenance = {
        "cohort_sha256": study.sha256,
        "patients": len(study.patients),
        "healthy_points": sum(int((~patient.is_cancer).sum()) for patient in study.patients),
        "specificity_asked": specificity,
        "eta": eta,
        **trained.choices,
        "leave_one_patient_out": summarize(study.folds[method.key]),
    }
    model = trained.to_model(study.settings, simulated or study.simulated, provenance)
    model.save(out)
    print_summary(study, model.simulated)
    print(f"Wrote {out}{', which calls simulated input only' * model.simulated}; `flimcart upload` takes it")
