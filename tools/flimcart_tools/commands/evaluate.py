import json
from pathlib import Path
from typing import Annotated

from typer import Option

from flimcart_tools.lab.cohort import options


def evaluate(
    cohort: options.CohortFile,
    out: Annotated[Path, Option(help="The folder for report.html and metrics.json.")],
    specificity: options.Specificity = 0.80,
    cdt: options.CdtChoice = options.Cdt.PER_CHANNEL,
    eta: options.Eta = 0.4,
    svm: Annotated[
        bool, Option("--svm", help="Add the supervised SVM, which learns from cancer too.")
    ] = False,
    lab_settings: options.LabSettings = False,
    contexts: options.Contexts = None,
    jobs: options.Jobs = None,
) -> None:
    """Compare GODS with its baselines on a cohort, leaving one patient out at a time."""
    from flimcart_models.methods import OCSVM, ROBUST_COVARIANCE, SUPERVISED_SVM, gods_method
    from flimcart_tools.files.output import prepare_output, replacing
    from flimcart_tools.lab.cohort import report
    from flimcart_tools.lab.cohort.listing import read_cohort
    from flimcart_tools.lab.cohort.study import run_study

    entries = read_cohort(cohort, options.chosen(contexts))
    page, metrics = out / "report.html", out / "metrics.json"
    for path in (page, metrics):
        prepare_output(path, [cohort])
    methods = [gods_method(eta), OCSVM, ROBUST_COVARIANCE, *[SUPERVISED_SVM] * svm]
    study = run_study(entries, options.kernel_settings(cdt, lab_settings), methods, specificity, jobs or -1)
    with replacing(page) as file:
        file.write(report.page(study, cohort.name))
    with replacing(metrics) as file:
        file.write(json.dumps(report.metrics(study), indent=2) + "\n")
    report.print_summary(study, study.simulated)
    print(f"Wrote {page} and {metrics}")
